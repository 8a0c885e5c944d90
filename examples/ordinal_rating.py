"""Model the bitterness of wine, rated from 1 to 5, by its temperature and its contact with the skins."""

from pathlib import Path

import numpy as np
import pandas as pd

import logitkit as lk

wine = pd.read_csv(Path(__file__).parent / "data" / "wine.csv")
X, y = wine[["temp", "contact"]], wine["rating"]

model = lk.OrdinalRegression(penalty=None).fit(X, y)
odds_ratios = dict(zip(model.model_.encoding.names, np.exp(model.coef_[0]), strict=True))
for term, ratio in odds_ratios.items():
    print(f"{term} multiplies the odds of a higher rating by {ratio:.1f}")
print("Thresholds:", model.thresholds_.round(3))

treatments = X.drop_duplicates()
probabilities = pd.DataFrame(
    model.predict_proba(treatments), pd.MultiIndex.from_frame(treatments), model.classes_
)
print(probabilities.round(3))

lk.plot.effect(model, "temp", X).figure.savefig("wine_temperature.png")
