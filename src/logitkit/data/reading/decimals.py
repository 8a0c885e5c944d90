"""A fast path for a large text file, in which columns of decimal numbers are never held as text.

It decides nothing: at any cell or row that the column rules might read otherwise, it gives up.
"""

from __future__ import annotations

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from logitkit.data.reading.delimited import csv_settings, empty_rows, read_layout
from logitkit.data.reading.files import File
from logitkit.data.reading.layout import SPACES, Header
from logitkit.data.table import Dialect
from logitkit.data.table.cells import MARKERS
from logitkit.data.table.columns import to_numpy, to_strings, with_nulls
from logitkit.engine.threads import parallel_map

_MISSING = ["", "NaN", *MARKERS, *map(str.upper, MARKERS)]


def read_decimals(path: Path, header: Header) -> tuple[dict[str, Any], range, Dialect]:
    """Each column as NumPy floats or Arrow text, and the rows' numbers. ValueError if it gives up."""
    file = File(str(path), path)
    _require(not file.compression and file.format == "delimited")
    layout, block_bytes = read_layout(file, header)
    _require(layout.dialect.marks <= {"."} and not layout.padded_quotes and layout.separator != SPACES)
    names = layout.fractional_columns()
    _require(names)
    other_names = sorted({*layout.names} - {*names})
    spans, skipped = list(pairwise(_line_ends(path, block_bytes))), layout.lines_before_data

    def load(i: int) -> tuple[bytes, int]:
        """Whole lines from one line end to another, and how many of them to skip."""
        with file.raw() as stream:
            block = stream.read_at(spans[i][1] - spans[i][0] + 1, spans[i][0])
        return block.rstrip(b"\r\n") + b"\n" if i == len(spans) - 1 else block, 1 if i else skipped

    def count_rows(i: int) -> int:
        block, n_skipped = load(i)
        text = np.frombuffer(block, np.uint8)
        starts = (text[:-2] <= ord('"')) | (text[:-2] == ord(layout.separator))
        _require(not (starts & (text[1:-1] == ord("0")) & (text[2:] - ord("0") <= 9)).any())  # a code: 007.5
        return int(np.count_nonzero(text == ord("\n"))) - n_skipped

    def parse(i: int) -> Any:
        block, n_skipped = load(i)
        reading, parsing, converting = csv_settings(layout, len(block) + 1, line_ends_in_cells=False)
        reading.skip_rows, reading.use_threads = n_skipped, False
        converting.column_types |= dict.fromkeys(names, pa.float64())
        converting.null_values, converting.strings_can_be_null = _MISSING, False
        converting.quoted_strings_can_be_null = True
        cells = csv.read_csv(pa.py_buffer(block), reading, parsing, converting)
        part = values[:, edges[i] : edges[i + 1]]
        # A quoted line end makes two lines one row, or leaves the block's last cell open.
        _require(len(cells) == part.shape[1] and not str(cells.columns[-1][-1]).endswith("\n"))
        for row, name in zip(part, names, strict=True):
            row[:] = to_numpy(cells[name].chunks, np.float64, np.nan)
        unknown = ~np.isfinite(part)
        others = pa.table({name: _na_as_null(cells[name]) for name in other_names})
        _require(not any(column.null_count for column in others.columns) or b'"NA"' not in block)
        _require(np.count_nonzero(unknown) == sum(cells[name].null_count for name in names))
        _require(not len(empty_rows(others, np.flatnonzero(unknown.all(axis=0)))))
        return others

    # Counting first lets each block go from cache straight to its place in one matrix.
    edges = np.cumsum([0, *parallel_map(count_rows, range(len(spans)))]).tolist()
    values = np.empty((len(names), edges[-1]))
    others = pa.concat_tables(parallel_map(parse, range(len(spans))))
    numbers = dict(zip(names, values, strict=True))
    columns = {name: numbers[name] if name in numbers else others[name] for name in layout.names}
    return columns, range(skipped, skipped + edges[-1]), layout.dialect


def _line_ends(path: Path, block_bytes: int) -> list[int]:
    """0, then the position of a line end about every so many bytes, and the last byte's."""
    ends, last = [0], path.stat().st_size - 1
    with path.open("rb") as lines:
        while ends[-1] + 2 * block_bytes < last:
            ends.append(lines.seek(ends[-1] + block_bytes) + len(lines.readline()) - 1)
    return [*ends, last]


def _na_as_null(text: Any) -> Any:
    """Arrow has one list of markers for all columns, and here it is that of the numbers."""
    marked = pc.equal(text, to_strings(["NA"]).cast(text.type)[0])
    return with_nulls(text, marked) if pc.any(marked).as_py() else text


def _require(plain: object) -> None:
    if not plain:
        raise ValueError("the file must be read as text")
