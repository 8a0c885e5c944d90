"""Cheap estimates of the inverse Hessian, which precondition L-BFGS.

A preconditioner changes how fast the optimum is reached, never where it is.
"""

from logitkit.engine.preconditioners.forms import Inverse, exact
from logitkit.engine.preconditioners.schedule import Schedule

__all__ = ["Inverse", "Schedule", "exact"]
