"""Columns as CSV that a spreadsheet can open safely. Arrow's writer quotes all text and escapes none."""

import gzip
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.data.reading.frames import to_column
from logitkit.data.table.columns import Column, Text, to_arrow, to_labels, to_strings
from logitkit.errors import DataError
from logitkit.output import atomic_write

_FORMULA = r"^[\t\r]|^\s*[=＝]|^\s*[+\-@＋－＠]\s*\S"
_SIGNED_NUMBER = r"^ *[+\-][\d.,]*\d[\d., ]*([eE][+\-]?\d+)? *%? *$"
# A spreadsheet in another locale splits at semicolons or tabs, and could find a formula behind one.
_NEEDS_QUOTES = r'[",;\t\r\n]'
_OTHER_FORMATS = (".parquet", ".xlsx", ".xls", ".json", ".feather")


def write_csv(batches: Iterable[Mapping[str, Column]], path: str | None) -> None:
    """Write tables with the same columns as one file, or to standard output."""
    suffixes = [suffix.lower() for suffix in Path(path or "").suffixes[-2:]]
    if suffixes and suffixes[-1] in _OTHER_FORMATS:
        raise DataError(f"This output is CSV, and {path!r} would not be what its name says. End it in .csv.")
    with ExitStack() as stack:
        file: IO[bytes] | gzip.GzipFile
        file = stack.enter_context(atomic_write(path, binary=True)) if path else sys.stdout.buffer
        if suffixes[-1:] == [".gz"]:
            file = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0))
        for chunk in _chunks(batches, "\t" if ".tsv" in suffixes else ","):
            unwritten = memoryview(chunk)
            while unwritten:  # unbuffered standard output may take only part
                unwritten = unwritten[file.write(unwritten) :]


def _chunks(batches: Iterable[Mapping[str, Column]], separator: str) -> Iterator[Any]:
    for number, columns in enumerate(batches):
        if not number:
            yield (separator.join(_escaped(to_strings(columns)).to_pylist()) + "\n").encode()
        comma, nothing, newline = to_strings([separator, "", "\n"])
        cells = [_cells(column) for column in columns.values()]
        cells[-1] = pc.binary_join_element_wise(cells[-1], newline, nothing, null_handling="replace")
        lines = pc.binary_join_element_wise(*cells, comma, null_handling="replace")
        for chunk in filter(len, getattr(lines, "chunks", [lines])):
            _, offsets, text = chunk.buffers()
            yield text[
                slice(*np.frombuffer(offsets, np.int64)[[chunk.offset, chunk.offset + len(chunk)]].tolist())
            ]


def _cells(column: Column) -> Any:
    if isinstance(column, Text):
        return _escaped(column.cells.cast(pa.large_string()))
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        present = pa.py_buffer(np.packbits(column == column, bitorder="little"))
        buffers = [present, pa.py_buffer(np.ascontiguousarray(column))]
        return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), buffers).cast(
            pa.large_string()
        )
    labels = to_labels(to_column(column) if isinstance(column, np.ndarray) else column)
    return _escaped(to_strings(["", *map(str, labels.levels)])).take(to_arrow(labels.codes + 1))


def _escaped(cells: Any) -> Any:
    """An apostrophe before text that a spreadsheet would run, and quotes where CSV needs them."""
    if pc.any(formulas := pc.match_substring_regex(cells, _FORMULA)).as_py():
        formulas = pc.and_not(formulas, pc.match_substring_regex(cells, _SIGNED_NUMBER))
        cells = pc.if_else(formulas, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
    if pc.any(awkward := pc.match_substring_regex(cells, _NEEDS_QUOTES)).as_py():
        quote, nothing = to_strings(['"', ""])
        quoted = pc.binary_join_element_wise(quote, pc.replace_substring(cells, '"', '""'), quote, nothing)
        cells = pc.if_else(awkward, quoted, cells)
    return cells
