"""Whether predicted probabilities can be taken at face value.

The levels of calibration are those of Van Calster and others (2016): the mean (O/E and the intercept), the
line (the slope), and the curve (bins, or a spline).
"""

from typing import NamedTuple

import numpy as np

from logitkit.engine.designs import Dense
from logitkit.engine.losses import Binary, sigmoid
from logitkit.engine.objective import Objective
from logitkit.engine.solve import solve
from logitkit.engine.sources import Block, MemorySource
from logitkit.evaluation.ranking import Ranking, weighted_sum

Z_95 = 1.959963984540054

# Pooling to this many groups moves the line by about 1e-6, and makes its cost independent of the rows.
_MOST_GROUPS = 1 << 16
# Harrell's quantiles for the knots of a restricted cubic spline. Two knots make a line.
_KNOTS = {5: (0.05, 0.275, 0.5, 0.725, 0.95), 4: (0.05, 0.35, 0.65, 0.95), 3: (0.1, 0.5, 0.9), 2: (0.0, 1.0)}
_CURVE_POINTS = 100


class _Regression(NamedTuple):
    coefficients: np.ndarray  # the intercept first; NaN where there is no finite estimate
    covariance: np.ndarray


def calibration_figures(ranking: Ranking, intervals: bool) -> dict[str, float]:
    """O/E, the intercept with the slope held at 1, and the slope, each with its 95% limits."""
    observed, n = ranking.n_events, ranking.n_events + ranking.n_others
    ratio = observed / weighted_sum(ranking.probabilities, ranking.events + ranking.others)
    ranking = ranking.at_most(_MOST_GROUPS)
    log_odds = np.log(ranking.odds)
    level, line = _regress(ranking, np.empty((len(log_odds), 0)), offset=log_odds), _line(ranking)

    sides = np.array([0, -Z_95, Z_95] if intervals else [0, np.nan, np.nan])
    log_ratio_variance = 1 / observed - 1 / n if 0 < observed < n else np.nan

    def reach(variance: float) -> np.ndarray:
        return np.where(sides == 0, 0, sides * np.sqrt(variance))

    figures = {
        "observed_expected": ratio * np.exp(reach(log_ratio_variance)),
        "calibration_intercept": level.coefficients[0] + reach(level.covariance[0, 0]),
        "calibration_slope": line.coefficients[1] + reach(line.covariance[1, 1]),
    }
    return {
        name + ending: value
        for name, values in figures.items()
        for ending, value in zip(("", "_lower", "_upper"), values, strict=True)
    }


def calibration_line(ranking: Ranking) -> tuple[float, float]:
    """The intercept and slope of a logistic regression of the outcome on the predicted log odds.

    They are 0 and 1 for calibrated predictions, and NaN where the predictions separate the classes.
    """
    intercept, slope = _line(ranking.at_most(_MOST_GROUPS)).coefficients.tolist()
    return intercept, slope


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


def calibration_curve(ranking: Ranking, counts: bool) -> dict[str, np.ndarray]:
    """The event rate as a restricted cubic spline of the predicted log odds, with a pointwise 95% band.

    It spans the middle 98% of the predictions, and is NaN where they are all alike or separate the classes.
    `counts` says whether the weights are numbers of rows.
    """
    from scipy.interpolate import CubicSpline

    ranking = ranking.at_most(_MOST_GROUPS)
    log_odds, weights = np.log(ranking.odds), ranking.events + ranking.others

    def quantiles(shares: tuple[float, ...]) -> np.ndarray:
        return np.quantile(log_odds, shares, weights=weights, method="inverted_cdf")

    def basis(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
        """A column for the spline's height at each knot but the first. Beyond the knots it is straight."""
        spline = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
        inside = np.clip(x, knots[0], knots[-1])
        return spline(inside) + spline(inside, 1) * (x - inside)[:, None]

    low, high = quantiles((0.01, 0.99))
    grid = np.linspace(low, high, _CURVE_POINTS)
    limits = np.full((3, len(grid)), np.nan)
    rarer = min(ranking.n_events, ranking.n_others)
    most_knots = 4 if not counts else 3 if rarer < 100 else 4 if rarer < 1000 else 5
    for n_knots in range(most_knots, 1, -1):
        knots = np.unique(quantiles(_KNOTS[n_knots]))
        # A spline can part the classes if they take turns fewer times than it has knots.
        if len(knots) > 1 and _overlap(ranking, len(knots)):
            fitted = _regress(ranking, basis(log_odds, knots))
            points = np.column_stack([np.ones(len(grid)), basis(grid, knots)])
            se = np.sqrt(np.einsum("ij,jk,ik->i", points, fitted.covariance, points))
            limits = points @ fitted.coefficients + np.outer([0, -Z_95, Z_95], se)
            if np.isfinite(limits).all():
                break
    return dict(zip(("predicted", "observed", "lower", "upper"), map(sigmoid, [grid, *limits]), strict=True))


def _line(ranking: Ranking) -> _Regression:
    return _regress(ranking, np.log(ranking.odds)[:, None])


def _overlap(ranking: Ranking, n_coefficients: int) -> bool:
    """Whether events and other rows alternate, along the ranking, too often for such a curve to part them."""
    sides = np.sign(ranking.events) - np.sign(ranking.others)  # 0 for a group with both
    pure = np.flatnonzero(sides)
    # Between two pure groups the curve must cross zero at each mixed one, and once more if the parity is off.
    between = np.diff(pure) - 1
    extra = (sides[pure[1:]] != sides[pure[:-1]]) != (between % 2 == 1)
    return bool(len(sides) - len(pure) + np.count_nonzero(extra) >= n_coefficients)


def _regress(ranking: Ranking, columns: np.ndarray, offset: np.ndarray | None = None) -> _Regression:
    """The logistic regression of the outcome on a curve in the predicted log odds."""
    size, weights = 1 + columns.shape[1], ranking.events + ranking.others
    undefined = _Regression(np.full(size, np.nan), np.full((size, size), np.nan))
    if not _overlap(ranking, size):
        return undefined
    block = Block(Dense(columns), ranking.events / weights, weights, offset)
    solution = solve(Objective(MemorySource(block), Binary()), exact=True)
    if not solution.converged:
        return undefined
    p = sigmoid(block.scores(solution.slopes)[0] + solution.intercepts[0])
    design = np.column_stack([np.ones(len(p)), columns])
    information = design.T @ (design * (weights * p * (1 - p))[:, None])
    try:
        root = np.linalg.inv(np.linalg.cholesky(information))
    except np.linalg.LinAlgError:
        return undefined
    return _Regression(np.append(solution.intercepts, solution.slopes), root.T @ root)
