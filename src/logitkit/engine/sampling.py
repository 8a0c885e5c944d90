"""Seeded samples of rows whose weighted sums estimate the sums over all rows."""

import zlib

import numpy as np

from logitkit.engine.arrays import Array, Floats, Indices, namespace, take_rows, to_device, to_host
from logitkit.engine.blocks import Block


def draw(importance: Array, size: float) -> tuple[Array, Array]:
    """About `size` rows, each taken with a chance in proportion to its importance, and those chances."""
    xp = namespace(importance)
    chances = importance * (size / (float(xp.sum(importance)) or 1.0))
    (index,) = xp.nonzero(to_device(np.random.default_rng(0).random(chances.shape), chances) < chances)
    return index, xp.minimum(take_rows(chances, index), 1.0)


def thin(block: Block, class_weights: Floats, size: int) -> Block:
    """This block's part of a sample of about `size` rows from data with the given class weights.

    Rows are drawn in proportion to their weight, and a rare class more often: its few rows hold most of
    what can be known about it.
    """
    present = class_weights > 0
    fair_share = size / np.count_nonzero(present) / np.where(present, class_weights, np.inf)
    rates = (size / class_weights.sum() + fair_share) / 2
    weighted = block.weights is not None and block.n_rows
    heaviest = float(namespace(block.weights).max(block.weights)) if weighted else 1.0
    ceiling = min(rates.max() * heaviest, 1.0)

    # Blocks do not know their place in the data, so each takes its seed from its content.
    first_targets = to_host(take_rows(block.target, slice(0, min(block.n_rows, 256))))
    rng = np.random.default_rng(zlib.crc32(first_targets.tobytes()))
    # Candidates at the highest rate first, so that most rows are never touched.
    index = (
        np.arange(block.n_rows if ceiling > 0 else 0)
        if not 0 < ceiling < 1
        else _every(ceiling, block.n_rows, rng)
    )
    chances = rates[np.ceil(to_host(take_rows(block.target, index))).astype(np.intp)]
    if block.weights is not None:
        chances = np.minimum(chances * to_host(take_rows(block.weights, index)), 1.0)
    kept = rng.random(len(index)) * ceiling < chances
    return block.rows(index[kept]).reweighted(to_device(1.0 / np.minimum(chances[kept], 1.0), block.target))


def _every(rate: float, n_rows: int, rng: np.random.Generator) -> Indices:
    """Rows taken independently at `rate`, in increasing order."""
    return np.sort(rng.choice(n_rows, rng.binomial(n_rows, rate), replace=False, shuffle=False))
