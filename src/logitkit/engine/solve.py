"""The one place that chooses a solver."""

from dataclasses import replace

import numpy as np

from logitkit.engine import preconditioners
from logitkit.engine.arrays import Floats
from logitkit.engine.centering import usual_spread
from logitkit.engine.costs import Costs
from logitkit.engine.memory import fits_in_memory
from logitkit.engine.objective import Objective, require_finite
from logitkit.engine.preconditioners import Inverse
from logitkit.engine.row_space import restated, suits_row_space
from logitkit.engine.solvers.absent_classes import without_absent_classes
from logitkit.engine.solvers.monitor import Verdict
from logitkit.engine.solvers.newton import newton
from logitkit.engine.solvers.one_vs_rest import class_by_class
from logitkit.engine.solvers.quasi_newton import quasi_newton
from logitkit.engine.solvers.result import Solution, Status, Stop
from logitkit.engine.sources import MemorySource
from logitkit.engine.threads import threads_for
from logitkit.progress import watched

# A Newton step that takes fewer nanoseconds than this is not worth avoiding.
_SMALL = 7e5
# Nor is one of this many seconds, where it checks a slow and so a doubtful quasi-Newton run.
_NEGLIGIBLE = 0.02
# Quasi-Newton iterations, after which the problem is too far from quadratic for them.
_PATIENCE = 300
# Each pass divides the gap by about the sample's rows per coefficient: these finish in 2, 3, 4 and 5 passes.
_ROWS_PER_COEFFICIENT = (8000, 400, 90, 40)
# A value this many times its column's usual spread is a code for "missing", or some such accident.
_OUTLIER = 1e5
# Whoever asks for a gap above this wants only a start, which is not worth checking.
_ROUGH = 1e-5


@watched()
def solve(
    objective: Objective,
    start: Floats | None = None,
    exact: bool = False,
    gap: float = Stop.gap,
    max_iterations: int = Stop.max_iterations,
) -> Solution:
    """Minimise `objective` to a relative `gap`, from `start` (a `theta`) if one is known.

    With `exact` the fit ends on Newton steps and the solution carries its Hessian. The caller must look
    at the solution's status: nothing is warned here.
    """
    if not max_iterations:
        here = require_finite(objective.first_order(objective.null_point() if start is None else start))
        value = here.value + float(np.sum(objective.penalty.l1 * np.abs(objective.split(here.theta)[1])))
        return Solution(objective, here.theta, value, Status.OUT_OF_ITERATIONS, "Newton", 0)
    if objective.loss.independent:
        return class_by_class(objective, start, lambda part, at: solve(part, at, exact, gap, max_iterations))
    if objective.loss.ordered and objective.by_rows and not objective.class_weights.all():
        return without_absent_classes(
            objective, lambda present: solve(present, None, False, gap, max_iterations)
        )
    stop = Stop(gap, exact, max_iterations)
    # A trial step may overflow; the line search sees that and backs off.
    with np.errstate(all="ignore"):
        if not objective.penalty.smooth:
            from logitkit.engine.solvers.proximal import proximal_newton

            return proximal_newton(objective, objective.null_point() if start is None else start, stop)
        costs = Costs(objective)
        small = costs.one_pass + costs.hessian(objective.source.n_rows) <= _SMALL and not objective.wide
        if small or not objective.by_rows:
            return newton(objective, objective.null_point() if start is None else start, stop)
        if exact:
            objective.require_hessian()
        with threads_for(objective.source.layout):
            return _solve_large(objective, start, stop, costs)


def _solve_large(objective: Objective, start: Floats | None, stop: Stop, costs: Costs) -> Solution:
    n_rows = objective.source.n_rows
    hessian_passes = costs.hessian(n_rows) / costs.one_pass
    # Beyond memory a pass costs far more than its arithmetic, so take as few as can be.
    use_newton = not isinstance(objective.source, MemorySource) and hessian_passes < 12
    guess = None
    if start is None and suits_row_space(objective):
        small, lift = restated(objective)
        solved = solve(small, gap=stop.gap / 100, max_iterations=stop.max_iterations)
        start = lift(solved.intercepts, solved.slopes)
    elif start is None:
        start, guess = _start_from_sample(objective, costs, want_guess=not use_newton)
    if use_newton:
        return newton(objective, start, stop)

    return _by_quasi_newton(objective, start, stop, costs, guess)


def _by_quasi_newton(
    objective: Objective, start: Floats, stop: Stop, costs: Costs, guess: Inverse | None
) -> Solution:
    """Newton takes over where the Hessian is wanted, or where the run leaves doubt and it can be afforded."""
    # Before exact steps, go so far that one Hessian serves for both the last step and the covariance.
    gap = (
        stop.gap
        if not stop.exact or costs.affords_hessian(passes=2)
        else stop.exact_gap(objective.source.n_rows)
    )
    affordable = stop.exact or costs.affords_hessian(_NEGLIGIBLE, passes=100)
    limit = min(stop.max_iterations, _PATIENCE) if affordable else stop.max_iterations
    rough, verdict = quasi_newton(objective, start, Stop(gap, stop.exact, limit), guess)
    if not stop.exact:
        over = rough.status is Status.UNBOUNDED or rough.iterations > stop.max_iterations
        if over or stop.gap > _ROUGH or verdict in (Verdict.CERTAIN, Verdict.ONE_STEP_AWAY):
            return rough
        if rough.converged and not _has_outliers(objective):
            if verdict is Verdict.BARRING_OUTLIERS or not costs.affords_hessian(
                _NEGLIGIBLE, rough.iterations
            ):
                return rough
            stop = replace(stop, gap=30 * stop.gap)  # a check needs no great precision
        elif not affordable:
            return _much_further(rough, stop)
    final = newton(objective, rough.theta, stop)
    return replace(final, method="quasi-Newton, then Newton", iterations=rough.iterations + final.iterations)


def _has_outliers(objective: Objective) -> bool:
    """One wild value can hide a whole column from the quasi-Newton solver, until the gap is tiny."""
    spread = usual_spread(objective.source, objective.source.preview.design.center())
    return bool(spread.any() and np.any(objective.extent()[spread > 0] > _OUTLIER * spread[spread > 0]))


def _much_further(rough: Solution, stop: Stop) -> Solution:
    further, _ = quasi_newton(rough.objective, rough.theta, replace(stop, gap=stop.gap / _OUTLIER**2))
    status = Status.CONVERGED if rough.converged else further.status
    return replace(further, status=status, iterations=rough.iterations + further.iterations)


def _start_from_sample(objective: Objective, costs: Costs, want_guess: bool) -> tuple[Floats, Inverse | None]:
    """For tall data, a sample's optimum and, if it is any guide, the inverse of the sample's Hessian."""
    source, size = objective.source, objective.size
    sizes = [max(rows * size, 2000) for rows in _ROWS_PER_COEFFICIENT]
    if isinstance(source, MemorySource):
        n_rows = next((rows for rows in sizes if 20 * rows <= source.n_rows), sizes[-1])
    else:
        n_rows = max(min(sizes[1], 200_000), sizes[-1], min(50_000, source.n_rows // 5))
    if 5 * n_rows > source.n_rows or not fits_in_memory(32 * n_rows * (source.layout.row_size + 4)):
        return objective.null_point(), None

    sample = objective.variant(MemorySource(source.sample(n_rows, objective.loss.n_classes)))
    extent = np.nan_to_num(sample.extent())
    # A weak ridge keeps a rare column, which may well separate the sample, from starting far out.
    ridge = sample.penalty.l2 + extent**2 / (4 * n_rows)
    steadied = sample.variant(penalty=replace(sample.penalty, l2=ridge))
    # The sample's own optimum is only about `size / n_rows` from the true one.
    start = solve(steadied, gap=0.5 * size / n_rows).theta
    useful = want_guess and extent.all() and costs.hessian(n_rows) < 10 * costs.one_pass
    return start, preconditioners.exact(sample, start) if useful else None
