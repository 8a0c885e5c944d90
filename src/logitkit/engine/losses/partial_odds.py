"""The cumulative logit with a score for each threshold, of which some slopes are tied together.

As with proportional odds, a class's probability is sigmoid(upper) * sigmoid(-lower) * (1 - exp(-width)). But
the width between its two logits now differs from row to row, and may be negative.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from logitkit.engine.arrays import Floats, row_sums
from logitkit.engine.losses.base import Loss, Point
from logitkit.engine.losses.binary import BinaryPoint, log_sigmoid
from logitkit.engine.losses.ordinal import Ordinal
from logitkit.engine.objective import Local, Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.sources import Source

_BELOW_UPPER_ONLY = np.array([[0.0], [1.0]])


def _logits(scores: Floats, thresholds: Floats) -> Floats:
    """The outer ones are no farther out than it takes to vanish: an `exp` that underflows is slow."""
    inner = thresholds[:, None] - scores
    far = np.full((1, inner.shape[1]), np.nanmax(np.abs(inner), initial=0.0) * 2 + 50)
    return np.vstack([-far, inner, far])


@np.errstate(divide="ignore", invalid="ignore")
def _log_width_factor(widths: Floats) -> Floats:
    """NaN where two thresholds have crossed."""
    return np.log(-np.expm1(-widths))


class CumulativePoint(Point):
    def __init__(
        self, scores: Floats, thresholds: Floats, target: np.ndarray, weights: Floats | None
    ) -> None:
        self._codes, self._size = target.astype(np.intp), len(thresholds)
        logits = np.take_along_axis(_logits(scores, thresholds), self._codes + np.arange(2)[:, None], axis=0)
        self._sides, weights = (
            BinaryPoint(logits, _BELOW_UPPER_ONLY, weights),
            np.ones(len(target)) if weights is None else weights,
        )
        log_factor = np.where(weights > 0, _log_width_factor(logits[1] - logits[0]), 0.0)
        self.value = float(np.nan_to_num(self._sides.value - weights @ log_factor, nan=np.inf, posinf=np.inf))
        # The derivatives of log(1 - exp(-width)) by the width.
        widening = np.expm1(-log_factor) if np.isfinite(self.value) else np.zeros(len(target))
        self._bend = weights * widening * (1.0 + widening)
        self.residuals = -self._spread(self._sides.residuals + weights * widening * np.array([[1.0], [-1.0]]))

    def curvature(self) -> Floats:
        return self._spread(self._sides.curvature() + self._bend)

    def damp(self, damping: float) -> None:
        self._sides.damp(damping)

    def between(self) -> Iterator[tuple[int, int, Floats]]:
        return ((k - 1, k, self._bend * (self._codes == k)) for k in range(1, self._size))

    def intercept_residuals(self) -> Floats:
        return -self.residuals

    def intercept_gradient(self) -> Floats:
        return -row_sums(self.residuals)

    def intercept_curvature(self, score: int) -> Floats:
        result = np.zeros_like(self.residuals)
        result[score] = -self.curvature()[score]
        for low, high, bend in self.between():
            if score in (low, high):
                result[low + high - score] = bend
        return result

    def intercept_hessian(self) -> Floats:
        coupled = np.bincount(self._codes, self._bend, self._size + 1)[1:-1]
        return np.diag(row_sums(self.curvature())) - np.diag(coupled, 1) - np.diag(coupled, -1)

    def _spread(self, sides: Floats) -> Floats:
        """(m, n), with each row's two values at its two thresholds."""
        result = np.zeros((self._size + 2, len(self._codes)))
        np.put_along_axis(result, self._codes + np.arange(2)[:, None], sides, axis=0)
        return result[1:-1]


@dataclass(frozen=True)
class Cumulative(Loss):
    """logit P(Y <= k) = threshold_k - score_k. A row whose logits are out of order has no probabilities."""

    n_classes: int
    intercept_sign = -1.0
    ordered = True

    def __post_init__(self) -> None:
        vars(self).update(n_scores=self.n_classes - 1, n_intercepts=self.n_classes - 1)

    def evaluate(
        self, scores: Floats, intercepts: Floats, target: np.ndarray, weights: Floats | None = None
    ) -> Point:
        return CumulativePoint(scores, intercepts, target, weights)

    def probabilities(self, scores: Floats, intercepts: Floats) -> Floats:
        return np.exp(self.log_probabilities(scores, intercepts))

    def log_probabilities(self, scores: Floats, intercepts: Floats) -> Floats:
        logits = _logits(scores, intercepts)
        logs = (
            log_sigmoid(logits[1:]) + log_sigmoid(-logits[:-1]) + _log_width_factor(np.diff(logits, axis=0))
        )
        logs[:, np.isnan(logs).any(axis=0)] = np.nan
        return logs

    def null_intercepts(self, class_weights: Floats) -> Floats:
        return Ordinal(self.n_classes).null_intercepts(class_weights)


class TiedObjective(Objective):
    """The slopes of the columns that are not `free` are the same for every threshold.

    `theta` keeps a copy for each. The gradient and the Hessian are projected onto the points where the copies
    agree, so the Hessian is singular, as a symmetric softmax's is.
    """

    by_rows = False

    def __init__(
        self, source: Source, loss: Loss, penalty: Penalty, center: Floats | None, free: np.ndarray
    ) -> None:
        super().__init__(source, loss, penalty, True, center)
        self.free = free

    def variant(self, source: Source | None = None, penalty: Penalty | None = None) -> "TiedObjective":
        return TiedObjective(
            source or self.source, self.loss, penalty or self.penalty, self.center, self.free
        )

    def balanced(self, vector: Floats) -> Floats:
        """Average the copies, in place, along the last axis."""
        slopes = vector[..., self.n_intercepts :].reshape(*vector.shape[:-1], *self.slope_shape).copy()
        slopes[..., ~self.free] = slopes[..., ~self.free].mean(axis=-2, keepdims=True)
        vector[..., self.n_intercepts :] = slopes.reshape(*vector.shape[:-1], -1)
        return vector

    def first_order(self, theta: Floats) -> Local:
        local = super().first_order(theta)
        return local._replace(gradient=self.balanced(local.gradient))

    def second_order(self, theta: Floats, damping: float = 0.0) -> Local:
        local = super().second_order(theta, damping)
        hessian = self.balanced(self.balanced(local.hessian).T.copy())
        return local._replace(gradient=self.balanced(local.gradient), hessian=hessian)
