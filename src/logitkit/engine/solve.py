"""The one place that chooses a solver."""

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.newton import newton
from logitkit.engine.solvers.result import Solution, Stop


def solve(
    objective: Objective, start: Floats | None = None, exact: bool = False, gap: float = 1e-7
) -> Solution:
    """Minimise `objective` to a relative `gap`, from `start` (a `theta`) if one is known.

    With `exact` the fit ends on Newton steps and the solution carries its Hessian. The caller must look
    at the solution's status: nothing is warned here.
    """
    stop = Stop(gap, exact)
    start = objective.null_point() if start is None else start
    # A trial step may overflow; the line search sees that and backs off.
    with np.errstate(all="ignore"):
        if not objective.penalty.smooth:
            from logitkit.engine.solvers.proximal import proximal_newton

            return proximal_newton(objective, start, stop)
        return newton(objective, start, stop)
