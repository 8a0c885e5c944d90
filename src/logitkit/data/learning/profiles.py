"""What a column holds. Each batch of rows gives a `Profile`; merged, they decide the column's type."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import islice
from math import isqrt
from typing import Literal

import numpy as np

from logitkit.data.limits import MAX_LEVELS
from logitkit.data.table import Table
from logitkit.data.table.cells import Label, to_days, unit_of
from logitkit.data.table.columns import Labels, Text

Type = Literal["empty", "number", "truth", "date", "text", "declared"]

EMPTY, ROW_COUNTER, _IDENTIFIER = "has no values", "numbers the rows", "looks like an identifier"
ONE_VALUE = "has one value and gaps"

_SAMPLE = 200  # of the distinct words, from which dates, units and free text are told
_FEW = 20  # distinct values
_MANY_ROWS = 20_000
_ENOUGH_SAMPLED = 100_000  # words
_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid)|unnamed: \d+|row ?_?names?)|.*[a-z](Id|ID)")
_KEY_NAME = re.compile(r"(.*[\W_])?(key|index|code|no\.?|num|number|#)", re.IGNORECASE)


@dataclass
class Profile:
    n_numbers: int = 0  # cells
    n_words: int = 0  # cells that are neither numbers nor markers for a missing one
    words: Counter[str] = field(default_factory=Counter)
    n_skipped: int = 0  # cells that `words` leaves out, where it is only a sample
    n_shared: int = 0  # words that a batch had in common with those before it
    day_first: Counter[bool] = field(default_factory=Counter)  # dates that read in only one order, by order
    n_distinct_numbers: int = 0  # at least; counted only among words and under the name of an identifier
    stated: Type | None = None  # by the source's own types, or by leading zeros
    serial: tuple[float, float] | None = None  # the least and greatest of whole numbers that never repeat
    some_values: frozenset[Label | None] = frozenset()  # all, with None for missing, unless there are several
    commas: frozenset[bool] = frozenset()  # for the batches with numbers, whether they had decimal commas

    @classmethod
    def of(cls, table: Table, name: str) -> Profile:
        column = table[name]
        if isinstance(column, Labels) and column.declared:
            return cls(stated="declared", some_values=_some_levels(column))
        if isinstance(column, np.ndarray):
            return cls(stated="date") if column.dtype.kind == "M" else cls._of_numbers(name, column)
        sampled = (
            cls._from_sample(table, name) if isinstance(column, Text) and len(table) > _MANY_ROWS else None
        )
        profile = sampled or cls._of_text(table, name)
        if profile.type == "date":
            doubtful = (word for word in profile.words if not word[:4].isdigit())
            orders = ([o for o in (True, False) if to_days(word, o) is not None] for word in doubtful)
            profile.day_first.update(order[0] for order in orders if len(order) == 1)
        return profile

    @classmethod
    def _of_text(cls, table: Table, name: str) -> Profile:
        parsed = table.parsed(name)
        if parsed.truth_values:
            return cls(n_numbers=len(table), stated="truth", some_values=_some_numbers(parsed.values))
        profile = cls._of_numbers(name, parsed.values)
        if parsed.unread:
            numbers = parsed.values[~np.isnan(parsed.values)] if profile.n_numbers else np.empty(0)
            n_words, n_distinct = sum(parsed.unread.values()), len(np.unique(numbers[:_MANY_ROWS]))
            profile = cls(len(numbers), n_words, Counter(parsed.unread), n_distinct_numbers=n_distinct)
        profile.commas = frozenset([parsed.comma or table.decimal == ","] if profile.n_numbers else [])
        # Whole numbers that a typed source stores as text, none of them marked missing, are codes too.
        codes = (
            table.typed and profile.n_numbers and all(str(v).isdecimal() for v in table.labels(name).levels)
        )
        if parsed.leading_zeros or codes:
            labels = table.labels(name)
            profile.stated = "text"
            profile.words = Counter(dict(zip(labels.levels, labels.counts().tolist(), strict=True)))
        if profile.words:
            profile.some_values = _some_levels(table.labels(name))
        return profile

    @classmethod
    def _of_numbers(cls, name: str, values: np.ndarray) -> Profile:
        """Looks at every value only if the first few leave a doubt, so the count may include missing ones."""
        head = [value for value in values[:32].tolist() if value == value]
        profile = cls(n_numbers=len(values) if head else int(np.count_nonzero(values == values)))
        profile.some_values = frozenset(head) if len(set(head)) > 1 else _some_numbers(values)
        if any(value % 1 for value in head) or not profile.n_numbers:
            return profile
        if _ID_NAME.fullmatch(name):
            profile.n_distinct_numbers = len(np.unique(values[:: len(values) // _MANY_ROWS + 1]))
        if len(set(head)) == len(values[:32]) and values.dtype != bool:
            ordered = np.sort(values)
            if (ordered[1:] > ordered[:-1]).all() and (ordered == ordered.round()).all():
                profile.serial = float(ordered[0]), float(ordered[-1])
        return profile

    @classmethod
    def _from_sample(cls, table: Table, name: str) -> Profile | None:
        """The profile of dates, or of text that hardly repeats, which would be slow to go through.

        Among 12 sqrt(n) random rows, a column whose values occur r times each has about 72 (r - 1) repeats.
        """
        table = replace(table, columns={name: table[name]})
        head = cls._of_text(table.take(slice(_SAMPLE)), name)
        if len(head.words) < _SAMPLE / 2 and head.type != "date":
            return None
        rows = np.random.default_rng(0).choice(len(table), 12 * isqrt(len(table)), replace=False)
        sample = cls._of_text(table.take(np.sort(rows)), name)
        unique = sample.type == "text" and len(sample.words) > len(rows) - 8
        return replace(sample, n_skipped=len(table) - len(rows)) if unique or sample.type == "date" else None

    def merged(self, other: Profile) -> Profile:
        """The profile of both batches. It takes over the words of this one."""
        words, n_skipped, n_shared = self.words, self.n_skipped, self.n_shared
        if len(words) <= (_ENOUGH_SAMPLED if n_skipped else MAX_LEVELS):
            n_skipped += other.n_skipped
            n_shared += other.n_shared + len(words.keys() & other.words.keys())
            words.update(other.words)
        serials = [profile.serial for profile in (self, other) if profile.n_numbers]
        spans = [span for span in serials if span is not None]
        return Profile(
            self.n_numbers + other.n_numbers,
            self.n_words + other.n_words,
            words,
            n_skipped,
            n_shared,
            self.day_first + other.day_first,
            max(self.n_distinct_numbers, other.n_distinct_numbers),
            self.stated or other.stated,
            (min(spans)[0], max(high for _, high in spans)) if spans and len(spans) == len(serials) else None,
            frozenset(islice(self.some_values | other.some_values, 3)),
            self.commas | other.commas,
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

    def why_unusable(self, name: str, grouped: bool, imputed: bool) -> str | None:
        """What the column is, if it is no predictor. In `grouped` data a row may have its own value."""
        kind = self.type
        if kind in ("empty", "date"):
            return {"empty": EMPTY, "date": "holds dates"}[kind]
        if len(self.some_values) == 2 and None in self.some_values and not imputed:
            return ONE_VALUE  # its gaps would cost rows, and leave it constant
        if kind == "number" and not self.n_words:
            low, high = self.serial or (0, np.inf)
            unique = self.n_numbers <= high - low + 1 < np.inf  # batches may repeat each other
            dense = high - low < 2 * self.n_numbers and self.n_numbers >= (15 if low <= 3 else 50)
            if unique and dense and not grouped:
                return ROW_COUNTER
            named = unique and (_ID_NAME.fullmatch(name) or _KEY_NAME.fullmatch(name))
            return _IDENTIFIER if named or self.n_distinct_numbers > _FEW else None
        if kind != "text":
            return None
        distinct, cells = len(self.words), self.words.total()
        if distinct > _FEW and np.median([word.count(" ") for word in islice(self.words, _SAMPLE)]) >= 5:
            return "holds free text"
        if self.n_skipped:  # how often two sampled cells are equal tells how often the average value occurs
            occurrences = 1 + 2 * self.n_shared * (cells + self.n_skipped) / cells**2
            return _IDENTIFIER if 1 / occurrences > 0.7 else None
        rarely_repeats = distinct > 0.7 * cells if distinct > _FEW else distinct == cells >= 5 and not grouped
        return _IDENTIFIER if rarely_repeats or distinct > MAX_LEVELS else None


def _some_numbers(values: np.ndarray) -> frozenset[Label | None]:
    ends = [np.fmin.reduce(values), np.fmax.reduce(values), values.max()] if len(values) else []
    return frozenset(end.item() if end == end else None for end in ends)


def _some_levels(labels: Labels) -> frozenset[Label | None]:
    used = [labels.levels[i] for i in np.flatnonzero(labels.counts())[:2]]
    return frozenset(used + [None] * bool(labels.codes.min(initial=0) < 0))
