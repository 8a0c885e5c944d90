"""The precision of the standardised effects given the data, `A = M'WM + I`, by block elimination.

M holds each row's random columns times the covariance's Cholesky factor, and W the rows' curvatures. With the
leading grouping first, A = [[B, C], [C', D]], where B has a small block for each group. Only the Schur
complement `S = D - C' inv(B) C` is dense, and only within a component.
"""

from functools import cached_property

import numpy as np
from scipy.linalg.blas import dsymv
from scipy.linalg.lapack import dpotrf, dpotri

from logitkit.engine.arrays import Floats, Indices
from logitkit.mixed.layout import EffectLayout, row_products

_LARGEST_BATCHED = 16  # above this, a call of LAPACK for each block costs less than NumPy's batched routines


class Precision:
    """Solves with A, its log-determinant, and the entries of its inverse that belong to one row or group."""

    def __init__(self, layout: EffectLayout, columns: Floats, curvature: Floats) -> None:
        self._layout, self._columns = layout, columns
        n_leading = layout.n_leading
        weighted = columns * curvature
        blocks = np.empty((n_leading, n_leading, len(layout.sizes)))
        for a in range(n_leading):
            blocks[a, : a + 1] = blocks[: a + 1, a] = layout.to_groups(weighted[a] * columns[: a + 1])
            blocks[a, a] += 1.0
        self.log_determinant = _invert_small(blocks)
        self.block_inverses = blocks  # inv(B)
        if layout.n_rest:
            self._eliminate(weighted)

    def _eliminate(self, weighted: Floats) -> None:
        from logitkit.engine.kernels.mixed import subtract_outer_products

        layout = self._layout
        others, links = self._columns[layout.n_leading :], layout.row_links.ravel()
        coupling: Floats = np.array(
            [np.bincount(links, (own * others).ravel()) for own in weighted[: layout.n_leading]]
        )
        self._multipliers = _times(self.block_inverses.take(layout.link_groups, axis=2), coupling)  # inv(B) C

        self._schur = schur = np.zeros(layout.n_entries)
        schur[layout.row_starts + np.arange(layout.n_rest)] = 1.0
        for (a, b), entries in layout.row_entries.items():
            np.add.at(schur, entries, weighted[layout.n_leading + a] * others[b])
        for left, right in zip(coupling, self._multipliers, strict=True):
            subtract_outer_products(
                layout.link_starts, layout.link_effects, layout.row_starts, left, right, schur
            )
        self._batches = [
            (effects, schur[first : first + shape[0] * shape[1] ** 2].reshape(shape))
            for effects, first, shape in layout.batches
        ]
        self.log_determinant += sum(_invert_large(batch) for _, batch in self._batches)  # now inv(S)

    def solve(self, vector: Floats) -> Floats:
        layout = self._layout
        given = layout.leading(vector)
        leading = _times(self.block_inverses, given)
        if not layout.n_rest:
            return leading.ravel()
        by_link = row_products(self._multipliers, given.take(layout.link_groups, axis=1))
        rest = vector[layout.split :] - np.bincount(layout.link_effects, by_link, layout.n_rest)
        for effects, batch in self._batches:
            rest[effects] = _multiply_large(batch, rest[effects].reshape(len(batch), -1)).ravel()
        leading -= self._over_links(self._multipliers * rest.take(layout.link_effects))
        return np.concatenate([leading.ravel(), rest])

    def _over_links(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self._layout.link_starts[:-1], axis=-1)

    def _inverse_at_links(self) -> tuple[Floats, Floats]:
        """inv(A)'s block for each leading group, and minus its entries at the links."""
        from logitkit.engine.kernels.mixed import multiply_within_groups

        layout = self._layout
        shared = layout.link_starts, layout.link_effects, layout.row_starts, self._schur
        across = np.array([multiply_within_groups(*shared, own) for own in self._multipliers])
        return self.block_inverses + self._over_links(self._multipliers[:, None] * across), across

    @cached_property
    def leading_covariances(self) -> Floats:
        """(columns, columns, groups): inv(A) within each leading group."""
        return self._inverse_at_links()[0] if self._layout.n_rest else self.block_inverses

    def rest_covariances(self, first: Indices, second: Indices) -> Floats:
        """inv(A) at pairs of the other effects that share a group."""
        return self._schur[self._layout.entries(first, second)]

    def row_solves(self) -> Floats:
        """(columns, n): inv(A) times each row of M, at that row's own effects."""
        layout = self._layout
        leading, others = self._columns[: layout.n_leading], self._columns[layout.n_leading :]
        if not layout.n_rest:
            return _times(layout.to_rows(self.block_inverses), leading)
        within, across = self._inverse_at_links()
        at_rows = across.take(layout.row_links, axis=1)
        own = _times(layout.to_rows(within), leading) - _times(at_rows, others)
        rest = -row_products(at_rows, leading)
        for (a, b), entries in layout.row_entries.items():
            inverse = self._schur.take(entries)
            rest[a] += inverse * others[b]
            if a != b:
                rest[b] += inverse * others[a]
        return np.concatenate([own, rest])


def _times(matrices: Floats, vectors: Floats) -> Floats:
    """Many small products, with the batch on the last axis: (a, b, n) and (b, n) give (a, n)."""
    return row_products(matrices.swapaxes(0, 1), vectors)


def _invert_small(blocks: Floats) -> float:
    """Invert (q, q, n) positive definite blocks in place by Gauss-Jordan; return their log-determinant."""
    total = 0.0
    for k in range(len(blocks)):
        pivot = blocks[k, k].copy()
        total += float(np.log(pivot).sum())
        blocks[k, k] = 1.0
        blocks[k] /= pivot
        for other in range(len(blocks)):
            if other != k:
                multiple = blocks[other, k].copy()
                blocks[other, k] = 0.0
                blocks[other] -= multiple * blocks[k]
    return total


def _invert_large(batch: Floats) -> float:
    """The same for (n, size, size) blocks, of which only the lower triangles are given."""
    if batch.shape[1] <= _LARGEST_BATCHED:
        factors = np.linalg.cholesky(batch)
        inverses = np.linalg.inv(factors)
        batch[:] = inverses.mT @ inverses
        return 2.0 * float(np.log(factors.diagonal(0, 1, 2)).sum())
    total = 0.0
    for block in batch:
        if dpotrf(block.T, overwrite_a=True, clean=False)[1]:
            raise np.linalg.LinAlgError
        total += 2.0 * float(np.log(block.diagonal()).sum())
        dpotri(block.T, overwrite_c=True)
    return total


def _multiply_large(batch: Floats, vectors: Floats) -> Floats:
    if batch.shape[1] <= _LARGEST_BATCHED:
        return batch @ vectors[:, :, None]
    return np.array([dsymv(1.0, block.T, vector) for block, vector in zip(batch, vectors, strict=True)])
