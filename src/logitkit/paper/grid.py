"""A paper's table as text in cells, ready for any format."""

from __future__ import annotations

from itertools import groupby
from typing import Literal, NamedTuple


class Cell(NamedTuple):
    text: str = ""
    where: str = ""  # the values of other variables at which a ratio holds
    ratio: tuple[float, float, float] | None = None  # the estimate and its limits, for the forest plot
    overall: str = ""  # at a variable's reference level: the p-value of all its levels together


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
    """A row as printed: an outcome or a variable with levels gets a line of its own."""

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
            for (variable, has_levels), run in groupby(rows, lambda row: (row.variable, bool(row.level))):
                if not has_levels:
                    lines += [Line("variable" if outcome else "fact", variable, row.cells) for row in run]
                    continue
                levels = [Line("level", row.level, row.cells) for row in run]
                by_column = zip(*(line.cells for line in levels), strict=True)
                tests = [Cell(max(cell.overall for cell in cells)) for cells in by_column]
                lines += [Line("variable", variable, tests), *levels]
        return lines

    @property
    def first_fact(self) -> int | None:
        """The line above which a rule parts the ratios from the facts about each model."""
        return next((place for place, line in enumerate(self.lines) if line.style == "fact"), None)
