"""The penalty on the slopes. Intercepts and thresholds never have one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from logitkit.engine.arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class Penalty:
    """The sum of `l1 * |b| + l2 / 2 * b**2` over all slopes; each strength is one number or one per column.

    `signs` holds +1 or -1 for a column whose slopes must have that sign, and 0 for a free one.
    """

    l1: float | Floats = 0.0
    l2: float | Floats = 0.0
    signs: Indices | None = None

    @cached_property
    def smooth(self) -> bool:
        return not (np.count_nonzero(self.l1) or (self.signs is not None and self.signs.any()))

    def columns(self, index: Indices) -> Self:
        """The penalty on a subset of the columns."""
        return replace(
            self,
            **{
                name: getattr(self, name)[index]
                for name in ("l1", "l2", "signs")
                if np.ndim(getattr(self, name))
            },
        )

    def value(self, slopes: Floats) -> float:
        ridge = float(np.sum(self.l2 * slopes * slopes)) / 2  # BLAS would wake its threads for this
        return ridge if self.smooth else ridge + float(np.sum(self.l1 * np.abs(slopes)))
