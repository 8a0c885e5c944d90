"""Maximum likelihood, and what takes its place where it has no single, finite answer."""

from dataclasses import replace

import numpy as np

from logitkit.engine.costs import Costs
from logitkit.engine.solvers.newton import newton
from logitkit.engine.solvers.result import Solution, Stop
from logitkit.fitting.collinearity import dependent_columns, looks_singular
from logitkit.fitting.firth import fit_firth
from logitkit.fitting.problem import Problem
from logitkit.fitting.reduced import slope_places
from logitkit.fitting.result import Estimate
from logitkit.fitting.separation import Separated, Separation, find_separation, separating_columns

# Firth's profiles take some seconds at this much work. Few rows or events take more steps.
_FIRTH_MOST_WORK = 2e10


def maximize_likelihood(problem: Problem) -> Estimate:
    """Leave out redundant columns, fit, look for separation, and answer it as the problem asks."""
    source, reports = problem.source, problem.separation == "report"
    wide = source.n_columns >= source.n_rows and source.n_columns >= problem.observations.sum()
    if wide and not (reports or problem.firth):
        cause = f"{source.n_columns:,} columns can separate any classes in {source.n_rows:,} rows."
        raise _unanswerable(problem, Separation("separation", [], cause, True), "so wide a model")

    # Where a fit is cheap, its Hessian clears the columns for nothing. Else they are looked at first.
    costs = Costs(problem.objective)
    cheap = costs.affords_hessian(seconds=0.002) and problem.objective.penalty.smooth
    exact = problem.errors or costs.affords_hessian(seconds=0.01)
    solution = problem.solve(exact) if cheap else None
    parts: dict = {"problem": problem, "findings": []}
    unproven = solution is None or solution.hessian is None or looks_singular(solution)
    if unproven and _can_compare_columns(problem, costs):
        redundant, basis, findings = dependent_columns(problem)
        if len(redundant) or basis:
            problem, solution = problem.without(redundant), None
            parts = {"problem": problem, "findings": findings, "dropped": redundant, "basis": basis}
            problem = basis.applied_to(problem) if basis else problem

    # Where one column plainly separates the classes, a fit that diverges would be a waste.
    separation = None if solution or reports else separating_columns(problem)
    if separation is None:
        solution = solution or problem.solve(exact)
        separation = find_separation(problem, solution)
    if separation is None and not problem.firth:
        assert solution is not None
        solution, held = _within_signs(problem, solution)
        return Estimate(**parts, solution=problem.family.finish(solution), minimum=solution, held=held)
    if separation and reports:
        assert solution is not None
        remedy = "For stable coefficients use a penalty, or lk.fit, which gives finite ones."
        parts["findings"].append(separation.with_remedy(remedy))
        return Estimate(**parts, solution=solution, separation=separation)

    if separation:
        if obstacle := _obstacle_to_firth(problem, separation):
            raise _unanswerable(problem, separation, obstacle)
        parts["findings"].append(
            separation.with_remedy("These estimates are by Firth's penalised likelihood.")
        )
    start = solution.theta if solution and not separation else None
    solution = fit_firth(problem.objective, problem.unit_weight, start)
    return Estimate(**parts, solution=solution, estimator="firth", separation=separation)


def _can_compare_columns(problem: Problem, costs: Costs) -> bool:
    """With more columns than rows all are redundant, and with very many X'X costs more than the fit."""
    source = problem.source
    if source.n_columns >= source.n_rows and problem.separation == "report":
        return False
    return problem.errors or costs.factor(source.n_columns) < max(1e8, 20 * costs.one_pass)


def _within_signs(problem: Problem, solution: Solution) -> tuple[Solution, np.ndarray | None]:
    """The slopes that their signs hold at zero, and the exact optimum of the others."""
    objective, signs = problem.objective, problem.shrinkage.signs
    if signs is None or not problem.errors:
        return solution, None
    held = np.zeros(objective.size, bool)
    held[slope_places(objective)] = (signs != 0) & (solution.slopes == 0)
    unbound = replace(problem, shrinkage=replace(problem.shrinkage, signs=None)).objective
    exact = newton(unbound, solution.theta, Stop(exact=True), ~held)
    return replace(exact, method=solution.method, iterations=solution.iterations + exact.iterations), held


def _obstacle_to_firth(problem: Problem, separation: Separation) -> str:
    if problem.separation == "refuse":
        return "firth=False"
    if "firth" in problem.family.unsupported:
        return f"a model of this kind ({problem.family.title.lower()})"
    if problem.shrinkage.signs is not None:
        return "a model with signs"
    # There are three points a coefficient, and each costs a Hessian, its inverse and a link function.
    objective = problem.objective
    n_rows, size = objective.source.n_rows, objective.size
    rarest = n_rows * objective.class_weights.min() / objective.total_weight
    loose = separation.complete or 4 * size > n_rows or objective.source.n_columns > 2 * rarest
    work = (n_rows + 4 * size) * size * (size**2 + 500) * (10 if loose else 1)
    return "so large a model" if work > _FIRTH_MOST_WORK and not problem.firth else ""


def _unanswerable(problem: Problem, separation: Separation, obstacle: str) -> Exception:
    return separation.refusal() if problem.separation == "refuse" else Separated(separation, obstacle)
