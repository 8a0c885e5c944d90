"""The likelihood of matched sets, given the number of events in each.

With one event it is a softmax over the set's rows. Each set has an intercept of its own, which cancels.
"""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.blocks import Block
from logitkit.engine.losses.base import Point
from logitkit.engine.losses.binary import Binary, BinaryPoint
from logitkit.engine.memory import require_memory
from logitkit.engine.objective import Local, Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.sources import MemorySource, Source, add
from logitkit.engine.threads import fold, own_threads, parallel_map

_PIECE_ENTRIES = 2**17  # a piece is read three times in a pass, and should stay in cache
_FEW_CHANCES = 1e-300


class _OneEvent:
    """Sets of one size. `rows` is (size, sets), with the events first."""

    def __init__(self, rows: Indices, weights: Floats) -> None:
        self.rows, self.weights = rows, weights

    def load(self, columns: Floats, offset: Floats | None) -> None:
        """Only the differences from the event matter."""
        self._columns = columns.take(self.rows[1:], axis=1)
        self._columns -= columns.take(self.rows[:1], axis=1)
        self._offset = 0.0 if offset is None else offset[self.rows[1:]] - offset[self.rows[0]]

    def sums(self, slopes: Floats, hessian: bool) -> tuple[Any, ...]:
        flat = self._columns.reshape(len(slopes), self.rows[1:].size)
        losses, chances = self._softmax(np.dot(slopes, flat).reshape(self.rows[1:].shape) + self._offset)
        weighted = (chances * self.weights).ravel()
        if not hessian:
            return losses @ self.weights, np.dot(flat, weighted)
        means = np.einsum("jig,ig->jg", self._columns, chances) * np.sqrt(self.weights)
        scaled = flat * np.sqrt(weighted)
        return (
            losses @ self.weights,
            np.dot(flat, weighted),
            np.dot(scaled, scaled.T) - np.dot(means, means.T),
        )

    def chances(self, scores: Floats) -> Floats:
        losses, others = self._softmax(scores[self.rows[1:]] - scores[self.rows[0]])
        return np.vstack([np.exp(-losses), others])

    @staticmethod
    def _softmax(scores: Floats) -> tuple[Floats, Floats]:
        top = scores.max(axis=0, initial=0.0)
        odds = np.exp(scores - top)
        others = odds.sum(axis=0)
        odds /= others + np.exp(-top)
        return top + np.log1p(others + np.expm1(-top)), odds


class _SeveralEvents:
    """Sets that follow one another in `rows`, each with its `counts` events first."""

    def __init__(self, rows: Indices, sizes: Indices, counts: Indices, weights: Floats) -> None:
        self.rows, self._counts, self._weights = rows, counts, weights
        self._edges, self._sets = np.append(0, sizes.cumsum()), np.repeat(np.arange(len(sizes)), sizes)
        self._events = np.arange(len(rows)) - self._edges[self._sets] < counts[self._sets]

    def load(self, columns: Floats, offset: Floats | None) -> None:
        own = columns.take(self.rows, axis=1)
        means = np.add.reduceat(own, self._edges[:-1], axis=1) / np.diff(self._edges)
        self._columns = np.ascontiguousarray((own - means[:, self._sets]).T)
        self._offset = 0.0 if offset is None else offset[self.rows]

    def sums(self, slopes: Floats, hessian: bool) -> tuple[Any, ...]:
        columns, weights = self._columns, self._weights[self._sets]
        losses, chances, halves = self._recursion(
            np.dot(columns, slopes) + self._offset, columns if hessian else None
        )
        first = losses @ self._weights, np.dot((chances - self._events) * weights, columns)
        half = np.dot(columns.T * weights, halves)
        return (*first, half + half.T) if hessian else first

    def chances(self, scores: Floats) -> Floats:
        return self._recursion(scores[self.rows], None)[1]

    def _recursion(self, scores: Floats, columns: Floats | None) -> tuple[Floats, Floats, Floats]:
        from logitkit.engine.kernels.conditional import several_events

        columns = np.empty((len(scores), 0)) if columns is None else columns
        chances, halves = np.empty_like(scores), np.empty_like(columns)
        return several_events(scores, columns, self._edges, self._counts, chances, halves), chances, halves


class Sets:
    """The sets of a block that have both an event and a non-event, in pieces of work.

    With `counted`, a row stands for so many rows of its set as its copies and trials say. Any other
    weight is the whole set's.
    """

    def __init__(self, block: Block, counted: bool) -> None:
        assert block.group is not None
        self.n_rows, weights = block.n_rows, block.row_weights()
        rows, events, self._copies = np.arange(block.n_rows), block.target > 0, np.ones(block.n_rows)
        if counted:
            for factor in (block.copies, block.trials):
                self._copies = self._copies if factor is None else self._copies * factor
            require_memory(
                8 * int(self._copies.sum()) * (8 + 3 * block.design.shape[1]),
                "A row for each counted observation",
                "Use a dummy for each set, which suits large sets.",
            )
            by_class = np.column_stack([block.target, 1.0 - block.target]) * self._copies[:, None]
            rows, others = np.divmod(
                np.repeat(np.arange(by_class.size), by_class.round().astype(np.intp).ravel()), 2
            )
            events, weights = others == 0, weights / self._copies
        groups = block.group[rows].astype(np.int64)
        sizes = np.bincount(groups, minlength=1)
        counts, starts = np.bincount(groups[events], minlength=len(sizes)), sizes.cumsum() - sizes
        order = rows[np.argsort(2 * groups + ~events, kind="stable")]
        present = sizes > 0
        self.weights = np.zeros(len(sizes))
        self.weights[present] = weights[order[starts[present]]]
        self.sizes, self.counts = sizes, counts
        self.informative = (counts > 0) & (counts < sizes) & (self.weights > 0)
        self.pieces = list(self._pieces(order, starts, block.design.shape[1] + 1))

    def _pieces(self, order: Indices, starts: Indices, width: int) -> Iterator[_OneEvent | _SeveralEvents]:
        sizes, counts = self.sizes, self.counts
        single = np.flatnonzero(self.informative & (counts == 1))
        single = single[np.argsort(sizes[single], kind="stable")]
        for alike in np.split(single, np.flatnonzero(np.diff(sizes[single])) + 1) if len(single) else ():
            size = sizes[alike[0]]
            for sets in np.array_split(
                alike, min(len(alike) * size * width // _PIECE_ENTRIES + 1, len(alike))
            ):
                yield _OneEvent(order[starts[sets] + np.arange(size)[:, None]], self.weights[sets])
        several = np.flatnonzero(self.informative & (counts > 1))
        cells = sizes[several] * counts[several]
        require_memory(
            16 * int(cells.max(initial=0)),
            "The exact likelihood of the largest set",
            "Use a dummy for each set, which suits large sets.",
        )
        shares = cells.cumsum() * width // (4 * _PIECE_ENTRIES)
        for sets in np.split(several, np.flatnonzero(np.diff(shares)) + 1) if len(several) else ():
            own = sizes[sets]
            rows = order[np.arange(own.sum()) + np.repeat(starts[sets] - own.cumsum() + own, own)]
            yield _SeveralEvents(rows, own, counts[sets], self.weights[sets])

    def logits(self, scores: Floats) -> Floats:
        """Of each row's chance of being an event, given their number in its set.

        NaN if the set has no say.
        """
        chances, seen = np.zeros(self.n_rows), np.zeros(self.n_rows, bool)
        for piece in self.pieces:
            np.add.at(chances, piece.rows, piece.chances(scores))
            seen[piece.rows] = True
        chances = (chances / self._copies).clip(_FEW_CHANCES, 1 - 1e-16)
        return np.where(seen, np.log(chances) - np.log1p(-chances), np.nan)


class ConditionalObjective(Objective):
    """`theta` is the slopes alone. The rows are one block in memory, whose `group` holds the sets."""

    by_rows = False

    def __init__(self, source: Source, penalty: Penalty, counted: bool) -> None:
        assert isinstance(source, MemorySource)
        super().__init__(source, Binary(), penalty, intercept=False)
        block, self._counted = source.block, counted
        require_memory(
            24 * block.n_rows * (source.n_columns + 2),
            f"A conditional fit of {source.n_columns:,} columns",
            "Use fewer columns or levels.",
        )
        self.sets = Sets(block, counted)
        columns = np.ascontiguousarray(block.design.to_dense().T)
        parallel_map(lambda piece: piece.load(columns, block.offset), self.sets.pieces)

    def variant(self, source: Source | None = None, penalty: Penalty | None = None) -> "ConditionalObjective":
        if source is not None:
            return ConditionalObjective(source, penalty or self.penalty, self._counted)
        other = copy(self)
        other.penalty = penalty or self.penalty
        other.ridge = np.zeros(self.size) + other.penalty.l2
        return other

    def first_order(self, theta: Floats) -> Local:
        return self._evaluate(theta, hessian=False)

    def second_order(self, theta: Floats, damping: float = 0.0) -> Local:
        return self._evaluate(theta, hessian=True)

    def point_function(self, theta: Floats, damping: float = 0.0) -> Callable[[Block], Point]:
        """Its residuals add up, times the rows of a set, to that set's gradient."""

        def point_at(block: Block) -> Point:
            logits = Sets(block, self._counted).logits(block.scores(theta[None])[0])
            return BinaryPoint(
                np.nan_to_num(logits)[None], block.target, block.row_weights() * ~np.isnan(logits)
            )

        return point_at

    def _evaluate(self, theta: Floats, hessian: bool) -> Local:
        self.passes += 1
        sums: tuple[Any, ...] = (0.0, np.zeros(self.size), np.zeros((self.size, self.size)))[: 2 + hessian]
        if self.sets.pieces:
            with own_threads():
                sums = fold(lambda piece: piece.sums(theta, hessian), self.sets.pieces, add)
        return self._local(theta, sums[0], np.zeros(1), *sums[1:])
