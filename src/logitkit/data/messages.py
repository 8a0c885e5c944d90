"""Phrases that the messages about data share."""

from collections.abc import Collection
from itertools import islice


def quoted(value: object, width: int = 60) -> str:
    """A cell as a message shows it: in quotes if it is text, and cut if it is long."""
    return repr(value[: width - 3] + "..." if isinstance(value, str) and len(value) > width else value)


def listing(items: Collection[str], most: int = 10) -> str:
    """The first few items, separated by commas."""
    shown = ", ".join(islice(items, most))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def values(items: Collection[object], most: int = 10) -> str:
    return listing([quoted(item) for item in items], most)


def count(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}" + ("" if number == 1 else "s")


def option(name: str, value: object) -> str:
    """An option as both Python and the command spell it."""
    if isinstance(value, bool):
        return f"{name}={value} (--{'' if value else 'no-'}{name})"
    typed = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    typed = typed if typed.replace("_", "").replace(".", "").replace(",", "").isalnum() else repr(typed)
    return f"{name}={value!r} (--{name.replace('_', '-')} {typed})"
