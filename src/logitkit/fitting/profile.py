"""Profile likelihood: confidence limits, and the likelihood ratio for each coefficient being zero.

Each is the lowest point of the loss on a plane where one coefficient is fixed, and for a limit the plane must
be found too. Solving for both at once, after Venzon and Moolgavkar, takes a few evaluations where nested fits
take dozens. All the points move together, so that their evaluations share matrix products.
"""

import numpy as np
from scipy.special import chdtrc, chdtri

from logitkit.engine.arrays import Floats
from logitkit.fitting.differences import Surface
from logitkit.progress import advance

STORED_LEVEL = 0.95  # of the profile limits that a model carries
# A squared step, in standard errors. The error that it leaves in a limit is smaller still.
_SETTLED = 2e-7
_CLOSE = 0.7  # of a limit's distance from the estimate
_MOST_STEPS = 500
# Other peaks are sought if two limits are this many times as far as Wald's, with as many tries as are cheap.
_SKEWED = 1.5
_MOST_TRIES, _SEARCH_WORK = 8, 5e6
_MOST_MATRIX_ENTRIES = 2**22


class HigherPeak(Exception):
    """The likelihood is higher at `theta` than at the estimate."""

    def __init__(self, theta: Floats) -> None:
        self.theta = theta


def profile(
    surface: Surface,
    theta: Floats,
    covariance: Floats,
    to_raw: Floats,
    level: float,
    n_rows: int = 0,
    check_peak: bool = False,
) -> Floats:
    """Rows of lower limits, upper limits and p-values, for each entry of `to_raw @ theta`.

    `theta` is the optimum of `surface`, and `covariance` near its inverse Hessian there. If the surface may
    have other peaks, give `n_rows`, which sets the cost of seeking them. What cannot be found is NaN.
    With `check_peak`, a point below the optimum raises `HigherPeak`.
    """
    size = len(to_raw)
    sides = np.repeat([-1.0, 1.0, 0.0], size)
    contrasts = np.tile(to_raw, (3, 1))
    lowest, rise = surface(theta[None])[0][0], chdtri(1, 1 - level) / 2

    found, ends = np.full(len(sides), np.nan), np.tile(theta, (len(sides), 1))
    better = np.where(sides, sides, -1.0)  # of two answers, keep the wider limit or the lower rise

    @np.errstate(all="ignore")  # a trial point may overflow, and is then rejected
    def search(places: np.ndarray, starts: Floats | None = None, most_steps: int = _MOST_STEPS) -> None:
        count = max(_MOST_MATRIX_ENTRIES // len(theta) ** 2, 1)
        for first in range(0, len(places), count):
            group = places[first : first + count]
            iterates = _Iterates(group, contrasts[group], sides[group], theta, covariance)
            if starts is not None:
                iterates.restart(starts[first : first + count], surface, lowest)
            for _ in range(most_steps):
                advance("Profiling", np.isfinite(found).sum(), len(found))
                if check_peak and (lower := np.nan_to_num(iterates.rises) < -1e-6).any():
                    raise HigherPeak(iterates.points[lower][iterates.rises[lower].argmin()])
                answers, done = iterates.aim(rise)
                for i in np.flatnonzero(done & ~np.isnan(answers)):
                    if not better[place := iterates.places[i]] * (answers[i] - found[place]) <= 0:
                        found[place], ends[place] = answers[i], iterates.points[i]
                if done.all():
                    break
                iterates.keep(~done)
                iterates.move(surface, lowest, covariance)

    def from_other_limits() -> None:
        """Where the point of one limit comes close to another limit, seek that one from there too."""
        reach = (sides[:, None] * contrasts)[: 2 * size] @ (ends[: 2 * size] - theta).T
        others = reach - np.diag(np.full(2 * size, np.inf))
        close = np.flatnonzero(others.max(axis=1) > _CLOSE * reach.diagonal())
        search(close, ends[others.argmax(axis=1)[close]])

    search(np.arange(len(sides)))
    if n_rows:  # an answer may be a local one
        from_other_limits()
        distances = np.abs(found - contrasts @ theta)[: 2 * size]
        wald = np.sqrt(2 * rise * np.vecdot(contrasts @ covariance, contrasts))[: 2 * size]
        work = len(sides) * n_rows * size**2
        tries = min(int(_SEARCH_WORK / work), _MOST_TRIES)
        if tries and np.count_nonzero(distances > _SKEWED * wald) > 1:
            places = np.tile(np.arange(len(sides)), tries)
            search(places, _scattered(theta, covariance, ends[places], contrasts[places]), _MOST_STEPS // 10)
            from_other_limits()
    found[2 * size :] = chdtrc(1, np.maximum(2 * found[2 * size :], 0.0))
    return found.reshape(-1, size)


def _scattered(theta: Floats, covariance: Floats, ends: Floats, contrasts: Floats) -> Floats:
    """Seeded points on the plane of each answer, from which to seek other peaks.

    Those lie along other lines that separate the rows, so the coefficients are scaled and perturbed.
    """
    random, errors = np.random.default_rng(0), np.sqrt(covariance.diagonal())
    correlation = covariance / errors / errors[:, None] + 1e-9 * np.eye(len(theta))
    noise = random.multivariate_normal(0 * theta, correlation, len(ends), method="cholesky") * errors
    points = theta * 2.0 ** random.uniform(-1, 2, (len(ends), 1)) + 2 * noise
    along = contrasts * errors**2
    return points + along * (np.vecdot(contrasts, ends - points) / np.vecdot(contrasts, along))[:, None]


def _products(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[:, :, None])[:, :, 0]


class _Iterates:
    """Points that set out from the optimum. Every attribute has an entry for each.

    One with a side of -1 or 1 seeks its contrast's extreme value within some rise of the loss. One with a
    side of 0 seeks the least rise where the contrast is zero. At either goal the gradient is a multiple of
    the contrast, so each step aims for the multiple that a quadratic model says is right.
    """

    def __init__(
        self, places: np.ndarray, contrasts: Floats, sides: Floats, theta: Floats, covariance: Floats
    ) -> None:
        self.places, self.contrasts, self.sides = places, contrasts, sides
        self.points, self.inverses = np.tile(theta, (len(sides), 1)), np.tile(covariance, (len(sides), 1, 1))
        self.rises, self.gradients = np.zeros(len(sides)), np.zeros_like(self.points)
        self.trust = np.ones(len(sides))  # the share of its step that each takes

    def restart(self, points: Floats, surface: Surface, lowest: float) -> None:
        values, self.gradients = surface(points)
        self.points, self.rises = points, values - lowest

    def aim(self, rise: float) -> tuple[Floats, np.ndarray]:
        """Choose the next steps. Return the answers that they lead to, and which of those are final."""
        down, along = _products(self.inverses, self.gradients), _products(self.inverses, self.contrasts)
        # The model's lowest point, the contrast there, and its variance.
        minimum = self.rises - np.vecdot(self.gradients, down) / 2
        center, variance = np.vecdot(self.contrasts, self.points - down), np.vecdot(self.contrasts, along)
        tests = self.sides == 0
        reach = np.where(tests, -center, self.sides * np.sqrt(2 * np.maximum(rise - minimum, 0) * variance))
        self.goals = (reach / variance)[:, None] * self.contrasts
        self.steps = (reach / variance)[:, None] * along - down
        self.descents = np.vecdot(self.goals - self.gradients, self.steps)
        # A p-value of 1e-50 needs fewer digits than one of 0.01.
        settled = np.minimum(_SETTLED * (1 + (self.rises / 8) ** 6), 1e-2)
        limits = np.where(minimum < rise, center + reach, np.nan)  # too high a local minimum has none
        return np.where(tests, minimum + reach**2 / variance / 2, limits), self.descents < settled

    def keep(self, mask: np.ndarray) -> None:
        if not mask.all():
            vars(self).update({name: values[mask] for name, values in vars(self).items()})

    def move(self, surface: Surface, lowest: float, covariance: Floats) -> None:
        """Take each step that lowers the loss as tilted by its goal, and learn from them all."""
        steps = self.steps * self.trust[:, None]
        values, gradients = surface(self.points + steps)
        change = values - lowest - self.rises - np.vecdot(self.goals, steps)
        # Far above the model, the gradient says little about the curvature here.
        self._learn(steps, gradients - self.gradients, change < 1 + 3 * self.trust * self.descents)
        better = change <= 1e-13 * abs(lowest) - 1e-4 * self.trust * self.descents
        self.points[better] += steps[better]
        self.rises[better], self.gradients[better] = values[better] - lowest, gradients[better]
        self.trust = np.where(better, np.minimum(2 * self.trust, 1.0), self.trust / 2)
        stuck = self.trust < 1e-6
        self.inverses[stuck], self.trust[stuck] = covariance, 0.01

    def _learn(self, steps: Floats, changes: Floats, credible: np.ndarray) -> None:
        """The BFGS update of each inverse Hessian whose step showed a positive curvature."""
        curvature = np.vecdot(steps, changes)
        usable = credible & (curvature > 0)
        changes, curvature = np.where(usable[:, None], changes, 0.0), np.where(usable, curvature, np.inf)
        images = _products(self.inverses, changes) / curvature[:, None]
        # Setting a large coefficient to zero changes the curvature in every direction, not only the step's.
        excess = np.vecdot(changes, images)
        if (rescaled := (self.rises == 0) & (self.sides == 0) & (excess > 1.5)).any():
            self.inverses[rescaled] /= excess[rescaled, None, None]
            images[rescaled] /= excess[rescaled, None]
        half = steps * ((1 + np.vecdot(changes, images)) / curvature / 2)[:, None] - images
        self.inverses += np.stack([half, steps], axis=2) @ np.stack([steps, half], axis=1)
