"""Maximum likelihood, and what takes its place where it has no single, finite answer."""

from dataclasses import replace
from functools import partial

import numpy as np
from msgspec import structs

from logitkit.engine.costs import Costs
from logitkit.engine.solvers.newton import newton
from logitkit.engine.solvers.result import Solution, Status, Stop
from logitkit.fitting.collinearity import dependent_columns, looks_singular
from logitkit.fitting.peaks import fit_firth
from logitkit.fitting.problem import Problem
from logitkit.fitting.reduced import slope_places
from logitkit.fitting.result import Estimate
from logitkit.fitting.separation import (
    Separated,
    Separation,
    by_combination,
    find_separation,
    has_certain_rows,
    separating_columns,
)

# Firth's profiles take some seconds at this much work. Few rows or events take more steps.
_FIRTH_MOST_WORK = 2e10
# With no more observations and coefficients than these, every estimate gains from Firth's correction of its
# bias.
_SMALL_SAMPLE, _SMALL_MODEL = 500, 20
_USUAL_ITERATIONS = 14
_PARTIAL_REMEDY = (
    "Those rows alone are given half an observation of each class, as in Firth's method. The other estimates "
    "and errors are those of maximum likelihood. "
)
_LIMITS = "The coefficients that those rows bear on have profile limits."
_NO_LIMITS = "Where a coefficient has no limits, its estimate is only a placeholder: do not report it."


def maximize_likelihood(problem: Problem) -> Estimate:
    """Leave out redundant columns, fit, look for separation, and answer it as the problem asks."""
    source, reports = problem.source, problem.separation == "report"
    wide = source.n_columns >= source.n_rows and source.n_columns >= problem.observations.sum()
    if wide and not (reports or problem.firth):
        cause = f"{source.n_columns:,} columns can separate any classes in {source.n_rows:,} rows."
        separation = Separation("separation", [], cause, True)
        raise (
            separation.refusal()
            if problem.separation == "refuse"
            else Separated(separation, "so wide a model")
        )

    # Where a fit is cheap, its Hessian clears the columns for nothing. Else they are looked at first.
    costs = Costs(problem.objective)
    if problem.errors:
        problem.objective.require_hessian()
    cheap = costs.affords_hessian(seconds=0.002) and problem.objective.penalty.smooth
    exact = problem.errors or costs.affords_hessian(seconds=0.01)
    solution = _first_try(problem, exact) if cheap else None
    parts: dict = {"problem": problem, "findings": []}
    unproven = solution is None or solution.hessian is None or looks_singular(solution)
    if unproven and _can_compare_columns(problem, costs):
        redundant, basis, findings = dependent_columns(problem)
        if len(redundant) or basis:
            problem, solution = problem.without(redundant), None
            parts = {"problem": problem, "findings": findings, "dropped": redundant, "basis": basis}
            problem = basis.applied_to(problem) if basis else problem

    result = _maximum(problem, solution, exact)
    return replace(result, **parts | {"findings": parts["findings"] + result.findings})


def _first_try(problem: Problem, exact: bool) -> Solution | None:
    """None if the fit takes so many steps that it may be on its way to infinity."""
    if problem.separation == "report":
        return problem.solve(exact)
    solution = problem.solve(exact, most_iterations=_USUAL_ITERATIONS)
    return None if solution.status is Status.OUT_OF_ITERATIONS else solution


def _maximum(problem: Problem, solution: Solution | None, exact: bool) -> Estimate:
    """Of columns that are independent. `solution` is the solver's, if it has been asked."""
    held = None
    if problem.shrinkage.signs is not None:
        solution, held, separation = _within_signs(problem)
    # Where one column plainly separates the classes, a fit that diverges would be a waste.
    elif solution or problem.separation == "report" or not (separation := separating_columns(problem)):
        solution = solution or problem.solve(exact)
        separation = find_separation(problem, solution)
    found = partial(Estimate, problem=problem, held=held, separation=separation)

    if separation and problem.separation == "refuse":
        raise separation.refusal()
    if separation and problem.separation == "report":
        remedy = "For stable coefficients use a penalty, or lk.fit, which gives finite ones."
        return found(solution=solution, findings=[separation.with_remedy(remedy)])
    if separation is None:
        assert solution is not None
        if not problem.firth:
            return found(solution=problem.family.finish(solution), minimum=solution)
        return found(**fit_firth(problem, solution.theta))

    from logitkit.fitting.separation.partial import finite_estimate, limit_of

    known = np.empty((0, problem.objective.size)) if separation.directions is None else separation.directions
    if problem.separation == "limit":
        return found(solution=problem.family.finish(solution or limit_of(problem, known)))
    obstacle = _obstacle_to_firth(problem, separation)
    small = problem.observations.sum() <= _SMALL_SAMPLE and problem.objective.size <= _SMALL_MODEL
    if problem.family.by_rows and not separation.complete and (obstacle or not (small or problem.firth)):
        if solution is None or solution.hessian is None:
            solution = limit_of(problem, known)
        assert solution is not None
        if finite := finite_estimate(problem, problem.family.finish(solution), known, held):
            finding = separation.with_remedy(
                _PARTIAL_REMEDY + (_LIMITS if finite.tails.bounded.all() else _NO_LIMITS)
            )
            return found(solution=finite.solution, minimum=solution, tails=finite.tails, findings=[finding])
    if obstacle:
        raise Separated(separation, obstacle)
    finding = separation.with_remedy("These estimates are by Firth's penalised likelihood.")
    return found(**fit_firth(problem, None), findings=[finding])


def _can_compare_columns(problem: Problem, costs: Costs) -> bool:
    """With more columns than rows all are redundant, and with very many X'X costs more than the fit."""
    source = problem.source
    if source.n_columns >= source.n_rows and problem.separation == "report":
        return False
    return problem.errors or costs.factor(source.n_columns) < max(1e8, 20 * costs.one_pass)


def _within_signs(problem: Problem) -> tuple[Solution, np.ndarray, Separation | None]:
    """The exact optimum, the slopes that their signs hold at zero, and any separation by the others."""
    from logitkit.fitting.separation.partial import flat_directions

    objective, bound = problem.objective, problem.solve()
    held = np.zeros(objective.size, bool)
    held[slope_places(objective)] = (problem.shrinkage.signs != 0) & (bound.slopes == 0)
    unbound = replace(problem, shrinkage=replace(problem.shrinkage, signs=None))
    exact = newton(unbound.objective, bound.theta, Stop(exact=True), ~held)
    solution, separation = (
        replace(exact, method=bound.method, iterations=bound.iterations + exact.iterations),
        None,
    )
    flat = flat_directions(solution, problem.observations.sum(), np.empty((0, objective.size)), held)
    if len(flat) and has_certain_rows(solution):
        free = unbound.without(np.flatnonzero(held[slope_places(objective)].all(axis=0)))
        complete = bool(-solution.loglik < 1e-6 * objective.class_weights.min())
        separation = separating_columns(free, complete) or by_combination(problem, flat.sum(axis=0), complete)
        separation = structs.replace(separation, directions=None)
    return solution, held, separation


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
