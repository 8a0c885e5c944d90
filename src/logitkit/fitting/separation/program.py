"""The linear program that finds a separating combination of columns."""

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.objective import Objective
from logitkit.engine.sources import Block
from logitkit.families.base import Margin
from logitkit.fitting.separation.columns import class_members

_FEASIBLE = 1e-7  # the program's own tolerance
_MOST_ROUNDS = 100


def separating_direction(
    objective: Objective, rules: list[Margin], theta: Floats, spread: Floats
) -> Floats | None:
    """A direction that lowers no row's margin and raises some, with few columns in it.

    The program starts from the rows nearest the boundary that `theta` draws, and takes in those that
    contradict its answer. If some rows rule out every direction, so do all.
    """
    from scipy.optimize import linprog

    m, count = objective.loss.n_intercepts, 10 * objective.size + 200
    scale = objective.join(np.ones(m), np.tile(np.where(spread > 0, spread, 1.0), objective.loss.n_scores))
    cost = objective.join(np.zeros(m), np.ones(objective.slope_shape))
    total, tightest = _tightest(objective, rules, theta, count, np.inf)
    margins = np.vstack([total / objective.source.n_rows, tightest]) / scale
    for _ in range(_MOST_ROUNDS):
        floors = np.eye(1, len(margins))[0]  # the mean margin is at least 1, and no margin is negative
        answer = linprog(np.tile(cost, 2), np.hstack([-margins, margins]), -floors, method="highs")
        if answer.status != 0:
            break
        scaled = np.subtract(*np.split(answer.x, 2))
        _, broken = _tightest(
            objective, rules, scaled / scale, count, -_FEASIBLE * max(np.abs(scaled).sum(), 10.0)
        )
        if not len(broken):
            return scaled / scale
        margins = np.vstack([margins, broken / scale])
    return None


def _tightest(
    objective: Objective, rules: list[Margin], theta: Floats, count: int, below: float
) -> tuple[Floats, Floats]:
    """Margins as linear functions of `theta`: the sum of all, and the `count` smallest `below` a bound."""
    intercepts, slopes = objective.split(theta)
    m, n_classes, center = objective.n_intercepts, objective.loss.n_classes, objective.center

    def of_block(block: Block) -> tuple[Floats, Floats]:
        design = block.design.minus(center)
        members, scores = class_members(block, n_classes), design.multiply(slopes)
        sums = design.multiply_transposed(members.astype(np.float64))
        total, found = np.zeros(len(theta)), []
        for code, by_intercept, by_score in rules:
            total += np.concatenate([by_intercept[:m] * members[code].sum(), np.kron(by_score, sums[code])])
            margins = np.where(members[code], by_intercept @ intercepts + by_score @ scores, np.inf)
            rows = _smallest(margins, count // len(rules) + 1, below)
            columns = np.kron(by_score, design.rows(rows).to_dense()).reshape(len(rows), len(theta) - m)
            found.append(np.hstack([np.tile(by_intercept[:m], (len(rows), 1)), columns]))
        return total, np.vstack(found)

    def merged(first: tuple[Floats, Floats], second: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
        found = np.unique(np.vstack([first[1], second[1]]), axis=0)
        return first[0] + second[0], found[_smallest(found @ theta, count, below)]

    return objective.source.reduce(of_block, merged, 50 * count)


def _smallest(values: Floats, count: int, below: float) -> Indices:
    rows = np.flatnonzero(values < below)
    return rows if len(rows) <= count else rows[np.argpartition(values[rows], count)[:count]]
