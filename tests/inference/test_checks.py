"""The findings that question a fit's assumptions: they speak when they should, and their remedies work."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import study

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


def found(fit, code):
    return next((finding for finding in fit.findings if finding.code == code), None)


def graded(seed, n, bend):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"a": rng.normal(size=n), "b": rng.random(n), "g": rng.choice(list("xyz"), n)})
    cuts = np.array([-1.0, 0.5, 2.0]) - np.outer(data.b, [0, 0.5, 1]) * bend - data[["a"]].to_numpy()
    return data.assign(y=(rng.logistic(size=(n, 1)) > cuts).sum(axis=1))


def test_overdispersed_trials():
    herds, formula = pd.read_csv(study("mixed_cbpp")["data"]), "incidence ~ factor(period)"
    fit = lk.fit(formula, herds, trials="size")
    pearson = fit.goodness_of_fit().statistic[1]
    assert f"{pearson / 52:.1f} times" in found(fit, "overdispersed").message
    assert not found(lk.fit(formula, herds, trials="size", covariance="hc3"), "overdispersed")
    herds["incidence"] = np.random.default_rng(0).binomial(herds["size"], 0.2)
    assert not found(lk.fit(formula, herds, trials="size"), "overdispersed")


@pytest.mark.parametrize("n", [2_000, 120_000])
def test_odds_that_are_not_proportional(n):
    data = graded(0, n, bend=1.6)
    finding = found(lk.fit("y ~ a + b + g", data, kind="ordinal"), "nonproportional")
    assert finding.columns == ["b"]
    assert "nonparallel=['b']" in finding.message
    assert not found(lk.fit("y ~ a + b + g", graded(0, n, bend=0), kind="ordinal"), "nonproportional")


def test_the_score_test_is_close_to_the_likelihood_ratio():
    for seed in range(30):
        data = graded(seed, 2_000, bend=0.8)
        parallel = lk.fit("y ~ b", data, kind="ordinal")
        if (finding := found(parallel, "nonproportional")) and (
            p := re.search(r"p = ([\d.]+)", finding.message)
        ):
            ratio = lk.compare(parallel, lk.fit("y ~ b", data, kind="ordinal", nonparallel=["b"])).p[1]
            assert np.log(float(p[1])) == pytest.approx(np.log(ratio), rel=0.1)
            return
    pytest.fail("no sample had a p-value between 0.0001 and 0.001")


def test_a_dummy_for_each_small_group():
    rng = np.random.default_rng(1)
    data = pd.DataFrame(
        {"x": rng.normal(size=400), "pair": np.arange(400) // 4, "site": np.arange(400) // 25}
    )
    data["y"] = rng.random(400) < expit(data.x)
    assert "matched='pair'" in found(lk.fit("y ~ x + C(pair)", data), "small_groups").message
    assert not found(lk.fit("y ~ x + C(site)", data), "small_groups")
    assert not found(lk.fit("y ~ x + C(pair)", data, penalty=0.01), "small_groups")


def test_errors_that_ignore_imputation(births):
    gaps = births.assign(
        age=births.age.mask(births.index % 7 == 0), race=births.race.mask(births.index % 9 == 0)
    )
    finding = found(lk.fit("low ~ age + race + lwt", gaps, missing="impute"), "imputed_errors")
    assert finding.columns == ["age", "race"]
    assert "lk.pool" in finding.message
    assert not found(lk.fit("low ~ lwt", gaps, missing="impute"), "imputed_errors")


def test_brants_test_is_of_the_columns_as_given_whatever_the_solver_needed():
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 400))
    data = pd.DataFrame({"x": x, "z": z, "y": np.digitize(x + z + rng.logistic(size=400), [0, 1.5])})

    def brant(formula, gap=1.0, **options):
        fit = lk.fit(formula, data.assign(near=x + gap * noise), kind="ordinal", **options)
        return fit.proportional_odds_test().statistic.to_numpy()

    assert brant("y ~ x + z", signs={"x": "-"}) == pytest.approx(brant("y ~ x + z"), rel=1e-5)
    assert brant("y ~ x + near", 1e-7) == pytest.approx(brant("y ~ x + near", 1e-4), rel=1e-2)
