"""Evaluate expressions and factors on one set of rows, in any namespace."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.data.encoding.expressions import Expression, is_truth
from logitkit.data.encoding.functions import ARRAYS
from logitkit.data.encoding.variables import MISSING, Categorical, Matcher, Numeric, new_labels
from logitkit.data.table import Table
from logitkit.data.table.cells import Label
from logitkit.data.table.columns import Labels
from logitkit.data.table.notation import PLAIN, Notation

if TYPE_CHECKING:
    from logitkit.data.encoding.encoding import Encoding


class Scope:
    """`values` holds each source column's numbers or codes, as arrays, floats or symbols of `xp`.

    NaN is a missing value. A code is a level's position, or one past the last for an unseen level. A value
    under the label of a factor that has codes, such as "bins(age)", takes the place of those.
    """

    def __init__(self, encoding: Encoding, values: Mapping[str, Any], xp: Any = ARRAYS, fills: bool = True):
        self.encoding, self.values, self.xp, self.fills = encoding, values, xp, fills
        self._shared: dict[Expression, Any] = {}

    def value(self, expression: Expression) -> Any:
        if isinstance(expression, str):
            return self.number(expression)
        return expression if isinstance(expression, float) else expression.value(self)

    def shared(self, expression: Expression) -> Any:
        """A value that will be used more than once, which SQL would otherwise spell out each time."""
        if isinstance(expression, str | float):
            return self.value(expression)
        if expression not in self._shared:
            value = self.value(expression)
            self._shared[expression] = value if type(value) is float else self.xp.let("t", value)
        return self._shared[expression]

    def basis(self, factor: Any) -> list[Any]:
        """The columns of a `Linear` or `Missing` factor."""
        return factor.columns(self)

    def codes(self, factor: Any) -> Any:
        """The codes of a factor that has levels or bands."""
        return self.values[factor.label] if factor.label in self.values else factor.codes(self)

    def unfilled(self) -> Scope:
        """The same rows with their missing values left in."""
        return Scope(self.encoding, self.values, self.xp, fills=False)

    def number(self, name: str) -> Any:
        x, fill = self.values[name], getattr(self.encoding.variable.get(name), "fill", None)
        if isinstance(x, np.ndarray) and x.dtype == np.float32:
            x = x.astype(np.float64)
        return self.xp.where(self.xp.isnan(x), fill, x) if fill is not None and self.fills else x

    def among(self, name: str, values: Sequence[Label]) -> Any:
        variable = self.encoding.variable.get(name)
        if isinstance(variable, Categorical):
            wanted = set(map(variable.code, values))
            table = [float(code in wanted) for code in range(len(variable.levels) + 1)]
            return self.xp.lookup(table, self.values[name])
        places = self.xp.index_of(self.number(name), [float(value) for value in values])
        return self.xp.lookup([1.0] * len(values) + [0.0], places)


class _TableScope(Scope):
    """The columns of a table in their notations, since no variable describes those of an outcome."""

    def __init__(self, table: Table, notations: Mapping[str, Notation]) -> None:
        self.table, self.notations, self.xp, self._shared = table, notations, ARRAYS, {}

    def number(self, name: str) -> np.ndarray:
        values = Numeric(name, 0.0, notation=self.notations.get(name, PLAIN)).read(self.table)
        self.table.require_finite(self.table.find(name), values)
        return values.astype(np.float64, copy=False)

    def among(self, name: str, values: Sequence[Label]) -> np.ndarray:
        labels = new_labels(
            self.table, self.table.find(name), self.notations.get(name, PLAIN), Matcher(values)
        )
        places = map(Matcher(values).find, labels.levels)
        return labels.lookup((np.nan if at == MISSING else at >= 0 for at in places), np.nan, np.float64)


@np.errstate(all="ignore")
def with_outcomes(
    table: Table, outcomes: Mapping[str, Expression], notations: Mapping[str, Notation]
) -> Table:
    """A table with these computed columns, unless it has them already."""
    columns = {}
    for name, expression in outcomes.items():
        if name not in table:
            values = columns[name] = _TableScope(table, notations).value(expression)
            if is_truth(expression):
                columns[name] = Labels(np.nan_to_num(values, nan=-1).astype(np.int32), [False, True])
    return table.with_columns(columns) if columns else table
