"""What the engine asks of a loss. A loss sees scores, never X."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from logitkit.engine.arrays import Array, Floats, row_sums


class Point(ABC):
    """A loss and its derivatives on one block at one set of scores. Row weights are included in all.

    There are K scores and m intercepts. The defaults hold where each score has an intercept added to it.
    """

    value: float
    residuals: Array  # (K, n): the derivative by each score

    @abstractmethod
    def curvature(self) -> Array:
        """(K, n): the second derivative by each score."""

    @abstractmethod
    def damp(self, damping: float) -> None:
        """Make later second derivatives those of rows whose outcomes have a chance of about that or more.

        A row far on the wrong side pulls hard and has next to no curvature, so Newton would throw a rare
        column's slope by thousands. Damped, no row asks for a step of much more than `1 / damping`.
        """

    def coupling(self) -> Array:
        """(K, n) array `u`: the second derivative by two different scores is `-u[k] * u[l]`."""
        raise NotImplementedError("one score has nothing to be coupled with")

    def between(self) -> Iterable[tuple[int, int, Array]] | None:
        """Without `coupling`: the (k, l, w) whose second derivative by two scores is `-w`, for w >= 0."""
        return None

    def intercept_residuals(self) -> Array:
        """(m, n): the derivative by each intercept."""
        return self.residuals

    def intercept_gradient(self) -> Floats:
        return row_sums(self.residuals)

    def intercept_curvature(self, score: int) -> Array:
        """(m, n): the second derivative by each intercept and one score."""
        return self.curvature()

    def intercept_hessian(self) -> Floats:
        """(m, m): the second derivatives by the intercepts, summed over the rows."""
        return row_sums(self.curvature())[None]


class Loss(ABC):
    """A negative log-likelihood and its link. `scores` are (K, n): slopes times X, plus any offset."""

    n_classes: int
    n_scores: int
    n_intercepts: int
    # Adding c to a score is the same as adding `intercept_sign * c` to its intercepts.
    intercept_sign = 1.0
    # Whether adding one number to all of a row's scores changes nothing.
    symmetric = False
    # Whether the intercepts are thresholds between ordered classes, and so must increase.
    ordered = False
    # Whether the loss is a sum of binary losses, one for each class, that share no coefficient.
    independent = False
    # Its name in `kernels/online.py`, if that can take SGD steps on one row at a time.
    online_link: str | None = None

    @abstractmethod
    def evaluate(
        self, scores: Array, intercepts: Floats, target: Array, weights: Array | None = None
    ) -> Point: ...

    @abstractmethod
    def probabilities(self, scores: Array, intercepts: Floats) -> Array:
        """(n_classes, n)."""

    @abstractmethod
    def log_probabilities(self, scores: Array, intercepts: Floats) -> Array:
        """(n_classes, n), finite at any finite score."""

    @abstractmethod
    def null_intercepts(self, class_weights: Floats) -> Floats:
        """The best intercepts when every score is zero."""
