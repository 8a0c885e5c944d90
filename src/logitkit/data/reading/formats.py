"""One file as batches of Arrow rows, whatever its format."""

from __future__ import annotations

import csv
import io
import json
import lzma
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from logitkit.data.messages import option, values
from logitkit.data.options import ReadOptions
from logitkit.data.reading.arrow import OWN_METADATA, without_row_numbers
from logitkit.data.reading.delimited import gathered, read_delimited
from logitkit.data.reading.files import Batch, File
from logitkit.data.table import column_names
from logitkit.data.table.cells import tidy
from logitkit.errors import DataError, suggestion

_WHAT_IS_READ = (
    "logitkit reads CSV and other delimited text, Excel, Parquet, Feather, JSON lines, Stata, SPSS, SAS, "
    "ARFF and LIBSVM, plain or packed with gzip, bz2, xz or zstd"
)
_CONTROL_BYTES = re.compile(rb"[\0-\x08\x0e-\x19\x1c-\x1f]")  # which text in no 8-bit encoding has
_JSON_TEXT_OR_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+")|NaN')
_UTF16 = re.compile(rb"\xff\xfe|\xfe\xff|\0?(?:[\t-~]\0){3}")


def read_file(file: File, options: ReadOptions, batch_bytes: int | None) -> Iterator[Batch]:
    """The file's rows in batches of about so many bytes of cells, or in one. There is at least one."""
    with explained(file, options):
        if options.sheet is not None and file.format != "workbook":
            raise DataError(f"{file.name} is not a workbook, so it has no sheets. Leave out sheet (--sheet).")
        if options.encoding and file.format in ("delimited", "json lines", "arff"):
            file = _as_utf8(file, options.encoding)
        match file.format:
            case "delimited":
                _require_text(file)
                yield from read_delimited(file, options.header, batch_bytes)
            case "workbook":
                yield from read_delimited(_worksheet(file, options.sheet), options.header, batch_bytes)
            case "dta" | "sav" | "xport" | "sas7bdat":
                yield from _numbered([_statistical(file.unpacked(), options.encoding)])
            case name if name in _READERS:
                yield from _numbered(_READERS[name](file.unpacked(), batch_bytes))
            case "json":
                raise DataError(
                    f"{file.name} is one JSON array. Save it as JSON lines, a record on each line."
                )
            case _:
                raise DataError(f"{file.name} is a LIBSVM file. Give only such files together.")


@contextmanager
def explained(file: File, options: ReadOptions) -> Iterator[None]:
    """Turn what a library raises about a file into a message that names it."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except (ValueError, TypeError, pa.ArrowException, OSError, EOFError, lzma.LZMAError) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise DataError(
                f"{file.name} is not {options.encoding or 'UTF-8'} text. Name its encoding, such as "
                f"{option('encoding', 'cp1252')}, shift_jis, gbk, cp949 or utf-16."
            ) from None
        wanted = "each line is a record, and each key has one type" if "JSON" in str(error) else "it is whole"
        raise DataError(f"{file.name} cannot be read: {error}. Check that {wanted}.") from None


def _require_text(file: File) -> None:
    start = file.start[:4096].rstrip(b"\0")
    if _UTF16.match(start):
        raise UnicodeError
    if start.startswith(b"%PDF") or len(_CONTROL_BYTES.findall(start)) > max(len(start) // 100, 1):
        raise DataError(f"{file.name} is in a format that is not known here. {_WHAT_IS_READ}.")


def _as_utf8(file: File, encoding: str) -> File:
    """A recoded copy. Arrow would recode in its own threads, and those deadlock if reading stops early."""
    try:
        "".encode(encoding)
    except LookupError:
        raise DataError(f"There is no encoding {encoding!r}. Try cp1252, shift_jis or utf-16.") from None
    with pa.transcoding_input_stream(file.unpacked().raw(), encoding, "utf-8") as stream:
        return File.spooled(file.name, stream)


def _numbered(tables: Iterable[Any]) -> Iterator[Batch]:
    done = 0
    for cells in map(without_row_numbers, tables):
        yield Batch(_renamed(cells), range(done, done + len(cells)))
        done += len(cells)


def _renamed(cells: Any) -> Any:
    if (names := column_names(cells.column_names)) == cells.column_names:
        return cells
    fields = map(pa.Field.with_name, cells.schema, names)
    return pa.Table.from_arrays(cells.columns, schema=pa.schema(fields, cells.schema.metadata))


def _batch_rows(batch_bytes: int, n_columns: int) -> int:
    return batch_bytes // (8 * n_columns or 1) + 1


def _parquet(file: File, batch_bytes: int | None) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(file.raw(), pre_buffer=False, buffer_size=1 << 16 if batch_bytes else 0) as parquet:
        if batch_bytes and parquet.metadata.num_rows:
            yield from map(
                pa.table, parquet.iter_batches(_batch_rows(batch_bytes, parquet.metadata.num_columns))
            )
        else:
            yield parquet.read()


def _feather(file: File, batch_bytes: int | None) -> Iterator[Any]:
    with file.raw() as stream:
        if file.start.startswith(b"ARROW1"):
            reader = pa.ipc.open_file(stream)
            blocks = map(reader.get_batch, range(reader.num_record_batches))
        else:
            blocks = reader = pa.ipc.open_stream(stream)
        yield from gathered(blocks, reader.schema, batch_bytes)


def _json_lines(file: File, batch_bytes: int | None) -> Iterator[Any]:
    from pyarrow import json as arrow_json

    def blocks(parsing: Any = None) -> Iterator[Any]:
        with io.BufferedReader(file.raw()) as lines:
            while block := lines.read(batch_bytes or 1 << 24) + lines.readline():
                if b"NaN" in block:  # which Python writes for a gap, and JSON does not have
                    block = _JSON_TEXT_OR_NAN.sub(lambda match: match[1] or b"null", block)
                if block.strip():
                    reading = arrow_json.ReadOptions(block_size=len(block) + 1)
                    yield arrow_json.read_json(pa.py_buffer(block), reading, parsing)

    def as_typed(field: Any) -> Any:  # Arrow takes some text for times, and the column rules are to decide
        return field.with_type(pa.string()) if pa.types.is_timestamp(field.type) else field

    # A key or a fraction may first show on the last line, so the types take a pass of their own.
    schemas = [pa.schema(map(as_typed, block.schema)) for block in blocks()]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    return blocks(arrow_json.ParseOptions(explicit_schema=schema))


def _arff(file: File, _: int | None) -> Iterator[Any]:
    from scipy.io import arff

    try:
        with io.TextIOWrapper(file.raw(), "utf-8-sig") as text:
            records, header = arff.loadarff(text)
    except (NotImplementedError, IndexError, StopIteration, UnicodeEncodeError) as error:
        raise DataError(
            f"{file.name} is ARFF of a kind that SciPy cannot read ({error}). Save it as CSV."
        ) from None
    columns = {}
    for name in header.names():
        kind, levels = header[name]
        cells = records[name]
        if kind == "nominal":
            position = {level.encode(): i for i, level in enumerate(levels)}
            if all(re.fullmatch(r"0|-?[1-9]\d{0,14}", level) for level in levels):
                levels = list(map(int, levels))
            cells = pa.DictionaryArray.from_arrays(pa.array(map(position.get, cells), pa.int32()), levels)
        elif kind == "relational":
            raise DataError(f"Attribute {name!r} of {file.name} holds tables. Give each row one value of it.")
        else:
            cells = cells.astype("M8[us]" if kind == "date" else np.float64)
        columns[name] = cells
    yield pa.table(columns, metadata={OWN_METADATA: "{}"})


def _statistical(file: File, encoding: str | None) -> Any:
    """A Stata, SPSS or SAS file. pyreadstat turns the codes that it declares missing into gaps."""
    try:
        import pyreadstat
    except ImportError:
        raise DataError(
            f"{file.name} is a Stata, SPSS or SAS file, which needs the stats extra: pip install pyreadstat."
        ) from None
    try:
        with file.raw() as stream:
            frame, about = getattr(pyreadstat, f"read_{file.format}")(stream, encoding=encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise (UnicodeError if "encoding" in str(error) else ValueError)(error) from None
    labels = {
        "variable_labels": {name: label for name, label in about.column_names_to_labels.items() if label},
        "value_labels": {name: list(each.items()) for name, each in about.variable_value_labels.items()},
    }
    return pa.table(
        {name: pa.array(frame[name]) for name in frame}, metadata={OWN_METADATA: json.dumps(labels)}
    )


_READERS: dict[str, Callable[[File, int | None], Iterator[Any]]] = {
    "parquet": _parquet,
    "feather": _feather,
    "json lines": _json_lines,
    "arff": _arff,
}


def _worksheet(file: File, wanted: str | int | None) -> File:
    """A worksheet written out as text, so that the rules for text files apply to it."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with file.open() as stream:
            book = CalamineWorkbook.from_filelike(io.BytesIO(stream.read()))
        names = book.sheet_names if wanted is None else [_sheet_name(file, wanted, book.sheet_names)]
        sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    except CalamineError as error:
        raise DataError(
            f"{file.name} is a zip archive or a document, but not a readable workbook ({error}). "
            f"{_WHAT_IS_READ}."
        ) from None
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
