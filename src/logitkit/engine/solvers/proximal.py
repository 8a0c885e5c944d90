"""L1, elastic net and sign constraints, for one penalty or a falling sequence of them.

Where there are many columns, most stay at zero. So a batch of penalties is solved on a pool of likely
columns, and one matrix product then checks every column at all those solutions. From the first that fails,
they are solved again on a pool that has the columns it missed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.objective import Objective, require_finite
from logitkit.engine.penalty import Penalty
from logitkit.engine.solvers.proximal_hessian import HessianModel
from logitkit.engine.solvers.proximal_pools import Pool, rows_in_memory
from logitkit.engine.solvers.proximal_steps import Found, Model, Terms, minimize
from logitkit.engine.solvers.result import Solution, Status, Stop

# A Hessian of this many coefficients is always cheap to use, and one of this many never is.
_FEW, _MANY = 100, 2500
# A batch reaches down to this share of its first penalty; beyond that the pool is a poor guess.
_BATCH_REACH = 0.45
_POOL_FACTOR = 1.3
_POOL_SHARE = 25
DEBUG = False


def proximal_newton(objective: Objective, start: Floats, stop: Stop) -> Solution:
    bare = objective.variant(penalty=Penalty()) if np.any(objective.penalty.l2) else objective
    (found,) = solve_sequence(bare, objective.penalty, [1.0], start, stop)
    return Solution(objective, found.theta, found.value, found.status, "proximal Newton", found.iterations)


def solve_sequence(
    objective: Objective, unit: Penalty, strengths: Sequence[float], start: Floats, stop: Stop
) -> Iterator[Found]:
    """Minimise an `objective` that has no penalty of its own, plus each of the falling `strengths` times `unit`."""
    known = {0: start}  # the best points so far, by the number of their strength
    if unit.smooth or has_cheap_hessian(objective):
        solutions = _solve_each(objective, unit, strengths, range(len(strengths)), known, stop)
    else:
        solutions = _screened(objective, unit, strengths, known, stop)
    if not objective.loss.symmetric:
        return solutions
    return (found._replace(theta=_balanced(objective, unit, found.theta)) for found in solutions)


def _balanced(objective: Objective, unit: Penalty, theta: Floats) -> Floats:
    """Where neither the softmax nor the penalty minds a shift of all classes, make them add up to zero."""
    intercepts, slopes = objective.to_raw(theta.copy())
    held = np.logical_or(unit.l1 + unit.l2, 0 if unit.signs is None else unit.signs)
    if not held.all():
        slopes -= slopes.mean(axis=0) * ~held
    return objective.from_raw(intercepts - intercepts.mean(), slopes)


def has_cheap_hessian(objective: Objective) -> bool:
    source, size = objective.source, objective.size
    if size <= _FEW or size > _MANY:
        return size <= _FEW
    entries = source.n_rows * source.glimpse.design.row_size * objective.loss.n_scores
    return 10 * size**2 <= entries or rows_in_memory(objective) is None


def _solve_each(
    objective: Objective, unit: Penalty, strengths: Sequence[float], batch: range, known: dict[int, Floats], stop: Stop
) -> Iterator[Found]:
    rows, terms = rows_in_memory(objective), Terms.of(objective, unit)
    model: Model
    if rows is None or has_cheap_hessian(objective):
        model = HessianModel(objective)
    else:
        from logitkit.engine.solvers.proximal_columns import ColumnModel

        model = ColumnModel(objective, rows.design)
    for i in batch:
        theta = known[i] if i in known else known[i - 1]
        if i not in known and i > 1:
            theta = _extrapolate(objective, known.pop(i - 2), theta, strengths[i - 2 : i + 1], terms)
        theta = np.where(theta * terms.signs < 0, 0.0, theta)
        sample = model.sample if isinstance(model, HessianModel) and len(strengths) == 1 else None
        if sample is not None and not objective.split(theta)[1].any():
            (rough,) = _solve_each(sample, unit, strengths, batch, {i: theta}, Stop(1e-2, max_iterations=15))
            theta = rough.theta
        with np.errstate(all="ignore"):
            here = require_finite(model.evaluate(theta))
            # Far out there is no curvature to steer by, so a start that is worse than a guess is dropped.
            if here.value > 1.1 * np.log(objective.loss.n_classes):
                here = model.evaluate(objective.null_point())
            found = minimize(model, terms.times(strengths[i]), here, stop)
        known[i] = found.theta
        yield found


def _extrapolate(objective: Objective, older: Floats, old: Floats, strengths: Sequence[float], terms: Terms) -> Floats:
    """Continue the path in a straight line against the log of the strength, if the grid is fine."""
    first, second, third = strengths
    if not 0 < first / 2 < third < second < first:
        return old
    theta = old + min(np.log(third / second) / np.log(second / first), 2.0) * (old - older)
    theta[terms.kinked & (theta * old <= 0)] = 0.0
    thresholds = theta[: objective.n_intercepts if objective.loss.n_scores == 1 else 0]
    return old if (thresholds[1:] <= thresholds[:-1]).any() else theta


def _screened(
    objective: Objective, unit: Penalty, strengths: Sequence[float], known: dict[int, Floats], stop: Stop
) -> Iterator[Found]:
    n_scores, width = objective.slope_shape
    in_memory = rows_in_memory(objective) is not None
    keep = objective.split(known[0])[1].any(axis=0)
    pool = Pool(objective, np.flatnonzero(keep))
    (urgency,) = pool.urgencies([pool.narrow(known[0])], unit)
    done, iterations, unbounded = 0, 0, False
    while done < len(strengths):
        pool = Pool(objective, _most_urgent(urgency, keep, max(_FEW // n_scores, 10, in_memory * width // _POOL_SHARE)))
        if in_memory and _pass_cost(pool.objective) > _pass_cost(objective) / 2:
            del pool
            yield from _solve_each(objective, unit, strengths, range(done, len(strengths)), known, stop)
            return
        batch = range(done, np.count_nonzero(np.asarray(strengths) >= _BATCH_REACH * strengths[done]))
        starts = {i: pool.narrow(theta) for i, theta in known.items()}
        # A first pool that lacks columns which are already known to be needed is worth only a rough answer.
        rough = not done and np.count_nonzero(urgency > strengths[0]) > len(pool.columns)
        solved = list(_solve_each(pool.objective, unit.columns(pool.columns), strengths, batch, starts, replace(stop, gap=1e-2) if rough else stop))

        used, missed, passing = np.zeros(width, bool), np.zeros(width, bool), not rough
        for i, found, urgency in zip(batch, solved, pool.urgencies([found.theta for found in solved], unit), strict=True):
            known[i] = pool.widen(found.theta)
            used[pool.columns] |= pool.objective.split(found.theta)[1].any(axis=0)
            outside = urgency > strengths[i] * (1 + 1e-9)
            outside[pool.columns] = False
            missed |= outside
            passing = passing and not outside.any()
            unbounded |= found.status is Status.UNBOUNDED  # later rounds start too far out to see it
            iterations += found.iterations if i == done else 0
            if passing:
                yield Found(known[i], found.value, Status.UNBOUNDED if unbounded else found.status, iterations)
                done, iterations = done + 1, 0
                known.pop(i - 2, None)
        if DEBUG: print(batch, done, len(pool.columns), used.sum(), missed.sum(), rough)
        urgency[missed] += strengths[batch[0]]
        # While one strength keeps failing no column leaves the pool, so that this must end.
        keep = used | (keep & (done == batch[0]))


def _most_urgent(urgency: Floats, keep: np.ndarray, least: int) -> Indices:
    """The columns to keep, those that no L1 penalty holds at zero, and the most urgent of the others."""
    urgency = np.where(keep, np.inf, urgency)
    certain = np.count_nonzero(urgency == np.inf)
    size = min(certain + max(int(_POOL_FACTOR * certain), least), len(urgency))
    return np.sort(np.argpartition(-urgency, size - 1)[:size])


def _pass_cost(objective: Objective) -> float:
    rows = rows_in_memory(objective)
    assert rows is not None
    return rows.n_rows * rows.design.row_size + 10 * rows.design.shape[1]


