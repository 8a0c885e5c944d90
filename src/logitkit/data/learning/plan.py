"""How each column of a fit is read, and so which rows it keeps."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from logitkit.data.encoding.encoder import missing_numbers
from logitkit.data.encoding.factors import Factor, Levels, Linear
from logitkit.data.learning.profiles import EMPTY, ONE_VALUE, ROW_COUNTER, Profile, Type
from logitkit.data.learning.request import Columns, Request
from logitkit.data.messages import listing, option
from logitkit.data.table import Table
from logitkit.data.table.columns import Labels, Text
from logitkit.errors import DataError
from logitkit.findings import Finding

Reading = Literal["numbers", "dates", "text", "number labels", "declared"]
Profiles = dict[str, Profile]

_AS_VALUES: dict[Type, Reading] = {"number": "numbers", "truth": "numbers", "date": "dates"}
_AS_LEVELS: dict[Type, Reading] = {"number": "number labels", "truth": "number labels"}


def profile_columns(request: Request, table: Table) -> Profiles:
    names = list(dict.fromkeys([*request.variables, *request.labelled]))
    return dict(zip(names, table.each(partial(Profile.of, table), names), strict=True))


def compact(request: Request, table: Table) -> Table:
    """The columns that the fit needs, as numbers or codes, which take less room than their text."""
    columns = {name: table[name] for name in [*request.variables, *request.labelled, *request.amounts]}
    as_typed = {*request.options.categorical, *request.as_levels}
    for name, column in columns.items():
        if isinstance(column, Text):
            profile = Profile(stated="text") if name in as_typed else Profile.of(table, name)
            if not (profile.n_words or profile.stated):
                columns[name] = table.numbers(name)
            elif not profile.n_skipped:
                columns[name] = column.labels
    return replace(table, columns=columns)


def make_plan(request: Request, profiles: Profiles) -> Plan:
    """Decide the type of every column from the profiles of all rows."""
    unusable = _unusable(request, profiles)
    products = [p for p in request.products if not unusable or all(f.variable not in unusable for f in p)]
    readings: dict[str, Reading] = {
        name: _reading(request, name, profile) for name, profile in profiles.items() if name not in unusable
    }
    for name in request.amounts:
        if readings.setdefault(name, "numbers") != "numbers":
            raise DataError(f"Column {name!r} must be numbers, so it cannot also be levels. Use a copy.")
    typed = {tuple(dict.fromkeys(_typed(f, readings[f.variable]) for f in p)): None for p in products}
    day_first = {name: p.day_first.most_common()[0][0] for name, p in profiles.items() if p.day_first}
    return Plan(request.target, list(typed), request.options, readings, _left_out(unusable), day_first)


def _unusable(request: Request, profiles: Profiles) -> dict[str, str]:
    grouped = request.options.weights is not None or request.options.trials is not None
    imputed = request.options.missing == "impute"
    unusable = {
        name: why
        for name in request.variables
        if name in request.optional and (why := profiles[name].why_unusable(name, grouped, imputed))
    }
    if not unusable or len(unusable) < len(request.variables):
        return unusable
    if list(unusable.values()) == [ROW_COUNTER]:  # all there is, so a dose or a year
        return {}
    reasons = listing([f"{name!r} {why}" for name, why in unusable.items()])
    raise DataError(f"No column can serve as a predictor: {reasons}. Name the ones to use in a formula.")


def _reading(request: Request, name: str, profile: Profile) -> Reading:
    kind, options = profile.type, request.options
    if name == request.target and options.trials is not None:
        return "numbers"
    if kind == "declared":
        return "declared"
    if name in options.categorical:
        return "text"
    if kind == "empty":
        raise DataError(f"Column {name!r} has no values. Leave it out, or check the file.")
    if kind == "number" and len(profile.commas) > 1:
        raise DataError(
            f"Only some parts of column {name!r} show decimal commas. Pass {option('decimal', ',')} if "
            "all have them, or write all numbers one way."
        )
    if name not in request.as_levels:
        return _AS_VALUES.get(kind, "text")
    # A word among numeric classes is a slip, unless the user listed them; among levels it is one more.
    words_belong = name != request.target or options.order is not None
    return "text" if profile.n_words and words_belong else _AS_LEVELS.get(kind, "text")


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of one batch that the fit uses, with every column read."""

    table: Table
    kept: np.ndarray | None  # a mask over the batch, unless all its rows are used
    weights: np.ndarray | None  # the user's, times the trials
    n_dropped: int
    missing: Counter[str]  # dropped rows by column


@dataclass(frozen=True)
class Plan(Columns):
    """The terms, and how to read each column."""

    readings: dict[str, Reading]
    findings: list[Finding]
    day_first: dict[str, bool] = field(default_factory=dict)  # of dates, since one batch may not show it

    def rows(self, table: Table) -> Rows:
        """Read a batch, and drop its incomplete rows and those of no weight."""
        names = list(self.readings)
        columns = dict(zip(names, table.each(partial(self._read, table), names), strict=True))
        gaps = self._gaps(table, columns)
        weights = self._weights(table, columns)
        kept = ~np.logical_or.reduce(list(gaps.values())) if gaps else None
        n_dropped = 0 if kept is None else len(table) - int(np.count_nonzero(kept))
        if weights is not None and not weights.all():
            kept = weights != 0 if kept is None else kept & (weights != 0)
        used = Table(columns, table.origin, typed=True)
        if kept is None:
            return Rows(used, None, weights, 0, Counter())
        missing = Counter({name: int(np.count_nonzero(gaps[name])) for name in names if name in gaps})
        return Rows(used.take(kept), kept, None if weights is None else weights[kept], n_dropped, missing)

    def _read(self, table: Table, name: str) -> Any:
        match self.readings[name]:
            case "numbers":
                return table.numbers(name, levels_allowed=name != self.target and name not in self.amounts)
            case "dates":
                return table.days(name, self.day_first.get(name))
            case "number labels":
                return table.number_labels(name)
            case "text":
                return table.labels(name).renamed(str)
        return table.labels(name)

    def _gaps(self, table: Table, columns: dict[str, Any]) -> dict[str, np.ndarray]:
        """For each column whose missing values cost rows, a mask of them."""
        gaps = missing_numbers(table, {n: c for n, c in columns.items() if not isinstance(c, Labels)})
        for name, column in columns.items():
            if isinstance(column, Labels) and column.codes.min(initial=0) < 0:
                gaps[name] = column.codes < 0
        if self.options.missing == "impute":
            return {name: gaps[name] for name in (*self.labelled, *self.amounts) if name in gaps}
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
        for role in ("weights", "sampling_weights", "trials"):
            if (name := getattr(self.options, role)) is not None:
                values = columns[name].astype(np.float64, copy=False)
                refuse(name, values < 0, f"{role} cannot be negative")
                weights = values if weights is None else weights * values
        if self.options.trials is not None and self.target is not None:
            successes, trials = columns[self.target], columns[self.options.trials]
            refuse(self.options.trials, trials % 1 > 0, "trials must be whole numbers")
            refuse(self.target, successes % 1 > 0, "with trials the target is a count of successes")
            refuse(self.target, (successes < 0) | (successes > trials), "successes run from 0 to the trials")
        return weights


def merge_profiles(one: Profiles, other: Profiles) -> Profiles:
    return {name: profile.merged(other[name]) for name, profile in one.items()}


def _typed(factor: Factor, reading: Reading) -> Factor:
    if reading in ("numbers", "dates") or isinstance(factor, Levels):
        return factor
    if type(factor) is Linear:
        return Levels(factor.variable)
    raise DataError(
        f"{factor.label} needs numbers, but column {factor.variable!r} holds levels. Use it as is."
    )


def _left_out(unusable: dict[str, str]) -> list[Finding]:
    findings = []
    for name, why in unusable.items():
        message = f"Column {name!r} {why}, so it was left out."
        if why == ONE_VALUE:
            fix = f"With {option('missing', 'impute')} its gaps count as a second value."
            findings.append(Finding("constant", [name], f"{message} {fix}"))
        elif why != EMPTY:
            findings.append(Finding("identifier", [name], f"{message} Name it in a formula to use it."))
        elif not name.startswith("Unnamed: "):
            findings.append(Finding("constant", [name], message))
    return findings
