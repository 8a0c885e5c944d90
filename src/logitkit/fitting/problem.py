"""All that defines one fit. Every door builds a `Problem`, and hands it to `estimate`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.objective import Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.solve import solve
from logitkit.engine.solvers.result import Solution, Stop
from logitkit.engine.sources import Block, MemorySource, Source
from logitkit.fitting.class_weights import balancing, with_class_factors
from logitkit.fitting.path import Shrinkage

if TYPE_CHECKING:
    from logitkit.data.encoding import Encoding
    from logitkit.engine.solvers.gradient import Descent
    from logitkit.families import Family
    from logitkit.fitting.collinearity import Basis
    from logitkit.fitting.cross_validation import Search


class Epochs(NamedTuple):
    """Training by gradient steps, in place of the exact solver."""

    descent: Descent
    validation: Source | None = None  # rows that the history also follows
    partial: bool = False  # one epoch on the next rows of a stream


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Problem:
    """Minimise the mean loss of `family` on the rows, plus `strength` times the `shrinkage`."""

    observed: Source  # the rows as they count in the data
    family: Family
    terms: Callable[[], Encoding]  # asked only when needed: a million names cost more than a fit
    target: str
    classes: Sequence[Any]
    intercept: bool = True
    class_factors: Floats | None = None
    weights_are_counts: bool = True

    strength: float = 0.0
    shrinkage: Shrinkage = field(default_factory=partial(Shrinkage, 0.0))
    search: Search | None = None  # cross-validation, which chooses the strength
    # Where terms were learnt from the target: the problem with them learnt again on reweighted rows.
    relearn: Callable[[Floats], Problem] | None = None
    # The problem of about so many of a stream's rows, which can `relearn`.
    sample: Callable[[int], Problem] | None = None

    # Under separation: give "finite" estimates, "refuse", "report" it and keep what the solver reached, or
    # find only the likelihood's "limit".
    separation: Literal["finite", "refuse", "report", "limit"] = "report"
    firth: bool = False  # Firth's estimate, whether or not the classes are separated
    errors: bool = False  # end on the exact Hessian, as standard errors need
    profiled: bool = False  # find the profile limits of a Firth estimate too

    stop: Stop = field(default_factory=Stop)
    epochs: Epochs | None = None
    start: tuple[Floats, Floats] | None = None  # intercepts and slopes, for the columns as given
    basis: Basis | None = None  # of these rows, if they stand in for others that have very close columns
    center: Floats | None = None  # of the columns; by default the objective finds one

    @cached_property
    def source(self) -> Source:
        """The rows as they count in the fit."""
        return with_class_factors(self.observed, self.class_factors)

    @cached_property
    def encoding(self) -> Encoding:
        return self.terms()

    @cached_property
    def objective(self) -> Objective:
        return self.family.objective(self.source, self.penalty, self.intercept, self.center)

    @property
    def penalty(self) -> Penalty:
        return self.shrinkage.penalty(self.source, self.strength)

    @cached_property
    def observations(self) -> Floats:
        """How often each class was observed. Frequency weights and trials count; other weights do not."""
        source, n_classes = self.observed, self.family.n_classes
        if self.weights_are_counts:
            return source.class_weights(n_classes)
        if not isinstance(source, MemorySource) and source.preview.copies is source.preview.trials is None:
            totals = source.class_weights(n_classes)
            return totals * source.n_rows / totals.sum()  # near enough to save a pass
        return source.sum(partial(_counted, n_classes), 2**16)[0]

    @property
    def total_weight(self) -> float:
        totals = self.observed.class_weights(self.family.n_classes)
        return sum((totals if self.class_factors is None else totals * self.class_factors).tolist())

    @property
    def unit_weight(self) -> float:
        """The mean weight of an observation, by which weights that are not counts are scaled."""
        return float(self.total_weight / self.observations.sum())

    def weighted(self, class_weight: Literal["balanced"] | Floats | None) -> Problem:
        """With a factor on the rows of each class."""
        if class_weight is None:
            return self
        if isinstance(class_weight, str):
            class_weight = balancing(self.observed.class_weights(self.family.n_classes))
        return replace(self, class_factors=class_weight)

    def with_columns(self, kept: Indices) -> Problem:
        """With only these design columns, whose slopes mean the same in `theta` as they do here."""
        dropped = np.delete(np.arange(self.observed.n_columns), kept)
        masks = {name: each[kept] for name, each in vars(self.shrinkage).items() if np.ndim(each)}
        return replace(
            self,
            observed=self.observed.transformed(partial(_columns, kept), len(kept)),
            family=self.family.with_columns(kept),
            terms=lambda: self.encoding.without(dropped),
            shrinkage=replace(self.shrinkage, **masks),
            start=self.start and (self.start[0], self.start[1][:, kept]),
            center=self.objective.center[kept] if self.intercept else None,
        )

    def without(self, columns: Indices) -> Problem:
        return self.with_columns(np.delete(np.arange(self.observed.n_columns), columns))

    def to_raw(self, theta: Floats) -> tuple[Floats, Floats]:
        """The intercepts and slopes for the columns as the user gave them."""
        intercepts, slopes = self.objective.to_raw(theta)
        if self.basis is None:
            return intercepts, slopes
        shifts = self.family.loss.intercept_sign * (slopes @ self.basis.shifts)
        return intercepts - shifts, self.basis.raw(slopes)

    def raw_map(self, thetas: Floats | None = None) -> Floats:
        """A column of raw coefficients for each of `thetas`; by default the matrix that gives those."""
        thetas = np.eye(self.objective.size) if thetas is None else thetas
        return np.array([self.objective.join(*self.to_raw(theta)) for theta in thetas]).T

    def afresh(self) -> Problem:
        """Without what gradient steps have learnt so far."""
        if self.epochs is None:
            return self
        descent = self.epochs.descent
        return replace(self, epochs=self.epochs._replace(descent=type(descent)(descent.settings)))

    def solve(self, exact: bool = False, theta: Floats | None = None, most_iterations: int = 0) -> Solution:
        """The engine's answer, from `theta` or else from `start`, with no diagnosis."""
        if theta is None and self.start is not None:
            theta = self.objective.from_raw(*self.start)
        return solve(self.objective, theta, exact, self.stop.gap, most_iterations or self.stop.max_iterations)


def _columns(columns: Indices, block: Block) -> Block:
    return block._replace(design=block.design.columns(columns))


def _counted(n_classes: int, block: Block) -> tuple[Floats]:
    counted = block._replace(weights=block.copies)
    return ((counted if block.trials is None else counted.reweighted(block.trials)).class_weights(n_classes),)
