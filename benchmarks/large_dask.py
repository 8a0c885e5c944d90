"""logitkit against dask-ml on a local cluster of worker processes, with the rounds and bytes of a fit."""

import os
import time
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any
from unittest import mock

import numpy as np
import psutil

import logitkit as lk
from benchmarks import environments, large_data, page, results
from benchmarks.problem import Problem

PARTITIONS, PARTITION_ROWS = 16, 500_000
# The peer is given the fewest iterations that reach the gap, which is kinder than any tolerance.
# Its penalty is on scaled columns and the intercept, so both fit without one.
ITERATIONS = {"newton": range(3, 12), "admm": (1, 2, 4, 8), "lbfgs": (8, 16, 32, 64)}


def collections(partition_rows: int) -> tuple[Any, Any]:
    """X and y, made on the workers and held there."""
    import dask
    import dask.array as da
    from distributed import wait

    pieces = [dask.delayed(large_data.rows, nout=2)(seed, partition_rows) for seed in range(PARTITIONS)]
    X = da.concatenate([da.from_delayed(X, (partition_rows, large_data.COLUMNS), float) for X, _ in pieces])
    y = da.concatenate([da.from_delayed(y, (partition_rows,), np.int64) for _, y in pieces])
    held = dask.persist(X, y)
    wait(held)
    return held


def timed(fit: Callable[[], Any], problem: Problem) -> tuple[float, float]:
    """The seconds that a fit takes, and its objective."""
    start = time.perf_counter()
    model = fit()
    return time.perf_counter() - start, problem.objective(np.ravel(model.intercept_), model.coef_, 0.0)


def traffic(fit: Callable[[], Any]) -> list[int]:
    """The bytes on the loopback interface in each round of a fit, Dask's own messages included."""
    from logitkit.streams.cluster import Partitions

    def sent() -> int:
        return psutil.net_io_counters(pernic=True)["lo"].bytes_sent

    def counted(*arguments: Any) -> Any:
        result = gather(*arguments)
        marks.append(sent())
        return result

    marks, gather = [sent()], Partitions.gather
    with mock.patch.object(Partitions, "gather", counted):
        fit()
    return np.diff(marks).tolist()


def peer(solver: str, X: Any, y: Any, problem: Problem, best: float, limit: float) -> tuple[float, float]:
    """The time and gap of the first run that reaches the gap, or that takes longer than `limit`."""
    from dask_ml.linear_model import LogisticRegression

    for count in ITERATIONS[solver]:
        model = LogisticRegression(solver=solver, C=np.inf, tol=0.0, max_iter=count)
        seconds, value = timed(lambda model=model: model.fit(X, y), problem)
        if value / best - 1 <= results.PEER_GAP or seconds > limit:
            break
    return seconds, value / best - 1


def main() -> None:
    scale = large_data.start("large_dask", __doc__, str(environments.python("dask")))
    from distributed import Client, LocalCluster

    warnings.simplefilter("ignore")
    workers = len(os.sched_getaffinity(0))
    cluster = LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        X, y = collections(round(PARTITION_ROWS * scale))
        problem = Problem(X.compute(), y.compute())
        in_memory = lk.LogisticRegression(C=np.inf, tol=1e-12).fit(problem.X, problem.y)
        best = problem.objective(in_memory.intercept_, in_memory.coef_, 0.0)

        def fit() -> Any:
            return lk.LogisticRegression(C=np.inf).fit(X, y)

        ours, value = min(timed(fit, problem) for _ in range(3))
        rounds = traffic(fit)
        rows = [["logitkit", page.duration(ours), f"{max(value / best - 1, 0):.0e}", ""]]
        fastest = np.inf
        for solver in ITERATIONS:
            seconds, gap = peer(solver, X, y, problem, best, fastest)
            fastest = min(fastest, seconds) if gap <= results.PEER_GAP else fastest
            ratio = f"{seconds / ours:.1f}x" + ("" if gap <= results.PEER_GAP else ", short of the gap")
            rows.append([f"dask-ml, {solver}", page.duration(seconds), f"{max(gap, 0):.0e}", ratio])

    n_rows = X.shape[0]
    text = (
        f"{page.table(['Solver', 'Time', 'Gap', 'Ratio'], rows)}\n\n"
        f"Binary and unpenalised, {n_rows / 1e6:g}M x {large_data.COLUMNS} on {workers} worker processes, "
        f"against dask-ml {version('dask-ml')}; the goal is 6x. logitkit took {len(rounds)} rounds and sent "
        f"{sum(rounds) / 1e6:.1f} MB. Measured on {results.machine()}."
    )
    large_data.finish("dask", text, scale)


if __name__ == "__main__":
    main()
