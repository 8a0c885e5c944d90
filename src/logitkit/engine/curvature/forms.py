"""The forms that an estimate of the inverse Hessian can take, from the diagonal to the whole matrix."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from logitkit.engine.arrays import Floats, Indices, to_device
from logitkit.engine.curvature.survey import Survey, mend_diagonal
from logitkit.engine.designs import Codes, Design, Stacked
from logitkit.engine.designs.coded import cross
from logitkit.engine.hessians import block_hessian
from logitkit.engine.linear import Cholesky, reciprocal
from logitkit.engine.sources import Block, add
from logitkit.engine.threads import fold, parallel_map

# Multiplies a vector by an estimate of the inverse Hessian.
Inverse = Callable[[Floats], Floats]

_GATHERED_ENTRIES = 2**19


def whole(survey: Survey, n_rows: int) -> Inverse:
    """The full Hessian of drawn rows."""
    objective, point_at, m = survey.objective, survey.point_at, survey.objective.n_intercepts

    def hessian_of(block: Block, weights: Floats) -> tuple[Floats]:
        return (block_hessian(block.design, point_at(block.reweighted(to_device(weights, block.target))), m),)

    (hessian,) = _sum_drawn(survey, *survey.drawn(survey.curvatures.sum(axis=0), n_rows), hessian_of)
    hessian /= objective.total_weight
    mend_diagonal(hessian, survey.squares.ravel(), m)
    hessian.ravel()[:: len(hessian) + 1] += objective.ridge
    return Cholesky(hessian).solve


def diagonal(survey: Survey) -> Inverse:
    """Each column by itself. It suits sparse text, whose columns are nearly unrelated."""
    inverse = reciprocal(survey.variances + survey.objective.penalty.l2)
    return _around_means(survey, lambda slopes: slopes * inverse)


def class_blocks(survey: Survey, n_rows: int) -> Inverse:
    """One p x p block for each class, from rows drawn where that class is in doubt."""

    def factor(k: int) -> Inverse:
        matrix = _covariance(survey, survey.curvatures[k], survey.variances[k], n_rows)
        matrix.ravel()[:: len(matrix) + 1] += survey.objective.penalty.l2
        return Cholesky(matrix).solve

    return _by_class(survey, factor)


def shared_block(survey: Survey, n_rows: int) -> Inverse:
    """One p x p block for all classes, scaled for each: for too many classes to have a block apiece."""
    covariance = _covariance(survey, survey.curvatures.mean(axis=0), survey.variances.mean(axis=0), n_rows)
    ridge = np.broadcast_to(survey.objective.penalty.l2, len(covariance))
    scale = np.sqrt(reciprocal(covariance.diagonal() + ridge))
    both = (covariance + np.diag(ridge)) * scale * scale[:, None]
    np.fill_diagonal(both, 1.0 + 1e-11)
    # In this basis the data and the penalty are both diagonal, so any mix of them is too.
    penalty_share, basis = eigh(np.diag(ridge * scale**2), both)
    basis *= scale[:, None]
    inverse = 1.0 / (survey.totals / survey.totals.mean() * (1.0 - penalty_share) + penalty_share).clip(1e-12)
    return _around_means(survey, lambda slopes: (slopes @ basis * inverse) @ basis.T)


def largest_category(design: Design) -> Indices:
    """The columns of the category with the most levels; none if there is no category."""
    spans = (
        [span for part, span in design.spans() if isinstance(part, Codes)]
        if isinstance(design, Stacked)
        else []
    )
    span = max(spans, key=lambda span: span.stop - span.start, default=slice(0, 0))
    return np.arange(span.start, span.stop)


def arrow(survey: Survey) -> Inverse:
    """Each class's exact block, given one huge category. Its levels never meet, so they go first."""
    objective, pool = survey.objective, survey.pool
    assert pool is not None
    levels = largest_category(pool.design)
    others = np.setdiff1d(np.arange(pool.design.shape[1]), levels)
    ridge = np.broadcast_to(objective.penalty.l2, pool.design.shape[1])

    def sums(block: Block, weights: Floats) -> tuple[Floats, Floats, Floats]:
        category, rest = block.design.columns(levels), block.design.columns(others)
        assert isinstance(category, Stacked) and isinstance(rest, Stacked)
        # The intercept joins the other columns, as a category with one level.
        rest = Stacked([*rest.parts, Codes(np.full(block.n_rows, objective.intercept - 1), 1)])
        return category.squares(weights[None])[0], cross(category.parts[0], rest, weights), rest.gram(weights)

    def factor(k: int) -> Inverse:
        every_row = np.arange(pool.n_rows)
        own, between, rest = _sum_drawn(
            survey, every_row, survey.curvatures[k], sums, 2 * len(levels) + 2**16
        )
        inverse = reciprocal(own + ridge[levels])
        scaled = between * inverse[:, None]
        remainder = Cholesky(rest + np.diag(np.append(ridge[others], 0.0)) - between.T @ scaled)

        def solve(vector: Floats) -> Floats:
            result = np.empty_like(vector)
            shared = remainder.solve(np.append(vector[others], 0.0) - vector[levels] @ scaled)
            result[others], result[levels] = shared[:-1], vector[levels] * inverse - scaled @ shared
            return result

        return solve

    return _by_class(survey, factor)


def _by_class(survey: Survey, factor: Callable[[int], Inverse]) -> Inverse:
    classes = range(len(survey.totals))
    solvers = parallel_map(factor, classes)
    return _around_means(
        survey, lambda slopes: np.array(parallel_map(lambda k: solvers[k](slopes[k]), classes))
    )


def _around_means(survey: Survey, solve_slopes: Inverse) -> Inverse:
    """Add the intercepts to an inverse for the slopes. Around the means, the two are unrelated."""
    objective, means, totals = survey.objective, survey.means, survey.totals[:, 0]
    thresholds = None if survey.threshold_hessian is None else Cholesky(survey.threshold_hessian)

    def solve(vector: Floats) -> Floats:
        by_intercept, by_slope = objective.split(vector)
        slopes = solve_slopes(by_slope - objective.by_score(by_intercept) * means)
        intercepts = thresholds.solve(by_intercept) if thresholds else by_intercept / totals
        return objective.join(intercepts - objective.loss.intercept_sign * np.vecdot(slopes, means), slopes)

    return solve


def _covariance(survey: Survey, curvature: Floats, variances: Floats, n_rows: int) -> Floats:
    def sums(block: Block, weights: Floats) -> tuple[Floats, Floats]:
        moved = to_device(weights, block.target)
        return block.design.gram(moved), block.design.multiply_transposed(moved[None, :])[0]

    index, weights = survey.drawn(curvature, n_rows)
    weights *= curvature[index]
    matrix, first = _sum_drawn(survey, index, weights, sums)
    if survey.objective.intercept and weights.any():
        matrix -= np.outer(first, first / weights.sum())
    mend_diagonal(matrix, variances)
    return matrix


def _sum_drawn(
    survey: Survey,
    index: Indices,
    weights: Floats,
    function: Callable[[Block, Floats], tuple[Floats, ...]],
    step: int = 1024,
) -> tuple[Floats, ...]:
    """Sum over rows of the pool, which are gathered and centred a piece at a time to bound the memory."""
    pool, centered = survey.pool, survey.objective.centered
    assert pool is not None
    step = max(step, pool.design.block_rows)
    count = len(index) // step + 1
    pieces = list(zip(np.array_split(index, count), np.array_split(weights, count), strict=True))
    return fold(lambda piece: function(centered(pool.rows(piece[0])), piece[1]), pieces, add)
