"""The closed set of functions in an expression, each written once for arrays, floats, SQL and ONNX.

Each takes a namespace `xp`, and gives NaN where an argument is NaN or outside its domain: a database would
stop with an error there. True and false are 1 and 0.
"""

from __future__ import annotations

import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

NAN = math.nan
_LARGEST_EXPONENT = 709.0  # of e, in a double
_CACHED_ROWS = 2**15


def _lookup(table: Sequence[float], codes: np.ndarray) -> np.ndarray:
    """Whole codes may also be -1 for missing and -2 for unseen, which index the table from its end."""
    if np.asarray(codes).dtype.kind == "f":
        codes = np.where(np.isnan(codes), -1, codes).astype(np.intp)
    return np.append(table, NAN)[codes]


def edges_below(x: np.ndarray, edges: Sequence[float] | np.ndarray) -> np.ndarray:
    """How many of the sorted edges each number reaches. With few edges, comparing beats a binary search."""
    if np.ndim(x) != 1 or len(x) < _CACHED_ROWS or len(edges) > 100:
        return np.searchsorted(edges, x, "right")
    counts = np.zeros(len(x), np.uint8)
    for start in range(0, len(x), _CACHED_ROWS):
        values, own = x[start : start + _CACHED_ROWS], counts[start : start + _CACHED_ROWS]
        for edge in edges:
            own += (values >= edge).view(np.uint8)
    return counts.astype(np.intp)


def _digitize(x: np.ndarray, edges: Sequence[float]) -> np.ndarray:
    return np.where(np.isnan(x), NAN, edges_below(np.real(x), edges))


def _index_of(x: np.ndarray, values: Sequence[float]) -> np.ndarray:
    order = np.argsort(values)
    nearest = order.take(np.searchsorted(values, np.real(x), sorter=order), mode="clip")
    return np.where(np.isnan(x), NAN, np.where(np.take(values, nearest) == np.real(x), nearest, len(values)))


ARRAYS = SimpleNamespace(
    **{name: getattr(np, name) for name in ("log", "exp", "sqrt", "isnan", "where", "equal", "maximum")},
    let=lambda name, x: x,
    lookup=_lookup,
    digitize=_digitize,
    index_of=_index_of,
)
FLOATS = SimpleNamespace(
    **{name: getattr(math, name) for name in ("log", "exp", "sqrt", "isnan")},
    where=lambda condition, then, otherwise: then if condition else otherwise,
    equal=operator.eq,
    maximum=max,
    let=lambda name, x: x,
    lookup=lambda table, code: table[int(code)] if code == code else NAN,
    digitize=lambda x, edges: bisect_right(edges, x) if x == x else NAN,
    index_of=lambda x, values: NAN if x != x else values.index(x) if x in values else len(values),
)


def _real(x: Any) -> Any:
    """Derivatives are taken by a tiny imaginary step, which must not tip a comparison."""
    return getattr(x, "real", x)


def _where(xp: Any, condition: Any, then: Any, otherwise: Any = NAN) -> Any:
    if isinstance(condition, bool):
        return then if condition else otherwise
    return xp.where(condition, then, otherwise)


def _compare(holds: Callable[[Any, Any], Any], xp: Any, a: Any, b: Any) -> Any:
    return xp.where(xp.isnan(a - b), NAN, xp.where(holds(_real(a), _real(b)), 1.0, 0.0))


def _is_zero(xp: Any, x: Any) -> Any:
    return float(x == 0) if isinstance(x, float) and x == x else _compare(xp.equal, xp, x, 0.0)


def _nonzero(xp: Any, x: Any) -> Any:
    return _where(xp, abs(_real(x)) > 0.0, x)


def _log(xp: Any, x: Any) -> Any:
    return xp.log(xp.where(_real(x) > 0.0, x, NAN))


def _log1p(xp: Any, x: Any) -> Any:
    """log(1 + x), less the rounding error of the sum, since SQL and ONNX have no log1p."""
    total = xp.let("t", xp.where(_real(x) > -1.0, 1.0 + x, NAN))
    return xp.log(total) - ((total - 1.0) - x) / total


def _exp(xp: Any, x: Any) -> Any:
    return xp.exp(xp.where(_real(x) < _LARGEST_EXPONENT, x, NAN))


def _power(xp: Any, base: Any, exponent: Any) -> Any:
    if exponent % 1:
        base = xp.where(_real(base) >= 0.0, base, NAN)
    return (base if exponent > 0 else _nonzero(xp, base)) ** exponent


def _raised(xp: Any, base: Any, exponent: Any) -> Any:
    return _exp(xp, xp.let("t", exponent * _log(FLOATS if isinstance(base, float) else xp, base)))


def _choose(xp: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    zero = _is_zero(xp, condition)
    return _where(xp, zero > 0.5, otherwise, _where(xp, zero < 0.5, then))


def _larger(xp: Any, a: Any, b: Any) -> Any:
    return xp.where(_real(a) < _real(b), b, xp.where(_real(a) >= _real(b), a, NAN))


# By name, the number of arguments and the function.
FUNCTIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    "+": (2, lambda xp, a, b: a + b),
    "-": (2, lambda xp, a, b: a - b),
    "*": (2, lambda xp, a, b: a * b),
    "/": (2, lambda xp, a, b: a / _nonzero(xp, b)),
    "**": (2, _power),  # to a constant
    "pow": (2, _raised),  # of a positive base, to anything
    "negative": (1, lambda xp, x: -x),
    "<": (2, partial(_compare, operator.lt)),
    "<=": (2, partial(_compare, operator.le)),
    ">": (2, partial(_compare, operator.gt)),
    ">=": (2, partial(_compare, operator.ge)),
    "==": (2, lambda xp, a, b: _compare(xp.equal, xp, a, b)),
    "!": (1, _is_zero),
    "&": (2, lambda xp, a, b: (1.0 - _is_zero(xp, a)) * (1.0 - _is_zero(xp, b))),
    "|": (2, lambda xp, a, b: 1.0 - _is_zero(xp, a) * _is_zero(xp, b)),
    "log": (1, _log),
    "log2": (1, lambda xp, x: _log(xp, x) / math.log(2)),
    "log10": (1, lambda xp, x: _log(xp, x) / math.log(10)),
    "log1p": (1, _log1p),
    "exp": (1, _exp),
    "sqrt": (1, lambda xp, x: xp.sqrt(xp.where(_real(x) >= 0.0, x, NAN))),
    "abs": (1, lambda xp, x: xp.where(_real(x) < 0.0, -x, x)),
    "pmax": (2, _larger),
    "pmin": (2, lambda xp, a, b: -_larger(xp, -a, -b)),
    "ifelse": (3, _choose),
}
TRUTHS = frozenset(["<", "<=", ">", ">=", "==", "!", "&", "|"])  # the functions that give true or false
