"""`logitkit fit` on files beyond its memory limit. The full size needs 18 GB of disk, 12 GB of memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import logitkit as lk
from benchmarks import large_data, page, results
from benchmarks.problem import Problem

FILE_ROWS = 1_000_000
CASES = [("csv", 2), ("parquet", 5), ("parquet", 50)]  # the format, and the number of files
NAMES = {"csv": "CSV", "parquet": "Parquet"}
READ = {"csv": pyarrow.csv.read_csv, "parquet": pyarrow.parquet.read_table}

# The command, followed by its passes (the reading is the first) and its peak resident memory.
COUNTED_COMMAND = """
import re, sys
from unittest import mock
from logitkit.cli import main
from logitkit.streams.spill import Spill

with mock.patch.object(Spill, "reduce", autospec=True, side_effect=Spill.reduce) as reduce:
    assert main() == 0
peak = re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1]
print([1 + reduce.call_count, int(peak) * 1024])
"""


def write(path: Path, X: np.ndarray, y: np.ndarray) -> None:
    table = pa.table({**{f"x{j}": column for j, column in enumerate(X.T.copy())}, "y": y})
    if path.suffix == ".csv":
        pyarrow.csv.write_csv(table, path)
    else:
        pyarrow.parquet.write_table(table, path, use_dictionary=["y"])


def measure(kind: str, n_files: int, file_rows: int, folder: Path) -> list[str]:
    paths = [folder / f"part{number:02}.{kind}" for number in range(n_files)]
    for number, path in enumerate(paths):
        write(path, *large_data.rows(number, file_rows))
    os.sync()  # or the timings would include writing these files

    start = time.perf_counter()
    for path in paths:
        READ[kind](path)
    reading = time.perf_counter() - start

    options = ["--target", "y", "--memory-limit", "1MB", "-o", folder / "model.json"]
    start = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-c", COUNTED_COMMAND, "fit", folder / f"*.{kind}", *options]
    )
    seconds = time.perf_counter() - start
    passes, memory = json.loads(output.splitlines()[-1])

    return [
        f"{n_files * file_rows / 1e6:g}M x {large_data.COLUMNS}, {NAMES[kind]}",
        f"{sum(path.stat().st_size for path in paths) / 1e9:.1f} GB",
        f"{memory / 1e6:.0f} MB",
        str(passes),
        f"{gap(lk.load(folder / 'model.json'), paths, file_rows):.0e}",
        page.duration(seconds),
        page.duration(reading),
    ]


def gap(streamed: "lk.Model", paths: list[Path], file_rows: int) -> float:
    """The relative distance between the objective of the streamed fit and that of the same rows in memory."""
    X, y = np.empty((len(paths), file_rows, large_data.COLUMNS)), np.empty((len(paths), file_rows), np.int8)
    for number, path in enumerate(paths):
        *columns, y[number] = (column.to_numpy() for column in READ[path.suffix[1:]](path))
        X[number] = np.array(columns).T
        path.unlink()  # which frees its cache for X
    problem = Problem(X.reshape(y.size, -1), y.ravel())
    in_memory = lk.LogisticRegression(C=np.inf, tol=1e-12).fit(problem.X, problem.y)
    best = problem.objective(in_memory.intercept_, in_memory.coef_, 0.0)
    return abs(problem.objective(streamed.intercepts, streamed.slopes, 0.0) / best - 1)


def main() -> None:
    scale = large_data.start("large_stream", __doc__)
    rows = []
    for kind, n_files in CASES:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(kind, n_files, round(FILE_ROWS * scale), Path(folder)))
    header = ["Rows", "Files", "Peak memory", "Passes", "Gap", "Time", "Arrow's reading"]
    text = f"{page.table(header, rows)}\n\nThe whole `logitkit fit` process, on {results.machine()}."
    large_data.finish("stream", text, scale)


if __name__ == "__main__":
    main()
