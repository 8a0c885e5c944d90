"""Tests that several coefficients are zero together."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from logitkit.errors import DataError, suggestion
from logitkit.inference.covariance import Covariance, Test
from logitkit.inference.curves import bending_columns, curves_of
from logitkit.inference.result import (
    Result,
    flat_places,
    flat_vector,
    require_covariance,
    table_of,
    texts,
    tied_columns,
)
from logitkit.progress import advance

if TYPE_CHECKING:
    from logitkit.data.encoding import Encoding
    from logitkit.engine.arrays import Indices
    from logitkit.fitting.training import Training
    from logitkit.model.predictor import Predictor


def tests(model: Predictor, training: Training | None) -> Result:
    """Test each variable, each curve's bend and each interaction, with every term that contains it."""
    return _tested(model, training, term_groups(model.encoding))


def test(model: Predictor, training: Training | None, terms: Sequence[str]) -> Result:
    """Test these together. Each is a row of `tests`, a term or a coefficient."""
    encoding, terms = model.encoding, [terms] if isinstance(terms, str) else list(terms)
    factors = [{factor.label for factor in term.factors} for term in encoding.terms]
    known = {name: np.array([column]) for column, name in enumerate(encoding.names)}
    for term, own in zip(encoding.terms, factors, strict=True):
        if term.label in terms:
            containing = np.array([own <= other for other in factors])
            known[term.label] = np.flatnonzero(containing[encoding.term_of])
    known |= term_groups(encoding)
    if not terms:
        raise DataError("Name the variables or terms to test, as in test(['age', 'race']).")
    if unknown := [name for name in terms if name not in known]:
        hint = suggestion(str(unknown[0]), [*known, *(term.label for term in encoding.terms)])
        raise DataError(f"{unknown[0]!r} is no variable, term or coefficient of the model.{hint}")
    return _tested(model, training, {", ".join(terms): np.unique(np.concatenate([known[t] for t in terms]))})


def _tested(model: Predictor, training: Training | None, groups: Mapping[str, Indices]) -> Result:
    name, test_of = tester(model, training)
    found = {}
    for done, (term, columns) in enumerate(groups.items()):
        advance("Testing", done, len(groups))
        found[term] = test_of(columns)
    return test_table(model, found, "" if name == "likelihood ratio" else f"{name} tests")


def tester(model: Predictor, training: Training | None) -> tuple[str, Callable[[Indices], Test]]:
    """The name of the test that suits a model, and that test of some design columns having no effect."""
    require_covariance(model, "tests")
    if training is not None and model.method.covariance == "model":
        from logitkit.inference.likelihood import ratio_statistics

        statistic = ratio_statistics(training)
        name = "penalised likelihood ratio" if model.method.estimator == "firth" else "likelihood ratio"
        return name, lambda columns: Test(statistic(columns), len(slope_places(model, columns)))
    covariance, estimates = Covariance.of(model), flat_vector(model)
    name = "Wald" if covariance.df is None else "Wald F"
    return name, lambda columns: covariance.test(estimates, slope_places(model, columns))


def slope_places(model: Predictor, columns: Indices) -> Indices:
    """Where the slopes of these design columns lie in the flat vector. A tied slope counts once."""
    scores = np.arange(len(model.slopes))[:, None]
    return flat_places(model, scores, columns)[(scores == 0) | ~tied_columns(model)[columns]]


def test_table(model: Predictor, found: Mapping[str, Test], *notes: str) -> Result:
    names = ["statistic", "df", "df_denominator", "p"]
    if all(each.df_denominator is None for each in found.values()):
        names.remove("df_denominator")
    columns = {name: np.array([getattr(each, name) for each in found.values()]) for name in names}
    if "df_denominator" in columns and columns["df_denominator"].dtype == object:  # some rows have no test
        columns["df_denominator"] = columns["df_denominator"].astype(np.float64)
    return table_of(model, {"term": texts(list(found))} | columns, *notes)


def term_groups(encoding: Encoding) -> dict[str, Indices]:
    """The design columns of each variable, of its bend if it has one, and then of each interaction."""
    terms_of: dict[str, set[int]] = {}
    for place, term in enumerate(encoding.terms):
        for name in term.variables:
            terms_of.setdefault(name, set()).add(place)
    sets = {frozenset([name]): name for name in terms_of}
    for term in encoding.terms:
        sets.setdefault(frozenset(term.variables), ":".join(term.variables))
    groups: dict[str, Indices] = {}
    curves = curves_of(encoding)
    for variables, name in sets.items():
        terms = set.intersection(*(terms_of[variable] for variable in variables))
        groups[name] = np.flatnonzero(np.isin(encoding.term_of, list(terms)))
        for key, curve in curves.items():
            if variables == set(curve.factors[0].variables) and len(bend := bending_columns(encoding, curve)):
                groups[f"{key} (nonlinear)"] = bend
    return groups
