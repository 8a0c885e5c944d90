"""A model's terms as tables to look up, which is the form that every export works from.

They are evaluated in a `Scope`, whose namespace may be NumPy's, SQL's or ONNX's.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from math import prod
from operator import mul
from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding, nesting
from logitkit.data.encoding.encoder import Encoded
from logitkit.data.encoding.factors import Banded, Factor, Levels, Term, Woe
from logitkit.data.encoding.scope import Scope
from logitkit.data.encoding.variables import MISSING, UNSEEN, Categorical
from logitkit.errors import DataError
from logitkit.model.predictor import Predictor


def require_by_rows(predictor: Predictor, wanted: str) -> None:
    if not predictor.family.by_rows:
        raise DataError(
            f"A matched model's prediction for a row depends on the other rows of its set, so it has no "
            f"{wanted}. Score whole sets with predict_proba or `logitkit predict`."
        )


class Factors(dict[Factor, Any]):
    """Each factor's codes or, if it has none, its columns, worked out in a scope when first asked for."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope

    def __missing__(self, factor: Factor) -> Any:
        scope = self.scope
        value = scope.xp.let("code", scope.codes(factor)) if is_coded(factor) else scope.basis(factor)
        return self.setdefault(factor, value)


def is_coded(factor: Factor) -> bool:
    """Whether a row's level or band decides all that the factor does."""
    return isinstance(factor, Levels | Woe)


@dataclass(frozen=True, eq=False)
class Effect:
    """What one term adds to the scores: the sum over b of `table[b, cell] * products[b]`.

    The products take one column from each `numeric` factor. A cell is a combination of the `coded` factors'
    codes, where the code after a factor's last level stands for an unseen one.
    """

    term: Term
    coded: dict[Factor, Categorical]
    numeric: list[Factor]
    table: np.ndarray  # (products, cells, K)

    def cell(self, factors: Mapping[Factor, Any]) -> Any:
        first, *others = self.coded
        cell = factors[first]
        for factor in others:
            cell = cell * (len(self.coded[factor].levels) + 1) + factors[factor]
        return cell

    def addends(self, factors: Mapping[Factor, Any], xp: Any) -> list[Any]:
        cell = self.cell(factors) if self.coded else None
        tables = self.table[..., 0] if self.table.shape[2] == 1 else self.table
        products = product(*(factors[factor] for factor in self.numeric))
        return [
            reduce(mul, columns, table[0] if cell is None else xp.lookup(table, cell))
            for table, columns in zip(tables, products, strict=True)
        ]

    def averaged(self, over: Collection[Factor]) -> Effect:
        """With these coded factors averaged out, by their levels' shares in training."""
        n_products, _, n_scores = self.table.shape
        table = self.table.reshape(n_products, *(len(v.levels) + 1 for v in self.coded.values()), n_scores)
        for axis, (factor, variable) in reversed(list(enumerate(self.coded.items(), 1))):
            if factor in over:
                table = np.tensordot(table, [*variable.frequencies, 0.0], (axis, 0))
        coded = {factor: variable for factor, variable in self.coded.items() if factor not in over}
        return replace(self, coded=coded, table=table.reshape(n_products, -1, n_scores))


def effects(encoding: Encoding, slopes: np.ndarray) -> list[Effect]:
    by_term = np.split(slopes, np.cumsum(encoding.widths), axis=1)
    return [_effect(encoding, term, own) for term, own in zip(encoding.terms, by_term, strict=False)]


def _effect(encoding: Encoding, term: Term, slopes: np.ndarray) -> Effect:
    nested = [term.factors[position] for position in nesting(term)]
    numeric = [factor for factor in nested if not is_coded(factor)]
    coded = {factor: encoding.categorical(factor.label) for factor in nested if is_coded(factor)}
    n_products = prod(len(factor.names) for factor in numeric)

    table = slopes.astype(np.float64)
    if term.omitted:
        table = np.insert(table, np.subtract(term.omitted, range(len(term.omitted))), 0.0, axis=1)
    table = table.reshape(len(slopes), n_products, *(len(encoding.picks(factor)) for factor in coded))
    for axis, (factor, variable) in enumerate(coded.items(), 2):
        table = np.moveaxis(table, axis, -1)
        if isinstance(factor, Woe):
            table = table * [*factor.bands.woe, 0.0]
        else:  # the reference has no effect, and an unseen level has the average one
            table = np.insert(table, [0] * encoding.picks(factor).start, 0.0, axis=-1)
            table = np.concatenate([table, (table @ variable.frequencies)[..., None]], axis=-1)
        table = np.moveaxis(table, -1, axis)
    return Effect(term, coded, numeric, table.reshape(len(slopes), n_products, -1).transpose(1, 2, 0))


def array_factors(encoding: Encoding, encoded: Encoded, rows: slice) -> Factors:
    """The factors of some encoded rows, with the codes that were worked out for their design."""

    def scope_codes(codes: np.ndarray, variable: Categorical) -> np.ndarray:
        if codes.min(initial=0) >= 0:
            return codes
        return np.select([codes == MISSING, codes == UNSEEN], [np.nan, len(variable.levels)], codes)

    columns = {name: encoded.values[name][rows] for name in encoding.inputs}
    columns |= {
        v.name: scope_codes(columns[v.name], v) for v in encoding.variables if isinstance(v, Categorical)
    }
    factors = Factors(Scope(encoding, columns))
    for factor in encoding.banded:
        factors[factor] = scope_codes(encoded.codes(factor)[rows], encoding.categorical(factor.label))
    return factors


def unbanded_sources(encoding: Encoding) -> set[str]:
    """The columns that some factor reads other than through bands."""
    return {name for f in encoding.factors if not isinstance(f, Banded) for name in f.variables}


def total(addends: list[Any]) -> Any:
    """Their sum, with no zero to begin it."""
    return sum(addends[1:], addends[0])
