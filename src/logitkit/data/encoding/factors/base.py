"""The factors that take a column or an expression as it is, and the bases of all others."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

from msgspec import Struct, field

from logitkit.data.encoding.expressions import Expression, Scaled, as_term, sources, text, walk
from logitkit.data.encoding.passes import Learning

if TYPE_CHECKING:
    from logitkit.data.encoding.encoding import Encoding
    from logitkit.data.encoding.scope import Scope
    from logitkit.data.encoding.variables import Categorical


class BaseFactor(
    Struct, frozen=True, tag=str.lower, forbid_unknown_fields=True, omit_defaults=True, cache_hash=True
):
    """What a formula does to one expression. It is plain data, with whatever it learnt in training."""

    argument: Expression = field(name="variable")

    smooth: ClassVar[bool] = False  # its columns have a slope, and not only steps

    @property
    def label(self) -> str:
        """The factor as a formula writes it."""
        return text(self.argument)

    @property
    def variables(self) -> list[str]:
        """The source columns that it reads."""
        return [self.argument] if isinstance(self.argument, str) else sources(self.argument)

    @property
    def names(self) -> list[str]:
        """Those of its columns, unless it is `Levels`."""
        return [self.label]

    @property
    def nonlinear(self) -> range:
        """The positions of the columns that bend what its first column leaves straight."""
        return range(0)

    @property
    def remark(self) -> str:
        """What it learnt, for a reader who is to compute it by hand."""
        scales = [
            f"{text(part)} is ({text(part.arguments[0])} - {part.mean or 0:.10g}) / {part.sd or 1:.10g}"
            for part in walk(self.argument)
            if isinstance(part, Scaled)
        ]
        return "; ".join(filter(None, [self.own_remark, *scales]))

    @property
    def own_remark(self) -> str:
        """The same, apart from what its argument learnt."""
        return ""

    def learn(self, encoding: Encoding) -> Learning[Self]:
        """The same, with its state taken from the training rows. `encoding` has the variables alone."""
        yield from ()
        return self

    def categorical(self) -> Categorical | None:
        """The levels that it makes of its argument, if it makes any."""
        return None


class Levels(BaseFactor, frozen=True):
    """An indicator for each level of a categorical variable but the first, or with `full` for all.

    For an unseen level each indicator takes the level's training frequency.
    """

    full: bool = False

    def codes(self, scope: Scope) -> Any:
        return scope.values[self.label]


class Missing(BaseFactor, frozen=True):
    """1 where a numeric variable was missing before it was filled in, else 0."""

    @property
    def label(self) -> str:
        return f"{self.argument}[missing]"

    def columns(self, scope: Scope) -> list[Any]:
        return [scope.xp.where(scope.xp.isnan(scope.values[str(self.argument)]), 1.0, 0.0)]


class Linear(BaseFactor, frozen=True):
    """A numeric variable as it is, and the base of every factor that gives numbers."""

    smooth: ClassVar[bool] = True

    def columns(self, scope: Scope) -> list[Any]:
        """One value for each of `names`."""
        return [scope.value(self.argument)]


class Transform(Linear, frozen=True):
    """The value of an expression."""

    @property
    def label(self) -> str:
        return as_term(self.argument)
