"""Dask arrays, frames and series: lining them up row by row, and lazy results for their rows."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np

from logitkit.errors import DataError
from logitkit.streams import is_dask


def aligned_pieces(X: Any, **others: Any) -> list[tuple[Any, ...]]:
    """For each partition of X, a tuple of lazy pieces: its own, and the same rows of each of the others.

    Where Dask does not know the lengths, collections with equally many partitions are taken to be cut alike;
    whoever receives the pieces must compare their lengths.
    """
    columns, lengths = [_pieces(X)], _known_lengths(X)
    for name, other in others.items():
        if other is None or np.isscalar(other):
            columns.append([other] * len(columns[0]))
        elif (
            is_dask(other)
            and not (lengths and _known_lengths(other))
            and len(_pieces(other)) == len(columns[0])
        ):
            columns.append(_pieces(other))
        else:
            lengths = lengths or _lengths(X)
            columns.append(_cut(other, lengths, name))
    return list(zip(*columns, strict=True))


def map_rows(X: Any, function: Callable[[Any], np.ndarray], width: int | None, dtype: Any) -> Any:
    """A lazy array of what `function` gives for each partition: one value a row, or `width` of them."""
    tail = () if width is None else (width,)
    empty, pieces = np.empty((0, *tail), dtype), _pieces(X)
    # As a task of its own, the function is sent to a cluster once and not with each partition.
    shared = dask.delayed(partial(_unless_empty, function, empty), pure=False, traverse=False)
    lengths = _known_lengths(X) or [np.nan] * len(pieces)
    return da.concatenate(
        [
            da.from_delayed(shared(piece), (n, *tail), meta=empty)
            for piece, n in zip(pieces, lengths, strict=True)
        ]
    )


def _unless_empty(function: Callable[[Any], np.ndarray], empty: np.ndarray, piece: Any) -> np.ndarray:
    return np.asarray(function(piece), empty.dtype) if piece.shape[0] else empty


def _pieces(collection: Any) -> list[Any]:
    if isinstance(collection, da.Array):
        whole_rows = dict.fromkeys(range(1, collection.ndim), -1)
        return collection.rechunk(whole_rows).to_delayed().ravel().tolist()
    return collection.to_delayed()


def _known_lengths(collection: Any) -> tuple[int, ...] | None:
    known = isinstance(collection, da.Array) and not np.isnan(collection.shape[0])
    return collection.chunks[0] if known else None


def _lengths(collection: Any) -> tuple[int, ...]:
    return _known_lengths(collection) or dask.compute(*(piece.shape[0] for piece in _pieces(collection)))


def _cut(values: Any, lengths: tuple[int, ...], name: str) -> list[Any]:
    """`values` in pieces of these lengths."""
    if not is_dask(values):
        values = values if hasattr(values, "iloc") else np.asarray(values)
    elif isinstance(values, da.Array):
        values = values if _known_lengths(values) else values.copy().compute_chunk_sizes()
    else:
        values = values.to_dask_array(lengths=True)
    if len(values) != sum(lengths):
        raise DataError(
            f"X has {sum(lengths)} rows but {name} has {len(values)}. Give each row of X one value."
        )
    if is_dask(values):
        return _pieces(values.rechunk({0: lengths}))
    rows = getattr(values, "iloc", values)
    return [rows[start:stop] for start, stop in pairwise(accumulate(lengths, initial=0))]
