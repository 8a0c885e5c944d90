"""Models with random effects, partial proportional odds or matched sets: every route follows, or refuses."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from export_cases import bulk, in_onnx
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.exports.serving import row_scorer

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")
MODELS = {
    "slopes": ("y ~ x + kind + (1 + x | school)", {}),
    "nested": ("y ~ x + year + (1 | school/year) + (0 + kind | town)", {}),
    "ordinal": ("grade ~ x + (1 | school)", {"kind": "ordinal"}),
    "partial": ("grade ~ x + kind", {"kind": "ordinal", "nonparallel": ["x"]}),
}


def pupils(n=600):
    rng = np.random.default_rng(0)
    school, town, year = rng.integers(12, size=n), rng.integers(8, size=n), rng.integers(2020, 2023, n)
    x, kind = rng.normal(size=n), rng.integers(2, size=n)
    u = rng.normal(size=(5, 12))
    score = x + u[0, school] + u[1, school] * x / 2 + u[2, town] * kind + u[3, (school + year) % 12]
    score += rng.logistic(size=n)
    frame = pd.DataFrame({"x": x, "kind": np.array(["a", "b"])[kind], "town": town, "year": year})
    frame = frame.assign(school=[f"s{i}" for i in school], y=(score > 0).astype(int))
    frame["grade"] = np.digitize(score, [-2, 0, 2])
    return frame[(school != 3) | (year != 2020)].reset_index(drop=True)


@cache
def case(name):
    formula, options = MODELS[name]
    rows = pupils()[:40].astype({"year": float, "town": float})
    changes = [
        ("school", "new"),
        ("school", None),
        ("town", 99),
        ("year", 1999),
        ("kind", "c"),
        ("x", np.nan),
    ]
    for row, (column, value) in enumerate([*changes, ("x", 500), ("x", -500)]):
        rows.loc[row, column] = value
    rows.loc[8, ["school", "year"]] = "s3", 2020  # each is known, but not together
    return lk.fit(formula, pupils(), **options), rows


@pytest.mark.parametrize("name", MODELS)
def test_sql(database, name):
    database.check(*case(name))


@pytest.mark.parametrize("name", MODELS)
def test_onnx_one_row_and_the_file(name, tmp_path):
    fit, rows = case(name)
    fit.save(tmp_path / "m.json")
    model, expected = lk.load(tmp_path / "m.json"), fit.predict_proba(rows)
    assert_allclose(bulk(model, rows), expected, rtol=0, atol=0)
    assert_allclose(in_onnx(model, rows, tmp_path / "m.onnx")[1], expected, atol=1e-12)
    records = rows.to_dict("records")
    assert_allclose([[*model.predict_one(row).values()] for row in records], expected, atol=1e-12)
    assert all(map(row_scorer(model), records[9:]))


def test_thresholds_cross_in_the_rows_above():
    model, rows = case("partial")
    assert np.isnan(model.predict_proba(rows[6:8])).any()


@pytest.mark.parametrize("name", ["slopes", "nested"])
def test_a_group_is_a_reason(database, name):
    model, rows = case(name)
    reasons = model.reasons(rows, top=3)
    assert "school" in set(reasons.reason_1)
    assert (
        database.run(model, rows, reasons=3)[reasons.columns].fillna("").values.tolist()
        == reasons.fillna("").values.tolist()
    )


def test_a_groups_rise_is_over_an_unseen_group():
    model, rows = case("slopes")
    rows = rows[9:]
    own, unseen = (model.predict_proba(each) for each in (rows, rows.assign(school="new")))
    rise = np.log(own[:, 1] / own[:, 0] * unseen[:, 0] / unseen[:, 1])
    found = model.reasons(rows, top=3, effects=True)
    of_school = np.where(found.filter(like="reason") == "school", found.filter(like="effect"), 0).sum(axis=1)
    assert_allclose(of_school, np.maximum(rise, 0), atol=1e-9)


def test_what_a_model_cannot_give_is_refused(tmp_path):
    mixed, rows = case("slopes")
    matched = lk.fit("y ~ x", pupils(), matched="school")
    matched.save(tmp_path / "m.json")
    assert_allclose(lk.load(tmp_path / "m.json").predict_proba(pupils()), matched.predict_proba(pupils()))
    for call, message in [
        (mixed.scorecard, "no random effects"),
        (lambda: mixed.to_sql(points=True), "no random effects"),
        (lambda: case("partial")[0].reasons(rows), "proportional odds"),
        (matched.scorecard, "matched sets"),
        (matched.to_sql, "other rows of its set"),
        (lambda: matched.to_onnx(tmp_path / "m.onnx"), "other rows of its set"),
        (lambda: matched.reasons(rows), "other rows of its set"),
    ]:
        with pytest.raises(lk.DataError, match=message):
            call()
