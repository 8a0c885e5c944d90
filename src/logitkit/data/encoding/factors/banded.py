"""`bins(x)`, a coefficient for each band, and `woe(x)`, one column of the bands' weights of evidence."""

from __future__ import annotations

from functools import wraps
from math import isfinite
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from logitkit.data.bands import Bands, Rule
from logitkit.data.encoding.expressions import Expression, text
from logitkit.data.encoding.factors.base import Levels, Linear
from logitkit.data.encoding.passes import Learning
from logitkit.data.encoding.variables import Categorical
from logitkit.data.limits import MAX_BANDS
from logitkit.data.table.cells import Label, to_days
from logitkit.errors import DataError

if TYPE_CHECKING:
    from logitkit.data.encoding.encoding import Encoding
    from logitkit.data.encoding.scope import Scope

_DIRECTIONS: dict[object, Any] = {True: 0, False: 0, "auto": 0}
_DIRECTIONS |= dict.fromkeys(["increasing", "ascending", "+"], 1)
_DIRECTIONS |= dict.fromkeys(["decreasing", "descending", "-"], -1)
_UNLEARNT = Bands((0.0,), ())


def bins(
    x: Expression,
    edges: tuple[float | str, ...] | None = None,
    monotonic: bool | str = False,
    special: tuple[Label, ...] | Label = (),
    min_share: float = 0.05,
    max_bands: int = MAX_BANDS,
) -> Bins:
    """docs/formulas.md describes the arguments."""
    if monotonic not in _DIRECTIONS or type(monotonic) is int:
        raise ValueError('monotonic is True, "increasing" or "decreasing"')
    if not 0 < min_share <= 0.5:
        raise ValueError("min_share is a share of the rows, above 0 and up to 0.5")
    if max_bands not in range(2, MAX_BANDS + 1):
        raise ValueError(f"max_bands is a whole number from 2 to {MAX_BANDS}")
    special = tuple(dict.fromkeys(special)) if isinstance(special, tuple) else (special,)
    if len(special) > MAX_BANDS or not all(isinstance(code, str) or isfinite(code) for code in special):
        raise ValueError(f"special takes up to {MAX_BANDS} finite codes")
    if special and not isinstance(x, str):
        raise ValueError("special codes are values of a column, not of an expression")
    if edges is not None and monotonic:
        raise ValueError("given edges are kept as they are, so monotonic cannot apply")
    given = None if edges is None else _edges(edges)
    return Bins(x, rule=Rule(given, bool(monotonic), _DIRECTIONS[monotonic], special, min_share, max_bands))


@wraps(bins, assigned=())
def woe(x: Expression, *arguments: Any, **options: Any) -> Woe:
    return Woe(x, rule=bins(x, *arguments, **options).rule)


def _edges(edges: object) -> tuple[float, ...]:
    if not isinstance(edges, tuple):
        raise ValueError("edges are a list, as in edges=[25, 40]; for a number of bands, give max_bands")
    numbers = [_date(edge) if isinstance(edge, str) else edge for edge in edges]
    inner = tuple(sorted({float(edge) for edge in numbers if edge is not None and isfinite(edge)}))
    if None in numbers or not 0 < len(inner) < MAX_BANDS:
        raise ValueError(f'edges are 1 to {MAX_BANDS - 1} numbers, or dates such as "2020-01-01"')
    return inner


def _date(text: str) -> float | None:
    """Only with the year first, since 02/03/2024 reads two ways."""
    return to_days(text, day_first=False) if text[:4].isdigit() else None


class _Banded:
    """What the two have in common. A missing value or a level that training never saw is unseen."""

    __slots__ = ()
    if TYPE_CHECKING:
        argument: Expression
        rule: Rule
        bands: Bands

    @property
    def label(self) -> str:
        return f"{type(self).__name__.lower()}({text(self.argument)})"

    def categorical(self) -> Categorical:
        counts = np.array(self.bands.counts)
        return Categorical(self.label, [*self.bands.names], (counts / counts.sum()).tolist())

    def learn(self, encoding: Encoding) -> Learning[Self]:
        from logitkit.data.bands.learning import bands_of_levels, bands_of_numbers

        variable = encoding.variable.get(self.argument) if isinstance(self.argument, str) else None
        if not isinstance(variable, Categorical):
            if any(isinstance(code, str) for code in self.rule.special):
                raise DataError(f"{self.label} bands numbers, so its special codes must be numbers too.")
            learning = bands_of_numbers(self.argument, self.rule, getattr(variable, "date", False))
        elif self.rule.edges is None:
            learning = bands_of_levels(variable, replace(self.rule, direction=0))
        else:
            raise DataError(f"{self.label} has edges, but column {variable.name!r} holds levels. Drop them.")
        return replace(self, bands=(yield from learning))  # type: ignore[type-var]

    def codes(self, scope: Scope) -> Any:
        bands, xp = self.bands, scope.xp
        unseen = float(len(bands.counts))
        missing = unseen - bands.missing
        special = dict.fromkeys(self.rule.special, unseen)
        special |= {code: float(place) for place, code in enumerate(bands.special, bands.n_ordered)}
        if bands.groups:
            variable = scope.encoding.categorical(str(self.argument))
            band_of: dict[Any, float] = {x: float(i) for i, group in enumerate(bands.groups) for x in group}
            band_of |= {
                variable.levels[c]: band for x, band in special.items() if (c := variable.code(x)) >= 0
            }
            table = [missing if level is None else band_of.get(level, unseen) for level in variable.levels]
            return xp.lookup([*table, unseen], scope.values[variable.name])
        x = scope.unfilled().shared(self.argument)
        codes = xp.digitize(x, bands.edges)
        for code, band in special.items():
            codes = xp.where(xp.equal(x, float(code)), band, codes)
        return xp.where(xp.isnan(x), missing, codes)


class Bins(_Banded, Levels, frozen=True):
    rule: Rule = Rule()
    bands: Bands = _UNLEARNT


class Woe(_Banded, Linear, frozen=True):
    rule: Rule = Rule()
    bands: Bands = _UNLEARNT

    smooth: ClassVar[bool] = False

    def columns(self, scope: Scope) -> list[Any]:
        """Whatever is unseen has no evidence."""
        return [scope.xp.lookup([*self.bands.woe.tolist(), 0.0], scope.codes(self))]


Banded = Bins | Woe
