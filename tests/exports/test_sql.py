"""Exported SQL, run for real, against Python's probabilities."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlglot
from export_cases import COLOURS, ODD, VARIANTS, Database, case, random_model, training_rows
from sqlglot import exp

import logitkit as lk
from logitkit import DataError
from logitkit.exports.sql import to_sql
from logitkit.exports.sql.dialects import DIALECTS


def source_of(query):
    return next(table for table in query.find_all(exp.Table) if table.alias == "source")


@pytest.mark.parametrize("variant", VARIANTS)
def test_probabilities_and_labels_match(database, variant):
    model, rows, _ = case(variant)
    database.check(model, rows, table="new rows'; --\"")


def test_text_is_matched_as_python_matches_it(database):
    rng = np.random.default_rng(0)
    levels = {
        "gene": ["AA", "Aa", "aa", "Bb"],
        "grade": [1, 2, 10],
        "code": ["007", "x1", "2.5"],
        "on": [True, False],
    }
    frame = pd.DataFrame({name: rng.choice(values, 80) for name, values in levels.items()})
    model = random_model("y", frame.assign(y=rng.integers(2, size=80)), categorical=list(levels))
    typed = {
        "gene": ["AA", "aA", " aa\t", "BB", "bb\r\n", "", "\xa0Aa", "Bb"],
        "grade": ["1.0", "01", "1e1", "NA", "ten", "2", "2.50", " 2 "],
        "code": ["007", "7", "X1", "2.50", "NA", "7.0", "x", "2.5"],
        "on": ["TRUE", "false", "1", "0", "True", "maybe", "1.0", "n/a"],
    }
    plain = pd.DataFrame({"gene": "AA", "grade": "1", "code": "x1", "on": "True"}, index=range(8))
    database.check(model, pd.concat([plain.assign(**{name: cells}) for name, cells in typed.items()]))


@pytest.mark.parametrize("kind", ["INTEGER", "DECIMAL(9, 2)", "REAL", "TEXT"])
def test_numbers_of_any_type(database, kind):
    model = random_model("y ~ I(count**-1) + count + C(grade)", training_rows())
    rows = pd.DataFrame({"count": [1, 3, 7, 8], "grade": [1, 2, 10, 4]})
    database.check(model, rows, types={"count": kind, "grade": kind})


@pytest.mark.parametrize("kind", ["TIMESTAMPTZ", "TEXT"])
def test_times_count_in_utc(database, kind):
    times = ["2021-03-04 05:06:07+02:00", "2022-01-01 00:00:00.250-08:00", "2020-06-01T12:00:00Z"]
    rows = pd.DataFrame({"day": times + ["2021-05-06"] * (kind == "TEXT")})
    database.check(random_model("y ~ day", training_rows()), rows, types={"day": kind})


def test_nan_and_markers_are_missing(database):
    model = random_model("y ~ x", training_rows(), missing="impute")
    cells = ["", "NA", "1.5"] if database.dialect == "sqlite" else ["NaN", "1.5"]
    database.check(model, pd.DataFrame({"x": cells}), types={"x": "DOUBLE PRECISION"})


@pytest.mark.parametrize(("columns", "classes"), [(1050, 2), (1, 130), (0, 3)])
def test_past_sqlites_limits_on_depth_and_arguments_and_with_no_columns(columns, classes):
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, 99, (6, columns))).add_prefix("x")
    formula = "y ~ ." if columns else "y ~ 1"
    model = random_model(formula, frame.assign(y=[0, 1] * 3), "multinomial", classes=list(range(classes)))
    model.intercepts += np.linspace(0.1, 0.2, classes - 1)
    with closing(sqlite3.connect(":memory:")) as connection:
        Database("sqlite", connection).check(model, frame.assign(other=1.0))


def test_a_table_with_a_dot_in_its_name_is_quoted():
    query = sqlglot.parse_one(to_sql(random_model("y ~ x", training_rows()), 'sales."v1.2"'))
    assert [part.name for part in source_of(query).parts] == ["sales", "v1.2"]


@pytest.mark.parametrize(
    "table", ["project.logs.events_*", "example.com:project.logs.t", '"example.com:project".logs.t_2024*']
)
def test_bigquerys_wildcards_and_domains(table):
    path = table.replace('"', "")
    assert f"FROM `{path}` AS source" in to_sql(random_model("y ~ x", training_rows()), table, "bigquery")


def test_a_step_does_not_hide_the_table(database):
    database.check(random_model("y ~ size", training_rows()), training_rows(5)[["size"]], table="step1")


def test_hundreds_of_classes(database):
    frame = training_rows()[["y", "size", "count"]]
    model = random_model("y ~ size + count", frame, "multinomial", classes=list(range(700)))
    database.check(model, frame[:3])


def test_a_query_past_a_limit_is_refused():
    classes = random_model("y ~ size", training_rows(), "multinomial", classes=list(range(1700)))
    with pytest.raises(DataError, match="1,700 columns, above the limit of 1,664 for postgres"):
        classes.to_sql()
    frame = pd.DataFrame({"y": [0, 1] * 15_000, "shop": [f"shop {n // 2}" for n in range(30_000)]})
    shops = lk.fit("y ~ C(shop)", frame, penalty=1.0)
    with pytest.raises(DataError, match="bytes, above the limit of 1,024,000 for bigquery"):
        shops.to_sql(dialect="bigquery")


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_a_filter_around_a_scorecard_reaches_postgres_indexes(database):
    model, rows, _ = case("binary-bands")
    database.load(rows)
    database.connection.execute("CREATE INDEX ON t (id); SET enable_seqscan = off")
    query = model.to_sql("t", keep=["id"], points=True, reasons=2)
    plan = database.connection.execute(f"EXPLAIN SELECT * FROM ({query}) AS scores WHERE id = 7").fetchall()
    assert any("Index Cond: (id = 7)" in line for (line,) in plan)


def test_a_deep_expression(database):
    frame = training_rows()[["y", "exposure"]]
    database.check(random_model("y ~ poly(exposure, 18)", frame), frame[:20])


def test_an_absent_column_is_an_error(database):
    database.load(pd.DataFrame({"other": [1.0]}))
    with pytest.raises((sqlite3.Error, duckdb.Error, psycopg.Error), match="colour"):
        database.connection.execute(
            to_sql(random_model("y ~ colour", training_rows()), "t", database.dialect)
        )


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_parses_to_one_select_with_its_text_intact(dialect):
    odd = ODD.translate(dict.fromkeys(map(ord, '";/*'))) if dialect == "bigquery" else ODD + "`\\"
    frame = training_rows().rename(columns={ODD: odd})
    model = random_model("y", frame, features=[odd, "colour", "day", "flag"], missing="impute")
    (query,) = sqlglot.parse(to_sql(model, "lake.sales.t", dialect, points=True, reasons=2), dialect)
    assert isinstance(query, exp.Select)
    assert [part.name for part in source_of(query).parts] == ["lake", "sales", "t"]
    assert odd in {column.name for column in query.find_all(exp.Column)}
    assert set(COLOURS) <= {literal.this for literal in query.find_all(exp.Literal)}


@pytest.mark.parametrize(
    ("dialect", "names", "keep", "message"),
    [
        ("oracle", ["a"], [], "Choose among postgres, duckdb"),
        ("duckdb", ["age", "Age"], [], "'age' and 'Age' are the same column"),
        ("postgres", ["a" * 63 + "1", "a" * 63 + "2"], [], "are the same column"),
        ("sqlite", ["a"], ["prediction"], "keep other columns"),
        ("bigquery", ["a`b"], [], "cannot hold the '`'"),
        ("spark", ["${env:HOME}"], [], "cannot hold"),
    ],
)
def test_what_a_dialect_cannot_express_is_refused(dialect, names, keep, message):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(6, len(names))), columns=names)
    with pytest.raises(DataError, match=message):
        to_sql(random_model("y", frame.assign(y=[0, 1] * 3)), "t", dialect, keep)
