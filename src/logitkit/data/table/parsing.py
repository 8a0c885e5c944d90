"""Find the numbers, or the dates, in a whole column of text."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitkit.data.table.cells import EITHER, TRUTH, is_marker, to_days, to_number
from logitkit.data.table.columns import Column, Decimals, Labels, Text, to_labels, to_numpy

_LEADING_ZERO = re.compile(r"0\d")
_PROBE = 40  # cells looked at to choose the faster of two routes to the same answer

Reader = Callable[[str], float | None]


@dataclass(frozen=True, eq=False)
class Parsed:
    """A column's values, and the cells that kept it from being all values."""

    values: np.ndarray  # NaN where a cell is missing or unread
    unread: dict[str, int]  # the cells that are neither values nor missing, with their counts
    first_unread: int | None = None  # a row
    first_ambiguous: int | None = None  # a row that reads two ways, where the column does not say which
    leading_zeros: bool = False
    comma: bool = False  # the decimal mark was taken to be a comma
    truth_values: bool = False  # the cells say true and false


def parse_numbers(column: Column, decimal: str | None) -> Parsed:
    """Read numbers with the decimal mark that fits the column. Where both do, `decimal` is the file's."""
    if isinstance(column, Decimals):
        return Parsed(column.values, {})
    mark = decimal or "."
    if not isinstance(column, Text) or mark == EITHER or not (bulk := _bulk_numbers(column.cells, mark)):
        return _each_number(to_labels(column), decimal)
    rows = np.flatnonzero(~np.isfinite(bulk.values))
    if len(rows) == column.cells.null_count:
        return bulk
    rest = _each_level(to_labels(column[rows]), lambda cell: to_number(cell, mark))
    values = np.require(bulk.values, requirements="W")
    values[rows] = rest.values
    first_unread = None if rest.first_unread is None else int(rows[rest.first_unread])
    return replace(bulk, values=values, unread=rest.unread, first_unread=first_unread)


def parse_dates(column: Column, day_first: bool | None) -> Parsed:
    """Read dates as days since 1970, in the order of day and month that is given or fits the column."""
    if isinstance(column, Text):
        import pyarrow as pa

        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):  # Arrow reads plain ISO 8601, if all or none of it has a zone
                column.cells[:_PROBE].cast(pa.timestamp("us", zone))  # failing on every cell is slow
                ticks = column.cells.cast(pa.timestamp("us", zone))
                return Parsed(to_numpy(ticks.chunks, np.int64, np.nan) / 86_400e6, {})
    labels = to_labels(column).renamed(str)
    parsed = _each_level(labels, lambda cell: to_days(cell, day_first is not False))
    if day_first is not None or all(str(level)[:4].isdigit() for level in labels.levels):
        return parsed
    return _better(parsed, _each_level(labels, lambda cell: to_days(cell, day_first=False)))


def _each_number(labels: Labels, decimal: str | None) -> Parsed:
    cells = [level for level in labels.levels if isinstance(level, str)]
    if any(str(level).lower() in TRUTH for level in labels.levels[:_PROBE]):
        parsed = _each_level(labels, lambda cell: TRUTH.get(cell.lower()))
        if not parsed.unread:
            return replace(parsed, truth_values=True)
    parsed = _each_level(labels, to_number)
    if decimal in (",", EITHER) or any("," in cell for cell in cells):
        comma = replace(_each_level(labels, lambda cell: to_number(cell, ",")), comma=True)
        if decimal in (".", ",") and len(comma.unread) == len(parsed.unread):
            parsed = comma if decimal == "," else parsed
        else:
            parsed = _better(parsed, comma)
    leading_zeros = any(_LEADING_ZERO.match(cell) and cell not in parsed.unread for cell in cells)
    return replace(parsed, leading_zeros=leading_zeros)


def _each_level(labels: Labels, read: Reader) -> Parsed:
    levels = labels.levels
    values = [read(level) if isinstance(level, str) else level for level in levels]
    failed = [i for i, value in enumerate(values) if value is None and not is_marker(levels[i])]
    counts = labels.counts().tolist() if failed else []
    failed = [i for i in failed if counts[i]]
    unread = {levels[i]: counts[i] for i in failed}
    first_unread = labels.first_row(failed[0]) if failed else None
    if all(value is None for value in values):
        return Parsed(np.broadcast_to(np.nan, len(labels)), unread, first_unread)
    return Parsed(labels.lookup(values, np.nan, np.float64), unread, first_unread)


def _better(one: Parsed, other: Parsed) -> Parsed:
    """The reading that leaves fewer cells unread. A tie between different readings is ambiguous."""
    if len(one.unread) != len(other.unread):
        return min(one, other, key=lambda parsed: len(parsed.unread))
    differ = np.flatnonzero(np.abs(one.values - other.values) > 0)
    return Parsed(one.values, one.unread, one.first_unread, int(differ[0]) if len(differ) else None)


def _bulk_numbers(cells: Any, decimal: str) -> Parsed | None:
    """Arrow's reading of the cells that end in a digit. None if they need more care, or there are none."""
    probe = [cell for cell in cells[:_PROBE].to_pylist() if cell and not is_marker(cell.strip())]
    if probe and all(to_number(cell.strip(), decimal) is None for cell in probe):
        return None
    if any(cell != cell.strip() for cell in probe):
        import pyarrow.compute as pc

        cells = pc.ascii_trim_whitespace(cells)
    try:
        chunks = [_cast_chunk(chunk, decimal) for chunk in cells.chunks if len(chunk)]
    except ValueError:
        return None
    if all(numbers.null_count == len(numbers) for numbers, _ in chunks):
        return None
    values = to_numpy([numbers for numbers, _ in chunks], np.float64, np.nan)
    return Parsed(values, {}, leading_zeros=any(zeros for _, zeros in chunks), comma=decimal == ",")


def _cast_chunk(chunk: Any, decimal: str) -> tuple[Any, bool]:
    """Works on the bytes, since each of Arrow's string functions takes about as long as the cast itself."""
    import pyarrow as pa

    _, offsets, data = chunk.buffers()
    edges = np.frombuffer(offsets, np.int32 if chunk.type == pa.string() else np.int64)
    edges = edges[chunk.offset : chunk.offset + len(chunk) + 1]
    text = np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]]
    if not len(text):
        return pa.nulls(len(chunk), pa.float64()), False
    if decimal == ",":
        if (text == ord(".")).any():
            raise ValueError("thousands points")
        text = text + (text == ord(",")) * np.uint8(ord(".") - ord(","))
    edges = edges - edges[0]
    first, last = text.take(edges[:-1], mode="clip"), text.take(edges[1:] - 1)
    plain = (edges[1:] > edges[:-1]) & (last - ord("0") <= 9) & (ord(" ") < first) & (first < 128)
    if chunk.null_count:
        plain &= to_numpy([chunk.is_valid()], bool, False)
    buffers = [pa.py_buffer(part) for part in (np.packbits(plain, bitorder="little"), edges, text)]
    numbers = pa.Array.from_buffers(chunk.type, len(chunk), buffers).cast(pa.float64())
    values = np.frombuffer(numbers.buffers()[1], np.float64, len(chunk))
    return numbers, bool((plain & (first == ord("0")) & (values >= 1)).any())
