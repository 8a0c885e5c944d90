"""Inference by refitting: profile intervals and likelihood ratios, plain or with Firth's penalty."""

from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.result import Solution, Status, Stop
from logitkit.errors import DataError
from logitkit.fitting.differences import Surface
from logitkit.fitting.firth import FirthObjective, solve_firth
from logitkit.fitting.likelihood import maximize_likelihood
from logitkit.fitting.peaks import firth_profile
from logitkit.fitting.profile import STORED_LEVEL, profile
from logitkit.fitting.reduced import free_without, start_without
from logitkit.fitting.training import Training
from logitkit.inference.covariance import inverse_information

# Coefficients, odds ratios and thresholds share one profile.
_PROFILES: WeakKeyDictionary[Training, dict[float, Floats]] = WeakKeyDictionary()


def _firth(training: Training) -> FirthObjective:
    return FirthObjective(training.objective, training.problem.unit_weight)


def stored_profile(training: Training, covariance: Floats) -> Floats | None:
    """The limits and p-values that a model carries. Wald's hold where the p-value is NaN."""
    if training.tails is not None:
        return training.separated_limits(covariance, STORED_LEVEL)
    return training.profile if training.method.covariance == "model" else None


def profile_table(training: Training, level: float, contrasts: Floats | None) -> Floats:
    """Rows of lower limits, upper limits and p-values, of the flat vector or its `contrasts`."""
    if training.method.covariance != "model":
        raise DataError(
            "Profile intervals take the likelihood at face value, which sandwich errors (for sampling "
            "weights, class weights, clusters or covariance=) say not to do. Pass interval='wald'."
        )
    if "profile" in training.family.unsupported:
        raise DataError(f"There are no profile intervals here: {training.family.unsupported['profile']}.")
    if contrasts is not None:
        return _profile(training.unedited(), level, contrasts)
    stored = {} if training.profile is None else {STORED_LEVEL: training.profile}
    known = _PROFILES.setdefault(training, stored)
    if level not in known:
        known[level] = _profile(training.unedited(), level)
    return known[level]


def _profile(training: Training, level: float, contrasts: Floats | None = None) -> Floats:
    to_raw = training.raw_map() if contrasts is None else contrasts @ training.raw_map()
    if training.estimator == "firth":
        return firth_profile(_firth(training), training.solution.theta, to_raw, level)
    covariance = inverse_information(training.solution, training.free)
    table = training.separated_limits(training.raw_covariance(covariance), level, contrasts)
    table = np.full((3, len(to_raw)), np.nan) if table is None else table
    if (rest := np.isnan(table[2]) & (np.vecdot(to_raw @ covariance, to_raw) > 0)).any():
        surface = _surface(training.objective)
        table[:, rest] = profile(surface, training.score_point, covariance, to_raw[rest], level)
    return table


def ratio_statistics(training: Training) -> Callable[[Indices], float]:
    """A function of some design columns: twice the log-likelihood that is lost without them."""
    objective, theta = training.objective, training.solution.theta
    firth = _firth(training) if training.method.estimator == "firth" else None
    best = (firth.second_order(theta) if firth else training.solution).value

    def statistic(columns: Indices) -> float:
        if firth and training.basis and not training.basis.separable(columns):
            return np.nan
        if firth:
            solution = solve_firth(firth, objective.null_point(), free_without(objective, columns))
        else:
            solution = restricted_fit(training, columns)
        lost = max(solution.value - best, 0.0) * objective.total_weight
        return 2 * lost if solution.status in (Status.CONVERGED, Status.UNBOUNDED) else np.nan

    return statistic


def restricted_fit(training: Training, columns: Indices) -> Solution:
    """The maximum of the likelihood without some design columns."""
    # A likelihood ratio is a difference of sums, so the larger they are, the more digits it needs.
    stop = Stop(gap=1e-8 / training.objective.total_weight)
    problem = replace(training.problem.without(columns), stop=stop, epochs=None, firth=False, errors=False)
    if training.basis or training.tails or training.held is not None:  # what is left needs its own diagnosis
        return maximize_likelihood(replace(problem, separation="limit")).solution
    start = start_without(training.family, training.minimum or training.solution, columns)
    return problem.family.finish(problem.solve(theta=start))


def _surface(objective: Objective) -> Surface:
    def surface(thetas: Floats) -> tuple[Floats, Floats]:
        _, values, gradients, _ = zip(*map(objective.first_order, thetas), strict=True)
        return objective.total_weight * np.array(values), objective.total_weight * np.array(gradients)

    return surface
