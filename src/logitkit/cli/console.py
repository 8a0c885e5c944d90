"""Results go to standard output. Warnings and progress go to standard error, progress only on a terminal."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from logitkit import progress

_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def show(text: str) -> None:
    """Print a result."""
    progress.clear()
    print(text)


def say(text: str) -> None:
    """Print a remark or an error."""
    progress.clear()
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
    # Unwinding, unlike dying on the spot, removes temporary files. An ignored signal (nohup) stays ignored.
    caught = [number for number in _ENDING_SIGNALS if signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings(), progress.watched():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"warning: {message}")
            yield
    finally:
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
