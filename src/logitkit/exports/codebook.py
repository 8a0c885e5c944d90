"""The codes that Python gives to the values of a categorical column, as tables for SQL or ONNX to copy."""

from collections.abc import Iterable
from functools import cached_property
from math import inf, isfinite, nan, nextafter
from typing import Any
from unicodedata import normalize

import numpy as np

from logitkit.data.encoding.variables import MISSING, UNSEEN, Categorical
from logitkit.data.table.cells import MARKERS, is_marker, to_number
from logitkit.data.table.markers import Markers


class Codebook:
    """Every table is made by asking the variable for codes, so its rules are not written again here."""

    def __init__(self, variable: Categorical, markers: Markers) -> None:
        self.variable, self.name, self.markers = variable, variable.name, markers
        self.unseen = len(variable.levels)
        texts = [str(level) for level in variable.levels if level is not None]
        decomposed = (normalize("NFD", text) for text in texts)
        self.spellings = ["", *texts, *decomposed, *markers.texts, *variable.missing_texts]

    def code(self, value: object) -> float:
        """The position of the value's level, one past the last if it is unseen, or NaN if it is missing."""
        is_missing = value in self.markers or (self.variable.banded and is_marker(str(value)))
        code = self.variable.code(None if is_missing else value)
        return {MISSING: nan, UNSEEN: self.unseen}.get(code, code)

    def known(self, values: Iterable[Any]) -> dict[Any, float]:
        """The codes of those values that do not count as an unseen level."""
        return {value: code for value in values if (code := self.code(value)) != self.unseen}

    @cached_property
    def by_text(self) -> dict[str, float]:
        return self.known(self.spellings)

    @property
    def in_any_case(self) -> dict[str, float]:
        """The words that Python also finds in another letter case: not AA, where Aa is a level too."""
        words = [
            w for w, code in self.by_text.items() if w.swapcase() != w and self.code(w.swapcase()) == code
        ]
        return {str(word): code for word, code in self.known([*words, False, True, *sorted(MARKERS)]).items()}

    @cached_property
    def by_number(self) -> dict[float, float]:
        """The numbers that Python finds however they are spelt. A double must hold them exactly."""
        spelt = (to_number(word) for word in ("0", "1", *self.by_text))
        numbers = [number for number in spelt if number is not None and abs(number) < 2**53]
        codes = self.known([*(f"{number:.17e}" for number in numbers), *self.markers.numbers])
        exact = {float(number): code for number, code in codes.items()}
        # The level 0.1 of a float32 column arrives as the double 0.10000000149011612, or as its 15 digits.
        narrow = [number for number in exact if number % 1 and float(str(np.float32(number))) == number]
        widened = {
            float(f"{float(np.float32(x)):.{digits}g}"): exact[x] for x in narrow for digits in (15, 17)
        }
        return widened | exact

    @property
    def by_interval(self) -> tuple[list[float], list[float]]:
        """For levels that are bands: edges, and the code of each interval [low, high) that they part."""
        ends = [end for band in self.variable.bands for end in (band.low, band.high) if isfinite(end)]
        starts = sorted({start for x in (*ends, *self.markers.numbers) for start in (x, nextafter(x, inf))})
        edges, codes = [], [self.code(-1e308)]
        for start in starts:
            if not np.array_equal(code := self.code(start), codes[-1], equal_nan=True):
                edges.append(start)
                codes.append(code)
        return edges, codes
