"""From a formula's text to its syntax tree, by precedence climbing.

Python's `ast` will not do: it binds `^`, `&` and `|` otherwise than R, and has no `:`, `%in%` or backticks.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple, NoReturn

from logitkit.data.encoding.expressions import PRECEDENCE
from logitkit.data.limits import MAX_NESTING
from logitkit.data.messages import quoted
from logitkit.errors import DataError

_PUNCTUATION = r"""\s`~+\-:*()^,/|=\[\]"'"""
_WORD = re.compile(rf"[^{_PUNCTUATION}]+")  # may be a column's name, such as R&D or pct%
_TOKEN = re.compile(
    rf"""(?P<quoted>`[^`]*`)|(?P<text>"[^"]*"|'[^']*')
    |(?P<number>([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?(?![^{_PUNCTUATION}<>!&%]))
    |(?P<name>[^{_PUNCTUATION}<>!&%]+)|(?P<operator>%[^%\s]*%|\*\*|[<>!=]=|\|\||&&|//|\S)""",
    re.VERBOSE,
)
_SYNONYMS = {"^": "**", "&&": "&", "and": "&", "or": "|", "in": "%in%"}
_INFIX = {name: rank for name, rank in PRECEDENCE.items() if name not in ("!", "negative")}
_INFIX |= {"~": 1, "||": PRECEDENCE["|"], ":": 9}


class Node(NamedTuple):
    """A name, a number or text as `value` spells it; or an operator or a function, with its operands."""

    kind: Literal["name", "quoted", "number", "text", "operator", "call", "keyword"]
    value: str
    start: int  # where it stands in the formula
    end: int
    operands: tuple[Node, ...] = ()

    def is_operator(self, *operators: str) -> bool:
        return self.kind == "operator" and self.value in operators


class FormulaText:
    """A formula's text, and the columns that it may name."""

    def __init__(self, text: str, columns: Collection[str]) -> None:
        self.text, self.columns = text, columns

    def parse(self) -> Node:
        tokens = list(self._tokens())
        self._require_backticks(tokens)
        return _Parser(self, tokens).formula()

    def quote(self, node: Node) -> str:
        return quoted(self.text[node.start : node.end])

    def fail(self, fault: str, fix: str) -> NoReturn:
        raise DataError(f"The formula {quoted(self.text, 120)} {fault}. {fix}")

    def _tokens(self) -> Iterator[Node]:
        end = 0
        while token := _TOKEN.search(self.text, end):
            word, (start, end) = _WORD.match(self.text, token.start()), token.span()
            if word and word.end() > end and word[0] in self.columns:
                yield Node("name", word[0], start, end := word.end())
            elif token.lastgroup == "operator" and token[0] in "`'\"":
                self.fail(f"opens a {token[0]} that it never closes", "Put odd names in `backticks`.")
            else:
                value = token[0][1:-1] if token.lastgroup in ("quoted", "text") else token[0]
                yield Node(token.lastgroup, value, start, end)  # type: ignore[arg-type]

    def _require_backticks(self, tokens: list[Node]) -> None:
        """Refuse a column's name that would be read as several tokens, as pre-test is pre less test."""
        ends = {token.start: token.end for token in tokens}
        boundaries = set(ends.values())
        folded = self.text.lower()  # a column is found in any letter case
        odd = [name for name in self.columns if not name.isidentifier() and name.lower() in folded]
        for name in sorted(odd, key=len, reverse=True):
            for start in (found.start() for found in re.finditer(re.escape(name), self.text, re.IGNORECASE)):
                end = start + len(name)
                if end in boundaries and ends.get(start, end) < end:
                    parts = [t.value for t in tokens if start <= t.start < end and t.value in self.columns]
                    other = f" If you mean the column `{parts[0]}`, put them around that." if parts else ""
                    raise DataError(f"Put backticks around `{name}` in the formula.{other}")


class _Parser:
    def __init__(self, source: FormulaText, tokens: list[Node]) -> None:
        self.source, self.tokens, self.depth, self.end = source, tokens[::-1], 0, 0

    def formula(self) -> Node:
        if self.peek() == "~":
            self.source.fail("has no target", "Write its name before the ~.")
        tree = self.expression(0)
        if self.tokens:
            self.unexpected("an operator")
        if not tree.is_operator("~"):
            self.source.fail("has no ~ between a target and its terms", "Write it as in y ~ a + b.")
        return tree

    def expression(self, least_rank: int) -> Node:
        """The longest expression whose operators bind at least this tightly."""
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.source.fail(f"nests more than {MAX_NESTING} deep", "Write it flatter.")
        left = self.operand(least_rank)
        while _INFIX.get(operator := _SYNONYMS.get(self.peek(), self.peek()), -1) >= least_rank:
            self.take()
            right = self.expression(_INFIX[operator] + (operator != "**"))  # powers group from the right
            left = Node("operator", operator, left.start, self.end, (left, right))
        self.depth -= 1
        return left

    def operand(self, least_rank: int) -> Node:
        if not self.tokens or (self.tokens[-1].kind == "operator" and self.peek() not in tuple("+-!([")):
            self.unexpected("a column name")
        token = self.take()
        operands: tuple[Node, ...]
        if token.is_operator("+", "-", "!"):
            operands = (self.expression(max(least_rank, PRECEDENCE[token.value] + 1)),)
        elif token.is_operator("(", "["):
            operands = self.arguments(")" if token.value == "(" else "]")
            if token.value == "[" or len(operands) != 1:
                token = token._replace(kind="call", value="c")
        elif token.kind == "name" and self.peek() == "(":
            self.take()
            token, operands = token._replace(kind="call"), self.arguments(")")
        else:
            return token
        return token._replace(end=self.end, operands=operands)

    def arguments(self, closing: str) -> tuple[Node, ...]:
        arguments = []
        while self.peek() != closing:
            argument = self.expression(0)
            if argument.kind == "name" and self.peek() == "=":
                self.take()
                value = self.expression(0)
                argument = Node("keyword", argument.value, argument.start, self.end, (value,))
            arguments.append(argument)
            if self.peek() == ",":
                self.take()
            elif self.peek() != closing:
                self.unexpected(repr(closing))
        self.take()
        return tuple(arguments)

    def peek(self) -> str:
        """The next token, if it could be an operator."""
        return self.tokens[-1].value if self.tokens and self.tokens[-1].kind in ("operator", "name") else ""

    def take(self) -> Node:
        self.end = self.tokens[-1].end
        return self.tokens.pop()

    def unexpected(self, wanted: str) -> NoReturn:
        if not self.tokens:
            self.source.fail(f"ends where {wanted} should be", "Complete it.")
        token = self.tokens[-1]
        fix = "Put a name with spaces or signs in `backticks`."
        if token.is_operator("[", "%", "//") or token.value.startswith("%"):
            what = "indexing" if token.value == "[" else "such operator"
            fix = f"A formula has no {what}: make the result a column of the data."
        elif token.is_operator("="):
            fix = "Compare with ==."
        self.source.fail(f"has {self.source.quote(token)} where {wanted} should be", fix)
