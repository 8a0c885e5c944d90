"""Gradient training, against loops written out by hand and against the exact optimum."""

import pickle
import tracemalloc

import hard_inputs
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.metrics import log_loss
from support import data_path

import logitkit as lk
from logitkit.engine.designs import Codes, Dense, Sparse, stack
from logitkit.engine.losses import Binary, Multinomial, OneVsRest, Ordinal
from logitkit.engine.objective import Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.solvers.gradient.steps import Stochastic
from logitkit.engine.sources import Block, MemorySource

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(1, 1, (50, 4)) * (RANDOM.random((50, 4)) < 0.4)
CLASSES = np.digitize(X @ [2, -1, 0, 1] + RANDOM.logistic(size=50), [0, 1.5])
WEIGHTS = RANDOM.uniform(0.5, 2, 50)
KINDS = {
    "binary": (lk.LogisticRegression, {}, CLASSES // 2),
    "softmax": (lk.LogisticRegression, {}, CLASSES),
    "ovr": (lk.LogisticRegression, {"multi_class": "ovr"}, CLASSES),
    "ordinal": (lk.OrdinalRegression, {}, CLASSES),
}
for_a_few_epochs = pytest.mark.filterwarnings("ignore:The fit has not converged")


def derivatives(kind, scores, intercepts, y):
    """Of each row's loss, by its scores and by the intercepts."""
    if kind == "ordinal":  # P(Y > k) = expit(intercepts[k] + score)
        above = np.pad(expit(intercepts + scores), ((0, 0), (1, 1)), constant_values=(1, 0))
        signs = np.eye(4)[y] - np.eye(4)[y + 1]
        by_intercept = (-signs * above * (1 - above) / (signs * above).sum(axis=1, keepdims=True))[:, 1:-1]
        return by_intercept.sum(axis=1, keepdims=True), by_intercept
    link = softmax(scores + intercepts, axis=1) if kind == "softmax" else expit(scores + intercepts)
    residuals = link - (y[:, None] if kind == "binary" else np.eye(3)[y])
    return residuals, residuals


def by_hand(kind, y, batch_size, rate, epochs, l1, l2):
    slopes = np.zeros((3 if kind in ("softmax", "ovr") else 1, 4))
    intercepts = np.log([2, 0.5]) if kind == "ordinal" else np.zeros(len(slopes))
    for _ in range(epochs):
        for start in range(0, 50, batch_size):
            rows = slice(start, start + batch_size)
            shares = WEIGHTS[rows] / WEIGHTS.mean() / len(y[rows])
            by_score, by_intercept = derivatives(kind, X[rows] @ slopes.T, intercepts, y[rows])
            intercepts = intercepts - rate * shares @ by_intercept
            slopes = slopes - rate * ((by_score.T * shares) @ X[rows] + l2 * slopes)
            slopes = np.sign(slopes) * np.maximum(np.abs(slopes) - rate * l1, 0)
        yield intercepts, slopes


@for_a_few_epochs
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("batch_size", [None, 1, 8])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("C", "l1_ratio"), [(np.inf, 0), (0.1, 0), (0.3, 0.5), (0.3, 1)])
def test_a_given_rate_is_the_textbook_update(kind, batch_size, storage, C, l1_ratio):
    estimator, parameters, y = KINDS[kind]
    model = estimator(C=C, l1_ratio=l1_ratio, learning_rate=0.1, max_iter=3, shuffle=False, **parameters)
    model.set_params(solver="sgd" if batch_size else "gd", batch_size=batch_size).fit(storage(X), y, WEIGHTS)
    strength = 1 / (C * WEIGHTS.sum())
    epochs = list(by_hand(kind, y, batch_size or 50, 0.1, 3, strength * l1_ratio, strength * (1 - l1_ratio)))
    np.testing.assert_allclose(model.history_["coef"], [slopes for _, slopes in epochs], atol=1e-12)
    np.testing.assert_allclose(model.intercept_, epochs[-1][0], atol=1e-12)
    np.testing.assert_array_equal(model.coef_ == 0, epochs[-1][1] == 0)


@pytest.mark.parametrize(
    "loss", [Binary(), Multinomial(3), Multinomial(3, True), OneVsRest(3), Ordinal(3)], ids=str
)
@pytest.mark.parametrize(
    "design",
    [Dense(X), Sparse(sparse.csr_array(X)), stack([X[:, 0], Codes(np.arange(50) % 4 - 1, 3)])],
    ids=type,
)
def test_the_compiled_loop_agrees_with_the_losses(loss, design):
    """With all that `lk.fit` can add: offsets, shares of events, signs and a penalty for each column."""
    target = CLASSES / 2 if loss.n_classes == 2 else CLASSES
    source = MemorySource(Block(design, target, WEIGHTS, offset=np.linspace(-30, 30, 50) ** 3 / 900))
    penalty = Penalty(np.array([0, 0.01, 0.02, 0]), np.array([0.1, 0, 1, 0.2]), np.array([0, 1, 0, -1]))
    objective = Objective(source, loss, penalty)
    rows, order = Stochastic(objective, 1, 1.0, None), np.arange(50)[::-1].copy()
    steps = objective.join(np.full(3, 0.02), np.tile([0.1, 0.05, 0.2, 0.1], loss.n_scores))
    compiled = rows._online(objective.null_point(), steps, order)
    np.testing.assert_allclose(compiled, rows._mini_batches(objective.null_point(), steps, order), atol=1e-11)


@pytest.mark.parametrize(
    "parameters", [{"solver": "gd"}, {"solver": "sgd"}, {"solver": "sgd", "batch_size": 64}], ids=str
)
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_raw_ages_and_incomes_need_no_rate(parameters, storage):
    values, y = hard_inputs.sgd()
    model = lk.LogisticRegression(C=np.inf, **parameters).fit(storage(values), y)
    assert log_loss(y, model.predict_proba(values)) < 0.5433237531 * 1.002
    assert model.n_iter_ < 200


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", ["gd", "sgd"])
@pytest.mark.parametrize("parameters", [{}, {"l1_ratio": 0.5, "class_weight": "balanced"}], ids=str)
def test_every_kind_finds_the_optimum_of_a_raw_frame(kind, solver, parameters):
    births = pd.read_csv(data_path("birthwt.csv"))
    frame = births[["age", "lwt", "race", "smoke"]]
    y = np.digitize(births["bwt"], [2500] if kind == "binary" else [2500, 3300])
    exact = KINDS[kind][0](**KINDS[kind][1], **parameters).fit(frame, y)
    trained = KINDS[kind][0](**KINDS[kind][1], **parameters, solver=solver).fit(frame, y)
    assert np.abs(trained.predict_proba(frame) - exact.predict_proba(frame)).mean() < 0.02


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_divergence_names_the_rate(solver):
    with pytest.raises(lk.DataError, match=r"diverged with learning_rate=0\.1"):
        lk.LogisticRegression(solver=solver, learning_rate=0.1).fit(*hard_inputs.sgd())


def test_a_loss_that_stops_changing_too_early_is_warned_of():
    with pytest.warns(lk.ConvergenceWarning, match="not converged.*solver='auto'"):
        model = lk.LogisticRegression(solver="gd", learning_rate=1e-9, tol=1e-6).fit(*hard_inputs.sgd())
    assert model.n_iter_ < 1000


def test_history():
    values, y = hard_inputs.sgd()
    model = lk.LogisticRegression(solver="sgd", max_iter=4, tol=0)
    with pytest.warns(lk.ConvergenceWarning, match="max_iter"):
        history = model.fit(values[:1500], y[:1500], X_val=values[1500:], y_val=y[1500:]).history_
    assert history["epoch"].tolist() == [1, 2, 3, 4]
    logits = history["intercept"] + history["coef"][:, 0] @ values.T
    for prefix, rows in ("", slice(1500)), ("validation_", slice(1500, None)):
        np.testing.assert_allclose(
            history[f"{prefix}loss"], [log_loss(y[rows], expit(z[rows])) for z in logits]
        )
        np.testing.assert_allclose(history[f"{prefix}accuracy"], ((logits > 0) == y)[:, rows].mean(axis=1))
    assert not hasattr(model.set_params(solver="auto", max_iter=None).fit(values, y), "history_")


@for_a_few_epochs
def test_shuffling_is_seeded():
    def fit(seed):
        return (
            lk.LogisticRegression(solver="sgd", max_iter=2, random_state=seed).fit(X, CLASSES).coef_.tolist()
        )

    assert fit(1) == fit(1) != fit(2)
    assert fit(np.random.RandomState(1)) == fit(np.random.RandomState(1))


@for_a_few_epochs
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_partial_fit_continues(kind, solver):
    estimator, parameters, y = KINDS[kind]
    whole, parts = (estimator(solver=solver, learning_rate=0.1, max_iter=n, **parameters) for n in (4, 2))
    parts = pickle.loads(pickle.dumps(parts.fit(X, y).partial_fit(X, y))).partial_fit(X, y)
    np.testing.assert_allclose(parts.history_["coef"], whole.fit(X, y).history_["coef"], atol=1e-13)


@pytest.mark.parametrize("chunk", [1, 100])
def test_a_stream_nears_the_optimum_of_all_its_rows(chunk):
    values, y = hard_inputs.sgd()
    y = y + (values[:, 0] + RANDOM.normal(0, 10, len(y)) > 55)
    model = lk.LogisticRegression()
    for start in range(0, len(y), chunk):
        model.partial_fit(values[start : start + chunk], y[start : start + chunk], classes=[0, 1, 2])
    exact = lk.LogisticRegression().fit(values, y)
    assert log_loss(y, model.predict_proba(values)) < 1.04 * log_loss(y, exact.predict_proba(values))


def test_a_stream_keeps_its_classes():
    with pytest.raises(lk.DataError, match="classes="):
        lk.LogisticRegression().partial_fit(X[:1], CLASSES[:1])
    model = lk.LogisticRegression().partial_fit(X, CLASSES // 2)
    with pytest.raises(lk.DataError, match="class 2"):
        model.partial_fit(X, CLASSES)
    with pytest.raises(lk.DataError, match="differs"):
        model.partial_fit(X, CLASSES, classes=[0, 1, 2])


def hashed(n_rows, width, seed=0):
    """Rows with ten columns of `width` each, a few of them common and most rare."""
    random = np.random.default_rng(seed)
    columns = random.zipf(1.3, 10 * n_rows) * 7919 % width
    rows = sparse.csr_array(
        (np.ones(len(columns)), (np.repeat(np.arange(n_rows), 10), columns)), (n_rows, width)
    )
    return rows, 1 * (rows @ np.sin(np.arange(width)) + random.logistic(size=n_rows) > 0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("C", "l1_ratio"), [(np.inf, 0), (0.5, 0), (2, 0.5), (2, 1)])
@pytest.mark.parametrize("steps", [{}, {"batch_size": 2}, {"solver": "gd"}], ids=str)
def test_absent_columns_pay_their_penalty_later(kind, C, l1_ratio, steps):
    rows, y = hashed(50, 400)[0], KINDS[kind][2]
    lazy, eager = (
        KINDS[kind][0](C=C, l1_ratio=l1_ratio, learning_rate=0.2, **KINDS[kind][1], **steps) for _ in range(2)
    )
    for start in range(0, 50, 5):
        batch = slice(start, start + 5)
        lazy.partial_fit(rows[batch], y[batch], np.unique(y), WEIGHTS[batch])
        eager.partial_fit(rows[batch].toarray(), y[batch], np.unique(y), WEIGHTS[batch])
        np.testing.assert_allclose(lazy.predict_proba(rows[:3]), eager.predict_proba(rows[:3]), atol=1e-12)
        if start == 20:
            lazy = pickle.loads(pickle.dumps(lazy))
            lazy.coef_ *= 2
            eager.coef_ *= 2
    np.testing.assert_allclose(lazy.coef_, eager.coef_, atol=1e-12)
    np.testing.assert_allclose(lazy.model_.encoding.means, WEIGHTS @ rows / WEIGHTS.sum())


def test_a_batch_of_sparse_rows_does_no_work_for_absent_columns():
    rows, y = hashed(4000, 2**20)
    model = lk.LogisticRegression().partial_fit(rows[:100], y[:100])
    batches = [(rows[start : start + 100], y[start : start + 100]) for start in range(100, 3000, 100)]
    model.partial_fit(*batches[0]).predict(batches[0][0])  # compiles
    tracemalloc.start()
    for batch in batches[1:]:
        model.partial_fit(*batch).predict_proba(batch[0])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20  # less than a byte a column
    exact = lk.LogisticRegression().fit(rows[:3000], y[:3000])
    found, best = (log_loss(y[3000:], each.predict_proba(rows[3000:])) for each in (model, exact))
    assert found < 1.1 * best


def test_a_stream_keeps_what_a_fit_learnt_of_columns_that_it_lacks():
    model = lk.LogisticRegression().fit(X, CLASSES // 2)
    before = model.coef_[0, 0]
    for storage in np.asarray, sparse.csr_array:
        assert model.partial_fit(storage(X * [0, 1, 1, 1]), CLASSES // 2).coef_[0, 0] == before


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_a_refused_batch_leaves_no_trace(storage):
    troubled, calm = (lk.LogisticRegression().partial_fit(storage(X[:25]), CLASSES[:25]) for _ in range(2))
    with pytest.raises(lk.DataError, match="NaN"):
        troubled.partial_fit(storage(X * np.nan), CLASSES)
    for model in troubled, calm:
        model.partial_fit(storage(X[25:]), CLASSES[25:])
    np.testing.assert_array_equal(troubled.coef_, calm.coef_)
