"""The engine in awkward surroundings: late threads, control groups, a damaged cache and a terminal."""

import io
import os
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import logitkit as lk
from logitkit import progress
from logitkit.engine.memory import cgroup_limits


def python(script, **variables):
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=os.environ | variables
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_a_fit_in_a_thread_that_outlives_the_main_one():
    script = """
import threading, numpy as np
from logitkit import LogisticRegression
X = np.random.default_rng(0).normal(size=(200_000, 12))
def late():
    threading.main_thread().join()
    print(LogisticRegression().fit(X, X[:, 0] > X[::-1, 1]).coef_.argmax())
threading.Thread(target=late).start()
"""
    assert python(script) == "0"


@pytest.mark.parametrize(
    ("membership", "files", "least"),
    [
        ("0::/", {"memory.max": "500"}, 500),
        ("0::/slurm/job/step", {"slurm/job/memory.max": "300", "slurm/job/step/memory.max": "max"}, 300),
        ("5:cpu:/a\n4:memory:/a/b\n0::/", {"memory/a/memory.limit_in_bytes": "200"}, 200),
        ("4:cpu,memory:/docker/unseen", {"memory/memory.limit_in_bytes": "100"}, 100),
        ("0::/mine", {"other/memory.max": "50"}, None),
    ],
    ids=["container", "nested", "version 1", "version 1 container", "another's"],
)
def test_memory_limits_of_control_groups(tmp_path, membership, files, least):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {"proc/self/cgroup": membership}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert min(cgroup_limits(tmp_path), default=None) == least


def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path):
    script = """
import numpy as np
from logitkit.engine.kernels import sparse
sparse.gram(np.array([3.0]), np.array([0]), np.array([0, 1]), np.ones(1), out := np.zeros((1, 1)))
print(out.item())
print(sum(sparse.gram.stats.cache_hits.values()))
"""

    def run():
        return python(script, NUMBA_CACHE_DIR=str(tmp_path)).split()

    assert run() == ["9.0", "0"]
    (index,), (code,) = tmp_path.rglob("*.nbi"), tmp_path.rglob("*.nbc")
    for file in index, code:
        file.write_bytes(file.read_bytes()[:40])
    assert run() == ["9.0", "0"]
    assert run() == ["9.0", "1"]  # it has mended itself
    index.unlink()
    index.mkdir()  # which even root can neither read nor replace
    assert run() == ["9.0", "0"]


def test_small_fits_compile_nothing():
    script = """
import sys, numpy as np, logitkit as lk
from scipy import sparse
X = np.random.default_rng(0).normal(size=(150, 400))
y = X[:, 0] > X[::-1, 1]
for rows in X[:, :8], X, sparse.csr_array(X * (X > 1)):
    lk.LogisticRegression().fit(rows, y), lk.LogisticRegression(l1_ratio=1).fit(rows, y)
    lk.regularization_path(rows, y, penalties=10)
print("numba" in sys.modules)
"""
    assert python(script) == "False"


@pytest.fixture
def long_fit(monkeypatch):
    monkeypatch.setattr(progress, "_PATIENCE", 0.0)
    X = np.random.default_rng(0).normal(size=(200, 3))
    return lambda: lk.LogisticRegression().fit(X, X[:, 0] > X[::-1, 1])


@pytest.mark.parametrize(("terminal", "setting", "shown"), [(1, "", True), (0, "", False), (1, "0", False)])
def test_progress_shows_only_on_a_terminal_and_is_wiped(long_fit, monkeypatch, terminal, setting, shown):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setenv("LOGITKIT_PROGRESS", setting)
    long_fit()
    assert ("Fitting" in screen.getvalue()) == shown
    assert not screen.getvalue().removesuffix("\r").split("\r")[-1].strip()


def test_progress_in_a_notebook(long_fit, monkeypatch):
    ipython = mock.Mock(get_ipython=lambda: SimpleNamespace(kernel=None))
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    long_fit()
    handle = ipython.display.DisplayHandle()
    assert "Fitting" in handle.display.call_args[0][0]["text/plain"]
    assert handle.update.call_args[0][0] == {"text/plain": ""}
