"""Redundant columns are named and left out, whatever their units."""

import hard_inputs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


def sample(n=400):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, n))
    return pd.DataFrame({"y": (rng.random(n) < expit(a - b)).astype(int), "a": a, "b": b})


def left_out(fit):
    return {f.code: f.columns for f in fit.findings if f.code in ("constant", "collinear")}


def test_the_later_column_goes_and_is_not_tested():
    X, y = hard_inputs.collinear()
    with pytest.warns(lk.FindingWarning, match="c is a linear function of a, b"):
        fit = lk.fit("y", pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y))
    assert left_out(fit) == {"collinear": ["c"]}
    assert_allclose(fit.coefficients().estimate, [0.0123761765, 0.8316400808, -0.5478272563], rtol=1e-7)
    assert_allclose(fit.coefficients().se, [0.0982661576, 0.1140272843, 0.1051938541], rtol=1e-7)
    assert list(fit.tests().term) == list(fit.margins().term) == ["a", "b"]


@pytest.mark.parametrize("n", [400, 60_000])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9), (1, 1e12), (1e-3, 1e3)])
def test_units_and_origins_do_not_matter(scale, shift, n):
    data = sample(n)
    fit = lk.fit("y ~ a + b + c", data.assign(c=(data.a - data.b) * scale + shift))
    assert left_out(fit) == {"collinear": ["c"]}
    assert not left_out(lk.fit("y ~ a + c", data.assign(c=data.b * scale + shift)))


def test_a_duration_is_the_difference_of_two_timestamps():
    data = sample()
    data = data.assign(start=1.7e9 + 1e7 * data.a, duration=1e3 * np.exp(data.b))
    fit = lk.fit("y ~ start + end + duration", data.assign(end=data.start + data.duration))
    assert left_out(fit) == {"collinear": ["duration"]}


def test_powers_of_a_year_are_close_but_not_redundant():
    data = sample().assign(year=2000 + np.arange(400) % 25)
    raw = lk.fit("y ~ year + I(year**2) + I(year**3)", data)
    centred = lk.fit("y ~ year + I(year**2) + I(year**3)", data.assign(year=data.year - 2012))
    assert not left_out(raw)
    assert_allclose(raw.statistics["loglik"], centred.statistics["loglik"], rtol=1e-9)


@pytest.mark.parametrize("kind", ["binary", "multinomial", "ordinal"])
def test_constants_and_nested_levels(kind):
    data = sample().assign(zero=0.0, rounded=np.where(np.arange(400) % 2, 0.3, 0.1 + 0.2))
    data["city"] = np.array(list("pqrs"))[np.arange(400) % 4]
    data["country"] = data.city.map({"p": "u", "q": "u", "r": "v", "s": "v"})
    data["y"] += (kind != "binary") * (np.arange(400) % 3 == 0)
    fit = lk.fit("y ~ zero + a + rounded + country + city", data, kind=kind)
    assert sorted(name for f in fit.findings if f.code == "constant" for name in f.columns) == [
        "rounded",
        "zero",
    ]
    assert left_out(fit)["collinear"] == ["city"]
    assert "city[s]" not in {*fit.coefficients().term, *fit.margins().term}
    assert_allclose(fit.predict_proba(data), lk.fit("y ~ a + city", data, kind=kind).predict_proba(data))


@pytest.mark.parametrize("options", [{}, {"covariance": "hc0"}])
def test_two_time_stamps_ten_seconds_apart_keep_their_signal(options):
    rng = np.random.default_rng(0)
    start, wait = 1_600_000_000 + rng.integers(0, 157_680_000, 5000), rng.exponential(10, 5000).round()
    y = (wait / 10 - 1 + rng.logistic(size=5000) > 0) * 1
    data = pd.DataFrame({"start": start, "end": start + wait, "wait": wait, "y": y, "g": wait % 3})
    close, plain = (
        lk.fit(f"y ~ start + {terms} + C(g)", data, **options) for terms in ("end + wait", "wait")
    )
    assert [(f.code, f.columns) for f in close.findings] == [
        ("collinear", ["wait"]),
        ("nearly_collinear", ["end"]),
    ]
    assert_allclose(
        close.coefficients()[["estimate", "se"]][2:], plain.coefficients()[["estimate", "se"]][2:], rtol=1e-6
    )
    assert_allclose(close.predict_proba(data), plain.predict_proba(data), atol=1e-6)
    assert_allclose(close.tests().statistic[1:], plain.tests().statistic[1:], rtol=1e-5)


def test_a_cubic_in_six_years():
    data = sample(6000).assign(year=2019 + np.arange(6000) % 6)
    raw, centred = (
        lk.fit("y ~ year + I(year**2) + I(year**3)", rows)
        for rows in (data, data.assign(year=data.year - 2021))
    )
    assert_allclose(
        raw.coefficients().iloc[-1][["estimate", "se"]].astype(float),
        centred.coefficients().iloc[-1][["estimate", "se"]].astype(float),
        rtol=1e-6,
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_large_estimator_fit_drops_a_sum_of_its_columns(dtype):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100_000, 20)).astype(dtype)
    X[:, -1] = X[:, 0] + X[:, 1]
    y = X[:, -1] + rng.logistic(size=len(X)) > 0
    with pytest.warns(lk.FindingWarning, match="x19 is a linear function of x0, x1"):
        slopes = lk.LogisticRegression(C=np.inf).fit(X, y).coef_[0]
    assert_allclose(slopes, [*lk.LogisticRegression(C=np.inf).fit(X[:, :-1], y).coef_[0], 0], atol=1e-3)
