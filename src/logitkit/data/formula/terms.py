"""Read a formula's own operators, which add, remove and cross terms (Wilkinson and Rogers, 1973)."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from typing import NamedTuple

from logitkit.data.encoding.expressions import Call, Expression, Scaled, as_term, call, walk
from logitkit.data.encoding.factors import Cases, Factor, Linear, Product
from logitkit.data.formula.syntax import FormulaText, Node
from logitkit.data.formula.values import ValueReader, function_of
from logitkit.data.limits import MAX_INTERACTIONS, MAX_NESTING, MAX_OPERATIONS

_CONDITIONS = ("<", "<=", ">", ">=", "==", "!=", "&", "!")
_Terms = dict[frozenset[Factor], Product]  # a:b is b:a, and keeps the order in which it was first written


class Grouping(NamedTuple):
    """`(1 + x | a:b)`: effects that vary with each combination of the `groups` columns."""

    groups: tuple[str, ...]
    intercept: bool
    products: tuple[Product, ...]


@dataclass
class Specials:
    """What a formula says besides its target's name and its terms."""

    intercept: bool = True
    offset: Expression | None = None
    random: list[Grouping] = field(default_factory=list)
    outcomes: dict[str, Expression] = field(default_factory=dict)  # a target or trials that is no column
    trials: str | None = None


class Formula(NamedTuple):
    """A bare name is `Linear`, and `factor(x)` is `Cases`, until the column's type is known."""

    target: str
    products: list[Product]  # main effects first, then interactions by their order, as in R
    named: set[str]  # the columns that were written out, not swept in by the dot
    specials: Specials


def parse_formula(
    text: str, columns: Collection[str], find: Callable[[str], str], dot: Sequence[str]
) -> Formula:
    """`find` checks a column's name. A dot stands for those in `dot` that are no outcome and no group."""
    source = FormulaText(text, columns)
    left, right = source.parse().operands
    reader = _TermReader(source, ValueReader(source, find), dot)
    target = reader.target(left)
    products = reader.products(right)
    return Formula(target, products, reader.values.named, reader.specials)


class _TermReader:
    def __init__(self, source: FormulaText, values: ValueReader, dot: Sequence[str]) -> None:
        self.source, self.values, self.dot, self.specials = source, values, dot, Specials()
        self.swept: dict[Factor, str] = {}  # what the dot in woe(.) made, with each one's column
        self.written: set[Factor] = set()

    def target(self, node: Node) -> str:
        if function_of(node) == "cbind":
            if len(node.operands) != 2:
                self.source.fail(f"has {self.source.quote(node)}", "Write cbind(events, others).")
            events, others = (self.values.varying(part) for part in node.operands)
            rest = isinstance(others, Call) and others.function == "-" and others.arguments[1] == events
            trials = others.arguments[0] if rest else call("+", events, others)  # type: ignore[union-attr]
            target, self.specials.trials = self._outcome(events), self._outcome(trials)
        elif node.is_operator("+", "*", ":", "~"):
            self.source.fail("has several targets", "Fit one at a time, or put arithmetic within I().")
        else:
            # The target is read as classes anyway.
            as_classes = function_of(node) in ("factor", "C") and len(node.operands) == 1
            target = self._outcome(self.values.varying(node.operands[0] if as_classes else node))
        self.dot = [name for name in self.dot if name not in {*self.values.named, *self.specials.outcomes}]
        self.values.named = set()
        return target

    def _outcome(self, expression: Expression) -> str:
        if isinstance(expression, str):
            return expression
        if any(isinstance(part, Scaled) for part in walk(expression)):
            self.source.fail("scales its target", "Compare the column with a number, as in I(x > 10).")
        self.specials.outcomes[name := as_term(expression)] = expression
        return name

    def products(self, node: Node) -> list[Product]:
        products = sorted(filter(None, self.terms(node, added=True).values()), key=len)
        groups = {name for term in self.specials.random for name in term.groups}
        unwanted: set[Factor] = {Linear(name) for name in groups - self.values.named}
        unwanted |= {f for f, name in self.swept.items() if name in groups or name in self.values.named}
        unwanted -= self.written
        return [product for product in products if unwanted.isdisjoint(product)]

    def terms(self, node: Node, added: bool | None = None) -> _Terms:
        """`added` is whether the node is added to the model or taken from it, and None within a product."""
        # Operators group from the left, so a long sum is a deep tree: go down it without recursion.
        steps = []
        while node.is_operator("+", "-", "*", ":", "/", "%in%") and len(node.operands) == 2:
            steps.append((node.value, node.operands[1], added))
            node, added = node.operands[0], added if node.is_operator("+", "-") else None
        terms = self._operand(node, added)
        for operator, node, added in reversed(steps):
            if operator == "-":
                for key in self.terms(node, None if added is None else not added):
                    terms.pop(key, None)
            elif operator == "+":
                for key, product in self.terms(node, added).items():
                    terms.setdefault(key, product)
                    if len(key) > 1 and len(terms) > MAX_INTERACTIONS + len(self.source.columns):
                        self._limit(len(terms))
            else:
                terms = self._crossed(operator, terms, self.terms(node))
        return terms

    def _crossed(self, operator: str, left: _Terms, right: _Terms) -> _Terms:
        if operator == "*":
            return distinct([*left.values(), *right.values(), *self._multiplied(left, right)])
        if operator == "/":
            return distinct([*left.values(), *self._multiplied(_whole(left), right)])
        return distinct(self._multiplied(left, right if operator == ":" else _whole(right)))

    def _operand(self, node: Node, added: bool | None) -> _Terms:
        if node.is_operator("(") and node.operands[0].is_operator("|", "||"):
            self._require_added(node, added)
            self._random(node.operands[0])
        elif function_of(node) == "offset" and len(node.operands) == 1:
            self._require_added(node, added)
            parts = [self.specials.offset, self.values.varying(node.operands[0])]
            self.specials.offset = reduce(partial(call, "+"), dict.fromkeys(filter(None, parts)))
            if sum(1 for _ in walk(self.specials.offset)) > 2 * MAX_OPERATIONS:
                self.source.fail("has too many offsets", "Add them up in a column of the data.")
        elif node.is_operator("(") and node.operands[0].is_operator(*_CONDITIONS):
            return distinct([(self.values.factor(node),)])
        elif node.is_operator("(", "+"):
            return self.terms(node.operands[0], added)
        elif node.is_operator("-"):
            self.terms(node.operands[0], None if added is None else not added)
        elif node.is_operator("**"):
            return self._to_the_order(node)
        else:
            return distinct(self._atom(node, added))
        return {}

    def _atom(self, node: Node, added: bool | None) -> list[Product]:
        if node.kind == "number" and node.value in ("0", "1"):
            if node.value == "0" and "0" in self.source.columns:
                self.source.fail("has a 0, which is also a column", "Put backticks around it, or write - 1.")
            if added is not None:
                self.specials.intercept = added == (node.value == "1")
            elif node.value == "0":
                self.source.fail("multiplies by 0", "To remove the intercept, start the terms with 0 +.")
            return [()]
        if node.kind == "name" and node.value == ".":
            return [(Linear(name),) for name in self.dot]
        if node.kind == "number" and node.value not in self.source.columns:
            self.source.fail(f"has the number {node.value} as a term", "Put arithmetic within I().")
        if node.kind in ("name", "quoted", "number"):
            return [(Linear(self.values.column(node.value)),)]
        if function_of(node) == "Q":
            return [(Linear(self.values.expression(node)),)]
        if node.is_operator("|", "||"):
            self.source.fail("has a | outside parentheses", "Write a random effect as in x + (1 | g).")
        if node.is_operator("~"):
            self.source.fail("has a second ~", "Keep the one after the target.")
        if node.kind == "operator":
            self.source.fail(
                f"has {node.value!r} between terms", "Put a condition within I(), as in I(x > 0)."
            )
        if node.operands and node.operands[0][:2] == ("name", "."):
            return [(factor,) for factor in self._for_each_column(node)]
        self.written.add(factor := self.values.factor(node))
        return [(factor,)]

    def _for_each_column(self, node: Node) -> dict[Factor, str]:
        """woe(.) is woe(x) for each column x that the formula does not name."""
        dot, *rest = node.operands
        unnamed = ValueReader(self.source, self.values.find)
        calls = {
            name: node._replace(operands=(dot._replace(kind="quoted", value=name), *rest))
            for name in self.dot
        }
        self.swept |= (factors := {unnamed.factor(each): name for name, each in calls.items()})
        return factors

    def _to_the_order(self, node: Node) -> _Terms:
        """(a + b + c)^2: the terms, and their interactions up to that order."""
        base, order = self.terms(node.operands[0]), node.operands[1]
        if len(base) < 2 or not (order.kind == "number" and order.value.isdecimal() and float(order.value)):
            # R takes x^2 for x without a word, which is never what was meant.
            power = self.source.text[node.start : node.end]
            fix = f"For a power write I({power[:60]}). Outside I(), ^ crosses terms, as in (a + b + c)^2."
            self.source.fail(f"has {self.source.quote(node)}", fix)
        terms = base
        for _ in range(int(min(float(order.value), len(base))) - 1):
            terms = distinct(self._multiplied(base, terms, repeats=MAX_NESTING))
            self._limit(len(terms))
        return terms

    def _random(self, bar: Node) -> None:
        effects, groups = bar.operands
        inner = _TermReader(self.source, self.values, self.dot)
        products, specials = inner.products(effects), inner.specials
        if specials.random or specials.offset is not None or not (products or specials.intercept):
            fix = "Before a | goes 1 or slopes, as in (1 + x | g)."
            self.source.fail(f"has {self.source.quote(bar)}", fix)
        sets = [(specials.intercept, tuple(products))]
        if bar.value == "||":  # uncorrelated effects are terms of their own
            sets = [(True, ())] if specials.intercept else []
            sets += [(False, (product,)) for product in products]
        # A group that only the dot would sweep in is no predictor, so naming it here does not count.
        reader = _TermReader(self.source, ValueReader(self.source, self.values.find), ())
        crossings = list(reader.terms(groups).values())
        columns = [tuple(f.argument for f in p if _is_column(f)) for p in crossings]
        if not crossings or not all(crossings) or [*map(len, columns)] != [*map(len, crossings)]:
            self.source.fail(f"groups by {self.source.quote(groups)}", "After a | goes a column, a:b or a/b.")
        terms = [Grouping(tuple(map(str, names)), *each) for names in columns for each in sets]
        self.specials.random = list(dict.fromkeys([*self.specials.random, *terms]))

    def _require_added(self, node: Node, added: bool | None) -> None:
        if not added:
            self.source.fail(f"crosses or removes {self.source.quote(node)}", "Add it to the terms with +.")

    def _multiplied(self, left: _Terms, right: _Terms, repeats: int = 1) -> list[Product]:
        """`repeats` is how often the same product may come up."""
        self._limit(len(left) * len(right) // repeats)
        products = [tuple(dict.fromkeys(a + b)) for a in left.values() for b in right.values()]
        if any(len(product) > MAX_NESTING for product in products):
            self.source.fail(f"multiplies more than {MAX_NESTING} factors", "Write simpler terms.")
        return products

    def _limit(self, n_interactions: int) -> None:
        if n_interactions > MAX_INTERACTIONS:
            self.source.fail(
                f"expands to more than {MAX_INTERACTIONS:,} interactions", "Cross fewer columns."
            )


def _is_column(factor: Factor) -> bool:
    return isinstance(factor.argument, str) and type(factor) in (Linear, Cases)


def distinct(products: Iterable[Product]) -> _Terms:
    terms: _Terms = {}
    for product in products:
        terms.setdefault(frozenset(product), product)
    return terms


def _whole(terms: _Terms) -> _Terms:
    """The one product of all their factors."""
    return distinct([tuple(dict.fromkeys(factor for product in terms.values() for factor in product))])
