"""The worked examples run, draw their pictures, and give the figures that the tutorial quotes."""

import runpy
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from support import ROOT, data_path, reference

import logitkit as lk


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run_example(name, *arguments, pictures):
        monkeypatch.setattr(sys, "argv", [name, *arguments])
        variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
        assert len(list(tmp_path.glob("*.png"))) == pictures
        return variables

    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield run_example
    plt.close("all")


def test_or_gate(run):
    with pytest.warns(lk.ConvergenceWarning, match="Complete separation"):
        result = run("or_gate", pictures=2)
    np.testing.assert_allclose(result["probabilities"], [0, 1, 1, 1], atol=0.01)
    assert result["model"].n_iter_ == [1000]


def test_gaussian_clouds(run):
    result = run("gaussian_clouds", pictures=3)
    assert result["two"].score(result["X_two"], result["y_two"]) > 0.98
    assert result["three"].score(result["X"], result["y"]) > 0.97
    # The best line for two such clouds passes through their midpoint, square to the way between them.
    assert result["two"].predict_proba([[0.5, 0.45]])[0, 1] == pytest.approx(0.5, abs=0.05)
    assert result["a"] / result["b"] == pytest.approx(0.4 / 0.3, rel=0.1)


def test_iris_petals(run):
    result = run("iris_petals", pictures=1)
    np.testing.assert_allclose(result["nearest"], [[3.7, 1.0], [5.7, 2.5], [4.2, 1.5]])
    expected = [[0.055, 0.939, 0.006], [0.000, 0.010, 0.990], [0.011, 0.896, 0.093]]
    np.testing.assert_allclose(result["probabilities"], expected, atol=5e-4)


def test_diagnostic_study_of_births(run):
    evaluation = run("diagnostic_study", pictures=2)["evaluation"]
    assert np.sum(evaluation.confusion) == 48
    assert not evaluation.in_sample


def test_diagnostic_study_of_diabetes(run):
    evaluation = run("diagnostic_study", str(data_path("diabetes.csv")), "Outcome", pictures=2)["evaluation"]
    np.testing.assert_array_equal(evaluation.confusion, [[101, 24], [26, 41]])
    assert evaluation.metrics["auc"] == pytest.approx(0.81063, abs=5e-6)


def test_ordinal_rating(run):
    result, case = run("ordinal_rating", pictures=1), reference("wine_ordinal")
    assert result["odds_ratios"] == pytest.approx(dict(zip(case["terms"], np.exp(case["coef"]), strict=True)))
    np.testing.assert_allclose(result["model"].thresholds_, case["thresholds"], rtol=1e-6)
