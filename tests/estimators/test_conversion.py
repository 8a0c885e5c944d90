"""`to_sklearn` gives the same predictions, from objects that need no logitkit."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.base import clone

import logitkit as lk

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 3))
CODES = np.digitize(X[:, 0] + RANDOM.logistic(size=150), [-1, 1])
FRAME = pd.DataFrame(X, columns=["a", " b", "c"])
MIXED = FRAME.assign(
    city=RANDOM.choice([" Oslo", "Oslo", "Lima ", "Pune"], 150),
    same="k",
    flag=X[:, 1] > 0.5,
    size=pd.Categorical(RANDOM.choice(["S", "L"], 150), ["S", "M", "L"]),
)[["a", "city", " b", "flag", "same", "size", "c"]]


def assert_alike(ours, rows):
    theirs = ours.to_sklearn()
    assert b"logitkit" not in pickle.dumps(theirs)
    np.testing.assert_array_equal(theirs.predict(rows), ours.predict(rows))
    for method in "predict_proba", "decision_function":
        np.testing.assert_allclose(getattr(theirs, method)(rows), getattr(ours, method)(rows), atol=1e-12)


@pytest.mark.parametrize(
    "estimator",
    [
        lk.LogisticRegression(),
        lk.LogisticRegression(None, fit_intercept=False),
        lk.LogisticRegression("l1", multi_class="ovr"),
        lk.LogisticRegressionCV(Cs=2),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "rows",
    [X, sparse.csr_array(X), FRAME, MIXED, MIXED.set_axis(range(7), axis=1), pl.from_pandas(MIXED)],
    ids=["array", "sparse", "frame", "levels", "nameless levels", "polars"],
)
def test_same_predictions(estimator, n_classes, rows):
    estimator.fit(rows, np.array(["p", "q", "r"])[CODES % n_classes])
    assert_alike(estimator, MIXED if isinstance(rows, pl.DataFrame) else rows)  # 1.6 cannot read Polars 2


@pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")
@pytest.mark.parametrize("penalty", ["l2", None])
def test_an_unseen_level_gets_the_average_effect_there_too(penalty):
    rows = MIXED.assign(code=pd.Categorical(RANDOM.choice([10, 9, 30], 150)))
    assert_alike(lk.LogisticRegression(penalty).fit(rows, CODES), rows.assign(city="Rome", size="M"))


def test_levels_learnt_from_a_dask_frame():
    frames = pytest.importorskip("dask.dataframe", reason="Dask is not installed")
    rows = MIXED.sort_values("city", ignore_index=True)
    assert_alike(lk.LogisticRegression().fit(frames.from_pandas(rows, 3), CODES), rows)


def test_a_refit_there_minimises_the_same_objective():
    ours = lk.LogisticRegression(C=0.1, class_weight="balanced", fit_intercept=False).fit(X, CODES)
    refitted = clone(ours.to_sklearn()).set_params(tol=1e-10).fit(X, CODES)
    np.testing.assert_allclose(refitted.coef_, ours.coef_, atol=1e-6)


def test_ordered_classes_convert_only_if_there_are_two():
    assert_alike(lk.OrdinalRegression(order=["low", "high"]).fit(X, np.array(["low", "high"])[CODES // 2]), X)
    with pytest.raises(lk.DataError, match="to_onnx"):
        lk.OrdinalRegression().fit(X, CODES).to_sklearn()


@pytest.mark.parametrize(
    ("column", "message"), [(pd.date_range("2020", periods=150), "dates"), (["x", 1] * 75, "mixes text")]
)
def test_what_scikit_learn_cannot_read_is_named(column, message):
    with pytest.raises(lk.DataError, match=f"'odd'.*{message}|{message}.*'odd'"):
        lk.LogisticRegression().fit(FRAME.assign(odd=column), CODES).to_sklearn()
