"""A fit's covariance: the inverse information, or a sandwich of it over rows, clusters or a survey."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg.lapack import dpotrf

from logitkit.data.messages import count, listing
from logitkit.data.survey import Survey
from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.blocks import Block
from logitkit.engine.designs import Design
from logitkit.engine.hessians import block_hessian
from logitkit.engine.losses import Loss
from logitkit.engine.memory import require_memory
from logitkit.engine.sources import MemorySource
from logitkit.errors import DataError
from logitkit.findings import Finding
from logitkit.fitting.collinearity import bordered_gram, variables_of
from logitkit.fitting.firth import FirthObjective
from logitkit.fitting.training import Training
from logitkit.inference.covariance import information_root, sandwich, square_root
from logitkit.inference.rows import (
    by_score,
    copies,
    deletion,
    rows_in_memory,
    with_intercepts,
    without_intercepts,
)

# From a centred block, the derivatives of its rows' losses by their logits: (m, n), weights included.
Residuals = Callable[[Block], Floats]

# A cluster that leaves the others less than this share of the information on a direction has all of it.
_ALONE = 1e-7
_CANCELLATION = 1e6  # of sixteen digits, so many may be lost
_MOST_WITH_ROOT = 5_000  # coefficients, as a model file holds a covariance for


@dataclass(frozen=True)
class Estimated:
    """A covariance matrix, and what its estimation showed."""

    matrix: Floats
    df: int | None = None
    statistics: dict[str, int] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    root: Floats | None = None


def estimate_covariance(training: Training, n_observations: float) -> Estimated:
    """The covariance that the fit asked for, over the raw intercepts and slopes."""
    kind, root = training.method.covariance, information_root(training.solution, training.free)
    if kind == "model":
        return _raw(training, Estimated(root.T @ root))
    result = _jackknife(training, root) if kind == "cr3" else _robust(training, root, n_observations)
    matrix = result.matrix
    if training.method.estimator == "firth":
        matrix = matrix + sandwich(root, _meat_of_penalty(training))
    elif training.tails is not None:
        matrix = matrix + sandwich(root, training.tails.meat)
    return _raw(training, replace(result, matrix=matrix))


def _raw(training: Training, centred: Estimated) -> Estimated:
    """For the columns as given, with a root if a prediction's variance would be a tiny difference in it."""
    matrix, m = training.raw_covariance(centred.matrix), training.objective.n_intercepts
    far = (matrix.diagonal()[:m] > _CANCELLATION * centred.matrix.diagonal()[:m]).any()
    if (far or training.basis is not None) and len(matrix) <= _MOST_WITH_ROOT:
        return replace(centred, matrix=matrix, root=training.raw_map() @ square_root(centred.matrix))
    return replace(centred, matrix=matrix)


def n_free(training: Training) -> int:
    """The number of parameters, less those that are tied to others or held at zero."""
    return training.objective.size if (free := training.free) is None else free.shape[1]


def _robust(training: Training, root: Floats, n_observations: float) -> Estimated:
    objective, kind, theta = training.objective, training.method.covariance, training.score_point
    loss, point_at = objective.loss, objective.point_function(theta)
    (intercepts, slopes), inverse = objective.split(theta), with_intercepts(objective, root.T @ root)

    def residuals(block: Block) -> Floats:
        if kind == "hc3":
            return deletion(loss, block, intercepts, slopes, inverse).residuals * copies(block)
        return point_at(block).intercept_residuals()

    result = meat(training, loss, residuals)
    middle = without_intercepts(objective, result.matrix)
    if np.isnan(middle).any() or (kind == "hc1" and n_observations <= n_free(training)):
        raise DataError(
            f"{kind.upper()} errors are undefined where one row alone determines a coefficient. "
            "Merge its level with another, or pass covariance='hc0'."
        )
    if kind == "hc1":
        middle *= n_observations / (n_observations - n_free(training))
    return replace(result, matrix=sandwich(root, middle))


def meat(training: Training, loss: Loss, residuals: Residuals) -> Estimated:
    """The variance of the gradient by the flat vector, from the spread of the independent units' totals."""
    objective, survey = training.objective, training.prepared.survey
    size = loss.n_intercepts + loss.n_scores * objective.source.n_columns
    if n_clusters := training.prepared.n_cluster_codes:
        require_memory(
            64 * n_clusters * size, f"The sandwich of {n_clusters:,} clusters", "Use fewer columns."
        )
        totals, rows = objective.sum(partial(_by_cluster, loss, residuals, n_clusters), n_clusters)
        if survey is None:
            return Estimated(totals.T @ totals * (n_clusters / (n_clusters - 1)))
        strata, (factors, shares) = survey.stratum_of, _stratum_factors(survey)
        sums = np.zeros((len(shares), size))
        np.add.at(sums, strata, totals)
        deviations = (totals - (sums * shares[:, None])[strata]) * np.sqrt(factors)[strata, None]
        return _of_design(deviations.T @ deviations, survey, np.bincount(strata, rows > 0))
    if survey is None:
        return Estimated(objective.sum(partial(_by_row, loss, residuals), size)[0])
    factors, shares = _stratum_factors(survey)
    squares, sums, rows = objective.sum(
        partial(_by_stratum, loss, residuals, factors), max(size, len(factors))
    )
    return _of_design(squares - (sums.T * factors * shares) @ sums, survey, rows)


def _stratum_factors(survey: Survey) -> tuple[Floats, Floats]:
    """n / (n - 1), and the 1 / n that gives a stratum's mean total.

    A lone unit is compared with the mean of all totals, which is zero. That overstates its variance.
    """
    several = survey.sizes > 1
    return survey.sizes / (survey.sizes - several), several / survey.sizes


def _of_design(matrix: Floats, survey: Survey, used: np.ndarray) -> Estimated:
    """Only the units and strata with rows in the fit give degrees of freedom (Korn and Graubard, 1999)."""
    name, n_units, n_strata = survey.columns[0], int(used.sum()), int(np.count_nonzero(used))
    if name is None:
        return Estimated(matrix, statistics={"n_clusters": n_units})
    df, findings = max(n_units - n_strata, 1), []
    lone = [str(label) for label, code in survey.strata.items() if survey.sizes[code] == 1 and used[code]]
    if lone:
        message = (
            f"{name} has a single unit in {'stratum' if len(lone) == 1 else 'strata'} {listing(lone)}, which "
            "gives no variance of its own. It was compared with the mean of all units, so the errors are "
            "conservative. Merge it with a similar stratum to avoid that."
        )
        findings.append(Finding("lone_unit", [name], message))
    statistics = {"n_strata": n_strata, "df_design": df} | ({"n_clusters": n_units} if survey.units else {})
    return Estimated(matrix, df, statistics, findings)


def _jackknife(training: Training, root: Floats) -> Estimated:
    """CR3 of Bell and McCaffrey (2002): the squared changes, by one Newton step, of leaving out each cluster.

    It works in the coordinates of `root`, where the information is the identity.
    """
    identity = np.eye(len(root))
    changes, alone = [], [identity[:0]]
    for gradient, hessian in zip(*_cluster_derivatives(training), strict=True):
        others, score = identity - root @ hessian @ root.T, root @ gradient
        if not dpotrf(others - _ALONE * identity, overwrite_a=True)[1]:
            changes.append(np.linalg.solve(others, score))
            continue
        shares, axes = np.linalg.eigh(others)
        shared = shares > _ALONE
        changes.append(axes[:, shared] @ (score @ axes[:, shared] / shares[shared]))
        alone.append(axes[:, ~shared].T)
    # No other cluster can show how such a direction varies. The model's own variance is better than none.
    deviations, single = np.array(changes) @ root, np.vstack(alone) @ root
    assumed = single.T @ single * training.problem.unit_weight
    matrix = deviations.T @ deviations + assumed
    findings = _one_cluster(training, assumed, matrix) if len(single) else []
    return Estimated(matrix, max(len(changes) - 1, 1), {"n_clusters": len(changes)}, findings)


def _cluster_derivatives(training: Training) -> tuple[Floats, Floats]:
    """The gradient and the Hessian by `theta` of each cluster that has rows."""
    objective, theta, n = training.objective, training.score_point, training.prepared.n_cluster_codes
    if not objective.by_rows:
        rows = rows_in_memory(objective.source, "The jackknife of matched sets")
        parts = [
            objective.variant(MemorySource(rows.rows(np.flatnonzero(rows.cluster == code))))
            for code in range(n)
        ]
        points = [(part.second_order(theta), part.total_weight) for part in parts]
        informative = [
            (at.gradient * weight, at.hessian * weight) for at, weight in points if at.hessian.any()
        ]
        return np.array([each[0] for each in informative]), np.array([each[1] for each in informative])
    loss, point_at = objective.loss, objective.point_function(theta)
    size = loss.n_intercepts + loss.n_scores * objective.source.n_columns
    require_memory(24 * n * size**2, f"The jackknife of {count(n, 'cluster')}", "Use fewer columns.")

    def sums(block: Block) -> tuple[Floats, Floats, Indices]:
        gradients, hessians = np.zeros((n, size)), np.zeros((n, size, size))
        counts = np.bincount(np.asarray(block.cluster), minlength=n)
        for code in np.flatnonzero(counts):
            rows = block.rows(np.flatnonzero(block.cluster == code))
            point = point_at(rows)
            by_slope = rows.design.multiply_transposed(point.residuals)
            gradients[code] = np.concatenate([point.intercept_gradient(), by_slope.ravel()])
            hessians[code] = block_hessian(rows.design, point, loss.n_intercepts)
        return gradients, hessians, counts

    gradients, hessians, counts = objective.sum(sums, max(n * size, 2**15))
    return gradients[counts > 0, size - objective.size :], without_intercepts(objective, hessians[counts > 0])


def _one_cluster(training: Training, assumed: Floats, total: Floats) -> list[Finding]:
    own, whole = (
        training.raw_covariance(each).diagonal()[-training.slopes.size :] for each in (assumed, total)
    )
    columns = np.flatnonzero((own > 1e-6 * whole).reshape(training.slopes.shape).any(axis=0))
    if not training.slopes.size or not len(columns):
        return []
    encoding = training.encoding
    message = (
        f"The coefficients of {listing([encoding.names[i] for i in columns])} rest on the rows of a single "
        f"cluster of {training.options.cluster}, so their errors take those rows as independent and may be "
        "far too small. Merge such levels, or do not interpret them."
    )
    return [Finding("one_cluster", variables_of(encoding, encoding.term_of[columns]), message)]


def _meat_of_penalty(training: Training) -> Floats:
    """Rows of a level with no events all agree, and would claim no variance without Firth's added rows."""
    unit = training.problem.unit_weight
    objective, theta = FirthObjective(training.objective, unit), training.solution.theta
    point_at, total = objective.point_function(theta), np.zeros(())
    for block in objective.pseudo_observations(theta):
        point = point_at(block._replace(weights=np.sqrt(block.row_weights())))
        total = total + _squares(objective.loss, block.design, point.intercept_residuals())
    return without_intercepts(objective, total) * unit**2


def _by_row(loss: Loss, residuals: Residuals, block: Block) -> tuple[Floats]:
    return (_squares(loss, block.design, residuals(block) / np.sqrt(copies(block))),)


def _by_cluster(loss: Loss, residuals: Residuals, n: int, block: Block) -> tuple[Floats, Indices]:
    clusters = np.asarray(block.cluster)
    return _totals(loss, block.design, residuals(block), clusters, n), np.bincount(clusters, None, n)


def _by_stratum(
    loss: Loss, residuals: Residuals, factors: Floats, block: Block
) -> tuple[Floats, Floats, Indices]:
    own, strata, n = residuals(block), np.asarray(block.stratum), len(factors)
    squares = _squares(loss, block.design, own * np.sqrt(factors)[strata])
    return squares, _totals(loss, block.design, own, strata, n), np.bincount(strata, None, n)


def _squares(loss: Loss, design: Design, residuals: Floats) -> Floats:
    """The sum of the outer products of the rows' gradients."""
    if len(residuals) == 1 and loss.intercept_sign > 0:
        return bordered_gram(design, residuals[0] ** 2)
    columns = _as_matrix(design)
    parts = [residuals.T, *(columns * values[:, None] for values in by_score(loss, residuals))]
    if isinstance(columns, np.ndarray):
        gradients = np.hstack(parts)
    else:
        from scipy.sparse import hstack

        gradients = hstack(parts)
    return _dense(gradients.T @ gradients)


def _totals(loss: Loss, design: Design, residuals: Floats, codes: Indices, n_groups: int) -> Floats:
    """(n_groups, flat): the sum of the rows' gradients in each group."""
    from scipy.sparse import csc_array

    columns, starts = _as_matrix(design), np.arange(len(codes) + 1)
    by_slope = (
        csc_array((each, codes, starts), (n_groups, len(codes))) @ columns
        for each in by_score(loss, residuals)
    )
    return np.column_stack(
        [*(np.bincount(codes, each, n_groups) for each in residuals), *map(_dense, by_slope)]
    )


def _as_matrix(design: Design) -> Any:
    """It is sparse if the design mostly is."""
    return design.to_dense() if 20 * design.row_size >= design.shape[1] else design.to_csc()


def _dense(matrix: Any) -> Floats:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
