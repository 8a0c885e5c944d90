"""LIBSVM files and SciPy matrices are fitted and scored without being spread out."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import logitkit as lk
from logitkit.cli import main
from logitkit.data.table.sparse import SparseColumns

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.findings.FindingWarning")


@pytest.mark.parametrize("zero_based", [True, False])
@pytest.mark.parametrize("options", [{}, {"penalty": 0.01, "l1_ratio": 0.5}, {"test_size": 0.3}])
def test_the_fit_of_the_same_rows_in_a_frame(zero_based, options, rows, rng):
    X = rows[["x", "z"]].to_numpy() * (rng.random((300, 2)) < 0.7)
    X[0] = 0
    dump_svmlight_file(X, 2 * rows.y - 1, "a.svm", zero_based=zero_based, comment="made up")
    frame = pd.DataFrame(X, columns=["x0", "x1"] if zero_based else ["x1", "x2"]).assign(label=2 * rows.y - 1)
    for formula in "label", "label ~ .", "label ~ x1", "label ~ spline(x1)":
        fit, expected = lk.fit(formula, "a.svm", memory_limit=1, **options), lk.fit(formula, frame, **options)
        assert (fit.classes, fit.encoding.names) == ([-1, 1], expected.encoding.names)
        np.testing.assert_allclose(fit.predict_proba("a.svm"), expected.predict_proba(frame), atol=1e-4)
        np.testing.assert_allclose(fit.predict_proba(frame), expected.predict_proba(frame), atol=1e-4)
        assert fit.evaluate("a.svm").metrics["auc"] == pytest.approx(
            expected.evaluate(frame).metrics["auc"], 1e-3
        )
    if not options:
        fit, expected = lk.fit("label", "a.svm"), lk.fit("label", frame)
        for question in "tests", "margins":
            pd.testing.assert_frame_equal(getattr(fit, question)(), getattr(expected, question)(), rtol=1e-4)


def test_new_rows_may_lack_columns_or_have_more(rows, write):
    dump_svmlight_file(rows[["x", "z"]], rows.y, "a.svm", zero_based=False)
    fit = lk.fit("label", "a.svm")
    expected = fit.predict_proba({"x1": [2, 0], "x2": [0, 0]})
    for text in "0 1:2\n0\n", "0 1:2 9:1\n0 2000000000:1\n":
        np.testing.assert_allclose(fit.predict_proba(write(text, "b.svm")), expected)
    for text, message in ("0 1:2\n1 2:nan\n", "row 2 of b.svm"), ("0 1:2\n1 2:1 1:3\n", "cannot be read"):
        with pytest.raises(lk.DataError, match=message):
            fit.predict_proba(write(text, "b.svm"))


@pytest.mark.parametrize("n_entries", [3, 20])
def test_many_columns_stay_sparse(n_entries, rng, monkeypatch):
    n_rows, width = 6000, 2**16
    places = (
        np.repeat(np.arange(n_rows, dtype=np.int32), n_entries),
        rng.integers(width, size=n_rows * n_entries),
    )
    X = sparse.csr_matrix((np.ones(n_rows * n_entries), places), (n_rows, width))
    y = rng.integers(2, size=n_rows)
    dump_svmlight_file(X, y, "a.svm")
    monkeypatch.setattr(SparseColumns, "_by_column", property(lambda _: pytest.fail("spread out")))
    lk.fit("label", "a.svm", penalty=0.01, standardize=False).save("m.json")
    assert main(["predict", "m.json", "a.svm", "--keep", "label", "-o", "out.csv"]) == 0
    expected = lk.LogisticRegression(C=100 / n_rows).fit(X, y).predict_proba(X)[:, 1]
    np.testing.assert_allclose(pd.read_csv("out.csv").p_1, expected, atol=1e-4)
    assert lk.load("m.json").evaluate("a.svm").metrics["n"] == n_rows
    assert lk.load("m.json").evaluate((X, y)).metrics["n"] == n_rows


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_a_matrix_and_its_outcomes_as_a_pair(store, rows, assert_fits):
    X = store(rows[["x", "z"]].to_numpy())
    assert_fits(lk.fit("label", (X, rows.y)), rows.y, rows.x, rows.z)
    model = lk.fit("y", rows.set_axis(["x0", "x1", "y"], axis=1))
    assert model.evaluate((X, rows.y)).metrics["auc"] == pytest.approx(model.evaluate().metrics["auc"])
    with pytest.raises(lk.DataError, match="outcome for each row"):
        model.evaluate((X, rows.y[1:]))


def test_markers_apply_to_the_outcomes_and_are_refused_in_the_matrix(rows, assert_fits):
    X = rows[["x", "z"]].to_numpy(copy=True)
    fit = lk.fit("label", (sparse.csr_array(X), rows.y.mask(rows.index < 20, -99)), na=[-99])
    assert_fits(fit, rows.y[20:], X[20:])
    X[0, 0] = -99
    with pytest.raises(lk.DataError, match="listed in na"):
        lk.fit("label", (sparse.csr_array(X), rows.y), na=[-99])
