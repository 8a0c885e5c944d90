"""A model with one or two variables set free, the others held still, and the rows to draw beside it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from logitkit.data.encoder import build_design
from logitkit.data.reading import read_table
from logitkit.data.table import Table
from logitkit.data.target import class_codes
from logitkit.data.variables import Categorical, Numeric, Variable
from logitkit.engine.designs import Design
from logitkit.errors import DataError, suggestion
from logitkit.plot.inputs import model_of

Values = dict[str, np.ndarray]


class Scene:
    """Variables are held `at` given values, else at their mean or commonest level. An offset is 0."""

    def __init__(self, subject: Any, data: Any, at: Mapping[str, Any] | None) -> None:
        self.model = model_of(subject)
        self.encoding = self.model.encoding
        training = getattr(subject, "training", None)
        self.table: Table | None = training and training.prepared.table
        if data is not None:
            self.table = read_table(data.toarray() if hasattr(data, "toarray") else _as_array(data))

        at = dict(at or {})
        self.offset = float(at.pop(self.encoding.offset, 0.0)) if self.encoding.offset else 0.0
        self.held = {variable.name: _typical(variable) for variable in self.encoding.variables}
        for name, value in at.items():
            variable = self.variable(name)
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

    def rows(self) -> Table:
        if self.table is None:
            raise DataError("This picture needs rows, and the model holds none. Pass the data after it.")
        return self.table

    def outcomes(self, y: Any) -> np.ndarray | None:
        """The rows' class codes: from `y`, else from their target column, if they have one."""
        table, target = self.rows(), self.model.roles.target
        if y is not None:
            table = read_table({target: np.asarray(y)})
            if len(table) != len(self.rows()):
                raise DataError("The data and y differ in length. Give one label for each row.")
        elif target not in table or self.model.roles.trials:
            return None
        return class_codes(table, target, self.model.classes)

    def code(self, label: Any) -> int:
        """The position of a class."""
        if label not in self.model.classes:
            hint = suggestion(label, self.model.classes) or " Pass one of the model's `classes`."
            raise DataError(f"{label!r} is not a class.{hint}")
        return self.model.classes.index(label)

    def design(self, free: Values) -> Design:
        """The design rows at these values of the free variables."""
        n_rows = len(next(iter(free.values())))
        held = {name: value.repeat(n_rows) for name, value in self.held.items() if name not in free}
        return build_design(self.encoding, held | free, n_rows)

    def scores(self, free: Values, slopes: np.ndarray) -> np.ndarray:
        """`design(free)` times `slopes`, building only the columns that change: a grid has many rows."""
        still = np.ones(self.encoding.n_columns, dtype=bool)
        for name in free:
            still[self.encoding.columns_of(name)] = False
        constant = build_design(self.encoding, self.held, 1).multiply(slopes * still) + self.offset
        moving, n_rows = self.encoding.without(np.flatnonzero(still)), len(next(iter(free.values())))
        held = {v.name: self.held[v.name].repeat(n_rows) for v in moving.variables}
        return build_design(moving, held | free, n_rows).multiply(slopes[:, ~still]) + constant


def _as_array(data: Any) -> Any:
    """A list of rows of numbers, as scikit-learn takes it, is a matrix."""
    return np.array(data) if isinstance(data, list) and data and isinstance(data[0], list | tuple) else data


def _typical(variable: Variable) -> np.ndarray:
    if isinstance(variable, Categorical):
        return np.array([np.argmax(variable.frequencies)], dtype=np.int32)
    return np.array([variable.mean])
