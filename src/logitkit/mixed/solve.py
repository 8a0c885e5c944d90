"""Fit a model with random effects to rows in memory."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.objective import Objective
from logitkit.engine.threads import own_threads
from logitkit.mixed.estimates import TermEstimate, term_estimates
from logitkit.mixed.layout import RandomDesign
from logitkit.mixed.likelihood import Iterate, Likelihood
from logitkit.mixed.optimize import is_unbounded, minimize

_FIRST_SD, _FIRST_SLOPE_SD = 0.8, 0.4
# Averaging over a normal effect flattens a logit by about sqrt(1 + 0.346 variance) (Zeger and others, 1988).
_FLATTENING = 0.346


class MixedSolution(NamedTuple):
    coefficients: Floats  # as the objective's `theta`
    information: Floats  # theirs, with the variances profiled out
    # The estimates of the lower triangles of the terms' covariances move with the coefficients by
    # `regression`, and have this covariance beyond that.
    regression: Floats
    own_covariance: Floats
    loglik: float
    terms: list[TermEstimate]
    n_points: int  # of the quadrature; 1 is Laplace
    iterations: int  # evaluations of the likelihood
    uncertainty: float  # the mean variance of a score given its groups' rows
    converged: bool
    integrated: bool  # false if the most quadrature points were too few
    unbounded: bool  # whether a variance ran off towards infinity


def solve_mixed(
    objective: Objective, groupings: Sequence[RandomDesign], plain: Floats, n_points: int | None, errors: bool
) -> MixedSolution:
    """Add random effects to `objective`, whose rows are in memory and whose minimum is at `plain`.

    Without `n_points`, one random intercept gets as many quadrature points as it needs, and all else gets
    one. Without `errors`, the information and all that rests on it are rough.
    """
    with own_threads():
        likelihood = Likelihood(objective, groupings, plain)
    if n_points is None and (len(groupings) > 1 or len(groupings[0].slopes)):
        n_points = 1
    likelihood.require_nodes(n_points or 1)
    sds = [sd for g in likelihood.groupings for sd in [_FIRST_SD] + [_FIRST_SLOPE_SD] * (g.width - 1)]
    from_theta = likelihood.from_theta
    coefficients = from_theta @ plain * np.sqrt(1 + _FLATTENING * np.dot(sds, sds))
    start = np.concatenate([coefficients, np.diag(sds)[likelihood.free]])
    with own_threads():  # NumPy's and SciPy's BLAS take turns here, and their idle threads would spin
        optimum = minimize(likelihood, start, n_points, errors)
        found, derivatives, uncertainty = term_estimates(likelihood, optimum)
    point, covariance = optimum.point, optimum.covariance
    fixed, entries = slice(likelihood.n_fixed), slice(likelihood.n_fixed, None)
    information = np.linalg.inv(covariance[fixed, fixed])
    regression = covariance[entries, fixed] @ information
    own_covariance = covariance[entries, entries] - regression @ covariance[fixed, entries]
    return MixedSolution(
        likelihood.anchor + likelihood.to_theta @ point.parameters[fixed],
        from_theta.T @ information @ from_theta,
        derivatives @ regression @ from_theta,
        derivatives @ own_covariance @ derivatives.T,
        -float(point.value),
        found,
        point.n_points,
        likelihood.n_evaluations,
        uncertainty,
        optimum.converged,
        optimum.integrated,
        # Quadrature gives out before the variance is that large, and its error then makes a false maximum.
        is_unbounded(likelihood, point) or (not optimum.integrated and _is_perfect(likelihood, point)),
    )


def _is_perfect(likelihood: Likelihood, point: Iterate) -> bool:
    """Whether, with its groups' effects, every row's outcome is the likelier one."""
    return all(
        (np.abs(mode.residuals) <= (0.5 if part.weights is None else part.weights / 2)).all()
        for part, mode in zip(likelihood.parts, point.modes, strict=True)
    )
