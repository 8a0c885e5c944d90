"""A banded model's card, points, tables and drift, against the same things worked out from the rows."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from export_cases import VARIANTS, case
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

import logitkit as lk

FORMULA = "bad ~ bins(age, special=[-1]) + woe(income, monotonic=True) + woe(purpose) + home"
pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


def loans(n=3000, seed=0, shift=0.0):
    rng = np.random.default_rng(seed)
    age, income = rng.integers(18, 80, n).astype(float), rng.lognormal(10 + shift, 0.6, n).round()
    purpose = rng.choice(list("abcdefghijklmn"), n)
    home = rng.choice(["own", "rent"], n, p=[0.5 - shift / 2, 0.5 + shift / 2])
    log_odds = 8 - 0.03 * age - 0.8 * np.log(income) + 0.8 * (purpose > "h") + 0.4 * (home == "rent")
    frame = pd.DataFrame({"age": age, "income": income, "purpose": purpose, "home": home})
    frame["bad"] = (rng.logistic(size=n) < log_odds).astype(int)
    frame.loc[rng.random(n) < 0.06, "income"] = np.nan
    frame.loc[rng.random(n) < 0.06, "age"] = -1
    return frame


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("card") / "model.json"
    lk.fit(FORMULA, loans()).save(path)
    return lk.load(path)


@pytest.fixture(scope="module")
def new():
    frame = loans(300, seed=1, shift=0.4)
    frame.loc[0, "age"], frame.loc[1, "purpose"], frame.loc[2, "purpose"] = np.nan, "z", None
    frame.loc[3, "home"], frame.loc[4, "home"] = "boat", None
    return frame


def holds(when, row, card):
    """A line's condition, as a clerk would read it."""
    name, _, wanted = when.partition(" is ")
    value = row[name]
    if pd.isna(value):
        return "missing" in wanted.split(" or ")
    if edges := re.fullmatch(r"in .(.*), (.*)\)", wanted):
        return value != -1 and float(edges[1]) <= value < float(edges[2])
    listed = [
        x for other in card.when if other.startswith(name) for x in other.partition(" is ")[2].split(" or ")
    ]
    return (
        f"{value:g}" if not isinstance(value, str) else value if value in listed else "(unseen)"
    ) in wanted.split(" or ")


@pytest.mark.parametrize("whole", [True, False])
def test_points_are_the_sum_of_the_cards_lines(model, new, whole):
    card, rows = model.scorecard(round=whole), new.drop(index=4)[:80]
    by_hand = [
        card.points[[not when or holds(when, row, card) for when in card.when]].sum()
        for row in rows.to_dict("records")
    ]
    assert_allclose(model.points(rows, round=whole), by_hand, rtol=0, atol=0 if whole else 1e-9)
    assert (card.points.dtype.kind == "i") == whole


def test_whole_points_are_near_the_score_of_the_probability(model, new):
    p = model.predict_proba(new)[:, 1]
    exact = 500 + 40 * np.log2((1 - p) / p / 10)
    scaled = model.with_scale(500, 10, 40)
    assert_allclose(scaled.points(new, round=False), exact)
    assert_allclose(scaled.points(new), exact, rtol=0, atol=5 * 0.5)
    assert_frame_equal(scaled.scorecard(), model.scorecard(500, 10, 40))
    assert np.isnan(scaled.points(new)).sum() == 1


def assert_sql_equals_python(database, model, rows, points=True):
    result = database.run(model, rows, points=points, reasons=5)
    reasons = model.reasons(rows, top=5).reset_index(drop=True)
    assert reasons.reason_2.notna().any()
    assert result[reasons.columns].fillna("").values.tolist() == reasons.fillna("").values.tolist()
    if points:
        assert {type(total) for total in result.points} <= {int, type(None)}
        assert_array_equal(result.points.astype(float), model.points(rows))


def test_points_and_reasons_in_sql(database, model, new):
    assert_sql_equals_python(database, model, new)


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name.startswith(("binary", "ordinal"))])
def test_points_and_reasons_in_sql_for_every_sort_of_term(database, variant):
    model, rows, _ = case(variant)
    rows = rows[~(rows.exposure.abs() > 1e9) & (rows["size"] != 1e-30)]
    assert_sql_equals_python(database, model, rows, points=model.kind == "binary")


def test_a_reason_is_a_bands_points_below_the_average(model, new):
    training, rows = loans(), new[5:25]
    found = model.reasons(rows, top=4, effects=True)
    for index, row in rows.iterrows():
        own = model.points(rows.loc[[index]], round=False)[0]
        lost = pd.Series(
            {
                name: model.points(training.assign(**row.drop(name)), round=False).mean() - own
                for name in ("age", "income", "purpose", "home")
            }
        )
        lost = lost[lost > 0].sort_values(ascending=False)
        assert found.filter(like="reason").loc[index].dropna().tolist() == list(lost.index)
        assert_allclose(found.filter(like="effect").loc[index].dropna() * 20 / np.log(2), lost)


def test_the_table_of_bands():
    frame = loans()
    table = lk.fit("bad ~ woe(income, edges=[15000, 30000]) + bins(home)", frame).bins()
    assert list(table) == ["variable", "band", "n", "events", "rate", "woe", "iv"]
    income = table[table.variable == "income"]
    bands = frame.bad.groupby(
        pd.cut(frame.income, [0, 15000, 30000, np.inf], right=False), dropna=False, observed=True
    )
    n, events = bands.size().to_numpy(), bands.sum().to_numpy()
    good, bad = (n - events) / (n - events).sum(), events / events.sum()
    assert income.band.tolist() == ["(-inf, 15000)", "[15000, 30000)", "[30000, inf)", "missing"]
    woe = np.log(good / bad)
    assert_allclose(income.iloc[:, 2:].T, [n, events, events / n, woe, (good - bad) * woe])


def test_a_column_that_is_banded_twice_is_in_the_table_twice():
    table = lk.fit("bad ~ bins(age, edges=[30]) + woe(age, edges=[50])", loans(500)).bins()
    assert table.variable.tolist() == ["bins(age)"] * 2 + ["woe(age)"] * 2


def test_a_dask_frame_is_scored_and_watched_by_partition(model, new):
    lazy = pytest.importorskip("dask.dataframe").from_pandas(new, 3)
    assert_array_equal(model.points(lazy).compute(), model.points(new))
    assert_frame_equal(model.stability(lazy), model.stability(new))


def score_edges(table):
    return [float(band[1:].split(",")[0]) for band in table.band] + [np.inf]


@pytest.mark.parametrize("stored", [True, False])
def test_the_event_rate_by_score_band(model, new, stored):
    rows, table = (loans(), model.score_bands()) if stored else (new, model.score_bands(new))
    bands = rows.bad.groupby(pd.cut(model.points(rows), score_edges(table), right=False), observed=True)
    assert_allclose(table[["n", "events", "rate"]].T, [bands.size(), bands.sum(), bands.mean()])
    assert len(table) == 10
    assert_allclose(table.n / table.n.sum(), 0.1, atol=0.04)


def psi(before, now):
    before, now = (pd.Series(each).value_counts(normalize=True, dropna=False) for each in (before, now))
    return ((now - before) * np.log(now / before)).sum()


def test_stability_from_the_saved_model_alone(tmp_path):
    training, rows = loans(), loans(2000, seed=1, shift=0.4)
    lk.fit("bad ~ woe(income, edges=[15000, 30000]) + home + age", training).save(tmp_path / "m.json")
    model = lk.load(tmp_path / "m.json")
    tenths = model.baseline.variables["age"].edges
    assert_allclose(tenths, training.age.quantile(np.arange(1, 10) / 10), atol=1)

    def cells(frame):
        return {
            "income": np.digitize(frame.income.fillna(-1), [0, 15000, 30000]),
            "home": frame.home,
            "age": np.digitize(frame.age, tenths),
            "score": np.digitize(model.points(frame), score_edges(model.score_bands())),
        }

    expected = {name: psi(cells(training)[name], cells(rows)[name]) for name in cells(rows)}
    assert dict(model.stability(rows.drop(columns="bad")).values) == pytest.approx(expected)
    assert expected["income"] > 0.25 > 0.1 > expected["age"]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (FORMULA, {}),
        (FORMULA, {"class_weight": "balanced", "penalty": 0.01}),
        ("bad ~ age + log(income) + home", {}),
        ("bad ~ age + income + bins(I(income / age))", {"missing": "impute"}),
        ("I(income < 20000) ~ bins(age) + home", {}),
    ],
)
def test_the_training_rows_have_not_drifted(formula, options, tmp_path):
    fit = lk.fit(formula, loans(), **options)
    fit.save(tmp_path / "m.json")
    rows = loans().dropna() if formula.startswith("I(") else loans()
    for model in (fit, lk.load(tmp_path / "m.json")):
        assert_allclose(model.stability(rows).psi, 0, atol=1e-12)


def test_weights_and_streams_count_as_the_rows_that_they_stand_for(tmp_path, new):
    frame = loans(1500).assign(copies=np.resize([1, 3, 2], 1500))
    repeated = frame.loc[frame.index.repeat(frame.copies)].drop(columns="copies")
    repeated.to_csv(tmp_path / "rows.csv", index=False)
    formula = "bad ~ bins(age, edges=[30, 50]) + woe(income, edges=[20000]) + home"
    plain, weighted = lk.fit(formula, repeated), lk.fit(formula, frame, weights="copies")
    for other in (
        pickle.loads(pickle.dumps(weighted)),
        lk.fit(formula, tmp_path / "rows.csv", memory_limit=1000),
    ):
        assert_frame_equal(other.score_bands(), plain.score_bands())
        assert_frame_equal(other.stability(new), plain.stability(new))
    assert_frame_equal(weighted.stability(frame[:500]), plain.stability(repeated[repeated.index < 500]))


def test_a_band_that_empties_or_is_new_gives_a_large_finite_index(model):
    indexes = dict(model.stability(loans().assign(income=1e6, home="boat")).values)
    assert all(3 < indexes[name] < 30 for name in ("income", "home"))
    assert indexes["age"] == pytest.approx(0)


def test_a_new_scale_is_saved_and_leaves_the_drift_alone(model, new, tmp_path):
    model.with_scale(pdo=40).save(tmp_path / "m.json")
    scaled = lk.load(tmp_path / "m.json")
    assert_array_equal(scaled.points(new), model.with_scale(600, 50, 40).points(new))
    assert_frame_equal(scaled.stability(new), model.stability(new))
    fit = lk.fit(FORMULA, loans()).with_scale(pdo=40)
    assert_frame_equal(fit.score_bands(), scaled.score_bands(loans()))
    with pytest.raises(lk.DataError, match="another scale"):
        scaled.score_bands()


def test_refusals(model, new):
    frame = loans(300)
    estimator = lk.LogisticRegression().fit(frame[["age"]], frame.bad).model_
    for call, message in [
        (estimator.bins, "no bands"),
        (lambda: estimator.stability(new), "lk.fit"),
        (lambda: lk.fit("purpose ~ age", frame).stability(new), "needs a binary model"),
        (lambda: lk.fit("purpose ~ age", frame).to_sql(reasons=2), "Fit a binary model"),
        (lambda: model.stability(new.assign(home=None)), "None of these rows"),
        (lambda: model.to_sql(points=600), "with_scale"),
        (lambda: model.to_sql(keep=["points"], points=True), "keep other columns"),
    ]:
        with pytest.raises(lk.DataError, match=message):
            call()


def test_the_command_exports_one_scale_everywhere(model, tmp_path):
    model.save(tmp_path / "m.json")

    def export(flags):
        command = [sys.executable, "-m", "logitkit", "export", tmp_path / "m.json", *flags.split()]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    assert export("--to sql --points --reasons 2").strip() == model.to_sql(points=True, reasons=2)
    assert export("--to sql --points 500 --pdo 40").strip() == model.with_scale(500, pdo=40).to_sql(
        points=True
    )
    export(f"--to scorecard --round --pdo 40 -o {tmp_path / 'card.csv'}")
    assert pd.read_csv(tmp_path / "card.csv").points.equals(model.scorecard(pdo=40, round=True).points)
