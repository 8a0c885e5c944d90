"""A file of delimited text as batches of Arrow rows, in which every cell is text."""

from __future__ import annotations

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from logitkit.data.messages import count, quoted
from logitkit.data.reading.files import Batch, File
from logitkit.data.reading.layout import SPACES, Header, Layout, find_layout, records
from logitkit.data.table.columns import to_arrow, to_numpy
from logitkit.errors import DataError

_HEAD_BYTES = 1 << 18
_BLOCK_BYTES = 1 << 21  # that Arrow parses at a time; a row must fit in one
_FIELD = re.compile(rb'(?:"[^"]*")+|\S+')


def csv_settings(layout: Layout, block_bytes: int, line_ends_in_cells: bool = True) -> tuple[Any, Any, Any]:
    """Arrow's options to read, parse and convert. Every cell is text: the column rules say what it means."""
    from pyarrow import csv as arrow_csv

    names = layout.names
    return (
        arrow_csv.ReadOptions(column_names=names, skip_rows=layout.lines_before_data, block_size=block_bytes),
        _parsing(layout.separator, line_ends_in_cells),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
            null_values=["NA"],  # see `Text.null_is_na`
        ),
    )


@cache
def _parsing(separator: str, line_ends_in_cells: bool) -> Any:
    """These are kept for good: one of Arrow's threads would otherwise free the handler, and abort at exit."""
    from pyarrow import csv as arrow_csv

    return arrow_csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=line_ends_in_cells,
        ignore_empty_lines=False,  # so that rows keep their numbers
        invalid_row_handler=lambda row: "error" if row.text.strip(f' \t"{separator}') else "skip",
    )


def read_delimited(file: File, header: Header, batch_bytes: int | None) -> Iterator[Batch]:
    from pyarrow import csv as arrow_csv

    if file.compression == "xz":  # Python unpacks it, and must not be called from Arrow's threads
        file = file.unpacked()
    layout, block_bytes = read_layout(file, header)
    if layout.separator == SPACES:  # Arrow splits only at single characters
        with io.BufferedReader(file.open()) as lines:
            file = File.of_parts(file.name, (b"\t".join(_FIELD.findall(line)) + b"\n" for line in lines))
        layout = replace(layout, separator="\t")
    settings = csv_settings(layout, block_bytes)
    done = layout.lines_before_data
    try:
        if batch_bytes is None:
            tables = iter([arrow_csv.read_csv(file.open(), *settings)])
        else:
            blocks = arrow_csv.open_csv(file.open(), *settings)
            tables = gathered(blocks, blocks.schema, batch_bytes)
        for cells in tables:
            yield _tidied(Batch(cells, range(done, done + len(cells)), layout.dialect), layout, file)
            done += len(cells)
    except pa.ArrowInvalid as error:
        if "Empty CSV file" in str(error) or "Could not skip" in str(error):
            schema = pa.schema(dict.fromkeys(layout.names, pa.string()))
            yield Batch(pa.Table.from_batches([], schema), range(0), layout.dialect)
            return
        if "invalid UTF8" not in str(error):
            _refuse_ragged_row(file, layout)
        raise


def read_layout(file: File, header: Header) -> tuple[Layout, int]:
    """The layout, and a block size that holds many rows however wide they are."""
    decoder, head, size = codecs.getincrementaldecoder("utf-8-sig")(), "", _HEAD_BYTES
    with file.open() as stream:
        while chunk := stream.read(size):
            head += decoder.decode(chunk)
            if head.count("\n") + head.count("\r") > 20 and len(chunk) == size:
                head = head[: max(head.rfind("\n"), head.rfind("\r"))]
                break
            size *= 2
    if (layout := find_layout(head, header)) is None:
        raise DataError(f"{file.name} is empty. Check that it was exported whole.")
    return layout, min(max(_BLOCK_BYTES, size, 2048 * len(layout.header)), 1 << 28)


def gathered(blocks: Iterable[Any], schema: Any, batch_bytes: int | None) -> Iterator[Any]:
    """Arrow's record batches in tables of about so many bytes, or in one. There is at least one."""
    held, size, n_tables = [], 0, 0
    for block in blocks:
        held.append(block)
        size += block.get_total_buffer_size()
        if batch_bytes and size >= batch_bytes:
            yield pa.Table.from_batches(held, schema)
            held, size, n_tables = [], 0, n_tables + 1
    if held or not n_tables:
        yield pa.Table.from_batches(held, schema)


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
        return Batch(cells, batch.rows, batch.dialect)
    if empty[0] == len(cells) - len(empty):
        return Batch(cells[: empty[0]], batch.rows[: empty[0]], batch.dialect)
    kept = np.delete(np.arange(len(cells)), empty)
    return Batch(cells.take(to_arrow(kept)), kept + batch.rows[0], batch.dialect)


def empty_rows(cells: Any, rows: np.ndarray) -> np.ndarray:
    """Those of the `rows` that have no filled cell."""
    import pyarrow.compute as pc

    for column in cells.columns:
        if len(rows):
            candidates = column if len(rows) == len(cells) else column.take(to_arrow(rows))
            blank = to_numpy(pc.binary_length(candidates).chunks, np.int32, 1) == 0
            rows = rows[blank | to_numpy(pc.ascii_is_space(candidates).chunks, bool, False)]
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
