"""Data that is not in this process's memory: large files, and collections on a Dask cluster.

Nothing here fits anything. Each kind of data becomes an engine `Source`, and the usual solvers sum over it.
This module holds only the questions that every fit asks, so that a small one imports nothing more.
"""

import re
from dataclasses import dataclass
from lzma import LZMAError
from pathlib import Path
from typing import Any

from logitkit.data.reading import find_paths
from logitkit.engine.memory import fits_in_memory
from logitkit.errors import DataError

_SIZE = re.compile(r"\s*(\d+\.?\d*(?:e\+?\d+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)
# Reading a file whole and fitting it takes up to this many times the size of its cells.
_WORKING_ROOM = 4
_PACKING_RATIO = 4


@dataclass(frozen=True)
class ClusterFiles:
    """Files that the workers of the current Dask client are to read."""

    paths: list[Path]


def is_dask(data: object) -> bool:
    return hasattr(type(data), "to_delayed")


def is_large(data: Any, memory_limit: int | str | None = None) -> bool:
    """Whether `data` is to be visited in batches: it is on a cluster, or in files above the limit."""
    limit = None if memory_limit is None else size_in_bytes(memory_limit)
    if is_dask(data) or isinstance(data, ClusterFiles):
        return True
    size = sum(_size_of_cells(path) for path in find_paths(data) if path.is_file())
    return not fits_in_memory(_WORKING_ROOM * size) if limit is None else size > limit


def size_in_bytes(size: object) -> float:
    """A number of bytes, from a number or from text such as "500MB" or "2 GiB"."""
    if not (match := _SIZE.fullmatch(str(size))):
        raise DataError(f"memory_limit must be a number of bytes or a size such as '2GB', not {size!r}.")
    number, prefix, binary = match.groups()
    return float(number) * (1024 if binary else 1000) ** ("kmgt".index(prefix.lower()) + 1 if prefix else 0)


def _size_of_cells(path: Path) -> int:
    """About how many bytes the file takes once it is read. One that cannot be is left to the reader."""
    size = path.stat().st_size
    if not size:
        return 0
    from logitkit.data.reading.files import File

    file = File(str(path), path)
    try:
        if file.format == "libsvm":  # its sparse rows are read whole
            return 0
        if file.format == "parquet" and not file.compression:
            from pyarrow.parquet import read_metadata

            metadata = read_metadata(file.raw())
            return max(size, 8 * metadata.num_rows * metadata.num_columns)
    except (OSError, ValueError, EOFError, LZMAError):
        return size
    return size * _PACKING_RATIO if file.compression or file.format == "feather" else size
