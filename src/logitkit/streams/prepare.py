"""Named columns beyond memory: read once, then prepared by the rules for a table in memory."""

from collections.abc import Callable, Collection
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.learning.plan import Profiles, make_plan, merge_profiles, profile_columns
from logitkit.data.learning.request import Request
from logitkit.data.messages import listing, quoted
from logitkit.data.options import ColumnOptions, ReadOptions
from logitkit.data.prepare import Prepared, prepare_batches
from logitkit.data.table import Table
from logitkit.engine.sources import Source
from logitkit.errors import DataError
from logitkit.families.mixed import NOT_STREAMED
from logitkit.streams.batches import Batches
from logitkit.streams.compact import Guesses, compact, misread
from logitkit.streams.reading import store
from logitkit.streams.source import BatchSource

# From the request, a batch and its number, a mask of the rows to fit on.
Keep = Callable[[Request, Table, int], np.ndarray]


class Stream(NamedTuple):
    prepared: Prepared
    source: Source
    tables: Batches  # the rows to fit on, incomplete ones included
    held_out: Batches | None


class _Seen(NamedTuple):
    """What reading tells about the columns."""

    request: Request
    profiles: Profiles
    n_rows: int
    guesses: Guesses

    def merged(self, other: "_Seen") -> "_Seen":
        if odd := self.profiles.keys() ^ other.profiles.keys():
            names = listing(sorted(map(quoted, odd)))
            raise DataError(
                f"Only some files or partitions have the columns {names}. Give all the same ones."
            )
        profiles = merge_profiles(self.profiles, other.profiles)
        return _Seen(self.request, profiles, self.n_rows + other.n_rows, self.guesses | other.guesses)


def prepare_stream(
    formula: str,
    data: Any,
    reading: ReadOptions,
    columns: ColumnOptions,
    penalized: bool = False,
    keep: Keep | None = None,
) -> Stream:
    """What `prepare` does for a table, for files or a Dask frame. `keep` holds rows out."""
    digest = partial(_digest, formula, columns, keep)
    pairs, seen = store(data, reading, partial(digest, ()), _Seen.merged)
    if not seen.n_rows:
        raise DataError("The data has no rows. Check how it was read or filtered.")
    plan = make_plan(seen.request, seen.profiles)
    if late := misread(plan, seen.guesses):
        del pairs
        pairs, _ = store(data, reading, partial(digest, late), _Seen.merged)

    tables = pairs.map(itemgetter(0))
    prepared = prepare_batches(plan, tables.reduce, penalized)
    blocks = tables.stored(prepared.to_block)
    source = BatchSource(blocks, prepared.n_rows, len(prepared.classes), with_moments=penalized)
    return Stream(prepared, source, tables, None if keep is None else pairs.map(itemgetter(1)))


def _digest(
    formula: str,
    options: ColumnOptions,
    keep: Keep | None,
    as_text: Collection[str],
    table: Table,
    number: int,
) -> tuple[tuple[Table, Table | None], _Seen]:
    """The needed columns of a batch's training rows and held-out rows."""
    request = Request.of(formula, table, options)
    if request.specials.random:  # now, and not after a pass over all the rows
        raise DataError(NOT_STREAMED)
    training, held_out = table, None
    if keep is not None:
        kept = keep(request, table, number)
        training, held_out = table.take(kept), table.take(~kept)
    profiles = profile_columns(request, training)
    stored, guesses = compact(request, training, profiles, as_text)
    if held_out is not None:
        held_out, more = compact(request, held_out, profile_columns(request, held_out), as_text)
        guesses |= more
    return (stored, held_out), _Seen(request, profiles, len(training), guesses)
