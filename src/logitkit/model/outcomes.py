"""New rows with known outcomes, as the block that evaluation takes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logitkit.data.encoding.encoder import Gaps
from logitkit.data.learning.plan import Plan, UsedRows
from logitkit.data.learning.roles import subset_rows
from logitkit.data.learning.target import class_codes
from logitkit.data.messages import count
from logitkit.data.options import ColumnOptions
from logitkit.data.table import Table
from logitkit.data.table.notation import PLAIN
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


def weighted_rows(predictor: Predictor, table: Table) -> tuple[Table, np.ndarray | None]:
    """The rows that have weight, and that weight. Without the columns of training, a row is one case."""
    table, rows = _counted(predictor, table, None)
    return table, rows.weights


def labelled_rows(predictor: Predictor, table: Table) -> tuple[Table, np.ndarray, np.ndarray | None]:
    """`weighted_rows` that also have an outcome, with their class codes or their shares of successes."""
    return _labelled(predictor, table)[:3]


def outcome_block(predictor: Predictor, table: Table) -> tuple[Block, LeftOut]:
    table, outcomes, weights, n_without_outcome = _labelled(predictor, table)
    encoded = predictor.encode(table)
    block = Block(encoded.design, outcomes, weights, encoded.offset)
    if encoded.faults:
        block = block.rows(np.flatnonzero(~encoded.unscored))
    return block, LeftOut(n_without_outcome, encoded.gaps())


def _labelled(predictor: Predictor, table: Table) -> tuple[Table, np.ndarray, np.ndarray | None, int]:
    roles, table = predictor.roles, predictor.encoding.with_outcomes(table)
    target = table.find(table.dialect.outcome or roles.target)
    notation = roles.notations.get(roles.target, PLAIN)
    table, rows = _counted(predictor, table, target)
    if rows.shares is not None:
        return table, rows.shares, rows.weights, rows.n_dropped
    if roles.trials and not np.isin(np.nan_to_num(table.new_numbers(target, notation)), (0, 1)).all():
        table.find(roles.trials)  # raises: counts and shares mean nothing without their trials
    codes = class_codes(table, target, predictor.classes, notation)
    if (known := codes >= 0).all():
        return table, codes, rows.weights, rows.n_dropped
    weights = None if rows.weights is None else rows.weights[known]
    return table.take(known), codes[known], weights, rows.n_dropped + int((~known).sum())


def _counted(predictor: Predictor, table: Table, target: str | None) -> tuple[Table, UsedRows]:
    """Read and check the weights and trials, and with trials the target, as training did."""
    roles = predictor.roles
    if subset := _column(table, roles.subset):
        table = table.take(subset_rows(table, subset))
    found = {
        role: name
        for role in ("weights", "sampling_weights", "trials")
        if (name := _column(table, getattr(roles, role)))
    }
    trained = {name: getattr(roles, role) for role, name in found.items()}
    if target is not None and "trials" in found:
        trained[target] = roles.target
    numbers = {name: table.new_numbers(name, roles.notations.get(trained[name], PLAIN)) for name in trained}
    options = ColumnOptions(**found)  # type: ignore[arg-type]
    plan = Plan(target, [], options, dict.fromkeys(numbers, "numbers"), [], proportion=roles.proportion)
    rows = plan.rows(Table(numbers, table.origin))
    return (table if rows.kept is None else table.take(rows.kept)), rows


def _column(table: Table, name: str | None) -> str | None:
    try:
        return name and table.find(name)
    except DataError:
        return None
