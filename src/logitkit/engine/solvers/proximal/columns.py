"""Proximal Newton steps without a Hessian: for many columns in memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.costs import Costs
from logitkit.engine.designs import Codes, Design, Sparse, Stacked
from logitkit.engine.kernels import coordinate
from logitkit.engine.losses import Point
from logitkit.engine.objective import Local, Objective
from logitkit.engine.solvers.damping import Damping
from logitkit.engine.solvers.proximal.steps import FlatPenalty, Step, pull, shift_classes

_PIECE_ENTRIES = 2**20
_SLOW, _MOST_SWEEPS = 100, 1000


class ColumnModel:
    """The step is found on a float32 copy of the columns. The loss and its gradient stay in float64."""

    def __init__(self, objective: Objective, design: Design) -> None:
        self._objective = objective
        self._packed, offsets, self._scales = _pack(design, objective.intercept)
        self._offsets = objective.center - offsets  # a packed column less the objective's centred one
        self._least_rows = int(_PIECE_ENTRIES / (design.row_size + 8 * objective.loss.n_scores))
        self._points: list[Point] = []  # block by block, where the loss was last evaluated
        self._damping, self._sweeps = Damping(), 0
        self.step_cost = 0.0  # of the last one
        # Where closeness costs next to nothing, the coefficients are settled too.
        self.margin = 0.07 if len(self._packed.entries) > 2**16 else 1e-3

    def evaluate(self, theta: Floats) -> Local:
        here, self._points = self._objective.with_points(theta, self._least_rows)
        return here

    def improve(self, here: Local, far: bool) -> bool:
        return False

    def minimum(self, here: Local, penalty: FlatPenalty, tolerance: float, value: float) -> Step:
        objective, m = self._objective, self._objective.n_intercepts
        n_scores, width = objective.slope_shape
        working = _working_set(here, penalty, m)
        classes, columns = np.divmod(working - m, width)
        scales, offsets = self._scales[columns], self._offsets[columns]
        curvature, whitener = self._curvature(here)
        gradient = here.gradient[working] + (offsets * curvature.shift_gradient[classes] if m else 0.0)
        at = coordinate.Coordinates(
            here.theta[working] * scales,
            gradient / scales,
            penalty.l1[working] / scales,
            penalty.l2[working] / scales**2,
            penalty.signs[working],
        )
        edges, goal = classes.searchsorted(np.arange(n_scores + 1)), np.array([tolerance / 2, value])
        # Descent gathers speed, so where it has been slow its first sweeps say little of what is left.
        least = self._sweeps // 2 if self._sweeps > _SLOW else 0
        point, shifts, thresholds, gap, reach, self._sweeps = coordinate.descend_columns(
            self._packed, columns, edges, at, curvature, goal, least, _MOST_SWEEPS
        )
        entries = int(self._packed.spans[columns, 2].sum())
        needed = self._sweeps if self._sweeps < _MOST_SWEEPS else np.inf
        self.step_cost = needed * Costs.sweep(entries, curvature.weights.size)
        target = here.theta.copy()
        target[working] = point / scales
        if m:
            shifts += np.bincount(classes, (point - at.start) / scales * offsets, n_scores)
            target[:m] += objective.loss.intercept_sign * shifts + thresholds @ whitener
        if objective.loss.symmetric:
            before = penalty.value(target)
            shift_classes(objective, penalty, target)
            gap += before - penalty.value(target)
        # No row's curvature changes by more than its scores do, which bounds the error of Newton's step.
        doubt = max(reach**2, self._damping.level, 0.01)
        self._damping.update(gap, value)
        return Step(target, gap, reach < 0.3, doubt)

    def _curvature(self, here: Local) -> tuple[coordinate.Curvature, Floats]:
        """Also the matrix that turns the kernel's step in the thresholds into theirs."""
        objective, m, points = self._objective, self._objective.n_intercepts, self._points
        total = objective.total_weight
        for point in points:
            point.damp(self._damping.level + 1e-6)
        weights = np.hstack([point.curvature() for point in points])
        weights /= total
        coupling = cross = np.empty((0, 0))
        whitener = np.empty((0, m))
        if len(weights) > 1:
            coupling = np.concatenate([point.coupling() for point in points], axis=1) / np.sqrt(total)
            np.maximum(weights, 1e-9 * coupling**2, out=weights)  # 1 - p has lost its digits by then
        elif m > 1:
            whitener = np.linalg.inv(np.linalg.cholesky(sum(p.intercept_hessian() for p in points) / total))
            cross = whitener @ np.concatenate([p.intercept_curvature(0) for p in points], axis=1) / total
        weights[weights < 1e-25] = 0.0  # products of these would be subnormal in float32, which is slow
        by_intercept = here.gradient[:m]
        by_shift = objective.by_score(by_intercept)[:, 0] if m else by_intercept
        curvature = coordinate.Curvature(
            weights.astype(np.float32), coupling, cross, whitener @ by_intercept, by_shift
        )
        return curvature, whitener


def _working_set(here: Local, penalty: FlatPenalty, n_intercepts: int) -> Indices:
    """The slopes that are not zero, and as many again of those that are pulled hardest off it."""
    force = pull(here.gradient, penalty.signs)
    chosen = (here.theta != 0) | (force > penalty.l1 * 0.97)
    chosen[:n_intercepts] = False
    entering = np.flatnonzero(chosen & (here.theta == 0) & (penalty.l1 > 0))
    spare = len(entering) - max(int(np.count_nonzero(here.theta)), 100)
    if spare > 0:
        chosen[entering[np.argpartition(force[entering] / penalty.l1[entering], spare)[:spare]]] = False
    return np.flatnonzero(chosen)


def _pack(design: Design, intercept: bool) -> tuple[coordinate.Packed, Floats, Floats]:
    """The packed columns, with the offset that was taken from each and the scale that it was divided by."""
    n_rows = design.shape[0]
    entries = np.empty(round(n_rows * design.row_size), np.float32)
    found, spans, all_rows = [], [], []
    first = first_row = 0
    for values, starts, rows in _pieces(design):
        found.append(np.empty((2, len(starts) - 1)))
        coordinate.pack(values, starts, n_rows if intercept else -1, entries[first:], found[-1])
        spans.append(np.c_[first + starts[:-1], first_row + starts[:-1], np.diff(starts)])
        all_rows.append(rows.astype(np.int32, copy=False).view(np.uint32))
        first, first_row = first + len(values), first_row + len(rows)
    rows = all_rows[0] if len(all_rows) == 1 else np.concatenate(all_rows)
    offsets, scales = np.hstack(found)
    return coordinate.Packed(entries, rows, np.vstack(spans).astype(np.uint64)), offsets, scales


def _pieces(design: Design) -> Iterator[tuple[Any, Indices, Indices]]:
    """Runs of columns: their values end to end, where each starts, and their rows unless they are dense."""
    n_rows, width = design.shape
    if isinstance(design, Stacked):
        for part in design.parts:
            yield from _pieces(part)
    elif isinstance(design, Sparse | Codes):
        matrix = design.to_csc()
        yield matrix.data, matrix.indptr.astype(np.int64), matrix.indices
    else:
        step = max(_PIECE_ENTRIES // n_rows, 16)
        for first in range(0, width, step):
            piece = design.columns(np.arange(first, min(first + step, width))).to_dense().ravel(order="F")
            yield piece, np.arange(0, len(piece) + 1, n_rows), np.empty(0, np.int32)
