"""What the benchmarks of files, Dask and GPUs share: their rows, and how they start and end."""

import argparse
import os
import sys

import numpy as np

from benchmarks import page

COLUMNS = 20


def rows(seed: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A piece of a binary data set with correlated columns in raw units. All seeds share one true model."""
    truth, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    lags = np.abs(np.subtract.outer(np.arange(COLUMNS), np.arange(COLUMNS)))
    mixing, slopes = np.linalg.cholesky(0.9**lags), truth.standard_normal(COLUMNS)
    X = random.standard_normal((count, COLUMNS)) @ mixing.T
    scores = X @ slopes * (2 / np.linalg.norm(slopes @ mixing)) - 0.5
    X += truth.uniform(-5, 5, COLUMNS)
    X *= 10 ** truth.uniform(-2, 3, COLUMNS)
    return X, (scores + random.logistic(size=count) > 0).astype(np.int64)


def start(module: str, description: str | None, interpreter: str = sys.executable) -> float:
    """Give the share of the full size, after starting again in `interpreter` with OpenBLAS's own kernel."""
    parser = argparse.ArgumentParser(prog=f"python -m benchmarks.{module}", description=description)
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the full size")
    scale = parser.parse_args().scale
    variables = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    if interpreter != sys.executable or len(variables) < len(os.environ):
        os.execve(interpreter, [interpreter, "-m", f"benchmarks.{module}", *sys.argv[1:]], variables)
    return scale


def finish(section: str, text: str, scale: float) -> None:
    """Show the result. A full-size one also goes into docs/benchmarks.md."""
    print(text)
    if scale == 1:
        page.publish(section, text)
