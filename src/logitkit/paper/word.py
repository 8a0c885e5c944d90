"""A table as a Word document, in the three-rule style of journals."""

from __future__ import annotations

import io
from typing import Any

from rich.cells import cell_len

from logitkit.errors import DataError
from logitkit.paper.grid import Grid

try:
    from docx import Document
    from docx.enum.section import WD_ORIENT
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn
    from docx.shared import Pt
except ImportError:
    raise DataError('A Word table needs python-docx. Install it with: pip install "logitkit[word]"') from None

_TYPE_SIZE = 10  # points, as are all lengths here
_LETTER, _PADDING, _INDENT, _MARGIN = 4.9, 12, 12, 72
_LONGEST_LABEL = 32  # letters; a longer one wraps


def as_word(grid: Grid) -> bytes:
    document, lines, marks = Document(), grid.lines, grid.marks
    document.core_properties.author = document.core_properties.comments = ""
    normal = document.styles["Normal"]
    normal.font.name, normal.font.size = "Times New Roman", Pt(_TYPE_SIZE)
    normal.paragraph_format.space_before = normal.paragraph_format.space_after = Pt(2)
    normal.paragraph_format.line_spacing = 1
    title = document.add_paragraph()
    title.add_run(grid.title).bold = title.paragraph_format.keep_with_next = True

    table = document.add_table(0, 1 + len(grid.columns))
    table.autofit = False
    for column, width in zip(table.columns, _fitted_widths(grid, document.sections[0]), strict=True):
        column.width = Pt(width)
    if grid.groups:
        places, start = _heading_row(table), 1
        for name, span in grid.groups:
            merged = places[start].merge(places[start + span - 1])
            _write(merged, name).bold = True
            _rule([merged] if name else [], "bottom", 0.5)
            start += span
    places = _heading_row(table)
    for place, heading in zip(places, ["Variable", *(c.heading for c in grid.columns)], strict=True):
        _write(place, heading, centred=place is not places[0]).bold = True
    _rule(table.rows[0].cells, "top", 1)
    _rule(places, "bottom", 0.5)

    first_fact = grid.first_fact
    for number, (style, label, cells) in enumerate(lines):
        places = table.add_row().cells
        _write(places[0], label, centred=False).bold = style == "outcome"
        layout = places[0].paragraphs[0].paragraph_format
        layout.left_indent = Pt(_INDENT if style == "level" else 0)
        layout.keep_with_next = style in ("outcome", "variable") and not any(cell.ratio for cell in cells)
        for place, cell in zip(places[1:], cells, strict=True):
            _write(place, cell.text)
            if cell.where:
                place.paragraphs[0].add_run(marks[cell.where]).font.superscript = True
        _rule(places if number == first_fact else [], "top", 0.5)
    _rule(places, "bottom", 1)

    for mark, note in [("", grid.note), *((mark, f" At {where}.") for where, mark in marks.items())]:
        paragraph = document.add_paragraph()
        paragraph.add_run(mark).font.superscript = True
        paragraph.add_run(note).font.size = Pt(_TYPE_SIZE - 1.5)
    document.save(file := io.BytesIO())
    return file.getvalue()


def _fitted_widths(grid: Grid, page: Any) -> list[float]:
    """Columns as wide as their text, on a page that is turned sideways if they need it."""
    lines = grid.lines
    letters = [min(max(cell_len(line.label) + 3 for line in lines), _LONGEST_LABEL)]
    for place, column in enumerate(grid.columns):
        texts = [column.heading + " ", *(line.cells[place].text for line in lines)]
        letters.append(max(map(cell_len, texts)))
    widths = [_LETTER * max(count, 5) + _PADDING for count in letters]
    widths[0] = max(widths[0], 60)
    page.left_margin = page.right_margin = Pt(_MARGIN)
    if sum(widths) > 1.1 * (page.page_width.pt - 2 * _MARGIN):
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    room = page.page_width.pt - 2 * _MARGIN
    # Labels may wrap before figures do.
    widths[0] = max(widths[0] - max(sum(widths) - room, 0), 0.6 * widths[0])
    return [width * room / sum(widths) for width in widths]


def _heading_row(table: Any) -> Any:
    """The cells of a new row that is repeated at the top of each page."""
    row = table.add_row()
    row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))
    return row.cells


def _write(cell: Any, text: str, centred: bool = True) -> Any:
    paragraph = cell.paragraphs[0]
    paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER if centred else WD_ALIGN_PARAGRAPH.LEFT
    return paragraph.add_run(text)


def _rule(cells: Any, side: str, points: float) -> None:
    """python-docx has no call for borders."""
    for cell in cells:
        properties = cell._tc.get_or_add_tcPr()
        if (borders := properties.find(qn("w:tcBorders"))) is None:
            properties.append(borders := OxmlElement("w:tcBorders"))
        if borders.find(qn(f"w:{side}")) is None:
            line = OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): str(round(8 * points))})
            borders.insert(0 if side == "top" else len(borders), line)  # the schema fixes their order
