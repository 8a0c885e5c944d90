"""The encoding of a matrix without names."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from logitkit.data.encoding.encoding import Encoding
from logitkit.data.encoding.factors import Banded, Linear, Term
from logitkit.data.encoding.variables import Numeric, Variable


class MatrixEncoding(Encoding, frozen=True):
    """The columns of a matrix as they are, named x0, x1, ... It holds only their `means`, as an array.

    A matrix may have millions of columns, so their variables and terms are made only if asked for.
    """

    @classmethod
    def of(cls, means: np.ndarray) -> MatrixEncoding:
        return cls([], [], np.asarray(means, np.float64))  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        """There is nothing to check."""

    @cached_property
    def names(self) -> list[str]:
        return [f"x{i}" for i in range(self.n_columns)]

    @cached_property  # type: ignore[misc]
    def variables(self) -> list[Variable]:
        return [Numeric(name, float(mean)) for name, mean in zip(self.names, self.means, strict=True)]

    @cached_property  # type: ignore[misc]
    def terms(self) -> list[Term]:
        return [Term((Linear(name),)) for name in self.names]

    @property
    def n_columns(self) -> int:
        return len(self.means)

    @cached_property
    def widths(self) -> list[int]:
        return [1] * self.n_columns

    @cached_property
    def term_of(self) -> np.ndarray:
        return np.arange(self.n_columns)

    @cached_property
    def banded(self) -> list[Banded]:
        return []

    @property
    def has_units(self) -> np.ndarray:
        return np.ones(self.n_columns, bool)

    @property
    def compared(self) -> list[str]:
        return []

    def without(self, columns: Iterable[int]) -> Encoding:
        kept = np.delete(np.arange(self.n_columns), list(columns))
        if len(kept) == self.n_columns:
            return self
        return Encoding.for_matrix([f"x{i}" for i in kept], np.take(self.means, kept))
