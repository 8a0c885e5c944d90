"""The closed set of things that a formula can do to an expression, and the terms that multiply them.

A new kind of term is a file here, its class in `Factor`, and the function that writes it in `WRITTEN`.
"""

from collections.abc import Callable

from msgspec import Struct

from logitkit.data.encoding.factors.banded import Banded as Banded
from logitkit.data.encoding.factors.banded import Bins, Woe, bins, woe
from logitkit.data.encoding.factors.base import Levels, Linear, Missing, Transform
from logitkit.data.encoding.factors.cases import Cases
from logitkit.data.encoding.factors.polynomial import Polynomial, poly
from logitkit.data.encoding.factors.spline import Spline, rcs, spline

Factor = Levels | Missing | Linear | Transform | Cases | Spline | Polynomial | Bins | Woe
Product = tuple[Factor, ...]

# By their names in a formula. Each takes an expression and then constants, and refuses with a ValueError.
WRITTEN: dict[str, Callable[..., Factor]] = {f.__name__: f for f in (spline, rcs, poly, bins, woe)}


class Term(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A product of factors: one design column for each way to pick a column from every factor."""

    factors: Product
    omitted: tuple[int, ...] = ()  # the positions of the products that the model leaves out

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(name for factor in self.factors for name in factor.variables))

    @property
    def label(self) -> str:
        return ":".join(factor.label for factor in self.factors)
