"""What the rest of the product asks of a kind of model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.losses import Loss
from logitkit.engine.objective import Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.solvers.result import Solution
from logitkit.engine.sources import Source

if TYPE_CHECKING:
    from logitkit.data.encoding.encoder import Encoded
    from logitkit.data.table import Table
    from logitkit.engine.blocks import Block

# A row of this class gains from a direction that raises these signed intercepts plus these signed scores.
Margin = tuple[int, Floats, Floats]


@dataclass(frozen=True)
class Family(ABC):
    """A likelihood and its link, the meaning of its parameters, and the ways its classes can be separated.

    With `reference`, a family that has slopes for each class gives none to the first.
    """

    n_classes: int
    reference: bool = True
    nonparallel: tuple[bool, ...] = ()  # for each column, if any have a slope for each threshold

    kind: ClassVar[str]  # as `fit.kind` and the model file spell it
    title: ClassVar[str]  # as in "Binary logistic regression"
    intercept_block: ClassVar[str] = "intercepts"  # what the parameters before the slopes are called
    has_event: ClassVar[bool] = False  # there are two classes, and the second is the event
    ordered: ClassVar[bool] = False  # the classes run from low to high, parted by thresholds
    by_class: ClassVar[bool] = False  # each row of slopes belongs to a class
    by_rows: ClassVar[bool] = True  # a row's outcome depends on that row alone
    constant: ClassVar[str] = "the value is the same in every row"  # of a column that can teach nothing
    separation_advice: ClassVar[str] = "Leave out the column, or merge the level with another."
    # For an option of `lk.fit` that cannot be combined with this family, the reason.
    unsupported: ClassVar[Mapping[str, str]] = {}

    @property
    @abstractmethod
    def loss(self) -> Loss:
        """The negative log-likelihood, and the link from scores to probabilities."""

    def blocks(self, n_columns: int, intercept: bool = True) -> dict[str, slice]:
        """Where each named block of parameters lies in the flat vector, which a covariance covers."""
        first = self.loss.n_intercepts if intercept else 0
        last = first + self.loss.n_scores * n_columns
        return {self.intercept_block: slice(0, first), "slopes": slice(first, last)}

    def odds_of(self, classes: Sequence[Any]) -> str:
        """Whose odds an odds ratio multiplies."""
        return str(classes[1])

    def probabilities(self, block: Block, intercepts: Floats, slopes: Floats) -> Floats:
        """(n_classes, n)."""
        return self.loss.probabilities(block.scores(slopes), intercepts)

    def objective(
        self, source: Source, penalty: Penalty, intercept: bool, center: Floats | None
    ) -> Objective:
        """What is minimised on these rows."""
        return Objective(source, self.loss, penalty, intercept, center)

    def with_columns(self, kept: Indices) -> Family:
        """The family of the model that has only these columns."""
        return self

    def free(self, objective: Objective) -> Floats | None:
        """Where entries of `theta` are tied, the matrix that makes it from the free parameters."""
        return None

    def completed(self, encoded: Encoded, table: Table, model: Any, outcomes: Any, weights: Any) -> Encoded:
        """New rows, ready for the link: with whatever else bears on them in their offset, or NaN there."""
        return encoded

    def fitted_rows(self, rows: Source, solution: Solution, intercepts: Floats, slopes: Floats) -> Source:
        """The training rows, made ready in the same way."""
        return rows

    def informative(self, source: Source) -> Source:
        """The rows with only that part of each column from which the likelihood can learn."""
        return source

    def finish(self, solution: Solution) -> Solution:
        """The estimate, from the minimum of `objective`. They differ if effects are integrated out."""
        return solution

    def model_fields(self, solution: Solution) -> dict[str, Any]:
        """The `statistics` and `findings` that this family adds to the usual ones."""
        return {}

    def margins(self) -> list[Margin]:
        """The classes are separated if some direction lowers none of these margins and raises one."""
        logits = np.eye(self.n_classes)[:, -self.loss.n_scores :]
        pairs = ((k, own - other) for k, own in enumerate(logits) for other in np.delete(logits, k, axis=0))
        return [(k, signs, signs) for k, signs in pairs]

    def escapes(self, absent: np.ndarray) -> Floats:
        """The changes of score, one to a row, that take all chance from the classes that some rows lack."""
        logits = np.eye(self.n_classes)[:, 1:]
        return np.where(logits.any(axis=1, keepdims=True), -logits, 1.0)[absent]

    @property
    def pseudo_count(self) -> float:
        """The observations of each class that a separated level gains."""
        return 0.5

    def independent_fits(
        self, solution: Solution, classes: Sequence[Any]
    ) -> Iterator[tuple[Family, Solution, Sequence[Any]]]:
        """The parts of a fit that share no parameter, and so may each be separated."""
        yield self, solution, classes
