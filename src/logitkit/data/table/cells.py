"""What the text of one cell means."""

import math
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple
from unicodedata import normalize

Label = bool | int | float | str

# These mean "missing" among numbers and dates, in any letter case.
MARKERS = frozenset(
    {"na", "n/a", "nan", "null", "?", ".", "<na>", "nat", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
)
# These do among the words of a text file too. "None" and "Na" are too often real answers.
TEXT_MARKERS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "?", "\\N")
QUOTED_NA = '"NA"'  # R quotes the text NA, to tell it from a missing value
TRUTH = {"false": 0.0, "true": 1.0}
ANSWERS = {**TRUTH, "no": 0.0, "yes": 1.0}

_ONES = str.maketrans("23456789", "11111111")
_TYPOGRAPHY = str.maketrans("−－．’", "--.'")
_NUMBER = r"[+-]?(?:(?:\d+|[1-9]\d{0,2}(?:[G ']\d{3})+)(?:[M]\d*)?|[M]\d+)(?:[eE][+-]?\d+)?"
_GROUP_MARKS = {".": ",", ",": "."}
_NUMBERS = {mark: re.compile(_NUMBER.replace("M", mark).replace("G", g)) for mark, g in _GROUP_MARKS.items()}
_QUANTITY = re.compile(
    r"(?P<sign>[-+−]?)(?P<prefix>(?:[A-Z]{0,3}[^-+−\w\s.,]{1,2})?) ?"
    r"(?P<digits>[-+−]?[.,]?\d(?:[\d.,'’ ]*\d)?)(?P<space> ?)"
    r"(?P<suffix>(?:[^\d\s.,]\D{0,15}(?:(?<=m)[23])?)?)"
)

_DATE = re.compile(r"(\d{1,4}|[A-Za-z]{3,9})[-/. ]+(\d{1,2}|[A-Za-z]{3,9})[-/., ]+(\d{1,4})(?:[T ]+(.+))?")
_CLOCKS = ("%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name: str(n) for n, month in enumerate(_MONTHS.split(), 1) for name in (month, month[:3])}


def clean(text: str) -> str:
    """Text without the differences that nobody sees: outer spaces, no-break spaces, decomposed accents."""
    if not text.isascii():
        text = normalize("NFC", text.encode(errors="backslashreplace").decode())  # JSON holds no surrogates
        text = text.replace("\xa0", " ").replace("\u202f", " ").replace("\ufeff", "")
    return text.strip("\0").strip()


def cleaner(text: str) -> Callable[[str], str]:
    """The quickest function that does what `clean` does to any part of `text`."""
    return str.strip if text.isascii() and "\0" not in text else clean


def shapes(cells: Iterable[str]) -> list[str]:
    """The cells with 1 for each digit but 0. A number's shape reads as it does, and many share a few."""
    return "\0".join(cells).translate(_ONES).split("\0")


def is_marker(text: str) -> bool:
    return text.lower() in MARKERS or text == QUOTED_NA


def to_number(text: str, decimal: str = ".") -> float | None:
    """The finite number that clean text spells with this decimal mark, or None."""
    if not text.isascii():
        text = text.translate(_TYPOGRAPHY)
    if not _NUMBERS[decimal].fullmatch(text):
        return None
    digits = text.replace(_GROUP_MARKS[decimal], "").replace(" ", "").replace("'", "")
    number = float(digits.replace(decimal, "."))
    return number if math.isfinite(number) else None


class Quantity(NamedTuple):
    """Text such as "-$5", "(3)" or "12 kg"."""

    digits: str  # with their sign
    unit: tuple[str, str]  # what stands before and after them
    joined: bool  # letters follow the digits without a space, as in 12kg, but also in 4G and 20s


def split_unit(text: str) -> Quantity | None:
    if not (match := _QUANTITY.fullmatch(text)):
        return None
    sign, prefix, digits, space, suffix = match.groups()
    return Quantity(sign + digits, (prefix, suffix), suffix[:1].isalpha() and not space)


def tidy(value: Any) -> Any:
    """A value as a label: 1.0 is 1."""
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value


def number_label(text: str) -> int | float | None:
    """The number that text spells, as a label. Long whole numbers keep every digit."""
    if text.isdecimal() and len(text) < 40:
        return int(text)
    if (number := to_number(text)) is None and "," in text:
        number = to_number(text, ",")
    return None if number is None else tidy(number)


def to_days(text: str, day_first: bool) -> float | None:
    """Days since 1970 of a date or a time stamp, or None. `day_first` settles 01/02/2024."""
    if not (match := _DATE.fullmatch(text)):
        return None
    first, second, last, clock = match.groups()
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, last
    elif first.isalpha() or not (day_first or second.isalpha()):
        month, day, year = first, second, last
    else:
        day, month, year = first, second, last
    if len(year) == 2:
        year = ("20" if year < "69" else "19") + year  # POSIX's rule
    month = _MONTH_NUMBERS.get(month.lower(), month)
    stamp = f"{year}-{month:0>2}-{day:0>2}T{_iso_clock(clock or '00:00')}"
    try:
        moment = datetime.fromisoformat(stamp)
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / 86_400


def _iso_clock(clock: str) -> str:
    if clock[1:2] == ":" or clock[-1] in "Mm":
        for pattern in _CLOCKS:
            with suppress(ValueError):
                return datetime.strptime(clock, pattern).time().isoformat()
    return clock.removesuffix(" UTC")
