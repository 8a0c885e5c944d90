"""Proximal Newton steps from a Hessian: for few columns, tall data, and rows that are not in memory."""

import numpy as np
from scipy.linalg.blas import dger

from logitkit.engine.arrays import Floats
from logitkit.engine.linear import Cholesky
from logitkit.engine.memory import require_memory
from logitkit.engine.objective import Local, Objective
from logitkit.engine.solvers.damping import Damping
from logitkit.engine.solvers.line_search import is_short
from logitkit.engine.solvers.proximal.steps import FlatPenalty, Step, pull
from logitkit.engine.sources import MemorySource

# Up to this many products, a Hessian costs less than the extra steps that an old one takes.
_CHEAP_HESSIAN = 1e7
_MOST_ROUNDS = 100
_SHARES = 0.5 ** np.arange(6)


class HessianModel:
    """A costly Hessian is kept, across penalties too, and corrected by BFGS until it proves poor."""

    def __init__(self, objective: Objective) -> None:
        require_memory(
            objective.hessian_bytes,
            f"The Hessian of the {objective.size:,} coefficients that the penalty may keep",
            "Use a stronger penalty, or fit these rows in memory.",
        )
        source = objective.source
        self._objective = objective
        self._always_exact = source.n_rows * objective.size**2 <= _CHEAP_HESSIAN
        self.margin = 1e-3 if self._always_exact else 0.05
        self.sample: Objective | None = None
        dear = objective.by_rows and not (self._always_exact and isinstance(source, MemorySource))
        if dear and source.n_rows > 3 * (rows := max(10_000, 100 * objective.size)):
            self.sample = objective.variant(MemorySource(source.sample(rows, objective.loss.n_classes)))
        self._last: Local | None = None  # the point of the last step, with the matrix used there
        self._exact_at: Floats | None = None
        self._sampled_at: Floats | None = None
        self._damping = Damping(light=self._always_exact)

    def evaluate(self, theta: Floats) -> Local:
        if self._damping.unused and self._objective.split(theta)[1].any():
            self._damping.level = 0.01  # a sample or a path has come close already
        if self._always_exact:
            return self._objective.second_order(theta, self._damping.level)
        return self._objective.first_order(theta)

    def improve(self, here: Local, far: bool) -> bool:
        if self._always_exact or self._exact_at is here.theta:
            return False
        if far and self.sample is not None:
            if self._sampled_at is here.theta:
                return False
            self._sampled_at, hessian = (
                here.theta,
                self.sample.second_order(here.theta, self._damping.level).hessian,
            )
            # A column too rare to be in the sample would never move.
            if not here.gradient[hessian.diagonal() <= 0].any():
                self._last = here._replace(hessian=hessian)
                return True
            self.sample = None
        self._exact_at, self._last = here.theta, self._objective.second_order(here.theta, self._damping.level)
        return True

    def minimum(self, here: Local, penalty: FlatPenalty, tolerance: float, value: float) -> Step:
        if not self._always_exact:
            if self._last is None:
                self.improve(here, far=True)
            assert self._last is not None
            here = self._last = here._replace(hessian=_corrected(self._last, here))
        target, gap = _minimum(self._objective, here, penalty, tolerance, value)
        doubt = 100 * abs(gap) / value + self._damping.level**2 if self._always_exact else np.inf
        self._damping.update(gap, value)
        return Step(target, gap, is_short(target - here.theta, here.hessian, value), doubt)


def _corrected(old: Local, new: Local) -> Floats:
    """The old Hessian after a BFGS update, made in place."""
    hessian, step, change = old.hessian, new.theta - old.theta, new.gradient - old.gradient
    expected = hessian @ step
    if min(step @ change, step @ expected) > 1e-14 * new.value:
        for vector, sign in ((change, 1.0), (expected, -1.0)):
            hessian = dger(sign / (step @ vector), vector, vector, a=hessian.T, overwrite_a=True).T
    return hessian


def _minimum(
    objective: Objective, here: Local, penalty: FlatPenalty, tolerance: float, value: float
) -> tuple[Floats, float]:
    """An active-set method: admit the slopes that are pulled hardest off zero, and solve on the support.

    This is feature-sign search (Lee, Battle, Raina and Ng, 2007). Collinear columns cannot stall it.
    """
    theta, hessian, kinked = here.theta, here.hessian, penalty.kinked
    point, gradient, gain = theta, here.gradient, 0.0
    for round_ in range(_MOST_ROUNDS):
        signs, excess = np.sign(point), pull(gradient, penalty.signs) - penalty.l1 * (1 + 1e-9)
        entering = ((excess > 0) & kinked & (point == 0)).nonzero()[0]
        if round_ and not len(entering):
            break
        if len(entering) > (most := 10 + np.count_nonzero(point) // 2):
            promise = excess[entering] ** 2 / (hessian.diagonal() + penalty.l2)[entering]
            entering = entering[np.argpartition(-promise, most)[:most]]
        signs[entering] = -np.sign(gradient[entering])
        point = _minimum_on_support(hessian, point, signs, gradient, penalty, kinked)
        gradient = here.gradient + hessian @ (point - theta)
        before = gain
        gain = (
            value
            - here.value
            - penalty.value(point)
            - float((here.gradient + gradient) @ (point - theta)) / 2
        )
        if round_ and gain - before <= gain * min(gain / value, 0.01):  # a long step need not be exact
            break
    return point, gain


def _minimum_on_support(
    hessian: Floats, start: Floats, signs: Floats, gradient: Floats, penalty: FlatPenalty, kinked: np.ndarray
) -> Floats:
    """The minimum at which no slope has changed its sign. One that reaches zero on the way stays there."""
    point, free = start.copy(), ((signs != 0) | ~kinked).nonzero()[0]
    matrix = hessian.take(free, 0).take(free, 1)
    matrix.ravel()[:: len(free) + 1] += penalty.l2[free]
    force = -(gradient + penalty.l2 * point + penalty.l1 * signs)[free]
    while True:
        now, step = point[free], Cholesky(matrix).solve(force)
        crossing = kinked[free] & ((now + step) * signs[free] < 0)
        if not crossing.any():
            point[free] = now + step
            return point
        # Go as far along the step as pays, holding each slope at zero from where it gets there.
        reach = np.where(crossing, -now / step, np.inf)
        shares = np.append(_SHARES.clip(min=reach.min()), reach.min())[:, None]
        moves = step * np.minimum(shares, reach)
        pushes = moves @ matrix
        best = np.vecdot(pushes / 2 - force, moves).argmin()
        kept = reach > shares[best]
        point[free] = (now + moves[best]) * kept
        free, force, matrix = free[kept], (force - pushes[best])[kept], matrix[kept][:, kept]
