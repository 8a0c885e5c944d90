"""Gradient training without a learning rate: a step to suit each column's units, and a rate that adapts.

Each column's scale is the inverse of a bound on its curvature, a diagonal preconditioner.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.gradient.history import State, state_at
from logitkit.engine.solvers.gradient.lazy_penalty import Selection
from logitkit.engine.solvers.gradient.steps import Stochastic, step

# The most curvature that a row's loss can have.
_CURVATURE = 0.25
_MOST_HALVINGS = 60
# The rate of SGD is halved after this many steps without a new low, but no more than ten epochs.
_PATIENCE = 10_000


class Tuner:
    """What has been learnt about the columns and the rate, which carries over to a stream's next rows."""

    def __init__(self, steps_taken: float) -> None:
        self._rate, self._steps_taken = np.inf, steps_taken
        self._n_rows, self._row_bends = 0, 0.0
        self._second = self._fourth = np.empty(0)  # the sums of those powers of each centred column
        self.by_column, self.last_rate = np.empty(0), 0.0  # the scales of the present columns, and the rate

    def measure(
        self, objective: Objective, rows: Stochastic | None, stream: bool, columns: Selection, width: int
    ) -> None:
        """Find a scale for each column that undoes its units, and a safe rate to multiply them by.

        The objective has these `columns` out of `width`.
        """
        n_rows = objective.source.n_rows
        if rows is None:
            (sums,) = objective.sum(lambda block: (block.design.squares(block.row_weights()[None, :])[0],))
            squares, fourths = sums * (n_rows / objective.total_weight), np.zeros_like(sums)
        else:
            _, squares, fourths = rows.powers.T
        if not self._n_rows:
            self._second, self._fourth = np.zeros((2, width))
        self._second[columns] = second = self._second[columns] + squares
        self._fourth[columns] = fourth = self._fourth[columns] + fourths
        self._n_rows += n_rows
        # For a normal column both terms are the variance. The second is larger for a rare or heavy-tailed
        # one, whose few large values would otherwise throw a stochastic step far off.
        bend = _CURVATURE * np.fmax(second / self._n_rows, fourth / second / 3) + objective.penalty.l2
        # A column that a stream has yet to show keeps the slope that an earlier fit gave it.
        self.by_column = np.where((second if stream else bend) > 0, 1 / bend, 0.0)
        self._row_bends += n_rows + _CURVATURE * float(np.sum(squares * self.by_column))
        safe = self._n_rows / self._row_bends  # the inverse curvature of a typical row, along its own step
        if rows is not None:
            safe = min(np.sqrt(rows.batch_size) * safe, 1.0) / 2
        # A stream gives no second look at the same loss to steer by, so its rate falls on a schedule.
        self._rate = (
            min(2 * self._rate, safe / np.sqrt(1 + self._steps_taken * safe / 30)) if stream else safe
        )
        self._steps_taken += 1 if rows is None else n_rows / rows.batch_size

    def epochs(self, objective: Objective, rows: Stochastic | None, here: State) -> Iterator[State]:
        """The state after each epoch, without end: of SGD on `rows`, or else of gradient descent."""
        by_intercept = np.full(objective.n_intercepts, 1 / _CURVATURE)
        scales = objective.join(by_intercept, np.broadcast_to(self.by_column, objective.slope_shape))
        if rows is None:
            return self._full_batch(objective, scales, here)
        return self._stochastic(objective, rows, scales, here)

    def _full_batch(self, objective: Objective, scales: Floats, here: State) -> Iterator[State]:
        local = objective.first_order(here.theta)
        while True:
            move = partial(step, objective, here.theta, local.gradient)
            yield (here := self._backtracked(objective, move, scales, here, here.value))
            before, local = local, objective.first_order(here.theta)
            # Barzilai and Borwein's rate: the inverse of the curvature along the last step.
            change = local.gradient - before.gradient
            rate = float((local.theta - before.theta) @ change / ((scales * change) @ change))
            self._rate = rate if 0 < rate < np.inf else self._rate

    def _stochastic(
        self, objective: Objective, rows: Stochastic, scales: Floats, here: State
    ) -> Iterator[State]:
        """The rate grows while the loss finds new lows, and is halved when it has found none for a while."""
        best, waited = here.value, 0
        patience = min(_PATIENCE * rows.batch_size // objective.source.n_rows + 1, 10)
        while True:
            move = partial(rows.epoch, here.theta, anneal=True)
            yield (here := self._backtracked(objective, move, scales, here, 1.05 * best))
            if here.value < best:
                self._rate, best, waited = self._rate * 1.25, here.value, 0
            elif (waited := waited + 1) % patience == 0:
                self._rate /= 2

    def _backtracked(
        self,
        objective: Objective,
        move: Callable[[Floats], Floats],
        scales: Floats,
        here: State,
        allowed: float,
    ) -> State:
        """Take an epoch, again at half the rate for as long as it ends above the value `allowed`."""
        for _ in range(_MOST_HALVINGS):
            there = state_at(objective, move(scales * self._rate))
            if there.value <= allowed:
                break
            self._rate /= 2
        self.last_rate = self._rate
        return there if there.value <= allowed else here
