"""Levels that name intervals, as those of pandas' cut and qcut, Polars' and R's do."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

_EDGE = r"\s*([+-]?(?:\d+\.?\d*(?:e[+-]?\d+)?|inf))\s*"
_INTERVAL = re.compile(rf"([(\[]){_EDGE},{_EDGE}([)\]])", re.IGNORECASE)


class Band(NamedTuple):
    code: int  # the position of its level
    low: float
    high: float
    low_closed: bool
    high_closed: bool

    def holds(self, x: Any) -> Any:
        """For a number, or for each of an array."""
        above = x >= self.low if self.low_closed else x > self.low
        return above & (x <= self.high if self.high_closed else x < self.high)


def find_bands(levels: Sequence[object]) -> list[Band]:
    """From low to high, if every level but None is an interval and no two overlap. Otherwise none."""
    bands = []
    for code, level in enumerate(levels):
        if level is not None:
            if not (match := _INTERVAL.fullmatch(str(level))):
                return []
            bands.append(Band(code, float(match[2]), float(match[3]), match[1] == "[", match[4] == "]"))
    bands.sort(key=lambda band: band.low)
    overlap = any(a.high > b.low or (a.holds(b.low) and b.low_closed) for a, b in pairwise(bands))
    return [] if overlap else bands
