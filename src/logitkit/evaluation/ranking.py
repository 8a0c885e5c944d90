"""Rows in order of predicted odds: the one sort behind every rank metric and curve.

A positive float's bits, read as an integer, rise with it and lie almost evenly along its logarithm. So the
bits of the odds serve as a sort key, and dropping their low end lays an even grid over the log odds.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

# Odds within this many units in the last place (12 digits) are tied. BLAS may round the scores of two
# identical rows differently, and that must not decide which of them ranks higher.
_TIE = 1 << 12
_MAX_ODDS = 1e300
_SPAN = 1 << 16  # keys whose temporaries stay in cache


@dataclass(frozen=True, eq=False)
class Ranking:
    """The distinct predicted odds of one class, highest first, with the weight of rows in and out of it."""

    odds: np.ndarray
    events: np.ndarray
    others: np.ndarray
    dropped_bits: int = 0  # above zero, neighbouring odds have been pooled to bound the size

    @classmethod
    def of(cls, odds: np.ndarray, is_event: np.ndarray, weights: np.ndarray | None = None) -> Ranking:
        """Rank rows, whose weights must be positive. `odds` (float64) is overwritten."""
        keys = np.clip(odds, 1 / _MAX_ODDS, _MAX_ODDS, out=odds).view(np.uint64)
        if weights is not None:
            order = np.argsort(keys)[::-1]
            weights = weights[order]
            events = weights * is_event[order]
            return _pool(keys[order], events, weights - events, 0)
        # With the label in the bit that the sign leaves free, a plain sort does: it is far quicker.
        keys <<= 1
        keys |= is_event
        keys.sort()
        events = keys[::-1].astype(np.uint8) & 1
        keys >>= 1
        return _pool(keys[::-1], events, 1 - events, 0)

    def merged(self, other: Ranking) -> Ranking:
        """The ranking of both sets of rows."""
        keys = np.concatenate([self.odds, other.odds]).view(np.uint64)
        order = np.argsort(~keys, kind="stable")  # linear: the stable sort finds the two runs
        events = np.concatenate([self.events, other.events])[order]
        others = np.concatenate([self.others, other.others])[order]
        return _pool(keys[order], events, others, max(self.dropped_bits, other.dropped_bits))

    def at_most(self, size: int) -> Ranking:
        """Pool neighbouring odds on the finest grid that leaves no more than `size` groups."""
        if len(self.odds) <= size:
            return self
        keys = self.odds.view(np.uint64)
        # Two neighbours stay apart exactly when they differ in a bit that is kept.
        differences = keys[:-1] ^ keys[1:]
        differences.partition(-size)
        dropped_bits = int(differences[-size]).bit_length()
        del differences
        return _pool(keys, self.events, self.others, dropped_bits)

    def reversed(self) -> Ranking:
        """The same rows as a ranking of the opposite class."""
        return Ranking(1 / self.odds[::-1], self.others[::-1], self.events[::-1], self.dropped_bits)

    @property
    def probabilities(self) -> np.ndarray:
        return self.odds / (1 + self.odds)

    @cached_property
    def n_events(self) -> float:
        return float(self.events.sum())

    @cached_property
    def n_others(self) -> float:
        return float(self.others.sum())

    def n_reaching(self, odds: np.ndarray) -> np.ndarray:
        """How many groups have at least these odds, or are tied with them."""
        return len(self.odds) - np.searchsorted(self.odds[::-1], odds * (1 - _TIE * np.finfo(float).eps))

    def curve(self) -> Curve:
        """A point for flagging no row, and one for flagging all down to each group."""
        return next(self._curve_in_pieces(len(self.odds)))

    def _curve_in_pieces(self, step: int = _SPAN) -> Iterator[Curve]:
        """With millions of rows, memory for the whole curve would cost more than the arithmetic."""
        passed = np.zeros((2, 1))
        for start in range(0, len(self.odds) or 1, step or 1):
            events, others = self.events[start : start + step], self.others[start : start + step]
            passed = np.hstack([passed[:, -1:], [events, others]]).cumsum(axis=1)
            yield Curve(events, others, passed, self.n_events, self.n_others)

    @cached_property
    def _figures(self) -> tuple[float, float, float]:
        pieces = [
            (
                weighted_sum(_midpoints(rate := piece.true_positive_rate), piece.others),
                weighted_sum(piece.precision, piece.events),
                np.abs(rate - piece.false_positive_rate).max(),
            )
            for piece in self._curve_in_pieces()
        ]
        area, precision, _ = np.sum(pieces, axis=0).tolist()
        return _share(area, self.n_others), _share(precision, self.n_events), np.max(pieces, 0)[2]

    @property
    def auc(self) -> float:
        """The chance that an event ranks above another row, a tie counting half."""
        return float(self._figures[0])

    @property
    def average_precision(self) -> float:
        return float(self._figures[1])

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between the predictions of events and of other rows."""
        return float(self._figures[2])

    @property
    def auc_se(self) -> float:
        """DeLong's standard error: the spread of the share of the opposite class that each row beats."""
        if min(self.n_events, self.n_others) <= 1:
            return np.nan
        of_events = of_others = 0.0
        for piece in self._curve_in_pieces():
            of_events += weighted_sum(
                (1 - self.auc - _midpoints(piece.false_positive_rate)) ** 2, piece.events
            )
            of_others += weighted_sum((_midpoints(piece.true_positive_rate) - self.auc) ** 2, piece.others)
        n_events, n_others = self.n_events, self.n_others
        return (of_events / n_events / (n_events - 1) + of_others / n_others / (n_others - 1)) ** 0.5

    @property
    def auc_pooling_error(self) -> float:
        """The most that pooling can have moved the AUC: half the share of pairs that it left tied."""
        pairs = self.n_events * self.n_others or np.nan
        return weighted_sum(self.events, self.others) / pairs / 2 if self.dropped_bits else 0.0

    def lift(self, share: float) -> float:
        """The event rate in the top `share` of rows over the overall rate. A tied group is split evenly."""
        for piece in self._curve_in_pieces():
            if piece.flagged[-1] >= share:
                break
        return float(np.interp(share, piece.flagged, piece.true_positive_rate)) / share


class Curve(NamedTuple):
    """What comes of flagging the rows down to each of some groups, and to just before the first."""

    events: np.ndarray  # in each group
    others: np.ndarray
    passed: np.ndarray  # (2, groups + 1): the events and the others flagged so far
    n_events: float  # in all groups of the ranking
    n_others: float

    @property
    def true_positive_rate(self) -> np.ndarray:
        return _share(self.passed[0], self.n_events)

    @property
    def false_positive_rate(self) -> np.ndarray:
        return _share(self.passed[1], self.n_others)

    @property
    def flagged(self) -> np.ndarray:
        """The share of all rows."""
        return _share(self.passed[0] + self.passed[1], self.n_events + self.n_others)

    @property
    def precision(self) -> np.ndarray:
        """The event rate among the flagged rows, from the first group on."""
        return self.passed[0, 1:] / (self.passed[0, 1:] + self.passed[1, 1:])


def _pool(keys: np.ndarray, events: np.ndarray, others: np.ndarray, dropped_bits: int) -> Ranking:
    """Join runs of tied keys, given highest first, after moving each to the middle of its grid cell."""

    def gridded(keys: np.ndarray) -> np.ndarray:
        return keys >> dropped_bits << dropped_bits | 1 << (dropped_bits - 1) if dropped_bits else keys

    is_first = np.ones(len(keys), dtype=bool)
    for start in range(1, len(keys), _SPAN):
        part = gridded(keys[start - 1 : start + _SPAN])
        np.greater(part[:-1] - part[1:], _TIE, out=is_first[start : start + _SPAN])
    odds = gridded(keys[is_first]).view(np.float64)
    events, others = _run_sums(is_first, events, others)
    return Ranking(odds, events, others, dropped_bits)


def _run_sums(is_first: np.ndarray, *weights: np.ndarray) -> list[np.ndarray]:
    if np.count_nonzero(is_first) < 0.8 * len(is_first):
        starts = np.flatnonzero(is_first)
        return [np.add.reduceat(each, starts, dtype=np.float64) for each in weights]
    # `reduceat` pays for every run, so where nearly all have one row, the other rows are added one by one.
    later = np.flatnonzero(~is_first)
    runs, sums = later - np.arange(1, len(later) + 1), [each[is_first].astype(np.float64) for each in weights]
    for total, each in zip(sums, weights, strict=True):
        np.add.at(total, runs, each[later].astype(np.float64))
    return sums


def _share(part: Any, whole: float) -> Any:
    return np.minimum(part / (whole or np.nan), 1.0)  # weights summed in another order may round past it


def _midpoints(values: np.ndarray) -> np.ndarray:
    return (values[:-1] + values[1:]) / 2


def weighted_sum(values: np.ndarray, weights: np.ndarray | None) -> float:
    # Not BLAS, whose threads spin for longer than the sum takes.
    return float(values.sum() if weights is None else np.einsum("i,i", values, weights))
