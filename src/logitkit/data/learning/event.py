"""Which of two classes is the event, when nobody says."""

import re
from collections.abc import Sequence

from logitkit.data.learning.levels import rank
from logitkit.data.table.cells import Label

_EVENTS = (
    "yes true ja case cases abnormal positive pos present disease diseased sick ill malignant relapse dead "
    "died death deceased bad default defaulted delinquent fraud fraudulent churn churned attrited defective"
)
_OTHERS = "false control controls normal negative neg absent healthy benign none"
_SIDES = dict.fromkeys(_EVENTS.split(), 2) | dict.fromkeys(_OTHERS.split(), -2)
_NEGATIONS = ("no", "not", "non", "never", "without", "nein", "didn", "doesn")
_NEGATING_PREFIXES = ("no", "not", "non", "un", "in", "im", "ir", "il", "dis")


def usual_event(classes: Sequence[Label]) -> int:
    """The position of the 1, the yes, the case or the abnormal, or of X beside not-X. Else the later."""
    first, second = classes
    if rank(first) is not None and rank(second) is not None:
        return 0 if rank(first) == 1 != rank(second) else 1
    words = [
        re.findall(r"[^\W\d_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", str(each)).lower()) for each in classes
    ]
    sides = [2 if rank(classes[i]) == 1 else _side(words[i], words[1 - i]) for i in (0, 1)]
    return 0 if sides[0] > sides[1] else 1


def _side(words: list[str], rival: list[str]) -> int:
    """Above 0 for an event and below for its absence. A negation turns it round: "not normal" is an event."""
    if any("".join(words) == prefix + "".join(rival) for prefix in _NEGATING_PREFIXES if rival):
        return -_side(rival, []) or -1
    side = next((_SIDES[word] for word in words if word in _SIDES), 0)
    if words[:1] == ["yes"] or not any(word in _NEGATIONS for word in words):
        return side
    return -side or -1
