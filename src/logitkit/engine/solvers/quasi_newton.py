"""L-BFGS on the exact objective, starting from an estimate of the Hessian."""

from collections import deque
from math import inf, log

import numpy as np
from scipy.linalg.blas import daxpy

from logitkit.engine.arrays import Floats
from logitkit.engine.curvature import Inverse, Ladder
from logitkit.engine.objective import Local, Objective, require_finite
from logitkit.engine.solvers.line_search import backtrack
from logitkit.engine.solvers.result import Solution, Status, Stop
from logitkit.progress import advance

# An estimate is stale once the objective has fallen by this share since it was made.
_STALE = 0.02
_PERFECT = 1e-13


class _Memory:
    """The last steps and their changes in the gradient, which correct an estimate of the inverse Hessian."""

    def __init__(self, objective: Objective, inverse: Inverse, here: Local) -> None:
        self._inverse = lambda vector: objective.balanced(inverse(vector))
        self._pairs: deque[tuple[Floats, Floats, Floats, float]] = deque(maxlen=30 if objective.size < 20_000 else 7)
        self._gradient, self._scale = objective.balanced(here.gradient), 1.0
        self._steered = self._inverse(self._gradient)
        self._balanced = objective.balanced

    def learn(self, step: Floats, there: Local) -> None:
        # The estimate is linear, so applying it once to each gradient serves every later use.
        gradient = self._balanced(there.gradient)
        steered = self._inverse(gradient)
        change, steered_change = gradient - self._gradient, steered - self._steered
        curvature, steered_curvature = float(step @ change), float(change @ steered_change)
        if curvature > 0 and steered_curvature > 0:
            self._pairs.append((step, change, steered_change, curvature))
            self._scale = curvature / steered_curvature
        self._gradient, self._steered = gradient, steered

    def direction(self) -> Floats:
        gradient, result, shares = -self._gradient, -self._steered, []
        for step, change, steered_change, curvature in reversed(self._pairs):
            shares.append(step @ gradient / curvature)
            gradient, result = daxpy(change, gradient, a=-shares[-1]), daxpy(steered_change, result, a=-shares[-1])
        result *= self._scale
        for step, change, _, curvature in self._pairs:
            result = daxpy(step, result, a=shares.pop() - change @ result / curvature)
        return result


def quasi_newton(objective: Objective, start: Floats, stop: Stop, inverse: Inverse | None = None) -> Solution:
    """Minimise from `start`. `inverse` is a good estimate of the whole Hessian there, if one is at hand."""
    ladder = Ladder(objective)
    here = require_finite(objective.first_order(start))
    reach = ladder.current.reach if inverse is None else 2
    memory = _Memory(objective, inverse or ladder.current.build(start), here)
    values, gaps = [here.value], []  # `gaps` go back to the making of the estimate
    status, step = Status.OUT_OF_ITERATIONS, np.zeros_like(start)
    while len(values) <= stop.max_iterations:
        step = memory.direction()
        gaps.append(-float(here.gradient @ step) / 2)
        stale = values[-len(gaps)] > (1 + _STALE) * here.value
        if DEBUG: print(len(values), objective.passes, f"{here.value:.12f} {gaps[-1] / here.value:.1e}", ladder.level, [round(r.cost, 1) for r in ladder.rungs])
        if here.value < _PERFECT:
            status = Status.CONVERGED if np.any(objective.penalty.l2) else Status.UNBOUNDED
            break
        if _close_enough(objective, here, values, gaps, 0 if stale and reach == 2 else reach, stop.gap):
            if reach == 2 and not stale:  # the last step of so good an estimate needs no checking
                here = Local(here.theta + step, here.value - gaps[-1], here.gradient)
            status = Status.CONVERGED
            break

        remaining = _remaining_iterations(gaps, stop.gap * here.value / 10)
        above = ladder.above
        if stale and len(gaps) > ladder.current.cost * SPACING and remaining > ladder.current.cost:
            if above and len(values) > above.cost and remaining > 2 * above.cost:
                ladder.climb()
        elif inverse and len(gaps) > 2 and remaining > ladder.current.cost + 4:
            pass
        elif above and min(remaining / 2, 4 * len(gaps)) > above.cost and len(gaps) > 3:
            ladder.climb()
        else:
            # A step from a borrowed estimate that fails says more about the estimate than about its length.
            there = backtrack(objective.first_order, here, step, tries=1 if inverse else 40) if gaps[-1] > 0 else None
            if there is not None:
                memory.learn(there.theta - here.theta, there)
                here = there
                values.append(here.value)
                advance("Fitting", objective.passes)
                continue
            if len(gaps) == 1 and not inverse:
                if not above:
                    status = Status.STALLED
                    break
                ladder.climb()
        inverse, reach, gaps = None, ladder.current.reach, []
        memory = _Memory(objective, ladder.current.build(here.theta), here)
    return Solution(objective, here.theta, here.value, status, "quasi-Newton", len(values), None, step)

import os
DEBUG = os.environ.get("DEBUG"); SPACING=float(os.environ.get("SPACING", 0.6))

def _close_enough(objective: Objective, here: Local, values: list[float], gaps: list[float], reach: int, wanted: float) -> bool:
    """Whether the true gap is below `wanted`. The less an estimate sees, the less its own figure is believed."""
    allowed, gap = wanted * here.value, abs(gaps[-1])
    if gap > allowed / 4:
        return False
    ridge = objective.penalty.l2
    # The ridge alone guarantees this much curvature, so this is a proof.
    if np.all(ridge) and gap + np.sum(objective.split(here.gradient)[1] ** 2 / ridge) / 2 <= allowed:
        return True
    fast = len(gaps) == 1 or gap <= gaps[-2] / 5
    if gap <= 1e-18 * here.value or (reach == 2 and fast):
        return True
    recent_progress = values[max(-len(values), -4 - len(values) // 8)] - here.value
    return recent_progress <= allowed and gap <= allowed * (0.1 if reach else 1e-5)


def _remaining_iterations(gaps: list[float], goal: float) -> float:
    """How many more steps the recent rate of progress would need to bring the gap down to `goal`."""
    span = min(len(gaps) - 1, max(2, len(gaps) // 2))
    if not span or min(gaps[-1], gaps[-1 - span]) <= goal:
        return 0.0
    rate = log(gaps[-1 - span] / gaps[-1]) / span
    return log(gaps[-1] / goal) / rate if rate > 0 else inf
