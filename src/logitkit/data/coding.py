"""Decide an encoding from a plan and the summary of the rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import isfinite, prod

from logitkit.data.encoding import Encoding
from logitkit.data.factors import Factor, Levels, Missing, Spline, Term
from logitkit.data.formula import Product
from logitkit.data.levels import as_numbers, position_of, settle_levels
from logitkit.data.limits import MAX_COLUMNS
from logitkit.data.messages import quoted
from logitkit.data.plan import Plan
from logitkit.data.summary import Summary
from logitkit.data.variables import Categorical, Numeric, Variable
from logitkit.errors import DataError
from logitkit.findings import Finding

Quantiles = Callable[[str, Sequence[float]], list[float]]  # of a numeric variable, at these shares


def settle_encoding(
    plan: Plan, summary: Summary, quantiles: Quantiles, penalized: bool
) -> tuple[Encoding, list[Finding]]:
    """The encoding, still without the means of its columns."""
    variables: dict[str, Variable] = {
        name: _numeric(plan, summary, name, quantiles)
        if name in summary.sums
        else _categorical(plan, summary, name)
        for name in plan.variables
    }
    splines = {f for product in plan.products for f in product if isinstance(f, Spline)}
    placed: dict[Factor, Factor] = {spline: _with_knots(spline, quantiles) for spline in splines}
    products = _coded(plan.products, penalized, set(plan.options.unpenalized))
    terms = [Term(tuple(placed.get(f, f) for f in product) if placed else product) for product in products]
    terms += [Term((Missing(name),)) for name in variables if name in summary.unknown]
    # Against a reference, a column with one level has nothing to compare.
    single = [name for name, v in variables.items() if isinstance(v, Categorical) and len(v.levels) == 1]
    if single:
        terms = [term for term in terms if not any(Levels(name) in term.factors for name in single)]
        used = {name for term in terms for name in term.variables}
        single = [name for name in single if name not in used]
    findings = [
        Finding("constant", [name], f"Column {name!r} is always {quoted(level)}, so it was left out.")
        for name in single
        for level in variables.pop(name).levels  # type: ignore[union-attr]
    ]
    sizes = {name: len(v.levels) for name, v in variables.items() if isinstance(v, Categorical)}
    widths = [prod(sizes.get(f.variable) or len(f.names) for f in term.factors) for term in terms]  # type: ignore[union-attr]
    if sum(widths) > MAX_COLUMNS:
        widest = terms[widths.index(max(widths))].label
        raise DataError(
            f"The model would have {sum(widths):,} columns, {max(widths):,} of them for {widest}; the limit is "
            f"{MAX_COLUMNS:,}. Group rare levels, or cross fewer columns."
        )
    return Encoding(list(variables.values()), terms, [], plan.options.offset), findings


def _numeric(plan: Plan, summary: Summary, name: str, quantiles: Quantiles) -> Numeric:
    total, unknown, fill = summary.sums[name], summary.unknown.get(name, 0.0), None
    if not isfinite(total):
        raise DataError(f"The values of column {name!r} are too large to add up. Give them in larger units.")
    if plan.options.missing == "impute":
        if unknown >= summary.weight * (1 - 1e-12):
            raise DataError(f"Column {name!r} has no values in the rows used. Leave it out.")
        (fill,) = quantiles(name, [0.5])
        total += fill * unknown
    return Numeric(name, total / summary.weight, fill, date=plan.readings[name] == "dates")


def _categorical(plan: Plan, summary: Summary, name: str) -> Categorical:
    weights = settle_levels(plan, name, summary.levels[name])
    levels = list(weights)
    if name in (reference := plan.options.reference or {}):
        levels.insert(0, levels.pop(position_of(reference[name], levels, "The reference", name)))
    frequencies = [weights[level] / summary.weight for level in levels]
    return Categorical(name, as_numbers(levels), frequencies, imputed=plan.options.missing == "impute")


def _with_knots(spline: Spline, quantiles: Quantiles) -> Spline:
    knots = tuple(dict.fromkeys(quantiles(spline.variable, spline.knots)))
    if len(knots) < 3:
        raise DataError(
            f"Column {spline.variable!r} has too few different values for a spline. "
            f"Use it as it is, or as C({spline.variable})."
        )
    return Spline(spline.variable, knots)


def _coded(products: list[Product], penalized: bool, unpenalized: set[str]) -> list[Product]:
    """Choose for each categorical factor between all its levels and all but the reference.

    Under a penalty no level is special. Otherwise R's rule holds: the reference is left out if the rest of the
    term is the intercept or lies within an earlier term, which then spans that level's column.
    """
    earlier: defaultdict[Factor, list[frozenset[Factor]]] = defaultdict(list)

    def code(factor: Factor, product: Product) -> Factor:
        if not isinstance(factor, Levels):
            return factor
        if penalized and not all(other.variable in unpenalized for other in product):
            return Levels(factor.variable, full=True)
        rest = [other for other in product if other != factor]
        spanned = not rest or any(term.issuperset(rest) for term in earlier[rest[0]])
        return Levels(factor.variable, full=not spanned)

    coded = []
    for product in products:
        coded.append(tuple(code(factor, product) for factor in product))
        for factor in product:
            earlier[factor].append(frozenset(product))
    return coded
