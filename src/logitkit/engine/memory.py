"""How much memory there is, so that hopeless work is refused before it starts."""

from pathlib import Path

from logitkit.errors import DataError

_ALWAYS_THERE = 64 * 2**20


def available_memory() -> int:
    """Bytes that this process can still allocate: the least that machine, container and ulimit allow."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    limits = [psutil.virtual_memory().available]
    container = Path("/sys/fs/cgroup/memory.max")
    if container.exists() and (cap := container.read_text().strip()).isdigit():
        limits.append(int(cap) - used.rss)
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
