"""Newton's method on the exact Hessian."""

import numpy as np
from numpy.typing import NDArray

from logitkit.engine.arrays import Floats
from logitkit.engine.linear import solve_semidefinite
from logitkit.engine.objective import Local, Objective
from logitkit.engine.solvers.line_search import backtrack, first_point
from logitkit.engine.solvers.result import PERFECT_FIT, Solution, Status, Stop, ran_out_of_loss
from logitkit.progress import advance

_MOST_ITERATIONS = 500
# A relative gap below this is rounding.
_ROUNDING = 1e-19


def newton(
    objective: Objective, start: Floats, stop: Stop, free: NDArray[np.bool_] | None = None
) -> Solution:
    """Minimise over the entries of `theta` that are `free` (by default all); the others stay put.

    The predicted gap alone can mislead: while one outlier or a separated group is being pushed into the
    tail, it holds the curvature and hides the rest. The gap then shrinks by a factor of e a step, where
    near a true optimum it is squared. So only a small gap that has just collapsed is believed.
    """
    tolerance = stop.exact_gap(objective.source.n_rows) if stop.exact else stop.gap * 1e-3
    here = (
        first_point(objective, objective.second_order, start)
        if free is None
        else objective.second_order(start)
    )
    previous_gap, creeping = np.inf, 0
    status = Status.OUT_OF_ITERATIONS
    iterations, step = 0, np.zeros_like(start)
    while iterations < min(stop.max_iterations, _MOST_ITERATIONS):
        iterations += 1
        step = _direction(objective, here, free)
        gap, scale = -float(here.gradient @ step) / 2, abs(here.value)
        collapsed = gap <= 0.03 * previous_gap
        creeping = creeping + 1 if not collapsed and gap < 0.9 * previous_gap else 0
        if scale < PERFECT_FIT or (creeping > 5 and gap <= 1e-15 * scale):
            status = ran_out_of_loss(objective)
            break
        at_floor = gap <= _ROUNDING * scale or (gap <= 1e-13 * scale and not collapsed and not creeping)
        if (gap <= tolerance * scale and collapsed) or at_floor:
            if stop.exact or (iterations > 1 and gap <= 1e-3 * previous_gap):
                here = Local(here.theta + step, here.value - gap, here.gradient, here.hessian)
            else:  # along a flat direction even this step can throw a row out of the tail
                here = backtrack(objective.second_order, here, step, tries=1) or here
            status = Status.CONVERGED
            break
        there = backtrack(objective.second_order, here, step)
        if there is None:
            status = Status.CONVERGED if gap <= stop.gap * 1e-3 * scale else Status.STALLED
            break
        here, previous_gap = there, gap
        advance("Fitting", objective.passes)
    hessian = here.hessian if stop.exact else None
    return Solution(objective, here.theta, here.value, status, "Newton", iterations, hessian, step)


def _direction(objective: Objective, here: Local, free: NDArray[np.bool_] | None) -> Floats:
    if free is None:
        return objective.balanced(solve_semidefinite(here.hessian, -here.gradient))
    step = np.zeros_like(here.theta)
    step[free] = solve_semidefinite(here.hessian[free][:, free], -here.gradient[free])
    return step
