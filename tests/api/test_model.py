"""What a model does once it is fitted."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from rich.cells import cell_len
from scipy.special import expit
from support import data_path, reference

import logitkit as lk

BIRTHS = pd.read_csv(data_path("birthwt.csv")).drop(columns="bwt", errors="ignore")


@pytest.fixture(scope="module")
def fit():
    return lk.fit("low", BIRTHS)


def test_bulk_prediction_is_the_link_of_the_coefficients():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(50_001, 2)), columns=["a", "b"])
    fit = lk.fit("y", data.assign(y=random.random(len(data)) < expit(data.a)))
    expected = expit(fit.coefficients().estimate @ np.vstack([np.ones(len(data)), data.T]))
    assert_allclose(fit.predict_proba(data), np.c_[1 - expected, expected], rtol=1e-11)
    assert_array_equal(fit.predict(data), expected > 0.5, strict=True)
    assert fit.predict_proba(data[:0]).shape == (0, 2)
    assert fit.predict(data[:0]).shape == (0,)


def test_no_row_is_dropped_and_there_is_one_warning(fit):
    new = BIRTHS[:3].assign(age=[20, np.nan, 30], race=["white", "white", "martian"])
    with pytest.warns(lk.FindingWarning, match="missing age.*'martian'") as caught:
        labels = fit.predict(new)
    assert len(caught) == 1
    assert_array_equal(np.isnan(labels), [False, True, False])


def test_a_threshold_makes_a_copy(fit):
    cautious = fit.with_threshold(costs=(1, 4))
    assert (cautious.threshold, fit.threshold) == (0.2, None)
    assert_array_equal(cautious.predict(BIRTHS), fit.predict_proba(BIRTHS)[:, 1] > 0.2)
    assert cautious.evaluate().confusion[:, 1].sum() == cautious.predict(BIRTHS).sum()


def test_tables_of_rows_keep_the_frames_index(fit):
    rows = BIRTHS[10:20]
    assert fit.predict_interval(rows).index.equals(rows.index)
    assert fit.reasons(rows).index.equals(rows.index)


def test_a_pickle_holds_the_model_and_no_rows():
    small, large = (lk.fit("low ~ age + race", pd.concat([BIRTHS] * copies)) for copies in (1, 50))
    large.predict_one(BIRTHS.iloc[0].to_dict())
    assert len(pickle.dumps(large)) < 1.1 * len(pickle.dumps(small))
    model = pickle.loads(pickle.dumps(large))
    assert_array_equal(model.predict_proba(BIRTHS), large.predict_proba(BIRTHS))
    for name in ("tests", "margins", "validate", "influence", "evaluate", "proportional_odds_test"):
        with pytest.raises(lk.DataError, match="training rows"):
            getattr(model, name)()


@pytest.mark.skipif(pd.__version__ < "3", reason="needs pandas to copy on write")
def test_editing_the_frame_afterwards_leaves_the_fit_alone():
    data = BIRTHS.astype({"age": float})
    fit = lk.fit("low ~ age", data)
    before = fit.margins()
    data.loc[:100, "age"] = 0.0
    assert fit.margins().equals(before)


def test_data_in_place_of_a_name_is_refused(fit):
    for method in (fit.save, fit.report, fit.to_onnx, fit.to_sql):
        with pytest.raises(lk.DataError, match="not a DataFrame"):
            method(BIRTHS)
    with pytest.raises(lk.DataError, match="one mapping"):
        fit.predict_one(np.ones(3))


def test_counts_of_successes_need_their_trials():
    data = pd.DataFrame({"x": [1, 2, 3], "won": [10, 25, 30], "played": 50})
    with pytest.raises(lk.DataError, match="no column 'played'"):
        lk.fit("won ~ x", data, trials="played").evaluate(data[["x", "won"]])


def test_clustered_rows_get_no_interval_that_assumes_independence():
    plain, clustered = (lk.fit("low ~ lwt", BIRTHS, cluster=name).evaluate() for name in (None, "age"))
    assert np.isfinite(plain.metrics["auc_lower"])
    assert np.isnan(clustered.metrics.get("auc_lower", np.nan))
    assert clustered.size == "n = 189"


def test_a_fit_does_not_write_over_its_data(tmp_path):
    path = shutil.copy(data_path("birthwt.csv"), tmp_path)
    fit = lk.fit("low ~ age", path)
    for write in (fit.save, fit.report, fit.to_onnx):
        with pytest.raises(lk.DataError, match="is an input"):
            write(path)


def test_the_summary_shows_rs_figures(fit):
    case, text = reference("birthwt"), str(fit)
    for i, term in enumerate(case["terms"]):
        line = next(line for line in text.splitlines() if line.startswith(f"{term} "))
        ratios = np.exp([case["coef"][i], case["wald_ci"]["lower"][i], case["wald_ci"]["upper"][i]])
        expected = [*(case[key][i] for key in ("coef", "se", "z", "p")), *ratios]
        assert_allclose(list(map(float, line.split()[1:])), expected, atol=0.005)
    for fact in ("low = 1", "189 used, 59 events", "race = black", f"AIC {case['aic']:.2f}", "Only 59"):
        assert fact in text


def test_a_penalised_summary_has_no_tests():
    text = str(lk.fit("low", BIRTHS, penalty=0.05, l1_ratio=1))
    headings = {word for line in text.splitlines() if line.startswith("term") for word in line.split()}
    assert headings == {"term", "estimate", "odds", "ratio"}
    assert "lasso" in text


def test_names_stay_text_and_columns_stay_aligned():
    names = {"age": "<script>alert(1)</script>", "lwt": "体重", "smoke": "\x1b[2Jsmoke"}
    fit = lk.fit("low", BIRTHS[["low", *names]].rename(columns=names))
    assert "<script>" not in fit._repr_html_()
    assert "<td" in fit._repr_html_()
    assert "\x1b" not in str(fit)
    table = str(fit).split("\n\n")[1].splitlines()[1:]
    assert len(table) == 5
    assert len(set(map(cell_len, table))) == 1
