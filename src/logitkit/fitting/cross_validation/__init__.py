"""Choosing a penalty's strength by how well it predicts held-out rows."""

from logitkit.fitting.cross_validation.curve import LOG_LOSS, Curve
from logitkit.fitting.cross_validation.search import Search, Trials, cross_validate

__all__ = ["LOG_LOSS", "Curve", "Search", "Trials", "cross_validate"]
