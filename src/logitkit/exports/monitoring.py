"""What a reviewer asks of a scorecard: its bands, the event rate by score, and the drift of new rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.encoder import Gaps
from logitkit.data.encoding.expressions import text
from logitkit.data.encoding.factors import Banded
from logitkit.data.encoding.variables import Numeric, Variable
from logitkit.data.table import Table
from logitkit.data.table.cells import tidy
from logitkit.errors import DataError
from logitkit.exports.effects import unbanded_sources
from logitkit.exports.scorecard import Card, require_card
from logitkit.findings import warn
from logitkit.model.outcomes import labelled_rows, weighted_rows
from logitkit.model.predictor import Predictor
from logitkit.model.scorecard import Baseline, Histogram
from logitkit.streams.batches import Batches

Tables = Table | list[Table] | Batches
NamedArrays = dict[str, np.ndarray]

_TENTHS = 10
_LEAST_ROWS = 20  # for a stored interval, so that a small study's values are not written into its model
# Of a model without bands, so that saving it stays quick. The sample adds about 9 / rows to a PSI.
_SAMPLE_ROWS = 20_000


def bins(predictor: Predictor) -> NamedArrays:
    """The training rows by band, for each `bins` or `woe` term."""
    if not predictor.family.has_event:
        raise DataError(f"Weights of evidence need a binary model, and this one is {predictor.kind}.")
    factors = _banded(predictor.encoding)
    if not factors:
        raise DataError("This model has no bands. Fit it with terms such as bins(age) or woe(age).")
    parts = []
    for name, factor in factors.items():
        bands = factor.bands
        evidence = {"variable": np.full(len(bands.counts), name, object), "woe": bands.woe, "iv": bands.iv}
        parts.append(_rates(bands.names, bands.counts, bands.events) | evidence)
    names = ("variable", "band", "n", "events", "rate", "woe", "iv")
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


def score_bands(predictor: Predictor, rows: Tables | None = None) -> NamedArrays:
    """The event rate in each tenth of the rows by whole points, lowest first. By default, in training."""
    if rows is not None:
        tally = _by_points(predictor, rows)
        if message := tally.gaps.message():
            warn(message)
        return _score_table(tally.histogram())
    baseline = _baseline(predictor, "score_bands() without data")
    if baseline.scale != predictor.score_scale:
        raise DataError("This model counted its training rows on another scale. Give score_bands the rows.")
    return _score_table(baseline.score)


def stability(predictor: Predictor, rows: Tables) -> NamedArrays:
    """The population stability index of each variable, and last of the score."""
    _baseline(predictor, "stability()")
    counts, gaps = _reduce(rows, partial(_drift, predictor), _add_each)
    if message := gaps.message():
        warn(message)
    return _psi(predictor, counts)


def review(predictor: Predictor, rows: Tables) -> tuple[NamedArrays | None, NamedArrays | None]:
    """Both tables for a model with bands, in one pass and with no warning: an evaluation has given it."""
    if not predictor.encoding.banded or predictor.baseline is None:
        return None, None
    counts, tally = _reduce(rows, partial(_drift_and_points, predictor), _add_each)
    return _psi(predictor, counts), _score_table(tally.histogram())


def _psi(predictor: Predictor, counts: np.ndarray) -> NamedArrays:
    """The sum over cells of (new share - training share) * log(new share / training share)."""
    if not counts.any():
        raise DataError("None of these rows has a prediction, so there is nothing to compare with training.")
    names, trained = zip(*_training_cells(predictor), strict=True)
    n_trained = sum(trained[-1])
    indexes = []
    for old, new in zip(trained, np.split(counts, np.cumsum([*map(len, trained)])), strict=False):
        before, now = np.divide(old, sum(old)), new / new.sum()
        # An empty cell would make the index infinite. It gets half a row, or the other's share if less.
        before = np.where(before > 0, before, np.minimum(0.5 / n_trained, now))
        now = np.where(now > 0, now, np.minimum(0.5 / new.sum(), before))
        filled = before > 0
        indexes.append((now - before)[filled] @ np.log(now[filled] / before[filled]))
    return {"variable": np.array(names, object), "psi": np.array(indexes)}


def measure_baseline(predictor: Predictor, rows: Batches, n_rows: int) -> Baseline:
    """How the training rows were spread over the score, and over each numeric column that has no bands."""
    encoding, variables, n_parts = predictor.encoding, {}, min(_TENTHS, n_rows // _LEAST_ROWS)
    names = [variable.name for variable in _unbanded(encoding) if isinstance(variable, Numeric)]
    sample = rows.reduce(partial(_drawn, _SAMPLE_ROWS / n_rows), add) if names or not encoding.banded else []
    if names:
        batches = [_scored_values(predictor, names, table) for table in sample]
        weights, *columns = map(np.concatenate, zip(*batches, strict=True))
        variables = {name: _histogram(x, weights, n_parts) for name, x in zip(names, columns, strict=True)}
    score = _by_points(predictor, rows if encoding.banded else sample).histogram(n_parts)
    return Baseline(predictor.score_scale, score, variables)


def _baseline(predictor: Predictor, wanted: str) -> Baseline:
    require_card(predictor, wanted)
    if predictor.baseline is None:
        raise DataError(
            f"{wanted} needs the spread of the training rows, which this model does not hold. Fit it with "
            "lk.fit, with terms such as woe(age), and keep it with `save`."
        )
    return predictor.baseline


def _banded(encoding: Encoding) -> dict[str, Banded]:
    """By the name of what they band, or by their label if that is banded twice."""
    subjects = [text(factor.argument) for factor in encoding.banded]
    pairs = zip(subjects, encoding.banded, strict=True)
    return {name if subjects.count(name) == 1 else factor.label: factor for name, factor in pairs}


def _unbanded(encoding: Encoding) -> list[Variable]:
    """The variables that no bands stand for."""
    names = unbanded_sources(encoding) - set(_banded(encoding))
    return [variable for variable in encoding.variables if variable.name in names]


def _training_cells(predictor: Predictor) -> list[tuple[str, list[float]]]:
    """By name, the training rows in each cell. The last cell is for a missing number or an unseen level."""
    encoding, baseline = predictor.encoding, _baseline(predictor, "stability()")
    cells = [(name, [*factor.bands.counts, 0.0]) for name, factor in _banded(encoding).items()]
    for variable in _unbanded(encoding):
        if not isinstance(variable, Numeric):
            cells.append((variable.name, [*variable.frequencies, 0.0]))
        elif spread := baseline.variables.get(variable.name):
            cells.append((variable.name, [*spread.counts, spread.missing]))
    return [*cells, ("score", [*baseline.score.counts, 0.0])]


def _drift(predictor: Predictor, table: Table) -> tuple[np.ndarray, Gaps]:
    """The weight of the rows that have a prediction, in each of `_training_cells`, end to end."""
    baseline, banded = _baseline(predictor, "stability()"), _banded(predictor.encoding)
    table, weights = weighted_rows(predictor, table)
    encoded = predictor.encode(table)
    weights = np.where(encoded.unscored, 0.0, 1.0 if weights is None else weights)

    def cells(name: str) -> np.ndarray:
        if name in banded:
            return encoded.codes(banded[name])
        spread = baseline.variables.get(name)
        return encoded.values[name] if spread is None else _interval(encoded.values[name], spread.edges)

    *variables, (_, score) = _training_cells(predictor)
    columns = [(cells(name), len(trained)) for name, trained in variables]
    totals = Card(predictor, True, baseline.scale).totals(encoded)
    columns.append((_interval(totals, baseline.score.edges), len(score)))
    counts = [np.bincount(np.where(codes < 0, size - 1, codes), weights, size) for codes, size in columns]
    return np.concatenate(counts), encoded.gaps()


def _interval(x: np.ndarray, edges: list[float]) -> np.ndarray:
    return np.where(np.isnan(x), -1, np.searchsorted(edges, x, "right"))


@dataclass(frozen=True)
class _Tally:
    """Rows by their total of whole points. Batches add up."""

    table: np.ndarray  # (3, distinct totals): the total, the weight of its rows, and that of their events
    gaps: Gaps

    @classmethod
    def of(cls, rows: np.ndarray, gaps: Gaps) -> _Tally:
        totals = np.unique(rows[0])
        places = totals.searchsorted(rows[0])
        return cls(np.array([totals, *(np.bincount(places, each, len(totals)) for each in rows[1:])]), gaps)

    def __add__(self, other: _Tally) -> _Tally:
        return self.of(np.hstack([self.table, other.table]), self.gaps + other.gaps)

    def histogram(self, n_parts: int = _TENTHS) -> Histogram:
        if not self.table.size:
            raise DataError("None of these rows has both an outcome and a prediction. Check its columns.")
        totals, counts, events = self.table
        return _histogram(totals, counts, n_parts, events)


def _by_points(predictor: Predictor, rows: Tables) -> _Tally:
    if not isinstance(rows, Table):
        return _reduce(rows, partial(_by_points, predictor), add)
    card = Card(predictor, whole=True)
    table, outcomes, weights = labelled_rows(predictor, rows)
    encoded = predictor.encode(table)
    counts = np.ones(len(table)) if weights is None else weights
    by_row = np.array([card.totals(encoded), counts, counts * outcomes])
    return _Tally.of(by_row[:, ~encoded.unscored] if encoded.faults else by_row, encoded.gaps())


def _drift_and_points(predictor: Predictor, table: Table) -> tuple[np.ndarray, _Tally]:
    return _drift(predictor, table)[0], _by_points(predictor, table)


def _score_table(score: Histogram) -> NamedArrays:
    ends = ["-inf", *map(tidy, score.edges), "inf"]
    names = [f"{'[' if i else '('}{low}, {high})" for i, (low, high) in enumerate(pairwise(ends))]
    return _rates(names, score.counts, score.events)


def _histogram(
    x: np.ndarray, weights: np.ndarray, n_parts: int, events: np.ndarray | None = None
) -> Histogram:
    """Each interval starts at the first value that has another `n_parts`-th of the weight below it."""
    known = ~np.isnan(x)
    order = np.argsort(x)[: known.sum()]  # NaN sorts last
    values = x[order].astype(np.float64)
    starts = np.flatnonzero(values[1:] > values[:-1]) + 1  # of each value but the least
    below = weights[order].cumsum()[starts - 1]
    wanted = weights[known].sum() * np.arange(1, n_parts) / max(n_parts, 1) * (1 - 1e-12)
    # Past the last value, that value starts an interval, or a rare 1 among zeros would have none.
    cuts = np.unique(starts.take(below.searchsorted(wanted), mode="clip")) if len(starts) else starts

    def by_interval(amounts: np.ndarray) -> list[float]:
        return [float(part.sum()) for part in np.split(amounts[order], cuts)]

    missing = float(weights[~known].sum())
    return Histogram(
        values[cuts].tolist(), by_interval(weights), missing, [] if events is None else by_interval(events)
    )


def _drawn(share: float, table: Table) -> list[Table]:
    return [table if share >= 1 else table.take(np.random.default_rng(0).random(len(table)) < share)]


def _scored_values(predictor: Predictor, names: list[str], table: Table) -> list[np.ndarray]:
    """The weights of the rows that a fit uses, and then these columns."""
    table, _, weights = labelled_rows(predictor, table)
    encoded = predictor.encode(table)
    columns = [np.ones(len(table)) if weights is None else weights, *(encoded.values[name] for name in names)]
    return [column[~encoded.unscored] for column in columns] if encoded.faults else columns


def _rates(names: list[str], counts: Any, events: Any) -> NamedArrays:
    n, events = np.array([counts, events], np.float64)
    if np.allclose([n, events], whole := np.round([n, events]), rtol=0, atol=1e-6):  # unless weights are not
        n, events = whole.astype(np.int64)
    with np.errstate(invalid="ignore"):
        return {"band": np.array(names, object), "n": n, "events": events, "rate": events / n}


def _reduce(rows: Tables, function: Callable[[Table], Any], combine: Callable[[Any, Any], Any]) -> Any:
    if isinstance(rows, Table):
        return function(rows)
    return reduce(combine, map(function, rows)) if isinstance(rows, list) else rows.reduce(function, combine)


def _add_each(one: tuple[Any, ...], other: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(add, one, other))
