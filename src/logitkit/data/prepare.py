"""From a table and the user's options to the numbers that the engine fits.

Every decision comes from totals that add up over batches, so the same rules serve data of any size.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.encoder import DesignBuilder, column_sums
from logitkit.data.encoding.variables import Categorical
from logitkit.data.learning.coding import main_effect_means, quantiles_wanted, settle_encoding
from logitkit.data.learning.levels import OddLevel
from logitkit.data.learning.plan import Plan, Rows, make_plan, profile_columns
from logitkit.data.learning.request import Request
from logitkit.data.learning.summary import Summary, weighted_quantiles
from logitkit.data.learning.target import Kind, match_labels, settle_classes
from logitkit.data.messages import count, listing, option
from logitkit.data.options import ColumnOptions
from logitkit.data.table import Table
from logitkit.data.table.cells import Label
from logitkit.engine.designs import Design
from logitkit.engine.sources import Block
from logitkit.errors import DataError
from logitkit.findings import Finding

Shares = Mapping[str, Sequence[float]]
# `scan(function, combine)` applies a function to every batch and combines the results in order.
Scan = Callable[[Callable[[Any], Any], Callable[[Any, Any], Any]], Any]

_DEFAULTS = ColumnOptions()


@dataclass(eq=False, repr=False, kw_only=True)
class Prepared:
    """What was decided about the data. `block` and `table` are there if its rows are in memory."""

    encoding: Encoding
    kind: Kind
    classes: list[Label]  # the reference first: binary is [other, event], ordinal runs low to high
    plan: Plan
    findings: list[Finding]
    n_rows: int
    n_dropped: int  # for missing values; rows of zero weight are left out without being counted
    clusters: dict[Any, int]  # their codes
    block: Block | None = None
    table: Table | None = None  # the rows of `block`

    @property
    def target(self) -> str:
        return str(self.plan.target)

    def to_block(self, table: Table) -> Block:
        """The complete rows of any batch of the training data."""
        return self._block(self.plan.rows(table))

    def _block(self, rows: Rows) -> Block:
        options, table = self.plan.options, rows.table
        offset, trials, copies = (
            None if name is None else table.numbers(name).astype(np.float64, copy=False)
            for name in (options.offset, options.trials, options.weights)
        )
        if trials is None:
            target = match_labels(table.labels(self.target), self.classes)
        else:
            target = table.numbers(self.target) / trials
        cluster = None
        if options.cluster is not None:
            labels = table.labels(options.cluster)
            cluster = labels.lookup((self.clusters.get(level, -1) for level in labels.levels), -1, np.intp)
        return Block(_design(self.encoding, rows), target, rows.weights, offset, trials, cluster, copies)


def prepare(
    formula: str, table: Table, options: ColumnOptions = _DEFAULTS, penalized: bool = False
) -> Prepared:
    """Prepare rows in memory. `formula` may be just the target. A penalty gives every level a column."""
    plan, rows = _plan_and_rows(formula, table, options)
    prepared = _learn_in_memory(plan, rows, penalized)
    dates = {  # an encoding expects them as dates again, not as days
        name: (rows.table.numbers(name) * 86_400e6).round().astype("datetime64[us]")
        for name, reading in plan.readings.items()
        if reading == "dates"
    }
    prepared.block = prepared._block(rows)
    prepared.table = rows.table.with_columns(dates) if dates else rows.table
    return prepared


def predictor_options(table: Table) -> ColumnOptions:
    """Every column by its own type, as in an estimator's X: whatever is not numbers or dates is levels."""
    text = [name for name, column in table.columns.items() if not isinstance(column, np.ndarray)]
    return ColumnOptions(features=table.names, categorical=text)


def prepare_predictors(table: Table, penalized: bool) -> tuple[Encoding, Design]:
    """Encode an estimator's X, in which nothing may be missing."""
    plan, rows = _plan_and_rows(None, table, predictor_options(table))
    if rows.kept is not None:
        raise DataError(
            f"X has missing values (NaN) in {listing(list(map(repr, rows.missing)))}, first in "
            f"{table.origin.describe(int(rows.kept.argmin()))}. Impute them, or use lk.fit, which can."
        )
    encoding = _learn_in_memory(plan, rows, penalized).encoding
    return encoding, _design(encoding, rows)


def prepare_batches(
    plan: Plan, scan: Scan, quantiles: Callable[[Callable[[Table], Rows], Shares], Shares], penalized: bool
) -> Prepared:
    """Prepare tables that `scan` visits: once, and again if there are interactions or transforms.

    `quantiles(read, shares)` must give for each column what `weighted_quantiles` would over all batches.
    A plan without a target gets no classes.
    """

    def scan_rows(function: Callable[[Rows], Any], combine: Callable[[Any, Any], Any]) -> Any:
        return scan(partial(_on_rows, plan, function), combine)

    return _learn(plan, scan_rows, partial(quantiles, plan.rows), penalized)


def _plan_and_rows(formula: str | None, table: Table, options: ColumnOptions) -> tuple[Plan, Rows]:
    request = Request.of(formula, table, options)
    if not len(table):
        raise DataError("The data has no rows. Check how it was read or filtered.")
    plan = make_plan(request, profile_columns(request, table))
    return plan, plan.rows(table)


def _learn_in_memory(plan: Plan, rows: Rows, penalized: bool) -> Prepared:
    def quantiles(wanted: Shares) -> Shares:
        return {
            name: weighted_quantiles(rows.table.numbers(name), rows.weights, wanted[name]) for name in wanted
        }

    return _learn(plan, lambda function, _: function(rows), quantiles, penalized)


def _learn(plan: Plan, scan: Scan, quantiles: Callable[[Shares], Shares], penalized: bool) -> Prepared:
    summary = scan(partial(Summary.of, plan), partial(Summary.merged, plan=plan))
    findings = [*plan.findings, *_dropped_rows(summary)]
    try:
        kind, classes = ("binary", []) if plan.target is None else settle_classes(plan, summary, findings)
        wanted = quantiles_wanted(plan, summary)
        found = quantiles(wanted) if wanted else {}
        at_share = {name: dict(zip(wanted[name], found[name], strict=True)) for name in wanted}
        encoding = settle_encoding(plan, summary, at_share, penalized, findings)
    except OddLevel as odd:
        cell = scan(partial(_first_cell, odd.column, odd.level), lambda first, later: first or later)
        raise DataError(f"{cell}, {odd.complaint}") from None
    means = main_effect_means(encoding)
    if means is None:
        means = (scan(partial(_design_sums, encoding), np.add) / summary.weight).tolist()
    encoding.means.extend(means)

    clusters = [level for level, weight in summary.levels.get(plan.options.cluster, {}).items() if weight]
    if len(clusters) == 1:
        raise DataError(f"Column {plan.options.cluster!r} has a single cluster. Name a column with many.")
    return Prepared(
        encoding=encoding,
        kind=kind,
        classes=classes,
        plan=plan,
        findings=findings,
        n_rows=summary.n_rows,
        n_dropped=summary.n_dropped,
        clusters={level: code for code, level in enumerate(clusters)},
    )


def _dropped_rows(summary: Summary) -> list[Finding]:
    if not summary.n_dropped:
        if not summary.n_rows:
            raise DataError("All weights or trials are zero, so no row counts. Give some a positive weight.")
        return []
    columns = listing([f"{name} ({n_rows:,})" for name, n_rows in summary.missing.most_common()])
    total = count(summary.n_dropped + summary.n_rows, "row")
    message = f"Dropped {summary.n_dropped:,} of {total} for missing values in {columns}."
    if not summary.n_rows:
        raise DataError(f"{message} Leave out the emptiest columns, or pass {option('missing', 'impute')}.")
    return [Finding("rows_dropped", list(summary.missing), message)]


def _design(encoding: Encoding, rows: Rows) -> Design:
    table = rows.table
    values = {
        name: variable.codes(table.labels(name)) if isinstance(variable, Categorical) else table.numbers(name)
        for name, variable in encoding.variable.items()
    }
    builder = DesignBuilder(encoding, values, len(table))
    design = builder.design()
    for factor, mask in builder.undefined.items():
        raise DataError(
            f"{table.cell(factor.variable, int(mask.argmax()))}, for which {factor.label} is not a finite "
            "number. Correct the value, or choose another transform."
        )
    return design


def _on_rows(plan: Plan, function: Callable[[Rows], Any], table: Table) -> Any:
    return function(plan.rows(table))


def _design_sums(encoding: Encoding, rows: Rows) -> np.ndarray:
    return column_sums(_design(encoding, rows), rows.weights)


def _first_cell(name: str, level: Label, rows: Rows) -> str | None:
    labels = rows.table.labels(name)
    found = labels.lookup((each == level for each in labels.levels), False, bool)
    return rows.table.cell(name, int(found.argmax())) if found.any() else None
