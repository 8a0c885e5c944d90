"""Columns as Arrow tables, and those as files. Arrow's own CSV writer quotes all text and escapes none."""

import bz2
import gzip
import lzma
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logitkit.data.table.columns import Column, Text, from_objects, to_arrow, to_labels, to_numpy, to_strings
from logitkit.errors import DataError
from logitkit.output import PathLike, atomic_write

_FORMULA = r"^[\t\r]|^\s*[=＝]|^\s*[+\-@＋－＠]\s*\S"
_SIGNED_NUMBER = r"^ *[+\-][\d.,]*\d[\d., ]*([eE][+\-]?\d+)? *%? *$"
# A spreadsheet in another locale splits at semicolons or tabs, and could find a formula behind one.
_NEEDS_QUOTES = r'[",;\t\r\n]'
# The full-width signs share their first byte.
_ODD_BYTES = np.isin(np.arange(256), list('",;\t\r\n=+-@＝'.encode()))
_PACKERS: dict[str, Callable[..., Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0),
    ".bz2": partial(bz2.BZ2File, mode="wb"),
    ".xz": partial(lzma.LZMAFile, mode="wb", preset=1),
}
_PARQUET, _JSON_LINES = (".parquet", ".pq"), (".jsonl", ".ndjson")
_NOT_WRITTEN = (
    ".json .xlsx .xlsm .xls .ods .feather .arrow .orc .avro .dta .sav .xpt .sas7bdat .arff .libsvm .svm "
    ".rds .pkl .h5 .db .sqlite .html .xml .docx .pdf .zip .zst"
)
_JSON_ROWS = 1 << 14  # that are Python objects at a time


def write_tables(tables: Iterable[Any], path: PathLike | None, bom: bool = False) -> None:
    """Write Arrow tables with the same columns in turn, in the format that the name says, or as CSV."""
    suffixes = [suffix.lower() for suffix in Path(path or "").suffixes]
    packer = _PACKERS[suffixes.pop()] if suffixes and suffixes[-1] in _PACKERS else None
    suffix = suffixes[-1] if suffixes else ""
    if suffix in _NOT_WRITTEN.split() or (packer and suffix in _PARQUET):
        raise DataError(
            f"{str(path)!r} would not be what its name says. End it in .csv, .tsv or .jsonl, each perhaps "
            "with .gz, .bz2 or .xz, or in .parquet."
        )
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(atomic_write(path, binary=True)) if path else sys.stdout.buffer
        if suffix in _PARQUET:
            _write_parquet(iter(tables), file)
            return
        if packer:
            file = stack.enter_context(packer(file))
        chunks = (
            _json_lines(tables) if suffix in _JSON_LINES else _csv(tables, "\t" if suffix == ".tsv" else ",")
        )
        for chunk in chain([b"\xef\xbb\xbf"], chunks) if bom else chunks:
            unwritten = memoryview(chunk)
            while unwritten:  # unbuffered standard output may take only part
                unwritten = unwritten[file.write(unwritten) :]


def write_csv(batches: Iterable[Mapping[str, Column]], path: PathLike | None, bom: bool = False) -> None:
    """`write_tables` for columns by name. `bom` tells Excel that the text is UTF-8."""
    write_tables(map(arrow_table, batches), path, bom)


def arrow_table(columns: Mapping[str, Column]) -> Any:
    """Numbers, dates and text keep their types, and what is missing is null. It never imports pandas."""
    return pa.Table.from_arrays([_to_array(column) for column in columns.values()], list(columns))


def _to_array(column: Column) -> Any:
    if isinstance(column, Text):
        return Text(column.as_typed).filled.cast(pa.large_string())
    if isinstance(column, np.ndarray) and column.dtype.kind in "biufM":
        if column.dtype.kind == "M":
            column = column.astype("M8[ns]" if column.dtype == "M8[ns]" else "M8[us]")
        present = np.packbits(column == column, bitorder="little")
        data = (
            np.packbits(column, bitorder="little") if column.dtype == bool else np.ascontiguousarray(column)
        )
        buffers = [pa.py_buffer(present), pa.py_buffer(data.view(np.uint8))]
        return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), buffers)
    labels = to_labels(from_objects(column.tolist()) if isinstance(column, np.ndarray) else column)
    if not labels.levels or any(isinstance(level, str) for level in labels.levels):
        levels = to_strings(map(str, labels.levels))
    else:
        levels = _to_array(np.array(labels.levels))
    return pa.concat_arrays([pa.nulls(1, levels.type), levels]).take(to_arrow(labels.codes + 1))


def _write_parquet(tables: Iterator[Any], file: IO[bytes]) -> None:
    import pyarrow.parquet as pq

    first = next(tables)
    with pq.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            try:
                writer.write_table(table.cast(first.schema))
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
                raise DataError(
                    f"A kept column changes its type ({error}). Write CSV or JSON lines."
                ) from None


def _json_lines(tables: Iterable[Any]) -> Iterator[bytes]:
    encoder = msgspec.json.Encoder()
    for table in tables:
        columns = [
            _times(column) if pa.types.is_timestamp(column.type) else column for column in table.columns
        ]
        for batch in pa.Table.from_arrays(columns, table.column_names).to_batches(_JSON_ROWS):
            yield encoder.encode_lines(batch.to_pylist())


def _csv(tables: Iterable[Any], separator: str) -> Iterator[Any]:
    for number, table in enumerate(tables):
        if not number:
            yield (separator.join(_escaped(to_strings(table.column_names)).to_pylist()) + "\n").encode()
        between, nothing, newline = to_strings([separator, "", "\n"])
        cells = [_cells(column) for column in table.columns]
        cells[-1] = pc.binary_join_element_wise(cells[-1], newline, nothing, null_handling="replace")
        lines = pc.binary_join_element_wise(*cells, between, null_handling="replace")
        for chunk in filter(len, getattr(lines, "chunks", [lines])):
            _, offsets, text = chunk.buffers()
            start, stop = np.frombuffer(offsets, np.int64)[[chunk.offset, chunk.offset + len(chunk)]].tolist()
            yield text[start:stop]


def _cells(column: Any) -> Any:
    if pa.types.is_timestamp(column.type):
        return _times(column)
    text = column.cast(pa.large_string())
    if pa.types.is_boolean(column.type):
        return pc.ascii_capitalize(text)
    return _escaped(text) if pa.types.is_large_string(column.type) else text


def _times(column: Any) -> Any:
    """As ISO 8601, with no more digits than each needs."""
    ticks = to_numpy(column.chunks, np.int64, np.iinfo(np.int64).min)
    return _to_array(to_labels(ticks.view(f"M8[{column.type.unit}]")))


def _has_odd_bytes(cells: Any) -> bool:
    """A look at the bytes clears most columns far faster than the patterns would."""
    texts = (
        np.frombuffer(chunk.buffers()[2] or b"", np.uint8) for chunk in getattr(cells, "chunks", [cells])
    )
    return any(_ODD_BYTES.take(text).any() for text in texts)


def _escaped(cells: Any) -> Any:
    """An apostrophe before text that a spreadsheet would run, and quotes where CSV needs them."""
    if not _has_odd_bytes(cells):
        return cells
    if pc.any(formulas := pc.match_substring_regex(cells, _FORMULA)).as_py():
        formulas = pc.and_not(formulas, pc.match_substring_regex(cells, _SIGNED_NUMBER))
        cells = pc.if_else(formulas, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
    if pc.any(awkward := pc.match_substring_regex(cells, _NEEDS_QUOTES)).as_py():
        quote, nothing = to_strings(['"', ""])
        quoted = pc.binary_join_element_wise(quote, pc.replace_substring(cells, '"', '""'), quote, nothing)
        cells = pc.if_else(awkward, quoted, cells)
    return cells
