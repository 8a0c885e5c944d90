"""Maximum likelihood where some slopes must keep their signs."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from logitkit.engine.solvers.newton import newton
from logitkit.engine.solvers.result import Solution, Stop
from logitkit.fitting.problem import Problem
from logitkit.fitting.reduced import slope_places
from logitkit.fitting.separation import (
    Separation,
    by_combination,
    fits_perfectly,
    has_certain_rows,
    separating_columns,
)
from logitkit.fitting.separation.partial import flat_directions


def within_signs(problem: Problem) -> tuple[Solution, np.ndarray, Separation | None]:
    """The exact optimum, the slopes that their signs hold at zero, and any separation by the others."""
    objective, bound = problem.objective, problem.solve()
    places, held = slope_places(objective), np.zeros(objective.size, bool)
    held[places] = (problem.shrinkage.signs != 0) & (bound.slopes == 0)
    unbound = replace(problem, shrinkage=replace(problem.shrinkage, signs=None))
    exact = newton(unbound.objective, bound.theta, Stop(exact=True), ~held)
    solution = replace(exact, method=bound.method, iterations=bound.iterations + exact.iterations)

    flat = flat_directions(solution, problem.observations.sum(), np.empty((0, objective.size)), held)
    if not (len(flat) and has_certain_rows(solution)):
        return solution, held, None
    free, complete = unbound.without(np.flatnonzero(held[places].all(axis=0))), fits_perfectly(solution)
    separation = separating_columns(free, complete) or by_combination(problem, flat.sum(axis=0), complete)
    return solution, held, structs.replace(separation, directions=None)  # they may break a sign
