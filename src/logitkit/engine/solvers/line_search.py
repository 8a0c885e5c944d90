"""Where to begin, and how far to go along a direction."""

from collections.abc import Callable
from math import log

from logitkit.engine.arrays import Floats
from logitkit.engine.objective import Local, Objective, require_finite
from logitkit.engine.solvers.result import LOSS_ROUNDING

_SUFFICIENT = 1e-4
_ROUNDING = 1e-12
# So small a share of a step, if it changes nothing, would only be followed by the same again.
_FUTILE = 1e-6


def is_short(step: Floats, hessian: Floats, value: float) -> bool:
    """Whether a step may go unchecked. A long one that promises little may be mere rounding, magnified."""
    return bool(hessian.diagonal() @ step**2 < 1e-4 * value)


def first_point(objective: Objective, evaluate: Callable[[Floats], Local], start: Floats) -> Local:
    """Evaluate `start`, or the null model if that is far better, as after a sample that missed an outlier."""
    here = require_finite(evaluate(start))
    if here.value > 2 * log(objective.loss.n_classes) and objective.split(start)[1].any():
        return min(here, evaluate(objective.null_point()), key=lambda local: local.value)
    return here


def first_stride(objective: Objective, here: Local, gap: float) -> float:
    """How many times Newton's step to take. From the null model one falls short, which costs an iteration.

    That step is least squares on the classes. Over 1 - R^2 it is the linear discriminant, which for normal
    columns estimates the logistic slopes (Haggstrom, 1983).
    """
    if not (objective.intercept and objective.by_rows) or objective.split(here.theta)[1].any():
        return 1.0
    r_squared = 2 * gap / (objective.loss.n_scores - objective.loss.symmetric)
    return 1 / (1 - min(r_squared, 0.5))


def backtrack(
    evaluate: Callable[[Floats], Local], here: Local, direction: Floats, tries: int = 60
) -> Local | None:
    """The first point, from the full step down, with Armijo's f(theta + t d) <= f + c t g'd; else None."""
    slope, step = float(here.gradient @ direction), 1.0
    for _ in range(tries):
        there = evaluate(here.theta + step * direction)
        rise = there.value - here.value
        if rise <= _SUFFICIENT * step * min(slope, 0.0):
            return there
        # Close to the optimum the values differ by rounding only, but the gradient still tells.
        if abs(rise) <= max(_ROUNDING * abs(here.value), LOSS_ROUNDING):
            if step < _FUTILE:
                break
            if there.gradient @ direction <= -0.9 * slope:
                return there
        # The minimum of the parabola through both points, kept within bounds; the bound also catches NaN.
        step *= min(0.5, max(0.1, -slope * step / (2 * (rise - slope * step))))
    return None
