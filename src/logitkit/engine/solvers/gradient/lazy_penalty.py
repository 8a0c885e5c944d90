"""The slopes of a stream of sparse rows, on which a batch does work only in its own columns.

The penalty shrinks every slope at every step. A column pays for the steps that it missed when it is next
read (Carpenter, 2008, "Lazy sparse stochastic gradient descent"; Langford, Li and Zhang, 2009). After n steps
of length s, b becomes sign(b) max(|b| - (1 - (1 - s l2)^n) (|b| + l1 / l2), 0).
"""

import numpy as np
from scipy.sparse import csr_array

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.blocks import Block
from logitkit.engine.designs import Sparse
from logitkit.engine.penalty import Penalty

ALL = slice(None)
Selection = Indices | slice


def narrowed(design: Sparse, also: Indices | None = None) -> tuple[Sparse, Selection]:
    """The rows without their empty columns but those in `also`, and the columns that are left."""
    matrix = design.matrix
    if not 0 < 4 * matrix.nnz < design.shape[1]:  # work for every column then costs little more
        return design, ALL
    wanted = matrix.indices if also is None else np.concatenate([matrix.indices, also])
    columns, places = np.unique(wanted, return_inverse=True)
    arrays = matrix.data, places[: matrix.nnz].astype(matrix.indices.dtype), matrix.indptr
    return Sparse(csr_array(arrays, (design.shape[0], len(columns)))), columns


class LazySlopes:
    """Raw `intercepts`, and slopes that are kept as they were when their column last had a value."""

    def __init__(self, intercepts: Floats, slopes: Floats) -> None:
        self.intercepts, self._slopes = intercepts, slopes
        # So far, for a column whose steps have the scale 1: -log of L2's factor, and L1's pull.
        self._fading = self._pull = 0.0
        # What those were when each column last paid, and its scale then.
        self._faded, self._pulled, self._scales = (np.zeros(slopes.shape[1]) for _ in range(3))
        self._totals, self._weight = np.zeros(slopes.shape[1]), 0.0

    def slopes(self, columns: Selection = ALL) -> Floats:
        """Those of `columns`, as they are now."""
        slopes, scales = self._slopes[:, columns], self._scales[columns]
        fading = (self._fading - self._faded[columns]) * scales
        lost = -np.expm1(-fading)
        if not self._pull:
            return slopes * (1 - lost)
        pull = (self._pull - self._pulled[columns]) * scales
        pull *= np.divide(lost, fading, out=np.ones_like(lost), where=fading > 0)
        return np.copysign(np.maximum(np.abs(slopes) * (1 - lost) - pull, 0.0), slopes)

    def restart(self, intercepts: Floats, slopes: Floats) -> None:
        """Go on from these coefficients, which owe nothing."""
        self.intercepts, self._slopes[:] = intercepts, slopes
        self._faded[:], self._pulled[:] = self._fading, self._pull

    def add_rows(self, columns: Selection, block: Block) -> None:
        weights = block.row_weights()
        self._totals[columns] += block.design.multiply_transposed(weights[None])[0]
        self._weight += float(weights.sum())

    def means(self) -> Floats:
        """Of the columns, over all the rows so far."""
        return self._totals / self._weight

    def update(
        self,
        columns: Selection,
        slopes: Floats,
        penalty: Penalty,
        scales: Floats | float,
        rate: float,
        n_steps: float,
    ) -> None:
        """Store the `slopes` of `columns` after steps of `rate * scales`, which the others now owe."""
        decay = min(rate * float(penalty.l2), 1 - 1e-16)
        fading = -np.log1p(-decay)
        self._fading += n_steps * fading
        self._pull += n_steps * rate * float(penalty.l1) * (fading / decay if decay else 1.0)
        self._slopes[:, columns], self._scales[columns] = slopes, scales
        self._faded[columns], self._pulled[columns] = self._fading, self._pull
