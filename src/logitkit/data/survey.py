"""The design of a survey: its strata, and the units that were drawn in each.

It is counted on all rows. A unit whose rows are all incomplete, or outside the subpopulation, was still
drawn, and its total of zero belongs to the variance.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.data.table import Table
from logitkit.data.table.columns import Labels

if TYPE_CHECKING:
    from logitkit.data.encoding.passes import Scan
    from logitkit.data.learning.plan import Plan

Unit = tuple[Any, Any]  # the labels of a stratum and of a cluster in it; None for a role that has no column


@dataclass(frozen=True, eq=False)
class Survey:
    """Clusters are nested: one label in two strata names two units. Without clusters each row is a unit."""

    columns: tuple[str | None, str | None]  # of the strata and of the clusters
    strata: dict[Any, int]  # their codes
    units: dict[Unit, int]  # their codes, if they are clusters
    sizes: np.ndarray  # the number of units in each stratum
    stratum_of: np.ndarray  # for each of `units`

    @classmethod
    def of(cls, plan: Plan, scan: Scan) -> Survey | None:
        """`scan` visits the tables as they were given, if there is a design to count."""
        options = plan.options
        if options.strata is None and (options.cluster is None or options.subset is None):
            return None
        columns = options.strata, options.cluster
        rows: Counter[Unit] = scan(partial(_count, plan, columns), Counter.__iadd__)
        strata = {label: code for code, label in enumerate(dict.fromkeys(stratum for stratum, _ in rows))}
        if options.cluster is None:
            return cls(columns, strata, {}, np.array(list(rows.values())), np.empty(0, np.intp))
        stratum_of = np.array([strata[stratum] for stratum, _ in rows], np.intp)
        units = {unit: code for code, unit in enumerate(rows)}
        return cls(columns, strata, units, np.bincount(stratum_of), stratum_of)

    def codes(self, table: Table) -> tuple[np.ndarray | None, np.ndarray]:
        """The cluster and the stratum of rows that a plan has read and kept."""
        units, places = _units(*(_labels(table.labels, name, len(table)) for name in self.columns))
        if not self.units:
            return None, np.array([self.strata[stratum] for stratum, _ in units], np.intp)[places]
        clusters = np.array([self.units[unit] for unit in units], np.intp)[places]
        return clusters, self.stratum_of[clusters]


def _count(plan: Plan, columns: tuple[str | None, str | None], table: Table) -> Counter[Unit]:
    def read(name: str) -> Labels:
        return Table({name: plan.read(table, name)}, table.origin).labels(name)

    strata, clusters = (_labels(read, name, len(table)) for name in columns)
    known = (strata.codes >= 0) & (clusters.codes >= 0)
    units, places = _units(strata[known], clusters[known])
    return Counter(dict(zip(units, np.bincount(places).tolist(), strict=True)))


def _labels(read: Callable[[str], Labels], name: str | None, n_rows: int) -> Labels:
    return Labels(np.zeros(n_rows, np.int32), [None]) if name is None else read(name)


def _units(strata: Labels, clusters: Labels) -> tuple[list[Unit], np.ndarray]:
    """The pairs of labels that occur, and each row's position among them."""
    width = len(clusters.levels)
    keys = strata.codes.astype(np.int64) * width + clusters.codes
    if len(strata.levels) * width <= 4 * len(keys):  # counting is then far quicker than sorting
        occurs = np.bincount(keys) > 0
        found, places = np.flatnonzero(occurs), (occurs.cumsum() - 1)[keys]
    else:
        found, places = np.unique(keys, return_inverse=True)
    return [(strata.levels[key // width], clusters.levels[key % width]) for key in found.tolist()], places
