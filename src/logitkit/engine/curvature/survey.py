"""What one pass tells about the curvature, and rows drawn where it lies."""

from typing import Any

import numpy as np

from logitkit.engine.arrays import Floats, row_sums, to_host
from logitkit.engine.objective import Objective
from logitkit.engine.sampling import draw
from logitkit.engine.sources import Block, MemorySource

_MOST_ROW_CURVATURES = 2**23
# A drawn diagonal entry this far from the exact one shows a rare or heavy-tailed column.
_OFF = 1.5


class Survey:
    """Per class, the exact curvature-weighted total, and the mean and mean square of each column.

    Given a `pool` of rows, which is all of them if they are in memory, it also holds each one's curvature.
    """

    def __init__(self, objective: Objective, pool: Block | None, theta: Floats, damping: float) -> None:
        self.objective, self.pool = objective, pool
        self.point_at = point_at = objective.point_function(theta, damping)
        keep = pool is not None and pool is getattr(objective.source, "block", None)
        coupled_intercepts = objective.loss.n_intercepts > objective.loss.n_scores

        def sums(block: Block) -> tuple[Any, ...]:
            point = point_at(block)
            curvature, design = point.curvature(), block.design
            moments = row_sums(curvature), design.multiply_transposed(curvature), design.squares(curvature)
            return (
                *moments,
                point.intercept_hessian() if coupled_intercepts else 0.0,
                [to_host(curvature)] * keep,
            )

        totals, first, second, thresholds, rows = objective.sum(sums, objective.min_rows)
        weight = objective.total_weight
        # A class with no rows has no curvature, and rounding must not send its intercept flying.
        self.totals = np.maximum(totals, 1e-10 * totals.max() + 1e-300)[:, None] / weight
        self.means = first / weight / self.totals * objective.intercept
        self.squares = second / weight
        self.variances = np.maximum(self.squares - self.totals * self.means**2, 1e-14 * self.squares)
        self.threshold_hessian = thresholds / weight if coupled_intercepts else None
        if pool is not None and not keep:
            rows = MemorySource(pool).reduce(
                lambda block: [to_host(point_at(objective.centered(block)).curvature())], list.__iadd__
            )
        self.curvatures = np.hstack(rows) / weight if rows else np.empty((0, 0))

    def drawn(self, curvature: Floats, size: int) -> tuple[Any, Floats]:
        """The positions in the pool of about `size` rows, weighted to stand for all of it."""
        assert self.pool is not None
        if size >= len(curvature):
            return np.arange(len(curvature)), np.ones(len(curvature))
        # Some rows are drawn whatever their curvature, because it moves with the coefficients.
        index, chances = draw(curvature + 0.1 * curvature.mean(), size)
        return index, 1.0 / chances


def pool_of(objective: Objective, size: int) -> Block:
    source, loss = objective.source, objective.loss
    if isinstance(source, MemorySource) and source.n_rows * loss.n_scores <= _MOST_ROW_CURVATURES:
        return source.block
    return source.sample(size, loss.n_classes)


def mend_diagonal(matrix: Floats, exact: Floats, start: int = 0) -> None:
    """Give the columns that a draw misjudged their exact diagonal, from position `start` on.

    The others are left alone: a small change to their diagonal would hide nearly collinear directions.
    """
    drawn = matrix.diagonal()[start:]
    off = np.flatnonzero((drawn > _OFF * exact) | (drawn * _OFF < exact))
    shrink = np.sqrt(exact[off] / np.maximum(drawn[off], exact[off]))
    matrix[start + off] *= shrink[:, None]
    matrix[:, start + off] *= shrink
    matrix[start + off, start + off] = exact[off]
