"""Apply an encoding to rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, cast

import numpy as np

from logitkit.data.encoding.builder import DesignBuilder, Values
from logitkit.data.encoding.encoding import Encoding
from logitkit.data.encoding.expressions import sources, text
from logitkit.data.encoding.factors import Banded, Cases, Factor, Linear, Term
from logitkit.data.encoding.matrix import MatrixEncoding
from logitkit.data.encoding.variables import MISSING, UNSEEN, Numeric
from logitkit.data.messages import count, listing, option, quoted
from logitkit.data.table import Table
from logitkit.data.table.cells import tidy
from logitkit.data.table.sparse import SparseTable
from logitkit.engine.designs import Design, stack
from logitkit.engine.threads import fold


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
            if any(cause.startswith("missing ") for cause in self.causes):
                impute = option("missing", "impute")
                sentences.append(f"A model fitted with {impute} scores rows with missing predictors.")
        for name, n_rows in self.unseen.items():
            levels = ", ".join(self.examples[name][:5]) + (", ..." if self.examples[name][5:] else "")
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
    codes: Callable[[Factor], np.ndarray]  # each row's level or band of a factor
    offset_variance: np.ndarray | None = None  # where the offset holds estimates, such as groups' effects

    @property
    def unscored(self) -> np.ndarray:
        """A mask of the rows that have no prediction."""
        mask = np.zeros(self.design.shape[0], dtype=bool)
        for rows in self.faults.values():
            mask[rows] = True
        return mask

    def gaps(self) -> Gaps:
        causes = Counter({cause: len(rows) for cause, rows in self.faults.items()})
        gaps = Gaps(int(self.unscored.sum()) if self.faults else 0, causes)
        for name, (rows, cells) in self.unseen.items():
            gaps.unseen[name] = len(rows)
            gaps.examples[name] = [quoted(cell) for cell in list(dict.fromkeys(cells))[:6]]
        return gaps

    def notes(self) -> np.ndarray:
        """For each row, why it has no prediction or which level was unseen. Most are empty."""
        notes = np.full(self.design.shape[0], "", dtype=object)

        def add(rows: np.ndarray, texts: Any) -> None:
            separators = np.where(notes[rows] == "", "", "; ").astype(object)
            notes[rows] += separators + np.asarray(texts, dtype=object)

        for cause, rows in self.faults.items():
            add(rows, cause)
        for name, (rows, cells) in self.unseen.items():
            add(rows, [f"unseen level {quoted(cell)} in {name}" for cell in cells])
        return notes


def encode(encoding: Encoding, table: Table) -> Encoded:
    if (sparse := _sparse_design(encoding, table)) is not None:
        columns = cast(Values, table.columns)  # each is made dense only when it is asked for
        return Encoded(sparse, None, columns, {}, {}, DesignBuilder(encoding, columns, len(table)).codes)
    values = _read(encoding, table)
    builder = DesignBuilder(encoding, values, len(table))
    design, offset = builder.design(), encoding.offset_at(values)

    numbers = {name: values[name] for name, v in encoding.inputs.items() if isinstance(v, Numeric)}
    missing = missing_numbers(table, numbers)
    if missing:  # bands have a place for missing values, and other factors may have a fill
        needed = {name for f in encoding.factors if not isinstance(f, Banded) for name in f.variables}
        needed = {name for name in needed if getattr(encoding.variable[name], "fill", None) is None}
        needed.update(sources(encoding.offset))
        missing = {name: mask for name, mask in missing.items() if name in needed}
    unseen = {}
    for name, codes in values.items():
        if name not in numbers and codes.min(initial=0) < 0:
            missing[name] = codes == MISSING
            # A comparison with a level is simply false for an unseen one.
            rows = np.flatnonzero(codes == UNSEEN)
            if len(rows) and any(factor.argument == name for factor in encoding.factors):
                labels = table.labels(table.find(name))[rows]
                unseen[name] = rows, labels.lookup(labels.levels, "(missing)", object).tolist()
    masks = {f"missing {name}": mask for name, mask in missing.items()}

    gaps = [(factor.label, factor.argument, mask) for factor, mask in builder.gaps.items()]
    if encoding.offset is not None and offset is not None:
        gaps.append((f"offset({text(encoding.offset)})", encoding.offset, ~np.isfinite(offset)))
    for label, expression, mask in gaps:
        explained = [missing[name] for name in sources(expression) if name in missing]
        masks[f"{label} is undefined"] = mask & ~np.logical_or.reduce(explained, initial=False)
    for factor in (f for f in encoding.factors if isinstance(f, Cases | Banded)):
        if len(rows := np.flatnonzero(builder.codes(factor) == UNSEEN)) and factor.argument not in unseen:
            with np.errstate(all="ignore"):
                cells = builder.scope.unfilled().value(factor.argument)[rows].tolist()
            unseen[factor.label] = rows, [tidy(cell) if cell == cell else "(missing)" for cell in cells]

    faults = {cause: np.flatnonzero(mask) for cause, mask in masks.items() if mask.any()}
    encoded = Encoded(design, offset, values, faults, unseen, builder.codes)
    if faults:
        encoded.offset = np.where(encoded.unscored, np.nan, 0.0 if offset is None else offset)
    return encoded


def unchecked_design(encoding: Encoding, table: Table) -> Design | None:
    """The design, if it is numeric columns as they are: a missing or infinite value then shows in a score."""
    if (sparse := _sparse_design(encoding, table)) is not None:
        return sparse
    if encoding.offset is not None or any([*map(type, term.factors)] != [Linear] for term in encoding.terms):
        return None
    return encoding.design(_read(encoding, table), len(table))


def _sparse_design(encoding: Encoding, table: Table) -> Design | None:
    """Sparse rows stay sparse, if the terms are their columns as they are."""
    if not isinstance(table, SparseTable) or encoding.offset is not None:
        return None
    if isinstance(encoding, MatrixEncoding):
        return table.design(encoding.n_columns)
    names = list(encoding.variable)
    return table.design(names) if encoding.terms == [Term((Linear(name),)) for name in names] else None


def _read(encoding: Encoding, table: Table) -> Values:
    read = table.each(lambda name: encoding.inputs[name].read(table), list(encoding.inputs))
    return dict(zip(encoding.inputs, read, strict=True))


def column_sums(design: Design, weights: np.ndarray | None = None) -> np.ndarray:
    """The weighted sum of each column, a block at a time so that nothing large is copied."""

    def add_up(span: slice) -> np.ndarray:
        block = design.rows(span)
        own = np.ones(block.shape[0]) if weights is None else weights[span]
        with np.errstate(all="ignore"):
            return block.multiply_transposed(own[None])[0]

    step = design.block_rows
    return fold(add_up, [slice(i, i + step) for i in range(0, max(design.shape[0], 1), step)], np.add)


def missing_numbers(table: Table, columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A mask for each column that has NaN. Infinity is refused. A finite sum clears a column of both."""
    masks = {}
    sums = column_sums(stack(list(columns.values()))) if columns else np.empty(0)
    for name in compress(columns, ~np.isfinite(sums)):
        table.require_finite(table.find(name), columns[name])
        if (mask := np.isnan(columns[name])).any():
            masks[name] = mask
    return masks
