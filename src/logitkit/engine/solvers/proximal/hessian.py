"""Proximal Newton steps from a Hessian: for few columns, tall data, and rows that are not in memory."""

import numpy as np
from scipy.linalg.blas import dger

from logitkit.engine.arrays import Floats
from logitkit.engine.linear import Cholesky
from logitkit.engine.memory import require_memory
from logitkit.engine.objective import Local, Objective
from logitkit.engine.solvers.proximal.steps import Step, Terms, pull
from logitkit.engine.sources import MemorySource

# Up to this many products, a Hessian costs less than the extra steps that an old one takes.
_CHEAP_HESSIAN = 1e7
_MOST_ROUNDS = 20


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
        if not self._always_exact and source.n_rows > 3 * (rows := max(10_000, 100 * objective.size)):
            self.sample = objective.variant(MemorySource(source.sample(rows, objective.loss.n_classes)))
        self._last: Local | None = None  # the point of the last step, with the matrix used there
        self._exact_at: Floats | None = None
        self._sampled_at: Floats | None = None

    def evaluate(self, theta: Floats) -> Local:
        return (self._objective.second_order if self._always_exact else self._objective.first_order)(theta)

    def improve(self, here: Local, far: bool) -> bool:
        if self._always_exact or self._exact_at is here.theta:
            return False
        if far and self.sample is not None:
            if self._sampled_at is here.theta:
                return False
            self._sampled_at, hessian = here.theta, self.sample.second_order(here.theta).hessian
            # A column too rare to be in the sample would never move.
            if not here.gradient[hessian.diagonal() <= 0].any():
                self._last = here._replace(hessian=hessian)
                return True
            self.sample = None
        self._exact_at, self._last = here.theta, self._objective.second_order(here.theta)
        return True

    def minimum(self, here: Local, terms: Terms, tolerance: float, value: float) -> Step:
        if not self._always_exact:
            if self._last is None:
                self.improve(here, far=True)
            assert self._last is not None
            here = self._last = here._replace(hessian=_corrected(self._last, here))
        target, gap = _minimum(here, terms, tolerance, value)
        short = here.hessian.diagonal() @ (target - here.theta) ** 2 < 1e-4 * value
        return Step(target, gap, short, 100 * abs(gap) / value if self._always_exact else np.inf)


def _corrected(old: Local, new: Local) -> Floats:
    """The old Hessian after a BFGS update, made in place."""
    hessian, step, change = old.hessian, new.theta - old.theta, new.gradient - old.gradient
    expected = hessian @ step
    if min(step @ change, step @ expected) > 1e-14 * new.value:
        for vector, sign in ((change, 1.0), (expected, -1.0)):
            hessian = dger(sign / (step @ vector), vector, vector, a=hessian.T, overwrite_a=True).T
    return hessian


def _minimum(here: Local, terms: Terms, tolerance: float, value: float) -> tuple[Floats, float]:
    """Coordinate descent finds the zeros, but can stall on nearly collinear columns. Cholesky cannot."""
    theta, hessian, kinked = here.theta, here.hessian, terms.kinked
    point, gradient, reached = theta, here.gradient, False

    def gain() -> float:
        penalty = terms.value(point)
        return value - here.value - penalty - float((here.gradient + gradient) @ (point - theta)) / 2

    for round_ in range(_MOST_ROUNDS):
        entering = ((pull(gradient, terms.signs) > terms.l1 * (1 + 1e-9)) & kinked & (point == 0)).any()
        if reached and not entering:
            break
        if entering or (round_ and not reached):
            from logitkit.engine.kernels.coordinate import Coordinates, descend_matrix

            at, goal = Coordinates(point, gradient, *terms), np.array([tolerance / 10, value])
            point, settled = descend_matrix(hessian, at, goal, 50 + len(theta) // 4)
            gradient = here.gradient + hessian @ (point - theta)
            if settled and gain() > 1e-6 * value:
                break  # not the last step, so it need not be exact
        for _ in range(round_ + 1):  # descent is trusted less and less to find which slopes must go
            point, reached = _minimum_on_support(hessian, point, gradient, terms, kinked)
            gradient = here.gradient + hessian @ (point - theta)
            if reached:
                break
    return point, gain()


def _minimum_on_support(
    hessian: Floats, point: Floats, gradient: Floats, terms: Terms, kinked: np.ndarray
) -> tuple[Floats, bool]:
    """Go towards the minimum at which no slope changes its sign, and stop where one reaches zero."""
    free = np.flatnonzero((point != 0) | ~kinked)
    matrix = hessian.take(free, 0).take(free, 1)
    matrix.ravel()[:: len(free) + 1] += terms.l2[free]
    step = np.zeros_like(point)
    step[free] = -Cholesky(matrix).solve((gradient + terms.l2 * point + terms.l1 * np.sign(point))[free])
    target = point + step
    crossing = np.flatnonzero(kinked & (target * point < 0))
    if len(crossing):
        shares = -point[crossing] / step[crossing]
        target = point + shares.min() * step
        target[crossing[shares <= shares.min() * (1 + 1e-12)]] = 0.0
    return target, not len(crossing)
