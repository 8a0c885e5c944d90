"""The totals from which an encoding is decided. Those of batches add up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.data.columns import Labels
from logitkit.data.encoder import column_sums
from logitkit.data.limits import MAX_CLASSES, MAX_LEVELS
from logitkit.data.plan import Plan, Rows
from logitkit.engine.designs import stack
from logitkit.errors import DataError


@dataclass
class Summary:
    n_rows: int
    n_dropped: int
    missing: Counter[str]  # the dropped rows by column
    weight: float
    sums: dict[str, float]  # weighted, of each numeric variable's known values
    unknown: dict[str, float]  # the weight of the values that are to be imputed, by variable
    levels: dict[str, dict[Any, float]]  # the weight of each level, in the source's order; None is missing
    ordered: bool  # the target's levels are declared to run from low to high
    class_rows: Counter[Any]  # with frequency weights, the rows that they stand for

    @classmethod
    def of(cls, plan: Plan, rows: Rows) -> Summary:
        table, weights = rows.table, rows.weights
        total = float(len(table) if weights is None else weights.sum())
        numbers: dict[str, Any] = {n: table[n] for n in plan.variables if isinstance(table[n], np.ndarray)}
        totals = column_sums(stack(list(numbers.values())), weights).tolist() if numbers else []
        sums, unknown = dict(zip(numbers, totals, strict=True)), {}
        for name in [name for name, value in sums.items() if value != value]:
            known, each = ~np.isnan(numbers[name]), np.ones(len(table)) if weights is None else weights
            sums[name], unknown[name] = float(each[known] @ numbers[name][known]), float(each[~known].sum())
        levels = {n: _level_weights(c, weights) for n, c in table.columns.items() if isinstance(c, Labels)}
        ordered, class_rows = False, Counter[Any]()
        if plan.target is not None:
            target = table[plan.target]
            if isinstance(target, Labels):
                repeats = weights if plan.options.weights is not None else None
                by_class = levels[plan.target] if repeats is weights else _level_weights(target, repeats)
                ordered, class_rows = target.ordered, Counter(by_class)
            else:
                events = float(weights @ (target / table[plan.options.trials]))  # type: ignore[index,operator]
                class_rows = Counter({0: total - events, 1: events})
                levels[plan.target] = dict(class_rows)
        summary = cls(
            len(table), rows.n_dropped, rows.missing, total, sums, unknown, levels, ordered, class_rows
        )
        return summary._within_limits(plan.variables)

    def merged(self, other: Summary) -> Summary:
        """The summary of both batches. It takes over the counts of this one."""
        for mine, theirs in (
            (self.missing, other.missing),
            (self.sums, other.sums),
            (self.unknown, other.unknown),
            (self.class_rows, other.class_rows if len(self.class_rows) <= MAX_CLASSES else {}),
            *((self.levels[name], other.levels[name]) for name in self.levels),
        ):
            for key, amount in theirs.items():
                mine[key] = mine.get(key, 0) + amount
        self.n_rows += other.n_rows
        self.n_dropped += other.n_dropped
        self.weight += other.weight
        self.ordered |= other.ordered
        return self._within_limits(list(self.levels))

    def _within_limits(self, names: Sequence[str]) -> Summary:
        for name in names:
            if len(self.levels.get(name, ())) > MAX_LEVELS:
                raise DataError(
                    f"Column {name!r} has more than {MAX_LEVELS:,} levels. Group them, or leave it out."
                )
        return self


def _level_weights(labels: Labels, weights: np.ndarray | None) -> dict[Any, float]:
    """Levels without rows are listed too, since their place in a declared order matters to other batches."""
    totals = dict(zip(labels.levels, labels.counts(weights).tolist(), strict=True))
    if labels.codes.min(initial=0) < 0:
        missing = labels.codes < 0
        totals[None] = float(missing.sum() if weights is None else weights[missing].sum())
    return totals


def weighted_quantiles(
    values: np.ndarray, weights: np.ndarray | None, shares: Sequence[float]
) -> list[float]:
    """Quantiles of the known values, as if a weight of k were k rows.

    Each is the least value that has that share of the weight at or below it or, where the share is met exactly,
    the midpoint to the next value (type 2 of Hyndman and Fan).
    """
    known = ~np.isnan(values)
    if weights is None:
        ordered = np.sort(values[known])
        below = np.arange(1.0, len(ordered) + 1)
    else:
        order = np.argsort(values[known])
        ordered, below = values[known][order], weights[known][order].cumsum()
    sides = [
        np.searchsorted(below, np.multiply(shares, below[-1] * (1 + slack))) for slack in (-1e-12, 1e-12)
    ]
    return ordered.take(sides, mode="clip").mean(axis=0, dtype=np.float64).tolist()
