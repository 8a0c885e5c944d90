"""Which columns a fit uses, and for what."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from logitkit.data.encoding.expressions import numeric_sources, sources
from logitkit.data.encoding.factors import Banded, Cases, Factor, Linear, Product
from logitkit.data.formula import Specials, parse_formula
from logitkit.data.options import ColumnOptions
from logitkit.data.table import Table
from logitkit.data.table.cells import clean
from logitkit.errors import DataError

_AMOUNTS = ("weights", "sampling_weights", "trials", "offset", "subset")
_GROUPINGS = ("cluster", "matched", "strata")
_ROLES = (*_AMOUNTS, *_GROUPINGS)


@dataclass(frozen=True)
class Columns:
    target: str | None
    products: list[Product]
    options: ColumnOptions  # with every name as the table spells it
    specials: Specials = field(default_factory=Specials, kw_only=True)

    @cached_property
    def factors(self) -> list[Factor]:
        """Those of the terms, and of the random slopes."""
        products = [*self.products, *(product for term in self.specials.random for product in term.products)]
        return list(dict.fromkeys(factor for product in products for factor in product))

    @cached_property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for factor in self.factors for name in factor.variables))

    @cached_property
    def offsets(self) -> list[str]:
        return [*sources(self.options.offset), *sources(self.specials.offset)]

    @cached_property
    def amounts(self) -> list[str]:
        """The columns of weights, trials and offsets."""
        return list(dict.fromkeys([*_named(self.options, _AMOUNTS).values(), *self.offsets]))

    @cached_property
    def groupings(self) -> list[str]:
        """The columns that say which rows belong together."""
        groups = (name for term in self.specials.random for name in term.groups)
        return list(dict.fromkeys([*_named(self.options, _GROUPINGS).values(), *groups]))

    @cached_property
    def labelled(self) -> list[str]:
        """The columns of classes and of groupings."""
        return self.groupings if self.target is None else [self.target, *self.groupings]

    @cached_property
    def only_banded(self) -> set[str]:
        """The variables that enter only through bands, where missing values have a band of their own."""
        others = {
            name for factor in self.factors if not isinstance(factor, Banded) for name in factor.variables
        }
        return set(self.variables) - others

    @cached_property
    def may_be_missing(self) -> set[str]:
        """The columns whose missing values cost no row."""
        allowed = set(self.variables) if self.options.missing == "impute" else self.only_banded
        return allowed - {*self.labelled, *self.amounts, *self.outcome_sources}

    @cached_property
    def outcome_sources(self) -> list[str]:
        """The columns from which the formula computes a target or trials."""
        return list(
            dict.fromkeys(name for outcome in self.specials.outcomes.values() for name in sources(outcome))
        )

    @cached_property
    def source_columns(self) -> list[str]:
        """All the columns that are to be read."""
        names = dict.fromkeys([*self.variables, *self.labelled, *self.amounts, *self.outcome_sources])
        return [name for name in names if name not in self.specials.outcomes]


@dataclass(frozen=True)
class Request(Columns):
    """What the user asked for, checked against the names of the columns."""

    named: set[str]  # the columns that were written out

    @classmethod
    def of(cls, formula: str | None, table: Table, options: ColumnOptions) -> Request:
        """`formula` may be just the target's name, or None to encode predictors alone."""
        options = _with_found_names(options, table.find)
        roles = {name: role for role, name in _named(options, _ROLES).items()}
        others = [name for name in table.columns if name not in roles]
        target: str | None
        if isinstance(formula, str) and "~" in formula and clean(formula) not in table:
            if options.features is not None:
                raise DataError("Both a formula and features name the predictors. Give one or the other.")
            target, products, named, specials = parse_formula(formula, table.columns, table.find, others)
        else:
            target = None if formula is None else table.find(formula)
            named, specials = set(options.features or ()), Specials()
            features = [n for n in others if n != target] if options.features is None else options.features
            products = [(Linear(name),) for name in features]
        if specials.trials is not None:
            if options.trials is not None:
                raise DataError("Both cbind() and trials give the trials. Give one or the other.")
            options, roles[specials.trials] = replace(options, trials=specials.trials), "trials"

        request = cls(target, products, options, named, specials=specials)
        used = set(request.variables)
        roles |= {name: "grouping" for name in request.groupings if name not in roles}
        if target in used or target in roles:
            role = f"the {roles[target]}" if target in roles else "a predictor"
            raise DataError(f"Column {target!r} is both the target and {role}. Use it for one of them only.")
        as_levels = {*options.categorical, *(options.reference or ())}
        if unused := as_levels - {*used, *request.labelled, *request.outcome_sources}:
            raise DataError(
                f"categorical or reference names {min(unused)!r}, which is not a predictor. "
                "Add it to the model, or leave it out of that option."
            )
        return request

    @cached_property
    def optional(self) -> set[str]:
        """The columns that nobody named, which may be left out."""
        options = self.options
        return set(self.variables).difference(
            self.named, options.categorical, options.reference or (), options.unpenalized
        )

    @cached_property
    def as_levels(self) -> set[str]:
        """The columns whose values are levels, even if they are numbers.

        factor(x) leaves x a number if another term needs one. C(x) also takes over terms that just name x.
        """
        wrapped = [f for f in self.factors if isinstance(f, Cases) and isinstance(f.argument, str)]
        declared = {Linear(factor.argument) for factor in wrapped if factor.function == "C"}
        others = set(self.factors) - {*wrapped, *declared}
        numbers = {name for factor in others for name in numeric_sources(factor.argument)}
        levels = {str(factor.argument) for factor in wrapped} - {*numbers, *self.amounts}
        return {*levels, *(self.options.reference or ()), *(set(self.labelled) - set(self.variables))}


def _named(options: ColumnOptions, roles: Iterable[str]) -> dict[str, str]:
    """The column of each of these roles that has one."""
    return {role: name for role in roles if (name := getattr(options, role)) is not None}


def _with_found_names(options: ColumnOptions, find: Callable[[object], str]) -> ColumnOptions:
    found: dict[str, Any] = {role: find(name) for role, name in _named(options, _ROLES).items()}
    for option in ("features", "categorical", "unpenalized"):
        if names := getattr(options, option):
            found[option] = list(dict.fromkeys(map(find, names)))
    if options.reference:
        found["reference"] = {find(name): level for name, level in options.reference.items()}
    return replace(options, **found) if found else options
