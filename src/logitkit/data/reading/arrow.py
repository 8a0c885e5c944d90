"""Columns from Arrow's, with the meaning that they had in the frame or file they came from."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from logitkit.data.table import Dialect
from logitkit.data.table.cells import clean
from logitkit.data.table.columns import (
    Column,
    Labels,
    Text,
    ValueLabels,
    common_order,
    from_dictionary,
    from_objects,
    is_declared,
    to_label,
    to_labels,
    to_numpy,
)

OWN_METADATA = b"logitkit"  # the key under which a reader passes on a file's variable and value labels


def without_row_numbers(table: Any, named_too: bool = False) -> Any:
    """Without the columns in which pandas stores a nameless index, or any index."""
    index = _index_names(table.schema.pandas_metadata or {}) if named_too else ()
    kept = [
        i for i, name in enumerate(table.column_names) if "__index_level_" not in name and name not in index
    ]
    return table if len(kept) == table.num_columns else table.select(kept)


def arrow_columns(table: Any, dialect: Dialect) -> tuple[list[Column], Dialect]:
    """A table's columns, and the dialect with what its metadata adds."""
    metadata = table.schema.metadata or {}
    keys = b"pandas", b"PANDAS_ATTRS", OWN_METADATA
    pandas, attrs, own = (json.loads(metadata.get(key, "{}")) for key in keys)
    ordered = {  # for each of pandas' categorical columns
        clean(str(each["field_name"])): each["metadata"]["ordered"]
        for each in pandas.get("columns", ())
        if each["pandas_type"] == "categorical"
    }
    # Other writers list the levels of a dictionary as they met them, which is nobody's choice.
    in_order = not {b"pandas", b"r", OWN_METADATA}.isdisjoint(metadata)
    columns, value_labels = [], own.get("value_labels", {})
    for i, (name, array) in enumerate(zip(table.column_names, table.columns, strict=True)):
        column = _pandas_objects(table.field(i), array) if pandas else None
        column = from_arrow(array, in_order, dialect.delimited) if column is None else column
        if name in value_labels:
            column = _with_value_labels(column, dict(value_labels[name]))
        elif name in ordered and not is_declared(column):
            # Parquet keeps the order of categories only if they are text.
            labels = replace(to_labels(column), declared=True, ordered=ordered[name])
            column = _reordered(labels, sorted(labels.levels))
        columns.append(column)
    described = (own or attrs or pandas.get("attributes") or {}).get("variable_labels")
    return columns, replace(dialect, variable_labels=variable_labels(described), index=_index_names(pandas))


def variable_labels(given: object) -> dict[str, str]:
    """From a file's, or from a pandas frame's `attrs["variable_labels"]`."""
    pairs = given.items() if isinstance(given, dict) else ()
    return {clean(str(name)): clean(str(label)) for name, label in pairs if label}


def from_arrow(array: Any, in_order: bool = False, null_is_na: bool = False) -> Column:
    """The column of a chunked Arrow array. `in_order`: somebody chose the order of its dictionary."""
    import pyarrow as pa

    kind, types = array.type, pa.types
    if types.is_float64(kind):
        return to_numpy(array.chunks, np.float64, np.nan)
    if types.is_string(kind) or types.is_large_string(kind):
        return Text(array, null_is_na)
    if types.is_string_view(kind):
        return Text(array.cast(pa.large_string()))
    if types.is_dictionary(kind):
        labels = from_dictionary(array.unify_dictionaries()).renamed(to_label)
        labels = replace(labels, declared=True, ordered=bool(kind.ordered))
        orders = (
            from_dictionary(pa.chunked_array([part[:0]])).renamed(to_label).levels for part in array.chunks
        )
        if kind.ordered:
            return _reordered(labels, reduce(common_order, orders, []))
        keep = in_order and len(next(orders, ())) == len(labels.levels)
        return labels if keep else _reordered(labels, sorted(labels.levels))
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
        if types.is_duration(kind):
            return values.view(f"m8[{unit}]") / np.timedelta64(1, "D")
        return values.view(f"M8[{unit}]")
    return from_objects(array.to_pylist())


def _index_names(pandas: dict[str, Any]) -> frozenset[str]:
    stored = pandas.get("index_columns", ())
    return frozenset(name for name in stored if isinstance(name, str))  # a range is stored as its ends


def _pandas_objects(field: Any, array: Any) -> Column | None:
    """Periods and intervals, which Arrow holds as counts and pairs, under pandas' names for them."""
    kind, metadata = getattr(field.type, "value_type", field.type), field.metadata or {}
    name = getattr(kind, "extension_name", None) or metadata.get(b"ARROW:extension:name", b"").decode()
    if name not in ("pandas.period", "pandas.interval"):
        return None
    import pandas as pd

    about = json.loads(metadata.get(b"ARROW:extension:metadata") or kind.__arrow_ext_serialize__())

    def named(value: Any) -> str | None:
        if value is None:
            return None
        if name == "pandas.period":
            return str(pd.Period(ordinal=value, freq=about["freq"]))
        return str(pd.Interval(value["left"], value["right"], about["closed"]))

    is_dictionary = hasattr(field.type, "ordered")
    if is_dictionary and all(chunk.dictionary.equals(array.chunks[0].dictionary) for chunk in array.chunks):
        return replace(from_dictionary(array).renamed(named), declared=True, ordered=bool(field.type.ordered))
    return from_objects(list(map(named, array.to_pylist())))


def _with_value_labels(column: Column, names: dict[Any, str]) -> Column:
    """Levels in the order of their codes, if every value has a label. A scale with named ends is not."""
    codes = to_labels(column)
    labels = _reordered(codes, sorted(codes.levels)).renamed(lambda code: to_label(names.get(code)) or code)
    declared = bool(codes.levels) and all(code in names for code in codes.levels)
    if not isinstance(column, np.ndarray):
        return replace(labels, declared=declared)
    # Of two codes the higher is the event, as in the programs that wrote them. More have no rank.
    return ValueLabels(
        labels.codes, labels.levels, declared, declared and len(labels.levels) == 2, numbers=column
    )


def _reordered(labels: Labels, levels: list[Any]) -> Labels:
    position = {level: i for i, level in enumerate(levels)}
    return replace(labels, codes=labels.lookup(map(position.get, labels.levels), -1, np.int32), levels=levels)
