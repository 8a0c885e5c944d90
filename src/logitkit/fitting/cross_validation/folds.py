"""Stratified, seeded folds. A fold is a pair of weightings of all the rows, so X is never copied."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.messages import quoted
from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.sources import Block, MemorySource, Source
from logitkit.errors import DataError

_MOST_COPIES = 1e9  # NumPy's limit for drawing without replacement
_SAMPLE_ROWS, _SAMPLE_ENTRIES = 2**18, 2**23


class Fold(NamedTuple):
    train: MemorySource
    test: MemorySource
    test_rows: Indices | None = None  # their numbers, for a scorer that reads the user's own X


def sample_size(source: Source) -> int:
    return int(min(_SAMPLE_ROWS, _SAMPLE_ENTRIES / (source.layout.row_size + 1)))


def rows_to_split(source: Source, n_classes: int) -> MemorySource:
    """All the rows if they are in memory. Hundreds of fits cannot each read a stream, so else a sample.

    Its weights add up to less as it has fewer rows, so that a value of C means the same on it as on all.
    """
    if isinstance(source, MemorySource):
        return source
    sample = source.sample(sample_size(source), n_classes)
    return MemorySource(sample.reweighted(np.full(sample.n_rows, sample.n_rows / source.n_rows)))


def stratified_folds(block: Block, count: int, seed: int, repeated: bool, n_classes: int) -> list[Fold]:
    """Each class is spread evenly over the folds, but clusters and matched sets stay whole.

    If each row stands for `repeated` ones, those are spread: else a table of counts would lose whole cells.
    """
    random = np.random.default_rng(seed)
    copies = block.weights if block.copies is None else block.copies
    if (together := block.group if block.cluster is None else block.cluster) is not None:
        rarest = float(block.class_weights(n_classes).argmin())
        of_rarest = np.maximum(1.0 - np.abs(block.target - rarest), 0.0) * block.row_weights()
        numbers = _dealt(np.bincount(together, of_rarest), count, random)[together]
        shares = (numbers == number for number in range(count))
    elif repeated and copies is not None and not (copies % 1).any() and copies.sum() < _MOST_COPIES:
        shares = (held / np.maximum(copies, 1) for held in _dealt_copies(block.target, copies, count, random))
    else:
        numbers = _dealt(block.target, count, random)
        shares = (numbers == number for number in range(count))
    return [Fold(MemorySource(block.reweighted(1.0 - s)), MemorySource(block.reweighted(s))) for s in shares]


def require_classes(folds: Sequence[Fold], totals: Floats, classes: Sequence[Any]) -> None:
    """A fit without a class would give it no probability, and its held-out rows an infinite loss."""
    for fold in folds:
        for code in np.flatnonzero((totals > 0) & (fold.train.class_weights(len(classes)) <= 0)):
            raise too_rare(classes[int(code)])
        if not fold.test.class_weights(len(classes)).any():
            raise DataError(f"There are too few rows or clusters for {len(folds)} folds. Ask for fewer.")


def too_rare(label: Any) -> DataError:
    return DataError(
        f"The class {quoted(label)} is too rare for cross-validation: one fold would hold out all of it. "
        "Merge it with another class, drop its rows, or give a fixed penalty."
    )


def _dealt(keys: Any, count: int, random: np.random.Generator) -> Indices:
    """Fold numbers dealt like cards to the items, in order of their keys and at random among equals."""
    shuffled = random.permutation(len(keys))
    numbers = np.empty(len(keys), np.intp)
    numbers[shuffled[np.argsort(keys[shuffled], kind="stable")]] = np.arange(len(keys)) % count
    return numbers


def _dealt_copies(codes: Indices, copies: Floats, count: int, random: np.random.Generator) -> Floats:
    """How many of each row's copies each fold gets, as if they were dealt one by one."""
    held, dealt = np.zeros((count, len(codes))), 0
    for code in np.unique(codes):
        rows = np.flatnonzero(codes == code)
        left, total = copies[rows].astype(np.int64), int(copies[rows].sum())
        for number in range(count):
            size = len(range((number - dealt) % count, total, count))
            drawn = random.multivariate_hypergeometric(left, size)
            held[number, rows], left = drawn, left - drawn
        dealt += total
    return held
