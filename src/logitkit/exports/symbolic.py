"""Prediction written once as an expression, which a `Language` records as SQL or as an ONNX graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np

from logitkit.data.variables import MISSING, UNSEEN, Categorical, Numeric
from logitkit.exports.effects import effects, numeric_bases, numeric_inputs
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
    def inputs(self, numerics: list[Numeric], categoricals: list[Categorical]) -> dict[str, Symbol]:
        """By name, each source column's numbers or its levels' codes (see `code_of`)."""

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

    def maximum(self, x: Symbol, floor: float) -> Symbol:
        return self.where(x < floor, floor, x)  # SQL's GREATEST would drop a NULL


def code_of(variable: Categorical, value: object) -> float:
    """The position of the level that Python would match, one past the last if unseen, or NaN if missing."""
    code = variable.code(value)
    return {MISSING: np.nan, UNSEEN: len(variable.levels)}.get(code, code)


def known(variable: Categorical, values: Iterable[Any]) -> Mapping[Any, float]:
    """The codes of those values that do not count as an unseen level."""
    return {value: code_of(variable, value) for value in values if variable.code(value) != UNSEEN}


def spellings(variable: Categorical) -> list[str]:
    """The levels as text, with their accents composed and decomposed."""
    texts = [str(level) for level in variable.levels if level is not None]
    return list(dict.fromkeys([*texts, *(normalize("NFD", text) for text in texts)]))


def trace(predictor: Predictor, xp: Language) -> tuple[Symbol, Symbol]:
    """The predicted class and the probabilities, as expressions in the source columns."""
    encoding = predictor.encoding
    categoricals = [variable for variable in encoding.variables if isinstance(variable, Categorical)]
    columns = xp.inputs(list(numeric_inputs(encoding).values()), categoricals)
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
