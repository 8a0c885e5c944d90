"""Where the rows are. Everything that a fit needs from them is a sum over blocks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from logitkit.engine.arrays import Floats, row_sums
from logitkit.engine.blocks import Block, join
from logitkit.engine.designs import Design
from logitkit.engine.sampling import thin
from logitkit.engine.threads import fold, threads_for

__all__ = ["Block", "MemorySource", "Source", "add"]

Result = TypeVar("Result")
Sums = TypeVar("Sums", bound=tuple[Any, ...])

_PREVIEW_ROWS = 31
# For work that reads X little or not at all, and so gains nothing from small blocks.
_LIGHT_ROWS = 2**17


def add(total: Sums, more: Sums) -> Sums:
    """Add two tuples of sums, in place where they are arrays."""
    return tuple(
        a.__iadd__(b) if isinstance(a, np.ndarray) else a + b for a, b in zip(total, more, strict=True)
    )  # type: ignore[return-value]


class Source(ABC):
    """Rows in memory, in files or on a cluster. A new kind of source needs only `reduce`."""

    def __init__(self, n_rows: int, n_columns: int) -> None:
        self.n_rows, self.n_columns = n_rows, n_columns
        self._class_weights: Floats | None = None
        self._moments: tuple[Floats, Floats] | None = None

    @abstractmethod
    def reduce(
        self,
        function: Callable[[Block], Result],
        combine: Callable[[Result, Result], Result],
        min_rows: int = 1,
    ) -> Result:
        """One pass: `function` of every block, combined in row order, perhaps in place.

        `min_rows` asks for larger blocks than suit the cache, where a result is costly to make or add.
        """

    def sum(self, function: Callable[[Block], Sums], min_rows: int = 1, n_scores: int = 1) -> Sums:
        """One pass: the sum of the tuples of numbers and fresh arrays that `function` returns.

        Blocks are made smaller where `function` holds `n_scores` numbers for each row.
        """
        if n_scores == 1:
            return self.reduce(function, add, min_rows)
        return self.reduce(lambda block: MemorySource(block).sum(function, min_rows, n_scores), add, min_rows)

    def transformed(self, function: Callable[[Block], Block], n_columns: int | None = None) -> "Source":
        """The same rows with other weights, targets or columns; give `n_columns` if their number changes."""
        return _View(self, function, self.n_columns if n_columns is None else n_columns)

    def class_weights(self, n_classes: int) -> Floats:
        """The total weight of each class."""
        if self._class_weights is None or len(self._class_weights) != n_classes:
            masks = 1 if self.layout.on_host else n_classes  # a device counts through a mask for each class
            self._class_weights = self.sum(lambda block: (block.class_weights(n_classes),), 2**16, masks)[0]
        return self._class_weights

    def sample(self, size: int, n_classes: int) -> Block:
        """About `size` seeded rows, weighted to stand for all of them."""
        class_weights = self.class_weights(n_classes)
        parts = self.reduce(lambda block: [thin(block, class_weights, size)], list.__iadd__, _LIGHT_ROWS)
        return join(parts)

    @cached_property
    def preview(self) -> Block:
        """A few rows, which show the storage and the size of the values."""
        return self.reduce(_spaced_rows, lambda first, other: first if first.n_rows else other, _LIGHT_ROWS)

    @property
    def layout(self) -> Design:
        """Some of the rows, for asking how they are stored."""
        return self.preview.design

    def moments(self) -> tuple[Floats, Floats]:
        """Each column's weighted mean and standard deviation (divisor n)."""
        center = self.preview.design.center()

        def sums(block: Block) -> tuple[Floats, Floats, Floats]:
            design = block.design if center is None else block.design.minus(center)
            weights = block.row_weights()[None, :]
            return row_sums(weights), design.multiply_transposed(weights)[0], design.squares(weights)[0]

        if self._moments is None:
            total, first, second = self.sum(sums)
            mean, square = first / total, second / total
            variance = square - mean**2
            variance[variance < 1e-14 * square] = 0.0  # only rounding is left of a constant column
            self._moments = (mean if center is None else mean + center), np.sqrt(variance)
        return self._moments


def _spaced_rows(block: Block) -> Block:
    return block.rows(np.arange(0, block.n_rows, block.n_rows // _PREVIEW_ROWS + 1))


class MemorySource(Source):
    """One block, visited in cache-sized pieces by a pool of threads."""

    def __init__(self, block: Block) -> None:
        super().__init__(*block.design.shape)
        self.block = block
        self._one_piece = block.group is not None or self.n_rows < min(block.design.block_rows, 512)

    def reduce(
        self,
        function: Callable[[Block], Result],
        combine: Callable[[Result, Result], Result],
        min_rows: int = 1,
        n_scores: int = 1,
    ) -> Result:
        if self._one_piece or len(spans := self.layout.row_spans(min_rows, n_scores)) == 1:
            return function(self.block)
        with threads_for(self.layout):
            return fold(lambda span: function(self.block.rows(span)), spans, combine)

    def sum(self, function: Callable[[Block], Sums], min_rows: int = 1, n_scores: int = 1) -> Sums:
        return self.reduce(function, add, min_rows, n_scores)

    def transformed(self, function: Callable[[Block], Block], n_columns: int | None = None) -> "MemorySource":
        return MemorySource(function(self.block))

    @cached_property
    def preview(self) -> Block:
        return _spaced_rows(self.block)

    @property
    def layout(self) -> Design:
        return self.block.design


class _View(Source):
    def __init__(self, source: Source, function: Callable[[Block], Block], n_columns: int) -> None:
        super().__init__(source.n_rows, n_columns)
        self._source, self._function = source, function

    def reduce(
        self,
        function: Callable[[Block], Result],
        combine: Callable[[Result, Result], Result],
        min_rows: int = 1,
    ) -> Result:
        transform = self._function  # a cluster is sent this function, and must not be sent the source
        return self._source.reduce(lambda block: function(transform(block)), combine, min_rows)

    @cached_property
    def preview(self) -> Block:
        return self._function(self._source.preview)

    def sample(self, size: int, n_classes: int) -> Block:
        # The classes may be others here, as in one-vs-rest, so the rows are drawn by those underneath.
        known = self._source._class_weights
        return self._function(self._source.sample(size, n_classes if known is None else len(known)))
