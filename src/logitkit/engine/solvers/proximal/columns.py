"""Proximal Newton steps without a Hessian: for many columns in memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.blocks import Block
from logitkit.engine.designs import Codes, Design, Sparse, Stacked
from logitkit.engine.kernels import coordinate
from logitkit.engine.losses import Point
from logitkit.engine.objective import Local, Objective
from logitkit.engine.solvers.proximal.steps import Step, Terms, pull

_PIECE_ENTRIES = 2**20
_MOST_SWEEPS = 1000
_MOST_DAMPING = 0.25
_NO_ROWS = np.empty(0, np.uint32)


class ColumnModel:
    """The step is found on a float32 copy of the columns. The loss and its gradient stay in float64."""

    def __init__(self, objective: Objective, design: Design) -> None:
        self._objective = objective
        self._packed, offsets, self._scales = _pack(design, objective.intercept)
        self._offsets = objective.center - offsets  # a packed column less the objective's centred one
        self._least_rows = int(_PIECE_ENTRIES / (design.row_size + 8 * objective.loss.n_scores))
        self._points: list[Point] = []  # block by block, where the loss was last evaluated
        self._damping = _MOST_DAMPING
        self.margin = 0.15 if len(self._packed.entries) > 2**16 else 1e-3

    def evaluate(self, theta: Floats) -> Local:
        objective = self._objective
        intercepts, slopes = objective.to_raw(theta)

        def sums(block: Block) -> tuple[float, Floats, Floats, list[Point]]:
            point = objective.loss.evaluate(block.scores(slopes), intercepts, block.target, block.weights)
            return (
                point.value,
                point.intercept_gradient(),
                block.design.multiply_transposed(point.residuals),
                [point],
            )

        objective.passes += 1
        value, by_intercept, by_slope, self._points = objective.source.sum(sums, self._least_rows)
        gradient = objective.join(
            by_intercept, by_slope - objective.by_score(by_intercept) * objective.center
        )
        return Local(theta, value / objective.total_weight, gradient / objective.total_weight)

    def improve(self, here: Local, far: bool) -> bool:
        return False

    def minimum(self, here: Local, terms: Terms, tolerance: float, value: float) -> Step:
        objective, m = self._objective, self._objective.n_intercepts
        n_scores, width = objective.slope_shape
        working = _working_set(here, terms, m)
        classes, columns = np.divmod(working - m, width)
        scales, offsets = self._scales[columns], self._offsets[columns]
        curvature, whitener = self._curvature(here)
        gradient = here.gradient[working] + (offsets * curvature.shift_gradient[classes] if m else 0.0)
        at = coordinate.Coordinates(
            here.theta[working] * scales,
            gradient / scales,
            terms.l1[working] / scales,
            terms.l2[working] / scales**2,
            terms.signs[working],
        )
        edges, goal = classes.searchsorted(np.arange(n_scores + 1)), np.array([tolerance / 2, value])
        point, shifts, thresholds, gap, reach = coordinate.descend_columns(
            self._packed, columns, edges, at, curvature, goal, _MOST_SWEEPS
        )
        target = here.theta.copy()
        target[working] = point / scales
        if m:
            shifts += np.bincount(classes, (point - at.start) / scales * offsets, n_scores)
            target[:m] += objective.loss.intercept_sign * shifts + thresholds @ whitener
        # No row's curvature changes by more than its scores do, which bounds the error of Newton's step.
        doubt = max(reach**2, self._damping, 0.01)
        self._damping = min(1e-6 + 3 * abs(gap / value) ** 0.5, _MOST_DAMPING)
        return Step(target, gap, reach < 0.3, doubt)

    def _curvature(self, here: Local) -> tuple[coordinate.Curvature, Floats]:
        """Also the matrix that turns the kernel's step in the thresholds into theirs."""
        objective, m, points = self._objective, self._objective.n_intercepts, self._points
        total = objective.total_weight
        # A row on the wrong side has little curvature, and its step alone would force a short one on all.
        weights = (
            np.hstack([np.maximum(p.curvature(), self._damping * np.abs(p.residuals)) for p in points])
            / total
        )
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


def _working_set(here: Local, terms: Terms, n_intercepts: int) -> Indices:
    """The slopes that are not zero, and as many again of those that are pulled hardest off it."""
    force = pull(here.gradient, terms.signs)
    chosen = (here.theta != 0) | (force > terms.l1 * 0.97)
    chosen[:n_intercepts] = False
    entering = np.flatnonzero(chosen & (here.theta == 0) & (terms.l1 > 0))
    spare = len(entering) - max(np.count_nonzero(here.theta), 100)
    if spare > 0:
        chosen[entering[np.argpartition(force[entering] / terms.l1[entering], spare)[:spare]]] = False
    return np.flatnonzero(chosen)


def _pack(design: Design, intercept: bool) -> tuple[coordinate.Packed, Floats, Floats]:
    """The packed columns, with the offset that was taken from each and the scale that it was divided by."""
    n_rows, width = design.shape
    values = np.empty(round(n_rows * design.row_size), np.float32)
    starts, row_starts = np.zeros((2, width + 1), np.int64)
    found, all_rows, done = np.empty((2, width)), [_NO_ROWS], 0
    for piece, own_starts, rows in _pieces(design):
        end = done + len(own_starts) - 1
        found[:, done:end] = coordinate.pack(
            piece, own_starts, n_rows if intercept else -1, values[starts[done] :]
        )
        starts[done : end + 1] = starts[done] + own_starts
        row_starts[done : end + 1] = row_starts[done] + own_starts * (rows is not _NO_ROWS)
        all_rows.append(rows)
        done = end
    rows = np.concatenate(all_rows, dtype=np.uint32, casting="unsafe")
    spans = np.column_stack([starts[:-1], row_starts[:-1], np.diff(starts)]).astype(np.uint64)
    return coordinate.Packed(values, rows, spans), found[0], found[1]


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
            piece = design.values[:, first : first + step].ravel(order="F")
            yield piece.astype(np.float64, copy=False), np.arange(0, len(piece) + 1, n_rows), _NO_ROWS
