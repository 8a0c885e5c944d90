from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def rows(rng):
    frame = pd.DataFrame({"x": rng.normal(size=300).round(3), "z": rng.normal(9, 2, 300).round(1)})
    return frame.assign(y=(rng.random(300) < expit(frame.x + 0.4 * (frame.z - 9))) * 1)


@pytest.fixture
def write():
    def write(text, name="a.csv"):
        Path(name).write_text(text if isinstance(text, str) else text.to_csv(index=False), encoding="utf-8")
        return name

    return write


@pytest.fixture
def assert_fits():
    """The coefficients are statsmodels' for these outcomes and columns."""

    def check(fit, y, *columns):
        design = sm.add_constant(np.column_stack(columns).astype(float))
        expected = sm.Logit(np.asarray(y, float), design).fit(disp=0).params
        np.testing.assert_allclose(fit.coefficients().estimate, expected, rtol=1e-5, atol=1e-9)

    return check
