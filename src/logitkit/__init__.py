"""Logistic regression of every kind, solved to the optimum."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from logitkit.errors import ConvergenceWarning, DataError

if TYPE_CHECKING:
    from logitkit import plot
    from logitkit.api import Fit, Model, compare, fit, load, pool
    from logitkit.estimators import (
        LogisticRegression,
        LogisticRegressionCV,
        OrdinalRegression,
        regularization_path,
    )
    from logitkit.findings import Finding, FindingWarning
    from logitkit.paper import table

__version__ = "0.2.0"
__all__ = [
    "ConvergenceWarning",
    "DataError",
    "Finding",
    "FindingWarning",
    "Fit",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Model",
    "OrdinalRegression",
    "compare",
    "fit",
    "load",
    "plot",
    "pool",
    "regularization_path",
    "table",
]

# Imported on first use: scikit-learn alone takes longer to load than a small fit takes to run.
_HOMES = {
    "api": ("Fit", "Model", "compare", "fit", "load", "pool"),
    "estimators": ("LogisticRegression", "LogisticRegressionCV", "OrdinalRegression", "regularization_path"),
    "findings": ("Finding", "FindingWarning"),
    "paper": ("table",),
}


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module("logitkit.plot")
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"logitkit.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'logitkit' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
