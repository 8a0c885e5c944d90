"""Learn the OR gate by online SGD, one row at a time.

The classes can be separated, so the loss falls for ever and logitkit warns that there is no optimum.
"""

import numpy as np

import logitkit as lk

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
y = np.array([0, 1, 1, 1])

model = lk.LogisticRegression(penalty=None, solver="sgd", learning_rate=1.0, max_iter=1000).fit(X, y)

probabilities = model.predict_proba(X)[:, 1]
for (a, b), probability in zip(X, probabilities, strict=True):
    print(f"{a} OR {b}: {probability:.4f}")

lk.plot.loss_curve(model).figure.savefig("or_gate_loss.png")
lk.plot.moving_boundary(model, X, y).figure.savefig("or_gate_boundary.png")
