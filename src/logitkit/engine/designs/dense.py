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
_DEVICE_BLOCK_ENTRIES = 2**26
_MOST_DEVICE_BLOCK_ROWS = 2**17
_WORTH_NOT_COPYING = 2**22
_QUICKER_COPIED = 2**17


def _product(left: Array, right: Array) -> Array:
    # `@` keeps the GIL when its result is small, and `dot` copies what is not contiguous.
    return np.dot(left, right) if isinstance(right, np.ndarray) and right.flags.forc else left @ right


class Dense(Design):
    """A 2-D array of any order and real type. Products are float64."""

    def __init__(self, values: Array) -> None:
        self.values = values
        self.shape = values.shape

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

    def rows(self, index: slice | Indices) -> "Dense":
        return Dense(take_rows(self.values, index))

    def columns(self, index: Indices) -> "Dense":
        return Dense(take_rows(self.values.T, index).T)

    def multiply(self, slopes: Floats) -> Array:
        parts = [_product(to_device(slopes, values), values.T) for _, values in self._pieces()]
        return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts, axis=1)

    def multiply_transposed(self, values: Array) -> Floats:
        return reduce(np.add, (to_host(_product(values[:, span], piece)) for span, piece in self._pieces()))

    def squares(self, weights: Array) -> Floats:
        return to_host(_product(weights, namespace(weights).square(self.to_dense())))

    def gram(self, weights: Array) -> Floats:
        scaled = self.to_dense().T * namespace(weights).sqrt(weights)
        return to_host(_product(scaled, scaled.T))  # BLAS does half the work when both factors are one array

    def extent(self) -> Floats:
        xp = namespace(self.values)
        return to_host(xp.max(xp.abs(self.to_dense()), axis=0))

    def to_dense(self) -> Array:
        return as_float64(self.values)

    @classmethod
    def concatenate(cls, designs: Sequence[Self]) -> "Dense":
        return Dense(namespace(designs[0].values).concat([design.values for design in designs], axis=0))

    def _pieces(self) -> Iterable[tuple[slice, Array]]:
        """The rows as float64: all at once, unless that would take a large copy."""
        if self.shape[0] * self.shape[1] < _WORTH_NOT_COPYING or self._is_float64():
            return [(slice(None), self.to_dense())]
        return ((span, self.rows(span).to_dense()) for span in self.row_spans())

    def _is_float64(self) -> bool:
        return bool(self.values.dtype == namespace(self.values).float64)

    def center(self) -> Floats:
        # A median ignores outliers, and turns a constant column into exact zeros.
        ordered = namespace(self.values).sort(self.to_dense(), axis=0)
        return to_host(ordered[self.shape[0] // 2, :])

    def minus(self, center: Floats) -> "Dense":
        return Dense((self.values if self.on_host else self.to_dense()) - to_device(center, self.values))


class Columns(Dense):
    """Separate 1-D arrays, as a frame holds them. They are gathered one block at a time."""

    on_host = True

    def __init__(self, arrays: Sequence[NDArray[Any]]) -> None:
        self.arrays = arrays
        self.shape = (len(arrays[0]), len(arrays))

    @property
    def block_rows(self) -> int:
        return max(super().block_rows, min(8192, 2**21 // self.shape[1]))  # each column's copy is a call

    def _is_float64(self) -> bool:
        return False

    @cached_property
    def values(self) -> Array:
        return np.concatenate(self.arrays, dtype=np.float64).reshape(self.shape[::-1]).T

    def rows(self, index: slice | Indices) -> Dense:
        return Columns([array[index] for array in self.arrays])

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
