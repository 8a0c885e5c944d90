"""Batches that stay on the workers of a Dask cluster. Functions go out, and their results come back."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from functools import partial, reduce
from itertools import count
from typing import Any

import numpy as np

from logitkit.data.reading import find_paths
from logitkit.errors import DataError
from logitkit.progress import advance
from logitkit.streams import ClusterFiles
from logitkit.streams.batches import Batches, Combine, Digest, Result
from logitkit.streams.spill import Spill

try:
    import dask
    import distributed
except ImportError:
    raise DataError(
        "Working with Dask needs the dask extra: pip install 'dask[dataframe,distributed]'."
    ) from None

# The workers combine results this many at a time, so what reaches the client does not grow with the data.
_FAN_IN = 16

# Gives the batches of one lazy piece, such as a partition or a file, from its value and its position.
Unpack = Callable[[Any, int], Iterable[Any]]


class _Held:
    """One task's batches. They tell Dask their size, or it would think them free to move and to keep."""

    def __init__(self, batches: list[Any], note: Any = None) -> None:
        self.batches, self.note = batches, note
        buffers: list[pickle.PickleBuffer] = []
        self._size = len(pickle.dumps(batches, 5, buffer_callback=buffers.append))
        self._size += sum(buffer.raw().nbytes for buffer in buffers)

    def __sizeof__(self) -> int:
        return self._size


class Partitions(Batches):
    """The scheduler knows how each was made, so it makes again those that die with a worker."""

    def __init__(self, client: Any, futures: list[Any], passes: Iterator[int]) -> None:
        self._client, self._futures, self._passes = client, futures, passes

    def reduce(self, function: Callable[[Any], Result], combine: Combine[Result]) -> Result:
        def visit(held: _Held) -> Result:
            with _room_in_heap():
                return reduce(combine, map(function, held.batches))

        return self.gather(visit, combine)

    def stored(self, function: Callable[[Any], Any]) -> Batches:
        futures = self._submit(lambda held: _Held([function(each) for each in held.batches]), self._futures)
        return Partitions(self._client, futures, self._passes)

    def gather(self, function: Callable[[_Held], Result], combine: Combine[Result]) -> Result:
        """One round: `function` of every task's batches, combined in order."""
        if self._client.status != "running":
            raise DataError("The rows of this fit were on a Dask client that has been closed. Fit again.")
        advance("Rounds on the cluster", next(self._passes))
        results = self._submit(function, self._futures)
        while len(results) > _FAN_IN:
            groups = [results[start : start + _FAN_IN] for start in range(0, len(results), _FAN_IN)]
            results = self._submit(partial(_combined, combine), groups)
        with _thread_released():
            return _combined(combine, self._client.gather(results))

    def _submit(self, function: Callable[[Any], Any], arguments: list[Any]) -> list[Any]:
        return self._client.map(function, arguments, pure=False)


@contextmanager
def _thread_released() -> Iterator[None]:
    """A fit that is itself a task gives up its worker's thread while it waits, since its rounds need one."""
    with ExitStack() as stack:
        with suppress(ValueError, KeyError):  # this is no task, or it has given up its thread already
            stack.enter_context(distributed.worker_client())
        yield


@contextmanager
def _room_in_heap() -> Iterator[object]:
    """Keep 24 MB free inside the heap, for a pass's temporary arrays.

    Dask's workers have glibc return free memory at once, so each such array would be new pages and a pass
    four times as slow. But only the top of the heap is returned, and one small array there holds the rest.
    """
    top = [np.empty(100_000, np.uint8) for _ in range(240)][-1]
    yield top


def _combined(combine: Combine[Result], results: list[Result]) -> Result:
    # A task may be run again, so it must not change its input.
    return reduce(combine, results[1:], deepcopy(results[0]))


def store_pieces(
    pieces: Sequence[Any], unpack: Unpack, digest: Digest[Result], combine: Combine[Result]
) -> tuple[Batches, Result]:
    """Compute lazy pieces once, keep what `digest` makes of their batches, and combine its notes.

    Without a client, Dask's threads compute them and they are kept on disk.
    """
    n_pieces = len(pieces)

    def numbered(piece: Any, position: int) -> Iterator[tuple[int, Any]]:
        return zip(count(position, n_pieces), unpack(piece, position))

    def hold(piece: Any, position: int) -> _Held:
        kept, notes = zip(
            *(digest(batch, number) for number, batch in numbered(piece, position)), strict=True
        )
        return _Held(list(kept), reduce(combine, notes))

    def put(piece: Any, position: int) -> Result:
        return reduce(combine, (spill.put(digest, *each) for each in numbered(piece, position)))

    def tasks(function: Callable[[Any, int], Any]) -> list[Any]:
        return list(map(dask.delayed(function, pure=False), pieces, range(n_pieces)))

    try:
        client = distributed.get_client()
    except ValueError:
        spill = Spill()
        return spill, reduce(combine, dask.compute(*tasks(put), scheduler="threads"))
    partitions = Partitions(client, client.compute(tasks(hold)), count(1))
    return partitions, partitions.gather(lambda held: deepcopy(held.note), combine)


@contextmanager
def files_on_cluster(address: str, files: Any) -> Iterator[ClusterFiles]:
    """Connect to a scheduler, and give the files as data for its workers to read."""
    paths = [path.absolute() for path in find_paths(files)]
    if not paths:
        raise DataError("A cluster's workers read the data themselves. Name files that they can all reach.")
    try:
        client = distributed.Client(address)
    except (OSError, ValueError) as error:
        raise DataError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        yield ClusterFiles(paths)
