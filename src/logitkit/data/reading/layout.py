"""Find the table in the first lines of a text file: its separator, its header and its decimal mark."""

from __future__ import annotations

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, islice, pairwise
from typing import Literal

from logitkit.data.table import Dialect, column_names
from logitkit.data.table.cells import clean, cleaner, is_marker, shapes, split_unit, to_days, to_number
from logitkit.data.table.notation import Votes

Header = bool | Literal["auto"]
Lines = list[list[str]]

SPACES = " "  # as a separator, any run of spaces and tabs
_SEPARATORS = "\t;,|"  # in a tie the first wins: a comma may be a decimal mark, a tab never is
_PREAMBLE = 50  # the most rows that are looked through for the header
_SAMPLE = 200  # rows, and columns


@dataclass(frozen=True)
class Layout:
    separator: str
    header: list[str]
    lines_before_data: int
    dialect: Dialect
    padded_quotes: bool  # a space stands between separators and opening quotes
    first_rows: Lines

    @cached_property
    def names(self) -> list[str]:
        return column_names(self.header)

    def fractional_columns(self) -> list[str]:
        """Those that start with numbers, not all of them whole."""
        columns = zip(self.names, zip(*self.first_rows, strict=False), strict=False)
        is_value = cache(_is_value)  # of the cells' shapes, which are few
        return [
            name
            for name, cells in columns
            if any((to_number(cell) or 0) % 1 for cell in cells)
            and all(map(is_value, filter(None, shapes(cells))))
        ]


def find_layout(head: str, has_header: Header = "auto") -> Layout | None:
    """The layout of the file that starts with `head`, or None if it holds nothing."""
    separator, sample, width = _best_split(head)
    if " " in head or "\t" in head:
        spaced = [
            (line, row[:-1] if row and not row[-1] else row) for line, row in _first_records(head, SPACES)
        ]
        if n_fields := _spaced_width([row for _, row in spaced], [row for _, row in sample], head):
            separator, sample, width = SPACES, spaced, n_fields
    cleaned = cleaner(head)
    rows = [list(map(cleaned, row)) for _, row in sample]
    if not any(cell.strip(_SEPARATORS) for row in rows for cell in row):
        return None

    def body_from(start: int) -> Lines:
        return [row for row in rows[start:] if any(row)]

    if separator == SPACES:  # the words of a comment may be as many as the columns
        rows = [[] if row and row[0] == "#" else row for row in rows]
    position = _header_position(rows, width)
    if separator in ("\t", SPACES) and _has_row_names(rows, width, head):
        position, rows[0] = 0, ["", *rows[0]]
    header, body = rows[position], body_from(position + 1)
    headerless = has_header is False or (has_header == "auto" and _is_row(header, body))
    if headerless:
        while position and len(rows[position - 1]) == width and _any_value(rows[position - 1]):
            position -= 1  # a row with many gaps was taken for a title
        header, body = [f"x{i}" for i in range(width)], body_from(position)
        position -= 1
    elif len(widths := set(map(len, body))) == 1:
        (width,) = widths
        if not any(header[width:]) and not any(any(row[len(header) :]) for row in body):
            header = (header + [""] * width)[:width]  # only the header, or only the data, ends in a separator
    marks = _decimal_marks(chain.from_iterable(row[:_SAMPLE] for row in body), separator)
    dialect = Dialect(marks=marks, delimited=True, headerless=headerless and has_header == "auto")
    padded_quotes = separator != SPACES and f'{separator} "' in head
    return Layout(
        separator, header, sample[position][0] if position >= 0 else 0, dialect, padded_quotes, body
    )


def _best_split(head: str) -> tuple[str, list[tuple[int, list[str]]], int]:
    """The separator that splits the most rows alike, those rows, and their number of fields."""
    samples = {each: _first_records(head, each) for each in _SEPARATORS if each in head}
    splits = {each: _shape([row for _, row in sample]) for each, sample in samples.items()}
    best = max(splits, key=lambda each: splits[each][0], default=None)
    if best is None or not splits[best][0]:  # a lone column, in which a comma is no separator
        return "\t", _first_records(head, "\t"), 1
    return best, samples[best], splits[best][1]


def _first_records(head: str, separator: str) -> list[tuple[int, list[str]]]:
    text = head.replace("\t", " ") if separator == SPACES else head
    return list(islice(records(io.StringIO(text, newline=""), separator), _SAMPLE))


def records(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):  # a field without end, as under a wrong separator
        for row in reader:
            yield reader.line_num, row


def _shape(rows: Lines) -> tuple[int, int]:
    """How many rows a separator splits alike, and into how many fields; (0, 1) for a lone column."""
    filled = [row for row in rows if any(map(str.strip, row))]
    widths = Counter(map(len, filled))
    del widths[1]
    n_rows, width = max(((n_rows, width) for width, n_rows in widths.items()), default=(0, 1))
    if not widths or (widths.total() < len(filled) / 2 and 1 in (len(filled[-1]), len(filled[-2]))):
        return 0, 1
    if len(filled[0]) == 1 and all(len(row) <= 2 and _is_value(",".join(row)) for row in filled[1:]):
        return 0, 1  # a name, then numbers with decimal commas
    return n_rows, width


def _spaced_width(spaced: Lines, rival: Lines, head: str) -> int:
    """The number of fields, if spaces split all rows alike into more numbers than the rival does. Else 0."""
    spaced = [row for row in spaced if row and row[0] != "#"]
    width = len(spaced[-1]) if spaced else 0
    if width < 2 or any(cell != cell.strip(_SEPARATORS) for cell in spaced[-1]):  # they only pad the rival
        return 0
    start = next(i for i, row in enumerate(spaced) if len(row) == width)
    if any(len(row) != width for row in spaced[start:]):
        return 0
    # Other lines above are a title only if a header follows: "36 months" under "term" is one column.
    titled = width > 2 and start < len(spaced) / 2 and not _is_row(spaced[start], spaced[start + 1 :])
    if start and not titled and not _has_row_names(spaced, width, head):
        return 0

    def n_numbers(rows: Lines) -> int:
        return sum(_is_value(clean(cell)) for row in rows[-3:] for cell in row[:_SAMPLE])

    rival = [row for row in rival if "".join(row).strip()] or [[]]
    # Where the rival splits no rows, or the first line otherwise than the last, equally many will do.
    unrivalled = width > 2 and not start and (len(rival[-1]) == 1 or len(rival[0]) != len(rival[-1]))
    return width if unrivalled or n_numbers(spaced) > n_numbers(rival) else 0


def _has_row_names(rows: Lines, width: int, head: str) -> bool:
    """Whether the header is one name short because R or pandas has labelled the rows."""
    labels = [row[0] for row in rows[1:] if row]
    if (
        len(rows[0]) != width - 1
        or not labels
        or not all(cell and to_number(cell) is None for cell in rows[0])
    ):
        return False
    counted = any(labels == [str(i + first) for i in range(len(labels))] for first in (0, 1))
    return counted or (head.startswith('"') and len(set(labels)) == len(labels))


def _is_row(top: list[str], body: Lines) -> bool:
    """Whether the first line looks like the rows below it, and so is no header."""
    body = [row for row in body if len(row) == len(top) and row != top]
    if not body:
        return sum(map(_is_measured, top)) >= len(top) / 2
    numbers, n_alike, n_unlike = [], 0, 0
    for cell, *below in islice(zip(top, *body, strict=True), _SAMPLE):
        filled = [each for each in below if each and not is_marker(each)]
        if not cell or not filled or is_marker(cell):
            continue
        if sum(map(_is_measured, filled[:20])) > len(filled[:20]) / 2:
            if not _is_measured(cell):
                return False
            numbers.append(to_number(cell) or 0.0)
        elif cell in filled:
            n_alike += 1
        elif len(set(filled)) <= len(filled) / 2:  # where values repeat, this one should have
            n_unlike += 1
    # Names may be numbers, but then they rise: pandas' 0, 1, 2, or years, or wavelengths.
    steps = {b - a for a, b in pairwise(numbers)}
    rising = bool(steps) and min(steps) > 0 and not n_alike
    if rising and (numbers == [0, 1] or (len(numbers) > 2 and (len(steps) == 1 or n_unlike))):
        return False
    return len(numbers) + n_alike > n_unlike


def _header_position(rows: Lines, width: int) -> int:
    """The first row that names the columns in use. Titles and export details name fewer."""
    columns = zip(*(row for row in rows if len(row) == width), strict=True)
    used = [i for i, cells in enumerate(columns) if any(cells)]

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


def _is_measured(cell: str) -> bool:
    """A number, with any unit, or a date."""
    quantity = split_unit(cell)
    if quantity and not quantity.joined:
        return _is_value(quantity.digits) or to_days(cell, True) is not None
    return _is_value(cell) or any(to_days(cell, order) is not None for order in (True, False))


def _decimal_marks(cells: Iterable[str], separator: str) -> frozenset[str]:
    """The decimal marks that a number such as 1,234 may have in this file, if anything speaks for one."""
    votes = Votes.of(cells)
    if votes.certain:
        return frozenset(votes.certain) if len(votes.certain) == 1 else frozenset()
    # Semicolons are the habit of places where a point separates thousands.
    return frozenset(".," if votes.doubtful and separator == ";" else "")
