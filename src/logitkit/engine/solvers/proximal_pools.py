"""A pool of columns to solve on, and the check of all the others."""

from collections.abc import Iterator, Sequence

import numpy as np

from logitkit.engine.arrays import Floats, Indices, namespace
from logitkit.engine.blocks import Block
from logitkit.engine.designs import Dense, Design
from logitkit.engine.objective import Local, Objective, require_finite
from logitkit.engine.penalty import Penalty
from logitkit.engine.solvers.proximal_steps import pull
from logitkit.engine.sources import MemorySource

_CHECK_ENTRIES = 2**21


def rows_in_memory(objective: Objective) -> Block | None:
    source = objective.source
    if not isinstance(source, MemorySource):
        return None
    return None if isinstance(design := source.block.design, Dense) and not design.on_host else source.block


class Pool:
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
        rows = rows_in_memory(whole)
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

        def sums(block: Block, pooled: Design | None = None) -> tuple[Floats]:
            scores = block._replace(design=pooled or block.design.columns(columns)).scores(np.concatenate(slopes))
            points = [loss.evaluate(scores[i * k : (i + 1) * k, :], own, block.target, block.weights) for i, own in enumerate(intercepts)]
            residuals = namespace(scores).concat([point.residuals for point in points])
            return (block.design.multiply_transposed(residuals),)

        whole.passes += 1
        rows, pooled = rows_in_memory(whole), rows_in_memory(self.objective)
        with np.errstate(all="ignore"):
            (gradients,) = sums(rows, pooled.design) if rows and pooled else whole.source.sum(sums, 32 * k * len(thetas))
        require_finite(Local(thetas[0], 0.0, gradients))
        return gradients.reshape(len(thetas), k, -1)
