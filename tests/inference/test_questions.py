"""Contrasts, risks and joint tests, against R and against means of predictions."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit
from support import assert_agrees_with_r, data_path, study

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")

KINDS = {
    "binary": ("y ~ spline(age, 3) * flag + group + offset(log(dose))", {}),
    "no intercept": ("y ~ 0 + age * flag + group", {"covariance": "hc3"}),
    "multinomial": ("grade ~ log(age) * flag + group", {"kind": "multinomial", "cluster": "site"}),
    "ordinal": ("grade ~ age * flag + group", {"kind": "ordinal", "sampling_weights": "dose"}),
    "partial": ("grade ~ age + flag + group", {"kind": "ordinal", "nonparallel": ["flag"]}),
}


@pytest.fixture(scope="module")
def data():
    rng, n = np.random.default_rng(0), 500
    data = pd.DataFrame(
        {"age": rng.uniform(20, 80, n), "flag": rng.integers(0, 2, n), "dose": rng.uniform(1, 3, n)}
    )
    data = data.assign(group=rng.choice(list("abc"), n), site=rng.integers(0, 12, n))
    latent = (data.age - 50) / 30 + data.flag / 2 + rng.normal(size=12)[data.site] + rng.logistic(size=n)
    return data.assign(y=1 * (latent > 0), grade=np.digitize(latent, [-0.8, 0.8]))


def test_agrees_with_marginaleffects():
    case = study("effects_birthwt")
    assert_agrees_with_r(lk.fit(case["formula"], case["data"]), case["checks"])


@pytest.mark.parametrize("kind", KINDS)
def test_risks_and_their_contrasts_are_means_of_predictions(data, with_errors, kind):
    formula, options = KINDS[kind]
    fit = lk.fit(formula, data, **options)
    weights = data.dose.to_numpy() if "sampling_weights" in options else np.ones(len(data))
    shares = pd.get_dummies(data.group).to_numpy() * weights[:, None]
    changed = pd.concat([data.assign(age=age, flag=flag) for flag in (0, 1) for age in (30, 60)])

    def risks():  # (class, flag, age, group)
        each = fit.predict_proba(changed).T.reshape(-1, 2, 2, len(data))
        return (each @ shares / shares.sum(axis=0))[int(len(fit.classes) == 2) :]

    table = fit.risks(at={"flag": [0, 1], "age": [30, 60]}, by="group")
    assert_allclose([table.estimate, table.se], with_errors(fit, risks), rtol=1e-5)
    assert table[["flag", "age", "group"]].values[4].tolist() == [0, 60, "b"]
    assert ("class" in table) == (len(fit.classes) > 2)
    reach = stats.t.ppf(0.975, 11) if "cluster" in options else stats.norm.ppf(0.975)
    center, se = with_errors(fit, lambda: logit(risks()))
    assert_allclose(table.lower, expit(center - reach * se), rtol=1e-5)

    ask = {"by": "group", "at": {"age": [30, 60]}}
    table = fit.contrast("flag", scale="difference", **ask)
    assert_allclose([table.estimate, table.se], with_errors(fit, lambda: np.diff(risks(), axis=1)), rtol=1e-5)
    center, se = with_errors(fit, lambda: np.diff(np.log(risks()), axis=1))
    table = fit.contrast("flag", scale="ratio", **ask)
    assert_allclose([table.estimate, table.upper], np.exp([center, center + reach * se]), rtol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_an_odds_contrast_is_the_mean_change_in_log_odds(data, with_errors, kind):
    formula, options = KINDS[kind]
    fit = lk.fit(formula, data, **options)
    weights = data.dose if "sampling_weights" in options else None

    def log_odds(flag):
        p = fit.predict_proba(data.assign(flag=flag))
        each = -logit(p.cumsum(axis=1)[:, :-1]) if fit.kind == "ordinal" else np.log(p[:, 1:] / p[:, :1])
        return np.average(each, axis=0, weights=weights)[: 1 if kind == "ordinal" else None]

    table, (center, se) = fit.contrast("flag"), with_errors(fit, lambda: log_odds(1) - log_odds(0))
    assert_allclose([np.log(table.estimate), table.z], [center, center / se], rtol=1e-5)
    assert set(table.contrast) == {"1 vs 0"}


def test_default_contrasts(data):
    fit = lk.fit("y ~ age + group + bins(dose, edges=[1.5, 2.5])", data, reference={"group": "b"})
    low, high = np.quantile(data.age, [0.25, 0.75], method="averaged_inverted_cdf")
    ratios = fit.odds_ratios()
    assert_allclose(fit.contrast("age").estimate, ratios.estimate[1] ** (high - low))
    assert_allclose(
        fit.contrast("group")[["estimate", "lower", "p"]], ratios[["estimate", "lower", "p"]][2:4]
    )
    assert list(fit.contrast("group").contrast) == ["a vs b", "c vs b"]
    assert_allclose(fit.contrast("dose").estimate, ratios.estimate[4:])
    assert_allclose(fit.contrast("dose", [1, 3]).estimate, ratios.estimate[5])
    by_band = fit.risks(by="bins(dose)")  # a fit reproduces the rate in each level of its factors
    assert_allclose(by_band.estimate, data.y.groupby(np.digitize(data.dose, [1.5, 2.5])).mean(), rtol=1e-6)
    assert_allclose(fit.margins().estimate[3:], fit.contrast("dose", scale="difference").estimate)


def test_dates_and_names_that_a_table_also_uses(data):
    days = data.assign(z=pd.Timestamp("2020-01-01") + pd.to_timedelta(data.age.round(), "D"))
    fit = lk.fit("y ~ z + flag", days)
    table = fit.contrast("z", ["2020-02-01", pd.Timestamp("2020-02-11")])
    assert table.contrast[0] == "2020-02-11 vs 2020-02-01"
    assert_allclose(table.estimate, np.exp(10 * fit.slopes[0, 0]))
    table = fit.contrast("flag", at={"z": "2020-02-01"})
    assert table.z_value[0] == pd.Timestamp("2020-02-01")
    assert_allclose(table.z, fit.coefficients().z[2])


@pytest.mark.parametrize("formula", ["y ~ age + flag + (1 | site)", "y ~ flag + dose + (1 + dose | site)"])
def test_risks_average_over_random_effects(data, formula):
    fit = lk.fit(formula, data)
    effects, slopes = fit.random_effects, "dose" in formula
    nodes, shares = np.polynomial.hermite_e.hermegauss(60)

    def risk(parameters, flag, shift=0.0):
        (intercept, a, b), variances, dose = parameters[:3], parameters[3:], data.dose + shift
        scores = intercept + (a * flag + b * dose if slopes else a * (data.age + shift) + b * flag)
        variance = variances[0] + (2 * variances[1] * dose + variances[2] * dose**2 if slopes else 0 * dose)
        return (
            np.mean(expit(np.asarray(scores)[:, None] + np.outer(np.sqrt(variance), nodes)) @ shares)
            / shares.sum()
        )

    covariance = effects.terms[0].covariance
    at = np.r_[fit.intercepts, fit.slopes[0], covariance[np.tril_indices(len(covariance))]]
    margins = fit.margins().set_index("term")
    for row, function in [
        (fit.risks(at={"flag": 1}).iloc[0], lambda p: risk(p, 1)),
        (
            margins.loc["dose" if slopes else "age"],
            lambda p: (risk(p, data.flag, 1e-3) - risk(p, data.flag, -1e-3)) / 2e-3,
        ),
    ]:
        gradient = np.array([function(at + h) - function(at - h) for h in 1e-5 * np.eye(len(at))]) / 2e-5
        assert_allclose(
            [row.estimate, row.se],
            [function(at), np.sqrt(gradient @ effects.covariance @ gradient)],
            rtol=1e-4,
        )


def test_matched_sets_have_odds_but_no_risks():
    fit = lk.fit("case ~ spontaneous + induced", study("matched_infert")["data"], matched="stratum")
    assert_allclose(fit.contrast("induced", [0, 2]).lower, fit.odds_ratios().lower[1] ** 2)
    for ask in (fit.risks, fit.margins, fit.influence, fit.validate, fit.goodness_of_fit):
        with pytest.raises(lk.DataError, match=r"[Mm]atched sets"):
            ask()


def test_a_separated_level_has_the_same_limits_in_a_contrast(data):
    rare = data.assign(group=data.group.mask((data.y == 0) & (data.index < 12), "d"))
    for options in ({}, {"firth": True}):
        fit = lk.fit("y ~ age + group", rare, **options)
        columns = ["estimate", "lower", "upper", "p"]
        assert_allclose(fit.contrast("group")[columns], fit.odds_ratios()[columns][2:], rtol=1e-3)


def test_a_joint_test_takes_variables_terms_and_coefficients(births):
    fit = lk.fit("low ~ age + race * smoke", births)
    births = births.assign(other=births.race == "other")
    for terms, rest in [
        (["age", "race"], "smoke"),
        (["age", "race:smoke"], "race + smoke"),
        (["race[white]", "race[white]:smoke"], "age + other * smoke"),
    ]:
        small, row = lk.fit(f"low ~ {rest}", births).statistics, fit.test(terms).iloc[0]
        assert_allclose(row.statistic, small["deviance"] - fit.statistics["deviance"], rtol=1e-6)
        assert row.df == 7 - small["n_params"]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.contrast("aeg"), "Did you mean 'age'"),
        (lambda fit: fit.contrast("race", ["white", "green"]), "no level 'green'"),
        (lambda fit: fit.contrast("age", [20]), "different values"),
        (lambda fit: fit.contrast("age", [20, "old"]), "takes numbers"),
        (lambda fit: fit.contrast("lwt", [0, 100]), "undefined"),
        (lambda fit: fit.contrast("age", at={"age": 3}), "at cannot fix it"),
        (lambda fit: fit.contrast("age", scale="log"), "scale must be one of"),
        (lambda fit: fit.risks(at=["age"]), "at must map"),
        (lambda fit: fit.risks(at={"age": []}), "between 1 and"),
        (lambda fit: fit.risks(at={"age": 3}, by="age"), "both by and at"),
        (lambda fit: fit.risks(by="ui"), "not a variable"),
        (lambda fit: fit.test(["rase"]), "Did you mean 'race'"),
        (lambda fit: fit.test([]), "Name the variables"),
        (lambda fit: fit.plain_table("margin"), "Did you mean 'margins'"),
    ],
)
def test_a_question_that_means_nothing_is_refused(births, ask, message):
    with pytest.raises(lk.DataError, match=message):
        ask(lk.fit("low ~ age + race + log(lwt)", births))


def test_every_table_names_the_event_and_needs_no_pandas():
    code = f"""
import sys, logitkit as lk
fit = lk.fit("low ~ age + race", {str(data_path("birthwt.csv"))!r}, event=0)
names = "coefficients odds_ratios risks margins tests influence goodness_of_fit variance_inflation".split()
tables = [*map(fit.plain_table, names), fit.plain_table("contrast", "age"), fit.plain_table("validate", 2)]
assert all("low = 0" in table.note for table in tables) and "pandas" not in sys.modules
assert "low = 0" in repr(fit.odds_ratios())
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("formula", "origin", "options"),
    [
        ("y ~ t + I(t**2) + I(t**3)", 2021, {}),
        ("grade ~ t + I(t**2) + I(t**3)", 2021, {"kind": "ordinal", "cluster": "site"}),
        ("grade ~ t + flag", 1.7e9, {"kind": "multinomial"}),
        ("y ~ t + (1 | site)", 1.7e9, {}),
    ],
)
def test_errors_keep_their_digits_far_from_the_origin(data, tmp_path, formula, origin, options):
    near, far = (data.assign(t=data.age // 10 - 5 + shift) for shift in (0, origin))
    centred, raw = lk.fit(formula, near, **options), lk.fit(formula, far, **options)
    raw.save(tmp_path / "model.json")
    intervals = lk.load(tmp_path / "model.json").predict_interval(far[:9])
    assert_allclose(intervals, centred.predict_interval(near[:9]), rtol=1e-3)
    for ask in (
        lambda fit: fit.risks(by="t").se,
        lambda fit: fit.margins().se,
        lambda fit: fit.odds_ratios().z.iloc[-1],
    ):
        assert_allclose(ask(raw), ask(centred), rtol=1e-3)
    assert_allclose(raw.test("t").statistic, centred.test("t").statistic, rtol=1e-3)
    assert_allclose(lk.pool([raw, raw]).risks().se, centred.risks().se, rtol=1e-3)


def test_the_bootstrap_of_a_smaller_model_learns_its_bands_again(births):
    smaller = lk.fit("low ~ woe(age) + woe(lwt) + smoke", births).refit(["woe(age)", "woe(lwt)"])
    direct = lk.fit("low ~ woe(age) + woe(lwt)", births)
    assert_allclose(smaller.validate(5).optimism, direct.validate(5).optimism, rtol=1e-4)


def test_a_model_of_random_effects_alone_can_be_refitted(births):
    smaller = lk.fit("low ~ 0 + smoke + (1 | age)", births).refit([])
    assert smaller.statistics["n_params"] == 1
    assert smaller.statistics["loglik"] > -len(births) * np.log(2) + 1


def test_risks_say_why_they_are_missing_where_thresholds_cross(births):
    fit = lk.fit(
        "visits ~ lwt", births.assign(visits=births.ftv.clip(upper=2)), kind="ordinal", nonparallel="lwt"
    )
    with pytest.warns(lk.FindingWarning, match="thresholds cross"):
        assert fit.risks(at={"lwt": [-1e4, 120, 1e4]}).estimate.isna().any()
