"""A one-vs-rest objective, solved as the separate binary problems that it is."""

from collections.abc import Callable

import numpy as np

from logitkit.engine.arrays import Floats, as_float64
from logitkit.engine.losses import Binary
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.result import Solution


def against_the_rest(objective: Objective, code: int) -> Objective:
    """The binary objective of one class, whose `theta` is that class's part of the whole."""
    source = objective.source.transformed(
        lambda block: block._replace(target=as_float64(block.target == code))
    )
    center = objective.center if objective.intercept else None
    return Objective(source, Binary(), objective.penalty, objective.intercept, center)


def class_by_class(
    objective: Objective, start: Floats | None, solve: Callable[[Objective, Floats | None], Solution]
) -> Solution:
    """Join the classes' solutions. The status is that of the first that did not converge, if any."""
    theta = np.zeros(objective.size) if start is None else start.copy()
    intercepts, slopes = objective.split(theta)
    outcomes = []
    for code in range(len(slopes)):
        binary = against_the_rest(objective, code)
        part = solve(
            binary, None if start is None else binary.join(intercepts[code : code + 1], slopes[code])
        )
        intercepts[code : code + 1], slopes[code : code + 1] = binary.split(part.theta)
        outcomes.append((part.converged, part.status, part.method, part.value, part.iterations))
    _, status, method, *_ = min(outcomes, key=lambda outcome: outcome[0])
    *_, values, iterations = zip(*outcomes, strict=True)
    return Solution(objective, theta, sum(values), status, method, max(iterations))
