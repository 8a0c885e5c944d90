"""SQL reads a column as training read it, whatever its type and the database's settings."""

import numpy as np
import pandas as pd
import pytest
from export_cases import bulk, random_model, training_rows

AMOUNTS = np.resize([1234.5, -5.25, 12.0, 0.5, 1234567.0, 1.234, 999.0], 60)
DAYS = pd.Series(pd.date_range("2023-12-25", periods=60, freq="5D"))
OUTCOMES = np.resize([0, 1], 60)


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "spell",
    [
        lambda x: f"{x:,}",
        lambda x: german(f"{x}"),
        lambda x: german(f"{x:,}") + "\xa0€",
        lambda x: f"{'-' if x < 0 else ''}${abs(x):,}",
        lambda x: f"{x}%",
        lambda x: f" {x} months",
        lambda x: f"{x:,}".replace(",", "'"),
    ],
)
def test_marks_and_units_apply_to_text_and_not_to_numbers(database, spell):
    texts, numbers = pd.DataFrame({"x": map(spell, AMOUNTS)}), pd.DataFrame({"x": AMOUNTS})
    model = random_model("y ~ log(abs(x)):I(x > 0)", texts.assign(y=OUTCOMES))
    database.check(model, texts[:7], like=numbers[:7])
    database.check(model, numbers[:7])


def test_text_in_another_notation_is_missing_and_never_another_number(database):
    model = random_model("y ~ x", pd.DataFrame({"x": [german(f"{x:,}") for x in AMOUNTS], "y": OUTCOMES}))
    rows = pd.DataFrame(
        {"x": ["1.5", "1.25", "0.125", "1234.567", "1.2345", "1,234.5", "NA", "", None, "1.500"]}
    )
    database.check(model, rows, like=pd.DataFrame({"x": [np.nan] * 9 + [1500]}))


def test_levels_with_a_decimal_comma(database):
    texts = pd.DataFrame({"dose": np.resize(["0,5", "1,25", "2"], 60), "y": OUTCOMES})
    model = random_model("y ~ C(dose)", texts)
    database.check(model, pd.DataFrame({"dose": ["0,5", "1,25", "2", "0,50", "2,0", "7"]}))
    database.check(model, pd.DataFrame({"dose": [0.5, 1.25, 2, 7]}))


@pytest.mark.parametrize(
    "pattern", ["%m/%d/%Y", "%d/%m/%Y", "%d.%m.%y", "%d-%b-%Y", "%B %d, %Y", "%Y/%m/%d", "%m/%d/%Y %I:%M %p"]
)
def test_text_dates_follow_the_order_of_training(database, pattern):
    times = DAYS + pd.to_timedelta(np.arange(60) * ("%I" in pattern), "h")
    texts = pd.DataFrame({"day": times.dt.strftime(pattern)})
    model = random_model("y ~ day", texts.assign(y=OUTCOMES))
    typed = pd.DataFrame({"day": times})
    database.check(model, texts, like=typed)
    if pattern[:2] != "%Y":
        database.check(model, texts.replace(r"\b0(?=\d[/.:-])", "", regex=True), like=typed)
    database.check(model, typed)
    database.check(model, typed.astype(str), like=typed)


def test_every_type_of_text_counts_as_text(database):
    texts = pd.DataFrame({"day": DAYS.dt.strftime("%m/%d/%Y")})
    model, kinds = random_model("y ~ day", texts.assign(y=OUTCOMES)), ["VARCHAR(20)", "CHAR(20)"]
    if database.dialect == "postgres":
        database.connection.execute("CREATE DOMAIN pg_temp.words AS TEXT")
        kinds.append("pg_temp.words")
    for kind in kinds:
        database.check(model, texts, types={"day": kind})


def test_without_a_stored_order_a_date_that_reads_two_ways_is_missing(database):
    model = random_model("y ~ day", pd.DataFrame({"day": DAYS, "y": OUTCOMES}))
    rows = pd.DataFrame({"day": ["13/02/2024", "02/13/2024", "3/3/2024", "02/03/2024", "NA", "", None]})
    like = pd.to_datetime(["2024-02-13", "2024-02-13", "2024-03-03", *[None] * 4])
    database.check(model, rows, like=pd.DataFrame({"day": like}))
    database.check(model, pd.DataFrame({"day": DAYS.astype(str)}), types={"day": "DATE"})


@pytest.mark.parametrize("right", [True, False])
@pytest.mark.parametrize("missing", ["drop", "impute"])
def test_levels_that_are_intervals_take_raw_numbers_or_their_own_names(database, right, missing):
    frame = training_rows()[["y", "x"]]
    cut = frame.assign(x=pd.cut(frame.x, [-2, -0.3, 0, 0.1, 9], right=right))
    model = random_model("y", cut, missing=missing)
    numbers = pd.DataFrame({"x": [-3, -2, -0.3, -0.2, 0, 1e-20, 0.1, 0.30000000000000004, 9, 10, np.nan]})
    database.check(model, numbers)
    database.check(model, numbers.astype(str).fillna("NA"), like=numbers)
    database.check(model, cut[["x"]].dropna().astype(str)[:20])


def test_levels_stay_apart_under_a_collation_that_ignores_case(database):
    if database.dialect == "postgres":
        database.connection.execute(
            "CREATE COLLATION pg_temp.nocase"
            " (provider = icu, locale = 'und-u-ks-level2', deterministic = false)"
        )
    if database.dialect == "duckdb":
        database.connection.execute("SET default_collation = 'nocase'")
    frame = pd.DataFrame({"gene": np.resize(["AA", "Aa", "aa", "Bb", "7"], 60), "y": OUTCOMES})
    model, rows = (
        random_model("y", frame, categorical=["gene"]),
        pd.DataFrame({"gene": ["aa", "Aa", "AA", "aA", "bB", "7.0"]}),
    )
    assert len(np.unique(bulk(model, rows)[:, 1])) == 6
    name = "pg_temp.nocase" if database.dialect == "postgres" else "NOCASE"
    database.check(model, rows, types={"gene": f"TEXT COLLATE {name}"})


def test_the_files_spellings_of_a_missing_level(database, tmp_path):
    pd.DataFrame({"job": np.resize(["a", "b", "c", "?", "NA"], 60), "y": OUTCOMES}).to_csv(
        tmp_path / "a.csv", index=False
    )
    model = random_model("y ~ job", tmp_path / "a.csv", missing="impute")
    rows = pd.DataFrame({"job": ["a", "?", "NA", "NULL", None, "z"]})
    database.check(model, rows, like=pd.DataFrame({"job": ["a", None, None, None, None, "z"]}))


def test_levels_of_a_float32_column(database):
    frame = pd.DataFrame({"dose": np.resize(np.float32([0.1, 0.25, 0.7]), 60), "y": OUTCOMES})
    for kind in ("REAL", "DOUBLE PRECISION"):
        database.check(random_model("y ~ C(dose)", frame), frame[:3], types={"dose": kind})
