"""Code as people write it for scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import config_context, linear_model
from sklearn.base import clone
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.metrics import f1_score, log_loss, make_scorer
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import logitkit as lk

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(-4, 5, (120, 3)) / 2  # exact in every type of float
Y3 = np.digitize(X[:, 0] + RANDOM.logistic(size=120), [-1, 1])
Y = Y3 // 2
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
GROUPS = np.arange(120) % 12


@pytest.mark.parametrize(
    "rows", [RANDOM.permutation(120)[:80], RANDOM.integers(120, size=120)], ids=["part", "resample"]
)
def test_a_fresh_index_pairs_by_position(rows):
    weights = RANDOM.uniform(1, 2, len(rows))
    expected = lk.LogisticRegression().fit(X[rows], Y[rows], weights)
    y = pd.Series(Y).iloc[rows]
    for frame in FRAME.iloc[rows], FRAME.iloc[rows].reset_index(drop=True):
        model = lk.LogisticRegression().fit(frame, y, pd.Series(weights))
        np.testing.assert_allclose(model.coef_, expected.coef_)
        assert model.score(frame, y) == expected.score(X[rows], Y[rows])


def test_the_same_labels_in_another_order_are_refused_and_the_advice_works():
    y = pd.Series(Y).sort_values()
    for arguments in (FRAME, y), (X, y, pd.Series(np.ones(120))):
        with pytest.raises(lk.DataError, match="same labels in another order"):
            lk.LogisticRegression().fit(*arguments)
    mended = lk.LogisticRegression().fit(FRAME, y.loc[FRAME.index])
    np.testing.assert_allclose(mended.coef_, lk.LogisticRegression().fit(X, Y).coef_)


def test_cross_validated_score_is_the_accuracy_unless_scoring_is_given():
    default, named = (
        lk.LogisticRegressionCV(Cs=3, **given).fit(X, Y) for given in ({}, {"scoring": "neg_log_loss"})
    )
    np.testing.assert_array_equal(default.scores_, named.scores_)
    assert default.score(X, Y) == np.mean(default.predict(X) == Y)
    assert named.score(X, Y) == pytest.approx(-log_loss(Y, named.predict_proba(X)))


def test_their_cross_validation_defaults_are_accepted_and_give_their_shapes():
    defaults = linear_model.LogisticRegressionCV().get_params() | {"use_legacy_attributes": True, "Cs": 4}
    model = lk.LogisticRegressionCV(**defaults | {"multi_class": "deprecated"}).fit(X, Y3)
    modern = clone(model).set_params(use_legacy_attributes=False).fit(X, Y3)
    assert (model.C_.tolist(), model.n_iter_.shape) == ([modern.C_] * 3, (1, 5, 4))
    np.testing.assert_array_equal(model.scores_[2], modern.scores_[:, 0])
    np.testing.assert_array_equal(model.coefs_paths_[2], modern.coefs_paths_[:, 0, :, 2])
    assert model.to_sklearn().C == modern.C_


@pytest.mark.parametrize("cv", [GroupKFold(3), 3])
def test_groups_reach_the_folds_through_a_pipeline(cv):
    scaled = StandardScaler().fit_transform(X)
    expected = lk.LogisticRegressionCV(Cs=2, cv=cv).fit(scaled, Y, groups=GROUPS).scores_
    pipeline = make_pipeline(StandardScaler(), lk.LogisticRegressionCV(Cs=2, cv=cv))
    np.testing.assert_allclose(pipeline.fit(X, Y, logisticregressioncv__groups=GROUPS)[-1].scores_, expected)
    with config_context(enable_metadata_routing=True):
        np.testing.assert_allclose(clone(pipeline).fit(X, Y, groups=GROUPS)[-1].scores_, expected)
        nested = cross_validate(
            pipeline, X, Y, cv=GroupKFold(2), params={"groups": GROUPS}, error_score="raise"
        )
    assert nested["test_score"].min() > 0.5


def test_a_scorer_gets_the_metadata_that_it_asks_for():
    def cost(y, predicted, prices):
        return np.sum(prices * (y != predicted))

    prices, test = RANDOM.random(120), np.arange(40)
    with config_context(enable_metadata_routing=True):
        scorer = make_scorer(cost).set_score_request(prices=True)
        model = lk.LogisticRegressionCV(Cs=[1], cv=[(np.arange(40, 120), test)], scoring=scorer, refit=False)
        model.fit(X, Y, prices=prices)
        assert model.scores_.item() == model.score(X[test], Y[test], prices=prices[test]) > 0


def test_a_named_scorer_takes_the_second_of_two_text_classes_for_the_event():
    labels, folds = np.array(["no", "yes"])[Y], [(np.arange(40, 120), np.arange(40))]
    model = lk.LogisticRegressionCV(Cs=[1], cv=folds, scoring="f1", refit=False).fit(X, labels)
    assert model.scores_.item() == f1_score(labels[:40], model.predict(X[:40]), pos_label="yes")


@pytest.mark.parametrize("parameters", [{}, {"l1_ratios": [1]}, {"multi_class": "ovr"}], ids=str)
def test_a_class_that_a_fold_lacks_does_not_sway_the_choice(parameters):
    rare = np.where(np.arange(120) == 0, 2, Y)
    with pytest.warns(lk.FindingWarning, match="every row of the class 2"):
        model = lk.LogisticRegressionCV(Cs=[0.1, 1, 10], cv=KFold(3), **parameters).fit(X, rare)
    for C, score in zip(model.Cs_, model.scores_[0, 0], strict=True):
        seen = lk.LogisticRegression(
            C=C * (1 if "multi_class" in parameters or "l1_ratios" in parameters else 2),
            l1_ratio=model.l1_ratio_,
        )
        total = log_loss(Y[1:40], seen.fit(X[40:], Y[40:]).predict_proba(X[1:40]), normalize=False)
        assert -40 * score == pytest.approx(total - np.log(np.finfo(float).eps), rel=1e-4)


@pytest.mark.parametrize("estimator", [lk.LogisticRegression, lk.OrdinalRegression])
@pytest.mark.parametrize("parameters", [{}, {"l1_ratio": 1}, {"C": np.inf}], ids=str)
def test_no_iterations_leave_all_classes_equally_likely(estimator, parameters):
    with pytest.warns(lk.ConvergenceWarning, match="max_iter"):
        model = estimator(max_iter=0, **parameters).fit(X, Y3)
    np.testing.assert_allclose(model.predict_proba(X), 1 / 3)
    assert model.n_iter_ == [0]


@pytest.fixture(params=["array_api_strict", "torch", "jax.numpy"])
def library(request):
    return pytest.importorskip(request.param, reason=f"{request.param} is not installed")


@pytest.mark.filterwarnings("ignore:The fit has not converged")
@pytest.mark.parametrize(
    "estimator",
    [
        lk.LogisticRegression(l1_ratio=0.5),
        lk.LogisticRegression(solver="sgd", max_iter=2),
        lk.LogisticRegressionCV(Cs=2, scoring=make_scorer(f1_score, average="macro")),
        lk.OrdinalRegression(l1_ratio=1),
    ],
    ids=repr,
)
def test_a_tensor_on_the_cpu_is_taken_as_an_array(library, estimator):
    arrays = X.astype(np.float32), Y3.astype(np.uint32), (1 + Y).astype(np.float32)
    tensors = [library.asarray(each) for each in arrays]
    found, expected = clone(estimator).fit(*tensors), clone(estimator).fit(*arrays)
    for method in "predict", "predict_proba", "decision_function":
        result = getattr(found, method)(tensors[0])
        assert type(result) is np.ndarray
        np.testing.assert_array_equal(result, getattr(expected, method)(arrays[0]), strict=True)
    assert found.score(*tensors) == expected.score(*arrays)


@pytest.mark.parametrize("on_cpu", [True, False])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "bfloat16", "float16"])
def test_narrow_and_unsigned_labels(library, dtype, on_cpu, monkeypatch):
    if not hasattr(library, dtype) or (library.__name__ != "torch" and not on_cpu):
        pytest.skip("only PyTorch has this")
    monkeypatch.setattr("logitkit.estimators.features._is_on_cpu", lambda array: on_cpu)
    values, y = library.asarray(X.astype(np.float32)), library.asarray(Y3 + 1, dtype=getattr(library, dtype))
    model, expected = lk.LogisticRegression().fit(values, y), lk.LogisticRegression().fit(X, Y3 + 1)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-6)
    assert model.score(values, y) == expected.score(X, Y3 + 1)


@pytest.mark.parametrize("first", [0, 7, 2**63 + 5])
def test_the_widest_unsigned_labels(first):
    y = Y3.astype(np.uint64) + np.uint64(first)
    model = lk.LogisticRegression().fit(X, y)
    np.testing.assert_array_equal(
        model.predict(X) - np.uint64(first), lk.LogisticRegression().fit(X, Y3).predict(X)
    )


INDICATORS = np.c_[Y, Y3 == 0, X[:, 1] > 0]
LISTS = [np.flatnonzero(row).tolist() for row in INDICATORS]


@pytest.mark.parametrize(
    "y",
    [INDICATORS, pd.DataFrame(INDICATORS), sparse.csr_array(INDICATORS), LISTS, pd.Series(LISTS)],
    ids=type,
)
def test_several_labels_a_row_are_pointed_to_one_vs_rest(y):
    with pytest.raises(lk.DataError, match="OneVsRestClassifier"):
        lk.LogisticRegression().fit(X, y)
    assert OneVsRestClassifier(lk.LogisticRegression()).fit(X, INDICATORS).predict(X).shape == (120, 3)


def test_the_coefficients_are_named():
    mixed = FRAME.assign(b=np.array(["u", "v"])[GROUPS % 2])
    for penalty, values, names in (
        ("l2", X, ["x0", "x1", "x2"]),
        ("l2", FRAME, ["a", "b", "c"]),
        ("l2", mixed, ["a", "b[u]", "b[v]", "c"]),
        (None, mixed, ["a", "b[v]", "c"]),
    ):
        model = lk.LogisticRegression(penalty).fit(values, Y)
        assert (model.coef_names_.tolist(), model.coef_.shape[1]) == (names, len(names))
    assert not hasattr(lk.LogisticRegression(), "coef_names_")


@pytest.mark.parametrize("dtype", ["category", str])
def test_numbers_that_become_levels_are_named_and_the_advice_works(dtype):
    frame = FRAME.astype({"b": dtype})
    with pytest.warns(lk.FindingWarning, match=r"'b'.*levels.*X\.astype\(\{'b': float\}\)"):
        lk.LogisticRegression().fit(frame, Y)
    assert lk.LogisticRegression().fit(frame.astype({"b": float}), Y).coef_.shape == (1, 3)


def test_selectors_choose_among_columns_or_say_why_not():
    frame = FRAME[["b", "c"]].assign(
        same="k", band=np.array(["low", "mid", "high"])[np.digitize(X[:, 0], [-1, 1])]
    )
    for prefit in True, False:
        with pytest.raises(lk.DataError, match='importance_getter="importances_"'):
            SelectFromModel(lk.LogisticRegression().fit(frame, Y), prefit=prefit).fit(frame, Y).get_support()
    selector = SelectFromModel(lk.LogisticRegression(), importance_getter="importances_").fit(frame, Y)
    assert selector.get_feature_names_out().tolist() == ["band"]
    coded = FRAME.astype({"b": "category"})  # RFE makes numbers of it before the estimator sees it
    assert RFE(lk.LogisticRegression(), n_features_to_select=1).fit(coded, Y).get_feature_names_out() == ["a"]


@pytest.mark.parametrize(
    "parameters", [{}, {"l1_ratio": 1}, {"solver": "gd"}, {"multi_class": "ovr"}], ids=str
)
def test_callbacks_follow_the_fit(parameters):
    callback = pytest.importorskip("sklearn.callback", reason="callbacks came with scikit-learn 1.9")
    monitor = callback.ScoringMonitor(scoring="neg_log_loss")
    model = clone(lk.LogisticRegression(**parameters).set_callbacks(monitor)).fit(FRAME, Y3)
    scores = monitor.get_logs().data_as_pandas.query("task_name == 'iteration'").iloc[:, -1].dropna()
    assert len(scores) in (1, model.n_iter_[0])
    assert -scores.iloc[-1] == pytest.approx(log_loss(Y3, model.predict_proba(FRAME)))
