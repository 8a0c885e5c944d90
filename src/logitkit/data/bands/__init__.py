"""Bands of a column's values, as a scorecard has them: what they are, and how they are found."""

from logitkit.data.bands.bands import Bands, Rule

__all__ = ["Bands", "Rule"]
