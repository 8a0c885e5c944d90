"""R's `poly`: polynomials that are orthonormal over the training rows.

They follow the three-term recurrence b[k+1] q[k+1] = (x - a[k]) q[k] - b[k] q[k-1], from q[0] = 1 / b[0].
Stieltjes's procedure finds the centres a and the norms b, a degree in each pass.
"""

from __future__ import annotations

from math import sqrt
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from logitkit.data.encoding.expressions import Expression, text
from logitkit.data.encoding.factors.base import Linear
from logitkit.data.encoding.functions import ARRAYS
from logitkit.data.encoding.passes import Batch, Learning, Pass, weighted_sum
from logitkit.data.limits import MAX_EXPONENT
from logitkit.errors import DataError

if TYPE_CHECKING:
    from logitkit.data.encoding.encoding import Encoding
    from logitkit.data.encoding.scope import Scope


def poly(x: Expression, degree: int = 1, raw: bool = False) -> Polynomial:
    """With `raw`, the plain powers."""
    if degree not in range(1, MAX_EXPONENT + 1):
        raise ValueError(f"a degree is a whole number from 1 to {MAX_EXPONENT}")
    return Polynomial(x, degree, bool(raw))


class Polynomial(Linear, frozen=True):
    degree: int
    raw: bool = False
    centers: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.degree <= MAX_EXPONENT or len(self.centers) != len(self.norms) or 0 in self.norms:
            raise ValueError("a polynomial's degree or recurrence is wrong")

    @property
    def label(self) -> str:
        return f"poly({text(self.argument)}, {self.degree}{', raw=True' if self.raw else ''})"

    @property
    def names(self) -> list[str]:
        return [f"{self.label}[{i}]" for i in range(1, self.degree + 1)]

    @property
    def nonlinear(self) -> range:
        return range(1, self.degree)

    @property
    def own_remark(self) -> str:
        if self.raw:
            return ""
        centers, norms = (", ".join(f"{v:.10g}" for v in each) for each in (self.centers[:-1], self.norms))
        return f"orthonormal, with centres {centers} and norms {norms}"

    def learn(self, encoding: Encoding) -> Learning[Polynomial]:
        learnt = self
        for degree in range(0 if self.raw else self.degree + 1):
            squares, moment = yield Pass(learnt._next_moments)
            # A norm that is only rounding error shows that the lower degrees already fit every value.
            rounding = 0.0 if not degree else 1e-14 * abs(learnt.centers[0])
            if not max(rounding, 1e-10 * learnt.norms[1] if degree > 1 else 0.0) < sqrt(squares) < np.inf:
                raise DataError(
                    f"{self.label} needs more than {self.degree} different values. Lower the degree."
                )
            center = float(moment / squares) + (learnt.centers[0] if degree else 0.0)
            learnt = replace(learnt, centers=(*learnt.centers, center), norms=(*learnt.norms, sqrt(squares)))
        return learnt

    def columns(self, scope: Scope) -> list[Any]:
        x = scope.shared(self.argument)
        if self.raw:
            return [x, *(x ** float(power) for power in range(2, self.degree + 1))]
        return self._recurrence(x, scope.xp, self.norms[1:])[1:]

    def _recurrence(self, x: Any, xp: Any, divisors: tuple[float, ...]) -> list[Any]:
        q: list[Any] = [0.0, 1 / self.norms[0]]
        for center, norm, divisor in zip(self.centers, self.norms, divisors, strict=False):
            q.append(xp.let("t", ((x - center) * q[-1] - norm * q[-2]) / divisor))
        return q[1:]

    def _next_moments(self, batch: Batch) -> np.ndarray:
        """The sums of p^2 and (x - mean) p^2, for the next polynomial p before it is normalised."""
        x, copies = batch.known(self.argument, batch.copies)
        if not self.norms:
            return np.array([weighted_sum(np.ones(len(x)), copies), weighted_sum(x, copies)])
        squares = self._recurrence(x, ARRAYS, (*self.norms[1:], 1.0))[-1] ** 2
        return np.array([weighted_sum(v, copies) for v in (squares, (x - self.centers[0]) * squares)])
