"""Newton's method on the exact Hessian: theta <- theta - t H^-1 g, with t from a backtracking line search.

See Nocedal and Wright, Numerical Optimization (2006), chapter 3. It asks only for `second_order`.
"""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from logitkit.engine.arrays import Floats
from logitkit.engine.linear import solve_semidefinite
from logitkit.engine.objective import Local, Objective
from logitkit.engine.solvers.damping import Damping
from logitkit.engine.solvers.line_search import backtrack, first_point, first_stride, is_short
from logitkit.engine.solvers.monitor import Monitor
from logitkit.engine.solvers.result import (
    LOSS_ROUNDING,
    PERFECT_FIT,
    Solution,
    Status,
    Stop,
    observe,
    ran_out_of_loss,
)

_MOST_ITERATIONS = 500
# Below this relative gap there is no damping, so that a run ends on the exact Hessian.
_UNDAMPED = 1e-7
_NEAR = 1e-4


def newton(
    objective: Objective,
    start: Floats,
    stop: Stop,
    free: NDArray[np.bool_] | None = None,
    damping: Damping | None = None,
) -> Solution:
    """Minimise over the entries of `theta` that are `free` (by default all); the others stay put.

    Damping costs an ordinary fit a step, so a run starts without, and starts again if it goes astray.
    """
    tolerance = stop.exact_gap(objective.source.n_rows) if stop.exact else stop.gap * 1e-3
    level = damping.level if damping else 0.0
    evaluate = partial(objective.second_order, damping=level)
    here = first_point(objective, evaluate, start) if free is None else evaluate(start)
    monitor = Monitor(exact=True)
    status = Status.OUT_OF_ITERATIONS
    iterations, step = 0, np.zeros_like(start)
    while iterations < min(stop.max_iterations, _MOST_ITERATIONS):
        if iterations:
            observe(objective, here.theta)
        iterations += 1
        step = _direction(objective, here, free)
        gap, scale = -float(here.gradient @ step) / 2, abs(here.value)
        monitor.values.append(scale)
        monitor.record(gap)
        if scale < PERFECT_FIT or (monitor.creeping > 5 and gap <= 1e-15 * scale):
            status = ran_out_of_loss(objective)
            break
        close = monitor.converged(tolerance * scale, 1e-13 * scale)
        if not damping and (gap > scale or (close and free is None and _overlooks(here, step))):
            return newton(objective, start, stop, free, Damping())
        if close and not (stop.exact and level):
            trusted = stop.exact or (iterations > 1 and gap <= 1e-3 * monitor.previous_gap)
            if trusted and is_short(step, here.hessian, scale):
                here = Local(here.theta + step, here.value - gap, here.gradient, here.hessian)
            else:  # along a flat direction even this step can throw a row out of the tail
                check = objective.second_order if stop.exact else objective.first_order
                here = backtrack(check, here, step, tries=1) or here
            status = Status.CONVERGED
            break
        used = level
        if damping:
            damping.update(gap if gap > _UNDAMPED * scale else 0.0, scale)
            evaluate = partial(objective.second_order, damping=(level := damping.level))
        if iterations == 1 and not damping and free is None:
            step *= first_stride(objective, here, gap)
        # So near the optimum the Hessian hardly changes, and is kept for as long as the gap collapses.
        keep = not (stop.exact or damping) and iterations > 1 and monitor.collapsed and gap < _NEAR * scale
        if there := backtrack(objective.first_order if keep else evaluate, here, step):
            here = Local(*there[:3], here.hessian) if keep else there
        elif level != used:
            here = evaluate(here.theta)
            monitor.gaps.pop()
        else:
            status = (
                Status.CONVERGED if gap <= max(stop.gap * 1e-3 * scale, LOSS_ROUNDING) else Status.STALLED
            )
            break
    observe(objective, here.theta)
    hessian = here.hessian if stop.exact else None
    return Solution(objective, here.theta, here.value, status, "Newton", iterations, hessian, step)


def _overlooks(here: Local, step: Floats) -> bool:
    """Whether the gradient pulls in a direction that was left out for having no curvature."""
    left = here.gradient + here.hessian @ step
    return bool((left * left > 1e-9 * abs(here.value) * here.hessian.diagonal() + 1e-300).any())


def _direction(objective: Objective, here: Local, free: NDArray[np.bool_] | None) -> Floats:
    if free is None:
        return objective.balanced(solve_semidefinite(here.hessian, -here.gradient))
    step = np.zeros_like(here.theta)
    step[free] = solve_semidefinite(here.hessian[free][:, free], -here.gradient[free])
    return step
