"""Results go to standard output. Warnings and progress go to standard error, progress only on a terminal."""

import io
import os
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from logitkit import progress

_PATIENCE = 0.7  # seconds before work counts as long
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class _Bar:
    """One line that shows the current stage, once the work has proved long."""

    def __init__(self) -> None:
        self._since = time.monotonic()
        self._display: Any = None
        self._stage = ""

    def __call__(self, stage: str, done: float, total: float | None) -> None:
        if self._display is None:
            if time.monotonic() - self._since < _PATIENCE:
                return
            from rich.console import Console
            from rich.progress import Progress

            self._display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._display.start()
        if stage != self._stage:
            for task in self._display.task_ids:
                self._display.remove_task(task)
            self._stage, self._task = stage, self._display.add_task(stage.replace("[", r"\["), total=total)
        self._display.update(self._task, completed=done, total=total)

    def clear(self) -> None:
        if self._display is not None:
            self._display.stop()
        self._display, self._stage, self._since = None, "", time.monotonic()


_bar = _Bar()


def show(text: str) -> None:
    """Print a result."""
    _bar.clear()
    print(text)


def say(text: str) -> None:
    """Print a remark or an error."""
    _bar.clear()
    print(text, file=sys.stderr)


@contextmanager
def prepared_streams() -> Iterator[None]:
    """Set the streams, warnings and signals up for one command."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the caller
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8 in any locale; a terminal gets what it can show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    _bar.clear()
    token = progress.listener.set(_bar if sys.stderr.isatty() else None)
    # Unwinding, unlike dying on the spot, removes temporary files. An ignored signal (nohup) stays ignored.
    caught = [number for number in _ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            yield
    finally:
        _bar.clear()
        progress.listener.reset(token)
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def quiet_findings(shown_later: bool) -> Iterator[None]:
    """Hold back warnings about findings if the summary is about to repeat them on the same screen."""
    from logitkit.findings import FindingWarning

    with warnings.catch_warnings():
        if shown_later and sys.stdout.isatty() and sys.stderr.isatty():
            warnings.simplefilter("ignore", FindingWarning)
        yield
