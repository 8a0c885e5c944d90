"""The three forms of a column: a NumPy array of numbers or dates, `Labels`, or `Text` not yet interpreted."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, reduce
from typing import Any

import numpy as np

from logitkit.data import messages
from logitkit.data.table.cells import QUOTED_NA, Label, clean, cleaner, tidy
from logitkit.errors import DataError

RowIndex = slice | np.ndarray


@dataclass(frozen=True, eq=False)
class Labels:
    """Each row's position among distinct `levels`, or -1 where it is missing."""

    codes: np.ndarray
    levels: list[Any]
    declared: bool = False  # the source calls it categorical and gives the order of the levels
    ordered: bool = False  # that order runs from low to high
    spellings: list[Any] | None = None  # the levels as the source has them, once they are renamed

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: RowIndex) -> Labels:
        return replace(self, codes=self.codes[rows])

    def lookup(self, per_level: Iterable[Any], missing: Any, dtype: Any) -> np.ndarray:
        """Spread one value for each level over the rows."""
        table, result = np.array([*per_level, missing], dtype=dtype), np.empty(len(self), dtype)
        for span in self._spans():
            table.take(self.codes[span], out=result[span], mode="wrap")
        return result

    def renamed(self, rename: Callable[[Any], Label | None]) -> Labels:
        """Levels that get the same name become one, and those that get None become missing."""
        names = [rename(level) for level in self.levels]
        positions = {name: i for i, name in enumerate(dict.fromkeys(n for n in names if n is not None))}
        spellings = self.spellings or self.levels
        if len(positions) == len(names):
            return replace(self, levels=names, spellings=spellings)
        codes = self.lookup((-1 if name is None else positions[name] for name in names), -1, np.int32)
        return replace(self, codes=codes, levels=list(positions), spellings=spellings)

    def counts(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The rows, or their total weight, at each level."""
        return self._n_rows.copy() if weights is None else self._totals(weights)

    @cached_property
    def _n_rows(self) -> np.ndarray:
        return self._totals(None)

    def _totals(self, weights: np.ndarray | None) -> np.ndarray:
        def count(span: slice) -> np.ndarray:
            slots = np.add(self.codes[span], 1, dtype=np.intp)
            return np.bincount(slots, None if weights is None else weights[span], len(self.levels) + 1)[1:]

        return reduce(np.add, map(count, self._spans()))

    def _spans(self) -> list[slice]:
        """NumPy widens codes to 64 bits before it uses them, which is cheap while they fit in cache."""
        step = max(1 << 16, 8 * len(self.levels))
        return [slice(start, start + step) for start in range(0, len(self) or 1, step)]

    def first_row(self, level: int) -> int:
        return int((self.codes == level).argmax())


@dataclass(frozen=True, eq=False, kw_only=True)
class ValueLabels(Labels):
    """Numbers with names for some or all, as Stata and SPSS keep them. A model may want either."""

    numbers: np.ndarray

    def __getitem__(self, rows: RowIndex) -> ValueLabels:
        return replace(self, codes=self.codes[rows], numbers=self.numbers[rows])


@dataclass(frozen=True, eq=False)
class Text:
    """Cells as they were typed, in a chunked Arrow array of strings."""

    cells: Any
    # Arrow tells a bare NA in a text file from a quoted one only by making it null. A blank cell is then "".
    null_is_na: bool = False

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, rows: RowIndex) -> Text:
        if isinstance(rows, slice):
            return Text(self.cells[rows], self.null_is_na)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if (rows[1:] > rows[:-1]).all():  # a filter goes chunk by chunk, and copies only what it keeps
            mask = np.zeros(len(self), bool)
            mask[rows] = True
            return Text(self.cells.filter(to_mask(mask)), self.null_is_na)
        # Taking joins the chunks, and a plain string array ends at 2 GB.
        cells = self.cells.cast("large_string") if self.cells.nbytes >> 31 else self.cells
        return Text(cells.take(to_arrow(rows)), self.null_is_na)

    @cached_property
    def labels(self) -> Labels:
        labels = from_dictionary(self.cells.dictionary_encode())
        cleaned = cleaner("".join(labels.levels))
        if self.null_is_na:
            levels, codes = [QUOTED_NA if level == "NA" else level for level in labels.levels], labels.codes
            if self.cells.null_count:
                levels, codes = [*levels, "NA"], np.where(codes < 0, np.int32(len(levels)), codes)
            labels = Labels(codes, levels)
        return labels.renamed(lambda cell: cleaned(cell) or None)

    @property
    def filled(self) -> Any:
        """The cells, with null for a blank one."""
        import pyarrow.compute as pc

        filled = pc.binary_length(self.cells).cast("bool")
        return self.cells if pc.all(filled).as_py() else with_nulls(self.cells, pc.invert(filled))

    @property
    def as_typed(self) -> Any:
        """The cells as the source spells them."""
        if not self.null_is_na or not self.cells.null_count:
            return self.cells
        import pyarrow.compute as pc

        return pc.coalesce(self.cells, to_strings(["NA"]).cast(self.cells.type)[0])


class Decimals(Text):
    """Text that is known to spell these numbers. Its cells are fetched only if somebody asks for them."""

    def __init__(self, values: np.ndarray, fetch: Callable[[], Text]) -> None:
        self.values, self._fetch = values, fetch
        object.__setattr__(self, "null_is_na", True)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: RowIndex) -> Decimals:
        return Decimals(self.values[rows], lambda: self._fetch()[rows])

    @cached_property
    def cells(self) -> Any:
        return self._fetch().cells


Column = np.ndarray | Labels | Text


def is_declared(column: Column) -> bool:
    return isinstance(column, Labels) and column.declared


def common_order(one: list[Any], other: list[Any]) -> list[Any]:
    """The order of levels that parts of one column declare: the longer, if it holds the other in order."""
    are_numbers = not any(isinstance(level, str) for level in one + other)
    if are_numbers and one == sorted(one) and other == sorted(other):
        return sorted({*one, *other})  # a part of a Parquet file knows only the numbers that it holds
    shorter, longer = sorted([one, other], key=len)
    remaining = iter(longer)
    if not all(level in remaining for level in shorter):
        raise DataError(
            f"An ordered column has the categories {messages.values(one)} in one file or partition, and "
            f"{messages.values(other)} in another. Give all of them the same categories in the same order."
        )
    return longer


def to_label(value: object) -> Label | None:
    """Any Python value as a level, or None if it is missing."""
    if isinstance(value, str):
        return clean(str(value)) or None
    if isinstance(value, bytes):
        return to_label(value.decode(errors="backslashreplace"))
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, int | float):
        return None if value != value else str(value) if abs(value) == np.inf else tidy(value)
    return None if value is None or str(value) in ("<NA>", "NaT") else clean(str(value)) or None


def from_objects(values: list[Any]) -> Column:
    try:
        distinct = dict.fromkeys(values)
    except TypeError:  # lists and the like are text, so that a column of them can be left out
        return from_objects([None if value is None else str(value) for value in values])
    positions = dict(zip(distinct, range(len(distinct)), strict=True))
    return from_distinct(np.fromiter(map(positions.__getitem__, values), np.int32, len(values)), distinct)


def from_distinct(codes: np.ndarray, distinct: Iterable[Any]) -> Column:
    labels = Labels(codes, [float(v) if isinstance(v, Decimal) else v for v in distinct]).renamed(to_label)
    if any(isinstance(level, str) for level in labels.levels):
        return labels.renamed(str)
    if any(isinstance(level, int) and not -(1 << 53) < level < 1 << 53 for level in labels.levels):
        return labels.renamed(str)  # a float would round them
    complete = len(labels) and labels.codes.min() >= 0
    if labels.levels and all(isinstance(level, bool) for level in labels.levels):
        return labels.lookup(labels.levels, False, bool) if complete else labels
    return labels.lookup(labels.levels, np.nan, np.float64)


def to_labels(column: Column) -> Labels:
    """The distinct values of any column, and which one each row has."""
    if not isinstance(column, np.ndarray):
        return column if isinstance(column, Labels) else column.labels
    if column.dtype.kind in "biuf" and len(column):
        low, high = column.min().item(), column.max().item()
        if high - low < max(1 << 16, len(column)) and abs(low) < 1 << 53:  # small whole numbers need no sort
            whole = column.astype(np.intp)
            if column.dtype.kind != "f" or (whole == column).all():
                whole -= int(low)
                present = np.bincount(whole) > 0
                levels = (np.flatnonzero(present) + int(low)).astype(
                    bool if column.dtype == bool else np.int64
                )
                return Labels((present.cumsum(dtype=np.int32) - 1).take(whole), levels.tolist())
    values, codes = np.unique(column, return_inverse=True)
    if values.dtype.kind in "iu":
        return Labels(codes.astype(np.int32), values.tolist())
    if values.dtype == np.float32:
        values = values.astype(str).astype(np.float64)  # 0.1 stays 0.1
    levels = np.datetime_as_string(values, unit="auto") if values.dtype.kind == "M" else values
    return Labels(codes.astype(np.int32), levels.tolist()).renamed(
        lambda v: None if v == "NaT" else to_label(v)
    )


# Arrow's own conversions to and from NumPy import pandas, which takes longer than a small fit.


def to_arrow(rows: np.ndarray) -> Any:
    import pyarrow as pa

    buffer = pa.py_buffer(np.ascontiguousarray(rows, dtype=np.int64))
    return pa.Array.from_buffers(pa.int64(), len(rows), [None, buffer])


def to_mask(mask: np.ndarray) -> Any:
    import pyarrow as pa

    return pa.Array.from_buffers(
        pa.bool_(), len(mask), [None, pa.py_buffer(np.packbits(mask, bitorder="little"))]
    )


def to_strings(texts: Iterable[str]) -> Any:
    import pyarrow as pa

    encoded = [text.encode(errors="backslashreplace") for text in texts]
    offsets = pa.py_buffer(np.cumsum([0, *map(len, encoded)], dtype=np.int64))
    return pa.LargeStringArray.from_buffers(len(encoded), offsets, pa.py_buffer(b"".join(encoded)))


def to_numpy(chunks: list[Any], dtype: Any, null: Any) -> np.ndarray:
    """Arrow arrays of one fixed-width type, end to end. A single one without nulls is not copied."""
    parts = []
    for chunk in filter(len, chunks):
        validity, data = chunk.buffers()
        window = slice(chunk.offset, chunk.offset + len(chunk))
        values = _bits(data)[window] if dtype is bool else np.frombuffer(data, dtype, window.stop)[window]
        parts.append(np.where(_bits(validity)[window], values, null) if chunk.null_count else values)
    return parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, dtype), *parts])


def _bits(buffer: Any) -> np.ndarray:
    return np.unpackbits(np.frombuffer(buffer, np.uint8), bitorder="little").view(bool)


def from_dictionary(encoded: Any) -> Labels:
    """The labels of a chunked Arrow array whose chunks share one dictionary."""
    codes = to_numpy([chunk.indices.cast("int32") for chunk in encoded.chunks], np.int32, -1)
    levels = encoded.chunks[-1].dictionary.to_pylist() if encoded.num_chunks else []
    return Labels(codes, levels)


def with_nulls(cells: Any, where: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    return pc.if_else(where, pa.nulls(1, cells.type)[0], cells)
