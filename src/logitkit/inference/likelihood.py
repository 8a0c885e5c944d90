"""Inference by refitting: profile intervals and likelihood ratios, plain or with Firth's penalty."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.objective import Objective
from logitkit.engine.solve import solve
from logitkit.errors import DataError
from logitkit.fitting.differences import Surface
from logitkit.fitting.firth import FirthObjective, solve_firth
from logitkit.fitting.reduced import free_without, start_without, without_columns
from logitkit.fitting.training import Training
from logitkit.fitting.unpenalized import unit_weight
from logitkit.inference.covariance import inverse, inverse_information
from logitkit.inference.profile import profile

# Coefficients, odds ratios and thresholds share one profile.
_PROFILES: WeakKeyDictionary[Training, dict[tuple[float, bool], Floats]] = WeakKeyDictionary()


def _firth(training: Training) -> FirthObjective:
    return FirthObjective(training.objective, unit_weight(training.objective, training.options))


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
        known[level, tests] = profile(objective, surface, solution.theta, covariance, level, tests, convex)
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
            # The statistic is a difference of sums, so the larger they are, the more digits it needs.
            start, gap = start_without(training.solution, columns), 1e-8 / objective.total_weight
            solution = solve(without_columns(objective, columns), start, gap=gap)
        lost = max(solution.value - best, 0.0) * objective.total_weight
        return 2 * lost if solution.converged else np.nan

    return statistic


def _surface(objective: Objective) -> Surface:
    def surface(thetas: Floats) -> tuple[Floats, Floats]:
        _, values, gradients, _ = zip(*map(objective.first_order, thetas), strict=True)
        return objective.total_weight * np.array(values), objective.total_weight * np.array(gradients)

    return surface
