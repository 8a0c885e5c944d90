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
_LOPSIDED = 1.5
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
    tests: bool,
    peaks: int = 0,
    watchful: bool = False,
) -> Floats:
    """Rows of lower limits, upper limits and, with `tests`, p-values, for each entry of `to_raw @ theta`.

    `theta` is the optimum of `surface`, and `covariance` near its inverse Hessian there. If the surface may
    have other peaks, `peaks` is its number of rows, which sets the cost of seeking them. What cannot be found
    is NaN. If `watchful`, a point below the optimum raises `HigherPeak`.
    """
    size = len(to_raw)
    sides = np.repeat([-1.0, 1.0, 0.0] if tests else [-1.0, 1.0], size)
    contrasts = np.tile(to_raw, (len(sides) // size, 1))
    lowest, rise = surface(theta[None])[0][0], chdtri(1, 1 - level) / 2

    found, ends = np.full(len(sides), np.nan), np.tile(theta, (len(sides), 1))

    better = np.where(sides, sides, -1.0)  # any answer is attained somewhere: keep a wide limit, a low rise

    @np.errstate(all="ignore")  # a trial point may overflow, and is then rejected
    def walk(places: np.ndarray, starts: Floats | None = None, most_steps: int = _MOST_STEPS) -> None:
        count = max(_MOST_MATRIX_ENTRIES // len(theta) ** 2, 1)
        for first in range(0, len(places), count):
            group = places[first : first + count]
            walkers = _Walkers(group, contrasts[group], sides[group], theta, covariance)
            if starts is not None:
                walkers.jump(starts[first : first + count], surface, lowest)
            for _ in range(most_steps):
                advance("Profiling", np.isfinite(found).sum(), len(found))
                if watchful and (lower := np.nan_to_num(walkers.heights) < -1e-6).any():
                    raise HigherPeak(walkers.points[lower][walkers.heights[lower].argmin()])
                answers, done = walkers.aim(rise)
                for i in np.flatnonzero(done & ~np.isnan(answers)):
                    if not better[place := walkers.places[i]] * (answers[i] - found[place]) <= 0:
                        found[place], ends[place] = answers[i], walkers.points[i]
                if done.all():
                    break
                walkers.keep(~done)
                walkers.move(surface, lowest, covariance)

    def from_rivals() -> None:
        """Where the point of one limit comes close to another limit, seek that one from there too."""
        reach = (sides[:, None] * contrasts)[: 2 * size] @ (ends[: 2 * size] - theta).T
        rivals = reach - np.diag(np.full(2 * size, np.inf))
        close = np.flatnonzero(rivals.max(axis=1) > _CLOSE * reach.diagonal())
        walk(close, ends[rivals.argmax(axis=1)[close]])

    walk(np.arange(len(sides)))
    if peaks:  # an answer may be a local one
        from_rivals()
        distances = np.abs(found - contrasts @ theta)[: 2 * size]
        wald = np.sqrt(2 * rise * np.vecdot(contrasts @ covariance, contrasts))[: 2 * size]
        work = len(sides) * peaks * size**2
        tries = min(int(_SEARCH_WORK / work), _MOST_TRIES)
        if tries and np.count_nonzero(distances > _LOPSIDED * wald) > 1:
            places = np.tile(np.arange(len(sides)), tries)
            walk(places, _scattered(theta, covariance, ends[places], contrasts[places]), _MOST_STEPS // 10)
            from_rivals()
    found[2 * size :] = chdtrc(1, np.maximum(2 * found[2 * size :], 0.0))
    return found.reshape(-1, size)


def _scattered(theta: Floats, covariance: Floats, ends: Floats, contrasts: Floats) -> Floats:
    """Seeded points on the plane of each answer, from which to seek other peaks.

    Those lie along other lines that separate the rows, so the coefficients are stretched as well as shaken.
    """
    random, errors = np.random.default_rng(0), np.sqrt(covariance.diagonal())
    correlation = covariance / errors / errors[:, None] + 1e-9 * np.eye(len(theta))
    noise = random.multivariate_normal(0 * theta, correlation, len(ends), method="cholesky") * errors
    points = theta * 2.0 ** random.uniform(-1, 2, (len(ends), 1)) + 2 * noise
    along = contrasts * errors**2
    return points + along * (np.vecdot(contrasts, ends - points) / np.vecdot(contrasts, along))[:, None]


def _products(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[:, :, None])[:, :, 0]


class _Walkers:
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
        self.heights, self.gradients = np.zeros(len(sides)), np.zeros_like(self.points)
        self.trust = np.ones(len(sides))  # the share of its step that each takes

    def jump(self, points: Floats, surface: Surface, lowest: float) -> None:
        values, self.gradients = surface(points)
        self.points, self.heights = points, values - lowest

    def aim(self, rise: float) -> tuple[Floats, np.ndarray]:
        """Choose the next steps. Return the answers that they lead to, and which of those are final."""
        down, along = _products(self.inverses, self.gradients), _products(self.inverses, self.contrasts)
        # The model's lowest point, the contrast there, and its variance.
        floor = self.heights - np.vecdot(self.gradients, down) / 2
        center, variance = np.vecdot(self.contrasts, self.points - down), np.vecdot(self.contrasts, along)
        tests = self.sides == 0
        reach = np.where(tests, -center, self.sides * np.sqrt(2 * np.maximum(rise - floor, 0) * variance))
        self.goals = (reach / variance)[:, None] * self.contrasts
        self.steps = (reach / variance)[:, None] * along - down
        self.descents = np.vecdot(self.goals - self.gradients, self.steps)
        # A p-value of 1e-50 needs fewer digits than one of 0.01.
        settled = np.minimum(_SETTLED * (1 + (self.heights / 8) ** 6), 1e-2)
        limits = np.where(floor < rise, center + reach, np.nan)  # a hollow that lies too high has none
        return np.where(tests, floor + reach**2 / variance / 2, limits), self.descents < settled

    def keep(self, mask: np.ndarray) -> None:
        if not mask.all():
            vars(self).update({name: values[mask] for name, values in vars(self).items()})

    def move(self, surface: Surface, lowest: float, covariance: Floats) -> None:
        """Take each step that lowers the loss as tilted by its goal, and learn from them all."""
        steps = self.steps * self.trust[:, None]
        values, gradients = surface(self.points + steps)
        change = values - lowest - self.heights - np.vecdot(self.goals, steps)
        # Far above the model, the gradient says little about the curvature here.
        self._learn(steps, gradients - self.gradients, change < 1 + 3 * self.trust * self.descents)
        better = change <= 1e-13 * abs(lowest) - 1e-4 * self.trust * self.descents
        self.points[better] += steps[better]
        self.heights[better], self.gradients[better] = values[better] - lowest, gradients[better]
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
        if (rescaled := (self.heights == 0) & (self.sides == 0) & (excess > 1.5)).any():
            self.inverses[rescaled] /= excess[rescaled, None, None]
            images[rescaled] /= excess[rescaled, None]
        half = steps * ((1 + np.vecdot(changes, images)) / curvature / 2)[:, None] - images
        self.inverses += np.stack([half, steps], axis=2) @ np.stack([steps, half], axis=1)
