"""Which columns a fit uses and how each is read, and so which rows it keeps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np

from logitkit.data.encoding.encoder import missing_numbers
from logitkit.data.encoding.factors import Factor, Levels, Linear
from logitkit.data.learning.formula import Product, parse_formula
from logitkit.data.learning.profiles import EMPTY, ONE_VALUE, ROW_COUNTER, Profile, Type
from logitkit.data.messages import listing, option
from logitkit.data.options import ColumnOptions
from logitkit.data.table import Table
from logitkit.data.table.cells import clean
from logitkit.data.table.columns import Labels, Text
from logitkit.errors import DataError
from logitkit.findings import Finding

Reading = Literal["numbers", "dates", "text", "number labels", "declared"]
Profiles = dict[str, Profile]

_AS_VALUES: dict[Type, Reading] = {"number": "numbers", "truth": "numbers", "date": "dates"}
_AS_LEVELS: dict[Type, Reading] = {"number": "number labels", "truth": "number labels"}
_AMOUNTS = ("weights", "sampling_weights", "trials", "offset")
_ROLES = (*_AMOUNTS, "cluster")


@dataclass(frozen=True)
class _Columns:
    target: str | None
    products: list[Product]
    options: ColumnOptions  # with every name as the table spells it

    @cached_property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(factor.variable for product in self.products for factor in product))

    @cached_property
    def amounts(self) -> list[str]:
        """The columns of weights, trials and offsets."""
        return [name for role in _AMOUNTS if (name := getattr(self.options, role)) is not None]

    @cached_property
    def labelled(self) -> list[str]:
        """The columns of classes and clusters."""
        return [name for name in (self.target, self.options.cluster) if name is not None]


@dataclass(frozen=True)
class Request(_Columns):
    """What the user asked for, checked against the names of the columns."""

    optional: set[str]  # the columns that nobody named, which may be left out

    @classmethod
    def of(cls, formula: str | None, table: Table, options: ColumnOptions) -> Request:
        """`formula` may be just the target's name, or None to encode predictors alone."""
        options = _with_found_names(options, table.find)
        roles = {name: role for role in _ROLES if (name := getattr(options, role)) is not None}
        others = [name for name in table.columns if name not in roles]
        target: str | None
        if isinstance(formula, str) and "~" in formula and clean(formula) not in table:
            if options.features is not None:
                raise DataError("Both a formula and features name the predictors. Give one or the other.")
            target, products, named = parse_formula(formula, table.find, others)
        else:
            target = None if formula is None else table.find(formula)
            named = set(options.features or ())
            features = [n for n in others if n != target] if options.features is None else options.features
            products = [(Linear(name),) for name in features]
        used = {factor.variable for product in products for factor in product}
        if target in used or target in roles:
            role = f"the {roles[target]}" if target in roles else "a predictor"
            raise DataError(f"Column {target!r} is both the target and {role}. Use it for one of them only.")
        as_levels = {*options.categorical, *(options.reference or ())}
        if unused := as_levels - {*used, target, options.cluster}:
            raise DataError(
                f"categorical or reference names {min(unused)!r}, which is not a predictor. "
                "Add it to the model, or leave it out of that option."
            )
        return cls(target, products, options, used - {*named, *as_levels, *options.unpenalized})

    @cached_property
    def as_levels(self) -> set[str]:
        """The columns whose values are levels, even if they are numbers."""
        wrapped = (f.variable for product in self.products for f in product if isinstance(f, Levels))
        return {*wrapped, *(self.options.reference or ()), *(set(self.labelled) - set(self.variables))}

    def profile(self, table: Table) -> Profiles:
        names = list(dict.fromkeys([*self.variables, *self.labelled]))
        return dict(zip(names, table.each(partial(Profile.of, table), names), strict=True))

    def compact(self, table: Table) -> Table:
        """The columns that the fit needs, as numbers or codes, which take less room than their text."""
        columns = {name: table[name] for name in [*self.variables, *self.labelled, *self.amounts]}
        as_typed = {*self.options.categorical, *self.as_levels}
        for name, column in columns.items():
            if isinstance(column, Text):
                profile = Profile(stated="text") if name in as_typed else Profile.of(table, name)
                if not (profile.n_words or profile.stated):
                    columns[name] = table.numbers(name)
                elif not profile.n_skipped:
                    columns[name] = column.labels
        return replace(table, columns=columns)

    def plan(self, profiles: Profiles) -> Plan:
        """Decide the type of every column from the profiles of all rows."""
        unusable = self._unusable(profiles)
        products = [p for p in self.products if not unusable or all(f.variable not in unusable for f in p)]
        readings: dict[str, Reading] = {
            name: self._reading(name, profile) for name, profile in profiles.items() if name not in unusable
        }
        for name in self.amounts:
            if readings.setdefault(name, "numbers") != "numbers":
                raise DataError(f"Column {name!r} must be numbers, so it cannot also be levels. Use a copy.")
        typed = {tuple(dict.fromkeys(_typed(f, readings[f.variable]) for f in p)): None for p in products}
        day_first = {name: p.day_first.most_common()[0][0] for name, p in profiles.items() if p.day_first}
        return Plan(self.target, list(typed), self.options, readings, _left_out(unusable), day_first)

    def _unusable(self, profiles: Profiles) -> dict[str, str]:
        grouped = self.options.weights is not None or self.options.trials is not None
        imputed = self.options.missing == "impute"
        unusable = {
            name: why
            for name in self.variables
            if name in self.optional and (why := profiles[name].why_unusable(name, grouped, imputed))
        }
        if not unusable or len(unusable) < len(self.variables):
            return unusable
        if list(unusable.values()) == [ROW_COUNTER]:  # all there is, so a dose or a year
            return {}
        reasons = listing([f"{name!r} {why}" for name, why in unusable.items()])
        raise DataError(f"No column can serve as a predictor: {reasons}. Name the ones to use in a formula.")

    def _reading(self, name: str, profile: Profile) -> Reading:
        kind, options = profile.type, self.options
        if name == self.target and options.trials is not None:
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
        if name not in self.as_levels:
            return _AS_VALUES.get(kind, "text")
        # A word among numeric classes is a slip, unless the user listed them; among levels it is one more.
        words_belong = name != self.target or options.order is not None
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
class Plan(_Columns):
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


def _with_found_names(options: ColumnOptions, find: Callable[[object], str]) -> ColumnOptions:
    def found(names: Iterable[object]) -> list[str]:
        return list(dict.fromkeys(map(find, names)))

    return ColumnOptions(
        features=None if options.features is None else found(options.features),
        kind=options.kind,
        event=options.event,
        order=options.order,
        categorical=found(options.categorical),
        reference={find(name): level for name, level in (options.reference or {}).items()},
        missing=options.missing,
        unpenalized=found(options.unpenalized),
        **{role: find(name) for role in _ROLES if (name := getattr(options, role)) is not None},
    )
