"""Odds ratios, tests, diagnostics, and the refusals of models that cannot give them."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import data_path

import logitkit as lk


def test_odds_ratios_per_unit_are_those_of_the_rescaled_column(births):
    formula = "low ~ age * smoke + log(lwt)"
    for interval in ("wald", "profile"):
        per_ten = lk.fit(formula, births).odds_ratios(per={"age": 10}, interval=interval)
        decades = lk.fit(formula, births.assign(age=births.age / 10)).coefficients(interval=interval)
        columns = ["estimate", "lower", "upper"]
        assert_allclose(per_ten[columns], np.exp(decades[columns]), rtol=1e-5)
        assert_allclose(per_ten.p, decades.p, rtol=1e-6)


@pytest.mark.parametrize(
    ("per", "message"),
    [
        ({"aeg": 10}, "Did you mean 'age'"),
        ({"race": 2}, "no numeric column"),
        ({"lwt": 10}, "changes along its range"),
        ({"age": 0}, "above 0"),
        (10, "must map"),
    ],
)
def test_a_unit_that_means_nothing_is_refused(births, per, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit("low ~ age + race + lwt + I(lwt**2)", births).odds_ratios(per=per)


@pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")
def test_a_variable_is_tested_with_all_its_terms_on_the_same_rows(births):
    data = births.assign(age=births.age.mask(births.index % 9 == 0))
    table = lk.fit("low ~ age + I(age**2) + race * smoke", data).tests().set_index("term")
    without = {
        "age": "race * smoke",
        "age (nonlinear)": "age + race * smoke",
        "race": "age + I(age**2) + smoke",
        "smoke": "age + I(age**2) + race",
        "race:smoke": "age + I(age**2) + race + smoke",
    }
    assert list(table.index) == list(without)
    full = smf.logit("low ~ age + I(age**2) + race * smoke", data.dropna()).fit(disp=0)
    for term, rest in without.items():
        small = smf.logit(f"low ~ {rest}", data.dropna()).fit(disp=0)
        expected = [2 * (full.llf - small.llf), full.df_model - small.df_model]
        assert_allclose(table.loc[term, ["statistic", "df"]], expected, rtol=1e-7)


def test_influence_inflation_and_r2_match_statsmodels(births):
    import statsmodels.api as sm

    formula = "low ~ race + age + lwt"
    fit, peer = (
        lk.fit(formula, births),
        smf.glm(formula, births, family=sm.families.Binomial()).fit(tol=1e-13),
    )
    assert_allclose(fit.influence().leverage, peer.get_influence().hat_matrix_diag, rtol=1e-6)
    assert_allclose(fit.influence().cooks_distance, peer.get_influence().cooks_distance[0], rtol=1e-6)
    assert_allclose(fit.statistics["r2_mcfadden"], peer.pseudo_rsquared("mcf"))
    assert_allclose(fit.statistics["r2_cox_snell"], peer.pseudo_rsquared("cs"))
    V, det = peer.cov_params().to_numpy()[1:, 1:], np.linalg.det
    expected = [
        det(V[own][:, own]) * det(V[~own][:, ~own]) / det(V) for own in np.eye(3, dtype=bool)[:, [0, 0, 1, 2]]
    ]
    assert_allclose(fit.variance_inflation().gvif, expected, rtol=1e-6)


def test_influence_names_rows_by_their_place_in_the_data(births):
    with pytest.warns(lk.FindingWarning, match="Dropped 1"):
        fit = lk.fit("low ~ age", births.assign(age=births.age.mask(births.index == 1)))
    assert list(fit.influence().row[:3]) == [0, 2, 3]


@pytest.mark.parametrize("kind", ["multinomial", "ordinal"])
def test_cooks_distance_follows_leaving_the_row_out(kind):
    data = pd.read_csv(data_path("vehicle.csv"))
    data["y"] = pd.factorize(data.Class)[0]
    fit = lk.fit("y ~ Comp + Elong", data, kind=kind)
    table = fit.influence()
    assert table.leverage.sum() == pytest.approx(
        fit.statistics["n_params"], rel=1e-6 if kind != "ordinal" else 0.1
    )
    for row in table.nlargest(3, "cooks_distance").itertuples():
        other = lk.fit("y ~ Comp + Elong", data.drop(index=row.row), kind=kind)
        change = np.r_[other.intercepts - fit.intercepts, (other.slopes - fit.slopes).ravel()]
        exact = change @ np.linalg.solve(fit.covariance, change) / len(change)
        assert row.cooks_distance == pytest.approx(exact, rel=0.1)


def test_a_lasso_says_why_it_has_no_p_values(births):
    fit = lk.fit("low ~ age + lwt + race", births, penalty=0.02, l1_ratio=1)
    assert fit.coefficients()[["se", "p", "lower"]].isna().all(axis=None)
    assert "penalised" in repr(fit.odds_ratios())
    assert "no p-values" in fit.odds_ratios().attrs["note"]
    assert fit.margins().estimate.notna().all()
    for ask in (fit.tests, lambda: fit.coefficients(interval="wald"), lambda: fit.predict_interval(births)):
        with pytest.raises(lk.DataError, match="biases the estimates"):
            ask()


def test_a_loaded_firth_model_keeps_its_limits_and_cannot_refit(births, tmp_path):
    fit = lk.fit("low ~ age + ht", births, firth=True)
    fit.save(tmp_path / "model.json")
    model = lk.load(tmp_path / "model.json")
    pd.testing.assert_frame_equal(model.coefficients(), fit.coefficients())
    assert (fit.coefficients(level=0.9).upper < fit.coefficients().upper).all()
    for ask in (model.tests, model.margins, model.validate, lambda: model.coefficients(level=0.9)):
        with pytest.raises(lk.DataError, match="training rows"):
            ask()


def test_ordinal_figures_are_refused_for_other_kinds(births):
    fit = lk.fit("low ~ age", births)
    for ask in (fit.thresholds, fit.proportional_odds_test):
        with pytest.raises(lk.DataError, match="ordinal"):
            ask()


def test_a_model_with_only_an_intercept(births):
    fit = lk.fit("low ~ 1", births)
    assert_allclose(fit.coefficients().se, np.sqrt(1 / 59 + 1 / 130))
    assert fit.tests().empty
    assert fit.margins().empty
    assert fit.variance_inflation().empty
    assert fit.goodness_of_fit().p.isna().all()
