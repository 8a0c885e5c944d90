"""What a fit keeps beside its model, so that tests, margins and the bootstrap can go back to the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from math import isclose
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.engine.penalty import Penalty
from logitkit.engine.sources import MemorySource
from logitkit.errors import DataError
from logitkit.fitting.class_weights import with_class_factors

if TYPE_CHECKING:
    from logitkit.data.encoding import Encoding
    from logitkit.data.prepare import Prepared
    from logitkit.data.table import Table
    from logitkit.engine.arrays import Floats
    from logitkit.engine.objective import Objective
    from logitkit.engine.solvers.result import Solution
    from logitkit.engine.sources import Source
    from logitkit.findings import Finding
    from logitkit.fitting.options import Options
    from logitkit.model.predictor import Method
    from logitkit.streams.batches import Batches


@dataclass(eq=False, repr=False, kw_only=True)
class Training:
    """The result of `fit_unpenalized` or `fit_penalized`."""

    prepared: Prepared
    options: Options
    encoding: Encoding  # `prepared.encoding` less the columns that fitting left out
    objective: Objective  # over the columns of `encoding`
    solution: Solution
    method: Method
    refit: Callable[[Source], Solution]  # the same estimator and penalty on other rows of the same columns
    findings: list[Finding] = field(default_factory=list)  # those of fitting; `prepared` holds the data's
    cross_validation: Any = None  # the curve, where it chose the penalty
    history: Any = None  # per epoch, where gradient descent was the solver
    class_factors: Floats | None = None  # the class weights, which `source` includes
    tables: Batches | None = None  # the rows as they were given, where they are too many for `prepared.table`
    paths: list[Path] = field(default_factory=list)  # the files that were read
    frame: Any = None  # a pandas frame that shares the rows' memory, so that the user's edits copy it first
    held_out: Table | Batches | None = None  # the rows that `test_size` kept out of the fit

    @property
    def source(self) -> Source:
        return self.objective.source

    @property
    def observed(self) -> Source:
        """The rows as they count in the data, without any class weights."""
        factors = self.class_factors
        return self.source if factors is None else with_class_factors(self.source, 1 / factors)

    def unedited(self) -> Training:
        """This, if the rows still give the fit's own loss. They share the caller's memory."""
        table, source, solution = self.prepared.table, self.source, self.solution
        if self.paths or table is None or not isinstance(source, MemorySource):
            return self
        rows = MemorySource(source.block._replace(design=self.encoding.encode(table).design))
        with np.errstate(all="ignore"):
            loss = self.objective.variant(rows, Penalty()).first_order(solution.theta).value
        if not isclose(loss, -solution.loglik / self.objective.total_weight, rel_tol=1e-6, abs_tol=1e-12):
            raise DataError(
                "The data was changed in place after the fit, which keeps no copy of it. "
                "Fit again, or give lk.fit a copy."
            )
        return self
