"""The closed set of things a formula can do to a variable, and the terms that multiply them.

`basis` uses only arithmetic and the `log`, `sqrt` and `maximum` of the namespace it is given, so the
same code serves NumPy arrays, Python floats and the symbolic values of an export.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Any, Literal

from msgspec import Struct

from logitkit.data.limits import MAX_EXPONENT
from logitkit.data.table.cells import tidy

Domain = Literal["any", "positive", "nonnegative", "nonzero"]


class _Factor(Struct, frozen=True, tag=str.lower, forbid_unknown_fields=True, omit_defaults=True):
    variable: str

    @property
    def label(self) -> str:
        """The factor as a formula writes it."""
        return self.variable

    @property
    def names(self) -> list[str]:
        """Those of its columns, unless it is `Levels`."""
        return [self.label]


class Levels(_Factor, frozen=True):
    """An indicator for each level of a categorical variable but the first, or with `full` for all.

    For an unseen level each indicator takes the level's training frequency.
    """

    full: bool = False


class Missing(_Factor, frozen=True):
    """1 where a numeric variable was missing before it was filled in, else 0."""

    @property
    def label(self) -> str:
        return f"{self.variable}[missing]"


class Linear(_Factor, frozen=True):
    """A numeric variable as it is, and the base of its transforms."""

    @property
    def domain(self) -> Domain:
        """The values for which `basis` is defined."""
        return "any"

    def basis(self, x: Any, functions: Any) -> list[Any]:
        """One value for each of `names`."""
        return [x]


class Log(Linear, frozen=True):
    @property
    def label(self) -> str:
        return f"log({self.variable})"

    @property
    def domain(self) -> Domain:
        return "positive"

    def basis(self, x: Any, functions: Any) -> list[Any]:
        return [functions.log(x)]


class Sqrt(Linear, frozen=True):
    @property
    def label(self) -> str:
        return f"sqrt({self.variable})"

    @property
    def domain(self) -> Domain:
        return "nonnegative"

    def basis(self, x: Any, functions: Any) -> list[Any]:
        return [functions.sqrt(x)]


class Power(Linear, frozen=True):
    exponent: float

    def __post_init__(self) -> None:
        if not 0 < abs(self.exponent) <= MAX_EXPONENT:
            raise ValueError(f"an exponent must lie between -{MAX_EXPONENT} and {MAX_EXPONENT}, and not be 0")

    @property
    def label(self) -> str:
        return f"I({self.variable}**{tidy(self.exponent)})"

    @property
    def domain(self) -> Domain:
        if self.exponent % 1:
            return "nonnegative" if self.exponent > 0 else "positive"
        return "any" if self.exponent > 0 else "nonzero"

    def basis(self, x: Any, functions: Any) -> list[Any]:
        return [x**self.exponent]


class Spline(Linear, frozen=True):
    """A restricted cubic spline: cubic between the knots and straight beyond them, in Harrell's basis.

    In a parsed formula the knots are still quantiles, from 0 to 1.
    """

    knots: tuple[float, ...]

    def __post_init__(self) -> None:
        if len(self.knots) < 3 or not all(a < b for a, b in pairwise(self.knots)):
            raise ValueError("a spline needs three or more increasing knots")

    @property
    def label(self) -> str:
        return f"spline({self.variable})"

    @property
    def names(self) -> list[str]:
        return [f"{self.label}[{i}]" for i in range(1, len(self.knots))]

    def basis(self, x: Any, functions: Any) -> list[Any]:
        *inner, before_last, last = self.knots
        span = last - inner[0]

        def cube(knot: float) -> Any:  # in the units of x
            return (functions.maximum(x - knot, 0.0) / span) ** 3.0 * span

        near, far = cube(before_last), cube(last)
        shares = [(last - knot) / (last - before_last) for knot in inner]
        return [x, *(cube(knot) - near * s + far * (s - 1.0) for knot, s in zip(inner, shares, strict=True))]


Factor = Levels | Missing | Linear | Log | Sqrt | Power | Spline


class Term(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A product of factors: one design column for each way to pick a column from every factor."""

    factors: tuple[Factor, ...]
    omitted: tuple[int, ...] = ()  # the positions of the products that the model leaves out

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(factor.variable for factor in self.factors))

    @property
    def label(self) -> str:
        return ":".join(factor.label for factor in self.factors)
