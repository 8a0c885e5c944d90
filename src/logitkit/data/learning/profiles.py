"""Counts of what a column's cells hold. They decide nothing, and those of batches add up."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import filterfalse, islice
from math import isnan, isqrt
from typing import Literal

import numpy as np

from logitkit.data.limits import MAX_LEVELS
from logitkit.data.table import Dialect, Table
from logitkit.data.table.cells import Label, is_marker
from logitkit.data.table.columns import Labels, is_declared, to_labels
from logitkit.data.table.notation import NO_VOTES, Votes

FEW = 20  # different values: about the most that people use as a scale or a set of codes
_HEAD = 32  # numbers looked at first; most columns show in them that they are measurements
_ENOUGH_SAMPLED = 100_000  # words


@dataclass
class Profile:
    dialect: Dialect
    stated: Literal["dates", "declared", "text"] | None = None  # by the source's own types, or the user
    n_rows: int = 0  # that have a target
    gaps: Counter[str | None] = field(default_factory=Counter)  # in those rows, by marker; None is blank

    n_numbers: int = 0
    values: frozenset[Label] = frozenset()  # some of the different numbers or declared levels
    votes: Votes = NO_VOTES
    serial: tuple[float, float] | None = None  # the least and greatest of whole numbers that never repeat
    leading_zeros: bool = False
    only_digits: bool = True  # no cell has a sign, a fraction, a marker or a word, or is a typed number
    codes: Counter[str] = field(default_factory=Counter)  # numbers as typed, where they may be codes
    fractions: bool = False  # this and the next are known only after `measure`
    beyond_one: bool = False  # some number is not between 0 and 1

    words: Counter[str] = field(default_factory=Counter)  # cells that are neither numbers nor markers
    n_skipped: int = 0  # cells that `words` leaves out, where it is only a sample
    n_shared: int = 0  # words that a batch had in common with those before it

    @classmethod
    def of(
        cls, table: Table, name: str, counted: np.ndarray | None = None, every_value: bool = False
    ) -> Profile:
        """`counted` masks the rows that have a target. `every_value` asks for all `values`, up to FEW + 1."""
        column = table[name] if is_declared(table[name]) else table.unlabelled(name)
        profile = cls(table.dialect, n_rows=len(table) if counted is None else int(counted.sum()))
        if isinstance(column, Labels) and column.declared:
            profile.stated = "declared"
            profile.values = frozenset(column.levels[i] for i in np.flatnonzero(column.counts())[:2])
            profile._count_gaps(column.codes < 0, counted)
        elif not isinstance(column, np.ndarray):
            profile._count_text(table, name, counted, every_value)
            profile.only_digits &= name not in table.dialect.partitions
        elif column.dtype.kind == "M":
            profile.stated = "dates"
        else:
            profile.only_digits = False
            profile._count_numbers(column, counted, every_value)
        return profile

    @classmethod
    def of_levels(cls, table: Table, name: str) -> Profile:
        """For a column that is to be taken as text. Only which cells occur matters, and so counts are 1."""
        levels = list(map(str, to_labels(table[name]).levels))
        words = Counter(filterfalse(is_marker, levels))
        return cls(
            table.dialect, "text", gaps=Counter(cell for cell in levels if cell not in words), words=words
        )

    @classmethod
    def of_sample(cls, table: Table, name: str, counted: np.ndarray | None) -> Profile:
        """Among 12 sqrt(n) random rows, a column whose values occur r times each has 72 (r - 1) repeats."""
        rows = np.sort(np.random.default_rng(0).choice(len(table), 12 * isqrt(len(table)), replace=False))
        sample = cls.of(table.only(name).take(rows), name, None if counted is None else counted[rows])
        scale = len(table) / len(rows)
        return replace(
            sample,
            n_rows=round(sample.n_rows * scale),
            gaps=Counter({marker: round(n * scale) for marker, n in sample.gaps.items()}),
            n_skipped=round(sample.words.total() * (scale - 1)),
        )

    def measure(self, table: Table, name: str) -> None:
        """Look at every number of a column of weights, or of their target."""
        if not self.stated:
            column = table.unlabelled(name)
            numbers = column if isinstance(column, np.ndarray) else table.parsed(name).values
            self.fractions = numbers.dtype.kind == "f" and bool((np.floor(numbers) < numbers).any())
            self.beyond_one = bool(((numbers < 0) | (numbers > 1)).any())

    def _count_text(self, table: Table, name: str, counted: np.ndarray | None, every_value: bool) -> None:
        parsed = table.parsed(name)
        self.votes, self.leading_zeros = parsed.votes, parsed.leading_zeros
        self.words = Counter(parsed.unread)
        self._count_numbers(parsed.values, counted, every_value or bool(self.words))
        if self.n_numbers and not (self.words or self.leading_zeros or table.dialect.typed):
            self.only_digits = False
            return  # all numbers, whose text is not worth going through
        labels = to_labels(table[name])
        self.only_digits = all(isinstance(level, str) and level.isdecimal() for level in labels.levels)
        if self.leading_zeros or self.only_digits:
            cells = zip(labels.levels, labels.counts().tolist(), strict=True)
            self.codes = Counter({cell: n for cell, n in cells if n and cell not in self.words})
        if self.words.total() + self.n_numbers == len(table):
            self.gaps = Counter()  # what was counted as such were the words
            return
        counts = (labels if counted is None else labels[counted]).counts().tolist()
        cells = zip(labels.levels, counts, strict=True)
        self.gaps = Counter(
            {cell: n for cell, n in cells if n and cell not in self.words and is_marker(str(cell))}
        )
        self.gaps += Counter({None: self.n_rows - sum(counts)})

    def _count_numbers(self, numbers: np.ndarray, counted: np.ndarray | None, every_value: bool) -> None:
        """A wide frame would be slow to go through, so only what a few values leave open is looked up."""
        head, spaced = numbers[:_HEAD].tolist(), numbers[:: len(numbers) // _HEAD | 1].tolist()
        values, self.n_numbers = set(head), len(numbers)
        if len(values) < 2 or every_value or isnan(sum(head) + sum(spaced)):
            values = {value for value in values if value == value}
            missing = numbers != numbers
            self.n_numbers -= int(np.count_nonzero(missing))
            self._count_gaps(missing, counted)
            if self.n_numbers and len(values) < 2:
                values = {np.fmin.reduce(numbers).item(), np.fmax.reduce(numbers).item()}
            if every_value and 2 <= len(values) <= FEW:
                values = set(np.unique(numbers[~missing])[: FEW + 1].tolist())
        self.values = frozenset(values)
        could_count = head and head[0] % 1 == 0 and numbers.dtype != bool and len(set(head)) == len(head)
        if could_count and all(value % 1 == 0 for value in head):
            ordered = np.sort(numbers)
            if (ordered[1:] > ordered[:-1]).all() and (ordered == ordered.round()).all():
                self.serial = float(ordered[0]), float(ordered[-1])

    def _count_gaps(self, missing: np.ndarray, counted: np.ndarray | None) -> None:
        self.gaps += Counter({None: int(np.count_nonzero(missing if counted is None else missing & counted))})

    def merged(self, other: Profile) -> Profile:
        """The profile of both batches. It takes over the words and codes of this one."""
        n_skipped, n_shared = self.n_skipped, self.n_shared
        if len(self.words) <= (_ENOUGH_SAMPLED if n_skipped else MAX_LEVELS):
            n_skipped += other.n_skipped
            n_shared += other.n_shared + len(self.words.keys() & other.words.keys())
            self.words.update(other.words)
        if len(self.codes) <= MAX_LEVELS:
            self.codes.update(other.codes)
        serials = [profile.serial for profile in (self, other) if profile.n_numbers]
        spans = [span for span in serials if span is not None]
        all_serial = bool(spans) and len(spans) == len(serials)
        return Profile(
            dialect=self.dialect.merged(other.dialect),
            stated=self.stated or other.stated,
            n_rows=self.n_rows + other.n_rows,
            gaps=self.gaps + other.gaps,
            n_numbers=self.n_numbers + other.n_numbers,
            values=frozenset(islice(self.values | other.values, _HEAD)),
            votes=self.votes.merged(other.votes),
            serial=(min(spans)[0], max(high for _, high in spans)) if all_serial else None,
            leading_zeros=self.leading_zeros or other.leading_zeros,
            only_digits=self.only_digits and other.only_digits,
            codes=self.codes,
            fractions=self.fractions or other.fractions,
            beyond_one=self.beyond_one or other.beyond_one,
            words=self.words,
            n_skipped=n_skipped,
            n_shared=n_shared,
        )
