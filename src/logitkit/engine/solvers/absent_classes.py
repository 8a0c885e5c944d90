"""An ordinal objective with a class that no row has, as in a fold or a bootstrap resample.

Only a class's own rows keep its two thresholds in order. Without them the optimum has the two equal.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from logitkit.engine.arrays import to_device, to_host
from logitkit.engine.losses import Ordinal
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.result import Solution

# An absent first or last class is put this many logits out, where its probability is rounding.
_OUT_OF_SIGHT = 40.0


def without_absent_classes(objective: Objective, solve: Callable[[Objective], Solution]) -> Solution:
    """Solve for the classes that are present, and give the others no width."""
    present_so_far = np.cumsum(objective.class_weights > 0)
    codes = np.maximum(present_so_far - 1, 0)
    source = objective.source.transformed(
        lambda block: block._replace(target=to_device(codes[to_host(block.target)], block.target))
    )
    solution = solve(
        Objective(source, Ordinal(int(present_so_far[-1])), objective.penalty, center=objective.center)
    )
    thresholds, slopes = solution.objective.split(solution.theta)
    edges = np.concatenate([thresholds[:1] - _OUT_OF_SIGHT, thresholds, thresholds[-1:] + _OUT_OF_SIGHT])
    return replace(
        solution,
        objective=objective,
        theta=objective.join(edges[present_so_far[:-1]], slopes),
        last_step=None,
    )
