"""What a race found, and the file that keeps the latest result of each workload."""

import datetime
import json
import os
import platform
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from logitkit import __version__

FILE = Path(__file__).with_name("results.json")
OUR_GAP, PEER_GAP = 1e-7, 1e-6


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model[1] if model else platform.machine()}, {datetime.date.today()}"


@dataclass
class Entry:
    """One contender's last run. If it was stopped, at `cap` seconds, the rest is from the run before."""

    name: str
    outcome: Literal["reached", "missed", "stopped", "failed", "not run"]
    seconds: float = 0.0
    tolerance: float | None = None
    memory: int | None = None
    gap: float | None = None
    cap: float = 0.0
    error: str = ""


@dataclass
class Result:
    title: str
    ours: Entry
    peers: list[Entry]
    goal: float | None
    memory_goal: float | None
    size: int  # of X, in bytes
    product: float | None  # seconds of one product of X with the coefficients
    one_core: float | None = None  # logitkit's seconds there
    serial_share: float | None = None  # of those, outside the work that threads share
    product_speedup: float | None = None  # of all cores over one
    machine: str = field(default_factory=machine)
    release: str = __version__

    @property
    def rival(self) -> Entry | None:
        """The fastest peer that reached the gap; failing that, the soonest to be stopped or to end short."""
        reached = [peer for peer in self.peers if peer.outcome == "reached"]
        stopped = [peer for peer in self.peers if peer.outcome == "stopped"]
        short = [peer for peer in self.peers if peer.outcome == "missed"]
        return min(reached or stopped or short, key=lambda peer: peer.cap or peer.seconds, default=None)

    @property
    def ratio(self) -> float | None:
        """The rival's time over ours: only a lower bound unless the rival reached the gap."""
        if self.rival is None or self.ours.outcome != "reached":
            return None
        return (self.rival.cap or self.rival.seconds) / self.ours.seconds


def load() -> dict[str, Result]:
    saved = json.loads(FILE.read_text()) if FILE.exists() else {}
    return {
        name: Result(
            **row | {"ours": Entry(**row["ours"]), "peers": [Entry(**peer) for peer in row["peers"]]}
        )
        for name, row in saved.items()
    }


def save(name: str, result: Result) -> None:
    results = load() | {name: result}
    lines = (f"{json.dumps(key)}: {json.dumps(asdict(row))}" for key, row in results.items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
