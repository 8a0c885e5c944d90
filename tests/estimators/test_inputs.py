"""Every form of X and y gives the same model, or one message that names the cause."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import logitkit as lk
from logitkit.estimators.targets import read_target

RANDOM = np.random.default_rng(0)
X = RANDOM.integers(-3, 4, (90, 3)).astype(float)
Y = (X[:, 0] + RANDOM.logistic(size=90) > 0).astype(int)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
MIXED = FRAME.assign(city=RANDOM.choice(["Oslo", "Lima", "Pune"], 90))


def wide_indices(values):
    matrix = sparse.csr_array(values)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray(X, np.float32),
        np.broadcast_to(X, X.shape),  # read-only
        X.astype(np.int8),
        X.astype(np.float16),
        X.astype(">f8"),
        X.tolist(),
        sparse.csc_matrix(X),
        sparse.coo_array(X.astype(int)),
        wide_indices(X),
        FRAME,
        pd.DataFrame(X),
        FRAME.astype({"a": "Int64", "b": "float32"}),
        FRAME.astype(object),
        pl.from_pandas(FRAME),
        pa.table(FRAME),
    ],
    ids=lambda form: type(form).__name__,
)
def test_forms_of_x(form):
    model, plain = lk.LogisticRegression().fit(form, Y), lk.LogisticRegression().fit(X, Y)
    np.testing.assert_allclose(model.coef_, plain.coef_, atol=1e-8)
    np.testing.assert_allclose(model.predict_proba(form), plain.predict_proba(X), atol=1e-8)


@pytest.mark.parametrize("form", [MIXED, MIXED.astype({"city": "category"}), pl.from_pandas(MIXED)], ids=type)
def test_under_a_penalty_every_level_has_a_coefficient(form):
    model, one_hot = lk.LogisticRegression().fit(form, Y), pd.get_dummies(MIXED)
    np.testing.assert_allclose(model.coef_, lk.LogisticRegression().fit(one_hot, Y).coef_, atol=1e-8)
    assert (model.n_features_in_, model.feature_names_in_.tolist()) == (4, list(MIXED))
    np.testing.assert_allclose(model.predict_proba(MIXED.iloc[:, ::-1]), model.predict_proba(form))


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, np.float32, pd.DataFrame, "mixed frame"])
def test_large_x_is_not_copied(form):
    values = RANDOM.standard_normal((120_000, 60))
    y = values[:, 0] + RANDOM.logistic(size=len(values)) > 0
    large = pd.DataFrame(values).astype({0: np.float32}) if form == "mixed frame" else form(values)
    lk.LogisticRegression().fit(large, y)  # compiles and imports
    tracemalloc.start()
    lk.LogisticRegression().fit(large, y).predict(large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 3


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.integers(-3, 3), min_size=1, max_size=4),
    st.lists(st.integers(-5, 120), max_size=2),
    st.sampled_from([np.int8, np.int64, np.float32, bool, str, object]),
)
def test_classes_that_a_sample_misses_are_found(common, rare, dtype):
    y = np.resize(common, 9_000)
    y[1 : 1 + len(rare)] = rare
    y = y.astype(dtype)
    classes, codes = np.unique(y, return_inverse=True)
    target = read_target(y)
    assert (target.classes.tolist(), target.codes.tolist()) == (classes.tolist(), codes.tolist())


@pytest.mark.parametrize("series", [list, pd.Series, pd.Categorical, pl.Series, pa.array])
def test_labels_come_back_as_they_were_typed(series):
    labels = np.array(["a ", "a"])[Y].tolist()
    model = lk.LogisticRegression().fit(X, series(labels))
    assert model.classes_.tolist() == ["a", "a "]
    assert model.score(X, labels) == lk.LogisticRegression().fit(X, Y).score(X, Y)


def changed(values, new):
    values = np.array(values, dtype=float if isinstance(new, float) else object)
    values[7] = new
    return values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((changed(X, np.nan), Y), "NaN or infinity"),
        ((sparse.csr_array(changed(X, np.inf)), Y), "NaN or infinity"),
        ((MIXED.assign(city=changed(MIXED.city, None)), Y), "missing values.*row 7"),
        ((np.ma.masked_equal(X, 3), Y), "masked"),
        ((X[:, 0], Y), "Reshape"),
        ((FRAME.set_axis(["a", "b", "a"], axis=1), Y), "'a' is repeated"),
        ((X, changed(Y, np.nan)), "y contains NaN"),
        ((X, changed(Y.astype(str), None)), "no class in row 7"),
        ((X, changed(Y, "yes")), "mixes text and numbers"),
        ((X, np.ones(90)), "only one class"),
        ((X, X[:, 0] / 7), "continuous"),
        ((X, np.eye(2)[Y]), "argmax"),
        ((X, Y[1:]), "90 rows but y has 89"),
        ((X, Y, changed(Y, -1.0)), "negative"),
        ((X, Y, np.zeros(90)), "All weights are zero"),
        ((X, Y, Y), "Only one class, 1, has"),
        ((X, Y, np.ones(89)), "one weight"),
        ((FRAME, Y, pd.Series(np.ones(90), index=range(89, -1, -1))), "X and sample_weight disagree"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
@pytest.mark.parametrize("solver", ["auto", "sgd"])
def test_bad_data(arguments, message, solver):
    model = lk.LogisticRegression(solver=solver)
    with pytest.raises(lk.DataError, match=message):
        model.fit(*arguments)
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize(
    "parameters",
    [
        {"C": 0},
        {"C": "1"},
        {"l1_ratio": 2},
        {"penalty": "lasso"},
        {"solver": "adam"},
        {"multi_class": "ovo"},
        {"max_iter": 1.5},
        {"tol": -1},
        {"class_weight": {"1": 2}},
        {"class_weight": "auto"},
        {"learning_rate": 0.1},
        {"batch_size": 5, "solver": "gd"},
        {"random_state": "seed", "solver": "sgd"},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises(lk.DataError, match=next(iter(parameters))):
        lk.LogisticRegression(**parameters).fit(X, Y)


def test_bad_rows_to_predict():
    numeric, mixed = lk.LogisticRegression("l1", C=1e-3).fit(X, Y), lk.LogisticRegression().fit(MIXED, Y)
    for value in (np.nan, np.inf):
        with pytest.raises(lk.DataError, match="NaN or infinity"):
            numeric.predict_proba(changed(X, value))  # though every coefficient is zero
    with pytest.raises(lk.DataError, match="missing b, first in row 7"):
        mixed.predict(MIXED.assign(b=changed(Y, np.nan)))
    with pytest.raises(lk.DataError, match="must be a frame"):
        mixed.predict(X)
    with pytest.warns(UserWarning, match="fitted with feature names"):
        lk.LogisticRegression().fit(FRAME, Y).predict(X)


@pytest.mark.parametrize(
    "estimator",
    [lk.LogisticRegression(), lk.LogisticRegression(multi_class="ovr"), lk.OrdinalRegression()],
    ids=repr,
)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("rows", [X, MIXED], ids=type)
def test_the_saved_model_predicts_alike(estimator, n_classes, rows, tmp_path):
    estimator.fit(rows, Y + (X[:, 1] > 1) * (n_classes - 2)).model_.save(tmp_path / "model.json")
    loaded = lk.load(tmp_path / "model.json")
    np.testing.assert_allclose(loaded.predict_proba(rows), estimator.predict_proba(rows))
    np.testing.assert_allclose(loaded.encoding.means[:3], X.mean(axis=0))


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_model_knows_its_target_and_its_training_rows(class_weight):
    model = lk.LogisticRegression(class_weight=class_weight).fit(MIXED, pd.Series(Y, name="paid")).model_
    rows = MIXED.assign(paid=Y)
    # Weighted rows cannot be recognised by their loss, and their number proves nothing.
    assert model.evaluate(rows).sample == ("given rows" if class_weight else "in-sample")
    assert not model.evaluate(rows[:50]).in_sample


def test_intervals_serve_as_ordered_classes(tmp_path):
    bands = pd.cut(X[:, 0] + X[::-1, 1], [-7, -2, 1, 7])
    lk.OrdinalRegression().fit(X, bands).model_.save(tmp_path / "model.json")
    assert lk.load(tmp_path / "model.json").classes == ["(-7, -2]", "(-2, 1]", "(1, 7]"]
