"""What is kept of a batch between passes: the columns that the fit needs, as numbers or codes.

A batch is stored before the plan is known, so it is read as its own rows suggest. The guesses are noted, and
where all the rows decide otherwise, the column is stored again as text.
"""

from collections.abc import Collection
from contextlib import suppress

from logitkit.data.learning.column_types import column_type
from logitkit.data.learning.plan import Plan, Profiles
from logitkit.data.learning.request import Request
from logitkit.data.table import Table
from logitkit.data.table.columns import Text
from logitkit.data.table.notation import Notation
from logitkit.errors import DataError

Guesses = set[tuple[str, Notation]]


def compact(
    request: Request, table: Table, profiles: Profiles, as_text: Collection[str]
) -> tuple[Table, Guesses]:
    columns, guesses = {name: table[name] for name in profiles}, Guesses()
    as_levels = {*request.options.categorical, *request.as_levels, *as_text}
    for name, column in columns.items():
        if not isinstance(column, Text):
            continue
        kind, notation, slips = column_type(profiles[name])
        if name not in as_levels and not slips:
            with suppress(DataError):  # a doubt that other batches may settle
                if kind == "numbers":
                    columns[name] = table.numbers(name, notation)
                elif kind == "dates" and name not in request.optional:
                    columns[name] = (table.days(name, notation.day_first) * 86_400e6).round().astype("M8[us]")
        if columns[name] is not column:
            guesses.add((name, notation))
        elif name in as_levels or not profiles[name].n_skipped:
            columns[name] = column.labels
    return Table(columns, table.origin, table.dialect), guesses


def misread(plan: Plan, guesses: Guesses) -> set[str]:
    """The columns that some batch stored otherwise than the plan reads them."""

    def holds(name: str, guess: Notation) -> bool:
        notation = plan.notations[name]
        return (
            plan.readings[name] != "text"
            and name not in plan.slips
            and guess.decimal in (None, notation.decimal)
            and guess.day_first in (None, notation.day_first)
        )

    return {name for name, guess in guesses if name in plan.readings and not holds(name, guess)}
