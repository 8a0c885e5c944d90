"""The source columns of a model, and how each is read from new data."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import Struct

from logitkit.data.table import Table
from logitkit.data.table.cells import Label, is_marker, number_label
from logitkit.data.table.columns import Labels, to_label

MISSING, UNSEEN = -1, -2  # the codes of values that are no level


class Numeric(Struct, frozen=True, tag="numeric", forbid_unknown_fields=True, omit_defaults=True):
    """A column of numbers, or of dates counted in days since 1970-01-01."""

    name: str
    mean: float
    fill: float | None = None  # stands in for a missing value
    date: bool = False

    def read(self, table: Table) -> np.ndarray:
        """Floats, with NaN where the value is missing, even if there is a `fill`."""
        name = table.find(self.name, any_case=True)
        return table.days(name) if self.date else table.numbers(name)


class Categorical(
    Struct, frozen=True, dict=True, tag="categorical", forbid_unknown_fields=True, omit_defaults=True
):
    """A column of levels, the reference first. The level None is that of missing values."""

    name: str
    levels: list[Label | None]
    frequencies: list[float]  # each level's share of the training weight
    imputed: bool = False  # if so, and no level is None, a missing value counts as an unseen level

    def __post_init__(self) -> None:
        if not 0 < len(self.levels) == len(self.frequencies) == len(set(self.levels)):
            raise ValueError(f"{self.name!r} needs distinct levels and a frequency for each")

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.levels)

    @property
    def level_names(self) -> list[str]:
        missing = "(missing)" if "missing" in self.levels else "missing"
        return [missing if level is None else str(level) for level in self.levels]

    def code(self, value: object) -> int:
        """The position of any value's level, or MISSING, or UNSEEN."""
        code = self.matcher.find(value)
        return self.matcher.exact.get(None, UNSEEN) if code == MISSING and self.imputed else code

    def read(self, table: Table) -> np.ndarray:
        """The `code` of every row."""
        return self.codes(table.labels(table.find(self.name, any_case=True)))

    def codes(self, labels: Labels) -> np.ndarray:
        exact = self.matcher.exact
        per_level = [exact[level] if level in exact else self.code(level) for level in labels.levels]
        return labels.lookup(per_level, self.code(None), np.int32)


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
    def _numeric(self) -> bool:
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
        return MISSING if self._numeric and is_marker(str(label)) else UNSEEN


def _loose_key(label: Label) -> Label:
    if isinstance(label, str):
        number = number_label(label)
        return label.casefold() if number is None else number
    return str(label).lower() if isinstance(label, bool) else label
