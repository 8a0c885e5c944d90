"""Turn the values seen in a column into its ordered levels."""

from __future__ import annotations

from typing import Any

from logitkit.data.cells import ANSWERS, number_label
from logitkit.data.messages import listing, option, quoted
from logitkit.data.plan import Plan
from logitkit.data.variables import Matcher
from logitkit.errors import DataError, suggestion


def settle_levels(plan: Plan, name: str, seen: dict[Any, float]) -> dict[Any, float]:
    """The weight of each level that occurs, in declared or sorted order, with None for missing last."""
    weights = {level: weight for level, weight in seen.items() if weight > 0 and level is not None}
    if plan.readings[name] != "declared":
        as_typed = name in plan.options.categorical
        weights = weights if as_typed else _one_spelling(name, weights)
        weights = {level: weights[level] for level in _in_order(list(weights))}
    return weights | {None: seen[None]} if seen.get(None) else weights


def position_of(wanted: object, levels: list[Any], what: str, name: str) -> int:
    """Where the level that an option names stands."""
    position = Matcher(levels).find(wanted)
    if position < 0:
        hint = (
            suggestion(wanted, levels) or f" Its values are {listing([quoted(level) for level in levels])}."
        )
        raise DataError(
            f"{what} is {quoted(wanted)}, which column {name!r} does not have in the rows used.{hint}"
        )
    return position


def as_numbers(levels: list[Any]) -> list[Any]:
    """Levels that are all numbers in their plainest spelling, as those numbers; any others as they are."""
    numbers = []
    for level in levels:
        number = number_label(level) if isinstance(level, str) else level
        if str(number) != str(level) or (number is None and level is not None):
            return levels
        numbers.append(number)
    return numbers


def _in_order(levels: list[Any]) -> list[Any]:
    if not any(isinstance(level, str) for level in levels):
        return sorted(levels)
    levels = sorted(levels, key=str)
    if all(str(level).lower() in ANSWERS for level in levels):
        return sorted(levels, key=lambda level: ANSWERS[str(level).lower()])
    if all(number_label(str(level)) is not None for level in levels):
        return sorted(levels, key=lambda level: number_label(str(level)) or 0)
    return levels


def _one_spelling(name: str, weights: dict[Any, float]) -> dict[Any, float]:
    """Merge yes with Yes under the commoner spelling. Other levels that differ in case alone are ambiguous."""
    if len({str(level).casefold() for level in weights}) == len(weights):
        return weights
    spellings: dict[str, list[Any]] = {}
    for level in sorted(weights, key=lambda level: (-weights[level], str(level))):
        spellings.setdefault(str(level).casefold(), []).append(level)
    for key, group in spellings.items():
        if len(group) > 1 and key not in ANSWERS:
            raise CaseClash(name, group[0], group[1])
    return {group[0]: sum(weights[level] for level in group) for group in spellings.values()}


class CaseClash(DataError):
    def __init__(self, name: str, common: str, rare: str) -> None:
        super().__init__(
            f"Column {name!r} has the levels {quoted(common)} and {quoted(rare)}, which differ only in case. If "
            f"they mean the same, spell them one way; if not, pass {option('categorical', [name])}."
        )
