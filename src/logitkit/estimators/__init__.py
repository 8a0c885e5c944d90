"""The scikit-learn classifiers."""

from logitkit.estimators.cv import LogisticRegressionCV
from logitkit.estimators.logistic import LogisticRegression
from logitkit.estimators.ordinal import OrdinalRegression
from logitkit.estimators.path import regularization_path

__all__ = ["LogisticRegression", "LogisticRegressionCV", "OrdinalRegression", "regularization_path"]
