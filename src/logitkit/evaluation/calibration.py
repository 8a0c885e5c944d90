"""Whether predicted probabilities can be taken at face value."""

import numpy as np

from logitkit.engine.designs import Dense
from logitkit.engine.losses import Binary
from logitkit.engine.objective import Objective
from logitkit.engine.solve import solve
from logitkit.engine.sources import Block, MemorySource
from logitkit.evaluation.ranking import Ranking

Z_95 = 1.959963984540054

# Pooling to this many groups moves the line by about 1e-6, and makes its cost independent of the rows.
_LINE_GROUPS = 1 << 16


def calibration_line(ranking: Ranking) -> tuple[float, float]:
    """The intercept and slope of a logistic regression of the outcome on the predicted log odds.

    They are 0 and 1 for calibrated predictions, and NaN where the predictions separate the classes.
    """
    ranking = ranking.at_most(_LINE_GROUPS)
    events, others = np.flatnonzero(ranking.events), np.flatnonzero(ranking.others)
    if not (events.size and others.size and events[0] < others[-1] and others[0] < events[-1]):
        return np.nan, np.nan
    weights = ranking.events + ranking.others
    block = Block(Dense(np.log(ranking.odds)[:, None]), ranking.events / weights, weights)
    solution = solve(Objective(MemorySource(block), Binary()), exact=True)
    if not solution.converged:
        return np.nan, np.nan
    return float(solution.intercepts[0]), float(solution.slopes[0, 0])


def calibration_table(ranking: Ranking, bins: int) -> dict[str, np.ndarray]:
    """Predicted and observed event rates, with Wilson's interval, in bins of about equal weight."""
    weights = ranking.events + ranking.others
    below = np.cumsum(weights[::-1])[::-1] - weights / 2  # the middle of a tied group decides its bin
    index = np.minimum(below * (bins / weights.sum()), bins - 1).astype(np.intp)
    n, events, expected = (
        np.bincount(index, values)[np.bincount(index) > 0]
        for values in (weights, ranking.events, weights * ranking.probabilities)
    )
    center = (events + Z_95**2 / 2) / (n + Z_95**2)
    reach = Z_95 * np.sqrt(events * (n - events) / n + Z_95**2 / 4) / (n + Z_95**2)
    return {
        "predicted": expected / n,
        "observed": events / n,
        "lower": np.maximum(center - reach, 0),
        "upper": np.minimum(center + reach, 1),
        "n": n,
    }
