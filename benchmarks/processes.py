"""Contenders that are separate processes, and the memory that a process uses. Linux only."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.environments import SCRIPTS
from benchmarks.problem import Answer, Contender, Problem, Run


def _status(pid: int, field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0  # a process that has just ended reports nothing


def watch_memory(pid: int) -> Callable[[], int]:
    """Reset the process's high-water mark. The result tells how many bytes it has since risen by."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = _status(pid, "VmRSS")
    return lambda: _status(pid, "VmHWM") - before


def whole_process(program: str, *arguments: Any, **variables: str) -> Answer:
    """Run one of this environment's programs to its end, for its peak memory."""
    command = [str(Path(sys.executable).with_name(program)), *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | variables)
    peak = 0
    while process.poll() is None:
        peak = max(peak, _status(process.pid, "VmHWM"))
        time.sleep(0.002)
    if process.returncode:
        raise RuntimeError(f"{program} ended with status {process.returncode}")
    return Answer(memory=peak)


def serve(interpreter: Sequence[Any], script: str, method: str, problem: Problem) -> Run:
    """Start a script that loads the problem once, then fits and times it for each tolerance sent to it."""
    rows, columns = problem.X.shape
    for name, values in {"X": problem.X.T, "y": problem.y, "penalties": problem.penalties}.items():
        np.ascontiguousarray(values, float).tofile(name)
    command = [*interpreter, SCRIPTS / script, method, str(rows), str(columns), str(problem.l1_ratio)]
    ask = _server(command)

    def run(tolerance: float) -> Answer:
        (seconds,), memory = ask(tolerance)
        table = np.fromfile("coefficients").reshape(len(problem.penalties), -1)
        return Answer(table[:, :-columns], table[:, -columns:], seconds=seconds, memory=memory)

    return run


def r_peer(name: str, package: str, call: str, value: str = "NaN", setup: str = "") -> Contender:
    """Time one R `call` on the problem's frame, `d`. `value` gets the objective from its result, `fit`."""

    def prepare(problem: Problem) -> Run:
        problem.frame.to_csv("frame.csv", index=False)
        Path("parts.R").write_text("\n".join(f"{{{code}}}" for code in (setup, call, value)))
        ask = _server(["Rscript", SCRIPTS / "call.R", package])

        def run(_: None) -> Answer:
            (seconds, found), memory = ask(0)
            return Answer(seconds=seconds, memory=memory, value=None if np.isnan(found) else found)

        return run

    return Contender(name, prepare, lambda answer: answer, needs=[f"R:{package}"])


def _server(command: Sequence[Any]) -> Callable[[float], tuple[list[float], int]]:
    """Start a process that answers each line with a line of numbers. Its rise in memory comes with them."""
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    requests, replies = process.stdin, process.stdout
    assert requests and replies
    if not replies.readline():
        raise RuntimeError(f"{command[1]} did not start")

    def ask(request: float) -> tuple[list[float], int]:
        risen = watch_memory(process.pid)
        print(request, file=requests, flush=True)
        return [float(word) for word in replies.readline().split()], risen()

    return ask
