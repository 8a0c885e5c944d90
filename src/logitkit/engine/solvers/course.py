"""The course of a quasi-Newton run: how far it still has to go, and when that is close enough."""

from enum import Enum, auto
from math import inf, log

import numpy as np

from logitkit.engine.curvature import Reach
from logitkit.engine.objective import Local, Objective

# An estimate of the Hessian is stale once the objective has fallen by this share since it was made.
_STALE = 0.02
_ROUNDING = 1e-18


class Verdict(Enum):
    FAR = auto()
    LIKELY = auto()  # progress has all but stopped, which an exact Hessian should confirm where it can
    CERTAIN = auto()
    ONE_STEP_AWAY = auto()  # within the gap, but so narrowly that one more step is taken, unchecked


class Course:
    def __init__(self, objective: Objective, wanted_gap: float) -> None:
        self._objective, self._wanted = objective, wanted_gap
        self.values: list[float] = []  # at every point so far
        self.gaps: list[float] = []  # as predicted at every point since the estimate was made

    @property
    def stale(self) -> bool:
        return self.values[-len(self.gaps)] > (1 + _STALE) * self.values[-1]

    def remaining(self) -> float:
        """How many more steps it would take at the pace of the later half of this estimate's."""
        span = max(2, len(self.gaps) // 2)
        if len(self.gaps) <= span:
            return 0.0
        before, now = min(self.gaps[:-span]), min(self.gaps)
        to_go = log(max(now / (self._wanted * self.values[-1] / 4), 1.0))
        return to_go * span / log(before / now) if 0 < now < before else inf

    def verdict(self, here: Local, reach: Reach, nothing_better: bool) -> Verdict:
        """Whether the true gap is small enough. The less an estimate sees, the less it is believed."""
        allowed, gap = self._wanted * here.value, self.gaps[-1]
        if gap > allowed:
            return Verdict.FAR
        # Only an estimate that acts like the true Hessian cuts the gap so sharply at every step.
        rates = np.divide(self.gaps[1:], self.gaps[:-1])[-3:]
        sharp = len(rates) and rates.max() <= 0.15 and self._kept_its_word()
        if reach is Reach.EVERYTHING and not self.stale and sharp:
            # A pace that keeps slackening shows a direction that the estimate has misjudged.
            slackening = len(rates) == 3 and np.all(rates[1:] > 1.5 * rates[:-1])
            if gap * (200 if slackening else 40) * rates[-1] > allowed:
                return Verdict.FAR
            return Verdict.CERTAIN if gap <= allowed / 4 else Verdict.ONE_STEP_AWAY
        # The ridge alone guarantees this much curvature, so this is a proof.
        ridge, slopes = self._objective.penalty.l2, self._objective.split(here.gradient)[1]
        if np.all(ridge) and 4 * gap + np.sum(slopes**2 / ridge) / 2 <= allowed:
            return Verdict.CERTAIN
        lately = self.values[-min(len(self.values), 4 + len(self.values) // 6)] - here.value
        margin = 0.1 if reach > Reach.COLUMNS_APART else 1e-5 * nothing_better
        settled = gap <= _ROUNDING * here.value or (lately <= allowed / 2 and gap <= margin * allowed)
        return Verdict.LIKELY if settled else Verdict.FAR

    def _kept_its_word(self) -> bool:
        """Whether the last step gained what was predicted. An absurd prediction also shrinks quickly."""
        return self.values[-2] - self.values[-1] >= self.gaps[-2] / 10 - 1e-14 * self.values[-1]
