"""The analyst's door: `fit`, `load`, and what they return."""

from typing import Any

from logitkit.api.fitted import Fit, fit
from logitkit.api.model import Model, load

__all__ = ["Fit", "Model", "fit", "load", "regularization_path"]


def __getattr__(name: str) -> Any:
    if name == "regularization_path":  # `logitkit predict` should not wait for the solvers
        from logitkit.api.path import regularization_path

        return regularization_path
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
