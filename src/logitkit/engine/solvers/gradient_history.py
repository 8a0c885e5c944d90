"""What gradient descent records after each epoch."""

from typing import Any

import numpy as np

from logitkit.engine.arrays import Floats, as_float64, namespace, row_sums
from logitkit.engine.losses import Loss
from logitkit.engine.sources import Block, Source

# Larger models keep no coefficients, which would soon outweigh the data.
_MOST_COEFFICIENTS = 1_000


def measure(source: Source, loss: Loss, intercepts: Floats, slopes: Floats) -> tuple[float, float]:
    """The weighted mean loss and accuracy of coefficients for the columns as given."""

    def sums(block: Block) -> tuple[float, Floats, Floats]:
        scores, weights = block.scores(slopes), block.row_weights()[None, :]
        xp = namespace(scores)
        if loss.n_classes == 2 and loss.n_scores == 1:  # the target may be a share of events
            is_other = scores + loss.intercept_sign * float(intercepts[0]) <= 0
            right = xp.abs(as_float64(is_other) - as_float64(block.target))
        else:
            right = as_float64(xp.argmax(loss.probabilities(scores, intercepts), axis=0) == block.target)
        value = loss.evaluate(scores, intercepts, block.target, block.weights).value
        return value, row_sums(right * weights), row_sums(weights)

    value, (right,), (total,) = source.sum(sums)
    return value / total, right / total


class History:
    """Columns that grow by a row an epoch."""

    def __init__(self) -> None:
        self._rows: list[dict[str, Any]] = []

    def __len__(self) -> int:
        return len(self._rows)

    def record(self, training: Any, validation: Any, intercepts: Floats, slopes: Floats) -> None:
        """Add the (loss, accuracy) on the training rows and, if there are any, the validation rows."""
        row = {"epoch": len(self) + 1, "loss": training[0], "accuracy": training[1]}
        if validation is not None:
            row["validation_loss"], row["validation_accuracy"] = validation
        if slopes.size <= _MOST_COEFFICIENTS:
            row["coef"], row["intercept"] = slopes, intercepts
        self._rows.append(row)

    def columns(self) -> dict[str, np.ndarray]:
        names = dict.fromkeys(name for row in self._rows for name in row)
        return {name: np.array([row.get(name, np.nan) for row in self._rows]) for name in names}
