"""Products with CSR rows. Classes are the last axis here, so that one entry touches one cache line."""

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.kernels.jit import kernel


@kernel
def multiply(data: Floats, columns: Indices, starts: Indices, slopes: Floats) -> Floats:
    n_scores = slopes.shape[1]
    scores = np.zeros((len(starts) - 1, n_scores))
    flat = slopes.ravel()
    for row in range(len(scores)):
        if n_scores == 1:
            total = 0.0
            for entry in range(starts[row], starts[row + 1]):
                total += data[entry] * flat[columns[entry]]
            scores[row, 0] = total
        else:
            for entry in range(starts[row], starts[row + 1]):
                value, column = data[entry], columns[entry]
                for k in range(n_scores):
                    scores[row, k] += value * slopes[column, k]
    return scores


@kernel
def multiply_transposed(
    data: Floats, columns: Indices, starts: Indices, values: Floats, n_columns: int, squared: bool
) -> Floats:
    n_scores = values.shape[1]
    sums = np.zeros((n_columns, n_scores))
    flat = sums.ravel()
    for row in range(len(values)):
        if n_scores == 1 and not squared:
            value = values[row, 0]
            for entry in range(starts[row], starts[row + 1]):
                flat[columns[entry]] += data[entry] * value
        else:
            for entry in range(starts[row], starts[row + 1]):
                value, column = np.float64(data[entry]), columns[entry]
                if squared:
                    value *= value
                for k in range(n_scores):
                    sums[column, k] += value * values[row, k]
    return sums


@kernel
def gram(data: Floats, columns: Indices, starts: Indices, weights: Floats, n_columns: int) -> Floats:
    sums = np.zeros((n_columns, n_columns))
    for row in range(len(weights)):
        end = starts[row + 1]
        for first in range(starts[row], end):
            value, line = weights[row] * data[first], sums[columns[first]]
            for second in range(first, end):
                line[columns[second]] += value * data[second]
    for i in range(n_columns):
        for j in range(i):
            sums[i, j] = sums[j, i]
    return sums
