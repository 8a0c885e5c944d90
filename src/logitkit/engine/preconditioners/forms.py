"""The forms of a preconditioner, from the Hessian's diagonal to the whole matrix."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from logitkit.engine.arrays import Array, Floats, Indices, row_sums
from logitkit.engine.designs import Codes, Design, Stacked
from logitkit.engine.designs.coded import cross
from logitkit.engine.hessians import block_hessian
from logitkit.engine.linear import Cholesky, reciprocal
from logitkit.engine.objective import Objective
from logitkit.engine.preconditioners.curvature import Curvature, filled_columns, mend_diagonal
from logitkit.engine.sources import Block, MemorySource
from logitkit.engine.threads import parallel_map

# Multiplies a vector by an estimate of the inverse Hessian.
Inverse = Callable[[Floats], Floats]


def exact(objective: Objective, theta: Floats, damping: float = 0.0) -> Inverse:
    return Cholesky(objective.second_order(theta, damping).hessian).solve


def subsampled(curvature: Curvature, n_rows: int) -> Inverse:
    """The whole Hessian of rows drawn by their curvature (Xu et al., 2016)."""
    objective, m = curvature.objective, curvature.objective.n_intercepts

    def hessian_of(block: Block, weights: Array) -> tuple[Floats]:
        return (block_hessian(block.design, curvature.point_at(block.reweighted(weights)), m),)

    (hessian,) = curvature.sum_drawn(hessian_of, None, n_rows)
    hessian /= objective.total_weight
    mend_diagonal(
        hessian, curvature.squares.ravel(), np.tile(filled_columns(objective), len(curvature.squares)), m
    )
    hessian.ravel()[:: len(hessian) + 1] += objective.ridge
    return Cholesky(hessian).solve


def diagonal(curvature: Curvature) -> Inverse:
    """Each column by itself. It suits sparse text, whose columns are nearly unrelated."""
    inverse = reciprocal(curvature.variances() + curvature.objective.penalty.l2)
    return _around_means(curvature, lambda slopes: slopes * inverse)


def eigenbasis(objective: Objective, n_rows: int) -> tuple[Floats, Floats, Floats]:
    """A basis in which the columns' covariance and the ridge are both diagonal, and those two diagonals."""
    source, total = objective.source, objective.total_weight
    mean, deviation = source.moments()

    def sums(block: Block) -> tuple[Floats, Floats, Floats]:
        return _moments(objective.centered(block), block.row_weights() / total)

    sample = source.sample(n_rows, objective.loss.n_classes)
    covariance = _covariance(objective, *MemorySource(sample).sum(sums, 1024))
    mend_diagonal(
        covariance, deviation**2 + (0 if objective.intercept else mean**2), filled_columns(objective)
    )
    typical = 1 / objective.loss.n_classes  # a class's curvature, to which the rounding should be relative
    covariance *= typical
    ridge = np.broadcast_to(objective.penalty.l2, len(covariance))
    scale = np.sqrt(reciprocal(covariance.diagonal() + ridge))
    both = (covariance + np.diag(ridge)) * scale * scale[:, None]
    np.fill_diagonal(both, 1.0 + 1e-11)
    penalty, basis = eigh(np.diag(ridge * scale**2), both, check_finite=False)
    return basis * scale[:, None], (1.0 - penalty).clip(0) / typical, penalty.clip(1e-14)


def kronecker(curvature: Curvature, basis: Floats, variances: Floats, ridge: Floats) -> Inverse:
    """diag(each class's curvature) x (the columns' covariance) + ridge, which the `eigenbasis` diagonalises.

    Renewing it takes no factorisation. Centring each class on its own mean halves the passes on embeddings.
    """
    inverse = 1.0 / (curvature.totals * variances + ridge)
    return _around_means(curvature, lambda slopes: (slopes @ basis * inverse) @ basis.T)


def class_blocks(curvature: Curvature, n_rows: int) -> Inverse:
    """One p x p block for each class, from rows drawn where that class is in doubt.

    Where classes use different columns, as with pixels or levels, it takes a third of `kronecker`'s passes.
    """
    objective, variances = curvature.objective, curvature.variances()
    filled = filled_columns(objective)

    def factor(k: int) -> Inverse:
        matrix = _covariance(objective, *curvature.sum_drawn(_moments, k, n_rows))
        mend_diagonal(matrix, variances[k], filled)
        matrix.ravel()[:: len(matrix) + 1] += objective.penalty.l2
        return Cholesky(matrix).solve

    return _by_class(curvature, factor)


def largest_category(design: Design) -> Indices:
    """The columns of the category with the most levels; none if there is no category."""
    spans = (
        [span for part, span in design.spans() if isinstance(part, Codes)]
        if isinstance(design, Stacked)
        else []
    )
    span = max(spans, key=lambda span: span.stop - span.start, default=slice(0, 0))
    return np.arange(span.start, span.stop)


def schur_complement(curvature: Curvature) -> Inverse:
    """Each class's exact block, given one huge category. Its levels never meet, so they go first."""
    objective = curvature.objective
    width = objective.source.n_columns
    levels = largest_category(objective.source.layout)
    others = np.setdiff1d(np.arange(width), levels)
    ridge = np.broadcast_to(objective.penalty.l2, width)

    def sums(block: Block, weights: Floats) -> tuple[Floats, Floats, Floats]:
        category, rest = block.design.columns(levels), block.design.columns(others)
        assert isinstance(category, Stacked) and isinstance(rest, Stacked)
        # The intercept joins the other columns, as a category with one level.
        rest = Stacked([*rest.parts, Codes(np.full(block.n_rows, objective.intercept - 1), 1)])
        return category.squares(weights[None])[0], cross(category.parts[0], rest, weights), rest.gram(weights)

    def factor(k: int) -> Inverse:
        own, between, rest = curvature.sum_drawn(sums, k, objective.source.n_rows, 2 * len(levels) + 2**16)
        inverse = reciprocal(own + ridge[levels])
        scaled = between * inverse[:, None]
        remainder = Cholesky(rest + np.diag(np.append(ridge[others], 0.0)) - between.T @ scaled)

        def solve(vector: Floats) -> Floats:
            result = np.empty_like(vector)
            shared = remainder.solve(np.append(vector[others], 0.0) - vector[levels] @ scaled)
            result[others], result[levels] = shared[:-1], vector[levels] * inverse - scaled @ shared
            return result

        return solve

    return _by_class(curvature, factor)


def _by_class(curvature: Curvature, factor: Callable[[int], Inverse]) -> Inverse:
    classes = range(len(curvature.totals))
    solvers = parallel_map(factor, classes)
    # Small solves are not worth waking a thread for.
    each = parallel_map if curvature.means.shape[1] > 200 else map
    return _around_means(
        curvature, lambda slopes: np.array([*each(lambda k: solvers[k](slopes[k]), classes)])
    )


def _around_means(curvature: Curvature, solve_slopes: Inverse) -> Inverse:
    """Add the intercepts to an inverse for the slopes. Around the means, the two are unrelated."""
    objective, means, totals = curvature.objective, curvature.means, curvature.totals[:, 0]
    thresholds = None if curvature.threshold_hessian is None else Cholesky(curvature.threshold_hessian)

    def solve(vector: Floats) -> Floats:
        by_intercept, by_slope = objective.split(vector)
        slopes = solve_slopes(by_slope - objective.by_score(by_intercept) * means)
        intercepts = thresholds.solve(by_intercept) if thresholds else by_intercept / totals
        return objective.join(intercepts - objective.loss.intercept_sign * np.vecdot(slopes, means), slopes)

    return solve


def _moments(block: Block, weights: Array) -> tuple[Floats, Floats, Floats]:
    design = block.design.for_products()
    return row_sums(weights[None, :]), design.multiply_transposed(weights[None, :])[0], design.gram(weights)


def _covariance(objective: Objective, total: Floats, first: Floats, second: Floats) -> Floats:
    if objective.intercept and total:
        second -= np.outer(first, first / total)
    return second
