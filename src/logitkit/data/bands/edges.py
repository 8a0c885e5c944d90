"""Edges that a person would write."""

from math import ceil, floor, log10

import numpy as np


def roundest(low: float, high: float, date: bool = False) -> tuple[float, float]:
    """The roundest number above `low` and up to `high`, and the step of which it is a multiple.

    The steps are powers of ten and their halves or, for days since 1970, years, months and days.
    """
    if date:
        for unit, days in (("Y", 365.0), ("M", 30.0), ("D", 1.0)):
            start = np.datetime64(floor(high), "D").astype(f"datetime64[{unit}]").astype("datetime64[D]")
            if (edge := float(start.astype(np.int64))) > low:
                return edge, days
    # In single precision 0.7 is just below 0.7, and must not be parted from it.
    width, low = high - low, min(low + 1e-7 * abs(low), low / 2 + high / 2)
    top = min(ceil(log10(max(abs(low), abs(high), 1e-290))), 307)
    for exponent in range(top, top - 16, -1):
        for digit, power in ((1, exponent), (5, exponent - 1)):
            step = digit * 10.0**power
            nearest = round((low / 2 + high / 2) / step)
            for multiple in (nearest, nearest + 1):
                if low < (edge := float(f"{multiple * digit}e{power}")) <= high:
                    return edge, step
    return high, width
