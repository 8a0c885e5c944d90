"""Real databases, set up so that a query which leans on their settings goes wrong."""

import os
import sqlite3
from contextlib import closing

import duckdb
import psycopg
import pytest
from export_cases import Database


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
    if request.param == "postgres":
        connection.execute("SET DateStyle = 'SQL, DMY'")
    with closing(connection):
        yield Database(request.param, connection)
