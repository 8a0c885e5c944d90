"""A covariance with its degrees of freedom. Every error, limit and Wald test comes from here."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtr, stdtrit

from logitkit.engine.linear import reciprocal, solve_semidefinite
from logitkit.errors import DataError
from logitkit.fitting.options import check_number
from logitkit.inference.result import flat_size

if TYPE_CHECKING:
    from logitkit.engine.arrays import Floats, Indices
    from logitkit.engine.solvers.result import Solution
    from logitkit.model.predictor import Predictor


class Test(NamedTuple):
    """A chi-square statistic or, if it has a denominator, an F."""

    statistic: float
    df: int
    df_denominator: float | None = None

    @property
    def p(self) -> float:
        if self.df_denominator is None:
            return float(chdtrc(self.df, self.statistic))
        return float(fdtrc(self.df, self.df_denominator, self.statistic))


@dataclass(frozen=True, eq=False)
class Covariance:
    """It covers the flat vector, in which a model without intercepts has zeros for them."""

    matrix: Floats | None
    df: float | None = None
    deviations: Floats | None = None  # as in `DegreesOfFreedom`
    # R with R R' the matrix, or its first rows and columns. Products with it keep twice the digits.
    root: Floats | None = None
    n_clusters: float = np.inf  # from which it was estimated, and which bound its rank

    @classmethod
    def of(cls, model: Predictor) -> Covariance:
        matrix, deviations, root = model.covariance, model.degrees.deviations, model.covariance_root
        if matrix is None:
            return cls(None)
        if lacking := flat_size(model) - len(matrix):
            matrix = np.pad(matrix, (lacking, 0))
            deviations = None if deviations is None else np.pad(deviations, ((0, 0), (lacking, 0)))
            root = None if root is None else np.pad(root, ((lacking, 0), (0, 0)))
        return cls(matrix, model.degrees.df, deviations, root, model.statistics.get("n_clusters", np.inf))

    def of_products(self, rows: Floats) -> Covariance:
        """The covariance of the flat vector's products with these rows."""
        assert self.matrix is not None
        root = None if self.root is None else rows @ self.root
        matrix = rows @ self.matrix @ rows.T if root is None else root @ root.T
        deviations = None if self.deviations is None else self.deviations @ rows.T
        return replace(self, matrix=matrix, deviations=deviations, root=root)

    def variances(self, gradients: Floats) -> Floats:
        assert self.matrix is not None
        if self.root is None:
            return np.vecdot(gradients @ self.matrix, gradients)
        first, rest = np.hsplit(gradients, [len(self.root)])
        others = np.vecdot(rest @ self.matrix[len(self.root) :], np.hstack([2 * first, rest]))
        return np.square(first @ self.root).sum(axis=1) + others

    def wald(self, estimates: Floats, level: float, gradients: Floats | None = None) -> dict[str, Floats]:
        """A table's figures for the flat vector or, by the delta method, for functions with `gradients`."""
        variances = np.full(len(estimates), np.nan)
        if self.matrix is not None:
            own = self.matrix.diagonal() if gradients is None else self.variances(gradients)
            variances = np.where(own > 0, own, np.nan)  # a slope that its sign holds at zero has no error
        se, pooled = np.sqrt(variances), {}
        df: Any = self.df
        if self.deviations is not None:
            deviations = self.deviations if gradients is None else self.deviations @ gradients.T
            between = (deviations**2).sum(axis=0) * between_factor(len(deviations))
            pooled["df"] = df = self._pooled_df(between / variances)
        z, margin = estimates / se, _critical_value(level, df) * se
        p = 2 * (ndtr(-np.abs(z)) if df is None else stdtr(df, -np.abs(z)))
        limits = {"lower": estimates - margin, "upper": estimates + margin}
        return {"estimate": estimates, "se": se, "z": z, **pooled, "p": p, **limits}

    def critical_value(self, level: float) -> float:
        """A critical value for any function. A pooled model's is that of its least certain coefficient."""
        if self.deviations is None:
            return float(_critical_value(level, self.df))
        return float(_critical_value(level, np.nanmin(self.wald(self.deviations[0], level)["df"])))

    def test(self, estimates: Floats, places: Indices) -> Test:
        """Wald's test that these entries are all zero. NaN if too few units estimate their covariance."""
        assert self.matrix is not None
        matrix, k = self.matrix[np.ix_(places, places)], len(places)
        vectors = np.vstack([estimates] if self.deviations is None else [estimates, self.deviations])[
            :, places
        ]
        if self.root is not None:  # go to the coordinates in which the covariance is the identity
            scale = np.sqrt(reciprocal(matrix.diagonal()))[:, None]
            vectors = np.linalg.lstsq(self.root[places] * scale, vectors.T * scale)[0].T
            matrix = np.eye(vectors.shape[1])
        if self.deviations is not None:
            return self._pooled_test(vectors[0], matrix, vectors[1:], k)
        statistic = float(vectors[0] @ solve_semidefinite(matrix, vectors[0]))
        if k > min(self.df or np.inf, self.n_clusters - 1):
            statistic = np.nan
        return Test(statistic, k) if self.df is None else Test(statistic / k, k, self.df)

    def test_of(self, rows: Floats, estimates: Floats) -> Test:
        """The same, for their products with these rows."""
        return self.of_products(rows).test(rows @ estimates, np.arange(len(rows)))

    def _pooled_df(self, share: Floats, large_sample: float | None = None) -> Floats:
        """Barnard and Rubin (1999), from the share of the variance that is due to the missing values."""
        assert self.deviations is not None and self.df is not None
        observed = (self.df + 1) / (self.df + 3) * self.df * (1 - share)
        imputed = 1 / large_sample if large_sample else share**2 / (len(self.deviations) - 1)
        return 1 / (1 / observed + imputed)

    def _pooled_test(self, values: Floats, total: Floats, deviations: Floats, k: int) -> Test:
        """D1 of Li, Raghunathan and Rubin (1991), with its denominator shrunk as for one estimate."""
        t = k * (len(deviations) - 1)
        within = total - deviations.T @ deviations * between_factor(len(deviations))
        distances = np.array([each @ solve_semidefinite(within, each) for each in (values, *deviations)])
        increase = max(distances[1:].sum() * between_factor(len(deviations)) / k, 1e-12)
        if k == 1 or t <= 4:
            df = t * (1 + 1 / k) * (1 + 1 / increase) ** 2 / 2
        else:
            df = 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2
        share = np.array(increase / (1 + increase))
        return Test(float(distances[0] / k / (1 + increase)), k, float(self._pooled_df(share, df)))


def between_factor(m: int) -> float:
    """Turns the summed squares of m imputations' deviations into Rubin's (1 + 1/m) B."""
    return (1 + 1 / m) / (m - 1)


def _critical_value(level: float, df: Floats | float | None = None) -> Floats:
    """The half-width of a two-sided interval, in standard errors."""
    share = 0.5 + check_number("level", level, 0, 1) / 2
    return ndtri(share) if df is None else stdtrit(df, share)


def square_root(covariance: Floats) -> Floats:
    """`R` with `R @ R.T` a matrix that may be singular, whatever the units of its columns."""
    errors = np.sqrt(np.maximum(covariance.diagonal(), 0.0))
    lengths, axes = np.linalg.eigh(covariance * reciprocal(errors) * reciprocal(errors)[:, None])
    return axes * np.sqrt(np.maximum(lengths, 0.0)) * errors[:, None]


def _inverse_root(matrix: Floats) -> Floats:
    """`W` with `W @ matrix @ W.T` the identity, whatever the units of the columns."""
    factor, failed = dpotrf(matrix, lower=True)
    if failed:
        raise DataError(
            "The information matrix is singular. Leave out nearly collinear columns, or add a penalty."
        )
    return dtrtri(factor, lower=True, overwrite_c=True)[0] if len(matrix) else matrix


def information_root(solution: Solution, free: Floats | None = None) -> Floats:
    """`W` with `W.T @ W` the model's own covariance of `theta`, which is `free` times the free parameters."""
    assert solution.hessian is not None
    scale = np.sqrt(solution.objective.total_weight)
    if free is None:
        return _inverse_root(solution.hessian) / scale
    return _inverse_root(free.T @ solution.hessian @ free) @ free.T / scale


def sandwich(root: Floats, meat: Floats) -> Floats:
    """B M B for the bread B = W'W. Forming B first would lose twice the digits where columns are close."""
    return root.T @ (root @ meat @ root.T) @ root


def inverse_information(solution: Solution, free: Floats | None = None) -> Floats:
    root = information_root(solution, free)
    return root.T @ root
