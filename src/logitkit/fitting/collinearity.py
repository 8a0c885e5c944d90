"""Columns that earlier columns determine, and columns that they very nearly do.

The products X'X keep only half the digits of X, so they can name suspects but not judge them. A suspect is
judged by its residual on the rows. If that is more than rounding it takes the column's place in the fit.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf, dtrtri

from logitkit.data.encoding import Encoding
from logitkit.data.messages import listing
from logitkit.engine.arrays import Floats, Indices, namespace, row_sums, to_device, to_host
from logitkit.engine.centering import centered
from logitkit.engine.designs import Dense, Design, Stacked
from logitkit.engine.solvers.result import Solution
from logitkit.engine.sources import Block, MemorySource, Source
from logitkit.findings import Finding
from logitkit.fitting.problem import Problem

# A column is a suspect if the earlier ones leave less than this share of its sum of squares.
_SUSPICIOUS = 1e-10
# It is redundant if its residual is within the rounding of the stored numbers, or this share of its
# spread, which is R's tolerance for a logistic regression.
_DOUBLE_ROUNDING, _SINGLE_ROUNDING, _NEGLIGIBLE = 1e-15, 2e-7, 1e-11
_MOST_ROUNDS, _MOST_EXPLAINED = 6, 5


@dataclass(frozen=True, eq=False)
class Basis:
    """The `close` columns are replaced by `recipes @ (x - center)`."""

    close: Indices
    recipes: Floats
    center: Floats

    @property
    def shifts(self) -> Floats:
        """What each new column lacks of the same recipe on raw columns."""
        shifts = np.zeros(len(self.center))
        shifts[self.close] = self.recipes @ self.center
        return shifts

    def raw(self, slopes: Floats) -> Floats:
        others = slopes.copy()
        others[:, self.close] = 0.0
        return others + slopes[:, self.close] @ self.recipes

    def separable(self, columns: Indices) -> bool:
        """Whether holding these slopes at zero means the same in this basis as for the columns as given."""
        others = self.recipes[~np.isin(self.close, columns)]
        return not others[:, columns].any()

    def applied_to(self, problem: Problem) -> Problem:
        return replace(
            problem, observed=problem.observed.transformed(self.rows), start=None, center=None, basis=self
        )

    def rows(self, block: Block) -> Block:
        design = block.design
        parts: list[Design] = []
        residuals = centered(block, self.center if self.center.any() else None).design.multiply(self.recipes)
        for place, (last, column) in enumerate(zip([-1, *self.close], [*self.close, None], strict=True)):
            if len(between := np.arange(design.shape[1])[last + 1 : column]):
                run = design.columns(between)
                parts += run.parts if isinstance(run, Stacked) else [run]
            if column is not None:
                parts.append(Dense(residuals[place : place + 1, :].T))
        if not isinstance(design, Dense):
            return block._replace(design=Stacked(parts))
        return block._replace(
            design=Dense(namespace(residuals).concat([p.to_dense() for p in parts], axis=1))
        )


class Dependence(NamedTuple):
    redundant: Indices
    basis: Basis | None  # of the columns that are left
    findings: list[Finding]


def looks_singular(solution: Solution) -> bool:
    """Whether the Hessian that the solver formed leaves room for a redundant column. It reads no rows."""
    objective = solution.objective
    assert solution.hessian is not None
    center = np.concatenate([np.zeros(objective.n_intercepts), *[objective.center] * objective.loss.n_scores])
    return bool(_suspects(solution.hessian, _DOUBLE_ROUNDING * center).any())


def dependent_columns(problem: Problem) -> Dependence:
    """Which columns to leave out, and in what basis to fit the others. Later columns go first, as in R."""
    objective, width = problem.objective, problem.source.n_columns
    source, center = problem.family.informative(problem.source), objective.center
    sample_size = 4 * width + 200
    if source.n_rows > 4 * sample_size:  # columns that differ in a sample differ in all rows
        sample = _gram(MemorySource(source.sample(sample_size, objective.loss.n_classes)), center)
        if not _examined(sample, _rounding(source, center, sample), problem.intercept).any():
            return Dependence(np.empty(0, np.intp), None, [])

    gram = _gram(source, center)
    spread, rounding = np.sqrt(gram.diagonal()), _rounding(source, center, gram)
    # Row j makes the present column j from the centred ones, of which column 0 is the intercept.
    recipes, redundant, basis = np.eye(width + 1), np.zeros(width + 1, bool), None
    for _ in range(_MOST_ROUNDS):
        suspects = _examined(gram, np.abs(recipes) @ rounding, problem.intercept, redundant)
        if not suspects.any():
            break
        clear = ~suspects & ~redundant & (np.arange(width + 1) >= (not problem.intercept))
        recipes[suspects] -= (
            _on_earlier(gram, np.flatnonzero(clear), np.flatnonzero(suspects)) @ recipes[clear]
        )
        squares, weight = source.sum(partial(_residual_squares, center, recipes[suspects]))
        limit = np.abs(recipes[suspects]) @ rounding + _NEGLIGIBLE * spread[suspects]
        redundant[suspects] = np.sqrt(squares / weight) <= limit
        if redundant[suspects].all():
            break
        close = np.flatnonzero(~redundant & (np.count_nonzero(recipes, axis=1) > 1))
        basis = Basis(close - 1, recipes[close, 1:], center)
        # The new columns are centred by their recipes' intercepts.
        moved = center.copy()
        moved[close - 1] = -recipes[close, 0]
        gram = _gram(source.transformed(basis.rows), moved)

    kept = np.flatnonzero(~redundant[1:])
    close = np.flatnonzero(np.count_nonzero(recipes[kept + 1], axis=1) > 1)
    basis = Basis(close, recipes[kept[close] + 1][:, kept + 1], center[kept]) if len(close) else None
    shares = np.abs(recipes[1:, 1:]) * spread[1:]
    constant = redundant[1:] & (shares.diagonal() <= 2 * rounding[1:])
    findings = _findings(problem, shares, constant, redundant[1:] & ~constant, kept[close])
    return Dependence(np.flatnonzero(redundant[1:]), basis, findings)


def constant_columns(problem: Problem) -> Indices:
    """Those of which nothing is left in the rows that the family learns from."""
    rows = problem.family.informative(problem.source)
    return np.flatnonzero(rows.sum(lambda block: (block.design.squares(_counted(block)[None])[0],))[0] == 0)


def left_out(problem: Problem, code: str, columns: Indices, why: str) -> Finding:
    encoding = problem.encoding
    message = f"Left out {listing([encoding.names[j] for j in columns])}: {why}."
    return Finding(code, variables_of(encoding, encoding.term_of[columns]), message)


def bordered_gram(design: Design, weights: Floats) -> Floats:
    """The weighted products of the columns, with the intercept as column 0."""
    sums = design.multiply_transposed(weights[None, :])
    return np.block([[row_sums(weights[None, :]), sums], [sums.T, design.gram(weights)]])


def variables_of(encoding: Encoding, terms: Indices) -> list[str]:
    """The source columns behind some terms, which are what a finding names."""
    return list(dict.fromkeys(name for i in terms for name in encoding.terms[i].variables))


def _counted(block: Block) -> Floats:
    """1 for a row with any weight: how much it has does not change which columns differ."""
    xp = namespace(block.target)
    return xp.astype(block.row_weights() > 0, xp.float64)


def _gram(source: Source, center: Floats) -> Floats:
    """The mean products of the centred columns and the intercept."""
    shift = center if center.any() else None
    (gram,) = source.sum(
        lambda block: (bordered_gram(centered(block, shift).design, _counted(block)),), len(center)
    )
    return gram / gram[0, 0]


def _residual_squares(center: Floats, recipes: Floats, block: Block) -> tuple[Floats, float]:
    design, counted = centered(block, center if center.any() else None).design, _counted(block)
    residuals = design.multiply(recipes[:, 1:]) + to_device(recipes[:, :1], counted)
    return row_sums(residuals * residuals * counted), row_sums(counted[None, :])[0]


def _rounding(source: Source, center: Floats, gram: Floats) -> Floats:
    """The rounding error of each stored column. Fractions that float32 holds exactly were stored as such."""
    values = to_host(source.preview.design.to_dense())
    with np.errstate(over="ignore", invalid="ignore"):
        single = (values.astype(np.float32) == values).all(axis=0) & (values * 1024 % 1 != 0).any(axis=0)
    sizes = np.abs(center) + np.sqrt(gram.diagonal()[1:])
    return np.concatenate([[0.0], np.where(single, _SINGLE_ROUNDING, _DOUBLE_ROUNDING) * sizes])


def _examined(
    gram: Floats, rounding: Floats, intercept: bool, ignored: np.ndarray | None = None
) -> np.ndarray:
    """A mask of the suspects among the columns that are not `ignored`."""
    among = np.ones(len(gram), bool) if ignored is None else ~ignored
    among[0] = intercept
    among[among] = _suspects(gram[np.ix_(among, among)], rounding[among])
    return among


def _suspects(products: Floats, rounding: Floats) -> np.ndarray:
    """Which columns have next to nothing left once the earlier ones are regressed out.

    Each column is given a little independent noise, which lets one Cholesky factor go past any number of
    redundant columns. Row j of its inverse is column j's residual, of variance one: the column is a suspect
    if the noise accounts for most of that. Units cancel, and a small difference of two large columns is
    judged by the `rounding` of those.
    """
    if not len(products) or not np.isfinite(products.trace()):  # the solver will name what is wrong
        return np.zeros(len(products), bool)
    empty = products.diagonal() <= 0
    scale = np.where(empty, np.inf, products.diagonal()) ** -0.5
    noise = _SUSPICIOUS + (rounding * scale) ** 2
    while True:
        scaled = products * scale * scale[:, None]
        scaled.flat[:: len(scaled) + 1] = 1.0 + noise
        factor, failed = dpotrf(scaled.T, lower=True, overwrite_a=True)
        if not failed:
            return empty | (dtrtri(factor, lower=True, overwrite_c=True)[0] ** 2 @ noise > 0.5)
        noise *= 10


def _on_earlier(gram: Floats, clear: Indices, suspects: Indices) -> Floats:
    """(suspects, clear): the least-squares coefficients of each suspect on the clear columns before it."""
    size = np.sqrt(gram.diagonal()[clear])[:, None]
    factor = np.linalg.cholesky(gram[np.ix_(clear, clear)] / size / size.T)
    projections = solve_triangular(factor, gram[np.ix_(clear, suspects)] / size, lower=True)
    projections[clear[:, None] > suspects] = 0.0
    return (solve_triangular(factor.T, projections) / size).T


def _findings(
    problem: Problem, shares: Floats, constant: np.ndarray, collinear: np.ndarray, close: Indices
) -> list[Finding]:
    """Row j of `shares` is the part that each column has in column j."""
    encoding = problem.encoding

    def names(columns: Iterable[int]) -> str:
        return listing([encoding.names[j] for j in columns])

    def relations(columns: Indices, relation: str) -> str:
        told = [
            f"{names([j])} is {relation} of {names(np.flatnonzero(shares[j, :j] > 1e-5 * shares[j].max()))}"
            for j in columns[:_MOST_EXPLAINED]
        ]
        return "; ".join(told) + ("; and so on" if len(columns) > _MOST_EXPLAINED else "")

    findings = []
    if constant.any():
        findings.append(left_out(problem, "constant", np.flatnonzero(constant), problem.family.constant))
    if len(tied := np.flatnonzero(collinear)):
        findings.append(left_out(problem, "collinear", tied, relations(tied, "a linear function")))
    if len(close):
        message = (
            f"{relations(close, 'very nearly a linear function')}. The fit uses the small difference, so "
            "these slopes are large and mean something only together. Centre or subtract the columns to "
            "read them."
        )
        findings.append(Finding("nearly_collinear", variables_of(encoding, encoding.term_of[close]), message))
    return findings
