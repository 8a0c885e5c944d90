"""Figures and outcomes as people read them, in the summary, tables, pictures and the report."""

from collections.abc import Sequence
from math import floor, isfinite, log10
from typing import Any

import numpy as np

_MOST_DECIMALS = 6


def outcomes(target: str, classes: Sequence[Any], trials: bool = False) -> list[str]:
    """Each class as an outcome, such as `low = 1`. With `trials`, the target counts the events."""
    if trials:
        return [f"not {target}", target]
    return [f"{target} = {label}" if target else str(label) for label in classes]


def figure(value: Any, decimals: int = 4) -> str:
    """A count whole, a number to fixed decimals unless that would hide it, and nothing for a missing one."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if isinstance(value, int):
        return f"{value:,}"
    readable = value == 0 or 10.0**-decimals <= abs(value) < 1e6
    return f"{value + 0.0:.{decimals}f}" if readable else f"{value:.2e}"


def decimals_for(values: np.ndarray, least: int = 4) -> int:
    """Decimals for a column, so that its points line up and its small values keep two digits."""
    sizes = np.abs(values)
    smallest = sizes[sizes >= 10.0**-_MOST_DECIMALS].min(initial=1)
    return min(max(least, 1 - floor(log10(smallest))), _MOST_DECIMALS)


def p_value(p: float) -> str:
    return "" if p != p else "<0.0001" if p < 0.0001 else f"{p:.4f}"


def ratio(value: float) -> str:
    """An odds ratio, with the digits that tell it from 1."""
    near_one = isfinite(value) and 1e-12 < abs(value - 1) < 0.005
    return figure(value, 1 - floor(log10(abs(value - 1))) if near_one else 3)
