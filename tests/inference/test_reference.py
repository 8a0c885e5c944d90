"""Every inferential figure in R's results."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import data_path, reference

import logitkit as lk

BINARY = [
    "birthwt",
    "birthwt_offset",
    "bacteria_cluster",
    "diabetes",
    "esoph_grouped",
    "housing_binary_weights",
    "snails_offset",
]
ORDINAL = ["housing_ordinal", "wine_ordinal"]
ALL = [*BINARY, *ORDINAL, "housing_multinomial", "iris_multinomial", "vehicle_multinomial"]


def fit_case(case, **options):
    data = pd.read_csv(data_path(case["data"]))
    for column, levels in case["categorical"].items():
        data[column] = pd.Categorical(data[column], levels)
    if case["model"] in ("multinomial", "ordinal"):
        data[case["target"]] = pd.Categorical(data[case["target"]], case["classes"], ordered=True)
        options["kind"] = case["model"]
    roles = {role: case[role] for role in ("weights", "trials", "offset") if case.get(role)}
    return lk.fit(case["target"], data, features=case["features"], **roles, **options)


def close(actual, expected, rtol=1e-6):
    assert_allclose(np.asarray(actual, float).ravel(), np.ravel(expected), rtol=rtol, atol=1e-300)


def close_tests(table, expected):
    table = table.set_index("term")
    for term, figures in expected.items():
        close(table.loc[term, ["statistic", "df"]], [figures["statistic"], figures["df"]])
        close(table.loc[term, "p"], figures["p"], 1e-6 * max(1, figures["statistic"] / 10))


@pytest.mark.parametrize("name", ALL)
def test_figures_match_r(name):
    case = reference(name)
    fit = fit_case(case)
    table, statistics = fit.coefficients(), fit.statistics
    assert list(table.term[: len(case["terms"])]) == case["terms"]
    assert {finding.code for finding in fit.findings} <= {"few_events", "overdispersed"}
    for column, key in (("estimate", "coef"), ("se", "se"), ("z", "z"), ("p", "p")):
        close(table[column], case[key])
    close(table[["lower", "upper"]].T, [case["wald_ci"]["lower"], case["wald_ci"]["upper"]])
    for key in (
        "loglik",
        "loglik_null",
        "aic",
        "bic",
        "n_params",
        "deviance",
        "null_deviance",
        "df_residual",
    ):
        if case.get(key) is not None:
            close(statistics[key], case[key])
    assert statistics["n_observations"] == case["nobs"]
    for key, expected in case["lr_model"].items():
        close(statistics[f"model_{key}"], expected)
    close_tests(fit.tests(), case["lr_tests"])

    if limits := case.get("profile_ci"):
        table = fit.coefficients(interval="profile")
        close(table[["lower", "upper"]].T, [limits["lower"], limits["upper"]], 1e-5)
    if effects := case.get("ame"):
        table = fit.margins()
        assert list(table.term[: len(effects["terms"])]) == effects["terms"]
        same = table.contrast != "1 vs 0"  # R took the slope there
        close(table.estimate[same], np.ravel(effects["estimate"])[same])
        close(table.se[same], np.ravel(effects["se"])[same])
    goodness = fit.goodness_of_fit()
    if case.get("hosmer_lemeshow"):
        close_tests(goodness, {"Hosmer-Lemeshow": case["hosmer_lemeshow"]})
    if case.get("pearson_chi2"):
        close(goodness.statistic[1], case["pearson_chi2"])
    if name in ORDINAL:
        close(fit.thresholds().estimate, case["thresholds"])
        close(fit.thresholds().se, case["thresholds_se"])


@pytest.mark.parametrize(
    ("name", "kind"),
    [(name, "hc0") for name in ALL] + [(name, hc) for name in BINARY for hc in ("hc1", "hc3")],
)
def test_sandwich_errors_match_r(name, kind):
    case = reference(name)
    close(fit_case(case, covariance=kind).coefficients().se, case[f"se_{kind}"])


def test_cluster_errors_match_r():
    case = reference("bacteria_cluster")
    fit = fit_case(case, cluster="ID")
    close(fit.coefficients().se, case["se_cluster"]["g_adjusted"])
    assert fit.statistics["n_clusters"] == case["se_cluster"]["n_clusters"]


def test_brant_matches_r():
    case = reference("housing_ordinal")
    expected = {"omnibus": case["brant"]["omnibus"], **case["brant"]["terms"]}
    close_tests(fit_case(case).proportional_odds_test(), expected)


def test_brant_names_the_separated_threshold():
    with pytest.raises(lk.DataError, match=r"none above 1.*temp\[warm\]"):
        fit_case(reference("wine_ordinal")).proportional_odds_test()


def test_firth_matches_r_and_is_the_default_under_separation():
    case = reference("endometrial_firth")
    with pytest.warns(
        lk.FindingWarning, match="Quasi-complete separation: every row with NV above 0 has HG = 1"
    ):
        fit = fit_case(case)
    table, wald = fit.coefficients(), fit.coefficients(interval="wald")
    close(table.estimate, case["coef"])
    close(table.se, case["se"])
    close(table[["lower", "upper"]].T, [case["profile_ci"]["lower"], case["profile_ci"]["upper"]], 1e-5)
    close(table.p, case["p_profile"])
    close(fit.tests().p, case["p_profile"][1:])
    close(wald.p, case["p"])
    close(wald.lower, case["wald_ci"]["lower"])
    close(fit.statistics["loglik"], case["loglik"])
    for shown in (
        table,
        wald,
        fit.odds_ratios(),
        fit.tests(),
        fit.margins(),
        fit.influence(),
        fit.validate(5),
    ):
        assert "Firth" in repr(shown)
