"""The kinds of model. What differs between them is asked of a `Family`."""

from collections.abc import Sequence

from logitkit.families.base import Family
from logitkit.families.binary import Binary
from logitkit.families.conditional import Conditional
from logitkit.families.multinomial import Multinomial
from logitkit.families.one_vs_rest import OneVsRest
from logitkit.families.ordinal import Ordinal
from logitkit.families.partial_odds import PartialOdds

__all__ = ["FAMILIES", "Conditional", "Family", "OneVsRest", "PartialOdds", "family_of"]

FAMILIES: dict[str, type[Family]] = {
    each.kind: each for each in (Binary, Multinomial, Ordinal, OneVsRest, Conditional)
}


def family_of(kind: str, n_classes: int, reference: bool = True, nonparallel: Sequence[bool] = ()) -> Family:
    """The family of a `kind`. An ordinal one may mark the columns that have a slope for each threshold."""
    if kind not in FAMILIES:
        raise ValueError(f"there is no kind of model called {kind!r}")
    if nonparallel:
        return PartialOdds(n_classes, nonparallel=tuple(nonparallel))
    return FAMILIES[kind](n_classes, reference)
