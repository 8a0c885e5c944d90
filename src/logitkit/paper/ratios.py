"""One model's odds ratios, each placed on a line of the table and put into words."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.api import Fit
from logitkit.data.encoding.factors import Levels
from logitkit.errors import DataError, suggestion
from logitkit.inference.hypotheses import tester
from logitkit.model.formatting import banded_name, printable, unit_of

if TYPE_CHECKING:
    from logitkit.api import Model
    from logitkit.data.encoding import Encoding
    from logitkit.data.encoding.encoding import DesignColumn

_ZERO_OR_ONE = ["0", "1"]


class Place(NamedTuple):
    """A line of the table. Models share it where they estimate the same thing."""

    of_class: Any  # "" where a ratio is not of one class or threshold among several
    term: str  # with a level, the label of the factor
    contrast: str = ""
    level: str | None = None


class Ratio(NamedTuple):
    estimate: float
    lower: float
    upper: float
    p: float
    where: str


@dataclass(frozen=True)
class Choices:
    """What the user asked of the table."""

    per: Mapping[str, float]
    labels: Mapping[str, str]
    level: float
    interval: str | None

    @classmethod
    def checked(cls, models: Sequence[Model], per: Any, labels: Any, level: float, interval: Any) -> Choices:
        for name, value in {"per": per, "labels": labels}.items():
            if not isinstance(value, Mapping | None):
                raise DataError(f"{name} must be a mapping with a key for each variable, not {value!r}.")
        choices = cls(per or {}, {str(k): str(v) for k, v in (labels or {}).items()}, level, interval)
        terms = {name for model in models for name in _numeric_names(model.encoding)}
        known = {name for model in models for name in _names(model)} if labels else set()
        for name, keys, names in [("per", choices.per, terms), ("labels", choices.labels, known)]:
            if unknown := [key for key in keys if key not in names]:
                hint = suggestion(unknown[0], names) or " Leave it out."
                raise DataError(f"{name} names {unknown[0]!r}, which no model here has.{hint}")
        return choices


class Ratios(NamedTuple):
    """A ratio for each place, or None at a reference level."""

    by_place: dict[Place, Ratio | None]
    words: dict[Place, tuple[str, str]]  # for the variable and the level
    levels: dict[str, list[str]]  # of each factor that has a line for every level
    overall: dict[Place, float]  # at a reference level, the p-value of its whole factor
    note: str
    overall_test: str = ""  # its name


def ratios_of(model: Model, choices: Choices) -> Ratios:
    encoding, own = model.encoding, set(_numeric_names(model.encoding))
    frame = model.odds_ratios(
        {k: v for k, v in choices.per.items() if k in own}, choices.level, choices.interval
    )
    columns, words = dict(zip(encoding.names, encoding.columns, strict=True)), Words(encoding, choices.labels)
    ratios = Ratios({}, {}, {}, {}, frame.attrs["method"])
    for row in frame[frame["variable"] != ""].to_dict("records"):
        term, contrast, column = row["term"], row["contrast"], columns.get(row["term"])
        place = Place(row.get("class", ""), term, contrast)
        factor = column.term.factors[0] if column and len(column.term.factors) == 1 else None
        if column and isinstance(factor, Levels):
            levels = encoding.categorical(factor.label).level_names
            place = Place(place.of_class, factor.label, level=levels[column.picks[0]])
        elif term in model.typical.binary and contrast == "1 vs 0":
            levels, place = _ZERO_OR_ONE, Place(place.of_class, term, level="1")
        if place.level is None:
            # A column's own name says which levels it compares, but not the units.
            name = words.column(column) if column else words.compared(term, row["variable"])
            parts = [part for part in contrast.split(", ") if not column or part.startswith("per ")]
            ratios.words[place] = (", ".join([name, *map(printable, parts)]), "")
        elif (reference := place._replace(level=levels[0])) not in ratios.by_place:
            ratios.by_place[reference], ratios.levels[place.term] = None, levels
            heading = words.term(place.term)
            for level in levels:
                ratios.words[place._replace(level=level)] = (heading, words.level(place.term, level))
        ratios.by_place[place] = Ratio(
            row["estimate"], row["lower"], row["upper"], row["p"], words.where(row["at"])
        )
    return _with_overall_tests(model, ratios)


def _with_overall_tests(model: Model, ratios: Ratios) -> Ratios:
    """Test each factor of three or more levels, unless it has several blocks of lines or interacts."""
    encoding, tested = model.encoding, {}
    references = {p.term: p for p, ratio in ratios.by_place.items() if ratio is None and p.of_class == ""}
    uses = Counter(factor.label for term in encoding.terms for factor in term.factors)
    for number, term in enumerate(encoding.terms):
        factor, columns = term.factors[0], np.flatnonzero(encoding.term_of == number)
        # Without an intercept, zero for every level is another hypothesis than no difference.
        is_contrast = isinstance(factor, Levels) and not factor.full and len(columns) > 1
        if is_contrast and term.label in references and uses[factor.label] == 1:
            tested[references[term.label]] = columns
    if not tested or model.covariance is None:
        return ratios
    name, test = tester(model, model.training.unedited() if isinstance(model, Fit) else None)
    overall = {place: p for place, columns in tested.items() if isfinite(p := test(columns).p)}
    return ratios._replace(overall=overall, overall_test=name) if overall else ratios


class Words:
    """The user's labels, else the data's, else the names."""

    def __init__(self, encoding: Encoding, labels: Mapping[str, str]) -> None:
        self.encoding, self.labels = encoding, labels
        self._terms = {frozenset(factor.label for factor in term.factors) for term in encoding.terms}
        self._banded = {f.label: banded_name(f) for f in encoding.banded if isinstance(f, Levels)}

    def variable(self, name: str) -> str:
        variable = self.encoding.variable[name]
        label, unit = variable.label or name, unit_of(variable)
        return self.labels.get(name, f"{label} ({unit})" if unit else label)

    def term(self, label: str) -> str:
        """A variable, or an expression with its variables' labels in place of their names."""
        if label in self.labels:
            return printable(self.labels[label])
        label = self._banded.get(label, label)
        names = sorted((name for name in self.encoding.variable if name in label), key=len, reverse=True)
        whole_names = rf"(?<![\w.])`?({'|'.join(map(re.escape, names))})`?(?![\w.(])"
        return printable(re.sub(whole_names, lambda name: self.variable(name[1]), label) if names else label)

    def level(self, factor: str, level: str) -> str:
        general = level if level in self.encoding.variable else self.labels.get(level, level)
        return printable(self.labels.get(f"{factor}[{level}]", general))

    def where(self, at: str) -> str:
        """Values of variables, such as `race = black, smoke = 0`."""
        pair = r"(?:^|(?<=, ))(.+?) = (.+?)(?=, .+ = |$)"
        return printable(re.sub(pair, lambda m: f"{self.term(m[1])} = {self.level(m[1], m[2])}", at))

    def compared(self, term: str, variables: str) -> str:
        """A term whose contrast gives values of its variables, so that its form need not be shown."""
        names = [variables] if variables in self.encoding.variable else variables.split(":")
        if term in self.labels or len(names) > term.count(":") + 1:
            return self.term(term)
        return " × ".join(map(self.term, names))

    def column(self, column: DesignColumn) -> str:
        """A design column, such as `smoke × race: black`; of `race / age`, `age, where race = black`."""
        parts, within = [], []
        for factor, pick in zip(column.term.factors, column.picks, strict=True):
            if not isinstance(factor, Levels):
                parts.append(self.term(factor.names[pick]))
                continue
            level = self.level(factor.label, self.encoding.categorical(factor.label).level_names[pick])
            if frozenset(each.label for each in column.term.factors) - {factor.label} in self._terms:
                parts.append(f"{self.term(factor.label)}: {level}")
            else:
                within.append(f"{self.term(factor.label)} = {level}")
        return ", where ".join(filter(None, [" × ".join(parts), ", ".join(within)]))


def _numeric_names(encoding: Encoding) -> Iterator[str]:
    """What `per` may name."""
    yield from encoding.variable
    yield from (factor.label for factor in encoding.factors)


def _names(model: Model) -> Iterator[str]:
    """What `labels` may name."""
    yield from [model.roles.target, *_numeric_names(model.encoding), *model.encoding.names]
    for factor in model.encoding.factors:
        is_levels = isinstance(factor, Levels)
        for level in model.encoding.categorical(factor.label).level_names if is_levels else _ZERO_OR_ONE:
            yield from (level, f"{factor.label}[{level}]")
