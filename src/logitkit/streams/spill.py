"""Batches in a temporary file, and the one reading of the user's files that fills it."""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import count, islice
from os import SEEK_END
from typing import Any

from logitkit.data.table import Table
from logitkit.engine.threads import fold, own_threads, parallel_map
from logitkit.errors import DataError
from logitkit.progress import advance
from logitkit.streams.batches import Batches, Combine, Digest, Result

# Batches in work at once. This bounds memory on many cores, where the disk is the limit anyway.
_AT_ONCE = 8


class Spill(Batches):
    """The file has no name, so nothing is left behind even if the process is killed.

    It is read, not mapped: mapped pages would count as the process's own memory.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it is open for as long as the spill lives)
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._starts: dict[int, int] = {}
        self._passes = count(2)  # filling it was the first

    def put(self, digest: Digest[Result], number: int, batch: Any) -> Result:
        """Store what `digest` keeps of a batch, and return its note. Threads may call this in any order."""
        kept, note = digest(batch, number)
        with self._lock:
            try:
                self._starts[number] = self._file.seek(0, SEEK_END)
                pickle.dump(kept, self._file, protocol=5)  # which writes and reads arrays without a copy
                self._file.flush()
            except OSError as error:
                self._file.raw.close()  # which frees the disk, and spares a second failing flush
                raise DataError(
                    f"The parsed rows cannot be kept in {tempfile.gettempdir()}: {error.strerror}. Point the "
                    "environment variable TMPDIR at a disk with 8 bytes free for each cell of the data."
                ) from None
        return note

    def reduce(self, function: Callable[[Any], Result], combine: Combine[Result]) -> Result:
        stage, done = f"Pass {next(self._passes)}", count(1)
        room = threading.Semaphore(_AT_ONCE)

        def visit(number: int) -> Result:
            advance(stage, next(done), len(self._starts))
            with room:
                return function(self._load(number))

        return fold(visit, sorted(self._starts), combine)

    def _load(self, number: int) -> Any:
        with self._lock:
            self._file.seek(self._starts[number])
            return pickle.load(self._file)


def spill_tables(
    tables: Iterator[Table], digest: Digest[Result], combine: Combine[Result]
) -> tuple[Batches, Result]:
    """Store the tables and combine their notes. One thread reads the next wave while others digest this."""
    spill, numbered = Spill(), enumerate(tables)
    total: list[Result] = []
    n_rows = 0
    with own_threads() as threads:

        def read() -> list[tuple[int, Table]]:
            return list(islice(numbered, min(threads, _AT_ONCE)))

        wave = read()
        while wave:
            n_rows += sum(len(table) for _, table in wave)
            jobs: list[Callable[[], Any]] = [read, *(partial(spill.put, digest, *each) for each in wave)]
            wave, *notes = parallel_map(lambda job: job(), jobs)
            total = [reduce(combine, total + notes)]
            advance("Reading rows", n_rows)
    return spill, total[0]
