"""Read the inside of a term, where operators are arithmetic: expressions, constants and factors."""

from __future__ import annotations

from collections.abc import Callable
from inspect import signature
from math import isfinite
from typing import Any, NoReturn

from msgspec.structs import replace

from logitkit.data.encoding.expressions import Among, Expression, Scaled, call, is_truth, sources
from logitkit.data.encoding.factors import WRITTEN, Cases, Factor, Transform
from logitkit.data.encoding.functions import FLOATS, FUNCTIONS
from logitkit.data.formula.syntax import FormulaText, Node
from logitkit.data.limits import MAX_OPERATIONS
from logitkit.data.table.cells import tidy
from logitkit.errors import DataError, suggestion

_SYNONYMS = {
    **{"as.factor": "factor", "as_factor": "factor", "contr.treatment": "Treatment"},
    **{"maximum": "pmax", "minimum": "pmin", "where": "ifelse", "absolute": "abs", "power": "pow"},
}
_WORDS = {"TRUE": True, "True": True, "T": True, "FALSE": False, "False": False, "F": False}
_CODINGS = ("factor", "C", "relevel")
_OTHER_CONTRASTS = "Sum Helmert Poly Diff contr.sum contr.helmert contr.poly"
# Functions of other packages, with what does their job here.
_INSTEAD = {
    "ns bs cr s te pspline lspline": "For a smooth curve, write spline(x) or spline(x, knots=[...]).",
    "cut qcut pd.cut pd.qcut": "For bands, write bins(x) or bins(x, edges=[...]).",
    "strata": "For matched sets, pass matched= (--matched).",
    "cluster": "For clustered errors, pass cluster= (--cluster).",
    "weights": "Pass weights= (--weights).",
    "interaction": "Cross columns with a:b.",
    "standardize zscore": "Write scale(x).",
    "mean sd std": "To centre or standardise a column, write center(x) or scale(x).",
    "min max": "To cap a column, write pmin(x, 10) or pmax(x, 0).",
    "ln": "Write log(x).",
    "is.na isnan isna": "Pass missing='impute' (--missing impute), which adds a flag for missing values.",
    "ordered": "Write factor(x). For an ordered target, pass kind='ordinal' (--kind ordinal).",
    _OTHER_CONTRASTS: 'Levels are compared with a reference, which C(x, Treatment("b")) chooses.',
    "Surv": "Logistic regression has no survival times: the target is a class.",
    "offset": "An offset is a term of its own, added with +.",
    "cbind": "cbind(events, others) goes before the ~.",
    "c": "A list belongs after %in%, or in an argument such as knots.",
}


def function_of(node: Node) -> str:
    """The name that a call has here, or nothing if the node is no call."""
    name = node.value.removeprefix("np.").removeprefix("numpy.").removeprefix("math.")
    return _SYNONYMS.get(name, name) if node.kind == "call" else ""


class ValueReader:
    def __init__(self, source: FormulaText, find: Callable[[str], str]) -> None:
        self.source, self.find = source, find
        self.named: set[str] = set()  # the columns that were written out

    def column(self, name: str) -> str:
        self.named.add(found := self.find(name))
        return found

    def factor(self, node: Node) -> Factor:
        name = function_of(node)
        if name in WRITTEN:
            return self._apply(node, WRITTEN[name], self.varying)
        if name in _CODINGS:
            return self._cases(node)
        expression = self.varying(node)
        return Cases(expression, function="I") if is_truth(expression) else Transform(expression)

    def varying(self, node: Node) -> Expression:
        """An expression that uses a column. A number alone is then a column's name, such as a year."""
        if node.kind == "number":
            return self.column(node.value)
        if _size(node) > MAX_OPERATIONS:
            self.source.fail(f"has a term of more than {MAX_OPERATIONS} parts", "Make it a column instead.")
        if not sources(expression := self.expression(node)):
            only = node.operands[0] if len(node.operands) == 1 else node
            if only.kind == "number" and only.value in self.source.columns:
                return self.expression(node._replace(operands=(only._replace(kind="quoted"),)))
            self.source.fail(f"has {self.source.quote(node)}, which uses no column", "Leave it out.")
        return expression

    def expression(self, node: Node) -> Expression:
        if node.kind in ("name", "quoted") and not self._is_word(node):
            return self.column(node.value)
        if node.kind == "text":
            self._refuse(node, "text where a number is needed", "A column's name goes in `backticks`.")
        if node.kind == "keyword":
            self._refuse(node, "which names an argument that is not there", "Compare with ==.")
        if node.kind not in ("operator", "call"):
            return float(self.constant(node))
        try:
            return self._operation(node) if node.kind == "operator" else self._call(node)
        except DataError:
            raise
        except ValueError as error:
            self._refuse(node, f"but {error}", "Correct it.")

    def constant(self, node: Node) -> Any:
        """A number, text, a truth value, or a tuple of those."""
        if node.kind == "text":
            return node.value
        if node.kind == "number" and isfinite(number := float(node.value)):
            return tidy(number)
        if node.kind == "name" and node.value in _WORDS:
            return _WORDS[node.value]
        if node.value.removeprefix("np.").lower() == "inf":
            return float("inf")
        if node.kind == "call" and function_of(node) != "c":
            self._unknown(node)
        negated = node.is_operator("-") and len(node.operands) == 1
        items = tuple(map(self.constant, node.operands)) if negated or node.kind == "call" else None
        if items is None or any(isinstance(item, str | tuple if negated else tuple) for item in items):
            self._refuse(node, "where a constant is needed", "Give a number, a list, or text in quotes.")
        return -items[0] if negated else items

    def _is_word(self, node: Node) -> bool:
        return node.kind == "name" and node.value in _WORDS and node.value not in self.source.columns

    def _operation(self, node: Node) -> Expression:
        operator, operands = node.value, node.operands
        if len(operands) == 1:
            inner = self.expression(operands[0])
            return inner if operator in "(+" else _folded("!" if operator == "!" else "negative", inner)
        if operator == "!=":
            return _folded("!", self._operation(node._replace(value="==")))
        if operator == "%in%":
            values = self.constant(operands[1])
            return Among((self.expression(operands[0]),), values if isinstance(values, tuple) else (values,))
        if operator == "==":
            for column, value in (operands, operands[::-1]):
                if value.kind in ("text", "number") or self._is_word(value):
                    argument = self.expression(column)
                    if isinstance(argument, str) or value.kind == "text":
                        return Among((argument,), (self.constant(value),))
        if operator in (":", "~"):
            self._refuse(node, f"but {operator} has no meaning inside a function", "Multiply with *.")
        left, right = map(self.expression, operands)
        if operator == "**" and not isinstance(right, float):
            operator = "pow"
        return _folded("|" if operator == "||" else operator, left, right)

    def _call(self, node: Node) -> Expression:
        name = function_of(node)
        if name == "Q":
            return self._apply(node, lambda name: name, lambda quoted: self.column(quoted.value))
        if name == "pow" and len(node.operands) == 2:
            return self._operation(node._replace(value="**"))
        if name in _OF_ONE_EXPRESSION:
            return self._apply(node, _OF_ONE_EXPRESSION[name], self.expression)
        if name not in FUNCTIONS:
            self._unknown(node)
        if len(node.operands) != (n_arguments := FUNCTIONS[name][0]):
            raise ValueError(f"{name} takes {n_arguments} argument{'s' if n_arguments > 1 else ''}")
        return _folded(name, *map(self.expression, node.operands))

    def _cases(self, node: Node) -> Cases:
        """factor(x), C(x, Treatment("b")) and relevel(factor(x), ref="b")."""
        if len(node.operands) not in (1, 2):
            self._refuse(node, "which takes a column and perhaps a reference", 'Write C(x, Treatment("b")).')
        first, *rest = node.operands
        function: Any = "C" if function_of(node) == "C" else "factor"
        if function_of(first) in _CODINGS:
            cases = self._cases(first)
        else:
            cases = Cases(self.varying(first), function=function)
        for option in rest:
            while option.kind == "keyword" or (function_of(option) == "Treatment" and option.operands):
                if option.kind == "keyword" and option.value not in ("ref", "reference", "base", "contrast"):
                    self._refuse(option, "but only the reference can be chosen", 'Write ref="b".')
                option = option.operands[0]
            if option.kind == "name" and option.value in _OTHER_CONTRASTS.split():
                self._unknown(option._replace(kind="call"))
            if function_of(option._replace(kind="call")) != "Treatment" or option.kind == "text":
                if isinstance(reference := self.constant(option), tuple):
                    self._refuse(option, "but the reference is one level", 'Write ref="b".')
                cases = replace(cases, reference=reference)
        return cases

    def _apply(self, node: Node, function: Callable[..., Any], read_first: Callable[[Node], Any]) -> Any:
        """Call one of this package's own constructors with an expression and then constants."""
        given = [operand for operand in node.operands if operand.kind != "keyword"]
        arguments = [*map(read_first, given[:1]), *map(self.constant, given[1:])]
        options = {o.value: self.constant(o.operands[0]) for o in node.operands if o.kind == "keyword"}
        usage = f"It takes {node.value}({', '.join(signature(function).parameters)})."
        try:
            if not given:
                raise ValueError("it has no column")
            signature(function).bind(*arguments, **options)
        except (TypeError, ValueError) as error:
            self._refuse(node, f"whose arguments do not fit ({error})", usage)
        try:
            return function(*arguments, **options)
        except TypeError:
            self._refuse(node, "with an argument of the wrong kind", usage)
        except ValueError as error:
            self._refuse(node, f"but {error}", usage)

    def _unknown(self, node: Node) -> NoReturn:
        name = function_of(node)
        if name in WRITTEN or name in _CODINGS:
            self._refuse(node, "inside another function", f"{name}() is a term of its own: cross it with :.")
        known = [*filter(str.isidentifier, FUNCTIONS), *WRITTEN, *_OF_ONE_EXPRESSION, *_CODINGS, "offset"]
        fix = next((advice for names, advice in _INSTEAD.items() if name in names.split()), None)
        other = "Make its result a column of the data, since a formula runs no code."
        self.source.fail(f"calls {node.value[:60]!r}", fix or f"{suggestion(name, known)} {other}".strip())

    def _refuse(self, node: Node, fault: str, fix: str) -> NoReturn:
        self.source.fail(f"has {self.source.quote(node)}, {fault}", fix)


def _size(node: Node) -> int:
    """The number of operators and calls, counted without recursion since a chain may be long."""
    parts = [node]
    for part in parts:
        parts += [operand for operand in part.operands if operand.operands]
    return len(parts)


def _folded(function: str, *arguments: Expression) -> Expression:
    """A call, or its value if that is constant."""
    if not all(isinstance(argument, float) for argument in arguments):
        if any(isinstance(argument, float) and not isfinite(argument) for argument in arguments):
            raise ValueError("a constant must be finite")
        return call(function, *arguments)
    try:
        if isfinite(value := FUNCTIONS[function][1](FLOATS, *arguments)):
            return float(value)
    except ArithmeticError:
        pass
    raise ValueError("that is not a finite number")


def _scale(x: Expression, center: bool = True, scale: bool = True) -> Expression:
    if not isinstance(center, bool) or not isinstance(scale, bool) or isinstance(x, float):
        raise ValueError("it takes a column, and center and scale are true or false")
    return Scaled((x,), 0.0 if center else None, 1.0 if scale else None) if center or scale else x


def _log(x: Expression, base: float | None = None) -> Expression:
    if base is None or base in (2, 10):
        return _folded(f"log{base or ''}", x)
    return _folded("/", _folded("log", x), _folded("log", float(base)))


# The functions whose further arguments are constants.
_OF_ONE_EXPRESSION: dict[str, Callable[..., Expression]] = {
    "I": lambda x: x,
    "as.numeric": lambda x: _folded("*", x, 1.0) if is_truth(x) else x,
    "log": _log,
    "scale": _scale,
    "center": lambda x: _scale(x, scale=False),
}
