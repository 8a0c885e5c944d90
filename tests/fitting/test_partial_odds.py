"""Partial proportional odds, against R and against the likelihood written out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from support import assert_agrees_with_r, study

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")
OPTIONS = {"kind": "ordinal", "nonparallel": ["b"]}


def graded(n=600):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.normal(size=n), "b": rng.random(n), "w": rng.integers(1, 4, n)})
    cuts = np.array([-1.0, 0.5, 2.0]) - np.outer(data.b, [0.0, 0.6, 1.4]) - data[["a"]].to_numpy()
    return data.assign(y=(rng.logistic(size=(n, 1)) > cuts).sum(axis=1))


def probabilities(data, parameters):
    thresholds, a, b = np.split(parameters, [3, 4])
    return np.diff(expit(thresholds - np.outer(data.b, b) - a * data[["a"]].to_numpy()), prepend=0, append=1)


def parameters_of(fit):
    return np.r_[fit.intercepts, fit.slopes[0, 0], fit.slopes[:, 1]]


def derivative(function, at, step=1e-4):
    return np.array([function(at + h) - function(at - h) for h in np.eye(len(at)) * step]) / (2 * step)


def test_agrees_with_clm():
    case = study("partial_wine")
    assert_agrees_with_r(lk.fit(case["formula"], case["data"], **case["options"]), case["checks"])


def test_estimates_errors_and_tests_are_those_of_the_likelihood():
    data = graded()
    fit = lk.fit("y ~ a + b", data, weights="w", **OPTIONS)

    def loglik(parameters):
        return data.w @ np.log(probabilities(data, parameters)[np.arange(len(data)), data.y])

    assert_allclose(fit.slopes[:, 0], fit.slopes[0, 0], rtol=1e-14)
    assert fit.statistics["loglik"] == pytest.approx(loglik(parameters_of(fit)))
    assert fit.statistics["n_params"] == 7
    assert_allclose(derivative(loglik, parameters_of(fit)), 0, atol=1e-4)
    errors = (
        np.linalg.inv(-derivative(lambda at: derivative(loglik, at), parameters_of(fit))).diagonal() ** 0.5
    )
    assert_allclose(np.r_[fit.thresholds().se, fit.coefficients().se], errors, rtol=1e-4)
    assert list(fit.tests().df) == [1, 3]
    assert_allclose(fit.predict_proba(data), probabilities(data, parameters_of(fit)), atol=1e-12)


def test_a_stream_and_a_saved_model_agree(tmp_path):
    data = graded().assign(twice=lambda rows: 2 * rows.a)
    data.to_csv(tmp_path / "a.csv", index=False)
    lk.fit("y ~ a + twice + b", tmp_path / "a.csv", memory_limit=1, **OPTIONS).save(tmp_path / "m.json")
    model, fit = lk.load(tmp_path / "m.json"), lk.fit("y ~ a + b", data, **OPTIONS)
    assert_allclose(
        model.coefficients()[["estimate", "se"]], fit.coefficients()[["estimate", "se"]], rtol=1e-6
    )
    assert model.evaluate(data).sample == "in-sample"


def test_a_row_whose_thresholds_cross_gets_no_probability():
    fit = lk.fit("y ~ a + b", graded(), **OPTIONS)
    with pytest.warns(lk.FindingWarning, match="the thresholds cross in 1 row"):
        chances = fit.predict_proba({"a": [0.0, 0.0], "b": [0.5, 50.0]})
    assert (chances[0] > 0).all()
    assert np.isnan(chances[1]).all()


def test_a_separated_level_costs_only_itself():
    data = graded().assign(flag=0)
    data.loc[data.index[data.y == 3][:3], "flag"] = 1
    fit, rest = (
        lk.fit("y ~ a + b + flag", data, **OPTIONS),
        lk.fit("y ~ a + b", data[data.flag == 0], **OPTIONS),
    )
    assert_allclose(
        fit.coefficients()[["estimate", "se"]][:4], rest.coefficients()[["estimate", "se"]], rtol=1e-6
    )
    assert 0 < fit.slopes[0, 2] < 10


def test_a_level_that_lacks_a_middle_class_is_named():
    data = graded().assign(b=lambda rows: (rows.b > 0.8) * 1)
    with pytest.raises(lk.DataError, match=r"b predicts.*Merge the class"):
        lk.fit("y ~ a + b", data[(data.b == 0) | (data.y != 1)], **OPTIONS)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"kind": "multinomial"}, "is for an ordinal"),
        ({"penalty": 0.1}, "needs proportional"),
        ({"nonparallel": "c"}, "not a term"),
    ],
)
def test_what_cannot_combine_is_refused(options, words):
    with pytest.raises(lk.DataError, match=words):
        lk.fit("y ~ a + b", graded(), **OPTIONS | options)
