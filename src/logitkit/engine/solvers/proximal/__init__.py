"""L1, elastic net and sign constraints by proximal Newton, for one penalty or a falling sequence of them.

`screening` picks the columns to work on, `sequence` goes from one penalty to the next, and `steps` solves for
one. Each step comes from a `hessian` where that is cheap, and otherwise from descent on the `columns`.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.costs import Costs
from logitkit.engine.objective import Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.solvers.proximal.hessian import HessianModel
from logitkit.engine.solvers.proximal.screening import StrongSet, screened
from logitkit.engine.solvers.proximal.sequence import FEW, has_cheap_hessian, rows_in_memory, solve_each
from logitkit.engine.solvers.proximal.steps import FlatPenalty, Found, minimize
from logitkit.engine.solvers.result import Solution, Status, Stop
from logitkit.engine.threads import threads_for

__all__ = ["has_cheap_hessian", "proximal_newton", "solve_sequence"]


def proximal_newton(objective: Objective, start: Floats, stop: Stop) -> Solution:
    bare = objective.variant(penalty=Penalty()) if np.any(objective.penalty.l2) else objective
    # With no neighbour on a path to start from, slow directions are further from settled.
    stop, iterations = replace(stop, gap=stop.gap / 2), 0
    while True:
        (found,) = solve_sequence(bare, objective.penalty, np.ones(1), start, stop)
        iterations += found.iterations
        if (better := _better_on_support(bare, objective.penalty, found, stop)) is None:
            return Solution(objective, found.theta, found.value, found.status, "proximal Newton", iterations)
        start = better


def solve_sequence(
    objective: Objective, unit: Penalty, strengths: Floats, start: Floats, stop: Stop
) -> Iterator[Found]:
    """Minimise an `objective` that has no penalty, plus each of the falling `strengths` times `unit`."""
    if unit.smooth or has_cheap_hessian(objective):
        solutions = solve_each(objective, unit, strengths, range(len(strengths)), {0: start}, stop)
    else:
        solutions = screened(objective, unit, strengths, start, stop)
    # BLAS's own threads gain little on these many short products, and on a busy machine they wait for each
    # other far longer than they work.
    with threads_for(objective.source.layout) if objective.size > FEW else nullcontext():
        for found in solutions:
            symmetric = objective.loss.symmetric
            yield found._replace(theta=_balanced(objective, unit, found.theta)) if symmetric else found


@np.errstate(all="ignore")
def _better_on_support(objective: Objective, penalty: Penalty, found: Found, stop: Stop) -> Floats | None:
    """Descent on columns can stop short where some are nearly collinear, as a year and its square are.

    Newton's method on the columns in use sees that, and is tried if it costs little.
    """
    used = np.flatnonzero(objective.split(found.theta)[1].any(axis=0))
    budget = 10 * Costs(objective).one_pass + 1e7
    too_many = Costs.factor(len(used) * objective.loss.n_scores) > budget / 2
    if found.status is not Status.CONVERGED or has_cheap_hessian(objective) or too_many:
        return None
    strong = StrongSet(objective, used)
    if Costs(strong.objective).hessian(objective.source.n_rows) > budget or rows_in_memory(objective) is None:
        return None
    model, flat = HessianModel(strong.objective), FlatPenalty.of(strong.objective, penalty.columns(used))
    exact = minimize(model, flat, model.evaluate(strong.narrow(found.theta)), stop, objective.n_intercepts)
    return strong.widen(exact.theta) if exact.value < found.value * (1 - stop.gap / 2) else None


def _balanced(objective: Objective, unit: Penalty, theta: Floats) -> Floats:
    """Where neither the softmax nor the penalty minds a shift of all classes, make them add up to zero."""
    intercepts, slopes = objective.to_raw(theta)
    held = np.logical_or(unit.l1 + unit.l2, 0 if unit.signs is None else unit.signs)
    if not held.all():
        slopes = slopes - slopes.mean(axis=0) * ~held
    return objective.from_raw(intercepts - intercepts.mean(), slopes)
