"""How each database spells the few things in which they differ, and what it can hold."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import sqlglot
from sqlglot import exp

from logitkit.data.messages import listing, quoted
from logitkit.errors import DataError

_SPELLS_NUMBER = "'^[+-]?([0-9]{{1,50}}[.]?[0-9]{{0,50}}|[.][0-9]{{1,50}})([eE][+-]?[0-9]{{1,2}})?$'"
_TRUTH = "CASE LOWER(CAST({{0}} AS {text})) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {otherwise} END"
# SQLite casts any word to 0, but compares text with a number as a number only if it spells one.
_SQLITE_NUMBER = "CASE WHEN {0} = CAST({0} AS REAL) OR TYPEOF({0}) = 'integer' THEN CAST({0} AS REAL) END"
# A time without a zone is in UTC, whatever the connection's zone.
_DAYS = (
    "CAST(CASE WHEN {zoned} THEN {epoch}CAST({iso} AS TIMESTAMPTZ)) ELSE {epoch}CAST({iso} AS TIMESTAMP)) END"
    " AS DOUBLE PRECISION) / 86400"
)
_ZONE = "':[0-9.]+ ?([+-][0-9]|Z)'"
_POSTGRES_ISO = "(TO_JSON({0}) #>> '{{}}')"  # a cast to text would follow DateStyle


@dataclass(frozen=True)
class Dialect:
    """The templates are in the dialect's own SQL, for `str.format`. Their first argument is a column."""

    name: str
    text: str  # under a collation that tells letter cases apart
    is_text: str
    days: str  # since 1970-01-01 UTC, of a date, a time or ISO text
    contains: str  # whether text has a match of a pattern of sets, such as [.][0-9]
    double: str = "DOUBLE"
    number: str = "CAST({0} AS DOUBLE)"
    number_or_truth: str = ""  # where `number` does not take true and false
    spelt_number: str = "TRY_CAST({0} AS DOUBLE)"  # of text; NULL if it is no number
    typed_cells: bool = False  # each cell has its own type, so `number` never fails
    text_dates: bool = True  # `days` takes text
    trim: str = "{side}TRIM({0}, {1})"
    character: str = "CHR({0})"
    greatest: str = "GREATEST"
    fence: str = ""  # keeps a step's expressions from being copied into each place that uses them
    lateral: bool = False  # the steps can be run for each row, after a filter has used the table's indexes

    folds_case: bool = True  # of column names, even quoted ones
    name_bytes: int | None = None  # longer names are cut short
    bad_name: str = r"\0"
    bad_table: str = ""  # where it differs from `bad_name`
    bad_text: str = r"\0"
    max_columns: int = 100_000  # of one SELECT; where the database states none, one that it could not plan
    max_bytes: int = 10**8  # of a query; the same holds

    @cached_property
    def _generator(self) -> Any:
        return sqlglot.Dialect.get_or_raise(self.name).generator()

    def identifier(self, name: str) -> str:
        return self._generator.generate(exp.Identifier(this=name, quoted=True))

    def literal(self, value: str | bool) -> str:
        if isinstance(value, str):
            self._check(value, self.bad_text)
        return self._generator.generate(exp.convert(value))

    def table(self, table: str) -> str:
        """`table`, `schema.table` or `catalog.schema.table`. Double quotes go around a part with a dot."""
        if not isinstance(table, str):
            raise DataError(f"Give the name of the table to read, not a {type(table).__name__}.")
        parts = next(csv.reader([table], delimiter=".")) if "." in table else [table]
        if self.name == "bigquery":  # a project may be within a domain, as in example.com:project
            scoped = next((i for i, part in enumerate(parts[:-2]) if ":" in part), 0)
            parts[: scoped + 1] = [".".join(parts[: scoped + 1])]
        if len(parts) > 3 or not all(parts):
            raise DataError(
                f"{table!r} is no table or schema.table. Put double quotes around a name with dots."
            )
        for part in parts:
            self._check(part, self.bad_table or self.bad_name)
        if self.name == "bigquery":  # a wildcard needs the whole path in one pair of quotes
            return self.identifier(".".join(parts))
        return ".".join(map(self.identifier, parts))

    def check_names(self, names: Iterable[str], read: bool) -> None:
        """Refuse columns that the database cannot name or tell apart. Case matters only to those `read`."""
        seen: dict[bytes, str] = {}
        for name in names:
            self._check(name, self.bad_name)
            key = (name.lower() if read and self.folds_case else name).encode()[: self.name_bytes]
            if key in seen:
                raise DataError(
                    f"In {self.name}, {quoted(seen[key])} and {quoted(name)} are the same column. "
                    "Rename the column or class, or keep other columns."
                )
            seen[key] = name

    def check_size(self, n_columns: int = 0, n_bytes: int = 0) -> None:
        for size, limit, unit in (
            (n_columns, self.max_columns, "columns"),
            (n_bytes, self.max_bytes, "bytes"),
        ):
            if size > limit:
                raise DataError(
                    f"This query needs at least {size:,} {unit}, above the limit of {limit:,} for "
                    f"{self.name}. Export it as ONNX, or fit a model with fewer columns, levels or classes."
                )

    def _check(self, text: str, bad: str) -> None:
        if found := re.search(bad, text):
            raise DataError(
                f"SQL for {self.name} cannot hold the {found[0]!r} in {quoted(text)}. Rename it and refit."
            )


_DIALECTS = [
    Dialect(
        "postgres",
        text='CAST({0} AS TEXT) COLLATE "default"',  # a database's own collation is always exact
        # COALESCE turns a domain into the type that it is based on.
        is_text="CAST(PG_TYPEOF(COALESCE({0}, NULL)) AS TEXT)"
        " IN ('text', 'character varying', 'character', 'citext')",
        days=_DAYS.format(zoned=f"{_POSTGRES_ISO} ~ {_ZONE}", epoch="EXTRACT(EPOCH FROM ", iso=_POSTGRES_ISO),
        contains="{0} ~ '{1}'",
        double="DOUBLE PRECISION",
        number="CAST({0} AS DOUBLE PRECISION)",
        number_or_truth=_TRUTH.format(text="TEXT", otherwise="CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION)"),
        spelt_number=f"CASE WHEN {{0}} ~ {_SPELLS_NUMBER} THEN CAST({{0}} AS DOUBLE PRECISION) END",
        fence=" OFFSET 0",
        lateral=True,
        folds_case=False,
        name_bytes=63,
        max_columns=1664,
    ),
    Dialect(
        "duckdb",
        text='CAST({0} AS TEXT) COLLATE "binary"',
        is_text="TYPEOF({0}) = 'VARCHAR' OR TYPEOF({0}) LIKE 'ENUM%'",
        days=_DAYS.format(zoned=f"REGEXP_MATCHES(CAST({{0}} AS TEXT), {_ZONE})", epoch="EPOCH(", iso="{0}"),
        contains="REGEXP_MATCHES({0}, '{1}')",
    ),
    Dialect(
        "sqlite",
        text="CAST({0} AS TEXT) COLLATE BINARY",
        is_text="TYPEOF({0}) = 'text'",
        days="JULIANDAY({0}, 'auto') - 2440587.5",
        contains="{0} GLOB '*{1}*'",
        double="REAL",
        number=_SQLITE_NUMBER,
        number_or_truth=_TRUTH.format(text="TEXT", otherwise=_SQLITE_NUMBER),
        spelt_number=_SQLITE_NUMBER,
        typed_cells=True,
        character="CHAR({0})",
        greatest="MAX",
        fence=" LIMIT -1 OFFSET 0",
        max_columns=2000,
    ),
    Dialect(
        "bigquery",
        text="COLLATE(CAST({0} AS STRING), '')",
        is_text="TYPEOF({0}) = 'STRING'",
        days="UNIX_MICROS(CAST({0} AS TIMESTAMP)) / 86400e6",
        contains="REGEXP_CONTAINS({0}, '{1}')",
        double="FLOAT64",
        number="CAST({0} AS FLOAT64)",
        number_or_truth=_TRUTH.format(text="STRING", otherwise="CAST(CAST({0} AS STRING) AS FLOAT64)"),
        spelt_number="SAFE_CAST({0} AS FLOAT64)",
        bad_name=r"[\0!\"$()*,./;?@\[\\\]^`{}~]",
        bad_table=r"[\0!\"$(),/;?@\[\\\]^`{}~]|\*(?!$)",
        max_columns=10_000,
        max_bytes=1_024_000,
    ),
    Dialect(
        "snowflake",
        text="COLLATE(CAST({0} AS VARCHAR), '')",
        is_text="TYPEOF(TO_VARIANT({0})) = 'VARCHAR'",
        days="CAST(DATE_PART(EPOCH_MICROSECOND, {0}) AS DOUBLE) / 86400e6",
        contains="REGEXP_INSTR({0}, '{1}') > 0",
        text_dates=False,
        folds_case=False,
    ),
    Dialect(
        "spark",
        text="CAST(CAST(CAST({0} AS STRING) AS BINARY) AS STRING)",  # COLLATE is new in Spark 4
        is_text="TYPEOF({0}) LIKE 'string%'",
        days="UNIX_MICROS(CAST({0} AS TIMESTAMP)) / 86400e6",
        contains="{0} RLIKE '{1}'",
        trim="{side}TRIM({1}, {0})",
        # Spark substitutes variables for ${...} even inside quotes.
        bad_name=r"\0|\$\{",
        bad_text=r"\0|\$\{",
    ),
]
DIALECTS = {dialect.name: dialect for dialect in _DIALECTS}


def find_dialect(name: str) -> Dialect:
    key = str(name).lower().replace("postgresql", "postgres")
    if key not in DIALECTS:
        raise DataError(f"There is no SQL dialect {quoted(name)}. Choose among {listing(list(DIALECTS), 9)}.")
    return DIALECTS[key]
