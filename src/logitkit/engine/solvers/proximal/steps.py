"""Proximal Newton on one set of columns: step to the minimum over d of g'd + d'Hd / 2 + penalty(theta + d).

See Lee, Sun and Saunders (2014). A `QuadraticModel` holds H in some form, and finds that minimum.
"""

from typing import NamedTuple, Protocol, Self

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.objective import Local, Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.solvers.monitor import Monitor
from logitkit.engine.solvers.result import LOSS_ROUNDING, Status, Stop

_MOST_ITERATIONS = 1000
_SHARES = 0.4 ** np.arange(40)


class FlatPenalty(NamedTuple):
    """A penalty spread over all of `theta`, with zeros for the intercepts."""

    l1: Floats
    l2: Floats
    signs: Floats

    @classmethod
    def of(cls, objective: Objective, penalty: Penalty) -> Self:
        spread = cls(*np.zeros((3, objective.size)))
        for flat, values in zip(spread, (penalty.l1, penalty.l2, penalty.signs), strict=True):
            objective.split(flat)[1][...] = 0.0 if values is None else values
        return spread

    def times(self, strength: float) -> "FlatPenalty":
        return FlatPenalty(strength * self.l1, strength * self.l2, self.signs)

    def value(self, theta: Floats) -> float:
        return float(self.l1 @ np.abs(theta) + (self.l2 * theta) @ theta / 2)

    @property
    def kinked(self) -> np.ndarray:
        """Which entries' penalty has a corner or a wall at zero."""
        return np.logical_or(self.l1, self.signs)


def pull(gradient: Floats, signs: Floats | Indices | None) -> Floats:
    """How hard the loss pulls each slope off zero, in a direction that it may take."""
    return np.abs(gradient) if signs is None else np.abs(gradient) * (gradient * signs <= 0)


def shift_classes(objective: Objective, penalty: FlatPenalty, theta: Floats) -> None:
    """Take from each column's slopes, in place, the number that leaves the least penalty.

    The softmax ignores such a shift, but descent finds it very slowly: it moves one class at a time.
    The best shift is a median, of the slopes and of where the ridge would balance each count of them.
    """
    slopes, (l1, l2, signs) = objective.split(theta)[1], (objective.split(term)[1][0] for term in penalty)
    columns = np.flatnonzero(slopes.any(axis=0) & (signs == 0) & (l1 + l2 > 0))
    own, l1, l2 = slopes[:, columns], l1[columns], l2[columns]
    balances = np.linspace(-1, 1, len(own) + 1).round(12)[:, None] * np.minimum(l1 / l2, 1e300)
    slopes[:, columns] -= np.median(np.vstack([own, balances + own.mean(axis=0) * (l2 > 0)]), axis=0)


class Step(NamedTuple):
    """Where a quadratic model plus the penalty is least, and by how much."""

    target: Floats
    gap: float
    short: bool = False  # so short that it cannot raise the objective
    doubt: float = np.inf  # the share of the gap that may be left at the target, if the model can tell


class QuadraticModel(Protocol):
    """The mean loss and a quadratic approximation to it."""

    # The share of the allowed gap to aim for.
    margin: float

    def evaluate(self, theta: Floats) -> Local: ...

    def minimum(self, here: Local, penalty: FlatPenalty, tolerance: float, value: float) -> Step:
        """Find the step to within `tolerance`, or less closely if it gains much of `value`."""

    def improve(self, here: Local, far: bool) -> bool:
        """Renew an approximation that has proved poor; False if it is already the best there is."""


class Found(NamedTuple):
    theta: Floats
    value: float
    status: Status
    iterations: int


def minimize(
    model: QuadraticModel, penalty: FlatPenalty, here: Local, stop: Stop, n_intercepts: int
) -> Found:
    """Along a path the start is often so good that one step, which the model vouches for, is enough."""
    value, monitor = here.value + penalty.value(here.theta), Monitor()
    for iteration in range(1, min(stop.max_iterations, _MOST_ITERATIONS) + 1):
        rounding = LOSS_ROUNDING * max(value, 0.1)
        tolerance = max(stop.gap * model.margin * value, rounding)
        step = model.minimum(here, penalty, tolerance, value)
        expected = min(max(0.2 * monitor.gaps[-1], rounding), value) if monitor.gaps else value
        while not step.gap <= expected and model.improve(here, far=1e-3 * value < step.gap <= value):
            step = model.minimum(here, penalty, tolerance, value)
        monitor.values.append(value)
        monitor.record(gap := abs(step.gap))
        spent = monitor.creeping > 8 and min(gap / value, value) <= 1e-11
        if spent and _escaping(penalty, here.theta, step.target)[n_intercepts:].any():
            return Found(here.theta, value, Status.UNBOUNDED, iteration)
        # A long step that gains little is on a plateau, unless the gap has just collapsed.
        stagnant = tolerance if step.short else tolerance / 100
        believed = gap <= rounding or (iteration > 1 and monitor.converged(tolerance, stagnant))
        if step.short and (believed or (iteration == 1 and gap * step.doubt <= tolerance)):
            return Found(step.target, value - step.gap, Status.CONVERGED, iteration)

        for share in _SHARES[: 1 if believed else None]:
            there = model.evaluate(here.theta + share * (step.target - here.theta))
            new_value = there.value + penalty.value(there.theta)
            if new_value - value <= rounding - 1e-3 * share * gap:
                here, value = there, new_value
                break
            if share < 1 and model.improve(here, far=False):
                monitor.gaps.clear()
                break
        else:
            return Found(
                here.theta, value, Status.CONVERGED if gap <= stop.gap * value else Status.STALLED, iteration
            )
        if believed:
            return Found(here.theta, value, Status.CONVERGED, iteration)
    return Found(here.theta, value, Status.OUT_OF_ITERATIONS, iteration)


def _escaping(penalty: FlatPenalty, theta: Floats, target: Floats) -> np.ndarray:
    """Which coefficients that no penalty holds back are still growing."""
    return (penalty.l1 + penalty.l2 == 0) & (np.abs(target) > 1.001 * np.abs(theta))
