"""A table as plain text, Markdown, HTML and LaTeX. Each escapes users' text, so that it stays text."""

from __future__ import annotations

import re
import textwrap
from html import escape

from rich.cells import cell_len

from logitkit.paper.grid import Cell, Grid

_LEAST_NOTE_WIDTH = 70
_LATEX_PAGE_LINES = 40  # a longer table would run off the page, so it may break across pages instead

_MARKDOWN = re.compile(r"[\\`*_\[\]|~&$@]|<(?=[A-Za-z/!?])|:(?=//)|(?<=www)\.")
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*`"},  # else `\\` or a ligature takes them
    "\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}",
    "<": r"\textless{}", ">": r"\textgreater{}", '"': "''", "−": "$-$", "×": r"$\times$",
    "≤": r"$\leq$", "≥": r"$\geq$", "∞": r"$\infty$",
}  # fmt: skip
_STYLE = """
.lk-table { display: table; margin: 1em 0; font: 14px/1.4 Georgia, "Times New Roman", serif; }
.lk-table table { width: 100%; margin: 0; border-collapse: collapse; border-block: 2px solid; font: inherit; }
.lk-table caption { caption-side: top; padding-bottom: .5em; font-weight: bold; text-align: left; }
.lk-table tbody tr:nth-child(n) { background: none; }
.lk-table table tr :is(th, td) { padding: .2em .7em; border: 0; text-align: center; white-space: nowrap; }
.lk-table table tr > :first-child { font-weight: normal; text-align: left; white-space: normal; }
.lk-table table thead tr > th:nth-child(n) { font-weight: bold; }
.lk-table thead, .lk-table table tr th.group { border-bottom: 1px solid; }
.lk-table table .level > th { padding-left: 2em; }
.lk-table table .outcome > th { padding-top: .7em; font-weight: bold; }
.lk-table tr:not(.fact) + .fact { border-top: 1px solid; }
.lk-table p { width: 0; min-width: max(100%, 30em); margin: .4em 0 0; font-size: 12px; }
"""


def as_text(grid: Grid) -> str:
    marks = grid.marks

    def text(cell: Cell) -> str:
        return f"{cell.text} [{marks[cell.where]}]" if cell.where else cell.text

    rows = [["Variable", *(column.heading for column in grid.columns)]]
    for style, label, cells in grid.lines:
        rows.append([f"  {label}" if style == "level" else label, *map(text, cells)])
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    upper, start = [" " * widths[0]], 1
    for name, span in grid.groups:
        room = sum(widths[start : start + span]) + 3 * (span - 1)
        widths[start + span - 1] += max(cell_len(name) - room, 0)
        upper.append(_padded(name, room))
        start += span
    head, *body = ["   ".join(map(_padded, row, widths)).rstrip() for row in rows]
    rule = "-" * (sum(widths) + 3 * len(grid.columns))
    if grid.first_fact is not None:
        body.insert(grid.first_fact, rule)
    heads = ["   ".join(upper).rstrip(), head] if grid.groups else [head]
    notes = [grid.note, *(f"[{mark}] At {where}." for where, mark in marks.items())]
    wrapped = [textwrap.fill(note, max(len(rule), _LEAST_NOTE_WIDTH)) for note in notes]
    return "\n".join([grid.title, rule, *heads, rule, *body, rule, *wrapped])


def _padded(text: str, width: int) -> str:
    return text + " " * (width - cell_len(text))


def as_markdown(grid: Grid) -> str:
    marks = grid.marks

    def text(words: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", words)

    def cell(each: Cell) -> str:
        return text(each.text) + (f"<sup>{marks[each.where]}</sup>" if each.where else "")

    rows = [["Variable", *(text(column.name) for column in grid.columns)]]
    rows.append([":---", *[":---:"] * len(grid.columns)])
    for style, label, cells in grid.lines:
        first = {"outcome": "**{}**", "level": "&emsp;{}"}.get(style, "{}").format(text(label))
        rows.append([first, *map(cell, cells)])
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    notes = [text(grid.note), *(f"<sup>{mark}</sup> At {text(where)}." for where, mark in marks.items())]
    return "\n\n".join([f"Table: {text(grid.title)}", table, *notes]) + "\n"


def as_html(grid: Grid) -> str:
    """A fragment with its own style, for a notebook or a page."""
    marks = grid.marks

    def cell(each: Cell) -> str:
        return f"<td>{escape(each.text)}{f'<sup>{marks[each.where]}</sup>' if each.where else ''}</td>"

    upper = "".join(
        f'<th class="group" colspan="{span}">{escape(name)}</th>' if name else f'<td colspan="{span}"></td>'
        for name, span in grid.groups
    )
    lower = "".join(f'<th scope="col">{escape(column.heading)}</th>' for column in grid.columns)
    body = [
        f'<tr class="{style}"><th scope="row">{escape(label)}</th>{"".join(map(cell, cells))}</tr>'
        for style, label, cells in grid.lines
    ]
    return "\n".join(
        [
            # The last two classes keep a notebook from typesetting a name such as $x$.
            f'<div class="lk-table tex2jax_ignore mathjax_ignore"><style>{_STYLE}</style>',
            f"<table><caption>{escape(grid.title)}</caption>",
            f"<thead>{f'<tr><td></td>{upper}</tr>' if upper else ''}",
            f'<tr><th scope="col">Variable</th>{lower}</tr></thead><tbody>',
            *body,
            f"</tbody></table><p>{escape(grid.note)}</p>",
            *(f"<p><sup>{mark}</sup> At {escape(where)}.</p>" for where, mark in marks.items()),
            "</div>",
        ]
    )


def as_page(grid: Grid) -> str:
    return (
        f'<!DOCTYPE html>\n<html lang="en">\n<head><meta charset="utf-8"><title>{escape(grid.title)}</title>'
        f"</head>\n<body>\n{as_html(grid)}\n</body>\n</html>\n"
    )


def as_latex(grid: Grid) -> str:
    """A table for `\\input`. Its first line names the packages that it needs."""
    marks = grid.marks

    def text(words: str) -> str:
        return "".join(_LATEX.get(each, each) for each in words).replace("--", "-{}-").replace("–", "--")

    def raised(where: str) -> str:
        return rf"\textsuperscript{{{marks[where]}}}" if where else ""

    def row(*cells: str) -> str:
        return " & ".join(cells) + r" \\"

    head, upper, rules, start = [r"\toprule"], [], "", 2
    for name, span in grid.groups:
        upper.append(rf"\multicolumn{{{span}}}{{c}}{{{text(name)}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + span - 1}}}" if name else ""
        start += span
    if upper:
        head += [row("", *upper), rules]
    head += [row("Variable", *(text(column.heading) for column in grid.columns)), r"\midrule"]
    body = []
    for style, label, cells in grid.lines:
        first = {"outcome": r"\textbf{%s}", "level": r"\quad %s"}.get(style, "{%s}") % text(label)
        body.append(row(first, *(text(cell.text) + raised(cell.where) for cell in cells)))
    if grid.first_fact is not None:
        body.insert(grid.first_fact, r"\midrule")
    body.append(r"\bottomrule")

    sides, caption = "l" + "c" * len(grid.columns), rf"\caption{{{text(grid.title)}}}"
    notes = r"\par ".join([text(grid.note), *(f"{raised(where)} At {text(where)}." for where in marks)])
    foot = rf"\noindent\parbox{{\linewidth}}{{\footnotesize {notes}}}"
    if len(body) > _LATEX_PAGE_LINES:
        lines = [
            r"% Needs \usepackage{booktabs,longtable}",
            rf"{{\small\setlength{{\tabcolsep}}{{4pt}}\begin{{longtable}}{{{sides}}}",
            *(caption + r" \\", *head, r"\endfirsthead", *head, r"\endhead", *body),
            r"\end{longtable}}",
            foot,
        ]
    else:
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}[htbp]\centering",
            caption + r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *(rf"\begin{{tabular}}{{{sides}}}", *head, *body, r"\end{tabular}}"),
            r"\par\smallskip" + foot,
            r"\end{table}",
        ]
    return "\n".join(lines) + "\n"
