"""Gradient steps on one row at a time.

The losses work on whole blocks and cannot be compiled, so `_residuals` restates their derivatives for one
row. A test holds the two forms equal.

A `rule` holds four numbers for each column of X: step, decay, low and high. One step takes a slope `b` to
`b * (1 - decay) - step * gradient`, then removes the part of it that lies between `low` and `high`, which is
how an L1 penalty or a sign constraint acts. `factors` scale the whole rule in equal stages of the epoch.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.kernels.jit import inner, kernel

LINKS = ("binary", "one-vs-rest", "ordinal", "softmax", "reference")
BINARY, ONE_VS_REST, ORDINAL, SOFTMAX, SOFTMAX_WITH_REFERENCE = range(len(LINKS))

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


@inner
def _fetch(array: Any, start: Any, stop: Any) -> None:
    """Ask for the cache lines of a run of the array's entries."""
    base, size = np.intp(array.ctypes.data), array.itemsize
    for address in range((base + np.intp(start) * size) & -64, base + np.intp(stop) * size, 64):
        _prefetch(address)  # type: ignore[call-arg]


@inner
def _fetch_row(matrix: Any, target: Any, order: Indices, turn: int) -> None:
    data, indices, starts = matrix
    soon, later = order[min(turn + 2, len(order) - 1)], order[min(turn + 2 * _AHEAD, len(order) - 1)]
    _fetch(starts, later, later + 1)
    _fetch(target, soon, soon + 1)
    _fetch(data, starts[soon], starts[soon + 1])
    _fetch(indices, starts[soon], starts[soon + 1])


@inner
def _sigmoid(z: float) -> float:
    return 1.0 / (1.0 + math.exp(-z))


@inner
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


@inner
def _trimmed(slope: float, low: float, high: float) -> float:
    return slope - min(max(slope, low), high)


@kernel
def dense_steps(
    values: Floats,
    center: Floats,
    rows: Any,
    order: Indices,
    model: Any,
    rule: Floats,
    rate: float,
    factors: Floats,
) -> None:
    """Step on each row in `order`. `rule` is (4, p), and `rate` is the intercepts' own step."""
    (target, weights, offset), (link, intercepts, slopes) = rows, model
    n_scores, width = slopes.shape
    scores, x = np.empty(n_scores), np.empty(width)
    step, decay, low, high = rule[0], rule[1], rule[2], rule[3]
    for turn, row in enumerate(order):
        soon = order[min(turn + _AHEAD, len(order) - 1)]
        _fetch(values, soon * width, (soon + 1) * width)
        _fetch(target, soon, soon + 1)
        factor = factors[turn * len(factors) // len(order)]
        for j in range(width):
            x[j] = values[row, j] - center[j]
        for k in range(n_scores):
            score = offset[row] if len(offset) else 0.0
            for j in range(width):
                score += x[j] * slopes[k, j]
            scores[k] = score
        weight = weights[row] if len(weights) else 1.0
        _residuals(link, scores, intercepts, target[row], weight, factor * rate)
        for k in range(n_scores):
            residual = scores[k]
            for j in range(width):
                slope = slopes[k, j] - factor * (decay[j] * slopes[k, j] + step[j] * x[j] * residual)
                slopes[k, j] = _trimmed(slope, factor * low[j], factor * high[j])


@kernel
def touching_rule(steps: Floats, pulls: Any, powers: Floats, n_rows: int, slopes: Floats) -> Floats:
    """Share each column's penalty for the epoch among the rows that have it, which is unbiased.

    See Leblond, Pedregosa and Lacoste-Julien (2017). The step is implicit in the ridge, or that of a rare
    column would overshoot. A column that no row has takes its one step here, in `slopes`.
    """
    (l2, low, high), rule = pulls, np.empty((len(steps), 4))
    for j in range(len(steps)):
        share = n_rows / max(powers[j, 0], 1.0)
        step = steps[j] / (1.0 + steps[j] * share * l2[j])
        rule[j, 0], rule[j, 1] = step, step * share * l2[j]
        rule[j, 2], rule[j, 3] = (step * share * low[j], step * share * high[j]) if step else (0.0, 0.0)
        for k in range(0 if powers[j, 0] else len(slopes)):
            slopes[k, j] = _trimmed(slopes[k, j] * (1.0 - rule[j, 1]), rule[j, 2], rule[j, 3])
    return rule


@kernel
def touching_sparse_steps(
    matrix: Any, rows: Any, order: Indices, model: Any, rule: Floats, rate: float, factors: Floats
) -> None:
    """The same on CSR rows, but a step moves only its row's own columns. `rule` is (p, 4)."""
    (data, indices, starts), (target, weights, offset), (link, intercepts, slopes) = matrix, rows, model
    scores = np.empty(len(slopes))
    for turn, row in enumerate(order):
        _fetch_row(matrix, target, order, turn)
        factor = factors[turn * len(factors) // len(order)]
        for k in range(len(slopes)):
            score = offset[row] if len(offset) else 0.0
            for entry in range(starts[row], starts[row + 1]):
                _prefetch(np.intp(rule.ctypes.data) + np.intp(indices[entry]) * 32)  # type: ignore[call-arg]
                score += data[entry] * slopes[k, indices[entry]]
            scores[k] = score
        weight = weights[row] if len(weights) else 1.0
        _residuals(link, scores, intercepts, target[row], weight, factor * rate)
        for k in range(len(slopes)):
            residual = scores[k]
            for entry in range(starts[row], starts[row + 1]):
                j = indices[entry]
                slope = slopes[k, j] - factor * (
                    rule[j, 1] * slopes[k, j] + rule[j, 0] * data[entry] * residual
                )
                slopes[k, j] = _trimmed(slope, factor * rule[j, 2], factor * rule[j, 3])


@inner
def _lost(exponent: float) -> float:
    """`1 - exp(-exponent)`, from a short series and six doublings: unlike the library's, it vectorises."""
    x = min(exponent, 40.0) / 64
    lost = x * (1.0 - x * (1 / 2 - x * (1 / 6 - x * (1 / 24 - x * (1 / 120 - x * (1 / 720))))))
    for _ in range(6):
        lost *= 2.0 - lost
    return lost


@inner
def _trimmed_often(slope: float, missed: float, lost: float, decay: float, low: float, high: float) -> float:
    """Remove at once what `missed` steps would have, each of which also decayed what the last had left."""
    repeats = lost / decay if decay > 0 else missed
    return _trimmed(slope, repeats * low, repeats * high) if missed > 0 else slope


@kernel
def sparse_steps(matrix: Any, rows: Any, order: Indices, model: Any, rule: Floats, rate: float) -> None:
    """The textbook steps on CSR rows. A column pays the penalty of missed steps when it is next touched."""
    (data, indices, starts), (target, weights, offset), (link, intercepts, slopes) = matrix, rows, model
    n_scores, width = slopes.shape
    scores, paid, lost = np.empty(n_scores), np.zeros(width), np.empty(width)
    step, decay, low, high = rule[0], rule[1], rule[2], rule[3]
    fading, trims = -np.log1p(-decay), low.any() or high.any()
    for turn, row in enumerate(order):
        _fetch_row(matrix, target, order, turn)
        values, columns = data[starts[row] : starts[row + 1]], indices[starts[row] : starts[row + 1]]
        for i, j in enumerate(columns):
            lost[i] = (turn - paid[j]) * fading[j]
        for i in range(len(columns)):  # a loop of its own, which is vectorised
            lost[i] = _lost(lost[i])
        for k in range(n_scores):
            score = offset[row] if len(offset) else 0.0
            for i, j in enumerate(columns):
                slope = slopes[k, j] * (1.0 - lost[i])
                if trims:
                    slope = _trimmed_often(slope, turn - paid[j], lost[i], decay[j], low[j], high[j])
                slopes[k, j] = slope
                score += values[i] * slope
            scores[k] = score
        _residuals(link, scores, intercepts, target[row], weights[row] if len(weights) else 1.0, rate)
        for k in range(n_scores):
            residual = scores[k]
            for i, j in enumerate(columns):
                slope = slopes[k, j] * (1.0 - decay[j]) - step[j] * values[i] * residual
                slopes[k, j] = _trimmed(slope, low[j], high[j]) if trims else slope
                paid[j] = turn + 1
    for j in range(width):
        missed = len(order) - paid[j]
        share = _lost(missed * fading[j])
        for k in range(n_scores):
            slopes[k, j] = _trimmed_often(
                slopes[k, j] * (1.0 - share), missed, share, decay[j], low[j], high[j]
            )


@kernel
def uniform_sparse_steps(
    matrix: Any, rows: Any, order: Indices, model: Any, decay: float, rate: float
) -> None:
    """The same where all columns step by `rate`, decay alike and are not trimmed: one factor decays them."""
    (data, indices, starts), (target, weights, offset), (link, intercepts, slopes) = matrix, rows, model
    scores, factor = np.empty(len(slopes)), 1.0
    for turn, row in enumerate(order):
        _fetch_row(matrix, target, order, turn)
        for k in range(len(slopes)):
            score = 0.0
            for entry in range(starts[row], starts[row + 1]):
                score += data[entry] * slopes[k, indices[entry]]
            scores[k] = factor * score + (offset[row] if len(offset) else 0.0)
        _residuals(link, scores, intercepts, target[row], weights[row] if len(weights) else 1.0, rate)
        factor *= 1.0 - decay
        if abs(factor) < 1e-100:
            slopes *= factor
            factor = 1.0
        for k in range(len(slopes)):
            change = rate * scores[k] / factor
            for entry in range(starts[row], starts[row + 1]):
                slopes[k, indices[entry]] -= change * data[entry]
    slopes *= factor


@kernel
def dense_powers(values: Floats, center: Floats) -> Floats:
    """For each centred column, the sums of its powers 0, 2 and 4."""
    sums = np.zeros((3, len(center)))
    sums[0] = len(values)
    for row in range(len(values)):
        for j in range(len(center)):
            square = (values[row, j] - center[j]) ** 2
            sums[1, j] += square
            sums[2, j] += square * square
    return sums.T


@kernel
def sparse_powers(matrix: Any, width: int) -> Floats:
    """For each column, the sums of the powers 0, 2 and 4 of its entries."""
    data, indices, starts = matrix
    sums = np.zeros((width, 3))
    for entry in range(starts[0], starts[-1]):
        j, square = indices[entry], np.float64(data[entry]) ** 2
        sums[j, 0] += 1.0
        sums[j, 1] += square
        sums[j, 2] += square * square
    return sums
