"""Stratified, seeded folds. A fold is a pair of weightings of all the rows, so nothing is copied."""

import sys
import zlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.messages import quoted
from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.sources import Block, MemorySource, Result, Source
from logitkit.errors import DataError

# The share of each row of a batch that one fold holds out.
HeldOut = Callable[[Block], Floats]
_MOST_COPIES = 1e9  # NumPy's limit for drawing without replacement


class Fold(NamedTuple):
    train: Source
    test: Source


def stratified_folds(source: Source, count: int, seed: int, repeated: bool = False) -> list[Fold]:
    """Each class is spread evenly over the folds. If rows are `repeated` by their weights, so are the copies."""
    return [_fold(source, partial(_by_class, count, seed, repeated, number)) for number in range(count)]


def cluster_folds(source: Source, count: int, seed: int, n_classes: int, n_clusters: int) -> list[Fold]:
    """Clusters stay whole, and those with most of the rarest class go to different folds."""
    rarest = int(source.class_weights(n_classes).argmin())

    def tally(block: Block) -> tuple[Floats]:
        shares = np.clip(1.0 - np.abs(block.target - np.float64(rarest)), 0.0, None)
        return (np.bincount(block.cluster, shares * block.row_weights(), n_clusters),)

    numbers = _dealt(source.sum(tally, 2**16)[0], count, np.random.default_rng(seed))
    return [_fold(source, partial(_by_cluster, numbers == number)) for number in range(count)]


def require_classes(folds: Sequence[Fold], totals: Floats, classes: Sequence[Any]) -> None:
    """A fit without a class would give it no probability, and its held-out rows an infinite loss."""
    for fold in folds:
        for code in np.flatnonzero((totals > 0) & (fold.train.class_weights(len(classes)) <= 0)):
            raise too_rare(classes[code])
        if not fold.test.class_weights(len(classes)).any():
            raise DataError(f"There are too few rows or clusters for {len(folds)} folds. Ask for fewer folds.")


def too_rare(label: Any) -> DataError:
    return DataError(
        f"The class {quoted(label)} is too rare for cross-validation: one fold would hold out all of it. "
        "Merge it with another class, drop its rows, or give a fixed penalty."
    )


def _dealt(keys: Any, count: int, random: np.random.Generator) -> Indices:
    """Fold numbers dealt like cards to the items, in order of their keys and at random among equals."""
    order = random.permutation(len(keys))
    numbers = np.empty(len(keys), np.intp)
    numbers[order[np.argsort(keys[order], kind="stable")]] = (np.arange(len(keys)) + random.integers(count)) % count
    return numbers


def _by_cluster(held: np.ndarray, batch: Block) -> Floats:
    return held[batch.cluster].astype(np.float64)


def _by_class(count: int, seed: int, repeated: bool, number: int, batch: Block) -> Floats:
    # A batch of a stream does not know its place, so it takes its seed from its content.
    random = np.random.default_rng([seed, zlib.crc32(np.asarray(batch.target[:4096], np.float64).tobytes())])
    copies = batch.weights if batch.copies is None else batch.copies
    if not repeated or copies is None or (copies % 1).any() or copies.sum() >= _MOST_COPIES:
        return (_dealt(batch.target, count, random) == number).astype(np.float64)
    held, dealt = np.zeros(batch.n_rows), 0
    for code in np.unique(batch.target):
        rows = np.flatnonzero(batch.target == code)
        left, total = copies[rows].astype(np.int64), int(copies[rows].sum())
        for fold in range(number + 1):
            drawn = random.multivariate_hypergeometric(left, len(range((fold - dealt) % count, total, count)))
            left -= drawn
        held[rows], dealt = drawn / np.maximum(copies[rows], 1), dealt + total
        random = np.random.default_rng([seed, dealt])  # the next class must not depend on `number`
    return held


def _fold(source: Source, held_out: HeldOut) -> Fold:
    if isinstance(source, MemorySource):
        held = held_out(source.block)
        return Fold(MemorySource(source.block.reweighted(1.0 - held)), MemorySource(source.block.reweighted(held)))
    return Fold(_Part(source, held_out, train=True), _Part(source, held_out, train=False))


class _Part(Source):
    """One side of a fold of a stream. Rows are assigned within whole batches, which are the same in every pass."""

    def __init__(self, source: Source, held_out: HeldOut, train: bool) -> None:
        super().__init__(source.n_rows, source.n_columns)
        self._source, self._held_out, self._train, self.glimpse = source, held_out, train, source.glimpse

    def reduce(self, function: Callable[[Block], Result], combine: Callable[[Result, Result], Result], min_rows: int = 1) -> Result:
        held_out, side = self._held_out, 0 if self._train else 1  # a cluster must not be sent the source
        return self._source.reduce(
            lambda batch: _fold(MemorySource(batch), held_out)[side].reduce(function, combine, min_rows), combine, sys.maxsize
        )
