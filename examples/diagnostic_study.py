"""A diagnostic study from a CSV: split, fit, confusion matrix, ROC.

Run it as it is for low birth weight, or on your own data: python diagnostic_study.py FILE.csv TARGET
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.model_selection import train_test_split

import logitkit as lk

path, target = sys.argv[1:] or (Path(__file__).parent / "data" / "birthwt.csv", "low")
train, test = train_test_split(pd.read_csv(path), test_size=0.25, random_state=1024)

model = lk.LogisticRegression(C=1).fit(train.drop(columns=target), train[target])
evaluation = model.model_.evaluate(test)
print(evaluation)

lk.plot.confusion(evaluation).figure.savefig("study_confusion.png")
lk.plot.roc(evaluation).figure.savefig("study_roc.png")
