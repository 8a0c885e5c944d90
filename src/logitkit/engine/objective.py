"""The function that every solver minimises: mean loss plus penalty."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats, to_host
from logitkit.engine.centering import can_wait, centered, compacted, is_negligible
from logitkit.engine.designs import Sparse
from logitkit.engine.hessians import block_hessian
from logitkit.engine.losses import Loss, Point
from logitkit.engine.memory import require_memory
from logitkit.engine.penalty import Penalty
from logitkit.engine.sources import Block, MemorySource, Source, Sums
from logitkit.errors import DataError

# Data this small is centred once, in a copy.
_SMALL_ENTRIES = 2**19


class Local(NamedTuple):
    """The smooth part of the objective (all but L1) at `theta`."""

    theta: Floats
    value: float
    gradient: Floats
    hessian: Any = None


class Objective:
    """Works on a flat vector `theta`: the intercepts (if any), then each class's slopes.

    The intercepts in `theta` belong to the columns less `center`. `to_raw` undoes that.
    """

    # Whether the Hessian is a sum of single rows' curvatures. Samples, screening and preconditioners rely on
    # that; without it a solver asks only for `first_order`, `second_order` and `variant(penalty=...)`.
    by_rows = True

    def __init__(
        self,
        source: Source,
        loss: Loss,
        penalty: Penalty | None = None,
        intercept: bool = True,
        center: Floats | None = None,
    ) -> None:
        self.source, self.loss, self.intercept = source, loss, intercept
        self.penalty = penalty or Penalty()
        self.n_intercepts = loss.n_intercepts if intercept else 0
        self.slope_shape = (loss.n_scores, source.n_columns)
        self.size = self.n_intercepts + loss.n_scores * source.n_columns
        self.class_weights = source.class_weights(loss.n_classes)
        self.total_weight = sum(self.class_weights.tolist())
        self.passes = 0
        self.ridge = np.zeros(self.size)
        self.split(self.ridge)[1][...] = self.penalty.l2

        small = isinstance(source, MemorySource) and source.n_rows * source.layout.row_size <= _SMALL_ENTRIES
        if center is None and intercept:
            center = source.preview.design.center()
            if center is not None and not (small or self.wide) and is_negligible(source, center):
                center = None
        self.center = np.zeros(source.n_columns) if center is None else center
        # `_rows` less `_pending` are the centred rows.
        self._rows, self._pending = source, None
        if small:
            self._rows = source.transformed(lambda block: compacted(centered(block, center)))
        elif self.center.any():
            self._pending = center

    def variant(self, source: Source | None = None, penalty: Penalty | None = None) -> "Objective":
        """The objective of other rows or another penalty, in which `theta` means the same."""
        center = self.center if self.intercept else None
        return Objective(source or self.source, self.loss, penalty or self.penalty, self.intercept, center)

    def split(self, theta: Floats) -> tuple[Floats, Floats]:
        """Views of the intercepts (zeros if there are none) and the (K, p) slopes."""
        m = self.n_intercepts
        return theta[:m] if m else np.zeros(self.loss.n_intercepts), theta[m:].reshape(self.slope_shape)

    def join(self, intercepts: Floats, slopes: Floats) -> Floats:
        return np.concatenate([intercepts[: self.n_intercepts], slopes.ravel()])

    def to_raw(self, theta: Floats) -> tuple[Floats, Floats]:
        """The intercepts and slopes for the columns as given."""
        intercepts, slopes = self.split(theta)
        return intercepts - self.loss.intercept_sign * (slopes @ self.center), slopes

    def from_raw(self, intercepts: Floats, slopes: Floats) -> Floats:
        return self.join(intercepts + self.loss.intercept_sign * (slopes @ self.center), slopes)

    def raw_covariance(self, covariance: Floats) -> Floats:
        """Turn a covariance of `theta` into that of the raw intercepts and slopes."""
        m, raw = self.n_intercepts, covariance.copy()
        if m:
            for side in (raw, raw.T):
                shifts = side[:, m:].reshape(len(raw), *self.slope_shape) @ self.center
                side[:, :m] -= self.loss.intercept_sign * shifts
        return raw

    def null_point(self) -> Floats:
        """Zero slopes and, but for any offset, the best intercepts."""
        if not self.intercept:
            return np.zeros(self.size)
        # An absent class has no finite intercept; start it far away.
        intercepts = self.loss.null_intercepts(self.class_weights + 1e-18 * self.total_weight)
        if (offset := self.source.preview.offset) is not None:
            intercepts -= self.loss.intercept_sign * np.median(to_host(offset))
        return self.join(intercepts, np.zeros(self.slope_shape))

    def balanced(self, vector: Floats) -> Floats:
        """Remove, in place, the part common to all classes, to which a symmetric softmax is blind."""
        if self.loss.symmetric:
            for part in self.split(vector):
                part -= part.sum(axis=0) / len(part)
        return vector

    def sum(self, function: Callable[[Block], Sums], min_rows: int = 1) -> Sums:
        """One pass over the centred blocks, which are the ones that `theta` applies to."""
        self.passes += 1
        center = self._pending
        return self._rows.sum(lambda block: function(centered(block, center)), min_rows, self.loss.n_scores)

    def centered(self, block: Block) -> Block:
        return centered(block, self.center if self.center.any() else None)

    def extent(self) -> Floats:
        """One pass: the largest distance of each column from its centre."""
        center = self._pending
        return self._rows.reduce(lambda block: centered(block, center).design.extent(), np.maximum)

    def point_function(self, theta: Floats, damping: float = 0.0) -> Callable[[Block], Point]:
        """The loss at `theta` as a function of a centred block. It can be sent to a cluster."""
        return _point_function(self.loss, *self.split(theta), damping)

    def first_order(self, theta: Floats) -> Local:
        """The value and the gradient, in one pass."""
        return self.with_points(theta, self.min_rows, keep=False)[0]

    def with_points(self, theta: Floats, min_rows: int, keep: bool = True) -> tuple[Local, list[Point]]:
        """The same, and the loss on each block."""
        intercepts, slopes = self.split(theta)
        if isinstance(self._rows.layout, Sparse):
            slopes = np.asfortranarray(slopes)  # as sparse rows read them, once and not for each block
        if self._centers_later:
            intercepts = self.to_raw(theta)[0]
        point_at = _point_function(self.loss, intercepts, slopes)

        def sums(block: Block) -> tuple[float, Floats, Floats, list[Point]]:
            block = Block(block.design.for_products(), *block[1:])
            point = point_at(block)
            return *_gradient_sums(block, point), [point] * keep

        if self._centers_later:
            self.passes += 1
            value, by_intercept, by_slope, points = self._rows.sum(sums, min_rows, self.loss.n_scores)
            by_slope -= self.by_score(by_intercept) * self.center
        else:
            value, by_intercept, by_slope, points = self.sum(sums, min_rows)
        return self._local(theta, value, by_intercept, by_slope), points

    def second_order(self, theta: Floats, damping: float = 0.0) -> Local:
        """The value, the gradient and the Hessian, in one pass. `Point.damp` explains `damping`."""
        self.require_hessian()
        point_at, m = self.point_function(theta, damping), self.n_intercepts

        def sums(block: Block) -> tuple[float, Floats, Floats, Floats]:
            point = point_at(block)
            return *_gradient_sums(block, point), block_hessian(block.design, point, m)

        # Each block's Hessian must be worth adding up.
        entries = self.loss.n_scores * self._rows.layout.row_size + 1 if self.size > 200 else self.size + 1
        min_rows = max(min(2 * self.size, 2048), int(8 * (self.size / entries) ** 2))
        self.passes += 1
        center = self._pending
        return self._local(theta, *self._rows.sum(lambda block: sums(centered(block, center)), min_rows))

    @property
    def min_rows(self) -> int:
        """With many classes a block's sums are large, so it should have enough rows to be worth adding up."""
        return min(16 * self.loss.n_scores, 256)

    @property
    def wide(self) -> bool:
        """Whether a p x p matrix would dwarf the data."""
        return self.source.n_columns > max(2 * self.source.n_rows, 200)

    @property
    def hessian_bytes(self) -> int:
        """The memory for a Hessian, its parts while they are summed, and its factor."""
        return 5 * 8 * self.size**2

    def require_hessian(self) -> None:
        require_memory(
            self.hessian_bytes,
            f"The Hessian of {self.size:,} coefficients",
            "Use a penalty, which needs none, or fewer columns or levels.",
        )

    def by_score(self, by_intercept: Floats) -> Floats:
        """From derivatives by the intercepts, the (K, 1) derivatives by a shift of each score."""
        totals = by_intercept.reshape(self.loss.n_scores, -1).sum(axis=1, keepdims=True)
        return self.loss.intercept_sign * totals

    @cached_property
    def _centers_later(self) -> bool:
        return self._pending is not None and can_wait(self.source, self._pending)

    def _local(
        self, theta: Floats, value: float, by_intercept: Floats, by_slope: Floats, hessian: Any = None
    ) -> Local:
        pull = self.ridge * theta
        gradient = self.join(by_intercept, by_slope)
        gradient /= self.total_weight
        gradient += pull
        if hessian is not None:
            hessian /= self.total_weight
            hessian.ravel()[:: self.size + 1] += self.ridge
        return Local(theta, value / self.total_weight + float(pull @ theta) / 2, gradient, hessian)


def require_finite(local: Local) -> Local:
    """NaN or infinity anywhere in X reaches the gradient, so the first pass doubles as the input check."""
    if not np.isfinite(local.value + local.gradient.sum()):
        raise DataError(
            "Input X contains NaN or infinity (or values too large to add up). Drop or impute those rows, "
            "or use logitkit.fit, which handles missing values."
        )
    if local.hessian is not None:
        squares = local.hessian.diagonal()
        underflow = not squares.all() and any(0 < abs(pull) < 1e-150 for pull in local.gradient[squares == 0])
        if underflow or not np.isfinite(squares.sum()):
            raise DataError(
                "A column's values are too large or too small to square (beyond 1e±150). Change its unit."
            )
    return local


def _point_function(
    loss: Loss, intercepts: Floats, slopes: Floats, damping: float = 0.0
) -> Callable[[Block], Point]:
    def point_at(block: Block) -> Point:
        point = loss.evaluate(block.scores(slopes), intercepts, block.target, block.weights)
        if damping:
            point.damp(damping)
        return point

    return point_at


def _gradient_sums(block: Block, point: Point) -> tuple[float, Floats, Floats]:
    return point.value, point.intercept_gradient(), block.design.multiply_transposed(point.residuals)
