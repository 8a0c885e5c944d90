"""Named columns, each interpreted only when somebody asks for it as numbers, days or labels."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from logitkit.data.messages import option, quoted, values
from logitkit.data.table.cells import Label, clean, tidy
from logitkit.data.table.columns import Column, Labels, Rows, Text, to_labels
from logitkit.data.table.parsing import Parsed, parse_dates, parse_numbers
from logitkit.engine.threads import parallel_map
from logitkit.errors import DataError, suggestion

Result = TypeVar("Result")

_ROWS_WORTH_THREADS = 30_000


@dataclass(frozen=True, eq=False)
class Origin:
    """Where the rows came from, for messages: their numbers in the source, and each file's first number."""

    numbers: Any  # a range or an array
    files: Sequence[tuple[int, str]] = ()

    def __getitem__(self, rows: Rows) -> Origin:
        numbers = self.numbers
        if isinstance(numbers, range) and not isinstance(rows, slice):
            numbers = np.arange(numbers.start, numbers.stop, numbers.step)
        return Origin(numbers[rows], self.files)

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
        hint = suggestion(wanted, self.columns) or f" The columns are {values(self.columns, 20)}."
        raise DataError(f"The data has no column {quoted(name)}.{hint}")

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(name.casefold(), []).append(name)
        return names

    def take(self, rows: Rows) -> Table:
        """The rows of a slice, a mask or an array of positions."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, origin=self.origin[rows])

    def with_columns(self, columns: Mapping[str, Column]) -> Table:
        """The same rows with some columns replaced or added."""
        return replace(self, columns={**self.columns, **columns})

    def each(self, read: Callable[[str], Result], names: Sequence[str]) -> list[Result]:
        """Read several columns, in threads if there is enough text to gain from them."""
        if len(self) >= _ROWS_WORTH_THREADS and any(isinstance(c, Text) for c in self.columns.values()):
            return parallel_map(read, names)
        return [read(name) for name in names]

    def cell(self, name: str, row: int) -> str:
        """The start of a message about one cell."""
        return f"Column {name!r} has {quoted(self._value(name, row))} in {self.origin.describe(row)}"

    def _value(self, name: str, row: int) -> Label | None:
        labels = to_labels(self[name][np.array([row])])
        return labels.lookup(labels.levels, None, object)[0]

    def parsed(self, name: str) -> Parsed:
        """The numbers in a column of text or labels, and whatever else it holds."""
        if name not in self._parsed:
            self._parsed[name] = parse_numbers(self[name], self.decimal)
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
            marker = option("na", [self._value(name, row)])
            levels = f", or {option('categorical', [name])} if the column holds levels" * levels_allowed
            raise DataError(
                f"{self.cell(name, row)}, which is not a plain, finite number. "
                f"Correct it or remove its row, or pass {marker} if it means missing{levels}."
            )
        if (row := parsed.first_ambiguous) is not None:
            raise DataError(
                f"{self.cell(name, row)}, which reads two ways: the mark may set off decimals or thousands. "
                f"Name the decimal mark with {option('decimal', ',')} or {option('decimal', '.')}."
            )
        return parsed.values

    def require_finite(self, name: str, values: np.ndarray) -> None:
        if values.dtype.kind == "f" and (infinite := np.isinf(values)).any():
            cell = self.cell(name, int(infinite.argmax()))
            raise DataError(f"{cell}, which is infinite. Correct it, or make it missing.")

    def days(self, name: str, day_first: bool | None = None) -> np.ndarray:
        """A column of dates as days since 1970-01-01 (UTC), NaN where missing."""
        column = self[name]
        if isinstance(column, np.ndarray) and column.dtype.kind == "M":
            return (column - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")
        parsed = parse_dates(column, day_first)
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
        if isinstance(column := self[name], np.ndarray):
            self.require_finite(name, column)
            return labels
        by_level = np.full(len(labels.levels) + 1, np.nan)
        by_level[labels.codes] = self.numbers(name, levels_allowed=True)
        numbers = dict(zip(labels.levels, by_level.tolist(), strict=False))
        truth_values = self.parsed(name).truth_values

        def rename(level: Label) -> Label | None:
            if np.isnan(number := numbers[level]):
                return None
            # A float would round a long code.
            return level if truth_values else int(level) if str(level).isdecimal() else tidy(number)

        return labels.renamed(rename)


def column_names(headers: Iterable[object]) -> list[str]:
    """Clean, distinct names. A column without one is named by its position, as pandas does."""
    names: dict[str, int] = {}
    for position, header in enumerate(headers):
        name = clean(str(header)) or f"Unnamed: {position}"
        if name in names:
            raise DataError(
                f"The column name {quoted(name)} is repeated, in columns {names[name] + 1} and "
                f"{position + 1}. Give each column a name of its own."
            )
        names[name] = position
    return list(names)
