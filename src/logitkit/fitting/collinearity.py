"""Finding columns that earlier columns already determine."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from logitkit.data.encoding import Encoding
from logitkit.data.messages import listing
from logitkit.engine.arrays import Floats, Indices, row_sums
from logitkit.engine.designs import Design
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.result import Solution
from logitkit.findings import Finding

# The rounding error of a sum of products, and of a stored number, relative to its size.
_SUM_ROUNDING = 1e-13
_STORED_ROUNDING = 1e-15
# A Hessian weights the rows unevenly, so it clears the columns only if it is far from singular.
_SUSPICIOUS = 1e-10
_MOST_EXPLAINED = 5


def looks_singular(solution: Solution) -> bool:
    """Whether the Hessian that the solver formed leaves room for a redundant column. It reads no rows."""
    objective = solution.objective
    assert solution.hessian is not None
    center = np.concatenate([np.zeros(objective.n_intercepts), *[objective.center] * objective.loss.n_scores])
    return bool(_redundant(solution.hessian, center, _SUSPICIOUS).any())


def redundant_columns(objective: Objective, encoding: Encoding) -> tuple[Indices, list[Finding]]:
    """The columns that are constant or a linear function of earlier ones, in one pass."""
    gram = objective.sum(
        lambda block: (bordered_gram(block.design, block._replace(weights=None).row_weights()),),
        objective.size,
    )[0]
    gram /= gram[0, 0]
    center = np.concatenate([[0.0], objective.center])
    redundant = _redundant(gram, center, _SUM_ROUNDING)
    found = np.flatnonzero(redundant)
    beside_intercept = np.column_stack([np.zeros_like(found), found])
    constant = np.array([_redundant(gram[at][:, at], center[at])[1] for at in beside_intercept], np.bool_)

    def names(columns: Iterable[int]) -> str:
        return listing([encoding.names[j - 1] for j in columns])

    def finding(code: str, columns: Indices, why: str) -> Finding:
        return Finding(
            code, variables_of(encoding, encoding.term_of[columns - 1]), f"Left out {names(columns)}: {why}."
        )

    findings = []
    if constant.any():
        findings.append(finding("constant", found[constant], "the value is the same in every row"))
    if len(collinear := found[~constant]):
        reasons = [
            f"{names([j])} is a linear function of {names(others[others > 0])}"
            for j, others in _partners(gram, np.flatnonzero(~redundant), collinear[:_MOST_EXPLAINED])
        ]
        more = ["and so on"] * (len(collinear) > _MOST_EXPLAINED)
        findings.append(finding("collinear", collinear, "; ".join(reasons + more)))
    return found - 1, findings


def bordered_gram(design: Design, weights: Floats) -> Floats:
    """The weighted products of the columns, with the intercept as column 0."""
    sums = design.multiply_transposed(weights[None, :])
    return np.block([[row_sums(weights[None, :]), sums], [sums.T, design.gram(weights)]])


def variables_of(encoding: Encoding, terms: Indices) -> list[str]:
    """The source columns behind some terms, which are what a finding names."""
    return list(dict.fromkeys(name for i in terms for name in encoding.terms[i].variables))


def _redundant(products: Floats, center: Floats, rounding: float = _SUM_ROUNDING) -> np.ndarray:
    """Which columns have nothing but rounding left once the earlier ones are regressed out.

    Each column is given its own rounding error as independent noise, which lets one Cholesky factor go
    past any number of redundant columns. Row j of its inverse is column j's residual, of variance one:
    the column is redundant if the noise accounts for most of that. Units cancel, and a small difference
    of two large columns is judged by the rounding of those.
    """
    empty = products.diagonal() <= 0
    scale = np.where(empty, np.inf, products.diagonal()) ** -0.5
    noise = rounding * max(1.0, len(products) / 100) + (_STORED_ROUNDING * center * scale) ** 2
    while True:
        scaled = products * scale * scale[:, None]
        scaled.flat[:: len(scaled) + 1] = 1.0 + noise
        factor, failed = dpotrf(scaled.T, lower=True, overwrite_a=True)
        if not failed:
            return empty | (dtrtri(factor, lower=True, overwrite_c=True)[0] ** 2 @ noise > 0.5)
        noise *= 10


def _partners(gram: Floats, kept: Indices, columns: Indices) -> list[tuple[int, Indices]]:
    """Each of `columns` with the kept columns that it is made of."""
    size = np.sqrt(gram.diagonal())
    scaled = gram[kept] / size[kept, None]
    shares = np.abs(np.linalg.solve(scaled[:, kept] / size[kept], scaled[:, columns])).T
    return [(j, kept[share > 1e-5 * share.max()]) for j, share in zip(columns, shares, strict=True)]
