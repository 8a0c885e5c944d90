"""The source columns of a model, and how each is read from new data."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from logitkit.data.table import Table
from logitkit.data.table.cells import Label, is_marker, number_label, tidy
from logitkit.data.table.columns import Labels, ValueLabels, to_label, to_labels
from logitkit.data.table.intervals import Band, find_bands
from logitkit.data.table.notation import PLAIN, Notation

MISSING, UNSEEN = -1, -2  # the codes of values that are no level


class Numeric(Struct, frozen=True, tag="numeric", forbid_unknown_fields=True, omit_defaults=True):
    """A column of numbers, or of dates counted in days since 1970-01-01."""

    name: str
    mean: float
    fill: float | None = None  # stands in for a missing value
    date: bool = False
    notation: Notation = PLAIN
    label: str = ""  # what the source calls it in words, for tables

    def read(self, table: Table) -> np.ndarray:
        """Floats, with NaN where the value is missing, even if there is a `fill`."""
        name = table.find(self.name)
        return (
            table.days(name, self.notation.day_first) if self.date else table.new_numbers(name, self.notation)
        )


class Categorical(
    Struct, frozen=True, dict=True, tag="categorical", forbid_unknown_fields=True, omit_defaults=True
):
    """A column of levels, the reference first. The level None is that of missing values."""

    name: str
    levels: list[Label | None]
    frequencies: list[float]  # each level's share of the training weight
    imputed: bool = False  # if so, and no level is None, a missing value counts as an unseen level
    notation: Notation = PLAIN
    label: str = ""
    banded: bool = False  # the levels are intervals, as pd.cut names them, so that a number finds its own
    typed: bool = False  # learnt from a frame, whose text is literal: `notation.na` then holds only for files

    def __post_init__(self) -> None:
        if not 0 < len(self.levels) == len(self.frequencies) == len(set(self.levels)):
            raise ValueError(f"{self.name!r} needs distinct levels and a frequency for each")
        if self.banded and not self.bands:
            raise ValueError(f"the levels of {self.name!r} are not intervals")

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.levels)

    @property
    def level_names(self) -> list[str]:
        missing = "(missing)" if "missing" in self.levels else "missing"
        return [missing if level is None else str(level) for level in self.levels]

    @cached_property
    def bands(self) -> list[Band]:
        """From low to high. A number outside them all is missing, as it is for pd.cut."""
        return find_bands(self.levels) if self.banded else []

    @cached_property
    def missing_texts(self) -> tuple[str, ...]:
        """What means missing wherever it comes from."""
        return (
            () if self.typed else tuple(text for text in self.notation.na if text not in self.matcher.exact)
        )

    def code(self, value: object) -> int:
        """The position of any value's level, or MISSING, or UNSEEN."""
        label = to_label(value)
        if isinstance(label, str) and label not in self.matcher.exact:
            number = self.notation.number(label) if self.notation.decimal or self.banded else None
            label = None if label in self.missing_texts else label if number is None else tidy(number)
        if self.banded and isinstance(label, int | float):
            return next((band.code for band in self.bands if band.holds(label)), self._missing_code)
        code = self.matcher.find(label)
        return self._missing_code if code == MISSING else code

    @property
    def _missing_code(self) -> int:
        return self.matcher.exact.get(None, UNSEEN) if self.imputed else MISSING

    def read(self, table: Table) -> np.ndarray:
        """The `code` of every row."""
        name = table.find(self.name)
        if self.banded and _holds_numbers(table, name):
            numbers = table.new_numbers(name, self.notation)
            codes = np.full(len(table), self._missing_code, np.int32)
            for band in self.bands:
                codes[band.holds(numbers)] = band.code
            return codes
        return self.codes(new_labels(table, name, self.notation, self.matcher))

    def codes(self, labels: Labels) -> np.ndarray:
        exact = self.matcher.exact
        per_level = [exact[level] if level in exact else self.code(level) for level in labels.levels]
        return labels.lookup(per_level, self._missing_code, np.int32)


def new_labels(table: Table, name: str, notation: Notation, known: Matcher) -> Labels:
    """A column's levels as training read them: as numbers, if it gave them a decimal mark and they are."""
    if isinstance(table[name], ValueLabels) and known.numeric:
        return table.number_labels(name)
    if notation.decimal and not isinstance(table[name], np.ndarray) and _holds_numbers(table, name):
        return to_labels(table.new_numbers(name, notation))
    return table.labels(name, notation.na)


def _holds_numbers(table: Table, name: str) -> bool:
    column = table[name]
    return column.dtype.kind != "M" if isinstance(column, np.ndarray) else not table.parsed(name).unread


Variable = Numeric | Categorical


class Matcher:
    """Finds a value among known labels: as it is, else as the same number, else apart from letter case."""

    def __init__(self, labels: Sequence[Any]) -> None:
        self.exact: dict[Any, int] = dict(zip(labels, range(len(labels)), strict=True))

    @cached_property
    def _loose(self) -> dict[Label, int]:
        found: dict[Label, int] = {}
        for label, position in self.exact.items():
            if label is not None:
                key = _loose_key(label)
                found[key] = UNSEEN if key in found else position
        return found

    @cached_property
    def numeric(self) -> bool:
        return all(not isinstance(key, str) or key in ("true", "false") for key in self._loose)

    def find(self, value: object) -> int:
        """The position of the label that `value` means, or MISSING, or UNSEEN."""
        if (label := to_label(value)) is None:
            return MISSING
        for spelling in (label, str(label)):
            if spelling in self.exact:
                return self.exact[spelling]
        key = _loose_key(label)
        if (position := self._loose.get(key, self.exact.get(key))) is not None:
            return position
        return MISSING if self.numeric and is_marker(str(label)) else UNSEEN


def _loose_key(label: Label) -> Label:
    if isinstance(label, str):
        number = number_label(label)
        return label.casefold() if number is None else number
    return str(label).lower() if isinstance(label, bool) else label
