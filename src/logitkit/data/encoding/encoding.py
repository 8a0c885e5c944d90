"""The stored recipe that turns source columns into design columns. It is plain data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, product
from math import prod
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec import Struct

from logitkit.data.encoding.factors import Factor, Levels, Linear, Term
from logitkit.data.encoding.variables import Categorical, Numeric, Variable
from logitkit.data.limits import MAX_COLUMNS

if TYPE_CHECKING:
    from logitkit.data.encoding.encoder import Encoded
    from logitkit.data.table import Table


class DesignColumn(NamedTuple):
    """The product of one column from each factor of a term."""

    term: Term
    picks: tuple[int, ...]  # for each factor, a position in its `basis` or in its variable's `levels`


class Encoding(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """Source `variables`, the `terms` made of them, and the training mean of each design column."""

    variables: list[Variable]
    terms: list[Term]
    means: list[float]
    offset: str | None = None  # a column that is added to the scores

    def __post_init__(self) -> None:
        for term in self.terms:
            for factor in term.factors:
                wanted = Categorical if isinstance(factor, Levels) else Numeric
                if not isinstance(self.variable.get(factor.variable), wanted):
                    raise ValueError(
                        f"a term needs the {wanted.__name__.lower()} variable {factor.variable!r}"
                    )
            if not term.factors or self.n_products(term) > MAX_COLUMNS:
                raise ValueError("a term has no factors, or too many columns")
            if term.omitted and not all(
                a < b for a, b in pairwise([-1, *term.omitted, self.n_products(term)])
            ):
                raise ValueError(f"the term {term.label!r} omits columns that it does not have")
        if len(self.variable) != len(self.variables):
            raise ValueError("two variables have the same name")

    @classmethod
    def for_matrix(cls, names: Sequence[str], means: Iterable[float]) -> Encoding:
        """The encoding that takes each of these numeric columns as it is."""
        means = list(map(float, means))
        variables: list[Variable] = [Numeric(name, mean) for name, mean in zip(names, means, strict=True)]
        return cls(variables, [Term((Linear(name),)) for name in names], means)

    @cached_property
    def variable(self) -> dict[str, Variable]:
        """The variables by name."""
        return {variable.name: variable for variable in self.variables}

    def categorical(self, name: str) -> Categorical:
        variable = self.variable[name]
        assert isinstance(variable, Categorical)
        return variable

    @cached_property
    def widths(self) -> list[int]:
        """The number of design columns of each term."""
        return [self.n_products(term) - len(term.omitted) for term in self.terms]

    @property
    def n_columns(self) -> int:
        return sum(self.widths)

    @cached_property
    def term_of(self) -> np.ndarray:
        """For each design column, the position of its term."""
        return np.repeat(np.arange(len(self.terms)), self.widths)

    @cached_property
    def columns(self) -> list[DesignColumn]:
        return [DesignColumn(term, picks) for term in self.terms for picks in self._kept_picks(term)]

    @cached_property
    def names(self) -> list[str]:
        """The design columns' names, such as `age`, `race[white]` and `smoke:ht`."""
        names = []
        for term in self.terms:
            parts = [self._factor_names(factor) for factor in term.factors]
            if len(parts) == 1 and not term.omitted:
                names += parts[0][self.picks(term.factors[0]).start :]
            else:
                names += [":".join(map(list.__getitem__, parts, picks)) for picks in self._kept_picks(term)]
        return names

    def columns_of(self, variable: str) -> np.ndarray:
        """The positions of the design columns that depend on a variable."""
        involved = np.array([variable in term.variables for term in self.terms], dtype=bool)
        return np.flatnonzero(involved[self.term_of])

    def picks(self, factor: Factor) -> range:
        """The positions of a factor's columns in its basis, or among its variable's levels."""
        if isinstance(factor, Levels):
            return range(0 if factor.full else 1, len(self.categorical(factor.variable).levels))
        return range(len(factor.names))

    def n_products(self, term: Term) -> int:
        """The number of a term's columns, omitted ones included."""
        return prod(len(self.picks(factor)) for factor in term.factors)

    def without(self, columns: Iterable[int]) -> Encoding:
        """Leave out design columns, and with them the terms and variables of which nothing remains."""
        keep = np.ones(self.n_columns, dtype=bool)
        keep[list(columns)] = False
        terms = []
        for term, kept in zip(self.terms, np.split(keep, np.cumsum(self.widths)), strict=False):
            if kept.all() and kept.any():
                terms.append(term)
            elif kept.any():
                present = np.delete(np.arange(self.n_products(term)), list(term.omitted))
                terms.append(Term(term.factors, tuple(sorted([*term.omitted, *present[~kept].tolist()]))))
        used = {name for term in terms for name in term.variables}
        variables = [variable for variable in self.variables if variable.name in used]
        return Encoding(variables, terms, np.array(self.means)[keep].tolist(), self.offset)

    def encode(self, table: Table) -> Encoded:
        """The design of any rows. Types come from the encoding, and no row is dropped."""
        from logitkit.data.encoding.encoder import encode

        return encode(self, table)

    def _factor_names(self, factor: Factor) -> list[str]:
        if isinstance(factor, Levels):
            return [f"{factor.variable}[{level}]" for level in self.categorical(factor.variable).level_names]
        return factor.names

    def _kept_picks(self, term: Term) -> Iterator[tuple[int, ...]]:
        slowest_first = nesting(term)
        places = sorted(range(len(term.factors)), key=slowest_first.__getitem__)
        omitted = set(term.omitted)
        for position, picks in enumerate(product(*(self.picks(term.factors[i]) for i in slowest_first))):
            if position not in omitted:
                yield tuple(picks[place] for place in places)


def nesting(term: Term) -> list[int]:
    """The positions of a term's factors, from the one that varies slowest along its columns to the fastest.

    The first factor varies fastest, as in R, except that levels vary faster than numeric columns: each run of
    levels is then one array of codes.
    """
    return sorted(range(len(term.factors)), key=lambda i: (isinstance(term.factors[i], Levels), -i))
