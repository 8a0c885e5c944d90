"""Variables that enter as curves, such as a spline or `age + I(age**2)`, whose columns mean nothing alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from logitkit.data.encoding.expressions import Expression, text
from logitkit.data.encoding.factors import Factor, Linear, Spline
from logitkit.data.encoding.scope import Scope
from logitkit.data.encoding.variables import Numeric

if TYPE_CHECKING:
    from logitkit.data.encoding import Encoding
    from logitkit.engine.arrays import Floats, Indices
    from logitkit.model.predictor import Predictor


class Smooth(NamedTuple):
    """The smooth factors of one numeric variable, or of one expression in several."""

    argument: Expression
    factors: list[Factor]

    def compared(self, model: Predictor) -> tuple[float, float]:
        """Its quartiles. A model file of format 1 has none, and the outer knots or the mean stand in."""
        if (name := _name(self.argument)) in model.typical.quartiles:
            return model.typical.quartiles[name]
        for factor in self.factors:
            if isinstance(factor, Spline) and factor.argument == self.argument:
                return factor.knots[0], factor.knots[-1]
        mean = float(f"{getattr(model.encoding.variable.get(name), 'mean', 1.0):.3g}")
        return mean, mean + 1

    def bases(self, encoding: Encoding, values: tuple[float, float]) -> dict[Factor, list[Floats]]:
        """Each factor's columns at these values."""
        name = _name(self.argument)
        scope = Scope(encoding, {name: np.array(values)})
        return {
            f: scope.basis(f if name == self.argument else replace(f, argument=name)) for f in self.factors
        }


def curves_of(encoding: Encoding) -> dict[str, Smooth]:
    found: dict[str, Smooth] = {}
    for factor in encoding.factors:
        if factor.smooth and type(factor) is not Linear:
            first, *others = factor.variables
            if others or isinstance(encoding.variable[first], Numeric):
                argument = factor.argument if others else first
                found.setdefault(_name(argument), Smooth(argument, [])).factors.append(factor)
    for factor in encoding.factors if found else ():
        if type(factor) is Linear and factor.argument in found:
            found[str(factor.argument)].factors.insert(0, factor)
    return {name: curve for name, curve in found.items() if sum(len(f.names) for f in curve.factors) > 1}


def bending_columns(encoding: Encoding, curve: Smooth) -> Indices:
    """The design columns without which a curve would be a straight line."""
    has_line = type(curve.factors[0]) is Linear  # then all of every other factor bends it
    bending = {f: range(len(f.names)) if has_line and i else f.nonlinear for i, f in enumerate(curve.factors)}
    pairs = (zip(column.term.factors, column.picks, strict=True) for column in encoding.columns)
    return np.flatnonzero([any(pick in bending.get(factor, ()) for factor, pick in each) for each in pairs])


def shown(encoding: Encoding, name: str, *values: float) -> list[str]:
    """Values of a variable as a reader would write them, with digits enough to tell them apart."""
    if getattr(encoding.inputs.get(name), "date", False):
        whole_days = len({round(value) for value in values}) == len(set(values))
        moments = (np.datetime64(round(value * 86_400), "s") for value in values)
        return [str(np.datetime_as_string(moment, "D" if whole_days else "s")) for moment in moments]
    for digits in (4, 7, 15):
        words = [
            f"{value:.0f}" if 1e4 <= abs(value) < 1e15 and digits == 4 else f"{value:.{digits}g}"
            for value in values
        ]
        if len(set(words)) == len(set(values)):
            break
    return words


def _name(argument: Expression) -> str:
    return argument if isinstance(argument, str) else text(argument)
