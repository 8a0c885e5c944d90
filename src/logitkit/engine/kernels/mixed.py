"""The two steps of eliminating a grouping factor that touch every pair of effects which share a group.

Group `g` is linked to the effects `effects[starts[g]:starts[g + 1]]`, in increasing order. Entry (i, j) of
the symmetric matrix, for j <= i, is `matrix[row_starts[i] + j]`.
"""

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.kernels.jit import kernel


@kernel
def subtract_outer_products(
    starts: Indices, effects: Indices, row_starts: Indices, left: Floats, right: Floats, matrix: Floats
) -> None:
    """Subtract the outer product of each group's values in `left` with its values in `right`."""
    for group in range(len(starts) - 1):
        first = np.uintp(starts[group])
        for i in range(first, np.uintp(starts[group + 1])):
            row, value = row_starts[effects[i]], left[i]
            for j in range(first, np.uintp(i + 1)):
                matrix[np.uintp(row + effects[j])] -= value * right[j]


@kernel
def multiply_within_groups(
    starts: Indices, effects: Indices, row_starts: Indices, matrix: Floats, values: Floats
) -> Floats:
    """Each group's values times the rows and columns of the matrix that belong to its effects."""
    products = np.zeros(len(values))
    for group in range(len(starts) - 1):
        first = np.uintp(starts[group])
        for i in range(first, np.uintp(starts[group + 1])):
            row, value = row_starts[effects[i]], values[i]
            total = matrix[np.uintp(row + effects[i])] * value
            for j in range(first, np.uintp(i)):
                entry = matrix[np.uintp(row + effects[j])]
                total += entry * values[j]
                products[j] += entry * value
            products[i] += total
    return products
