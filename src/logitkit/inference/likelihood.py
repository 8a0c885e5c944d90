"""Inference by refitting: profile intervals and likelihood ratios, plain or with Firth's penalty."""

from collections.abc import Callable
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.result import Solution, Stop
from logitkit.errors import DataError
from logitkit.fitting.differences import Surface
from logitkit.fitting.firth import FirthObjective, solve_firth
from logitkit.fitting.likelihood import maximize_likelihood
from logitkit.fitting.reduced import free_without, start_without
from logitkit.fitting.training import Training
from logitkit.inference.covariance import inverse, inverse_information
from logitkit.inference.profile import profile

# Coefficients, odds ratios and thresholds share one profile.
_PROFILES: WeakKeyDictionary[Training, dict[tuple[float, bool], Floats]] = WeakKeyDictionary()


def _firth(training: Training) -> FirthObjective:
    return FirthObjective(training.objective, training.problem.unit_weight)


def profile_table(training: Training, level: float, tests: bool = False) -> Floats:
    """Rows of lower limits, upper limits and, with `tests`, p-values, for the raw flat vector."""
    if training.method.covariance != "model":
        raise DataError(
            "Profile intervals take the likelihood at face value, which sandwich errors (for sampling "
            "weights, class weights, clusters or covariance=) say not to do. Pass interval='wald'."
        )
    objective, solution, known = training.objective, training.solution, _PROFILES.setdefault(training, {})
    if (level, tests) not in known:
        training.unedited()
        surface: Surface
        convex = training.method.estimator != "firth"
        if not convex:
            firth = _firth(training)
            information = firth.second_order(solution.theta).hessian * firth.total_weight
            surface, covariance = firth.surface, inverse(information)
        else:
            surface, covariance = _surface(objective), inverse_information(solution)
        known[level, tests] = profile(
            surface,
            solution.theta,
            covariance,
            training.raw_map(),
            level,
            tests,
            0 if convex else objective.source.n_rows,
        )
    return known[level, tests]


def ratio_statistics(training: Training) -> Callable[[Indices], float]:
    """A function of some design columns: twice the log-likelihood that is lost without them."""
    objective, theta = training.objective, training.solution.theta
    firth = _firth(training) if training.method.estimator == "firth" else None
    best = (firth.second_order(theta) if firth else training.solution).value

    def statistic(columns: Indices) -> float:
        if firth:
            solution = solve_firth(firth, objective.null_point(), free_without(objective, columns))
        else:
            solution = restricted_fit(training, columns)
        lost = max(solution.value - best, 0.0) * objective.total_weight
        return 2 * lost if solution.converged else np.nan

    return statistic


def restricted_fit(training: Training, columns: Indices) -> Solution:
    """The maximum of the likelihood without some design columns."""
    # A likelihood ratio is a difference of sums, so the larger they are, the more digits it needs.
    stop = Stop(gap=1e-8 / training.objective.total_weight)
    problem = replace(training.problem.without(columns), stop=stop, epochs=None, firth=False, errors=False)
    if training.basis:  # the columns that are left may still be close
        return maximize_likelihood(replace(problem, separation="report")).solution
    start = start_without(training.family, training.minimum or training.solution, columns)
    return problem.family.finish(problem.solve(theta=start))


def _surface(objective: Objective) -> Surface:
    def surface(thetas: Floats) -> tuple[Floats, Floats]:
        _, values, gradients, _ = zip(*map(objective.first_order, thetas), strict=True)
        return objective.total_weight * np.array(values), objective.total_weight * np.array(gradients)

    return surface
