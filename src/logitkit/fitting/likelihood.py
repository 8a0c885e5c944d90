"""Maximum likelihood, and what takes its place where it has no single, finite answer."""

from dataclasses import replace

from logitkit.engine.costs import Costs
from logitkit.engine.solvers.result import Solution, Status
from logitkit.fitting.collinearity import dependent_columns, looks_singular
from logitkit.fitting.peaks import fit_firth
from logitkit.fitting.problem import Problem
from logitkit.fitting.remedies import under_separation
from logitkit.fitting.result import Estimate
from logitkit.fitting.separation import Separated, Separation, find_separation, separating_columns

# A fit that takes more steps than these may be on its way to infinity.
_USUAL_ITERATIONS = 14


def maximize_likelihood(problem: Problem) -> Estimate:
    """Leave out redundant columns, fit, look for separation, and answer it as the problem asks."""
    _require_more_rows(problem)
    if problem.errors:
        problem.objective.require_hessian()
    # Where a fit is cheap, its Hessian clears the columns for nothing. Else they are looked at first, as
    # they must be in sets: there a constant column's curvature is rounding, and not zero.
    costs = Costs(problem.objective)
    cheap = costs.affords_hessian(seconds=0.002) and problem.objective.penalty.smooth
    exact = problem.errors or costs.affords_hessian(seconds=0.01)
    solution = _first_try(problem) if cheap and problem.family.by_rows else None
    independent = solution and solution.hessian is not None and not looks_singular(solution)
    if independent or not _can_compare_columns(problem, costs):
        return _maximum(problem, solution, exact)
    redundant, basis, findings = dependent_columns(problem)
    if not (len(redundant) or basis):
        return _maximum(problem, solution, exact)
    problem = problem.without(redundant)
    result = _maximum(basis.applied_to(problem) if basis else problem, None, exact)
    return replace(
        result, problem=problem, dropped=redundant, basis=basis, findings=findings + result.findings
    )


def _require_more_rows(problem: Problem) -> None:
    source = problem.source
    wide = source.n_columns >= source.n_rows and source.n_columns >= problem.observations.sum()
    if wide and problem.separation != "report" and not problem.firth:
        cause = f"{source.n_columns:,} columns can separate any classes in {source.n_rows:,} rows."
        separation = Separation("separation", [], cause, True)
        if problem.separation == "refuse":
            raise separation.refusal()
        raise Separated(separation, "so wide a model")


def _first_try(problem: Problem) -> Solution | None:
    """A solution with its Hessian, or None where going on would be a waste if the classes are separated."""
    patient = problem.separation == "report"
    solution = problem.solve(exact=True, most_iterations=0 if patient else _USUAL_ITERATIONS)
    return solution if patient or solution.status is not Status.OUT_OF_ITERATIONS else None


def _maximum(problem: Problem, solution: Solution | None, exact: bool) -> Estimate:
    """Of columns that are independent. `solution` is the solver's, if it has been asked."""
    if not problem.objective.size:
        solution = solution or problem.solve(exact)
        return Estimate(problem=problem, solution=problem.family.finish(solution), minimum=solution)
    held = None
    if problem.shrinkage.signs is not None:
        from logitkit.fitting.signs import within_signs

        solution, held, separation = within_signs(problem)
    elif solution is None and problem.separation != "report" and (separation := separating_columns(problem)):
        return under_separation(problem, separation, None, None)  # a fit that diverges would be a waste
    else:
        solution = solution or problem.solve(exact)
        separation = find_separation(problem, solution)
    if separation:
        return under_separation(problem, separation, solution, held)
    if problem.firth:
        return fit_firth(problem, solution.theta)
    return Estimate(problem=problem, solution=problem.family.finish(solution), minimum=solution, held=held)


def _can_compare_columns(problem: Problem, costs: Costs) -> bool:
    """With more columns than rows all are redundant, and with very many X'X costs more than the fit."""
    source = problem.source
    if source.n_columns >= source.n_rows and problem.separation == "report":
        return False
    return problem.errors or costs.factor(source.n_columns) < max(1e8, 20 * costs.one_pass)
