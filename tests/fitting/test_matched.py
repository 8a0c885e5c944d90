"""Conditional logit, against R and against the likelihood written out as a sum over subsets."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, gammaln, logsumexp, softmax
from support import assert_agrees_with_r, study

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


def panel(seed=0, n_sets=60):
    rng = np.random.default_rng(seed)
    sets = np.repeat(np.arange(n_sets), rng.integers(1, 8, n_sets))
    data = pd.DataFrame({"set": sets, "a": rng.normal(size=len(sets)), "b": rng.integers(2, size=len(sets))})
    data["o"] = rng.normal(size=len(sets)) / 2
    data["y"] = (rng.random(len(sets)) < expit(data.a - data.b + rng.normal(size=n_sets)[sets])) * 1
    return data.sample(frac=1, random_state=seed).reset_index(drop=True)


def set_logliks(data, slopes, offset=0.0):
    scores, logliks = data[["a", "b"]].to_numpy() @ slopes + offset, []
    for rows in data.groupby("set").indices.values():
        own, events = np.asarray(scores)[rows], data.y.to_numpy()[rows]
        logliks.append(own @ events - logsumexp([sum(each) for each in combinations(own, events.sum())]))
    return np.array(logliks)


def derivative(function, at, step=1e-4):
    return np.array([function(at + h) - function(at - h) for h in np.eye(len(at)) * step]) / (2 * step)


def finding(fit, code):
    return next(each for each in fit.findings if each.code == code)


@pytest.mark.parametrize("name", ["matched_infert", "matched_toenail", "matched_travel"])
def test_agrees_with_clogit(name):
    case = study(name)
    assert_agrees_with_r(lk.fit(case["formula"], case["data"], **case["options"]), case["checks"])


@pytest.mark.parametrize("seed", range(3))
def test_the_likelihood_is_exact_for_any_number_of_events(seed):
    data = panel(seed)
    fit = lk.fit("y ~ a + b", data, matched="set", offset="o")

    def loglik(slopes):
        return set_logliks(data, slopes, data.o).sum()

    slopes = fit.slopes[0]
    assert fit.statistics["loglik"] == pytest.approx(loglik(slopes), rel=1e-10)
    assert fit.statistics["loglik_null"] == pytest.approx(loglik(np.zeros(2)), rel=1e-10)
    assert_allclose(derivative(loglik, slopes), 0, atol=1e-6)
    hessian = derivative(lambda at: derivative(loglik, at), slopes)
    assert_allclose(fit.covariance, np.linalg.inv(-hessian), rtol=1e-4)
    assert list(fit.coefficients().term) == ["a", "b"]
    without = lk.fit("y ~ b", data, matched="set", offset="o").statistics["loglik"]
    assert fit.tests().statistic[0] == pytest.approx(2 * (loglik(slopes) - without))


def test_sets_of_a_thousand_rows_in_raw_units():
    """With one 0/1 column, each set is a table whose likelihood is the noncentral hypergeometric."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"set": np.repeat(np.arange(3), 1000), "x": rng.integers(2, size=3000)})
    data["y"] = (rng.random(3000) < expit(3 * data.x + np.array([-4, -1.5, 1])[data.set])) * 1
    fit = lk.fit("y ~ x", data.assign(x=data.x * 1e4 + 1e9), matched="set")

    def log_ways(n, k):
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    def loglik(slope):
        total = 0.0
        for _, rows in data.groupby("set"):
            exposed, events = rows.x.sum(), rows.y.sum()
            k = np.arange(max(0, events + exposed - 1000), min(exposed, events) + 1)
            terms = log_ways(exposed, k) + log_ways(1000 - exposed, events - k) + k * slope[0]
            total += (rows.x @ rows.y) * slope[0] - logsumexp(terms)
        return total

    assert fit.statistics["loglik"] == pytest.approx(loglik(fit.slopes[0] * 1e4), rel=1e-9)
    assert_allclose(derivative(loglik, fit.slopes[0] * 1e4), 0, atol=1e-5)


def test_a_weight_counts_whole_sets_unless_it_differs_within_them():
    data = panel()
    data["w"] = data.set % 3 + 1
    copies = pd.concat([data[data.w > k].assign(set=lambda rows, k=k: rows.set + 100 * k) for k in range(3)])
    assert_allclose(
        lk.fit("y ~ a + b", data, matched="set", weights="w").coefficients()[["estimate", "se"]],
        lk.fit("y ~ a + b", copies, matched="set").coefficients()[["estimate", "se"]],
    )
    right = lk.fit("y ~ b", data, matched="set").coefficients()[["estimate", "se"]]
    cells = data.groupby(["set", "b", "y"]).size().reset_index(name="n")
    counted = lk.fit("y ~ b", cells, matched="set", weights="n")
    assert_allclose(counted.coefficients()[["estimate", "se"]], right)
    assert finding(counted, "counted_rows").columns == ["set"]
    totals = data.groupby(["set", "b"]).y.agg(["sum", "size"]).reset_index()
    assert_allclose(
        lk.fit("sum ~ b", totals, matched="set", trials="size").coefficients()[["estimate", "se"]], right
    )


def test_sandwich_errors_add_up_whole_sets():
    data = panel(n_sets=120).assign(site=lambda rows: rows.set // 2)
    fit = lk.fit("y ~ a + b", data, matched="set", cluster="site")
    bread = lk.fit("y ~ a + b", data, matched="set").covariance
    by_site = derivative(lambda at: set_logliks(data, at), fit.slopes[0]).reshape(2, 60, 2).sum(axis=2)
    assert_allclose(fit.covariance, bread @ by_site @ by_site.T @ bread * 60 / 59, rtol=1e-5)
    assert_allclose(
        lk.fit("y ~ a + b", data.assign(w=2.5), matched="set", sampling_weights="w").covariance,
        lk.fit("y ~ a + b", data, matched="set", cluster="set").covariance,
    )


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_a_penalised_fit_meets_its_optimality_conditions(l1_ratio):
    data = panel()
    slopes = lk.fit(
        "y ~ a + b", data, matched="set", penalty=0.03, l1_ratio=l1_ratio, standardize=False
    ).slopes[0]
    pull = (
        derivative(lambda at: set_logliks(data, at).sum(), slopes) / len(data)
        - 0.03 * (1 - l1_ratio) * slopes
    )
    assert_allclose(pull[slopes != 0], 0.03 * l1_ratio * np.sign(slopes[slopes != 0]), atol=1e-5)
    assert (np.abs(pull[slopes == 0]) <= 0.03 * l1_ratio).all()


def test_cross_validation_keeps_the_signal_and_drops_noise():
    data = panel(n_sets=300)
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(len(data), 12))).add_prefix("noise")
    fit = lk.fit("y", data.join(noise), matched="set", penalty="cv", l1_ratio=1, rule="1se", test_size=0.2)
    slopes = fit.coefficients().set_index("term").estimate
    assert slopes["a"] > 0.4
    assert (slopes.filter(like="noise") == 0).sum() > 8
    assert fit.evaluate().metrics["auc"] > 0.6


@pytest.mark.parametrize("options", [{}, {"penalty": 1e-9}])
@pytest.mark.parametrize("first", [40.1, 33.3, 1e-3])
def test_what_does_not_vary_within_sets_is_left_out(options, first):
    data = panel().assign(age=lambda rows: first + 1.1 * rows.set)
    fit = lk.fit("y ~ age + a + b", data, matched="set", **options)
    assert finding(fit, "constant").columns == ["age"]
    flat = int((data.groupby("set").y.nunique() == 1).sum())
    assert f"Left out {flat} sets" in finding(fit, "constant_sets").message
    assert fit.statistics["n_sets"] == 60 - flat
    assert_allclose(fit.slopes, lk.fit("y ~ a + b", data, matched="set").slopes, rtol=1e-4)


def test_separation_within_sets_is_named():
    data = panel().assign(leak=lambda rows: rows.set + rows.y * (rows.set < 9))
    fit = lk.fit("y ~ a + leak", data, matched="set")
    assert finding(fit, "separation").columns == ["leak"]
    assert np.abs(fit.slopes).max() < 20
    with pytest.raises(lk.DataError, match="separation: leak predicts"):
        lk.fit("y ~ a + leak", data, matched="set", firth=False)


def test_a_prediction_is_the_chance_of_being_the_one_event(tmp_path):
    case = study("matched_travel")
    fit, data = lk.fit(case["formula"], case["data"], **case["options"]), pd.read_csv(case["data"])
    fit.save(tmp_path / "m.json")
    model, new = lk.load(tmp_path / "m.json"), data.sample(400, random_state=0).drop(columns="choice")
    by_mode = dict(zip(["air", "bus", "car", "train"], [0, *fit.slopes[0, :3]], strict=True))
    scores = new["mode"].map(by_mode) + new[["gcost", "wait"]] @ fit.slopes[0, 3:]
    assert_allclose(
        model.predict_proba(new)[:, 1], scores.groupby(new.individual).transform(softmax), atol=1e-12
    )
    evaluation = model.evaluate(data)
    assert evaluation.sample == "in-sample"
    assert evaluation.metrics["auc"] == pytest.approx(fit.evaluate().metrics["auc"])
    with pytest.raises(lk.DataError, match="whole sets"):
        model.predict_one(new.iloc[0].to_dict())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cluster": "b"}, "more than one cluster"),
        ({"sampling_weights": "w"}, "belongs to a whole set"),
        ({"firth": True}, "not matched"),
        ({"solver": "sgd"}, "go together"),
        ({"class_weight": "balanced"}, "balance"),
        ({"matched": "w"}, "nothing to compare"),
    ],
)
def test_what_cannot_combine_is_refused(options, words):
    with pytest.raises(lk.DataError, match=words):
        lk.fit("y ~ a", panel().assign(w=lambda rows: rows.index + 0.5), **{"matched": "set"} | options)


def test_a_stream_is_refused_before_it_is_read(tmp_path):
    panel().to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(lk.DataError, match="raise memory_limit"):
        lk.fit("y ~ a", tmp_path / "a.csv", matched="set", memory_limit=1)
