"""Prediction written once as an expression, which a `Language` records as SQL or as an ONNX graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any
from unicodedata import normalize

import numpy as np

from logitkit.data.encoding.variables import MISSING, UNSEEN, Categorical, Numeric
from logitkit.exports.effects import Markers, effects, numeric_bases, numeric_inputs
from logitkit.model.predictor import Predictor

_FAR = 1e300  # stands in for an ordinal model's infinite outer thresholds


def _operator(name: str, reflected: bool = False) -> Callable[..., Symbol]:
    def method(self: Symbol, *other: Any) -> Symbol:
        return self.language.apply(name, *((*other, self) if reflected else (self, *other)))

    return method


@dataclass(frozen=True, eq=False)
class Symbol:
    """For each row, one number or one for each class. The two broadcast, also with floats and 1-D arrays."""

    language: Language
    node: Any

    __array_ufunc__ = None  # an array on the left leaves the operator to this class
    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __pow__, __neg__, __abs__ = _operator("Pow"), _operator("Neg"), _operator("Abs")
    __gt__, __ge__, __lt__ = _operator("Greater"), _operator("GreaterOrEqual"), _operator("Less")


class Language(ABC):
    """The part of NumPy that prediction needs. NaN stands for no value, and spreads as it does there."""

    @abstractmethod
    def inputs(self, numerics: list[Numeric], categoricals: list[Codebook]) -> dict[str, Symbol]:
        """By name, each source column's numbers or its levels' codes."""

    @abstractmethod
    def apply(self, operator: str, *operands: Any) -> Symbol:
        """An elementwise operator, by its name in ONNX."""

    @abstractmethod
    def take(self, table: np.ndarray, cell: Symbol, axis: int) -> Symbol:
        """A row of a (cells, K) table."""

    @abstractmethod
    def add_up(self, addends: list[Any]) -> Symbol: ...

    @abstractmethod
    def over_classes(self, operator: str, values: Symbol) -> Symbol:
        """The "Sum" or the "Max" of each row."""

    @abstractmethod
    def after_zero(self, values: Symbol) -> Symbol:
        """The same, with a class of zeros put first."""

    @abstractmethod
    def label(self, probabilities: Symbol, predictor: Predictor) -> Symbol:
        """The predicted class."""

    def let(self, name: str, values: Symbol) -> Symbol:
        """Mark values that are used more than once, for a language that would repeat the work."""
        return values

    def exp(self, x: Symbol) -> Symbol:
        return self.apply("Exp", x)

    def log(self, x: Symbol) -> Symbol:
        return self.apply("Log", x)

    def sqrt(self, x: Symbol) -> Symbol:
        return self.apply("Sqrt", x)

    def isnan(self, x: Symbol) -> Symbol:
        return self.apply("IsNaN", x)

    def where(self, condition: Symbol, then: Any, otherwise: Any) -> Symbol:
        return self.apply("Where", condition, then, otherwise)

    def without(self, x: Symbol, values: Iterable[float]) -> Symbol:
        """NaN in place of any of these values."""
        matches = [self.apply("Equal", x, value) for value in values]
        return self.where(reduce(partial(self.apply, "Or"), matches), np.nan, x) if matches else x

    def maximum(self, x: Symbol, floor: float) -> Symbol:
        return self.where(x < floor, floor, x)  # SQL's GREATEST would drop a NULL


class Codebook:
    """The codes that Python gives to the values of a categorical column, for a language to copy."""

    def __init__(self, variable: Categorical, markers: Markers) -> None:
        self.variable, self.name, self.markers = variable, variable.name, markers
        self.unseen = len(variable.levels)
        texts = [str(level) for level in variable.levels if level is not None]
        self.spellings = ["", *texts, *(normalize("NFD", text) for text in texts), *markers.texts]

    def code(self, value: object) -> float:
        """The position of the value's level, one past the last if it is unseen, or NaN if it is missing."""
        code = self.variable.code(None if value in self.markers else value)
        return {MISSING: np.nan, UNSEEN: self.unseen}.get(code, code)

    def known(self, values: Iterable[Any]) -> dict[Any, float]:
        """The codes of those values that do not count as an unseen level."""
        return {value: code for value in values if (code := self.code(value)) != self.unseen}


def trace(predictor: Predictor, xp: Language) -> tuple[Symbol, Symbol]:
    """The predicted class and the probabilities, as expressions in the source columns."""
    encoding, markers = predictor.encoding, Markers(predictor.na)
    numerics = list(numeric_inputs(encoding).values())
    columns = xp.inputs(
        numerics, [Codebook(v, markers) for v in encoding.variables if isinstance(v, Categorical)]
    )
    for variable in numerics:
        columns[variable.name] = xp.without(
            columns[variable.name], markers.days if variable.date else markers.numbers
        )
    bases = numeric_bases(encoding, columns, xp)

    addends: list[Any] = [np.zeros(1) if predictor.kind == "ordinal" else predictor.intercepts]
    addends += [addend for effect in effects(predictor) for addend in effect.addends(bases, columns, xp)]
    if encoding.offset is not None:
        addends.append(columns[encoding.offset])
    probabilities = xp.let("p", _link(predictor, xp.let("score", xp.add_up(addends)), xp))
    return xp.label(probabilities, predictor), probabilities


def _link(predictor: Predictor, scores: Symbol, xp: Language) -> Symbol:
    if predictor.kind == "binary":
        return 1.0 / (1.0 + xp.exp(scores * np.array([1.0, -1.0])))
    if predictor.kind == "ordinal":  # as a product, in which nothing cancels
        edges = np.concatenate([[-_FAR], predictor.intercepts, [_FAR]])
        widths = -np.expm1(-np.diff(edges))
        return widths / (1.0 + xp.exp(scores - edges[1:])) / (1.0 + xp.exp(edges[:-1] - scores))
    if predictor.kind == "ovr":  # the binary models' probabilities, scaled to add up to 1
        scores = xp.let("log_p", -xp.maximum(-scores, 0.0) - xp.log(1.0 + xp.exp(-abs(scores))))
    elif len(predictor.slopes) < len(predictor.classes):
        scores = xp.after_zero(scores)
    odds = xp.let("odds", xp.exp(scores - xp.let("top", xp.over_classes("Max", scores))))
    return odds / xp.let("total", xp.over_classes("Sum", odds))
