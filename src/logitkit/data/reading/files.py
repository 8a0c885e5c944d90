"""One file as batches of Arrow rows, whatever its format: its first bytes say which, not its name."""

from __future__ import annotations

import codecs
import csv
import io
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from logitkit.data.messages import count, option, quoted, values
from logitkit.data.options import ReadOptions
from logitkit.data.reading.layout import Layout, find_layout, records
from logitkit.data.table import column_names
from logitkit.data.table.cells import tidy
from logitkit.data.table.columns import to_arrow, to_numpy
from logitkit.errors import DataError, suggestion

_HEAD_BYTES = 1 << 18
_BLOCK_BYTES = 1 << 21  # that Arrow parses at a time; a row must fit in one


@dataclass(frozen=True)
class File:
    """A file on disk, or the bytes of one that can be read only once."""

    name: str
    content: Path | pa.Buffer

    @classmethod
    def spooled(cls, name: str, stream: IO[Any]) -> File:
        """Copy a pipe to a temporary file, which has no name and so cannot be left behind."""
        if isinstance(stream, io.TextIOBase):
            if not hasattr(stream, "buffer"):
                return cls(name, pa.py_buffer(stream.read().encode()))
            stream = stream.buffer
        with tempfile.TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            copy.flush()
            content = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ) if copy.tell() else b""
        return cls(name, pa.py_buffer(content))

    def raw(self) -> Any:
        if isinstance(self.content, Path):
            return pa.OSFile(os.fsencode(self.content))
        return pa.BufferReader(self.content)

    def start(self) -> bytes:
        with self.raw() as stream:
            return stream.read(4)

    def is_gzip(self) -> bool:
        return self.start()[:2] == b"\x1f\x8b"

    def open(self) -> Any:
        return pa.input_stream(self.raw(), compression="gzip" if self.is_gzip() else None)


@dataclass(frozen=True)
class Batch:
    cells: Any  # an Arrow table
    rows: range | np.ndarray  # their numbers in the file, from 0
    decimal: str | None = None


def read_file(file: File, options: ReadOptions, batch_bytes: int | None) -> Iterator[Batch]:
    """The file's rows in batches of about so many bytes of cells, or in one."""
    with _explained(file, options):
        start = file.start()
        is_workbook = start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
        if options.sheet is not None and not is_workbook:
            raise DataError(f"{file.name} is not a workbook, so it has no sheets. Leave out sheet (--sheet).")
        if start == b"PAR1":
            yield from _parquet(file, batch_bytes)
        elif is_workbook:
            yield from _delimited(_worksheet(file, options.sheet), batch_bytes)
        else:
            yield from _delimited(_as_utf8(file, options.encoding) if options.encoding else file, batch_bytes)


@contextmanager
def _explained(file: File, options: ReadOptions) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, pa.ArrowException, OSError) as error:
        if isinstance(error, MemoryError):
            raise
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise DataError(
                f"{file.name} is not {options.encoding or 'UTF-8'} text, Parquet or a workbook. Name its "
                f"encoding, such as {option('encoding', 'cp1252')}, shift_jis, gbk, cp949 or utf-16."
            ) from None
        raise DataError(f"{file.name} cannot be read: {error}. Check that the file is whole.") from None


def _parquet(file: File, batch_bytes: int | None) -> Iterator[Batch]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(file.raw(), pre_buffer=False, buffer_size=1 << 16 if batch_bytes else 0) as parquet:
        batch_rows = (batch_bytes or 0) // (8 * parquet.metadata.num_columns or 1) + 1
        tables = map(pa.table, parquet.iter_batches(batch_rows)) if batch_bytes else [parquet.read()]
        done = 0
        for cells in tables:
            # pandas stores a filtered frame's nameless index as a column.
            cells = cells.select([i for i, n in enumerate(cells.column_names) if "__index_level_" not in n])
            cells = cells.rename_columns(column_names(cells.column_names))
            yield Batch(cells, range(done, done + len(cells)))
            done += len(cells)


def _worksheet(file: File, wanted: str | int | None) -> File:
    """A worksheet written out as text, so that it takes the same road as any other table."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.raw() as stream:
            book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        names = book.sheet_names if wanted is None else [_sheet_name(file, wanted, book.sheet_names)]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError as error:
        raise DataError(f"{file.name} is not a readable workbook: {error}. Save it as xlsx or CSV.") from None
    tables = [sheet.name for sheet in sheets if sheet.height > 1 and sheet.width > 1]  # the rest are notes
    if len(tables) > 1:
        raise DataError(
            f"{file.name} has tables on the sheets {values(tables)}. "
            f"Choose one, as in {option('sheet', tables[0])}."
        )
    sheet = max(sheets, key=lambda each: (each.name in tables, each.height))
    text = io.StringIO()
    csv.writer(text, delimiter="\t").writerows(
        map(tidy, row) for row in sheet.to_python(skip_empty_area=False)
    )
    return File(file.name, pa.py_buffer(text.getvalue().encode()))


def _sheet_name(file: File, wanted: str | int, names: list[str]) -> str:
    if isinstance(wanted, int) and 0 <= wanted < len(names):
        return names[wanted]
    if wanted not in names:
        hint = suggestion(wanted, names) or f" Its sheets are {values(names)}."
        raise DataError(f"{file.name} has no sheet {wanted!r}.{hint}")
    return str(wanted)


def _as_utf8(file: File, encoding: str) -> File:
    """A recoded copy. Arrow would recode in its own threads, and those deadlock if reading stops early."""
    try:
        "".encode(encoding)
    except LookupError:
        raise DataError(f"There is no encoding {encoding!r}. Try cp1252, shift_jis or utf-16.") from None
    with pa.transcoding_input_stream(file.open(), encoding, "utf-8") as stream:
        return File.spooled(file.name, stream)


def csv_settings(layout: Layout, block_bytes: int) -> tuple[Any, Any, Any]:
    """Arrow's options to read, parse and convert. Every cell is text: the column rules say what it means."""
    from pyarrow import csv as arrow_csv

    names, blank = layout.names, f' \t"{layout.separator}'
    return (
        arrow_csv.ReadOptions(column_names=names, skip_rows=layout.lines_before_data, block_size=block_bytes),
        arrow_csv.ParseOptions(
            delimiter=layout.separator,
            newlines_in_values=True,
            ignore_empty_lines=False,  # so that rows keep their numbers
            invalid_row_handler=lambda row: "error" if row.text.strip(blank) else "skip",
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), strings_can_be_null=True, null_values=[""]
        ),
    )


def _delimited(file: File, batch_bytes: int | None) -> Iterator[Batch]:
    from pyarrow import csv as arrow_csv

    layout, block_bytes = read_layout(file)
    settings = csv_settings(layout, block_bytes)
    done = layout.lines_before_data
    try:
        if batch_bytes is None:
            tables = iter([arrow_csv.read_csv(file.open(), *settings)])
        else:
            tables = _gathered(arrow_csv.open_csv(file.open(), *settings), batch_bytes)
        for cells in tables:
            yield _tidied(Batch(cells, range(done, done + len(cells)), layout.decimal), layout, file)
            done += len(cells)
    except pa.ArrowInvalid as error:
        if "Empty CSV file" in str(error) or "Could not skip" in str(error):
            return
        if "invalid UTF8" not in str(error):
            _refuse_ragged_row(file, layout)
        raise


def read_layout(file: File) -> tuple[Layout, int]:
    """The layout, and a block size that holds many rows however wide they are."""
    decoder, head, size = codecs.getincrementaldecoder("utf-8-sig")(), "", _HEAD_BYTES
    with file.open() as stream:
        while chunk := stream.read(size):
            head += decoder.decode(chunk)
            if head.count("\n") + head.count("\r") > 20 and len(chunk) == size:
                head = head[: max(head.rfind("\n"), head.rfind("\r"))]
                break
            size *= 2
    if head[:200].count("\0") > len(head[:200]) // 4:
        raise UnicodeError  # UTF-16 without its mark is valid UTF-8, but no text
    if (layout := find_layout(head)) is None:
        raise DataError(f"{file.name} is empty. Check that it was exported whole.")
    return layout, min(max(_BLOCK_BYTES, size, 2048 * len(layout.header)), 1 << 28)


def _gathered(blocks: Any, batch_bytes: int) -> Iterator[Any]:
    held, size = [], 0
    for block in blocks:
        held.append(block)
        size += block.get_total_buffer_size()
        if size >= batch_bytes:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


def _tidied(batch: Batch, layout: Layout, file: File) -> Batch:
    """Without empty rows, and without the quotes that Arrow keeps when a space comes before them."""
    import pyarrow.compute as pc

    cells = batch.cells
    last = cells.columns[-1][-1].as_py() if len(cells) else None
    if last and last[-1] in "\r\n" and (layout.separator in last or cells.num_columns == 1):
        raise DataError(
            f"A quote in row {batch.rows[-1] + 1} of {file.name} is never closed. Close or remove it."
        )
    if layout.padded_quotes:
        columns = [pc.replace_substring_regex(column, r'^ +"(.*)" *$', r"\1") for column in cells.columns]
        cells = pa.Table.from_arrays(columns, schema=cells.schema)
    empty = empty_rows(cells, np.arange(len(cells)))
    if cells.num_columns == 1:  # there an empty line is a missing value, unless nothing follows it
        empty = empty[empty == np.arange(len(cells) - len(empty), len(cells))]
    if not len(empty):
        return Batch(cells, batch.rows, batch.decimal)
    if empty[0] == len(cells) - len(empty):
        return Batch(cells[: empty[0]], batch.rows[: empty[0]], batch.decimal)
    kept = np.delete(np.arange(len(cells)), empty)
    return Batch(cells.take(to_arrow(kept)), kept + batch.rows[0], batch.decimal)


def empty_rows(cells: Any, rows: np.ndarray) -> np.ndarray:
    """Those of the `rows` that have no filled cell."""
    import pyarrow.compute as pc

    for column in sorted(cells.columns, key=lambda column: column.null_count):
        if len(rows):
            candidates = column if len(rows) == len(cells) else column.take(to_arrow(rows))
            rows = rows[to_numpy(pc.ascii_is_space(candidates).chunks, bool, True)]
    return rows


def _refuse_ragged_row(file: File, layout: Layout) -> None:
    """Arrow's threads do not know which row they failed on, so look for it."""
    with io.TextIOWrapper(file.open(), "utf-8", newline="") as lines:
        previous = 0
        for line, row in records(lines, layout.separator):
            if line > layout.lines_before_data and len(row) != len(layout.header) and "".join(row).strip():
                raise DataError(
                    f"Row {previous + 1} of {file.name} has {count(len(row), 'field')} where the header has "
                    f"{len(layout.header)}: {quoted(layout.separator.join(row))}. Give each row "
                    "one field for each column, and put quotes around text that holds the separator."
                )
            previous = line
