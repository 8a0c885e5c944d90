"""Separation: a direction in which the likelihood rises for ever, so that no finite estimate exists."""

from dataclasses import replace

import numpy as np

from logitkit.data.messages import listing
from logitkit.engine.arrays import Floats, to_host
from logitkit.engine.costs import Costs
from logitkit.engine.linear import whitening
from logitkit.engine.solve import solve
from logitkit.engine.solvers.result import Solution, Status
from logitkit.engine.sources import Block
from logitkit.fitting.collinearity import looks_singular, variables_of
from logitkit.fitting.problem import Problem
from logitkit.fitting.separation.columns import Separated, Separation, separating_columns
from logitkit.fitting.separation.program import separating_direction

__all__ = [
    "Separated",
    "Separation",
    "by_combination",
    "find_separation",
    "fits_perfectly",
    "has_certain_rows",
    "separating_columns",
]

# Past this many coefficients the linear program is slower than the fit, and the Hessian is asked.
_LARGEST_PROGRAM = 200
_FLAT = 1e-9
_LONG_RUN = 40


def find_separation(problem: Problem, solution: Solution) -> Separation | None:
    """What separates the classes in an unpenalised fit. For an exact, well-posed one this reads no rows."""
    for family, fit, classes in problem.family.independent_fits(solution, problem.classes):
        part = problem
        if family is not problem.family:
            part = replace(
                problem, family=family, classes=classes, observed=fit.objective.source, class_factors=None
            )
        found = _separation(part, fit)
        # Only a Hessian shows that several columns separate together. A long run makes it worth its cost.
        slow = not found and fit.hessian is None and fit.converged and fit.iterations > _LONG_RUN
        if slow and fit.objective.penalty.smooth and Costs(fit.objective).affords_hessian(seconds=0.3):
            found = _separation(part, solve(fit.objective, fit.theta, exact=True))
        if found:
            return found
    return None


def _separation(problem: Problem, solution: Solution) -> Separation | None:
    objective, exact = solution.objective, solution.hessian is not None
    if exact and not (_looks_unbounded(solution) and has_certain_rows(solution)):
        return None
    complete = fits_perfectly(solution)
    finding = separating_columns(problem, complete)
    if finding or (solution.converged and not exact):
        return finding

    direction, spread = None, objective.source.moments()[1]
    programmed = objective.size <= _LARGEST_PROGRAM and objective.source.layout.on_host and objective.by_rows
    if programmed:
        direction = separating_direction(objective, problem.family.margins(), solution.theta, spread)
    if direction is None and exact and (not programmed or looks_singular(solution)):
        direction = _flat_direction(solution)
    if direction is None and solution.status is Status.UNBOUNDED:  # any overlap is lost in rounding
        direction = solution.last_step
    if direction is None:
        return None
    return by_combination(problem, direction, complete)


def fits_perfectly(solution: Solution) -> bool:
    return bool(-solution.loglik < 1e-6 * solution.objective.class_weights.min())


def by_combination(problem: Problem, direction: Floats, complete: bool) -> Separation:
    """Name the columns of a separating direction."""
    encoding, target = problem.encoding, problem.target
    sizes = np.abs(problem.objective.split(direction)[1]).max(axis=0) * problem.source.moments()[1]
    columns = np.argsort(-sizes)[: np.count_nonzero(sizes > 1e-6 * sizes.max())]
    names, rows = listing([encoding.names[j] for j in columns]), "every row" if complete else "some rows"
    cause = f"{'a combination of ' if len(columns) > 1 else ''}{names} predicts {target} perfectly in {rows}"
    return Separation.of(variables_of(encoding, encoding.term_of[columns]), cause, complete)


def _flat_direction(solution: Solution) -> Floats | None:
    """The part of the estimate along which the loss has lost its curvature, if any."""
    objective, null = solution.objective, solution.objective.null_point()
    assert solution.hessian is not None
    at_null = objective.second_order(null).hessian
    axes = whitening(at_null)
    kept, directions = np.linalg.eigh(axes @ solution.hessian @ axes.T)
    flat = directions[:, kept < _FLAT].T @ axes
    if not len(flat):
        return None
    direction = flat @ at_null @ (solution.theta - null) @ flat
    # An outlier in the tail takes most of its column's curvature with it too, but the other rows object.
    level = objective.first_order(solution.theta + direction / 10).value <= solution.value * (1 + _FLAT)
    return direction if level or looks_singular(solution) else None


def _looks_unbounded(solution: Solution) -> bool:
    """A diverging coefficient either still moves by a few percent a step, or has lost all curvature."""
    if not solution.converged or solution.hessian is None or solution.last_step is None:
        return True
    size = np.abs(solution.theta)
    flat = size**2 * solution.hessian.diagonal() < 1e-12
    return bool((flat | (np.abs(solution.last_step) > 0.005 * size)).any()) or looks_singular(solution)


def has_certain_rows(solution: Solution) -> bool:
    """Whether some fitted probability has all but vanished, as it must have under separation."""
    if not solution.objective.by_rows:
        return True
    loss, (intercepts, slopes) = solution.objective.loss, solution.objective.split(solution.theta)

    def count(block: Block) -> tuple[float]:
        return ((to_host(loss.probabilities(block.scores(slopes), intercepts)) < 1e-5).sum(),)

    return solution.objective.sum(count)[0] > 0
