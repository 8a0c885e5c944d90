"""The course of a quasi-Newton run: how far it still has to go, and when that is close enough."""

from math import inf, log

import numpy as np

from logitkit.engine.curvature import Reach
from logitkit.engine.objective import Local, Objective

# An estimate of the Hessian is stale once the objective has fallen by this share since it was made.
_STALE = 0.02
_ROUNDING = 1e-18


class Course:
    def __init__(self, objective: Objective, wanted_gap: float) -> None:
        self._objective, self._wanted = objective, wanted_gap
        self.values: list[float] = []  # at every point so far
        self.gaps: list[float] = []  # as predicted at every point since the estimate was made

    @property
    def stale(self) -> bool:
        return self.values[-len(self.gaps)] > (1 + _STALE) * self.values[-1]

    @property
    def rate(self) -> float:
        """The share of the predicted gap that the last step left."""
        return self.gaps[-1] / self.gaps[-2] if len(self.gaps) > 1 else 0.1

    def remaining(self) -> float:
        """How many more steps it would take at the pace of the later half of this estimate's."""
        span = max(2, len(self.gaps) // 2)
        if len(self.gaps) <= span:
            return 0.0
        before, now = min(self.gaps[:-span]), min(self.gaps)
        to_go = log(max(now / (self._wanted * self.values[-1] / 4), 1.0))
        return to_go * span / log(before / now) if 0 < now < before else inf

    def arrived(self, here: Local, reach: Reach, nothing_better: bool) -> bool:
        """Whether the true gap is small enough. The less an estimate sees, the less it is believed."""
        allowed, gap = self._wanted * here.value, abs(self.gaps[-1])
        if self.can_be_trusted(reach):
            return gap * max(1.0, 30 * self.rate) <= allowed
        if gap > allowed / 4:
            return False
        # The ridge alone guarantees this much curvature, so this is a proof.
        ridge, slopes = self._objective.penalty.l2, self._objective.split(here.gradient)[1]
        if gap <= _ROUNDING * here.value or (
            np.all(ridge) and gap + np.sum(slopes**2 / ridge) / 2 <= allowed
        ):
            return True
        lately = self.values[-min(len(self.values), 4 + len(self.values) // 10)] - here.value
        return lately <= allowed and (
            reach > Reach.COLUMNS_APART or (nothing_better and gap <= 1e-5 * allowed)
        )

    def can_be_trusted(self, reach: Reach) -> bool:
        """Whether the estimate acts like the true Hessian, so that its step needs no checking."""
        return reach is Reach.EVERYTHING and not self.stale and self.rate <= 0.2
