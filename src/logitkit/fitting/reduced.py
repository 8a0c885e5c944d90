"""Where the slopes of some columns lie in `theta`, and a start for the model without them."""

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.linear import solve_semidefinite
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.result import Solution
from logitkit.families import Family


def slope_places(objective: Objective) -> Indices:
    """(K, p): where each slope lies in `theta`."""
    return np.arange(objective.n_intercepts, objective.size).reshape(objective.slope_shape)


def free_without(objective: Objective, columns: Indices) -> np.ndarray:
    """A mask of the entries of `theta` that do not belong to these columns."""
    free = np.ones(objective.size, dtype=bool)
    free[slope_places(objective)[:, columns]] = False
    return free


def start_without(family: Family, solution: Solution, columns: Indices) -> Floats | None:
    """A start for `problem.without`: the `theta` of the other columns that comes nearest the same scores."""
    objective, hessian = solution.objective, solution.hessian
    if hessian is None or not solution.converged or family.nonparallel:
        return None
    free = free_without(objective, columns)
    theta = solve_semidefinite(hessian[np.ix_(free, free)], hessian[free] @ solution.theta)
    return None if family.ordered and (np.diff(theta[: objective.n_intercepts]) <= 0).any() else theta
