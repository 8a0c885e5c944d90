"""Limits and p-values for the coefficients that separated rows bear on.

Wald's would mislead: the likelihood is steep on one side and nearly flat on the other. So each separating
direction gets its own profile, and a coefficient's limits join those with the uncertainty of the rest of the
model by squaring and adding (Zou and Donner 2008).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import ndtr, ndtri

from logitkit.engine.arrays import Floats

# A profile is computed at these points, from 0.1 to 100 standard errors on a log scale, and interpolated.
_NODES, _FINE = chebyshev.chebpts2(12), np.linspace(-1, 1, 200)
_NORMAL_SCORES = np.concatenate([np.linspace(0, 8, 81), np.linspace(8.5, 38, 60)])


def _distances(points: Floats) -> Floats:
    return 10 ** (1.5 * points + 0.5)


@dataclass(frozen=True, eq=False)
class Tails:
    """Steps along the `directions` of `theta` are measured in their standard `errors`."""

    directions: Floats
    covariance: Floats  # of the steps, were all else known
    errors: Floats
    bounded: np.ndarray  # the directions that have a profile
    roots: Floats  # (2, directions, points): the root of twice the rise, backwards and forwards
    meat: Floats  # what the added observations give to a sandwich

    @classmethod
    def of(
        cls,
        directions: Floats,
        covariance: Floats,
        bounded: np.ndarray,
        rises: Callable[[Floats], Floats],
        meat: Floats,
    ) -> "Tails":
        errors = np.sqrt(covariance.diagonal())
        heights = np.array([[rises(side * step * errors) for side in (-1, 1)] for step in _distances(_NODES)])
        logs = np.log(2 * heights.clip(1e-300)).reshape(len(_NODES), -1) / 2
        smooth = chebyshev.chebvander(_FINE, len(_NODES) - 1) @ np.linalg.solve(
            chebyshev.chebvander(_NODES, len(_NODES) - 1), logs
        )
        roots = np.maximum.accumulate(np.exp(smooth)).T.reshape(2, len(errors), -1)
        return cls(directions, covariance, errors, bounded, roots, meat)

    def profile(self, loadings: Floats, estimates: Floats, variances: Floats, level: float) -> Floats:
        """Rows of lower limits, upper limits and p-values; all NaN for a coefficient that no direction moves.

        `loadings` are the (coefficients, directions) changes for a unit step. Where the data bounds a
        coefficient on neither side, it has no limits and a p-value of 1.
        """
        table, moved = np.full((3, len(estimates)), np.nan), np.flatnonzero(loadings.any(axis=1))
        loadings, estimates = loadings[moved], estimates[moved]
        rest = (variances[moved] - np.vecdot(loadings @ self.covariance, loadings)).clip(0)
        scores = np.append(_NORMAL_SCORES, ndtri(0.5 + level / 2))
        steps = np.append(0.0, _distances(_FINE))
        reach = np.array([[np.interp(scores, np.append(0.0, r), steps) for r in side] for side in self.roots])
        squares = (reach * self.errors[:, None]) ** 2
        up, down = loadings.clip(0) ** 2, loadings.clip(None, 0) ** 2
        below, above = (
            np.sqrt(rest[:, None] * scores**2 + up @ own + down @ other)
            for own, other in (squares, squares[::-1])
        )
        to_zero = np.where(estimates[:, None] > 0, below, above)[:, :-1]
        z = np.array(
            [np.interp(abs(b), row, _NORMAL_SCORES) for b, row in zip(estimates, to_zero, strict=True)]
        )
        table[:, moved] = estimates - below[:, -1], estimates + above[:, -1], 2 * ndtr(-z)
        table[:, moved[loadings[:, ~self.bounded].any(axis=1)]] = [[np.nan], [np.nan], [1.0]]
        return table
