"""Part two clouds of points with a line, then three with a softmax, both by SGD."""

import numpy as np

import logitkit as lk

random = np.random.default_rng(0)
clouds = [
    random.normal((0.3, 0.3), 0.1, (200, 2)),
    random.normal((0.7, 0.6), 0.1, (200, 2)),
    random.normal((0.3, 0.7), 0.05, (200, 2)),
]
X, y = np.vstack(clouds), np.repeat([0, 1, 2], 200)

X_two, y_two = X[:400], y[:400]
two = lk.LogisticRegression(C=10, solver="sgd").fit(X_two, y_two)
(a, b), (c,) = two.coef_[0], two.intercept_
print(f"Two clouds: the line is {a:.2f} x0 + {b:.2f} x1 = {-c:.2f}, accuracy {two.score(X_two, y_two):.3f}")
lk.plot.decision_regions(two, X_two, y_two).figure.savefig("clouds_line.png")
lk.plot.surface(two, X_two, y_two).figure.savefig("clouds_surface.png")

three = lk.LogisticRegression(C=10, solver="sgd").fit(X, y)
print(f"Three clouds: accuracy {three.score(X, y):.3f} after {three.n_iter_[0]} epochs")
lk.plot.decision_regions(three, X, y).figure.savefig("clouds_softmax.png")
