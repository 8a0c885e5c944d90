"""Named columns, each interpreted only when somebody asks for it as numbers, days or labels."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from logitkit.data.cells import Label, clean, is_marker, tidy
from logitkit.data.columns import Column, Labels, Rows, Text, is_missing, to_labels
from logitkit.data.messages import listing, option, quoted
from logitkit.data.parsing import Parsed, parse_dates, parse_numbers
from logitkit.errors import DataError, suggestion


@dataclass(frozen=True, eq=False)
class Origin:
    """Where the rows came from, for messages: their numbers in the source, and each file's first number."""

    numbers: range | np.ndarray
    files: Sequence[tuple[int, str]] = ()

    def __getitem__(self, rows: Rows) -> Origin:
        numbers = self.numbers
        if isinstance(numbers, range) and not isinstance(rows, slice):
            numbers = np.arange(numbers.start, numbers.stop, numbers.step)
        return Origin(numbers[rows], self.files)  # type: ignore[index]

    def describe(self, row: int) -> str:
        number = int(self.numbers[row])
        for start, name in reversed(self.files):
            if number >= start:
                return f"row {number - start + 1} of {name}"
        return f"row {number} (counting from 0)"


@dataclass(eq=False, repr=False)
class Table:
    """Columns of equal length by name. `read_table` makes one from a frame or from files."""

    columns: Mapping[str, Column]
    origin: Origin
    decimal: str | None = None  # the source's decimal mark, for columns that could be read with either
    typed: bool = False  # the source has types of its own, so that a column of text is meant as text
    _parsed: dict[str, Parsed] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.origin.numbers)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def find(self, name: object, any_case: bool = False) -> str:
        """The column that `name` means. With `any_case`, the only one that differs in case alone will do."""
        if isinstance(name, str) and name in self.columns:
            return name
        wanted = clean(str(name))
        if wanted in self.columns:
            return wanted
        if any_case and len(matches := self._by_folded_name.get(wanted.casefold(), [])) == 1:
            return matches[0]
        names = listing([quoted(known) for known in self.columns], 20)
        hint = suggestion(wanted, self.columns) or f" The columns are {names}."
        raise DataError(f"The data has no column {quoted(name)}.{hint}")

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(name.casefold(), []).append(name)
        return names

    def take(self, rows: Rows) -> Table:
        """The rows of a slice, a mask or an array of positions."""
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, origin=self.origin[rows])

    def with_columns(self, columns: Mapping[str, Column]) -> Table:
        """The same rows with some columns replaced or added."""
        return replace(self, columns={**self.columns, **columns})

    def cell(self, name: str, row: int) -> str:
        """The start of a message about one cell."""
        value = quoted(self.take_cells(name, slice(row, row + 1))[0])
        return f"Column {name!r} has {value} in {self.origin.describe(row)}"

    def take_cells(self, name: str, rows: Rows = slice(None)) -> list[Label | None]:
        """A column as it was typed, with None for its empty cells."""
        column = self[name][rows]
        if isinstance(column, Text):
            return column.cells.to_pylist()
        labels = to_labels(column)
        return labels.lookup(labels.levels, None, object).tolist()

    def parsed(self, name: str) -> Parsed:
        """The numbers in a column of text or labels, and whatever else it holds."""
        if name not in self._parsed:
            self._parsed[name] = parse_numbers(self[name], self.decimal)  # type: ignore[arg-type]
        return self._parsed[name]

    def numbers(self, name: str, levels_allowed: bool = False) -> np.ndarray:
        """A column as floats, NaN where missing. `levels_allowed` offers that reading for a stray word."""
        column = self[name]
        if isinstance(column, np.ndarray):
            if column.dtype.kind == "M":
                raise DataError(f"{self.cell(name, 0)}, a date where numbers are needed. Give it as numbers.")
            return column if column.dtype in (np.float64, np.float32) else column.astype(np.float64)
        parsed = self.parsed(name)
        if (row := parsed.first_unread) is not None:
            marker = option("na", [self.take_cells(name, slice(row, row + 1))[0]])
            levels = f", or {option('categorical', [name])} if the column holds levels" * levels_allowed
            raise DataError(
                f"{self.cell(name, row)}, which is not a plain, finite number. "
                f"Correct it, or pass {marker} if it means missing{levels}."
            )
        if (row := parsed.first_ambiguous) is not None:
            raise DataError(
                f"{self.cell(name, row)}, which reads two ways. Pass {option('decimal', ',')} if the comma "
                f"marks decimals, or {option('decimal', '.')} if it separates thousands."
            )
        return parsed.values

    def days(self, name: str) -> np.ndarray:
        """A column of dates as days since 1970-01-01 (UTC), NaN where missing."""
        column = self[name]
        if isinstance(column, np.ndarray) and column.dtype.kind == "M":
            return (column - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
        parsed = parse_dates(self.labels(name).renamed(str))
        for row, fault in (
            (parsed.first_unread, "is not a date"),
            (parsed.first_ambiguous, "is ambiguous: either the day or the month could come first"),
        ):
            if row is not None:
                raise DataError(f"{self.cell(name, row)}, which {fault}. Write dates as YYYY-MM-DD.")
        return parsed.values

    def labels(self, name: str) -> Labels:
        """A column's distinct values as they were typed, but for outer spaces and the form of accents."""
        return to_labels(self[name])

    def number_labels(self, name: str) -> Labels:
        """The distinct values of a column of numbers or truth values: 1.0 is 1, and NA is missing."""
        labels = self.labels(name)
        if isinstance(self[name], np.ndarray):
            return labels
        values = self.numbers(name, levels_allowed=True)
        if self.parsed(name).truth_values:
            return labels.renamed(lambda level: None if is_marker(str(level)) else level)
        by_level = np.full(len(labels.levels) + 1, np.nan)
        by_level[labels.codes] = values
        numbers = dict(zip(labels.levels, by_level.tolist(), strict=False))
        return labels.renamed(_exact_number(numbers))

    def require_finite(self, name: str, values: np.ndarray) -> None:
        """Refuse an infinite value in a column of numbers."""
        if (infinite := np.isinf(values)).any():
            raise DataError(f"{self.cell(name, int(infinite.argmax()))}. Correct it, or make it missing.")

    def require_complete(self, name: str, column: np.ndarray | Labels, fix: str) -> None:
        """Refuse a missing value in a column that has been read."""
        if (missing := is_missing(column)).any():
            raise DataError(
                f"Column {name!r} has no value in {self.origin.describe(int(missing.argmax()))}. {fix}"
            )


def _exact_number(numbers: Mapping[Label, float]) -> Callable[[Label], Label | None]:
    def rename(level: Label) -> Label | None:
        number = numbers[level]
        if abs(number) >= 1 << 53 and str(level).isdecimal():  # a long code, which a float would round
            return int(level)
        return tidy(number) if number == number else None

    return rename


def column_names(headers: Iterable[object]) -> list[str]:
    """Clean, distinct names. A column without one is named by its position, as pandas does."""
    names: dict[str, int] = {}
    for position, header in enumerate(headers):
        name = clean(str(header)) or f"Unnamed: {position}"
        if name in names:
            raise DataError(
                f"The column name {quoted(name)} is repeated, in columns {names[name] + 1} and {position + 1}. "
                "Give each column a name of its own."
            )
        names[name] = position
    return list(names)
