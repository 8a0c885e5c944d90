"""Where the tests find data and R's results."""

import json
from pathlib import Path

import numpy as np
import pytest

from logitkit.evaluation.tally import Predictions

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
STUDIES = ROOT / "tests" / "studies"
FOLDERS = (DATA, ROOT / "examples" / "data", ROOT.parent / "shared" / "reference")


def data_path(name):
    for folder in FOLDERS:
        if (folder / name).exists():
            return folder / name
    assert name.startswith("diabetes"), f"no test data called {name}"
    return pytest.skip(f"{name} states no licence, so it is read from ../shared/reference, which is absent")


def reference(name):
    """R's results for one case; `data_path(case["data"])` is its CSV."""
    return json.loads(data_path(f"{name}.json").read_text(encoding="utf-8"))


def predicting(p):
    """What a tally asks of a model, from the event's probabilities."""
    return lambda rows: Predictions(np.stack([1 - p[rows], p[rows]]), p[rows] > 0.5)


def study(name):
    """One call of `lk.fit` with R's results, and the path of its data."""
    case = json.loads((STUDIES / f"{name}.json").read_text(encoding="utf-8"))
    return case | {"data": STUDIES / case["data"]}


def assert_agrees_with_r(model, checks):
    for check in checks:
        member = getattr(model, check["call"])
        result = member(*check["args"], **check["options"]) if callable(member) else member
        if "term" in check:
            result = result[result["term"] == check["term"]]
        for column, expected in check["expect"].items():
            got = np.atleast_1d(np.asarray(result[column], float))
            reach = check["rtol"] * np.abs(expected).max()
            np.testing.assert_allclose(
                np.sort(got), np.sort(expected), 0, reach, err_msg=f"{check['call']} {column}"
            )
