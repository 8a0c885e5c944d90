"""The steps of gradient descent: on all rows at once, on mini-batches, or on one row at a time.

`steps` holds a step length for every entry of `theta`. Equal steps are the textbook update.
"""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.designs import Dense, Sparse
from logitkit.engine.objective import Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.sources import Block, MemorySource
from logitkit.errors import DataError

# An epoch that anneals its steps lowers them this many times.
_STAGES = 8


def annealing(n_steps: int) -> Floats:
    """The factor on the steps in each stage of an epoch, which ends with little noise left."""
    stages = min(_STAGES, n_steps)
    return (1 - np.arange(stages) / stages) ** 2


def _dead_zone(penalty: Penalty, steps: Floats | float) -> tuple[Any, Any]:
    """For each column, the interval that a step removes from a slope: L1's pull, or a forbidden sign."""
    pull, signs = steps * penalty.l1, penalty.signs
    if signs is None:
        return -pull, pull
    return np.where(signs > 0, -np.inf, -pull), np.where(signs < 0, np.inf, pull)


def step(objective: Objective, theta: Floats, gradient: Floats, steps: Floats) -> Floats:
    """Move against the gradient of the objective's smooth part, then apply the rest of the penalty."""
    moved = theta - steps * gradient
    intercepts, slopes = objective.split(moved)
    if not objective.penalty.smooth:
        slopes -= np.clip(slopes, *_dead_zone(objective.penalty, objective.split(steps)[1][0]))
    if objective.loss.ordered and np.any(np.diff(intercepts) <= 0):
        intercepts[:] = objective.split(theta)[0]  # thresholds may not pass each other
    return moved


class Stochastic:
    """Steps on a few rows at a time, which needs the rows in memory to shuffle them."""

    def __init__(
        self, objective: Objective, batch_size: int, mean_weight: float, random: np.random.Generator | None
    ) -> None:
        """`random` shuffles the rows before each epoch. Row weights count relative to `mean_weight`."""
        self.objective, self.batch_size, self._random = objective, batch_size, random
        source = objective.source
        if not isinstance(source, MemorySource) or not source.layout.on_host:
            raise DataError(
                "solver='sgd' needs the rows in main memory. Use solver='auto', which fits files, Dask "
                "collections and GPU arrays exactly where they are, or solver='gd'."
            )
        block, self.center = source.block, objective.center
        design = block.design
        # A step reads whole rows, so they must be contiguous. Dense ones are centred as they are read.
        if isinstance(design, Dense):
            design = Dense(np.ascontiguousarray(design.values))
        else:
            design = design.minus(self.center)
            design = design if isinstance(design, Sparse) else Sparse(design.to_csc())
        weights = None if block.weights is None else block.weights / mean_weight
        self.rows = Block(design, block.target, weights, block.offset)

    @cached_property
    def powers(self) -> Floats:
        """(p, 3): the sums of the powers 0, 2 and 4 of each centred column's stored entries."""
        from logitkit.engine.kernels import online

        def sums(block: Block) -> tuple[Floats]:
            design: Any = block.design
            if isinstance(design, Dense):
                return (online.dense_powers(design.values, self.center),)
            return (online.sparse_powers(design.arrays, design.shape[1]),)

        return MemorySource(self.rows).sum(sums)[0]

    def epoch(self, theta: Floats, steps: Floats, anneal: bool = False) -> Floats:
        """Visit every row. With `anneal` the steps shrink on the way; without, they are the textbook's."""
        n_rows = self.rows.n_rows
        order = np.arange(n_rows) if self._random is None else self._random.permutation(n_rows)
        batches = -(-n_rows // self.batch_size)
        factors = annealing(batches) if anneal else np.ones(1)
        if self.batch_size == 1 and self.objective.loss.online_link:
            return self._online(theta, steps, order, factors if anneal else None)
        edges = [stage * batches // len(factors) * self.batch_size for stage in range(len(factors) + 1)]
        for factor, (start, stop) in zip(factors, pairwise(edges), strict=True):
            theta = self._mini_batches(theta, steps * factor, order[start:stop])
        return theta

    def _mini_batches(self, theta: Floats, steps: Floats, order: Indices) -> Floats:
        objective, size = self.objective, self.batch_size
        gathered = size * max(self.rows.design.block_rows // size, 1)
        for start in range(0, len(order), gathered):
            rows = self.rows.rows(order[start : start + gathered])
            if isinstance(rows.design, Dense):
                rows = rows._replace(design=rows.design.minus(self.center))
            for first in range(0, rows.n_rows, size):
                batch = rows.rows(slice(first, first + size))
                point = objective.point_function(theta)(batch)
                by_slope = batch.design.multiply_transposed(point.residuals) / batch.n_rows
                by_slope += objective.penalty.l2 * objective.split(theta)[1]
                gradient = objective.join(point.intercept_gradient() / batch.n_rows, by_slope)
                theta = step(objective, theta, gradient, steps)
        return theta

    def _online(self, theta: Floats, steps: Floats, order: Indices, factors: Floats | None = None) -> Floats:
        from logitkit.engine.kernels import online

        objective, theta = self.objective, theta.copy()
        link = online.LINKS.index(objective.loss.online_link)
        by_intercept, (by_column, *_) = objective.split(steps)
        design: Any
        design, target, weights, offset, *_ = self.rows
        rows = (target, *[np.empty(0) if array is None else array for array in (weights, offset)])
        given, rate = (rows, order, (link, *objective.split(theta))), by_intercept[0]
        if isinstance(design, Sparse) and factors is not None:
            per_step = (objective.penalty.l2, *_dead_zone(objective.penalty, 1.0))
            pulls = tuple(np.broadcast_to(each, len(by_column)) for each in per_step)
            rule = online.touching_rule(by_column, pulls, self.powers, len(order), objective.split(theta)[1])
            online.touching_sparse_steps(design.arrays, *given, rule, rate, factors)
        elif isinstance(design, Sparse) and _is_uniform(objective.penalty, steps):
            online.uniform_sparse_steps(design.arrays, *given, rate * np.max(objective.penalty.l2), rate)
        else:
            rule = np.array(
                [by_column, by_column * objective.penalty.l2, *_dead_zone(objective.penalty, by_column)]
            )
            if isinstance(design, Sparse):
                online.sparse_steps(design.arrays, *given, rule, rate)
            else:
                online.dense_steps(
                    design.values, self.center, *given, rule, rate, np.ones(1) if factors is None else factors
                )
        return theta


def _is_uniform(penalty: Penalty, steps: Floats) -> bool:
    return penalty.smooth and not np.ptp(penalty.l2) and not np.ptp(steps)
