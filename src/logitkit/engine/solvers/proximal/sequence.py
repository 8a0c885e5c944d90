"""One penalty after another on one set of columns, each fit starting from those before it."""

from collections.abc import Iterator

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block
from logitkit.engine.costs import Costs
from logitkit.engine.memory import fits_in_memory
from logitkit.engine.objective import Local, Objective, require_finite
from logitkit.engine.penalty import Penalty
from logitkit.engine.solvers.proximal.hessian import HessianModel
from logitkit.engine.solvers.proximal.steps import FlatPenalty, Found, QuadraticModel, Step, minimize
from logitkit.engine.solvers.result import Stop
from logitkit.engine.sources import MemorySource

# A Hessian of this many coefficients is always cheap to use, and one of this many never is.
FEW, _MANY = 100, 2500
_MANY_IF_WIDE = 1000  # 8 MB; more would dwarf wide data
_QUICK = 3e-3  # seconds
_FACTORS = 10  # in a step from a Hessian


def rows_in_memory(objective: Objective) -> Block | None:
    source = objective.source
    return source.block if isinstance(source, MemorySource) and source.layout.on_host else None


def has_cheap_hessian(objective: Objective) -> bool:
    """Between those sizes it is cheap if it is much smaller than the data, or if every pass is dear."""
    source, size = objective.source, objective.size
    if size <= FEW or not objective.by_rows:
        return True
    if size > _MANY:
        return False
    entries = source.n_rows * source.layout.row_size * objective.loss.n_scores
    return 10 * size**2 <= entries or (rows_in_memory(objective) is None and not objective.wide)


def solve_each(
    objective: Objective, unit: Penalty, strengths: Floats, batch: range, known: dict[int, Floats], stop: Stop
) -> Iterator[Found]:
    """Solve for the strengths whose numbers are in `batch`. `known` holds the latest points, by number."""
    model, penalty = _model(objective), FlatPenalty.of(objective, unit)
    sample = model.sample if isinstance(model, HessianModel) and len(strengths) == 1 else None
    if sample is not None and not objective.split(known[0])[1].any():
        next(solve_each(sample, unit, strengths, batch, known, Stop(1e-2, max_iterations=15)))
    for i in batch:
        if i in known:
            theta = np.where(known[i] * penalty.signs < 0, 0.0, known[i])
        elif i > 1:
            theta = _extrapolate(objective, known.pop(i - 2), known[i - 1], strengths[i - 2 : i + 1], penalty)
        else:
            theta = known[0]
        with np.errstate(all="ignore"):  # a trial step may overflow
            here = require_finite(model.evaluate(theta))
            # Far out there is no curvature to steer by, so a start that is worse than a guess is dropped.
            if here.value > 1.1 * np.log(objective.loss.n_classes):
                here = model.evaluate(objective.null_point())
            found = minimize(model, penalty.times(strengths[i]), here, stop, objective.n_intercepts)
        known[i] = found.theta
        yield found


def _model(objective: Objective) -> QuadraticModel:
    rows = rows_in_memory(objective)
    # Where a Hessian is this quick, descent would save less than loading its kernel costs.
    if rows is None or has_cheap_hessian(objective) or Costs(objective).affords_hessian(_QUICK):
        return HessianModel(objective)
    return _ColumnsFirst(objective, rows)


class _ColumnsFirst:
    """Descent on the columns, until one of its steps costs more than one from a Hessian would.

    That happens on nearly collinear columns, where descent is not only slow but may stop short.
    """

    def __init__(self, objective: Objective, rows: Block) -> None:
        from logitkit.engine.solvers.proximal.columns import ColumnModel

        self._objective, self._columns = objective, ColumnModel(objective, rows.design)
        self._model: QuadraticModel = self._columns
        self.margin, self._price = self._model.margin, np.inf
        most = _MANY_IF_WIDE if objective.wide else _MANY
        if objective.size <= most and fits_in_memory(objective.hessian_bytes):
            self._price = Costs(objective).hessian(rows.n_rows) + _FACTORS * Costs.factor(objective.size)

    def evaluate(self, theta: Floats) -> Local:
        return self._model.evaluate(theta)

    def improve(self, here: Local, far: bool) -> bool:
        return self._model.improve(here, far)

    def minimum(self, here: Local, penalty: FlatPenalty, tolerance: float, value: float) -> Step:
        if self._model is self._columns and self._columns.step_cost > self._price:
            self._model = HessianModel(self._objective)
            here = self.evaluate(here.theta)
        return self._model.minimum(here, penalty, tolerance, value)


def _extrapolate(
    objective: Objective, older: Floats, old: Floats, strengths: Floats, penalty: FlatPenalty
) -> Floats:
    """Continue the path in a straight line against the log of the strength, if the grid is fine."""
    first, second, third = strengths.tolist()
    if not 0 < first / 2 < third < second < first:
        return old
    theta = old + min(np.log(third / second) / np.log(second / first), 2.0) * (old - older)
    theta[penalty.kinked & (theta * old <= 0)] = 0.0
    return old if objective.loss.ordered and np.any(np.diff(objective.split(theta)[0]) <= 0) else theta
