"""One binary model for each class against all the others."""

from dataclasses import dataclass

import numpy as np

from logitkit.engine.arrays import Array, Floats, as_float64, indicators, namespace, to_device
from logitkit.engine.losses.base import Loss, Point
from logitkit.engine.losses.binary import BinaryPoint, log_sigmoid
from logitkit.engine.losses.multinomial import Multinomial


@dataclass(frozen=True)
class OneVsRest(Loss):
    """The sum of the binary losses. They share no coefficient, so exact solvers take them one at a time."""

    n_classes: int
    independent = True
    online_link = "one-vs-rest"

    def __post_init__(self) -> None:
        vars(self).update(n_scores=self.n_classes, n_intercepts=self.n_classes)

    def evaluate(
        self, scores: Array, intercepts: Floats, target: Array, weights: Array | None = None
    ) -> Point:
        events = as_float64(indicators(target, self.n_classes))
        return BinaryPoint(scores + to_device(intercepts, scores)[:, None], events, weights)

    def probabilities(self, scores: Array, intercepts: Floats) -> Array:
        return namespace(scores).exp(self.log_probabilities(scores, intercepts))

    def log_probabilities(self, scores: Array, intercepts: Floats) -> Array:
        # Scaling the binary models' probabilities to add up to 1 is a softmax of their logarithms.
        own = log_sigmoid(scores + to_device(intercepts, scores)[:, None])
        return Multinomial(self.n_classes).log_probabilities(own, np.zeros(self.n_classes))

    def null_intercepts(self, class_weights: Floats) -> Floats:
        return np.log(class_weights / (class_weights.sum() - class_weights))
