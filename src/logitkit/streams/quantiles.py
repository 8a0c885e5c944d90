"""Exact quantiles in bounded memory, for imputed medians and a spline's knots.

Each pass sorts the values into bins, which the next pass cuts finer around the wanted ranks, until those bins
hold one distinct value each. That takes two passes for whole numbers and about four for measurements.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from logitkit.data.learning.plan import Rows
from logitkit.data.learning.summary import weighted_quantiles
from logitkit.data.table import Table
from logitkit.engine.arrays import Floats
from logitkit.streams.batches import Batches

_CUTS = np.linspace(0.0, 1.0, 4096)

Bins = dict[
    str, tuple[Floats, Floats, Floats]
]  # by column: each bin's weight, least value and greatest value


def quantiles(
    tables: Batches, read: Callable[[Table], Rows], wanted: Mapping[str, Sequence[float]]
) -> dict[str, list[float]]:
    """For each column, what `weighted_quantiles` would give at its shares if all rows were in memory."""
    found: dict[str, list[float]] = {}
    edges = {name: np.empty(0) for name in wanted}
    while edges:
        bins, edges = tables.reduce(partial(_binned, read, edges), _merged), {}
        for name, (weights, lows, highs) in bins.items():
            filled = np.flatnonzero(weights)
            # Half a position means that the quantile lies between two bins.
            at = weighted_quantiles(np.arange(float(len(filled))), weights[filled], wanted[name])
            sides = filled[np.array([np.floor(at), np.ceil(at)], np.intp)]
            low, high = lows[sides], highs[sides]
            found[name] = low.mean(axis=0).tolist()
            if (low < high).any():
                cuts = np.multiply.outer(low, 1 - _CUTS) + np.multiply.outer(high, _CUTS)
                edges[name] = np.union1d(cuts, np.nextafter(high, np.inf))
    return found


def _binned(read: Callable[[Table], Rows], edges: Mapping[str, Floats], table: Table) -> Bins:
    rows, bins = read(table), {}
    for name, cuts in edges.items():
        values = rows.table.numbers(name).astype(np.float64, copy=False)
        known = ~np.isnan(values)
        values, weights = values[known], None if rows.weights is None else rows.weights[known]
        places, size = cuts.searchsorted(values, "right"), len(cuts) + 1
        lows, highs = np.full(size, np.inf), np.full(size, -np.inf)
        np.minimum.at(lows, places, values)
        np.maximum.at(highs, places, values)
        bins[name] = np.bincount(places, weights, size).astype(np.float64), lows, highs
    return bins


def _merged(one: Bins, other: Bins) -> Bins:
    return {
        name: (weights + other[name][0], np.minimum(lows, other[name][1]), np.maximum(highs, other[name][2]))
        for name, (weights, lows, highs) in one.items()
    }
