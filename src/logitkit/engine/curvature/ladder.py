"""Which estimate to use when: start with a cheap one, and climb only when slow progress pays for it."""

from collections.abc import Callable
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


class Rung(NamedTuple):
    """`cost` is in passes. `reach` says what the estimate sees: 0 single columns, 1 columns together, 2 classes too."""

    cost: float
    reach: int
    build: Callable[[Floats], Inverse]


def factored(objective: Objective, theta: Floats) -> Inverse:
    """The inverse of the exact Hessian."""
    return Cholesky(objective.second_order(theta).hessian).solve


class Ladder:
    """The estimates that this problem allows, each better and dearer than the one before."""

    def __init__(self, objective: Objective) -> None:
        self.rungs: list[Rung] = []
        for rung in _rungs(objective, Costs(objective)):
            while self.rungs and self.rungs[-1].cost > rung.cost / 1.5:
                self.rungs.pop()
            self.rungs.append(rung)
        affordable = [level for level, rung in enumerate(self.rungs) if rung.cost <= _AFFORDABLE]
        # Of the affordable ones, the cheapest that sees as much as any.
        self.level = min(affordable, key=lambda level: -self.rungs[level].reach, default=0)

    @property
    def current(self) -> Rung:
        return self.rungs[self.level]

    @property
    def above(self) -> Rung | None:
        return self.rungs[self.level + 1] if self.level + 1 < len(self.rungs) else None

    def climb(self) -> None:
        self.level = min(self.level + 1, len(self.rungs) - 1)


def _rungs(objective: Objective, costs: Costs) -> list[Rung]:
    source, size = objective.source, objective.size
    n_rows, (n_scores, width) = source.n_rows, objective.slope_shape
    pool_rows = max(20 * min(size, 5 * width), 20_000)
    pool = cache(lambda: pool_of(objective, pool_rows))
    in_memory = isinstance(source, MemorySource)
    rungs = [Rung(_SURVEY_PASSES, 0, lambda theta: forms.diagonal(Survey(objective, theta, None)))]

    def offer(cost: float, reach: int, entries: float, build: Callable[[Survey, Floats], Inverse]) -> None:
        if entries <= _MOST_FACTOR_ENTRIES and fits_in_memory(32 * entries):
            passes = _SURVEY_PASSES + cost / costs.one_pass
            rungs.append(Rung(passes, reach, lambda theta: build(Survey(objective, theta, pool()), theta)))

    levels = len(forms.largest_category(source.glimpse.design))
    if width > 2 * n_rows and size > 500:
        if in_memory and costs.dense and np.all(objective.penalty.l2):
            kernel = cache(lambda: forms.row_kernel(objective, pool()))
            cost = costs.product(n_rows, width, n_rows / 2) + n_scores * costs.factor(n_rows)
            offer(cost, 1, n_scores * n_rows**2, lambda survey, _: forms.row_space(survey, kernel()))
        return rungs  # wide data never gets a p x p matrix

    drawn = min(max(5 * width, 2000), n_rows)
    block = costs.gram(drawn) + costs.factor(width)
    if n_scores > 1:
        offer(block + 20 * costs.factor(width), 1, width**2, lambda survey, _: forms.shared_block(survey, drawn))
        offer(n_scores * block, 1, n_scores * width**2, lambda survey, _: forms.class_blocks(survey, drawn))
    if levels > 200 and in_memory:
        others = width - levels + 1
        cost = costs.gram(n_rows) + costs.product(others, levels, others) + 5 * levels * others + costs.factor(others)
        offer(n_scores * cost, 1 + (n_scores == 1), n_scores * width * others, lambda survey, _: forms.arrow(survey))
    drawn_whole = max(10 * size, 2000, int(costs.one_pass / costs.hessian(n_rows) * n_rows))
    while drawn_whole < (n_rows if in_memory else pool_rows * 2) / 2:
        offer(costs.hessian(drawn_whole), 2, size**2, partial(forms.whole, n_rows=drawn_whole))
        drawn_whole *= 4
    if size**2 <= _MOST_FACTOR_ENTRIES and fits_in_memory(objective.hessian_bytes):
        rungs.append(Rung(1 + costs.hessian(n_rows) / costs.one_pass, 2, partial(factored, objective)))
    return rungs
