"""The user's own ways to write a missing value, as given in `na`."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np

from logitkit.data.table.cells import number_label
from logitkit.data.table.columns import Column, Labels, Text, ValueLabels, to_strings, with_nulls
from logitkit.data.table.notation import PLAIN
from logitkit.data.table.parsing import LEADING_ZERO
from logitkit.data.table.table import Table

_MOST_DECIMALS = 18


def without_markers(table: Table, na: Sequence[str]) -> Table:
    """The table with the marked cells missing."""
    if not na:
        return table
    markers = Markers(na, table.dialect.likely_marks)
    return table.with_columns({name: markers.removed_from(table[name]) for name in table.columns})


class Markers:
    """A marker matches as text, and as the number or the date that it spells."""

    def __init__(self, na: Sequence[str], decimal_marks: Collection[str] = ()) -> None:
        self.texts = [str(marker).strip() for marker in na]
        self.numbers = [number for text in self.texts if (number := number_label(text)) is not None]
        # From a float32 column, -99.9 arrives as -99.9000015.
        self.numbers += [narrow for x in self.numbers if x % 1 and (narrow := float(np.float32(x))) != x]
        self.days = [days for text in self.texts if (days := PLAIN.days(text)) is not None]
        self._spellings = {each for text in self.texts for each in _spellings(text, decimal_marks)}

    def __contains__(self, value: object) -> bool:
        return str(value).strip() in self._spellings or (isinstance(value, Real) and value in self.numbers)

    def removed_from(self, column: Column) -> Column:
        if isinstance(column, np.ndarray):
            return self._removed_from_array(column)
        if not isinstance(column, Labels):
            return self._removed_from_text(column)
        labels = column.renamed(lambda level: None if str(level) in self._spellings else level)
        if not isinstance(column, ValueLabels):
            return labels
        marked = np.isin(column.numbers, self.numbers) | (labels.codes < 0)  # by the code or by its label
        codes, numbers = np.where(marked, -1, labels.codes), np.where(marked, np.nan, column.numbers)
        return replace(column, codes=codes, levels=labels.levels, numbers=numbers)

    def _removed_from_array(self, column: np.ndarray) -> np.ndarray:
        if column.dtype.kind == "M":
            days = (column - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
            return np.where(np.isin(days, self.days), np.datetime64("NaT"), column)
        if column.dtype == bool:
            return column
        marked = np.isin(column, self.numbers)
        return np.where(marked, np.nan, column) if marked.any() else column

    def _removed_from_text(self, column: Text) -> Text:
        import pyarrow.compute as pc

        cells = column.cells
        marked = pc.is_in(pc.utf8_trim_whitespace(cells), to_strings(self._spellings).cast(cells.type))
        if not column.null_is_na or "NA" in self.texts:
            return Text(with_nulls(cells, marked))
        return Text(pc.if_else(marked, to_strings([""]).cast(cells.type)[0], cells), null_is_na=True)


def _spellings(marker: str, decimal_marks: Collection[str]) -> set[str]:
    """A marker as programs write it in a column of decimals or times: -99 is also -99.0 and -99,00."""
    if PLAIN.days(marker) is not None:
        return {marker, f"{marker} 00:00:00", f"{marker}T00:00:00"}
    if (number := number_label(marker)) is None or LEADING_ZERO.match(marker):
        return {marker}
    written = [f"{number:.{places}f}" for places in range(_MOST_DECIMALS + 1)] + [f"{number:.18e}"]
    # Before three digits a mark may set off thousands, so only the file's own decimal mark counts there.
    sure = "." if not decimal_marks else decimal_marks if len(decimal_marks) == 1 else ""
    return {marker} | {
        text.replace(".", mark)
        for text in written
        if float(text) == number
        for mark in (sure if text[-4:-3] == "." else ".,")
    }
