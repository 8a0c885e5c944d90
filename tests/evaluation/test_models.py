"""Evaluating a model is evaluating its probabilities, wherever the rows are."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import data_path

import logitkit as lk
from logitkit.evaluation import evaluate

HOUSING = pd.read_csv(data_path("housing.csv"))


@pytest.mark.parametrize("options", [{}, {"order": ["Low", "Medium", "High"]}, {"class_weight": {"Low": 3}}])
def test_a_fit_counts_its_weights_and_not_its_class_weights(options):
    fit = lk.fit("Sat ~ Infl + Type", HOUSING, weights="Freq", **options)
    p, ordinal = fit.predict_proba(HOUSING), "order" in options
    expected = evaluate(HOUSING.Sat, p, classes=fit.classes, weights=HOUSING.Freq, ordinal=ordinal)
    assert fit.evaluate().metrics == pytest.approx(expected.metrics)


def test_streamed_rows_give_the_same_figures(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=100_000)})
    data["y"] = data.x > rng.logistic(size=len(data))
    data.to_parquet(tmp_path / "rows.parquet")
    fit = lk.fit("y ~ x", data[:1000])
    exact, streamed = fit.evaluate(data).metrics, fit.evaluate(tmp_path / "rows.parquet", "100kB").metrics
    assert abs(streamed["auc"] - exact["auc"]) <= streamed.pop("auc_pooling_error") < 1e-4
    assert streamed == pytest.approx(exact, abs=1e-4)


def test_the_log_loss_is_exact_where_probabilities_underflow():
    fit = lk.fit("y ~ x", {"x": [0, 0, 1, 1] * 10, "y": [0, 1] * 20})
    model = replace(fit, intercepts=np.zeros(1), slopes=np.array([[1000.0]]))
    figures = model.evaluate({"x": [-2, -1, 1, 2], "y": [0, 1, 0, 1]}).metrics
    assert figures["log_loss"] == pytest.approx(500)


def test_sums_of_survey_weights_are_written_out():
    births = pd.read_csv(data_path("birthwt.csv")).assign(w=1_000_000.25)
    assert "130,000,032" in str(lk.fit("low ~ 1", births, sampling_weights="w").evaluate())


def test_in_sample_figures_say_that_they_use_each_groups_own_effect():
    fit = lk.fit("use ~ age + (1 | district)", data_path("contraception.csv"))
    assert "Each group's effect was estimated from these same rows" in str(fit.evaluate())
    assert np.isnan(fit.evaluate().metrics["auc_lower"])
