"""Which rows `test_size` holds out."""

from hashlib import blake2b

import numpy as np

from logitkit.data.learning.plan import with_target
from logitkit.data.learning.request import Request
from logitkit.data.table import Table
from logitkit.fitting.options import Options


def training_rows(options: Options, request: Request, table: Table, batch: int | None = None) -> np.ndarray:
    """A mask of the rows to fit on, in a whole table or in one numbered batch of a stream.

    Each class gives up the same share of its rows. Clusters and sets stay whole instead, or the test would
    leak.
    """
    share = options.test_size
    assert share is not None
    if not len(table):
        return np.empty(0, bool)
    table = with_target(request, table)
    if (name := options.cluster or options.matched) is not None:
        clusters = table.labels(table.find(name))
        draws = np.array([_draw(options.seed, level) for level in clusters.levels])
        if batch is None:  # with every cluster in sight, their share can be exact
            draws = (draws.argsort().argsort() + 0.5) / len(draws)
        return clusters.lookup(draws >= share, True, bool)

    random = np.random.default_rng([options.seed, batch or 0])
    strata = table.labels(table.find(str(request.target))).codes + 1
    order = random.permutation(len(table))
    order = order[np.argsort(strata[order].astype(np.min_scalar_type(strata.max())), kind="stable")]
    # Every (1 / share)th row of that order rounds each class's count, and the total, by less than one.
    quota = np.floor(np.arange(len(table) + 1) * share + (0.5 if batch is None else random.random()))
    keep = np.empty(len(table), bool)
    keep[order] = quota[1:] == quota[:-1]
    if options.trials is None:  # a class must not vanish from training, or shrink to what looks like a typo
        keep |= np.bincount(strata, keep)[strata] < 2
    return keep


def _draw(seed: int, label: object) -> float:
    """A uniform number that is the same for a label in every batch and process."""
    return int.from_bytes(blake2b(f"{seed} {label}".encode(), digest_size=6).digest()) / 2**48
