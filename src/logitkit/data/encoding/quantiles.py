"""Exact weighted quantiles in bounded memory.

A quantile of all rows lies between the least and the greatest of the batches' own, so one batch needs one
pass. Further passes count the rows in cells, cut ever finer around the wanted ranks until those cells hold
one distinct value each.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from logitkit.data.encoding.passes import Batch, Learning, Pass
from logitkit.engine.arrays import Floats

if TYPE_CHECKING:
    from logitkit.data.encoding.expressions import Expression

_CELLS = 2**14  # in a pass, shared among the quantiles
_Cells = tuple[Floats, Floats, Floats]  # each one's weight, least value and greatest value


def quantiles(expression: Expression, shares: Sequence[float]) -> Learning[list[float]]:
    """Quantiles of the known values, as if a weight of k were k rows. They are NaN if none is known.

    Each is the least value with that share of the weight at or below it or, where the share is met exactly,
    the midpoint to the next value (type 2 of Hyndman and Fan).
    """
    return (yield from quantile_sides(expression, shares)).mean(axis=0).tolist()


def quantile_sides(expression: Expression, shares: Sequence[float]) -> Learning[Floats]:
    """(2, shares): the two values whose midpoint each quantile is."""
    low, high = yield Pass(partial(_own_sides, expression, shares), _widest)
    steps = np.linspace(0.0, 1.0, max(_CELLS // len(shares), 2))
    while (low < high).any():
        cuts = np.multiply.outer(low, 1 - steps) + np.multiply.outer(high, steps)
        edges = np.union1d(cuts, np.nextafter([low, high], np.inf))
        weights, lows, highs = yield Pass(partial(_cells, expression, edges), _merged)
        filled = np.flatnonzero(weights)
        cells = filled[_ranks(weights[filled].cumsum(), shares)]
        low, high = lows[cells], highs[cells]
    return low


def _ranks(below: Floats, shares: Sequence[float]) -> np.ndarray:
    """(2, shares): where a running total of weights reaches each share, and where it passes it."""
    wanted = np.outer([1 - 1e-12, 1 + 1e-12], shares) * below[-1]
    return np.minimum(below.searchsorted(wanted), len(below) - 1)


def _own_sides(expression: Expression, shares: Sequence[float], batch: Batch) -> tuple[Floats, Floats]:
    values, weights = batch.known(expression, batch.weights)
    if weights is None:
        ordered, below = np.sort(values), np.arange(1.0, len(values) + 1)
    else:
        order = np.argsort(values)
        order = order[weights[order] > 0]
        ordered, below = values[order], weights[order].cumsum()
    sides = ordered[_ranks(below, shares)] if len(below) else np.full((2, len(shares)), np.nan)
    return sides, sides


def _widest(one: tuple[Floats, Floats], other: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    return np.fmin(one[0], other[0]), np.fmax(one[1], other[1])


def _cells(expression: Expression, edges: Floats, batch: Batch) -> _Cells:
    values, weights = batch.known(expression, batch.weights)
    places, size = edges.searchsorted(values, "right"), len(edges) + 1
    lows, highs = np.full(size, np.inf), np.full(size, -np.inf)
    np.minimum.at(lows, places, values)
    np.maximum.at(highs, places, values)
    return np.bincount(places, weights, size).astype(np.float64), lows, highs


def _merged(one: _Cells, other: _Cells) -> _Cells:
    return one[0] + other[0], np.minimum(one[1], other[1]), np.maximum(one[2], other[2])
