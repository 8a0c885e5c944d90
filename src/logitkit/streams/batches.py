"""Rows that come in batches, too many to hold at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

Result = TypeVar("Result")
Combine = Callable[[Result, Result], Result]
# Takes a batch as it arrives, and its number. Gives what to store of it, and a note to combine with others.
Digest = Callable[[Any, int], tuple[Any, Result]]


class Batches(ABC):
    """Tables or blocks, on disk or on a cluster. A function given to them must not hold rows itself."""

    @abstractmethod
    def reduce(self, function: Callable[[Any], Result], combine: Combine[Result]) -> Result:
        """One pass: `function` of every batch, combined in order. `combine` may change its first argument."""

    def map(self, function: Callable[[Any], Any]) -> "Batches":
        """`function` of every batch, computed afresh in each pass."""
        return _Mapped(self, function)

    def stored(self, function: Callable[[Any], Any]) -> "Batches":
        """The same as `map`, but computed only once where the results can be held in memory."""
        return self.map(function)


class _Mapped(Batches):
    def __init__(self, batches: Batches, function: Callable[[Any], Any]) -> None:
        self._batches, self._function = batches, function

    def reduce(self, function: Callable[[Any], Result], combine: Combine[Result]) -> Result:
        return self._batches.reduce(self._then(function), combine)

    def stored(self, function: Callable[[Any], Any]) -> Batches:
        return self._batches.stored(self._then(function))

    def _then(self, second: Callable[[Any], Result]) -> Callable[[Any], Result]:
        first = self._function
        return lambda batch: second(first(batch))
