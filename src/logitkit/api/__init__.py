"""The analyst's door: `fit`, `load`, and what they return."""

from logitkit.api.fitted import Fit, fit
from logitkit.api.model import Model, load

__all__ = ["Fit", "Model", "fit", "load"]
