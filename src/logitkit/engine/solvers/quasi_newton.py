"""L-BFGS on the exact objective, steered by an estimate of the Hessian."""

from collections import deque
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from logitkit.engine.arrays import Floats
from logitkit.engine.curvature import Inverse, Ladder, Reach
from logitkit.engine.objective import Local, Objective
from logitkit.engine.solvers.course import Course, Verdict
from logitkit.engine.solvers.damping import Damping
from logitkit.engine.solvers.line_search import backtrack, first_point
from logitkit.engine.solvers.result import LOSS_ROUNDING, PERFECT_FIT, Solution, Status, Stop, ran_out_of_loss
from logitkit.progress import advance

# The corrections are believed when they shrink the predicted gap by up to this factor.
_CORRECTABLE = 4
# Only curvature that has vanished predicts a fall of this many times the objective.
_ABSURD = 100


class _Pair(NamedTuple):
    step: Floats
    change: Floats  # in the gradient
    steered: Floats  # that change times the estimated inverse
    curvature: float


class _Memory:
    """The last steps and their changes in the gradient, which correct an estimate of the inverse Hessian."""

    def __init__(self, objective: Objective) -> None:
        self._balanced = objective.balanced
        self._pairs: deque[_Pair] = deque(maxlen=30 if objective.size < 20_000 else 7)

    def steer_by(self, inverse: Inverse, here: Local, keep: int) -> None:
        """Take up a new estimate, and correct it by the last `keep` steps."""
        self._inverse = lambda vector: self._balanced(inverse(vector))
        self._gradient = self._balanced(here.gradient)
        self._steered = self._inverse(self._gradient)
        kept = list(self._pairs)[-keep:] if keep else []
        self._pairs.clear()
        for pair in kept:
            self._remember(pair.step, pair.change, self._inverse(pair.change))

    def learn(self, step: Floats, there: Local) -> None:
        # The estimate is linear, so applying it once to each gradient serves every later use.
        gradient = self._balanced(there.gradient)
        steered = self._inverse(gradient)
        self._remember(step, gradient - self._gradient, steered - self._steered)
        self._gradient, self._steered = gradient, steered

    def plain_gap(self) -> float:
        """The gap by the estimate alone. One poor step can shrink all that the corrections predict."""
        return float(self._gradient @ self._steered) / 2

    def direction(self) -> Floats:
        gradient, result, shares = -self._gradient, -self._steered, []
        for pair in reversed(self._pairs):
            shares.append(pair.step @ gradient / pair.curvature)
            gradient = daxpy(pair.change, gradient, a=-shares[-1])
            result = daxpy(pair.steered, result, a=-shares[-1])
        if self._pairs:
            last = self._pairs[-1]
            result *= last.curvature / (last.change @ last.steered)
        for pair in self._pairs:
            result = daxpy(pair.step, result, a=shares.pop() - pair.change @ result / pair.curvature)
        return result

    def _remember(self, step: Floats, change: Floats, steered: Floats) -> None:
        if (curvature := float(step @ change)) > 0 and change @ steered > 0:
            self._pairs.append(_Pair(step, change, steered, curvature))


def quasi_newton(
    objective: Objective,
    start: Floats,
    stop: Stop,
    guess: Inverse | None = None,
    damping: Damping | None = None,
) -> tuple[Solution, bool]:
    """Minimise from `start`. `guess` is an inverse of the whole Hessian there, if a sample has given one.

    Also says whether the solution is certain, or only likely, to be within the gap. Like Newton's, a run
    that goes astray starts again with damping.
    """
    here = first_point(objective, objective.first_order, start)
    ladder = Ladder(objective, guess if here.theta is start else None)
    course, memory = Course(objective, stop.gap), _Memory(objective)
    course.values.append(here.value)
    status, step, keep = Status.OUT_OF_ITERATIONS, np.zeros_like(start), 0
    verdict = Verdict.FAR
    while len(course.values) <= stop.max_iterations:
        rung = ladder.current
        if not course.gaps:
            inverse = rung.build(here.theta, damping.level if damping else 0.0)
            memory.steer_by(inverse, here, keep if rung.reach < Reach.EVERYTHING else 0)
        step = memory.direction()
        gap = -float(here.gradient @ step) / 2
        absurd = not gap < _ABSURD * here.value
        if absurd and not damping and not ladder.guessing and here.value >= PERFECT_FIT:
            return quasi_newton(objective, start, stop, None, Damping())
        if damping and (absurd or not course.gaps):
            damping.update(gap, here.value)
            if absurd and course.gaps:
                course.gaps, keep = [], 0
                continue
        course.gaps.append(max(gap, memory.plain_gap() / _CORRECTABLE, 1e-300))
        if here.value < PERFECT_FIT:
            status = ran_out_of_loss(objective)
            break
        if (verdict := course.verdict(here, rung.reach, ladder.at_top)) is not Verdict.FAR:
            if verdict is Verdict.ONE_STEP_AWAY:
                here = Local(here.theta + step, here.value - gap, here.gradient)
            status = Status.CONVERGED
            break
        if ladder.worth_a_new_estimate(len(course.gaps), course.remaining(), course.stale):
            course.gaps, keep = [], 3
            continue

        # A guess whose step fails has missed some rare rows, and shorter steps would not mend that.
        there = (
            backtrack(objective.first_order, here, step, 1 if ladder.guessing else 40) if gap > 0 else None
        )
        if there is not None:
            memory.learn(there.theta - here.theta, there)
            here = there
            course.values.append(here.value)
            advance("Fitting, passes", objective.passes)
        elif (len(course.gaps) > 1 and not ladder.guessing) or ladder.climb():
            course.gaps, keep = [], 0
        else:
            status = Status.CONVERGED if abs(gap) <= LOSS_ROUNDING else Status.STALLED
            break
    found = Solution(
        objective, here.theta, here.value, status, "quasi-Newton", len(course.values), None, step
    )
    return found, verdict in (Verdict.CERTAIN, Verdict.ONE_STEP_AWAY)
