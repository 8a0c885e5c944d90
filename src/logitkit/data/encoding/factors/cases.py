"""The values of an expression as levels: `factor(x > 0)`, and `I(age > 30)` as R reads it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from msgspec.structs import replace

from logitkit.data.encoding.expressions import is_truth, text
from logitkit.data.encoding.factors.base import Levels
from logitkit.data.encoding.passes import Batch, Learning, Pass
from logitkit.data.encoding.variables import Categorical, Matcher
from logitkit.data.limits import MAX_CASES
from logitkit.data.messages import quoted, values
from logitkit.data.table.cells import Label, tidy
from logitkit.errors import DataError

if TYPE_CHECKING:
    from logitkit.data.encoding.encoding import Encoding
    from logitkit.data.encoding.scope import Scope


class Cases(Levels, frozen=True):
    function: Literal["factor", "C", "I"] = "factor"  # as it was written
    reference: Label | None = None
    values: tuple[float, ...] = ()  # the reference first
    frequencies: tuple[float, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.function}({text(self.argument)})"

    def categorical(self) -> Categorical:
        return Categorical(self.label, self._levels(self.values), list(self.frequencies))

    def codes(self, scope: Scope) -> Any:
        x, xp = scope.shared(self.argument), scope.xp
        if isinstance(self.argument, str) or is_truth(self.argument):
            return xp.index_of(x, self.values)
        # Each level is a narrow window, since libraries differ in the last digit of a logarithm.
        order, values = np.argsort(self.values), np.sort(self.values)
        windows = values[:, None] + np.outer(2 * _rounding(values), [-1, 1])
        table = np.full(2 * len(values) + 1, float(len(values)))
        table[1::2] = order
        return xp.lookup(table.tolist(), xp.digitize(x, np.maximum.accumulate(windows.ravel()).tolist()))

    def learn(self, encoding: Encoding) -> Learning[Cases]:
        found, weights = yield Pass(self._weights, self._merged)
        if not len(found):
            raise DataError(f"{self.label} is undefined in every row. Correct it.")
        order = list(range(len(found)))
        if self.reference is not None:
            levels = self._levels(found.tolist())
            if (first := Matcher(levels).find(self.reference)) < 0:
                raise DataError(
                    f"The reference is {quoted(self.reference)}, which {self.label} never is in the rows "
                    f"used. Choose among {values(levels)}."
                )
            order.insert(0, order.pop(first))
        shares = weights[order] / weights.sum()
        return replace(self, values=tuple(found[order].tolist()), frequencies=tuple(shares.tolist()))

    def _levels(self, numbers: Any) -> list[Any]:
        return list(map(bool if is_truth(self.argument) else tidy, numbers))

    def _weights(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        return self._totals(*batch.known(self.argument, batch.weights))

    def _merged(self, *parts: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        return self._totals(*map(np.concatenate, zip(*parts, strict=True)))

    def _totals(self, numbers: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        found = np.unique(numbers)
        if not isinstance(self.argument, str):
            found = found[np.diff(found, prepend=-np.inf) > _rounding(found)]
        if len(found) > MAX_CASES:
            raise DataError(f"{self.label} has over {MAX_CASES:,} levels. Group its values with bins().")
        return found, np.bincount(found.searchsorted(numbers, "right") - 1, weights, len(found))


def _rounding(values: np.ndarray) -> np.ndarray:
    return np.maximum(1e-13 * np.abs(values), 1e-300)
