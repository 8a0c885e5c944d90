"""A paper's table as text in cells, ready for any format."""

from __future__ import annotations

from itertools import groupby
from typing import Literal, NamedTuple


class Cell(NamedTuple):
    text: str = ""
    where: str = ""  # the values of other variables at which a ratio holds
    ratio: tuple[float, float, float] | None = None  # the estimate and its limits, for the forest plot


class Column(NamedTuple):
    group: str  # the heading that it shares with its neighbours: a model's name
    heading: str
    holds: Literal["counts", "ratio", "p"]

    @property
    def name(self) -> str:
        """Both headings, for formats with one line of them."""
        return f"{self.group} {self.heading}".strip()


class Row(NamedTuple):
    outcome: str  # empty for a fact about the whole model
    variable: str
    level: str
    cells: list[Cell]


class Line(NamedTuple):
    """A row as printed: an outcome or a variable with levels gets a line of its own, with no cells."""

    style: Literal["outcome", "variable", "level", "fact"]
    label: str
    cells: list[Cell]


class Grid(NamedTuple):
    title: str
    columns: list[Column]
    rows: list[Row]
    note: str

    @property
    def groups(self) -> list[tuple[str, int]]:
        """The upper headings, each with the number of columns under it; none if all are empty."""
        names = [column.group for column in self.columns]
        return [(name, len(list(run))) for name, run in groupby(names)] if any(names) else []

    @property
    def marks(self) -> dict[str, str]:
        """The footnote's letter for each `where`: a to z, then aa."""
        wheres = dict.fromkeys(cell.where for row in self.rows for cell in row.cells if cell.where)
        return {where: chr(ord("a") + i % 26) * (1 + i // 26) for i, where in enumerate(wheres)}

    @property
    def lines(self) -> list[Line]:
        lines, blank = [], [Cell()] * len(self.columns)
        several = len({row.outcome for row in self.rows if row.outcome}) > 1
        for outcome, rows in groupby(self.rows, lambda row: row.outcome):
            if outcome and several:
                lines.append(Line("outcome", outcome, blank))
            heading = None
            for row in rows:
                if row.level and row.variable != heading:
                    lines.append(Line("variable", row.variable, blank))
                heading = row.variable if row.level else None
                style: Literal["level", "variable", "fact"] = "variable" if outcome else "fact"
                lines.append(Line("level" if row.level else style, row.level or row.variable, row.cells))
        return lines

    @property
    def first_fact(self) -> int | None:
        """The line above which a rule parts the ratios from the facts about each model."""
        return next((place for place, line in enumerate(self.lines) if line.style == "fact"), None)
