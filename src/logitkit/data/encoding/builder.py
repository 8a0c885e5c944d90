"""Build the design of an encoding's terms from the values of its variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import reduce
from itertools import product
from typing import Any

import numpy as np

from logitkit.data.encoding.averaged import Averaged
from logitkit.data.encoding.encoding import Encoding, nesting
from logitkit.data.encoding.factors import Factor, Levels, Linear, Missing, Term
from logitkit.data.encoding.scope import Scope
from logitkit.data.encoding.variables import MISSING, UNSEEN
from logitkit.engine.designs import Codes, Dense, Design, stack

Values = Mapping[str, np.ndarray]  # for each variable, what its `read` gives

_STEP = 1e-100


class DesignBuilder:
    """Builds the terms of one set of rows, evaluating each factor once."""

    def __init__(self, encoding: Encoding, values: Values, n_rows: int) -> None:
        self.encoding, self.values, self.n_rows = encoding, values, n_rows
        self.scope = Scope(encoding, values)
        self.gaps: dict[Factor, np.ndarray] = {}  # masks of the rows for which a factor computed no value
        self._bases: dict[Factor, list[np.ndarray]] = {}
        self._codes: dict[str, np.ndarray] = {}

    @np.errstate(all="ignore")
    def design(self) -> Design:
        parts: list[np.ndarray | Design] = []
        for term in self.encoding.terms:
            parts += _without(self._parts(term), term.omitted) if term.omitted else self._parts(term)
        return stack(parts) if parts else Dense(np.empty((self.n_rows, 0)))

    @np.errstate(all="ignore")
    def codes(self, factor: Factor) -> np.ndarray:
        """Each row's level or band, or MISSING, or UNSEEN."""
        if factor.label not in self._codes:
            codes = self.scope.codes(factor)
            if codes.dtype.kind == "f":
                self._note_gaps(factor, missing := np.isnan(codes))
                codes = codes.astype(np.int32)
                codes[codes == len(self.encoding.categorical(factor.label).levels)] = UNSEEN
                codes[missing] = MISSING
            self._codes[factor.label] = codes
        return self._codes[factor.label]

    def finished(self, column: Any) -> Any:
        """What the design holds for a product of numeric columns, or for None, which is all ones."""
        return column

    def _parts(self, term: Term) -> Sequence[np.ndarray | Design]:
        if len(term.factors) == 1 and not isinstance(term.factors[0], Levels):
            return list(map(self.finished, self._basis(term.factors[0])))
        factors = [term.factors[i] for i in nesting(term)]
        bases = [self._basis(factor) for factor in factors if not isinstance(factor, Levels)]
        columns = [self.finished(reduce(_times, each) if each else None) for each in product(*bases)]
        levels = [factor for factor in factors if isinstance(factor, Levels)]
        return [self._indicators(levels, values) for values in columns] if levels else columns

    def _basis(self, factor: Linear | Missing) -> list[np.ndarray]:
        if type(factor) is Linear:  # the column itself, in its own precision, unless it has gaps to fill
            x = self.values[name := str(factor.argument)]
            if getattr(self.encoding.variable[name], "fill", None) is None or not np.isnan(x).any():
                return [x]
        if factor not in self._bases:
            columns = self.scope.basis(factor)
            if self._note_gaps(factor, undefined := ~reduce(np.logical_and, map(np.isfinite, columns))):
                columns = [np.where(undefined, np.nan, column) for column in columns]
            self._bases[factor] = columns
        return self._bases[factor]

    def _note_gaps(self, factor: Factor, mask: np.ndarray) -> bool:
        if mask.any():
            self.gaps[factor] = mask
        return factor in self.gaps

    def _indicators(self, factors: list[Levels], values: np.ndarray | None) -> Design:
        """One code a row for the combination of levels. If one is unseen, each factor gets a code for it."""
        columns = [self.codes(factor) for factor in factors]
        irregular = any(codes.min(initial=0) < 0 for codes in columns)
        unseen = irregular and any((codes == UNSEEN).any() for codes in columns)
        combined: Any = None
        width, shares = 1, []
        for factor, codes in zip(factors, columns, strict=True):
            first = 0 if factor.full else 1
            shares.append(self.encoding.categorical(factor.label).frequencies[first:])
            own, own_width = codes - np.int32(first), len(shares[-1]) + unseen
            if irregular:
                own = np.where(codes == UNSEEN, own_width - 1, np.maximum(own, -1))
            if combined is not None:
                own = np.where((combined < 0) | (own < 0), -1, combined * own_width + own)
            combined, width = own, width * own_width
        design = Codes(combined, width, None if values is None else values.astype(np.float64, copy=False))
        return Averaged(design, shares) if unseen else design


class DerivativeBuilder(DesignBuilder):
    """The slope of each column by one variable, as Im f(x + ih) / h (Squire and Trapp, 1998).

    Nothing is subtracted, so the step can be tiny and the result is exact to rounding. A new kind of term
    needs no code for its derivative.
    """

    def __init__(self, encoding: Encoding, values: Values, n_rows: int, variable: str) -> None:
        super().__init__(encoding, {**values, variable: values[variable] + np.complex128(_STEP * 1j)}, n_rows)

    def finished(self, column: Any) -> Any:
        if column is None:
            return np.zeros(self.n_rows)
        # A root has no slope at zero, where the step gives it an enormous one.
        step = np.imag(column)
        return np.where(np.abs(step) > np.maximum(_STEP**0.75, 1e-10 * np.abs(column)), np.nan, step / _STEP)


def _times(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.multiply(a, b, dtype=np.result_type(a, b, np.float64))


def _without(parts: Sequence[np.ndarray | Design], omitted: Sequence[int]) -> Iterator[np.ndarray | Design]:
    """The parts of a term, which are equally wide, less some of its columns."""
    width = parts[0].shape[1] if isinstance(parts[0], Design) else 1
    keep = np.ones((len(parts), width), dtype=bool)
    keep.flat[list(omitted)] = False
    for part, kept in zip(parts, keep, strict=True):
        if kept.any():
            yield part.columns(np.flatnonzero(kept)) if isinstance(part, Design) else part
