"""Sections of prose and tables, laid out for a terminal or a notebook."""

import textwrap
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from html import escape
from typing import Any, NamedTuple

import numpy as np

from logitkit.model.formatting import amount, decimals_for, degrees, figure, p_value, printable

MOST_ROWS = 200
_WIDTH = 100
_FORMATS: dict[str, Callable[[Any], str]] = {
    "p": p_value,
    "n": amount,
    "events": amount,
    "z": lambda z: f"{z:.2f}" if z == z else "",
    "df": degrees,
    "df_denominator": degrees,
    "psi": lambda psi: f"{psi:.4f}",
}


class Column(NamedTuple):
    heading: str
    cells: list[str]
    numeric: bool


class Section(NamedTuple):
    title: str
    lines: Sequence[str] = ()
    columns: Sequence[Column] = ()
    footer: str = ""


def table_section(
    title: str, table: Mapping[str, np.ndarray], formats: Mapping[str, Callable[[Any], str]] | None = None
) -> Section:
    """A result table with its note, less its empty columns and any rows past `MOST_ROWS`."""
    columns, n_rows, formats = [], 0, {**_FORMATS, **(formats or {})}
    for name, values in table.items():
        numeric, n_rows = values.dtype.kind in "iuf", len(values)
        shown = values[:MOST_ROWS]
        usual = partial(figure, decimals=decimals_for(shown)) if numeric else str
        if any(cells := list(map(formats.get(name, usual), shown.tolist()))):
            columns.append(Column(name, cells, numeric))
    note = getattr(table, "note", "")
    footer = f"... and {n_rows - MOST_ROWS:,} more rows" if n_rows > MOST_ROWS else "" if n_rows else "none"
    return Section(f"{title} ({note})" if note else title, (), columns, footer)


def as_text(sections: Sequence[Section]) -> str:
    paragraphs = []
    for title, lines, columns, footer in sections:
        prose = [
            textwrap.fill(printable(line), _WIDTH, subsequent_indent="  ", break_on_hyphens=False)
            for line in lines
        ]
        rows = ["  ".join(row).rstrip() for row in zip(*map(_padded, columns), strict=True)]
        paragraphs.append("\n".join(filter(None, [printable(title), *prose, *rows, footer])))
    return "\n\n".join(paragraphs)


def as_html(sections: Sequence[Section]) -> str:
    def row(tag: str, cells: Sequence[str], columns: Sequence[Column]) -> str:
        sides = ["right" if column.numeric else "left" for column in columns]
        pairs = zip(cells, sides, strict=True)
        return "".join(f'<{tag} style="text-align:{side}">{escape(cell)}</{tag}>' for cell, side in pairs)

    parts = []
    for title, lines, columns, footer in sections:
        prose = [
            f"<strong>{escape(title)}</strong>" if title else "",
            *(escape(line).replace("   ", " &emsp;") for line in lines),
        ]
        parts.append(f"<p>{'<br>'.join(filter(None, prose))}</p>")
        if columns:
            head = row("th", [column.heading for column in columns], columns)
            rows = zip(*(column.cells for column in columns), strict=True)
            body = "".join(f"<tr>{row('td', cells, columns)}</tr>" for cells in rows)
            parts.append(f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>")
        if footer:
            parts.append(f"<p>{escape(footer)}</p>")
    # These classes keep a notebook from typesetting a name such as $x$.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _padded(column: Column) -> list[str]:
    cells = [printable(cell) for cell in (column.heading, *column.cells)]
    widths = list(map(_width, cells))
    gaps = [" " * (max(widths) - width) for width in widths]
    return [gap + cell if column.numeric else cell + gap for cell, gap in zip(cells, gaps, strict=True)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
