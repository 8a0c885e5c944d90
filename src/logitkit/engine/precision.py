"""Mixed precision: passes in float32, which are twice as fast, for as long as its digits suffice."""

import numpy as np

from logitkit.engine.arrays import Floats, namespace, to_host
from logitkit.engine.designs import Dense
from logitkit.engine.objective import Local, Objective
from logitkit.engine.sources import MemorySource
from logitkit.engine.threads import parallel_map

# With fewer entries of X than this, times the classes, the calls cost more than the arithmetic.
_LEAST_WORK = 2**21
# X is copied to float32 only up to this many entries. A larger one is cast a block at a time, in each pass,
# which pays from this many scores on.
_MOST_COPIED, _LEAST_SCORES = 2**24, 8
# Of a column's mean square. Rounding reaches about a hundredth of this in a float32 Hessian.
_RIDGE_SHARE = 3e-6


class MixedPrecision:
    """Evaluates an objective in float32 where that pays, until `promote` is called or it overflows."""

    def __init__(self, objective: Objective, many_passes: bool) -> None:
        self._exact, self.objective = objective, _in_float32(objective, many_passes) or objective

    @property
    def single(self) -> bool:
        return self.objective is not self._exact

    def for_curvature(self) -> Objective:
        """The float32 objective if the ridge dwarfs what rounding adds to a Hessian, else the exact one."""
        if self.single:
            rows = to_host(self._exact.centered(self._exact.source.preview).design.to_dense())
            if np.all(self._exact.penalty.l2 > _RIDGE_SHARE * np.mean(rows**2, axis=0)):
                return self.objective
        return self._exact

    def promote(self) -> None:
        self.objective = self._exact

    def evaluate(self, theta: Floats) -> Local:
        here = self.objective.first_order(theta)
        self._exact.passes += self.single
        if self.single and not np.isfinite(here.value + here.gradient.sum()):
            self.promote()
            return self.evaluate(theta)
        return here


def _in_float32(objective: Objective, may_copy: bool) -> Objective | None:
    source, design, n_scores = objective.source, objective.source.layout, objective.loss.n_scores
    entries = source.n_rows * source.n_columns
    if (
        not (isinstance(source, MemorySource) and isinstance(design, Dense))
        or entries * n_scores < _LEAST_WORK
    ):
        return None
    narrow = design.rows(slice(0, 1)).values.dtype != namespace(source.block.target).float64
    if narrow or not (may_copy and design.on_host and entries <= _MOST_COPIED):
        cast = MemorySource(source.block._replace(design=design.in_float32()))
        return objective.variant(cast) if narrow or n_scores >= _LEAST_SCORES else None
    copy = np.empty(design.shape, np.float32)
    parallel_map(
        lambda rows: np.subtract(design.rows(rows).values, objective.center, copy[rows]), design.row_spans()
    )
    centered = MemorySource(source.block._replace(design=Dense(copy, single=True)))
    return Objective(centered, objective.loss, objective.penalty, objective.intercept, 0 * objective.center)
