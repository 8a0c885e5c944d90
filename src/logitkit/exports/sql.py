"""A model as one SELECT. Names and levels enter it only as SQLGlot's identifiers and literals."""

import csv
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
import sqlglot
from sqlglot import exp

from logitkit.data.encoding.variables import Numeric
from logitkit.data.table.cells import MARKERS, to_number
from logitkit.errors import DataError
from logitkit.exports.dialects import Dialect, find_dialect
from logitkit.exports.symbolic import Codebook, Language, Symbol, trace
from logitkit.model.predictor import Predictor

Node = Any  # an SQLGlot expression

_SOURCE = "source"
# PostgreSQL stops with an error where EXP, or a quotient of its results, overflows or underflows.
_EXP_LIMIT = 300.0
_RUN = 50  # longer sums and argument lists are nested, for SQLite's limits


def to_sql(
    predictor: Predictor, table: str = "data", dialect: str = "postgres", keep: Sequence[str] = ()
) -> str:
    """A query that gives the `keep` columns, `prediction` and `p_<class>` for each row of `table`."""
    rules = find_dialect(dialect)
    keep = [keep] if isinstance(keep, str) else list(keep)
    names = [*keep, "prediction", *(f"p_{label}" for label in predictor.classes)]
    rules.check_names(names, read=False)

    # With many classes, copying each step into the next would multiply the work by their number squared.
    query = _Query(rules, _table(table, rules), keep, rules.fence if len(predictor.classes) > 2 else "")
    label, probabilities = trace(predictor, query)
    values = [*query.kept, *label.node, *probabilities.node]
    return query.select(exp.Alias(this=v, alias=_name(name)) for v, name in zip(values, names, strict=True))


def _table(table: str, rules: Dialect) -> Node:
    """`table`, `schema.table` or `catalog.schema.table`. Double quotes go around a part with a dot."""
    if not isinstance(table, str):
        raise DataError(f"Give the name of the table that the query will read, not a {type(table).__name__}.")
    parts = next(csv.reader([table], delimiter=".")) if "." in table else [table]
    if len(parts) > 3 or not all(parts):
        raise DataError(f"{table!r} is no table or schema.table. Put double quotes around a name with dots.")
    for part in parts:
        rules.check(part, rules.bad_name)
    return exp.Table(**dict(zip(["this", "db", "catalog"], map(_name, reversed(parts)), strict=False)))


def _name(name: str) -> Node:
    return exp.Identifier(this=name, quoted=True)


def _node(value: Any) -> Node:
    """A float is written with an exponent, without which most databases would take it for a decimal."""
    if not isinstance(value, int | float):
        return value
    if value != value:
        return exp.Null()
    text = str(int(value)) if abs(value) < 1e9 and value == int(value) else repr(float(value))
    return exp.Literal(this=text + "e0" * ("." in text and "e" not in text), is_string=False)


def _double(value: Node) -> Node:
    return exp.Cast(this=value, to=exp.DataType.build("double"))


def _case(subject: Node, branches: Iterable[tuple[Any, Any]], otherwise: Any = None) -> Node:
    ifs = [exp.If(this=_node(when), true=_node(then)) for when, then in branches]
    return exp.Case(this=subject, ifs=ifs, default=_node(otherwise)) if ifs else _node(otherwise)


def _operand(value: Node) -> Node:
    return exp.Paren(this=value) if isinstance(value, exp.Binary | exp.Neg) else value


def _infix(kind: Any, **settings: Any) -> Callable[[Node, Node], Node]:
    return lambda a, b: kind(this=_operand(a), expression=_operand(b), **settings)


def _exp(x: Node) -> Node:
    low, high = _node(-_EXP_LIMIT), _node(_EXP_LIMIT)
    return exp.Exp(this=_case(None, [(_infix(exp.LT)(x, low), low), (_infix(exp.GT)(x, high), high)], x))


def _fold(values: list[Node], join: Callable[[list[Node]], Node]) -> Node:
    while len(values) > 1:
        runs = [values[start : start + _RUN] for start in range(0, len(values), _RUN)]
        values = [_operand(join(run)) if len(run) > 1 else run[0] for run in runs]
    return values[0].unnest()


def _sum(values: list[Node]) -> Node:
    return _fold(values, lambda run: reduce(lambda a, b: exp.Add(this=a, expression=b), run))


def _greatest(values: list[Node]) -> Node:
    return _fold(values, lambda run: exp.Greatest(this=run[0], expressions=run[1:], ignore_nulls=False))


_OPERATORS: dict[str, Callable[..., Node]] = {
    "Add": _infix(exp.Add),
    "Sub": _infix(exp.Sub),
    "Mul": _infix(exp.Mul),
    "Div": _infix(exp.Div, typed=True),
    "Greater": _infix(exp.GT),
    "GreaterOrEqual": _infix(exp.GTE),
    "Equal": _infix(exp.EQ),
    "Or": _infix(exp.Or),
    "Less": _infix(exp.LT),
    "Pow": lambda x, power: exp.Pow(this=x, expression=power),
    "Neg": lambda x: exp.Neg(this=_operand(x)),
    "Abs": lambda x: exp.Abs(this=x),
    "Log": lambda x: exp.Ln(this=x),
    "Sqrt": lambda x: exp.Sqrt(this=x),
    "Exp": _exp,
    "IsNaN": lambda x: exp.Is(this=x, expression=exp.Null()),
    "Where": lambda condition, then, otherwise: _case(None, [(condition, then)], otherwise),
}


def _by_case(book: Codebook, exact: Mapping[str, float]) -> dict[str, float]:
    """The words that Python also finds in another letter case: not AA, where Aa is a level too."""
    words = [word for word in exact if word.swapcase() != word and book.code(word.swapcase()) == exact[word]]
    return {str(word): code for word, code in book.known([*words, False, True, *sorted(MARKERS)]).items()}


def _by_number(book: Codebook, exact: Mapping[str, float]) -> dict[float, float]:
    """The numbers that Python also finds in another spelling. A double must hold them exactly."""
    numbers = [to_number(word) for word in ("0", "1", *exact)]
    respelt = [f"{number:.17e}" for number in numbers if number is not None and abs(number) < 2**53]
    return {float(number): code for number, code in book.known([*respelt, *book.markers.numbers]).items()}


@cache
def _parsed(template: str, dialect: str) -> Node:
    return sqlglot.parse_one(template, dialect)


class _Query(Language):
    """Nested subqueries, each adding columns. A symbol holds one expression, or one for each class."""

    def __init__(self, rules: Dialect, table: Node, keep: list[str], fence: str) -> None:
        self._rules, self._keep, self._fence = rules, keep, fence
        self._write = sqlglot.Dialect.get_or_raise(rules.name).generator().generate
        self._from = f"{self._write(table)} AS {_SOURCE}"
        self.kept: list[Node] = []

    def select(self, columns: Iterable[Node]) -> str:
        """A column a line. SQLGlot's own layout gives each WHEN and THEN one."""
        return "SELECT\n  " + ",\n  ".join(map(self._write, columns)) + f"\nFROM {self._from}"

    def _step(self, name: str, columns: Mapping[str, Node], star: bool = True) -> list[Node]:
        aliases = [exp.Alias(this=node, alias=exp.to_identifier(alias)) for alias, node in columns.items()]
        select = self.select([exp.Star(), *aliases] if star else aliases)
        self._from = f"({select}{self._fence}) AS {name}_step"
        return [exp.column(alias) for alias in columns]

    def inputs(self, numerics: list[Numeric], categoricals: list[Codebook]) -> dict[str, Symbol]:
        names = [variable.name for variable in numerics] + [variable.name for variable in categoricals]
        self._rules.check_names(dict.fromkeys([*names, *self._keep]), read=True)
        # Columns are qualified, or SQLite would read the name of one that is absent as text.
        source = {name: exp.column(_name(name), _SOURCE) for name in (*names, *self._keep)}
        alias = {name: f"x{i}_{re.sub('[^A-Za-z0-9]', '', name)[:30]}" for i, name in enumerate(names, 1)}

        first = {f"kept{i}": source[name] for i, name in enumerate(self._keep, 1)}
        self.kept = [exp.column(name) for name in first]
        first |= {alias[v.name]: self._number(v, source[v.name]) for v in numerics}
        first |= {alias[v.name]: self._text(source[v.name]) for v in categoricals}
        self._step("input", first or {"one": _node(1)}, star=False)
        if categoricals:
            texts = {v.name: exp.column(alias[v.name]) for v in categoricals}
            alias |= {name: f"{alias[name]}_code" for name in texts}
            self._step("code", {alias[v.name]: self._code(v, texts[v.name]) for v in categoricals})
        return {name: Symbol(self, [exp.column(alias[name])]) for name in names}

    def _filled(self, template: str, x: Node) -> Node:
        filled = _parsed(template, self._rules.name).copy()
        for placeholder in list(filled.find_all(exp.Column)):
            placeholder.replace(x.copy())
        return filled

    def _number(self, variable: Numeric, column: Node) -> Node:
        rules = self._rules
        if variable.date:
            return self._filled(rules.days, column)
        may_be_truth = 0 <= variable.mean <= 1
        number = self._filled((may_be_truth and rules.number_or_truth) or rules.number, column)
        finite = exp.LT(this=exp.Abs(this=number), expression=_node(1e308))  # false of NaN too
        return _case(None, [(finite, number)])

    def _text(self, column: Node) -> Node:
        spaces = reduce(
            lambda text, code: exp.DPipe(this=text, expression=exp.Chr(expressions=[_node(code)])),
            (9, 10, 13, 160),
            self._literal(" "),
        )
        text = exp.Trim(this=exp.Cast(this=column, to=exp.DataType.build("text")), expression=spaces)
        return exp.Coalesce(this=text, expressions=[self._literal("")])

    def _code(self, book: Codebook, text: Node) -> Node:
        """Match as Python does: the text as it is, else the same number, else apart from letter case."""
        exact = book.known(book.spellings)
        lowered = [
            (exp.Lower(this=self._literal(word)), code) for word, code in _by_case(book, exact).items()
        ]
        code = _case(exp.Lower(this=text), lowered, book.unseen)
        code = _case(self._filled(self._rules.spelt_number, text), _by_number(book, exact).items(), code)
        return _case(text, [(self._literal(word), code) for word, code in exact.items()], code)

    def _literal(self, label: Any) -> Node:
        if isinstance(label, str):
            self._rules.check(label, self._rules.bad_text)
        return _node(label) if isinstance(label, float) else exp.convert(label)

    def _by_class(self, function: Callable[..., Node], operands: Sequence[Any]) -> Symbol:
        lists = [v.node if isinstance(v, Symbol) else [*map(_node, np.ravel(v).tolist())] for v in operands]
        width = max(map(len, lists))
        return Symbol(self, [function(*(nodes[k % len(nodes)] for nodes in lists)) for k in range(width)])

    def apply(self, operator: str, *operands: Any) -> Symbol:
        return self._by_class(_OPERATORS[operator], operands)

    def take(self, table: np.ndarray, cell: Symbol, axis: int) -> Symbol:
        return Symbol(self, [_double(_case(cell.node[0], enumerate(column))) for column in table.T.tolist()])

    def add_up(self, addends: list[Any]) -> Symbol:
        return self._by_class(lambda first, *others: _sum([_double(first), *others]), addends)

    def over_classes(self, operator: str, values: Symbol) -> Symbol:
        return Symbol(self, [(_sum if operator == "Sum" else _greatest)(values.node)])

    def after_zero(self, values: Symbol) -> Symbol:
        return Symbol(self, [_node(0), *values.node])

    def let(self, name: str, values: Symbol) -> Symbol:
        return Symbol(self, self._step(name, {f"{name}{k}": node for k, node in enumerate(values.node)}))

    def label(self, probabilities: Symbol, predictor: Predictor) -> Symbol:
        labels, p = [self._literal(label) for label in predictor.classes], probabilities.node
        if len(p) > 2:
            return Symbol(self, [_case(_greatest(p), zip(p, labels, strict=True))])
        cut = _node(0.5 if predictor.threshold is None else predictor.threshold)
        sides = [exp.LTE(this=p[1], expression=cut), exp.GT(this=p[1], expression=cut)]
        return Symbol(self, [_case(None, zip(sides, labels, strict=True))])
