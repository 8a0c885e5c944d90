"""Find the table in the first lines of a text file: its separator, its header and its decimal mark."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from logitkit.data.table import column_names
from logitkit.data.table.cells import EITHER, clean, is_marker, to_number

_SEPARATORS = "\t;,|"  # in a tie the first wins: a comma may be a decimal mark, a tab never is
_PREAMBLE = 50  # the most rows that are looked through for the header
_SAMPLE = 200  # rows


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    lines_before_data: int
    decimal: str | None
    padded_quotes: bool  # a space stands between separators and opening quotes
    first_rows: list[list[str]]

    @cached_property
    def names(self) -> list[str]:
        return column_names(self.header)

    def fractional_columns(self) -> list[str]:
        """Those that start with numbers, not all of them whole."""
        columns = zip(self.names, zip(*self.first_rows, strict=False), strict=False)
        return [
            name
            for name, cells in columns
            if any((to_number(cell) or 0) % 1 for cell in cells) and all(map(_is_value, filter(None, cells)))
        ]


def find_layout(head: str) -> Layout | None:
    """The layout of the file that starts with `head`, or None if it holds nothing."""
    samples = {
        separator: list(islice(records(io.StringIO(head, newline=""), separator), _SAMPLE))
        for separator in _SEPARATORS
    }
    shapes = {separator: _shape([row for _, row in sample]) for separator, sample in samples.items()}
    separator = max(shapes, key=lambda each: shapes[each][0])
    rows = [[clean(cell) for cell in row] for _, row in samples[separator]]
    if not any(cell.strip(_SEPARATORS) for row in rows for cell in row):
        return None
    position = _header_position(rows, shapes[separator][1])
    header, body = rows[position], [row for row in rows[position + 1 :] if any(row)]
    if len(widths := set(map(len, body))) == 1:
        (width,) = widths
        if not any(header[width:]) and not any(any(row[len(header) :]) for row in body):
            header = (header + [""] * width)[:width]  # only the header, or only the data, ends in a separator
    decimal = _decimal_mark((cell for row in body for cell in row[:_SAMPLE]), separator)
    padded_quotes = f'{separator} "' in head
    return Layout(separator, header, samples[separator][position][0], decimal, padded_quotes, body)


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # a field without end, as under a wrong separator
        for row in reader:
            yield reader.line_num, row


def _shape(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows a separator splits alike, and into how many fields; (0, 1) for a lone column."""
    filled = [row for row in rows if "".join(row).strip()]
    widths = Counter(len(row) for row in filled if len(row) > 1)
    n_rows, width = max(((n_rows, width) for width, n_rows in widths.items()), default=(0, 1))
    if not widths or (widths.total() < len(filled) / 2 and 1 in (len(filled[-1]), len(filled[-2]))):
        return 0, 1
    if len(filled[0]) == 1 and all(len(row) <= 2 and _is_value(",".join(row)) for row in filled[1:]):
        return 0, 1  # a name, then numbers with decimal commas
    return n_rows, width


def _header_position(rows: list[list[str]], width: int) -> int:
    """The first row that names the columns in use. Titles and export details name fewer."""
    used = sorted({i for row in rows if len(row) == width for i, cell in enumerate(row) if cell})

    def names_them(row: list[str]) -> bool:  # the first column may be a nameless index
        unnamed = sum(i >= len(row) or not row[i] for i in used[1:])
        comment = len(row) < width and "".join(row).startswith("#")
        return any(row) and unnamed <= len(used) // 4 and not comment

    top = rows[:_PREAMBLE]
    first = next((i for i, row in enumerate(top) if names_them(row)), [*map(any, rows)].index(True))
    if (
        first
        and _any_value(rows[first])
        and sum(map(bool, above := rows[first - 1])) > 1
        and not _any_value(above)
    ):
        return first - 1  # that was data, under a header with gaps
    if len(used) <= 2:  # details such as "Source,Survey" fill every column, so only a gap sets them apart
        for i in range(first + 1, len(top) - 1):
            if (
                not any(top[i - 1])
                and names_them(top[i])
                and not _any_value(top[i])
                and _any_value(top[i + 1])
            ):
                return i
    return first


def _is_value(cell: str) -> bool:
    return is_marker(cell) or to_number(cell) is not None or to_number(cell, ",") is not None


def _any_value(row: list[str]) -> bool:
    return any(map(_is_value, row))


def _decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """A comma, if some numbers can only be read with one and none only with a point."""
    marked = {cell for cell in cells if "," in cell or "." in cell}
    if any(to_number(cell, ",") is None and to_number(cell) is not None for cell in marked):
        return None
    numbers = [cell for cell in marked if to_number(cell, ",") is not None]
    if any(to_number(cell) is None for cell in numbers):
        return ","
    # Semicolons are the habit of places where a point separates thousands.
    return EITHER if numbers and separator == ";" else None
