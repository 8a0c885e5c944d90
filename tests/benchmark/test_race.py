"""The benchmark's verdicts, on contenders whose fate is known. It forks, so it gets a process of its own."""

import json
import subprocess
import sys

import pytest
from support import ROOT

SCRIPT = """
import json, signal
from dataclasses import replace
from benchmarks import ours, peers, workloads
from benchmarks.problem import Contender
from benchmarks.race import race

workload = workloads.fitted("small", "Small", workloads.drawn(500, 5, "raw"), [], None)
rivals = [
    peers.CHOLESKY,
    replace(peers.LBFGS, tolerances=[1e9]),
    Contender("endless", lambda problem: lambda tolerance: signal.pause()),
    Contender("broken", lambda problem: 1 / 0),
]
result = race(workload, 1, rivals)
print(json.dumps([[entry.outcome for entry in [result.ours, *result.peers]], result.rival.name]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads /proc")
def test_only_a_peer_that_reaches_the_gap_counts():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=ROOT, capture_output=True, text=True, check=True
    )
    outcomes, rival = json.loads(done.stdout)
    assert outcomes == ["reached", "reached", "missed", "stopped", "failed"]
    assert rival == "scikit-learn newton-cholesky"
