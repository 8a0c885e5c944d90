"""Tables from what is already in memory: pandas, Polars and Arrow frames, mappings, records and matrices."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import reduce
from itertools import groupby
from typing import Any

import numpy as np

from logitkit.data.options import ReadOptions
from logitkit.data.table import Origin, Table, column_names
from logitkit.data.table.cells import number_label
from logitkit.data.table.columns import (
    Column,
    Labels,
    Text,
    common_order,
    from_dictionary,
    to_label,
    to_numpy,
    to_strings,
)
from logitkit.engine.devices import is_device_array
from logitkit.errors import DataError

_WIDE = 512  # columns, past which a pandas series for each costs more than the numbers in them


def from_memory(data: Any, options: ReadOptions) -> Table:
    """The table of a frame, a mapping of columns, one record, a list of records or a matrix."""
    headers, columns, n_rows = _split(data)
    return assemble(headers, columns, Origin(range(n_rows)), options)


def assemble(headers: Sequence[object], columns: list[Column], origin: Origin, options: ReadOptions) -> Table:
    """Name the columns and apply the user's markers for missing values."""
    typed = any(isinstance(column, np.ndarray) for column in columns)
    if options.na:
        markers = {str(marker).strip() for marker in options.na}
        columns = [_without_markers(column, markers) for column in columns]
    return Table(dict(zip(column_names(headers), columns, strict=True)), origin, options.decimal, typed)


def _split(data: Any) -> tuple[Sequence[object], list[Column], int]:
    _require_in_memory(data)
    if _is_pandas(data, "DataFrame"):
        return data.columns.tolist(), _pandas_columns(data), len(data)
    if _is_pandas(data, "Series"):  # a row of a frame
        return _split(data.to_dict())
    if hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        try:
            frame = pa.table(data)
        except pa.ArrowInvalid as error:
            raise DataError(
                f"Arrow cannot take this data ({error}). Pass a frame of numbers and text."
            ) from None
        return frame.column_names, [from_arrow(column) for column in frame.columns], len(frame)
    if isinstance(data, Mapping):
        return _split_mapping(data)
    if isinstance(data, list | tuple) and data and all(isinstance(record, Mapping) for record in data):
        headers = list(dict.fromkeys(key for record in data for key in record))
        return headers, [_from_objects([record.get(key) for record in data]) for key in headers], len(data)
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _split_mapping({name: data[name] for name in data.dtype.names})
    if isinstance(data, np.ndarray) and data.ndim == 2:
        return [f"x{i}" for i in range(data.shape[1])], [to_column(column) for column in data.T], len(data)
    raise DataError(
        f"The data is a {type(data).__name__}, not a table with named columns. Pass a pandas, Polars or "
        "Arrow frame, a mapping of columns, a list of records or the path of a file."
    )


def _split_mapping(data: Mapping[Any, Any]) -> tuple[Sequence[object], list[Column], int]:
    if not any(isinstance(value, Collection) and not isinstance(value, str) for value in data.values()):
        return list(data), [_from_objects([value]) for value in data.values()], 1
    indexes = [value.index for value in data.values() if _is_pandas(value, "Series")]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise DataError("The columns' pandas indexes disagree. Align them first, as pd.DataFrame(data) does.")
    columns = [to_column(values) for values in data.values()]
    for name, column in zip(data, columns, strict=True):
        if len(column) != len(columns[0]):
            raise DataError(
                f"Column {name!r} has {len(column)} values but column {next(iter(data))!r} has "
                f"{len(columns[0])}. Give every column the same length."
            )
    return list(data), columns, len(columns[0])


def to_column(values: Any) -> Column:
    """The column of a series, an array or a list."""
    if type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biufM":
        return values
    _require_in_memory(values)
    if _is_pandas(values, "Series"):
        return _from_pandas(values)
    if _is_pandas(values, "Categorical"):
        labels = Labels(values.codes, values.categories.tolist(), declared=True, ordered=bool(values.ordered))
        return labels.renamed(to_label)
    if hasattr(values, "__arrow_c_stream__") or hasattr(values, "__arrow_c_array__"):
        import pyarrow as pa

        return from_arrow(pa.chunked_array(values if hasattr(values, "__arrow_c_stream__") else [values]))
    if isinstance(values, np.ndarray) and values.ndim != 1:
        raise DataError(f"A column has the shape {values.shape}. Give each column as a flat array.")
    if isinstance(values, np.ndarray) and values.dtype.kind == "m":
        return values / np.timedelta64(1, "D")
    if isinstance(values, str) or not isinstance(values, Collection):
        return _from_objects([values])
    return _from_objects(values.tolist() if hasattr(values, "tolist") else list(values))


def _require_in_memory(data: object) -> None:
    if type(data).__module__.startswith(("numpy", "pandas", "pyarrow")):
        return
    if is_device_array(data):
        raise DataError(
            "Named columns are read in main memory, and this array is on a device. Move it with "
            ".cpu().numpy() or .get(), or give it to LogisticRegression, which works on its device."
        )
    if hasattr(data, "__dask_graph__") or type(data).__name__ == "LazyFrame":
        raise DataError("This needs rows in memory, not a lazy collection. Call its compute() or collect().")


def _is_pandas(value: object, kind: str) -> bool:
    return "pandas" in sys.modules and isinstance(value, getattr(sys.modules["pandas"], kind))


def _pandas_columns(frame: Any) -> list[Column]:
    if frame.shape[1] < _WIDE:
        return [_from_pandas(series) for _, series in frame.items()]
    columns: list[Column] = []
    for dtype, run in groupby(frame.dtypes):
        part = frame.iloc[:, len(columns) : len(columns) + len(list(run))]
        is_matrix = isinstance(dtype, np.dtype) and dtype.kind in "biuf"
        columns += list(part.to_numpy().T) if is_matrix else [_from_pandas(each) for _, each in part.items()]
    return columns


def _from_pandas(series: Any) -> Column:
    values = series.values  # a zoned time comes as UTC
    if values.dtype == object and len(values) > 1000:
        with suppress(TypeError):
            codes, distinct = sys.modules["pandas"].factorize(values)
            return _from_distinct(codes, distinct)
    if isinstance(values, np.ndarray) or _is_pandas(values, "Categorical"):
        return to_column(values)
    if series.dtype.name.startswith(("Sparse", "period", "interval")):
        return to_column(np.asarray(values))
    import pyarrow as pa

    array = pa.array(values)
    return from_arrow(array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array]))


def _from_objects(values: list[Any]) -> Column:
    try:
        distinct = dict.fromkeys(values)
    except TypeError:  # lists and the like are text, so that a column of them can be left out
        return _from_objects([None if value is None else str(value) for value in values])
    positions = dict(zip(distinct, range(len(distinct)), strict=True))
    return _from_distinct(np.fromiter(map(positions.__getitem__, values), np.int32, len(values)), distinct)


def _from_distinct(codes: np.ndarray, distinct: Iterable[Any]) -> Column:
    labels = Labels(codes, [float(v) if isinstance(v, Decimal) else v for v in distinct]).renamed(to_label)
    if any(isinstance(level, str) for level in labels.levels):
        return labels.renamed(str)
    if any(isinstance(level, int) and not -(1 << 53) < level < 1 << 53 for level in labels.levels):
        return labels.renamed(str)  # a float would round them
    complete = len(labels) and labels.codes.min() >= 0
    if labels.levels and all(isinstance(level, bool) for level in labels.levels):
        return labels.lookup(labels.levels, False, bool) if complete else labels
    return labels.lookup(labels.levels, np.nan, np.float64)


def from_arrow(array: Any) -> Column:
    """The column of a chunked Arrow array."""
    import pyarrow as pa

    kind, types = array.type, pa.types
    if types.is_string(kind) or types.is_large_string(kind):
        return Text(array)
    if types.is_string_view(kind):
        return Text(array.cast(pa.large_string()))
    if types.is_dictionary(kind):
        labels = replace(
            from_dictionary(array.unify_dictionaries()), declared=True, ordered=bool(kind.ordered)
        )
        if not kind.ordered:  # it lists its levels as it met them, which is nobody's choice
            return _reordered(labels, sorted(labels.levels))
        orders = (from_dictionary(pa.chunked_array([chunk[:0]])).levels for chunk in array.chunks)
        return _reordered(labels, reduce(common_order, orders, []))
    if types.is_boolean(kind):
        truth = to_numpy(array.chunks, bool, np.int8(-1))
        return Labels(truth, [False, True]) if array.null_count else truth
    if types.is_integer(kind) and not array.null_count:
        return to_numpy(array.chunks, np.dtype(str(kind)), None)
    if types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind) or types.is_null(kind):
        dtype = np.float32 if types.is_float32(kind) else np.float64
        values = to_numpy(array.cast(pa.from_numpy_dtype(dtype), safe=False).chunks, dtype, np.nan)
        rounded = types.is_integer(kind) and (np.abs(values) >= 2.0**53).any()
        return Text(array.cast(pa.string())) if rounded else values
    if types.is_timestamp(kind) or types.is_date(kind) or types.is_duration(kind):
        unit = getattr(kind, "unit", "s")
        ticks = array.cast(pa.timestamp(unit)) if types.is_date(kind) else array
        values = to_numpy(ticks.chunks, np.int64, np.iinfo(np.int64).min)
        return to_column(values.view(f"{'m8' if types.is_duration(kind) else 'M8'}[{unit}]"))
    return _from_objects(array.to_pylist())


def _reordered(labels: Labels, levels: list[Any]) -> Labels:
    position = {level: i for i, level in enumerate(levels)}
    return replace(labels, codes=labels.lookup(map(position.get, labels.levels), -1, np.int32), levels=levels)


def _without_markers(column: Column, markers: set[str]) -> Column:
    if isinstance(column, np.ndarray):
        numbers = [number for number in map(number_label, markers) if number is not None]
        marked = np.isin(column, numbers) if column.dtype.kind in "iuf" else np.False_
        return np.where(marked, np.nan, column) if marked.any() else column
    if isinstance(column, Labels):
        return column.renamed(lambda level: None if str(level) in markers else level)
    import pyarrow as pa
    import pyarrow.compute as pc

    cells = column.cells
    marked = pc.is_in(pc.utf8_trim_whitespace(cells), to_strings(markers).cast(cells.type))
    return Text(pc.if_else(marked, pa.nulls(1, cells.type)[0], cells))
