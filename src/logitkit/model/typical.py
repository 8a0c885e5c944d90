"""What a model remembers of its numeric variables, so that it can choose a contrast without its rows."""

from msgspec import Struct


class TypicalValues(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    binary: list[str] = []  # the variables that were only ever 0 or 1
    # For a variable that enters as a curve. Where they coincide, quantiles farther out take their place.
    quartiles: dict[str, tuple[float, float]] = {}
