"""What evaluation keeps of a set of rows. Tallies merge, so blocks can be visited anywhere, in one pass."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from logitkit.data.table.columns import RowIndex
from logitkit.engine.threads import fold, parallel_map
from logitkit.evaluation.ranking import Ranking, weighted_sum

_ROWS_WORTH_THREADS = 20_000
_SPAN_CELLS = 1 << 16  # probabilities whose temporaries stay in cache


class Predictions(NamedTuple):
    probabilities: np.ndarray  # (n_classes, n)
    predicted: np.ndarray  # class codes
    logs: np.ndarray | None = None  # of the probabilities, which keep the log loss exact if they underflow


@dataclass(frozen=True, eq=False)
class Tally:
    """Weighted sums over rows, and a ranking of the event or, past two classes, of each class."""

    confusion: np.ndarray  # (observed, predicted)
    log_loss: float
    squared_error: float
    rankings: list[Ranking]
    max_groups: int | None  # in each ranking

    @classmethod
    def of(
        cls,
        predict: Callable[[RowIndex], Predictions],
        n_classes: int,
        target: np.ndarray,
        weights: np.ndarray | None = None,
        max_groups: int | None = None,
    ) -> Tally:
        """Tally class codes, or binary proportions whose weights include the trials.

        Rows are predicted a few at a time, and only their odds are kept.
        """
        rows, observed, weights = _outcomes(target, weights)
        first = int(n_classes == 2)  # the first class to be ranked
        odds = np.empty((n_classes - first, len(observed)))

        @np.errstate(divide="ignore", over="ignore")
        def add_up(span: slice) -> np.ndarray:
            """The cells of the confusion matrix, the log likelihood and the squared error."""
            probabilities, predicted, logs = predict(span if rows is None else rows[span])
            codes, each = observed[span].astype(np.intp), None if weights is None else weights[span]
            own = codes, np.arange(len(codes))
            loglik = weighted_sum(np.log(probabilities[own]) if logs is None else logs[own], each)
            ranked = probabilities[first:]
            np.divide(ranked, probabilities[0] if first else 1 - ranked, out=odds[:, span])
            errors = ranked - (codes == np.arange(first, n_classes)[:, None])
            error = weighted_sum(np.einsum("kn,kn->n", errors, errors), each)
            return np.append(np.bincount(codes * n_classes + predicted, each, n_classes**2), [loglik, error])

        def against_the_rest(code: int) -> Ranking:
            return _bounded(Ranking.of(odds[code - first], observed == code, weights), max_groups)

        step = max(_SPAN_CELLS // n_classes, n_classes)  # each span also returns a confusion matrix
        sums = fold(add_up, [slice(i, i + step) for i in range(0, len(observed) or 1, step)], operator.add)
        codes, threaded = range(first, n_classes), len(observed) >= _ROWS_WORTH_THREADS
        rankings = parallel_map(against_the_rest, codes) if threaded else map(against_the_rest, codes)
        confusion = sums[:-2].reshape(n_classes, n_classes)
        return cls(confusion, -float(sums[-2]), float(sums[-1]), list(rankings), max_groups)

    def merged(self, other: Tally) -> Tally:
        """The tally of both sets of rows."""
        pairs = zip(self.rankings, other.rankings, strict=True)
        return Tally(
            self.confusion + other.confusion,
            self.log_loss + other.log_loss,
            self.squared_error + other.squared_error,
            [_bounded(mine.merged(theirs), self.max_groups) for mine, theirs in pairs],
            self.max_groups,
        )


def _outcomes(
    target: np.ndarray, weights: np.ndarray | None
) -> tuple[np.ndarray | None, np.ndarray, np.ndarray | None]:
    """The outcomes' rows (None for all), codes and positive weights. A proportion makes one of each class."""
    codes = target.astype(np.intp) if target.dtype.kind == "f" else target
    if target.dtype.kind == "f" and (codes != target).any():
        shares = np.stack([1 - target, target]) * (1.0 if weights is None else weights)
        codes, rows = np.nonzero(shares)
        return rows, codes, shares[codes, rows]
    if weights is None or weights.all():
        return None, codes, weights
    rows = np.flatnonzero(weights)
    return rows, codes[rows], weights[rows]


def _bounded(ranking: Ranking, max_groups: int | None) -> Ranking:
    return ranking if max_groups is None else ranking.at_most(max_groups)
