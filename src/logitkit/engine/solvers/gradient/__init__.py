"""Gradient descent and stochastic gradient descent, for those who want to watch a model learn."""

from logitkit.engine.solvers.gradient.descent import Descent, Settings, origin

__all__ = ["Descent", "Settings", "origin"]
