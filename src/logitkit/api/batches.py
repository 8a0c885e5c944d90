"""Score files of any size, a batch at a time, into Arrow tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from logitkit.data.encoding.encoder import Encoded, Gaps
from logitkit.data.options import ReadOptions
from logitkit.data.reading import read_batches, read_table
from logitkit.data.table import Table
from logitkit.data.table.columns import Column, Labels
from logitkit.data.table.markers import without_markers
from logitkit.data.table.writing import arrow_table
from logitkit.errors import DataError
from logitkit.findings import warn
from logitkit.model.prediction import decide, row_probabilities
from logitkit.model.predictor import Predictor


def predict_batches(
    model: Predictor,
    data: Any,
    options: ReadOptions,
    keep: Sequence[str],
    reasons: int | None,
    interval: float | None,
    points: bool,
) -> Iterator[Any]:
    """A row out for each row in. One warning at the end covers all batches."""
    gaps = Gaps()
    # The user's markers of missing values apply to a second view, so that kept columns stay as typed.
    as_typed = replace(options, na=())
    # The rows of a matched set are scored together, and may lie anywhere.
    for typed in [read_table(data, as_typed)] if model.roles.matched else read_batches(data, as_typed):
        table = without_markers(typed, options.na)
        encoded = model.encode(table)
        kept = {name: typed[name] for name in map(typed.find, [keep] if isinstance(keep, str) else keep)}
        scored = _scored(model, table, encoded, reasons, interval, points)
        if name := next((name for name in kept if name in scored), None):
            raise DataError(f"The output has a column {name!r} of its own. Rename yours, or do not keep it.")
        yield arrow_table(kept | scored)
        gaps += encoded.gaps()
    if message := gaps.message():
        warn(message)


def _scored(
    model: Predictor, table: Table, encoded: Encoded, n_reasons: int | None, level: float | None, points: bool
) -> dict[str, Column]:
    by_class = row_probabilities(model, encoded.design, encoded.offset).T
    columns: dict[str, Column] = {"prediction": Labels(decide(by_class, model.threshold), model.classes)}
    columns |= {f"p_{label}": values for label, values in zip(model.classes, by_class, strict=True)}
    if level is not None:
        from logitkit.inference.probabilities import probability_intervals

        columns |= probability_intervals(
            model, encoded.design, encoded.offset, level, encoded.offset_variance
        )
    if points:
        from logitkit.exports.scorecard import Card

        columns["points"] = Card(model, whole=True).totals(encoded)
    if n_reasons is not None:
        from logitkit.exports.reasons import reasons

        columns |= reasons(model, table, n_reasons)
    return columns | {"note": encoded.notes()}
