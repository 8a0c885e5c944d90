"""Moving columns to around zero.

A column whose mean dwarfs its spread, such as a timestamp, would otherwise cancel most digits of a Hessian.
"""

import numpy as np

from logitkit.engine.arrays import Floats, to_host
from logitkit.engine.designs import Dense
from logitkit.engine.designs.coded import dense_if_small
from logitkit.engine.sources import Block, Source

# Centring after a product instead of before it may cost this factor in precision.
_BEARABLE = 1e4


def centered(block: Block, center: Floats | None) -> Block:
    return block if center is None else Block(block.design.minus(center), *block[1:])


def compacted(block: Block) -> Block:
    """A small block in the form in which a Newton step is quickest: dense, and column by column."""
    design = dense_if_small(block.design)
    if isinstance(design, Dense) and design.on_host:
        design = Dense(np.asfortranarray(design.values, np.float64))
    return Block(design, *block[1:])


def usual_spread(source: Source, center: Floats | None) -> Floats:
    """The median distance from `center` in a few rows; 0 for a column that it does not move."""
    spread = np.zeros(source.n_columns)
    if center is not None and len(moved := np.flatnonzero(center)):
        values = to_host(source.preview.design.columns(moved).to_dense())
        spread[moved] = np.sort(np.abs(values - center[moved]), axis=0)[len(values) // 2]
    return spread


def is_negligible(source: Source, center: Floats) -> bool:
    """Whether the columns lie around zero as they are."""
    return not np.any(np.abs(center) > usual_spread(source, center))


def can_wait(source: Source, center: Floats) -> bool:
    """Whether a gradient may be taken of the raw columns and corrected afterwards, which saves a copy."""
    return not np.any(np.abs(center) > np.maximum(_BEARABLE * usual_spread(source, center), 1.0))
