"""Gradient descent and its stochastic form (Robbins and Monro, 1951): the epochs, and when they end.

With a learning rate this is the textbook theta <- theta - rate * gradient on the raw columns, starting from
zero. Without one, a `Tuner` chooses the steps.
"""

from collections.abc import Callable, Iterator
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from logitkit.engine.arrays import Floats, Indices, to_host
from logitkit.engine.designs import Sparse
from logitkit.engine.losses import Loss
from logitkit.engine.objective import Objective, require_finite
from logitkit.engine.penalty import Penalty
from logitkit.engine.solve import solve
from logitkit.engine.solvers.gradient.history import MOST_COEFFICIENTS, History, State, state_at
from logitkit.engine.solvers.gradient.lazy_penalty import ALL, LazySlopes, Selection, narrowed
from logitkit.engine.solvers.gradient.steps import Stochastic, annealing, step
from logitkit.engine.solvers.gradient.tuning import Tuner
from logitkit.engine.solvers.result import Solution, Status, observe, observer
from logitkit.engine.sources import MemorySource, Source
from logitkit.engine.threads import threads_for
from logitkit.errors import DataError
from logitkit.progress import advance, watched

_EPOCHS = 1_000
# The loss has stopped changing after this many quiet epochs in a row.
_QUIET_EPOCHS = 3
# Training has diverged if it ends at this many times its first loss, or stays there for this many epochs.
_WILD, _WILD_EPOCHS = 10, 20
# So many entries of sparse rows tell a batch from the one before.
_FINGERPRINT = 256


@dataclass(frozen=True, kw_only=True)
class Settings:
    """None leaves a choice to the solver; for `batch_size` it means all the rows."""

    batch_size: int | None = None
    learning_rate: float | None = None
    epochs: int | None = None
    tol: float | None = None  # the relative change of the objective in a quiet epoch
    shuffle: bool = True
    seed: int = 0


class _Seen(NamedTuple):
    rows: int
    weight: float
    last: Any = None  # the fingerprint of the last batch


class Descent:
    """One model's training. It keeps what a later `run` on further rows needs, but no rows."""

    def __init__(self, settings: Settings, rows_seen: int = 0, weight_seen: float = 0.0) -> None:
        self.settings, self._seen = settings, _Seen(rows_seen, weight_seen)
        self._random = np.random.default_rng(settings.seed)
        self._history, self._tuner = History(), Tuner(rows_seen / (settings.batch_size or np.inf))
        self._center: Floats | None = None  # that of the first rows
        self._centered: Indices | None = None  # the columns that it moves
        self.lazy: LazySlopes | None = None  # the coefficients, after a stream's sparse rows

    @property
    def history(self) -> dict[str, np.ndarray]:
        """Per epoch: loss and accuracy, also on any validation rows, and a small model's coefficients."""
        return self._history.columns()

    def weight_with(self, source: Source, n_classes: int) -> float:
        """The total weight of the rows seen so far and these."""
        return self._seen_with(source, n_classes).weight

    def _seen_with(self, source: Source, n_classes: int) -> _Seen:
        """Rows that are the last ones again count once."""
        weights, design = source.class_weights(n_classes), source.layout
        if isinstance(design, Sparse):
            data, indices, starts = design.arrays
            values = [each[starts[0] : starts[-1]][:_FINGERPRINT] for each in (data, indices)]
        else:
            values = [to_host(source.preview.design.multiply(np.linspace(1.0, 2.0, source.n_columns)[None]))]
        fingerprint = source.n_rows, [each.tobytes() for each in (weights, *values)]
        if fingerprint == self._seen.last:
            return self._seen
        return _Seen(self._seen.rows + source.n_rows, self._seen.weight + float(weights.sum()), fingerprint)

    @watched()
    def run(
        self,
        source: Source,
        loss: Loss,
        penalty: Penalty,
        intercept: bool = True,
        validation: Source | None = None,
        start: tuple[Floats, Floats] | None = None,
        partial: bool = False,
    ) -> Solution:
        """Train from raw intercepts and slopes `start`, or afresh. `partial` takes one epoch of a stream.

        A stream's sparse rows go on from `lazy` unless `start` is given, and leave their result there: the
        solution then has only their own columns.
        """
        seen, width = self._seen_with(source, loss.n_classes), source.n_columns
        textbook = self.settings.learning_rate is not None
        lazy, columns = None, cast(Selection, ALL)
        if partial and isinstance(source, MemorySource) and isinstance(source.layout, Sparse):
            lazy = self.lazy or LazySlopes(*origin(loss, width))
            if start is not None:
                lazy.restart(*start)
            design, columns = narrowed(source.layout, self._centered)
            source = MemorySource(source.block._replace(design=design))
            start = lazy.intercepts, lazy.slopes(columns)
        elif start is None and (textbook or partial):  # a stream's first rows say little of the classes
            start = origin(loss, width)

        with np.errstate(all="ignore"), threads_for(source.layout):
            center = None if self._center is None else self._center[columns]
            center = np.zeros(source.n_columns) if textbook else center
            objective = Objective(source, loss, penalty, intercept, center if intercept else None)
            first = state_at(
                objective, objective.null_point() if start is None else objective.from_raw(*start)
            )
            if not np.isfinite(first.value):
                require_finite(objective.first_order(first.theta))
            self._seen = seen
            if self._center is None and not textbook:
                self._center = np.zeros(width)
                self._center[columns] = objective.center
                self._centered = np.flatnonzero(self._center)

            def record(state: State) -> None:
                intercepts, slopes = objective.to_raw(state.theta)
                if lazy is not None:
                    lazy.intercepts = intercepts
                    lazy.add_rows(columns, cast(MemorySource, source).block)
                    lazy.update(columns, slopes, penalty, *self._last_steps(source.n_rows))
                self.lazy = lazy
                kept = loss.n_scores * width <= MOST_COEFFICIENTS
                slopes = lazy.slopes() if lazy and (kept or validation) else slopes
                self._history.record(state, loss, intercepts, slopes, kept, validation)

            return self._train(
                objective, first, self._epochs(objective, first, partial, columns, width), record, partial
            )

    def _last_steps(self, n_rows: int) -> tuple[Floats | float, float, float]:
        """The last epoch's scale for each column, its mean rate, and its number of steps."""
        size, rate = self.settings.batch_size, self.settings.learning_rate
        n_steps = -(-n_rows // (size or n_rows))
        if rate is not None:
            return 1.0, rate, n_steps
        return self._tuner.by_column, self._tuner.last_rate * float(annealing(n_steps).mean()), n_steps

    def _train(
        self,
        objective: Objective,
        first: State,
        epochs: Iterator[State],
        record: Callable[[State], None],
        partial: bool,
    ) -> Solution:
        settings, here, quiet, wild = self.settings, first, 0, 0
        # A given rate is to be followed step for step, and a tuned SGD keeps some noise for a long time.
        usual = 1e-10 if settings.learning_rate else 1e-5 if settings.batch_size else 1e-7
        tol = usual if settings.tol is None else settings.tol
        most = 1 if partial else settings.epochs or _EPOCHS
        for done, there in enumerate(epochs, 1):
            quiet = quiet + 1 if abs(there.value - here.value) < tol * here.value else 0
            wild = 0 if there.value <= _WILD * max(first.value, np.log(2)) else wild + 1
            here = there
            if not np.isfinite(here.value) or wild == _WILD_EPOCHS or (wild and done == most):
                raise DataError(
                    f"Training diverged with learning_rate={settings.learning_rate}: the loss went from "
                    f"{first.value:.3g} to {here.value:.3g} by epoch {done}. Lower the learning rate, scale "
                    "the columns, or leave learning_rate out, and the solver will find its own."
                )
            record(here)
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

    def _epochs(
        self, objective: Objective, here: State, partial: bool, columns: Selection, width: int
    ) -> Iterator[State]:
        """The state after each epoch, without end."""
        size, rate, rows = self.settings.batch_size, self.settings.learning_rate, None
        if size is not None:
            random = self._random if self.settings.shuffle else None
            rows = Stochastic(objective, size, self._seen.weight / self._seen.rows, random)
        if rate is None:
            self._tuner.measure(objective, rows, partial, columns, width)
            yield from self._tuner.epochs(objective, rows, here)
            return
        theta, steps = here.theta, np.full(objective.size, rate)
        while True:
            if rows is None:
                theta = step(objective, theta, objective.first_order(theta).gradient, steps)
            else:
                theta = rows.epoch(theta, steps)
            yield state_at(objective, theta)


def origin(loss: Loss, n_columns: int) -> tuple[Floats, Floats]:
    """Zeros, but for thresholds, which must differ: all classes are equally likely."""
    intercepts = (
        loss.null_intercepts(np.ones(loss.n_classes)) if loss.ordered else np.zeros(loss.n_intercepts)
    )
    return intercepts, np.zeros((loss.n_scores, n_columns))
