"""Prediction recorded as SQL. A symbol holds the text of one expression, or of one for each class."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf, nextafter
from typing import Any

import numpy as np

from logitkit.data.encoding.variables import Numeric
from logitkit.exports.codebook import Codebook
from logitkit.exports.sql.columns import SourceColumns
from logitkit.exports.sql.dialects import Dialect
from logitkit.exports.sql.steps import Steps
from logitkit.exports.sql.syntax import call_on_all, case, choose, infix, total, written
from logitkit.exports.symbolic import Language, Symbol
from logitkit.model.predictor import Label, Predictor

# PostgreSQL stops with an error where EXP, or a quotient of its results, overflows or underflows.
_EXP_LIMIT = 300.0
_INFIX = {"Add": "+", "Sub": "-", "Mul": "*", "Or": "OR", "Equal": "="}
_INFIX |= {"Greater": ">", "GreaterOrEqual": ">=", "Less": "<", "LessOrEqual": "<="}
_OPERATORS: dict[str, Callable[..., str]] = {
    **{name: partial(lambda sign, a, b: infix(a, sign, b), sign) for name, sign in _INFIX.items()},
    "Pow": "POWER({}, {})".format,
    "Neg": "(-({}))".format,
    "Abs": "ABS({})".format,
    "Log": "LN({})".format,
    "Sqrt": "SQRT({})".format,
    "Floor": "FLOOR({})".format,
    "IsNaN": lambda x: infix(x, "IS", None),
    "Where": choose,
}


class Sql(Language):
    def __init__(self, dialect: Dialect, steps: Steps) -> None:
        self.dialect, self.steps, self._columns = dialect, steps, SourceColumns(dialect, steps)

    def number(self, variable: Numeric) -> Symbol:
        return Symbol(self, [self._columns.number(variable)])

    def code(self, book: Codebook) -> Symbol:
        text = self._columns.text(book.name)
        if book.variable.banded:
            edges, codes = book.by_interval
            number = self.steps.let(book.name, self._columns.level_number(book, text))
            by_number = case("", self._intervals(number, edges, codes), book.unseen)
        elif book.by_number:
            by_number = case(self._columns.level_number(book, text), book.by_number.items(), book.unseen)
        else:
            by_number = written(book.unseen)
        return Symbol(self, [self._columns.level_code(book, text, by_number)])

    def _each(self, function: Callable[..., str], *operands: Any) -> Symbol:
        lists = [v.node if isinstance(v, Symbol) else [*map(written, np.ravel(v).tolist())] for v in operands]
        width = max(map(len, lists))
        return Symbol(self, [function(*(nodes[k % len(nodes)] for nodes in lists)) for k in range(width)])

    def _double(self, value: str) -> str:
        return f"CAST({value} AS {self.dialect.double})"

    def apply(self, operator: str, *operands: Any) -> Symbol:
        if operator == "Div":  # whole numbers would be divided as such
            return self._each(lambda a, b: infix(self._double(a), "/", b), *operands)
        return self._each(_OPERATORS[operator], *operands)

    def exp(self, x: Symbol) -> Symbol:
        return self._each("EXP({})".format, self.maximum(x, -_EXP_LIMIT))

    def odds(self, log_odds: Symbol) -> Symbol:
        bounded = self.where(log_odds > _EXP_LIMIT, _EXP_LIMIT, self.maximum(log_odds, -_EXP_LIMIT))
        return self._each("EXP({})".format, bounded)

    def lookup(self, table: Sequence[float] | np.ndarray, codes: Symbol) -> Symbol:
        by_class = np.reshape(table, (len(table), -1)).T.tolist()
        return Symbol(self, [self._double(case(codes.node[0], enumerate(column))) for column in by_class])

    def digitize(self, x: Symbol, edges: Sequence[float]) -> Symbol:
        return Symbol(self, [case("", self._intervals(x.node[0], edges, range(len(edges) + 1)))])

    @staticmethod
    def _intervals(x: str, edges: Sequence[float], results: Sequence[float]) -> list[tuple[str, float]]:
        """An edge just above 30 is written as <= 30, so that it does not hang on a seventeenth digit."""
        conditions = []
        for edge in edges:
            below = nextafter(edge, -inf)
            is_closed = len(repr(below)) < len(repr(edge))
            conditions.append(infix(x, "<=", below) if is_closed else infix(x, "<", edge))
        return list(zip([*conditions, infix(x, "IS", "NOT NULL")], results, strict=True))

    def index_of(self, x: Symbol, values: Sequence[float]) -> Symbol:
        places = [(value, place) for place, value in enumerate(values)]
        return self.where(self.isnan(x), np.nan, Symbol(self, [case(x.node[0], places, len(values))]))

    def add_up(self, addends: list[Any]) -> Symbol:
        return self._each(lambda first, *others: total([self._double(first), *others]), *addends)

    def over_classes(self, operator: str, values: Symbol) -> Symbol:
        join = total if operator == "Sum" else partial(call_on_all, self.dialect.greatest)
        return Symbol(self, [join(values.node)])

    def pad(self, values: Symbol, before: int, after: int) -> Symbol:
        return Symbol(self, ["0"] * before + values.node + ["0"] * after)

    def let(self, name: str, values: Symbol) -> Symbol:
        return self._each(partial(self.steps.let, name), values)

    def label(self, probabilities: Symbol, predictor: Predictor) -> Symbol:
        labels, p = [self._literal(label) for label in predictor.classes], probabilities.node
        if len(p) > 2:
            return Symbol(self, [case(call_on_all(self.dialect.greatest, p), zip(p, labels, strict=True))])
        cut = 0.5 if predictor.threshold is None else predictor.threshold
        return Symbol(
            self, [case("", zip([infix(p[1], "<=", cut), infix(p[1], ">", cut)], labels, strict=True))]
        )

    def _literal(self, label: Label) -> str:
        if isinstance(label, str | bool):
            return self.dialect.literal(label)
        return str(label) if isinstance(label, int) else written(label)
