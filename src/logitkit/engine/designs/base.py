"""What the engine asks of a matrix of rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self

from logitkit.engine.arrays import Array, Floats, Indices


class Design(ABC):
    """An (n, p) matrix X. Per-row arrays are (K, n) and stay on its device; sums come back as NumPy."""

    shape: tuple[int, int]

    @property
    def on_host(self) -> bool:
        return True

    @property
    def block_scores(self) -> int:
        """How many scores a piece of work may hold. With many classes they outweigh the rows."""
        return 2**18

    @property
    @abstractmethod
    def row_size(self) -> float:
        """The mean number of stored entries in a row."""

    @property
    @abstractmethod
    def block_rows(self) -> int:
        """How many rows make one piece of work."""

    def row_spans(self, min_rows: int = 1, n_scores: int = 1) -> list[slice]:
        """The rows in equal pieces of about `block_rows`; an even number, so two threads end together."""
        n_rows = self.shape[0]
        count = n_rows // max(self.block_rows, min_rows)
        count = min(count, 8 + count // 2)  # given plenty, pieces twice as large wait less for the GIL
        if n_scores > 1:
            # With fewer rows than this, adding up a piece's sums costs too much beside making them.
            least = int(32 * self.shape[1] / (1 + self.row_size / 16)) + 1
            count = max(count, n_rows // max(self.block_scores // n_scores, least))
        count = 1 if count < 2 else count + count % 2
        return [slice(i * n_rows // count, (i + 1) * n_rows // count) for i in range(count)]

    def for_products(self) -> "Design":
        """The same rows, converted once for several products."""
        return self

    @abstractmethod
    def rows(self, index: slice | Indices) -> "Design": ...

    @abstractmethod
    def columns(self, index: Indices) -> "Design":
        """The columns at an increasing `index`."""

    @abstractmethod
    def multiply(self, slopes: Floats) -> Array:
        """`slopes @ X.T`, a new (K, n) array of scores."""

    def add_product(self, slopes: Floats, scores: Array) -> None:
        """Add that to `scores`, in place."""
        scores += self.multiply(slopes)

    @abstractmethod
    def multiply_transposed(self, values: Array) -> Floats:
        """`values @ X`, which is (K, p)."""

    @abstractmethod
    def squares(self, weights: Array) -> Floats:
        """`weights @ X**2`, which is (K, p)."""

    @abstractmethod
    def gram(self, weights: Array) -> Floats:
        """`X.T @ diag(weights) @ X` for n weights that are not negative."""

    @abstractmethod
    def extent(self) -> Floats:
        """The largest absolute value in each column."""

    @abstractmethod
    def to_dense(self) -> Array:
        """All entries as float64, possibly without a copy."""

    @classmethod
    @abstractmethod
    def concatenate(cls, designs: Sequence[Self]) -> "Design":
        """The rows of several designs with the same columns."""

    def to_csc(self) -> Any:
        """All entries as a SciPy CSC matrix, for solvers that walk down columns."""
        from scipy.sparse import csc_array

        return csc_array(self.to_dense())

    def center(self) -> Floats | None:
        """A typical value of each column that can be subtracted without filling in many zeros, else 0."""
        return None

    def minus(self, center: Floats) -> "Design":
        """The design with such a `center` subtracted from every row."""
        return self
