"""When a solver stops, and what it returns."""

from dataclasses import dataclass
from enum import StrEnum

from logitkit.engine.arrays import Floats
from logitkit.engine.objective import Objective


@dataclass(frozen=True)
class Stop:
    """`gap` bounds the objective's relative distance from its optimum, which depends on no column's units.

    With `exact`, the coefficients are settled to far below a standard error and the Hessian is returned.
    """

    gap: float = 1e-7
    exact: bool = False
    max_iterations: int = 100_000


class Status(StrEnum):
    CONVERGED = "converged"
    UNBOUNDED = "the loss keeps falling as coefficients grow without bound"
    STALLED = "no step lowered the objective"
    OUT_OF_ITERATIONS = "the iteration limit was reached"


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
