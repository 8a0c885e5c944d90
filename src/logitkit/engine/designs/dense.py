"""Dense rows, in host memory or on a device."""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from logitkit.engine.arrays import (
    Array,
    Floats,
    Indices,
    as_float64,
    as_type,
    namespace,
    take_rows,
    to_device,
    to_host,
)
from logitkit.engine.designs.base import Design

# A block is read twice in a pass, and the second read should come from cache.
_BLOCK_ENTRIES = 2**19
_MOST_BLOCK_ROWS = 2**15
# A device has no cache to fit, and pays for every call.
_DEVICE_BLOCK_ENTRIES, _DEVICE_BLOCK_SCORES = 2**25, 2**23
_MOST_DEVICE_BLOCK_ROWS = 2**17
_WORTH_NOT_COPYING = 2**22
_QUICKER_COPIED = 2**17


# BLAS packs both factors before it multiplies them, which for a few classes costs more than the arithmetic.
# OpenBLAS skips that for at most this many multiplications and results. So the rows go in as a stack of
# such small panels, which is two to four times faster.
_PANEL_WORK, _PANEL_RESULTS, _MOST_PANEL_CLASSES = 10**6, 1200, 40


def _product(left: Array, right: Array) -> Array:
    # `@` keeps the GIL when its result is small, and `dot` copies what is not contiguous.
    return np.dot(left, right) if isinstance(right, np.ndarray) and right.flags.forc else left @ right


def _panel_rows(n_scores: int, values: Array, most: int) -> int:
    """The height of a panel, or 0 where panels would not help."""
    if not (1 < n_scores <= _MOST_PANEL_CLASSES and isinstance(values, np.ndarray) and values.size > 2**14):
        return 0
    rows = min(_PANEL_WORK // (n_scores * values.shape[1]), most)
    return rows if 24 <= rows <= len(values) // 4 else 0


def _panels(by_row: Array, values: Array, rows: int) -> tuple[Array, Array, int]:
    """Views of a (K, n) array and of the n rows as stacks of panels, and how many rows those cover."""
    end = len(values) // rows * rows
    stacked = by_row[:, :end].reshape(len(by_row), -1, rows).swapaxes(0, 1)
    return stacked, values[:end].reshape(-1, rows, values.shape[1]), end


def _scores(slopes: Array, values: Array) -> Array:
    """`slopes @ values.T`"""
    if not (rows := _panel_rows(slopes.shape[0], values, _PANEL_RESULTS // max(slopes.shape[0], 1))):
        return _product(slopes, values.T)
    scores = np.empty((len(slopes), len(values)), values.dtype)
    out, panels, end = _panels(scores, values, rows)
    np.matmul(slopes, panels.swapaxes(1, 2), out=out)
    scores[:, end:] = slopes @ values[end:].T
    return scores


def _sums(weights: Array, values: Array) -> Floats:
    """`weights @ values`, on the host."""
    if not (rows := _panel_rows(weights.shape[0], values, 256)):
        return as_float64(to_host(_product(weights, values)))
    stacked, panels, end = _panels(weights, values, rows)
    return as_float64(np.add.reduce(stacked @ panels) + weights[:, end:] @ values[end:])


class Dense(Design):
    """A 2-D array of any order and real type. Products are float64 or, if `single`, float32."""

    single = _ready = False

    def __init__(self, values: Array, single: bool = False) -> None:
        self.values, self.single = values, single
        self.shape, xp = values.shape, namespace(values)
        self._ready = values.dtype == (xp.float32 if single else xp.float64)  # for products, as it is

    @property
    def row_size(self) -> float:
        return self.shape[1]

    @property
    def on_host(self) -> bool:
        return isinstance(self.values, np.ndarray)

    @property
    def on_cpu(self) -> bool:
        """True of PyTorch's CPU tensors too, which have the same caches and cores as NumPy."""
        return self.on_host or self.values.__dlpack_device__()[0] == 1

    @property
    def block_rows(self) -> int:
        width = max(self.shape[1], 1)
        if not self.on_cpu:
            return min(max(_DEVICE_BLOCK_ENTRIES // width, 1), _MOST_DEVICE_BLOCK_ROWS)
        return min(max(_BLOCK_ENTRIES // width, 16), _MOST_BLOCK_ROWS)

    @property
    def block_scores(self) -> int:
        return super().block_scores if self.on_cpu else _DEVICE_BLOCK_SCORES

    def rows(self, index: slice | Indices) -> "Dense":
        return Dense(take_rows(self.values, index), self.single)

    def in_float32(self) -> "Dense":
        """The same rows, not copied, with products in float32."""
        return Dense(self.values, single=True)

    def for_products(self) -> "Dense":
        if self._ready:
            return self
        xp = namespace(self.values)
        return Dense(as_type(self.values, xp.float32 if self.single else xp.float64), self.single)

    def columns(self, index: Indices) -> "Dense":
        return Dense(take_rows(self.values.T, index).T)

    def multiply(self, slopes: Floats) -> Array:
        if not self._ready:
            parts = [piece.multiply(slopes) for _, piece in self._pieces()]
            return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts, axis=1)
        if not self.single:
            return _scores(to_device(slopes, self.values), self.values)
        scores = _scores(to_device(slopes.astype(np.float32), self.values), self.values)
        return scores if len(slopes) > 1 else as_float64(scores)  # only the softmax gains from float32

    def multiply_transposed(self, values: Array) -> Floats:
        if not self._ready:
            return reduce(np.add, (piece.multiply_transposed(values[:, at]) for at, piece in self._pieces()))
        return _sums(as_type(values, self.values.dtype), self.values)

    def squares(self, weights: Array) -> Floats:
        values = self.for_products().values
        return _sums(as_type(weights, values.dtype), values * values)

    def gram(self, weights: Array) -> Floats:
        values = self.for_products().values
        weights = as_type(weights, values.dtype)
        if _panel_rows(self.shape[1], values, 256):
            gram = _sums(values.T * weights, values)
            return (gram + gram.T) / 2
        scaled = values.T * namespace(weights).sqrt(weights)
        # BLAS does half the work when both factors are one array.
        return as_float64(to_host(_product(scaled, scaled.T)))

    def extent(self) -> Floats:
        xp = namespace(self.values)
        return to_host(xp.max(xp.abs(self.to_dense()), axis=0))

    def to_dense(self) -> Array:
        return as_float64(self.values)

    @classmethod
    def concatenate(cls, designs: Sequence[Self]) -> "Dense":
        return Dense(namespace(designs[0].values).concat([design.values for design in designs], axis=0))

    def _pieces(self) -> Iterable[tuple[slice, "Dense"]]:
        """The rows as products take them: all at once, unless that would take a large copy."""
        if self.shape[0] * self.shape[1] < _WORTH_NOT_COPYING:
            return [(slice(None), self.for_products())]
        return ((span, self.rows(span).for_products()) for span in self.row_spans())

    def center(self) -> Floats:
        # A median ignores outliers, and turns a constant column into exact zeros.
        ordered = namespace(self.values).sort(self.to_dense(), axis=0)
        return to_host(ordered[self.shape[0] // 2, :])

    def minus(self, center: Floats) -> "Dense":
        values = self.values if self.on_host else self.for_products().values
        if self.single and values.dtype == namespace(values).float32:
            center = center.astype(np.float32)
        return Dense(values - to_device(center, values), self.single)


class Columns(Dense):
    """Separate 1-D arrays, as a frame holds them. They are gathered one block at a time."""

    on_host = True

    def __init__(self, arrays: Sequence[NDArray[Any]], single: bool = False) -> None:
        self.arrays, self.single = arrays, single
        self.shape = (len(arrays[0]), len(arrays))

    @property
    def block_rows(self) -> int:
        return max(super().block_rows, min(8192, 2**21 // self.shape[1]))  # each column's copy is a call

    @cached_property
    def values(self) -> Array:
        return np.concatenate(self.arrays, dtype=np.float64).reshape(self.shape[::-1]).T

    def rows(self, index: slice | Indices) -> Dense:
        return Columns([array[index] for array in self.arrays], self.single)

    def in_float32(self) -> Dense:
        return Columns(self.arrays, single=True)

    def columns(self, index: Indices) -> Dense:
        return (
            Columns([self.arrays[column] for column in index])
            if len(index)
            else Dense(np.empty((self.shape[0], 0)))
        )


def from_columns(arrays: Sequence[NDArray[Any]]) -> Dense:
    """1-D arrays side by side, copied only if they are small."""
    first, columns = arrays[0], Columns(arrays)
    if (size := first.size * len(arrays)) < _QUICKER_COPIED:
        return Dense(columns.values)
    steps = np.diff([array.ctypes.data for array in arrays])
    alike = all(a.base is first.base and (a.dtype, a.strides) == (first.dtype, first.strides) for a in arrays)
    if alike and first.base is not None and len(set(steps)) == 1 and steps[0] > 0:
        # Evenly spaced views of one matrix, as pandas holds columns of one type.
        return Dense(as_strided(first, columns.shape, (first.strides[0], steps[0]), writeable=False))
    return Dense(columns.values) if size < _WORTH_NOT_COPYING else columns
