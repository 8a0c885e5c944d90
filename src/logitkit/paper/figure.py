"""A table drawn as a forest plot, with its labels and counts on the left and its ratios on the right."""

from __future__ import annotations

import io

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from logitkit.errors import DataError
from logitkit.paper.grid import Grid
from logitkit.plot import forest, style

_MOST_LINES = 150
_GAP = 14  # points between columns
_PLOT_INCHES = 3.0
_SIZE = 9  # of the type, in points


def as_picture(grid: Grid, form: str) -> bytes:
    figure = Figure(layout="constrained")
    draw(grid, figure.add_subplot(), fit_figure=True)
    figure.savefig(file := io.BytesIO(), format=form, dpi=300)
    return file.getvalue()


def draw(grid: Grid, ax: Axes | None, fit_figure: bool = False) -> Axes:
    lines, marks = [line for line in grid.lines if line.style != "fact"], grid.marks
    if len(lines) > _MOST_LINES:
        raise DataError(
            f"This table has {len(lines):,} lines, and its picture holds {_MOST_LINES}. "
            "lk.plot.odds_ratios draws the strongest terms."
        )
    fit_figure, ax = fit_figure or ax is None, style.axes(ax)
    shown = [place for place, column in enumerate(grid.columns) if column.holds == "ratio"]
    series = [np.array([line.cells[place].ratio or [np.nan] * 3 for line in lines]).T for place in shown]
    forest.draw(ax, series)
    ax.set_yticks([])

    def write(heading: str, texts: list[str], x: float, left: bool, color: str = style.INK) -> float:
        """Write a column `x` points out from one side of the plot, and return where the next one starts."""
        bold = [True, *(line.style == "outcome" for line in lines)]
        places = zip([heading, *texts], range(-1, len(texts)), bold, strict=True)
        written = [
            ax.annotate(
                text,
                (0 if left else 1, y + 0.3 if y < 0 else y),
                xycoords=("axes fraction", "data"),
                xytext=(0, 0),
                textcoords="offset points",
                va="bottom" if y < 0 else "center",
                fontsize=_SIZE,
                fontweight="bold" if is_bold else "normal",
                color=color if y < 0 else style.INK,
                annotation_clip=False,
                **style.literal(text),
            )
            for text, y, is_bold in places
        ]
        width = max(each.get_window_extent().width for each in written) * 72 / ax.figure.dpi
        for each in written:
            each.set_position((-x - width if left else x, 0))
        return x + width + _GAP

    def texts(place: int) -> list[str]:
        cells = (line.cells[place] for line in lines)
        return [f"{cell.text} [{marks[cell.where]}]" if cell.where else cell.text for cell in cells]

    left = right = 0.6 * _GAP
    for place, column in reversed(list(enumerate(grid.columns))):
        if column.holds == "counts":
            left = write(f"{style.short(column.group)}\n{column.heading}".strip(), texts(place), left, True)
    labels = [("    " if line.style == "level" else "") + style.short(line.label, 48) for line in lines]
    left = write("Variable", labels, left, True) - _GAP
    for index, place in enumerate(shown):  # the headings are the legend
        column, key = (
            grid.columns[place],
            f"{forest.SYMBOLS[index % len(forest.SYMBOLS)]} " if shown[1:] else "",
        )
        heading = f"{key}{style.short(column.group)}\n{column.heading}".strip()
        right = write(heading, texts(place), right, False, style.color(index) if key else style.INK)

    footnotes = [style.short(f"[{mark}] At {where}.", 60) for where, mark in marks.items()]
    forest.finish(ax, "", "\n".join(["Odds ratio", *footnotes]), [])
    title = style.short(grid.title, 100)
    ax.annotate(
        title, (0, 1), xycoords="axes fraction", xytext=(-left, 34 if grid.groups else 24),
        textcoords="offset points", fontweight="bold", color=style.INK, **style.literal(title),
    )  # fmt: skip
    if fit_figure and isinstance(figure := ax.figure, Figure):
        height = 1.3 + 0.17 * len(footnotes) + len(lines) * (0.17 + 0.06 * len(series))
        figure.set_size_inches(_PLOT_INCHES + (left + right) / 72, height)
        ax.set_position((left / 72 / figure.get_figwidth(), 0.2, _PLOT_INCHES / figure.get_figwidth(), 0.6))
        ax.set_in_layout(True)  # the layout only refines a position at which the text already fits
    return ax
