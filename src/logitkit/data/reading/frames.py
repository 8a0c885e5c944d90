"""Tables from what is already in memory: pandas, Polars and Arrow frames, mappings, records and matrices."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from logitkit.data.options import ReadOptions
from logitkit.data.reading.arrow import arrow_columns, from_arrow, variable_labels, without_row_numbers
from logitkit.data.table import Dialect, Origin, Table, column_names
from logitkit.data.table.columns import (
    Column,
    Labels,
    from_distinct,
    from_objects,
    to_label,
)
from logitkit.data.table.markers import without_markers
from logitkit.engine.devices import is_device_array
from logitkit.errors import DataError

_WIDE = 512  # columns, past which a pandas series for each costs more than the numbers in them


def from_memory(data: Any, options: ReadOptions) -> Table:
    """The table of a frame, a mapping of columns, one record, a list of records or a matrix."""
    _require_in_memory(data)
    dialect = Dialect(options.decimal)
    if (
        hasattr(data, "__arrow_c_stream__")
        and not _is_pandas(data, "DataFrame")
        and not _is_pandas(data, "Series")
    ):
        frame = without_row_numbers(_to_arrow(data), named_too=True)
        headers, n_rows = frame.column_names, len(frame)
        columns, dialect = arrow_columns(frame, dialect)
    else:
        headers, columns, n_rows = _split(data)
        if _is_pandas(data, "DataFrame"):
            dialect = replace(dialect, variable_labels=variable_labels(data.attrs.get("variable_labels")))
    return without_markers(assemble(headers, columns, Origin(range(n_rows)), dialect), options.na)


def assemble(headers: Sequence[object], columns: list[Column], origin: Origin, dialect: Dialect) -> Table:
    typed = any(isinstance(column, np.ndarray) for column in columns)
    return Table(
        dict(zip(column_names(headers), columns, strict=True)), origin, replace(dialect, typed=typed)
    )


def _to_arrow(data: Any) -> Any:
    import pyarrow as pa

    try:
        return pa.table(data)
    except pa.ArrowInvalid as error:
        raise DataError(f"Arrow cannot take this data ({error}). Pass a frame of numbers and text.") from None


def _split(data: Any) -> tuple[Sequence[object], list[Column], int]:
    if _is_pandas(data, "DataFrame"):
        return data.columns.tolist(), _pandas_columns(data), len(data)
    if _is_pandas(data, "Series"):  # a row of a frame
        return _split(data.to_dict())
    if isinstance(data, Mapping):
        return _split_mapping(data)
    if isinstance(data, list | tuple) and data and all(isinstance(record, Mapping) for record in data):
        headers = list(dict.fromkeys(key for record in data for key in record))
        return headers, [from_objects([record.get(key) for record in data]) for key in headers], len(data)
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
        return list(data), [from_objects([value]) for value in data.values()], 1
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
        return from_objects([values])
    return from_objects(values.tolist() if hasattr(values, "tolist") else list(values))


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
    if _is_one_matrix(frame):
        return list(frame.to_numpy().T)
    if frame.shape[1] < _WIDE:
        return [_from_pandas(series) for _, series in frame.items()]
    columns: list[Column] = []
    for dtype, run in groupby(frame.dtypes):
        part = frame.iloc[:, len(columns) : len(columns) + len(list(run))]
        columns += list(part.to_numpy().T) if _is_plain(dtype) else [_from_pandas(s) for _, s in part.items()]
    return columns


def _is_one_matrix(frame: Any) -> bool:
    """Whether the columns are numbers of one type cut from one array, which `to_numpy` need not copy."""
    if frame.empty or not _is_plain((first := frame.iloc[:, 0]).dtype):
        return False
    return getattr(first.values.base, "size", 0) == frame.size and len(set(frame.dtypes.tolist())) == 1


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _from_pandas(series: Any) -> Column:
    if type(series.dtype).__name__ in ("SparseDtype", "PeriodDtype", "IntervalDtype"):
        return to_column(series.to_numpy())
    is_zoned = getattr(series.dtype, "tz", None) is not None
    values = (series.dt.tz_convert(None) if is_zoned else series).values  # in UTC
    if values.dtype == object and len(values) > 1000:
        with suppress(TypeError):
            codes, distinct = sys.modules["pandas"].factorize(values)
            return from_distinct(codes, distinct)
    if isinstance(values, np.ndarray) or _is_pandas(values, "Categorical"):
        return to_column(values)
    import pyarrow as pa

    array = pa.array(values)
    return from_arrow(array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array]))
