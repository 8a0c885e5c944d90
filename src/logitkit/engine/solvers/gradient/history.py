"""What gradient training measures and records after each epoch."""

from collections import deque
from typing import Any, NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats, as_float64, namespace, row_sums
from logitkit.engine.losses import Loss
from logitkit.engine.objective import Objective
from logitkit.engine.sources import Block, Source
from logitkit.errors import DataError

# Larger models keep no coefficients, which would soon outweigh the data.
MOST_COEFFICIENTS = 1_000
# A stream may run for ever, so the oldest epochs are dropped.
_MOST_EPOCHS = 100_000


class State(NamedTuple):
    theta: Floats
    value: float  # the mean loss plus the penalty
    loss: float
    accuracy: float


def state_at(objective: Objective, theta: Floats) -> State:
    intercepts, slopes = objective.to_raw(theta)
    loss, accuracy = _measure(objective.source, objective.loss, intercepts, slopes)
    return State(theta, loss + objective.penalty.value(slopes), loss, accuracy)


class History:
    """Columns that grow by a row an epoch."""

    def __init__(self) -> None:
        self._rows: deque[dict[str, Any]] = deque(maxlen=_MOST_EPOCHS)

    def record(
        self,
        state: State,
        loss: Loss,
        intercepts: Floats,
        slopes: Floats,
        keep: bool,
        validation: Source | None,
    ) -> None:
        """Add an epoch, with its raw coefficients if asked to `keep` them."""
        epoch = self._rows[-1]["epoch"] + 1 if self._rows else 1
        row = {"epoch": epoch, "loss": state.loss, "accuracy": state.accuracy}
        if validation is not None:
            value, accuracy = _measure(validation, loss, intercepts, slopes)
            if not np.isfinite(value):
                raise DataError("The validation rows contain NaN or infinity. Drop or impute those rows.")
            row["validation_loss"], row["validation_accuracy"] = value, accuracy
        if keep:
            row["coef"], row["intercept"] = slopes, intercepts
        self._rows.append(row)

    def columns(self) -> dict[str, np.ndarray]:
        """An epoch without validation rows, among others that had them, has NaN for those."""
        names = dict.fromkeys(name for row in self._rows for name in row)
        return {name: np.array([row.get(name, np.nan) for row in self._rows]) for name in names}


def _measure(source: Source, loss: Loss, intercepts: Floats, slopes: Floats) -> tuple[float, float]:
    """The weighted mean loss and accuracy of coefficients for the columns as given."""

    def sums(block: Block) -> tuple[float, float]:
        scores = block.scores(slopes)
        xp = namespace(scores)
        if loss.n_classes == 2 and loss.n_scores == 1:  # the target may be a share of events
            says_other = scores <= -loss.intercept_sign * float(intercepts[0])
            right = xp.abs(as_float64(says_other) - as_float64(block.target))
        else:
            said = xp.argmax(loss.probabilities(scores, intercepts), axis=0)
            right = as_float64(said == block.target)[None, :]
        value = loss.evaluate(scores, intercepts, block.target, block.weights).value
        return value, row_sums(right if block.weights is None else right * block.weights)[0]

    value, right = source.sum(sums)
    total = source.class_weights(loss.n_classes).sum()
    return value / total, right / total
