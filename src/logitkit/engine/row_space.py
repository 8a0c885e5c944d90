"""Wide ridge problems, restated with as many columns as rows.

A ridge keeps the slopes in the span of the rows (Hastie and Tibshirani, 2004). So with
K = X diag(1/l2) X' = R R', the n x n matrix R under a unit ridge has the same optimum as X, for any loss.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.costs import Costs
from logitkit.engine.designs import Dense
from logitkit.engine.linear import pivoted_cholesky
from logitkit.engine.objective import Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.sources import MemorySource
from logitkit.engine.threads import fold

_PIECE_COLUMNS = 1024
# A column this much larger than most, for its penalty, would drown them in K. It stays a column.
_DROWNING = 1e7


def suits_row_space(objective: Objective) -> bool:
    source, costs = objective.source, Costs(objective)
    if not objective.by_rows:
        return False
    if not (objective.wide and costs.dense and source.layout.on_host and isinstance(source, MemorySource)):
        return False
    penalised = np.count_nonzero(np.broadcast_to(objective.penalty.l2, source.n_columns))
    affordable = costs.product(source.n_rows, source.n_columns, source.n_rows / 2) < 100 * costs.one_pass
    return affordable and bool(2 * penalised > source.n_columns)


@np.errstate(all="ignore")
def restated(objective: Objective) -> tuple[Objective, Callable[[Floats, Floats], Floats]]:
    """The small objective, and the way back from its raw intercepts and slopes to a `theta` of this one.

    Both hold for any multiple of the penalty.
    """
    assert isinstance(objective.source, MemorySource)
    block, ridge = objective.source.block, np.broadcast_to(objective.penalty.l2, objective.source.n_columns)
    values, center = block.design.to_dense(), objective.center
    sizes = objective.extent() ** 2 / ridge
    apart = ~(sizes <= _DROWNING * np.median(sizes[sizes > 0]))
    roots = np.where(apart, 0.0, ridge**-0.5)

    def kernel(start: int) -> Floats:
        span = slice(start, start + _PIECE_COLUMNS)
        part = values[:, span] - center[span]
        part *= roots[span]
        return np.dot(part, part.T)

    upper, basis = _factor(fold(kernel, range(0, len(ridge), _PIECE_COLUMNS), np.ndarray.__iadd__))
    rank, triangle = len(basis), upper[:, basis]
    design = Dense(np.hstack([upper.T, values[:, apart] - center[apart]]))
    penalty = Penalty(l2=np.concatenate([np.ones(rank), ridge[apart]]))

    def lift(intercepts: Floats, small: Floats) -> Floats:
        by_row = np.zeros((objective.loss.n_scores, block.n_rows))
        by_row[:, basis] = solve_triangular(triangle, small[:, :rank].T, check_finite=False).T
        slopes = (by_row @ values - by_row.sum(axis=1, keepdims=True) * center) * roots**2
        slopes[:, apart] = small[:, rank:]
        return objective.join(intercepts, slopes)

    source = MemorySource(block._replace(design=design))
    return Objective(source, objective.loss, penalty, objective.intercept), lift


def _factor(kernel: Floats) -> tuple[Floats, Indices]:
    """R' with a row for each independent row of the kernel, and which those are, in triangular order."""
    factor, order, rank, _ = pivoted_cholesky(kernel)
    upper = np.empty((rank, len(kernel)))
    upper[:, order] = np.triu(factor[:rank])
    return upper * np.sqrt(kernel.diagonal()), order[:rank]
