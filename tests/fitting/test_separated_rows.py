"""A few separated rows cost only themselves."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")
FIGURES = ["estimate", "se", "p", "lower", "upper"]


def towns(n=2000, n_classes=2, rare="z", seed=0):
    """Twelve rows of the town `rare`, all of the lowest class."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(50, 10, n), "town": rng.choice(list("bcd"), n)})
    data["y"] = np.digitize(data.x / 10 - 5 + rng.logistic(size=n), np.arange(n_classes - 1))
    data.loc[data.index[data.y == 0][:12], "town"] = rare
    return data.assign(site=rng.integers(60, size=n))


def rows_of(table, term):
    return table[table.term == term][FIGURES].to_numpy(float)


@pytest.mark.parametrize("n", [2000, 60_000])
@pytest.mark.parametrize("rare", ["a", "z"], ids=["reference", "other"])
@pytest.mark.parametrize(("kind", "n_classes"), [("binary", 2), ("multinomial", 3), ("ordinal", 4)])
def test_the_other_terms_keep_their_estimates_errors_and_tests(kind, n_classes, rare, n):
    data = towns(n, n_classes, rare)
    fit, rest = (lk.fit("y ~ x + town", rows, kind=kind) for rows in (data, data[data.town != rare]))
    assert [finding.code for finding in fit.findings] == ["separation"]
    assert_allclose(
        rows_of(fit.coefficients(), "x"), rows_of(rest.coefficients(), "x"), rtol=1e-6, atol=1e-100
    )
    assert fit.tests().statistic[0] == pytest.approx(rest.tests().statistic[0], rel=1e-6)
    assert fit.statistics["loglik"] == pytest.approx(rest.statistics["loglik"], rel=1e-9)
    assert np.isfinite(fit.coefficients()[FIGURES]).all(axis=None)
    assert fit.evaluate(data).sample == "in-sample"


@pytest.mark.parametrize("rare", ["a", "z"])
@pytest.mark.parametrize("level", [0.95, 0.8])
def test_the_separated_terms_are_close_to_firths(rare, level):
    data = towns(rare=rare)
    ours, firth = (lk.fit("y ~ x + town", data, firth=each).coefficients(level) for each in ("auto", True))
    limits = ["estimate", "lower", "upper"]
    assert_allclose(ours[limits], firth[limits], atol=0.06)
    assert_allclose(ours.p.to_numpy()[-1], firth.p.to_numpy()[-1], rtol=0.1)


def test_robust_errors_and_profiles_of_the_others_are_unchanged():
    data = towns()
    for options, interval in (({"cluster": "site"}, None), ({"covariance": "hc0"}, None), ({}, "profile")):
        fit, rest = (lk.fit("y ~ x + town", rows, **options) for rows in (data, data[data.town != "z"]))
        table = fit.coefficients(interval=interval)
        assert_allclose(rows_of(table, "x"), rows_of(rest.coefficients(interval=interval), "x"), rtol=1e-4)
        assert rows_of(table, "town[z]")[0, 1] > 1


def test_a_level_that_lacks_one_class_still_informs_the_others():
    data = towns(n_classes=3)
    data.loc[data.index[data.y == 1][:9], "town"] = "z"
    fit = lk.fit("y ~ x + town", data, kind="multinomial")
    X = np.c_[np.ones(len(data)), data.x / 10 - 5, pd.get_dummies(data.town, drop_first=True)]

    def loss(flat):
        logits = np.c_[np.zeros(len(X)), X @ flat.reshape(5, 2)]
        logits[data.town == "z", 2] = -np.inf
        return (np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(X)), data.y]).sum()

    limit = minimize(loss, np.zeros(10))
    assert fit.statistics["loglik"] == pytest.approx(-limit.fun, rel=1e-9)
    assert_allclose(fit.slopes[:, 0] * 10, limit.x[2:4], rtol=1e-4)


def test_an_empty_cell_of_an_interaction_and_a_slope_that_nothing_determines():
    data = towns().assign(sex=lambda rows: np.where(rows.site % 2, "f", "m"))
    data = data[data.town != "z"].assign(y=lambda rows: rows.y * ((rows.town != "b") | (rows.sex != "f")))
    cell = lk.fit("y ~ x + town * sex", data)
    rest = lk.fit("y ~ x + town * sex", data[(data.town != "b") | (data.sex != "f")])
    assert_allclose(rows_of(cell.coefficients(), "x"), rows_of(rest.coefficients(), "x"), rtol=1e-6)

    table = lk.fit("y ~ x * town", towns()).coefficients().set_index("term")
    assert table.loc["x:town[z]", ["lower", "upper"]].isna().all()
    assert table.p["x:town[z]"] == 1
    assert table.p["x"] < 1e-10


def test_hundreds_of_empty_levels_in_memory_streamed_and_saved(tmp_path):
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, 301)
    data = pd.DataFrame({"x": rng.normal(size=6000), "city": rng.choice(300, 6000, p=shares / shares.sum())})
    data = data.assign(city="c" + data.city.astype(str), y=(data.x - 2.5 + rng.logistic(size=6000) > 0) * 1)
    data.to_csv(tmp_path / "a.csv", index=False)
    lk.fit("y ~ x + city", tmp_path / "a.csv", memory_limit=1).save(tmp_path / "m.json")
    table = lk.fit("y ~ x + city", data).coefficients()
    assert_allclose(
        lk.load(tmp_path / "m.json").coefficients()[FIGURES], table[FIGURES], rtol=1e-5, atol=1e-9
    )
    rest = lk.fit("y ~ x + city", data[data.groupby("city").y.transform("nunique") == 2])
    assert_allclose(rows_of(table, "x"), rows_of(rest.coefficients(), "x"), rtol=1e-6, atol=1e-100)


def test_signs_keep_the_diagnosis_and_the_errors_of_free_slopes():
    data = towns().assign(copy=lambda rows: 1.8 * rows.x + 32, against=lambda rows: -rows.y + rows.site)
    fit = lk.fit("y ~ x + copy + against + town", data, signs={"x": "+", "against": "+"})
    held = rows_of(fit.coefficients(), "against")[0]
    assert {finding.code for finding in fit.findings} == {"collinear", "separation"}
    assert (fit.method.estimator, held[0], np.isnan(held[1])) == ("likelihood", 0, True)
    assert_allclose(
        rows_of(fit.coefficients(), "x"), rows_of(lk.fit("y ~ x + town", data).coefficients(), "x"), rtol=1e-6
    )


def test_columns_that_the_penalty_leaves_alone_are_diagnosed():
    data = towns().assign(copy=lambda rows: 1.8 * rows.x + 32, flag=lambda rows: rows.town == "z")
    fit = lk.fit("y ~ x + copy + flag + site", data, penalty=0.01, unpenalized=["x", "copy", "flag"])
    assert {finding.code: finding.columns for finding in fit.findings} == {
        "collinear": ["copy"],
        "separation": ["flag"],
    }
    assert np.abs(fit.slopes).max() < 5


@pytest.mark.parametrize("seed", [92, *range(8)])
def test_no_restricted_fit_beats_firths_estimate(seed):
    Z = np.exp(np.random.default_rng(seed).normal(size=(30, 4))).round(2)
    y, X = (Z @ [1, 0.5, -1, 0] > 0.7) * 1, np.c_[np.ones(30), Z]

    def loss(b):
        z = X @ b
        return np.logaddexp(0, z).sum() - y @ z - np.linalg.slogdet(X.T * expit(z) * expit(-z) @ X)[1] / 2

    table = lk.fit("y", pd.DataFrame(Z, columns=list("abcd")).assign(y=y)).coefficients()
    for j in range(5):
        restricted = minimize(lambda b, j=j: loss(np.insert(b, j, 0.0)), np.zeros(4))
        assert restricted.fun > loss(table.estimate.to_numpy()) - 1e-6
    assert table.p.min() < 0.05
