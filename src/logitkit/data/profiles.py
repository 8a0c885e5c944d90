"""What a column holds. Each batch of rows gives a `Profile`; merged, they decide the column's type."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal

import numpy as np

from logitkit.data.cells import to_days, unit_of
from logitkit.data.columns import Labels
from logitkit.data.limits import MAX_LEVELS
from logitkit.data.table import Table

Type = Literal["empty", "number", "truth", "date", "text", "declared"]

EMPTY, ROW_COUNTER = "has no values", "numbers the rows"

_SAMPLE = 200  # of the distinct words, from which dates, units and free text are told
_FEW = 20  # distinct values
_ALL_DISTINCT = 50_000  # rows, after which a column that has not repeated itself is no longer remembered
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|uuid|key)|unnamed: \d+|index|row ?_?(names?|num(ber)?)?|#|no\.?)|.*[a-z](Id|ID)"
)


@dataclass
class Profile:
    n_numbers: int = 0  # cells
    n_words: int = 0  # cells that are neither numbers nor markers for a missing one
    words: Counter[str] = field(default_factory=Counter)
    countless: bool = False  # there were too many words to keep
    n_distinct_numbers: int = 0  # among words, in the batch with the most
    stated: Type | None = None  # by the source's own types, or by leading zeros
    serial: tuple[float, float] | None = None  # the least and greatest of whole numbers that never repeat

    @classmethod
    def of(cls, table: Table, name: str) -> Profile:
        column = table[name]
        if isinstance(column, Labels) and column.declared:
            return cls(stated="declared")
        if isinstance(column, np.ndarray):
            return cls(stated="date") if column.dtype.kind == "M" else cls._of_numbers(column)
        parsed = table.parsed(name)
        if not parsed.unread:
            profile = cls._of_numbers(parsed.values)
            # Whole numbers that a typed source stores as text, none of them marked missing, are codes.
            codes = table.typed and profile.n_numbers and all(map(_is_digits, table.labels(name).levels))
            profile.stated = (
                "truth" if parsed.truth_values else "text" if parsed.leading_zeros or codes else None
            )
            if profile.stated == "text":
                labels = table.labels(name)
                profile.words = Counter(dict(zip(labels.levels, labels.counts().tolist(), strict=True)))
            return profile
        numbers = parsed.values[~np.isnan(parsed.values)] if parsed.values.strides[0] else np.empty(0)
        return cls(
            n_numbers=len(numbers),
            n_words=sum(parsed.unread.values()),
            words=Counter(parsed.unread),
            n_distinct_numbers=len(np.unique(numbers[:10_000])),
            stated="text" if parsed.leading_zeros else None,
        )

    @classmethod
    def _of_numbers(cls, values: np.ndarray) -> Profile:
        """Looks at every value only if the first few leave a doubt; the count may include missing ones."""
        head = values[:32].tolist()
        if all(value != value for value in head):
            return cls(n_numbers=int(np.count_nonzero(values == values)))
        could_be_serial = all(value % 1 == 0 for value in head) and len(set(head)) == len(head)
        if could_be_serial and values.dtype != bool:
            ordered = np.sort(values)
            if (
                (ordered[1:] > ordered[:-1]).all()
                and np.isfinite(ordered[[0, -1]]).all()
                and not (ordered % 1).any()
            ):
                return cls(n_numbers=len(values), serial=(float(ordered[0]), float(ordered[-1])))
        return cls(n_numbers=len(values))

    def merged(self, other: Profile) -> Profile:
        """The profile of both batches. It takes over the words of this one."""
        words, countless = self.words, self.countless or other.countless
        if not self.countless:
            words.update(other.words)
            countless |= len(words) > MAX_LEVELS or _ALL_DISTINCT < words.total() == len(words)
        serials = [profile.serial for profile in (self, other) if profile.n_numbers]
        spans = [span for span in serials if span is not None]
        return Profile(
            self.n_numbers + other.n_numbers,
            self.n_words + other.n_words,
            Counter(dict(islice(words.items(), _SAMPLE))) if countless else words,
            countless,
            max(self.n_distinct_numbers, other.n_distinct_numbers),
            self.stated or other.stated,
            (min(spans)[0], max(high for _, high in spans)) if spans and len(spans) == len(serials) else None,
        )

    @property
    def type(self) -> Type:
        """A column of mostly numbers or dates has that type, so that reading it stops at the odd cell."""
        if not self.n_words:
            return self.stated or ("number" if self.n_numbers else "empty")
        if self.stated:
            return "text" if self.stated == "truth" else self.stated
        sample = list(islice(self.words, _SAMPLE))
        dates = sum(to_days(word, True) is not None or to_days(word, False) is not None for word in sample)
        if dates > len(sample) / 2 and self.n_words > self.n_numbers:
            return "date"
        if not self.n_numbers and len(sample) <= _FEW:
            return "text"
        # "12 kg" and "15 kg" are one kind of cell; tickets such as "A/5 21171" are many.
        kinds = {unit_of(word) or word for word in sample}
        if self.n_numbers > self.n_words:
            return "number" if len(kinds) <= _FEW else "text"
        return "number" if len(kinds) <= 3 and self.n_distinct_numbers + len(sample) > _FEW else "text"

    def why_unusable(self, name: str, grouped: bool) -> str | None:
        """What the column is, if it is no predictor. In `grouped` data a row may have its own value."""
        kind = self.type
        if kind in ("empty", "date"):
            return {"empty": EMPTY, "date": "holds dates"}[kind]
        if kind == "number" and self.serial is not None and not self.n_words:
            named, (low, high) = _ID_NAME.fullmatch(name), self.serial
            counts_rows = not grouped and self.n_numbers >= _FEW and high - low < 2 * self.n_numbers
            return ROW_COUNTER if counts_rows else "looks like an identifier" if named else None
        if kind != "text":
            return None
        distinct, cells = len(self.words), self.words.total()
        if distinct > _FEW and np.median([word.count(" ") for word in islice(self.words, _SAMPLE)]) >= 5:
            return "holds free text"
        rarely_repeats = distinct > 0.7 * cells if distinct > _FEW else distinct == cells >= 5 and not grouped
        return "looks like an identifier" if self.countless or rarely_repeats else None


def _is_digits(level: object) -> bool:
    return isinstance(level, str) and level.isdecimal()
