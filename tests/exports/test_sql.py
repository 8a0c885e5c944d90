"""Exported SQL, run for real, against Python's probabilities."""

import os
import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest
import sqlglot
from export_cases import COLOURS, ODD, VARIANTS, bulk, case, labels, random_model, training_rows
from sqlglot import exp

from logitkit import DataError
from logitkit.exports.dialects import DIALECTS
from logitkit.exports.sql import to_sql

TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP", "O": "TEXT"}


def quote(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, frame, table="t", types=None):
        frame = frame.assign(id=np.arange(len(frame)))
        types = {name: TYPES[column.dtype.kind] for name, column in frame.items()} | (types or {})
        columns = ", ".join(f"{quote(name)} {kind}" for name, kind in types.items())
        self.connection.execute(f"CREATE TEMPORARY TABLE {quote(table)} ({columns})")
        marks = ", ".join(["%s" if self.dialect == "postgres" else "?"] * len(types))
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        cells = [str(cell) if isinstance(cell, pd.Timestamp) else cell for row in rows for cell in row]
        self.connection.execute(
            f"INSERT INTO {quote(table)} VALUES " + ", ".join([f"({marks})"] * len(rows)), cells
        )

    def check(self, model, frame, table="t", types=None):
        self.load(frame, table, types)
        cursor = self.connection.execute(to_sql(model, table, self.dialect, keep=["id"]))
        names = [column[0] for column in cursor.description]
        rows, expected = sorted(cursor.fetchall()), bulk(model, frame)
        assert names == ["id", "prediction", *(f"p_{label}" for label in model.classes)]
        np.testing.assert_allclose(np.array([row[2:] for row in rows], float), expected, rtol=0, atol=1e-9)
        assert [row[1] for row in rows] == labels(model, expected)


@pytest.fixture(autouse=True)
def no_complaint_from_sqlglot(caplog):
    yield
    assert not caplog.get_records("call")


@pytest.fixture(params=["duckdb", "sqlite", "postgres"])
def database(request):
    if request.param == "postgres":
        if not (dsn := os.environ.get("LOGITKIT_TEST_POSTGRES")):
            pytest.skip(
                "no PostgreSQL server: set LOGITKIT_TEST_POSTGRES to what `.ci/postgres start` prints"
            )
        connection = psycopg.connect(dsn)
    else:
        connection = (duckdb if request.param == "duckdb" else sqlite3).connect(":memory:")
    if request.param != "sqlite":
        connection.execute("SET TIME ZONE 'Asia/Tokyo'")
    with closing(connection):
        yield Database(request.param, connection)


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
    assert [part.name for part in query.find(exp.Table).parts] == ["sales", "v1.2"]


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
    (query,) = sqlglot.parse(to_sql(model, "lake.sales.t", dialect), dialect)
    assert isinstance(query, exp.Select)
    assert [part.name for part in query.find(exp.Table).parts] == ["lake", "sales", "t"]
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
