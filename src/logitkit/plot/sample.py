"""A fit's rows, or as many of them as a picture needs."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from logitkit.streams.batches import Batches

if TYPE_CHECKING:
    from logitkit.data.learning.plan import Plan
    from logitkit.data.table import Table
    from logitkit.fitting.training import Training

_MOST_ROWS = 20_000  # more would not move a line by its own width
_OF_STREAMS: WeakKeyDictionary[Training, list[Table]] = WeakKeyDictionary()


def fitted_on(model: Any) -> list[Training]:
    """A fit's training, or those of a pool's imputations. Other models have none."""
    trainings: list[Any] = [getattr(fit, "training", None) for fit in getattr(model, "fits", [model])]
    return [] if None in trainings else trainings


def training_rows(training: Training) -> list[Table]:
    """The rows in memory, or a seeded sample of a stream, which is drawn once."""
    if (table := training.unedited().prepared.table) is not None:
        return [table]
    if training not in _OF_STREAMS:
        drawn = partial(_complete_sample, training.prepared.plan, _MOST_ROWS / training.prepared.n_rows)
        _OF_STREAMS[training] = training.tables.reduce(drawn, operator.add)
    return _OF_STREAMS[training]


class Thinned(Batches):
    """About `most` of a fit's rows."""

    def __init__(self, training: Training, most: int) -> None:
        tables = training_rows(training)
        share = min(most, _MOST_ROWS) / sum(map(len, tables))
        self.tables = [part for table in tables if len(part := _sample(share, table))]

    def reduce(self, function: Callable[[Any], Any], combine: Callable[[Any, Any], Any]) -> Any:
        return reduce(combine, map(function, self.tables))


def _complete_sample(plan: Plan, share: float, table: Table) -> list[Table]:
    table = _sample(share, table)
    kept = plan.rows(table).kept if len(table) else None
    table = table if kept is None else table.take(kept)
    return [table] if len(table) else []


def _sample(share: float, table: Table) -> Table:
    return table if share >= 1 else table.take(np.random.default_rng(0).random(len(table)) < share)
