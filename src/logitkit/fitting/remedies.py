"""What takes the place of maximum likelihood under separation."""

from dataclasses import replace
from functools import partial

import numpy as np

from logitkit.engine.solvers.result import Solution
from logitkit.fitting.peaks import fit_firth
from logitkit.fitting.problem import Problem
from logitkit.fitting.result import Estimate
from logitkit.fitting.separation import Separated, Separation, fits_perfectly

# Firth's profiles take some seconds at this much work. Few rows or events take more steps.
_FIRTH_MOST_WORK = 2e10
# Up to so many observations and coefficients, every estimate gains from Firth's correction of its bias.
_SMALL_SAMPLE, _SMALL_MODEL = 500, 20
_PARTIAL_REMEDY = (
    "Those rows alone are given half an observation of each class, as in Firth's method. The other estimates "
    "and errors are those of maximum likelihood. "
)
_LIMITS = "The coefficients that those rows bear on have profile limits."
_NO_LIMITS = "Where a coefficient has no limits, its estimate is only a placeholder: do not report it."


def under_separation(
    problem: Problem, separation: Separation, solution: Solution | None, held: np.ndarray | None
) -> Estimate:
    """The estimate that the problem asks for. `solution` is the solver's, if it has been asked."""
    from logitkit.fitting.separation.partial import finite_estimate, limit_of

    found = partial(Estimate, problem=problem, held=held, separation=separation)
    known = np.empty((0, problem.objective.size)) if separation.directions is None else separation.directions
    if problem.separation == "refuse":
        raise separation.refusal()
    if problem.separation == "report":
        remedy = "For stable coefficients use a penalty, or lk.fit, which gives finite ones."
        return found(solution=solution or problem.solve(), findings=[separation.with_remedy(remedy)])
    if problem.separation == "limit":
        return found(solution=problem.family.finish(solution or limit_of(problem, known)))

    obstacle = _obstacle_to_firth(problem, separation)
    small = problem.observations.sum() <= _SMALL_SAMPLE and problem.objective.size <= _SMALL_MODEL
    if problem.family.by_rows and not separation.complete and (obstacle or not (small or problem.firth)):
        limit = limit_of(problem, known) if solution is None or solution.hessian is None else solution
        if finite := finite_estimate(problem, problem.family.finish(limit), known, held):
            finding = separation.with_remedy(
                _PARTIAL_REMEDY + (_LIMITS if finite.tails.bounded.all() else _NO_LIMITS)
            )
            return found(solution=finite.solution, minimum=limit, tails=finite.tails, findings=[finding])
        separation = separation.widened(fits_perfectly(limit))
    elif small and solution is None and not separation.complete and fits_perfectly(limit_of(problem, known)):
        separation = separation.widened(True)  # only single columns had been looked at
    if obstacle:
        raise Separated(separation, obstacle)
    result = fit_firth(problem, None)
    finding = separation.with_remedy("These estimates are by Firth's penalised likelihood.")
    return replace(result, separation=separation, findings=[finding])


def _obstacle_to_firth(problem: Problem, separation: Separation) -> str:
    if "firth" in problem.family.unsupported:
        return f"{problem.family.title.lower()} models"
    if problem.shrinkage.signs is not None:
        return "a model with signs"
    # There are three points a coefficient, and each costs a Hessian, its inverse and a link function.
    objective = problem.objective
    n_rows, size = objective.source.n_rows, objective.size
    rarest = n_rows * objective.class_weights.min() / objective.total_weight
    loose = separation.complete or 4 * size > n_rows or objective.source.n_columns > 2 * rarest
    work = (n_rows + 4 * size) * size * (size**2 + 500) * (10 if loose else 1)
    return "so large a model" if work > _FIRTH_MOST_WORK and not problem.firth else ""
