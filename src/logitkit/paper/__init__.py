"""The table of a paper: odds ratios side by side, for Word, LaTeX, HTML, Markdown and CSV."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.data.table.writing import write_csv
from logitkit.errors import DataError
from logitkit.output import PathLike, atomic_write, check_destination
from logitkit.paper import markup
from logitkit.paper.grid import Grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

    from logitkit.api import Model

__all__ = ["OddsRatioTable", "table"]

_MARKUP = {".tex": markup.as_latex, ".html": markup.as_page, ".md": markup.as_markdown}
_PICTURES = (".png", ".pdf", ".svg")
_ENDINGS = (".docx", *_MARKUP, ".csv", *_PICTURES)


def table(
    fits: Model | Sequence[Model] | Mapping[str, Model],
    crude: bool = False,
    per: Mapping[str, float] | None = None,
    *,
    labels: Mapping[Any, str] | None = None,
    title: str | None = None,
    level: float = 0.95,
    interval: str | None = None,
) -> OddsRatioTable:
    """The odds ratios of one model or several, laid out as a journal prints them.

    fits: a model, a list of them, or `{heading: model}`.
    crude: also give each variable's ratios on its own, from the same rows.
    per: units for numeric variables, as in `{"age": 10}`.
    labels: the words to print for a variable (`"age"`), a term (`"log(lwt)"`), one variable's level
        (`"race[black]"`) or a level of any variable (`1`). A data file's own labels are used by default.
    title: the caption; by default it names the outcome.
    level, interval: as for `odds_ratios`.

    >>> fit = lk.fit("low ~ age + race + smoke", "examples/data/birthwt.csv")
    >>> paper = lk.table(fit, per={"age": 10}, labels={"age": "Age (years)"})
    >>> paper.frame.loc[0, ["Variable", "OR (95% CI)"]].tolist()
    ['Age (years), per 10', '0.71 (0.37–1.36)']
    >>> paper.save("table.docx")
    """
    from logitkit.paper.assembly import assemble, named_models
    from logitkit.paper.ratios import Choices
    from logitkit.plot.sample import fitted_on

    models = named_models(fits)
    grid = assemble(
        models, crude, Choices.checked(list(models.values()), per, labels, level, interval), title
    )
    inputs = [path for model in models.values() for each in fitted_on(model) for path in each.paths]
    return OddsRatioTable(grid, inputs)


def check_ending(path: PathLike) -> str:
    """The ending of a file that a table can be saved as. The command asks before it fits."""
    ending = Path(path).suffix.lower()
    if ending not in _ENDINGS:
        raise DataError(f"A table cannot be saved as {str(path)!r}. End the name in {', '.join(_ENDINGS)}.")
    if ending == ".docx":
        from logitkit.paper import word  # noqa: F401  # it names the extra, where that is missing
    return ending


class OddsRatioTable:
    """What `lk.table` returns. It prints, shows in a notebook, and has `frame`, `plot` and `save`.

    >>> print(lk.table(lk.fit("low ~ race", "examples/data/birthwt.csv")))  # doctest: +ELLIPSIS
    Odds ratios for low = 1
    ...
      black    11/26 (42%)   1 (reference)
    ...
    """

    def __init__(self, grid: Grid, inputs: Sequence[Path] = ()) -> None:
        self._grid, self._inputs = grid, inputs

    @property
    def frame(self) -> DataFrame:
        """The cells as text, with `Outcome`, `Variable` and `Level` on each row. `attrs` holds the note."""
        import pandas as pd

        frame = pd.DataFrame(self._columns())
        frame.attrs.update(title=self._grid.title, note=self._grid.note)
        return frame

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the table with its forest plot, on `ax` or a new figure, and return the axes.

        >>> fit = lk.fit("low ~ age + race + smoke", "examples/data/birthwt.csv")
        >>> lk.table(fit).plot().figure.savefig("forest.png")
        """
        from logitkit.paper.figure import draw

        return draw(self._grid, ax)

    def save(self, path: PathLike) -> None:
        """Write the table as .docx, .tex, .html, .md or .csv, or its forest plot as .png, .pdf or .svg.

        >>> lk.table(lk.fit("low ~ age + race", "examples/data/birthwt.csv")).save("table.tex")
        """
        check_destination(path, self._inputs)
        if (ending := check_ending(path)) == ".csv":
            write_csv([self._columns()], str(path), bom=True)  # without it, Excel garbles the dashes
            return
        with atomic_write(path, binary=True) as file:
            file.write(self._content(ending))

    def __repr__(self) -> str:
        return markup.as_text(self._grid)

    def _repr_html_(self) -> str:
        return markup.as_html(self._grid)

    def _content(self, ending: str) -> bytes:
        if ending in _PICTURES:
            from logitkit.paper.figure import as_picture

            return as_picture(self._grid, ending.removeprefix("."))
        if ending == ".docx":
            from logitkit.paper.word import as_word

            return as_word(self._grid)
        return _MARKUP[ending](self._grid).encode()

    def _columns(self) -> dict[str, np.ndarray]:
        *labels, cells_by_row = zip(*self._grid.rows, strict=True)
        texts = dict(zip(["Outcome", "Variable", "Level"], map(list, labels), strict=True))
        for column, cells in zip(self._grid.columns, zip(*cells_by_row, strict=True), strict=True):
            texts[column.name] = [
                f"{cell.text} at {cell.where}" if cell.where else cell.text for cell in cells
            ]
            if any(cell.overall for cell in cells):
                texts[f"{column.name} overall"] = [cell.overall for cell in cells]
        return {name: np.array(values, object) for name, values in texts.items()}
