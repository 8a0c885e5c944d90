"""The Hessian of a function that need not be convex, from differences of its gradient."""

from collections.abc import Callable

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.linear import whitening

# From (m, d) points to their m values and (m, d) gradients.
Surface = Callable[[Floats], tuple[Floats, Floats]]

_STEP = 1e-6  # in standard errors
_MOST_DIRECTIONS = 24


def true_hessian(surface: Surface, theta: Floats, gradient: Floats, bound: Floats) -> Floats:
    """Correct a `bound` on the Hessian. With many coefficients, only in the directions that a step needs.

    Negative curvature is reversed and flattened, so that a step leads well away from a saddle.
    """
    axes = whitening(bound)

    def products(directions: Floats) -> Floats:
        return np.nan_to_num((surface(theta + _STEP * directions @ axes)[1] - gradient) @ axes.T / _STEP)

    if len(axes) <= 2 * _MOST_DIRECTIONS:
        basis, images = np.eye(len(axes)), products(np.eye(len(axes)))
    else:
        basis, images = _krylov(products, axes @ gradient)
    relative = images @ basis.T
    curvatures, directions = np.linalg.eigh((relative + relative.T) / 2)
    curvatures = np.maximum(np.maximum(curvatures, -curvatures / 4), _STEP)
    root = bound @ (directions.T @ basis @ axes).T
    return bound + root * (curvatures - 1) @ root.T


def _krylov(products: Callable[[Floats], Floats], vector: Floats) -> tuple[Floats, Floats]:
    """Orthonormal rows that span a vector's repeated products with a matrix, and their own products."""
    basis = images = np.empty((0, len(vector)))
    least = 0.0  # the first vector may have any length, but a short later one adds nothing
    while len(basis) < _MOST_DIRECTIONS and (length := np.linalg.norm(vector)) > least:
        basis, least = np.vstack([basis, vector / length]), 1e-5
        images = np.vstack([images, products(basis[-1:])])
        vector = images[-1] - basis @ images[-1] @ basis
        vector -= basis @ vector @ basis  # once more, for what rounding left
    return basis, images
