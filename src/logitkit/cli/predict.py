"""`logitkit predict`: one row out for each row in, a batch at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from logitkit.api.model import Model, load
from logitkit.cli.csv_writer import write_csv
from logitkit.cli.shared import check_outputs, source
from logitkit.data.encoding.encoder import Encoded, Gaps
from logitkit.data.reading import read_batches
from logitkit.data.reading.frames import assemble
from logitkit.data.table import Table
from logitkit.data.table.columns import Column, Labels
from logitkit.errors import DataError
from logitkit.findings import warn
from logitkit.fitting.options import reading_options
from logitkit.model.prediction import decide, row_probabilities
from logitkit.progress import advance


def run(
    model: str,
    data: list[str],
    output: str | None = None,
    keep: Sequence[str] = (),
    reasons: int | None = None,
    interval: float | None = None,
    **reading: Any,
) -> None:
    predictor = load(model)
    check_outputs([model, *data], output)
    options, gaps = reading_options(reading, predictor.na), Gaps()

    def batches() -> Iterator[dict[str, Column]]:
        nonlocal gaps
        n_rows = 0
        # Markers of missing values are applied to a second view, so that kept columns stay as typed.
        for typed in read_batches(source(data), replace(options, na=())):
            columns = list(typed.columns.values())
            table = assemble(typed.names, columns, typed.origin, replace(options, decimal=typed.decimal))
            encoded = predictor.encoding.encode(table)
            kept = {name: typed[name] for name in (typed.find(name, any_case=True) for name in keep)}
            scored = _scored(predictor, table, encoded, reasons, interval)
            for name in kept.keys() & scored.keys():
                raise DataError(
                    f"The output has a column {name!r} of its own. Rename yours, or do not keep it."
                )
            yield kept | scored
            gaps, n_rows = gaps + encoded.gaps(), n_rows + len(table)
            advance(f"Scored {n_rows:,} rows", n_rows)

    write_csv(batches(), output)
    if message := gaps.message():
        warn(message)


def _scored(
    model: Model, table: Table, encoded: Encoded, n_reasons: int | None, level: float | None
) -> dict[str, Column]:
    by_class = row_probabilities(model, encoded.design, encoded.offset).T
    columns: dict[str, Column] = {"prediction": Labels(decide(by_class, model.threshold), model.classes)}
    columns |= {f"p_{label}": values for label, values in zip(model.classes, by_class, strict=True)}
    if level is not None:
        from logitkit.inference.probabilities import probability_intervals

        columns |= probability_intervals(model, encoded.design, encoded.offset, level)
    if n_reasons is not None:
        from logitkit.exports.reasons import reasons

        columns |= reasons(model, table, n_reasons)
    return columns | {"note": encoded.notes()}
