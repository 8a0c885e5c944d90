"""Firth's estimate. His likelihood may have several peaks, and the profiles around one reveal a higher."""

from dataclasses import replace

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.linear import whitening
from logitkit.engine.solvers.result import Solution
from logitkit.fitting.firth import FirthObjective, solve_firth
from logitkit.fitting.problem import Problem
from logitkit.fitting.profile import STORED_LEVEL, HigherPeak, profile
from logitkit.fitting.reduced import free_without
from logitkit.fitting.result import Estimate

_MOST_RESTARTS = 5
# Up to so many rows times coefficients squared, other peaks are sought even if no profile is wanted.
_CHEAP_SEARCH = 2e5


def fit_firth(problem: Problem, start: Floats | None) -> Estimate:
    """The solution's value and Hessian are the plain likelihood's, as errors and AIC need."""
    objective = problem.objective
    firth, table = FirthObjective(objective, problem.unit_weight), None
    solution = solve_firth(firth, objective.null_point() if start is None else start)
    cheap = objective.source.n_rows * objective.size**2 <= _CHEAP_SEARCH
    for restarts in range(_MOST_RESTARTS + 1):
        if not (solution.converged and problem.errors and (cheap or problem.profiled)):
            break
        try:
            if cheap and start is None and restarts < _MOST_RESTARTS:
                _try_without_each_variable(problem, firth, solution)
            table = firth_profile(
                firth, solution.theta, problem.raw_map(), STORED_LEVEL, restarts < _MOST_RESTARTS
            )
            break
        except HigherPeak as peak:
            solution = solve_firth(firth, peak.theta)
    plain = objective.second_order(solution.theta)
    solution = replace(solution, objective=objective, value=plain.value, hessian=plain.hessian)
    return Estimate(problem=problem, solution=solution, estimator="firth", profile=table)


def firth_profile(
    firth: FirthObjective, theta: Floats, to_raw: Floats, level: float, check_peak: bool = False
) -> Floats:
    """Lower limits, upper limits and p-values, as `profile` gives them."""
    axes = whitening(firth.second_order(theta).hessian * firth.total_weight)
    return profile(firth.surface, theta, axes.T @ axes, to_raw, level, firth.source.n_rows, check_peak)


def _try_without_each_variable(problem: Problem, firth: FirthObjective, solution: Solution) -> None:
    """The profile drops one coefficient at a time, but `tests()` drops whole variables."""
    encoding, objective = problem.encoding, problem.objective
    groups = [np.arange(encoding.n_columns), *map(encoding.columns_of, encoding.variable)]
    for columns in (columns for columns in groups if len(columns) * objective.loss.n_scores > 1):
        restricted = solve_firth(firth, objective.null_point(), free_without(objective, columns))
        if restricted.value < solution.value - 1e-9:
            raise HigherPeak(restricted.theta)
