"""The decision threshold that follows from the costs of the two kinds of mistake."""

import math

from logitkit.errors import DataError


def threshold_from_costs(false_positive: float, false_negative: float) -> float:
    """The probability above which predicting the event has the lower expected cost."""
    if not (0 < false_positive < math.inf and 0 < false_negative < math.inf):
        raise DataError(
            f"The costs of a false positive and of a false negative are {false_positive} and "
            f"{false_negative}. Give two positive numbers; only their ratio matters."
        )
    return false_positive / (false_positive + false_negative)
