"""The one reader: frames, mappings, records, files, globs and standard input, whole or in batches."""

# pathlib raises on an unknown user or an overlong name, and has no glob for a whole pattern.
# ruff: noqa: PTH110, PTH111, PTH112, PTH118, PTH120, PTH207
from __future__ import annotations

import glob
import io
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.data.messages import listing, quoted
from logitkit.data.options import ReadOptions
from logitkit.data.reading.frames import assemble, from_arrow, from_memory
from logitkit.data.table import Origin, Table
from logitkit.data.table.columns import Decimals, Text
from logitkit.errors import DataError, suggestion

if TYPE_CHECKING:
    from logitkit.data.reading.files import Batch, File

_DEFAULTS = ReadOptions()
_LARGE_BYTES = 1 << 22


def read_table(data: Any, options: ReadOptions = _DEFAULTS) -> Table:
    """All of `data` as one table. A path may be a glob, a list of paths, or "-" for standard input."""
    if isinstance(data, Table):
        return data
    _check(options)
    if not is_files(data):
        if options.sheet is not None or options.encoding is not None:
            raise DataError("sheet and encoding apply to files, and this data is in memory. Leave them out.")
        return from_memory(data, options)
    paths = find_paths(data)
    as_is = not options.na and options.decimal != "," and options.sheet is None and options.encoding is None
    if as_is and len(paths) == 1 and paths[0].stat().st_size > _LARGE_BYTES:
        with suppress(ValueError, OSError):  # reading it as text then says what is wrong, if anything
            return _with_decimals(paths[0], options)
    return _whole(data, options)


def read_batches(data: Any, options: ReadOptions = _DEFAULTS, batch_bytes: int = 1 << 24) -> Iterator[Table]:
    """The rows of `data` in order, in tables with the same columns and about `batch_bytes` of cells each."""
    if not is_files(data):
        yield read_table(data, options)
        return
    _check(options)
    for batch in _batches(data, options, batch_bytes):
        yield _joined([batch], options)


def is_files(data: Any) -> bool:
    """Whether `data` names files, or is an open one."""
    if isinstance(data, list | tuple):
        return bool(data) and all(isinstance(each, str | os.PathLike) for each in data)
    return isinstance(data, str | os.PathLike | io.IOBase)


def find_paths(data: Any) -> list[Path]:
    """The files that a path, a glob or a list of them names, in order. Standard input is not among them."""
    if isinstance(data, list | tuple):
        return [path for each in data for path in find_paths(each)]
    if not isinstance(data, str | os.PathLike) or data == "-":
        return []
    name = os.path.expanduser(data)
    if os.path.isdir(name):
        raise DataError(f"{name} is a folder. Name a file, or several with a pattern such as '{name}/*.csv'.")
    matches = [name] if os.path.exists(name) else sorted(glob.glob(name, recursive=True))
    if paths := [Path(match) for match in matches if not os.path.isdir(match)]:
        return paths
    neighbours = glob.glob(os.path.join(glob.escape(os.path.dirname(name)), "*"))
    raise DataError(
        f"There is no file {quoted(name, 200)}.{suggestion(name, neighbours) or ' Check the path.'}"
    )


def _check(options: ReadOptions) -> None:
    if options.decimal not in (None, ".", ","):
        raise DataError(f"decimal is {options.decimal!r}. Give '.' or ','.")


def _whole(data: Any, options: ReadOptions) -> Table:
    return _joined(list(_batches(data, options, None)), options)


def _with_decimals(path: Path, options: ReadOptions) -> Table:
    """The same table as `_whole` gives, which is read only if the text of a decimal column is wanted."""
    from logitkit.data.reading.decimals import read_decimals

    read, rows = read_decimals(path)
    as_text, lock = cache(partial(_whole, path.absolute(), options)), Lock()

    def fetch(name: str) -> Any:
        with lock:
            return as_text()[name]

    columns = {
        name: Decimals(cells, partial(fetch, name)) if isinstance(cells, np.ndarray) else Text(cells)
        for name, cells in read.items()
    }
    return Table(columns, Origin(rows, [(0, str(path))]), options.decimal)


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


def _batches(data: Any, options: ReadOptions, batch_bytes: int | None) -> Iterator[tuple[str, Batch]]:
    from logitkit.data.reading.files import read_file

    first, names = "", []
    for file in _files(data):
        for batch in read_file(file, options, batch_bytes):
            if not len(batch.rows):
                continue
            if not first:
                first, names = file.name, batch.cells.column_names
            if odd := set(names) ^ set(batch.cells.column_names):
                raise DataError(
                    f"{first} and {file.name} differ in the columns {listing(sorted(map(quoted, odd)))}. "
                    "Give every file the same columns."
                )
            yield file.name, replace(batch, cells=batch.cells.select(names))
    if not first:
        raise DataError(f"{file.name} has a header but no rows. Check that it was exported whole.")


def _joined(batches: list[tuple[str, Batch]], options: ReadOptions) -> Table:
    import pyarrow as pa

    files, numbers, start = [], [], 0
    for name, batch in batches:
        files.append((start, name))
        numbers.append(batch.rows if len(batches) == 1 else np.asarray(batch.rows) + start)
        start += int(batch.rows[-1]) + 1
    try:
        cells = pa.concat_tables([batch.cells for _, batch in batches], promote_options="permissive")
    except pa.ArrowException as error:
        raise DataError(f"The files' column types differ ({error}). Save them all in one way.") from None
    decimal = options.decimal or next((batch.decimal for _, batch in batches if batch.decimal), None)
    origin = Origin(numbers[0] if len(numbers) == 1 else np.concatenate(numbers), files)
    columns = [from_arrow(column) for column in cells.columns]
    return assemble(cells.column_names, columns, origin, replace(options, decimal=decimal))
