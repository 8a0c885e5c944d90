"""Rows in order of predicted odds: the one sort behind every rank metric and curve.

A positive float's bits, read as an integer, rise with it and lie almost evenly along its logarithm. So the
bits of the odds serve as a sort key, and dropping their low end lays an even grid over the log odds.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Odds within this many units in the last place (12 digits) are tied. BLAS may round the scores of two
# identical rows differently, and that must not decide which of them ranks higher.
_TIE = 1 << 12
_MAX_ODDS = 1e300


@dataclass(frozen=True, eq=False)
class Ranking:
    """The distinct predicted odds of one class, highest first, with the weight of rows in and out of it."""

    odds: np.ndarray
    events: np.ndarray
    others: np.ndarray
    dropped_bits: int = 0  # above zero, neighbouring odds have been pooled to bound the size

    @classmethod
    def of(cls, odds: np.ndarray, is_event: np.ndarray, weights: np.ndarray | None = None) -> Ranking:
        """Rank rows, whose weights must be positive."""
        keys = np.clip(odds, 1 / _MAX_ODDS, _MAX_ODDS, dtype=np.float64).view(np.uint64)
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
        largest_to_lose = int(np.partition(differences, -size)[-size])
        return _pool(keys, self.events, self.others, largest_to_lose.bit_length())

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

    @cached_property
    def true_positive_rate(self) -> np.ndarray:
        """The share of events flagged: at first none, then down to each group in turn."""
        return _cumulative_share(self.events)

    @cached_property
    def false_positive_rate(self) -> np.ndarray:
        return _cumulative_share(self.others)

    @property
    def flagged(self) -> np.ndarray:
        """The share of all rows flagged at the same points."""
        return _cumulative_share(self.events + self.others)

    @property
    def precision(self) -> np.ndarray:
        """The event rate among the rows down to each group."""
        events, flagged = np.cumsum(self.events), np.cumsum(self.others)
        flagged += events
        return np.divide(events, flagged, out=events)

    @cached_property
    def auc(self) -> float:
        """The chance that an event ranks above another row, a tie counting half."""
        return _mean(_midpoints(self.true_positive_rate), self.others)

    @property
    def auc_se(self) -> float:
        """DeLong's standard error: the spread of the share of the opposite class that each row beats."""
        if min(self.n_events, self.n_others) <= 1:
            return np.nan
        of_events = _mean((1 - _midpoints(self.false_positive_rate) - self.auc) ** 2, self.events)
        of_others = _mean((_midpoints(self.true_positive_rate) - self.auc) ** 2, self.others)
        return float(np.sqrt(of_events / (self.n_events - 1) + of_others / (self.n_others - 1)))

    @property
    def auc_pooling_error(self) -> float:
        """The most that pooling can have moved the AUC: half the share of pairs that it left tied."""
        return _mean(np.diff(self.true_positive_rate), self.others) / 2 if self.dropped_bits else 0.0

    @property
    def average_precision(self) -> float:
        return _mean(self.precision, self.events)

    @property
    def ks(self) -> float:
        """The Kolmogorov-Smirnov distance between the predictions of events and of other rows."""
        return float(np.abs(self.true_positive_rate - self.false_positive_rate).max())

    def lift(self, share: float) -> float:
        """The event rate in the top `share` of rows over the overall rate. A tied group is split evenly."""
        return float(np.interp(share, self.flagged, self.true_positive_rate)) / share


def _pool(keys: np.ndarray, events: np.ndarray, others: np.ndarray, dropped_bits: int) -> Ranking:
    """Join runs of tied keys, given highest first, after moving each to the middle of its grid cell."""
    if dropped_bits:
        keys = keys >> dropped_bits
        keys <<= dropped_bits
        keys |= 1 << (dropped_bits - 1)
    is_first = np.ones(len(keys), dtype=bool)
    np.greater(keys[:-1] - keys[1:], _TIE, out=is_first[1:])
    starts = np.flatnonzero(is_first)
    events, others = (np.add.reduceat(weights, starts, dtype=np.float64) for weights in (events, others))
    return Ranking(keys[starts].view(np.float64), events, others, dropped_bits)


def _cumulative_share(weights: np.ndarray) -> np.ndarray:
    sums = np.zeros(len(weights) + 1)
    np.cumsum(weights, out=sums[1:])
    sums /= sums[-1] or np.nan
    return sums


def _midpoints(values: np.ndarray) -> np.ndarray:
    return (values[:-1] + values[1:]) / 2


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    # Not BLAS, whose threads spin for longer than the sum takes.
    return float(np.einsum("i,i", values, weights)) / (float(weights.sum()) or np.nan)
