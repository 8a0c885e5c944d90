"""The columns of a random effect."""

from msgspec import Struct

from logitkit.data.encoding.encoding import Encoding
from logitkit.data.encoding.variables import Categorical


class RandomTerm(Struct, frozen=True, forbid_unknown_fields=True):
    """`(1 + x | a:b)`: an intercept and slopes that vary with each combination of the groups' levels."""

    groups: list[Categorical]
    intercept: bool
    slopes: Encoding

    @property
    def label(self) -> str:
        effects = ["1" if self.intercept else "0", *(term.label for term in self.slopes.terms)]
        return f"({' + '.join(effects)} | {':'.join(group.name for group in self.groups)})"
