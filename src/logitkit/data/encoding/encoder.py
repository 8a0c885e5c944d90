"""Apply an encoding to rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import compress, product
from typing import Any

import numpy as np

from logitkit.data.encoding.averaged import Averaged
from logitkit.data.encoding.encoding import Encoding, nesting
from logitkit.data.encoding.factors import Levels, Linear, Missing, Term
from logitkit.data.encoding.variables import MISSING, UNSEEN, Numeric
from logitkit.data.messages import count, listing, quoted
from logitkit.data.table import Table
from logitkit.engine.designs import Codes, Dense, Design, stack
from logitkit.engine.threads import fold

Values = Mapping[str, np.ndarray]  # for each variable, what its `read` gives


@dataclass
class Gaps:
    """What kept rows from being scored as usual, counted so that batches add up to one warning."""

    n_unscored: int = 0
    causes: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)  # rows by column
    examples: dict[str, list[str]] = field(default_factory=dict)  # a few unseen levels by column

    def __add__(self, other: Gaps) -> Gaps:
        unseen = self.unseen + other.unseen
        examples = {
            name: list(dict.fromkeys(self.examples.get(name, []) + other.examples.get(name, [])))[:6]
            for name in unseen
        }
        return Gaps(self.n_unscored + other.n_unscored, self.causes + other.causes, unseen, examples)

    def message(self) -> str:
        """The warning, or nothing."""
        sentences = []
        if self.n_unscored:
            causes = listing([f"{cause} in {count(n, 'row')}" for cause, n in self.causes.items()])
            sentences.append(f"No prediction for {count(self.n_unscored, 'row')}: {causes}.")
        for name, n_rows in self.unseen.items():
            levels = ", ".join(self.examples[name][:5]) + ", ..." * (len(self.examples[name]) > 5)
            sentences.append(
                f"Column {name!r} has a level unseen in training ({levels}) in {count(n_rows, 'row')}, "
                "scored with the column's average effect."
            )
        return " ".join(sentences)


@dataclass(eq=False, repr=False)
class Encoded:
    """Rows to score as `design.multiply(slopes) + offset`, which is NaN where a row has no prediction."""

    design: Design
    offset: np.ndarray | None
    values: Values
    faults: dict[str, np.ndarray]  # each reason for having no prediction, with the rows that it applies to
    unseen: dict[str, tuple[np.ndarray, list[Any]]]  # by column, the rows with an unseen level and its value

    @property
    def unscored(self) -> np.ndarray:
        """A mask of the rows that have no prediction."""
        mask = np.zeros(self.design.shape[0], dtype=bool)
        for rows in self.faults.values():
            mask[rows] = True
        return mask

    def gaps(self) -> Gaps:
        return Gaps(
            int(self.unscored.sum()) if self.faults else 0,
            Counter({cause: len(rows) for cause, rows in self.faults.items()}),
            Counter({name: len(rows) for name, (rows, _) in self.unseen.items()}),
            {
                name: [quoted(v) for v in list(dict.fromkeys(cells))[:6]]
                for name, (_, cells) in self.unseen.items()
            },
        )

    def notes(self) -> np.ndarray:
        """For each row, why it has no prediction or which level was unseen. Most are empty."""
        notes = np.full(self.design.shape[0], "", dtype=object)

        def add(rows: np.ndarray, texts: Any) -> None:
            notes[rows] += np.where(notes[rows] == "", "", "; ").astype(object) + np.asarray(
                texts, dtype=object
            )

        for cause, rows in self.faults.items():
            add(rows, cause)
        for name, (rows, cells) in self.unseen.items():
            add(rows, [f"unseen level {quoted(cell)} in {name}" for cell in cells])
        return notes


def encode(encoding: Encoding, table: Table) -> Encoded:
    values = _read(encoding, table)
    numbers = {v.name: values[v.name] for v in encoding.variables if isinstance(v, Numeric)}
    filled = {v.name for v in encoding.variables if isinstance(v, Numeric) and v.fill is not None}
    offset = None
    if encoding.offset is not None:
        offset = numbers[encoding.offset] = Numeric(encoding.offset, 0.0).read(table).astype(np.float64)
        filled.discard(encoding.offset)
    masks = {f"missing {n}": mask for n, mask in missing_numbers(table, numbers).items() if n not in filled}
    unseen = {}
    for name, codes in values.items():
        if name not in numbers and codes.min(initial=0) < 0:
            masks[f"missing {name}"] = codes == MISSING
            if len(rows := np.flatnonzero(codes == UNSEEN)):
                labels = table.labels(table.find(name, any_case=True))[rows]
                unseen[name] = rows, labels.lookup(labels.levels, "(missing)", object).tolist()
    builder = DesignBuilder(encoding, values, len(table))
    design = builder.design()
    masks |= {f"{factor.label} is undefined": mask for factor, mask in builder.undefined.items()}
    faults = {cause: np.flatnonzero(mask) for cause, mask in masks.items() if mask.any()}
    encoded = Encoded(design, offset, values, faults, unseen)
    if faults:
        encoded.offset = np.where(encoded.unscored, np.nan, 0.0 if offset is None else offset)
    return encoded


def unchecked_design(encoding: Encoding, table: Table) -> Design | None:
    """The design, if it is numeric columns as they are: a missing or infinite value then shows in a score."""
    if encoding.offset is not None or any([*map(type, term.factors)] != [Linear] for term in encoding.terms):
        return None
    return build_design(encoding, _read(encoding, table), len(table))


def _read(encoding: Encoding, table: Table) -> Values:
    read = table.each(lambda name: encoding.variable[name].read(table), list(encoding.variable))
    return dict(zip(encoding.variable, read, strict=True))


def build_design(encoding: Encoding, values: Values, n_rows: int) -> Design:
    """The design of values that have been read, and perhaps changed, as for a marginal effect."""
    return DesignBuilder(encoding, values, n_rows).design()


def column_sums(design: Design, weights: np.ndarray | None = None) -> np.ndarray:
    """The weighted sum of each column, a block at a time so that nothing large is copied."""

    def add_up(span: slice) -> np.ndarray:
        block = design.rows(span)
        with np.errstate(all="ignore"):
            return block.multiply_transposed(
                (np.ones(block.shape[0]) if weights is None else weights[span])[None]
            )[0]

    step = design.block_rows
    return fold(add_up, [slice(i, i + step) for i in range(0, max(design.shape[0], 1), step)], np.add)


def missing_numbers(table: Table, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A mask for each column that has NaN. Infinity is refused. A finite sum clears a column of both."""
    masks = {}
    sums = column_sums(stack(list(columns.values()))) if columns else np.empty(0)
    for name in compress(columns, ~np.isfinite(sums)):
        table.require_finite(table.find(name, any_case=True), columns[name])
        if (mask := np.isnan(columns[name])).any():
            masks[name] = mask
    return masks


class DesignBuilder:
    """Builds the terms of one set of rows, evaluating each transform once."""

    def __init__(self, encoding: Encoding, values: Values, n_rows: int) -> None:
        self.encoding, self.values, self.n_rows = encoding, values, n_rows
        self.undefined: dict[Linear, np.ndarray] = {}  # masks of the rows outside a transform's domain
        self._bases: dict[Linear, list[np.ndarray]] = {}

    def design(self) -> Design:
        parts: list[np.ndarray | Design] = []
        for term in self.encoding.terms:
            parts += _without(self._parts(term), term.omitted) if term.omitted else self._parts(term)
        return stack(parts) if parts else Dense(np.empty((self.n_rows, 0)))

    def _parts(self, term: Term) -> Sequence[np.ndarray | Design]:
        if len(term.factors) == 1 and not isinstance(term.factors[0], Levels):
            return self._basis(term.factors[0])
        factors = [term.factors[i] for i in nesting(term)]
        bases = [self._basis(factor) for factor in factors if not isinstance(factor, Levels)]
        columns = [reduce(partial(np.multiply, dtype=np.float64), each) for each in product(*bases) if each]
        if not (levels := [factor for factor in factors if isinstance(factor, Levels)]):
            return columns
        return [self._indicators(levels, values) for values in columns] or [self._indicators(levels, None)]

    def _basis(self, factor: Linear | Missing) -> list[np.ndarray]:
        x = self.values[factor.variable]
        if isinstance(factor, Missing):
            return [np.isnan(x).astype(np.float64)]
        if (fill := getattr(self.encoding.variable[factor.variable], "fill", None)) is not None:
            x = np.where(missing, np.float64(fill), x) if (missing := np.isnan(x)).any() else x
        if type(factor) is Linear:
            return [x]
        if factor not in self._bases:
            with np.errstate(all="ignore"):
                columns = factor.basis(x.astype(np.float64, copy=False), np)
            undefined = ~np.isfinite(columns).all(axis=0) & ~np.isnan(x)
            if undefined.any():
                self.undefined[factor] = undefined
                columns = [np.where(undefined, np.nan, column) for column in columns]
            self._bases[factor] = columns
        return self._bases[factor]

    def _indicators(self, factors: list[Levels], values: np.ndarray | None) -> Design:
        """One code a row for the combination of levels. If one is unseen, each factor gets a code for it."""
        columns = [self.values[factor.variable] for factor in factors]
        irregular = any(codes.min(initial=0) < 0 for codes in columns)
        unseen = irregular and any((codes == UNSEEN).any() for codes in columns)
        combined: Any = None
        width, shares = 1, []
        for factor, codes in zip(factors, columns, strict=True):
            first = 0 if factor.full else 1
            shares.append(self.encoding.categorical(factor.variable).frequencies[first:])
            own, own_width = codes - np.int32(first), len(shares[-1]) + unseen
            if irregular:
                own = np.where(codes == UNSEEN, own_width - 1, np.maximum(own, -1))
            if combined is not None:
                own = np.where((combined < 0) | (own < 0), -1, combined * own_width + own)
            combined, width = own, width * own_width
        design = Codes(combined, width, None if values is None else values.astype(np.float64, copy=False))
        return Averaged(design, shares) if unseen else design


def _without(parts: Sequence[np.ndarray | Design], omitted: Sequence[int]) -> Iterator[np.ndarray | Design]:
    """The parts of a term, which are equally wide, less some of its columns."""
    width = parts[0].shape[1] if isinstance(parts[0], Design) else 1
    keep = np.ones((len(parts), width), dtype=bool)
    keep.flat[list(omitted)] = False
    for part, kept in zip(parts, keep, strict=True):
        if kept.any():
            yield part.columns(np.flatnonzero(kept)) if isinstance(part, Design) else part
