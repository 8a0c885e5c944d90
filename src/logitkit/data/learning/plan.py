"""How each column of a fit is read, and so which rows it keeps."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from math import isfinite
from typing import Any, Literal

import numpy as np

from logitkit.data.encoding.encoder import column_sums, missing_numbers
from logitkit.data.encoding.scope import with_outcomes
from logitkit.data.encoding.variables import Categorical, Numeric
from logitkit.data.learning.column_types import (
    ColumnType,
    column_type,
    notation_findings,
    profile_of,
    text_notation,
)
from logitkit.data.learning.left_out import ID_NAME, leave_out
from logitkit.data.learning.profiles import Profile
from logitkit.data.learning.request import Columns, Request
from logitkit.data.learning.roles import filled_rows, subset_rows, weight_roles
from logitkit.data.messages import option
from logitkit.data.table import Dialect, Table
from logitkit.data.table.cells import number_label
from logitkit.data.table.columns import Labels, is_declared
from logitkit.data.table.intervals import find_bands
from logitkit.data.table.notation import PLAIN, Notation
from logitkit.data.table.sparse import SparseTable
from logitkit.engine.designs import stack
from logitkit.errors import DataError
from logitkit.findings import Finding

Reading = Literal["numbers", "dates", "text", "number labels", "declared"]
Profiles = dict[str, Profile]

_WEIGHTS = ("weights", "sampling_weights", "trials")


def profile_columns(request: Request, table: Table) -> Profiles:
    counted = filled_rows(table, request.target) if request.target in request.source_columns else None
    if request.options.subset is not None:
        counted = subset_rows(table, request.options.subset) & (True if counted is None else counted)
    weights, as_text = request.options.weights or request.options.trials, set(request.options.categorical)

    def profile(name: str) -> Profile:
        if name in as_text and not (isinstance(table[name], np.ndarray) or is_declared(table[name])):
            return Profile.of_levels(table, name)
        may_be_id = name in request.optional and ID_NAME.fullmatch(name) is not None
        result = profile_of(table, name, counted, every_value=may_be_id)
        if weights and name in (weights, request.target):
            result.measure(table, name)
        return result

    names = request.source_columns
    return dict(zip(names, table.each(profile, names), strict=True))


def with_target(request: Request, table: Table) -> Table:
    """A table with the target that the formula computes, as these rows alone suggest, for splitting them."""
    types = {name: column_type(profile_of(table, name, None)) for name in request.outcome_sources}
    return with_outcomes(table, request.specials.outcomes, {name: t.notation for name, t in types.items()})


def merge_profiles(one: Profiles, other: Profiles) -> Profiles:
    return {name: profile.merged(other[name]) for name, profile in one.items()}


def make_plan(request: Request, profiles: Profiles) -> Plan:
    """Decide how every column is read, and what the weights are, from the profiles of all rows."""
    types = {name: column_type(profile) for name, profile in profiles.items()}
    dialect = next(iter(profiles.values())).dialect if profiles else Dialect()
    findings = []
    if dialect.headerless:
        message = (
            "The first line looks like the rows below it, so it is one of them, and the columns are named "
            f"x0, x1 and so on. Pass {option('header', True)} if it holds their names."
        )
        findings.append(Finding("no_header", [], message))
    left_out = leave_out(request, profiles, types, findings)
    options, proportion = weight_roles(request, profiles, findings)
    request = replace(request, options=options)

    readings, notations = {}, {}
    for name, profile in profiles.items():
        if name not in left_out or name in request.labelled or name in request.amounts:
            readings[name] = reading = _reading(request, name, types[name])
            notations[name] = text_notation(profile) if reading == "text" else types[name].notation
            findings += notation_findings(name, profile, notations[name])
    for name in request.specials.outcomes:
        readings[name] = "number labels" if options.trials is None else "numbers"
    products = [
        p for p in request.products if not left_out or all(left_out.isdisjoint(f.variables) for f in p)
    ]
    slips = frozenset(name for name in notations if types[name].slips)
    return Plan(
        request.target,
        products,
        options,
        readings,
        findings,
        notations,
        dialect,
        slips,
        proportion,
        specials=request.specials,
    )


@dataclass(frozen=True, eq=False)
class UsedRows:
    """The rows of one batch that the fit uses, with every column read."""

    table: Table
    kept: np.ndarray | None  # a mask over the batch, unless all its rows are used
    weights: np.ndarray | None  # the user's, times the trials
    n_dropped: int
    missing: Counter[str]  # dropped rows by column
    shares: np.ndarray | None = None  # of each row's trials that are successes
    sums: dict[str, float] | None = None  # of each numeric column, if all rows are used and have no weights


@dataclass(frozen=True)
class Plan(Columns):
    """The terms, and how to read each column."""

    readings: dict[str, Reading]
    findings: list[Finding]
    notations: dict[str, Notation] = field(default_factory=dict)
    dialect: Dialect = field(default_factory=Dialect)
    slips: frozenset[str] = frozenset()  # the columns with odd cells, at which reading is to stop
    proportion: bool = False  # the target is a share of the trials, not a count

    def numeric(self, name: str, mean: float, fill: float | None = None) -> Numeric:
        """The variable that reads new rows as this plan reads the column."""
        return Numeric(
            name, mean, fill, self.readings[name] == "dates", self._notation(name), self._label(name)
        )

    def categorical(self, name: str, levels: list[Any], frequencies: list[float]) -> Categorical:
        """As `numeric`. Levels that are all numbers in their plainest spelling become those numbers."""
        notation = self._notation(name)
        return Categorical(
            name,
            _as_numbers(levels),
            frequencies,
            imputed=name in self.may_be_missing,
            notation=notation,
            label=self._label(name),
            banded=bool(find_bands(levels)),
            typed=bool(notation.na) and not self.dialect.delimited,
        )

    def stored_roles(self) -> dict[str, Any]:
        """What a model keeps, to read the target and the weights of new rows."""
        names = [self.target, *(getattr(self.options, role) for role in _WEIGHTS)]
        notations = {name: self._notation(name) for name in names if name and self._notation(name) != PLAIN}
        return {"notations": notations, "proportion": self.proportion, "label": self._label(str(self.target))}

    def _notation(self, name: str) -> Notation:
        notation = self.notations.get(name, PLAIN)
        return PLAIN if notation == PLAIN else notation  # a file omits only the very default

    def _label(self, name: str) -> str:
        return self.dialect.variable_labels.get(name, "")

    def rows(self, table: Table) -> UsedRows:
        """Read a batch, and drop its incomplete rows and those of no weight."""
        if (subset := self.options.subset) is None:
            return self._complete_rows(table)
        inside = subset_rows(table, subset)  # the others are not counted as dropped, whatever they lack
        rows = self._complete_rows(table.with_columns({subset: inside}).take(inside))
        if rows.kept is not None:
            inside[inside] = rows.kept
        return replace(rows, kept=None if inside.all() else inside)

    def _complete_rows(self, table: Table) -> UsedRows:
        table = with_outcomes(table, self.specials.outcomes, self.notations)
        names = list(self.readings)
        columns = dict(zip(names, table.each(partial(self.read, table), names), strict=True))
        numbers = {name: column for name, column in columns.items() if not isinstance(column, Labels)}
        totals = column_sums(stack(list(numbers.values()))).tolist() if numbers else []
        sums = dict(zip(numbers, totals, strict=True))
        gaps = self._gaps(table, columns, [name for name in sums if not isfinite(sums[name])])
        weights = self._weights(table, columns)
        kept = ~np.logical_or.reduce(list(gaps.values())) if gaps else None
        n_dropped = 0 if kept is None else len(table) - int(np.count_nonzero(kept))
        if weights is not None and not weights.all():
            kept = weights != 0 if kept is None else kept & (weights != 0)
        used = Table(columns, table.origin, Dialect(typed=True))
        if isinstance(table, SparseTable):  # whose columns need no reading, and stay as they are
            used = table.with_columns(columns)
        if kept is not None:
            used, weights = used.take(kept), None if weights is None else weights[kept]
        missing = Counter({name: int(np.count_nonzero(gaps[name])) for name in names if name in gaps})
        shares = None
        if self.options.trials is not None and self.target is not None:
            shares = used.numbers(self.target).astype(np.float64, copy=False)
            shares = shares if self.proportion else shares / used.numbers(self.options.trials)
        sums_hold = kept is None and weights is None
        return UsedRows(used, kept, weights, n_dropped, missing, shares, sums if sums_hold else None)

    def read(self, table: Table, name: str) -> Any:
        """One column of a batch, as numbers or as `Labels`."""
        reading, notation = self.readings[name], self._notation(name)
        levels_allowed = name != self.target and name not in self.amounts
        if name in self.slips and reading in ("numbers", "number labels"):
            _refuse_slip(table, name, notation, levels_allowed or reading != "numbers")
        match reading:
            case "numbers":
                return table.numbers(name, notation, levels_allowed)
            case "dates":
                return table.days(name, notation.day_first)
            case "number labels":
                return table.number_labels(name, notation)
            case "text":
                return table.labels(name, notation.na).renamed(str)
        return table.labels(name)

    def _gaps(self, table: Table, columns: dict[str, Any], doubted: list[str]) -> dict[str, np.ndarray]:
        """For each column whose missing values cost rows, a mask of them. Numbers not `doubted` have none."""
        gaps = missing_numbers(table, {name: columns[name] for name in doubted})
        for name, column in columns.items():
            if isinstance(column, Labels) and column.codes.min(initial=0) < 0:
                gaps[name] = column.codes < 0
        gaps = {name: mask for name, mask in gaps.items() if name not in self.may_be_missing}
        if gaps and self.options.missing == "error":
            name = next(iter(gaps))
            raise DataError(
                f"Column {name!r} has a missing value in {table.origin.describe(int(gaps[name].argmax()))}. "
                f"Fill it in, or pass {option('missing', 'drop')} or {option('missing', 'impute')}."
            )
        return gaps

    def _weights(self, table: Table, columns: dict[str, Any]) -> np.ndarray | None:
        def refuse(name: str, wrong: np.ndarray, rule: str) -> None:
            if wrong.any():
                raise DataError(f"{table.cell(name, int(wrong.argmax()))}, but {rule}. Correct that row.")

        weights = None
        for role in _WEIGHTS:
            if (name := getattr(self.options, role)) is not None:
                values = columns[name].astype(np.float64, copy=False)
                refuse(name, values < 0, f"{role} cannot be negative")
                weights = values if weights is None else weights * values
        if self.options.trials is not None and self.target is not None:
            target, trials = columns[self.target], columns[self.options.trials]
            which = "the trials of a proportion" if self.proportion else "trials"
            refuse(self.options.trials, trials % 1 > 0, f"{which} must be whole numbers")
            if self.proportion:
                refuse(self.target, (target < 0) | (target > 1), "a proportion runs from 0 to 1")
            else:
                refuse(self.target, target % 1 > 0, "with trials the target is a count of successes")
                refuse(self.target, (target < 0) | (target > trials), "successes run from 0 to the trials")
        return weights


def _reading(request: Request, name: str, type_: ColumnType) -> Reading:
    kind, options = type_.kind, request.options
    if name in request.amounts:
        if name in request.as_levels or name in options.categorical:
            raise DataError(f"Column {name!r} must be numbers, so it cannot also be levels. Use a copy.")
        return "numbers"
    if name == request.target and options.trials is not None:
        return "numbers"
    if kind == "declared":
        return "declared"
    if name in options.categorical or kind == "text":
        return "text"
    if kind == "empty":
        raise DataError(f"Column {name!r} has no values. Leave it out, or check the file.")
    if name not in request.as_levels:
        return "dates" if kind == "dates" else "numbers"
    # A word among numeric classes is a slip, unless the user listed them; among levels it is one more.
    words_belong = name != request.target or options.order is not None
    is_text = kind == "dates" or type_.notation.unit or (type_.slips and words_belong)
    return "text" if is_text else "number labels"


def _refuse_slip(table: Table, name: str, notation: Notation, levels_allowed: bool) -> None:
    """Training stops at what scoring would let by: true among numbers, or a bare number among units."""
    if isinstance(table.unlabelled(name), np.ndarray):
        return
    rows = [table.parsed(name, notation).first_unread]
    if notation.unit and (bare := ~np.isnan(table.parsed(name, Notation(notation.decimal)).values)).any():
        rows.append(int(bare.argmax()))
    if found := [row for row in rows if row is not None]:
        table.refuse_number(name, min(found), notation, levels_allowed)


def _as_numbers(levels: list[Any]) -> list[Any]:
    if str not in set(map(type, levels)):
        return levels
    numbers = []
    for level in levels:
        number = number_label(level) if isinstance(level, str) else level
        if level is not None and (number is None or str(number) != str(level)):
            return levels
        numbers.append(number)
    return numbers if len(set(numbers)) == len(numbers) else levels
