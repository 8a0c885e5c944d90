"""The covariance of the estimates: the inverse information, or a sandwich of it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block
from logitkit.engine.designs import Design
from logitkit.engine.losses import Loss
from logitkit.engine.memory import require_memory
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.result import Solution
from logitkit.errors import DataError
from logitkit.fitting.firth import FirthObjective
from logitkit.fitting.training import Training
from logitkit.inference.rows import by_score, copies, deletion

# From a centred block, the derivatives of its rows' losses by their logits: (m, n), weights included.
Residuals = Callable[[Block], Floats]


def inverse(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix, whatever the units of its columns."""
    factor, failed = dpotrf(matrix, lower=True)
    if failed:
        raise DataError(
            "The information matrix is singular. Leave out nearly collinear columns, or add a penalty."
        )
    root = dtrtri(factor, lower=True, overwrite_c=True)[0]
    return root.T @ root


def inverse_information(solution: Solution, held: np.ndarray | None = None) -> Floats:
    """The model's own covariance of `theta`. Entries that are `held` at zero have none."""
    assert solution.hessian is not None
    if held is None:
        return inverse(solution.hessian) / solution.objective.total_weight
    free, result = np.ix_(~held, ~held), np.zeros_like(solution.hessian)
    result[free] = inverse(solution.hessian[free]) / solution.objective.total_weight
    return result


def covariance(training: Training, n_observations: float) -> Floats:
    """The covariance that the fit asked for, over the raw intercepts and slopes."""
    objective, kind = training.objective, training.method.covariance
    bread = inverse_information(training.solution, training.held)
    if kind == "model":
        return training.raw_covariance(bread)
    loss, (intercepts, slopes) = objective.loss, objective.split(training.solution.theta)
    point_at = objective.point_function(training.solution.theta)

    def residuals(block: Block) -> Floats:
        if kind == "hc3":
            return deletion(loss, block, intercepts, slopes, bread).residuals * copies(block)
        return point_at(block).intercept_residuals()

    filling = meat(objective, loss, residuals, len(training.prepared.clusters))
    if np.isnan(filling).any() or (kind == "hc1" and n_observations <= objective.size):
        raise DataError(
            f"{kind.upper()} errors are undefined where one row alone determines a coefficient. "
            "Merge its level with another, or pass covariance='hc0'."
        )
    if kind == "hc1":
        filling *= n_observations / (n_observations - objective.size)
    if training.method.estimator == "firth":
        filling += _meat_of_penalty(training)
    return training.raw_covariance(bread @ filling @ bread)


def meat(objective: Objective, loss: Loss, residuals: Residuals, n_clusters: int) -> Floats:
    """The variance of the gradient, taking clusters to be independent or, without any, copies of rows."""
    size = loss.n_intercepts + loss.n_scores * objective.source.n_columns

    def by_row(block: Block) -> tuple[Floats]:
        return (_squares(loss, block.design, residuals(block) / np.sqrt(copies(block))),)

    def by_cluster(block: Block) -> tuple[Floats]:
        from scipy.sparse import csc_array

        n_rows = block.n_rows
        members = csc_array((np.ones(n_rows), block.cluster, np.arange(n_rows + 1)), (n_clusters, n_rows))
        return (_dense(members @ _gradients(loss, block.design, residuals(block))),)

    if not n_clusters:
        return objective.sum(by_row, size)[0]
    require_memory(64 * n_clusters * size, f"The sandwich of {n_clusters:,} clusters", "Use fewer columns.")
    sums = objective.sum(by_cluster, n_clusters)[0]
    return sums.T @ sums * (n_clusters / (n_clusters - 1))


def _meat_of_penalty(training: Training) -> Floats:
    """Rows of a level with no events all agree, and would claim no variance without Firth's added rows."""
    unit = training.problem.unit_weight
    objective, theta = FirthObjective(training.objective, unit), training.solution.theta
    point_at, total = objective.point_function(theta), np.zeros((objective.size, objective.size))
    for block in objective.pseudo_observations(theta):
        residuals = point_at(block._replace(weights=np.sqrt(block.row_weights()))).intercept_residuals()
        total += _squares(objective.loss, block.design, residuals)
    return total * unit**2


def _squares(loss: Loss, design: Design, residuals: Floats) -> Floats:
    gradients = _gradients(loss, design, residuals)
    return _dense(gradients.T @ gradients)


def _gradients(loss: Loss, design: Design, residuals: Floats) -> Any:
    """Each row's gradient by the flat vector. The matrix is sparse if the design mostly is."""
    by_scores = by_score(loss, residuals)[:, :, None]
    if 20 * design.row_size >= design.shape[1]:
        return np.hstack([residuals.T, *(design.to_dense() * by_scores)])
    from scipy.sparse import hstack

    columns = design.to_csc()
    return hstack([residuals.T, *(columns * values for values in by_scores)])


def _dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
