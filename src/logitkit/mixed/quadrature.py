"""Adaptive Gauss-Hermite quadrature over one grouping's effects, as a correction to the Laplace value.

Each group's nodes are centred on its mode and scaled by its curvature there (Liu and Pierce, 1994). Several
effects get the product of that rule.
"""

from __future__ import annotations

from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.mixed.layout import row_products

if TYPE_CHECKING:
    from logitkit.mixed.part import LogisticLoss, Part

_CACHED_VALUES = 2**17  # rows times nodes
_FARTHEST = 300.0  # logits: the exponentials of two such shifts still fit in a float


class Quadrature(NamedTuple):
    """Means are over each group's posterior. With ample nodes, `by_centre` and `by_precision` vanish."""

    correction: float  # to add to the Laplace value
    residuals: Floats  # each row's mean residual
    spread: Floats  # (q, q): what the effects' spread around their modes adds to the gradient by L
    by_centre: Floats  # (q, groups): the value's derivative by the nodes' centre
    by_precision: Floats  # (q, q, groups): twice its derivative by A, which scales them. Laplace's is inv(A)


@cache
def _rule(n_points: int, width: int) -> tuple[Floats, Floats]:
    """(width, nodes), and the logarithms of their weights over the standard normal density."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_points)
    picks = np.indices((n_points,) * width).reshape(width, -1)
    return nodes[picks], (np.log(weights / weights.sum()) + nodes**2 / 2)[picks].sum(axis=0)[:, None]


def integrate(
    part: Part, loss: LogisticLoss, factor: Floats, modes: Floats, covariances: Floats, n_points: int
) -> Quadrature:
    """`modes` are (q, groups), and `covariances`, (q, q, groups), are inv(A) there."""
    layout, width = part.layout, len(factor)
    nodes, log_weights = _rule(n_points, width)
    roots = np.linalg.cholesky(covariances.T).T.swapaxes(0, 1) if width > 1 else np.sqrt(covariances)
    events = part.target if part.weights is None else part.target * part.weights
    event_sums = layout.to_groups(part.random * events)[:, None]
    varies = part.random.shape[1] > 1
    correction, spread = 0.0, np.zeros_like(factor)
    risks, by_centre, moments = np.empty_like(events), np.empty_like(modes), np.empty_like(covariances)

    ends = np.append(layout.starts, len(events))
    step = max(_CACHED_VALUES // len(log_weights), 1)
    for low, high in pairwise(np.unique(np.searchsorted(ends, [*range(0, ends[-1], step), ends[-1]]))):
        groups, rows = slice(low, high), slice(ends[low], ends[high])
        sizes, starts = layout.sizes[groups], ends[groups] - ends[low]
        distances = nodes.T @ roots[:, :, groups]  # (q, nodes, groups)
        shifts = np.tensordot(factor, distances, 1)

        # Shifting a score by d adds log(1 - p + p exp(d)) - y d to its loss. An intercept's d is its group's.
        if varies:
            by_row = row_products(part.random[:, rows], np.repeat(shifts, sizes, axis=2))
            shifted = np.exp(np.clip(by_row, -_FARTHEST, _FARTHEST, out=by_row))
            gains = np.add.reduceat(by_row * events[rows], starts, axis=1)
        else:
            by_group = np.clip(shifts[0], -_FARTHEST, _FARTHEST)
            shifted, gains = np.repeat(np.exp(by_group), sizes, axis=1), by_group * event_sums[0, :, groups]
        shifted *= loss.risks[rows]
        totals = shifted + loss.complements[rows]
        shifted /= totals
        losses = np.log(totals, out=totals)
        if part.weights is not None:
            losses *= part.weights[rows]
            shifted *= part.weights[rows]
        posterior = log_weights + gains - np.add.reduceat(losses, starts, axis=1)
        posterior -= row_products(distances, modes[:, None, groups] + distances / 2)
        top = posterior.max(axis=0)
        posterior = np.exp(posterior - top)
        mass = posterior.sum(axis=0)
        posterior /= mass
        correction -= float((top + np.log(mass)).sum())

        risks[rows] = np.einsum("kn,kn->n", shifted, np.repeat(posterior, sizes, axis=1))
        by_column = part.random[:, None, rows] * shifted if varies else shifted[None]
        sums = np.add.reduceat(by_column, starts, axis=2) - event_sums[:, :, groups]
        spread += np.tensordot(sums, posterior * distances, ((1, 2), (1, 2)))
        by_node = posterior * (np.tensordot(factor.T, sums, 1) + modes[:, None, groups] + distances)
        by_centre[:, groups], moments[:, :, groups] = by_node.sum(axis=1), nodes @ by_node

    # The derivative of a Cholesky factor reads the lower triangle alone (Murray, 2016).
    inner = np.eye(width)[:, :, None] - np.einsum("cag,cbg->abg", roots, moments)
    inner = np.where(np.tri(width, dtype=bool)[:, :, None], inner, inner.swapaxes(0, 1))
    by_precision = np.einsum("abg,bcg,dcg->adg", roots, inner, roots)
    # A certain event's mean risk is 1 but for rounding, which a wild value in its row would magnify.
    residuals = np.where(loss.complements < 1e-30, loss.residuals, risks - events)
    return Quadrature(correction, residuals, spread, by_centre, by_precision)
