"""What a fit says of one random term, in the units of its raw columns."""

from typing import NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.mixed.likelihood import Likelihood
from logitkit.mixed.optimize import Optimum
from logitkit.mixed.precision import Precision

_LEAST_VARIANCE = 1e-6  # stands in for zero, at which the groups' information cannot be computed


class TermEstimate(NamedTuple):
    """One term's estimates. `model.random_effects.TermEffects` describes them."""

    covariance: Floats
    rank: int
    mean_variance: float
    totals: Floats
    degrees: Floats
    effects: Floats
    uncertainty: Floats


def term_estimates(likelihood: Likelihood, optimum: Optimum) -> tuple[list[TermEstimate], Floats, float]:
    """One for each term as they were given, and the derivatives of their covariances by L's entries.

    Those have a row for each entry in the covariances' lower triangles. Last comes the mean variance of a
    score given its groups' rows.
    """
    point = optimum.point
    factor = likelihood.factor(point.parameters)
    precisions = [mode.precision for mode in point.modes]
    regular: np.ndarray = factor
    if np.abs(factor.diagonal()).min() ** 2 < _LEAST_VARIANCE:
        regular = np.linalg.cholesky(factor @ factor.T + _LEAST_VARIANCE * np.eye(len(factor)))
        precisions = [
            Precision(part.layout, regular.T @ part.random, mode.curvature)
            for part, mode in zip(likelihood.parts, point.modes, strict=True)
        ]
    of_entries = optimum.covariance[likelihood.n_fixed :, likelihood.n_fixed :]
    found, derivatives, moments, unknown = [], [], likelihood.random_moments(), 0.0
    for span, basis, (modes, posterior) in zip(
        likelihood.spans, likelihood.bases, _by_term(likelihood, optimum, precisions), strict=True
    ):
        to_raw = np.zeros((len(basis), len(factor)))
        to_raw[:, span] = basis.T
        raw, raw_regular = basis.T @ factor[span, span], basis.T @ regular[span, span]
        covariance, rank = raw @ raw.T, int(np.count_nonzero(np.abs(factor[span, span]).sum(axis=0)))
        half = to_raw[:, None, likelihood.free[0]] * (to_raw @ factor)[None, :, likelihood.free[1]]
        slopes = half + half.swapaxes(0, 1)
        derivatives.append(slopes[np.tril_indices(len(raw))])

        totals, degrees = _totals(posterior, raw_regular)
        if rank == len(raw):  # else the Hessian is that of a boundary, and says nothing of the error
            degrees = np.minimum(
                degrees, 2 * totals**2 / np.einsum("aak,kl,aal->a", slopes, of_entries, slopes)
            )
        uncertainty = (
            np.einsum("ab,bcg,dc->adg", raw_regular, posterior, raw_regular) if rank else 0 * posterior
        )
        by_effects = factor[span, span].T @ moments[span, span] @ factor[span, span]
        mean_variance = float(by_effects.trace())
        unknown += float(np.vdot(by_effects, posterior.mean(axis=2)))
        found.append(TermEstimate(covariance, rank, mean_variance, totals, degrees, raw @ modes, uncertainty))
    order = np.argsort(likelihood.arrangement.terms)
    return [found[place] for place in order], np.concatenate([derivatives[place] for place in order]), unknown


def _by_term(
    likelihood: Likelihood, optimum: Optimum, precisions: list[Precision]
) -> list[tuple[Floats, Floats]]:
    """The standardised effects' modes, (q, groups), and their conditional covariances, (q, q, groups)."""
    arrangement, layouts = likelihood.arrangement, [part.layout for part in likelihood.parts]
    effects = [(layout, mode.effects) for layout, mode in zip(layouts, optimum.point.modes, strict=True)]
    modes = arrangement.leading_in_order([layout.leading(own) for layout, own in effects])
    covariances = arrangement.leading_in_order([precision.leading_covariances for precision in precisions])
    terms = [(modes[span], covariances[span, span]) for span in likelihood.spans if span.start < len(modes)]

    rest = np.concatenate([own[layout.split :] for layout, own in effects])
    ends = np.cumsum([layout.n_rest for layout in layouts])
    for places in arrangement.rest_places():
        covariances = np.empty((len(places), *places.shape))
        for precision, layout, end in zip(precisions, layouts, ends, strict=True):
            local = places - (end - layout.n_rest)
            here = (local[0] >= 0) & (local[0] < layout.n_rest)
            covariances[:, :, here] = precision.rest_covariances(local[:, None, here], local[None, :, here])
        terms.append((rest[places], covariances))
    return terms


def _totals(posterior: Floats, factor: Floats) -> tuple[Floats, Floats]:
    """The variance of a typical group's own estimate, and Satterthwaite's effective number of groups.

    A group's reliability R = I - posterior is the variance's share of that total, and its weight in the fit.
    """
    width, n_groups = posterior.shape[1:]
    reliability = np.eye(width)[:, :, None] - posterior
    mean = reliability.mean(axis=2)
    weighted = np.tensordot(np.linalg.inv(mean), reliability, 1)
    total = np.linalg.inv(np.einsum("abg,bcg->ac", reliability, weighted) / n_groups)
    return (factor @ total @ factor.T).diagonal(), np.full(width, n_groups * np.trace(total @ mean) / width)
