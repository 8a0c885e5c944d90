"""How many rows, and of which class, stand behind each line of a table."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING

import numpy as np

from logitkit.data.encoding.factors import Levels

if TYPE_CHECKING:
    from logitkit.data.prepare import Prepared
    from logitkit.data.table import Table
    from logitkit.fitting.training import Training


@dataclass(frozen=True, eq=False)
class Counts:
    """Frequency weights and trials count. Sampling and class weights do not."""

    total: np.ndarray  # by class
    by_level: dict[tuple[str, str], np.ndarray]  # for a factor's label and a level

    def __add__(self, other: Counts) -> Counts:
        return Counts(self.total + other.total, {k: v + other.by_level[k] for k, v in self.by_level.items()})

    def agrees(self, other: Counts) -> bool:
        """Whether both could be of the same rows."""
        shared = self.by_level.keys() & other.by_level.keys()
        pairs = [(self.total, other.total), *((self.by_level[key], other.by_level[key]) for key in shared)]
        return all(a.shape == b.shape and np.allclose(a, b, rtol=1e-9) for a, b in pairs)


def count_rows(trainings: Sequence[Training], levels: Mapping[str, list[str]]) -> Counts:
    """The fitted rows, or their mean over imputations. `levels` are a factor's, or a number's 0 and 1."""
    parts = []
    for training in trainings:
        prepared = replace(training.unedited().prepared, block=None, table=None)  # it may go to a cluster
        parts.append(training.tables.reduce(partial(_count, prepared, levels), operator.add))
    sums = reduce(operator.add, parts)
    return Counts(sums.total / len(parts), {key: each / len(parts) for key, each in sums.by_level.items()})


def _count(prepared: Prepared, levels: Mapping[str, list[str]], table: Table) -> Counts:
    if (kept := prepared.plan.rows(table).kept) is not None:
        table = table.take(kept)
    block, encoded, n_classes = (
        prepared.to_block(table),
        prepared.encoding.encode(table),
        len(prepared.classes),
    )
    weights = (block.row_weights() > 0).astype(np.float64)  # rows outside a subpopulation have none
    for factor in (block.copies, block.trials):
        weights = weights if factor is None else weights * factor

    def by_class(codes: np.ndarray, size: int) -> np.ndarray:
        if n_classes == 2:  # the target may be a share of trials
            shares = (1 - block.target, block.target)
            return np.column_stack([np.bincount(codes, weights * share, size) for share in shares])
        return np.bincount(codes * n_classes + block.target, weights, size * n_classes).reshape(size, -1)

    factors = {factor.label: factor for factor in prepared.encoding.factors if isinstance(factor, Levels)}
    by_level: dict[tuple[str, str], np.ndarray] = {}
    for label, names in levels.items():
        values = encoded.codes(factors[label]) if label in factors else encoded.values[label]
        codes = np.where(values >= 0, values, len(names)).astype(np.intp)  # a missing value has no level
        by_level |= {
            (label, name): row for name, row in zip(names, by_class(codes, len(names) + 1), strict=False)
        }
    return Counts(by_class(np.zeros(len(weights), np.intp), 1)[0], by_level)
