"""The stored recipe that turns source columns into design columns. It is plain data."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, product
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from logitkit.data.encoding.expressions import Expression, numeric_sources, sources
from logitkit.data.encoding.factors import Banded, Factor, Levels, Linear, Term
from logitkit.data.encoding.scope import Scope, with_outcomes
from logitkit.data.encoding.variables import Categorical, Numeric, Variable
from logitkit.data.limits import MAX_COLUMNS
from logitkit.data.table.notation import Notation

if TYPE_CHECKING:
    from logitkit.data.encoding.builder import Values
    from logitkit.data.encoding.encoder import Encoded
    from logitkit.data.table import Table
    from logitkit.engine.designs import Design


class DesignColumn(NamedTuple):
    """The product of one column from each factor of a term."""

    term: Term
    picks: tuple[int, ...]  # for each factor, a position among its `names` or its levels


class Encoding(Struct, frozen=True, dict=True, forbid_unknown_fields=True, omit_defaults=True):
    """Source `variables`, the `terms` made of them, and the training mean of each design column."""

    variables: list[Variable]
    terms: list[Term]
    means: list[float]
    offset: Expression | None = None  # added to the scores
    offset_variables: list[Numeric] = []  # how its columns are read; as plain numbers if they are not here
    outcomes: dict[str, Expression] = {}  # by name, a target or trials that the formula computes
    outcome_notations: dict[str, Notation] = {}  # of the columns that those read

    def __post_init__(self) -> None:
        for term in self.terms:
            for factor in term.factors:
                for name in factor.variables:
                    if not isinstance(self.variable.get(name), _accepted(factor, name)):
                        raise ValueError(f"{factor.label} needs a variable {name!r} of another type")
            if not term.factors or (width := self.n_products(term)) > MAX_COLUMNS:
                raise ValueError("a term has no factors, or too many columns")
            if term.omitted and not all(a < b for a, b in pairwise([-1, *term.omitted, width])):
                raise ValueError(f"the term {term.label!r} omits columns that it does not have")
        if len(self.variable) != len(self.variables):
            raise ValueError("two variables have the same name")

    @classmethod
    def for_matrix(cls, names: Sequence[str] | None, means: Iterable[float]) -> Encoding:
        """The encoding that takes each of these numeric columns as it is."""
        if names is None:
            from logitkit.data.encoding.matrix import MatrixEncoding

            return MatrixEncoding.of(np.asarray(means))
        means = list(map(float, means))
        variables: list[Variable] = [Numeric(name, mean) for name, mean in zip(names, means, strict=True)]
        return cls(variables, [Term((Linear(name),)) for name in names], means)

    @cached_property
    def variable(self) -> dict[str, Variable]:
        """The variables by name."""
        return {variable.name: variable for variable in self.variables}

    @cached_property
    def inputs(self) -> dict[str, Variable]:
        """All that scoring reads: the variables, and the columns of the offset."""
        of_offset = {name: Numeric(name, 0.0) for name in sources(self.offset)}
        of_offset |= {variable.name: variable for variable in self.offset_variables}
        return self.variable | {name: v for name, v in of_offset.items() if name not in self.variable}

    @cached_property
    def factors(self) -> list[Factor]:
        return list(dict.fromkeys(factor for term in self.terms for factor in term.factors))

    @cached_property
    def banded(self) -> list[Banded]:
        """The factors `bins` and `woe`, once each."""
        return list({factor.label: factor for factor in self.factors if isinstance(factor, Banded)}.values())

    @cached_property
    def _derived_levels(self) -> dict[str, Categorical]:
        return {made.name: made for factor in self.factors if (made := factor.categorical()) is not None}

    def categorical(self, label: str) -> Categorical:
        """The levels of a categorical variable, or of a factor that makes its own, such as "bins(age)"."""
        variable = self.variable.get(label) or self._derived_levels[label]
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
        return [column for term in self.terms for column in self.columns_of_term(term)]

    def columns_of_term(self, term: Term) -> list[DesignColumn]:
        return [DesignColumn(term, picks) for picks in self._kept_picks(term)]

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

    @property
    def has_units(self) -> np.ndarray:
        """Which design columns are numeric, and so can be standardised. Indicators are not."""
        by_term = [any(isinstance(factor, Linear) for factor in term.factors) for term in self.terms]
        return np.array(by_term, bool)[self.term_of]

    @property
    def compared(self) -> list[str]:
        """The labels of the factors whose levels are compared with a reference."""
        return list(dict.fromkeys(f.label for f in self.factors if isinstance(f, Levels) and not f.full))

    def columns_of(self, variable: str) -> np.ndarray:
        """The positions of the design columns that depend on a variable."""
        involved = np.array([variable in term.variables for term in self.terms], dtype=bool)
        return np.flatnonzero(involved[self.term_of])

    def picks(self, factor: Factor) -> range:
        """The positions of a factor's columns among its names or its levels."""
        if isinstance(factor, Levels):
            return range(0 if factor.full else 1, len(self.categorical(factor.label).levels))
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
        return replace(self, variables=variables, terms=terms, means=np.array(self.means)[keep].tolist())

    def encode(self, table: Table) -> Encoded:
        """The design of any rows. Types come from the encoding, and no row is dropped."""
        from logitkit.data.encoding.encoder import encode

        return encode(self, table)

    def with_outcomes(self, table: Table) -> Table:
        """A table with the target and trials that the formula computes, if it computes any."""
        return with_outcomes(table, self.outcomes, self.outcome_notations)

    def design(self, values: Values, n_rows: int) -> Design:
        """The design of values that have been read, and perhaps changed."""
        from logitkit.data.encoding.builder import DesignBuilder

        return DesignBuilder(self, values, n_rows).design()

    @np.errstate(all="ignore")
    def offset_at(self, values: Values) -> np.ndarray | None:
        return None if self.offset is None else Scope(self, values, fills=False).value(self.offset)

    def derivative(self, values: Values, variable: str, n_rows: int) -> tuple[Design, np.ndarray | None]:
        """The slopes of the design and of the offset by a numeric variable; zero where it is imputed."""
        from logitkit.data.encoding.builder import DerivativeBuilder

        builder = DerivativeBuilder(self, values, n_rows, variable)
        moves_offset = variable in sources(self.offset)
        return builder.design(), builder.finished(self.offset_at(builder.values)) if moves_offset else None

    def _factor_names(self, factor: Factor) -> list[str]:
        if isinstance(factor, Levels):
            return [f"{factor.label}[{level}]" for level in self.categorical(factor.label).level_names]
        return factor.names

    def _kept_picks(self, term: Term) -> Iterator[tuple[int, ...]]:
        slowest_first = nesting(term)
        places = sorted(range(len(term.factors)), key=slowest_first.__getitem__)
        omitted = set(term.omitted)
        for position, picks in enumerate(product(*(self.picks(term.factors[i]) for i in slowest_first))):
            if position not in omitted:
                yield tuple(picks[place] for place in places)


def _accepted(factor: Factor, name: str) -> Any:
    """The types that a factor's variable may have."""
    if type(factor) in (Linear, Levels):
        return () if factor.argument != name else Numeric if type(factor) is Linear else Categorical
    as_it_is = isinstance(factor, Banded) and factor.argument == name
    if as_it_is and factor.bands.groups:  # type: ignore[union-attr]
        return Categorical
    return Numeric if name in numeric_sources(factor.argument) else Variable


def nesting(term: Term) -> list[int]:
    """The positions of a term's factors, from the one that varies slowest along its columns to the fastest.

    The first factor varies fastest, as in R, except that levels vary faster than numeric columns: each run of
    levels is then one array of codes.
    """
    return sorted(range(len(term.factors)), key=lambda i: (isinstance(term.factors[i], Levels), -i))
