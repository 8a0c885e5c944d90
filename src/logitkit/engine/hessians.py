"""One block's Hessian, over the flat vector of intercepts and then each class's slopes."""

from itertools import combinations

import numpy as np

from logitkit.engine.arrays import Floats, namespace, to_host
from logitkit.engine.designs import Dense, Design
from logitkit.engine.losses import Point

_PIECE_ENTRIES = 2**20


def block_hessian(design: Design, point: Point, n_intercepts: int) -> Floats:
    curvature = point.curvature()
    n_scores, width, m = curvature.shape[0], design.shape[1], n_intercepts
    hessian = np.empty((m + n_scores * width,) * 2)
    if n_scores > 1:
        _fill_between_classes(hessian[m:, m:], design, point, n_scores)
    for k in range(n_scores):
        span = slice(m + k * width, m + (k + 1) * width)
        hessian[span, span] = design.gram(curvature[k, :])
        if m:
            hessian[:m, span] = design.multiply_transposed(point.intercept_curvature(k))
    if m:
        hessian[:m, :m] = point.intercept_hessian()
        hessian[m:, :m] = hessian[:m, m:].T
    return hessian


def _fill_between_classes(slopes: Floats, design: Design, point: Point, n_scores: int) -> None:
    (n_rows, width), pairs = design.shape, point.between()
    slopes[...] = 0.0
    if pairs is None and isinstance(design, Dense):
        # One large product instead of one for each pair of classes.
        coupling, columns = point.coupling(), design.to_dense().T
        xp, step = namespace(coupling), max(_PIECE_ENTRIES // max(len(slopes), 1), 512)
        for start in range(0, n_rows, step):
            rows = slice(start, min(start + step, n_rows))
            scaled = xp.reshape(coupling[:, None, rows] * columns[:, rows], (len(slopes), rows.stop - start))
            slopes -= to_host(scaled @ scaled.T)
        return
    if pairs is None:
        coupling = point.coupling()
        pairs = ((j, k, coupling[j] * coupling[k]) for j, k in combinations(range(n_scores), 2))
    for j, k, weights in pairs:
        first, second = slice(j * width, (j + 1) * width), slice(k * width, (k + 1) * width)
        slopes[first, second] = slopes[second, first] = -design.gram(weights)
