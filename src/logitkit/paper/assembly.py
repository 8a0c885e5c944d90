"""Models side by side: their columns, the lines that they share, and the note on method."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, isfinite, isnan, log10
from typing import Any, NamedTuple, cast

import numpy as np

from logitkit.api import Fit, Model
from logitkit.api.several import Pooled
from logitkit.data.messages import count, listing
from logitkit.errors import DataError
from logitkit.model import formatting
from logitkit.model.formatting import printable
from logitkit.paper.counts import Counts, count_rows
from logitkit.paper.grid import Cell, Column, Grid, Row
from logitkit.paper.ratios import Choices, Place, Ratio, Ratios, ratios_of
from logitkit.plot.sample import fitted_on

_MOST_DECIMALS = 8
_MOST_RATIOS = 2000
_STATISTICS = {"n_observations": "Observations", "n_events": "Events", "aic": "AIC"}


class Filled(NamedTuple):
    """A column with its cells: those of ratios by their place, and those of facts by their name."""

    column: Column
    cells: dict[Place | str, Cell]


@dataclass
class Sample:
    """Neighbouring models of one outcome on the same rows. They share their counts and crude ratios."""

    outcome: str
    counts: Counts | None
    models: dict[str, Model]

    @property
    def first(self) -> Model:
        return next(iter(self.models.values()))


def named_models(fits: Any) -> dict[str, Model]:
    """The models by their headings. One model needs none, and those of different outcomes take these."""
    given = (
        list(fits.values())
        if isinstance(fits, Mapping)
        else fits
        if isinstance(fits, list | tuple)
        else [fits]
    )
    models: list[Any] = [getattr(each, "model_", each) for each in given]
    if not models or not all(isinstance(model, Model) for model in models):
        raise DataError("A table needs the result of lk.fit or lk.load, a list of them, or {heading: model}.")
    if (size := max(model.slopes.size for model in models)) > _MOST_RATIOS:
        raise DataError(
            f"This model has {size:,} coefficients, and a table holds {_MOST_RATIOS:,}. "
            "Write them with odds_ratios().to_csv(...) instead."
        )
    if isinstance(fits, Mapping):
        names = [printable(str(name)) for name in fits]
    elif len(models) == 1:
        names = [""]
    elif len(set(names := [printable(formatting.outcome(model)) for model in models])) < len(models):
        names = [f"Model {number}" for number in range(1, len(models) + 1)]
    return dict(zip(names, models, strict=True))


def assemble(models: dict[str, Model], crude: bool, choices: Choices, title: str | None) -> Grid:
    if crude and not all(map(fitted_on, models.values())):
        raise DataError(
            "Crude ratios need the training rows, which only the result of lk.fit has. "
            "Fit the model again, or leave out crude."
        )
    if crude:
        models = {name or "Adjusted": model for name, model in models.items()}
    ratios = {name: ratios_of(model, choices) for name, model in models.items()}
    words = {place: text for each in ratios.values() for place, text in each.words.items()}
    if not words:
        raise DataError("This model has no terms, and so no odds ratios. Fit it with a variable.")
    samples, filled, methods = _samples(models, ratios, choices), [], {}
    tests = [each.overall_test for each in ratios.values()]
    # AICs of different rows or outcomes cannot be compared.
    compared = [] if len(models) == 1 else ["n_observations", "n_events", *([] if samples[1:] else ["aic"])]
    for sample in samples:
        suffix = f" ({next(iter(sample.models))})" if samples[1:] else ""
        filled += _count_columns(sample, words, next(iter(sample.models)) if samples[1:] else "")
        if crude:
            alone, by_method = _crude(sample, choices)
            filled += _ratio_columns("Crude" + suffix, alone, choices, {})
            tests.append(alone.overall_test)
            words |= {place: text for place, text in alone.words.items() if place not in words}
            usual = max(by_method, key=lambda method: len(by_method[method]), default=None)
            for method, names in by_method.items():
                methods[f"Crude{suffix}" + ("" if method == usual else f" for {listing(names)}")] = method
        for name, model in sample.models.items():
            filled += _ratio_columns(name, ratios[name], choices, _facts(model, compared, choices.level))
            methods[name] = _method(model, ratios[name])

    outcomes = " and for ".join(dict.fromkeys(sample.outcome for sample in samples))
    rows = [
        Row(
            _section(place, models, outcomes),
            *words[place],
            [each.cells.get(place, Cell()) for each in filled],
        )
        for place in _ordered(words)
    ]
    facts = dict.fromkeys(key for each in filled for key in each.cells if isinstance(key, str))
    rows += [Row("", fact, "", [each.cells.get(fact, Cell()) for each in filled]) for fact in facts]
    note = " ".join(_sentences(samples, methods, crude, [row.variable for row in rows if row.outcome]))
    if named := " or ".join(dict.fromkeys(filter(None, tests))):
        note += f" A p-value beside a variable's name tests all its levels together ({named})."
    title = f"Odds ratios for {outcomes}" if title is None else str(title)
    return Grid(printable(title), [each.column for each in filled], rows, printable(note))


def _samples(models: dict[str, Model], ratios: dict[str, Ratios], choices: Choices) -> list[Sample]:
    samples: list[Sample] = []
    for name, model in models.items():
        counts = count_rows(trainings, ratios[name].levels) if (trainings := fitted_on(model)) else None
        label = choices.labels.get(model.roles.target, model.roles.label)
        outcome = printable(f"{label} ({formatting.outcome(model)})" if label else formatting.outcome(model))
        last = samples[-1] if samples else None
        if last and last.outcome == outcome and last.counts and counts and last.counts.agrees(counts):
            last.counts.by_level.update(counts.by_level)
            last.models[name] = model
        else:
            samples.append(Sample(outcome, counts, {name: model}))
    return samples


def _crude(sample: Sample, choices: Choices) -> tuple[Ratios, dict[str, list[str]]]:
    """Each variable's ratios from a fit of its main effects alone, and the variables that each method fitted.

    The methods can differ: a variable that separates the classes need not cost the others their plain fits.
    """
    crude, done = Ratios({}, {}, {}, {}, ""), set()
    by_method: dict[str, list[str]] = {}
    for model in sample.models.values():
        refit = cast(Fit, model).refit
        by_variables: dict[tuple[str, ...], list[str]] = {}
        for term in model.encoding.terms:
            if len(term.factors) == 1:
                by_variables.setdefault(tuple(term.variables), []).append(term.label)
        for variables, terms in by_variables.items():
            if tuple(terms) in done:
                continue
            done.add(tuple(terms))
            ratios = ratios_of(alone := refit(terms, intercept=True), choices)
            crude.by_place.update(
                {p: ratio for p, ratio in ratios.by_place.items() if p not in crude.by_place}
            )
            crude.words.update(ratios.words)
            crude.overall.update(ratios.overall)
            crude = crude._replace(overall_test=crude.overall_test or ratios.overall_test)
            by_method.setdefault(_method(alone, ratios), []).extend(variables)
    return crude, by_method


def _ordered(places: Mapping[Place, Any]) -> list[Place]:
    """In the order of first appearance, with a class's lines together, and a variable's within those."""
    first: dict[tuple[Any, ...], int] = {}
    for number, place in enumerate(places):
        first.setdefault(place[:1], number)
        first.setdefault(place[:2], number)
    return sorted(places, key=lambda place: (first[place[:1]], first[place[:2]]))


def _section(place: Place, models: Mapping[str, Model], outcomes: str) -> str:
    if place.of_class == "":
        is_partial = any(any(model.method.nonparallel) for model in models.values())
        return f"{outcomes}, at every threshold" if is_partial else outcomes
    model = next((each for each in models.values() if place.of_class in each.classes), None)
    return printable(
        str(place.of_class) if model is None else formatting.class_outcome(model, place.of_class)
    )


def _count_columns(sample: Sample, places: Mapping[Place, Any], group: str) -> list[Filled]:
    if sample.counts is None:
        return []
    model = sample.first
    cells: dict[Place | str, Cell] = {}
    # A share of unweighted rows would pass for an estimate of the population's.
    with_share = model.roles.sampling_weights is None
    for place in places:
        if (by_class := sample.counts.by_level.get((place.term, place.level or ""))) is None:
            continue
        text = f"{by_class.sum():,.0f}"
        if not model.family.ordered:
            events = by_class[1 if place.of_class == "" else model.classes.index(place.of_class)]
            share = f" ({_percent(events / by_class.sum())})" if with_share and by_class.any() else ""
            text = f"{events:,.0f}/{text}{share}"
        cells[place] = Cell(text)
    return (
        [Filled(Column(group, "n" if model.family.ordered else "Events/n", "counts"), cells)] if cells else []
    )


def _percent(share: float) -> str:
    return (
        f"{share:.0%}"
        if 0.1 <= share <= 0.99 or share in (0, 1)
        else f"{100 * share:.{2 if share < 0.1 else 4}g}%"
    )


def _ratio_columns(name: str, ratios: Ratios, choices: Choices, facts: Mapping[str, str]) -> list[Filled]:
    given = {place: ratio for place, ratio in ratios.by_place.items() if ratio is not None}
    # Under separation, an estimate with a p-value of 1 and no limits is only a placeholder.
    known = {place: ratio for place, ratio in given.items() if not (ratio.p == 1 and isnan(ratio.lower))}
    cells: dict[Place | str, Cell] = dict.fromkeys(ratios.words, Cell("left out"))  # a level, as redundant
    cells |= dict.fromkeys(ratios.by_place, Cell("1 (reference)"))
    cells |= dict.fromkeys(given, Cell("not estimable"))
    cells |= {place: Cell(_ratio_text(ratio), ratio.where, ratio[:3]) for place, ratio in known.items()}
    cells |= {fact: Cell(text) for fact, text in facts.items()}
    has_limits = any(ratio.lower == ratio.lower for ratio in known.values())
    filled = [
        Filled(Column(name, f"OR ({100 * choices.level:g}% CI)" if has_limits else "OR", "ratio"), cells)
    ]
    p_values: dict[Place | str, Cell] = {
        place: Cell(_p_text(ratio.p)) for place, ratio in known.items() if ratio.p == ratio.p
    }
    p_values |= {place: Cell(overall=_p_text(p)) for place, p in ratios.overall.items()}
    return [*filled, Filled(Column(name, "p", "p"), p_values)] if p_values else filled


def _p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _ratio_text(ratio: Ratio) -> str:
    """Such as `2.79 (1.29–6.05)`: two decimals, or as many as it takes to show the interval's width."""
    has_limits = ratio.lower == ratio.lower
    width = ratio.upper - ratio.lower if has_limits else 5 * abs(ratio.estimate - 1)
    needed = 1 + ceil(-log10(width)) if 0 < width < 1 and ratio.estimate > 0.1 else 0
    estimate, lower, upper = (_number(value, min(max(needed, 2), _MOST_DECIMALS)) for value in ratio[:3])
    return f"{estimate} ({lower}–{upper})" if has_limits else estimate


def _number(value: float, decimals: int) -> str:
    if not isfinite(value):
        return "∞" if value > 0 else ""
    if not 1e-4 <= value < 1e5:
        return f"{value:.1e}".replace("e+", "e").replace("e0", "e").replace("e-0", "e-") if value else "0"
    return f"{value:.0f}" if value >= 100 else f"{value:.{decimals}f}" if value >= 0.05 else f"{value:#.2g}"


def _facts(model: Model, compared: list[str], level: float) -> dict[str, str]:
    """The lines under the ratios."""
    statistics, facts = model.statistics, {}
    if model.random_effects is not None:
        for row in model.variances(level).to_dict("records"):
            group, term = (
                printable(row["group"]),
                "intercepts" if row["term"] == "Intercept" else f"{printable(row['term'])} slopes",
            )
            facts[f"Groups of {group}"] = f"{row['n_groups']:,}"
            facts[f"SD of {term} by {group}"] = "{sd:.2f} ({lower:.2f}–{upper:.2f})".format_map(row)
        if "icc" in statistics:  # a pool has none
            facts["ICC"] = f"{statistics['icc']:.2f}"
    for key in compared:
        if statistics.get(key) is not None:
            facts[_STATISTICS[key]] = f"{statistics[key]:,.{1 if key == 'aic' else 0}f}"
    return facts


def _method(model: Model, ratios: Ratios) -> str:
    """How a column was estimated. Its rows say their own units."""
    notes = [
        note for note in ratios.note.split("; ") if " per " not in note and note not in ("", "Firth's method")
    ]
    if model.covariance is None:
        notes = ["no intervals or p-values"]
    elif not any("intervals" in note for note in notes):
        notes.append("Wald intervals and p-values")
    if model.statistics.get("converged") is False:
        notes.append("NOT CONVERGED")
    kind = f"{formatting.model_name(model)} by {formatting.estimator_name(model.method)}"
    # Each fit finds its own number of quadrature points, which makes it no other method.
    design = [re.sub(r", \d+ points$", "", each) for each in formatting.design(model)]
    return "; ".join([kind, *design, *notes])


def _sentences(
    samples: list[Sample], methods: dict[str, str], crude: bool, names: Sequence[str]
) -> Iterator[str]:
    yield "OR, odds ratio; CI, confidence interval."
    for sample in samples:
        model, parts = sample.first, []
        if sample.counts is not None:
            how = ", unweighted" if model.roles.sampling_weights else ""
            how += ", with counts averaged over the imputations" if isinstance(model, Pooled) else ""
            parts.append(f"n = {sample.counts.total.sum():,.0f}{how}")
            if len(model.classes) == 2:
                parts.append(count(np.round(sample.counts.total[1]), "event"))
        elif (n_rows := model.statistics.get("n_rows")) is not None:
            parts.append(count(n_rows, "row"))
        sizes = {"n_sets": "matched sets", "n_clusters": "clusters", "n_strata": "strata"}
        parts += [
            f"{model.statistics[key]:,} {name}" for key, name in sizes.items() if model.statistics.get(key)
        ]
        if any(getattr(variable, "fill", None) is not None for variable in model.encoding.variables):
            parts.append("missing values filled in once")
        if n_dropped := model.statistics.get("n_dropped"):
            parts.append(f"{count(n_dropped, 'row')} with missing values left out")
        owner = f"{', '.join(sample.models)}: odds of" if samples[1:] else "Odds of"
        yield f"{owner} {formatting.odds_of(model)}" + (f" ({'; '.join(parts)})." if parts else ".")
    for method in dict.fromkeys(methods.values()):
        owners = [name for name, own in methods.items() if own == method]
        yield f"{method}." if len(owners) == len(methods) else f"{', '.join(owners)}: {method}."
    yield from dict.fromkeys(
        text for s in samples for m in s.models.values() for text in formatting.caveats(m)
    )
    if crude:
        yield "Crude ratios are of each variable alone, on the same rows."
    if len(set(names)) > 1:
        yield f"{'The other' if crude else 'The'} ratios are adjusted for all variables in their column."
    if any(" × " in name for name in names):
        yield "A line with × is a ratio of odds ratios."
