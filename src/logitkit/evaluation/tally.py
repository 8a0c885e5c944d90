"""What evaluation keeps of a set of rows. Tallies merge, so blocks can be visited anywhere, in one pass."""

from __future__ import annotations

import operator
from dataclasses import dataclass

import numpy as np

from logitkit.engine.threads import fold, parallel_map
from logitkit.evaluation.ranking import Ranking

_ROWS_WORTH_THREADS = 20_000
_SPAN = 1 << 16  # rows whose temporaries stay in cache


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
        target: np.ndarray,
        probabilities: np.ndarray,
        predicted: np.ndarray,
        weights: np.ndarray | None = None,
        log_probabilities: np.ndarray | None = None,
        max_groups: int | None = None,
    ) -> Tally:
        """Tally class codes, or binary proportions whose weights include the trials.

        `probabilities` is (n_classes, n). `log_probabilities` keeps the log loss exact where they underflow.
        """
        n_classes = len(probabilities)
        rows, observed, weights = _outcomes(target, weights)
        probabilities, predicted = probabilities[:, rows], predicted[rows]
        likelihoods = probabilities if log_probabilities is None else log_probabilities[:, rows]

        def add_up(span: slice) -> np.ndarray:
            """The cells of the confusion matrix, then the log likelihood."""
            codes, each = observed[span].astype(np.intp), None if weights is None else weights[span]
            own = likelihoods[:, span][codes, np.arange(len(codes))]
            with np.errstate(divide="ignore"):
                loglik = _total(np.log(own) if log_probabilities is None else own, each)
            return np.append(np.bincount(codes * n_classes + predicted[span], each, n_classes**2), loglik)

        def against_the_rest(code: int) -> tuple[Ranking, float]:
            probability, is_event = probabilities[code], observed == code
            with np.errstate(divide="ignore", over="ignore"):
                odds = probability / (1 - probability if n_classes > 2 else probabilities[0])
            ranking = _bounded(Ranking.of(odds, is_event, weights), max_groups)
            return ranking, _total((probability - is_event) ** 2, weights)

        codes = range(n_classes) if n_classes > 2 else [1]
        threaded = len(observed) >= _ROWS_WORTH_THREADS
        ranked = parallel_map(against_the_rest, codes) if threaded else map(against_the_rest, codes)
        rankings, errors = zip(*ranked, strict=True)
        spans = [slice(i, i + _SPAN) for i in range(0, len(observed) or 1, _SPAN)]
        sums = fold(add_up, spans, operator.add)
        confusion = sums[:-1].reshape(n_classes, n_classes)
        return cls(confusion, -float(sums[-1]), sum(errors), list(rankings), max_groups)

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
) -> tuple[slice | np.ndarray, np.ndarray, np.ndarray | None]:
    """The rows, class codes and positive weights of the outcomes. A proportion makes one of each class."""
    codes = target.astype(np.intp) if target.dtype.kind == "f" else target
    if target.dtype.kind == "f" and (codes != target).any():
        shares = np.stack([1 - target, target]) * (1.0 if weights is None else weights)
        codes, rows = np.nonzero(shares)
        return rows, codes, shares[codes, rows]
    if weights is None or weights.all():
        return slice(None), codes, weights
    rows = np.flatnonzero(weights)
    return rows, codes[rows], weights[rows]


def _total(values: np.ndarray, weights: np.ndarray | None) -> float:
    return float(values.sum(dtype=np.float64) if weights is None else values @ weights)


def _bounded(ranking: Ranking, max_groups: int | None) -> Ranking:
    return ranking if max_groups is None else ranking.at_most(max_groups)
