"""From a table and the user's options to the numbers that the engine fits.

Every decision comes from totals that add up over batches, so the same rules serve data of any size.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from logitkit.data.cells import Label
from logitkit.data.coding import Quantiles, settle_encoding
from logitkit.data.encoder import DesignBuilder, column_sums
from logitkit.data.encoding import Encoding
from logitkit.data.factors import Levels, Linear
from logitkit.data.messages import count, listing, option
from logitkit.data.options import ColumnOptions
from logitkit.data.plan import Plan, Request, Rows, merge_profiles
from logitkit.data.summary import Summary, weighted_quantiles
from logitkit.data.table import Table
from logitkit.data.target import Kind, match_labels, settle_classes
from logitkit.data.variables import Categorical, Numeric
from logitkit.engine.designs import Design
from logitkit.engine.sources import Block
from logitkit.errors import DataError
from logitkit.findings import Finding

# `scan(function, combine)` applies a function to every batch of rows and combines the results in order.
Scan = Callable[[Callable[[Table], Any], Callable[[Any, Any], Any]], Any]
ReadValues = Callable[[Table], tuple[np.ndarray, np.ndarray | None]]  # a batch's values and their weights

_DEFAULTS = ColumnOptions()


@dataclass(eq=False, repr=False, kw_only=True)
class Prepared:
    """What was decided about the data. `block` and `table` are there if its rows are in memory."""

    encoding: Encoding
    kind: Kind
    classes: list[Label]  # the reference first: binary is [other, event], ordinal runs low to high
    target: str
    plan: Plan  # its `options` have the names of the weights and their kin as the table spells them
    findings: list[Finding]
    n_rows: int
    n_dropped: int  # for missing values; rows of zero weight are left out without being counted
    clusters: dict[Any, int] = field(default_factory=dict)
    block: Block | None = None
    table: Table | None = None  # the rows of `block`, as they were given
    kept: np.ndarray | None = None  # a mask of those rows in the data, unless they are all of it

    def to_block(self, table: Table) -> Block:
        """The complete rows of any batch of the training data."""
        return self._block(self.plan.rows(table))

    def _block(self, rows: Rows) -> Block:
        options, columns = self.plan.options, rows.table.columns
        offset, trials, cluster = (
            columns.get(name) for name in (options.offset, options.trials, options.cluster)
        )  # type: ignore[arg-type]
        target: Any = columns[self.target]
        if cluster is not None:
            labels = rows.table.labels(str(options.cluster))
            cluster = labels.lookup((self.clusters.get(level, -1) for level in labels.levels), -1, np.intp)
        offset, trials = (None if each is None else np.asarray(each, np.float64) for each in (offset, trials))
        target = match_labels(target, self.classes) if trials is None else target / trials
        return Block(_design(self.encoding, rows), target, rows.weights, offset, trials, cluster)


def prepare(
    formula: str, table: Table, options: ColumnOptions = _DEFAULTS, penalized: bool = False
) -> Prepared:
    """Prepare rows in memory. `formula` may be just the target's name. If `penalized`, no level is a reference."""
    plan, rows = _plan_and_rows(formula, table, options)
    prepared = _decide(plan, Summary.of(plan, rows), partial(_quantiles, rows), penalized)
    prepared.block, prepared.kept = prepared._block(rows), rows.kept
    prepared.table = _for_scoring(plan, rows)
    totals = partial(column_sums, prepared.block.design, rows.weights)
    prepared.encoding = _with_means(prepared.encoding, totals, _total_weight(rows))
    return prepared


def prepare_predictors(table: Table, penalized: bool) -> tuple[Encoding, Design]:
    """Encode every column by its own type, as an estimator's X is: text is levels, and nothing may be missing."""
    text = [name for name, column in table.columns.items() if not isinstance(column, np.ndarray)]
    plan, rows = _plan_and_rows(None, table, ColumnOptions(features=table.names, categorical=text))
    if rows.kept is not None:
        name, row = next(iter(rows.missing)), table.origin.describe(int(rows.kept.argmin()))
        raise DataError(
            f"X has missing values (NaN), first in {row} and in columns such as {name!r}. "
            "Impute them, or use lk.fit, which can drop or impute them."
        )
    summary = Summary.of(plan, rows)
    encoding, _ = settle_encoding(plan, summary, partial(_quantiles, rows), penalized)
    design = _design(encoding, rows)
    return _with_means(encoding, partial(column_sums, design, rows.weights), summary.weight), design


def prepare_batches(
    request: Request,
    scan: Scan,
    quantiles: Callable[[ReadValues, Sequence[float]], list[float]],
    penalized: bool,
) -> Prepared:
    """Prepare rows that come in batches, in two scans, and a third if there are interactions or transforms.

    `quantiles(read, shares)` must give what `weighted_quantiles` would for the values of all batches.
    """
    plan = request.plan(scan(request.profile, merge_profiles))
    summary = scan(partial(_summarize, plan), Summary.merged)
    prepared = _decide(plan, summary, lambda name, at: quantiles(partial(_values, plan, name), at), penalized)
    totals = partial(scan, partial(_batch_sums, plan, prepared.encoding), np.add)
    prepared.encoding = _with_means(prepared.encoding, totals, summary.weight)
    return prepared


def _plan_and_rows(formula: str | None, table: Table, options: ColumnOptions) -> tuple[Plan, Rows]:
    request = Request.of(formula, table, options)
    if not len(table):
        raise DataError("The data has no rows. Check how it was read or filtered.")
    plan = request.plan(request.profile(table))
    return plan, plan.rows(table)


def _decide(plan: Plan, summary: Summary, quantiles: Quantiles, penalized: bool) -> Prepared:
    _require_rows(summary)
    kind, classes, class_findings = settle_classes(plan, summary)
    encoding, column_findings = settle_encoding(plan, summary, quantiles, penalized)
    clusters = [
        level for level, weight in summary.levels.get(plan.options.cluster or "", {}).items() if weight
    ]
    if len(clusters) == 1:
        raise DataError(f"Column {plan.options.cluster!r} has a single cluster. Name a column with many.")
    dropped = Finding("rows_dropped", list(summary.missing), _dropped(summary)) if summary.n_dropped else None
    return Prepared(
        encoding=encoding,
        kind=kind,
        classes=classes,
        target=str(plan.target),
        plan=plan,
        findings=[*plan.findings, *filter(None, [dropped]), *class_findings, *column_findings],
        n_rows=summary.n_rows,
        n_dropped=summary.n_dropped,
        clusters=dict(zip(clusters, range(len(clusters)), strict=True)),
    )


def _dropped(summary: Summary) -> str:
    columns = listing([f"{name} ({n_rows:,})" for name, n_rows in summary.missing.most_common()])
    total = count(summary.n_dropped + summary.n_rows, "row")
    return f"Dropped {summary.n_dropped:,} of {total} for missing values in {columns}."


def _require_rows(summary: Summary) -> None:
    if not summary.n_rows and summary.n_dropped:
        raise DataError(
            f"No row is complete. {_dropped(summary)} Leave out the emptiest columns, or pass "
            f"{option('missing', 'impute')}."
        )
    if not summary.n_rows:
        raise DataError("All weights or trials are zero, so no row counts. Give some rows a positive weight.")


def _design(encoding: Encoding, rows: Rows) -> Design:
    table = rows.table
    values: dict[str, Any] = {
        v.name: v.codes(table.labels(v.name)) if isinstance(v, Categorical) else table[v.name]
        for v in encoding.variables
    }
    builder = DesignBuilder(encoding, values, len(table))
    design = builder.design()
    for factor, mask in builder.undefined.items():
        raise DataError(
            f"{table.cell(factor.variable, int(mask.argmax()))}, for which {factor.label} is not a finite number. "
            "Correct the value, or choose another transform."
        )
    return design


def _with_means(encoding: Encoding, totals: Callable[[], np.ndarray], weight: float) -> Encoding:
    """The means of main effects are known already. Any other term costs a pass over the design."""
    means: list[float] = []
    for term in encoding.terms:
        factor, variable = term.factors[0], encoding.variable[term.factors[0].variable]
        if len(term.factors) > 1 or type(factor) not in (Linear, Levels):
            means = (totals() / weight).tolist()
            break
        means += (
            [variable.mean]
            if isinstance(variable, Numeric)
            else variable.frequencies[encoding.picks(factor).start :]
        )
    encoding.means.extend(means)
    return encoding


def _for_scoring(plan: Plan, rows: Rows) -> Table:
    """The rows with their days turned back into dates, which is how an encoding expects to find them."""
    dates = {
        name: (np.asarray(rows.table[name]) * 86_400e6).round().astype("datetime64[us]")
        for name, reading in plan.readings.items()
        if reading == "dates"
    }
    return rows.table.with_columns(dates) if dates else rows.table


def _total_weight(rows: Rows) -> float:
    return len(rows.table) if rows.weights is None else float(rows.weights.sum())


def _quantiles(rows: Rows, name: str, shares: Sequence[float]) -> list[float]:
    return weighted_quantiles(rows.table.numbers(name), rows.weights, shares)


def _summarize(plan: Plan, table: Table) -> Summary:
    return Summary.of(plan, plan.rows(table))


def _values(plan: Plan, name: str, table: Table) -> tuple[np.ndarray, np.ndarray | None]:
    rows = plan.rows(table)
    return rows.table.numbers(name), rows.weights


def _batch_sums(plan: Plan, encoding: Encoding, table: Table) -> np.ndarray:
    rows = plan.rows(table)
    return column_sums(_design(encoding, rows), rows.weights)
