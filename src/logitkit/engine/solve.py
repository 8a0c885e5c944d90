"""The one place that chooses a solver."""

from dataclasses import replace

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.costs import Costs
from logitkit.engine.memory import fits_in_memory
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.newton import newton
from logitkit.engine.solvers.result import Solution, Status, Stop
from logitkit.engine.sources import MemorySource
from logitkit.engine.threads import own_threads

# A Hessian that takes less than this many nanoseconds is not worth avoiding.
_SMALL = 6e5


def solve(objective: Objective, start: Floats | None = None, exact: bool = False, gap: float = Stop.gap, max_iterations: int = Stop.max_iterations) -> Solution:
    """Minimise `objective` to a relative `gap`, from `start` (a `theta`) if one is known.

    With `exact` the fit ends on Newton steps and the solution carries its Hessian. The caller must look
    at the solution's status: nothing is warned here.
    """
    stop = Stop(gap, exact, max_iterations)
    # A trial step may overflow; the line search sees that and backs off.
    with np.errstate(all="ignore"):
        if not objective.penalty.smooth:
            from logitkit.engine.solvers.proximal import proximal_newton

            return proximal_newton(objective, objective.null_point() if start is None else start, stop)
        costs = Costs(objective)
        if costs.hessian(objective.source.n_rows) <= _SMALL:
            return newton(objective, objective.null_point() if start is None else start, stop)
        if exact:
            objective.require_hessian()
        with own_threads():
            return _solve_large(objective, start, stop, costs)


def _solve_large(objective: Objective, start: Floats | None, stop: Stop, costs: Costs) -> Solution:
    from logitkit.engine.curvature import factored
    from logitkit.engine.solvers.quasi_newton import quasi_newton

    n_rows, size = objective.source.n_rows, objective.size
    sample_rows = int(np.clip(n_rows / 32, max(40 * size, 2000), max(400 * size, 50_000)))
    hessian_passes = costs.hessian(n_rows) / costs.one_pass
    in_memory = isinstance(objective.source, MemorySource)
    # Beyond memory a pass costs far more than its arithmetic, so take as few as can be.
    use_newton = hessian_passes < (1 if in_memory else 12)

    inverse = None
    if start is None and 5 * sample_rows <= n_rows and fits_in_memory(64 * sample_rows * (objective.source.glimpse.design.row_size + 2)):
        sample = objective.variant(MemorySource(objective.source.sample(sample_rows, objective.loss.n_classes)))
        start, saw_every_column = _fit_sample(sample)
        if saw_every_column and not use_newton and costs.hessian(sample_rows) < 10 * costs.one_pass:
            inverse = factored(sample, start)
    if start is None:
        start = objective.null_point()
    if use_newton:
        return newton(objective, start, stop)

    # Before exact steps, go far enough that one Hessian serves for both the last step and the covariance.
    gap = 1e-14 / n_rows if stop.exact and hessian_passes > 4 else stop.gap
    rough = quasi_newton(objective, start, replace(stop, gap=gap), inverse)
    if stop.exact or (rough.status is Status.STALLED and fits_in_memory(objective.hessian_bytes)):
        final = newton(objective, rough.theta, stop)
        return replace(final, method=f"{rough.method}, then Newton", iterations=rough.iterations + final.iterations)
    return rough


def _fit_sample(sample: Objective) -> tuple[Floats, bool]:
    """A warm start, and whether every column varied in the sample.

    A weak ridge keeps a rare column, which may well separate the sample, from starting far out.
    """
    extent = sample.source.reduce(lambda block: sample.centered(block).design.extent(), np.maximum)
    n_rows = sample.source.n_rows
    penalty = replace(sample.penalty, l2=sample.penalty.l2 + 0.25 * np.nan_to_num(extent) ** 2 / n_rows)
    # The sample's own optimum is only about this close to the true one.
    return solve(sample.variant(penalty=penalty), gap=0.3 * sample.size / n_rows).theta, bool(extent.all())
