"""Decide an encoding from a plan and the summary of the rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from math import isfinite, prod

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.factors import Factor, Levels, Linear, Missing, Spline, Term
from logitkit.data.encoding.variables import Categorical, Numeric, Variable
from logitkit.data.learning.formula import Product
from logitkit.data.learning.levels import as_numbers, position_of, settle_levels
from logitkit.data.learning.plan import Plan
from logitkit.data.learning.summary import Summary
from logitkit.data.limits import MAX_COLUMNS
from logitkit.data.messages import quoted
from logitkit.errors import DataError
from logitkit.findings import Finding

Quantiles = Mapping[str, Mapping[float, float]]  # by variable and share


def quantiles_wanted(plan: Plan, summary: Summary) -> dict[str, list[float]]:
    """The shares at which imputation and splines need each variable's quantiles."""
    for name, weight in summary.unknown.items():
        if weight >= summary.weight * (1 - 1e-12):
            raise DataError(f"Column {name!r} has no values in the rows used. Leave it out.")
    wanted = {name: {0.5} for name in summary.sums} if plan.options.missing == "impute" else {}
    for spline in _splines(plan):
        wanted.setdefault(spline.variable, set()).update(spline.knots)
    return {name: sorted(shares) for name, shares in wanted.items()}


def settle_encoding(
    plan: Plan, summary: Summary, quantiles: Quantiles, penalized: bool, findings: list[Finding]
) -> Encoding:
    """The encoding, still without the means of its columns. Whatever it leaves out is added to `findings`."""
    variables: dict[str, Variable] = {}
    n_levels = {}
    for name in plan.variables:
        if name in summary.sums:
            variables[name] = _numeric(plan, summary, name, quantiles)
            continue
        variable = _categorical(plan, summary, name)
        if len(variable.levels) > 1:
            variables[name], n_levels[name] = variable, len(variable.levels)
        else:
            message = f"Column {name!r} is always {quoted(variable.level_names[0])}, so it was left out."
            findings.append(Finding("constant", [name], message))
    products = plan.products
    if len(variables) < len(plan.variables):  # a constant factor is 1: x:constant is x
        products = [
            tuple(factor for factor in product if factor.variable in variables) for product in products
        ]
        products = sorted(dict.fromkeys(filter(None, products)), key=len)
    if n_levels:
        products = _coded(products, penalized, set(plan.options.unpenalized))
    if placed := {spline: _with_knots(spline, quantiles) for spline in _splines(plan)}:
        products = [tuple(placed[f] if isinstance(f, Spline) else f for f in product) for product in products]
    terms = [*map(Term, products), *(Term((Missing(name),)) for name in variables if name in summary.unknown)]
    _require_few_columns(terms, n_levels)
    return Encoding(list(variables.values()), terms, [], plan.options.offset)


def main_effect_means(encoding: Encoding) -> list[float] | None:
    """The means of the design columns, unless interactions or transforms make them need a pass."""
    means = []
    for term in encoding.terms:
        factor, variable = term.factors[0], encoding.variable[term.factors[0].variable]
        if len(term.factors) > 1 or type(factor) not in (Linear, Levels):
            return None
        if isinstance(variable, Numeric):
            means.append(variable.mean)
        else:
            means += variable.frequencies[encoding.picks(factor).start :]
    return means


def _numeric(plan: Plan, summary: Summary, name: str, quantiles: Quantiles) -> Numeric:
    if not isfinite(summary.sums[name]):
        raise DataError(f"The values of column {name!r} are too large to add up. Give them in larger units.")
    fill = quantiles[name][0.5] if plan.options.missing == "impute" else None
    total = summary.sums[name] + (fill or 0.0) * summary.unknown.get(name, 0.0)
    return Numeric(name, total / summary.weight, fill, date=plan.readings[name] == "dates")


def _categorical(plan: Plan, summary: Summary, name: str) -> Categorical:
    weights = settle_levels(plan, name, summary.levels[name])
    levels = list(weights)
    if name in (reference := plan.options.reference or {}):
        levels.insert(0, levels.pop(position_of(reference[name], levels, "The reference", name)))
    frequencies = [weights[level] / summary.weight for level in levels]
    return Categorical(name, as_numbers(levels), frequencies, imputed=plan.options.missing == "impute")


def _splines(plan: Plan) -> Iterator[Spline]:
    return (factor for product in plan.products for factor in product if isinstance(factor, Spline))


def _with_knots(spline: Spline, quantiles: Quantiles) -> Spline:
    knots = tuple(dict.fromkeys(quantiles[spline.variable][share] for share in spline.knots))
    if len(knots) < 3:
        raise DataError(
            f"Column {spline.variable!r} has too few different values for a spline. "
            f"Use it as it is, or as C({spline.variable})."
        )
    return Spline(spline.variable, knots)


def _coded(products: list[Product], penalized: bool, unpenalized: set[str]) -> list[Product]:
    """Choose for each categorical factor between all its levels and all but the reference.

    Under a penalty no level is special. Otherwise R's rule holds: the reference is left out if the rest of
    the term is the intercept or lies within an earlier term, which then spans that level's column.
    """
    earlier: defaultdict[Factor, list[Product]] = defaultdict(list)

    def code(factor: Factor, product: Product) -> Factor:
        if not isinstance(factor, Levels):
            return factor
        if penalized and not all(other.variable in unpenalized for other in product):
            return Levels(factor.variable, full=True)
        rest = [other for other in product if other != factor]
        spanned = not rest or any(all(other in term for other in rest) for term in earlier[rest[0]])
        return Levels(factor.variable, full=not spanned)

    coded = []
    for product in products:
        coded.append(tuple(code(factor, product) for factor in product))
        for factor in product:
            earlier[factor].append(product)
    return coded


def _require_few_columns(terms: list[Term], n_levels: Mapping[str, int]) -> None:
    def width(factor: Factor) -> int:
        return n_levels[factor.variable] if isinstance(factor, Levels) else len(factor.names)

    widths = [prod(map(width, term.factors)) for term in terms]
    if sum(widths) > MAX_COLUMNS:
        widest = terms[widths.index(max(widths))].label
        raise DataError(
            f"The model would have {sum(widths):,} columns, most of all for {widest}; the limit is "
            f"{MAX_COLUMNS:,}. Group rare levels, or cross fewer columns."
        )
