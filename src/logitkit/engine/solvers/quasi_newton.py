"""Preconditioned L-BFGS: theta <- theta - t B g, where B is an estimate of H^-1 corrected by the last steps.

See Nocedal and Wright, Numerical Optimization (2006), algorithms 7.4 and 7.5.
"""

from collections import deque
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy

from logitkit.engine.arrays import Floats
from logitkit.engine.objective import Local, Objective
from logitkit.engine.precision import MixedPrecision
from logitkit.engine.preconditioners import Inverse, Schedule
from logitkit.engine.solvers.damping import Damping
from logitkit.engine.solvers.line_search import backtrack, first_point, first_stride
from logitkit.engine.solvers.monitor import Monitor, Structure, Verdict
from logitkit.engine.solvers.result import (
    LOSS_ROUNDING,
    PERFECT_FIT,
    Solution,
    Status,
    Stop,
    observe,
    ran_out_of_loss,
)

# The corrections are believed when they shrink the predicted gap by up to this factor.
_CORRECTABLE = 4
# Only curvature that has vanished predicts a fall of this many times the objective.
_ABSURD = 100
_MOST_PAIRS = 30
# In float32 a step that gains less than this share of the objective is lost in rounding.
_SINGLE_ROUNDING = 1e-10


class _Pair(NamedTuple):
    step: Floats
    change: Floats  # in the gradient
    solved: Floats  # that change, preconditioned
    curvature: float
    scale: float  # by which the preconditioner would match that curvature


class _Memory:
    """The last steps and their changes in the gradient, which correct a preconditioner."""

    def __init__(self, objective: Objective) -> None:
        self._balanced = objective.balanced
        self._pairs: deque[_Pair] = deque(maxlen=_MOST_PAIRS if objective.size < 20_000 else 7)

    def precondition(self, inverse: Inverse, here: Local, keep: int) -> None:
        """Take up a new preconditioner, and correct it by the last `keep` steps."""
        self._inverse = lambda vector: self._balanced(inverse(vector))
        self.move_to(here)
        kept = list(self._pairs)[-keep:] if keep else []
        self._pairs.clear()
        for pair in kept:
            self._remember(pair.step, pair.change, self._inverse(pair.change))

    def move_to(self, here: Local) -> None:
        # The preconditioner is linear, so applying it once to each gradient serves every later use.
        self._gradient = self._balanced(here.gradient)
        self._solved = self._inverse(self._gradient)

    def learn(self, step: Floats, there: Local) -> None:
        gradient, solved = self._gradient, self._solved
        self.move_to(there)
        self._remember(step, self._gradient - gradient, self._solved - solved)

    def plain_gap(self) -> float:
        """The gap by the preconditioner alone. One poor step can shrink all that the corrections predict."""
        return float(self._gradient @ self._solved) / 2

    def direction(self) -> Floats:
        gradient, result, shares = -self._gradient, -self._solved, []
        for pair in reversed(self._pairs):
            shares.append(pair.step @ gradient / pair.curvature)
            gradient = daxpy(pair.change, gradient, a=-shares[-1])
            result = daxpy(pair.solved, result, a=-shares[-1])
        # The textbook scales by the last pair alone, which swings widely and costs a sixth more passes.
        if scales := [pair.scale for pair in self._pairs][-4:]:
            result *= prod(scales) ** (1 / len(scales))
        for pair in self._pairs:
            result = daxpy(pair.step, result, a=shares.pop() - pair.change @ result / pair.curvature)
        return result

    def _remember(self, step: Floats, change: Floats, solved: Floats) -> None:
        if (curvature := float(step @ change)) > 0 and (predicted := float(change @ solved)) > 0:
            self._pairs.append(_Pair(step, change, solved, curvature, curvature / predicted))


def quasi_newton(
    objective: Objective,
    start: Floats,
    stop: Stop,
    guess: Inverse | None = None,
    damping: Damping | None = None,
) -> tuple[Solution, Verdict]:
    """Minimise from `start`. `guess` is an inverse of the whole Hessian there, if a sample has given one.

    Also gives the monitor's last verdict. Like Newton's, a run that goes astray starts again with damping.
    """
    precision = MixedPrecision(objective, many_passes=not (guess or damping))
    if damping:
        precision.promote()
    here = first_point(objective, precision.evaluate, start)
    schedule = Schedule(objective, precision, guess if here.theta is start else None)
    monitor, memory = Monitor(), _Memory(objective)
    monitor.values.append(here.value)
    status, step, keep, verdict = Status.OUT_OF_ITERATIONS, np.zeros_like(start), 0, Verdict.FAR
    while len(monitor.values) <= stop.max_iterations:
        structure = schedule.current.structure
        if not monitor.gaps:
            inverse = schedule.current.build(here.theta, damping.level if damping else 0.0)
            memory.precondition(inverse, here, keep if structure < Structure.FULL else 0)
        step = memory.direction()
        gap = -float(here.gradient @ step) / 2
        absurd = not gap < _ABSURD * here.value
        if absurd and not damping and not schedule.guessing and here.value >= PERFECT_FIT:
            return quasi_newton(objective, start, stop, None, Damping())
        if damping and (absurd or not monitor.gaps):
            damping.update(gap, here.value)
            if absurd and monitor.gaps:
                monitor.gaps, keep = [], 0
                continue
        monitor.record(max(gap, memory.plain_gap() / _CORRECTABLE, 1e-300))
        verdict = monitor.verdict(objective, here, stop.gap, structure, schedule.exhausted)
        if verdict is Verdict.LIKELY and schedule.outdated(monitor):
            monitor.gaps, keep = [], _MOST_PAIRS
            continue
        # Where exact Newton steps follow, they are the judge.
        handed_over = stop.exact and monitor.gaps[-1] <= stop.gap * here.value / 4
        finished = verdict is not Verdict.FAR or handed_over or here.value < PERFECT_FIT
        if precision.single and (finished or gap < _SINGLE_ROUNDING * here.value):
            here = _in_float64(precision, here, monitor, memory)
            continue
        if finished:
            if verdict is Verdict.ONE_STEP_AWAY:
                here = Local(here.theta + step, here.value - gap, here.gradient)
            status = ran_out_of_loss(objective) if here.value < PERFECT_FIT else Status.CONVERGED
            break
        if schedule.worth_building(monitor, monitor.remaining(stop.gap)):
            monitor.gaps, keep = [], 3 if monitor.stale else _MOST_PAIRS
            continue

        if len(monitor.values) == 1 and structure > Structure.DIAGONAL and not damping:
            step *= first_stride(objective, here, gap)
        # A guess whose step fails has missed some rare rows, and shorter steps would not mend that.
        tries = 1 if schedule.guessing else 3 if precision.single and gap < 1e-5 * here.value else 40
        if gap > 0 and (there := backtrack(precision.evaluate, here, step, tries)):
            memory.learn(there.theta - here.theta, there)
            here = there
            monitor.values.append(here.value)
            observe(objective, here.theta)
        elif precision.single:
            here = _in_float64(precision, here, monitor, memory)
        elif (len(monitor.gaps) > 1 and not schedule.guessing) or schedule.upgrade():
            monitor.gaps, keep = [], 0
        else:
            status = Status.CONVERGED if abs(gap) <= LOSS_ROUNDING else Status.STALLED
            break
    if precision.single:  # it ran out of iterations
        here = objective.first_order(here.theta)
    observe(objective, here.theta)
    found = Solution(
        objective, here.theta, here.value, status, "quasi-Newton", len(monitor.values), None, step
    )
    return found, verdict


def _in_float64(precision: MixedPrecision, here: Local, monitor: Monitor, memory: _Memory) -> Local:
    """Evaluate the same point exactly, and go on from there with all that has been learnt."""
    precision.promote()
    exact = precision.evaluate(here.theta)
    monitor.values = [value + exact.value - here.value for value in monitor.values]
    monitor.gaps.pop()
    memory.move_to(exact)
    return exact
