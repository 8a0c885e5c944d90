"""A binary model as points, which add up to a score that rises as the event gets less likely."""

from collections.abc import Iterator
from itertools import product
from math import isfinite, log
from numbers import Real

import numpy as np

from logitkit.data.encoding.factors import Factor, Linear, Missing, Spline
from logitkit.data.encoding.variables import Numeric
from logitkit.errors import DataError
from logitkit.exports.effects import Effect, effects, numeric_inputs
from logitkit.model.predictor import Predictor

_UNSEEN = "(unseen)"


def scorecard(
    predictor: Predictor, points: float = 600, odds: float = 50, pdo: float = 20
) -> dict[str, np.ndarray]:
    """A row scores `points` at `odds` to 1 against the event, and `pdo` more each time those odds double.

    Each line of the table counts where its `when` holds, multiplied by its `per` if it has one.
    """
    if predictor.kind != "binary":
        raise DataError(
            f"A scorecard needs a binary model, and this one is {predictor.kind}. "
            "Fit a target with two classes, or export this model as SQL."
        )
    for name, value in {"points": points, "odds": odds, "pdo": pdo}.items():
        if not isinstance(value, Real) or not isfinite(value) or (name != "points" and float(value) <= 0):
            raise DataError(f"{name} must be a {'positive ' * (name != 'points')}number, not {value!r}.")

    encoding, per_log_odds = predictor.encoding, pdo / log(2)
    base = predictor.intercepts[0] + log(odds) - points / per_log_odds
    lines = [
        ("Intercept", "", "", base, f"missing values include {', '.join(predictor.na)}" * bool(predictor.na))
    ]
    numerics = numeric_inputs(encoding)
    for effect in effects(predictor):
        note = "; ".join(_notes(effect, numerics))
        lines += [(*line, note) for line in _lines(effect)]
    if encoding.offset is not None:
        lines.append((f"offset({encoding.offset})", "", encoding.offset, 1.0, ""))

    columns = zip(("term", "when", "per", "points", "note"), zip(*lines, strict=True), strict=True)
    table = {name: np.array(values, dtype=object) for name, values in columns}
    return table | {"points": 0.0 - per_log_odds * table["points"].astype(np.float64)}


def _lines(effect: Effect) -> Iterator[tuple[str, str, str, float]]:
    """The name, the condition, the quantity and the log odds of each entry of a term's table."""
    names = [variable.name for variable in effect.categoricals]
    cells = list(product(*([*variable.level_names, _UNSEEN] for variable in effect.categoricals)))
    for columns, by_cell in zip(product(*(f.names for f in effect.factors)), effect.table, strict=True):
        parts: dict[Factor, str] = dict(zip(effect.factors, columns, strict=True))
        per = " * ".join(name for factor, name in parts.items() if isinstance(factor, Linear))
        flags = [f"{factor.variable} is missing" for factor in parts if isinstance(factor, Missing)]
        for cell, (log_odds,) in zip(cells, by_cell.tolist(), strict=True):
            levels = dict(zip(names, cell, strict=True))
            term = ":".join(
                parts.get(f) or f"{f.variable}[{levels[f.variable]}]" for f in effect.term.factors
            )
            yield (
                term,
                " and ".join([*flags, *(f"{name} is {levels[name]}" for name in names)]),
                per,
                log_odds,
            )


def _notes(effect: Effect, numerics: dict[str, Numeric]) -> Iterator[str]:
    """What else is needed to work a term out by hand."""
    for variable in effect.categoricals:
        if variable.imputed and None not in variable.levels:
            yield f"a missing {variable.name} counts as {_UNSEEN}"
    for factor in effect.factors:
        number = numerics[factor.variable]
        if number.date and isinstance(factor, Linear):
            yield f"{number.name} counts days since 1970-01-01"
        if number.fill is not None and isinstance(factor, Linear):
            yield f"a missing {number.name} counts as {number.fill!r}"
        if isinstance(factor, Spline):
            yield f"the knots of {number.name} are {', '.join(map(repr, factor.knots))}"
