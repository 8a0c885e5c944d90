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
from logitkit.engine.designs import Design, Sparse
from logitkit.errors import DataError

OUTCOME = "label"  # the column of the outcomes that come with the rows
_NAME = re.compile(r"x(0|[1-9]\d{0,17})")


@dataclass(eq=False)
class SparseColumns(Mapping[str, Column]):
    """Lists the columns that have entries. The others are there too, all zero. Each is made on request."""

    matrix: Any  # CSR
    dense: Mapping[str, Column]  # the others, such as the target
    open_ended: bool  # a file does not say how wide it is, so it has every column

    @cached_property
    def filled(self) -> np.ndarray:
        return np.unique(self.matrix.indices)

    def __iter__(self) -> Iterator[str]:
        yield from self.dense
        yield from (name for index in self.filled.tolist() if (name := f"x{index}") not in self.dense)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        match = _NAME.fullmatch(str(name))
        return name in self.dense or bool(match and (self.open_ended or int(match[1]) < self.matrix.shape[1]))

    def __getitem__(self, name: str) -> Column:
        if name in self.dense or name not in self:
            return self.dense[name]
        column, place = np.zeros(self.matrix.shape[0]), int(self.filled.searchsorted(int(name[1:])))
        if int(name[1:]) in self.filled[place : place + 1]:
            entries = slice(*self._by_column.indptr[place : place + 2])
            np.add.at(column, self._by_column.indices[entries], self._by_column.data[entries])
        return column

    @cached_property
    def _by_column(self) -> Any:
        return self.select(self.filled).tocsc()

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
        cls,
        matrix: Any,
        outcomes: Column | None = None,
        origin: Origin | None = None,
        open_ended: bool = False,
    ) -> SparseTable:
        if matrix.ndim != 2 or (outcomes is not None and len(outcomes) != matrix.shape[0]):
            raise DataError("Give a sparse matrix with a row for each sample, and an outcome for each row.")
        columns = SparseColumns(matrix.tocsr(), {} if outcomes is None else {OUTCOME: outcomes}, open_ended)
        dialect = Dialect(typed=True, outcome=None if outcomes is None else OUTCOME)
        return cls(columns, origin or Origin(range(matrix.shape[0])), dialect)

    def design(self, wanted: Sequence[str] | int) -> Design | None:
        """These columns, or the first so many, if all are sparse."""
        columns = self.columns
        if isinstance(wanted, int):
            if wanted != columns.matrix.shape[1] and not columns.open_ended:
                raise DataError(
                    f"The matrix has {columns.matrix.shape[1]:,} columns, and the model {wanted:,}."
                )
            matrix = columns.matrix
            if wanted != matrix.shape[1]:
                (matrix := matrix.copy()).resize(len(self), wanted)
        elif wanted and all(name in columns and name not in columns.dense for name in wanted):
            matrix = columns.select(np.array([int(name[1:]) for name in wanted]))
        else:
            return None
        if not (finite := np.isfinite(matrix.data)).all():
            row = self.origin.describe(int(matrix.indptr.searchsorted(finite.argmin(), "right")) - 1)
            raise DataError(
                f"Sparse rows cannot have missing or infinite values, and {row} does. Fill it in."
            )
        return Sparse(matrix)

    def take(self, rows: RowIndex) -> SparseTable:
        dense = {name: column[rows] for name, column in self.columns.dense.items()}
        columns = replace(self.columns, matrix=self.columns.matrix[rows], dense=dense)
        return replace(self, columns=columns, origin=self.origin[rows])

    def with_columns(self, columns: Mapping[str, Column]) -> SparseTable:
        return replace(self, columns=replace(self.columns, dense={**self.columns.dense, **columns}))
