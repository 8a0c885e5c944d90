"""Cross-validation against scikit-learn, a plain loop over the folds, and known answers."""

import hard_inputs
import numpy as np
import pandas as pd
import pytest
from optimality import Problem, draw
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import PredefinedSplit
from sklearn.utils.estimator_checks import check_estimator
from support import data_path

import logitkit as lk
from logitkit.engine.designs import Dense
from logitkit.engine.sources import Block
from logitkit.fitting.cross_validation.folds import stratified_folds


def data(kind="binary", shape=(150, 8), seed=0):
    X = np.random.default_rng(seed).normal(size=shape)
    return X, draw(kind, X, seed, n_classes=3)


def frame(X, y, **more):
    return pd.DataFrame(X).add_prefix("x").assign(y=y, **more)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_checks():
    results = check_estimator(lk.LogisticRegressionCV(Cs=3), on_fail=None)
    assert [result["check_name"] for result in results if result["status"] == "failed"] == []


@pytest.mark.parametrize("kind", ["binary", "multinomial"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "roc_auc_ovr"},
        {"scoring": None},
        {"refit": False},
        {"fit_intercept": False},
        {"class_weight": "balanced"},
    ],
)
def test_every_attribute_matches_scikit_learn(kind, options):
    X, y = data(kind)
    weights = np.random.default_rng(1).uniform(0.5, 2, len(y))
    options = {"Cs": [10.0, 0.01, 0.3], "l1_ratios": [0.0], "cv": 3, "scoring": "neg_log_loss"} | options
    ours = lk.LogisticRegressionCV(**options).fit(X, y, weights)
    theirs = linear_model.LogisticRegressionCV(
        **options, solver="newton-cholesky", tol=1e-12, use_legacy_attributes=False
    ).fit(X, y, weights)
    for name in "C_", "l1_ratio_", "Cs_", "l1_ratios_", "scores_", "coefs_paths_", "coef_", "intercept_":
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), atol=1e-6, err_msg=name, strict=True
        )
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))


@pytest.mark.parametrize("storage", [np.asarray, sparse.coo_array])
def test_wide_folds_are_the_fits_of_their_own_rows(storage):
    X, y = data(shape=(90, 1200))
    fold = np.arange(90) % 3
    model = lk.LogisticRegressionCV(Cs=[0.2, 1.0], l1_ratios=[0.0, 0.5, 1.0], cv=PredefinedSplit(fold)).fit(
        storage(X), y
    )
    for number, r, c in np.ndindex(model.scores_.shape):
        train, strength, ratio = fold != number, 1 / (60 * model.Cs_[c]), model.l1_ratios_[r]
        slopes, intercepts = np.split(model.coefs_paths_[number, r, c], [-1], axis=1)
        problem = Problem("binary", X[train], y[train], strength * ratio, strength * (1 - ratio))
        assert problem.violation(intercepts[0], slopes) < 1e-4
        chances = 1 / (1 + np.exp(-X[~train] @ slopes[0] - intercepts[0]))
        assert model.scores_[number, r, c] == pytest.approx(-log_loss(y[~train], chances))
    r, c = np.unravel_index(model.scores_.mean(axis=0).argmax(), (3, 2))
    assert (model.l1_ratio_, model.C_) == (model.l1_ratios_[r], model.Cs_[c])


def test_one_vs_rest_scores_the_normalised_probabilities():
    X, y = data("multinomial")
    train, test = np.arange(100), np.arange(100, 150)
    model = lk.LogisticRegressionCV(Cs=[0.5], l1_ratios=[1], cv=[(train, test)], multi_class="ovr").fit(X, y)
    single = lk.LogisticRegression(C=0.5, l1_ratio=1, multi_class="ovr").fit(X[train], y[train])
    assert model.scores_.item() == pytest.approx(-log_loss(y[test], single.predict_proba(X[test])))


def test_rare_events_and_a_class_of_one_row():
    X, y, y3 = hard_inputs.cv_rare_class()
    folds = PredefinedSplit(np.arange(len(y)) % 5)
    model = lk.LogisticRegressionCV(cv=folds).fit(X, y)
    assert pytest.approx(0.0464159, rel=1e-5) == model.C_
    assert -model.scores_.mean(axis=0).max() == pytest.approx(0.170694, abs=1e-6)
    np.testing.assert_allclose(
        np.r_[model.intercept_, model.coef_[0]], [-3.229553, 0.237363, -0.339267, 0.066043], atol=1e-6
    )
    with pytest.raises(lk.DataError, match="class 2 is too rare"):
        lk.fit("y", frame(X, y3), kind="multinomial", penalty="cv")


def test_a_scorer_gets_the_held_out_rows_of_a_frame_and_groups_stay_whole():
    table = pd.read_csv(data_path("birthwt.csv"))
    groups, seen = table["age"], []

    def scorer(model, X, y):
        seen.append(frozenset(X["age"]))
        return roc_auc_score(y, model.predict_proba(X)[:, 1])

    lk.LogisticRegressionCV(Cs=2, cv=3, scoring=scorer).fit(
        table[["age", "race"]], table["low"], groups=groups
    )
    assert sum(map(len, set(seen))) == groups.nunique()


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_fit_standardises_inside_each_fold(scoring):
    X, y = data()
    X[0, 0] = 40.0  # one row that changes a column's deviation
    fit = lk.fit("y", frame(X, y), penalty="cv", l1_ratio=1, seed=3, rule="1se", scoring=scoring)
    curve, scores = fit.training.cross_validation, []
    for fold in stratified_folds(Block(Dense(X), y), 5, 3, False, 2):
        train = fold.train.block.weights > 0
        path = lk.regularization_path(X[train], y[train], penalties=curve.penalties, standardize=True)
        chances = 1 / (1 + np.exp(-path.coef[:, 0] @ X[~train].T - path.intercept))
        scores.append([(roc_auc_score if scoring else log_loss)(y[~train], row) for row in chances[::4]])
    np.testing.assert_allclose(curve.mean[::4], np.mean(scores, axis=0), rtol=1e-6)
    np.testing.assert_allclose(curve.se[::4], np.std(scores, axis=0, ddof=1) / 5**0.5, atol=1e-6)
    near = np.abs(curve.mean - curve.mean[curve.best]) <= curve.se[curve.best]
    assert curve.best == (curve.mean.argmax() if scoring else curve.mean.argmin())
    assert fit.method.penalty == curve.penalties[near].max()
    assert (
        Problem("binary", X, y, fit.method.penalty * X.std(axis=0)).violation(fit.intercepts, fit.slopes)
        < 1e-8
    )


@pytest.mark.parametrize("kind", ["multinomial", "ordinal"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_every_kind_beats_the_empty_model_and_repeats_with_its_seed(kind, l1_ratio):
    table = frame(*data("ordinal" if kind == "ordinal" else "multinomial", (120, 8), seed=1))
    fits = [
        lk.fit("y", table, kind=kind, penalty="cv", l1_ratio=l1_ratio, folds=3, seed=s) for s in (0, 0, 1)
    ]
    first, again, other = (fit.training.cross_validation.mean for fit in fits)
    assert first.min() < 0.95 * first[0]
    assert first.tolist() == again.tolist() != other.tolist()


def test_folds_are_stratified_and_keep_clusters_whole():
    y, cluster = (np.arange(200) < 13).astype(int), np.arange(200) // 2
    design = Dense(np.zeros((200, 1)))
    held = np.array([fold.test.block.weights for fold in stratified_folds(Block(design, y), 5, 0, False, 2)])
    assert (held.sum(axis=0) == 1).all() and (held.sum(axis=1) == 40).all()
    assert set(held @ y) == {2, 3}
    folds = stratified_folds(Block(design, y, cluster=cluster), 5, 0, False, 2)
    held = np.array([fold.test.block.weights for fold in folds])
    assert (held[:, ::2] == held[:, 1::2]).all() and (held @ y >= 1).all()


def test_a_table_of_counts_is_split_like_its_rows():
    X, y, counts = hard_inputs.frequency_weights()
    fit = lk.fit("y", frame(X, y, n=counts), weights="n", penalty="cv")
    assert fit.slopes[0, 0] == pytest.approx(np.log(21), rel=0.05)


def test_a_stream_is_cross_validated_on_a_sample(tmp_path, monkeypatch):
    table = frame(*data(shape=(3000, 5)))
    table.to_parquet(path := tmp_path / "rows.parquet")
    whole, streamed = (lk.fit("y", path, penalty="cv", memory_limit=limit) for limit in (None, 1))
    np.testing.assert_allclose(streamed.slopes, whole.slopes, rtol=1e-4)
    monkeypatch.setattr("logitkit.fitting.cross_validation.folds._SAMPLE_ROWS", 600)
    with pytest.warns(lk.FindingWarning, match="on a sample"):
        sampled = lk.fit("y", path, penalty="cv", memory_limit=1)
    assert [finding.code for finding in sampled.findings] == ["penalty_from_sample"]
    fixed = lk.fit("y", table, penalty=sampled.method.penalty)
    np.testing.assert_allclose(sampled.slopes, fixed.slopes, rtol=1e-4)


def test_a_dask_array():
    array = pytest.importorskip("dask.array")
    X, y = data()
    lazy = lk.LogisticRegressionCV(scoring="accuracy").fit(array.from_array(X, 50), array.from_array(y, 50))
    np.testing.assert_allclose(lazy.scores_, lk.LogisticRegressionCV(scoring="accuracy").fit(X, y).scores_)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"Cs": 0}, "Cs must be a whole number"),
        ({"Cs": [1, -1]}, "C must be a number above 0"),
        ({"l1_ratios": 0.5}, "l1_ratios must be a list"),
        ({"penalty": "elasticnet"}, "needs l1_ratio"),
        ({"cv": 1}, "cv must be a whole number of at least 2"),
        ({"cv": 500}, "cv cannot split these rows"),
        ({"scoring": "auc"}, "scoring must be a scikit-learn scorer"),
        ({"solver": "sgd"}, "solver must be one of"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.LogisticRegressionCV(**options).fit(*data())
