"""Which estimate to use when: start with a cheap one, and climb only when slow progress pays for it."""

import numpy as np

from logitkit.engine.curvature.forms import Inverse
from logitkit.engine.curvature.rungs import Reach, Rung, possible_rungs
from logitkit.engine.objective import Objective

# An estimate that costs no more than this many passes is worth having from the start.
_AFFORDABLE = 14


class Ladder:
    """The estimates that this problem allows, each better and dearer than the one before."""

    def __init__(self, objective: Objective, guess: Inverse | None = None) -> None:
        rungs: list[Rung] = []
        for rung in possible_rungs(objective):
            while rungs and rungs[-1].cost > rung.cost / 1.5:
                rungs.pop()
            rungs.append(rung)
        # Only a ridge can prove that a diagonal has not missed two nearly equal columns.
        if len(rungs) > 1 and rungs[0].reach is Reach.COLUMNS_APART and not np.all(objective.penalty.l2):
            del rungs[0]
        # Start as high as is affordable, but no higher than it takes to see everything.
        while len(rungs) > 1 and rungs[1].cost <= _AFFORDABLE and rungs[0].reach < Reach.EVERYTHING:
            del rungs[0]
        self.guessing = guess is not None
        self._rungs = rungs if guess is None else [Rung(0, Reach.EVERYTHING, lambda *_: guess), *rungs]
        self._steps_here = 0

    @property
    def current(self) -> Rung:
        return self._rungs[0]

    @property
    def at_top(self) -> bool:
        return len(self._rungs) == 1

    def climb(self) -> bool:
        """Go up one rung, unless this is the top."""
        if self.at_top:
            return False
        del self._rungs[0]
        self.guessing, self._steps_here = False, 0
        return True

    def worth_a_new_estimate(self, age: int, remaining: float, stale: bool) -> bool:
        """Asked before each step. If the answer is yes, `current` is the one to make."""
        self._steps_here += 1
        if not self.at_top and age > 2:
            # As when renting skis: buy once the rent has come near the price, and only if the season is long.
            price = self._rungs[1].cost
            if (self.guessing and stale) or (2 * self._steps_here > price and remaining > 1.5 * price + 3):
                return self.climb()
        return stale and age > max(3, 0.6 * self.current.cost) and remaining > self.current.cost
