"""Firth's penalised likelihood, for binary and multinomial models: the log-likelihood plus log det(I) / 2."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from math import ceil

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block, join
from logitkit.engine.hessians import block_hessian
from logitkit.engine.linear import whitening
from logitkit.engine.losses import log_sigmoid
from logitkit.engine.memory import require_memory
from logitkit.engine.objective import Local, Objective
from logitkit.engine.solvers.damping import Damping
from logitkit.engine.solvers.newton import newton
from logitkit.engine.solvers.result import Solution, Status, Stop
from logitkit.engine.threads import own_threads, parallel_map
from logitkit.fitting.differences import true_hessian
from logitkit.fitting.reduced import slope_places
from logitkit.fitting.separation.columns import class_shares

_CHEAP_STEPS = 15
_MOST_PAIR_ENTRIES = 2**25
_BATCH_ENTRIES = 2**19


class FirthObjective(Objective):
    """The penalised form of `plain`, on a dense copy of its rows. `unit` is the weight of one observation."""

    exact_hessian = False  # it costs many gradients
    _lowest = np.inf

    def __init__(self, plain: Objective, unit: float = 1.0) -> None:
        source, loss = plain.source, plain.loss
        require_memory(
            8 * source.n_rows * (5 * source.n_columns + 6 * loss.n_classes**2),
            f"Firth's method on {source.n_rows:,} rows and {source.n_columns:,} columns",
            "Use penalty='cv' instead.",
        )
        # `theta` means the same in both, so the layout and the centre are the plain objective's.
        vars(self).update(vars(plain), total_weight=plain.total_weight / unit)
        rows = join(plain.sum(lambda block: ([block],))[0])
        self.block, self._weights = rows, rows.row_weights() / unit
        ones = np.ones((int(plain.intercept), rows.n_rows))
        self._columns = np.vstack([ones, rows.design.to_dense().T])
        counts = self._weights * class_shares(rows, loss.n_classes)[1:]
        self._totals = counts @ self._columns.T
        self._offset_total = 0.0 if rows.offset is None else counts.sum(axis=0) @ rows.offset
        self._products = _Products(self._columns, self._weights)
        # Where each class's intercept and slopes lie in `theta`.
        intercepts = np.arange(plain.n_intercepts).reshape(loss.n_scores, len(ones))
        self._places = np.hstack([intercepts, slope_places(plain)])

    def surface(self, thetas: Floats) -> tuple[Floats, Floats]:
        """The summed penalised loss and its gradient at each of several points."""
        shares = len(thetas) * self.block.n_rows * self.loss.n_scores**2 / _BATCH_ENTRIES
        count = 1 if shares < 0.1 else 2 * ceil(shares / 2)  # two threads finish together
        batches = np.array_split(thetas, min(count, len(thetas)))
        values, gradients = zip(*parallel_map(lambda batch: self._evaluate(batch)[:2], batches), strict=True)
        return np.concatenate(values), np.concatenate(gradients)

    def second_order(self, theta: Floats, damping: float = 0.0) -> Local:
        """The plain loss's Hessian with the pseudo-observations added bounds the true one, and is cheap."""
        (value,), (gradient,), *factors = self._evaluate(theta[None])
        design, added = self.block.design, self._added(*factors) * self.loss.n_classes
        point = self.point_function(theta, damping)(self.block._replace(weights=self._weights + added))
        hessian = block_hessian(design, point, self.n_intercepts)
        if damping:  # pseudo-observations are of every class, so some lie on the wrong side of any score
            even = self.point_function(0 * theta)(Block(design, self.block.target, damping * added))
            hessian += block_hessian(design, even, self.n_intercepts)
        if self.exact_hessian and value - self._lowest < 1e-12 * abs(value):  # else the step is rejected
            self._lowest, hessian = value, true_hessian(self.surface, theta, gradient, hessian)
        total = self.total_weight
        return Local(theta, value / total, gradient / total, hessian / total)

    def pseudo_observations(self, theta: Floats) -> list[Block]:
        """For each class, the fractions of an observation that the penalty amounts to adding to each row."""
        weights = self._added(*self._evaluate(theta[None])[2:])
        return [
            Block(self.block.design, np.full(len(weights), code), weights, self.block.offset)
            for code in range(self.loss.n_classes)
        ]

    def _added(self, variances: Floats, spreads: Floats) -> Floats:
        """With two classes, half of each row's leverage."""
        return np.einsum("klmn,klmn->n", variances, spreads).clip(0) / (2 * self.loss.n_scores)

    def _evaluate(self, thetas: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """Values (m,), gradients (m, d), and the two factors of the leverages, each (K, K, m, n)."""
        (k, width), m, n, rank = self._places.shape, len(thetas), self.block.n_rows, self._products.rank
        coefficients = thetas[:, self._places].swapaxes(0, 1)
        scores = (coefficients.reshape(k * m, width) @ self._columns).reshape(k, m, n)
        if self.block.offset is not None:
            scores += self.block.offset
        log_reference = self._log_reference(scores)
        values = -log_reference @ self._weights - np.einsum("kmj,kj->m", coefficients, self._totals)
        # From here on the reference class is left out.
        chances = np.exp(np.add(scores, log_reference, out=scores), out=scores)
        variances = np.eye(k)[:, :, None, None] - chances
        variances *= chances[:, None]

        blocks = self._products.grams(variances.reshape(-1, n)).reshape(k, k, m, rank, rank)
        information = blocks.transpose(2, 0, 3, 1, 4).reshape(m, k * rank, k * rank)
        inverses, half_log_determinants = zip(*map(_inverse, information), strict=True)
        by_class = np.array(inverses).reshape(m, k, rank, k, rank).transpose(1, 3, 0, 2, 4)
        spreads = self._products.forms(by_class.reshape(-1, rank, rank)).reshape(k, k, m, n)

        # `variances` times this is the derivative of log det(I) / 2 by the scores, negated.
        tilt = np.einsum("klmn,lmn->kmn", spreads, chances)
        tilt -= 0.5 * np.einsum("kkmn->kmn", spreads)
        expected = np.einsum("klmn,lmn->kmn", variances, tilt)
        expected += chances * self._weights
        sums = (expected.reshape(-1, n) @ self._columns.T).reshape(k, m, width) - self._totals[:, None]
        gradients = np.empty_like(thetas)
        gradients[:, self._places] = sums.swapaxes(0, 1)
        return values - self._offset_total - half_log_determinants, gradients, variances, spreads

    def _log_reference(self, scores: Floats) -> Floats:
        """The first class's log-probability. Another's is this plus its score."""
        if len(scores) == 1:
            return log_sigmoid(-scores[0])
        flat = scores.reshape(len(scores), -1)
        return self.loss.log_probabilities(flat, np.zeros(len(scores)))[0].reshape(scores.shape[1:])


def _inverse(information: Floats) -> tuple[Floats, float]:
    """The inverse and half the log of the determinant, which is -inf at a wild trial point."""
    factor, failed = dpotrf(information, lower=True)
    if failed:
        return factor, -np.inf
    root = dtrtri(factor, lower=True)[0]
    return root.T @ root, np.log(factor.diagonal()).sum()


class _Products:
    """X'DX for many diagonals D, and each row's x'Ax for many matrices A.

    X is made orthonormal, weights included. That only adds a constant to log det(I), and spares it the
    columns' units and correlations.
    """

    def __init__(self, columns: Floats, weights: Floats) -> None:
        weighted = columns * np.sqrt(weights)
        self._basis = whitening(weighted @ weighted.T) @ weighted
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
    with np.errstate(all="ignore"), own_threads():
        found = newton(objective, start, Stop(exact=True, max_iterations=_CHEAP_STEPS), free)
        if found.status not in (Status.CONVERGED, Status.UNBOUNDED):
            # Under complete separation the bound is far too high in some directions.
            objective = copy(objective)
            objective.exact_hessian = True
            final = newton(objective, found.theta, Stop(exact=True), free, Damping())
            found = replace(final, iterations=found.iterations + final.iterations)
    # An inexact Hessian closes the gap by a steady factor, which Newton takes for a sign of separation.
    return replace(found, status=Status.CONVERGED) if found.status is Status.UNBOUNDED else found
