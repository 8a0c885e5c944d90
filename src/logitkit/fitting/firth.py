"""Firth's penalised likelihood, for binary and multinomial models: the log-likelihood plus log det(I) / 2."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block, join
from logitkit.engine.hessians import block_hessian
from logitkit.engine.memory import require_memory
from logitkit.engine.objective import Local, Objective
from logitkit.engine.solvers.newton import newton
from logitkit.engine.solvers.result import Solution, Status, Stop
from logitkit.engine.threads import parallel_map
from logitkit.fitting.separation_by_column import class_shares

_MOST_PAIR_ENTRIES = 2**25
_BATCH_ENTRIES = 2**19


class FirthObjective(Objective):
    """The penalised form of `plain`, on a dense copy of its rows. `unit` is the weight of one observation."""

    def __init__(self, plain: Objective, unit: float = 1.0) -> None:
        source, loss = plain.source, plain.loss
        require_memory(
            8 * source.n_rows * (5 * source.n_columns + 6 * loss.n_classes**2),
            f"Firth's method on {source.n_rows:,} rows and {source.n_columns:,} columns",
            "Use penalty='cv' instead.",
        )
        vars(self).update(vars(plain), total_weight=plain.total_weight / unit)
        rows = join(plain.sum(lambda block: ([block],))[0])
        self.rows = rows = rows._replace(weights=rows.row_weights() / unit)
        self._counts = rows.weights * class_shares(rows, loss.n_classes)
        self._columns = np.vstack([np.ones(rows.n_rows), rows.design.to_dense().T])
        self._products = _Products(self._columns, rows.weights)
        # Where each class's intercept and slopes lie in `theta`.
        self._places = np.column_stack(self.split(np.arange(self.size)))

    def surface(self, thetas: Floats) -> tuple[Floats, Floats]:
        """The summed penalised loss and its gradient at each of several points."""
        count = -(-len(thetas) * self.rows.n_rows * self.loss.n_scores**2 // _BATCH_ENTRIES)
        parts = parallel_map(self._evaluate, np.array_split(thetas, min(count, len(thetas))))
        values, gradients, _ = zip(*parts, strict=True)
        return np.concatenate(values), np.concatenate(gradients)

    def second_order(self, theta: Floats) -> Local:
        """The Hessian is the plain loss's with the pseudo-observations added, which bounds the true one."""
        (value,), (gradient,), (leverage,) = self._evaluate(theta[None])
        rows = self.rows._replace(weights=self.rows.weights + self._per_class(leverage) * self.loss.n_classes)
        hessian = block_hessian(rows.design, self.point_function(theta)(rows), self.n_intercepts)
        total = self.total_weight
        return Local(theta, value / total, gradient / total, hessian / total)

    def pseudo_observations(self, theta: Floats) -> list[Block]:
        """For each class, the fractions of an observation that the penalty amounts to adding to each row."""
        weights = self._per_class(self._evaluate(theta[None])[2][0])
        return [
            Block(self.rows.design, np.full(len(weights), code), weights, self.rows.offset)
            for code in range(self.loss.n_classes)
        ]

    def _per_class(self, leverage: Floats) -> Floats:
        return leverage / (2 * self.loss.n_scores)

    def _evaluate(self, thetas: Floats) -> tuple[Floats, Floats, Floats]:
        """Values (m,), gradients (m, d) and leverages (m, n). Axes are class, class, point, row."""
        (k, width), m, n = self._places.shape, len(thetas), self.rows.n_rows
        scores = thetas[:, self._places].swapaxes(0, 1).reshape(k * m, width) @ self._columns
        if self.rows.offset is not None:
            scores += self.rows.offset
        logs = self.loss.log_probabilities(scores.reshape(k, m * n), np.zeros(k)).reshape(k + 1, m, n)
        chances = np.exp(logs[1:])
        variances = (np.eye(k)[:, :, None, None] - chances) * chances[:, None]

        rank = self._products.rank
        blocks = self._products.grams(variances.reshape(-1, n)).reshape(k, k, m, rank, rank)
        information = blocks.transpose(2, 0, 3, 1, 4).reshape(m, k * rank, k * rank)
        sign, log_determinant = np.linalg.slogdet(information)
        information[sign <= 0] = np.eye(k * rank)
        inverse = np.linalg.inv(information).reshape(m, k, rank, k, rank).transpose(1, 3, 0, 2, 4)
        spreads = self._products.forms(inverse.reshape(-1, rank, rank)).reshape(k, k, m, n)

        # The derivative of log det(I) by each score.
        tilt = np.einsum("kkmn->kmn", spreads) - 2 * np.einsum("klmn,lmn->kmn", spreads, chances)
        residuals = chances * self.rows.weights - self._counts[1:, None]
        residuals -= np.einsum("klmn,lmn->kmn", variances, tilt) / 2
        gradients = np.empty_like(thetas)
        gradients[:, self._places] = (
            (residuals.reshape(-1, n) @ self._columns.T).reshape(k, m, -1).swapaxes(0, 1)
        )
        values = -np.matvec(logs, self._counts).sum(axis=0) - log_determinant / 2
        values[sign <= 0] = np.inf
        return values, gradients, np.einsum("klmn,klmn->mn", variances, spreads)


class _Products:
    """X'DX for many diagonals D, and each row's x'Ax for many matrices A.

    X is made orthonormal, weights included. That only adds a constant to log det(I), and spares it the
    columns' units and correlations.
    """

    def __init__(self, columns: Floats, weights: Floats) -> None:
        weighted = columns * np.sqrt(weights)
        gram = weighted @ weighted.T
        scale = np.where(gram.diagonal() > 0, gram.diagonal(), np.inf) ** -0.5
        lengths, axes = np.linalg.eigh(gram * scale * scale[:, None])
        kept = lengths > 1e-14 * lengths[-1]  # a resample may lack a level
        self._basis = (axes[:, kept] / np.sqrt(lengths[kept])).T * scale @ weighted
        self.rank = len(self._basis)
        self._upper = np.triu_indices(self.rank)

    def grams(self, diagonals: Floats) -> Floats:
        if not self._by_pairs(len(diagonals)):
            return np.array([(self._basis * diagonal) @ self._basis.T for diagonal in diagonals])
        grams, (i, j) = np.empty((len(diagonals), self.rank, self.rank)), self._upper
        grams[:, i, j] = grams[:, j, i] = diagonals @ self._pairs.T
        return grams

    def forms(self, matrices: Floats) -> Floats:
        if not self._by_pairs(len(matrices)):
            return np.array([np.einsum("jn,jn->n", matrix @ self._basis, self._basis) for matrix in matrices])
        i, j = self._upper
        return (matrices[:, i, j] + matrices[:, j, i] * (i != j)) @ self._pairs

    def _by_pairs(self, count: int) -> bool:
        """With the product of each pair of columns at hand, a whole batch is one matrix product."""
        return count > 3 and len(self._upper[0]) * self._basis.shape[1] <= _MOST_PAIR_ENTRIES

    @cached_property
    def _pairs(self) -> Floats:
        return np.concatenate([self._basis[i] * self._basis[i:] for i in range(self.rank)])


def solve_firth(objective: FirthObjective, start: Floats, free: np.ndarray | None = None) -> Solution:
    """Minimise over the `free` entries of `theta`, with the whole model's penalty."""
    with np.errstate(all="ignore"):
        solution = newton(objective, start, Stop(exact=True), free)
    # A bound for a Hessian closes the gap by a steady factor, which Newton takes for a sign of separation.
    return replace(solution, status=Status.CONVERGED) if solution.status is Status.UNBOUNDED else solution
