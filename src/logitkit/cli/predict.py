"""`logitkit predict`: one row out for each row in, a batch at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

from logitkit.api.batches import predict_batches
from logitkit.api.model import load
from logitkit.cli.shared import check_outputs, source
from logitkit.data.table.writing import write_tables
from logitkit.fitting.options import reading_options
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
    options = reading_options(reading, loaded.na)
    write_tables(
        _counted(predict_batches(loaded, source(data), options, keep, reasons, interval, points)), output
    )


def _counted(tables: Iterator[Any]) -> Iterator[Any]:
    n_rows = 0
    for table in tables:
        yield table
        n_rows += len(table)
        advance(f"Scored {n_rows:,} rows", n_rows)
