"""New rows with known outcomes, as the block that evaluation takes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logitkit.data.encoding.encoder import Gaps
from logitkit.data.learning.plan import Plan, Reading
from logitkit.data.learning.target import class_codes
from logitkit.data.messages import count
from logitkit.data.options import ColumnOptions
from logitkit.data.table import Table
from logitkit.engine.sources import Block
from logitkit.errors import DataError
from logitkit.model.predictor import Predictor


@dataclass(frozen=True)
class LeftOut:
    """The rows that an evaluation cannot use. Batches add up."""

    n_without_outcome: int
    gaps: Gaps

    def __add__(self, other: LeftOut) -> LeftOut:
        return LeftOut(self.n_without_outcome + other.n_without_outcome, self.gaps + other.gaps)

    def message(self) -> str:
        """The warning, or nothing."""
        n_rows = self.n_without_outcome + self.gaps.n_unscored
        start = f"The evaluation leaves out {count(n_rows, 'row')} with no outcome, weight or prediction. "
        return ((start if n_rows else "") + self.gaps.message()).strip()


def outcome_block(predictor: Predictor, table: Table) -> tuple[Block, LeftOut]:
    """Weights and trials count as in training if the rows have those columns; else a row is one case."""
    roles = {
        role: name
        for role in ("weights", "sampling_weights", "trials")
        if (name := _column(table, getattr(predictor.roles, role)))
    }
    target = table.find(predictor.roles.target, any_case=True)
    readings: dict[str, Reading] = dict.fromkeys(
        [*roles.values(), *[target] * ("trials" in roles)], "numbers"
    )
    options = ColumnOptions(**roles)  # type: ignore[arg-type]
    rows = Plan(target=target, products=[], options=options, readings=readings, findings=[]).rows(table)
    table = table if rows.kept is None else table.take(rows.kept)
    trials = rows.table.numbers(roles["trials"]) if "trials" in roles else None
    if predictor.roles.trials and trials is None and (table.numbers(target) > 1).any():
        table.find(predictor.roles.trials)  # raises: counts of successes mean nothing without their trials
    outcomes = (
        class_codes(table, target, predictor.classes)
        if trials is None
        else rows.table.numbers(target) / trials
    )

    known, weights = outcomes >= 0, rows.weights
    if not known.all():
        table, outcomes, weights = (
            table.take(known),
            outcomes[known],
            None if weights is None else weights[known],
        )
    encoded = predictor.encoding.encode(table)
    block = Block(encoded.design, outcomes, weights, encoded.offset)
    if encoded.faults:
        block = block.rows(np.flatnonzero(~encoded.unscored))
    return block, LeftOut(rows.n_dropped + len(known) - len(table), encoded.gaps())


def _column(table: Table, name: str | None) -> str | None:
    try:
        return name and table.find(name, any_case=True)
    except DataError:
        return None
