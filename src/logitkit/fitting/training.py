"""What a fit keeps beside its model, so that tests, margins and the bootstrap can go back to the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isclose
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import structs

from logitkit.engine.penalty import Penalty
from logitkit.engine.sources import MemorySource
from logitkit.errors import DataError
from logitkit.fitting.estimate import estimate
from logitkit.fitting.result import Estimate
from logitkit.fitting.separation import Separated
from logitkit.model.covariance import FEW_CLUSTERS
from logitkit.streams.batches import Batches

if TYPE_CHECKING:
    from logitkit.data.prepare import Prepared
    from logitkit.data.table import Table
    from logitkit.engine.arrays import Floats
    from logitkit.fitting.cross_validation import Curve
    from logitkit.fitting.options import Options
    from logitkit.fitting.problem import Problem
    from logitkit.model.predictor import Method


class OneBatch(Batches):
    """A table in memory."""

    def __init__(self, table: Table | None) -> None:
        self._table = table

    def reduce(self, function: Callable[[Any], Any], combine: Callable[[Any, Any], Any]) -> Any:
        return function(self._table)


@dataclass(eq=False, repr=False, kw_only=True)
class Training(Estimate):
    """An estimate with the named rows that it came from."""

    given: Problem  # before any column was left out, or a penalty chosen
    prepared: Prepared
    options: Options  # with the columns' roles as the data settled them
    tables: Batches  # the rows to fit on, as they were given
    held_out: Table | Batches | None = None  # the rows that `test_size` kept out of the fit
    paths: list[Path] = field(default_factory=list)  # the files that were read
    frame: Any = None  # a pandas frame that shares the rows' memory, so that the user's edits copy it first

    @cached_property
    def method(self) -> Method:
        options, method = self.options, self.describe()
        if self.estimator == "penalized":
            return structs.replace(method, standardize=options.standardize)
        covariance: Any = (
            "hc0" if options.reweighted and options.covariance == "model" else options.covariance
        )
        if options.strata:
            covariance = "survey"
        elif options.cluster:
            covariance = "cr3" if len(self.prepared.clusters) < FEW_CLUSTERS else "cluster"
        return structs.replace(method, covariance=covariance)

    @property
    def cross_validation(self) -> Curve | None:
        return self.trials.curve if self.trials else None

    @property
    def history(self) -> dict[str, np.ndarray] | None:
        """By epoch, where gradient descent was the solver."""
        return self.problem.epochs and self.problem.epochs.descent.history

    def resampled(self, factors: Floats) -> tuple[MemorySource, Floats, Floats]:
        """Refit with a factor on each row's weight. Gives all rows as it codes them, and its estimates."""
        problem, observed = self.problem.afresh(), self.observed
        if problem.relearn is not None:
            problem = replace(problem.relearn(factors), strength=problem.strength, search=None)
            observed = problem.observed
        assert isinstance(observed, MemorySource)
        rows = MemorySource(observed.block.reweighted(factors))
        problem = replace(
            problem, observed=rows, errors=False, firth=self.estimator == "firth", separation="finite"
        )
        try:
            result = estimate(problem)
        except Separated:
            result = estimate(replace(problem, separation="report"))
        return observed, result.intercepts, result.all_slopes()

    def unedited(self) -> Training:
        """This, if the rows still give the fit's own loss. They share the caller's memory."""
        table, source, solution = self.prepared.table, self.source, self.minimum or self.solution
        if self.paths or table is None or not isinstance(source, MemorySource):
            return self
        block = source.block._replace(design=self.encoding.encode(table).design)
        rows = MemorySource(self.basis.rows(block) if self.basis else block)
        with np.errstate(all="ignore"):
            loss = solution.objective.variant(rows, Penalty()).first_order(solution.theta).value
        if not isclose(loss, -solution.loglik / self.objective.total_weight, rel_tol=1e-6, abs_tol=1e-12):
            raise DataError(
                "The data was changed in place after the fit, which keeps no copy of it. "
                "Fit again, or give lk.fit a copy."
            )
        return self
