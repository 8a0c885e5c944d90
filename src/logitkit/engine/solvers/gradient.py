"""Gradient descent and stochastic gradient descent, for those who want to watch a model learn.

With a learning rate this is the textbook method on the raw columns, starting from zero. Without one, each
column is centred and gets a step to suit its units, and an epoch that would raise the objective is taken
again at half the rate.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats, to_host
from logitkit.engine.losses import Loss, Ordinal
from logitkit.engine.objective import Objective, require_finite
from logitkit.engine.penalty import Penalty
from logitkit.engine.solve import solve
from logitkit.engine.solvers.gradient_history import History, measure
from logitkit.engine.solvers.gradient_steps import Stochastic, step
from logitkit.engine.solvers.result import Solution, Status
from logitkit.engine.sources import Source
from logitkit.errors import DataError
from logitkit.progress import advance

_EPOCHS = 1_000
# The loss has stopped changing after this many quiet epochs in a row.
_QUIET_EPOCHS = 3
# Training that stays this long above twice the loss of knowing nothing has diverged.
_BAD_EPOCHS = 20
_MOST_HALVINGS = 60
# The most curvature that a row's loss can have.
_CURVATURE = 0.25


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None leaves a choice to the solver; for `batch_size` it means all the rows."""

    batch_size: int | None = None
    learning_rate: float | None = None
    epochs: int | None = None
    tol: float | None = None  # the relative change of the objective in a quiet epoch
    shuffle: bool = True
    seed: Any = 0


class Epoch(NamedTuple):
    theta: Floats
    value: float  # with the penalty
    measured: tuple[float, float]


class Descent:
    """One model's training. It keeps what a later `run` on further rows needs, but no rows."""

    def __init__(self, settings: Settings, rows_seen: int = 0, weight_seen: float = 0.0) -> None:
        self.settings, self.rows_seen, self.weight_seen = settings, rows_seen, weight_seen
        self._random = np.random.default_rng(settings.seed)
        self._history = History()
        self._last_rows: Any = None
        self._center: Floats | None = None
        self._powers: Any = 0.0
        self._rate, self._rows_stepped = np.inf, 0

    @property
    def history(self) -> dict[str, np.ndarray]:
        """Per epoch: loss and accuracy, the same on any validation rows, and a small model's coefficients."""
        return self._history.columns()

    def count(self, source: Source, loss: Loss) -> float:
        """Add these rows to those seen, unless they are the last ones again, and return the total weight."""
        weights = source.class_weights(loss.n_classes)
        scores = source.glimpse.design.multiply(np.linspace(1.0, 2.0, source.n_columns)[None])
        if (rows := (source.n_rows, weights.tobytes(), to_host(scores).tobytes())) != self._last_rows:
            self.rows_seen, self.weight_seen = (
                self.rows_seen + source.n_rows,
                self.weight_seen + weights.sum(),
            )
        self._last_rows = rows
        return self.weight_seen

    @np.errstate(all="ignore")
    def run(
        self,
        source: Source,
        loss: Loss,
        penalty: Penalty | None = None,
        intercept: bool = True,
        validation: Source | None = None,
        start: tuple[Floats, Floats] | None = None,
        partial: bool = False,
    ) -> Solution:
        """Train from raw intercepts and slopes `start`, or afresh. `partial` takes one epoch of a stream."""
        settings, textbook = self.settings, self.settings.learning_rate is not None
        self.count(source, loss)
        center = np.zeros(source.n_columns) if textbook else self._center
        objective = Objective(source, loss, penalty, intercept, center if intercept else None)
        self._center = objective.center

        here = first = _epoch(objective, _start(objective, start, textbook or partial))
        if not np.isfinite(first.value):
            require_finite(objective.first_order(first.theta))
        limit = 2 * max(first.value, np.log(loss.n_classes))
        tol = (1e-10 if textbook else 1e-6) if settings.tol is None else settings.tol
        most = 1 if partial else settings.epochs or _EPOCHS
        status, done, quiet, bad = Status.OUT_OF_ITERATIONS, 0, 0, 0
        for done, there in enumerate(self._epochs(objective, here, partial), 1):
            quiet = quiet + 1 if abs(there.value - here.value) < tol * here.value else 0
            bad, here = 0 if there.value <= limit else bad + 1, there
            if not np.isfinite(here.value) or bad == _BAD_EPOCHS or (bad and done == most and not partial):
                raise DataError(
                    f"Training diverged with learning_rate={settings.learning_rate}: the loss went from "
                    f"{first.value:.3g} to {here.value:.3g} by epoch {done}. Lower the learning rate, scale "
                    "the columns, or leave learning_rate out, and the solver will find its own."
                )
            raw = objective.to_raw(here.theta)
            self._history.record(here.measured, validation and measure(validation, loss, *raw), *raw)
            advance("Training", done, most)
            if quiet == _QUIET_EPOCHS:
                status = Status.STALLED if _far_from_optimum(objective, here) else Status.CONVERGED
            if quiet == _QUIET_EPOCHS or done == most:
                break
        method = "gradient descent" if settings.batch_size is None else "stochastic gradient descent"
        return Solution(objective, here.theta, here.value, status, method, done)

    def _epochs(self, objective: Objective, here: Epoch, partial: bool) -> Iterator[Epoch]:
        """The state after each epoch, without end."""
        settings, n_rows = self.settings, objective.source.n_rows
        rate, size = settings.learning_rate, settings.batch_size
        rows = None if size is None else Stochastic(objective, size, self.weight_seen / self.rows_seen)
        scales, safe_rate = (np.ones(objective.size), rate) if rate else self._scales(objective, rows)
        # A stream gives no second look at the same loss to steer by, so its rate falls on a schedule.
        ceiling = safe_rate / np.sqrt(1 + self._rows_stepped * safe_rate / (size or n_rows) / 30)
        self._rate = min(self._rate, ceiling) if partial else safe_rate
        before = None
        while True:
            self._rows_stepped += n_rows
            if rows is None:
                local = objective.first_order(here.theta)
                if before is not None and not rate:  # Barzilai and Borwein's estimate of the curvature
                    change = local.gradient - before.gradient
                    fitting = (local.theta - before.theta) @ change / ((scales * change) @ change)
                    self._rate = fitting if 0 < fitting < np.inf else self._rate
                before = local
            for _ in range(_MOST_HALVINGS):
                steps = scales * (rate or self._rate)
                if rows is None:
                    theta = step(objective, here.theta, local.gradient, steps)
                else:
                    order = self._random.permutation(n_rows) if settings.shuffle else np.arange(n_rows)
                    theta = rows.epoch(here.theta, steps, order, anneal=not rate)
                there = _epoch(objective, theta)
                if rate or there.value <= here.value:
                    here = there
                    break
                self._rate /= 2
            self._rate *= 1.25
            yield here

    def _scales(self, objective: Objective, rows: Stochastic | None) -> tuple[Floats, float]:
        """A step for each coefficient that undoes its column's units, and a safe rate to multiply them by."""
        source, l2 = objective.source, objective.penalty.l2
        if rows is None:
            (sums,) = objective.sum(lambda block: (block.design.squares(block.row_weights()[None, :]),))
            second, fourth = sums[0] * (source.n_rows / objective.total_weight), 0 * sums[0]
        else:
            second, fourth = rows.powers()
        self._powers += np.array([np.full(source.n_columns, source.n_rows), second, fourth])
        count, second, fourth = self._powers
        # For a normal column both terms are the variance. The second is larger for a rare or heavy-tailed
        # one, whose few large values would otherwise throw a stochastic step far off.
        bend = _CURVATURE * np.fmax(second / count, fourth / second / 3) + l2
        by_column = np.where(bend > 0, 1 / bend, 0.0)
        scales = objective.join(
            np.full(objective.n_intercepts, 1 / _CURVATURE), np.broadcast_to(by_column, objective.slope_shape)
        )
        per_row = 1 + _CURVATURE * (second / count) @ by_column
        return scales, 0.5 * min(np.sqrt(rows.batch_size) / per_row, 1.0) if rows else 1 / per_row


def _start(objective: Objective, start: tuple[Floats, Floats] | None, from_zero: bool) -> Floats:
    loss = objective.loss
    if start is not None:
        return objective.from_raw(*start)
    if not from_zero:
        return objective.null_point()
    theta = np.zeros(objective.size)
    if isinstance(loss, Ordinal):  # thresholds must differ; these make the classes equally likely
        theta[: loss.n_intercepts] = loss.null_intercepts(np.ones(loss.n_classes))
    return theta


def _epoch(objective: Objective, theta: Floats) -> Epoch:
    intercepts, slopes = objective.to_raw(theta)
    measured = measure(objective.source, objective.loss, intercepts, slopes)
    return Epoch(theta, measured[0] + objective.penalty.value(slopes), measured)


def _far_from_optimum(objective: Objective, here: Epoch) -> bool:
    """A loss also stops changing when the steps are too short. The exact solver tells the two apart."""
    return here.value > 1.01 * solve(objective, here.theta, gap=1e-3).value
