"""Turn the values seen in a column into its ordered levels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

from logitkit.data.encoding.variables import Matcher
from logitkit.data.learning.plan import Plan
from logitkit.data.messages import option, quoted, values
from logitkit.data.table.cells import ANSWERS, Label, number_label
from logitkit.errors import DataError, suggestion


@dataclass
class OddLevel(Exception):
    """A level that may be a slip. Totals do not say where it is, so whoever has the rows words the error."""

    column: str
    level: Label
    complaint: str


def settle_levels(plan: Plan, name: str, seen: Mapping[Any, float]) -> dict[Any, float]:
    """The weight of each level that occurs, in declared or sorted order, with None for missing last."""
    weights = {level: weight for level, weight in seen.items() if weight > 0 and level is not None}
    if plan.readings[name] != "declared":
        weights = weights if name in plan.options.categorical else _one_spelling(name, weights)
        weights = {level: weights[level] for level in in_order(list(weights))}
    return weights | {None: seen[None]} if seen.get(None) else weights


def in_order(levels: list[Any]) -> list[Any]:
    """Numbers by value, no before yes, and other text by code point, which no locale changes."""
    if all(rank(level) is not None for level in levels):
        return sorted(levels, key=lambda level: (rank(level), str(level)))
    return sorted(levels, key=str)


def rank(level: Label) -> float | None:
    """The number that a level stands for, if any: yes and true are 1."""
    if not isinstance(level, str):
        return level
    return ANSWERS[level.lower()] if level.lower() in ANSWERS else number_label(level)


def position_of(wanted: object, levels: list[Any], what: str, name: str) -> int:
    """Where the level that an option names stands."""
    position = Matcher(levels).find(wanted)
    if position < 0:
        hint = suggestion(wanted, levels) or f" Choose among {values(levels)}."
        raise DataError(f"{what} is {quoted(wanted)}, which no row used has in column {name!r}.{hint}")
    return position


def as_numbers(levels: list[Any]) -> list[Any]:
    """Levels that are all numbers in their plainest spelling, as those numbers; any others as they are."""
    numbers = []
    for level in levels:
        number = number_label(level) if isinstance(level, str) else level
        if level is not None and (number is None or str(number) != str(level)):
            return levels
        numbers.append(number)
    return numbers if len(set(numbers)) == len(numbers) else levels


def _one_spelling(name: str, weights: dict[Any, float]) -> dict[Any, float]:
    """Merge yes and Yes, in lower case unless one spelling is usual. Other such twins are ambiguous."""
    keys = {level: normalize("NFKC", str(level)).casefold().removesuffix(".") for level in weights}
    if len(set(keys.values())) == len(keys):
        return weights
    spellings: dict[str, list[Any]] = {}
    for level in sorted(weights, key=lambda level: (-weights[level], str(level))):
        spellings.setdefault(keys[level], []).append(level)
    for common, *others in spellings.values():
        for other in others:
            in_case = str(other).casefold() == str(common).casefold()
            if not (in_case and str(other).lower() in ANSWERS):
                complaint = (
                    f"which differs from {quoted(common)} only in {'case' if in_case else 'form'}. If they "
                    f"are the same level, spell them one way; if not, pass {option('categorical', [name])}."
                )
                raise OddLevel(name, other, complaint)
    totals = {key: sum(weights[level] for level in group) for key, group in spellings.items()}
    usual = {key: group[0] for key, group in spellings.items() if weights[group[0]] > 0.6 * totals[key]}
    return {usual.get(key, key): total for key, total in totals.items()}
