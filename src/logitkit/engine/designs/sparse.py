"""Sparse rows, never made dense."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.designs.base import Design
from logitkit.engine.designs.dense import Dense

_BLOCK_ENTRIES = 2**18
# A column is centred only if its values agree to this share, since that takes a copy of each block.
_NARROW = 1e-3
# A matrix with fewer entries is multiplied by SciPy, which spares a short fit the loading of Numba.
_WORTH_COMPILING = 2**16


class Sparse(Design):
    """A SciPy matrix of any format, held as CSR. A slice of rows shares the arrays of the whole."""

    def __init__(self, matrix: Any, span: range | None = None) -> None:
        if span is None:
            matrix = matrix.tocsr()
            if matrix.dtype not in (np.float32, np.float64):
                matrix = matrix.astype(np.float64)
            if not matrix.has_canonical_format:
                matrix = matrix.copy()
                matrix.sum_duplicates()
            span = range(matrix.shape[0])
        self._whole, self._span = matrix, span
        self.shape = (len(span), matrix.shape[1])
        # Unsigned indices spare the kernels a test for negative ones at every entry.
        self.arrays = (
            matrix.data,
            matrix.indices.view(f"u{matrix.indices.itemsize}"),
            matrix.indptr[span.start : span.stop + 1].view(f"u{matrix.indptr.itemsize}"),
        )

    @property
    def matrix(self) -> Any:
        """These rows as a SciPy CSR matrix."""
        whole, span = self._whole, self._span
        return whole if len(span) == whole.shape[0] else whole[span.start : span.stop]

    @property
    def row_size(self) -> float:
        starts = self.arrays[2]
        return int(starts[-1] - starts[0]) / max(self.shape[0], 1)

    @property
    def block_rows(self) -> int:
        # Each block returns p sums, so it must hold several times that many entries.
        return int(max(_BLOCK_ENTRIES, 8 * self.shape[1]) / (self.row_size + 8)) + 1

    def rows(self, index: slice | Indices) -> "Sparse":
        if isinstance(index, slice):
            return Sparse(self._whole, self._span[index])
        return Sparse(self._whole[index + self._span.start])

    def columns(self, index: Indices) -> "Sparse":
        return Sparse(self.matrix[:, index])

    def multiply(self, slopes: Floats) -> Floats:
        if self._whole.nnz < _WORTH_COMPILING:
            return np.ascontiguousarray((self.matrix @ slopes.T).T)
        from logitkit.engine.kernels import sparse

        scores = np.zeros((self.shape[0], len(slopes)))
        sparse.multiply(*self.arrays, np.ascontiguousarray(slopes.T), scores)
        return np.ascontiguousarray(scores.T)

    def multiply_transposed(self, values: Floats, squared: bool = False) -> Floats:
        if self._whole.nnz < _WORTH_COMPILING:
            return values @ (self.matrix.power(2, np.float64) if squared else self.matrix)
        from logitkit.engine.kernels import sparse

        sums = np.zeros((self.shape[1], len(values)))
        sparse.multiply_transposed(*self.arrays, np.ascontiguousarray(values.T), sums, squared)
        return sums.T

    def squares(self, weights: Floats) -> Floats:
        return self.multiply_transposed(weights, squared=True)

    def gram(self, weights: Floats) -> Floats:
        if self._whole.nnz < _WORTH_COMPILING:
            return (self.matrix.T @ self.matrix.multiply(weights[:, None])).toarray()
        from logitkit.engine.kernels import sparse

        sums = np.zeros((self.shape[1], self.shape[1]))
        sparse.gram(*self.arrays, np.ascontiguousarray(weights), sums)
        return sums

    def extent(self) -> Floats:
        matrix, extent = self.matrix, np.zeros(self.shape[1])
        np.maximum.at(extent, matrix.indices, np.abs(matrix.data, dtype=np.float64))
        return extent

    def to_dense(self) -> Floats:
        return self.matrix.toarray().astype(np.float64, copy=False)

    def to_csc(self) -> Any:
        return self.matrix.tocsc()

    def center(self) -> Floats | None:
        """Only for a mostly filled column whose values dwarf their spread, such as a timestamp."""
        matrix, n_rows = self.matrix, self.shape[0]
        columns, counts = np.unique(matrix.indices, return_counts=True)
        if not len(filled := columns[counts > n_rows / 2]):
            return None
        values = self.columns(filled).to_dense()
        middle = Dense(values).center()
        distances = np.abs(values - middle)
        near = distances < _NARROW * np.abs(middle)
        dummy = (middle == 1) & ~(near & (distances > 0)).any(axis=0)
        narrow = (near.sum(axis=0) > n_rows / 2) & ~dummy
        center = np.zeros(self.shape[1])
        center[filled] = middle * narrow
        return center if narrow.any() else None

    def minus(self, center: Floats) -> "Sparse":
        if not center.any():
            return self
        from scipy.sparse import csr_array

        return Sparse(self.matrix - csr_array(np.ones((self.shape[0], 1))) @ csr_array(center[None]))

    @classmethod
    def concatenate(cls, designs: Sequence[Self]) -> "Sparse":
        from scipy.sparse import vstack

        return Sparse(vstack([design.matrix for design in designs]))
