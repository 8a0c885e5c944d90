"""When a solver stops, and what it returns."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.objective import Objective
from logitkit.progress import advance

# A mean loss below this is rounding.
PERFECT_FIT = 1e-13
# And so is a change of this much, however small the loss: a row's is no more exact for being tiny.
LOSS_ROUNDING = 1e-15

# Called with the objective and `theta` after each iteration, for whoever wants to watch a fit.
observer: ContextVar[Callable[[Objective, Floats], None] | None] = ContextVar("observer", default=None)


def observe(objective: Objective, theta: Floats) -> None:
    advance("Fitting, passes", objective.passes)
    if watch := observer.get():
        watch(objective, theta)


@dataclass(frozen=True)
class Stop:
    """`gap` bounds the objective's relative distance from its optimum, which depends on no column's units.

    With `exact`, the coefficients are settled to far below a standard error and the Hessian is returned.
    """

    gap: float = 1e-7
    exact: bool = False
    max_iterations: int = 100_000

    @staticmethod
    def exact_gap(n_rows: int) -> float:
        """The relative gap before a last step of about 1e-7 standard errors, or of 1e-8 in the scores."""
        return max(1e-14 / n_rows, 1e-17)


class Status(StrEnum):
    CONVERGED = "converged"
    UNBOUNDED = "the loss keeps falling as coefficients grow without bound"
    STALLED = "no step lowered the objective"
    OUT_OF_ITERATIONS = "the iteration limit was reached"


def ran_out_of_loss(objective: Objective) -> Status:
    """How a fit ends when larger coefficients no longer change the objective by more than rounding."""
    return Status.CONVERGED if np.all(objective.penalty.l2) else Status.UNBOUNDED


@dataclass
class Solution:
    objective: Objective
    theta: Floats
    value: float  # mean loss plus the whole penalty
    status: Status
    method: str
    iterations: int
    hessian: Floats | None = None  # of the objective at `theta`; times `total_weight` it is the information
    last_step: Floats | None = None

    @property
    def converged(self) -> bool:
        return self.status is Status.CONVERGED

    @property
    def intercepts(self) -> Floats:
        return self.objective.to_raw(self.theta)[0]

    @property
    def slopes(self) -> Floats:
        return self.objective.split(self.theta)[1]

    @property
    def loglik(self) -> float:
        return (self.objective.penalty.value(self.slopes) - self.value) * self.objective.total_weight
