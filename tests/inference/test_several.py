"""Comparing fits, and pooling them over imputations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import stats
from support import assert_agrees_with_r, data_path, study

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


@pytest.fixture(scope="module")
def imputations():
    return [part for _, part in pd.read_csv(study("pool_pima")["data"]).groupby("imputation")]


def test_a_model_is_tested_only_against_a_neighbour_that_nests(births):
    formulas = ["1", "age", "spline(age)", "spline(age) + race", "lwt + ht", "lwt", "log(lwt) + ht"]
    fits = [lk.fit(f"low ~ {formula}", births) for formula in formulas]
    table = lk.compare(*fits)
    assert_allclose(table.aic, [fit.statistics["aic"] for fit in fits])
    assert_allclose(table.df, [np.nan, 1, 2, 2, np.nan, 1, np.nan])
    assert_allclose(table.statistic[[1, 2, 3, 5]], 2 * table.loglik.diff().abs()[[1, 2, 3, 5]])
    assert_allclose(table.p[2], fits[2].tests().p[1], rtol=1e-6)
    assert list(lk.compare({"a": fits[0], "b": fits[1]}).model) == ["a", "b"]


@pytest.mark.parametrize("options", [{"cluster": "ftv"}, {"covariance": "hc0"}, {"firth": True}])
def test_the_test_suits_the_errors(births, options):
    births = births.assign(ftv=births.index % 20)
    small, large = (lk.fit(f"low ~ {f}", births, **options) for f in ("spline(age)", "spline(age) + race"))
    assert_allclose(lk.compare(small, large).p[1], large.test("race").p, rtol=1e-6)
    if "firth" not in options:
        line = lk.fit("low ~ age + race", births, **options)
        assert_allclose(lk.compare(line, large).p[1], large.test("age (nonlinear)").p, rtol=1e-6)


def test_random_effects_and_nonparallel_slopes_nest_the_plain_model():
    plain, mixed = (lk.fit(f"y ~ week{more}", data_path("bacteria.csv")) for more in ("", " + (1 | ID)"))
    assert_allclose(lk.compare(plain, mixed).p[1], mixed.statistics["random_p"], rtol=1e-5)
    wine = data_path("wine.csv")
    for options, rtol in (({}, 1e-9), ({"covariance": "hc0"}, 0.5)):
        fits = [
            lk.fit("rating ~ temp + contact", wine, kind="ordinal", nonparallel=n, **options)
            for n in ([], ["contact"])
        ]
        row = lk.compare(fits).iloc[1]
        assert row.df == 3
        assert_allclose(row.statistic, 2 * (row.loglik - fits[0].statistics["loglik"]), rtol=rtol)


def test_fits_of_different_rows_are_refused_with_a_way_that_works(births):
    same_class = births.index[births.low == 0]
    gaps = births.assign(age=births.age.drop(same_class[:5]), lwt=births.lwt.drop(same_class[5:10]))
    large = lk.fit("low ~ smoke + age", gaps)
    for other in ("smoke", "lwt"):
        with pytest.raises(lk.DataError, match=r"different rows.*miss .*age.*refit"):
            lk.compare(lk.fit(f"low ~ {other}", gaps), large)
    for small in (large.refit(["smoke"]), lk.fit("low ~ smoke", gaps.dropna(subset="age")[::-1])):
        assert_allclose(lk.compare(small, large).p[1], large.tests().p[1], rtol=1e-6)
    with pytest.raises(lk.DataError, match="different outcomes"):
        lk.compare(large, lk.fit("ui ~ age", gaps))
    with pytest.raises(lk.DataError, match="two or more"):
        lk.compare(large)


def test_pooling_agrees_with_mice(imputations, tmp_path):
    case = study("pool_pima")
    pooled = lk.pool(lk.fit(case["formula"], each) for each in imputations)
    pooled.save(tmp_path / "model.json")
    loaded = lk.load(tmp_path / "model.json")
    assert_agrees_with_r(loaded, case["checks"])
    assert_frame_equal(loaded.odds_ratios(), pooled.odds_ratios())
    assert_allclose(pooled.tests().p, pooled.coefficients().p[1:])
    assert "Rubin" in str(loaded)
    assert (loaded.predict_interval(imputations[0]).eval("lower_1 < p_1 < upper_1")).all()


def test_a_pooled_contrast_is_close_to_the_pooled_contrasts(imputations):
    fits = [lk.fit("type ~ glu + spline(skin, knots=[15, 30, 42]) + bp", each) for each in imputations]
    pooled = lk.pool(fits)
    for scale, rtol in (("odds", 1e-9), ("difference", 0.02)):
        *each, whole = (model.contrast("skin", [20, 40], scale=scale).iloc[0] for model in (*fits, pooled))
        values = np.array([np.log(row.estimate) if scale == "odds" else row.estimate for row in each])
        within = np.mean((values / [row.z for row in each]) ** 2)
        assert_allclose(whole.z, values.mean() / np.sqrt(within + 1.2 * values.var(ddof=1)), rtol=rtol)

    slopes = np.array([fit.slopes[0, 1:3] for fit in fits])  # D1, as Li, Raghunathan and Rubin write it
    precision = np.linalg.inv(np.mean([fit.covariance[2:4, 2:4] for fit in fits], axis=0))
    increase, row = 1.2 * np.trace(np.cov(slopes.T) @ precision) / 2, pooled.test("skin").iloc[0]
    assert_allclose(row.statistic, slopes.mean(axis=0) @ precision @ slopes.mean(axis=0) / 2 / (1 + increase))
    assert 4 < row.df_denominator < 4 + 4 * (1 + 0.75 / increase) ** 2
    assert_allclose(row.p, stats.f.sf(row.statistic, 2, row.df_denominator))


@pytest.mark.parametrize(
    ("formula", "name", "options"),
    [
        ("y ~ week + (1 | ID)", "bacteria.csv", {}),
        ("y ~ week", "bacteria.csv", {"matched": "ID"}),
        (
            "rating ~ temp + contact",
            "wine.csv",
            {"kind": "ordinal", "nonparallel": ["contact"], "cluster": "judge"},
        ),
    ],
)
def test_pooling_equal_fits_keeps_their_errors(formula, name, options):
    fit = lk.fit(formula, data_path(name), **options)
    pooled = lk.pool([fit, fit])
    assert_allclose(pooled.odds_ratios()[["estimate", "se"]], fit.odds_ratios()[["estimate", "se"]])
    assert (pooled.coefficients().df < (fit.degrees.df or fit.statistics["df_residual"])).all()
    assert "2 imputations" in str(pooled)
    if "matched" not in options:
        assert_allclose(pooled.margins().se, fit.margins().se)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [("spline(skin)", "spline(skin)", "knots="), ("glu", "bmi", "their columns")],
)
def test_coefficients_that_differ_in_meaning_are_not_pooled(imputations, first, second, message):
    with pytest.raises(lk.DataError, match=message):
        lk.pool([lk.fit(f"type ~ {first}", imputations[0]), lk.fit(f"type ~ {second}", imputations[1])])


@pytest.mark.parametrize(
    ("small", "large"),
    [
        (("low ~ woe(lwt)", {}), ("low ~ woe(lwt, max_bands=2) + age", {})),
        (("low ~ lwt", {}), ("low ~ lwt + age + smoke", {"signs": {"lwt": "+"}})),
        (("visits ~ age", {"order": [1, 0, 2]}), ("visits ~ age + lwt", {"order": [0, 1, 2]})),
    ],
)
def test_the_same_names_do_not_make_models_nested(births, small, large):
    births = births.assign(visits=births.ftv.clip(upper=2))
    table = lk.compare(lk.fit(formula, births, **options) for formula, options in (small, large))
    assert table.n_params.diff()[1] == 1
    assert table.p.isna().all()
    assert table.columns.name.endswith("no test")


def test_fits_with_different_class_weights_are_not_compared(births):
    with pytest.raises(lk.DataError, match="differ in class_weight"):
        lk.compare(lk.fit("low ~ age", births, class_weight="balanced"), lk.fit("low ~ age + lwt", births))


@pytest.mark.parametrize(
    "term",
    ["poly(scale(lwt), 2, raw=True)", "spline(scale(lwt), knots=[-1, 0, 1])", "bins(scale(lwt), edges=[0])"],
)
def test_a_scale_within_another_term_keeps_fits_from_being_pooled(births, term):
    with pytest.raises(lk.DataError, match="learnt from their rows"):
        lk.pool(lk.fit(f"low ~ {term}", births.assign(lwt=births.lwt * factor)) for factor in (1, 2))


def test_pooled_tests_and_variance_inflation_hold_for_nearly_collinear_columns(births):
    formula = "low ~ lwt + near + smoke"  # both frames' columns span the same
    far, close = (lk.fit(formula, births.assign(near=births.lwt + gap * births.age)) for gap in (1, 1e-8))
    assert_allclose(close.variance_inflation().vif[2], far.variance_inflation().vif[2], rtol=1e-5)
    tests = [lk.pool([fit, fit]).test(["lwt", "near"]).statistic for fit in (far, close)]
    assert_allclose(*tests, rtol=1e-5)
