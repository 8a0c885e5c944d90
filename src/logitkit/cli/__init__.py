"""The `logitkit` command. Nothing heavy is imported until the flags have been read."""

import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from logitkit.cli.console import prepared_streams, say
from logitkit.cli.parser import parse
from logitkit.errors import DataError

_KILLED_BY = 128  # a shell reports a signal as this plus its number


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Whatever goes wrong is one message, never a traceback."""
    flags = parse(arguments)
    try:
        with prepared_streams():
            import_module(f"logitkit.cli.{flags.pop('command')}").run(**flags)
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has what it wanted. Python would complain when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except KeyboardInterrupt:
        say("interrupted")
        return _KILLED_BY + signal.SIGINT
    except Exception as error:
        if os.environ.get("LOGITKIT_DEBUG"):
            raise
        say(f"error: {_explain(error)}")
        return 1
    return 0


def _explain(error: Exception) -> str:
    if isinstance(error, DataError | ImportError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer columns or levels, a penalty, or a lower --memory-limit."
    return f"{type(error).__name__}: {error}\nThis is a bug in logitkit. LOGITKIT_DEBUG=1 shows where."
