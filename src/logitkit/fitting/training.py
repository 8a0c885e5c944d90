"""What a fit keeps beside its model, so that tests, margins and the bootstrap can go back to the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from logitkit.data.encoding import Encoding
    from logitkit.data.prepare import Prepared
    from logitkit.engine.objective import Objective
    from logitkit.engine.solvers.result import Solution
    from logitkit.engine.sources import Source
    from logitkit.findings import Finding
    from logitkit.fitting.options import Options
    from logitkit.model.predictor import Method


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

    @property
    def source(self) -> Source:
        return self.objective.source
