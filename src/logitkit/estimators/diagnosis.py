"""What a fit must tell its user: redundant columns, separated classes, or a stop short of the optimum."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logitkit.data.messages import count
from logitkit.engine.losses import OneVsRest
from logitkit.engine.objective import Objective
from logitkit.engine.solve import solve
from logitkit.engine.solvers.one_vs_rest import against_the_rest
from logitkit.engine.solvers.result import Solution, Status
from logitkit.estimators.rows import Rows
from logitkit.findings import Finding
from logitkit.fitting.collinearity import looks_singular, redundant_columns
from logitkit.fitting.reduced import start_without, without_columns
from logitkit.fitting.separation import find_separation

_REMEDIES = {
    Status.OUT_OF_ITERATIONS: "Raise max_iter, or use solver='auto' without it.",
    Status.UNBOUNDED: "Use a penalty, such as C=1.",
    Status.STALLED: "Check X for wild values, and prefer solver='auto' to 'gd' and 'sgd'.",
}


def is_small(objective: Objective) -> bool:
    """Whether an exact Hessian, and the checks that it allows, cost next to nothing."""
    return objective.source.n_rows * objective.size**2 < 1e8


def without_redundant_columns(rows: Rows, solution: Solution) -> tuple[Solution, list[Finding]]:
    """Give a zero to each column that earlier ones determine, as R does, in an unpenalised exact fit."""
    objective, source = solution.objective, rows.source
    if source.n_columns >= source.n_rows or not objective.intercept or not looks_singular(solution):
        return solution, []
    redundant, findings = redundant_columns(objective, rows.features.as_encoding())
    if not len(redundant):
        return solution, []
    reduced, start = without_columns(objective, redundant), start_without(solution, redundant)
    rest = solve(reduced, None if start is None else reduced.balanced(start), exact=True)
    slopes = np.zeros(objective.slope_shape)
    slopes[:, np.delete(np.arange(source.n_columns), redundant)] = rest.slopes
    theta = objective.from_raw(rest.intercepts, slopes)
    return replace(rest, objective=objective, theta=theta, hessian=None, last_step=None), findings


def obstacles(rows: Rows, solution: Solution, unpenalized: Solution | None) -> list[Finding]:
    """Why `solution` is no optimum, if it is none. Separation is sought in `unpenalized`, if given."""
    if unpenalized is not None:
        encoding = rows.features.as_encoding()
        for part, classes in _problems(unpenalized, rows.classes.tolist()):
            found = find_separation(part, encoding, rows.target, classes)
            if not found and _deserves_a_hessian(part):
                exact = solve(part.objective, part.theta, exact=True)
                found = find_separation(exact, encoding, rows.target, classes)
            if found:
                remedy = "For stable coefficients use a penalty, or Firth's method in logitkit.fit."
                return [Finding(found.code, found.columns, f"{found.message} {remedy}")]
    if solution.converged:
        return []
    message = (
        f"The fit has not converged after {count(solution.iterations, 'iteration')} of {solution.method}: "
        f"{solution.status}. {_REMEDIES[solution.status]}"
    )
    return [Finding("not_converged", [], message)]


def gradient_obstacles(rows: Rows, solution: Solution) -> list[Finding]:
    """Gradient steps stay too far from infinity to reveal separation, so a cheap exact fit is asked."""
    objective, exact = solution.objective, None
    if objective.penalty.smooth and not objective.penalty.l2 and is_small(objective):
        exact = solve(Objective(rows.source, objective.loss, None, objective.intercept), exact=True)
    return obstacles(rows, solution, exact)


def _deserves_a_hessian(solution: Solution) -> bool:
    """Only a Hessian shows that several columns separate together. A long run makes that worth its cost."""
    objective = solution.objective
    affordable = objective.source.n_rows * objective.size**2 < 1e10 and not objective.wide
    return solution.hessian is None and solution.converged and solution.iterations > 40 and affordable


def _problems(solution: Solution, classes: list) -> Iterator[tuple[Solution, list]]:
    """The solution and its classes or, for one-vs-rest, those of each binary problem."""
    objective = solution.objective
    if not isinstance(objective.loss, OneVsRest):
        yield solution, classes
        return
    for code, (label, *coefficients) in enumerate(
        zip(classes, *objective.split(solution.theta), strict=True)
    ):
        binary = against_the_rest(objective, code)
        theta = binary.join(np.atleast_1d(coefficients[0]), coefficients[1])
        yield replace(solution, objective=binary, theta=theta), ["another class", label]
