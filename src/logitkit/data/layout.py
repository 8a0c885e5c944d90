"""Find the table in the first lines of a text file: its separator, its header and its decimal mark."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from logitkit.data.cells import clean, is_marker, to_number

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


def find_layout(head: str) -> Layout | None:
    """The layout of the file that starts with `head`, or None if it holds nothing."""
    candidates = {
        mark: list(islice(records(io.StringIO(head, newline=""), mark), _SAMPLE)) for mark in _SEPARATORS
    }
    separator = max(candidates, key=lambda mark: _regularity(row for _, row in candidates[mark]))
    if not _regularity(row for _, row in candidates[separator])[0]:
        separator = ","
    lines = [line for line, _ in candidates[separator]]
    rows = [[clean(cell) for cell in row] for _, row in candidates[separator]]
    if not any(map(any, rows)):
        return None
    position = _header_position(rows)
    header, body = rows[position], [row for row in rows[position + 1 :] if any(row)]
    if body and all(len(row) == len(body[0]) and not any(row[len(header) :]) for row in body):
        # Only the header, or only the data, ends in a separator.
        header = header + [""] * (len(body[0]) - len(header))
        header = header if any(header[len(body[0]) :]) else header[: len(body[0])]
    cells = {cell for row in body for cell in row[:1000]}
    return Layout(separator, header, lines[position], _decimal_mark(cells), f'{separator} "' in head)


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # a field without end, as under a wrong separator
        for row in reader:
            yield reader.line_num, row


def _regularity(rows: Iterable[list[str]]) -> tuple[int, int]:
    """How many rows have the commonest number of fields, and whether it is more than one."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((n_rows, width > 1) for width, n_rows in widths.items()), default=(0, False))


def _header_position(rows: list[list[str]]) -> int:
    """The first row that names the columns in use. Titles and export details name fewer."""
    filled = [row for row in rows if any(row)]
    width = Counter(len(row) for row in filled[::-1]).most_common(1)[0][0]
    width = max(width, len(filled[-1])) if width == 1 and len(filled[-1]) == len(filled[-2:][0]) else width
    used = sorted({i for row in filled if len(row) == width for i, cell in enumerate(row) if cell})

    def covers(row: list[str]) -> bool:  # the first column may be a nameless index
        unnamed = sum(i >= len(row) or not row[i] for i in used[1:])
        comment = len(row) < width and "".join(row).startswith("#")
        return any(row) and unnamed <= len(used) // 4 and not comment

    def has_values(row: list[str]) -> bool:
        return any(
            to_number(cell) is not None or to_number(cell, ",") is not None or is_marker(cell) for cell in row
        )

    top = rows[:_PREAMBLE]
    first = next((i for i, row in enumerate(top) if covers(row)), rows.index(filled[0]))
    # Beside a narrow table, details such as "Source,Survey" cover every column. A gap sets them apart.
    for i in range(first + 1, len(top) - 1):
        if len(used) <= 2 and not any(top[i - 1]) and covers(top[i]) and not has_values(top[i]):
            return i if has_values(top[i + 1]) else first
    above = [i for i in range(first) if sum(map(bool, top[i])) > 1 and not has_values(top[i])]
    return above[-1] if above and has_values(top[first]) and above[-1] == first - 1 else first


def _decimal_mark(cells: set[str]) -> str | None:
    """A comma, if some numbers can only be read with one and none only with a point."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    readings = {(to_number(cell) is not None, to_number(cell, ",") is not None) for cell in marked}
    return "," if (False, True) in readings and (True, False) not in readings else None
