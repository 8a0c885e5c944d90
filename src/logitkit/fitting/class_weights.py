"""Weights for whole classes."""

from functools import partial

import numpy as np

from logitkit.engine.arrays import Array, Floats, Indices, namespace, to_device
from logitkit.engine.sources import Block, Source


def balancing(totals: Floats) -> Floats:
    """The factor for each class that makes their `totals` equal."""
    return totals.mean() / np.where(totals > 0, totals, np.inf)


def with_class_factors(source: Source, factors: Floats | None) -> Source:
    return source if factors is None else source.transformed(partial(_weighted, factors))


def by_class(values: Floats | Indices, block: Block) -> Array:
    """For each row, the value of its class."""
    xp = namespace(block.target)
    return xp.take(to_device(values, block.target), xp.astype(block.target, xp.int64, copy=False))


def _weighted(factors: Floats, block: Block) -> Block:
    if block.trials is None:
        return block.reweighted(by_class(factors, block))
    # A row of trials holds both classes, so its share of events changes too.
    events = block.target * factors[1]
    both = events + (1 - block.target) * factors[0]
    return block.reweighted(both)._replace(target=events / both)
