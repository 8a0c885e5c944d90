"""Read a whole column of text as numbers, or as dates, in one given notation."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

import numpy as np

from logitkit.data.table.cells import is_marker, to_number
from logitkit.data.table.columns import Column, Decimals, Labels, Text, to_labels, to_numpy
from logitkit.data.table.notation import NO_VOTES, Notation, Votes, date_order

LEADING_ZERO = re.compile(r"0\d")
_PROBE = 40  # cells looked at to choose the faster of two routes to the same answer


@dataclass(frozen=True, eq=False)
class Parsed:
    """A column's values, and the cells that kept it from being all values."""

    values: np.ndarray  # NaN where a cell is missing or unread
    unread: dict[str, int] = field(default_factory=dict)  # cells that are neither, with their counts
    first_unread: int | None = None  # a row
    votes: Votes = NO_VOTES
    leading_zeros: bool = False


def parse_numbers(column: Column, notation: Notation, in_bulk: bool = True) -> Parsed:
    """Read numbers. `in_bulk` is faster, but may count a certain decimal mark as doubtful."""
    mark = notation.decimal or "."
    if isinstance(column, Decimals) and mark == ".":
        return Parsed(column.values, votes=Votes(Counter(), frozenset(".")))
    bulk = _bulk_numbers(column.cells, mark) if in_bulk and isinstance(column, Text) else None
    if bulk is None:
        return _each_number(to_labels(column), notation)
    parsed, n_blank = bulk
    rows = np.flatnonzero(~np.isfinite(parsed.values))
    if len(rows) == n_blank:
        return parsed
    rest = _each_number(to_labels(column[rows]), notation)
    values = np.require(parsed.values, requirements="W")
    values[rows] = rest.values
    first_unread = None if rest.first_unread is None else int(rows[rest.first_unread])
    return Parsed(values, rest.unread, first_unread, parsed.votes.merged(rest.votes), parsed.leading_zeros)


def parse_dates(column: Column, day_first: bool | None) -> Parsed:
    """Read dates as days since 1970. Where no order is given or shown, a date that has two is unread."""
    if isinstance(column, Text):
        import pyarrow as pa

        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):  # Arrow reads plain ISO 8601, if all or none of it has a zone
                column[:_PROBE].filled.cast(pa.timestamp("us", zone))  # failing on every cell is slow
                ticks = column.filled.cast(pa.timestamp("us", zone))
                return Parsed(to_numpy(ticks.chunks, np.int64, np.nan) / 86_400e6)
    labels = to_labels(column).renamed(str)
    notation = Notation(day_first=date_order(labels.levels) if day_first is None else day_first)
    return parse_levels(labels, notation.days)


def parse_levels(labels: Labels, read: Callable[[str], float | None]) -> Parsed:
    """Read each distinct cell once."""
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


def _each_number(labels: Labels, notation: Notation) -> Parsed:
    mark = notation.decimal or "."
    cells = [level for level in labels.levels if isinstance(level, str)]
    if notation.unit:
        digits = list(map(notation.digits, cells))
    else:  # no number starts with a letter, and most words do
        cells = digits = [cell for cell in cells if not cell[:1].isalpha()]
    parsed = parse_levels(labels, dict(zip(cells, map(to_number, digits, repeat(mark)), strict=True)).get)
    leading_zeros = any(cell not in parsed.unread for cell in filter(LEADING_ZERO.match, cells))
    return replace(parsed, votes=Votes.of(digits), leading_zeros=leading_zeros)


def _bulk_numbers(cells: Any, decimal: str) -> tuple[Parsed, int] | None:
    """Arrow's reading of the cells that end in a digit, and how many cells are blank.

    None if the cells need more care, or none is a number.
    """
    typed = list(filter(None, cells[:_PROBE].to_pylist()))
    probe = list(map(str.strip, typed))
    if not all(map(is_marker, probe)) and all(to_number(cell, decimal) is None for cell in probe):
        return None
    if probe != typed:
        import pyarrow.compute as pc

        cells = pc.ascii_trim_whitespace(cells)
    try:
        chunks = [_cast_chunk(chunk, decimal) for chunk in cells.chunks if len(chunk)]
    except ValueError:
        return None
    if all(numbers.null_count == len(numbers) for numbers, *_ in chunks):
        return None
    numbers, blanks, marked, zeros = zip(*chunks, strict=True)
    votes = Votes(Votes.of(probe).certain, frozenset(decimal if any(marked) else ""))
    values = to_numpy(list(numbers), np.float64, np.nan)
    return Parsed(values, votes=votes, leading_zeros=any(zeros)), sum(blanks)


def _cast_chunk(chunk: Any, decimal: str) -> tuple[Any, int, bool, bool]:
    """The numbers, the count of blank cells, and whether a number has a decimal mark, or a leading zero.

    It works on the bytes, since each of Arrow's string functions takes about as long as the cast itself.
    """
    import pyarrow as pa

    _, offsets, data = chunk.buffers()
    edges = np.frombuffer(offsets, np.int32 if chunk.type == pa.string() else np.int64)
    edges = edges[chunk.offset : chunk.offset + len(chunk) + 1]
    text = np.frombuffer(data or b"", np.uint8)[edges[0] : edges[-1]]
    if not len(text):
        return pa.nulls(len(chunk), pa.float64()), len(chunk), False, False
    if decimal == ",":
        if (text == ord(".")).any():
            raise ValueError("thousands points")
        text = text + (text == ord(",")) * np.uint8(ord(".") - ord(","))
    edges = edges - edges[0]
    filled = edges[1:] > edges[:-1]
    if chunk.null_count:
        filled &= to_numpy([chunk.is_valid()], bool, False)
    first, last = text.take(edges[:-1], mode="clip"), text.take(edges[1:] - 1)
    plain = filled & (last - ord("0") <= 9) & (ord(" ") < first) & (first < 128)
    buffers = [pa.py_buffer(part) for part in (np.packbits(plain, bitorder="little"), edges, text)]
    numbers = pa.Array.from_buffers(chunk.type, len(chunk), buffers).cast(pa.float64())
    values = np.frombuffer(numbers.buffers()[1], np.float64, len(chunk))
    n_filled, n_points = np.count_nonzero(filled), np.count_nonzero(text == ord("."))
    marked = n_points > (np.count_nonzero(filled & (last == ord("."))) if n_points else 0)  # "." is missing
    zeros = (plain & (first == ord("0")) & (values >= 1)).any()
    return numbers, len(chunk) - int(n_filled), bool(marked), bool(zeros)
