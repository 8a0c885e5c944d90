"""L1, elastic net and sign constraints, for one penalty or a falling sequence of them.

Where there are many columns, most stay at zero. So a batch of penalties is solved on a pool of likely
columns, and one matrix product then checks every column at all those solutions. From the first that fails,
they are solved again on a pool that has the columns it missed.
"""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace

import numpy as np

from logitkit.engine.arrays import Floats, Indices, namespace
from logitkit.engine.blocks import Block
from logitkit.engine.designs import Dense, Design
from logitkit.engine.objective import Local, Objective, require_finite
from logitkit.engine.penalty import Penalty
from logitkit.engine.solvers.proximal_hessian import HessianModel
from logitkit.engine.solvers.proximal_steps import Found, Model, Terms, minimize, pull
from logitkit.engine.solvers.result import Solution, Status, Stop
from logitkit.engine.sources import MemorySource

# A Hessian of this many coefficients is always cheap to use, and one of this many never is.
_FEW, _MANY = 100, 2500
# A batch reaches down to this share of its first penalty; beyond that the pool is a poor guess.
_BATCH_REACH = 0.45
_POOL_FACTOR = 1.3
_POOL_SHARE = 25
_CHECK_ENTRIES = 2**21
DEBUG = False


def proximal_newton(objective: Objective, start: Floats, stop: Stop) -> Solution:
    bare = objective.variant(penalty=Penalty()) if np.any(objective.penalty.l2) else objective
    (found,) = solve_sequence(bare, objective.penalty, [1.0], start, stop)
    return Solution(objective, found.theta, found.value, found.status, "proximal Newton", found.iterations)


def solve_sequence(
    objective: Objective, unit: Penalty, strengths: Sequence[float], start: Floats, stop: Stop
) -> Iterator[Found]:
    """Minimise an `objective` that has no penalty of its own, plus each of the falling `strengths` times `unit`."""
    known, done = {0: start}, 0  # the best points so far, by the number of their strength
    if not (unit.smooth or has_cheap_hessian(objective)):
        done = yield from _screened(objective, unit, strengths, known, stop)
    if done < len(strengths):
        yield from _solve_each(objective, unit, strengths, range(done, len(strengths)), known, stop)


def has_cheap_hessian(objective: Objective) -> bool:
    source, size = objective.source, objective.size
    if size <= _FEW or size > _MANY:
        return size <= _FEW
    entries = source.n_rows * source.glimpse.design.row_size * objective.loss.n_scores
    return 10 * size**2 <= entries or _rows_in_memory(objective) is None


def _rows_in_memory(objective: Objective) -> Block | None:
    source = objective.source
    if not isinstance(source, MemorySource):
        return None
    return None if isinstance(design := source.block.design, Dense) and not design.on_host else source.block


def _solve_each(
    objective: Objective, unit: Penalty, strengths: Sequence[float], batch: range, known: dict[int, Floats], stop: Stop
) -> Iterator[Found]:
    rows, terms = _rows_in_memory(objective), Terms.of(objective, unit)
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
            rough = minimize(HessianModel(sample), terms.times(strengths[i]), theta, Stop(1e-2, max_iterations=15))
            theta = rough.theta if rough.status is Status.CONVERGED else theta
        found = minimize(model, terms.times(strengths[i]), theta, stop)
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
) -> Generator[Found, None, int]:
    """Yield solutions until a pool would save little of a pass over all columns, and return how many."""
    n_scores, width = objective.slope_shape
    in_memory = _rows_in_memory(objective) is not None
    keep = objective.split(known[0])[1].any(axis=0)
    pool = _Pool(objective, np.flatnonzero(keep))
    (urgency,) = pool.urgencies([pool.narrow(known[0])], unit)
    require_finite(Local(known[0], 0.0, urgency[np.broadcast_to(unit.l1, width) > 0]))
    done = iterations = 0
    while done < len(strengths):
        pool = _Pool(objective, _most_urgent(urgency, keep, max(_FEW // n_scores, 10, in_memory * width // _POOL_SHARE)))
        if in_memory and _pass_cost(pool.objective) > _pass_cost(objective) / 2:
            break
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
            iterations += found.iterations if i == done else 0
            if passing:
                yield Found(known[i], found.value, found.status, iterations)
                done, iterations = done + 1, 0
                known.pop(i - 2, None)
        if DEBUG: print(batch, done, len(pool.columns), used.sum(), missed.sum(), rough)
        urgency[missed] += strengths[batch[0]]
        # While one strength keeps failing no column leaves the pool, so that this must end.
        keep = used | (keep & (done == batch[0]))
    return done


def _most_urgent(urgency: Floats, keep: np.ndarray, least: int) -> Indices:
    """The columns to keep, those that no L1 penalty holds at zero, and the most urgent of the others."""
    urgency = np.where(keep, np.inf, urgency)
    certain = np.count_nonzero(urgency == np.inf)
    size = min(certain + max(int(_POOL_FACTOR * certain), least), len(urgency))
    return np.sort(np.argpartition(-urgency, size - 1)[:size])


def _pass_cost(objective: Objective) -> float:
    rows = _rows_in_memory(objective)
    assert rows is not None
    return rows.n_rows * rows.design.row_size + 10 * rows.design.shape[1]


class _Pool:
    """An objective on some of its columns, the slopes of all others being zero."""

    def __init__(self, whole: Objective, columns: Indices) -> None:
        m, (n_scores, width) = whole.n_intercepts, whole.slope_shape
        self.columns, self._whole = columns, whole
        self._index = np.concatenate([np.arange(m), (m + width * np.arange(n_scores)[:, None] + columns).ravel()])
        source = whole.source.transformed(lambda block: block._replace(design=block.design.columns(columns)), len(columns))
        self.objective = Objective(source, whole.loss, None, whole.intercept, whole.center[columns] if m else None)

    def narrow(self, theta: Floats) -> Floats:
        return theta[self._index]

    def widen(self, theta: Floats) -> Floats:
        wide = np.zeros(self._whole.size)
        wide[self._index] = theta
        return wide

    def urgencies(self, thetas: Sequence[Floats], unit: Penalty) -> Iterator[Floats]:
        """At each point, for every column of the whole: the strength below which its slopes leave zero."""
        whole = self._whole
        rows = _rows_in_memory(whole)
        step = _CHECK_ENTRIES // max(whole.size, 0 if rows is None else whole.loss.n_scores * rows.n_rows) + 1
        for first in range(0, len(thetas), step):
            for gradient in self._gradients(thetas[first : first + step]):
                force = pull(gradient, unit.signs).max(axis=0)
                with np.errstate(divide="ignore"):
                    urgency = np.divide(force, unit.l1 * whole.total_weight, out=force, where=force != 0)
                yield urgency

    def _gradients(self, thetas: Sequence[Floats]) -> Floats:
        whole, loss, columns, k = self._whole, self._whole.loss, self.columns, self._whole.loss.n_scores
        intercepts, slopes = zip(*map(self.objective.to_raw, thetas), strict=True)
        center = whole.center

        def sums(block: Block, pooled: Design | None = None) -> tuple[Floats]:
            scores = block._replace(design=pooled or block.design.columns(columns)).scores(np.concatenate(slopes))
            points = [loss.evaluate(scores[i * k : (i + 1) * k, :], own, block.target, block.weights) for i, own in enumerate(intercepts)]
            residuals = namespace(scores).concat([point.residuals for point in points])
            return (block.design.multiply_transposed(residuals),)

        whole.passes += 1
        rows, pooled = _rows_in_memory(whole), _rows_in_memory(self.objective)
        with np.errstate(all="ignore"):
            (gradients,) = sums(rows, pooled.design) if rows and pooled else whole.source.sum(sums, 32 * k * len(thetas))
        return gradients.reshape(len(thetas), k, -1)
