"""What is asked of a column's bands, and what training made of it."""

from __future__ import annotations

from itertools import pairwise
from math import isfinite
from typing import Literal

import numpy as np
from msgspec import Struct

from logitkit.data.limits import MAX_BANDS
from logitkit.data.messages import listing
from logitkit.data.table.cells import Label, tidy

Direction = Literal[-1, 0, 1]  # in which the risk runs as the values rise; 0 is neither


class Rule(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The arguments of `bins` and `woe`."""

    edges: tuple[float, ...] | None = None
    monotonic: bool = False
    direction: Direction = 0  # of monotonic bands; 0 is whichever fits better
    special: tuple[Label, ...] = ()
    min_share: float = 0.05
    max_bands: int = MAX_BANDS


class Bands(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The intervals [low, high) or groups of levels, then each special code, then missing values."""

    counts: tuple[float, ...]  # the training weight of each band
    events: tuple[float, ...]  # empty unless the target has two classes
    edges: tuple[float, ...] = ()
    groups: tuple[tuple[Label, ...], ...] = ()
    special: tuple[Label, ...] = ()
    missing: bool = False
    date: bool = False  # the edges are days since 1970-01-01
    cases: float = 0.0  # how many the counts rest on, if sampling weights make that differ from their sum

    def __post_init__(self) -> None:
        n_bands = self.n_ordered + len(self.special) + self.missing
        if n_bands != len(self.counts) or len(self.events) not in (0, n_bands) or min(self.counts) < 0:
            raise ValueError("bands need a count each")
        if not all(map(isfinite, self.edges)) or not all(a < b for a, b in pairwise(self.edges)):
            raise ValueError("the edges of bands must be finite and increase")

    @property
    def n_ordered(self) -> int:
        """The number of intervals, or of groups of levels."""
        return len(self.groups) or len(self.edges) + 1

    @property
    def names(self) -> list[str]:
        if self.groups:
            names = [listing([str(level) for level in group], 5) for group in self.groups]
        else:
            ends = ["-inf", *map(self._written, self.edges), "inf"]
            names = [f"{'[' if i else '('}{low}, {high})" for i, (low, high) in enumerate(pairwise(ends))]
        names += [f"special {code}" for code in self.special] + (["missing"] if self.missing else [])
        # A level may itself be called "missing", or have a comma in its name.
        return [f"{name} (band {i + 1})" if name in names[:i] else name for i, name in enumerate(names)]

    @property
    def woe(self) -> np.ndarray:
        """Each band's weight of evidence: the log of its share of non-events over its share of events."""
        others, events = self._shares()
        return np.log(others / events)

    @property
    def iv(self) -> np.ndarray:
        """Each band's part of the information value."""
        return np.subtract(*self._shares()) * self.woe

    def _shares(self) -> np.ndarray:
        table = np.array([np.subtract(self.counts, self.events), self.events])
        # A band of one class has infinite odds. It gets one more case, split like all the others.
        totals = table.sum(axis=1, keepdims=True)
        pure = (table <= 1e-12 * np.array(self.counts)).any(axis=0)
        return table / totals + pure / (self.cases or totals.sum())

    def _written(self, edge: float) -> str:
        if not self.date:
            return str(tidy(edge))
        return str(np.datetime_as_string(np.datetime64(round(edge * 86_400), "s"), unit="auto"))
