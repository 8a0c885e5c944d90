"""The same model without some of its columns."""

from functools import partial

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.linear import solve_semidefinite
from logitkit.engine.losses import Ordinal
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.result import Solution
from logitkit.engine.sources import Block


def slope_places(objective: Objective) -> Indices:
    """(K, p): where each slope lies in `theta`."""
    return np.arange(objective.n_intercepts, objective.size).reshape(objective.slope_shape)


def free_without(objective: Objective, columns: Indices) -> np.ndarray:
    """A mask of the entries of `theta` that do not belong to these columns."""
    free = np.ones(objective.size, dtype=bool)
    free[slope_places(objective)[:, columns]] = False
    return free


def without_columns(objective: Objective, columns: Indices) -> Objective:
    """The unpenalised objective of the other columns."""
    kept = np.delete(np.arange(objective.source.n_columns), columns)
    source = objective.source.transformed(partial(_columns, kept), len(kept))
    return Objective(source, objective.loss, center=objective.center[kept])


def start_without(solution: Solution, columns: Indices) -> Floats | None:
    """A start for `without_columns`: the `theta` of the other columns that comes nearest the same scores."""
    objective, hessian = solution.objective, solution.hessian
    if hessian is None or not solution.converged:
        return None
    free = free_without(objective, columns)
    theta = solve_semidefinite(hessian[np.ix_(free, free)], hessian[free] @ solution.theta)
    thresholds = theta[: objective.n_intercepts if isinstance(objective.loss, Ordinal) else 0]
    return theta if (np.diff(thresholds) > 0).all() else None


def _columns(columns: Indices, block: Block) -> Block:
    return block._replace(design=block.design.columns(columns))
