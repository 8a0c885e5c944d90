"""Metrics and curves against scikit-learn, R and their definitions."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from scipy.stats import ks_2samp
from sklearn import metrics as sk
from statsmodels.stats.proportion import proportion_confint
from support import data_path, predicting, reference

from logitkit import DataError
from logitkit.evaluation import Evaluation, evaluate
from logitkit.evaluation.tally import Tally


def binary_case(seed, n=400, decimals=None):
    rng = np.random.default_rng(seed)
    scores = rng.normal(-0.5, 1.3, n)
    y = (rng.random(n) < expit(0.3 + 0.7 * scores)).astype(int)
    return y, expit(scores if decimals is None else scores.round(decimals) + 0.01)


def many_class_case(seed, n_classes, n=500):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(n // 5, n_classes))[rng.integers(n // 5, size=n)]
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1), softmax(scores, axis=1)


@pytest.mark.parametrize("decimals", [None, 1, 0])
@pytest.mark.parametrize("weighted", [False, True])
def test_binary_metrics_and_curves_match_scikit_learn(decimals, weighted):
    y, p = binary_case(1, decimals=decimals)
    w = np.random.default_rng(2).exponential(size=len(y)) if weighted else None
    result = evaluate(y, p, weights=w, threshold=0.3)
    expected = {
        "accuracy": sk.accuracy_score(y, p > 0.3, sample_weight=w),
        "balanced_accuracy": sk.balanced_accuracy_score(y, p > 0.3, sample_weight=w),
        "precision": sk.precision_score(y, p > 0.3, sample_weight=w),
        "recall": sk.recall_score(y, p > 0.3, sample_weight=w),
        "specificity": sk.recall_score(y, p > 0.3, pos_label=0, sample_weight=w),
        "f1": sk.f1_score(y, p > 0.3, sample_weight=w),
        "kappa": sk.cohen_kappa_score(y, p > 0.3, sample_weight=w),
        "log_loss": sk.log_loss(y, p, sample_weight=w),
        "baseline_log_loss": sk.log_loss(y, np.full(len(y), np.average(y, weights=w)), sample_weight=w),
        "brier": sk.brier_score_loss(y, p, sample_weight=w),
        "auc": sk.roc_auc_score(y, p, sample_weight=w),
        "gini": 2 * sk.roc_auc_score(y, p, sample_weight=w) - 1,
        "average_precision": sk.average_precision_score(y, p, sample_weight=w),
    }
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-12)
    np.testing.assert_allclose(result.confusion, sk.confusion_matrix(y, p > 0.3, sample_weight=w))

    roc = result.roc()
    mine = roc["false_positive_rate"], roc["true_positive_rate"], roc["threshold"]
    np.testing.assert_allclose(mine, sk.roc_curve(y, p, sample_weight=w, drop_intermediate=False), atol=1e-13)
    precision, recall, _ = sk.precision_recall_curve(y, p, sample_weight=w)
    np.testing.assert_allclose(result.precision_recall()["precision"], precision[-2::-1])
    np.testing.assert_allclose(result.precision_recall()["recall"], recall[-2::-1])


def test_ks():
    y, p = binary_case(3, decimals=1)
    figures = evaluate(y, p).metrics
    assert figures["ks"] == pytest.approx(ks_2samp(p[y == 1], p[y == 0]).statistic)


def test_the_other_class_has_its_own_curve():
    y, p = binary_case(4, decimals=1)
    curve = evaluate(y, p).precision_recall(label=0)
    precision, _, thresholds = sk.precision_recall_curve(1 - y, 1 - p)
    np.testing.assert_allclose(
        [curve["precision"], curve["threshold"]], [precision[-2::-1], thresholds[::-1]]
    )


def test_lift_splits_a_tied_group_evenly():
    # The top tenth is the one row at 0.9 and a quarter of the four at 0.6: 1.5 of the 4 events.
    y = [1, 1, 1, 0, 0, 1] + [0] * 14
    result = evaluate(y, [0.9] + [0.6] * 4 + [0.1] * 15)
    assert result.metrics["lift"] == pytest.approx(1.5 / 4 / 0.1)
    np.testing.assert_allclose(result.lift()["lift"], [5, 3, 1])


def test_calibration_bins_are_quantiles_that_keep_ties_together():
    y, p = binary_case(5)
    table = evaluate(y, p).calibration(bins=8)
    bins = pd.DataFrame({"y": y, "p": p}).groupby(pd.qcut(p, 8), observed=True)
    np.testing.assert_allclose([table["observed"], table["predicted"]], bins.mean().T)
    wilson = proportion_confint(bins.sum().y, 50, method="wilson")
    np.testing.assert_allclose([table["lower"], table["upper"]], wilson)
    assert evaluate(y, np.where(p > 0.5, 0.7, 0.2)).calibration()["predicted"] == pytest.approx([0.2, 0.7])


@pytest.mark.parametrize("name", ["birthwt", "birthwt_offset", "housing_binary_weights", "bacteria_cluster"])
def test_auc_its_interval_and_brier_match_r(name):
    case = reference(name)
    data = pd.read_csv(data_path(case["data"])).dropna(subset=[case["target"], *case["features"]])
    scores = data[case["offset"]].to_numpy() if case.get("offset") else np.zeros(len(data))
    for term, coefficient in zip(case["terms"], case["coef"], strict=True):
        column, _, level = term.removesuffix("]").partition("[")
        values = 1 if term == "Intercept" else data[column].astype(str) == level if level else data[column]
        scores = scores + coefficient * values
    y = data[case["target"]].astype(str) == str(case["classes"][1])
    figures = evaluate(
        y, expit(scores), weights=data[case["weights"]] if case.get("weights") else None
    ).metrics
    mine = {key: figures["auc" if key == "estimate" else f"auc_{key}"] for key in case["auc"]}
    assert mine == pytest.approx(case["auc"], rel=1e-9)
    assert figures["brier"] == pytest.approx(case["brier"], rel=1e-9)


def test_rounding_does_not_break_ties():
    y, p = binary_case(6, decimals=0)
    jittered = p * (1 + 4e-16 * y)
    assert sk.roc_auc_score(y, jittered) > sk.roc_auc_score(y, p) + 0.05
    assert evaluate(y, jittered).metrics["auc"] == pytest.approx(sk.roc_auc_score(y, p))


@pytest.mark.parametrize("n_classes", [3, 7])
def test_many_classes_match_scikit_learn(n_classes):
    y, p = many_class_case(7, n_classes)
    w = np.random.default_rng(8).exponential(size=len(y))
    predicted = p.argmax(axis=1)
    result = evaluate(y, p, weights=w, ordinal=True)
    precision, recall, f1, _ = sk.precision_recall_fscore_support(
        y, predicted, average="macro", sample_weight=w
    )
    expected = {
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "log_loss": sk.log_loss(y, p, sample_weight=w),
        "brier": sum(sk.brier_score_loss(y == k, p[:, k], sample_weight=w) for k in range(n_classes)),
        "auc": sk.roc_auc_score(y, p, multi_class="ovr", sample_weight=w),
        "mae": sk.mean_absolute_error(y, predicted, sample_weight=w),
        "weighted_kappa": sk.cohen_kappa_score(y, predicted, weights="quadratic", sample_weight=w),
    }
    assert {name: result.metrics[name] for name in expected} == pytest.approx(expected, rel=1e-12)
    np.testing.assert_allclose(
        result.by_class()["f1"], sk.f1_score(y, predicted, average=None, sample_weight=w)
    )


def test_hundreds_of_classes_of_which_many_are_absent():
    y, p = many_class_case(9, 300, n=200)
    figures = evaluate(y, p, classes=range(300)).metrics
    assert figures["auc"] == pytest.approx(np.mean([sk.roc_auc_score(y == k, p[:, k]) for k in set(y)]))
    assert figures["f1"] == pytest.approx(sk.f1_score(y, p.argmax(axis=1), average="macro"))


@pytest.mark.parametrize("case", [binary_case(10, decimals=1), many_class_case(11, 4)])
def test_a_weight_of_k_is_k_rows(case):
    y, p = case
    counts = np.random.default_rng(12).integers(0, 4, len(y))
    weighted, repeated = evaluate(y, p, weights=counts), evaluate(y.repeat(counts), p.repeat(counts, axis=0))
    assert weighted.metrics == pytest.approx(repeated.metrics, rel=1e-9)
    np.testing.assert_array_equal(weighted.confusion, repeated.confusion, strict=True)
    for curve in ("roc", "precision_recall", "lift", "calibration"):
        mine, theirs = (pd.DataFrame(getattr(each, curve)(1)) for each in (weighted, repeated))
        pd.testing.assert_frame_equal(mine, theirs)


def test_successes_out_of_trials_are_that_many_rows():
    rng = np.random.default_rng(13)
    p, trials = rng.random(40), rng.integers(1, 30, 40)
    successes = rng.binomial(trials, p)
    grouped = Evaluation(Tally.of(predicting(p), 2, successes / trials, trials * 1.0), [0, 1], "given rows")
    y = np.concatenate([np.arange(n) < k for k, n in zip(successes, trials, strict=True)])
    rows = evaluate(y, p.repeat(trials))
    assert grouped.metrics == pytest.approx(rows.metrics, rel=1e-9)
    np.testing.assert_array_equal(grouped.confusion, rows.confusion, strict=True)


def test_what_the_rows_do_not_define_is_nan():
    one_class = evaluate(["no", "no"], [0.2, 0.7], classes=["no", "yes"])
    assert one_class.metrics["accuracy"] == 0.5
    assert np.isnan([one_class.metrics[name] for name in ("auc", "auc_se", "ks", "calibration_slope")]).all()
    certain = evaluate([0, 0, 1, 1], [0.0, 0.0, 1.0, 1.0]).metrics
    assert (certain["auc"], certain["log_loss"]) == (1, 0)
    assert np.isnan(certain["calibration_slope"])
    assert evaluate([0, 1, 0, 1], [0.3] * 4).metrics["auc"] == 0.5


def test_figures_are_marked():
    assert "in-sample" in repr(evaluate([0, 1], [0.2, 0.7], in_sample=True))
    assert "held out" in repr(evaluate([0, 1], [0.2, 0.7], in_sample=False))
    assert "given rows" in repr(evaluate([0, 1], [0.2, 0.7]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate([0, 1], [0.2, np.nan]), "from 0 to 1"),
        (lambda: evaluate([0, 1], [[0.2, 0.2], [0.5, 0.5]]), "add up to 1"),
        (lambda: evaluate([], []), "one or more rows"),
        (lambda: evaluate([0, 1, 1], [0.2, 0.4]), "differ in length"),
        (lambda: evaluate([1, 1], [0.2, 0.4]), "classes="),
        (lambda: evaluate(["a", None], [0.2, 0.4]), "missing labels"),
        (lambda: evaluate([0, 2], [0.2, 0.4], classes=[0, 1]), "label 2"),
        (lambda: evaluate([0, 1], [0.2, 0.4], weights=[1, -1]), "negative"),
        (lambda: evaluate([0, 1], [0.2, 0.4], weights=[0, 0]), "nothing to evaluate"),
        (lambda: evaluate([0, 1], [0.2, 0.4], threshold=30), "Give a probability"),
        (lambda: evaluate(*many_class_case(1, 3)).roc(), "label=2"),
        (lambda: evaluate(["no", "yes"], [0.2, 0.4]).roc("Yes"), "Did you mean 'yes'"),
        (lambda: evaluate([0, 1], [0.2, 0.4]).calibration(bins=0), "1 or more"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(DataError, match=message):
        call()
