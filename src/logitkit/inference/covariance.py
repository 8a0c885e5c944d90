"""The covariance of the estimates: the inverse information, or a sandwich of it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.blocks import Block
from logitkit.engine.designs import Design
from logitkit.engine.losses import Loss
from logitkit.engine.memory import require_memory
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.result import Solution
from logitkit.errors import DataError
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


def inverse_information(solution: Solution) -> Floats:
    """The model's own covariance of `theta`."""
    assert solution.hessian is not None
    return inverse(solution.hessian) / solution.objective.total_weight


def covariance(training: Training, n_observations: float) -> Floats:
    """The covariance that the fit asked for, over the raw intercepts and slopes."""
    objective, kind = training.objective, training.method.covariance
    bread = inverse_information(training.solution)
    if kind == "model":
        return objective.raw_covariance(bread)
    loss, (intercepts, slopes) = objective.loss, objective.split(training.solution.theta)

    def residuals(block: Block) -> Floats:
        if kind == "hc3":
            return deletion(loss, block, intercepts, slopes, bread).residuals * copies(block)
        return loss.evaluate(
            block.scores(slopes), intercepts, block.target, block.weights
        ).intercept_residuals()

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
    return objective.raw_covariance(bread @ filling @ bread)


def meat(objective: Objective, loss: Loss, residuals: Residuals, n_clusters: int) -> Floats:
    """The variance of the gradient, taking clusters to be independent or, without any, copies of rows."""
    size = loss.n_intercepts + loss.n_scores * objective.source.n_columns
    if not n_clusters:
        return objective.sum(lambda b: (_squares(loss, b.design, residuals(b) / np.sqrt(copies(b))),), size)[
            0
        ]
    require_memory(8 * n_clusters * size, f"The sandwich of {n_clusters:,} clusters", "Use fewer columns.")

    def totals(block: Block) -> tuple[_ClusterTotals]:
        from scipy.sparse import csr_array

        clusters, positions = np.unique(block.cluster, return_inverse=True)
        members = csr_array((np.ones(block.n_rows), (positions, np.arange(block.n_rows))))
        return (
            _ClusterTotals(
                n_clusters, clusters, _dense(members @ _gradients(loss, block.design, residuals(block)))
            ),
        )

    sums = objective.sum(totals)[0].sums
    return sums.T @ sums * (n_clusters / (n_clusters - 1))


class _ClusterTotals:
    """The summed gradients of the clusters that some rows belong to."""

    def __init__(self, n_clusters: int, clusters: Indices, sums: Floats) -> None:
        self.n_clusters, self.clusters, self.sums = n_clusters, clusters, sums

    def __add__(self, other: "_ClusterTotals") -> "_ClusterTotals":
        if len(self.clusters) < self.n_clusters:
            sums = np.zeros((self.n_clusters, self.sums.shape[1]))
            sums[self.clusters] = self.sums
            self.clusters, self.sums = np.arange(self.n_clusters), sums
        self.sums[other.clusters] += other.sums
        return self


def _meat_of_penalty(training: Training) -> Floats:
    """Rows of a level with no events all agree, and would claim no variance without Firth's added rows."""
    from logitkit.inference.likelihood import firth_objective

    objective, theta = firth_objective(training), training.solution.theta
    point_at, total = objective.point_function(theta), np.zeros((objective.size, objective.size))
    for block in objective.pseudo_observations(theta):
        residuals = point_at(block._replace(weights=np.sqrt(block.row_weights()))).intercept_residuals()
        total += _squares(objective.loss, block.design, residuals)
    return total * (training.objective.total_weight / objective.total_weight) ** 2


def _squares(loss: Loss, design: Design, residuals: Floats) -> Floats:
    gradients = _gradients(loss, design, residuals)
    return _dense(gradients.T @ gradients)


def _gradients(loss: Loss, design: Design, residuals: Floats) -> Any:
    """Each row's gradient by the flat vector. The matrix is sparse if the design mostly is."""
    stack, columns = np.hstack, None
    if 20 * design.row_size < design.shape[1]:
        from scipy.sparse import hstack as stack

        columns = design.to_csc()
    columns = design.to_dense() if columns is None else columns
    return stack([residuals.T, *(columns * values[:, None] for values in by_score(loss, residuals))])


def _dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
