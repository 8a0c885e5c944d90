"""Adaptive Gauss-Hermite quadrature over one random intercept, as a correction to the Laplace value.

Each group's nodes are centred on its mode and scaled by its curvature there (Liu and Pierce, 1994).
"""

from __future__ import annotations

from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats

if TYPE_CHECKING:
    from logitkit.mixed.part import Link, Part

_CACHED_VALUES = 2**17  # rows times nodes


class Integrated(NamedTuple):
    """Means are over each group's posterior."""

    correction: float  # to add to the Laplace value
    residuals: Floats  # each row's mean residual
    pull: Floats  # by group: the derivative of the value by the nodes' centre
    scale_weights: Floats  # by group: its derivative by the log-curvature, over Laplace's. 0 if nodes abound
    spread: float  # the sum of the covariances of the residuals with their effects


@cache
def normal_rule(n_points: int) -> tuple[Floats, Floats]:
    """Nodes, and weights that add up to 1, for the mean of a function of a standard normal variable."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(n_points)
    return nodes, weights / weights.sum()


def integrate(
    part: Part, link: Link, sd: float, modes: Floats, variances: Floats, n_points: int
) -> Integrated:
    layout = part.layout
    nodes, node_weights = normal_rule(n_points)
    log_weights = (np.log(node_weights) + nodes**2 / 2)[:, None]
    events = layout.to_groups(part.target if part.weights is None else part.target * part.weights)
    correction, spread = 0.0, 0.0
    residuals, (pull, scale_weights) = np.empty_like(link.risks), np.empty((2, len(modes)))

    ends = np.append(layout.starts, len(residuals))
    cuts = np.unique(np.searchsorted(ends, [*range(0, ends[-1], _CACHED_VALUES // n_points), ends[-1]]))
    for low, high in pairwise(cuts):
        groups, rows = slice(low, high), slice(ends[low], ends[high])
        sizes, starts = layout.sizes[groups], ends[groups] - ends[low]
        weights = None if part.weights is None else part.weights[rows]
        distances = nodes[:, None] * np.sqrt(variances[groups])
        shifts = np.clip(sd * distances, -300.0, 300.0)

        # Shifting a score by d adds log(1 - p + p exp(d)) - y d to its loss: no exponential for each row.
        risks = np.repeat(np.exp(shifts), sizes, axis=1)
        risks *= link.risks[rows]
        totals = risks + link.complements[rows]
        risks /= totals
        losses = np.log(totals, out=totals)
        if weights is not None:
            losses *= weights
            risks *= weights
        posterior = log_weights - np.add.reduceat(losses, starts, axis=1)
        posterior += shifts * events[groups] - distances * (modes[groups] + distances / 2)
        top = posterior.max(axis=0)
        posterior = np.exp(posterior - top)
        mass = posterior.sum(axis=0)
        posterior /= mass
        correction -= float((top + np.log(mass)).sum())

        residuals[rows] = np.einsum("kn,kn->n", risks, np.repeat(posterior, sizes, axis=1))
        sums = np.add.reduceat(risks, starts, axis=1) - events[groups]
        pulls = posterior * (sd * sums + modes[groups] + distances)
        pull[groups], scale_weights[groups] = pulls.sum(axis=0), 1.0 - (pulls * distances).sum(axis=0)
        spread += float(np.vdot(posterior * distances, sums))
    residuals -= part.target if part.weights is None else part.target * part.weights
    return Integrated(correction, residuals, pull, scale_weights, spread)
