"""Restricted cubic splines, in the basis of Harrell's Regression Modeling Strategies."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING, Any

from logitkit.data.encoding.expressions import Expression, text
from logitkit.data.encoding.factors.base import Linear
from logitkit.data.encoding.passes import Learning
from logitkit.data.encoding.quantiles import quantiles
from logitkit.data.limits import MAX_KNOTS
from logitkit.errors import DataError

if TYPE_CHECKING:
    from logitkit.data.encoding.encoding import Encoding
    from logitkit.data.encoding.scope import Scope


def spline(x: Expression, knots: int | tuple[float, ...] = 4) -> Spline:
    """`knots` is how many to place, or where."""
    n_knots = len(knots) if isinstance(knots, tuple) else knots
    if n_knots not in range(3, MAX_KNOTS + 1):
        raise ValueError(f"a spline takes 3 to {MAX_KNOTS} knots")
    return Spline(x, tuple(sorted(map(float, knots)))) if isinstance(knots, tuple) else Spline(x, (), knots)


def rcs(x: Expression, knots: int | tuple[float, ...] = 5) -> Spline:
    """The same under its name in R's rms, with the default that it has there."""
    return spline(x, knots)


class Spline(Linear, frozen=True):
    """Cubic between the knots, and straight beyond them."""

    knots: tuple[float, ...]
    n_knots: int = 0  # that are still to be placed

    def __post_init__(self) -> None:
        if not self.n_knots and (len(self.knots) < 3 or not all(a < b for a, b in pairwise(self.knots))):
            raise ValueError("a spline needs three or more different knots")

    @property
    def label(self) -> str:
        return f"spline({text(self.argument)})"

    @property
    def names(self) -> list[str]:
        return [f"{self.label}[{i}]" for i in range(1, len(self.knots))]

    @property
    def nonlinear(self) -> range:
        return range(1, len(self.knots) - 1)

    @property
    def own_remark(self) -> str:
        return "knots at " + ", ".join(f"{knot:.10g}" for knot in self.knots)

    def learn(self, encoding: Encoding) -> Learning[Spline]:
        """Knots go at evenly spaced quantiles, clear of the tails."""
        if not (n := self.n_knots):
            return self
        tail = 0.1 if n == 3 else 0.05 if n < 7 else 0.025
        found = yield from quantiles(self.argument, [tail + (1 - 2 * tail) * i / (n - 1) for i in range(n)])
        if len(knots := tuple(dict.fromkeys(knot for knot in found if knot == knot))) < 3:
            name = text(self.argument)
            raise DataError(
                f"{name!r} has too few different values for a spline. Use it as it is, or as factor({name})."
            )
        return Spline(self.argument, knots)

    def columns(self, scope: Scope) -> list[Any]:
        x = scope.shared(self.argument)
        *inner, before_last, last = self.knots
        span = last - inner[0]

        def cube(knot: float) -> Any:  # in the units of x
            return (scope.xp.maximum(x - knot, 0.0) / span) ** 3.0 * span

        near, far = cube(before_last), cube(last)
        shares = [(last - knot) / (last - before_last) for knot in inner]
        return [x, *(cube(knot) - near * s + far * (s - 1.0) for knot, s in zip(inner, shares, strict=True))]
