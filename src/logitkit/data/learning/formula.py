"""Parse a formula into its target and terms. Nothing in one is ever run as code."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, NoReturn

from logitkit.data.encoding.factors import Factor, Levels, Linear, Log, Power, Spline, Sqrt
from logitkit.data.limits import MAX_INTERACTIONS, MAX_KNOTS, MAX_NESTING
from logitkit.data.messages import quoted
from logitkit.errors import DataError

_TOKEN = re.compile(r"`[^`]*`|\*\*|[^\s`~+\-:*()^,/|=\[\]'\"]+|\S")
_NUMBER = re.compile(r"[0-9]{1,9}(\.[0-9]*)?|\.[0-9]+")
_SYNTAX = "A formula has + - : * and parentheses, C(x), log(x), sqrt(x), I(x**k) and spline(x)."
_DEFAULT_KNOTS = 4

Product = tuple[Factor, ...]
Terms = dict[frozenset[Factor], Product]  # a:b is b:a, and keeps the order in which it was first written


class Formula(NamedTuple):
    """A bare name is `Linear` until the column's type is known; `C(x)` is `Levels`."""

    target: str
    products: list[Product]  # main effects first, then interactions by their order, as in R
    named: set[str]  # the columns that were written out, not swept in by the dot


def parse_formula(text: str, find: Callable[[str], str], dot: Sequence[str]) -> Formula:
    """`find` checks a column name. A dot stands for the columns in `dot` other than the target."""
    return _Parser(text, find, dot).formula()


class _Parser:
    def __init__(self, text: str, find: Callable[[str], str], dot: Sequence[str]) -> None:
        self.text, self.find, self.dot = text, find, dot
        self.tokens = _TOKEN.findall(text)[::-1]
        self.named: set[str] = set()

    def formula(self) -> Formula:
        target = self.name()
        self.expect("~")
        self.dot = [name for name in self.dot if name != target]
        self.named.clear()
        terms = self.sum(depth=0)
        self.expect("")
        return Formula(target, sorted(filter(None, terms.values()), key=len), self.named)

    def sum(self, depth: int) -> Terms:
        terms: Terms = {}
        sign = self.accept("+", "-") or "+"
        while sign:
            if (sign, self.peek()) in (("-", "1"), ("+", "0")):
                self.fail("removes the intercept", "Every model has one: leave out the '- 1' or '0'.")
            operand = self.crossing(depth)
            for key, product in operand.items():
                terms.setdefault(key, product) if sign == "+" else terms.pop(key, None)
            if any(len(key) > 1 for key in operand) and len(terms) > MAX_INTERACTIONS:
                self.limit(sum(len(key) > 1 for key in terms))
            sign = self.accept("+", "-")
        return terms

    def crossing(self, depth: int) -> Terms:
        terms = self.interaction(depth)
        while self.accept("*"):
            right = self.interaction(depth)
            terms = _terms([*terms.values(), *right.values(), *self.multiplied(terms, right)])
        return terms

    def interaction(self, depth: int) -> Terms:
        terms = self.atom(depth)
        while self.accept(":"):
            terms = _terms(self.multiplied(terms, self.atom(depth)))
        return terms

    def multiplied(self, left: Terms, right: Terms) -> list[Product]:
        self.limit(len(left) * len(right))
        products = [tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values()]
        if any(len(product) > MAX_NESTING for product in products):
            self.fail(f"multiplies more than {MAX_NESTING} factors", "Write simpler terms.")
        return products

    def atom(self, depth: int) -> Terms:
        if self.accept("("):
            if depth >= MAX_NESTING:
                self.fail(f"nests parentheses more than {MAX_NESTING} deep", "Write it flatter.")
            terms = self.sum(depth + 1)
            self.expect(")")
            return terms
        if self.accept("."):
            return _terms((Linear(name),) for name in self.dot)
        if self.accept("1"):
            return _terms([()])
        return _terms([(self.call() if self.tokens[-2:-1] == ["("] else Linear(self.name()),)])

    def call(self) -> Factor:
        function = self.tokens.pop()
        if function not in ("C", "log", "sqrt", "I", "spline"):
            self.fail(f"calls {quoted(function)}", f"{_SYNTAX} Put a name with brackets in `backticks`.")
        self.expect("(")
        name = self.name()
        factor: Factor
        if function == "I":
            self.accept("^") or self.expect("**")
            try:
                factor = Power(name, self.number())
            except ValueError as error:
                if isinstance(error, DataError):
                    raise
                self.fail(f"raises {name!r} to a power out of range", f"In a formula {error}.")
        elif function == "spline":
            factor = Spline(name, self.knot_quantiles(self.number() if self.accept(",") else _DEFAULT_KNOTS))
        else:
            factor = {"C": Levels, "log": Log, "sqrt": Sqrt}[function](name)
        self.expect(")")
        return factor

    def knot_quantiles(self, n_knots: float) -> tuple[float, ...]:
        """Harrell's: evenly spaced, and clear of the tails."""
        if n_knots not in range(3, MAX_KNOTS + 1):
            self.fail(f"asks for {n_knots:g} knots", f"Give a whole number from 3 to {MAX_KNOTS}.")
        tail = 0.1 if n_knots == 3 else 0.05 if n_knots < 7 else 0.025
        return tuple(tail + (1 - 2 * tail) * i / (n_knots - 1) for i in range(int(n_knots)))

    def number(self) -> float:
        bracket, sign = self.accept("("), self.accept("-")
        if not _NUMBER.fullmatch(self.peek()):
            self.unexpected("a number")
        number = float(sign + self.tokens.pop())
        if bracket:
            self.expect(")")
        return number

    def name(self) -> str:
        token = self.peek()
        if len(token) > 1 and token[0] == "`":
            token = token[1:-1]
        elif not token or token[0] in "`~+-:*()^,/|=[]'\"":
            self.unexpected("a column name")
        self.tokens.pop()
        try:
            name = self.find(token)
        except DataError as error:
            odd = [known for known in self.dot if token in _TOKEN.findall(known) and known in self.text]
            raise DataError(
                f"Put backticks around `{odd[0]}` in the formula." if odd else str(error)
            ) from None
        self.named.add(name)
        return name

    def peek(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def accept(self, *tokens: str) -> str:
        return self.tokens.pop() if self.tokens and self.tokens[-1] in tokens else ""

    def expect(self, token: str) -> str:
        if self.peek() != token:
            self.unexpected(repr(token) if token else "an operator")
        return self.accept(token)

    def unexpected(self, wanted: str) -> NoReturn:
        found = f"has {quoted(self.peek())}" if self.tokens else "ends"
        self.fail(f"{found} where {wanted} should be", f"{_SYNTAX} Put odd names in `backticks`.")

    def limit(self, n_interactions: int) -> None:
        if n_interactions > MAX_INTERACTIONS:
            self.fail(f"expands to more than {MAX_INTERACTIONS:,} interactions", "Cross fewer columns.")

    def fail(self, fault: str, fix: str) -> NoReturn:
        raise DataError(f"The formula {quoted(self.text, 120)} {fault}. {fix}")


def _terms(products: Iterable[Product]) -> Terms:
    terms: Terms = {}
    for product in products:
        terms.setdefault(frozenset(product), product)
    return terms
