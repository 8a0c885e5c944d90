"""Long work says how far it is; whoever listens decides what to show."""

from collections.abc import Callable
from contextvars import ContextVar

Listener = Callable[[str, float, float | None], None]

listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def advance(stage: str, done: float, total: float | None = None) -> None:
    """Report that `stage` has reached `done` of `total`, which is None when unknown."""
    if (listen := listener.get()) is not None:
        listen(stage, done, total)
