"""The arguments of `fit`, checked and turned into a source for the engine."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.engine.arrays import Array, Floats, Indices, beside, namespace, row_sums, to_host
from logitkit.engine.designs import Dense, Design
from logitkit.engine.devices import is_device_array
from logitkit.engine.sources import Block, MemorySource, Source
from logitkit.errors import DataError
from logitkit.estimators.features import Features, learn_features, require_aligned
from logitkit.estimators.targets import class_factors, positions, read_target, read_weights

# Above four times this many rows, the exact column means would be a good part of a fit's time.
_ROWS_FOR_MEANS = 2**15


class Rows(NamedTuple):
    source: Source
    features: Features
    classes: np.ndarray  # in the order of the source's class codes
    order: Sequence[Any] | None = None  # the levels of y from low to high, if it declares them

    @property
    def on_device(self) -> bool:
        return isinstance(self.source, MemorySource) and is_device_array(self.source.block.target)

    def recoded(self, classes: np.ndarray, name: str) -> "Rows":
        """The same rows with codes that refer to other `classes`, which the user knows as `name`."""
        if np.array_equal(classes, self.classes):
            return self._replace(classes=classes)
        codes = positions(self.classes, classes, name)
        return self._replace(source=self.source.transformed(partial(_recoded, codes)), classes=classes)

    def weighted(self, class_weight: Any) -> "Rows":
        if class_weight is None:
            return self
        factors = class_factors(class_weight, self.classes, self.source.class_weights(len(self.classes)))
        return self._replace(source=self.source.transformed(partial(_reweighted, factors)))

    def require_two_classes(self) -> None:
        if len(self.classes) < 2:
            raise DataError(
                f"y has only one class, {self.classes.tolist()[0]!r}. A classifier needs two or more."
            )
        present = self.source.class_weights(len(self.classes)).nonzero()[0]
        if not len(present):
            raise DataError("All weights are zero, so no row counts. Give some rows a positive weight.")
        if len(present) == 1:
            raise DataError(
                f"Only one class, {self.classes[present].tolist()[0]!r}, has rows with a positive weight. "
                "A classifier needs two or more."
            )

    def means(self) -> Floats:
        """The weighted mean of each design column; for tall dense rows in memory, that of a sample."""
        source = self.source
        if source.n_rows > 4 * _ROWS_FOR_MEANS and isinstance(source, MemorySource):
            block = source.block
            if isinstance(block.design, Dense) and block.weights is None:
                index = np.random.default_rng(0).integers(source.n_rows, size=_ROWS_FOR_MEANS // 4)
                runs = (np.sort(index)[:, None] + np.arange(4)).ravel() % source.n_rows
                source = MemorySource(block.rows(runs))
        totals, weight = source.sum(_column_totals)
        return totals[0] / weight


def read_rows(X: Any, y: Any, sample_weight: Any, penalized: bool) -> Rows:
    """Read training rows, and learn their columns."""
    require_aligned(X=X, y=y, sample_weight=sample_weight)
    return _in_memory(*learn_features(X, penalized), y, sample_weight)


def read_more_rows(features: Features, owner: str, X: Any, y: Any, sample_weight: Any = None) -> Rows:
    """Read rows that have the columns of earlier ones."""
    require_aligned(X=X, y=y, sample_weight=sample_weight)
    return _in_memory(features, features.design(X, owner), y, sample_weight)


def _in_memory(features: Features, design: Design, y: Any, sample_weight: Any) -> Rows:
    classes, codes, order = read_target(y)
    n_rows = design.shape[0]
    if codes.shape[0] != n_rows:
        raise DataError(f"X has {n_rows} rows but y has {codes.shape[0]}. Give each row of X one class.")
    weights = None if sample_weight is None else _with(design, read_weights(sample_weight, n_rows))
    return Rows(MemorySource(Block(design, _with(design, codes), weights)), features, classes, order)


def _with(design: Design, values: Array) -> Array:
    """Labels and weights follow X to its device, as they do in scikit-learn."""
    if not isinstance(design, Dense) or design.on_host:
        return to_host(values)
    if (
        is_device_array(values)
        and type(values) is type(design.values)
        and values.device == design.values.device
    ):
        return values
    values = to_host(values)
    return beside(values.astype(np.float64 if values.dtype.kind == "f" else np.int64), design.values)


def _by_class(values: Floats | Indices, block: Block) -> Array:
    xp = namespace(block.target)
    return xp.take(beside(values, block.target), xp.astype(block.target, xp.int64, copy=False))


def _recoded(codes: Indices, block: Block) -> Block:
    return block._replace(target=_by_class(codes, block))


def _reweighted(factors: Floats, block: Block) -> Block:
    return block.reweighted(_by_class(factors, block))


def _column_totals(block: Block) -> tuple[Floats, float]:
    weights = block.row_weights()[None, :]
    return block.design.multiply_transposed(weights), row_sums(weights)[0]
