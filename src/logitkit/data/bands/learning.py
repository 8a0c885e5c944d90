"""Learn a column's bands from the target: count the rows in many fine cells, then merge those."""

from __future__ import annotations

from functools import partial
from itertools import pairwise
from math import ceil
from typing import NamedTuple

import numpy as np

from logitkit.data.bands.bands import Bands, Rule
from logitkit.data.bands.edges import roundest
from logitkit.data.bands.partition import partition
from logitkit.data.encoding.expressions import Among, Expression, call
from logitkit.data.encoding.functions import edges_below
from logitkit.data.encoding.passes import Batch, Learning, Pass
from logitkit.data.encoding.quantiles import quantile_sides
from logitkit.data.encoding.variables import Categorical
from logitkit.engine.arrays import Floats

_CELLS, _MOST_CELLS = 40, 200  # more cells find sharper edges, and fit more noise
_TAIL_SLACK = 0.05  # how much wider than the least share an outer band may be, for the sake of a round edge
_DIGIT_COST = 0.05  # the log-likelihood that an edge must gain for each digit that it needs


class _Totals(NamedTuple):
    """The weight of each cell, and that of its events."""

    counts: Floats
    events: Floats
    cases: float  # the total weight, were it not for sampling weights

    def __add__(self, other: _Totals) -> _Totals:  # type: ignore[override]
        return _Totals(*(a + b for a, b in zip(self, other, strict=True)))  # type: ignore[operator]

    @property
    def per_weight(self) -> float:
        return self.cases / self.counts.sum()


def bands_of_numbers(x: Expression, rule: Rule, date: bool) -> Learning[Bands]:
    codes = [float(code) for code in rule.special]
    if rule.edges is None:
        edges, costs = yield from _candidates(x, rule, codes, date)
    else:
        edges, costs = np.array(rule.edges), np.empty(0)
    totals = yield Pass(partial(_by_interval, x, edges, codes), _Totals.__add__)
    n_cells = len(edges) + 1
    filled = np.flatnonzero(totals.counts[:n_cells])  # an empty cell joins the one below
    starts = filled[1:]
    if rule.edges is None and len(starts):
        starts = filled[_cuts(totals, totals.counts[filled], totals.events[filled], rule, costs[starts - 1])]
    cells = [range(low, high) for low, high in pairwise([0, *starts, n_cells])]
    return _bands(totals, cells, n_cells, rule, edges=tuple(edges[starts - 1].tolist()), date=date)


def bands_of_levels(variable: Categorical, rule: Rule) -> Learning[Bands]:
    """Levels are put in order of their event rates, and merged like numbers."""
    levels = [level for level in variable.levels if level is not None]
    n_levels, places = len(levels), np.arange(len(variable.levels) + 2)
    places[n_levels:] = n_levels + len(rule.special)  # missing, whether it is a level or not
    for number, code in enumerate(map(variable.code, rule.special)):
        if 0 <= code < n_levels:
            places[code] = n_levels + number
    size = n_levels + len(rule.special) + 1
    totals = yield Pass(partial(_by_level, variable.name, places, size), _Totals.__add__)

    filled = np.flatnonzero(totals.counts[:n_levels])
    counts = totals.counts[filled]
    rare = counts < rule.min_share * totals.counts.sum()
    rates = totals.events[filled] / counts
    rates[rare] = _shrunken(counts[rare] * totals.per_weight, rates[rare])
    order = np.argsort(rates, kind="stable")
    # Levels of one rate stay together, and so do neighbours that are too small to matter apart.
    steps = np.floor(counts[order].cumsum() / counts.sum() * _MOST_CELLS - 1e-9)
    firsts = np.flatnonzero(np.append(True, (np.diff(rates[order]) > 1e-12) & (np.diff(steps) > 0)))
    cell_counts, cell_events = (np.add.reduceat(v[order], firsts) for v in (counts, counts * rates))
    cuts = _cuts(totals, cell_counts, cell_events, rule, np.zeros(len(firsts) - 1))
    cells = [filled[np.sort(part)] for part in np.split(order, firsts[cuts])]
    return _bands(totals, cells, n_levels, rule, groups=tuple(tuple(levels[i] for i in c) for c in cells))


def _cuts(totals: _Totals, counts: Floats, events: Floats, rule: Rule, costs: Floats) -> np.ndarray:
    scale, least = totals.per_weight, rule.min_share * totals.cases
    return np.array(partition(counts * scale, events * scale, least, rule, costs), int)


def _bands(totals: _Totals, cells: list, n_cells: int, rule: Rule, **fields: object) -> Bands:
    """These merged cells, and after them those special codes and missing values that any row has."""
    seen = totals.counts[n_cells:] > 0
    cells = [*cells, *([cell] for cell in n_cells + np.flatnonzero(seen))]
    counts, events = (tuple(float(each[list(c)].sum()) for c in cells) for each in totals[:2])
    return Bands(
        counts,
        () if np.isnan(events).any() else events,
        special=tuple(code for code, has_rows in zip(rule.special, seen, strict=False) if has_rows),
        missing=bool(seen[-1]),
        cases=0.0 if abs(totals.per_weight - 1) < 1e-9 else totals.cases,
        **fields,  # type: ignore[arg-type]
    )


def _candidates(x: Expression, rule: Rule, codes: list[float], date: bool) -> Learning[tuple[Floats, Floats]]:
    """A round number between each two neighbouring quantiles, and the cost of its digits."""
    ordinary = call("ifelse", Among((x,), tuple(codes)), np.nan, x) if codes else x
    n_cells = min(max(_CELLS, ceil(2 / rule.min_share)), _MOST_CELLS)
    even = (np.arange(n_cells) + 0.5) / n_cells
    # Risk gathers in the tails, so the outer bands must be able to be hardly wider than the least share.
    counts = (yield Pass(partial(_by_interval, x, np.empty(0), codes), _Totals.__add__)).counts
    least = min(rule.min_share * counts.sum() / counts[0], 0.5) if counts[0] else 0.5
    tails = least * np.array([1.0, 1.0 + _TAIL_SLACK])
    values = (yield from quantile_sides(ordinary, [*even, *tails, *(1 - tails)]))[0]
    known, repeats = np.unique(values[:n_cells], return_counts=True)
    common, values = known[(repeats > 1) & np.isfinite(known)], np.unique(values[np.isfinite(values)])
    if len(common):  # a value such as 0 may need a band to itself
        neighbours = yield Pass(partial(_neighbours, ordinary, common), np.fmin)
        neighbours[0] *= -1
        values = np.union1d(values, neighbours[np.isfinite(neighbours)])
    if len(values) < 2:
        return np.empty(0), np.empty(0)
    edges, steps = np.transpose([roundest(low, high, date) for low, high in pairwise(values.tolist())])
    # Digits count from an edge's own size, but not those that all values share, as years do.
    sizes = np.minimum(np.abs(edges), values[-1] - values[0])
    return edges, _DIGIT_COST * np.log10(np.maximum(sizes / steps, 1.0))


def _neighbours(x: Expression, values: Floats, batch: Batch) -> Floats:
    """(2, values): minus the next lower value in the rows, and the next higher one."""
    numbers, weights = batch.known(x, batch.weights)
    distinct = np.r_[-np.inf, np.unique(numbers if weights is None else numbers[weights > 0]), np.inf]
    below, above = distinct.searchsorted(values) - 1, distinct.searchsorted(values, "right")
    return np.array([-distinct[below], distinct[above]])


def _by_interval(x: Expression, edges: Floats, codes: list[float], batch: Batch) -> _Totals:
    values, size = batch.scope.value(x), len(edges) + len(codes) + 2
    cells = edges_below(values, edges)
    for place, code in enumerate(codes, len(edges) + 1):
        cells[values == code] = place
    cells[np.isnan(values)] = size - 1
    return _totals(cells, size, batch)


def _by_level(name: str, places: np.ndarray, size: int, batch: Batch) -> _Totals:
    return _totals(places[batch.scope.values[name]], size, batch)


def _totals(cells: np.ndarray, size: int, batch: Batch) -> _Totals:
    weights, events = batch.weights, batch.events
    assert events is not None
    counts = np.bincount(cells, weights, size).astype(np.float64)
    cases = counts.sum() if batch.cases is None else float(batch.cases.sum())
    hits = np.bincount(cells, events if weights is None else events * weights, size)
    return _Totals(counts, hits.astype(np.float64), cases)


def _shrunken(cases: Floats, rates: Floats) -> Floats:
    """Rare levels' rates, drawn towards their mean as far as chance explains their spread (empirical Bayes).

    Sorting by the raw rates would find a pattern in pure noise.
    """
    if len(cases) < 2 or not 0 < (mean := np.average(rates, weights=cases)) < 1:
        return rates
    df, chi_square = len(cases) - 1, cases @ (rates - mean) ** 2 / (mean * (1 - mean))
    # The moment estimate of the levels' intraclass correlation, less two standard errors.
    excess = max(chi_square - df - 2 * np.sqrt(2 * df), 0.0)
    correlation = min(excess / (cases.sum() - cases @ cases / cases.sum()), 1.0)
    return mean + (rates - mean) * cases * correlation / (cases * correlation + 1 - correlation)
