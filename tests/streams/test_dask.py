"""Dask collections on a real cluster of worker processes give the fit of the same rows in memory."""

import json
import os
import pickle
import signal
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy.sparse import csr_array

import logitkit as lk
from logitkit import progress
from logitkit.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.findings.FindingWarning")

MAIN = "y ~ age + income + stamp + region"


@pytest.fixture(scope="module")
def cluster():
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "silence_logs": 100,
        "threads_per_worker": 1,
    }
    with LocalCluster(n_workers=2, processes=True, **settings) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        yield client


def partitioned(frame):
    """With empty partitions first and between, and with only the levels that each partition has."""
    edges = [0, 0, 1000, 1000, 1001, len(frame) - 300, len(frame)]
    parts = [frame[start:stop] for start, stop in pairwise(edges)]
    return dd.from_map(lambda part: part, parts, meta=frame[:0])


def arrays(n_classes, n_rows=4000):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, 5)) * [1, 10, 100, 1, 1] + 3
    y = np.digitize(X[:, 0] + random.logistic(size=n_rows), np.linspace(2, 4, n_classes - 1)) * 10
    order = y.argsort()
    return X[order], y[order], random.random(n_rows)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (MAIN, {"weights": "copies", "cluster": "site"}),
        ("grade ~ spline(age) + income * region", {"missing": "impute"}),
        ("grade ~ age + region", {"order": ["low", "mid", "top"], "class_weight": "balanced"}),
    ],
    ids=["binary", "multinomial", "ordinal"],
)
def test_same_fit_as_in_memory(formula, options, rows, client, assert_same_fit):
    assert_same_fit(lk.fit(formula, partitioned(rows), **options), lk.fit(formula, rows, **options))


def test_categories_that_differ_between_partitions(rows, client, assert_same_fit):
    frame = partitioned(rows).astype({"region": "category"})
    assert len({tuple(part.region.cat.categories) for part in dask.compute(*frame.to_delayed())}) > 2
    assert_same_fit(lk.fit(MAIN, frame), lk.fit(MAIN, rows))


def test_lasso_evaluation_and_lazy_prediction(rows, client):
    frame, options = partitioned(rows), {"penalty": 0.02, "l1_ratio": 1.0}
    found, expected = lk.fit(MAIN, frame, **options), lk.fit(MAIN, rows, **options)
    assert found.training.solution.value == pytest.approx(expected.training.solution.value, rel=1e-7)
    assert found.evaluate(frame).metrics["log_loss"] == pytest.approx(
        found.evaluate(rows).metrics["log_loss"]
    )
    for method in found.predict, found.predict_proba:
        np.testing.assert_allclose(method(frame).compute(), method(rows))


def test_prediction_computes_nothing(rows):
    def refuse(*_, **__):
        raise AssertionError("computed")

    X, y, _ = arrays(3)
    estimator, fit = lk.LogisticRegression().fit(X, y), lk.fit(MAIN, rows)
    with dask.config.set(scheduler=refuse):
        lazy = [estimator.predict_proba(da.from_array(X, 1000)), fit.predict(partitioned(rows))]
    assert all(isinstance(each, da.Array) for each in lazy)
    before = estimator.predict_proba(X)
    estimator.fit(X[:, ::-1], y)
    np.testing.assert_allclose(lazy[0].compute(), before)


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (lk.LogisticRegression(class_weight="balanced"), 2),
        (lk.LogisticRegression(C=0.01, l1_ratio=1), 3),
        (lk.OrdinalRegression(), 4),
    ],
    ids=["binary", "multinomial lasso", "ordinal"],
)
def test_estimators_on_arrays_cut_in_different_places(estimator, n_classes, client):
    X, y, weights = arrays(n_classes)
    expected = estimator.fit(X, y, weights).predict_proba(X)
    lazy = da.from_array(X, ((0, 1000, 3000), (2, 3)))
    estimator.fit(lazy, da.from_array(y, 1500), weights)
    np.testing.assert_allclose(estimator.predict_proba(lazy).compute(), expected, atol=1e-4)
    assert estimator.score(lazy, y, weights) == pytest.approx(estimator.score(X, y, weights))


@pytest.mark.parametrize("columns", [["age", "share"], ["age", "region"]])
def test_estimators_on_frames(columns, rows, client):
    frame = partitioned(rows)
    found = lk.LogisticRegression().fit(frame[columns], frame.grade, frame.copies)
    expected = lk.LogisticRegression().fit(rows[columns], rows.grade, rows.copies)
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-6)
    assert list(found.feature_names_in_) == columns
    assert np.array_equal(found.predict(frame[columns]).compute(), expected.predict(rows[columns]))


def test_without_a_client(rows, assert_same_fit):
    assert_same_fit(lk.fit(MAIN, partitioned(rows)), lk.fit(MAIN, rows))
    X, y, _ = arrays(2)
    lazy, kept = da.from_array(X, 700), X[:, 1] > 0
    for given in lazy[lazy[:, 1] > 0], da.from_array(X[kept], 700).map_blocks(csr_array):
        found = lk.LogisticRegression().fit(given, y[kept])
        np.testing.assert_allclose(
            found.coef_, lk.LogisticRegression().fit(X[kept], y[kept]).coef_, atol=1e-5
        )


def test_bad_input(rows, client):
    X, y, weights = arrays(2)
    lazy, frame, fit = da.from_array(X, 2000), partitioned(rows), lk.LogisticRegression().fit
    for work, message in [
        (lambda: fit(lazy, y[1:]), "4000 rows but y has 3999"),
        (lambda: fit(lazy, y, -weights), "negative"),
        (lambda: fit(da.where(lazy > 300, np.nan, lazy), y), "NaN"),
        (lambda: fit(frame[["age"]], frame.y[frame.age > 30]), "rows of X but"),
        (lambda: fit(frame[["income", "region"]], frame.y), "NaN"),
        (lambda: lk.fit("y ~ agee", frame), "Did you mean 'age'"),
        (lambda: lk.fit(MAIN, frame, missing="error"), "row 1 of partition 5"),
        (lambda: lk.fit(MAIN, frame[frame.age < 0]), "no rows"),
        (lambda: lk.fit("y", lazy), "no column names"),
    ]:
        with pytest.raises(lk.DataError, match=message):
            work()


def test_only_sums_and_a_sample_travel(client, monkeypatch):
    X = da.random.default_rng(0).normal(size=(2_000_000, 4), chunks=(100_000, 4))
    y = X[:, 0] + da.random.default_rng(1).normal(size=len(X), chunks=100_000) > 0
    sizes, gather = [], Client.gather

    def counted(*arguments, **options):
        results = gather(*arguments, **options)
        sizes.append(len(pickle.dumps(results)))
        return results

    monkeypatch.setattr(Client, "gather", counted)
    found = lk.LogisticRegression().fit(X, y)  # on more partitions than are combined at once
    *sums, sample = sorted(sizes)
    assert len(sizes) <= 6
    assert max(sums) < 10_000
    assert sample < X.nbytes / 15
    expected = lk.LogisticRegression().fit(*dask.compute(X, y, scheduler="threads"))
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-3)


def test_the_command_on_a_scheduler(rows, cluster, tmp_path, capsys):
    for number in range(3):
        rows[number * 2000 : (number + 1) * 2000].to_csv(tmp_path / f"{number}.csv", index=False)
    words, results = ["fit", str(tmp_path / "*.csv"), "--formula", MAIN, "--json"], []
    for more in [], ["--scheduler", cluster.scheduler_address]:
        before = cluster.scheduler.n_tasks
        assert main(words + more) == 0
        assert (cluster.scheduler.n_tasks > before) == bool(more)
        results.append(json.loads(capsys.readouterr().out))
    pd.testing.assert_frame_equal(*(pd.DataFrame(each["coefficients"]) for each in results), rtol=1e-6)
    assert results[1]["evaluation"]["log_loss"] == pytest.approx(results[0]["evaluation"]["log_loss"])


def test_a_closed_client_is_named(rows, cluster):
    with Client(cluster):
        fit = lk.fit(MAIN, partitioned(rows))
    with pytest.raises(lk.DataError, match="closed"):
        fit.tests()


def test_a_worker_killed_in_mid_fit(rows, client, assert_same_fit):
    processes, killed = client.run(os.getpid), []

    def kill_the_busiest(stage, done, total):
        if stage.startswith("Rounds") and done == 5:
            held = client.has_what()
            killed.append(max(held, key=lambda worker: len(held[worker])))
            os.kill(processes[killed[0]], getattr(signal, "SIGKILL", signal.SIGTERM))

    token = progress.listener.set(kill_the_busiest)
    try:
        found = lk.fit(MAIN, partitioned(rows))
    finally:
        progress.listener.reset(token)
    assert killed[0] not in client.nthreads()
    assert_same_fit(found, lk.fit(MAIN, rows))


@pytest.mark.parametrize("shuffle", ["disk", "tasks", "p2p"])
@pytest.mark.parametrize("n_parts", [None, 3])
def test_parts_of_one_merged_frame_stay_paired(shuffle, n_parts, rows, client):
    keyed = rows.reset_index()
    left = dd.from_pandas(keyed[["index", "age", "share"]], 5)
    right = dd.from_pandas(keyed[["index", "y"]].sample(frac=1, random_state=0).reset_index(drop=True), 5)
    merged = left.merge(right, on="index", shuffle_method=shuffle)
    y = merged.y if n_parts is None else merged.y.repartition(npartitions=n_parts)
    found = lk.LogisticRegression().fit(merged[["age"]], y, merged.share)
    expected = lk.LogisticRegression().fit(rows[["age"]], rows.y, rows.share)
    np.testing.assert_allclose(found.coef_, expected.coef_, rtol=1e-4)


def test_arrays_that_were_shuffled_apart_are_refused(rows):
    keyed = rows.reset_index()
    left, right = (dd.from_pandas(keyed[["index", name]], 5) for name in ("age", "y"))
    merged = left.merge(right, on="index", shuffle_method="disk")
    with pytest.raises(lk.DataError, match=r"persist\(\) the frame first"):
        lk.LogisticRegression().fit(merged[["age"]].values, merged.y.values)
    merged = merged.persist(scheduler="threads")
    found = lk.LogisticRegression().fit(merged[["age"]].values, merged.y.values)
    np.testing.assert_allclose(
        found.coef_, lk.LogisticRegression().fit(rows[["age"]], rows.y).coef_, rtol=1e-4
    )


def test_a_fit_inside_a_task_leaves_its_worker_free(rows, client):
    def fit(frame):
        return lk.fit("y ~ age", dd.from_pandas(frame, 3)).slopes

    # One on each worker, so that no thread is left for their rounds.
    tasks = [client.submit(fit, rows[["y", "age"]], workers=name, pure=False) for name in client.nthreads()]
    for task in tasks:
        np.testing.assert_allclose(task.result(timeout=60), lk.fit("y ~ age", rows).slopes, rtol=1e-6)
