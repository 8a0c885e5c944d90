"""Ordered classes, where some terms have a slope for each threshold (Peterson and Harrell 1990)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.blocks import Block
from logitkit.engine.losses import Loss
from logitkit.engine.losses.partial_odds import Cumulative, TiedObjective
from logitkit.engine.objective import Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.solvers.result import Solution
from logitkit.engine.sources import Source
from logitkit.families.base import Margin
from logitkit.families.ordinal import Ordinal
from logitkit.findings import Finding

if TYPE_CHECKING:
    from logitkit.data.encoding.encoder import Encoded
    from logitkit.data.table import Table


class PartialOdds(Ordinal):
    """logit P(Y <= k) = threshold_k - x'b_k, where the b_k differ only in the `nonparallel` columns."""

    title = "Partial proportional odds"
    separation_advice = (
        "A nonparallel term needs every class at each of its levels. Merge the class that is lacking with "
        "its neighbour, or keep the term parallel."
    )
    unsupported: ClassVar[Mapping[str, str]] = {
        **Ordinal.unsupported,
        "penalty": "a penalty needs proportional odds; a multinomial model takes one too",
        "signs": "signs need proportional odds",
        "solver": "gradient steps would let the thresholds cross",
    }

    @cached_property
    def loss(self) -> Loss:
        return Cumulative(self.n_classes)

    def with_columns(self, kept: Indices) -> PartialOdds:
        return replace(self, nonparallel=tuple(self.nonparallel[column] for column in kept))

    def objective(
        self, source: Source, penalty: Penalty, intercept: bool, center: Floats | None
    ) -> Objective:
        return TiedObjective(source, self.loss, penalty, center, np.array(self.nonparallel, bool))

    def free(self, objective: Objective) -> Floats:
        own = np.arange(objective.size, dtype=np.float64)
        slopes = objective.split(own)[1]
        slopes[:] = np.where(self.nonparallel, slopes, slopes[0])
        return (own[:, None] == np.unique(own)).astype(np.float64)

    def margins(self) -> list[Margin]:
        return [(code, signs, -signs) for code, signs, _ in super().margins()]

    def escapes(self, absent: np.ndarray) -> Floats:
        return np.repeat(super().escapes(absent), self.n_classes - 1, axis=1)

    def model_fields(self, solution: Solution) -> dict[str, Any]:
        thresholds, slopes = solution.objective.split(solution.theta)

        def crossed(block: Block) -> tuple[int]:
            return (int(np.count_nonzero(_crossed(thresholds, block.scores(slopes)))),)

        if not (n_rows := solution.objective.sum(crossed)[0]):
            return {}
        message = (
            f"In {n_rows:,} of the fitted rows two thresholds cross, which would make a probability "
            "negative, so such rows get no prediction. Merge the rare levels of the target, make fewer terms "
            "nonparallel, or fit a multinomial model."
        )
        return {"findings": [Finding("thresholds_cross", [], message)]}

    def fitted_rows(self, rows: Source, solution: Solution, intercepts: Floats, slopes: Floats) -> Source:
        return rows.transformed(partial(_uncrossed, intercepts, slopes))

    def completed(self, encoded: Encoded, table: Table, model: Any, outcomes: Any, weights: Any) -> Encoded:
        if not len(rows := np.flatnonzero(_crossed(model.intercepts, encoded.design.multiply(model.slopes)))):
            return encoded
        offset = np.zeros(len(table)) if encoded.offset is None else encoded.offset.copy()
        offset[rows] = np.nan
        return replace(encoded, offset=offset, faults=encoded.faults | {"the thresholds cross": rows})


def _uncrossed(thresholds: Floats, slopes: Floats, block: Block) -> Block:
    return block.rows(np.flatnonzero(~_crossed(thresholds, block.scores(slopes))))


def _crossed(thresholds: Floats, scores: Floats) -> np.ndarray:
    return np.diff(thresholds[:, None] - scores, axis=0).min(axis=0) < 0
