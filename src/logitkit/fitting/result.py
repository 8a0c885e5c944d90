"""What `estimate` returns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.findings import Finding
from logitkit.model.predictor import Method

if TYPE_CHECKING:
    from logitkit.data.encoding import Encoding
    from logitkit.engine.objective import Objective
    from logitkit.engine.solvers.result import Solution
    from logitkit.engine.sources import Source
    from logitkit.families import Family
    from logitkit.fitting.collinearity import Basis
    from logitkit.fitting.cross_validation import Trials
    from logitkit.fitting.problem import Problem
    from logitkit.fitting.separation import Separation
    from logitkit.fitting.separation.tails import Tails


@dataclass(eq=False, repr=False, kw_only=True)
class Estimate:
    """`intercepts` and `slopes` belong to the rows of `source`, and `solution.theta` to those of `objective`.

    The objective's columns are centred and, where some are very close, in another `basis`.
    """

    problem: Problem  # as it was solved: less any redundant columns, and with the chosen penalty
    solution: Solution
    estimator: Literal["likelihood", "firth", "penalized"] = "likelihood"
    findings: list[Finding] = field(default_factory=list)
    dropped: Indices = field(default_factory=lambda: np.empty(0, np.intp))  # of the columns that were given
    basis: Basis | None = None
    held: np.ndarray | None = None  # a mask of the entries of `theta` that their signs hold at zero
    separation: Separation | None = None
    tails: Tails | None = None  # where some rows were separated, and the rest kept their estimates
    profile: Floats | None = None  # a Firth estimate's limits at the stored level, and its p-values
    trials: Trials | None = None  # where cross-validation chose the penalty
    # The objective's own minimum, where `solution` was derived from it and has another value.
    minimum: Solution | None = None

    @property
    def family(self) -> Family:
        return self.problem.family

    @property
    def encoding(self) -> Encoding:
        return self.problem.encoding

    @property
    def source(self) -> Source:
        return self.problem.source

    @property
    def observed(self) -> Source:
        """The rows as they count in the data, without any class weights."""
        return self.problem.observed

    @property
    def objective(self) -> Objective:
        return self.solution.objective

    @property
    def intercepts(self) -> Floats:
        return self._coefficients[0]

    @property
    def slopes(self) -> Floats:
        return self._coefficients[1]

    @cached_property
    def _coefficients(self) -> tuple[Floats, Floats]:
        return (self.objective if self.basis is None else self._solved).to_raw(self.solution.theta)

    def all_slopes(self) -> Floats:
        """The slopes of all the columns that were given, with zeros for those that were dropped."""
        if not len(self.dropped):
            return self.slopes.copy()
        return np.insert(self.slopes, self.dropped - np.arange(len(self.dropped)), 0.0, axis=1)

    def raw_map(self, thetas: Floats | None = None) -> Floats:
        """The matrix that turns `theta` into the flat vector, or its product with `thetas`."""
        return self._solved.raw_map(thetas)

    @cached_property
    def _solved(self) -> Problem:
        """The problem with the objective's own centre and basis."""
        if self.basis is None and self.problem.epochs is None:
            return self.problem
        return replace(self.problem, basis=self.basis, center=self.objective.center)

    def raw_covariance(self, covariance: Floats) -> Floats:
        """Turn a covariance of `theta` into that of the flat vector."""
        if self.basis is None:
            return self.objective.raw_covariance(covariance)
        matrix = self.raw_map()
        return matrix @ covariance @ matrix.T

    @cached_property
    def free(self) -> Floats | None:
        """Where entries of `theta` are tied or held at zero, the matrix that makes it from the free ones."""
        if self.held is None:
            return self.family.free(self.objective)
        return np.eye(len(self.held))[:, ~self.held]

    @property
    def score_point(self) -> Floats:
        """The `theta` at which a sandwich takes the rows' gradients: the limit, under separation."""
        return (self.minimum if self.tails and self.minimum else self.solution).theta

    def separated_limits(
        self, covariance: Floats, level: float, contrasts: Floats | None = None
    ) -> Floats | None:
        """Lower and upper limits and p-values of the flat vector or its `contrasts`; NaN where Wald's do."""
        if self.tails is None:
            return None
        directions = self.tails.directions
        loadings = self.raw_map(directions)
        # Undoing the centring leaves rounding in an intercept that a direction does not move.
        m = self.objective.n_intercepts
        loadings[:m][np.abs(loadings[:m]) < 1e-7] = 0.0
        estimates = self.objective.join(self.intercepts, self.slopes)
        if contrasts is None:
            return self.tails.profile(loadings, estimates, covariance.diagonal(), level)
        moves = contrasts @ loadings
        moves[np.abs(moves) < 1e-7 * (np.abs(contrasts) @ np.abs(loadings))] = 0.0
        return self.tails.profile(
            moves, contrasts @ estimates, np.vecdot(contrasts @ covariance, contrasts), level
        )

    def describe(self) -> Method:
        """How the coefficients were found."""
        problem, factors = self.problem, self.problem.class_factors
        return Method(
            self.estimator,
            self.solution.method,
            penalty=problem.strength,
            l1_ratio=problem.shrinkage.l1_ratio,
            standardize=bool(problem.strength and np.any(problem.shrinkage.standardized)),
            cross_validated=self.trials is not None,
            class_weights=None if factors is None else tuple(factors.tolist()),
            intercept=problem.intercept,
            nonparallel=problem.family.nonparallel,
        )
