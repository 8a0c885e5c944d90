"""A binary model for each class against all the others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.engine import losses
from logitkit.engine.solvers.one_vs_rest import against_the_rest
from logitkit.engine.solvers.result import Solution
from logitkit.families.base import Family
from logitkit.families.binary import Binary


class OneVsRest(Family):
    """The binary models' probabilities are scaled to add up to 1. There is no joint likelihood."""

    kind, title = "ovr", "One-vs-rest"
    by_class = True

    @cached_property
    def loss(self) -> losses.Loss:
        return losses.OneVsRest(self.n_classes)

    def odds_of(self, classes: Sequence[Any]) -> str:
        return "a class against the rest"

    def independent_fits(
        self, solution: Solution, classes: Sequence[Any]
    ) -> Iterator[tuple[Family, Solution, Sequence[Any]]]:
        intercepts, slopes = solution.objective.split(solution.theta)
        for code, label in enumerate(classes):
            binary = against_the_rest(solution.objective, code)
            theta = binary.join(np.atleast_1d(intercepts[code]), slopes[code])
            yield Binary(2), replace(solution, objective=binary, theta=theta), ["another class", label]
