"""Expressions as text, in the SQL that every dialect shares."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

_RANKS = {"OR": 1, "=": 2, "<": 2, "<=": 2, ">": 2, ">=": 2, "IS": 2, "+": 3, "-": 3, "*": 4, "/": 4}
_RUN = 50  # longer sums and argument lists are nested, for SQLite's limits


class _Infix(str):
    """An expression that needs parentheses beside an operator that binds more tightly."""

    rank = 0


def written(value: Any) -> str:
    """A float gets an exponent, without which most databases would take it for a decimal."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return "NULL"
    text = str(int(value)) if abs(value) < 1e9 and value == int(value) else repr(float(value))
    return f"{text}e0" if "." in text and "e" not in text else text


def infix(left: Any, operator: str, right: Any) -> str:
    rank = _RANKS[operator]
    result = _Infix(f"{_operand(left, rank)} {operator} {_operand(right, rank + 1)}")
    result.rank = rank
    return result


def _operand(value: Any, least_rank: int) -> str:
    return f"({value})" if isinstance(value, _Infix) and value.rank < least_rank else written(value)


def case(subject: str, branches: Iterable[tuple[Any, Any]], otherwise: Any = None) -> str:
    """With no `subject`, each branch has a condition."""
    whens = "".join(f" WHEN {written(when)} THEN {written(then)}" for when, then in branches)
    rest = written(otherwise)
    if not whens:
        return rest
    if not subject and rest.startswith("CASE WHEN") and not isinstance(rest, _Infix):
        return f"CASE{whens}{rest.removeprefix('CASE')}"
    return f"CASE{f' {subject}' if subject else ''}{whens}{'' if rest == 'NULL' else f' ELSE {rest}'} END"


def choose(condition: str, then: Any, otherwise: Any = None) -> str:
    return case("", [(condition, then)], otherwise)


def total(values: list[str]) -> str:
    return _in_runs(values, lambda run: reduce(lambda left, right: infix(left, "+", right), run))


def call_on_all(function: str, values: list[str]) -> str:
    """An associative function, such as GREATEST."""
    return _in_runs(values, lambda run: f"{function}({', '.join(run)})" if len(run) > 1 else run[0])


def _in_runs(values: list[str], join: Callable[[list[str]], str]) -> str:
    while len(values) > _RUN:
        values = [join(values[start : start + _RUN]) for start in range(0, len(values), _RUN)]
    return join(values)
