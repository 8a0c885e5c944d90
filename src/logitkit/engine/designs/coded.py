"""Categorical columns as integer codes, and designs that mix them with numbers."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, combinations, groupby
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from logitkit.engine.arrays import Floats, Indices, sum_by_code
from logitkit.engine.designs.base import Design
from logitkit.engine.designs.dense import Dense, from_columns

_BLOCK_ROWS = 2**16
# Below this many entries one BLAS call beats a NumPy call for each part.
_CHEAPER_DENSE = 2**16
# Fewer rows than this are summed by NumPy, which spares a short fit the loading of Numba.
_WORTH_COMPILING = 2**18


class Codes(Design):
    """At most one entry a row: `values` (or 1) in column `codes`, and none where the code is -1."""

    def __init__(self, codes: Indices, n_columns: int, values: Floats | None = None) -> None:
        self.codes, self.values = codes, values
        self.shape = (len(codes), n_columns)
        self._all_rows = len(codes)  # of the design that this is a block of

    @property
    def row_size(self) -> float:
        return 1

    @property
    def block_rows(self) -> int:
        return max(_BLOCK_ROWS, self.shape[1])

    def rows(self, index: slice | Indices) -> "Codes":
        part = Codes(self.codes[index], self.shape[1], None if self.values is None else self.values[index])
        part._all_rows = self._all_rows
        return part

    def columns(self, index: Indices) -> "Codes":
        renumbered = np.full(self.shape[1] + 1, -1, np.int32)
        renumbered[index] = np.arange(len(index))
        return Codes(renumbered[self.codes], len(index), self.values)

    @cached_property
    def slots(self) -> Indices:
        """The codes from 0 up, as `bincount` wants them; slot 0 is for rows with no entry."""
        return np.add(self.codes, 1, dtype=np.intp)

    def scaled(self, values: Floats) -> Floats:
        return values if self.values is None else values * self.values

    def _compiles(self, n_scores: int) -> bool:
        return self._all_rows * (1 + n_scores // 8) >= _WORTH_COMPILING

    def sum_by(self, slots: Indices, values: Floats, size: int) -> Floats:
        """The (K, size) totals of (K, n) `values`."""
        if not self._compiles(len(values)):
            return np.array([sum_by_code(slots, row, size) for row in values]).reshape(-1, size)
        from logitkit.engine.kernels.coded import sum_by_slot

        return sum_by_slot(slots, np.ascontiguousarray(values, np.float64), size)

    def multiply(self, slopes: Floats) -> Floats:
        return self.scaled(_by_slot(slopes).take(self.slots, axis=1, mode="clip"))

    def add_product(self, slopes: Floats, scores: Floats) -> None:
        if not self._compiles(len(slopes)) or self.values is not None:
            return super().add_product(slopes, scores)
        from logitkit.engine.kernels.coded import add_by_slot

        return add_by_slot(self.slots, _by_slot(slopes), scores)

    def multiply_transposed(self, values: Floats) -> Floats:
        return self.sum_by(self.slots, self.scaled(values), self.shape[1] + 1)[:, 1:]

    def squares(self, weights: Floats) -> Floats:
        return self.multiply_transposed(self.scaled(weights))

    def gram(self, weights: Floats) -> Floats:
        return np.diag(self.squares(weights[None])[0])

    def extent(self) -> Floats:
        extent = np.zeros(self.shape[1] + 1)
        np.maximum.at(extent, self.slots, 1.0 if self.values is None else np.abs(self.values))
        return extent[1:]

    def to_dense(self) -> Floats:
        return self.scaled((np.arange(self.shape[1])[:, None] == self.codes).astype(np.float64)).T

    def to_csc(self) -> Any:
        from scipy.sparse import csc_array

        rows = np.flatnonzero(self.codes >= 0).astype(np.int32)
        entries = np.ones(len(rows)) if self.values is None else self.values[rows]
        return csc_array((entries, (rows, self.codes[rows].astype(np.int32))), self.shape)

    @classmethod
    def concatenate(cls, designs: Sequence[Self]) -> "Codes":
        first = designs[0]
        values = None if first.values is None else np.concatenate([np.asarray(d.values) for d in designs])
        return Codes(np.concatenate([design.codes for design in designs]), first.shape[1], values)


def _by_slot(slopes: Floats) -> Floats:
    padded = np.zeros((len(slopes), slopes.shape[1] + 1))
    padded[:, 1:] = slopes
    return padded


def cross(left: Design, right: Design, weights: Floats) -> Floats:
    """`left.T @ diag(weights) @ right` for parts of one design."""
    if isinstance(right, Stacked):
        return np.hstack([cross(left, part, weights) for part in right.parts])
    if not isinstance(right, Codes):
        return left.multiply_transposed(np.multiply(right.to_dense().T, weights, order="C")).T
    if not isinstance(left, Codes):
        return cross(right, left, weights).T
    height, width = left.shape[1] + 1, right.shape[1] + 1
    sums = left.sum_by(
        left.slots * width + right.slots, left.scaled(right.scaled(weights))[None], height * width
    )
    return sums.reshape(height, width)[1:, 1:]


class Stacked(Design):
    """Dense and coded parts side by side."""

    def __init__(self, parts: Sequence[Design]) -> None:
        self.parts = parts
        self.edges = [0, *accumulate(part.shape[1] for part in parts)]
        self.shape = (parts[0].shape[0], self.edges[-1])

    def spans(self) -> Iterator[tuple[Design, slice]]:
        """Each part with the columns that it fills."""
        return zip(self.parts, map(slice, self.edges, self.edges[1:]), strict=True)

    @property
    def row_size(self) -> float:
        return sum(part.row_size for part in self.parts)

    @property
    def block_rows(self) -> int:
        return max(min(_BLOCK_ROWS, int(2**20 / (self.row_size + 1))), self.shape[1] // 4, 1)

    def rows(self, index: slice | Indices) -> "Stacked":
        return Stacked([part.rows(index) for part in self.parts])

    def columns(self, index: Indices) -> "Stacked":
        chosen = [
            (part, index[(index >= at.start) & (index < at.stop)] - at.start) for part, at in self.spans()
        ]
        parts = [part if len(own) == part.shape[1] else part.columns(own) for part, own in chosen if len(own)]
        return Stacked(parts or [Dense(np.empty((self.shape[0], 0)))])

    def multiply(self, slopes: Floats) -> Floats:
        (first, span), *others = self.spans()
        scores = first.multiply(slopes[:, span])
        for part, span in others:
            part.add_product(slopes[:, span], scores)
        return scores

    def multiply_transposed(self, values: Floats) -> Floats:
        return np.hstack([part.multiply_transposed(values) for part in self.parts])

    def squares(self, weights: Floats) -> Floats:
        return np.hstack([part.squares(weights) for part in self.parts])

    def gram(self, weights: Floats) -> Floats:
        gram = np.empty((self.shape[1], self.shape[1]))
        for part, span in self.spans():
            gram[span, span] = part.gram(weights)
        for (left, rows), (right, columns) in combinations(self.spans(), 2):
            gram[rows, columns] = cross(left, right, weights)
            gram[columns, rows] = gram[rows, columns].T
        return gram

    def extent(self) -> Floats:
        return np.concatenate([part.extent() for part in self.parts])

    def to_dense(self) -> Floats:
        return np.vstack([part.to_dense().T for part in self.parts]).T

    def to_csc(self) -> Any:
        from scipy.sparse import hstack

        return hstack([part.to_csc() for part in self.parts], format="csc")

    @classmethod
    def concatenate(cls, designs: Sequence[Self]) -> "Stacked":
        return Stacked(
            [concatenate(parts) for parts in zip(*(design.parts for design in designs), strict=True)]
        )

    def center(self) -> Floats:
        center = np.zeros(self.shape[1])
        for part, span in self.spans():
            if isinstance(part, Dense):
                center[span] = part.center()
        return center

    def minus(self, center: Floats) -> "Stacked":
        return Stacked([part.minus(center[span]) for part, span in self.spans()])


def stack(parts: Sequence[NDArray[Any] | Design]) -> Design:
    """One design from 1-D numeric arrays, `Dense` and `Codes`, side by side in the order given."""
    designs: list[Any] = []
    for are_arrays, group in groupby(parts, lambda part: isinstance(part, np.ndarray)):
        run: list[Any] = list(group)
        designs += [from_columns(run)] if are_arrays else run
    return designs[0] if len(designs) == 1 and isinstance(designs[0], Dense) else Stacked(designs)


def concatenate(designs: Sequence[Design]) -> Design:
    """The rows of several designs of one layout."""
    return designs[0] if len(designs) == 1 else type(designs[0]).concatenate(designs)


def dense_if_small(design: Design) -> Design:
    small = not isinstance(design, Dense) and design.shape[0] * design.shape[1] <= _CHEAPER_DENSE
    return Dense(design.to_dense()) if small else design
