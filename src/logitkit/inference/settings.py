"""The variables and values that a question names: checked, and turned into numbers and codes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from itertools import product
from math import isfinite, prod
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from logitkit.data.encoding.builder import DesignBuilder
from logitkit.data.encoding.factors import Factor, Levels
from logitkit.data.encoding.variables import Categorical, Numeric, Variable
from logitkit.data.messages import listing, quoted
from logitkit.data.table.cells import tidy, to_days
from logitkit.errors import DataError, suggestion
from logitkit.inference.curves import shown
from logitkit.inference.result import texts

if TYPE_CHECKING:
    from logitkit.data.table import Table
    from logitkit.engine.arrays import Indices
    from logitkit.model.predictor import Predictor

# By variable, or by the label of a factor with levels of its own: a number or a code.
Setting = dict[str, Any]
Group = tuple[tuple[Any, Any], ...]  # for each variable of `by`: what it sorts by, and its value

_MOST_SETTINGS = 10_000
_MOST_GROUPS = 1_000
_FIGURES = ("class", "term", "contrast", "estimate", "se", "z", "df", "p", "lower", "upper")


class Change(NamedTuple):
    """From one value of a variable to another."""

    name: str
    before: Any
    after: Any
    term: str  # as `margins` names it
    contrast: str


class Settable:
    """What can be set in a model: its variables, those of its offset and random slopes, and its bands."""

    def __init__(self, model: Predictor) -> None:
        encodings = [model.encoding, *getattr(model.random_effects, "encodings", ())]
        self.factors: list[Factor] = [factor for each in encodings for factor in each.factors]
        variables = {name: variable for each in encodings for name, variable in each.variable.items()}
        self.encoding = replace(model.encoding, variables=list(variables.values()))
        self.derived = {factor.label: factor for factor in model.encoding.factors if factor.categorical()}

    def variable(self, name: Any) -> Variable:
        if name in self.derived:
            return self.encoding.categorical(name)
        if name not in self.encoding.inputs:
            known = [*self.encoding.inputs, *self.derived]
            raise DataError(f"{name!r} is not a variable of the model.{suggestion(str(name), known)}")
        return self.encoding.inputs[name]

    def value(self, name: str, given: Any) -> Any:
        """The code of a level, or a number."""
        variable = self.variable(name)
        if isinstance(variable, Categorical):
            names = variable.level_names
            code = names.index(given) if isinstance(given, str) and given in names else variable.code(given)
            if code < 0:
                raise DataError(f"{name} has no level {quoted(given)}. Choose among {listing(names)}.")
            return np.int32(code)
        number: Any = given
        if variable.date and isinstance(given, date | np.datetime64 | str):
            number = to_days(str(given), bool(variable.notation.day_first))
        elif isinstance(given, str):
            number = variable.notation.number(given)
        if not isinstance(number, Real | np.bool_) or not isfinite(number):
            raise DataError(f"{name} takes {'dates' if variable.date else 'numbers'}, not {given!r}.")
        return float(number)

    def label(self, name: str, value: Any) -> Any:
        """The reverse."""
        variable = self.variable(name)
        if isinstance(variable, Categorical):
            return variable.level_names[value] if variable.levels[value] is None else variable.levels[value]
        if value != value:
            return "missing"
        return np.datetime64(round(value * 86_400), "s") if variable.date else tidy(value)

    def grid(self, at: Mapping[str, Any] | None) -> list[Setting]:
        """Every combination of the values. The last variable varies fastest."""
        if not isinstance(at, Mapping | None):
            raise DataError(f"at must map variables to values, as in {{'age': [30, 60]}}, not {at!r}.")
        given = {name: several(values) for name, values in (at or {}).items()}
        if not 0 < prod(map(len, given.values())) <= _MOST_SETTINGS:
            raise DataError(f"at must give between 1 and {_MOST_SETTINGS:,} combinations of values.")
        choices = [[self.value(name, value) for value in values] for name, values in given.items()]
        return [dict(zip(given, values, strict=True)) for values in product(*choices)]

    def changes(self, name: str, values: Sequence[Any]) -> list[Change]:
        """From the first of some numbers or codes to each of the others."""
        variable = self.variable(name)
        if isinstance(variable, Numeric):
            words = shown(self.encoding, name, *values)
        else:
            names = variable.level_names
            words = [names[code] for code in values]
        terms = [name if isinstance(variable, Numeric) else f"{name}[{word}]" for word in words]
        return [
            Change(name, values[0], values[i], terms[i], f"{words[i]} vs {words[0]}")
            for i in range(1, len(values))
        ]

    def level_changes(self, name: str) -> list[Change]:
        """From the reference to each level, but for one whose own column was left out as redundant."""
        encoding, omitted = self.encoding, set[int]()
        for term in encoding.terms:
            if term.omitted and term.label == name and isinstance(term.factors[0], Levels):
                omitted |= {encoding.picks(term.factors[0])[position] for position in term.omitted}
        others = (code for code in range(1, len(encoding.categorical(name).levels)) if code not in omitted)
        return self.changes(name, list(map(np.int32, [0, *others])))

    def groups(
        self, by: Sequence[str], values: Mapping[str, np.ndarray], table: Table
    ) -> dict[Group, Indices | None]:
        """The positions of the rows that have each combination of values; None stands for all rows."""
        if not by:
            return {(): None}
        keys, codes = [], np.zeros(len(table), np.int64)
        for name in by:
            own, places = self._distinct(name, values, table)
            codes = np.unique(codes * len(own) + places, return_inverse=True)[1]
            keys.append((own, places))
        if codes.max() >= _MOST_GROUPS:
            raise DataError(
                f"by makes over {_MOST_GROUPS:,} groups of {listing(list(by))}. For a numeric variable, "
                "give some of its values with at."
            )
        parts = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
        return {tuple(own[places[rows[0]]] for own, places in keys): rows for rows in parts}

    def columns(
        self, by: Sequence[str], groups: Sequence[tuple[Any, ...]], grid: Sequence[Setting]
    ) -> dict[str, np.ndarray]:
        """The columns of `by` and of `at`, for each setting and within it each group."""
        if both := [name for name in by if name in grid[0]]:
            raise DataError(f"{both[0]} is in both by and at. Give it to one of them.")
        columns = {name: [group[i] for _ in grid for group in groups] for i, name in enumerate(by)}
        columns |= {name: [self.label(name, each[name]) for each in grid for _ in groups] for name in grid[0]}
        arrays = {
            name: texts(own) if str in map(type, own) else np.array(own) for name, own in columns.items()
        }
        return {f"{name}_value" if name in _FIGURES else name: own for name, own in arrays.items()}

    def _distinct(
        self, name: str, values: Mapping[str, np.ndarray], table: Table
    ) -> tuple[list[Any], Indices]:
        if name not in values and name not in self.derived and name in table.columns:  # such as the strata
            labels = table.labels(name)
            return [((isinstance(level, str), level), level) for level in labels.levels], labels.codes
        self.variable(name)  # which refuses an unknown name
        builder = DesignBuilder(self.encoding, values, len(table))
        column = builder.codes(self.derived[name]) if name in self.derived else values[name]
        found, places = np.unique(column, return_inverse=True)
        distinct = found[: _MOST_GROUPS + 1].tolist()
        keys = [(value if value == value else np.inf, self.label(name, value)) for value in distinct]
        return keys, np.minimum(places, _MOST_GROUPS)


def several(values: Any) -> list[Any]:
    """One value or name, or any collection of them, as a list."""
    if values is None:
        return []
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
