"""Profile likelihood: confidence limits, and the likelihood ratio for each coefficient being zero.

Each is the lowest point of the loss on a plane where one coefficient is fixed, and for a limit the plane
must be found too (Venzon and Moolgavkar, 1988). Solving for both at once takes a few evaluations where
nested fits take dozens, and all the points move together, so that their evaluations share matrix products.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtrc, chdtri

from logitkit.engine.arrays import Floats
from logitkit.engine.objective import Objective
from logitkit.progress import advance

# From (m, d) points to their m summed losses and (m, d) gradients.
Surface = Callable[[Floats], tuple[Floats, Floats]]

# A squared step, in standard errors. The error that it leaves in a limit is of the same order.
_SETTLED = 1e-7
_MOST_STEPS = 1000
_MOST_MATRIX_ENTRIES = 2**22


def profile(
    objective: Objective, surface: Surface, theta: Floats, covariance: Floats, level: float, tests: bool
) -> Floats:
    """Rows of lower limits, upper limits and, with `tests`, p-values, for the raw flat vector.

    `theta` is the optimum of `surface` and `covariance` about its inverse Hessian there. What cannot be
    found is NaN.
    """
    size = len(theta)
    to_raw = np.array([objective.join(*objective.to_raw(unit)) for unit in np.eye(size)]).T
    sides = np.repeat([-1.0, 1.0, 0.0] if tests else [-1.0, 1.0], size)
    contrasts = np.tile(to_raw, (len(sides) // size, 1))
    lowest, rise = surface(theta[None])[0][0], chdtri(1, 1 - level) / 2

    found = np.empty(len(sides))
    count = max(_MOST_MATRIX_ENTRIES // size**2, 1)
    for start in range(0, len(sides), count):
        group = slice(start, start + count)
        with np.errstate(all="ignore"):  # a trial point may overflow; it is then rejected
            found[group] = _walk(surface, theta, covariance, contrasts[group], sides[group], lowest, rise)
        advance("Profiling", min(start + count, len(sides)), len(sides))
    found[2 * size :] = chdtrc(1, np.maximum(2 * found[2 * size :], 0.0))
    return found.reshape(-1, size)


def _walk(
    surface: Surface,
    theta: Floats,
    covariance: Floats,
    contrasts: Floats,
    sides: Floats,
    lowest: float,
    rise: float,
) -> Floats:
    """For a side of -1 or 1, the contrast's extreme value within `rise` of the `lowest` loss.

    For a side of 0, the least rise of the loss where the contrast is zero. At either point the gradient
    is a multiple of the contrast, so each step picks the multiple that a quadratic model says is right.
    """
    count = len(sides)
    found, active = np.full(count, np.nan), np.arange(count)
    points, inverses = np.tile(theta, (count, 1)), np.tile(covariance, (count, 1, 1))
    heights, gradients, trust = np.zeros(count), np.zeros_like(points), np.ones(count)
    for _ in range(_MOST_STEPS):
        down, along = np.matvec(inverses, gradients), np.matvec(inverses, contrasts)
        floor, variance = heights - np.vecdot(gradients, down) / 2, np.vecdot(contrasts, along)
        center = np.vecdot(contrasts, points - down)
        pull = np.where(
            sides == 0, -center / variance, sides * np.sqrt(2 * np.maximum(rise - floor, 0) / variance)
        )
        steps = pull[:, None] * along - down
        descent = np.vecdot(pull[:, None] * contrasts - gradients, steps)

        done = descent < _SETTLED
        answers = np.where(sides == 0, floor + pull**2 * variance / 2, center + pull * variance)
        found[active[done]] = answers[done]
        if done.all():
            break
        if done.any():
            state = (
                active,
                contrasts,
                sides,
                points,
                inverses,
                heights,
                gradients,
                trust,
                pull,
                steps,
                descent,
            )
            active, contrasts, sides, points, inverses, heights, gradients, trust, pull, steps, descent = (
                values[~done] for values in state
            )

        steps *= trust[:, None]
        values, new_gradients = surface(points + steps)
        _learn_curvature(inverses, steps, new_gradients - gradients)
        change = values - lowest - heights - pull * np.vecdot(contrasts, steps)
        better = change <= 1e-13 * abs(lowest) - 1e-4 * trust * descent
        points[better] += steps[better]
        heights[better], gradients[better] = values[better] - lowest, new_gradients[better]
        trust = np.where(better, np.minimum(2 * trust, 1.0), trust / 2)
    return found


def _learn_curvature(inverses: Floats, steps: Floats, changes: Floats) -> None:
    """The BFGS update, in place, of each inverse Hessian whose step showed a positive curvature."""
    curvature = np.vecdot(steps, changes)
    usable = (curvature > 0) & np.isfinite(curvature)
    changes, curvature = np.where(usable[:, None], changes, 0.0), np.where(usable, curvature, np.inf)
    images = np.matvec(inverses, changes) / curvature[:, None]
    half = steps * ((1 + np.vecdot(changes, images)) / curvature / 2)[:, None] - images
    inverses += np.stack([half, steps], axis=2) @ np.stack([steps, half], axis=1)
