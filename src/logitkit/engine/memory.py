"""How much memory there is, so that hopeless work is refused before it starts."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from logitkit.errors import DataError

_ALWAYS_THERE = 64 * 2**20


def cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """The memory limits of this process's control groups and of all above them, in versions 1 and 2.

    Slurm and systemd set theirs on a parent group. A container shows its own group as the topmost.
    """
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        mount, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            with suppress(OSError, ValueError):  # hidden from this process, or "max"
                yield int((root / "sys/fs/cgroup" / mount / level / file).read_text())


def available_memory() -> int:
    """Bytes that this process can still allocate: the least that machine, container and ulimit allow."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    limits = [psutil.virtual_memory().available]
    limits += [limit - used.rss for limit in cgroup_limits()]
    if hasattr(psutil, "RLIMIT_AS") and (address_space := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(address_space - used.vms)
    return max(min(limits), 0)


def fits_in_memory(size: float) -> bool:
    return size < _ALWAYS_THERE or size < available_memory()


def require_memory(size: float, what: str, advice: str) -> None:
    if not fits_in_memory(size):
        free = available_memory()
        raise DataError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and {free / 1e9:,.1f} GB is free. {advice}"
        )
