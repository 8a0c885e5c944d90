"""One kind of penalty at many strengths, each fit starting from the one before."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.designs import Dense
from logitkit.engine.objective import Objective, require_finite
from logitkit.engine.penalty import Penalty
from logitkit.engine.row_space import restated, suits_row_space
from logitkit.engine.solve import solve
from logitkit.engine.solvers.one_vs_rest import against_the_rest
from logitkit.engine.solvers.proximal import has_cheap_hessian, solve_sequence
from logitkit.engine.solvers.proximal.steps import pull
from logitkit.engine.solvers.result import Status, Stop
from logitkit.engine.sources import MemorySource, Source

# A ridge never empties the model, so its grid starts where that of this much L1 would, as in glmnet.
_LEAST_L1_RATIO = 1e-3
# A lasso of this strength holds every penalised slope at zero.
_PROHIBITIVE = 1e100


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """All of a penalty but its strength. A mask may be one value for all columns."""

    l1_ratio: float
    standardized: bool | NDArray[np.bool_] = False
    penalized: bool | NDArray[np.bool_] = True
    signs: Indices | None = None

    def penalty(self, source: Source, strength: float = 1.0) -> Penalty:
        """To standardise a column is to penalise its slope per standard deviation in `source`."""
        scale = 1.0 * self.penalized
        if strength and np.any(self.standardized):
            deviation = source.moments()[1]
            scale = scale * np.where(self.standardized & (deviation > 0), deviation, 1.0)
        return Penalty(
            strength * self.l1_ratio * scale, strength * (1 - self.l1_ratio) * scale**2, self.signs
        )

    def grid(self, objective: Objective, depth: float, count: int | None = None) -> Floats:
        """Strengths from the least that empties the model down to `depth` times a lasso's least.

        There are `count` of them, or else ten to a decade; for a ridge, which changes more slowly, four.
        """
        lasso = replace(self, l1_ratio=1.0).penalty(objective.source)
        parts = _binary_parts(objective) or [objective]
        top = max(_emptying_strength(part, lasso) for part in parts) or 1.0
        first, last = top / max(self.l1_ratio, _LEAST_L1_RATIO), top * depth
        per_decade = 10 if self.l1_ratio else 4
        return np.geomspace(first, last, count or round(per_decade * np.log10(first / last)) + 1)


class Stage(NamedTuple):
    """The fit at one strength, for the columns as given."""

    intercepts: Floats
    slopes: Floats
    iterations: int
    converged: bool


def follow(objective: Objective, unit: Penalty, strengths: Floats, stop: Stop) -> Iterator[Stage]:
    """Fit an `objective` that has no penalty, plus each of the falling `strengths` times `unit`."""
    if parts := _binary_parts(objective):
        for stages in zip(*(follow(part, unit, strengths, stop) for part in parts), strict=True):
            intercepts, slopes, iterations, converged = zip(*stages, strict=True)
            yield Stage(np.concatenate(intercepts), np.concatenate(slopes), max(iterations), all(converged))
    elif unit.smooth and objective.wide and suits_row_space(ridge := objective.variant(penalty=unit)):
        small, lift = restated(ridge)
        closer = replace(stop, gap=stop.gap / 10)  # nothing checks these fits on X itself
        for stage in follow(small.variant(penalty=Penalty()), small.penalty, strengths, closer):
            theta = lift(stage.intercepts, stage.slopes)
            yield Stage(*objective.to_raw(theta), stage.iterations, stage.converged)
    elif unit.smooth and not _keeps_its_work(objective):
        yield from _follow_ridge(objective, unit, strengths, stop)
    else:
        for found in solve_sequence(objective, unit, strengths, objective.null_point(), stop):
            yield Stage(*objective.to_raw(found.theta), found.iterations, found.status is Status.CONVERGED)


def _keeps_its_work(objective: Objective) -> bool:
    """Whether a ridge path gains from a Hessian or from packed columns that last for all its strengths."""
    source = objective.source
    plain = isinstance(source, MemorySource) and isinstance(source.layout, Dense) and not objective.wide
    return has_cheap_hessian(objective) or (plain and objective.loss.n_scores == 1)


def _follow_ridge(objective: Objective, unit: Penalty, strengths: Floats, stop: Stop) -> Iterator[Stage]:
    theta = None
    for strength in strengths:
        penalized = objective.variant(penalty=Penalty(l2=strength * unit.l2))
        solution = solve(penalized, theta, False, stop.gap, stop.max_iterations)
        theta = solution.theta
        yield Stage(solution.intercepts, solution.slopes, solution.iterations, solution.converged)


def _binary_parts(objective: Objective) -> list[Objective]:
    loss = objective.loss
    return [against_the_rest(objective, k) for k in range(loss.n_classes if loss.independent else 0)]


def _emptying_strength(objective: Objective, lasso: Penalty) -> float:
    """The largest gradient of a penalised slope, over its penalty, where all such slopes are zero."""
    l1 = np.broadcast_to(lasso.l1, objective.source.n_columns)
    theta = objective.null_point()
    if not (l1.all() and objective.by_rows and objective.source.preview.offset is None):
        theta = solve(objective.variant(penalty=replace(lasso, l1=_PROHIBITIVE * l1)), gap=1e-12).theta
    force = pull(objective.split(require_finite(objective.first_order(theta)).gradient)[1], lasso.signs)
    return float((force[:, l1 > 0] / l1[l1 > 0]).max(initial=0.0))
