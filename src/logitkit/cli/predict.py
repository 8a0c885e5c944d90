"""`logitkit predict`: one row out for each row in, a batch at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

from logitkit.api.model import load
from logitkit.cli.shared import check_outputs, source
from logitkit.data.table.writing import write_tables
from logitkit.progress import advance


def run(
    model: str,
    data: list[str],
    output: str | None = None,
    keep: Sequence[str] = (),
    reasons: int | None = None,
    interval: float | None = None,
    points: bool = False,
    **reading: Any,
) -> None:
    loaded = load(model)
    check_outputs([model, *data], output)
    tables = loaded.predict_batches(
        source(data), keep=keep, reasons=reasons, interval=interval, points=points, **reading
    )
    write_tables(_counted(tables), output)


def _counted(tables: Iterator[Any]) -> Iterator[Any]:
    n_rows = 0
    for table in tables:
        yield table
        n_rows += len(table)
        advance(f"Scored {n_rows:,} rows", n_rows)
