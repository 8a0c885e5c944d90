"""A finite estimate where only some rows are separated.

The likelihood has a limit, in which those rows' impossible classes have no chance. The other coefficients
have their usual estimates and errors there (Geyer 2009). The directions that lead to the limit are then
settled on their own rows alone, with half an observation of each class added, as Firth's method does for a
level.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from logitkit.engine.arrays import Floats, sum_by_code
from logitkit.engine.blocks import Block, join
from logitkit.engine.linear import solve_semidefinite
from logitkit.engine.objective import Local, Objective
from logitkit.engine.solvers.line_search import backtrack
from logitkit.engine.solvers.result import Solution, Status
from logitkit.engine.sources import MemorySource
from logitkit.fitting.problem import Problem
from logitkit.fitting.separation.columns import class_shares
from logitkit.fitting.separation.tails import Tails

# At so many logits, a probability is lost in rounding.
_FAR = 60.0
# A direction is flat if it has less information than this for a move of one logit in its farthest row.
_FLAT = 1e-7
_ROUNDING = 1e-7  # of a direction's largest entry
# With more of the observations predicted perfectly, the separation counts as complete.
_MOST_CERTAIN = 0.9


class Finite(NamedTuple):
    """`solution` has the finite `theta`, the limit's value, and the information of both parts."""

    solution: Solution
    tails: Tails


def limit_of(problem: Problem, directions: Floats) -> Solution:
    """Fit from far along the raw `directions`, which spares the solver the long way there."""
    objective = problem.objective
    far = objective.from_raw(*objective.split(_FAR * directions.sum(axis=0)))
    return problem.solve(exact=True, theta=objective.null_point() + far)


def flat_directions(limit: Solution, n_observations: float, known: Floats, held: np.ndarray | None) -> Floats:
    """Rows that span the directions of `theta` with no curvature left, beyond the `known` ones."""
    objective = limit.objective
    assert limit.hessian is not None
    extent = np.tile(objective.extent(), objective.loss.n_scores)
    scale = objective.join(np.ones(objective.n_intercepts), np.where(extent > 0, extent, 1.0))
    pins = sparse.csr_array(known * scale)
    information = limit.hessian * n_observations / scale / scale[:, None] + (pins.T @ pins).toarray()
    if held is not None:
        information[held, held] += 1.0
    if not objective.by_rows:  # tied entries cannot move apart
        information += np.eye(objective.size) - objective.balanced(np.eye(objective.size))
    tolerance = max(_FLAT, 1e-14 * n_observations)
    factor, order, rank, _ = dpstrf(information, tol=tolerance)
    if information.diagonal().max() <= tolerance:  # LAPACK takes the first pivot unasked
        rank = 0
    flat = np.zeros((objective.size - rank, objective.size))
    basic = solve_triangular(factor[:rank, :rank], factor[:rank, rank:]) if rank else np.empty((0, len(flat)))
    flat[:, order - 1] = np.hstack([-basic.T, np.eye(len(flat))])
    flat[np.abs(flat) <= _ROUNDING * np.abs(flat).max(axis=1, keepdims=True, initial=0.0)] = 0.0
    return flat / scale


def finite_estimate(
    problem: Problem, limit: Solution, known: Floats, held: np.ndarray | None
) -> Finite | None:
    """None unless the rows that are not separated still tell something. `known` are raw directions."""
    objective, n_observations = limit.objective, problem.observations.sum()
    if limit.hessian is None or limit.status not in (Status.CONVERGED, Status.UNBOUNDED):
        return None
    known = np.reshape([objective.from_raw(*objective.split(row)) for row in known], (-1, objective.size))
    directions = np.vstack([known, flat_directions(limit, n_observations, known, held)])
    if not len(directions) or (shifts := _Shifts.of(objective, directions, len(known))) is None:
        return None
    rows, loss = shifts.rows, objective.loss
    intercepts, slopes = objective.to_raw(limit.theta)
    chances, shares = loss.probabilities(rows.scores(slopes), intercepts), class_shares(rows, loss.n_classes)
    if np.isnan(chances).any():  # thresholds have crossed on the way, so that the limit is no model
        return None
    certain = rows.row_weights() @ ((chances * shares).sum(axis=0) > 1 - 1e-6)
    one_sided, bounded = shifts.sides(problem)
    estimable = ~shifts.directions[:, objective.n_intercepts :].any(axis=0)
    if certain > _MOST_CERTAIN * objective.total_weight or not (one_sided.all() or estimable.any()):
        return None

    added = problem.family.pseudo_count * problem.unit_weight * shifts.leverages()
    counts = shares * rows.row_weights() + added
    by_class = [
        Block(rows.design, np.full(rows.n_rows, code), each, rows.offset) for code, each in enumerate(counts)
    ]
    own = objective.variant(MemorySource(join(by_class)))
    along = sparse.csr_array(shifts.directions)
    here = _minimum_along(own, along, limit.theta + shifts.towards_null(objective, limit.theta) @ along)
    move = here.theta - limit.theta
    if not np.isfinite(here.value) or move @ limit.hessian @ move * n_observations > 0.01 * len(directions):
        return None  # it was no separation, but an outlier that held a column's curvature

    # The separated rows inform these directions alone, and so leave all else as it is in the limit.
    coupling = along @ here.hessian * own.total_weight
    covariance = np.linalg.pinv(along @ coupling.T, hermitian=True)
    information = coupling.T @ covariance @ coupling
    hessian = limit.hessian + information / objective.total_weight
    theta = here.theta
    if (signs := problem.shrinkage.signs) is not None:
        slopes = objective.split(theta)[1]
        slopes[signs * slopes < 0] = 0.0
    intercepts, slopes = objective.to_raw(theta)
    unit = problem.unit_weight
    rises = shifts.rises(
        partial(loss.log_probabilities, intercepts=intercepts), rows.scores(slopes), counts / unit
    )
    # These profiles take the rows as independent, which would flatter a model of groups.
    bounded &= "profile" not in problem.family.unsupported
    tails = Tails.of(shifts.directions, covariance * unit, bounded, rises, information * unit)
    return Finite(replace(limit, theta=theta, hessian=hessian, status=Status.CONVERGED), tails)


class _Shifts(NamedTuple):
    """The `rows` whose scores some `directions` move. Row k * n + i of `matrix` is score k of row i."""

    rows: Block
    directions: Floats
    matrix: Any

    @classmethod
    def of(cls, objective: Objective, directions: Floats, n_known: int) -> "_Shifts | None":
        """None if a direction moves thresholds apart, which no change of the scores can stand for."""
        loss, spread = objective.loss, objective.extent()
        raw = [objective.to_raw(direction) for direction in directions]
        intercepts, slopes = (np.array(part) for part in zip(*raw, strict=True))
        intercepts = loss.intercept_sign * intercepts.reshape(len(raw), loss.n_scores, -1)
        sizes = (np.abs(slopes) * spread).max(axis=(1, 2), initial=0.0)
        if (np.ptp(intercepts, axis=2).max(axis=1) > _ROUNDING * sizes).any() or not sizes.all():
            return None
        coefficients = np.concatenate([intercepts[:, :, :1], slopes], axis=2) / sizes[:, None, None]
        # A row that any direction moves is moved by a random blend of them.
        blend = np.tensordot(np.random.default_rng(0).uniform(1, 2, len(raw)), coefficients, 1)
        rows = join(objective.source.sum(partial(_moved_rows, blend), 2**16)[0])
        if not rows.n_rows:
            return None
        columns = sparse.hstack([np.ones((rows.n_rows, 1)), rows.design.to_csc()], format="csr")
        matrix = sparse.vstack(
            [columns @ sparse.csc_array(by_score.T) for by_score in coefficients.swapaxes(0, 1)]
        )
        matrix, directions = _pruned(matrix), directions / sizes[:, None]
        if 0 < n_known < len(raw):  # the others need not move the rows that the known ones settle
            products = (matrix[:, :n_known].T @ matrix).toarray()
            mixing = np.eye(len(raw))
            mixing[:n_known, n_known:] = -np.linalg.lstsq(products[:, :n_known], products[:, n_known:])[0]
            mixing[np.abs(mixing) < _ROUNDING] = 0.0
            matrix, directions = _pruned(matrix @ sparse.csc_array(mixing)), mixing.T @ directions
        return cls(rows, directions, matrix) if np.diff(matrix.indptr).all() else None

    def pairs(self) -> tuple[np.ndarray, np.ndarray, Floats]:
        """Each row with each direction that moves it, and the (K, pairs) change in its scores."""
        entries, n_rows = self.matrix.tocoo(), self.rows.n_rows
        score, row = np.divmod(entries.row, n_rows)
        keys, place = np.unique(entries.col.astype(np.int64) * n_rows + row, return_inverse=True)
        changes = np.zeros((self.matrix.shape[0] // n_rows, len(keys)))
        changes[score, place] = entries.data
        return keys % n_rows, keys // n_rows, changes

    def leverages(self) -> Floats:
        """Each row's share in the directions that move it. Those of a level add up to 1."""
        row, direction, changes = self.pairs()
        squares = np.abs(changes).max(axis=0) ** 2 * self.rows.row_weights()[row]
        shares = squares / np.bincount(direction, squares)[direction]
        return np.bincount(row, shares, self.rows.n_rows) / np.bincount(row, None, self.rows.n_rows).clip(1)

    def sides(self, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        """Which directions separate by themselves, and which of those have a row that no other one separates.

        Only the latter are bounded on one side. Any other can be reversed, if the rest go far enough.
        """
        row, direction, changes = self.pairs()
        shares, size = class_shares(self.rows, problem.family.n_classes)[:, row], len(self.directions)

        def gains() -> Iterator[Floats]:
            return (by_score @ changes * shares[code] for code, _, by_score in problem.family.margins())

        signs, alone = np.zeros((2, size), bool), np.zeros(size, bool)
        for gain in gains():
            signs[0, direction[gain > _ROUNDING]] = signs[1, direction[gain < -_ROUNDING]] = True
        one_sided = ~(signs[0] & signs[1])
        for gain in gains():
            moved = np.flatnonzero((np.abs(gain) > _ROUNDING) & one_sided[direction])
            alone[direction[moved[np.bincount(row[moved])[row[moved]] == 1]]] = True
        return one_sided, alone

    def towards_null(self, objective: Objective, theta: Floats) -> Floats:
        """The move along each direction that brings the rows' scores nearest those of the null model."""
        loss, (intercepts, slopes) = objective.loss, objective.to_raw(theta - objective.null_point())
        shift = loss.intercept_sign * intercepts.reshape(loss.n_scores, -1).mean(axis=1, keepdims=True)
        excess = (self.rows.design.multiply(slopes) + shift).ravel()
        return -solve_semidefinite((self.matrix.T @ self.matrix).toarray(), self.matrix.T @ excess)

    def rises(self, log_probabilities: Any, scores: Floats, counts: Floats) -> Any:
        """A function from a step along each direction to the rise in its own rows' loss."""
        row, direction, changes = self.pairs()
        scores, counts = scores[:, row], counts[:, row]

        def losses(steps: Floats) -> Floats:
            logs = log_probabilities(scores + changes * steps[direction])
            return -sum_by_code(direction, np.einsum("cn,cn->n", counts, logs), len(steps))

        least = losses(np.zeros(len(self.directions)))
        return lambda steps: losses(steps) - least


def _moved_rows(blend: Floats, block: Block) -> tuple[list[Block]]:
    moved = (np.abs(block.design.multiply(blend[:, 1:]) + blend[:, :1]) > _ROUNDING).any(axis=0)
    return ([block.rows(np.flatnonzero(moved & (block.row_weights() > 0)))],)


def _pruned(matrix: Any) -> Any:
    matrix = sparse.csc_array(matrix)
    matrix.data[np.abs(matrix.data) < _ROUNDING] = 0.0
    matrix.eliminate_zeros()
    return matrix


def _minimum_along(objective: Objective, directions: Any, start: Floats) -> Local:
    """Newton's method within the span of some directions, each of which the loss bounds on both sides."""
    here = objective.second_order(start)
    for _ in range(100):
        gradient = directions @ here.gradient
        move = -solve_semidefinite(directions @ (directions @ here.hessian).T, gradient)
        # In its tails the loss is all but straight, and a whole step would overshoot far.
        there = backtrack(objective.second_order, here, np.clip(move, -5, 5) @ directions)
        if there is None or -gradient @ move < 1e-12 * here.value:
            return there or here
        here = there
    return here
