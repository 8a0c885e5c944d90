"""Held-out scores along a path, and the strength that they choose."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Self

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.losses import Loss
from logitkit.engine.objective import Objective
from logitkit.engine.sources import Block, Source
from logitkit.errors import DataError
from logitkit.fitting.path import Stage

LOG_LOSS = "log loss"
_BATCH_ENTRIES = 2**22


@dataclass(frozen=True, eq=False)
class Curve:
    """The held-out `measure` at each of the `penalties`: the folds' mean and its standard error.

    `best` and `chosen` are positions. They differ under the one-standard-error rule.
    """

    penalties: Floats
    measure: str
    mean: Floats
    se: Floats
    best: int
    chosen: int

    @classmethod
    def of(
        cls, penalties: Floats, scores: Floats, measure: str, rule: str, weights: Floats | None = None
    ) -> Self:
        """From (folds, penalties) `scores`, of which more is better. The log loss comes in negated."""
        mean = np.average(scores, axis=0, weights=weights)
        if np.isnan(mean).all():
            raise DataError(f"{measure} is undefined on some fold. Use fewer folds, or another scoring.")
        se = np.sqrt(np.average((scores - mean) ** 2, axis=0, weights=weights) / max(len(scores) - 1, 1))
        chosen = best = int(np.nanargmax(mean))
        if rule == "1se":
            chosen = int(np.argmax(np.where(mean >= mean[best] - se[best], penalties, -1.0)))
        return cls(penalties, measure, -mean if measure == LOG_LOSS else mean, se, best, chosen)


def with_log_loss(
    stages: Iterator[Stage], test: Source, objective: Objective, most: int = 100
) -> Iterator[tuple[Stage, float]]:
    """Each stage with its weighted log loss on `test`. One pass scores up to `most` stages."""
    if not objective.by_rows:
        held_out = objective.variant(test)
        for stage in stages:
            yield stage, held_out.first_order(held_out.from_raw(stage.intercepts, stage.slopes)).value
        return
    loss = objective.loss
    size = max(min(most, _BATCH_ENTRIES // (loss.n_scores * test.n_columns + 1)), 1)
    while batch := list(islice(stages, size)):
        yield from zip(batch, _log_losses(batch, test, loss), strict=True)


def _log_losses(stages: Sequence[Stage], test: Source, loss: Loss) -> Floats:
    slopes = np.concatenate([stage.slopes for stage in stages])
    intercepts, used = [stage.intercepts for stage in stages], np.flatnonzero(slopes.any(axis=0))
    narrowed = 2 * len(used) < test.n_columns
    slopes = slopes[:, used] if narrowed else slopes

    def sums(block: Block) -> tuple[Floats]:
        block = block._replace(design=block.design.columns(used)) if narrowed else block
        block = block.rows(np.flatnonzero(block.row_weights()))
        scores = block.scores(slopes).reshape(len(intercepts), loss.n_scores, block.n_rows)
        logs = (loss.log_probabilities(*pair) for pair in zip(scores, intercepts, strict=True))
        if loss.n_classes == 2:  # the target may be a share of trials
            own = [log[0] + block.target * (log[1] - log[0]) for log in logs]
        else:
            own = [log[block.target, np.arange(block.n_rows)] for log in logs]
        return (-np.array(own) @ block.row_weights(),)

    least_rows = _BATCH_ENTRIES // 4 // (slopes.shape[1] + len(slopes))
    return test.sum(sums, least_rows)[0] / test.class_weights(loss.n_classes).sum()
