"""Plain threads over blocks of work.

Numba's own threading kills forked children or aborts under two Python threads, and BLAS threads fight
ours for the cores. So kernels are serial, BLAS is held to one thread, and this pool does the sharing.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import copy_context
from functools import cache, partial, reduce
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

from logitkit.engine.designs import Dense, Design

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Shared:
    """What all fits in this process share.

    The workers are daemon threads because `concurrent.futures` takes no more work once the main thread ends.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.workers = 0
        self.holders = 0  # of the limit on BLAS
        self.threads = 1  # that BLAS had before it
        self.lowered: dict[Any, int] = {}  # each library's former limit, until the last holder leaves

    def run_on(self, count: int, task: Callable[[], None]) -> None:
        with self.lock:
            while self.workers < count:
                try:
                    threading.Thread(target=self._serve, name="logitkit", daemon=True).start()
                except RuntimeError:  # no thread to be had, so the caller does more itself
                    break
                self.workers += 1
        for _ in range(min(count, self.workers)):
            # The context carries NumPy's error settings and the progress line.
            self.tasks.put(partial(copy_context().run, task))

    def _serve(self) -> None:
        while True:
            self.tasks.get()()


_shared = _Shared()
_this_thread = threading.local()


def _start_afresh() -> None:
    global _shared
    _set_limits(_shared.lowered)
    _shared = _Shared()
    vars(_this_thread).clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)  # a child inherits the pool but not its threads


@cache
def _blas(with_scipy: bool) -> Any:
    """The loaded BLAS libraries. The scan is slow, and only SciPy's arrival changes its answer."""
    from threadpoolctl import ThreadpoolController

    # Freeing one large array teaches glibc to reuse blocks' temporaries and not fault them in each time.
    np.empty(31 * 2**20, np.uint8)
    return ThreadpoolController().select(user_api="blas")


def _set_limits(limits: dict[Any, int]) -> None:
    # threadpoolctl reserves OpenBLAS's limit for the thread that set it, until that leaves a `with` block.
    # An empty block ends the reservation at once, so that whichever fit ends last can restore the limit.
    if limits:
        with _blas("scipy.linalg" in sys.modules).select(user_api=[]).limit():
            for library, threads in limits.items():
                library.set_num_threads(threads)


def _limits_each_thread(library: Any) -> bool:
    return library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"


@contextmanager
def own_threads() -> Iterator[int]:
    """Hold BLAS to one thread and yield how many it had, which is how many the user allows us."""
    shared = _shared
    with shared.lock:
        found = {each: each.num_threads or 1 for each in _blas("scipy.linalg" in sys.modules).lib_controllers}
        if not shared.holders:
            shared.threads = min(found.values(), default=os.cpu_count() or 1)
        lowered = {library: threads for library, threads in found.items() if threads > 1}
        _set_limits(dict.fromkeys(lowered, 1))
        own = {
            library: lowered.pop(library)
            for library in found
            if library in lowered and _limits_each_thread(library)
        }
        shared.lowered |= lowered
        shared.holders += 1
    try:
        yield shared.threads
    finally:
        with shared.lock:
            shared.holders -= 1
            if not shared.holders:
                own, shared.lowered = own | shared.lowered, {}
            _set_limits(own)


@contextmanager
def _serially(hold_blas: bool = True) -> Iterator[None]:
    was_busy, _this_thread.busy = getattr(_this_thread, "busy", False), True
    try:
        with own_threads() if hold_blas else nullcontext():
            yield
    finally:
        _this_thread.busy = was_busy


def threads_for(design: Design) -> AbstractContextManager[Any]:
    """The setting for work on such rows. A device has its own threads, and belongs to the calling one."""
    return own_threads() if design.on_host else _serially(isinstance(design, Dense) and design.on_cpu)


def fold(
    function: Callable[[Item], Result], items: Sequence[Item], combine: Callable[[Result, Result], Result]
) -> Result:
    """Run `function` on the items in threads and combine the results in item order.

    The fixed order makes the answer independent of the number of threads. A nested call runs serially.
    """
    if len(items) == 1:
        return function(items[0])
    if getattr(_this_thread, "busy", False):
        return reduce(combine, map(function, items))

    pending = list(enumerate(items))[::-1]
    finished: dict[int, Result] = {}
    total: list[Result] = []
    errors: list[BaseException] = []
    turn = working = 0
    state = threading.Condition()

    def work() -> None:
        nonlocal turn, working
        with state:
            if not pending:  # a worker that comes late must touch nothing
                return
            working += 1
        try:
            with _serially():
                while True:
                    with state:
                        while turn in finished:
                            result = finished.pop(turn)
                            total[:] = [combine(total[0], result) if turn else result]
                            turn += 1
                        if not pending:
                            return
                        position, item = pending.pop()
                    finished[position] = function(item)
        except BaseException as error:
            errors.append(error)
        finally:
            with state:
                pending.clear()  # after an error or Ctrl-C, the other threads stop too
                working -= 1
                state.notify()

    with own_threads() as threads:
        _shared.run_on(min(threads, len(items)) - 1, work)
        work()
        with state:
            state.wait_for(lambda: not working)
    if errors:
        raise errors[0]
    return total.pop()


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, computed in threads."""
    return fold(lambda item: [function(item)], items, list.__iadd__) if items else []
