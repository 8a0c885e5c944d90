"""Maximum likelihood by BFGS, checked and if need be finished by Newton steps on the exact Hessian.

L's entries are unconstrained and the likelihood is even in each of its columns, so a variance of zero is an
ordinary stationary point: a minimum that is reached like any other, or a saddle that the Hessian reveals.
"""

from typing import NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.mixed.likelihood import Iterate, Likelihood

# Newton decrements, which are squared distances in standard errors.
_CONVERGED, _NEAR = 1e-7, 1.0
_EXACT_MODES = 1e-13
_DIFFERENCE = 1e-3  # the Hessian's step, in standard errors
_FLAT = 1e-4  # a curvature, along such steps, that the differences cannot tell from none
_MOST_STEPS, _MOST_ROUNDS = 150, 5
POINT_COUNTS = (7, 11, 17, 25, 37, 55, 83, 125, 187, 281)  # NumPy's weights underflow beyond 370
# Between groups, the odds then differ by a factor of e^30 for each standard deviation: no data can tell more.
LARGEST_SD = 30.0


class Optimum(NamedTuple):
    point: Iterate
    covariance: Floats  # the inverse of the Hessian, or BFGS's estimate of it if the exact one was not wanted
    converged: bool
    integrated: bool  # false if the most quadrature points were too few


def minimize(likelihood: Likelihood, start: Floats, n_points: int | None, exact: bool) -> Optimum:
    """With `n_points=None`, quadrature points are added until more change nothing."""
    point = likelihood.evaluate(start, None, n_points or POINT_COUNTS[0], 1e-3)
    if not np.isfinite(point.value):
        raise FloatingPointError("the likelihood cannot be computed at the start")
    # The identity keeps the first steps short along a variance about which the start says little.
    inverse: np.ndarray = np.linalg.inv(likelihood.rough_hessian(point) + np.eye(len(start)))
    for _ in range(_MOST_ROUNDS):
        point, inverse, integrated = _descend(likelihood, point, inverse, n_points is None)
        point = _round_to_zero(likelihood, point)
        if is_unbounded(likelihood, point):
            break
        if not exact and likelihood.factor(point.parameters).diagonal().all():
            return Optimum(point, inverse, _decrement(point, inverse) < _CONVERGED, integrated)
        point, inverse, downhill = _exact_inverse(likelihood, point, inverse)
        if downhill is None and _decrement(point, inverse) < 10 * _CONVERGED:
            return Optimum(point, inverse, True, integrated)
        if downhill is not None:
            if (lower := _line_search(likelihood, point, downhill, least_fall=_CONVERGED)) is None:
                return Optimum(point, inverse, _decrement(point, inverse) < 10 * _CONVERGED, integrated)
            point = lower
    return Optimum(point, inverse, False, integrated)


def is_unbounded(likelihood: Likelihood, point: Iterate) -> bool:
    return bool(np.abs(point.parameters[likelihood.n_fixed :]).max() > LARGEST_SD)


def _decrement(point: Iterate, inverse: Floats) -> float:
    return float(point.gradient @ inverse @ point.gradient)


def _descend(
    likelihood: Likelihood, point: Iterate, inverse: Floats, adapt: bool
) -> tuple[Iterate, Floats, bool]:
    if not adapt:
        return *_bfgs(likelihood, point, inverse, _CONVERGED), True
    point, inverse = _bfgs(likelihood, point, inverse, _NEAR)
    point, integrated = _add_points(likelihood, point, inverse)
    while True:
        reached, inverse = _bfgs(likelihood, point, inverse, _CONVERGED)
        if np.abs(reached.parameters - point.parameters).max() < 0.05:  # too near to need other points
            return reached, inverse, integrated
        point, integrated = _add_points(likelihood, reached, inverse)
        if point is reached:
            return point, inverse, integrated


def _add_points(likelihood: Likelihood, point: Iterate, inverse: Floats) -> tuple[Iterate, bool]:
    """Add points until more move neither the estimates by 0.001 standard errors nor the likelihood."""
    for count in POINT_COUNTS[POINT_COUNTS.index(point.n_points) + 1 :]:
        finer = likelihood.evaluate(point.parameters, point, count, 1e-10)
        change = finer.gradient - point.gradient
        if change @ inverse @ change < 1e-6 and abs(finer.value - point.value) < 1e-5 + 1e-8 * point.value:
            return point, True
        point = finer
    return point, False


def _bfgs(likelihood: Likelihood, point: Iterate, inverse: Floats, target: float) -> tuple[Iterate, Floats]:
    for _ in range(_MOST_STEPS):
        if _decrement(point, inverse) < target or is_unbounded(likelihood, point):
            break
        if (new := _line_search(likelihood, point, -inverse @ point.gradient)) is None:
            break
        step, change = new.parameters - point.parameters, new.gradient - point.gradient
        if (curvature := step @ change) > 1e-3 * -(step @ point.gradient):
            projection = np.eye(len(step)) - np.outer(step, change) / curvature
            inverse = projection @ inverse @ projection.T + np.outer(step, step) / curvature
        else:  # the function is flat or concave along the step, so longer steps are in order
            inverse = inverse + np.outer(step, step) / -(step @ point.gradient)
        point = new
    return point, inverse


def _line_search(
    likelihood: Likelihood, point: Iterate, step: Floats, least_fall: float = 0.0
) -> Iterate | None:
    """Backtrack from a step that changes no entry of L by more than half of the largest, or of 1."""
    entries = slice(likelihood.n_fixed, None)
    limit = 0.5 * max(1.0, np.abs(point.parameters[entries]).max())
    step = step / max(1.0, np.abs(step[entries]).max() / limit)
    rounding = 0.0 if least_fall else 1e-13 * abs(point.value)
    for _ in range(15):
        fall = float(-point.gradient @ step)
        tolerance = np.clip(1e-9 * fall, _EXACT_MODES, 1e-5)
        new = likelihood.evaluate(point.parameters + step, point, point.n_points, tolerance)
        if new.value < point.value - max(1e-4 * fall, least_fall) + rounding:
            return new
        step = step / 3
    return None


def _round_to_zero(likelihood: Likelihood, point: Iterate) -> Iterate:
    """Make zero each column of L that is so but for the tolerance."""
    factor = likelihood.factor(point.parameters)
    for column in np.flatnonzero(np.abs(factor).max(axis=0) < 0.05):
        parameters = point.parameters.copy()
        parameters[likelihood.n_fixed :][likelihood.free[1] == column] = 0.0
        trial = likelihood.evaluate(parameters, point, point.n_points, _EXACT_MODES)
        if trial.value < point.value + _CONVERGED:
            point = trial
    return point


def _exact_inverse(
    likelihood: Likelihood, point: Iterate, inverse: Floats
) -> tuple[Iterate, Floats, Floats | None]:
    """The inverse Hessian, by differences of the gradient, and a direction of negative curvature if any.

    The steps are along axes that the estimate `inverse` makes uncorrelated, so that no digits cancel. They
    are so short that the modes' first-order prediction needs no iteration.
    """
    if max(mode.decrement for mode in point.modes) > _EXACT_MODES:
        point = likelihood.evaluate(point.parameters, point, point.n_points, _EXACT_MODES)
    variances, axes = np.linalg.eigh(inverse)
    axes = axes * np.sqrt(np.clip(variances, 1e-16, 0.1))
    steps = _DIFFERENCE * axes.T
    gradients = [
        likelihood.evaluate(point.parameters + s, point, point.n_points, 1e-9).gradient for s in steps
    ]
    hessian = (np.array(gradients) - point.gradient) @ axes / _DIFFERENCE
    curvatures, directions = np.linalg.eigh((hessian + hessian.T) / 2)
    directions = axes @ directions
    inverse = (directions / np.maximum(np.abs(curvatures), _FLAT)) @ directions.T
    if curvatures[0] > 0:
        return point, inverse, None
    return point, inverse, directions[:, 0] * (-1.0 if point.gradient @ directions[:, 0] > 0 else 1.0)
