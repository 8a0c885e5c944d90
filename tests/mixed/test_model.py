"""A multilevel fit as a whole model: its tables, questions, predictions, findings and refusals."""

import json
import subprocess
import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import quad
from scipy.special import expit, logit
from scipy.stats import chi2, norm
from support import data_path

import logitkit as lk

TOENAIL = pd.read_csv(data_path("toenail.csv"))
WOMEN = pd.read_csv(data_path("contraception.csv"))
BACTERIA = pd.read_csv(data_path("bacteria.csv"))


@cache
def toenail(terms="treatment + time"):
    return lk.fit(f"severe ~ {terms} + (1 | patientID)", TOENAIL)


@cache
def districts():
    return lk.fit("use ~ age + urban + (1 + urban | district)", WOMEN)


def codes(fit):
    return [finding.code for finding in fit.findings]


def test_rows_without_their_group_get_advice_that_works():
    fit, rows = toenail("time"), pd.DataFrame({"time": [0.0, 2.0]})
    with pytest.raises(lk.DataError, match="such as 'new'"):
        fit.predict_proba(rows)
    with pytest.warns(UserWarning, match="new"):
        risks = np.asarray(fit.predict_proba(rows.assign(patientID="new")))[:, 1]
    assert_allclose(risks, expit(fit.intercepts[0] + fit.slopes[0, 0] * rows.time))


def test_laplace_is_far_off_where_the_default_is_not():
    laplace = lk.fit("severe ~ treatment + time + (1 | patientID)", TOENAIL, quadrature=1)
    many = lk.fit("severe ~ treatment + time + (1 | patientID)", TOENAIL, quadrature=250)
    assert_allclose(toenail().variances()["sd"], many.variances()["sd"], rtol=1e-4)
    assert laplace.variances()["sd"][0] > 1.1 * many.variances()["sd"][0]


def test_statistics_count_the_variances_and_allow_for_the_boundary():
    fit, plain = lk.fit("y ~ week + (1 | ID)", BACTERIA), lk.fit("y ~ week", BACTERIA)
    found, variance = fit.statistics, fit.variances()["variance"][0]
    ratio = 2 * (found["loglik"] - plain.statistics["loglik"])
    assert found["n_params"] == 3 and districts().statistics["n_params"] == 6
    assert_allclose([found["aic"], found["bic"]], 3 * np.array([2, np.log(220)]) - 2 * found["loglik"])
    assert_allclose([found["random_statistic"], found["random_p"]], [ratio, chi2.sf(ratio, 1) / 2])
    assert_allclose([found["icc"], fit.variances()["icc"][0]], variance / (variance + np.pi**2 / 3))
    assert_allclose(found["model_p"], fit.coefficients()["p"][1])
    assert_allclose(lk.compare(plain, fit)["p"][1], found["random_p"])


def test_tests_are_likelihood_ratios_with_the_variance_fitted_again():
    lost = [
        toenail().statistics["loglik"] - toenail(rest).statistics["loglik"] for rest in ("time", "treatment")
    ]
    assert_allclose(toenail().tests()["statistic"], 2 * np.array(lost), atol=1e-3)
    assert_allclose(toenail().refit(["time"]).slopes, toenail("time").slopes, rtol=1e-4)


def test_a_correlation_and_its_fisher_limits_follow_from_glmmtmbs_fit():
    row = districts().variances().iloc[1]
    assert_allclose(row["correlation"], -0.81244, atol=1e-3)
    assert_allclose(
        row[["correlation_lower", "correlation_upper"]].astype(float), [-0.94356, -0.46112], atol=3e-3
    )


def test_a_known_group_gets_its_effects_and_an_unseen_one_none():
    fit, rows = districts(), pd.DataFrame({"age": 3.0, "urban": 1, "district": [11, 999, None]})
    with pytest.warns(lk.FindingWarning, match="missing district in 1 row.*unseen"):
        scores = logit(fit.predict_proba(rows)[:, 1])
    fixed = fit.intercepts[0] + fit.slopes[0] @ [3, 1]
    own = fit.group_effects().query("level == 11")["estimate"].sum()
    assert_allclose(scores, [fixed + own, fixed, np.nan])


def test_a_predictions_limits_allow_for_its_groups_effect():
    fit, rows = toenail("time"), pd.DataFrame({"time": 0.0, "patientID": [1, -1]})
    with pytest.warns(lk.FindingWarning, match="unseen"):
        limits = fit.predict_interval(rows)
    errors = (logit(limits["upper_1"]) - logit(limits["lower_1"])) / (2 * norm.ppf(0.975))
    own = [fit.group_effects()["se"][0], fit.variances()["sd"][0]]
    assert_allclose(errors, np.hypot(fit.coefficients()["se"][0], own), rtol=1e-6)


@pytest.mark.filterwarnings("ignore:The variance of")
def test_the_same_label_in_two_outer_groups_is_two_inner_groups():
    frame = WOMEN.assign(both=WOMEN["district"] * 2 + WOMEN["urban"]).rename(columns={"urban": "area"})
    nested = lk.fit("use ~ age + (1 | district/area)", frame)
    spelt = lk.fit("use ~ age + (1 | both) + (1 | district)", frame)
    assert_allclose(nested.predict_proba(frame), spelt.predict_proba(frame), atol=1e-4)
    assert nested.variances()[["group", "n_groups"]].values.tolist() == [
        ["district", 60],
        ["district:area", 102],
    ]
    assert "1:0" in set(nested.group_effects()["level"])


def test_risks_average_over_the_effects_and_their_errors_allow_for_the_variance():
    fit = toenail("time")

    def risk(intercept, slope, variance):
        return quad(lambda u: expit(intercept + 6 * slope + variance**0.5 * u) * norm.pdf(u), -9, 9)[0]

    at = np.array([*fit.coefficients()["estimate"], fit.variances()["variance"][0]])
    gradient = np.array([(risk(*at + step) - risk(*at - step)) / 2e-4 for step in 1e-4 * np.eye(3)])
    found = fit.risks(at={"time": [6]})
    assert_allclose(found["estimate"], risk(*at), rtol=1e-6)
    assert_allclose(found["se"], np.sqrt(gradient @ fit.random_effects.covariance @ gradient), rtol=1e-4)
    assert_allclose(fit.random_effects.covariance[:2, :2], fit.covariance)
    assert_allclose(fit.contrast("time", [0, 1])["estimate"], fit.odds_ratios()["estimate"][1])


def test_evaluation_uses_the_groups_effects():
    fit = districts()
    p = fit.predict_proba(WOMEN)[np.arange(len(WOMEN)), WOMEN["use"]]
    for evaluation in (fit.evaluate(), fit.evaluate(WOMEN)):
        assert evaluation.sample == "in-sample"
        assert_allclose(evaluation.metrics["log_loss"], -np.log(p).mean())


@pytest.mark.parametrize("term", ["(1 | g)", "(1 + x | g)"])
def test_a_variance_at_zero_is_a_finding_and_leaves_the_plain_fit(term):
    frame = pd.DataFrame(
        {"x": [0, 0, 0, 1, 1, 1] * 20, "y": [0, 0, 1, 0, 1, 1] * 20, "g": np.arange(120) // 6}
    )
    with pytest.warns(lk.FindingWarning, match="estimated at zero"):
        fit = lk.fit(f"y ~ x + {term}", frame)
    table = fit.variances()
    assert "zero_variance" in codes(fit) and fit.statistics["converged"] and fit.statistics["random_p"] == 1
    assert not table[["sd", "lower"]].to_numpy().any() and table["upper"].between(0.1, 3).all()
    assert not fit.group_effects()[["estimate", "se"]].to_numpy().any()
    expected = lk.fit("y ~ x", frame).coefficients()[["estimate", "se"]]
    assert_allclose(fit.coefficients()[["estimate", "se"]], expected, rtol=1e-3)


def test_a_perfect_correlation_is_a_finding():
    with pytest.warns(lk.FindingWarning, match="perfectly correlated"):
        fit = lk.fit("y ~ week + (1 + week | ID)", BACTERIA)
    assert_allclose(fit.variances()["correlation"][1], 1)


def test_a_rough_laplace_fit_says_so_and_its_advice_works():
    formula = "severe ~ time + (1 + time | patientID)"
    with warnings.catch_warnings(action="ignore", category=lk.FindingWarning):
        rough = lk.fit(formula, TOENAIL)
    better = lk.fit(formula, TOENAIL, quadrature=21)
    assert "quadrature=21" in rough.findings[codes(rough).index("laplace")].message
    assert "laplace" not in codes(better) + codes(districts())
    assert better.variances()["sd"][0] < rough.variances()["sd"][0] / 2


@pytest.mark.parametrize("site", ["a", "z"])
def test_a_separated_level_costs_only_its_own_rows(site):
    never = TOENAIL.groupby("patientID")["severe"].transform("max").eq(0) & (TOENAIL["patientID"] < 30)
    with pytest.warns(lk.FindingWarning, match="separation"):
        fit = lk.fit(
            "severe ~ time + site + (1 | patientID)", TOENAIL.assign(site=np.where(never, site, "m"))
        )
    without = lk.fit("severe ~ time + (1 | patientID)", TOENAIL[~never])
    columns = ["estimate", "se"]
    assert_allclose(fit.coefficients()[columns].loc[1], without.coefficients()[columns].loc[1], rtol=1e-3)
    assert_allclose(fit.variances()["sd"], without.variances()["sd"], rtol=1e-3)


def test_a_row_of_trials_may_have_an_effect_of_its_own():
    herds = pd.read_csv(data_path("cbpp.csv")).assign(row=range(56))
    fit = lk.fit("incidence ~ factor(period) + (1 | row)", herds, trials="size", quadrature=1)
    assert_allclose(fit.statistics["loglik"], -87.328309, atol=1e-5)  # glmmTMB's


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ week + (1 | ID)", {"penalty": 0.1}, "penalty cannot be used"),
        ("y ~ week + (1 | ID)", {"firth": True}, "firth cannot be used"),
        ("y ~ week + (1 | ID)", {"signs": {"week": "-"}}, "signs cannot be used"),
        ("y ~ week + (1 | ID)", {"solver": "sgd"}, "solver cannot be used"),
        ("y ~ week + (1 | ID)", {"cluster": "ID"}, "cluster cannot be used"),
        ("y ~ week + (1 | ID)", {"sampling_weights": "one"}, "true likelihood"),
        ("y ~ week + (1 | ID)", {"class_weight": "balanced"}, "true likelihood"),
        ("y ~ week + (1 | ID)", {"matched": "trt"}, "two different models"),
        ("week ~ trt + (1 | ID)", {"kind": "ordinal", "nonparallel": ["trt"]}, "proportional odds"),
        ("trt ~ week + (1 | ID)", {}, "for binary and ordinal models"),
        ("y ~ week", {"quadrature": 5}, "no effect without a random term"),
        ("y ~ (1 | ID)", {"quadrature": 0}, "at least 1"),
        ("y ~ (1 | ID)", {"quadrature": 10**9}, "at most 300"),
        ("y ~ (1 + week | ID)", {"quadrature": 101}, "at most 100"),
        ("y ~ (1 | ID) + (1 | week)", {"quadrature": 5}, "nested and crossed"),
        ("y ~ week + (1 | one)", {}, "a single group"),
        ("y ~ week + (1 | row)", {}, "one row in each group"),
        ("ap ~ week + (1 | ID)", {}, "no group whose outcomes differ"),
        ("y ~ week + (1 | ID/trt)", {}, "same effect twice"),
        ("y ~ week + (1 + one | ID)", {}, "constant or repeat"),
        ("y ~ week + (1 + trt | ID)", {}, "change within groups"),
        ("late ~ week + (1 | ID)", {}, "grows without bound"),
    ],
)
def test_what_cannot_be_fitted_is_refused(formula, options, message):
    turn = pd.factorize(BACTERIA["ID"])[0] % 12  # the week in which each child's outcome changes for good
    frame = BACTERIA.assign(one=1, row=range(220), late=BACTERIA["week"] > turn - 0.5)
    with pytest.raises(lk.DataError, match=message):
        lk.fit(formula, frame, **options)


def test_a_stream_is_refused():
    with pytest.raises(lk.DataError, match="all rows in memory"):
        lk.fit("y ~ week + (1 | ID)", data_path("bacteria.csv"), memory_limit=100)


def test_crossed_groups_beyond_memory_are_refused_and_nested_ones_are_not(monkeypatch):
    monkeypatch.setattr("logitkit.engine.memory.available_memory", lambda: 10**8)
    random = np.random.default_rng(0)
    a, b = random.integers(4000, size=(2, 40_000))
    y = random.logistic(size=len(a)) + random.normal(size=4000)[a] + random.normal(size=4000)[a // 2] > 0
    frame = pd.DataFrame({"a": a, "b": b, "pair": a // 2, "y": y})
    with pytest.raises(lk.DataError, match=r"\(1 \| a\).* needs 0.5 GB.*3,999 effects are linked"):
        lk.fit("y ~ (1 | a) + (1 | b)", frame)
    assert_allclose(lk.fit("y ~ (1 | a) + (1 | pair)", frame).variances()["sd"], 1, atol=0.12)


@pytest.mark.parametrize("question", ["validate", "influence", "goodness_of_fit"])
def test_questions_that_need_independent_rows_are_refused(question):
    with pytest.raises(lk.DataError, match="random effects"):
        getattr(districts(), question)()


def test_a_plain_model_has_no_variances():
    with pytest.raises(lk.DataError, match="Add a random term"):
        lk.fit("y ~ week", BACTERIA).variances()


def test_the_command_fits_saves_reports_and_predicts(tmp_path):
    def run(*arguments):
        command = [sys.executable, "-m", "logitkit", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stdout

    data, formula = data_path("contraception.csv"), "use ~ age + urban + (1 + urban | district)"
    shown = json.loads(run("fit", data, "--formula", formula, "--json", "-o", "m.json", "--report", "r.html"))
    assert_allclose([row["sd"] for row in shown["variances"]], districts().variances()["sd"])
    assert len(shown["group_effects"]) == 120
    assert "Intercept by district" in (tmp_path / "r.html").read_text(encoding="utf-8")
    run("predict", "m.json", data, "-o", "p.csv")
    assert_allclose(pd.read_csv(tmp_path / "p.csv")["p_1"], districts().predict_proba(WOMEN)[:, 1], rtol=1e-5)
