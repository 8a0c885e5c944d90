"""Turn the values seen in a column into its ordered levels."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

from logitkit.data.encoding.variables import Matcher
from logitkit.data.learning.plan import Plan
from logitkit.data.messages import listing, option, quoted, values
from logitkit.data.table.cells import ANSWERS, Label, number_label
from logitkit.data.table.intervals import find_bands
from logitkit.errors import DataError, suggestion
from logitkit.findings import Finding


@dataclass
class OddLevel(Exception):
    """A level that may be a slip. Totals do not say where it is, so whoever has the rows words the error."""

    column: str
    level: Label
    complaint: str


def settle_levels(
    plan: Plan, name: str, seen: Mapping[Any, float], findings: list[Finding]
) -> dict[Any, float]:
    """The weight of each level that occurs, in declared or sorted order, with None for missing last."""
    weights = {level: weight for level, weight in seen.items() if weight > 0 and level is not None}
    if plan.readings[name] != "declared" and str not in set(map(type, weights)):
        weights = dict(sorted(weights.items()))  # numbers have no spellings
    elif plan.readings[name] != "declared":
        weights = weights if name in plan.options.categorical else _one_spelling(name, weights, findings)
        weights = {level: weights[level] for level in in_order(list(weights))}
    return weights | {None: seen[None]} if seen.get(None) else weights


def in_order(levels: list[Any]) -> list[Any]:
    """Numbers and intervals by value, no before yes, other text by code point, which no locale changes."""
    if all(rank(level) is not None for level in levels):
        return sorted(levels, key=lambda level: (rank(level), str(level)))
    if bands := find_bands(levels):
        return [levels[band.code] for band in bands] + [level for level in levels if level is None]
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


def _one_spelling(name: str, weights: dict[Any, float], findings: list[Finding]) -> dict[Any, float]:
    """Merge North and NORTH, in lower case unless one spelling is usual. Other such twins are ambiguous."""
    keys = {level: normalize("NFKC", str(level)).casefold().removesuffix(".") for level in weights}
    if len(set(keys.values())) == len(keys):
        return weights
    spellings: dict[str, list[Any]] = {}
    for level in sorted(weights, key=lambda level: (-weights[level], str(level))):
        spellings.setdefault(keys[level], []).append(level)
    merged, words = {}, []
    for common, *others in spellings.values():
        for other in others:
            in_case = str(other).casefold() == str(common).casefold()
            if not (in_case and _is_word(str(common)) and _is_word(str(other))):
                complaint = (
                    f"which differs from {quoted(common)} only in {'case' if in_case else 'form'}. If they "
                    f"are the same level, spell them one way; if not, pass {option('categorical', [name])}."
                )
                raise OddLevel(name, other, complaint)
        total = sum(weights[level] for level in (common, *others))
        merged[common if weights[common] > 0.6 * total else common.lower()] = total
        if others and str(common).lower() not in ANSWERS:
            words.append(" = ".join(map(quoted, sorted([common, *others]))))
    if words:
        message = (
            f"In column {name!r}, words that differ only in letter case are one level: "
            f"{listing(sorted(words), 5)}. Pass {option('categorical', [name])} to keep them apart."
        )
        findings.append(Finding("merged_levels", [name], message))
    return merged


def _is_word(text: str) -> bool:
    """Case is a habit in a word, and a meaning in a code such as the rating Baa or the genotype AaBbCc."""
    varied = any(len(set(run)) > 2 for run in re.findall(r"[^\W\d_]+", text.lower()))
    return text.lower() in ANSWERS or (varied and len(re.findall("[a-z][A-Z]", text)) < 2)
