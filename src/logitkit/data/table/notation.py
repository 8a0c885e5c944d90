"""How a column's text spells its values. Training decides it, and the model keeps it."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from msgspec import Struct

from logitkit.data.table.cells import shapes, split_unit, to_days, to_number

Mark = Literal[".", ","]

OTHER_MARK: dict[str, Mark] = {".": ",", ",": "."}
_MARKS = frozenset(OTHER_MARK)
_INNER_MARK = re.compile("[.,' ’]")


class Notation(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """What is None was never shown by the training rows, and so is left to the cells of new ones."""

    decimal: Mark | None = None  # the other mark sets off thousands
    grouped: bool = False  # and was seen, or a space or an apostrophe in its place
    prefix: str = ""  # the unit, such as "$"
    suffix: str = ""  # or "%", or "months"
    day_first: bool | None = None  # of a date such as 02/03/2024
    na: tuple[str, ...] = ()  # what means missing among levels of text

    @property
    def unit(self) -> str:
        return f"{self.prefix} {self.suffix}".strip()

    def digits(self, text: str) -> str:
        """Clean text without this unit, if it has it."""
        quantity = split_unit(text) if self.prefix or self.suffix else None
        return quantity.digits if quantity and quantity.unit == (self.prefix, self.suffix) else text

    def number(self, text: str) -> float | None:
        """The number in clean text, with the unit or bare. None if there is none, or it reads two ways."""
        digits = self.digits(text)
        if self.decimal is None and "," in digits:
            return None
        return to_number(digits, self.decimal or ".")

    def days(self, text: str) -> float | None:
        """Days since 1970 of the date in clean text. None if there is none, or it reads two ways."""
        orders = (True, False) if self.day_first is None else (self.day_first,)
        readings = {to_days(text, order) for order in orders} - {None}
        return readings.pop() if len(readings) == 1 else None


PLAIN = Notation()


class Votes(NamedTuple):
    """What cells say about the decimal mark."""

    certain: Counter[str]  # by mark, the cells that read with no other, as 1.5 and 1.234,5 do
    doubtful: frozenset[str]  # the marks in cells that read both ways, as 1.234 does
    seen: frozenset[str] = frozenset()  # the marks, spaces and apostrophes within any number

    @classmethod
    def of(cls, cells: Iterable[str]) -> "Votes":
        certain: Counter[str] = Counter()
        doubtful, seen = set[str](), set[str]()
        for shape, n_cells in Counter(shapes(cells)).items():
            fitting, inner = _marks(shape)
            seen |= inner
            if len(fitting) == 1:
                certain[fitting] += n_cells
            else:
                doubtful |= inner & _MARKS
        return cls(certain, frozenset(doubtful), frozenset(seen))

    def merged(self, other: "Votes") -> "Votes":
        return Votes(self.certain + other.certain, self.doubtful | other.doubtful, self.seen | other.seen)

    def notation(self, likely: frozenset[str], prefix: str = "", suffix: str = "") -> Notation:
        decimal = self.decimal(likely)
        return Notation(decimal, bool(self.seen - {decimal}), prefix, suffix)

    def decimal(self, likely: frozenset[str]) -> Mark | None:
        """The mark of most certain cells, else the one `likely` mark, else a point if it has no rival."""
        if self.certain:
            return "," if self.certain[","] > self.certain["."] else "."
        if len(likely) == 1:
            return "," if "," in likely else "."
        return "." if self.doubtful == {"."} and not likely else None


NO_VOTES = Votes(Counter(), frozenset())


@lru_cache(4096)
def _marks(shape: str) -> tuple[str, frozenset[str]]:
    """If a number has marks within it: the decimal marks with which it reads, and those that it has."""
    inner = frozenset(_INNER_MARK.findall(shape))
    fitting = "".join(mark for mark in ".," if inner and to_number(shape, mark) is not None)
    return fitting, inner if fitting else frozenset()


def date_order(cells: Iterable[str]) -> bool | None:
    """Whether the day comes first, by most of the dates that read in only one order. None if none does."""
    lead = 0
    settled = False
    for cell in cells:
        if not cell[:4].isdigit():
            vote = (to_days(cell, True) is not None) - (to_days(cell, False) is not None)
            lead, settled = lead + vote, settled or bool(vote)
    return lead >= 0 if settled else None
