"""Expressions of columns and numbers, as trees of plain data. Nothing in one is ever run as code."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from math import isfinite, sqrt
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from logitkit.data.encoding.functions import FLOATS, FUNCTIONS, TRUTHS
from logitkit.data.encoding.passes import Batch, Learning, Pass, together, weighted_sum
from logitkit.data.limits import MAX_EXPONENT
from logitkit.data.table.cells import Label, tidy
from logitkit.errors import DataError

if TYPE_CHECKING:
    from logitkit.data.encoding.scope import Scope

# How tightly operators bind, as in R.
PRECEDENCE = {"|": 2, "&": 3, "!": 4, "+": 6, "-": 6, "*": 7, "/": 7, "%in%": 8, "negative": 10, "**": 11}
PRECEDENCE |= dict.fromkeys(["<", "<=", ">", ">=", "==", "!="], 5)


class _Node(Struct, frozen=True, tag=str.lower, forbid_unknown_fields=True, omit_defaults=True):
    arguments: tuple[Expression, ...]

    def learn(self) -> Learning[Any]:
        """The same, with its state taken from the training rows. Its arguments have theirs already."""
        yield from ()
        return self


class Call(_Node, frozen=True, kw_only=True):
    """One of `FUNCTIONS`."""

    function: str

    def __post_init__(self) -> None:
        if self.function not in FUNCTIONS or FUNCTIONS[self.function][0] != len(self.arguments):
            raise ValueError(f"there is no function {self.function!r} of {len(self.arguments)} arguments")
        power = self.arguments[-1]
        if self.function == "**" and not (isinstance(power, float) and 0 < abs(power) <= MAX_EXPONENT):
            raise ValueError(f"an exponent must lie between -{MAX_EXPONENT} and {MAX_EXPONENT}, and not be 0")

    def value(self, scope: Scope) -> Any:
        # Plain arithmetic uses each argument once; the rest also test theirs.
        evaluate = scope.value if self.function in ("+", "-", "*", "negative") else scope.shared
        values = [evaluate(argument) for argument in self.arguments]
        xp = FLOATS if all(type(value) is float for value in values) else scope.xp
        return FUNCTIONS[self.function][1](xp, *values)

    def written(self) -> tuple[str, str]:
        """Its outermost operator, if any, and its text."""
        name, first = self.function, self.arguments[0]
        if name == "!" and isinstance(first, _Node) and (inner := first.written())[0] == "==":
            return "!=", " != ".join(inner[1].rsplit(" == ", 1))
        if name not in PRECEDENCE:
            return "", f"{name}({', '.join(map(text, self.arguments))})"
        rank = PRECEDENCE[name]
        if len(self.arguments) == 1:
            return name, ("!" if name == "!" else "-") + _operand(first, PRECEDENCE["negative"])
        if name == "**":
            return name, f"{_operand(first, rank + 1)}**{text(self.arguments[1])}"
        return name, f"{_operand(first, rank)} {name} {_operand(self.arguments[1], rank + 1)}"


class Among(_Node, frozen=True):
    """Whether a column, of levels or of numbers, has one of these values."""

    values: tuple[Label, ...]

    def __post_init__(self) -> None:
        if [*map(type, self.arguments)] != [str] or not self.values:
            raise ValueError("only a column can be compared with a list of values or with text")
        if any(isinstance(value, float) and not isfinite(value) for value in self.values):
            raise ValueError("a constant must be finite")

    def value(self, scope: Scope) -> Any:
        return scope.among(str(self.arguments[0]), self.values)

    def written(self) -> tuple[str, str]:
        values = [f'"{value}"' if isinstance(value, str) else str(value) for value in self.values]
        if len(values) == 1:
            return "==", f"{self.arguments[0]} == {values[0]}"
        return "%in%", f"{self.arguments[0]} %in% c({', '.join(values)})"


class Scaled(_Node, frozen=True):
    """R's `scale`: less the training mean, and divided by the standard deviation. None leaves a step out."""

    mean: float | None
    sd: float | None

    def __post_init__(self) -> None:
        if len(self.arguments) != 1 or self.sd == 0:
            raise ValueError("scale needs one argument that varies")

    def value(self, scope: Scope) -> Any:
        return (scope.value(self.arguments[0]) - (self.mean or 0.0)) / (self.sd or 1.0)

    def written(self) -> tuple[str, str]:
        options = ", center=False" if self.mean is None else ""
        return "", f"{'center' if self.sd is None else 'scale'}({text(self.arguments[0])}{options})"

    def learn(self) -> Learning[Scaled]:
        mean, sd = self.mean, self.sd
        if mean is not None:
            n_rows, total, _ = yield Pass(partial(_moments, self.arguments[0], 0.0))
            mean = float(total / (n_rows or 1))
        if sd is not None:
            n_rows, total, squares = yield Pass(partial(_moments, self.arguments[0], mean or 0.0))
            if mean is not None:  # take out the rounding error of the mean
                squares = float(squares) - float(total) * float(total) / float(n_rows or 1)
            sd = sqrt(max(squares, 0.0) / (n_rows - 1 if n_rows > 1 else n_rows or 1))
            if not 1e-14 * abs(mean or 0.0) < sd < np.inf:
                raise DataError(f"{text(self)} needs values that vary, and are finite. Leave it out.")
        return replace(self, mean=mean, sd=sd)


Expression = str | float | Call | Among | Scaled  # text is a column's name


def call(function: str, *arguments: Expression) -> Call:
    return Call(arguments, function=function)


def walk(expression: Expression) -> Iterator[Expression]:
    """An expression and all its parts."""
    yield expression
    for argument in getattr(expression, "arguments", ()):
        yield from walk(argument)


def sources(expression: Expression | None) -> list[str]:
    """The columns that an expression reads."""
    if isinstance(expression, str) or expression is None:
        return [] if expression is None else [expression]
    return list(dict.fromkeys(part for part in walk(expression) if isinstance(part, str)))


def numeric_sources(expression: Expression) -> list[str]:
    """Those that it needs as numbers."""
    if isinstance(expression, str | Among):
        return [expression] if isinstance(expression, str) else []
    return [name for argument in getattr(expression, "arguments", ()) for name in numeric_sources(argument)]


def is_truth(expression: Expression) -> bool:
    return isinstance(expression, Among) or (isinstance(expression, Call) and expression.function in TRUTHS)


def text(expression: Expression) -> str:
    """An expression as a formula writes it."""
    return _operand(expression, 0)


def as_term(expression: Expression) -> str:
    """The same, within I() unless it is a function's call."""
    is_call = isinstance(expression, _Node) and not expression.written()[0]
    return text(expression) if is_call else f"I({text(expression)})"


def learn(expression: Expression) -> Learning[Expression]:
    """An expression with the state of all its parts taken from the training rows."""
    if not isinstance(expression, _Node):
        return expression
    arguments = yield from together(map(learn, expression.arguments))
    return (yield from replace(expression, arguments=tuple(arguments)).learn())


def _operand(expression: Expression, least_rank: int) -> str:
    if not isinstance(expression, _Node):
        return expression if isinstance(expression, str) else str(tidy(expression))
    operator, written = expression.written()
    return f"({written})" if operator and PRECEDENCE[operator] < least_rank else written


def _moments(expression: Expression, center: float, batch: Batch) -> np.ndarray:
    values, copies = batch.known(expression, batch.copies)
    return np.array([weighted_sum((values - center) ** power, copies) for power in range(3)])
