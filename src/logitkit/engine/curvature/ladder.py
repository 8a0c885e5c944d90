"""Which estimate to use when: start with a cheap one, and climb only when slow progress pays for it."""

from collections.abc import Callable
from enum import IntEnum
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.costs import Costs
from logitkit.engine.curvature import forms
from logitkit.engine.curvature.forms import Inverse
from logitkit.engine.curvature.survey import Survey, pool_of
from logitkit.engine.linear import Cholesky
from logitkit.engine.memory import fits_in_memory
from logitkit.engine.objective import Objective
from logitkit.engine.sources import MemorySource

# An estimate that costs no more than this many passes is worth having from the start.
_AFFORDABLE = 14
_SURVEY_PASSES = 2
_MOST_FACTOR_ENTRIES = 2**25


class Reach(IntEnum):
    """What an estimate sees."""

    COLUMNS_APART = 0
    CLASSES_APART = 1
    EVERYTHING = 2


class Rung(NamedTuple):
    cost: float  # in passes
    reach: Reach
    build: Callable[[Floats], Inverse]


def factored(objective: Objective, theta: Floats) -> Inverse:
    """The inverse of the exact Hessian."""
    return Cholesky(objective.second_order(theta).hessian).solve


class Ladder:
    """The estimates that this problem allows, each better and dearer than the one before."""

    def __init__(self, objective: Objective, guess: Inverse | None = None) -> None:
        rungs: list[Rung] = []
        for rung in _rungs(objective, Costs(objective)):
            while rungs and rungs[-1].cost > rung.cost / 1.5:
                rungs.pop()
            rungs.append(rung)
        # Only a ridge can prove that a diagonal has not missed two nearly equal columns.
        if len(rungs) > 1 and rungs[0].reach is Reach.COLUMNS_APART and not np.all(objective.penalty.l2):
            del rungs[0]
        # Start as high as is affordable, but no higher than it takes to see everything.
        while len(rungs) > 1 and rungs[1].cost <= _AFFORDABLE and rungs[0].reach < Reach.EVERYTHING:
            del rungs[0]
        self.guessing = guess is not None
        self._rungs = rungs if guess is None else [Rung(0, Reach.EVERYTHING, lambda _: guess), *rungs]
        self._steps_here = 0

    @property
    def current(self) -> Rung:
        return self._rungs[0]

    @property
    def at_top(self) -> bool:
        return len(self._rungs) == 1

    def climb(self) -> bool:
        """Go up one rung, unless this is the top."""
        if self.at_top:
            return False
        del self._rungs[0]
        self.guessing, self._steps_here = False, 0
        return True

    def worth_a_new_estimate(self, age: int, remaining: float, stale: bool) -> bool:
        """Asked before each step. If the answer is yes, `current` is the one to make."""
        self._steps_here += 1
        if not self.at_top and age > 2:
            # As when renting skis: buy once the rent has come near the price, and only if the season is long.
            price = self._rungs[1].cost
            if (self.guessing and stale) or (2 * self._steps_here > price and remaining > 1.5 * price + 3):
                return self.climb()
        return stale and age > max(3, 0.6 * self.current.cost) and remaining > self.current.cost


def _rungs(objective: Objective, costs: Costs) -> list[Rung]:
    source, size = objective.source, objective.size
    n_rows, (n_scores, width) = source.n_rows, objective.slope_shape
    pool_rows = max(20 * min(size, 5 * width), 20_000)
    pool = cache(lambda: pool_of(objective, pool_rows))
    in_memory = isinstance(source, MemorySource)
    rungs = [
        Rung(
            _SURVEY_PASSES, Reach.COLUMNS_APART, lambda theta: forms.diagonal(Survey(objective, theta, None))
        )
    ]

    def offer(cost: float, reach: Reach, entries: float, build: Callable[[Survey, Floats], Inverse]) -> None:
        if entries <= _MOST_FACTOR_ENTRIES and fits_in_memory(32 * entries):
            passes = _SURVEY_PASSES + cost / costs.one_pass
            rungs.append(Rung(passes, reach, lambda theta: build(Survey(objective, theta, pool()), theta)))

    per_class = Reach.EVERYTHING if n_scores == objective.loss.n_intercepts == 1 else Reach.CLASSES_APART
    levels = len(forms.largest_category(source.layout))
    if objective.wide:
        return rungs  # wide data never gets a p x p matrix

    drawn = min(max(5 * width, 2000), n_rows)
    block = costs.gram(drawn) + costs.factor(width)
    if n_scores > 1:
        offer(
            block + 20 * costs.factor(width),
            per_class,
            width**2,
            lambda survey, _: forms.shared_block(survey, drawn),
        )
        offer(
            n_scores * block,
            per_class,
            n_scores * width**2,
            lambda survey, _: forms.class_blocks(survey, drawn),
        )
    if levels > 200 and in_memory:
        others = width - levels + 1
        cost = (
            costs.gram(n_rows)
            + costs.product(others, levels, others)
            + 5 * levels * others
            + costs.factor(others)
        )
        offer(
            n_scores * cost,
            per_class,
            n_scores * width * others,
            lambda survey, _: forms.arrow(survey),
        )
    drawn_whole = max(10 * size, 2000, int(costs.one_pass / costs.hessian(n_rows) * n_rows))
    while drawn_whole < (n_rows if in_memory else pool_rows * 2) / 2:
        offer(costs.hessian(drawn_whole), Reach.EVERYTHING, size**2, partial(forms.whole, n_rows=drawn_whole))
        drawn_whole *= 4
    if size**2 <= _MOST_FACTOR_ENTRIES and fits_in_memory(objective.hessian_bytes):
        rungs.append(
            Rung(1 + costs.hessian(n_rows) / costs.one_pass, Reach.EVERYTHING, partial(factored, objective))
        )
    return rungs
