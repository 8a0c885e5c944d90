"""Products with CSR rows. Classes are the last axis here, so that one entry touches one cache line.

Each adds to an array of zeros that it is given: allocating in a kernel doubles the time to compile it.
"""

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.kernels.jit import kernel


@kernel
def multiply(data: Floats, columns: Indices, starts: Indices, slopes: Floats, scores: Floats) -> None:
    n_scores = slopes.shape[1]
    for row in range(len(scores)):
        if n_scores == 1:
            total = 0.0
            for entry in range(starts[row], starts[row + 1]):
                total += data[entry] * slopes.flat[columns[entry]]
            scores[row, 0] = total
        else:
            for entry in range(starts[row], starts[row + 1]):
                value, column = data[entry], columns[entry]
                for k in range(n_scores):
                    scores[row, k] += value * slopes[column, k]


@kernel
def multiply_transposed(
    data: Floats, columns: Indices, starts: Indices, values: Floats, sums: Floats, squared: bool
) -> None:
    n_scores = values.shape[1]
    for row in range(len(values)):
        if n_scores == 1 and not squared:
            value = values[row, 0]
            for entry in range(starts[row], starts[row + 1]):
                sums.flat[columns[entry]] += data[entry] * value
        else:
            for entry in range(starts[row], starts[row + 1]):
                value, column = np.float64(data[entry]), columns[entry]
                if squared:
                    value *= value
                for k in range(n_scores):
                    sums[column, k] += value * values[row, k]


@kernel
def gram(data: Floats, columns: Indices, starts: Indices, weights: Floats, sums: Floats) -> None:
    for row in range(len(weights)):
        end = starts[row + 1]
        for first in range(starts[row], end):
            value, line = weights[row] * data[first], sums[columns[first]]
            for second in range(first, end):
                line[columns[second]] += value * data[second]
    for i in range(len(sums)):
        for j in range(i):
            sums[i, j] = sums[j, i]
