"""Long work says how far it is, on one line of a terminal or a notebook that is wiped when the work ends.

Nothing is written to a file or a pipe, or anywhere if the environment variable LOGITKIT_PROGRESS is 0.
"""

import os
import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

_PATIENCE = 1.0  # seconds before work counts as long
_REDRAW = 0.2  # seconds
_BAR_WIDTH = 20


class _Line:
    """What is shown of one piece of work. `draw` replaces the text, and wipes it if given none."""

    def __init__(self, draw: Callable[[str], None]) -> None:
        self._draw, self._lock = draw, threading.Lock()
        self._started = time.monotonic()
        self._due = self._started + _PATIENCE
        self._visible = self._counting = False

    def advance(self, stage: str, done: float, total: float | None) -> None:
        if total is None and self._counting:  # the fits inside a path, say, would only make it flicker
            return
        self._counting = total is not None and done < total
        if (now := time.monotonic()) >= self._due:
            self._due = now + _REDRAW
            filled = "#" * int(_BAR_WIDTH * min(done / total, 1)) if total else ""
            how_far = f"[{filled:{_BAR_WIDTH}}] {done:,.0f} of {total:,.0f}" if total else f"{done:,.0f}"
            self.show(f"{stage}: {how_far}, {now - self._started:.0f} s")

    def show(self, text: str) -> None:
        with self._lock, suppress(OSError, ValueError):  # a terminal that has gone must not stop the work
            if text or self._visible:
                self._visible = bool(text)
                self._draw(text)


_line: ContextVar[_Line | None] = ContextVar("line", default=None)
# A program may follow the stages itself: this is called with the arguments of each `advance`.
listener: ContextVar[Callable[[str, float, float | None], None] | None] = ContextVar("listener", default=None)


def _on_terminal(text: str) -> None:
    width = shutil.get_terminal_size().columns - 1
    sys.stderr.write(f"\r{text[:width]:{width}}\r")
    sys.stderr.flush()


def _display() -> Callable[[str], None] | None:
    ipython: Any = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        handle = ipython.display.DisplayHandle()
        calls = iter([handle.display])  # the first call makes the cell's output, and later ones replace it
        return lambda text: next(calls, handle.update)({"text/plain": text}, raw=True)
    with suppress(AttributeError, ValueError):  # standard error may be missing or closed
        return _on_terminal if sys.stderr.isatty() else None
    return None


@contextmanager
def watched() -> Iterator[None]:
    """Show the progress of the work inside, once it proves long. Also a decorator; the outermost counts."""
    if _line.get() or not (draw := _display()) or os.environ.get("LOGITKIT_PROGRESS") == "0":
        yield
        return
    token = _line.set(_Line(draw))
    try:
        yield
    finally:
        clear()
        _line.reset(token)


def advance(stage: str, done: float, total: float | None = None) -> None:
    """Report that `stage` has reached `done` of `total`, which is None when unknown."""
    if listen := listener.get():
        listen(stage, done, total)
    if line := _line.get():
        line.advance(stage, done, total)


def announce(text: str) -> None:
    """Say at once what is about to take seconds with no steps to count."""
    if line := _line.get():
        line.show(text)


def clear() -> None:
    """Wipe the line, before other output."""
    announce("")
