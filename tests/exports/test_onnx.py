"""Exported graphs, run in onnxruntime, against Python's probabilities."""

import importlib
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from export_cases import VARIANTS, bulk, case, in_onnx, labels, random_model, training_rows

from logitkit import DataError, LogisticRegression
from logitkit.exports.onnx import to_onnx


@pytest.mark.parametrize("variant", VARIANTS)
def test_probabilities_and_labels_match(variant, tmp_path):
    model, rows, expected = case(variant)
    label, probabilities = in_onnx(model, rows, tmp_path / "model.onnx")
    np.testing.assert_allclose(probabilities, expected, rtol=0, atol=1e-12)
    missing = {str: "", int: -1, float: np.nan}[type(model.classes[0])]
    np.testing.assert_array_equal(label, labels(model, expected, missing))


@pytest.mark.parametrize("n_levels", [2, 3, 64, 1500])
def test_any_number_of_levels(n_levels, tmp_path):
    numbers = np.arange(-3, n_levels + 3)
    frame = pd.DataFrame({"y": numbers % 2, "label": [f"Level {n}" for n in numbers], "Add3": numbers / 2})
    training = pd.concat([frame[3:-3], frame[3:-3].assign(y=lambda rows: 1 - rows.y)])
    model = random_model(
        "y ~ label + C(Add3) + constant0", training.assign(constant0=np.arange(2 * n_levels)), penalized=True
    )
    frame["constant0"] = 0.0
    np.testing.assert_allclose(in_onnx(model, frame, tmp_path / "m.onnx")[1], bulk(model, frame), atol=1e-12)


def test_levels_of_a_float32_column(tmp_path):
    frame = training_rows()[["y"]].assign(dose=np.resize(np.float32([0.1, 0.25, 0.7, 3]), 400))
    model = random_model("y ~ C(dose)", frame)
    assert len(np.unique(bulk(model, frame)[:, 1])) == 4
    np.testing.assert_allclose(in_onnx(model, frame, tmp_path / "m.onnx")[1], bulk(model, frame), atol=1e-12)


@pytest.mark.parametrize("right", [True, False])
def test_levels_that_are_intervals_take_raw_numbers(tmp_path, right):
    frame = training_rows()[["y", "count"]]
    model = random_model("y", frame.assign(count=pd.cut(frame["count"], [0, 3, 5, 9], right=right)))
    rows = pd.DataFrame({"count": [-1, 0, 1e-300, 3, 3.5, 5, 9, 10, np.nan]})
    np.testing.assert_allclose(in_onnx(model, rows, tmp_path / "m.onnx")[1], bulk(model, rows), atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_model_of_a_matrix_has_one_input(tmp_path, n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 5))
    estimator = LogisticRegression().fit(X, rng.integers(n_classes, size=60))
    estimator.model_.to_onnx(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert [(each.name, each.shape) for each in session.get_inputs()] == [("X", ["n", 5])]
    label, probabilities = session.run(None, {"X": np.vstack([X, [0, np.nan, 0, 0, 0]])})
    np.testing.assert_allclose(probabilities[:-1], estimator.predict_proba(X), atol=1e-12)
    assert label.tolist() == [*estimator.predict(X), -1]


@pytest.mark.parametrize("cells", [[" a b", "c  ", "  d ", "a b", "a", " "], ["", " "]])
def test_outer_spaces_are_trimmed(cells, tmp_path):
    model = random_model("y", training_rows()[["y"]].assign(g=np.resize(["a b", "c", "d"], 400)))
    rows = pd.DataFrame({"g": cells})
    np.testing.assert_allclose(in_onnx(model, rows, tmp_path / "m.onnx")[1], bulk(model, rows), atol=1e-12)


def test_an_empty_batch(tmp_path):
    model, rows, _ = case("multinomial")
    assert [output.shape for output in in_onnx(model, rows[:0], tmp_path / "model.onnx")] == [(0,), (0, 4)]


def test_a_model_without_inputs_is_refused(tmp_path):
    with pytest.raises(DataError, match="needs an input"):
        to_onnx(random_model("y ~ 1", training_rows()), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "logitkit.exports.onnx")
    with pytest.raises(DataError, match="pip install onnx"):
        importlib.import_module("logitkit.exports.onnx")
