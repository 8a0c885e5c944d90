"""Plain threads over blocks of work.

Numba's own threading kills forked children or aborts under two Python threads, and BLAS threads fight
ours for the cores. So kernels are serial, BLAS is held to one thread, and this pool does the sharing.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import copy_context
from functools import cache, reduce
from typing import Any, TypeVar

import numpy as np

from logitkit.engine.designs import Dense, Design

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Shared:
    """What all fits in this process share."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.pool = ThreadPoolExecutor(os.cpu_count(), "logitkit")
        self.holders = 0
        self.threads = 1
        self.limit: Any = None


_shared = _Shared()
_this_thread = threading.local()


def _start_afresh() -> None:
    global _shared
    if _shared.holders:
        _shared.limit.restore_original_limits()
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)  # a child inherits the pool but not its threads


@cache
def _blas(with_scipy: bool) -> Any:
    """The loaded BLAS libraries. The scan is slow, and only SciPy's arrival changes its answer."""
    from threadpoolctl import ThreadpoolController

    # Freeing one large array teaches glibc to reuse blocks' temporaries and not fault them in each time.
    np.empty(31 * 2**20, np.uint8)
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def own_threads() -> Iterator[int]:
    """Hold BLAS to one thread and yield how many it had, which is how many the user allows us."""
    shared = _shared
    with shared.lock:
        if not shared.holders:
            blas = _blas("scipy.linalg" in sys.modules)
            shared.threads = min((library.num_threads for library in blas.lib_controllers), default=0)
            shared.limit = blas.limit(limits=1)
        shared.holders += 1
    try:
        yield shared.threads or os.cpu_count() or 1
    finally:
        with shared.lock:
            shared.holders -= 1
            if not shared.holders:
                shared.limit.restore_original_limits()


@contextmanager
def _serially(hold_blas: bool = False) -> Iterator[None]:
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
    turn = 0
    lock = threading.Lock()

    def work() -> None:
        nonlocal turn
        try:
            with _serially():
                while True:
                    try:
                        position, item = pending.pop()
                    except IndexError:
                        return
                    finished[position] = function(item)
                    with lock:
                        while turn in finished:
                            result = finished.pop(turn)
                            total[:] = [combine(total[0], result) if turn else result]
                            turn += 1
        finally:
            pending.clear()  # after an error or Ctrl-C, the other threads stop too

    with own_threads() as threads:
        # The context carries NumPy's error settings and the progress listener.
        helpers = [_shared.pool.submit(copy_context().run, work) for _ in range(min(threads, len(items)) - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return total[0]


def parallel_map(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, computed in threads."""
    return fold(lambda item: [function(item)], items, list.__iadd__) if items else []
