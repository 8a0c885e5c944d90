"""The engine's view of blocks that are on disk or on a cluster."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from logitkit.data.table import Table
from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block, join
from logitkit.engine.sampling import thin
from logitkit.engine.sources import MemorySource, Source
from logitkit.errors import DataError
from logitkit.streams.batches import Batches, Combine, Result

# The sample has this many rows, unless they would hold more than that many entries.
_SAMPLE_ROWS = 2**16
_SAMPLE_ENTRIES = 2**23


class _Overview(NamedTuple):
    class_weights: Floats
    preview: Block
    sample: list[Block]
    sample_size: float
    moments: tuple[Floats, Floats] | None

    @classmethod
    def of(cls, n_rows: int, n_classes: int, with_moments: bool, block: Block) -> "_Overview | None":
        """A batch is sampled by its own class weights, so a rare class is found wherever it lies."""
        class_weights, source = block.class_weights(n_classes), MemorySource(block)
        if not class_weights.any():
            return None
        size = min(_SAMPLE_ROWS, _SAMPLE_ENTRIES / (block.design.row_size + 1)) * block.n_rows / n_rows
        sample = thin(block, class_weights, max(round(size), 1))
        return cls(class_weights, source.preview, [sample], size, source.moments() if with_moments else None)

    def merged(self, other: "_Overview") -> "_Overview":
        class_weights, moments = self.class_weights + other.class_weights, None
        if self.moments and other.moments:
            (mean, spread), (other_mean, other_spread) = self.moments, other.moments
            share, shift = other.class_weights.sum() / class_weights.sum(), other_mean - mean
            variance = (1 - share) * (spread**2 + share * shift**2) + share * other_spread**2
            moments = mean + share * shift, variance**0.5
        size = self.sample_size + other.sample_size
        return _Overview(class_weights, self.preview, self.sample + other.sample, size, moments)


class BatchSource(Source):
    """Every pass is dear, so the first gathers all that a solver asks before it starts."""

    def __init__(self, blocks: Batches, n_rows: int, n_classes: int, with_moments: bool = False) -> None:
        self._blocks = blocks
        overview_of: Callable[[Block], Any] = partial(_Overview.of, n_rows, n_classes, with_moments)
        if (overview := self.reduce(overview_of, _Overview.merged, n_rows)) is None:
            raise DataError("All weights are zero, so no row counts. Give some rows a positive weight.")
        super().__init__(n_rows, overview.preview.design.shape[1])
        self._overview: _Overview = overview
        self._class_weights, self._moments = overview.class_weights, overview.moments
        self.preview = overview.preview

    def reduce(
        self, function: Callable[[Block], Result], combine: Combine[Result], min_rows: int = 1
    ) -> Result:
        return self._blocks.reduce(partial(_in_pieces, function, combine, min_rows), _past_empty(combine))

    def sample(self, size: int, n_classes: int) -> Block:
        if size > 3 * self._overview.sample_size:  # short of that, more rows are not worth a pass
            return super().sample(size, n_classes)
        return thin(join(self._overview.sample), self.class_weights(n_classes), size)


class NewRows(Source):
    """Tables to evaluate a model on, in one pass. Their number is not known beforehand.

    `encode` gives a table's block and a note about it. After the pass, `notes` is the sum of those.
    """

    def __init__(self, tables: Batches, encode: Callable[[Table], tuple[Block, Any]]) -> None:
        super().__init__(0, 0)
        self._encoded = tables.map(encode)
        self.notes: Any = None

    def reduce(
        self, function: Callable[[Block], Result], combine: Combine[Result], min_rows: int = 1
    ) -> Result:
        result, self.notes = self._encoded.reduce(
            lambda pair: (_in_pieces(function, combine, min_rows, pair[0]), pair[1]),
            lambda one, other: (_past_empty(combine)(one[0], other[0]), one[1] + other[1]),
        )
        if result is None:
            raise DataError("No row has both an outcome and a prediction. Check the data for missing values.")
        return result


def _in_pieces(
    function: Callable[[Block], Result], combine: Combine[Result], min_rows: int, block: Block
) -> Any:
    """The result for one batch, or None for an empty one, which the engine never sees."""
    return MemorySource(block).reduce(function, combine, min_rows) if block.n_rows else None


def _past_empty(combine: Combine[Result]) -> Combine[Any]:
    return lambda one, other: other if one is None else one if other is None else combine(one, other)
