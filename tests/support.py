"""Where the tests find data and R's results."""

import json
from pathlib import Path

import numpy as np
import pytest

from logitkit.evaluation.tally import Predictions

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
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
