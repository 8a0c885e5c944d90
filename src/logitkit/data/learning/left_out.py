"""Which columns, of those that nobody named, are no predictors."""

from __future__ import annotations

import re
from collections.abc import Mapping
from itertools import islice
from statistics import median
from typing import NamedTuple

from logitkit.data.learning.column_types import ColumnType
from logitkit.data.learning.profiles import FEW, Profile
from logitkit.data.learning.request import Request
from logitkit.data.limits import MAX_LEVELS
from logitkit.data.messages import listing, option
from logitkit.data.options import ColumnOptions
from logitkit.errors import DataError
from logitkit.findings import Finding

ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid)|unnamed: \d+|row ?_?names?)|.*[a-z](Id|ID)")
_KEY_NAME = re.compile(r"(.*[\W_])?(key|index|code|no\.?|num|number|#)", re.IGNORECASE)
# Past this share of different values most levels have one row, from which nothing can be learnt.
_UNIQUE_SHARE = 0.7
_SENTENCE = 6  # words; names of places and products have fewer


class Reason(NamedTuple):
    code: str  # of the finding
    text: str
    advice: str = "Name it in a formula to use it."

    def finding(self, name: str) -> Finding:
        message = f"Column {name!r} {self.text}, so it was left out. {self.advice}"
        return Finding(self.code, [name], message.strip())


NO_COLUMN = Reason("", "is an index or a margin")  # which nobody would miss, so it gets no finding
ROW_COUNTER = Reason("identifier", "numbers the rows")
IDENTIFIER = Reason("identifier", "looks like an identifier")


def leave_out(
    request: Request,
    profiles: Mapping[str, Profile],
    types: Mapping[str, ColumnType],
    findings: list[Finding],
) -> set[str]:
    """The columns to leave out. Their reasons are added to `findings`."""
    reasons = {
        name: reason
        for name in request.variables
        if name in request.optional and (reason := _reason(name, profiles[name], types[name], request))
    }
    if reasons and len(reasons) == len(request.variables):
        # With nothing else, a counter is a dose or a year, and a column with many gaps is worth its rows.
        kept = [name for name, reason in reasons.items() if reason.code == "mostly_missing"]
        kept = kept or [
            name for name, reason in reasons.items() if reason == ROW_COUNTER and len(reasons) == 1
        ]
        if not kept:
            why = listing([f"{name!r} {reason.text}" for name, reason in reasons.items()])
            raise DataError(f"No column can serve as a predictor: {why}. Name the ones to use in a formula.")
        reasons = {name: reason for name, reason in reasons.items() if name not in kept}
    findings += [reason.finding(name) for name, reason in reasons.items() if reason != NO_COLUMN]
    return set(reasons)


def _reason(name: str, profile: Profile, type_: ColumnType, request: Request) -> Reason | None:
    """A column goes if it only tells rows apart, is no measurement or level, or would cost too many rows."""
    if name in profile.dialect.index or (type_.kind == "empty" and name.startswith("Unnamed: ")):
        return NO_COLUMN
    if type_.kind == "empty":
        return Reason("constant", "has no values", "")
    if type_.kind == "dates":
        return Reason("identifier", "holds dates")
    options = request.options
    grouped = options.weights is not None or options.trials is not None  # a row may then have its own value
    reason = None
    if type_.kind == "text":
        reason = _of_text(profile, grouped)
    elif type_.kind == "numbers" and not profile.words:
        reason = _of_numbers(name, profile, grouped)
    if reason or not profile.gaps or name in request.may_be_missing:
        return reason
    return _of_gaps(profile, type_, options)


def _of_numbers(name: str, profile: Profile, grouped: bool) -> Reason | None:
    n_numbers = profile.n_numbers
    if profile.serial:
        low, high = profile.serial
        if n_numbers <= high - low + 1:  # or else batches repeat each other
            # A filter may have taken half of the rows. A short run that starts high may be years or ages.
            if high - low < 2 * n_numbers and n_numbers >= (15 if low <= 3 else 50) and not grouped:
                return ROW_COUNTER
            if ID_NAME.fullmatch(name) or _KEY_NAME.fullmatch(name):
                return IDENTIFIER
    many_whole = len(profile.values) > FEW and not any(float(value) % 1 for value in profile.values)
    return IDENTIFIER if many_whole and ID_NAME.fullmatch(name) else None


def _of_text(profile: Profile, grouped: bool) -> Reason | None:
    words = profile.words + profile.codes if profile.codes else profile.words
    n_values, n_cells = len(words), words.total()
    if n_values > FEW and median(word.count(" ") + 1 for word in islice(words, 200)) >= _SENTENCE:
        return Reason("identifier", "holds free text")
    if profile.n_skipped:  # how often two sampled cells are equal tells how often the average value occurs
        occurrences = 1 + 2 * profile.n_shared * (n_cells + profile.n_skipped) / n_cells**2
        unique = 1 / occurrences > _UNIQUE_SHARE
    elif n_values > FEW:
        unique = n_values > min(_UNIQUE_SHARE * n_cells, MAX_LEVELS)
    else:
        unique = n_values == n_cells >= 5 and not grouped
    return IDENTIFIER if unique else None


def _of_gaps(profile: Profile, type_: ColumnType, options: ColumnOptions) -> Reason | None:
    markers = {m for m in profile.gaps if m is None or type_.kind != "text" or m in type_.notation.na}
    n_gaps = sum(profile.gaps[marker] for marker in markers)
    impute = option("missing", "impute")
    if n_gaps and len(profile.values) + len(profile.words) + len(profile.gaps.keys() - markers) == 1:
        return Reason(
            "constant", "has one value and gaps", f"With {impute} its gaps count as a second value."
        )
    if n_gaps > profile.n_rows / 2 and options.missing == "drop":
        advice = f"Pass {impute} to keep both it and its rows, or name it in a formula."
        return Reason("mostly_missing", f"is missing in {n_gaps / profile.n_rows:.0%} of the rows", advice)
    return None
