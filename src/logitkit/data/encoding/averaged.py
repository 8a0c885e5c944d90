"""Indicator columns for rows that have unseen levels."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.designs import Codes, Dense


class Averaged(Dense):
    """The indicators of crossed factors, each with one last code that spreads over its levels by `shares`.

    Written out, such a row has an entry for every level. Scoring averages the slopes instead.
    """

    on_host = True

    def __init__(self, codes: Codes, shares: Sequence[Sequence[float]], kept: Indices | None = None) -> None:
        self.codes, self.shares = codes, shares
        self.kept = np.arange(prod(map(len, shares))) if kept is None else kept
        self.shape = (codes.shape[0], len(self.kept))

    @cached_property
    def values(self) -> Floats:
        return self.multiply(np.eye(self.shape[1])).T

    @property
    def row_size(self) -> float:
        return self.codes.row_size

    def rows(self, index: slice | Indices) -> Averaged:
        return Averaged(self.codes.rows(index), self.shares, self.kept)

    def columns(self, index: Indices) -> Averaged:
        return Averaged(self.codes, self.shares, self.kept[index])

    def multiply(self, slopes: Floats) -> Floats:
        effects = np.zeros((len(slopes), *map(len, self.shares)))
        effects.reshape(len(slopes), -1)[:, self.kept] = slopes
        for axis, shares in enumerate(self.shares, 1):
            average = np.tensordot(effects, shares, (axis, 0))
            effects = np.concatenate([effects, np.expand_dims(average, axis)], axis)
        return self.codes.multiply(effects.reshape(len(slopes), -1))
