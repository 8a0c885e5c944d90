"""Which estimates a problem allows, and what each costs."""

from collections.abc import Callable, Iterator
from enum import IntEnum
from functools import cache, partial
from typing import NamedTuple

from logitkit.engine.arrays import Floats
from logitkit.engine.costs import Costs
from logitkit.engine.curvature import forms
from logitkit.engine.curvature.forms import Inverse
from logitkit.engine.curvature.survey import Survey, pool_of
from logitkit.engine.linear import Cholesky
from logitkit.engine.memory import fits_in_memory
from logitkit.engine.objective import Objective
from logitkit.engine.sources import MemorySource

_SURVEY_PASSES = 2
_MOST_ENTRIES = 2**25
_HUGE_CATEGORY = 200


class Reach(IntEnum):
    """What an estimate sees."""

    COLUMNS_APART = 0
    CLASSES_APART = 1
    EVERYTHING = 2


class Rung(NamedTuple):
    cost: float  # in passes
    reach: Reach
    build: Callable[[Floats, float], Inverse]  # from `theta` and the damping


def factored(objective: Objective, theta: Floats, damping: float = 0.0) -> Inverse:
    """The inverse of the exact Hessian."""
    return Cholesky(objective.second_order(theta, damping).hessian).solve


def possible_rungs(objective: Objective) -> Iterator[Rung]:
    """From the crudest estimate to the exact Hessian."""
    yield Rung(_SURVEY_PASSES, Reach.COLUMNS_APART, lambda *at: forms.diagonal(Survey(objective, None, *at)))
    if objective.wide:
        return  # wide data never gets a p x p matrix

    costs, n_rows, size = Costs(objective), objective.source.n_rows, objective.size
    n_scores, width = objective.slope_shape
    in_memory = isinstance(objective.source, MemorySource)
    pool_rows = max(20 * min(size, 5 * width), 20_000)
    pool = cache(lambda: pool_of(objective, pool_rows))
    by_class = Reach.EVERYTHING if objective.loss.n_intercepts == 1 else Reach.CLASSES_APART

    def rung(form: Callable[[Survey], Inverse], reach: Reach, cost: float, entries: int) -> Iterator[Rung]:
        if entries <= _MOST_ENTRIES and fits_in_memory(32 * entries):
            passes = _SURVEY_PASSES + cost / costs.one_pass
            yield Rung(passes, reach, lambda *at: form(Survey(objective, pool(), *at)))

    if n_scores > 1:
        drawn = min(max(5 * width, 2000), n_rows)
        block, eigenvectors = costs.gram(drawn) + costs.factor(width), 20 * costs.factor(width)
        yield from rung(partial(forms.shared_block, n_rows=drawn), by_class, block + eigenvectors, width**2)
        each = partial(forms.class_blocks, n_rows=drawn)
        yield from rung(each, by_class, n_scores * block, n_scores * width**2)

    levels = len(forms.largest_category(objective.source.layout))
    if levels > _HUGE_CATEGORY and in_memory:
        others = width - levels + 1
        elimination = costs.product(others, levels, others) + 5 * levels * others
        block = costs.gram(n_rows) + elimination + costs.factor(others)
        yield from rung(forms.arrow, by_class, n_scores * block, n_scores * width * others)

    # At least as many rows as the price of one pass buys, and then ever more.
    drawn = max(10 * size, 2000, int(costs.one_pass / costs.hessian(n_rows) * n_rows))
    while drawn < (n_rows / 2 if in_memory else pool_rows):
        yield from rung(partial(forms.whole, n_rows=drawn), Reach.EVERYTHING, costs.hessian(drawn), size**2)
        drawn *= 4
    if size**2 <= _MOST_ENTRIES and fits_in_memory(objective.hessian_bytes):
        yield Rung(1 + costs.hessian(n_rows) / costs.one_pass, Reach.EVERYTHING, partial(factored, objective))
