"""What one pass tells about the curvature, and sums over rows drawn where it lies."""

from collections.abc import Callable
from typing import Any

import numpy as np

from logitkit.engine.arrays import Array, Floats, namespace, row_sums, take_rows, to_host
from logitkit.engine.objective import Objective
from logitkit.engine.sampling import draw
from logitkit.engine.sources import Block, MemorySource, add
from logitkit.engine.threads import fold

# A drawn diagonal entry this far from the exact one shows a rare or heavy-tailed column.
_OFF = 1.5


class Curvature:
    """For each score, the rows' total curvature, and each column's mean and mean square weighted by it.

    Given a `pool` of rows, it also keeps the curvature of each, on their device, to draw rows by.
    """

    def __init__(
        self,
        objective: Objective,
        theta: Floats,
        damping: float,
        pool: Block | None = None,
        squares: bool = True,
    ) -> None:
        self.objective, self._pool = objective, pool
        self.point_at = point_at = objective.point_function(theta, damping)
        keep = pool is not None and pool is getattr(objective.source, "block", None)
        ordered = objective.loss.ordered

        def sums(block: Block) -> tuple[Any, ...]:
            block = Block(block.design.for_products(), *block[1:])
            point = point_at(block)
            curvature, design = point.curvature(), block.design
            return (
                row_sums(curvature),
                design.multiply_transposed(curvature),
                design.squares(curvature) if squares else 0.0,
                point.intercept_hessian() if ordered else 0.0,
                [curvature] if keep else [],
            )

        totals, first, second, thresholds, rows = objective.sum(sums, objective.min_rows)
        weight = objective.total_weight
        # A class with no rows has no curvature, and rounding must not send its intercept flying.
        self.totals = np.maximum(totals, 1e-10 * totals.max() + 1e-300)[:, None] / weight
        self.means = first / weight / self.totals * objective.intercept
        self.squares = second / weight
        self.threshold_hessian = thresholds / weight if ordered else None
        if pool is not None:
            rows = (
                rows
                or MemorySource(pool).sum(
                    lambda block: ([point_at(objective.centered(block)).curvature()],), 1, len(totals)
                )[0]
            )
            self._by_row = namespace(rows[0]).concat(rows, axis=1)
            self._by_row /= weight

    def variances(self) -> Floats:
        return np.maximum(self.squares - self.totals * self.means**2, 1e-14 * self.squares)

    def sum_drawn(
        self,
        function: Callable[[Block, Array], tuple[Any, ...]],
        score: int | None,
        size: int,
        step: int = 1024,
    ) -> tuple[Any, ...]:
        """Sum `function` of about `size` rows of the pool and of weights that make them stand for all.

        The weights hold the curvature of the given `score`. With None, rows are drawn by that of all scores.
        """
        pool, xp = self._pool, namespace(self._by_row)
        assert pool is not None
        curvature = xp.sum(self._by_row, axis=0) if score is None else self._by_row[score, :]
        index, weights = xp.arange(pool.n_rows, device=curvature.device), xp.ones_like(curvature)
        if size < pool.n_rows:
            # Some rows are drawn whatever their curvature, because it moves with the coefficients.
            index, chances = draw(curvature + 0.1 * xp.mean(curvature), size)
            weights = 1.0 / chances
        if score is not None:
            weights *= take_rows(curvature, index)
        # They are gathered and centred a piece at a time, to bound the memory.
        n_rows = index.shape[0]
        count = n_rows // max(step, pool.design.block_rows) + 1
        spans = [slice(i * n_rows // count, (i + 1) * n_rows // count) for i in range(count)]
        return fold(
            lambda at: function(self.objective.centered(pool.rows(index[at])), weights[at]), spans, add
        )


def filled_columns(objective: Objective) -> np.ndarray:
    """Which columns differ from their centre in most rows. Indicators do not."""
    return (to_host(objective.centered(objective.source.preview).design.to_dense()) != 0).mean(axis=0) > 0.6


def mend_diagonal(matrix: Floats, exact: Floats, filled: np.ndarray, start: int = 0) -> None:
    """Give the columns that a draw misjudged their exact diagonal, from position `start` on.

    Adding to a diagonal hides nearly collinear directions, so a `filled` column is rescaled instead. What an
    indicator lacks is added, since rescaling levels that sum to one would invent such a direction.
    """
    drawn = matrix.diagonal()[start:]
    off = np.flatnonzero((drawn > _OFF * exact) | (drawn * _OFF < exact))
    scale = np.sqrt(exact[off] / np.maximum(drawn[off], exact[off] * np.where(filled[off], 1e-8, 1.0)))
    matrix[start + off] *= scale[:, None]
    matrix[:, start + off] *= scale
    matrix[start + off, start + off] = exact[off]
