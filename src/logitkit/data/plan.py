"""Which columns a fit uses and how each is read, and so which rows it keeps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from logitkit.data.cells import clean
from logitkit.data.columns import Labels, Text, is_missing
from logitkit.data.encoder import not_finite
from logitkit.data.factors import Factor, Levels, Linear
from logitkit.data.formula import Product, parse_formula
from logitkit.data.messages import listing, option
from logitkit.data.options import ColumnOptions
from logitkit.data.profiles import Profile, Type
from logitkit.data.table import Table
from logitkit.errors import DataError
from logitkit.findings import Finding

Reading = Literal["numbers", "dates", "text", "number labels", "declared"]
Profiles = dict[str, Profile]

_AMOUNTS = ("weights", "sampling_weights", "trials", "offset")
_ROLES = (*_AMOUNTS, "cluster")


@dataclass(frozen=True)
class Request:
    """What the user asked for, with every name checked against the columns."""

    target: str | None
    products: list[Product]
    optional: set[str]  # the columns that nobody named, which may be left out
    options: ColumnOptions

    @classmethod
    def of(cls, formula: str | None, table: Table, options: ColumnOptions) -> Request:
        """`formula` may be just the target's name, or None to encode predictors alone."""
        options = _with_found_names(options, table.find)
        roles = {name: role for role in _ROLES if (name := getattr(options, role)) is not None}
        others = [name for name in table.columns if name not in roles]
        if isinstance(formula, str) and "~" in formula and clean(formula) not in table:
            if options.features is not None:
                raise DataError("Both a formula and features name the predictors. Give one or the other.")
            parsed = parse_formula(formula, table.find, others)
            target, products, named = parsed.target, parsed.products, parsed.named
        else:
            target = None if formula is None else table.find(formula)  # type: ignore[assignment]
            features = (
                [name for name in others if name != target] if options.features is None else options.features
            )
            products, named = [(Linear(name),) for name in features], set(options.features or ())
        used = {factor.variable for product in products for factor in product}
        if target in used or target in roles:
            role = roles.get(target, "a predictor")
            raise DataError(f"Column {target!r} is both the target and {role}. Use it for one of them only.")
        named = {*named, *options.categorical, *(options.reference or ()), *options.unpenalized}
        for name in sorted(
            {*options.categorical, *(options.reference or ())} - {*used, target, options.cluster}
        ):
            raise DataError(
                f"categorical or reference names {name!r}, which is not in the model. Add or remove it."
            )
        return cls(target, products, used - named, options)

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(factor.variable for product in self.products for factor in product))

    @property
    def _labelled(self) -> list[str]:
        return [name for name in (self.target, self.options.cluster) if name is not None]

    def profile(self, table: Table) -> Profiles:
        return {name: Profile.of(table, name) for name in [*self.variables, *self._labelled]}

    def compact(self, table: Table) -> Table:
        """The columns that the fit needs, as numbers or codes wherever that loses nothing: small, to be stored."""
        amounts = [name for role in _AMOUNTS if (name := getattr(self.options, role)) is not None]
        columns = {name: table[name] for name in [*self.variables, *self._labelled, *amounts]}
        as_typed = {*self.options.categorical, self.options.cluster}
        for name, column in columns.items():
            if isinstance(column, Text):
                plain = (
                    name not in as_typed
                    and not table.parsed(name).unread
                    and not Profile.of(table, name).stated
                )
                columns[name] = table.numbers(name) if plain else column.labels
        return replace(table, columns=columns)

    def plan(self, profiles: Profiles) -> Plan:
        """Decide the type of every column from the profiles of all rows."""
        options, target = self.options, self.target
        grouped = options.weights is not None or options.trials is not None
        unusable = {
            name: why
            for name in self.variables
            if name in self.optional and (why := profiles[name].why_unusable(name, grouped))
        }
        if len(unusable) == len(self.variables) == 1 and "numbers the rows" in unusable.values():
            unusable = {}  # it is all there is: a dose or a year, more likely than a counter
        if unusable and len(unusable) == len(self.variables):
            reasons = listing([f"{name!r} {why}" for name, why in unusable.items()])
            raise DataError(
                f"No column can serve as a predictor: {reasons}. Name the ones to use in a formula."
            )
        products = [p for p in self.products if not any(factor.variable in unusable for factor in p)]
        as_levels = {f.variable for product in products for f in product if isinstance(f, Levels)}
        readings: dict[str, Reading] = {}
        for name in [*(name for name in self.variables if name not in unusable), *self._labelled]:
            if (kind := profiles[name].type) == "empty" and name not in options.categorical:
                raise DataError(f"Column {name!r} has no values. Leave it out, or check the file.")
            if name in readings:
                continue
            if name == target and options.trials is not None:
                readings[name] = "numbers"
            elif name in options.categorical:
                readings[name] = "declared" if kind == "declared" else "text"
            elif name in as_levels or name in (options.reference or ()) or name in self._labelled:
                lenient = name != target or options.order is not None
                readings[name] = _as_levels("text" if lenient and profiles[name].n_words else kind)
            else:
                readings[name] = {"number": "numbers", "truth": "numbers", "date": "dates"}.get(kind, kind)  # type: ignore[assignment]
        for role in _AMOUNTS:
            if (name := getattr(options, role)) is not None and readings.setdefault(
                name, "numbers"
            ) != "numbers":
                raise DataError(
                    f"Column {name!r} gives the {role}, so it cannot also hold levels. Use a copy."
                )
        typed = dict.fromkeys(
            tuple(dict.fromkeys(_typed(f, readings[f.variable]) for f in p)) for p in products
        )
        return Plan(target, list(typed), readings, options, _left_out(unusable))


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of one batch that the fit uses, with every column read."""

    table: Table
    kept: np.ndarray | None  # a mask over the batch, unless all its rows are used
    weights: np.ndarray | None  # the user's, times the trials
    n_dropped: int
    missing: Counter[str]  # rows by column


@dataclass(frozen=True)
class Plan:
    """The terms, and how to read each column."""

    target: str | None
    products: list[Product]
    readings: dict[str, Reading]
    options: ColumnOptions
    findings: list[Finding]

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(factor.variable for product in self.products for factor in product))

    def rows(self, table: Table) -> Rows:
        """Read a batch, and drop its incomplete rows and those of no weight."""
        options = self.options
        columns = {name: _read(table, name, reading, self) for name, reading in self.readings.items()}
        gaps = {}
        for name in not_finite(
            {n: column for n, column in columns.items() if isinstance(column, np.ndarray)}
        ):
            table.require_finite(name, columns[name])  # type: ignore[arg-type]
            gaps[name] = is_missing(columns[name])
        for name, column in columns.items():
            if isinstance(column, Labels) and column.codes.min(initial=0) < 0:
                gaps[name] = is_missing(column)
        if options.missing == "error":
            for name in gaps:
                fix = f"Fill it in, or pass {option('missing', 'drop')} or {option('missing', 'impute')}."
                table.require_complete(name, columns[name], fix)
        if options.missing == "impute":
            required = {self.target, *(getattr(options, role) for role in _ROLES)}
            gaps = {name: mask for name, mask in gaps.items() if name in required}
        weights = self._weights(table, columns)
        kept, n_dropped = None, 0
        if gaps:
            kept = ~np.logical_or.reduce(list(gaps.values()))
            n_dropped = len(table) - int(np.count_nonzero(kept))
        if weights is not None and not weights.all():
            kept = weights != 0 if kept is None else kept & (weights != 0)
        used = Table(columns, table.origin, typed=True)
        missing = Counter({name: int(np.count_nonzero(gaps[name])) for name in columns if name in gaps})
        if kept is None:
            return Rows(used, None, weights, 0, missing)
        return Rows(used.take(kept), kept, None if weights is None else weights[kept], n_dropped, +missing)

    def _weights(self, table: Table, columns: dict[str, Any]) -> np.ndarray | None:
        weights = None
        for role in ("weights", "sampling_weights", "trials"):
            if (name := getattr(self.options, role)) is not None:
                values = columns[name].astype(np.float64, copy=False)
                _refuse(table, name, values < 0, f"but {role} cannot be negative")
                weights = values if weights is None else weights * values
        if self.options.trials is not None and self.target is not None:
            successes, trials = columns[self.target], columns[self.options.trials]
            _refuse(table, self.options.trials, trials % 1 > 0, "but trials must be whole numbers")
            _refuse(
                table,
                self.target,
                (successes < 0) | (successes > trials),
                "but successes run from 0 to the trials",
            )
            _refuse(table, self.target, successes % 1 > 0, "but with trials the target counts successes")
        return weights


def merge_profiles(one: Profiles, other: Profiles) -> Profiles:
    return {name: profile.merged(other[name]) for name, profile in one.items()}


def _refuse(table: Table, name: str, wrong: np.ndarray, rule: str) -> None:
    if wrong.any():
        raise DataError(f"{table.cell(name, int(wrong.argmax()))}, {rule}. Correct that row.")


def _read(table: Table, name: str, reading: Reading, plan: Plan) -> np.ndarray | Labels:
    if reading == "numbers":
        amount = name == plan.target or any(name == getattr(plan.options, role) for role in _AMOUNTS)
        return table.numbers(name, levels_allowed=not amount)
    if reading == "dates":
        return table.days(name)
    if reading == "number labels":
        return table.number_labels(name)
    return table.labels(name) if reading == "declared" else table.labels(name).renamed(str)


def _as_levels(kind: Type) -> Reading:
    return "number labels" if kind in ("number", "truth") else "declared" if kind == "declared" else "text"


def _typed(factor: Factor, reading: Reading) -> Factor:
    if reading in ("numbers", "dates") or isinstance(factor, Levels):
        return factor
    if type(factor) is Linear:
        return Levels(factor.variable)
    raise DataError(
        f"{factor.names[0]} needs numbers, but column {factor.variable!r} holds levels. Use it as it is."
    )


def _left_out(unusable: dict[str, str]) -> list[Finding]:
    return [
        Finding("constant", [name], f"Column {name!r} {why}, so it was left out.")
        if why == "has no values"
        else Finding(
            "identifier",
            [name],
            f"Column {name!r} {why}, so it was left out. Name it in a formula to use it.",
        )
        for name, why in unusable.items()
        if not (why == "has no values" and name.startswith("Unnamed: "))
    ]


def _with_found_names(options: ColumnOptions, find: Callable[[object], str]) -> ColumnOptions:
    def found(names: Iterable[object]) -> list[str]:
        return list(dict.fromkeys(map(find, [names] if isinstance(names, str) else names)))

    roles = {role: getattr(options, role) for role in _ROLES}
    for role, name in roles.items():
        if not isinstance(name, str | int | None):
            raise DataError(
                f"{role} must be the name of a column. Add the values to the data, and name them."
            )
    return ColumnOptions(
        features=None if options.features is None else found(options.features),
        kind=options.kind,
        event=options.event,
        order=options.order,
        categorical=found(options.categorical),
        reference={find(name): level for name, level in (options.reference or {}).items()},
        missing=options.missing,
        unpenalized=found(options.unpenalized),
        **{role: None if name is None else find(name) for role, name in roles.items()},
    )
