"""Named columns, each interpreted only when somebody asks for it as numbers, days or labels."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn, TypeVar

import numpy as np
from msgspec import structs

from logitkit.data.messages import option, quoted, values
from logitkit.data.table.cells import QUOTED_NA, TRUTH, Label, clean, is_marker, tidy, to_days, to_number
from logitkit.data.table.columns import Column, Labels, RowIndex, Text, ValueLabels, to_labels
from logitkit.data.table.notation import OTHER_MARK, PLAIN, Notation
from logitkit.data.table.parsing import Parsed, parse_dates, parse_levels, parse_numbers
from logitkit.engine.threads import parallel_map
from logitkit.errors import DataError, suggestion

Result = TypeVar("Result")

_ROWS_WORTH_THREADS = 30_000
_MARK_NAMES = {".": "point", ",": "comma"}


@dataclass(frozen=True, eq=False)
class Origin:
    """Where the rows came from, for messages: their numbers in the source, and each file's first number."""

    numbers: Any  # a range or an array
    files: Sequence[tuple[int, str]] = ()

    def __getitem__(self, rows: RowIndex) -> Origin:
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


@dataclass(frozen=True)
class Dialect:
    """What a source says about all its columns."""

    decimal: str | None = None  # the mark that the user named
    marks: frozenset[str] = frozenset()  # the decimal marks that the first rows of its files suggest
    typed: bool = False  # it has types of its own, so that a column of text is meant as text
    delimited: bool = False  # it is a text file or a worksheet, where NA is how programs write a gap
    headerless: bool = False  # its first line was found to be a row
    index: frozenset[str] = frozenset()  # the columns that were the index of a pandas frame
    partitions: frozenset[str] = frozenset()  # those from the names of folders, which have no type
    variable_labels: Mapping[str, str] = field(default_factory=dict)
    outcome: str | None = None  # the column of the outcomes that came beside a matrix

    @property
    def likely_marks(self) -> frozenset[str]:
        return frozenset(self.decimal or self.marks)

    def merged(self, other: Dialect) -> Dialect:
        return Dialect(
            self.decimal,
            self.marks | other.marks,
            self.typed or other.typed,
            self.delimited or other.delimited,
            self.headerless or other.headerless,
            self.index | other.index,
            self.partitions | other.partitions,
            self.variable_labels or other.variable_labels,
        )


@dataclass(eq=False, repr=False)
class Table:
    """Columns of equal length by name. `read_table` makes one from a frame or from files."""

    columns: Mapping[str, Column]
    origin: Origin
    dialect: Dialect = field(default_factory=Dialect)
    _parsed: dict[tuple[str, Notation], Parsed] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.origin.numbers)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __getitem__(self, name: str) -> Column:
        return self.columns[name]

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def find(self, name: object) -> str:
        """The column that `name` means. The only one that differs from it in letter case will do."""
        if isinstance(name, str) and name in self.columns:
            return name
        wanted = clean(str(name))
        if wanted in self.columns:
            return wanted
        if len(matches := self._by_folded_name.get(wanted.casefold(), [])) == 1:
            return matches[0]
        hint = suggestion(wanted, self.columns) or f" The columns are {values(self.columns, 20)}."
        raise DataError(f"The data has no column {quoted(name)}.{hint}")

    @cached_property
    def _by_folded_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(name.casefold(), []).append(name)
        return names

    def take(self, rows: RowIndex) -> Table:
        """The rows of a slice, a mask or an array of positions."""
        if isinstance(rows, np.ndarray) and rows.dtype == bool:
            rows = np.flatnonzero(rows)
        columns = {name: column[rows] for name, column in self.columns.items()}
        return replace(self, columns=columns, origin=self.origin[rows])

    def only(self, name: str) -> Table:
        return Table({name: self[name]}, self.origin, self.dialect)

    def with_columns(self, columns: Mapping[str, Column]) -> Table:
        """The same rows with some columns replaced or added."""
        return replace(self, columns={**self.columns, **columns})

    def each(self, read: Callable[[str], Result], names: Sequence[str]) -> list[Result]:
        """Read several columns, in threads if there is enough text to gain from them."""
        if len(self) >= _ROWS_WORTH_THREADS and any(
            isinstance(self.columns.get(name), Text) for name in names
        ):
            return parallel_map(read, names)
        return [read(name) for name in names]

    def cell(self, name: str, row: int) -> str:
        """The start of a message about one cell."""
        return f"Column {name!r} has {quoted(self._value(name, row))} in {self.origin.describe(row)}"

    def _value(self, name: str, row: int) -> Label | None:
        labels = to_labels(self[name][np.array([row])])
        return labels.lookup(labels.levels, None, object)[0]

    def unlabelled(self, name: str) -> Column:
        """A column, with its codes in place of any value labels."""
        return column.numbers if isinstance(column := self[name], ValueLabels) else column

    def parsed(self, name: str, notation: Notation = PLAIN) -> Parsed:
        """The numbers in a column of text or labels, and whatever else it holds.

        Unless the notation has a decimal mark, these rows choose one.
        """
        likely = self.dialect.likely_marks
        if notation.decimal is None:
            trial = self.parsed(name, structs.replace(notation, decimal="," if likely == {","} else "."))
            mark = trial.votes.decimal(likely)
            return trial if mark is None else self.parsed(name, structs.replace(notation, decimal=mark))
        key = name, Notation(notation.decimal, prefix=notation.prefix, suffix=notation.suffix)
        if key not in self._parsed:
            self._parsed[key] = parse_numbers(self[name], notation, in_bulk=len(likely) < 2)
        return self._parsed[key]

    def numbers(self, name: str, notation: Notation = PLAIN, levels_allowed: bool = False) -> np.ndarray:
        """A column as floats, NaN where missing. `levels_allowed` offers that reading for a stray word."""
        column = self.unlabelled(name)
        if isinstance(column, np.ndarray):
            if column.dtype.kind == "M":
                raise DataError(f"{self.cell(name, 0)}, a date where numbers are needed. Give it as numbers.")
            return column if column.dtype in (np.float64, np.float32) else column.astype(np.float64)
        parsed = self.parsed(name, notation)
        if self.has_truth_values(name, notation):
            return parse_levels(to_labels(column), lambda cell: TRUTH.get(cell.lower())).values
        if parsed.first_unread is not None:
            self.refuse_number(name, parsed.first_unread, notation, levels_allowed)
        if notation.decimal is None and parsed.votes.decimal(self.dialect.likely_marks) is None:
            self._refuse_two_ways(name, notation, "the mark may set off decimals or thousands")
        return parsed.values

    def new_numbers(self, name: str, notation: Notation) -> np.ndarray:
        """`numbers` in the notation of training, unless the user has named the decimal mark of these rows."""
        if self.dialect.decimal or notation.decimal is None or isinstance(self.unlabelled(name), np.ndarray):
            return self.numbers(name, structs.replace(notation, decimal=None))
        parsed, other = self.parsed(name, notation), OTHER_MARK[notation.decimal]
        trained = f"the model was trained on a decimal {_MARK_NAMES[notation.decimal]}"
        row = parsed.first_unread
        if row is not None and to_number(notation.digits(str(self._value(name, row))), other) is not None:
            raise DataError(
                f"{self.cell(name, row)}, but {trained}. If these rows have a decimal {_MARK_NAMES[other]}, "
                f"pass {option('decimal', other)}."
            )
        if self.dialect.marks == {other} and not parsed.votes.certain:
            self._refuse_two_ways(name, notation, f"{trained}, and this file's other numbers have none")
        return self.numbers(name, notation)

    def has_truth_values(self, name: str, notation: Notation = PLAIN) -> bool:
        """Whether a column of text or labels says nothing but true and false."""
        parsed = self.parsed(name, notation)
        words = parsed.unread
        return bool(words) and all(word.lower() in TRUTH for word in words) and np.isnan(parsed.values).all()

    def refuse_number(self, name: str, row: int, notation: Notation, levels_allowed: bool) -> NoReturn:
        wanted = (
            f"a number in the column's unit, {notation.unit}" if notation.unit else "a plain, finite number"
        )
        levels = f", or {option('categorical', [name])} if the column holds levels" if levels_allowed else ""
        raise DataError(
            f"{self.cell(name, row)}, which is not {wanted}. Correct it or remove its row, or pass "
            f"{option('na', [self._value(name, row)])} if it means missing{levels}."
        )

    def _refuse_two_ways(self, name: str, notation: Notation, why: str) -> None:
        if not self.parsed(name, notation).votes.doubtful:
            return
        point, comma = (self.parsed(name, structs.replace(notation, decimal=mark)).values for mark in ".,")
        if (differ := np.abs(point - comma) > 0).any():
            raise DataError(
                f"{self.cell(name, int(differ.argmax()))}, which reads two ways: {why}. "
                f"Name the decimal mark with {option('decimal', ',')} or {option('decimal', '.')}."
            )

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
        if (row := parsed.first_unread) is None:
            return parsed.values
        orders = [order for order in (True, False) if to_days(str(self._value(name, row)), order) is not None]
        if len(orders) == 1:
            first, other = ("day", "month") if orders[0] else ("month", "day")
            whose = "the column's other dates" if day_first is None else "the dates of training"
            fault = f"has the {first} first, where {whose} have the {other} first"
        else:
            fault = (
                "is ambiguous: either the day or the month could come first" if orders else "is not a date"
            )
        raise DataError(f"{self.cell(name, row)}, which {fault}. Write dates as YYYY-MM-DD.")

    def labels(self, name: str, na: Collection[str] = ()) -> Labels:
        """A column's distinct values as they were typed, but for outer spaces and the form of accents.

        In a text file, those in `na` are missing.
        """
        labels = to_labels(self[name])
        if not self.dialect.delimited or {QUOTED_NA, *na}.isdisjoint(labels.levels):
            return labels
        return labels.renamed(lambda level: "NA" if level == QUOTED_NA else None if level in na else level)

    def number_labels(self, name: str, notation: Notation = PLAIN) -> Labels:
        """The distinct values of a column of numbers or truth values: 1.0 is 1, and NA is missing."""
        labels = to_labels(column := self.unlabelled(name))
        if isinstance(column, np.ndarray):
            self.require_finite(name, column)
            return labels
        if self.has_truth_values(name, notation):
            return labels.renamed(lambda level: None if is_marker(level) else level)
        by_level = np.full(len(labels.levels) + 1, np.nan)
        by_level[labels.codes] = self.numbers(name, notation, levels_allowed=True)
        numbers = dict(zip(labels.levels, by_level.tolist(), strict=False))

        def rename(level: Label) -> Label | None:
            if np.isnan(number := numbers[level]):
                return None
            if isinstance(level, bool):
                return level
            return int(level) if str(level).isdecimal() else tidy(number)  # a float would round a long code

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
