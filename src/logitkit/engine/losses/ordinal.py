"""The proportional-odds loss.

With `upper` and `lower` the logits at a class's two thresholds, its probability factors exactly:

    sigmoid(upper) - sigmoid(lower) = sigmoid(upper) * sigmoid(-lower) * (1 - exp(-width))

So the loss is two binary losses and a term in the thresholds alone, and nothing cancels in the tails.
"""

from dataclasses import dataclass

import numpy as np

from logitkit.engine.arrays import (
    Array,
    Floats,
    as_float64,
    indicators,
    namespace,
    sum_by_code,
    take_rows,
    to_device,
)
from logitkit.engine.losses.base import Loss, Point
from logitkit.engine.losses.binary import BinaryPoint, log_sigmoid

# Stands in for the infinite outer thresholds, where 0 * inf would be NaN.
_FAR = 1e300
_BELOW_UPPER_ONLY = np.array([[0.0], [1.0]])


def _edges(thresholds: Floats, far: float = _FAR) -> Floats:
    return np.concatenate([[-far], thresholds, [far]])


def _log_width_factor(edges: Floats) -> Floats:
    """Per class; -inf where the thresholds are out of order."""
    with np.errstate(divide="ignore"):
        return np.log(-np.expm1(-np.maximum(np.diff(edges), 0.0)))


class OrdinalPoint(Point):
    def __init__(self, scores: Array, thresholds: Floats, target: Array, weights: Array | None) -> None:
        xp = namespace(scores)
        # No farther than it takes to vanish in rounding, because an `exp` that underflows is slow.
        reach = float(xp.max(xp.abs(scores))) if scores.shape[1] else 0.0
        edges = _edges(thresholds, 2 * (reach + np.abs(thresholds).max()) + 50)
        self._codes = codes = xp.astype(target, xp.int64, copy=False)
        self._weights = weights
        self._n_classes = len(thresholds) + 1
        logits = xp.take(to_device(np.array([edges[:-1], edges[1:]]), scores), codes, axis=1) - scores
        self._sides = BinaryPoint(logits, to_device(_BELOW_UPPER_ONLY, scores), weights)
        self.residuals = -(self._sides.residuals[:1, :] + self._sides.residuals[1:, :])

        self._class_weights = self._by_class(weights)
        log_factor = np.where(self._class_weights > 0, _log_width_factor(edges), 0.0)
        self.value = self._sides.value - float(self._class_weights @ log_factor)
        # The derivative of log(1 - exp(-width)) by the width.
        self._widening = np.expm1(-log_factor) if np.isfinite(self.value) else np.zeros_like(log_factor)

    def curvature(self) -> Array:
        sides = self._sides.curvature()
        return sides[:1, :] + sides[1:, :]

    def damp(self, damping: float) -> None:
        self._sides.damp(damping)

    def intercept_residuals(self) -> Array:
        pull = take_rows(to_device(self._widening, self._codes), self._codes)
        if self._weights is not None:
            pull = pull * self._weights
        return self._spread(self._sides.residuals[0, :] + pull, self._sides.residuals[1, :] - pull)

    def intercept_gradient(self) -> Floats:
        return self._by_threshold(self._sides.residuals) + np.diff(self._class_weights * self._widening)

    def intercept_curvature(self, score: int) -> Array:
        sides = self._sides.curvature()
        return self._spread(-sides[0, :], -sides[1, :])

    def intercept_hessian(self) -> Floats:
        bend = self._class_weights * self._widening * (1.0 + self._widening)
        diagonal = self._by_threshold(self._sides.curvature()) + bend[1:] + bend[:-1]
        return np.diag(diagonal) - np.diag(bend[1:-1], 1) - np.diag(bend[1:-1], -1)

    def _by_class(self, values: Array | None) -> Floats:
        return sum_by_code(self._codes, values, self._n_classes)

    def _by_threshold(self, sides: Array) -> Floats:
        return self._by_class(sides[0, :])[1:] + self._by_class(sides[1, :])[:-1]

    def _spread(self, lower: Array, upper: Array) -> Array:
        """(m, n), with each row's two values at its two thresholds."""
        mask = as_float64(indicators(self._codes, self._n_classes))
        return mask[1:, :] * lower + mask[:-1, :] * upper


@dataclass(frozen=True)
class Ordinal(Loss):
    """logit P(Y <= k) = threshold_k - score. The thresholds are its intercepts."""

    n_classes: int
    n_scores = 1
    intercept_sign = -1.0
    ordered = True
    online_link = "ordinal"

    def __post_init__(self) -> None:
        vars(self).update(n_intercepts=self.n_classes - 1)

    def evaluate(
        self, scores: Array, intercepts: Floats, target: Array, weights: Array | None = None
    ) -> Point:
        return OrdinalPoint(scores, intercepts, target, weights)

    def probabilities(self, scores: Array, intercepts: Floats) -> Array:
        return namespace(scores).exp(self.log_probabilities(scores, intercepts))

    def log_probabilities(self, scores: Array, intercepts: Floats) -> Array:
        edges = _edges(intercepts)
        logits = to_device(edges, scores)[:, None] - scores
        widths = to_device(_log_width_factor(edges), scores)[:, None]
        return log_sigmoid(logits[1:, :]) + log_sigmoid(-logits[:-1, :]) + widths

    def null_intercepts(self, class_weights: Floats) -> Floats:
        return np.log(np.cumsum(class_weights)[:-1] / np.cumsum(class_weights[::-1])[-2::-1])
