"""A frequency weight is so many copies of the row; the scale of any other weight is nothing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import logitkit as lk

FORMULA = "y ~ x + I(x**2) + group"
KINDS = ["binary", "multinomial", "ordinal"]


def sample(kind, n=240):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n), "group": rng.choice(list("abc"), n)})
    data["y"] = np.digitize(data.x + rng.logistic(size=n), [0] if kind == "binary" else [-0.7, 0.7])
    return data.assign(w=rng.integers(1, 4, n), site=rng.integers(0, 40, n))


def assert_same_figures(first, second, *methods):
    for method in methods:
        assert_frame_equal(getattr(first, method)(), getattr(second, method)(), rtol=1e-6, check_dtype=False)
    for key in first.statistics.keys() - {"n_rows", "iterations"}:
        value = second.statistics[key]
        assert first.statistics[key] == (
            pytest.approx(value, rel=1e-7) if isinstance(value, float) else value
        ), key


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("options", [{}, {"covariance": "hc1"}, {"covariance": "hc3"}, {"cluster": "site"}])
def test_frequency_weights_equal_repeated_rows(kind, options):
    data = sample(kind)
    weighted = lk.fit(FORMULA, data, kind=kind, weights="w", **options)
    repeated = lk.fit(FORMULA, data.loc[data.index.repeat(data.w)], kind=kind, **options)
    methods = ["coefficients", "tests", "margins", "variance_inflation"]
    methods += ["goodness_of_fit"] * ("cluster" not in options) + ["proportional_odds_test"] * (
        kind == "ordinal"
    )
    assert_same_figures(weighted, repeated, *methods)
    figures = ["leverage", "cooks_distance"]
    assert_allclose(
        np.repeat(weighted.influence()[figures], data.w, axis=0), repeated.influence()[figures], 1e-6
    )


@pytest.mark.parametrize("options", [{"firth": True}, {"class_weight": {0: 1, 1: 3}}])
def test_frequency_weights_combine_with_firth_and_class_weights(options):
    data = sample("binary")
    weighted = lk.fit(FORMULA, data, weights="w", **options)
    repeated = lk.fit(FORMULA, data.loc[data.index.repeat(data.w)], **options)
    assert_same_figures(weighted, repeated, "coefficients", "tests", "margins")


@pytest.mark.parametrize(("kind", "firth"), [*((kind, "auto") for kind in KINDS), ("binary", True)])
def test_the_scale_of_sampling_weights_shows_nowhere(kind, firth):
    data = sample(kind)
    small, large = (
        lk.fit(FORMULA, data.assign(w=data.w * scale), kind=kind, sampling_weights="w", firth=firth)
        for scale in (1e-4, 1e5)
    )
    assert_same_figures(small, large, "coefficients", "tests", "margins", "influence")
    assert small.findings == large.findings
    assert small.statistics["model_test"] == "Wald"
    assert small.statistics["aic"] is None


def test_sampling_weights_give_the_textbook_sandwich_and_wald_tests():
    data = sample("binary")
    fit = lk.fit("y ~ x", data, sampling_weights="w")
    X, p, w = np.c_[np.ones(len(data)), data.x], fit.predict_proba(data)[:, 1], data.w.to_numpy()
    influence = X * (w * (data.y.to_numpy() - p))[:, None] @ np.linalg.inv(X.T * (w * p * (1 - p)) @ X)
    assert_allclose(fit.coefficients().se, np.linalg.norm(influence, axis=0), rtol=1e-7)
    assert_allclose(fit.tests().statistic, fit.coefficients().z[1] ** 2)
    with pytest.raises(lk.DataError, match="sampling weights"):
        fit.coefficients(interval="profile")


def test_class_weights_are_sampling_weights():
    data = sample("binary")
    by_class = lk.fit(FORMULA, data, class_weight={0: 1, 1: 3})
    by_row = lk.fit(FORMULA, data.assign(w=1 + 2 * data.y), sampling_weights="w")
    assert_same_figures(by_class, by_row, "coefficients", "tests")


def test_sandwiches_over_many_blocks_and_levels():
    rng = np.random.default_rng(0)
    n, levels = 70_000, 60
    data = pd.DataFrame(
        {"x": rng.normal(size=n), "g": rng.integers(0, levels, n), "y": rng.integers(0, 2, n)}
    )
    data["site"] = np.arange(n) // 7 % 6000
    fits = [
        lk.fit("y ~ x + C(g)", data, **options) for options in ({"covariance": "hc0"}, {"cluster": "site"})
    ]
    X, p = np.c_[np.ones(n), data.x, np.eye(levels)[data.g, 1:]], fits[0].predict_proba(data)[:, 1]
    influence = X * (data.y.to_numpy() - p)[:, None] @ np.linalg.inv(X.T * (p * (1 - p)) @ X)
    by_site = pd.DataFrame(influence).groupby(data.site).sum() * np.sqrt(6000 / 5999)
    assert_allclose(fits[0].coefficients().se, np.linalg.norm(influence, axis=0), rtol=1e-6)
    assert_allclose(fits[1].coefficients().se, np.linalg.norm(by_site, axis=0), rtol=1e-6)


def test_too_few_clusters_give_no_joint_test():
    data = sample("binary")
    table = lk.fit(FORMULA, data.assign(site=data.site % 2), cluster="site").tests()
    assert list(table.p.isna()) == list(table.df > 1)
    assert (table.df > 1).any()
