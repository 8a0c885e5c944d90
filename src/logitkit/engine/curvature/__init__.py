"""Cheap estimates of the inverse Hessian, which steer the quasi-Newton solver.

An estimate changes how fast the optimum is reached, never where it is.
"""

from logitkit.engine.curvature.forms import Inverse
from logitkit.engine.curvature.ladder import Ladder
from logitkit.engine.curvature.rungs import Reach, factored

__all__ = ["Inverse", "Ladder", "Reach", "factored"]
