"""Dask arrays, frames and series: lining them up row by row, and lazy results for their rows."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.utils import key_split

from logitkit.errors import DataError
from logitkit.streams import is_dask


def aligned_pieces(X: Any, **others: Any) -> list[tuple[Any, ...]]:
    """For each partition of X, a tuple of lazy pieces: its own, and the same rows of each of the others.

    Where Dask does not know the lengths, collections with equally many partitions are taken to be cut alike;
    whoever receives the pieces must compare their lengths.
    """
    # Dask optimises each collection by itself. Two parts of one merged frame would then be shuffled twice,
    # each into an order of its own, where unoptimised they share every task.
    optimize = not any(is_dask(each) and not isinstance(each, da.Array) for each in (X, *others.values()))
    columns, lengths = [_pieces(X, optimize)], _known_lengths(X)
    for name, other in others.items():
        pieces = _pieces(other, optimize) if is_dask(other) else []
        if pieces and _disk_shuffles(pieces) != _disk_shuffles(columns[0]):
            raise DataError(
                f"X and {name} come from separate shuffles, each of which leaves the rows in an order of "
                "its own. "
                "Pass the frame's columns without .values or to_dask_array, or persist() the frame first."
            )
        if other is None or np.isscalar(other):
            columns.append([other] * len(columns[0]))
        elif len(pieces) == len(columns[0]) and not (lengths and _known_lengths(other)):
            columns.append(pieces)
        else:
            lengths = lengths or _lengths(columns[0])
            columns.append(_cut(other, pieces, lengths, name))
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


def _pieces(collection: Any, optimize: bool = True) -> list[Any]:
    if isinstance(collection, da.Array):
        whole_rows = dict.fromkeys(range(1, collection.ndim), -1)
        return collection.rechunk(whole_rows).to_delayed(optimize_graph=optimize).ravel().tolist()
    return collection.to_delayed(optimize_graph=optimize)


def _disk_shuffles(pieces: list[Any]) -> set[Any]:
    """Dask's other shuffles keep the rows in an order that is the same each time."""
    return {key for key in pieces[0].__dask_graph__() if key_split(key) == "diskshuffle"}


def _known_lengths(collection: Any) -> tuple[int, ...] | None:
    known = isinstance(collection, da.Array) and not np.isnan(collection.shape[0])
    return collection.chunks[0] if known else None


def _lengths(pieces: list[Any]) -> tuple[int, ...]:
    return dask.compute(*(piece.shape[0] for piece in pieces))


def _cut(values: Any, pieces: list[Any], lengths: tuple[int, ...], name: str) -> list[Any]:
    """`values` in pieces of these lengths. `pieces` are its own, if it is lazy."""
    if not pieces:
        values = values if hasattr(values, "iloc") else np.asarray(values)
    own = (_known_lengths(values) or _lengths(pieces)) if pieces else (len(values),)
    if sum(own) != sum(lengths):
        raise DataError(f"X has {sum(lengths)} rows but {name} has {sum(own)}. Give each row of X one value.")
    spans = pairwise(accumulate(lengths, initial=0))
    if not pieces:
        return [getattr(values, "iloc", values)[start:stop] for start, stop in spans]
    if own == lengths:
        return pieces
    edges, result = list(accumulate(own, initial=0)), []
    for start, stop in spans:
        first = min(bisect_right(edges, start), len(pieces)) - 1
        last = max(bisect_left(edges, stop), first + 1)
        result.append(dask.delayed(_joined)(pieces[first:last], start - edges[first], stop - edges[first]))
    return result


def _joined(pieces: list[Any], start: int, stop: int) -> np.ndarray:
    return np.concatenate([np.asarray(piece) for piece in pieces])[start:stop]
