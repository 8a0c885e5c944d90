"""Exported graphs, run in onnxruntime, against Python's probabilities."""

import importlib
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from export_cases import VARIANTS, bulk, case, labels, random_model, training_rows

from logitkit import DataError
from logitkit.exports.onnx import to_onnx


def run(model, frame, path):
    to_onnx(model, path)
    graph = onnx.load(path)
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} == {""}
    session = onnxruntime.InferenceSession(path)
    feed = {}
    for wanted in session.get_inputs():
        column = frame[wanted.name]
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)) / pd.Timedelta(days=1)
        is_text = wanted.type == "tensor(string)"
        feed[wanted.name] = column.fillna("").to_numpy(object) if is_text else column.astype(float).to_numpy()
    return session.run(None, feed)


@pytest.mark.parametrize("variant", VARIANTS)
def test_probabilities_and_labels_match(variant, tmp_path):
    model, rows, expected = case(variant)
    label, probabilities = run(model, rows, tmp_path / "model.onnx")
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
    np.testing.assert_allclose(run(model, frame, tmp_path / "m.onnx")[1], bulk(model, frame), atol=1e-12)


def test_an_empty_batch(tmp_path):
    model, rows, _ = case("multinomial")
    assert [output.shape for output in run(model, rows[:0], tmp_path / "model.onnx")] == [(0,), (0, 4)]


def test_a_model_without_inputs_is_refused(tmp_path):
    with pytest.raises(DataError, match="needs an input"):
        to_onnx(random_model("y ~ 1", training_rows()), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "logitkit.exports.onnx")
    with pytest.raises(DataError, match="pip install onnx"):
        importlib.import_module("logitkit.exports.onnx")
