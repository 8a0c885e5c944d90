"""Calibration, the decision curve and labelled probabilities, against statsmodels and their definitions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import linprog
from scipy.special import expit, logit

from logitkit import DataError
from logitkit.evaluation import evaluate


def miscalibrated(seed, n=500):
    rng = np.random.default_rng(seed)
    scores = rng.normal(-0.8, 1.3, n)
    return (rng.random(n) < expit(0.3 + 0.7 * scores)).astype(int), expit(scores)


def with_limits(figures, name):
    return [figures[name + ending] for ending in ("", "_lower", "_upper")]


def test_the_intercept_holds_the_slope_at_one():
    y, p = miscalibrated(0)
    figures = evaluate(y, p).metrics
    level = sm.GLM(y, np.ones(len(y)), sm.families.Binomial(), offset=logit(p)).fit(tol=1e-13)
    line = sm.Logit(y, sm.add_constant(logit(p))).fit(disp=False, tol=1e-12)
    expected = [level.params[0], *level.conf_int()[0]]
    assert with_limits(figures, "calibration_intercept") == pytest.approx(expected, rel=1e-6)
    expected = [line.params[1], *line.conf_int()[1]]
    assert with_limits(figures, "calibration_slope") == pytest.approx(expected, rel=1e-6)


def test_observed_over_expected_and_its_coverage():
    rng, covered = np.random.default_rng(1), []
    for _ in range(200):
        p = rng.uniform(0.1, 0.3, 300)
        y = rng.random(300) < 1.25 * p
        ratio, lower, upper = with_limits(evaluate(y, p).metrics, "observed_expected")
        assert ratio == pytest.approx(y.sum() / p.sum())
        covered.append(lower < 1.25 < upper)
    assert 0.92 < np.mean(covered) < 0.99


def test_the_slope_is_defined_exactly_where_no_line_parts_the_classes():
    rng = np.random.default_rng(2)
    for _ in range(60):
        y, z = rng.integers(2, size=5), rng.integers(-1, 3, size=5)
        sided = np.column_stack([np.ones(5), z]) * (2 * y - 1)[:, None]
        parted = linprog(-sided.sum(axis=0), -sided, np.zeros(5), bounds=(-1, 1)).fun < -1e-9
        figures = evaluate(y, expit(z), classes=[0, 1]).metrics
        assert np.isnan(figures["calibration_slope"]) == (parted or np.ptp(z) == 0)
        assert np.isnan(figures["calibration_intercept"]) == (np.ptp(y) == 0)


def test_the_smooth_curve_is_a_spline_regression():
    y, p = miscalibrated(3, n=150)
    curve = evaluate(y, p).calibration(smooth=True)
    a, b, c = np.quantile(logit(p), [0.1, 0.5, 0.9], method="inverted_cdf")

    def columns(x):
        cube = [np.maximum(x - knot, 0) ** 3 for knot in (a, b, c)]
        bend = cube[0] - cube[1] * (c - a) / (c - b) + cube[2] * (b - a) / (c - b)
        return np.column_stack([np.ones(len(x)), x, bend])

    fitted = sm.GLM(y, columns(logit(p)), sm.families.Binomial()).fit(tol=1e-13)
    expected = fitted.get_prediction(columns(logit(curve["predicted"])))
    np.testing.assert_allclose(curve["observed"], expected.predicted_mean, rtol=1e-5)
    np.testing.assert_allclose([curve["lower"], curve["upper"]], expected.conf_int().T, rtol=1e-5)


def test_the_smooth_curve_follows_a_bend():
    rng = np.random.default_rng(4)
    z = rng.uniform(-2, 2, 40_000)
    curve = evaluate(rng.random(len(z)) < expit(z - 0.4 * z**2), expit(z)).calibration(smooth=True)
    z = logit(curve["predicted"])
    np.testing.assert_allclose(curve["observed"], expit(z - 0.4 * z**2), atol=0.02)


@pytest.mark.parametrize("p", [[0.3] * 4, [0.1, 0.2, 0.7, 0.8], [0.0, 0.0, 1.0, 1.0]])
def test_predictions_that_define_no_curve(p):
    assert np.isnan(evaluate([0, 0, 1, 1], p).calibration(smooth=True)["observed"]).all()


def test_net_benefit_counts_the_rows_at_the_threshold():
    y, p = miscalibrated(5)
    p, weights = p.round(2), np.random.default_rng(6).integers(1, 4, len(y))
    curve = evaluate(y, p, weights=weights).net_benefit()
    for threshold, benefit, of_all in zip(*curve.values(), strict=True):
        worth = np.where(y, 1, -threshold / (1 - threshold))
        assert benefit == pytest.approx(np.average(worth * (p >= threshold), weights=weights))
        assert of_all == pytest.approx(np.average(worth, weights=weights))
    with pytest.raises(DataError, match="probabilities"):
        evaluate(y, p).net_benefit(thresholds=[20])


@pytest.mark.parametrize(
    ("y", "probabilities"),
    [
        (["yes", "no"], pd.DataFrame({"yes": [0.9, 0.1], "no": [0.1, 0.9]})),
        (["yes", "no"], pd.DataFrame({"p_yes": [0.9, 0.1], "p_no": [0.1, 0.9]})),
        (["yes", "no"], pd.DataFrame({"no": [0.1, 0.9]})),
        (["yes", "no"], pd.Series([0.1, 0.9], name="p_no")),
        (["yes", "no"], pd.Series([0.9, 0.1], name="risk")),
        (["yes", "yes"], pd.DataFrame({"yes": [0.9, 0.9], "no": [0.1, 0.1]})),
        ([1, 0], pd.DataFrame({1: [0.9, 0.1], 0: [0.1, 0.9]})),
        ([1.0, 0.0], pd.DataFrame({"1": [0.9, 0.1], "0": [0.1, 0.9]})),
        ([True, False], pd.DataFrame({True: [0.9, 0.1], False: [0.1, 0.9]})),
        ([2, 1], pd.DataFrame([[0.1, 0.9], [0.9, 0.1]])),
        ([2, 1], pd.DataFrame([[0.1, 0.9], [0.9, 0.1]])[1]),
        (["c", "a"], pd.DataFrame({"c": [0.9, 0.1], "b": [0.05, 0], "a": [0.05, 0.9]})),
    ],
)
def test_columns_named_for_classes_are_those_classes(y, probabilities):
    assert evaluate(y, probabilities).metrics["log_loss"] == pytest.approx(-np.log(0.9))


def test_ordinal_text_takes_the_order_of_the_columns():
    frame = pd.DataFrame(np.eye(3) * 0.7 + 0.1, columns=["low", "medium", "high"])
    evaluation = evaluate(["low", "low", "low"], frame, ordinal=True)
    assert (evaluation.classes, evaluation.metrics["mae"]) == (["low", "medium", "high"], 1)


def test_columns_that_name_only_some_classes_are_refused():
    with pytest.raises(DataError, match="none for 'no'"):
        evaluate(["yes", "no"], pd.DataFrame({"yes": [0.9, 0.1], "nay": [0.1, 0.9]}))
