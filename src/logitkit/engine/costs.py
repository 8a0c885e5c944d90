"""Rough costs in nanoseconds of one core, from which the solver is chosen.

They are fixed numbers, not timings, so that a fit takes the same route every time. Only ratios matter.
"""

from logitkit.engine.designs import Dense
from logitkit.engine.memory import fits_in_memory
from logitkit.engine.objective import Objective

_MULTIPLY_ADD = 0.03  # within a large matrix product


class Costs:
    def __init__(self, objective: Objective) -> None:
        self._objective, design = objective, objective.source.layout
        self.dense = isinstance(design, Dense)
        self._entries = design.row_size + 1
        self._n_scores, self._size = objective.loss.n_scores, objective.size
        per_entry = 0.3 + 0.06 * self._n_scores if self.dense else 1.0 + 0.5 * self._n_scores
        link = 6 * (self._n_scores + (objective.loss.n_intercepts > self._n_scores) * 3)
        self.one_pass = objective.source.n_rows * (self._entries * per_entry + link) + 5e4 + 20 * self._size

    def affords_hessian(self, seconds: float = 0.0, passes: float = 0.0) -> bool:
        """Whether the exact Hessian fits in memory and costs no more than so many `seconds` or `passes`."""
        objective = self._objective
        budget = max(seconds * 1e9, 0 if objective.wide else passes * self.one_pass)
        return self.hessian(objective.source.n_rows) <= budget and fits_in_memory(objective.hessian_bytes)

    def gram(self, n_rows: float) -> float:
        """One weighted X'X."""
        return n_rows * self._entries * (1.5 + self._entries * (_MULTIPLY_ADD / 2 if self.dense else 0.6))

    def hessian(self, n_rows: float) -> float:
        """All blocks of the Hessian, and its factor."""
        k = self._n_scores
        pairs = k * k if self.dense else k * (k + 1) / 2
        return pairs * self.gram(n_rows) / (1 + 0.5 * (k > 1) * self.dense) + self.factor(self._size)

    @staticmethod
    def product(rows: float, inner: float, columns: float) -> float:
        return rows * inner * columns * _MULTIPLY_ADD

    @staticmethod
    def sweep(entries: int, scores: int) -> float:
        """One round of coordinate descent."""
        return 0.2 * entries + 4 * scores

    @staticmethod
    def factor(size: float) -> float:
        return size**2 * (size * _MULTIPLY_ADD / 4 + 10) + 5e4
