"""Separation: a direction in which the likelihood rises for ever, so that no finite estimate exists."""

from collections.abc import Sequence

import numpy as np

from logitkit.data.cells import Label
from logitkit.data.encoding import Encoding
from logitkit.data.messages import listing
from logitkit.engine.arrays import Floats, Indices, namespace, to_host
from logitkit.engine.losses import Loss, Ordinal
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.result import Solution, Status
from logitkit.engine.sources import Block
from logitkit.findings import Finding
from logitkit.fitting.collinearity import looks_singular, variables_of
from logitkit.fitting.separation_by_column import class_members, separating_columns

# Past this many coefficients the linear program is slower than the fit, and the solver's word is taken.
_LARGEST_PROGRAM = 200
_FEASIBLE = 1e-7


def find_separation(
    solution: Solution, encoding: Encoding, target: str, classes: Sequence[Label]
) -> Finding | None:
    """What separates the classes in an unpenalised fit, if anything. An exact, well-posed fit reads no rows."""
    objective = solution.objective
    exact = solution.hessian is not None
    if exact and not (_looks_unbounded(solution) and _has_certain_rows(solution)):
        return None
    complete = -solution.loglik < 1e-6 * objective.class_weights.min()
    finding = separating_columns(objective, encoding, target, classes, complete)
    if finding or (solution.converged and not exact):
        return finding

    spread = objective.source.moments()[1]
    if objective.size <= _LARGEST_PROGRAM and namespace(objective.source.glimpse.target) is namespace(spread):
        direction = _separating_direction(solution, spread)
    else:
        direction = solution.last_step if solution.status is Status.UNBOUNDED else None
    if direction is None:
        return None
    sizes = np.abs(objective.split(direction)[1]).max(axis=0) * spread
    columns = np.argsort(-sizes)[: np.count_nonzero(sizes > 1e-6 * sizes.max())]
    kind, rows = ("Complete", "every row") if complete else ("Quasi-complete", "some rows")
    return Finding(
        "separation",
        variables_of(encoding, encoding.term_of[columns]),
        f"{kind} separation: a combination of {listing([encoding.names[j] for j in columns])} predicts "
        f"{target} perfectly in {rows}, so maximum likelihood has no finite estimate.",
    )


def _looks_unbounded(solution: Solution) -> bool:
    """A diverging coefficient either still moves by a few percent a step, or has lost all curvature."""
    if not solution.converged or solution.hessian is None or solution.last_step is None:
        return True
    size = np.abs(solution.theta)
    flat = size**2 * solution.hessian.diagonal() < 1e-12
    return bool((flat | (np.abs(solution.last_step) > 0.005 * size)).any()) or looks_singular(solution)


def _has_certain_rows(solution: Solution) -> bool:
    """Whether some fitted probability has all but vanished, as it must have under separation."""
    loss, (intercepts, slopes) = solution.objective.loss, solution.objective.split(solution.theta)

    def count(block: Block) -> tuple[int]:
        return (np.count_nonzero(to_host(loss.probabilities(block.scores(slopes), intercepts)) < 1e-5),)

    return solution.objective.sum(count)[0] > 0


def _separating_direction(solution: Solution, spread: Floats) -> Floats | None:
    """A direction that lowers no row's margin and raises some, with few columns in it.

    The linear program starts from the rows nearest the fitted boundary, and takes in those that contradict
    its answer. If some rows rule out every direction, so do all.
    """
    from scipy.optimize import linprog

    objective = solution.objective
    rules, m = _margin_rules(objective.loss), objective.loss.n_intercepts
    scale = objective.join(np.ones(m), np.tile(np.where(spread > 0, spread, 1.0), objective.loss.n_scores))
    cost = objective.join(np.zeros(m), np.ones(objective.slope_shape))
    count = 10 * objective.size + 200
    total, tightest = _tightest(objective, rules, solution.theta, count, np.inf)
    constraints = np.vstack([total / objective.source.n_rows, tightest]) / scale
    while True:
        floors = np.eye(1, len(constraints))[0]  # the mean margin is at least 1, and no margin is negative
        signed = np.hstack([constraints, -constraints])
        answer = linprog(np.tile(cost, 2), A_ub=-signed, b_ub=-floors, method="highs")
        if answer.status != 0:
            return None
        scaled = np.subtract(*np.split(answer.x, 2))
        allowed = -_FEASIBLE * max(np.abs(scaled).sum(), 10.0)
        _, broken = _tightest(objective, rules, scaled / scale, count, allowed)
        if not len(broken):
            return scaled / scale
        constraints = np.vstack([constraints, broken / scale])


def _margin_rules(loss: Loss) -> list[tuple[int, Floats, Floats]]:
    """Each margin that a row of a class should have: the class, and the signs of the intercepts and scores."""
    if isinstance(loss, Ordinal):
        units, one = np.eye(loss.n_intercepts), np.ones(1)
        return [rule for k, unit in enumerate(units) for rule in ((k, unit, -one), (k + 1, -unit, one))]
    logits = np.eye(loss.n_classes)[:, -loss.n_scores :]
    pairs = ((k, own - other) for k, own in enumerate(logits) for other in np.delete(logits, k, axis=0))
    return [(k, signs, signs) for k, signs in pairs]


def _tightest(
    objective: Objective, rules: list[tuple[int, Floats, Floats]], theta: Floats, count: int, below: float
) -> tuple[Floats, Floats]:
    """Margins as linear functions of `theta`: the sum of all, and the `count` smallest of those `below` a bound."""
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
