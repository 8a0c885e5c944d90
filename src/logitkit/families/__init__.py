"""The kinds of model. Nothing outside this package branches on the kind."""

from logitkit.families.base import Family
from logitkit.families.binary import Binary
from logitkit.families.multinomial import Multinomial
from logitkit.families.one_vs_rest import OneVsRest
from logitkit.families.ordinal import Ordinal

__all__ = ["FAMILIES", "Family", "family_of"]

FAMILIES: dict[str, type[Family]] = {each.kind: each for each in (Binary, Multinomial, Ordinal, OneVsRest)}


def family_of(kind: str, n_classes: int, reference: bool = True) -> Family:
    if kind not in FAMILIES:
        raise ValueError(f"there is no kind of model called {kind!r}")
    return FAMILIES[kind](n_classes, reference)
