"""Proximal Newton steps on one set of columns, for a model that knows how to find each step."""

from typing import NamedTuple, Protocol, Self

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.objective import Local, Objective, require_finite
from logitkit.engine.penalty import Penalty
from logitkit.engine.solvers.result import Status, Stop

_MOST_ITERATIONS = 1000
# A relative gap below this is rounding.
_ROUNDING = 1e-15


class Terms(NamedTuple):
    """A penalty spread over all of `theta`, with zeros for the intercepts."""

    l1: Floats
    l2: Floats
    signs: Floats

    @classmethod
    def of(cls, objective: Objective, penalty: Penalty) -> Self:
        terms = cls(*np.zeros((3, objective.size)))
        for flat, values in zip(terms, (penalty.l1, penalty.l2, penalty.signs), strict=True):
            objective.split(flat)[1][...] = 0.0 if values is None else values
        return terms

    def times(self, strength: float) -> "Terms":
        return Terms(strength * self.l1, strength * self.l2, self.signs)

    def value(self, theta: Floats) -> float:
        return float(self.l1 @ np.abs(theta) + (self.l2 * theta) @ theta / 2)

    @property
    def kinked(self) -> np.ndarray:
        """Which entries' penalty has a corner or a wall at zero."""
        return np.logical_or(self.l1, self.signs)


def pull(gradient: Floats, signs: Floats | None) -> Floats:
    """How hard the loss pulls each slope off zero, in a direction that it may take. It moves if this exceeds L1."""
    return np.abs(gradient) if signs is None else np.abs(gradient) * (gradient * signs <= 0)


class Step(NamedTuple):
    """Where a quadratic model plus the penalty is least, and by how much."""

    target: Floats
    gap: float
    doubt: float = np.inf  # the share of the gap that may be left at the target, if the model can tell


class Model(Protocol):
    """The mean loss and a quadratic approximation to it."""

    # The share of the allowed gap to aim for.
    margin: float

    def evaluate(self, theta: Floats) -> Local: ...

    def minimum(self, here: Local, terms: Terms, tolerance: float, value: float) -> Step:
        """Find the step to within `tolerance`, or less closely if it is large beside the objective's `value`."""

    def improve(self, here: Local, far: bool) -> bool:
        """Renew an approximation that has proved poor; False if it is already the best there is."""


class Found(NamedTuple):
    theta: Floats
    value: float
    status: Status
    iterations: int


@np.errstate(all="ignore")  # a trial step may overflow
def minimize(model: Model, terms: Terms, start: Floats, stop: Stop) -> Found:
    """As in Newton's method, only a small gap that has just collapsed is believed."""
    here = require_finite(model.evaluate(start))
    value = here.value + terms.value(start)
    previous_gap, creeping = np.inf, 0
    for iteration in range(1, min(stop.max_iterations, _MOST_ITERATIONS) + 1):
        tolerance = stop.gap * model.margin * value
        target, gap, doubt = model.minimum(here, terms, tolerance, value)
        while gap > max(0.2 * previous_gap, _ROUNDING * value) and model.improve(here, gap > 1e-3 * value):
            target, gap, doubt = model.minimum(here, terms, tolerance, value)
        creeping = creeping + 1 if 0.2 * previous_gap < gap < 0.6 * previous_gap else 0
        if creeping > 12 and min(gap / value, value) <= 1e-12 and _escaping(terms, here.theta, target):
            return Found(here.theta, value, Status.UNBOUNDED, iteration)
        believed = gap <= tolerance and iteration > 1 and not creeping
        if believed or gap * doubt <= tolerance or gap <= _ROUNDING * value:
            return Found(target if gap > 0 else here.theta, value - max(gap, 0.0), Status.CONVERGED, iteration)

        # The first decrease on the way back from the whole step.
        step, share, previous_gap = target - here.theta, 1.0, gap
        while share > 1e-15:
            there = model.evaluate(here.theta + share * step)
            new_value = there.value + terms.value(there.theta)
            if new_value - value <= _ROUNDING * value - 1e-3 * share * gap:
                here, value = there, new_value
                break
            if share < 1 and model.improve(here, far=False):
                previous_gap = np.inf
                break
            share *= 0.4
        else:
            return Found(here.theta, value, Status.CONVERGED if gap <= tolerance else Status.STALLED, iteration)
    return Found(here.theta, value, Status.OUT_OF_ITERATIONS, iteration)


def _escaping(terms: Terms, theta: Floats, target: Floats) -> bool:
    """Whether a coefficient that no penalty holds back is still growing."""
    return bool(np.any((terms.l1 + terms.l2 == 0) & (np.abs(target) > 1.001 * np.abs(theta))))
