"""The softmax link and the loss for unordered classes."""

from dataclasses import dataclass

import numpy as np

from logitkit.engine.arrays import (
    Array,
    Floats,
    as_float64,
    as_type,
    namespace,
    own_entries,
    row_sums,
    subtract_at,
    to_device,
    to_host,
)
from logitkit.engine.losses.base import Loss, Point

_LEAST_CHANCE = 1e-14


def _softmax(logits: Array) -> tuple[Array, Array]:
    """Probabilities, and the log of the normaliser of `logits` whose largest entry is 0."""
    xp = namespace(logits)
    probabilities = xp.exp(logits)
    total = xp.sum(probabilities, axis=0)
    probabilities *= 1.0 / total
    return probabilities, xp.log(total)


class MultinomialPoint(Point):
    def __init__(self, logits: Array, target: Array, weights: Array | None, first: int) -> None:
        probabilities, losses = _softmax(logits)
        losses = as_float64(losses) - own_entries(logits, target)
        self._every_class, self._probabilities, self._losses = probabilities, probabilities[first:, :], losses
        self._weights, self._target, self._first = weights, target, first
        self.residuals = subtract_at(probabilities, target)[first:, :]
        if weights is not None:
            losses = losses * weights
            self.residuals *= as_type(weights, logits.dtype)
        self.value = float(row_sums(losses)[0])

    def curvature(self) -> Array:
        variance = self._probabilities * (1.0 - self._probabilities)
        return variance if self._weights is None else variance * self._weights

    def damp(self, damping: float) -> None:
        # A floor on each class's own curvature would also resist moving a group of classes as one.
        xp = namespace(self._losses)
        lacking = xp.maximum(damping - xp.exp(-self._losses), 0.0)
        excess = subtract_at(self._every_class, self._target)[self._first :, :]
        excess *= as_type(lacking, excess.dtype)
        # Nor may a class's curvature sink below the rounding in its gradient, which other classes share.
        excess -= _LEAST_CHANCE
        self._probabilities = self._probabilities * (1 - _LEAST_CHANCE * self._every_class.shape[0]) - excess

    def coupling(self) -> Array:
        weights = self._weights
        return (
            self._probabilities if weights is None else self._probabilities * namespace(weights).sqrt(weights)
        )

    def intercept_curvature(self, score: int) -> Array:
        own = self._probabilities[score, :]
        difference = to_device(np.eye(self.residuals.shape[0], 1, -score), own) - self._probabilities
        return difference * (own if self._weights is None else own * self._weights)

    def intercept_hessian(self) -> Floats:
        coupling = self.coupling()
        hessian = -to_host(coupling @ coupling.T)
        np.fill_diagonal(hessian, row_sums(self.curvature()))
        return hessian


@dataclass(frozen=True)
class Multinomial(Loss):
    """Softmax of intercepts + scores. With `reference`, class 0 has a logit of zero and no parameters."""

    n_classes: int
    reference: bool = False

    def __post_init__(self) -> None:
        count, link = self.n_classes - self.reference, "reference" if self.reference else "softmax"
        vars(self).update(n_scores=count, n_intercepts=count, symmetric=not self.reference, online_link=link)

    def evaluate(
        self, scores: Array, intercepts: Floats, target: Array, weights: Array | None = None
    ) -> Point:
        return MultinomialPoint(self._logits(scores, intercepts), target, weights, int(self.reference))

    def probabilities(self, scores: Array, intercepts: Floats) -> Array:
        return _softmax(self._logits(scores, intercepts))[0]

    def log_probabilities(self, scores: Array, intercepts: Floats) -> Array:
        logits = self._logits(scores, intercepts)
        return logits - _softmax(logits)[1]

    def null_intercepts(self, class_weights: Floats) -> Floats:
        logs = np.log(class_weights)
        return logs[1:] - logs[0] if self.reference else logs - logs.mean()

    def _logits(self, scores: Array, intercepts: Floats) -> Array:
        """Every class's logit, less the row's largest so that `exp` cannot overflow."""
        xp = namespace(scores)
        logits = scores + as_type(to_device(intercepts, scores), scores.dtype)[:, None]
        if self.reference:
            logits = xp.concat([xp.zeros_like(logits[:1, :]), logits], axis=0)
        logits -= xp.max(logits, axis=0)
        return logits
