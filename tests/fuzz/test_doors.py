"""Seeded problems with planted faults: every door, and every place of the rows, must give one answer.

`LOGITKIT_FUZZ=500 pytest tests/fuzz` tries that many seeds.
"""

import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SEEDS = range(int(os.environ.get("LOGITKIT_FUZZ", 12)))


def problem(seed):
    """Rows in wild units, their kind and penalty, and the findings that were planted."""
    rng = np.random.default_rng(seed)
    kind, n = ("binary", "multinomial", "ordinal")[seed % 3], 60_000 if seed % 4 == 3 else 900
    Z = rng.normal(size=(n, 4))
    y = np.digitize(
        Z @ rng.normal(size=4) / 2 + rng.logistic(size=n), [0] if kind == "binary" else [-0.7, 0.7]
    )
    data = pd.DataFrame(
        (Z + rng.choice([0, 30, 1e4], 4)) * 10.0 ** rng.integers(-4, 6, 4), columns=list("abcd")
    )
    data["g"] = pd.Categorical(rng.choice(["u", "v", "w"], n))
    faults = dict(zip(["constant", "collinear", "separation"], rng.random(3) < 0.4, strict=True))
    if faults["constant"]:
        data["same"] = 7.5
    if faults["collinear"]:
        data["total"] = data.a / data.a.std() - 3 * data.c / data.c.std()
    if faults["separation"]:
        data["flag"] = ((y == 0) & (rng.random(n) < 20 / n)) * 1.0
    penalty = 0.0 if rng.random() < 0.7 else 10.0 ** rng.uniform(-4, -1)
    planted = set() if penalty else {code for code, there in faults.items() if there}
    return data.assign(y=y, w=rng.integers(1, 4, n)), kind, penalty, planted


def diagnosis(model):
    return {
        (f.code, *f.columns)
        for f in model.findings
        if f.code in ("constant", "collinear", "separation", "not_converged")
    }


@pytest.mark.parametrize("seed", SEEDS)
def test_doors_and_places_agree(seed, tmp_path):
    data, kind, penalty, planted = problem(seed)
    columns = list(data.columns[:-2])
    formula, options = f"y ~ {' + '.join(columns)}", {"kind": kind, "weights": "w"}
    options |= {"penalty": penalty, "standardize": False} if penalty else {}
    fit = lk.fit(formula, data, **options)
    assert {code for code, *_ in diagnosis(fit)} == planted

    data.to_parquet(tmp_path / "a.parquet", row_group_size=len(data) // 3)
    lazy = dd.from_pandas(data, 3)
    for other in (
        lk.fit(formula, tmp_path / "a.parquet", memory_limit=1, **options),
        lk.fit(formula, lazy, **options),
    ):
        assert diagnosis(other) == diagnosis(fit)
        assert_allclose(other.predict_proba(data), fit.predict_proba(data), atol=1e-3 if penalty else 1e-7)
        if not penalty:
            assert_allclose(
                other.coefficients()[["estimate", "se"]], fit.coefficients()[["estimate", "se"]], rtol=1e-5
            )

    door = lk.OrdinalRegression if kind == "ordinal" else lk.LogisticRegression
    usual = data.flag == 0 if "separation" in planted else slice(None)  # an estimator only reports separation
    for rows in (data, lazy):
        estimator = door(C=1 / (penalty * data.w.sum()) if penalty else np.inf, tol=1e-12)
        estimator.fit(rows[columns], rows.y, sample_weight=rows.w)
        assert diagnosis(estimator.model_) == diagnosis(fit)
        assert_allclose(
            estimator.predict_proba(data[columns])[usual], fit.predict_proba(data)[usual], atol=1e-3
        )
