"""The convergence monitor, which decides for every solver whether a predicted gap can be believed.

A solver predicts its distance from the optimum as the Newton decrement, g' H^-1 g / 2, with whatever H it has
(Boyd and Vandenberghe, 2004, section 9.5). That can mislead. While an outlier or a separated group is being
pushed into the tail, it holds the curvature and hides the rest; the gap then *creeps* down by a steady
factor, where near a true optimum it *collapses*. And an estimate of H hides whatever it overrates.
"""

from enum import Enum, IntEnum, auto
from math import inf, log

import numpy as np

from logitkit.engine.objective import Local, Objective

# A preconditioner is stale once the objective has fallen by this share since it was built.
_STALE = 0.02
# A relative gap below this is rounding.
_ROUNDING = 1e-19


class Structure(IntEnum):
    """How much of the Hessian an estimate holds."""

    DIAGONAL = 0
    BLOCK_DIAGONAL = 1  # nothing between classes
    FULL = 2


class Verdict(Enum):
    FAR = auto()
    LIKELY = auto()  # progress has all but stopped, which an exact Hessian should confirm where it can
    BARRING_OUTLIERS = auto()  # certain, unless a wild value hides its column
    CERTAIN = auto()
    ONE_STEP_AWAY = auto()  # within the gap, but so narrowly that one more step is taken, unchecked


class Monitor:
    def __init__(self, exact: bool = False) -> None:
        """With the `exact` Hessian a gap has collapsed at a smaller share of the last than without."""
        self._collapse, self._stagnation = (0.03, 0.9) if exact else (0.2, 0.6)
        self.values: list[float] = []  # of the objective, at every point so far
        self.gaps: list[float] = []  # as predicted with the present kind of H
        self.creeping = 0  # for how many steps

    def record(self, gap: float) -> None:
        self.gaps.append(gap)
        if gap >= 0:  # else only rounding is left of the curvature that it crept along
            steady = not self.collapsed and gap < self._stagnation * self.previous_gap
            self.creeping = self.creeping + 1 if steady else 0

    @property
    def previous_gap(self) -> float:
        return self.gaps[-2] if len(self.gaps) > 1 else inf

    @property
    def collapsed(self) -> bool:
        return self.gaps[-1] <= self._collapse * self.previous_gap

    def converged(self, allowed: float, stagnant: float) -> bool:
        """After a Newton step: the gap has collapsed to `allowed`, or has come to rest below `stagnant`."""
        gap, value = self.gaps[-1], self.values[-1]
        # The second term is what rounding in the residuals makes of the gap of a nearly perfect fit.
        if gap <= _ROUNDING * value or gap * value <= 1e-30:
            return True
        return gap <= allowed if self.collapsed else gap <= stagnant and not self.creeping

    def verdict(
        self, objective: Objective, here: Local, wanted: float, structure: Structure, best: bool
    ) -> Verdict:
        """After an L-BFGS step. The less its preconditioner holds, the less it is believed."""
        allowed, gap = wanted * here.value, self.gaps[-1]
        if gap > allowed:
            return Verdict.FAR
        # Only an estimate that acts like the true Hessian cuts the gap so sharply at every step.
        rates = np.divide(self.gaps[1:], self.gaps[:-1])
        regular = len(rates) and rates.max() < 0.7
        sharp = regular and rates[-3:].max() <= 0.15 and self._gained_as_predicted()
        if structure is Structure.FULL and not self.stale and sharp:
            # A pace that keeps slackening shows a direction that the estimate has misjudged.
            slackening = len(rates) >= 3 and np.all(rates[-2:] > 1.5 * rates[-3:-1])
            if gap * (200 if slackening else 40) * rates[-1] > allowed:
                return Verdict.FAR
            if gap <= allowed / 4:
                return Verdict.CERTAIN
            # After a slow start, one sharp step may only have uncovered a gap that creeps.
            return Verdict.ONE_STEP_AWAY if len(rates) > 1 or len(self.values) == 2 else Verdict.FAR
        # The ridge alone guarantees this much curvature, so this is a proof.
        ridge, slopes = objective.penalty.l2, objective.split(here.gradient)[1]
        if np.all(ridge) and 4 * gap + np.sum(slopes**2 / ridge) / 2 <= allowed:
            return Verdict.CERTAIN
        lately = self.values[-min(len(self.values), 4 + len(self.values) // 6)] - here.value
        margin = 0.1 if structure > Structure.DIAGONAL else 1e-5 if best else 0.0
        # A gap that has fallen at every step, and lately too fast for creeping, needs no long wait.
        fast = regular and len(rates) >= 4 and gap <= min(self.gaps[-5] / 2000, margin * allowed / 3)
        if fast and structure is Structure.FULL:
            return Verdict.BARRING_OUTLIERS
        level = lately <= allowed / 2 and gap <= margin * allowed
        settled = fast or level or gap <= 10 * _ROUNDING * here.value
        return Verdict.LIKELY if settled else Verdict.FAR

    @property
    def stale(self) -> bool:
        return self.values[-len(self.gaps)] > (1 + _STALE) * self.values[-1]

    @property
    def plunging(self) -> bool:
        return self.values[-4:][0] > 1.1 * self.values[-1]

    def remaining(self, wanted: float) -> float:
        """How many more steps it would take at the pace of the later half of `gaps`."""
        span = max(2, len(self.gaps) // 2)
        if len(self.gaps) <= span:
            return 0.0
        before, now = min(self.gaps[:-span]), min(self.gaps)
        to_go = log(max(now / (wanted * self.values[-1] / 4), 1.0))
        return to_go * span / log(before / now) if 0 < now < before else inf

    def _gained_as_predicted(self) -> bool:
        """An absurd prediction also shrinks quickly."""
        return self.values[-2] - self.values[-1] >= self.gaps[-2] / 10 - 1e-14 * self.values[-1]
