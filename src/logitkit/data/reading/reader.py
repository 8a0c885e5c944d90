"""The one reader: frames, mappings, records, files, globs and standard input, whole or in batches."""

# pathlib raises on an unknown user or an overlong name, and has no glob for a whole pattern.
# ruff: noqa: PTH110, PTH111, PTH112, PTH118, PTH120, PTH207
from __future__ import annotations

import glob
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import chain, takewhile
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np

from logitkit.data.messages import listing, quoted
from logitkit.data.options import ReadOptions
from logitkit.data.reading.arrow import arrow_columns
from logitkit.data.reading.frames import assemble, from_memory, to_column
from logitkit.data.table import Dialect, Origin, Table
from logitkit.data.table.columns import Column, Decimals, Text, to_arrow, to_strings
from logitkit.data.table.markers import Markers, without_markers
from logitkit.data.table.sparse import OUTCOME, SparseTable
from logitkit.errors import DataError, suggestion

if TYPE_CHECKING:
    from logitkit.data.reading.files import Batch, File

_DEFAULTS = ReadOptions()
_LARGE_BYTES = 1 << 22
_PARTITION = re.compile(r"([^=]+)=(.*)")


def read_table(data: Any, options: ReadOptions = _DEFAULTS) -> Table:
    """All of `data` as one table. A path may be a glob, a folder, a list, or "-" for standard input."""
    if isinstance(data, Table):
        return data
    _check(options)
    if not is_files(data):
        if options.sheet is not None or options.encoding is not None or options.header != "auto":
            raise DataError("sheet, encoding and header are for files, not data in memory. Leave them out.")
        if isinstance(data, tuple) and len(data) == 2 and getattr(data[0], "ndim", 0) == 2:
            return _with_outcomes(*data, options)
        return _sparse(data, None, options) if hasattr(data, "tocsr") else from_memory(data, options)
    paths = find_paths(data)
    as_is = not options.na and options.decimal != "," and options.sheet is None and options.encoding is None
    if as_is and len(paths) == 1 and paths[0].stat().st_size > _LARGE_BYTES and not _partitions(paths[0]):
        with suppress(ValueError, OSError):  # reading it as text then says what is wrong, if anything
            return _with_decimals(paths[0], options)
    return _whole(data, options)


def read_batches(data: Any, options: ReadOptions = _DEFAULTS, batch_bytes: int = 1 << 24) -> Iterator[Table]:
    """The rows of `data` in order, in tables with the same columns and about `batch_bytes` of cells each.

    There is at least one, which is empty only if it is the only one.
    """
    if is_files(data):
        _check(options)
        yield from _tables(data, options, batch_bytes)
    else:
        yield read_table(data, options)


def is_files(data: Any) -> bool:
    """Whether `data` names files, or is an open one."""
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(each, str | os.PathLike) for each in data)
    return isinstance(data, str | os.PathLike | io.IOBase)


def find_paths(data: Any) -> list[Path]:
    """The files that a path, a glob, a folder or a list of them names, in order, without standard input."""
    if isinstance(data, list | tuple):
        return [path for each in data for path in find_paths(each)]
    if not isinstance(data, str | os.PathLike) or data == "-":
        return []
    name = os.path.expanduser(data)
    matches = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
    paths = [Path(match) for match in matches if not os.path.isdir(match)]
    if matches != [name]:  # Spark and Dask leave _SUCCESS and _metadata among the parts
        paths = [path for path in paths if path.suffix or not path.name.startswith("_")]
    if paths := paths or [path for folder in matches for path in _parts_in(Path(folder))]:
        return paths
    if matches:
        raise DataError(f"{name} holds no data files. Name a file, or a folder that has some.")
    neighbours = glob.glob(os.path.join(glob.escape(os.path.dirname(name)), "*"))
    raise DataError(
        f"There is no file {quoted(name, 200)}.{suggestion(name, neighbours) or ' Check the path.'}"
    )


def _with_outcomes(X: Any, y: Any, options: ReadOptions) -> Table:
    """The table of a pair (X, y), in which y is the column `label`."""
    if hasattr(X, "tocsr"):
        return _sparse(X, to_column(y), options)
    table, outcomes = from_memory(X, options), to_column(y)
    if not isinstance(X, np.ndarray) or len(outcomes) != len(table):
        raise DataError(
            "A pair (X, y) is a matrix and an outcome for each row. To a frame, add y as a column."
        )
    table = without_markers(table.with_columns({OUTCOME: outcomes}), options.na)
    return replace(table, dialect=replace(table.dialect, outcome=OUTCOME))


def _sparse(matrix: Any, outcomes: Column | None, options: ReadOptions) -> SparseTable:
    if not options.na:
        return SparseTable.of(matrix, outcomes)
    markers = Markers(options.na)
    if 0 in markers or np.isin(matrix.tocsr().data, markers.numbers).any():
        raise DataError(
            "Sparse rows cannot have missing values, and these have one that is listed in na. Fill it in, "
            "or pass a dense matrix."
        )
    return SparseTable.of(matrix, None if outcomes is None else markers.removed_from(outcomes))


def _parts_in(folder: Path) -> list[Path]:
    if (folder / "_delta_log").is_dir():
        raise DataError(f"{folder} is a Delta table, whose files include deleted rows. Export it as Parquet.")
    paths = sorted(path for path in folder.rglob("*") if path.is_file() and path.stat().st_size)
    return [path for path in paths if not any(part[0] in "._" for part in path.relative_to(folder).parts)]


def _partitions(path: Path) -> dict[str, str]:
    """The columns that Hive's folders, such as year=2024/region=north, give to the files in them."""
    folders = takewhile(bool, map(_PARTITION.fullmatch, reversed(path.parent.parts)))
    pairs = [map(unquote, match.groups()) for match in folders if match]
    return {name: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in reversed(pairs)}


def _check(options: ReadOptions) -> None:
    if options.decimal not in (None, ".", ","):
        raise DataError(f"decimal is {options.decimal!r}. Give '.' or ','.")
    if not isinstance(options.header, bool | str) or options.header not in (True, False, "auto"):
        raise DataError(f"header is {options.header!r}. Give True, False or 'auto'.")


def _whole(data: Any, options: ReadOptions) -> Table:
    return next(_tables(data, options, None))


def _tables(data: Any, options: ReadOptions, batch_bytes: int | None) -> Iterator[Table]:
    from logitkit.data.reading.formats import explained

    files = _files(data)
    with explained(first := next(files), options):
        is_sparse = first.format == "libsvm"
    if is_sparse:
        from logitkit.data.reading.libsvm import read_libsvm

        yield read_libsvm([first, *files], options)
        return
    batches = _batches(chain([first], files), options, batch_bytes)
    for group in [list(batches)] if batch_bytes is None else ([batch] for batch in batches):
        yield without_markers(_joined(group, options), options.na)


def _with_decimals(path: Path, options: ReadOptions) -> Table:
    """The same table as `_whole` gives, which is read only if the text of a decimal column is wanted."""
    from logitkit.data.reading.decimals import read_decimals

    read, rows, dialect = read_decimals(path, options.header)
    as_text, lock = cache(partial(_whole, path.absolute(), options)), Lock()

    def fetch(name: str) -> Any:
        with lock:
            return as_text()[name]

    columns = {
        name: Decimals(cells, partial(fetch, name)) if isinstance(cells, np.ndarray) else Text(cells, True)
        for name, cells in read.items()
    }
    return Table(columns, Origin(rows, [(0, str(path))]), replace(dialect, decimal=options.decimal))


def _files(data: Any) -> Iterator[File]:
    from logitkit.data.reading.files import File

    if isinstance(data, io.IOBase):
        yield File.spooled(str(getattr(data, "name", "the data")), data)  # type: ignore[arg-type]
    elif data == "-":
        yield File.spooled("standard input", sys.stdin)
    for path in find_paths(data):
        if path.is_file():
            yield File(str(path), path)
        else:
            with path.open("rb") as pipe:
                yield File.spooled(str(path), pipe)


def _batches(
    files: Iterator[File], options: ReadOptions, batch_bytes: int | None
) -> Iterator[tuple[str, Batch]]:
    """Those that have rows, or else one that has none."""
    from logitkit.data.reading.formats import read_file

    first, names = "", []
    for file in files:
        for batch in read_file(file, options, batch_bytes):
            batch = _with_partitions(batch, _partitions(Path(file.name)))
            if not len(batch.rows):
                continue
            own = batch.cells.column_names
            if not first:
                first, names = file.name, own
            if odd := set(names) ^ set(own):
                raise DataError(
                    f"{first} and {file.name} differ in the columns {listing(sorted(map(quoted, odd)))}. "
                    "Give every file the same columns."
                )
            yield file.name, batch if own == names else replace(batch, cells=batch.cells.select(names))
    if not first:
        yield file.name, batch


def _with_partitions(batch: Batch, partitions: dict[str, str]) -> Batch:
    if not partitions:
        return batch
    cells = batch.cells
    added = frozenset(partitions.keys() - cells.column_names)
    for name in filter(added.__contains__, partitions):
        repeated = to_strings([partitions[name]]).take(to_arrow(np.zeros(len(cells), np.int64)))
        cells = cells.append_column(name, repeated)
    return replace(batch, cells=cells, dialect=replace(batch.dialect, partitions=added))


def _joined(batches: list[tuple[str, Batch]], options: ReadOptions) -> Table:
    import pyarrow as pa

    files, numbers, start = [], [], 0
    for name, batch in batches:
        files.append((start, name))
        numbers.append(batch.rows if len(batches) == 1 else np.asarray(batch.rows) + start)
        start += int(batch.rows[-1]) + 1 if len(batch.rows) else 0
    try:
        cells = pa.concat_tables([batch.cells for _, batch in batches], promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(f"The files' column types differ ({error}). Save them all in one way.") from None
    dialect = reduce(Dialect.merged, (batch.dialect for _, batch in batches), Dialect(options.decimal))
    origin = Origin(numbers[0] if len(numbers) == 1 else np.concatenate(numbers), files)
    columns, dialect = arrow_columns(cells, dialect)
    return assemble(cells.column_names, columns, origin, dialect)
