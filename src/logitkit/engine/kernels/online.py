"""Gradient steps on one row at a time.

The losses work on whole blocks and cannot be compiled, so `_residuals` restates their derivatives for one
row. A test holds the two forms equal.

A `rule` holds four numbers for each column of X: step, decay, low and high. One step takes a slope `b` to
`b * (1 - decay) - step * gradient`, then removes the part of it that lies between `low` and `high`, which is
how an L1 penalty or a sign constraint acts.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.kernels.jit import kernel

BINARY, ONE_VS_REST, ORDINAL, SOFTMAX, SOFTMAX_WITH_REFERENCE = range(5)

# Shuffled rows come from main memory. Asking for each a few steps early hides the wait.
_AHEAD = 4


@intrinsic
def _prefetch(typing_context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], function_type)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), number(0), number(3), number(1)])

    return types.void(types.intp), emit


@kernel
def _fetch(array: Any, start: int, count: int) -> None:
    first = np.intp(array.ctypes.data) + start * array.itemsize
    for address in range(first & -64, first + count * array.itemsize, 64):
        _prefetch(address)


@kernel
def _sigmoid(z: float) -> float:
    return 1.0 / (1.0 + math.exp(-z))


@kernel
def _residuals(
    link: int, scores: Floats, intercepts: Floats, target: float, weight: float, rate: float
) -> None:
    """Turn one row's scores into the weighted derivatives by them, and step the intercepts."""
    count, code = len(scores), int(target)
    if link == ORDINAL:
        last = len(intercepts)
        lower = intercepts[code - 1] if code > 0 else -np.inf
        upper = intercepts[code] if code < last else np.inf
        below, above = _sigmoid(lower - scores[0]), _sigmoid(scores[0] - upper)
        scores[0] = weight * (above - below)
        widening = 1.0 / math.expm1(upper - lower)
        lower -= rate * weight * (below + widening)
        upper += rate * weight * (above + widening)
        if (code < 2 or lower > intercepts[code - 2]) and (code > last - 2 or upper < intercepts[code + 1]):
            if code > 0:
                intercepts[code - 1] = lower
            if code < last:
                intercepts[code] = upper
        return

    if link in (BINARY, ONE_VS_REST):
        for k in range(count):
            scores[k] = _sigmoid(scores[k] + intercepts[k])
    else:
        top = 0.0 if link == SOFTMAX_WITH_REFERENCE else -np.inf
        for k in range(count):
            scores[k] += intercepts[k]
            top = max(top, scores[k])
        total = 0.0
        if link == SOFTMAX_WITH_REFERENCE:
            total, code = math.exp(-top), code - 1
        for k in range(count):
            scores[k] = math.exp(scores[k] - top)
            total += scores[k]
        for k in range(count):
            scores[k] /= total
    for k in range(count):
        scores[k] = weight * (scores[k] - (target if link == BINARY else k == code))
        intercepts[k] -= rate * scores[k]


@kernel
def _trimmed(slope: float, low: float, high: float) -> float:
    return slope - min(max(slope, low), high)


@kernel
def dense_steps(
    values: Floats, center: Floats, rows: Any, order: Indices, model: Any, rule: Floats, rate: float
) -> None:
    """Step on each row in `order`. `rule` is (4, p), and `rate` is the intercepts' own step."""
    (target, weights, offset), (link, intercepts, slopes) = rows, model
    n_scores, width = slopes.shape
    scores, x = np.empty(n_scores), np.empty(width)
    step, keep, low, high = rule[0], 1.0 - rule[1], rule[2], rule[3]
    for turn, row in enumerate(order):
        soon = order[min(turn + _AHEAD, len(order) - 1)]
        _fetch(values, soon * width, width)
        _fetch(target, soon, 1)
        for j in range(width):
            x[j] = values[row, j] - center[j]
        for k in range(n_scores):
            score = offset[row] if len(offset) else 0.0
            for j in range(width):
                score += x[j] * slopes[k, j]
            scores[k] = score
        _residuals(link, scores, intercepts, target[row], weights[row] if len(weights) else 1.0, rate)
        for k in range(n_scores):
            residual = scores[k]
            for j in range(width):
                slopes[k, j] = _trimmed(slopes[k, j] * keep[j] - step[j] * x[j] * residual, low[j], high[j])


@kernel
def _catch_up(columns: Floats, j: int, turn: int) -> None:
    """Apply at once the penalty of the steps that did not touch column `j`."""
    missed, decay = turn - columns[j, 4], columns[j, 1]
    # The sum of (1 - decay)**i for i below `missed`: by its series where that is exact to rounding.
    if missed * decay < 1e-3:
        span = 1.0 - (missed - 2.0) * decay * (1 / 3) * (1.0 - (missed - 3.0) * decay * 0.25)
        span = missed * (1.0 - (missed - 1.0) * decay * 0.5 * span)
    else:
        span = (1.0 - (1.0 - decay) ** missed) / decay
    for k in range(5, columns.shape[1]):
        columns[j, k] = _trimmed(
            columns[j, k] * (1.0 - decay * span), span * columns[j, 2], span * columns[j, 3]
        )


@kernel
def sparse_steps(matrix: Any, rows: Any, order: Indices, model: Any, rule: Floats, rate: float) -> None:
    """The same steps on CSR rows. A column pays its penalty when it is next touched."""
    (data, indices, starts), (target, weights, offset), (link, intercepts, slopes) = matrix, rows, model
    n_scores, width = slopes.shape
    scores = np.empty(n_scores)
    # All about a column sits together: its rule, the number of steps it has had, and its slopes.
    columns = np.zeros((width, 5 + n_scores))
    columns[:, :4], columns[:, 5:] = rule.T, slopes.T
    for turn, row in enumerate(order):
        soon = order[min(turn + 1, len(order) - 1)]
        _fetch(data, np.intp(starts[soon]), np.intp(starts[soon + 1] - starts[soon]))
        _fetch(indices, np.intp(starts[soon]), np.intp(starts[soon + 1] - starts[soon]))
        entries = range(starts[row], starts[row + 1])
        for entry in entries:
            _catch_up(columns, indices[entry], turn)
        for k in range(n_scores):
            score = offset[row] if len(offset) else 0.0
            for entry in entries:
                score += data[entry] * columns[indices[entry], 5 + k]
            scores[k] = score
        _residuals(link, scores, intercepts, target[row], weights[row] if len(weights) else 1.0, rate)
        for k in range(n_scores):
            for entry in entries:
                j = indices[entry]
                moved = columns[j, 5 + k] * (1.0 - columns[j, 1]) - columns[j, 0] * data[entry] * scores[k]
                columns[j, 5 + k] = _trimmed(moved, columns[j, 2], columns[j, 3])
                columns[j, 4] = turn + 1
    for j in range(width):
        _catch_up(columns, j, len(order))
    slopes[:] = columns[:, 5:].T


@kernel
def dense_powers(values: Floats, center: Floats) -> tuple[Floats, Floats]:
    """Each centred column's sum of squares and of fourth powers."""
    second, fourth = np.zeros(len(center)), np.zeros(len(center))
    for row in range(len(values)):
        for j in range(len(center)):
            square = (values[row, j] - center[j]) ** 2
            second[j] += square
            fourth[j] += square * square
    return second, fourth


@kernel
def sparse_powers(matrix: Any, width: int) -> tuple[Floats, Floats]:
    data, indices, starts = matrix
    second, fourth = np.zeros(width), np.zeros(width)
    for entry in range(starts[0], starts[-1]):
        square = np.float64(data[entry]) ** 2
        second[indices[entry]] += square
        fourth[indices[entry]] += square * square
    return second, fourth
