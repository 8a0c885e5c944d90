"""Which odds ratios a model has, each as a combination of its coefficients.

The model is written again in the coding that readers expect. A factor with a column for every level, as under
a penalty, is compared with its reference. A curve becomes a factor with two levels, its quartiles. What the
reference or the lower quartile contributed moves to the term without that factor.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate, product
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from logitkit.data.encoding.factors import Factor, Levels, Linear, Missing, Term
from logitkit.errors import DataError, suggestion
from logitkit.fitting.options import check_number
from logitkit.inference.curves import curves_of, shown

if TYPE_CHECKING:
    from logitkit.data.encoding.encoding import DesignColumn
    from logitkit.model.predictor import Predictor

# A part of a term is a factor, by its label, or a curve, by its name. A ratio picks a column of each.
Picks = dict[str, int]


@dataclass(slots=True)
class Ratio:
    """exp(unit * sum of weights * coefficients). Column 0 is the intercept, and the design columns follow."""

    term: str
    variable: str = ""
    contrast: str = ""
    at: str = ""  # where a main effect under an interaction holds
    unit: float = 1.0
    columns: list[int] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)


def ratios_of(model: Predictor, per: Mapping[str, float]) -> list[Ratio]:
    return _Recoding(model, per).ratios()


class _Recoding:
    def __init__(self, model: Predictor, per: Mapping[str, float]) -> None:
        encoding = model.encoding
        self.model, self.encoding, self.binary = model, encoding, set(model.typical.binary)
        self.curves, self.quartiles = curves_of(encoding), {}
        self.bases: dict[Factor, list[np.ndarray]] = {}
        for name, curve in self.curves.items():
            self.quartiles[name] = shown(encoding, name, *curve.compared(model))
            self.bases |= curve.bases(encoding, curve.compared(model))
        self.part = {factor: factor.label for factor in encoding.factors}
        self.part |= {factor: name for name, curve in self.curves.items() for factor in curve.factors}
        compared = (factor.label for factor in encoding.factors if isinstance(factor, Levels))
        self.levels = {label: encoding.categorical(label).level_names for label in compared}
        self.units = self._units(per)

        # The terms that have each set of parts, and the interactions that have each part.
        self.terms: dict[frozenset[str], list[Term]] = {frozenset(): []}
        self.interactions: dict[str, list[Term]] = {}
        for term in encoding.terms:
            parts = frozenset(map(self.part.__getitem__, term.factors))
            self.terms.setdefault(parts, []).append(term)
            for part in parts if len(parts) > 1 else ():
                self.interactions.setdefault(part, []).append(term)
        self.found: dict[frozenset[tuple[str, int]], Ratio] = {}

    def ratios(self) -> list[Ratio]:
        model, encoding = self.model, self.encoding
        # Without an intercept, a factor with all its levels holds the base odds.
        implied = any(len(t.factors) == 1 and getattr(t.factors[0], "full", False) for t in encoding.terms)
        if not model.family.ordered and (model.method.intercept or (implied and model.family.by_rows)):
            at = ", ".join(f"{name} = {lower}" for name, (lower, _) in self.quartiles.items())
            self.found[frozenset()] = Ratio("Intercept", at=at, columns=[0], weights=[1.0])
        ratios, sums = list(self.found.values()), []
        for term, start in zip(encoding.terms, accumulate(encoding.widths, initial=1), strict=False):
            if term.label in self.levels and term.label not in self.interactions and not term.omitted:
                ratios += self._of_lone_factor(term, start)
                continue
            for place, column in enumerate(encoding.columns_of_term(term), start):
                picks = self._picks(column)
                if (key := frozenset(picks.items())) not in self.found and self._reference(picks) is None:
                    ratios.append(self._described(column, picks, encoding.names[place - 1]))
                    self.found[key] = ratios[-1]
                sums += [(rest, place, weight) for rest, weight in self._at_quartiles(column, picks)]
        for picks, place, weight in sums:  # only now, since a column may add to the ratios of later ones
            self._add(picks, place, weight)
        return ratios

    def _of_lone_factor(self, term: Term, start: int) -> list[Ratio]:
        """Each level against the reference. This short way is for factors with thousands of levels."""
        (reference, *levels), variable = self.levels[term.label], ":".join(term.variables)
        less = [start] if getattr(term.factors[0], "full", False) else []  # the reference's own column
        if less:
            self._add({}, start, 1.0)
        names, weights = self.encoding.names, [1.0, -1.0] if less else [1.0]
        return [
            Ratio(names[place - 1], variable, f"{level} vs {reference}", "", 1.0, [place, *less], weights)
            for place, level in enumerate(levels, start + len(less))
        ]

    def _picks(self, column: DesignColumn) -> Picks:
        parts = zip(map(self.part.__getitem__, column.term.factors), column.picks, strict=True)
        return {part: 1 if part in self.curves else pick for part, pick in parts}

    def _reference(self, picks: Picks) -> str | None:
        """A part that is at the level with which its others are compared."""
        for part, pick in picks.items():
            if not pick and part in self.levels and self._is_compared(part, picks):
                return part
        return None

    def _is_compared(self, part: str, picks: Picks) -> bool:
        """Only beside the term without it. Else each of its levels has an effect of the other parts."""
        return frozenset(picks.keys() - {part}) in self.terms

    def _add(self, picks: Picks, column: int, weight: float) -> None:
        if (ratio := self.found.get(frozenset(picks.items()))) is not None:
            ratio.columns.append(column)
            ratio.weights.append(weight)
        elif (part := self._reference(picks)) is not None:
            # Its indicator is 1 less those of the other levels.
            self._add({other: pick for other, pick in picks.items() if other != part}, column, weight)
            for level in range(1, len(self.levels[part])):
                self._add(picks | {part: level}, column, -weight)

    def _at_quartiles(self, column: DesignColumn, picks: Picks) -> Iterator[tuple[Picks, float]]:
        """A curve's column is its value at the lower quartile, plus its rise if at the upper one."""
        values: dict[str, np.ndarray] = {}
        for factor, pick in zip(column.term.factors, column.picks, strict=True):
            if (part := self.part[factor]) in self.curves:
                values[part] = values.get(part, 1.0) * self.bases[factor][pick]
        for sides in product((False, True), repeat=len(values)):
            upper = dict(zip(values, sides, strict=True))
            rest = {part: pick for part, pick in picks.items() if upper.get(part, True)}
            yield rest, prod(high - low if upper[part] else low for part, (low, high) in values.items())

    def _described(self, column: DesignColumn, picks: Picks, name: str) -> Ratio:
        term, curved = column.term, not self.curves.keys().isdisjoint(picks)
        scaled = [part for part in picks if part in self.units]
        ratio = Ratio(name, ":".join(term.variables), unit=prod(self.units[part] for part in scaled))
        if len(picks) == 1 or curved or scaled:
            ratio.contrast = ", ".join(filter(None, (self._contrast(part, picks) for part in picks)))
        if self.interactions:
            ratio.at = self._where(picks)
        if curved:
            ratio.term = ":".join(self._name(part, picks) for part in picks)
        return ratio

    def _contrast(self, part: str, picks: Picks) -> str:
        if part in self.curves:
            return " vs ".join(self.quartiles[part][::-1])
        if part in self.levels:
            level = self.levels[part][picks[part]]
            return f"{level} vs {self.levels[part][0]}" if self._is_compared(part, picks) else f"in {level}"
        if part in self.units:
            return f"per {self.units[part]:g}"
        return "1 vs 0" if part in self.binary else ""

    def _where(self, picks: Picks) -> str:
        """The other parts of the interactions that contain these."""
        places = {}
        for term in self.interactions.get(next(iter(picks)), ()):
            parts = {self.part[factor]: factor for factor in term.factors}
            for part in parts if parts.keys() > picks.keys() else ():
                if part not in picks and not isinstance(parts[part], Missing):
                    base = self.quartiles.get(part) or self.levels.get(part)
                    places[part] = f"{part} = {(base or shown(self.encoding, part, 0.0))[0]}"
        return ", ".join(places.values())

    def _name(self, part: str, picks: Picks) -> str:
        if part in self.levels:
            return f"{part}[{self.levels[part][picks[part]]}]"
        if part not in self.curves:
            return part
        factors = (factor for each in self.terms[frozenset(picks)] for factor in each.factors)
        labels = list(dict.fromkeys(factor.label for factor in factors if self.part[factor] == part))
        return f"({' + '.join(labels)})" if len(labels) > 1 and len(picks) > 1 else " + ".join(labels)

    def _units(self, per: Mapping[str, float]) -> dict[str, float]:
        """The unit of each part that `per` names: a numeric variable or a transform."""
        if not isinstance(per, Mapping):
            raise DataError(f"per must map columns to units, as in {{'age': 10}}, not {per!r}.")
        numeric: dict[str, Factor] = {f.label: f for f in self.part if isinstance(f, Linear)} if per else {}
        for key, unit in per.items():
            check_number(f"The unit of {key!r}", unit, 0)
            forms = [label for label, factor in numeric.items() if key == label or key in factor.variables]
            if not forms:
                raise DataError(
                    f"per names {key!r}, which is no numeric column of the model.{suggestion(key, numeric)}"
                )
            if forms != [key] or self.part[numeric[key]] in self.curves:
                raise DataError(
                    f"{key} enters the model as {', '.join(forms)}, so its odds ratio changes along its "
                    "range. Use contrast() between two of its values, or plot its effect."
                )
        return {key: float(unit) for key, unit in per.items()}
