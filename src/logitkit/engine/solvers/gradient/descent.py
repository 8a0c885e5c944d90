"""The loop over the epochs, and when it ends.

With a learning rate this is the textbook method on the raw columns, starting from zero. Without one, a
`Tuner` chooses the steps.
"""

from collections.abc import Iterator
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.engine.arrays import Floats, to_host
from logitkit.engine.losses import Loss
from logitkit.engine.objective import Objective, require_finite
from logitkit.engine.penalty import Penalty
from logitkit.engine.solve import solve
from logitkit.engine.solvers.gradient.history import History, State, state_at
from logitkit.engine.solvers.gradient.steps import Stochastic, step
from logitkit.engine.solvers.gradient.tuning import Tuner
from logitkit.engine.solvers.result import Solution, Status, observe, observer
from logitkit.engine.sources import Source
from logitkit.engine.threads import threads_for
from logitkit.errors import DataError
from logitkit.progress import advance, watched

_EPOCHS = 1_000
# The loss has stopped changing after this many quiet epochs in a row.
_QUIET_EPOCHS = 3
# Training has diverged if it ends at this many times its first loss, or stays there for this many epochs.
_WILD, _WILD_EPOCHS = 10, 20


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None leaves a choice to the solver; for `batch_size` it means all the rows."""

    batch_size: int | None = None
    learning_rate: float | None = None
    epochs: int | None = None
    tol: float | None = None  # the relative change of the objective in a quiet epoch
    shuffle: bool = True
    seed: int = 0


class Descent:
    """One model's training. It keeps what a later `run` on further rows needs, but no rows."""

    def __init__(self, settings: Settings, rows_seen: int = 0, weight_seen: float = 0.0) -> None:
        self.settings, self._rows_seen, self._weight_seen = settings, rows_seen, weight_seen
        self._random = np.random.default_rng(settings.seed)
        self._history, self._tuner = History(), Tuner(rows_seen / (settings.batch_size or np.inf))
        self._last_rows: Any = None

    @property
    def history(self) -> dict[str, np.ndarray]:
        """Per epoch: loss and accuracy, also on any validation rows, and a small model's coefficients."""
        return self._history.columns()

    def count(self, source: Source, n_classes: int) -> float:
        """Add these rows to those seen, unless they are the last ones again, and return the total weight."""
        weights = source.class_weights(n_classes)
        scores = source.preview.design.multiply(np.linspace(1.0, 2.0, source.n_columns)[None])
        fingerprint = source.n_rows, weights.tobytes(), to_host(scores).tobytes()
        if fingerprint != self._last_rows:
            self._rows_seen += source.n_rows
            self._weight_seen += float(weights.sum())
        self._last_rows = fingerprint
        return self._weight_seen

    @watched()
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
        textbook = self.settings.learning_rate is not None
        with np.errstate(all="ignore"), threads_for(source.layout):
            self.count(source, loss.n_classes)
            center = np.zeros(source.n_columns) if textbook else self._tuner.center
            objective = Objective(source, loss, penalty, intercept, center if intercept else None)
            if start is not None:
                theta = objective.from_raw(*start)
            else:  # the first rows of a stream say too little about the classes' shares to start from them
                theta = _origin(objective) if textbook or partial else objective.null_point()
            return self._train(objective, state_at(objective, theta), validation, partial)

    def _train(
        self, objective: Objective, first: State, validation: Source | None, partial: bool
    ) -> Solution:
        if not np.isfinite(first.value):
            require_finite(objective.first_order(first.theta))
        settings, here, quiet, wild = self.settings, first, 0, 0
        # A given rate is to be followed step for step, and a tuned SGD keeps some noise for a long time.
        usual = 1e-10 if settings.learning_rate else 1e-5 if settings.batch_size else 1e-7
        tol = usual if settings.tol is None else settings.tol
        most = 1 if partial else settings.epochs or _EPOCHS
        for done, there in enumerate(self._epochs(objective, first, partial), 1):
            quiet = quiet + 1 if abs(there.value - here.value) < tol * here.value else 0
            wild = 0 if there.value <= _WILD * max(first.value, np.log(2)) else wild + 1
            here = there
            if not np.isfinite(here.value) or wild == _WILD_EPOCHS or (wild and done == most):
                raise DataError(
                    f"Training diverged with learning_rate={settings.learning_rate}: the loss went from "
                    f"{first.value:.3g} to {here.value:.3g} by epoch {done}. Lower the learning rate, scale "
                    "the columns, or leave learning_rate out, and the solver will find its own."
                )
            self._history.record(objective, here, validation)
            observe(objective, here.theta)
            advance("Training", done, most)
            if quiet == _QUIET_EPOCHS or done == most:
                break
        if quiet < _QUIET_EPOCHS:
            status = Status.OUT_OF_ITERATIONS
        else:  # a loss also stops changing when the steps are too short, which the exact solver can tell
            unobserved = copy_context()
            unobserved.run(observer.set, None)
            near = here.value <= 1.01 * unobserved.run(solve, objective, here.theta, gap=1e-3).value
            status = Status.CONVERGED if near else Status.STALLED
        method = "gradient descent" if settings.batch_size is None else "stochastic gradient descent"
        return Solution(objective, here.theta, here.value, status, method, done)

    def _epochs(self, objective: Objective, here: State, partial: bool) -> Iterator[State]:
        """The state after each epoch, without end."""
        size, rate, rows = self.settings.batch_size, self.settings.learning_rate, None
        if size is not None:
            random = self._random if self.settings.shuffle else None
            rows = Stochastic(objective, size, self._weight_seen / self._rows_seen, random)
        if rate is None:
            yield from self._tuner.epochs(objective, rows, here, partial)
            return
        theta, steps = here.theta, np.full(objective.size, rate)
        while True:
            if rows is None:
                theta = step(objective, theta, objective.first_order(theta).gradient, steps)
            else:
                theta = rows.epoch(theta, steps)
            yield state_at(objective, theta)


def _origin(objective: Objective) -> Floats:
    """Zeros, but for thresholds, which must differ: these make the classes equally likely."""
    theta, loss = np.zeros(objective.size), objective.loss
    if loss.ordered:
        theta[: loss.n_intercepts] = loss.null_intercepts(np.ones(loss.n_classes))
    return theta
