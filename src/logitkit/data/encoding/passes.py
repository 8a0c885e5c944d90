"""Learning from rows that come in batches. A table in memory is one batch.

Whatever has state to learn is a generator: it yields a `Pass`, is sent the result, and returns what it has
learnt. `together` lets any number of them share each reading of the data.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from logitkit.engine.threads import parallel_map

if TYPE_CHECKING:
    from logitkit.data.encoding.expressions import Expression
    from logitkit.data.encoding.scope import Scope

Learnt = TypeVar("Learnt")

_ROWS_WORTH_THREADS = 30_000


class Batch(NamedTuple):
    """Training rows. Weights of None are all ones."""

    scope: Scope
    n_rows: int
    weights: np.ndarray | None  # what each row counts for in the fit
    copies: np.ndarray | None = None  # the rows that each stands for: its frequency weight alone
    cases: np.ndarray | None = None  # its weight apart from a sampling weight, if there is one
    events: np.ndarray | None = None  # each row's share of events, where bands need it

    def known(self, expression: Expression, weights: np.ndarray | None) -> tuple[np.ndarray, Any]:
        """The finite values of an expression, and their weights."""
        values = self.scope.value(expression)
        if (finite := np.isfinite(values)).all():
            return values, weights
        return values[finite], None if weights is None else weights[finite]


class Pass(NamedTuple):
    """A function of each batch, and how two of its results combine."""

    function: Callable[[Batch], Any]
    combine: Callable[[Any, Any], Any] = np.add


# `scan(function, combine)` applies a function to every batch and combines the results in order.
Scan = Callable[[Callable[[Any], Any], Callable[[Any, Any], Any]], Any]
Learning = Generator[Pass, Any, Learnt]


def together(learnings: Iterable[Learning[Learnt]]) -> Learning[list[Learnt]]:
    """All their results, in as many passes as the slowest takes."""
    waiting = dict(enumerate(learnings))
    learnt, replies = dict.fromkeys(waiting), dict.fromkeys(waiting)
    while True:
        passes = {}
        for number, reply in replies.items():
            try:
                passes[number] = waiting[number].send(reply)
            except StopIteration as done:
                learnt[number] = done.value
        if not passes:
            return list(learnt.values())  # type: ignore[arg-type]
        functions, combines = zip(*passes.values(), strict=True)
        results = yield Pass(partial(_each, functions), partial(_combine_each, combines))
        replies = dict(zip(passes, results, strict=True))


def run(learning: Learning[Learnt], scan: Scan) -> Learnt:
    result = None
    while True:
        try:
            wanted = learning.send(result)
        except StopIteration as done:
            return done.value
        result = scan(*wanted)


def single(batch: Any) -> Scan:
    """The scan of one batch."""
    return lambda function, _: function(batch)


def mapped(scan: Scan, make: Callable[[Any], Any]) -> Scan:
    """The scan of what `make` gives for each batch."""
    return lambda function, combine: scan(partial(_composed, function, make), combine)


def weighted_sum(values: np.ndarray, weights: np.ndarray | None) -> float:
    return float(values.sum() if weights is None else values @ weights)


def _composed(function: Callable[[Any], Any], make: Callable[[Any], Any], batch: Any) -> Any:
    return function(make(batch))


def _each(functions: list[Callable[[Batch], Any]], batch: Batch) -> list[Any]:
    def apply(function: Callable[[Batch], Any]) -> Any:
        with np.errstate(all="ignore"):
            return function(batch)

    return parallel_map(apply, functions) if batch.n_rows >= _ROWS_WORTH_THREADS else [*map(apply, functions)]


def _combine_each(combines: list[Callable[[Any, Any], Any]], one: list[Any], other: list[Any]) -> list[Any]:
    return [combine(a, b) for combine, a, b in zip(combines, one, other, strict=True)]
