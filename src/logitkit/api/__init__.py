"""The analyst's door: `fit`, `load`, and what they return."""

from logitkit.api.fitted import Fit, fit
from logitkit.api.model import Model, load
from logitkit.api.several import compare, pool

__all__ = ["Fit", "Model", "compare", "fit", "load", "pool"]
