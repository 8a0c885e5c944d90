"""One reading of large files or a Dask frame, batch by batch, through the reader that small data takes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from logitkit.data.options import ReadOptions
from logitkit.data.reading import find_paths, read_batches, read_table
from logitkit.data.table import Origin, Table
from logitkit.errors import DataError
from logitkit.streams import ClusterFiles, is_dask
from logitkit.streams.batches import Batches, Combine, Digest, Result
from logitkit.streams.spill import spill_tables

_BATCH_BYTES = 2**23


def store(
    data: Any, options: ReadOptions, digest: Digest[Result], combine: Combine[Result]
) -> tuple[Batches, Result]:
    """Read `data` as tables, keep what `digest` makes of each, and combine its notes."""
    if not is_dask(data) and not isinstance(data, ClusterFiles):
        with unchanged(data):
            return spill_tables(read_batches(data, options, _BATCH_BYTES), digest, combine)
    from logitkit.streams.cluster import store_pieces

    if isinstance(data, ClusterFiles):
        return store_pieces(
            data.paths, lambda path, _: read_batches(path, options, _BATCH_BYTES), digest, combine
        )
    if not hasattr(data, "columns"):
        raise DataError(
            "This Dask collection has no column names. Name them with dask.dataframe.from_dask_array, "
            "or give arrays to LogisticRegression."
        )
    return store_pieces(data.to_delayed(), partial(_partition, options), digest, combine)


class Unstored(Batches):
    """Tables that are read again for each pass, for work that needs only one."""

    def __init__(self, data: Any, options: ReadOptions) -> None:
        self._store = partial(store, data, options)

    def reduce(self, function: Callable[[Table], Result], combine: Combine[Result]) -> Result:
        return self._store(lambda table, _: (None, function(table)), combine)[1]


def _partition(options: ReadOptions, frame: Any, position: int) -> list[Table]:
    origin = Origin(range(len(frame)), [(0, f"partition {position}")])
    return [replace(read_table(frame, options), origin=origin)]


@contextmanager
def unchanged(data: Any) -> Iterator[None]:
    """Refuse the result of the enclosed work if one of the files that `data` names changed meanwhile."""
    paths = data.paths if isinstance(data, ClusterFiles) else find_paths(data)
    stamps = {path: _stamp(path) for path in paths if path.is_file()}

    def check() -> None:
        for path in (path for path, stamp in stamps.items() if _stamp(path) != stamp):
            raise DataError(f"{path} changed while it was in use. Wait until it is complete, or use a copy.")

    try:
        yield
    except DataError:
        check()  # a half-written file looks damaged, which is not the news
        raise
    check()


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
