"""What SQLGlot cannot translate for us: how each database reads a column, and which names it can hold."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from logitkit.data.messages import listing, quoted
from logitkit.errors import DataError

_SPELLS_NUMBER = r"'^[+-]?([0-9]{1,50}[.]?[0-9]{0,50}|[.][0-9]{1,50})([eE][+-]?[0-9]{1,2})?$'"
_TRUTH = "CASE LOWER(CAST(x AS {text})) WHEN 'true' THEN 1 WHEN 'false' THEN 0 ELSE {otherwise} END"
# SQLite casts any word to 0, but compares text with a number as a number only if it spells one.
_SQLITE_NUMBER = "CASE WHEN x = CAST(x AS REAL) OR TYPEOF(x) = 'integer' THEN CAST(x AS REAL) END"
# A time without a zone is in UTC, whatever the connection's zone.
_DAYS = """CAST(CASE WHEN REGEXP_LIKE(CAST(x AS TEXT), ':[0-9.]+ ?([+-][0-9]|Z)')
    THEN {epoch}CAST(x AS TIMESTAMPTZ))
    ELSE {epoch}CAST(x AS TIMESTAMP)) END AS DOUBLE PRECISION) / 86400"""


@dataclass(frozen=True)
class Dialect:
    """The templates are in the dialect's own SQL, with `x` for the column."""

    name: str
    days: str  # since 1970-01-01 UTC
    number: str = "CAST(x AS DOUBLE)"
    number_or_truth: str | None = None  # where `number` does not take true and false
    spelt_number: str = "TRY_CAST(x AS DOUBLE)"  # of text; NULL if it is no number
    fence: str = ""  # keeps a subquery's expressions from being copied into each place that uses them
    folds_case: bool = True  # of column names, even quoted ones
    name_bytes: int | None = None  # longer names are cut short
    bad_name: str = r"\0"
    bad_text: str = r"\0"

    def check_names(self, names: Iterable[str], read: bool) -> None:
        """Refuse columns that the database cannot name or tell apart. Case matters only to those `read`."""
        seen: dict[bytes, str] = {}
        for name in names:
            self.check(name, self.bad_name)
            key = (name.lower() if read and self.folds_case else name).encode()[: self.name_bytes]
            if key in seen:
                raise DataError(
                    f"In {self.name}, {quoted(seen[key])} and {quoted(name)} are the same column. "
                    "Rename the column or class, or keep other columns."
                )
            seen[key] = name

    def check(self, text: str, bad: str) -> None:
        if found := re.search(bad, text):
            raise DataError(
                f"SQL for {self.name} cannot hold the {found[0]!r} in {quoted(text)}. Rename it and refit."
            )


_DIALECTS = [
    Dialect(
        "postgres",
        days=_DAYS.format(epoch="EXTRACT(EPOCH FROM "),
        number_or_truth=_TRUTH.format(text="TEXT", otherwise="CAST(CAST(x AS TEXT) AS DOUBLE PRECISION)"),
        spelt_number=f"CASE WHEN x ~ {_SPELLS_NUMBER} THEN CAST(x AS DOUBLE PRECISION) END",
        fence=" OFFSET 0",
        folds_case=False,
        name_bytes=63,
    ),
    Dialect("duckdb", days=_DAYS.format(epoch="EPOCH(")),
    Dialect(
        "sqlite",
        days="JULIANDAY(x, 'auto') - 2440587.5",
        number=_SQLITE_NUMBER,
        number_or_truth=_TRUTH.format(text="TEXT", otherwise=_SQLITE_NUMBER),
        spelt_number=_SQLITE_NUMBER,
        fence=" LIMIT -1 OFFSET 0",
    ),
    Dialect(
        "bigquery",
        days="UNIX_MICROS(CAST(x AS TIMESTAMP)) / 86400e6",
        number_or_truth=_TRUTH.format(text="STRING", otherwise="CAST(CAST(x AS STRING) AS FLOAT64)"),
        bad_name=r"[\0!\"$()*,./;?@\[\\\]^`{}~]",
    ),
    Dialect("snowflake", days="CAST(DATE_PART(EPOCH_MICROSECOND, x) AS DOUBLE) / 86400e6", folds_case=False),
    # Spark substitutes variables for ${...} even inside quotes.
    Dialect(
        "spark", days="UNIX_MICROS(CAST(x AS TIMESTAMP)) / 86400e6", bad_name=r"\0|\$\{", bad_text=r"\0|\$\{"
    ),
]
DIALECTS = {dialect.name: dialect for dialect in _DIALECTS}


def find_dialect(name: str) -> Dialect:
    key = str(name).lower().replace("postgresql", "postgres")
    if key not in DIALECTS:
        raise DataError(f"There is no SQL dialect {quoted(name)}. Choose among {listing(list(DIALECTS), 9)}.")
    return DIALECTS[key]
