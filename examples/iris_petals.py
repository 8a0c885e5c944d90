"""Tell three species of iris apart by their petals, and see how scores become probabilities."""

from pathlib import Path

import pandas as pd

import logitkit as lk

iris = pd.read_csv(Path(__file__).parent / "data" / "iris.csv")
X, y = iris[["Petal.Length", "Petal.Width"]], iris["Species"]

model = lk.LogisticRegression(multi_class="multinomial").fit(X, y)
print(pd.DataFrame(model.coef_, model.classes_, X.columns).assign(intercept=model.intercept_).round(3))
print(f"\nIn-sample accuracy: {model.score(X, y):.4f}")

# A score of zero is no boundary in a softmax: only the differences between the scores matter.
nearest = X.iloc[abs(model.decision_function(X)).argmin(axis=0)].set_axis(model.classes_)
scores = pd.DataFrame(model.decision_function(nearest), nearest.index, model.classes_)
probabilities = pd.DataFrame(model.predict_proba(nearest), nearest.index, model.classes_)
print("\nThe flower nearest to each class's zero score:")
print(
    pd.concat({"petal": nearest, "score": scores, "probability": probabilities}, axis=1).round(3).to_string()
)

lk.plot.decision_regions(model, X, y).figure.savefig("iris_regions.png")
