"""Solving with symmetric matrices that may be singular and whose columns are in any units."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotrs, dpstrf

from logitkit.engine.arrays import Floats, Indices


def _unit_diagonal(matrix: Floats) -> tuple[Floats, Floats]:
    """The matrix scaled to a diagonal of ones (zero where it was zero), and the scale."""
    scale = np.sqrt(reciprocal(matrix.diagonal()))
    scaled = matrix * scale
    scaled *= scale[:, None]
    return scaled.T, scale  # in Fortran order, which LAPACK overwrites without a copy


def pivoted_cholesky(matrix: Floats) -> tuple[Floats, Indices, int, Floats]:
    """The scaled matrix's upper factor in pivot order, that order, the rank to rounding, and the scale."""
    scaled, scale = _unit_diagonal(matrix)
    factor, order, rank, _ = dpstrf(scaled, overwrite_a=True)
    return factor, order - 1, rank, scale


def solve_semidefinite(matrix: Floats, vector: Floats) -> Floats:
    """Solve `matrix @ x = vector`. A direction that is redundant to rounding gets zero."""
    result = np.zeros(len(vector))
    if not len(vector):
        return result
    factor, order, rank, scale = pivoted_cholesky(matrix)
    if rank:
        kept = order[:rank]
        result[kept] = dpotrs(factor[:rank, :rank], (vector * scale)[kept])[0]
    return result * scale


class Cholesky:
    """The factor of an estimated Hessian. A direction that looks redundant gets a trace of curvature."""

    def __init__(self, matrix: Floats) -> None:
        for ridge in (1e-13, 1e-10, 1e-6, 1.0):
            scaled, self._scale = _unit_diagonal(matrix)
            np.fill_diagonal(scaled, 1.0 + ridge)
            self._factor, failed = dpotrf(scaled, overwrite_a=True, clean=False)
            if not failed:
                break

    def solve(self, vector: Floats) -> Floats:
        return dpotrs(self._factor, vector * self._scale)[0] * self._scale if len(vector) else vector


def whitening(matrix: Floats) -> Floats:
    """Rows `W` with `W @ matrix @ W.T` the identity. They are fewer if the matrix is singular."""
    scale = np.sqrt(reciprocal(matrix.diagonal()))
    lengths, axes = np.linalg.eigh(matrix * scale * scale[:, None])
    kept = lengths > 1e-14 * lengths[-1]
    return (axes[:, kept] / np.sqrt(lengths[kept])).T * scale


def reciprocal(diagonal: Floats) -> Floats:
    """The inverse of a diagonal matrix; zero where there is no curvature."""
    return 1.0 / np.where(diagonal > 1e-307, diagonal, np.inf)
