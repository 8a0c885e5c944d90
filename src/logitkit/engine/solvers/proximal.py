"""L1, elastic net and sign constraints, for one penalty or a falling sequence of them.

Where there are many columns, most stay at zero. So a batch of penalties is solved on a pool of likely
columns, and one matrix product then checks every column at all those solutions. One that fails is solved
again on a pool that has the columns it missed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from logitkit.engine.arrays import Floats, Indices, namespace
from logitkit.engine.blocks import Block
from logitkit.engine.designs import Dense
from logitkit.engine.objective import Local, Objective, require_finite
from logitkit.engine.penalty import Penalty
from logitkit.engine.solvers.proximal_hessian import HessianModel
from logitkit.engine.solvers.proximal_steps import Found, Model, Terms, minimize, pull
from logitkit.engine.solvers.result import Solution, Status, Stop
from logitkit.engine.sources import MemorySource
from logitkit.progress import advance

# A Hessian of this many coefficients is always cheap to use, and one of this many never is.
_FEW, _MANY = 100, 2500
# A batch reaches down to this share of its first penalty; beyond that the pool is a poor guess.
_BATCH_REACH = 0.6
_LEAST_POOL = 100
_POOL_FACTOR = 2.0
_POOL_SHARE = 25


def proximal_newton(objective: Objective, start: Floats, stop: Stop) -> Solution:
    bare = objective.variant(penalty=Penalty()) if np.any(objective.penalty.l2) else objective
    (found,) = solve_sequence(bare, objective.penalty, [1.0], start, stop)
    return Solution(objective, found.theta, found.value, found.status, "proximal Newton", found.iterations)


def solve_sequence(
    objective: Objective, unit: Penalty, strengths: Sequence[float], start: Floats, stop: Stop
) -> list[Found]:
    """Minimise the smooth part of `objective` plus each of the falling `strengths` times `unit`."""
    with np.errstate(all="ignore"):
        found = {} if unit.smooth or _has_cheap_hessian(objective) else _screened(objective, unit, strengths, start, stop)
        rest = [i for i in range(len(strengths)) if i not in found]
        if rest:
            known = {i: one.theta for i, one in found.items()}
            found.update(_solve_each(objective, unit, strengths, rest, known or {-1: start}, stop))
    return [found[i] for i in range(len(strengths))]


def slope_gradients(objective: Objective, columns: Indices, thetas: Sequence[Floats]) -> Floats:
    """The loss's (K, p) gradient at each of several points whose slopes are zero outside `columns`."""
    loss, (n_scores, width), center = objective.loss, objective.slope_shape, objective.center[columns]
    intercepts = [objective.split(theta)[0] for theta in thetas]
    slopes = np.concatenate([objective.split(theta)[1][:, columns] for theta in thetas])

    def sums(block: Block) -> tuple[Floats, Floats]:
        scores = block._replace(design=block.design.columns(columns).minus(center)).scores(slopes)
        points = [
            loss.evaluate(scores[i * n_scores : (i + 1) * n_scores, :], own, block.target, block.weights)
            for i, own in enumerate(intercepts)
        ]
        residuals = namespace(scores).concat([point.residuals for point in points])
        return block.design.multiply_transposed(residuals), np.zeros(1)

    objective.passes += 1
    gradients = objective.source.sum(sums, 32 * len(slopes))[0]
    gradients /= objective.total_weight
    return gradients.reshape(len(thetas), n_scores, width)


def _in_memory(objective: Objective) -> bool:
    design = objective.source.glimpse.design
    return isinstance(objective.source, MemorySource) and (not isinstance(design, Dense) or design.on_host)


def _has_cheap_hessian(objective: Objective) -> bool:
    source, size = objective.source, objective.size
    if size <= _FEW or size > _MANY:
        return size <= _FEW
    entries = source.n_rows * source.glimpse.design.row_size * objective.loss.n_scores
    return 10 * size**2 <= entries or not _in_memory(objective)


def _model(objective: Objective) -> Model:
    if _has_cheap_hessian(objective) or not _in_memory(objective):
        return HessianModel(objective)
    from logitkit.engine.solvers.proximal_columns import ColumnModel

    assert isinstance(objective.source, MemorySource)
    return ColumnModel(objective, objective.source.block.design)


def _solve_each(
    objective: Objective,
    unit: Penalty,
    strengths: Sequence[float],
    batch: Sequence[int],
    known: dict[int, Floats],
    stop: Stop,
) -> Iterator[tuple[int, Found]]:
    """Solve for the strengths numbered in `batch`. `known` has points by those numbers, -1 being the start."""
    model, terms = _model(objective), Terms.of(objective, unit)
    kinked = terms.kinked() > 0
    for i in batch:
        theta = known[i] if i in known else known[i - 1]
        if i not in known and i > 1 and i - 2 in known:
            theta = _extrapolate(objective, known[i - 2], theta, strengths[i - 2 : i + 1], kinked)
        theta = np.where(theta * terms.signs < 0, 0.0, theta)
        sample = model.sample if isinstance(model, HessianModel) and len(strengths) == 1 else None
        if sample is not None and not objective.split(theta)[1].any():
            rough = minimize(HessianModel(sample), terms.times(strengths[i]), theta, Stop(1e-2, max_iterations=15))
            theta = rough.theta if rough.status is Status.CONVERGED else theta
        found = minimize(model, terms.times(strengths[i]), theta, stop)
        known[i] = found.theta
        advance("Fitting", i + 1, len(strengths))
        yield i, found


def _extrapolate(
    objective: Objective, older: Floats, old: Floats, strengths: Sequence[float], kinked: np.ndarray
) -> Floats:
    """Continue the path in a straight line against the log of the strength, if the grid is fine."""
    first, second, third = strengths
    if not 0 < first / 2 < third < second < first:
        return old
    theta = old + min(np.log(third / second) / np.log(second / first), 2.0) * (old - older)
    theta[kinked & (theta * old <= 0)] = 0.0
    disordered = objective.loss.n_scores == 1 and np.any(np.diff(objective.split(theta)[0]) <= 0)
    return old if disordered else theta


def _screened(
    objective: Objective, unit: Penalty, strengths: Sequence[float], start: Floats, stop: Stop
) -> dict[int, Found]:
    """The solutions, by number, up to where a pool would hold most of the columns and so save nothing."""
    m, (n_scores, width) = objective.n_intercepts, objective.slope_shape
    known, solved = {-1: start}, dict[int, Found]()
    iterations = np.zeros(len(strengths), int)
    keep = objective.split(start)[1].any(axis=0)
    gradient = slope_gradients(objective, np.flatnonzero(keep), [start])
    require_finite(Local(start, 0.0, gradient))
    urgency = _urgency(gradient, unit)[0]
    while waiting := [i for i in range(len(strengths)) if i not in solved]:
        fresh = [i for i in waiting if i not in known]
        batch = [i for i in waiting if i in known or strengths[i] >= _BATCH_REACH * strengths[fresh[0]]]
        pool = _pool(urgency, keep, max(_LEAST_POOL // n_scores, width // _POOL_SHARE * _in_memory(objective)))
        if len(pool) > width / 2 and _in_memory(objective):
            break

        index = np.concatenate([np.arange(m), (m + width * np.arange(n_scores)[:, None] + pool).ravel()])
        starts = {j: known[j][index] for i in batch for j in (i - 2, i - 1, i) if j in known}
        results = dict(_solve_each(_restricted(objective, pool), unit.columns(pool), strengths, batch, starts, stop))
        used = np.zeros(width, bool)
        for i, found in results.items():
            known[i] = np.zeros(objective.size)
            known[i][index] = found.theta
            iterations[i] += found.iterations
            used[pool] |= found.theta[m:].reshape(n_scores, -1).any(axis=0)

        urgencies = _urgency(slope_gradients(objective, np.flatnonzero(used), [known[i] for i in batch]), unit)
        missed = urgencies > np.array([strengths[i] for i in batch])[:, None] * (1 + 1e-9)
        missed[:, pool] = False
        failed = missed.any(axis=1)
        for i in np.array(batch)[~failed]:
            solved[i] = results[i]._replace(theta=known[i], iterations=iterations[i])
        print(batch[0], batch[-1], len(pool), used.sum(), failed.sum(), missed.any(0).sum()) if DEBUG else None
        # While the same penalty keeps failing, no column leaves the pool, so that this must end.
        keep = used | (keep & failed[0])
        urgency = np.where(missed[:-1].any(axis=0), urgencies[-1].max(), urgencies[-1])
    return solved

DEBUG = False


def _urgency(gradients: Floats, unit: Penalty) -> Floats:
    """For each point and column, the strength below which the column's slopes leave zero."""
    force = pull(gradients, unit.signs).max(axis=1)
    return np.divide(force, unit.l1, out=force, where=force > 0)


def _pool(urgency: Floats, keep: np.ndarray, least: int) -> Indices:
    """The columns to keep, those without an L1 penalty, and the most urgent of the others."""
    urgency = np.where(keep, np.inf, urgency)
    certain = np.count_nonzero(urgency == np.inf)
    size = min(certain + max(int(_POOL_FACTOR * certain), least, 10), len(urgency))
    return np.sort(np.argpartition(-urgency, size - 1)[:size])


def _restricted(objective: Objective, pool: Indices) -> Objective:
    source = objective.source.transformed(lambda block: block._replace(design=block.design.columns(pool)), len(pool))
    center = objective.center[pool] if objective.intercept else None
    return Objective(source, objective.loss, None, objective.intercept, center)
