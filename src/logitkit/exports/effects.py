"""A model's terms as tables to look up, which is the form that every export works from.

The functions here take a namespace, `xp`, so that they serve NumPy, SQL and ONNX alike.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product
from math import prod
from numbers import Real
from operator import mul
from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding, nesting
from logitkit.data.encoding.averaged import Averaged
from logitkit.data.encoding.factors import Levels, Linear, Missing, Term
from logitkit.data.encoding.variables import Categorical, Numeric
from logitkit.data.table.cells import to_days, to_number
from logitkit.engine.designs import Codes
from logitkit.model.predictor import Predictor

NumericFactor = Linear | Missing


@dataclass(frozen=True, eq=False)
class Effect:
    """What one term adds to the scores: the sum over b of `table[b, cell] * products[b]`.

    The products take one column from each numeric factor's basis. A cell is a combination of the categorical
    variables' codes, where the code after a variable's last level stands for an unseen one.
    """

    term: Term
    categoricals: list[Categorical]
    factors: list[NumericFactor]
    table: np.ndarray  # (products, cells, K)

    def cell(self, codes: Mapping[str, Any]) -> Any:
        cell = codes[self.categoricals[0].name]
        for variable in self.categoricals[1:]:
            cell = cell * (len(variable.levels) + 1) + codes[variable.name]
        return cell

    def addends(
        self, bases: Mapping[NumericFactor, Sequence[Any]], codes: Mapping[str, Any], xp: Any
    ) -> list[Any]:
        cell = self.cell(codes) if self.categoricals else None
        products = product(*(bases[factor] for factor in self.factors))
        return [
            reduce(mul, columns, table[0] if cell is None else xp.take(table, cell, axis=0))
            for table, columns in zip(self.table, products, strict=True)
        ]


def effects(predictor: Predictor) -> list[Effect]:
    encoding = predictor.encoding
    by_term = np.split(predictor.slopes, np.cumsum(encoding.widths), axis=1)
    return [_effect(encoding, term, slopes) for term, slopes in zip(encoding.terms, by_term, strict=False)]


def _effect(encoding: Encoding, term: Term, slopes: np.ndarray) -> Effect:
    nested = [term.factors[position] for position in nesting(term)]
    levels = [factor for factor in nested if isinstance(factor, Levels)]
    factors = [factor for factor in nested if not isinstance(factor, Levels)]
    categoricals = [encoding.categorical(factor.variable) for factor in levels]
    n_products = prod(len(factor.names) for factor in factors)

    table = slopes.astype(np.float64)
    if term.omitted:
        table = np.insert(table, np.subtract(term.omitted, range(len(term.omitted))), 0.0, axis=1)
    if levels:
        table = table.reshape(-1, *(len(encoding.picks(factor)) for factor in levels))
        table = np.pad(table, [(0, 0), *((encoding.picks(factor).start, 0) for factor in levels)])
        n_cells = prod(len(variable.levels) + 1 for variable in categoricals)
        every_cell = Averaged(Codes(np.arange(n_cells), n_cells), [v.frequencies for v in categoricals])
        table = every_cell.multiply(table.reshape(len(table), -1))
    return Effect(term, categoricals, factors, table.reshape(len(slopes), n_products, -1).transpose(1, 2, 0))


class Markers:
    """The user's own ways to write a missing value, and the numbers and dates that they spell."""

    def __init__(self, na: Sequence[str]) -> None:
        self.texts = [marker.strip() for marker in na]
        self.numbers = [number for text in self.texts if (number := to_number(text)) is not None]
        self.days = [days for text in self.texts if (days := to_days(text, day_first=False)) is not None]

    def __contains__(self, value: object) -> bool:
        return str(value).strip() in self.texts or (isinstance(value, Real) and value in self.numbers)


def numeric_inputs(encoding: Encoding) -> dict[str, Numeric]:
    """The numeric source columns by name, the offset among them."""
    offset = {} if encoding.offset is None else {encoding.offset: Numeric(encoding.offset, 0.0)}
    return offset | {v.name: v for v in encoding.variables if isinstance(v, Numeric)}


def numeric_bases(encoding: Encoding, numbers: Mapping[str, Any], xp: Any) -> dict[NumericFactor, list[Any]]:
    """Each numeric factor's columns. NaN stands for a missing value, and for an undefined result."""
    factors = dict.fromkeys(f for term in encoding.terms for f in term.factors if not isinstance(f, Levels))
    variables = numeric_inputs(encoding)
    return {f: _basis(f, numbers[f.variable], variables[f.variable].fill, xp) for f in factors}


def _basis(factor: NumericFactor, x: Any, fill: float | None, xp: Any) -> list[Any]:
    if isinstance(factor, Missing):
        return [xp.where(xp.isnan(x), 1.0, 0.0)]
    if fill is not None:
        x = xp.where(xp.isnan(x), fill, x)
    if factor.domain != "any":  # a database would stop with an error
        size = abs(x) if factor.domain == "nonzero" else x
        x = xp.where(size >= 0.0 if factor.domain == "nonnegative" else size > 0.0, x, np.nan)
    return factor.basis(x, xp)
