"""Coordinate descent on a quadratic plus the penalty: the inner problem of proximal Newton.

A coordinate moves to soft_threshold(h b - g, l1) / (h + l2), as in Friedman, Hastie and Tibshirani (2010).

Each sweep takes the coordinates in a new random order and is followed by a Nesterov step, which restarts
whenever the objective rises. On correlated columns that needs several times fewer sweeps than cyclic order,
Anderson acceleration or conjugate gradients on the support. All that a sweep keeps up to date is linear in
the coefficients, so it lives in one `state` vector that the Nesterov step moves as a whole.
"""

from typing import Any, NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.kernels.jit import inner, kernel

# Inner loops get numbers, not slices: counting a slice's references costs as much as using it.
Span = tuple[int, int, int]


class Coordinates(NamedTuple):
    """Where each coordinate starts, the loss's gradient there, and its penalty."""

    start: Floats
    gradient: Floats
    l1: Floats
    l2: Floats
    signs: Floats


class Packed(NamedTuple):
    """Columns end to end in float32. One with an entry in every row is read without its row numbers."""

    entries: Any
    rows: Indices
    spans: Indices  # (p, 3), unsigned: where a column's entries start, where its rows do, and how many it has


class Curvature(NamedTuple):
    """The loss's second derivatives. Those that a loss does not have are empty."""

    weights: Any  # (K, n) float32: by each score
    coupling: Floats  # (K, n): by two scores it is -coupling[k] * coupling[l]
    cross: Floats  # (m, n): by threshold and score, in units in which the thresholds' Hessian is the identity
    threshold_gradient: Floats  # (m,), in those units
    shift_gradient: Floats  # (K,): the gradient by a shift of each score; empty without intercepts


@kernel
def pack(values: Any, starts: Indices, centered_length: int, out: Any, found: Floats) -> None:
    """Write `(column - offset) / scale` to `out`, which float32 can hold, and those two to `found`."""
    for j in range(len(starts) - 1):
        column, packed = values[starts[j] : starts[j + 1]], out[starts[j] : starts[j + 1]]
        offset = size = 0.0
        if len(column) == centered_length:
            first, middle, last = column[0], column[len(column) // 2], column[-1]
            offset = max(min(first, last), min(max(first, last), middle))
        for i in range(len(column)):
            size += abs(column[i] - offset)
        scale = size / len(column) if size > 0 else 1.0
        factor = 1.0 / scale
        for i in range(len(column)):
            packed[i] = (column[i] - offset) * factor
        found[0, j], found[1, j] = offset, scale


def descend_columns(
    packed: Packed,
    columns: Indices,
    edges: Indices,
    at: Coordinates,
    curvature: Curvature,
    goal: Floats,
    least_sweeps: int,
    most_sweeps: int,
) -> tuple[Floats, Floats, Floats, float, float, int]:
    """The minimum without a Hessian, where coordinates `edges[k]:edges[k + 1]` are score k's `columns`.

    Returns it, the shift of each score, the step in the thresholds, how far the quadratic fell, the
    largest change in any row's score, which is infinite if the sweeps ran out, and their number.
    """
    # The arrays are made here because Numba takes seconds to compile NumPy's functions.
    size, (n_scores, n_rows) = len(columns), curvature.weights.shape
    state = np.concatenate((at.start, np.zeros(n_scores * (1 + n_rows))))
    point, shifts, scores = state[:size], state[size : size + n_scores], state[size + n_scores :]
    values, thresholds = np.zeros(most_sweeps + 1), np.zeros(len(curvature.cross))
    moments = np.zeros(n_scores), np.zeros(size), np.zeros(size)
    _weighted_moments(packed, columns, edges, curvature, *moments)
    moving = state, state.copy(), point, shifts, scores.reshape(n_scores, n_rows), thresholds, values
    scratch = np.arange(size), np.arange(n_scores), np.zeros(n_rows), *np.empty((2, n_rows), np.float32)
    sweeps = _sweep(packed, columns, edges, at, curvature, goal, least_sweeps, moments, moving, scratch)
    reach = np.abs(scores).max() if sweeps < most_sweeps else np.inf
    return point, shifts, thresholds, -values[sweeps], reach, sweeps


@kernel
def _sweep(
    packed: Packed,
    columns: Indices,
    edges: Indices,
    at: Coordinates,
    curvature: Curvature,
    goal: Floats,
    least_sweeps: int,
    moments: Any,
    moving: Any,
    scratch: Any,
) -> int:
    (entries, rows, spans), (totals, means, diagonal) = packed, moments
    state, previous, point, shifts, scores, thresholds, values = moving
    order, classes, shared, before, residuals = scratch
    n_rows, most_sweeps = len(shared), len(values) - 1
    seed = streak = sweep = 0
    while sweep < most_sweeps and (sweep < least_sweeps or not _settled(values[: sweep + 1], goal)):
        sweep += 1
        streak = _accelerate(state, previous, values[:sweep], streak)
        _couple(curvature, scores, shared)
        seed = _shuffle(classes, seed)
        for k in classes:
            weights, own = curvature.weights[k], order[edges[k] : edges[k + 1]]
            _threshold_step(curvature, scores[k], thresholds)
            total = _hessian_product(curvature, scores[k], k, shared, thresholds, before)
            for i in range(n_rows):
                residuals[i] = before[i]
            # The intercept goes to its optimum and then moves with every column, which centres them all.
            shift = -(curvature.shift_gradient[k] + total) / totals[k] if totals[k] > 0 else 0.0
            seed = _shuffle(own, seed)
            for j in own:
                span = spans[columns[j], 0], spans[columns[j], 1], spans[columns[j], 2]
                slope = at.gradient[j] + _dot(entries, rows, span, residuals) + shift * means[j] * totals[k]
                new = _best(point[j], slope, diagonal[j], at.l1[j], at.l2[j], at.signs[j])
                change, point[j] = new - point[j], new
                if change != 0.0:
                    _add(entries, rows, span, np.float32(change), weights, residuals)
                    shift -= change * means[j]
            shifts[k] += shift
            for i in range(n_rows):
                before[i] = (residuals[i] - before[i]) / weights[i] + shift if weights[i] > 0 else 0.0
                scores[k, i] += before[i]
            if len(curvature.coupling):
                for i in range(n_rows):
                    shared[i] += curvature.coupling[k, i] * before[i]
        _threshold_step(curvature, scores[0], thresholds)
        values[sweep] = _linear_part(at, point) + _quadratic_part(
            curvature, scores, shifts, shared, thresholds
        )
    return sweep


@inner
def _best(old: float, slope: float, bend: float, l1: float, l2: float, sign: float) -> float:
    """Where one coordinate has its minimum."""
    pull = old * bend - slope
    # The margin keeps a slope at exactly zero when its gradient equals the penalty but for rounding.
    if abs(pull) <= l1 * (1 + 1e-11) or pull * sign < 0:
        return 0.0
    return (pull - (l1 if pull > 0 else -l1)) / (bend + l2) if bend + l2 > 0 else old


@inner
def _linear_part(at: Coordinates, point: Floats) -> float:
    """The change in the penalty, plus the first-order change in the loss."""
    total = 0.0
    for j in range(len(point)):
        new, old = point[j], at.start[j]
        total += (at.gradient[j] + at.l2[j] * (new + old) / 2) * (new - old)
        total += at.l1[j] * (abs(new) - abs(old))
    return total


@inner
def _accelerate(state: Floats, previous: Floats, values: Floats, streak: int) -> int:
    streak = streak + 1 if len(values) > 1 and values[-1] < values[-2] else 0
    momentum = streak / (streak + 3)
    for i in range(len(state)):
        state[i], previous[i] = state[i] + momentum * (state[i] - previous[i]), state[i]
    return streak


@inner
def _settled(values: Floats, goal: Floats) -> bool:
    """Whether the last sweeps gained too little. What they gained stands for what is left to gain.

    `goal` is the error that never matters, and the objective's size. A step that gains a share s of the
    objective misses by about s**2 anyway, so it is not worth finding any closer.
    """
    window, gained = max(2, len(values) // 5), -values[-1]
    if len(values) <= window:
        return False
    low = high = values[-1]
    for value in values[-1 - window :]:
        low, high = min(low, value), max(high, value)
    return not high - low > max(goal[0], gained * min(0.1, max(1e-4, gained / goal[1])))


@inner
def _shuffle(order: Indices, seed: int) -> int:
    for i in range(len(order) - 1, 0, -1):
        seed = (seed * 1664525 + 1013904223) & 0xFFFFFFFF
        j = (seed * (i + 1)) >> 32
        order[i], order[j] = order[j], order[i]
    return seed


@inner
def _dot(entries: Any, rows: Indices, span: Span, vector: Any) -> float:
    (first, first_row, length), total = span, np.float32(0.0)
    if length == len(vector):
        for i in range(length):
            total += entries[first + i] * vector[i]
    else:
        for i in range(length):
            total += entries[first + i] * vector[rows[first_row + i]]
    return float(total)


@inner
def _add(entries: Any, rows: Indices, span: Span, factor: Any, weights: Any, vector: Any) -> None:
    first, first_row, length = span
    if length == len(vector):
        for i in range(length):
            vector[i] += factor * entries[first + i] * weights[i]
    else:
        for i in range(length):
            row = rows[first_row + i]
            vector[row] += factor * entries[first + i] * weights[row]


@kernel
def _weighted_moments(
    packed: Packed,
    columns: Indices,
    edges: Indices,
    curvature: Curvature,
    totals: Floats,
    means: Floats,
    diagonal: Floats,
) -> None:
    """Each score's total weight, and each coordinate's mean and curvature about it; no intercept, no mean."""
    for k in range(len(totals)):
        weights = curvature.weights[k]
        for i in range(len(weights) if len(curvature.shift_gradient) else 0):
            totals[k] += weights[i]
        for j in range(edges[k], edges[k + 1]):
            start, first_row, length = packed.spans[columns[j]]
            dense, first, second = length == len(weights), 0.0, 0.0
            for i in range(length):
                entry = np.float64(packed.entries[start + i])
                term = entry * (weights[i] if dense else weights[packed.rows[first_row + i]])
                first += term
                second += term * entry
            means[j] = first / totals[k] if totals[k] > 0 else 0.0
            diagonal[j] = second * (1 + 1e-7) - first * means[j]  # the margin is float32's rounding


@inner
def _couple(curvature: Curvature, scores: Floats, shared: Floats) -> None:
    for i in range(len(shared)):
        shared[i] = 0.0
    for k in range(len(curvature.coupling)):
        for i in range(len(shared)):
            shared[i] += curvature.coupling[k, i] * scores[k, i]


@inner
def _threshold_step(curvature: Curvature, scores: Floats, step: Floats) -> None:
    for m in range(len(step)):
        total = curvature.threshold_gradient[m]
        for i in range(len(scores)):
            total += curvature.cross[m, i] * scores[i]
        step[m] = -total


@inner
def _hessian_product(
    curvature: Curvature, scores: Floats, k: int, shared: Floats, thresholds: Floats, out: Any
) -> float:
    """Write how the step so far has changed score k's residuals, and return their sum."""
    for i in range(len(out)):
        out[i] = curvature.weights[k, i] * scores[i]
    if len(curvature.coupling):
        for i in range(len(out)):
            out[i] -= curvature.coupling[k, i] * (shared[i] - curvature.coupling[k, i] * scores[i])
    for m, step in enumerate(thresholds):
        for i in range(len(out)):
            out[i] += curvature.cross[m, i] * step
    total = 0.0
    for i in range(len(out)):
        total += out[i]
    return total


@inner
def _quadratic_part(
    curvature: Curvature, scores: Floats, shifts: Floats, shared: Floats, thresholds: Floats
) -> float:
    """The second-order change in the loss, and the first-order change that is due to the intercepts."""
    twice = 0.0
    for k in range(len(scores)):
        for i in range(len(shared)):
            twice += curvature.weights[k, i] * scores[k, i] * scores[k, i]
    for k in range(len(curvature.coupling)):
        for i in range(len(shared)):
            twice += (
                curvature.coupling[k, i]
                * scores[k, i]
                * (curvature.coupling[k, i] * scores[k, i] - shared[i])
            )
    for step in thresholds:
        twice -= step * step
    for k in range(len(curvature.shift_gradient)):
        twice += 2 * curvature.shift_gradient[k] * shifts[k]
    return twice / 2
