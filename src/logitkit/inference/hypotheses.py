"""Tests that several coefficients are zero together."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import chdtrc

from logitkit.data.encoding import Encoding
from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.linear import solve_semidefinite
from logitkit.fitting.reduced import slope_places
from logitkit.fitting.training import Training
from logitkit.inference.likelihood import ratio_statistics
from logitkit.inference.tables import Result, labels, method_note, require_covariance
from logitkit.model.predictor import Predictor
from logitkit.progress import advance


def tests(predictor: Predictor, training: Training) -> Result:
    """Test each variable, and each interaction, by dropping it with every term that contains it."""
    name, test = tester(training, require_covariance(predictor, "tests"))
    groups = term_groups(predictor.encoding)
    statistics = []
    for done, columns in enumerate(groups.values()):
        advance("Testing", done, len(groups))
        statistics.append(test(columns))
    df = [len(columns) * len(predictor.slopes) for columns in groups.values()]
    note = method_note(predictor.method)
    return chi_square_table(list(groups), statistics, df, note, f"{name} tests" * bool(note))


def tester(training: Training, covariance: Floats) -> tuple[str, Callable[[Indices], float]]:
    """The test that suits a fit: its name, and its statistic for some design columns having no effect."""
    if training.method.covariance == "model":
        return "penalised " * (training.method.estimator == "firth") + "likelihood ratio", ratio_statistics(
            training
        )
    places = slope_places(training.objective)

    def test(columns: Indices) -> float:
        at = places[:, columns].ravel()
        return wald_statistic(training, training.slopes[:, columns].ravel(), covariance[np.ix_(at, at)])

    return "Wald", test


def wald_statistic(training: Training, estimates: Floats, covariance: Floats) -> float:
    """NaN where there are too few clusters to estimate so large a covariance."""
    if 0 < len(training.prepared.clusters) <= len(estimates):
        return np.nan
    return float(estimates @ solve_semidefinite(covariance, estimates))


def chi_square_table(
    terms: list[str], statistics: Sequence[float], df: Sequence[float], *notes: str
) -> Result:
    return Result(
        labels(terms, None) | {"statistic": statistics, "df": df, "p": chdtrc(df, statistics)}, *notes
    )


def term_groups(encoding: Encoding) -> dict[str, Indices]:
    """The design columns that involve each variable, and then each set of interacting variables."""
    involved = [frozenset(term.variables) for term in encoding.terms]
    names = {frozenset([name]): name for term in encoding.terms for name in term.variables}
    for variables, term in zip(involved, encoding.terms, strict=True):
        names.setdefault(variables, ":".join(term.variables))
    return {
        name: np.flatnonzero(np.array([variables <= own for own in involved])[encoding.term_of])
        for variables, name in names.items()
    }
