"""Two classes, or successes out of trials."""

from logitkit.engine import losses
from logitkit.families.base import Family


class Binary(Family):
    """logit P(event) = intercept + x'b."""

    kind, title = "binary", "Binary"
    has_event = True

    @property
    def loss(self) -> losses.Loss:
        return losses.Binary()
