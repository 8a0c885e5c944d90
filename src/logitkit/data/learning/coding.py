"""Decide an encoding's variables from the summary of the rows, and which columns its terms have."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import isfinite, prod

from msgspec.structs import replace

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.expressions import call, sources
from logitkit.data.encoding.factors import Banded, Cases, Factor, Levels, Linear, Missing, Product, Term, Woe
from logitkit.data.encoding.variables import Categorical, Numeric, Variable
from logitkit.data.formula import distinct
from logitkit.data.learning.levels import position_of, settle_levels
from logitkit.data.learning.plan import Plan
from logitkit.data.learning.summary import Summary
from logitkit.data.limits import MAX_COLUMNS
from logitkit.data.messages import quoted
from logitkit.data.table.cells import Label
from logitkit.errors import DataError
from logitkit.findings import Finding


def to_impute(plan: Plan, summary: Summary) -> list[str]:
    """The numeric variables that need a median to fill their gaps with."""
    for name, weight in summary.unknown.items():
        if weight >= summary.weight * (1 - 1e-12):
            raise DataError(f"Column {name!r} has no values in the rows used. Leave it out.")
    numbers = [name for name in plan.variables if name in summary.sums and name not in plan.only_banded]
    return numbers if plan.options.missing == "impute" else []


def settle_variables(
    plan: Plan, summary: Summary, fills: Mapping[str, float], findings: list[Finding]
) -> Encoding:
    """An encoding with every variable and the offset, but no terms yet."""
    references = {
        f.argument: f.reference for f in plan.factors if isinstance(f, Cases) and f.reference is not None
    }
    references.update((plan.options.reference or {}).items())
    variables: list[Variable] = [
        _numeric(plan, summary, name, fills.get(name))
        if name in summary.sums
        else categorical(plan, summary, name, findings, references.get(name))
        for name in plan.variables
    ]
    offset = plan.options.offset or plan.specials.offset
    if plan.options.offset and plan.specials.offset:
        offset = call("+", plan.options.offset, plan.specials.offset)
    of_offset = [_numeric(plan, summary, name, None) for name in sources(offset)]
    notations = {name: plan.notations[name] for name in plan.outcome_sources if name in plan.notations}
    return Encoding(variables, [], [], offset, of_offset, plan.specials.outcomes, notations)


def settle_terms(
    products: Sequence[Product],
    variables: Encoding,
    findings: list[Finding],
    *,
    intercept: bool,
    penalized: bool = False,
    unpenalized: Sequence[str] = (),
    flagged: Iterable[str] = (),
) -> Encoding:
    """The encoding, still without the means of its columns. Whatever it leaves out is added to `findings`.

    The variables in `flagged` get a flag for their missing values.
    """
    factors = list(dict.fromkeys(factor for product in products for factor in product))
    labels = [factor.label for factor in factors if type(factor) not in (Linear, Levels)]
    if twice := [label for label, n in Counter(labels).items() if n > 1 or label in variables.variable]:
        raise DataError(f"The formula has two different terms called {twice[0]}. Keep one of them.")
    n_levels, constant = {}, set()
    for factor in (factor for factor in factors if type(factor) is not Linear):
        levels = variables.categorical(factor.label) if type(factor) is Levels else factor.categorical()
        if levels is not None and len(levels.levels) == 1:
            findings.append(Finding("constant", factor.variables, _why_constant(factor, levels)))
            constant.add(factor)
        elif levels is not None:
            n_levels[factor.label] = len(levels.levels)
    if n_levels or constant:  # a constant factor is 1: x:constant is x
        products = [tuple(f for f in dict.fromkeys(product) if f not in constant) for product in products]
        ordered = sorted(distinct(filter(None, products)).values(), key=len)
        products = _coded(ordered, intercept, penalized, set(unpenalized))
    used = {name for factor in factors if factor not in constant for name in factor.variables}
    terms = [*map(Term, products), *(Term((Missing(name),)) for name in flagged if name in used)]
    _require_few_columns(terms, n_levels)
    kept = [variable for variable in variables.variables if variable.name in used]
    return replace(variables, variables=kept, terms=terms, means=[])


def main_effect_means(encoding: Encoding) -> list[float] | None:
    """The means of the design columns, unless interactions or transforms make them need a pass."""
    means = []
    for factor, *others in (term.factors for term in encoding.terms):
        if others:
            return None
        if type(factor) is Linear:
            means.append(encoding.variable[factor.label].mean)  # type: ignore[union-attr]
        elif isinstance(factor, Woe):
            means.append(float(factor.bands.woe @ encoding.categorical(factor.label).frequencies))
        elif type(factor) is Levels or isinstance(factor, Banded):
            means += encoding.categorical(factor.label).frequencies[encoding.picks(factor).start :]
        else:
            return None
    return means


def categorical(
    plan: Plan, summary: Summary, name: str, findings: list[Finding], reference: Label | None = None
) -> Categorical:
    weights = settle_levels(plan, name, summary.levels[name], findings)
    levels = list(weights)
    if reference is not None:
        levels.insert(0, levels.pop(position_of(reference, levels, "The reference", name)))
    frequencies = [weights[level] / summary.weight for level in levels]
    return plan.categorical(name, levels, frequencies)


def _numeric(plan: Plan, summary: Summary, name: str, fill: float | None) -> Numeric:
    if not isfinite(total := summary.sums[name]):
        raise DataError(f"The values of column {name!r} are too large to add up. Give them in larger units.")
    unknown = summary.unknown.get(name, 0.0)
    mean = total / (summary.weight - unknown) if fill is None else (total + fill * unknown) / summary.weight
    return plan.numeric(name, mean, fill)


def _why_constant(factor: Factor, levels: Categorical) -> str:
    if isinstance(factor, Banded):
        return f"{factor.label} has no two bands that meet its rules, so it was left out."
    name = f"Column {factor.label!r}" if type(factor) is Levels else factor.label
    return f"{name} is always {quoted(levels.level_names[0])}, so it was left out."


def _coded(products: list[Product], intercept: bool, penalized: bool, unpenalized: set[str]) -> list[Product]:
    """Choose for each categorical factor between all its levels and all but the reference.

    Under a penalty no level is special. Otherwise R's rule holds: the reference is left out if the rest of
    the term is the intercept or lies within an earlier term, which then spans that level's column. Without an
    intercept, the first main effect keeps its reference.
    """
    earlier: defaultdict[Factor, list[Product]] = defaultdict(list)

    def code(factor: Factor, product: Product) -> Factor:
        nonlocal intercept
        if not isinstance(factor, Levels):
            return factor
        rest = [other for other in product if other != factor]
        spanned = not rest or any(all(other in term for other in rest) for term in earlier[rest[0]])
        if not rest and not intercept:
            spanned, intercept = False, True
        free = all(other.label in unpenalized or unpenalized.issuperset(other.variables) for other in product)
        return replace(factor, full=not spanned or (penalized and not free))

    coded = []
    for product in products:
        coded.append(tuple(code(factor, product) for factor in product))
        for factor in product:
            earlier[factor].append(product)
    return coded


def _require_few_columns(terms: list[Term], n_levels: Mapping[str, int]) -> None:
    def width(factor: Factor) -> int:
        return n_levels[factor.label] if isinstance(factor, Levels) else len(factor.names)

    widths = [prod(map(width, term.factors)) for term in terms]
    if sum(widths) > MAX_COLUMNS:
        widest = terms[widths.index(max(widths))].label
        raise DataError(
            f"The model would have {sum(widths):,} columns, most of all for {widest}; the limit is "
            f"{MAX_COLUMNS:,}. Group rare levels, or cross fewer columns."
        )
