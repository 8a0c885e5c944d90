"""The method: each contender's time to the optimum, in a forked process of its own under a time cap."""

import ctypes
import gc
import math
import multiprocessing
import os
import signal
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from typing import Any
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.problem import Contender, Problem, Run, Workload
from benchmarks.processes import watch_memory
from benchmarks.results import OUR_GAP, PEER_GAP, Entry, Result
from logitkit.engine import threads as engine_threads

LONGEST = 150.0  # seconds, for a run that nothing else bounds
REPEAT_FOR = 0.5  # seconds
PATIENCE = 10.0  # seconds that a first peer gets, even where the goal is met sooner
LONG = 2.0  # seconds: a run this long is not repeated

Values = dict[float, float]  # the objective at each penalty
Report = Callable[[Entry, Values], None]


def race(workload: Workload, scale: float, peers: list[Contender]) -> Result:
    """Run logitkit, then each peer. A peer is waited for until the goal is met or another peer has won."""
    problem = workload.build(scale)
    best: Values = {}

    def enter(contender: Contender, cap: float, is_peer: bool = False) -> tuple[Entry, Values]:
        entry, values = _in_child(
            lambda report: _search(contender, problem, best, cap, is_peer, report),
            contender.name,
            workload.threads,
        )
        best.update({at: min(value, best.get(at, math.inf)) for at, value in values.items()})
        return (replace(entry, cap=cap) if entry.outcome == "stopped" else entry), values

    if workload.reference:
        contender, tolerance = workload.reference
        enter(replace(contender, tolerances=[tolerance], compiles=False), cap=0)
    runs = [enter(workload.ours, LONGEST)]
    bound = min(LONGEST, max(PATIENCE, (workload.goal or 1) * runs[0][0].seconds))
    for peer in peers:
        runs.append(enter(peer, 1.2 * bound + 0.5, is_peer=True))
        if runs[-1][0].outcome == "reached":
            bound = min(bound, runs[-1][0].seconds)

    # A later contender may have found a lower objective, so every gap is settled last.
    ours, *others = (
        _judged(entry, values, best, PEER_GAP if index else OUR_GAP)
        for index, (entry, values) in enumerate(runs)
    )
    raced = {peer.name for peer in peers}
    others += [
        Entry(p.name, "not run")
        for p in (*workload.peers, *workload.outsiders)
        if peers and p.name not in raced
    ]
    product = _product_seconds(problem, workload.threads)
    result = Result(
        workload.title, ours, others, workload.goal, workload.memory_goal, _size(problem), product
    )
    if workload.scaling:
        alone, shares = _in_child(lambda report: _on_one_core(workload.ours, problem, report), ours.name, 1)
        result.one_core, result.serial_share = alone.seconds, shares.get(0.0)
        result.product_speedup = product and (_product_seconds(problem, 1) or 0) / product
    return result


def _on_one_core(contender: Contender, problem: Problem, report: Report) -> None:
    """Report the best time, and the share of it that was spent outside the work that threads would share."""
    run, serially, shared, timings = contender.prepare(problem), engine_threads._serially, [], []

    @contextmanager
    def clocked(*arguments: Any) -> Iterator[None]:
        start = time.perf_counter()
        with serially(*arguments):
            yield
        shared.append(time.perf_counter() - start)

    with mock.patch.object(engine_threads, "_serially", clocked):
        while len(timings) < 4 and (not timings or timings[-1][0] < LONG):
            shared.clear()
            timings.append((_timed(run, None, LONGEST)[0], sum(shared)))
    seconds, in_threads = min(timings)
    report(Entry(contender.name, "reached", seconds), {0.0: 1 - in_threads / seconds})


def _gap(values: Values, best: Values) -> float | None:
    gaps = [
        max(0, value / best.get(at, value) - 1) if math.isfinite(value) else 1e99
        for at, value in values.items()
    ]
    return max(gaps, default=None)


def _judged(entry: Entry, values: Values, best: Values, allowed: float) -> Entry:
    gap = _gap(values, best)
    missed = entry.outcome == "reached" and gap is not None and gap > allowed
    return replace(entry, gap=gap, outcome="missed" if missed else entry.outcome)


def _search(
    contender: Contender, problem: Problem, best: Values, cap: float, is_peer: bool, report: Report
) -> None:
    """Tighten the tolerance until the gap is reached, reporting each run; then keep the best of some repeats.

    A cap of 0 asks for one run, however long.
    """
    run = contender.prepare(problem)
    if contender.compiles:
        _timed(run, contender.tolerances[0], LONGEST)

    for attempt, tolerance in enumerate(contender.tolerances):
        run = contender.prepare(problem) if contender.remembers else run
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # or memory that an earlier run freed would be reused unseen
        risen = watch_memory(os.getpid())
        seconds, result = _timed(run, tolerance, cap)
        memory, answer = risen(), contender.read(result)
        values = answer.values(problem)
        entry = Entry(
            contender.name, "reached", answer.seconds or seconds, tolerance, answer.memory or memory
        )
        if is_peer:
            entry = _judged(entry, values, best, PEER_GAP)
        report(entry, values)
        if entry.outcome == "reached":
            break
        if attempt and seconds > cap / 1.2:  # a tighter tolerance can only take longer still
            return

    deadline = time.perf_counter() + REPEAT_FOR
    while cap and entry.outcome == "reached" and seconds < LONG and time.perf_counter() < deadline:
        run = contender.prepare(problem) if contender.remembers else run
        seconds, result = _timed(run, tolerance, 0)
        entry.seconds = min(entry.seconds, getattr(result, "seconds", None) or seconds)
    report(entry, values)


def _timed(run: Run, tolerance: float | None, cap: float) -> tuple[float, Any]:
    with _alarm(cap):
        start = time.perf_counter()
        result = run(tolerance)
        return time.perf_counter() - start, result


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    """End this process after so many seconds. With no handler, the signal stops compiled code too."""
    signal.setitimer(signal.ITIMER_REAL, seconds)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)


def _in_child(work: Callable[[Report], None], name: str, threads: int | None) -> tuple[Entry, Values]:
    """The last report of `work`, marked if it was stopped or failed."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    entry, values = Entry(name, "failed"), {}
    with tempfile.TemporaryDirectory() as folder:
        child = multiprocessing.get_context("fork").Process(
            target=_child, args=(work, name, threads, folder, sender)
        )
        child.start()
        sender.close()
        assert child.pid
        try:
            with suppress(EOFError):
                while True:
                    entry, values = receiver.recv()
            child.join()
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)  # whatever the child started goes with it
    if child.exitcode == -signal.SIGALRM:
        return replace(entry, outcome="stopped"), values
    if child.exitcode:
        return Entry(name, "failed", error=f"ended with status {child.exitcode}"), {}
    return entry, values


def _child(
    work: Callable[[Report], None], name: str, threads: int | None, folder: str, sender: Connection
) -> None:
    os.setsid()
    os.chdir(folder)
    warnings.simplefilter("ignore")
    if threads:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
        threadpool_limits(threads)
    try:
        work(lambda entry, values: sender.send((entry, values)))
    except Exception as error:
        sender.send((Entry(name, "failed", error=f"{type(error).__name__}: {error}"), {}))


def _size(problem: Problem) -> int:
    X = problem.matrix
    return X.nbytes if isinstance(X, np.ndarray) else X.data.nbytes + X.indices.nbytes + X.indptr.nbytes


def _product_seconds(problem: Problem, threads: int | None) -> float | None:
    """The time of the scores alone: bound by the memory bus for one class, and by BLAS for many."""
    X, classes = problem.X, len(np.unique(problem.y))
    if not isinstance(X, np.ndarray) or problem.file or X.size < 1e6:
        return None
    slopes = np.ones(
        (X.shape[1], classes) if classes > 2 and problem.loss != "ordinal" else X.shape[1], X.dtype
    )
    with threadpool_limits(threads):
        return min(timeit.repeat(lambda: X @ slopes, number=1, repeat=5))
