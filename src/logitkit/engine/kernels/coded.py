"""Sums by category code. Unlike `np.bincount`, they run in threads and do not stall on runs of one code."""

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.kernels.jit import kernel


@kernel
def sum_by_slot(slots: Indices, values: Floats, size: int) -> Floats:
    # Neighbouring rows add to different copies, so that neither waits for the other.
    copies = 4 if 16 * size < len(slots) else 1
    sums, totals = np.zeros((len(values), copies, size)), np.zeros((len(values), size))
    for k in range(len(values)):
        own = sums[k]
        for row in range(len(slots)):
            own[row & (copies - 1), np.uintp(slots[row])] += values[k, row]
        for copy in range(copies):
            for slot in range(size):
                totals[k, slot] += own[copy, slot]
    return totals


@kernel
def add_by_slot(slots: Indices, table: Floats, scores: Floats) -> None:
    """`scores += table[:, slots]`, without the temporary or a second turn at the GIL."""
    for k in range(len(scores)):
        for row in range(len(slots)):
            scores[k, row] += table[k, np.uintp(slots[row])]
