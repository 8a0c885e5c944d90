"""Seeded simulations for what R's results do not cover."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.special import expit

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


def covers(table, truth):
    return (table.lower.to_numpy() < truth) & (truth < table.upper.to_numpy())


def test_intervals_cover_under_sampling_weights():
    rng, truth, hits = np.random.default_rng(0), np.array([-1.5, 0.8, -0.5]), []
    for _ in range(300):
        a, b = rng.normal(size=(2, 3000))
        y = rng.random(3000) < expit(truth @ [np.ones(3000), a, b])
        chance = np.where(y, 0.6, 0.15) * np.where(a > 0, 1, 0.5)
        kept = rng.random(3000) < chance
        data = {"a": a[kept], "b": b[kept], "y": y[kept], "w": 1 / chance[kept]}
        hits.append(covers(lk.fit("y ~ a + b", data, sampling_weights="w").coefficients(), truth))
    assert np.mean(hits, axis=0) == pytest.approx(0.95, abs=0.035)


def test_profile_intervals_cover_for_multinomial_firth():
    rng, truth, hits, separated = np.random.default_rng(0), np.array([[0, 0.7, 1.5], [-0.3, -0.5, -1]]), [], 0
    for _ in range(200):
        x, rare = rng.normal(size=70), 1.0 * (np.arange(70) < 12)
        logits = np.vstack([np.zeros(70), truth @ [np.ones(70), x, rare]])
        y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=0)
        fit = lk.fit("y ~ x + rare", {"x": x, "rare": rare, "y": y}, kind="multinomial", firth=True)
        hits.append(covers(fit.coefficients(), truth.ravel()))
        separated += any(finding.code == "separation" for finding in fit.findings)
    assert separated > 50
    assert np.mean(hits) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(
    ("kind", "options"), [("ordinal", {}), ("multinomial", {}), ("ordinal", {"covariance": "hc0"})]
)
def test_tests_of_a_true_model_have_uniform_p_values(kind, options):
    rng, found = np.random.default_rng(0), []
    for _ in range(120):
        x = rng.normal(size=500)
        y = np.digitize(x + rng.logistic(size=500), [-1, 0, 1])
        if kind == "multinomial":
            y = (np.outer([0, 1, -0.5], x) + rng.gumbel(size=(3, 500))).argmax(axis=0)
        fit = lk.fit("y ~ x", {"x": x, "y": y}, kind=kind, **options)
        found.append((fit.proportional_odds_test() if options else fit.goodness_of_fit()).p[0])
    assert np.mean(found) == pytest.approx(0.5, abs=0.08)


def noisy(n, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 15))).add_prefix("x")
    return data.assign(y=rng.random(n) < expit(data.x0))


def test_the_bootstrap_predicts_performance_on_new_rows():
    fresh, errors = noisy(20_000, 99), []
    for seed in range(6):
        fit = lk.fit("y", noisy(200, seed))
        table, metrics = fit.validate(40).set_index("metric"), fit.evaluate(fresh).metrics
        errors.append(table[["apparent", "corrected"]].sub([metrics[name] for name in table.index], axis=0))
    apparent, corrected = np.abs(np.mean(errors, axis=0)).T
    assert (corrected < apparent / 2).all()


def test_the_bootstrap_is_seeded_and_resamples_copies_and_clusters():
    data = noisy(150, 0).assign(n=4, site=np.arange(150))
    formula, repeated = "y ~ " + " + ".join(data.columns[:15]), data.loc[data.index.repeat(4)]
    plain = lk.fit(formula, data)
    assert_frame_equal(plain.validate(5, seed=3), plain.validate(5, seed=3))
    assert not plain.validate(5, seed=3).equals(plain.validate(5, seed=4))

    def optimism(rows, **options):
        return lk.fit(formula, rows, **options).validate(100).optimism[0]

    assert optimism(data, weights="n") == pytest.approx(optimism(repeated), rel=0.3)
    assert optimism(repeated, cluster="site") == pytest.approx(optimism(data), rel=0.2)


@pytest.mark.parametrize("options", [{"kind": "multinomial"}, {"kind": "ordinal", "penalty": 0.01}])
def test_the_bootstrap_survives_a_level_that_resamples_lack(options):
    data = noisy(90, 0).assign(y=np.arange(90) % 3, group=["rare"] + ["common"] * 89)
    table = lk.fit("y ~ x0 + x1 + group", data, **options).validate(20)
    assert (table.resamples == 20).all()
    assert table.optimism[0] > 0
