"""Ordered classes, with proportional odds."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from logitkit.engine import losses
from logitkit.engine.arrays import Floats
from logitkit.families.base import Family, Margin


class Ordinal(Family):
    """logit P(Y <= k) = threshold_k - x'b."""

    kind, title = "ordinal", "Ordinal"
    intercept_block = "thresholds"
    ordered = True
    unsupported: ClassVar[Mapping[str, str]] = {
        "firth": "Firth's method is for binary and multinomial models"
    }

    @cached_property
    def loss(self) -> losses.Loss:
        return losses.Ordinal(self.n_classes)

    def odds_of(self, classes: Sequence[Any]) -> str:
        return "a higher level"

    def margins(self) -> list[Margin]:
        units, one = np.eye(self.n_classes - 1), np.ones(1)
        return [rule for k, unit in enumerate(units) for rule in ((k, unit, -one), (k + 1, -unit, one))]

    def escapes(self, absent: np.ndarray) -> Floats:
        """Only rows that are all at the top, or all at the bottom, can leave the others behind."""
        return np.array([[1.0], [-1.0]])[[absent[:-1].all(), absent[1:].all()]]

    @property
    def pseudo_count(self) -> float:
        return 0.5 / (self.n_classes - 1)  # half an observation in all the other classes together
