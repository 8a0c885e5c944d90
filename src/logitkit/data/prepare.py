"""From a table and the user's options to the numbers that the engine fits.

Every decision comes from totals that add up over batches. A table in memory is one batch.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.builder import DesignBuilder, Values
from logitkit.data.encoding.encoder import column_sums
from logitkit.data.encoding.expressions import Expression, sources, text
from logitkit.data.encoding.passes import Scan, mapped, single
from logitkit.data.encoding.random import RandomTerm
from logitkit.data.encoding.variables import Categorical
from logitkit.data.learning.coding import categorical, main_effect_means
from logitkit.data.learning.levels import OddLevel
from logitkit.data.learning.plan import Plan, UsedRows, make_plan, profile_columns
from logitkit.data.learning.request import Request
from logitkit.data.learning.sparse import prepare_sparse
from logitkit.data.learning.summary import Summary
from logitkit.data.learning.target import Kind, settle_classes
from logitkit.data.learning.terms import LearntTerms, TrainingValues, amount, outcomes
from logitkit.data.messages import count, listing, option
from logitkit.data.options import ColumnOptions
from logitkit.data.survey import Survey
from logitkit.data.table import Table
from logitkit.data.table.cells import Label
from logitkit.data.table.sparse import SparseTable
from logitkit.engine.blocks import Block, join
from logitkit.engine.designs import Dense, Design
from logitkit.engine.sampling import thin
from logitkit.errors import DataError
from logitkit.findings import Finding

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
    clusters: dict[Any, int]  # the codes of those that have rows; a `survey` has codes of its own
    terms: LearntTerms
    survey: Survey | None = None
    random: list[RandomTerm] = field(default_factory=list)
    block: Block | None = None
    table: Table | None = None  # the rows of `block`
    values: Values | None = None  # their variables' numbers and codes

    @property
    def target(self) -> str:
        return str(self.plan.target)

    @property
    def intercept(self) -> bool:
        return self.plan.specials.intercept

    @property
    def n_cluster_codes(self) -> int:
        return len(self.clusters if self.survey is None else self.survey.units)

    def to_block(self, table: Table) -> Block:
        """The complete rows of any batch of the training data."""
        return self._block(self.plan.rows(table))

    def relearnt(self, multiples: np.ndarray) -> Prepared:
        """The same rows in memory, with bands learnt as if each row's weight were so many times its own.

        A row whose multiple is 0 teaches the bands nothing. The new `block` still has every row, with its own
        weight, but the columns of `bins` may differ in number. Knots and scales stay as they were.
        """
        if not self.terms.banded:
            return self
        assert self.block is not None and self.values is not None
        encoding = self.terms.with_new_bands(self.values, self.block, multiples).encoding([])
        block = self.block._replace(design=encoding.design(self.values, self.block.n_rows))
        weights = block.row_weights() * multiples
        encoding.means.extend((column_sums(block.design, weights) / weights.sum()).tolist())
        return replace(self, encoding=encoding, block=block)

    def sample(self, scan: Scan, class_weights: np.ndarray, size: int) -> Prepared:
        """About so many of the rows that `scan` visits, weighted to stand for all, for `relearnt`."""
        block = join(scan(partial(self._sample_of, class_weights, size), operator.add))
        columns = zip(self.terms.variables.variables, block.design.to_dense().T, strict=True)
        values = {v.name: x.astype(np.int32 if isinstance(v, Categorical) else float) for v, x in columns}
        design = self.encoding.design(values, block.n_rows)
        return replace(self, block=block._replace(design=design), values=values)

    def _sample_of(self, class_weights: np.ndarray, size: int, table: Table) -> list[Block]:
        """The variables' own values stand in for the design, so that they are drawn with their rows."""
        rows, variables = self.plan.rows(table), self.terms.variables
        values = TrainingValues(variables, rows.table)
        columns = np.stack([values[name] for name in variables.variable], axis=1, dtype=np.float64)
        return [thin(self._block(rows)._replace(design=Dense(columns)), class_weights, size)]

    def _block(self, rows: UsedRows) -> Block:
        options, table = self.plan.options, rows.table
        trials, copies = amount(table, options.trials), amount(table, options.weights)
        cluster = stratum = None
        if self.survey is not None:
            cluster, stratum = self.survey.codes(table)
        elif options.cluster is not None:
            labels = table.labels(options.cluster)
            cluster = labels.lookup((self.clusters.get(level, -1) for level in labels.levels), -1, np.intp)
        design, offset = _design(self.encoding, table), _offset(self.encoding, table)
        target = outcomes(self.plan, self.classes, rows)
        return Block(design, target, rows.weights, offset, trials, cluster, copies, stratum=stratum)


def prepare(
    formula: str, table: Table, options: ColumnOptions = _DEFAULTS, penalized: bool = False
) -> Prepared:
    """Prepare rows in memory. `formula` may be just the target. A penalty gives every level a column."""
    if isinstance(table, SparseTable) and (
        sparse := prepare_sparse(formula, table, options, partial(prepare, penalized=penalized))
    ):
        return sparse
    plan, rows = _plan_and_rows(formula, table, options)
    prepared = _learn(plan, single(rows), penalized, single(table))
    dates = {  # an encoding expects them as dates again, not as days
        name: (rows.table.numbers(name) * 86_400e6).round().astype("datetime64[us]")
        for name, reading in plan.readings.items()
        if reading == "dates"
    }
    prepared.block = prepared._block(rows)
    prepared.values = TrainingValues(prepared.terms.variables, rows.table)
    prepared.table = rows.table.with_columns(dates) if dates else rows.table
    return prepared


def predictor_options(table: Table) -> ColumnOptions:
    """Every column by its own type, as in an estimator's X: whatever is not numbers or dates is levels."""
    levels = [name for name, column in table.columns.items() if not isinstance(column, np.ndarray)]
    return ColumnOptions(features=table.names, categorical=levels)


def prepare_predictors(table: Table, penalized: bool) -> tuple[Encoding, Design]:
    """Encode an estimator's X, in which nothing may be missing."""
    plan, rows = _plan_and_rows(None, table, predictor_options(table))
    if rows.kept is not None:
        raise DataError(
            f"X has missing values (NaN) in {listing(list(map(repr, rows.missing)))}, first in "
            f"{table.origin.describe(int(rows.kept.argmin()))}. Impute them, or use lk.fit, which can."
        )
    encoding = _learn(plan, single(rows), penalized, single(table)).encoding
    return encoding, _design(encoding, rows.table)


def prepare_batches(plan: Plan, scan: Scan, penalized: bool) -> Prepared:
    """Prepare tables that `scan` visits: once, and again for whatever the terms have to learn.

    A plan without a target gets no classes.
    """
    return _learn(plan, mapped(scan, plan.rows), penalized, scan)


def _plan_and_rows(formula: str | None, table: Table, options: ColumnOptions) -> tuple[Plan, UsedRows]:
    request = Request.of(formula, table, options)
    if not len(table):
        raise DataError("The data has no rows. Check how it was read or filtered.")
    plan = make_plan(request, profile_columns(request, table))
    return plan, plan.rows(table)


def _learn(plan: Plan, scan: Scan, penalized: bool, given: Scan) -> Prepared:
    """`scan` visits the rows that are used. A survey also counts the others, which `given` visits too."""
    summary = scan(partial(Summary.of, plan), partial(Summary.merged, plan=plan))
    findings = [*plan.findings, *_dropped_rows(summary, plan)]
    try:
        kind, classes = ("binary", []) if plan.target is None else settle_classes(plan, summary, findings)
        terms = LearntTerms.of(plan, summary, classes, scan, penalized, findings)
        random = [
            RandomTerm(
                [categorical(plan, summary, name, findings) for name in grouping.groups],
                grouping.intercept,
                terms.slopes(grouping, findings),
            )
            for grouping in plan.specials.random
        ]
    except OddLevel as odd:
        cell = scan(partial(_first_cell, odd.column, odd.level), lambda first, later: first or later)
        raise DataError(f"{cell}, {odd.complaint}") from None
    encoding = terms.encoding(findings)
    for each in (encoding, *(term.slopes for term in random)):
        if (means := main_effect_means(each)) is None:
            means = (scan(partial(_design_sums, each), np.add) / summary.weight).tolist()
        each.means.extend(means)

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
        survey=Survey.of(plan, given),
        random=random,
        terms=terms,
    )


def _dropped_rows(summary: Summary, plan: Plan) -> list[Finding]:
    if not summary.n_dropped:
        if not summary.n_rows and plan.options.subset is not None:
            raise DataError(f"No row has {plan.options.subset!r} true or 1. Check that column.")
        if not summary.n_rows:
            raise DataError("All weights or trials are zero, so no row counts. Give some a positive weight.")
        return []
    missing = summary.missing.copy()
    for name, outcome in plan.specials.outcomes.items():  # name only the column that explains its gaps
        if any(missing[source] >= missing[name] for source in sources(outcome)):
            del missing[name]
    columns = listing([f"{name} ({n_rows:,})" for name, n_rows in missing.most_common()])
    total = count(summary.n_dropped + summary.n_rows, "row")
    message = f"Dropped {summary.n_dropped:,} of {total} for missing values in {columns}."
    if not summary.n_rows:
        raise DataError(f"{message} Leave out the emptiest columns, or pass {option('missing', 'impute')}.")
    return [Finding("rows_dropped", list(missing), message)]


def _design(encoding: Encoding, table: Table) -> Design:
    builder = DesignBuilder(encoding, TrainingValues(encoding, table), len(table))
    design = builder.design()
    for factor, mask in builder.gaps.items():
        _require_defined(mask, factor.label, factor.argument, table)
    return design


def _offset(encoding: Encoding, table: Table) -> np.ndarray | None:
    if encoding.offset is None:
        return None
    offset = np.asarray(encoding.offset_at(TrainingValues(encoding, table)))
    _require_defined(~np.isfinite(offset), f"offset({text(encoding.offset)})", encoding.offset, table)
    return offset


def _require_defined(undefined: np.ndarray, label: str, expression: Expression, table: Table) -> None:
    if undefined.any():
        row, (first, *others) = int(undefined.argmax()), sources(expression)
        numbers = [name for name in others if isinstance(table[name], np.ndarray)]
        more = "".join(f", and {name!r} has {table.numbers(name)[row]:g}" for name in numbers)
        raise DataError(
            f"{table.cell(first, row)}{more}, for which {label} is not a finite number. Correct the value, "
            "or choose another transform."
        )


def _design_sums(encoding: Encoding, rows: UsedRows) -> np.ndarray:
    return column_sums(_design(encoding, rows.table), rows.weights)


def _first_cell(name: str, level: Label, rows: UsedRows) -> str | None:
    labels = rows.table.labels(name)
    found = labels.lookup((each == level for each in labels.levels), False, bool)
    return rows.table.cell(name, int(found.argmax())) if found.any() else None
