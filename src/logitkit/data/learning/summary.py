"""The totals from which an encoding is decided. Those of batches add up."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.data.encoding.encoder import column_sums
from logitkit.data.learning.levels import in_order
from logitkit.data.learning.plan import Plan, UsedRows
from logitkit.data.limits import MAX_CLASSES, MAX_LEVELS
from logitkit.data.table.columns import Labels, common_order
from logitkit.engine.designs import stack
from logitkit.errors import DataError


@dataclass
class Summary:
    n_rows: int
    n_dropped: int
    missing: Counter[str]  # dropped rows by column
    weight: float
    sums: dict[str, float]  # weighted, of each numeric variable's known values
    unknown: dict[str, float]  # the weight of the values that are to be imputed, by variable
    levels: dict[str, dict[Any, float]]  # the weight of each level, in the source's order; None is missing
    class_rows: dict[Any, float]  # with frequency weights, the rows that they stand for
    ordered: set[str]  # the columns whose levels are declared to run from low to high

    @classmethod
    def of(cls, plan: Plan, rows: UsedRows) -> Summary:
        table, weights = rows.table, rows.weights
        total = float(len(table) if weights is None else weights.sum())
        names = [*plan.variables, *plan.offsets]
        numbers = {name: column for name in names if isinstance(column := table[name], np.ndarray)}
        if rows.sums is not None:
            totals = [rows.sums[name] for name in numbers]
        else:
            totals = column_sums(stack(list(numbers.values())), weights).tolist() if numbers else []
        sums, unknown = dict(zip(numbers, totals, strict=True)), {}
        for name in [name for name, value in sums.items() if value != value]:
            known, each = ~np.isnan(numbers[name]), np.ones(len(table)) if weights is None else weights
            sums[name], unknown[name] = (each[known] @ numbers[name][known]).item(), each[~known].sum().item()
        levels = {
            name: _level_weights(table.labels(name), weights)
            for name, column in table.columns.items()
            if isinstance(column, Labels) or name in plan.groupings
        }
        target = None if plan.target is None else table[plan.target]
        class_rows = {}
        if isinstance(target, Labels):
            counted = weights is None or plan.options.weights is not None
            class_rows = levels[str(plan.target)].copy() if counted else _level_weights(target, None)
        elif (shares := rows.shares) is not None and weights is not None:
            class_rows = {0: float((1 - shares) @ weights), 1: float(shares @ weights)}
            levels[str(plan.target)] = class_rows.copy()
        ordered = {name for name in levels if getattr(table[name], "ordered", False)}
        counts = len(table), rows.n_dropped, rows.missing, total
        return cls(*counts, sums, unknown, levels, class_rows, ordered)._within_limits(plan)

    def merged(self, other: Summary, plan: Plan) -> Summary:
        """Add the other batch to this one."""
        self.n_rows += other.n_rows
        self.n_dropped += other.n_dropped
        self.weight += other.weight
        self.ordered |= other.ordered
        for name in ("missing", "sums", "unknown", "class_rows"):
            _add(getattr(self, name), getattr(other, name))
        for name, weights in self.levels.items():
            if name in self.ordered:
                orders = ([key for key in each if key is not None] for each in (weights, other.levels[name]))
                self.levels[name] = weights = dict.fromkeys(common_order(*orders), 0) | weights
            new = other.levels[name].keys() - weights.keys() - {None}
            _add(weights, other.levels[name])
            if new and plan.readings[name] == "declared":
                # Batches that declare different levels declare no one order.
                self.levels[name] = {level: weights[level] for level in in_order(list(weights))}
        return self._within_limits(plan)

    def _within_limits(self, plan: Plan) -> Summary:
        if len(self.class_rows) > MAX_CLASSES:
            raise DataError(
                f"The target {plan.target!r} has more than {MAX_CLASSES:,} different values, so it is "
                "continuous or an identifier. A model needs classes: check the name, or group the values."
            )
        for name, weights in self.levels.items():
            if len(weights) > MAX_LEVELS and name in plan.variables:
                raise DataError(
                    f"Column {name!r} has over {MAX_LEVELS:,} levels. Group them, or leave it out."
                )
        return self


def _add(totals: dict[Any, Any], more: dict[Any, Any]) -> None:
    for key, amount in more.items():
        totals[key] = totals.get(key, 0) + amount


def _level_weights(labels: Labels, weights: np.ndarray | None) -> dict[Any, float]:
    """Levels without rows are listed too, since their place in a declared order matters to other batches."""
    totals = dict(zip(labels.levels, labels.counts(weights).tolist(), strict=True))
    if labels.codes.min(initial=0) < 0:
        missing = labels.codes < 0
        totals[None] = (missing.sum() if weights is None else weights[missing].sum()).item()
    return totals
