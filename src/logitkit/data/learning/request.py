"""Which columns a fit uses, and for what."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

from logitkit.data.encoding.factors import Levels, Linear
from logitkit.data.learning.formula import Product, parse_formula
from logitkit.data.options import ColumnOptions
from logitkit.data.table import Table
from logitkit.data.table.cells import clean
from logitkit.errors import DataError

_AMOUNTS = ("weights", "sampling_weights", "trials", "offset")
_ROLES = (*_AMOUNTS, "cluster")


@dataclass(frozen=True)
class Columns:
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
class Request(Columns):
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
