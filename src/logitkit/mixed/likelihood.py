"""The likelihood of a multilevel model, in coordinates that do not depend on the data's units.

An ordinal row is two binary ones, "above the threshold below its class" and "not above the one after it",
times a factor that holds only the thresholds (see `engine.losses.ordinal`). So the parts know one loss.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.blocks import Block
from logitkit.engine.linear import reciprocal, whitening
from logitkit.engine.losses import Loss, Ordinal
from logitkit.engine.memory import require_memory
from logitkit.engine.objective import Objective
from logitkit.engine.sources import MemorySource
from logitkit.engine.threads import parallel_map
from logitkit.errors import DataError
from logitkit.mixed.layout import Arrangement, EffectLayout, RandomDesign
from logitkit.mixed.part import LogisticLoss, Mode, Part
from logitkit.progress import advance

_ROW_VECTORS = 12  # that a fit holds at once for each random column, beside its copy of X
# A row whose outcome is this near to certain gives no information, and a direction whose scaled information
# is below the second figure has only rounding.
_CERTAIN, _ROUNDING = 1e-7, 1e-12
_MOST_POINTS = 300  # NumPy's quadrature weights underflow soon after
_MOST_NODES = 10_000  # points to the power of the number of effects
_FACTORISATIONS = 4  # held at once: the last point's, a trial's, and the old and new of its inner iteration


class Iterate(NamedTuple):
    """Minus the log-likelihood. The parameters are the coefficients, then the free entries of L."""

    parameters: Floats
    value: float
    gradient: Floats
    modes: list[Mode]
    n_points: int


class Likelihood:
    """The rows, copied once: sorted by group, with the fixed and each term's random columns orthonormal.

    `plain` is the objective's minimum. Under separation it lies far along directions that the likelihood
    no longer sees: they stay at the `anchor`, and the coefficients span only the others.
    """

    def __init__(self, objective: Objective, groupings: Sequence[RandomDesign], plain: Floats) -> None:
        assert isinstance(objective.source, MemorySource)
        block, loss = objective.source.block, objective.loss
        self.n_intercepts, self.n_fixed = objective.n_intercepts, objective.size
        self.n_evaluations = 0
        source, target, sides = _binary_rows(block, loss)
        expanded = groupings if source is None else [g._replace(codes=g.codes[source]) for g in groupings]
        self.arrangement = Arrangement(expanded)
        self.groupings = [groupings[term] for term in self.arrangement.terms]
        self._require_memory(len(target))

        widths = [grouping.width for grouping in self.groupings]
        self.spans = [slice(end - width, end) for width, end in zip(widths, np.cumsum(widths), strict=True)]
        self.free = np.nonzero(block_diag(*map(np.tri, widths)))
        self.bases = [_random_basis(grouping) for grouping in self.groupings]  # new columns from the raw ones

        def build(piece: tuple[Indices, EffectLayout]) -> Part:
            rows, layout = piece
            own = block.rows(rows if source is None else source[rows])
            fixed = np.empty((self.n_fixed, len(rows)))
            side = 0 if sides is None else sides[rows]
            fixed[: self.n_intercepts] = loss.intercept_sign * (np.arange(self.n_intercepts)[:, None] == side)
            np.subtract(own.design.to_dense().T, objective.center[:, None], out=fixed[self.n_intercepts :])
            random = self._random_columns(rows if source is None else source[rows])
            return Part(layout, fixed, random, target[rows].astype(np.float64), own.weights, own.offset)

        self.parts = parallel_map(build, list(self.arrangement.parts()))
        self._choose_basis(plain)
        # The widths of an ordinal model's inner classes are linear in the coefficients.
        self._widths = np.diff(self.to_theta[: self.n_intercepts], axis=0)
        self._anchored_widths = np.diff(self.anchor[: self.n_intercepts])
        self._inner = objective.class_weights[1:-1]

    def _choose_basis(self, plain: Floats) -> None:
        """Make the columns orthonormal under the rows' curvatures at `plain`, which no outlier upsets."""

        def curvature_of(part: Part) -> tuple[Floats, float, np.ndarray]:
            loss = LogisticLoss(part.fixed_scores(plain), part.target, None)
            informs = np.abs(loss.residuals) + loss.curvature > _CERTAIN
            curvature = loss.curvature * (informs if part.weights is None else informs * part.weights)
            return np.dot(part.fixed * curvature, part.fixed.T), curvature.sum(), informs

        grams, totals, informs = zip(*parallel_map(curvature_of, self.parts), strict=True)
        gram = np.sum(grams, axis=0) / sum(totals)
        scale = np.sqrt(reciprocal(gram.diagonal()))
        lengths, axes = np.linalg.eigh(gram * scale * scale[:, None])
        kept = lengths > _ROUNDING
        basis = (axes[:, kept] / np.sqrt(lengths[kept])).T * scale
        self.n_fixed, self.to_theta, self.from_theta = len(basis), basis.T, basis @ gram
        self.anchor = np.zeros_like(plain)
        if not kept.all():
            self.anchor = plain - self.to_theta @ (self.from_theta @ plain)
            for part, own in zip(self.parts, informs, strict=True):
                part.weights = own * (1.0 if part.weights is None else part.weights)
        parallel_map(lambda part: setattr(part, "fixed", np.dot(basis, part.fixed)), self.parts)

    def _require_memory(self, n_rows: int) -> None:
        blocks = self.arrangement.blocks.astype(np.float64)
        dense = _FACTORISATIONS * float(blocks @ blocks)
        copies = 3 if blocks.any() else 1  # linked rows may all be one part, whose temporaries count too
        by_row = n_rows * (copies * self.n_fixed + _ROW_VECTORS * sum(each.width for each in self.groupings))
        advice = "Fit a sample of the groups, or use fewer columns."
        if dense > by_row:
            advice = (
                f"Beside those of the largest grouping, {blocks.max():,.0f} effects are linked by shared "
                "rows, and memory grows with the square of that. Merge rare groups, or leave out a term."
            )
        labels = " + ".join(each.label for each in self.groupings)
        require_memory(8 * (dense + by_row), f"Fitting {labels}", advice)

    def require_nodes(self, n_points: int) -> None:
        """Refuse a quadrature that cannot be done. It holds all nodes of a group's rows at once."""
        if n_points == 1:
            return
        if self.arrangement.blocks.any():
            raise DataError(
                "Quadrature integrates one group at a time, which nested and crossed groups do not allow. "
                "Leave it out: they get the Laplace approximation."
            )
        width = self.spans[-1].stop
        if n_points > (most := min(_MOST_POINTS, int(_MOST_NODES ** (1 / width)))):
            raise DataError(f"quadrature must be at most {most} for these random effects, not {n_points}.")
        largest = max(int(part.layout.sizes.max()) for part in self.parts)
        size = 8.0 * largest * n_points**width * (4 + 2 * width)
        require_memory(size, f"Quadrature over a group of {largest:,} rows", "Use fewer points.")

    def random_moments(self) -> Floats:
        """The mean products of a row's random columns."""
        sums = [np.dot(p.random, p.random.T) * (len(p.target) / p.random.shape[1]) for p in self.parts]
        return np.sum(sums, axis=0) / sum(len(part.target) for part in self.parts)

    def _random_columns(self, rows: Indices) -> Floats:
        if not any(len(each.slopes) for each in self.groupings):
            return np.ones((len(self.groupings), 1))
        raw = (np.vstack([np.ones((int(g.intercept), len(rows))), g.slopes[:, rows]]) for g in self.groupings)
        return np.concatenate([*map(np.dot, self.bases, raw)])

    def factor(self, parameters: Floats) -> Floats:
        """L: the lower Cholesky factor of the covariance of a row's effects. Its signs are free."""
        factor = np.zeros((self.spans[-1].stop,) * 2)
        factor[self.free] = parameters[self.n_fixed :]
        return factor

    def evaluate(self, parameters: Floats, near: Iterate | None, n_points: int, tolerance: float) -> Iterate:
        """The value is infinite where thresholds are out of order or the arithmetic breaks down."""
        self.n_evaluations += 1
        advance("Integrating the random effects", self.n_evaluations)
        coefficients, factor = parameters[: self.n_fixed], self.factor(parameters)
        outside = Iterate(parameters, np.inf, np.zeros_like(parameters), [], n_points)
        widths = self._anchored_widths + self._widths @ coefficients
        if (widths <= 0).any():
            return outside
        work = list(zip(self.parts, [None] * len(self.parts) if near is None else near.modes, strict=True))
        try:
            with np.errstate(all="ignore"):
                results = parallel_map(
                    lambda job: job[0].evaluate(coefficients, factor, job[1], n_points, tolerance), work
                )
        except np.linalg.LinAlgError:
            return outside
        values, by_coefficients, by_factor, modes = zip(*results, strict=True)
        shares = -np.expm1(-widths)
        value = sum(values) - self._inner @ np.log(shares)
        by_widths = self._inner * (1.0 - 1.0 / shares)
        gradient = np.concatenate(
            [sum(by_coefficients) + by_widths @ self._widths, np.sum(by_factor, axis=0)[self.free]]
        )
        return Iterate(parameters, value, gradient, list(modes), n_points) if np.isfinite(value) else outside

    def rough_hessian(self, point: Iterate) -> Floats:
        work = list(zip(self.parts, point.modes, strict=True))
        hessian = np.sum(
            parallel_map(lambda job: job[0].average_information(job[1], self.free), work), axis=0
        )
        shares = -np.expm1(-self._anchored_widths - self._widths @ point.parameters[: self.n_fixed])
        curvatures = self._inner * (1.0 - shares) / shares**2
        hessian[: self.n_fixed, : self.n_fixed] += (self._widths.T * curvatures) @ self._widths
        return hessian


def _binary_rows(block: Block, loss: Loss) -> tuple[Indices | None, np.ndarray, Indices | None]:
    """Each binary row's source row, its target and its threshold. Two classes need only the target."""
    if not isinstance(loss, Ordinal):
        return None, block.target, None
    above, below = np.flatnonzero(block.target > 0), np.flatnonzero(block.target < loss.n_classes - 1)
    source = np.concatenate([above, below])
    target = np.arange(len(source)) < len(above)
    return source, target, block.target[source].astype(np.intp) - target


def _random_basis(grouping: RandomDesign) -> Floats:
    slopes, first = grouping.slopes, int(grouping.intercept)
    usual = np.array([*map(_without_extremes, slopes)]).reshape(slopes.shape)
    center = usual.mean(axis=1) if grouping.intercept else np.zeros(len(slopes))
    centered = usual - center[:, None]
    basis = np.eye(grouping.width)
    gram = np.dot(centered, centered.T) / slopes.shape[1]
    whitened = whitening(gram) if len(gram) else gram
    if len(whitened) < len(gram):
        raise DataError(
            f"The columns of {grouping.label} are constant or repeat one another. Leave out those that do."
        )
    basis[first:, first:] = whitened
    basis[first:, :first] = -(basis[first:, first:] @ center)[:, None]
    if grouping.width > 1:
        _require_identified(grouping, np.dot(basis, np.vstack([np.ones((first, slopes.shape[1])), slopes])))
    return basis


def _without_extremes(column: Floats) -> Floats:
    """With its outer twentieths of distinct values pulled in, lest one wild value set the scale."""
    distinct = np.unique(column)
    outer = -(-len(distinct) // 20) if len(distinct) > 4 else 0
    return np.clip(column, distinct[outer], distinct[-1 - outer])


def _require_identified(grouping: RandomDesign, columns: Floats) -> None:
    """The data sees a covariance V only as z'V z for pairs of rows in a group. Those must determine it."""
    width = len(columns)
    sums: Floats = np.array([np.bincount(grouping.codes, a * b) for a in columns for b in columns])
    sums /= np.maximum(sums[:: width + 1].sum(axis=0), 1e-300)  # so that no large group hides the rest
    gram = np.dot(sums, sums.T).reshape((width,) * 4).swapaxes(1, 2)
    rows, others = np.tril_indices(width)
    on_symmetric = (gram + gram.swapaxes(2, 3))[rows, others][:, rows, others]
    if np.linalg.matrix_rank(on_symmetric, rtol=1e-12, hermitian=True) < len(rows):
        raise DataError(
            f"The variances of {grouping.label} cannot be told apart, since within each group its columns "
            "are constant or repeat one another. Give slopes only to columns that change within groups."
        )
