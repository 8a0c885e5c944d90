"""What a model keeps for its scorecard: the scale of its points, and how the training rows were spread."""

from itertools import pairwise
from math import isfinite, log
from numbers import Real

from msgspec import Struct

from logitkit.errors import DataError


class ScoreScale(Struct, frozen=True, forbid_unknown_fields=True):
    """A row scores `points` at `odds` to 1 against the event, and `pdo` more each time those odds double."""

    points: float = 600.0
    odds: float = 50.0
    pdo: float = 20.0

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            value, positive = getattr(self, name), name != "points"
            if not isinstance(value, Real) or not isfinite(value) or (positive and float(value) <= 0):
                raise DataError(f"{name} must be a {'positive ' if positive else ''}number, not {value!r}.")

    @property
    def slope(self) -> float:
        """The points for one unit of the event's log odds."""
        return -self.pdo / log(2)

    def score(self, log_odds: float) -> float:
        return self.points + self.slope * (log_odds + log(self.odds))


class Histogram(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The weight of the rows in each interval [low, high) between the `edges`, and with no value."""

    edges: list[float]
    counts: list[float]
    missing: float = 0.0
    events: list[float] = []

    def __post_init__(self) -> None:
        if len(self.counts) != len(self.edges) + 1 or len(self.events) not in (0, len(self.counts)):
            raise ValueError("a histogram needs a count for each interval")
        if min(self.missing, *self.counts) < 0 or not all(a < b for a, b in pairwise(self.edges)):
            raise ValueError("a histogram's counts or edges are wrong")


class Baseline(Struct, frozen=True, forbid_unknown_fields=True):
    """The training rows by tenths. Levels and bands need no entry: the encoding has their shares."""

    scale: ScoreScale
    score: Histogram  # of whole points on that scale
    variables: dict[str, Histogram]
