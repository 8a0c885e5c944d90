"""Weights for whole classes."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from logitkit.data.learning.levels import position_of
from logitkit.data.prepare import Prepared
from logitkit.engine.arrays import Floats
from logitkit.engine.sources import Block, Source


def class_factors(class_weight: str | Mapping[Any, float], prepared: Prepared, totals: Floats) -> Floats:
    """A factor for each class, 1 where none is given. "balanced" makes the classes' `totals` equal."""
    if isinstance(class_weight, str):
        return totals.mean() / totals
    factors = np.ones(len(totals))
    for label, weight in class_weight.items():
        factors[position_of(label, prepared.classes, "The weighted class", prepared.target)] = weight
    return factors


def with_class_factors(source: Source, factors: Floats) -> Source:
    return source.transformed(partial(_weighted, factors))


def _weighted(factors: Floats, block: Block) -> Block:
    if block.trials is None:
        return block.reweighted(factors[block.target])
    # A row of trials holds both classes, so its share of events changes too.
    events = block.target * factors[1]
    both = events + (1 - block.target) * factors[0]
    return block.reweighted(both)._replace(target=events / both)
