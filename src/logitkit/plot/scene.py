"""A model with one or two variables set free, the others held still, and the rows to draw beside it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.expressions import sources
from logitkit.data.encoding.variables import Categorical, Numeric, Variable
from logitkit.data.learning.target import class_codes
from logitkit.data.reading import read_table
from logitkit.data.table.notation import PLAIN
from logitkit.engine.designs import Design
from logitkit.errors import DataError, suggestion
from logitkit.plot import style
from logitkit.plot.inputs import model_of
from logitkit.plot.sample import fitted_on, training_rows

Values = dict[str, np.ndarray]


class Steps(NamedTuple):
    """The values at which to try a variable, with their names if they are levels or 0 and 1."""

    variable: str
    key: str  # under which a scene takes them
    values: np.ndarray
    names: list[str] | None = None
    date: bool = False
    whole: bool = False  # the variable takes only whole numbers


class Scene:
    """Variables are held `at` given values, else at their mean or commonest level.

    An offset is 0, unless `at` or a variable sets it.
    """

    def __init__(self, subject: Any, data: Any, at: Mapping[str, Any] | None) -> None:
        self.model = model_of(subject)
        if not self.model.family.by_rows:
            raise DataError(
                "A row's probability depends on the rest of its matched set, so this picture has none to "
                "draw. See lk.plot.odds_ratios."
            )
        self.encoding = self.model.encoding
        if isinstance(data, list) and data and isinstance(data[0], list | tuple):
            data = np.array(data)
        # A matrix has its columns by position, and a sparse one must not be filled in whole.
        is_matrix = hasattr(data, "tocsc") or (isinstance(data, np.ndarray) and data.ndim == 2)
        self._matrix: Any = data if is_matrix else None
        self._tables = [] if is_matrix or data is None else [read_table(data)]
        if data is None:
            self._tables = [table for training in fitted_on(subject) for table in training_rows(training)]

        at, inputs = dict(at or {}), self.encoding.inputs
        self._has_offset = any(
            name in at or name in self.encoding.variable for name in sources(self.encoding.offset)
        )
        self.held = {name: _typical(variable) for name, variable in inputs.items()}
        for name, value in at.items():
            variable = inputs.get(name) or self.variable(name)
            self.held[variable.name] = read = variable.read(read_table({variable.name: [value]}))
            if not (read >= 0 if isinstance(variable, Categorical) else np.isfinite(read)).all():
                raise DataError(
                    f"{name!r} cannot be held at {value!r}. Give a value that it has in training."
                )

    def variable(self, name: str | int) -> Variable:
        """A variable by its name, or by its position."""
        if isinstance(name, int | np.integer) and 0 <= name < len(self.encoding.variables):
            return self.encoding.variables[name]
        if name not in self.encoding.variable:
            hint = suggestion(name, self.encoding.variable) or " Name a column that it uses."
            raise DataError(f"The model has no variable {name!r}.{hint}")
        return self.encoding.variable[str(name)]

    def plane(self, columns: Sequence[str | int] | None) -> list[Variable]:
        """Two numeric variables: those named, else the only two that there are."""
        numeric = [variable for variable in self.encoding.variables if isinstance(variable, Numeric)]
        chosen: list[Any] = numeric if columns is None else [self.variable(name) for name in columns]
        if len(chosen) != 2 or chosen[0] is chosen[1] or not all(isinstance(v, Numeric) for v in chosen):
            raise DataError(
                f"This picture shows two numeric variables, and the model has {len(numeric)}. "
                "Name two with columns=[...]."
            )
        return chosen

    def observed(self, variable: Variable) -> np.ndarray:
        """A variable's values in the rows."""
        if self._tables:
            return np.concatenate([variable.read(table) for table in self._tables])
        rows, variables = self._matrix, self.encoding.variables
        if rows is None:
            raise DataError("This picture needs rows, and the model holds none. Pass the data after it.")
        if rows.shape[1] != len(variables):
            raise DataError(f"X has {rows.shape[1]} columns. Pass the model's {len(variables)}, in order.")
        position = variables.index(variable)
        column = rows[:, position] if isinstance(rows, np.ndarray) else rows.tocsc()[:, [position]].toarray()
        return variable.read(read_table({variable.name: column.ravel()}))

    def steps(self, name: str, most_levels: int | None) -> Steps:
        """A variable's commonest levels or bands, or the middle 98% of its range in the rows."""
        factors = {factor.label: factor for factor in self.encoding.factors if name in factor.variables}
        made = [factor.categorical() for factor in factors.values() if factor.variables == [name]]
        variable = (made[0] if len(factors) == len(made) == 1 else None) or self.encoding.variable[name]
        if isinstance(variable, Categorical):
            codes = style.largest(np.array(variable.frequencies), most_levels or len(variable.levels))
            names = variable.level_names
            return Steps(name, variable.name, np.array(codes, np.int32), [names[code] for code in codes])
        values = self.observed(variable).astype(np.float64)
        values = values[np.isfinite(values)]
        if not values.size:
            raise DataError(f"The data has no value of {name!r}. Pass rows that show its range.")
        ends = np.array([values.min(), values.max()])
        if ends.tolist() == [0, 1] and np.isin(values, ends).all():
            return Steps(name, name, ends, ["0", "1"])
        # A few outliers would squeeze the rest into a corner. Two rows are a range asked for.
        middle = np.quantile(values, [0.01, 0.99]) if len(values) > 2 else ends
        low, high = middle if middle[0] < middle[1] else ends
        if whole := not (values % 1).any():
            low, high = np.floor(low), np.ceil(high)
        return Steps(name, name, np.linspace(low, high, 50), date=variable.date, whole=whole)

    def outcomes(self, y: Any) -> np.ndarray | None:
        """The rows' class codes: from `y`, else from their target column, if they have one."""
        target = self.model.roles.target
        tables = self._tables if y is None else [read_table({target: np.asarray(y)})]
        if y is None:
            with suppress(DataError):  # the rows may lack what a computed target is made of
                tables = [self.encoding.with_outcomes(table) for table in tables]
        if not tables or target not in tables[0] or (y is None and self.model.roles.trials):
            return None
        notation = self.model.roles.notations.get(target, PLAIN)
        return np.concatenate([class_codes(table, target, self.model.classes, notation) for table in tables])

    def design(self, free: Values) -> Design:
        """The design rows at these values of the free variables."""
        return self._design(self.encoding, free)

    def offset(self, free: Values) -> np.ndarray:
        offset = self.encoding.offset_at(self.held | free) if self._has_offset else None
        return np.zeros(_n_rows(free)) + (0.0 if offset is None else offset)

    def scores(self, free: Values, slopes: np.ndarray) -> np.ndarray:
        """`design(free)` times `slopes`, building only the columns that change: a grid has many rows."""
        encoding = self.encoding
        moves = [
            any(key in (f.label, *f.variables) for f in term.factors for key in free)
            for term in encoding.terms
        ]
        still = ~np.array(moves, dtype=bool)[encoding.term_of]
        constant = encoding.design(self.held, 1).multiply(slopes * still) + self.offset(free)
        if still.all():
            return constant
        return (
            self._design(encoding.without(np.flatnonzero(still)), free).multiply(slopes[:, ~still]) + constant
        )

    def _design(self, encoding: Encoding, free: Values) -> Design:
        held = {name: self.held[name].repeat(_n_rows(free)) for name in encoding.inputs}
        return encoding.design(held | free, _n_rows(free))


def _n_rows(free: Values) -> int:
    return max(map(len, free.values()), default=1)


def _typical(variable: Variable) -> np.ndarray:
    if isinstance(variable, Categorical):
        return np.array([np.argmax(variable.frequencies)], dtype=np.int32)
    return np.array([variable.mean])
