"""Screening: where there are many columns, most stay at zero (Tibshirani et al., 2012).

So a batch of penalties is solved on a strong set of likely columns, and one matrix product then checks the
KKT conditions, |gradient| <= l1 for every zero slope, at all those solutions. From the first that fails, they
are solved again with the columns that were missed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from logitkit.engine.arrays import Floats, Indices, namespace
from logitkit.engine.blocks import Block
from logitkit.engine.designs import Design
from logitkit.engine.objective import Local, Objective, require_finite
from logitkit.engine.penalty import Penalty
from logitkit.engine.solvers.proximal.sequence import FEW, rows_in_memory, solve_each
from logitkit.engine.solvers.proximal.steps import Found, pull
from logitkit.engine.solvers.result import Status, Stop
from logitkit.engine.sources import add
from logitkit.engine.threads import fold

# A batch reaches down to this share of its first penalty; beyond that a strong set is a poor guess.
_BATCH_REACH = 0.45
# A strong set has this many new columns for each in use and, in memory, at least this share of all columns.
_GROWTH, _LEAST_SHARE = 1.3, 0.04
_CHECK_ENTRIES = 2**21


def screened(
    objective: Objective, unit: Penalty, strengths: Floats, start: Floats, stop: Stop
) -> Iterator[Found]:
    in_memory, (n_scores, width) = rows_in_memory(objective) is not None, objective.slope_shape
    least = max(FEW // n_scores, 10, int(_LEAST_SHARE * width) if in_memory else 0)
    known, keep = {0: start}, np.asarray(objective.split(start)[1].any(axis=0))
    strong = StrongSet(objective, np.flatnonzero(keep))
    (violation,) = strong.kkt_violations([strong.narrow(start)], unit)
    done, iterations, unbounded = 0, 0, False
    while done < len(strengths):
        strong = StrongSet(objective, _worst_violators(violation, keep, least))
        if in_memory and _pass_cost(strong.objective) > _pass_cost(objective) / 2:
            del strong  # it saves too little to be worth its memory
            yield from solve_each(objective, unit, strengths, range(done, len(strengths)), known, stop)
            return
        batch = range(done, np.count_nonzero(strengths >= _BATCH_REACH * strengths[done]))
        # A first strong set that is plainly too small is worth only a rough answer.
        passing = done > 0 or np.count_nonzero(violation > strengths[0]) <= len(strong.columns)
        starts, rule = (
            {i: strong.narrow(known[i]) for i in known},
            stop if passing else replace(stop, gap=1e-2),
        )
        solved = list(
            solve_each(strong.objective, unit.columns(strong.columns), strengths, batch, starts, rule)
        )

        used, missed = np.zeros((2, width), bool)
        checks = strong.kkt_violations([found.theta for found in solved], unit)
        for i, found, violation in zip(batch, solved, checks, strict=True):
            known[i] = strong.widen(found.theta)
            used[strong.columns] |= strong.objective.split(found.theta)[1].any(axis=0)
            missed |= strong.outside & (violation > strengths[i] * (1 + 1e-9))
            unbounded |= found.status is Status.UNBOUNDED  # later rounds start too far out to see it
            iterations += found.iterations if i == done else 0
            if passing and not missed.any():
                yield Found(
                    known[i], found.value, Status.UNBOUNDED if unbounded else found.status, iterations
                )
                done, iterations = done + 1, 0
                known.pop(i - 2, None)
        violation[missed] += strengths[batch.start]
        # While one strength keeps failing no column is let go, so that this must end.
        keep = used | (keep & (done == batch.start))


def _worst_violators(violation: Floats, keep: NDArray[np.bool_], least: int) -> Indices:
    """The columns to keep, those that no L1 penalty holds at zero, and the worst of the others."""
    violation = np.where(keep, np.inf, violation)
    certain = int(np.count_nonzero(violation == np.inf))
    size = min(certain + max(int(_GROWTH * certain), least), len(violation))
    return np.sort(np.argpartition(-violation, size - 1)[:size])


def _pass_cost(objective: Objective) -> float:
    source = objective.source
    return source.n_rows * source.layout.row_size + 10 * source.n_columns


class StrongSet:
    """An objective on some of its columns, the slopes of all others being zero."""

    def __init__(self, whole: Objective, columns: Indices) -> None:
        m, (n_scores, width) = whole.n_intercepts, whole.slope_shape
        self.columns, self._whole = columns, whole
        self.outside = np.ones(width, bool)
        self.outside[columns] = False
        self._index = np.r_[:m, (m + width * np.arange(n_scores)[:, None] + columns).ravel()]
        source = whole.source.transformed(
            lambda block: block._replace(design=block.design.columns(columns)), len(columns)
        )
        self.objective = Objective(
            source, whole.loss, None, whole.intercept, whole.center[columns] if m else None
        )

    def narrow(self, theta: Floats) -> Floats:
        return theta[self._index]

    def widen(self, theta: Floats) -> Floats:
        wide = np.zeros(self._whole.size)
        wide[self._index] = theta
        return wide

    def kkt_violations(self, thetas: Sequence[Floats], unit: Penalty) -> Iterator[Floats]:
        """At each point, for every column of the whole: the strength below which its slopes leave zero."""
        whole, rows = self._whole, rows_in_memory(self._whole)
        step = _CHECK_ENTRIES // max(whole.size, 0 if rows is None else whole.loss.n_scores * rows.n_rows) + 1
        for first in range(0, len(thetas), step):
            for gradient in self._summed_gradients(thetas[first : first + step]):
                force = pull(gradient, unit.signs).max(axis=0)
                with np.errstate(divide="ignore"):
                    np.divide(force, unit.l1 * whole.total_weight, out=force, where=force != 0)
                yield force

    @np.errstate(all="ignore")
    def _summed_gradients(self, thetas: Sequence[Floats]) -> Floats:
        whole, loss, columns, k = self._whole, self._whole.loss, self.columns, self._whole.loss.n_scores
        intercepts, slopes = zip(*map(self.objective.to_raw, thetas), strict=True)

        def sums(block: Block, narrowed: Design | None = None) -> tuple[Floats]:
            design = narrowed or block.design.columns(columns)
            scores = block._replace(design=design).scores(np.concatenate(slopes))
            residuals = [
                loss.evaluate(scores[i * k : (i + 1) * k, :], own, block.target, block.weights).residuals
                for i, own in enumerate(intercepts)
            ]
            return (block.design.multiply_transposed(namespace(scores).concat(residuals)),)

        whole.passes += 1
        if (rows := rows_in_memory(whole)) is None:
            (gradients,) = whole.source.sum(sums, 32 * k * len(thetas))
        else:
            narrowed, spans = self.objective.source.layout, rows.design.row_spans(rows.n_rows // 2)
            (gradients,) = fold(lambda span: sums(rows.rows(span), narrowed.rows(span)), spans, add)
        return require_finite(Local(thetas[0], 0.0, gradients)).gradient.reshape(len(thetas), k, -1)
