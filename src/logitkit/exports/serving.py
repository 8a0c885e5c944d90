"""One row at a time, where the number of NumPy calls sets the cost.

A row becomes a short list of numbers and one of codes. Each addend of the scores is one of those numbers
times the line of a table that one of those codes picks, so a single product gives all the scores.
"""

import math
from collections.abc import Callable, Mapping
from datetime import date
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np

from logitkit.data.encoding.factors import Linear, Missing
from logitkit.data.encoding.variables import Categorical
from logitkit.data.table.cells import to_days
from logitkit.exports.effects import Effect, Markers, NumericFactor, effects, numeric_inputs
from logitkit.model.predictor import Label, Predictor

_ON_FLOATS = SimpleNamespace(log=math.log, sqrt=math.sqrt, maximum=max)
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)


def row_scorer(predictor: Predictor) -> Callable[[Mapping[str, Any]], dict[Label, float] | None]:
    """A function from a row to each class's probability.

    It gives None where the row needs a warning, an error or a rule for text: bulk prediction has those.
    """
    return _RowScorer(predictor)


def _number(value: Any) -> float:
    if isinstance(value, _NUMBERS):
        return float(value)
    if value is None:
        return math.nan
    raise TypeError


def _days(value: Any) -> float:
    if value is None:
        return math.nan
    text = value.isoformat() if isinstance(value, date) else value
    if not (isinstance(text, str) and text[:4].isdigit()) or (days := to_days(text, day_first=False)) is None:
        raise TypeError
    return days


class _RowScorer:
    def __init__(self, predictor: Predictor) -> None:
        encoding, numerics = predictor.encoding, numeric_inputs(predictor.encoding)
        self._classes, self._loss, self._intercepts = predictor.classes, predictor.loss, predictor.intercepts
        markers = Markers(predictor.na)
        self._marked, self._markers = {*markers.numbers, *markers.days}, markers
        self._readers = [(name, _days if v.date else _number) for name, v in numerics.items()]
        self._fills = [math.nan if v.fill is None else v.fill for v in numerics.values()]
        self._imputes = any(v.fill is not None for v in numerics.values())
        self._levels = [
            (v.name, v.matcher.exact, v) for v in encoding.variables if isinstance(v, Categorical)
        ]

        # The numbers: the source columns, their flags if any is imputed, 1, transforms, then products.
        self._source = {name: place for place, name in enumerate(numerics)}
        self._one = len(numerics) * (1 + self._imputes)
        self._transforms: dict[Linear, range] = {}
        by_term = [
            (effect, [self._places(factor) for factor in effect.factors]) for effect in effects(predictor)
        ]
        self._products: list[tuple[int, ...]] = []
        # The codes: 0, the source columns, then the cells of crossed ones.
        self._crossed: list[Effect] = []
        code_places = {name: place for place, (name, _, _) in enumerate(self._levels, 1)}

        n_scores, n_plain = len(predictor.slopes), self._n_plain()
        addends: list[tuple[int, int, np.ndarray]] = [(self._one, 0, np.zeros((1, n_scores)))]
        if encoding.offset is not None:
            addends.append((self._source[encoding.offset], 0, np.ones((1, n_scores))))
        for effect, places in by_term:
            code = code_places[effect.categoricals[0].name] if effect.categoricals else 0
            if len(effect.categoricals) > 1:
                self._crossed.append(effect)
                code = len(code_places) + len(self._crossed)
            for factors, table in zip(product(*places), effect.table, strict=True):
                number = factors[0] if factors else self._one
                if len(factors) > 1:
                    number = n_plain + len(self._products)
                    self._products.append(factors)
                addends.append((number, code, table))

        numbers, codes, tables = zip(*addends, strict=True)
        self._number_places, self._code_places = np.array(numbers), np.array(codes)
        self._table, self._starts = np.vstack(tables), np.cumsum([0, *map(len, tables[:-1])])

    def _n_plain(self) -> int:
        return self._one + 1 + sum(map(len, self._transforms.values()))

    def _places(self, factor: NumericFactor) -> range:
        if isinstance(factor, Missing) or type(factor) is Linear:
            place = self._source[factor.variable] + len(self._source) * isinstance(factor, Missing)
            return range(place, place + 1)
        if factor not in self._transforms:
            self._transforms[factor] = range(self._n_plain(), self._n_plain() + len(factor.names))
        return self._transforms[factor]

    def __call__(self, row: Mapping[str, Any]) -> dict[Label, float] | None:
        try:
            numbers, codes = self._numbers(row), self._codes(row)
            # NaN fails the comparison too. Beyond that size a score may overflow.
            if min(codes) < 0 or not abs(sum(numbers)) < 1e150:
                return None
            weights = np.array(numbers, np.float64).take(self._number_places)
        except (LookupError, TypeError, ValueError, ArithmeticError):
            return None
        lines = self._table
        if self._levels:
            lines = lines.take(np.array(codes).take(self._code_places) + self._starts, axis=0)
        probabilities = self._loss.probabilities(weights.dot(lines)[:, None], self._intercepts)
        return dict(zip(self._classes, probabilities.ravel().tolist(), strict=True))

    def _numbers(self, row: Mapping[str, Any]) -> list[float]:
        numbers = [read(row[name]) for name, read in self._readers]
        if self._marked and not self._marked.isdisjoint(numbers):
            raise ValueError
        if self._imputes:
            flags = [0.0 if x == x else 1.0 for x in numbers]
            numbers = [x if x == x else fill for x, fill in zip(numbers, self._fills, strict=True)] + flags
        numbers.append(1.0)
        for factor in self._transforms:
            numbers += factor.basis(numbers[self._source[factor.variable]], _ON_FLOATS)
        for places in self._products:
            numbers.append(math.prod([numbers[place] for place in places]))
        return numbers

    def _codes(self, row: Mapping[str, Any]) -> list[int]:
        codes = [0]
        for name, exact, variable in self._levels:
            value = row[name]
            codes.append(
                exact[value] if value in exact else -1 if value in self._markers else variable.code(value)
            )
        if self._crossed:
            by_name = {name: code for (name, _, _), code in zip(self._levels, codes[1:], strict=True)}
            codes += [effect.cell(by_name) for effect in self._crossed]
        return codes
