"""The one rule for a column's type and notation, applied to the profile of all its rows.

A filled cell has one *form*: a plain number, a number with a certain unit, a date, true or false, or a word.
A column whose cells all have the same form has that type. In a column of several forms, the commonest that
is not words wins if the other cells look like slips, and reading then stops at the first of them with a
message. Otherwise the column is text. Numbers that are spelt as codes are text too.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from itertools import islice
from typing import Literal, NamedTuple
from unicodedata import category

import numpy as np

from logitkit.data.learning.profiles import FEW, Profile
from logitkit.data.messages import option
from logitkit.data.table import Table
from logitkit.data.table.cells import QUOTED_NA, TEXT_MARKERS, TRUTH, split_unit, to_days, to_number
from logitkit.data.table.columns import Decimals, Text
from logitkit.data.table.notation import NO_VOTES, PLAIN, Notation, Votes, date_order
from logitkit.data.table.parsing import LEADING_ZERO
from logitkit.findings import Finding

ColumnKind = Literal["empty", "numbers", "truth", "dates", "text", "declared"]
Form = str | tuple[str, str]  # "numbers", "truth", "dates", or what stands before and after a number

_SAMPLE = 200  # of the different words, whose forms stand for all
_MANY_ROWS = 20_000  # past which going through every cell in Python would show in a fit's time
_SUFFIX = re.compile(r"[%‰°]|/?[^\W\d_]")
_RANGE = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?[-–] ?\d+|\d+ ?\+|\d* ?(or )?(more|less|fewer)", re.IGNORECASE)
_COUNTRY = re.compile(r"[A-Z]{2}")


class ColumnType(NamedTuple):
    kind: ColumnKind
    notation: Notation = PLAIN
    slips: bool = False  # some cells have another form


_TYPED_NUMBERS = ColumnType("numbers")


def column_type(profile: Profile) -> ColumnType:
    if profile.stated:
        return ColumnType(profile.stated, PLAIN if profile.stated == "dates" else text_notation(profile))
    if not profile.n_numbers and not profile.words:
        return ColumnType("empty")
    # Nobody writes the quantity 007, or keeps whole numbers as text in a source that has numbers.
    if profile.leading_zeros or (profile.only_digits and profile.dialect.typed):
        return ColumnType("text", text_notation(profile))
    likely = profile.dialect.likely_marks
    if not profile.words and profile.votes is NO_VOTES and not likely:
        return _TYPED_NUMBERS
    form, slips = _winning_form(profile)
    match form:
        case "numbers":
            return ColumnType("numbers", profile.votes.notation(likely), slips)
        case "truth":
            return ColumnType("truth")
        case "dates":
            return ColumnType("dates", Notation(day_first=date_order(profile.words)), slips)
        case (str(prefix), str(suffix)):
            votes = Votes.of(map(Notation(prefix=prefix, suffix=suffix).digits, profile.words))
            if prefix and votes.doubtful == {","} and not profile.dialect.decimal:
                likely = frozenset(".")  # money has no three decimals, so $7,700 is thousands
            return ColumnType("numbers", votes.notation(likely, prefix, suffix), slips)
    return ColumnType("text", text_notation(profile))


def text_notation(profile: Profile) -> Notation:
    """What means missing among levels. NA does not where it is only ever quoted, or among country codes.

    Among a file's codes that are all digits, whatever means missing among numbers does too.
    """
    na = set(TEXT_MARKERS)
    if not profile.dialect.delimited:
        na -= {*profile.gaps, *profile.words}
    countries = profile.words and not profile.n_numbers and all(map(_COUNTRY.fullmatch, profile.words))
    if countries or (QUOTED_NA in profile.gaps and "NA" not in profile.gaps):
        na.discard("NA")
    others = profile.gaps.keys() - {None, QUOTED_NA, *TEXT_MARKERS}
    if not (others and profile.dialect.delimited and all(map(str.isdecimal, profile.words))):
        others = set()
    return Notation(na=(*(marker for marker in TEXT_MARKERS if marker in na), *sorted(map(str, others))))


def notation_findings(name: str, profile: Profile, notation: Notation) -> list[Finding]:
    if notation.unit:
        example = next(iter(profile.words))
        number = notation.number(example) or 0
        message = (
            f"Column {name!r} is in {notation.unit}: {example!r} is the number {number:.12g}. "
            f"Pass {option('categorical', [name])} if its values are levels."
        )
        return [Finding("unit", [name], message)]
    by_codes = "NA" in profile.gaps and "NA" not in notation.na
    if profile.dialect.delimited and notation.na and (by_codes or QUOTED_NA in profile.gaps):
        why = "all its other values are two capital letters too" if by_codes else "the file quotes it"
        advice = f"Pass {option('na', ['NA'])} if it means missing."
        message = f"In column {name!r}, NA is a level, since {why}. {advice}"
        return [Finding("na_level", [name], message)]
    return []


def profile_of(table: Table, name: str, counted: np.ndarray | None, every_value: bool = False) -> Profile:
    """A column's profile. A random sample serves for a long one, if it leaves nothing to find out."""
    column = table[name]
    if isinstance(column, Text) and not isinstance(column, Decimals) and len(table) > _MANY_ROWS:
        head = Profile.of(table.only(name).take(slice(_SAMPLE)), name)
        if len(head.words) > _SAMPLE / 2 or column_type(head).kind == "dates":
            sample = Profile.of_sample(table, name, counted)
            if _is_enough(sample):
                return sample
    return Profile.of(table, name, counted, every_value)


def _is_enough(sample: Profile) -> bool:
    kind, notation, slips = column_type(sample)
    if kind == "dates":
        return not slips and (
            notation.day_first is not None or all(word[:4].isdigit() for word in sample.words)
        )
    return kind == "text" and len(sample.words) > max(sample.words.total() - 8, _SAMPLE)  # hardly repeats


def _winning_form(profile: Profile) -> tuple[Form | None, bool]:
    """The form that gives the column its type, if one does, and whether some cells have another."""
    if not profile.words:
        return "numbers", False
    sample = list(islice(profile.words, _SAMPLE))
    scale = (profile.words.total() + profile.n_skipped) / sum(profile.words[word] for word in sample)
    cells: dict[Form, float] = defaultdict(float, {"numbers": profile.n_numbers} if profile.n_numbers else {})
    n_values = Counter[Form]({"numbers": len(profile.values)})
    for word in sample:
        form = _form(word, many=len(sample) > FEW)
        cells[form] += profile.words[word] * scale
        n_values[form] += 1
    typed = [form for form in cells if form in ("numbers", "truth", "dates") or _is_unit(form)]
    if not typed:
        return None, False
    best = max(typed, key=cells.__getitem__)
    if len(cells) == 1:
        if best in ("numbers", "dates"):  # any other cell will not read as a date
            return best, best == "numbers"
        rest = islice(profile.words, _SAMPLE, None)
        return best, any(_form(word, many=True) != best for word in rest)
    most, n_others = cells[best] > sum(cells.values()) / 2, len(cells) - 1
    if best == "dates":
        return (best if most else None), True
    # Slips come in few forms: "unknown", "12 kg", "<5". Tickets and diagnoses mix numbers with many words.
    if n_values[best] > FEW:
        slips = n_others <= (FEW if most else 3)
    else:  # a few values may be a scale, as "2 years" is beside "10+ years", and 0, 1 and 2 are beside "3+"
        slips = best == "numbers" and most and n_others <= FEW and not all(map(_RANGE.fullmatch, sample))
    return (best if slips else None), True


def _form(word: str, many: bool) -> Form:
    """Each word is a form of its own. Only among `many` values are letters joined to a number its unit."""
    if word.lower() in TRUTH:
        return "truth"
    if any(to_number(word, mark) is not None for mark in ".,"):  # but not with the column's decimal mark
        return "numbers"
    if to_days(word, True) is not None or to_days(word, False) is not None:
        return "dates"
    quantity = split_unit(word)
    if not quantity or (quantity.joined and not many) or LEADING_ZERO.match(quantity.digits):
        return repr(word)
    is_number = any(to_number(quantity.digits, mark) is not None for mark in ".,")
    return quantity.unit if is_number else repr(word)


def _is_unit(form: Form) -> bool:
    """A currency before the number, or a currency, a sign like % or a word after it. Not <5, 18+ or (3)."""
    if isinstance(form, str) or not any(form):
        return False
    prefix, suffix = form
    before = not prefix or category(prefix[-1]) == "Sc"
    return before and (not suffix or category(suffix[0]) == "Sc" or bool(_SUFFIX.match(suffix)))
