"""One row at a time, where the number of NumPy calls sets the cost.

A row becomes a short list of numbers and one of codes. Each addend of the scores is one of those numbers
times the line of a table that one of those codes picks, so a single product gives all the scores.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.expressions import sources
from logitkit.data.encoding.factors import Factor, Levels, Linear, Missing
from logitkit.data.encoding.scope import FLOATS, Scope
from logitkit.data.encoding.variables import Categorical, Numeric, Variable
from logitkit.data.table.notation import Notation
from logitkit.exports.effects import Markers, effects, unbanded_sources
from logitkit.families.mixed import group_keys
from logitkit.model.predictor import Label, Predictor
from logitkit.model.random_effects import TermEffects

_NUMBERS = (float, int, np.floating, np.integer, np.bool_)


def row_scorer(predictor: Predictor) -> Callable[[Mapping[str, Any]], dict[Label, float] | None]:
    """A function from a row to each class's probability.

    It gives None where the row needs a warning, an error or a rule for text: bulk prediction has those.
    """
    return _RowScorer(predictor) if predictor.family.by_rows else lambda row: None


def _number(value: Any) -> float:
    if isinstance(value, _NUMBERS):
        return float(value)
    if value is None:
        return math.nan
    raise TypeError


def _days(notation: Notation, value: Any) -> float:
    if value is None:
        return math.nan
    text = value.isoformat() if isinstance(value, date) else value
    if not isinstance(text, str) or (days := notation.days(text)) is None:
        raise TypeError
    return days


def _codes(levels: list[tuple[str, Any, Categorical]], markers: Markers, row: Mapping[str, Any]) -> list[int]:
    codes = []
    for name, exact, variable in levels:
        value = row[name]
        code = exact[value] if value in exact else -1 if value in markers else variable.code(value)
        if code < 0:
            raise ValueError
        codes.append(code)
    return codes


def _lookups(variables: Iterable[Variable]) -> list[tuple[str, Any, Categorical]]:
    return [(v.name, v.matcher.exact, v) for v in variables if isinstance(v, Categorical)]


class _RowScorer:
    def __init__(self, predictor: Predictor) -> None:
        self._classes, self._loss, self._intercepts = predictor.classes, predictor.loss, predictor.intercepts
        markers, random = Markers(predictor.na), predictor.random_effects
        self._scores = _Scores(predictor.encoding, predictor.slopes, markers)
        self._group_effects = [_GroupEffect(each, markers) for each in random.terms] if random else []

    def __call__(self, row: Mapping[str, Any]) -> dict[Label, float] | None:
        try:
            scores = self._scores(row)
            for group_effect in self._group_effects:
                scores += group_effect(row)
        except (LookupError, TypeError, ValueError, ArithmeticError):
            return None
        probabilities = self._loss.probabilities(scores[:, None], self._intercepts).ravel().tolist()
        return None if math.isnan(probabilities[0]) else dict(zip(self._classes, probabilities, strict=True))


class _GroupEffect:
    """What a random term adds to the score of a row of a known group."""

    def __init__(self, each: TermEffects, markers: Markers) -> None:
        self._term, self._markers, self._levels = each.term, markers, _lookups(each.term.groups)
        self._effects = dict(zip(each.keys.tolist(), each.effects.T, strict=True))
        units = np.eye(len(each.names))[:, int(each.term.intercept) :]
        self._columns = _Scores(each.term.slopes, units, markers)

    def __call__(self, row: Mapping[str, Any]) -> float:
        effects = self._effects[group_keys(self._term, _codes(self._levels, self._markers, row))]
        return effects.dot(self._columns(row)) + (effects[0] if self._term.intercept else 0.0)


class _Scores:
    """A row's design times the slopes, plus its offset. It raises where bulk prediction must take over."""

    def __init__(self, encoding: Encoding, slopes: np.ndarray, markers: Markers) -> None:
        self._encoding = encoding
        self._marked, self._markers = {*markers.numbers, *markers.days}, markers
        numerics = [v for v in encoding.inputs.values() if isinstance(v, Numeric)]
        self._readers = [(v.name, partial(_days, v.notation) if v.date else _number) for v in numerics]
        self._levels = _lookups(encoding.variables)
        self._names = [v.name for v in numerics] + [name for name, _, _ in self._levels]
        # Bands have a place for a missing value, so any fill will do for a column that only they read.
        needed = {*unbanded_sources(encoding), *sources(encoding.offset)}
        self._fills = [
            v.fill if v.fill is not None else math.nan if v.name in needed else 0.0 for v in numerics
        ]
        self._imputes = not all(map(math.isnan, self._fills))

        # The numbers: the source columns, their flags if any is imputed, 1, the offset, derived columns, and
        # then products. The codes: 0, the source columns, derived codes, and then the cells of crossed ones.
        all_effects, one = effects(encoding, slopes), len(numerics) * (2 if self._imputes else 1)
        places: dict[Factor, range] = {}
        for place, variable in enumerate(numerics):
            places[Linear(variable.name)] = range(place, place + 1)
            places[Missing(variable.name)] = range(len(numerics) + place, len(numerics) + place + 1)
        self._derived = list(dict.fromkeys(f for e in all_effects for f in e.numeric if f not in places))
        n_numbers = one + (1 if encoding.offset is None else 2)
        for factor in self._derived:
            places[factor] = range(n_numbers, n_numbers := n_numbers + len(factor.names))
        coded = {factor: levels for effect in all_effects for factor, levels in effect.coded.items()}
        self._derived_codes = [
            (f, len(levels.levels)) for f, levels in coded.items() if type(f) is not Levels
        ]
        labels = ["", *self._names[len(numerics) :], *(factor.label for factor, _ in self._derived_codes)]
        code_places = {label: place for place, label in enumerate(labels)}
        self._needs_scope = bool(self._derived or self._derived_codes) or encoding.offset is not None

        self._products: list[tuple[int, ...]] = []
        self._crossed: list[list[tuple[int, int]]] = []  # the place and the size of each code in a cell
        n_scores = len(slopes)
        addends: list[tuple[int, int, np.ndarray]] = [(one, 0, np.zeros((1, n_scores)))]
        if encoding.offset is not None:
            addends.append((one + 1, 0, np.ones((1, n_scores))))
        for effect in all_effects:
            parts = [(code_places[f.label], len(levels.levels) + 1) for f, levels in effect.coded.items()]
            code = parts[0][0] if parts else 0
            if len(parts) > 1:
                code = len(labels) + len(self._crossed)
                self._crossed.append(parts)
            for factors, table in zip(
                product(*map(places.__getitem__, effect.numeric)), effect.table, strict=True
            ):
                number = factors[0] if factors else one
                if len(factors) > 1:
                    number = n_numbers + len(self._products)
                    self._products.append(factors)
                addends.append((number, code, table))

        numbers, codes, tables = zip(*addends, strict=True)
        self._number_places, self._code_places, self._has_codes = (
            np.array(numbers),
            np.array(codes),
            any(codes),
        )
        self._table, self._starts = np.vstack(tables), np.cumsum([0, *map(len, tables[:-1])])

    def __call__(self, row: Mapping[str, Any]) -> np.ndarray:
        numbers, codes = self._numbers_and_codes(row)
        if not abs(sum(numbers)) < 1e150:  # NaN fails this too. Beyond that size a score may overflow.
            raise ValueError
        lines = self._table
        if self._has_codes:
            lines = lines.take(np.array(codes).take(self._code_places) + self._starts, axis=0)
        return np.array(numbers, np.float64).take(self._number_places).dot(lines)

    def _numbers_and_codes(self, row: Mapping[str, Any]) -> tuple[list[float], list[int]]:
        numbers = raw = [read(row[name]) for name, read in self._readers]
        codes = [0, *_codes(self._levels, self._markers, row)]
        if self._marked and not self._marked.isdisjoint(raw):
            raise ValueError
        if self._imputes:
            flags = [0.0 if x == x else 1.0 for x in raw]
            numbers = [x if x == x else fill for x, fill in zip(raw, self._fills, strict=True)] + flags
        numbers = [*numbers, 1.0]
        if self._needs_scope:
            values = dict(zip(self._names, raw + codes[1:], strict=True))
            self._derive(Scope(self._encoding, values, FLOATS), numbers, codes)
        for places in self._products:
            numbers.append(math.prod([numbers[place] for place in places]))
        for parts in self._crossed:
            cell = 0
            for place, size in parts:
                cell = cell * size + codes[place]
            codes.append(cell)
        return numbers, codes

    def _derive(self, scope: Scope, numbers: list[float], codes: list[int]) -> None:
        """Append what expressions and bands make of the source columns."""
        if self._encoding.offset is not None:
            numbers.append(scope.unfilled().value(self._encoding.offset))
        for factor in self._derived:
            numbers += scope.basis(factor)
        for factor, unseen in self._derived_codes:
            codes.append(int(scope.codes(factor)))
            if codes[-1] == unseen:
                raise ValueError
