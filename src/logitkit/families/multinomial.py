"""Classes with no order."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from logitkit.engine import losses
from logitkit.families.base import Family


class Multinomial(Family):
    """P(class k) is in proportion to exp(intercept_k + x'b_k)."""

    kind, title = "multinomial", "Multinomial"
    by_class = True

    @cached_property
    def loss(self) -> losses.Loss:
        return losses.Multinomial(self.n_classes, self.reference)

    def odds_of(self, classes: Sequence[Any]) -> str:
        return f"a class against {classes[0] if self.reference else 'the average class'}"
