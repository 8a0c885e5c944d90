"""How much to damp each Hessian of a run, after Levenberg and Marquardt. `Point.damp` says why."""

from math import inf

_MOST = 0.25
# This much keeps a column's curvature from vanishing in rounding, and slows nothing.
_LEAST = 1e-8


class Damping:
    """It fades with the distance to the optimum, so that steps still square the gap."""

    def __init__(self, light: bool = False) -> None:
        """`light` damping costs an ordinary fit no step, and one with rare levels a few."""
        self.level = self._ceiling = _MOST / 8 if light else _MOST
        self._gap = inf

    @property
    def unused(self) -> bool:
        return self._gap == inf

    def update(self, gap: float, value: float) -> None:
        """Take in the gap that the last Hessian predicted."""
        if not gap <= value:  # only curvature that has vanished can promise more than the whole loss
            self._ceiling = _MOST
        elif self._gap / 2 < gap < 2 * self._gap:  # the damping may be what holds the steps back
            self._ceiling = max(self._ceiling / 4, _LEAST)
        self.level, self._gap = min(self._ceiling, 3 * abs(gap / value) ** 0.5), gap
