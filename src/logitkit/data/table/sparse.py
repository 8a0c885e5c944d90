"""A table whose columns x0, x1, ... are those of a sparse matrix."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.data.table.columns import Column, RowIndex
from logitkit.data.table.table import Dialect, Origin, Table

_NAME = re.compile(r"x(0|[1-9]\d{0,17})")


@dataclass(eq=False)
class SparseColumns(Mapping[str, Column]):
    """Lists the columns that have entries. Any other is there too, and all zero. Each is made on request."""

    matrix: Any  # CSR
    dense: Mapping[str, Column]  # the others, such as the target

    @cached_property
    def filled(self) -> np.ndarray:
        return np.unique(self.matrix.indices)

    def __iter__(self) -> Iterator[str]:
        yield from self.dense
        yield from (name for index in self.filled.tolist() if (name := f"x{index}") not in self.dense)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in self.dense or bool(_NAME.fullmatch(str(name)))

    def __getitem__(self, name: str) -> Column:
        if name in self.dense or name not in self:
            return self.dense[name]
        return self.select(np.array([int(name[1:])])).toarray().ravel()

    def select(self, indices: np.ndarray) -> Any:
        """These distinct columns as a CSR matrix. It takes no memory for the columns that are left."""
        matrix, order = self.matrix, np.argsort(indices)
        if len(indices) == matrix.shape[1] and (indices == np.arange(len(indices))).all():
            return matrix
        places = order.take(np.searchsorted(indices, matrix.indices, sorter=order), mode="clip")
        kept = indices[places] == matrix.indices
        starts = np.concatenate([[0], np.cumsum(kept)])[matrix.indptr]
        return type(matrix)((matrix.data[kept], places[kept], starts), (matrix.shape[0], len(indices)))


class SparseTable(Table):
    columns: SparseColumns

    @classmethod
    def of(
        cls, matrix: Any, dense: Mapping[str, Column] | None = None, origin: Origin | None = None
    ) -> SparseTable:
        columns = SparseColumns(matrix.tocsr(), dense or {})
        return cls(columns, origin or Origin(range(matrix.shape[0])), Dialect(typed=True))

    def matrix(self, names: Sequence[str]) -> Any:
        """These columns as a CSR matrix, or None unless all are sparse and finite."""
        if (
            not names
            or not self.columns.dense.keys().isdisjoint(names)
            or not all(map(_NAME.fullmatch, names))
        ):
            return None
        matrix = self.columns.select(np.array([int(name[1:]) for name in names]))
        return matrix if np.isfinite(matrix.data).all() else None

    def take(self, rows: RowIndex) -> SparseTable:
        dense = {name: column[rows] for name, column in self.columns.dense.items()}
        return self.of(self.columns.matrix[rows], dense, self.origin[rows])

    def with_columns(self, columns: Mapping[str, Column]) -> SparseTable:
        return replace(self, columns=SparseColumns(self.columns.matrix, {**self.columns.dense, **columns}))
