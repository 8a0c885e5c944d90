"""Prediction written once as an expression, which a `Language` records as SQL or as an ONNX graph."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.expressions import sources, walk
from logitkit.data.encoding.factors import Banded
from logitkit.data.encoding.scope import Scope
from logitkit.data.encoding.variables import Numeric, Variable
from logitkit.data.table.markers import Markers
from logitkit.exports.codebook import Codebook
from logitkit.exports.effects import Factors, effects, require_by_rows, total
from logitkit.model.predictor import Predictor
from logitkit.model.random_effects import TermEffects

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
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")


class Language(ABC):
    """The part of NumPy that prediction needs. NaN stands for no value, and spreads as it does there."""

    @abstractmethod
    def number(self, variable: Numeric) -> Symbol:
        """A source column's numbers, or its dates as days."""

    @abstractmethod
    def code(self, book: Codebook) -> Symbol:
        """The codes of a source column's levels."""

    @abstractmethod
    def apply(self, operator: str, *operands: Any) -> Symbol:
        """An elementwise operator, by its name in ONNX."""

    @abstractmethod
    def lookup(self, table: Sequence[float] | np.ndarray, codes: Symbol) -> Symbol:
        """An entry of a list, or a row of a (cells, K) table."""

    @abstractmethod
    def digitize(self, x: Symbol, edges: Sequence[float]) -> Symbol:
        """How many of the increasing edges are not above x."""

    @abstractmethod
    def add_up(self, addends: list[Any]) -> Symbol: ...

    @abstractmethod
    def over_classes(self, operator: str, values: Symbol) -> Symbol:
        """The "Sum" or the "Max" of each row."""

    @abstractmethod
    def pad(self, values: Symbol, before: int, after: int) -> Symbol:
        """The same, with so many classes of zeros before and after."""

    @abstractmethod
    def label(self, probabilities: Symbol, predictor: Predictor) -> Symbol:
        """The predicted class."""

    def let(self, name: str, values: Symbol) -> Symbol:
        """Mark values that are used more than once, for a language that would repeat the work."""
        return values

    def index_of(self, x: Symbol, values: Sequence[float]) -> Symbol:
        """The position of x among the values, or one past the last."""
        order = np.argsort(values)
        ordered = np.asarray(values, np.float64)[order]
        below = self.digitize(x, ordered[1:].tolist())
        found = self.where(self.equal(x, self.lookup(ordered, below)), self.lookup(order, below), len(values))
        return self.where(self.isnan(x), np.nan, found)

    def exp(self, x: Symbol) -> Symbol:
        return self.apply("Exp", x)

    def odds(self, log_odds: Symbol) -> Symbol:
        """`exp`, where a result that is merely huge will do for one that overflows."""
        return self.exp(log_odds)

    def log(self, x: Symbol) -> Symbol:
        return self.apply("Log", x)

    def sqrt(self, x: Symbol) -> Symbol:
        return self.apply("Sqrt", x)

    def isnan(self, x: Symbol) -> Symbol:
        return self.apply("IsNaN", x)

    def equal(self, a: Any, b: Any) -> Symbol:
        return self.apply("Equal", a, b)

    def where(self, condition: Symbol, then: Any, otherwise: Any) -> Symbol:
        return self.apply("Where", condition, then, otherwise)

    def without(self, x: Symbol, values: Iterable[float]) -> Symbol:
        """NaN in place of any of these values."""
        matches = [self.equal(x, value) for value in values]
        return self.where(reduce(partial(self.apply, "Or"), matches), np.nan, x) if matches else x

    def maximum(self, x: Symbol, floor: float) -> Symbol:
        return self.where(x < floor, floor, x)  # SQL's GREATEST would drop a NULL


class Reader:
    """A model's source columns as symbols, each read once."""

    def __init__(self, predictor: Predictor, xp: Language) -> None:
        require_by_rows(predictor, "export")
        self.predictor, self.xp, self._markers = predictor, xp, Markers(predictor.na)
        self._read: dict[str, tuple[Variable, Symbol]] = {}
        self.factors = self._factors(predictor.encoding)

    def scores(self) -> Symbol:
        predictor, encoding = self.predictor, self.predictor.encoding
        terms = effects(encoding, predictor.slopes)
        addends = [addend for effect in terms for addend in effect.addends(self.factors, self.xp)]
        if encoding.offset is not None:
            addends.append(self.factors.scope.unfilled().value(encoding.offset))
        return with_intercepts(predictor, addends + self.group_effects + self._gaps(), self.xp)

    def _gaps(self) -> list[Symbol]:
        """Zeros, or NaN for a value that is missing from a branch of `ifelse`, taken or not."""
        encoding, scope = self.predictor.encoding, self.factors.scope
        arguments = [factor.argument for factor in encoding.factors if not isinstance(factor, Banded)]
        parts = (part for expression in (*arguments, encoding.offset or 0.0) for part in walk(expression))
        names = (
            name for part in parts if getattr(part, "function", "") == "ifelse" for name in sources(part)
        )
        return [0.0 * scope.number(name) for name in dict.fromkeys(names)]

    @cached_property
    def group_effects(self) -> list[Symbol]:
        """What each random term adds to the score."""
        random = self.predictor.random_effects
        return [self.xp.let("group", self._group_effect(each)) for each in (random.terms if random else [])]

    def _group_effect(self, each: TermEffects) -> Symbol:
        xp, slopes = self.xp, each.term.slopes
        position = xp.let("position", each.position(self._columns(each.term.groups), xp))
        factors, columns = self._factors(slopes), [1.0] if each.term.intercept else []
        for unit, term in zip(np.eye(slopes.n_columns), slopes.term_of, strict=True):
            columns.append(total(effects(slopes, unit[None])[term].addends(factors, xp)))
        return total([xp.lookup(row, position) * x for row, x in zip(each.table, columns, strict=True)])

    def _factors(self, encoding: Encoding) -> Factors:
        return Factors(Scope(encoding, self._columns(encoding.inputs.values()), self.xp))

    def _columns(self, variables: Iterable[Variable]) -> dict[str, Symbol]:
        return {variable.name: self._column(variable) for variable in variables}

    def _column(self, variable: Variable) -> Symbol:
        xp, name, markers = self.xp, variable.name, self._markers
        if name not in self._read or self._read[name][0] != variable:  # a group may also be a number
            if isinstance(variable, Numeric):
                column = xp.without(xp.number(variable), markers.days if variable.date else markers.numbers)
            else:
                column = xp.code(Codebook(variable, markers))
            self._read[name] = variable, xp.let(name, column)
        return self._read[name][1]


def with_intercepts(predictor: Predictor, addends: list[Any], xp: Language) -> Symbol:
    first = np.zeros(1) if predictor.family.ordered else predictor.intercepts
    return xp.let("score", xp.add_up([first, *addends]))


def predictions(predictor: Predictor, scores: Symbol) -> tuple[Symbol, Symbol]:
    """The predicted class and the probabilities."""
    xp, family = scores.language, predictor.family
    by_class = _normalized_logistics if family.loss.independent else _softmax
    link = _logistic if family.has_event else _cumulative if family.ordered else by_class
    probabilities = xp.let("p", link(predictor, scores, xp))
    return xp.label(probabilities, predictor), probabilities


def _logistic(predictor: Predictor, scores: Symbol, xp: Language) -> Symbol:
    return 1.0 / (1.0 + xp.odds(scores * np.array([1.0, -1.0])))


def _cumulative(predictor: Predictor, scores: Symbol, xp: Language) -> Symbol:
    """The difference of two cumulative probabilities, as a product in which nothing cancels."""
    edges = np.concatenate([[-_FAR], predictor.intercepts, [_FAR]])
    widths: Any
    if len(predictor.slopes) == 1:
        upper, lower, widths = edges[1:] - scores, edges[:-1] - scores, -np.expm1(-np.diff(edges))
    else:  # a score for each threshold; a row whose thresholds cross has no prediction
        upper, lower = edges[1:] - xp.pad(scores, 0, 1), edges[:-1] - xp.pad(scores, 1, 0)
        crossing = xp.let("crossing", xp.over_classes("Max", lower - upper))
        widths = xp.where(crossing > 0.0, np.nan, 1.0 - xp.odds(lower - upper))
    return widths / (1.0 + xp.odds(-upper)) / (1.0 + xp.odds(lower))


def _softmax(predictor: Predictor, scores: Symbol, xp: Language) -> Symbol:
    if len(predictor.slopes) < len(predictor.classes):
        scores = xp.pad(scores, 1, 0)
    odds = xp.let("odds", xp.exp(scores - xp.let("top", xp.over_classes("Max", scores))))
    return odds / xp.let("total", xp.over_classes("Sum", odds))


def _normalized_logistics(predictor: Predictor, scores: Symbol, xp: Language) -> Symbol:
    """The binary models' probabilities, scaled to add up to 1."""
    log_p = xp.let("log_p", -xp.maximum(-scores, 0.0) - xp.log(1.0 + xp.exp(-abs(scores))))
    return _softmax(predictor, log_p, xp)
