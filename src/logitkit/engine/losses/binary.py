"""The logistic link and the loss for two classes."""

from dataclasses import dataclass

import numpy as np

from logitkit.engine.arrays import Array, Floats, as_float64, namespace, row_sums, to_device
from logitkit.engine.losses.base import Loss, Point

_BOTH_SIDES = np.array([[-1.0], [1.0]])


def _parts(z: Array) -> tuple[Array, Array]:
    """`min(z, 0)` and `exp(-|z|)`: neither overflows, and all else follows without cancellation."""
    xp = namespace(z)
    return xp.minimum(z, 0.0), xp.exp(-xp.abs(z))


def sigmoid(z: Array) -> Array:
    low, small = _parts(z)
    return namespace(z).exp(low) / (1.0 + small)


def log_sigmoid(z: Array) -> Array:
    low, small = _parts(z)
    return low - namespace(z).log1p(small)


class BinaryPoint(Point):
    """Cross-entropy of logits `z`, of any shape (K, n), against shares of events."""

    def __init__(self, z: Array, target: Array, weights: Array | None) -> None:
        xp = namespace(z)
        low, self._small = _parts(z)
        self._total = self._small + 1.0
        self._weights = weights
        self._curvature: Array | None = None

        losses = z - z * target
        losses -= low
        losses += xp.log1p(self._small)
        self.residuals = xp.exp(low)
        self.residuals /= self._total
        self.residuals -= target
        if weights is not None:
            losses *= weights
            self.residuals *= weights
        self.value = sum(row_sums(losses).tolist())

    def curvature(self) -> Array:
        if self._curvature is None:
            self._curvature = self._small / (self._total * self._total)
            if self._weights is not None:
                self._curvature *= self._weights
        return self._curvature

    def damp(self, damping: float) -> None:
        xp = namespace(self.residuals)
        self._curvature = xp.maximum(self.curvature(), damping * xp.abs(self.residuals))


@dataclass(frozen=True)
class Binary(Loss):
    """logit P(event) = intercept + score. The target is 0, 1 or the share of events in a row's trials."""

    n_classes = 2
    n_scores = 1
    n_intercepts = 1
    online_link = "binary"

    def evaluate(
        self, scores: Array, intercepts: Floats, target: Array, weights: Array | None = None
    ) -> Point:
        return BinaryPoint(scores + float(intercepts[0]), as_float64(target), weights)

    def probabilities(self, scores: Array, intercepts: Floats) -> Array:
        odds = namespace(scores).exp(namespace(scores).minimum(self._logits(scores, intercepts), 0.0))
        odds /= odds[0, :] + odds[1, :]
        return odds

    def log_probabilities(self, scores: Array, intercepts: Floats) -> Array:
        return log_sigmoid(self._logits(scores, intercepts))

    def null_intercepts(self, class_weights: Floats) -> Floats:
        return np.log(class_weights[1:] / class_weights[0])

    def _logits(self, scores: Array, intercepts: Floats) -> Array:
        return (scores + float(intercepts[0])) * to_device(_BOTH_SIDES, scores)
