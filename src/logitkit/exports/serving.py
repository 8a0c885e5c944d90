"""One row at a time, where the number of NumPy calls sets the cost.

A row becomes a short list of numbers and one of codes. Each addend of the scores is one of those numbers
times the line of a table that one of those codes picks, so a single product gives all the scores.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from functools import partial
from itertools import count, product
from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.expressions import sources
from logitkit.data.encoding.factors import Factor, Levels, Linear, Missing
from logitkit.data.encoding.functions import FLOATS
from logitkit.data.encoding.scope import Scope
from logitkit.data.encoding.variables import Categorical, Numeric, Variable
from logitkit.data.table.markers import Markers
from logitkit.data.table.notation import Notation
from logitkit.exports.effects import Effect, effects, unbanded_sources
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

        terms = effects(encoding, slopes)
        self._one = len(numerics) * (2 if self._imputes else 1)
        numbers, codes = self._place_numbers(terms), self._place_codes(terms)
        self._needs_scope = bool(self._derived or self._derived_codes) or encoding.offset is not None

        # Each addend: the place of its number, the place of its code, and its table.
        addends = [(self._one, 0, np.zeros((1, len(slopes))))]
        if encoding.offset is not None:
            addends.append((self._one + 1, 0, np.ones((1, len(slopes)))))
        for effect, places, code in zip(terms, numbers, codes, strict=True):
            addends += [(place, code, table) for place, table in zip(places, effect.table, strict=True)]
        number_places, code_places, tables = zip(*addends, strict=True)
        self._number_places, self._code_places = np.array(number_places), np.array(code_places)
        self._has_codes = any(code_places)
        self._table, self._starts = np.vstack(tables), np.cumsum([0, *map(len, tables[:-1])])

    def _place_numbers(self, terms: list[Effect]) -> list[list[int]]:
        """Each term's products' places among a row's numbers.

        Those are the source columns, their flags if any is imputed, 1, any offset, the derived columns, and
        then the products of several.
        """
        places: dict[Factor, Sequence[int]] = {}
        for place, (name, _) in enumerate(self._readers):
            places |= {Linear(name): [place], Missing(name): [len(self._readers) + place]}
        self._derived = list(dict.fromkeys(f for term in terms for f in term.numeric if f not in places))
        end = self._one + (1 if self._encoding.offset is None else 2)
        for factor in self._derived:
            places[factor] = range(end, end + len(factor.names))
            end += len(factor.names)
        by_term = [list(product(*(places[factor] for factor in term.numeric))) for term in terms]
        self._products = [each for products in by_term for each in products if len(each) > 1]
        later = count(end)
        return [
            [next(later) if len(each) > 1 else each[0] if each else self._one for each in own]
            for own in by_term
        ]

    def _place_codes(self, terms: list[Effect]) -> list[int]:
        """Each term's place among a row's codes: 0, the source columns, derived codes, then crossed cells."""
        sizes = {factor: len(levels.levels) for term in terms for factor, levels in term.coded.items()}
        self._derived_codes = {factor: size for factor, size in sizes.items() if type(factor) is not Levels}
        labels = [*(name for name, _, _ in self._levels), *(factor.label for factor in self._derived_codes)]
        places = {label: place for place, label in enumerate(labels, 1)}
        by_term = [[(places[factor.label], sizes[factor] + 1) for factor in term.coded] for term in terms]
        self._crossed = [parts for parts in by_term if len(parts) > 1]
        later = count(len(labels) + 1)
        return [next(later) if len(parts) > 1 else parts[0][0] if parts else 0 for parts in by_term]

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
        for factor, unseen in self._derived_codes.items():
            codes.append(int(scope.codes(factor)))
            if codes[-1] == unseen:
                raise ValueError
