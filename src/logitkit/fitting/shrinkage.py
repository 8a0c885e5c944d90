"""Which design columns the options `standardize`, `unpenalized` and `signs` speak of."""

from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.expressions import text
from logitkit.data.encoding.factors import Bins, Factor, Linear, Missing, Woe
from logitkit.data.messages import quoted
from logitkit.engine.arrays import Indices
from logitkit.errors import DataError, suggestion
from logitkit.fitting.options import Options
from logitkit.fitting.path import Shrinkage

_SIGNS = {"+": 1, "-": -1}


def shrinkage_of(encoding: Encoding, options: Options) -> Shrinkage:
    """Which columns are standardised, penalised and constrained."""
    if not (options.penalty or options.signs):
        return Shrinkage(options.l1_ratio)
    penalized, signs = np.ones(encoding.n_columns, bool), np.zeros(encoding.n_columns, int)
    for name in options.unpenalized:
        penalized[named_columns(encoding, name, "unpenalized")] = False
    for name, sign in (options.signs or {}).items():
        if not isinstance(sign, str) or sign not in _SIGNS:
            raise DataError(f"The sign of {quoted(name)} must be '+' or '-', not {sign!r}.")
        for column in named_columns(encoding, name, "signs"):
            term, picks = encoding.columns[column]
            for factor in term.factors:
                if isinstance(factor, Linear) and factor.nonlinear:
                    raise DataError(
                        f"Signs cannot make {factor.label} monotonic. Use the column as it is, or "
                        "bins(..., monotonic=True)."
                    )
            if name == encoding.names[column]:
                signs[column] = _SIGNS[sign]
            elif not _is_missing(term.factors[0], picks[0]):
                signs[column] = _SIGNS[sign] * _direction(term.factors[0], sign)
    standardized = encoding.has_units & options.standardize
    return Shrinkage(options.l1_ratio, standardized, penalized, signs if signs.any() else None)


def _is_missing(factor: Factor, pick: int) -> bool:
    """Missing values and special codes lie at no place along a variable, so its sign does not bind them."""
    if isinstance(factor, Bins):
        return pick >= factor.bands.n_ordered
    return isinstance(factor, Missing)


def _direction(factor: Factor, sign: str) -> int:
    """Whether a factor's column rises with its variable, or falls. A weight of evidence may do either."""
    if not isinstance(factor, Woe):
        return 1
    if factor.rule.monotonic and not factor.bands.groups:
        return int(np.sign(factor.bands.woe[factor.bands.n_ordered - 1] - factor.bands.woe[0]))
    name, way = text(factor.argument), "increasing" if sign == "+" else "decreasing"
    remedy = "Sign" if factor.bands.groups else f'Write woe({name}, monotonic="{way}"), or sign'
    raise DataError(
        f"The coefficient of {factor.label} does not say which way the risk moves with {name}. {remedy} the "
        f"term itself: {quoted(factor.label)} with '-' keeps its bands in the order of their event rates."
    )


def named_columns(encoding: Encoding, name: Any, option: str) -> Indices:
    """The design columns of a variable's own terms, of one term, or the one column that has this name."""
    own = [term.variables == [name] or term.label == name for term in encoding.terms]
    if any(own):
        return np.flatnonzero(np.array(own)[encoding.term_of])
    if name in encoding.names:
        return np.array([encoding.names.index(name)])
    labels = [term.label for term in encoding.terms]
    hint = suggestion(name, labels) or f" Name one such as {quoted(labels[0])}." if labels else ""
    raise DataError(f"{option} names {quoted(name)}, which is not a term of the model.{hint}")
