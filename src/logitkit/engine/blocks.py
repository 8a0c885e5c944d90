"""A block of rows with all that a fit needs to know about them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitkit.engine.arrays import (
    Array,
    Floats,
    Indices,
    as_float64,
    namespace,
    row_sums,
    sum_by_code,
    take_rows,
)
from logitkit.engine.designs import Design, concatenate


class Block(NamedTuple):
    """`target` holds class codes or, for two classes, each row's share of events.

    `weights` (float64) is what the loss is multiplied by, trials and class weights included. `trials`,
    `cluster`, `copies` (the frequency weight alone) and `stratum` only travel with the rows, for inference.
    """

    design: Design
    target: Array
    weights: Array | None = None
    offset: Array | None = None
    trials: Array | None = None
    cluster: Array | None = None
    copies: Array | None = None
    stratum: Array | None = None
    group: Array | None = None  # codes of rows that a loss sees together; such a block is never cut

    @property
    def n_rows(self) -> int:
        return self.design.shape[0]

    def rows(self, index: slice | Indices) -> "Block":
        return Block(self.design.rows(index), *[None if a is None else take_rows(a, index) for a in self[1:]])

    def scores(self, slopes: Floats) -> Array:
        scores = self.design.multiply(slopes)
        return scores if self.offset is None else scores + self.offset

    def row_weights(self) -> Array:
        """The weights, or ones."""
        xp = namespace(self.target)
        return xp.ones_like(self.target, dtype=xp.float64) if self.weights is None else self.weights

    def reweighted(self, factors: Array) -> "Block":
        return self._replace(weights=as_float64(factors) if self.weights is None else self.weights * factors)

    def class_weights(self, n_classes: int) -> Floats:
        if n_classes > 2:
            return sum_by_code(self.target, self.weights, n_classes)
        events = as_float64(self.target)[None, :]
        if self.weights is None:
            count = row_sums(events)[0]
            return np.array([self.n_rows - count, count])
        return np.concatenate([row_sums((1.0 - events) * self.weights), row_sums(events * self.weights)])


def join(blocks: Sequence[Block]) -> Block:
    """The rows of several blocks of one layout."""
    designs, *fields = zip(*blocks, strict=True)
    return Block(concatenate(designs), *[None if f[0] is None else namespace(f[0]).concat(f) for f in fields])
