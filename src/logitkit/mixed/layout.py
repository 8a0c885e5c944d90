"""Which effects each row has, arranged so that the linear algebra is small.

The grouping with the most effects *leads*: rows are sorted by it, and its part of the effects' precision
matrix is one small block for each group. Groups that no chain of rows links are independent, so the rest of
that matrix has a dense block for each connected component, and the rows split into parts at components.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats, Indices

_PART_ROWS = 2**15  # a part's vectors stay in cache, and NumPy's overhead per call is still small


class RandomDesign(NamedTuple):
    """One term such as `(1 + x | g)`: each row's group, and the columns whose slopes vary by group."""

    label: str
    codes: Indices  # every code from 0 to n_groups - 1 occurs
    n_groups: int
    intercept: bool
    slopes: Floats  # (columns, n)

    @property
    def width(self) -> int:
        return self.intercept + len(self.slopes)


class EffectLayout:
    """The effects of one part: those of the leading grouping column by column, then the rest."""

    def __init__(self, sizes: Indices, n_leading: int, rest: Indices, blocks: Indices) -> None:
        self.sizes = sizes  # the number of rows in each leading group
        self.starts = np.cumsum(sizes) - sizes
        self.n_leading = n_leading  # columns
        self.rest = rest  # (other columns, n): each row's effects among the rest
        self.split = n_leading * len(sizes)
        self.n_rest = int(blocks.sum())
        self.n_effects = self.split + self.n_rest
        if self.n_rest:
            self._place_blocks(blocks)
            self._link_groups()

    def _place_blocks(self, blocks: Indices) -> None:
        """Store the components' square blocks one after another. Those of one size form a batch."""
        first_effect, first_entry = np.cumsum(blocks) - blocks, np.cumsum(blocks**2) - blocks**2
        self.n_entries = int(blocks @ blocks)
        first, width, entry = np.repeat([first_effect, blocks, first_entry], blocks, axis=1)
        self.row_starts = entry + (np.arange(self.n_rest) - first) * width - first
        self.batches = [
            (slice(first_effect[i], first_effect[i] + n * size), first_entry[i], (n, size, size))
            for size, i, n in zip(*np.unique(blocks, return_index=True, return_counts=True), strict=True)
        ]
        self.row_entries = {
            (a, b): self.entries(self.rest[a], self.rest[b])
            for a in range(len(self.rest))
            for b in range(a + 1)
        }

    def _link_groups(self) -> None:
        """A link is a leading group and one of the other effects that share a row."""
        groups = np.arange(len(self.sizes))
        keys, links = np.unique(self.to_rows(groups) * self.n_rest + self.rest, return_inverse=True)
        self.row_links = links.reshape(self.rest.shape)
        self.link_groups, self.link_effects = np.divmod(keys, self.n_rest)
        self.link_starts = np.searchsorted(self.link_groups, np.arange(len(groups) + 1))

    def entries(self, first: Indices, second: Indices) -> Indices:
        """Where the blocks' lower triangles hold these pairs of effects."""
        return self.row_starts[np.maximum(first, second)] + np.minimum(first, second)

    def to_rows(self, by_group: np.ndarray) -> np.ndarray:
        return np.repeat(by_group, self.sizes, axis=-1)

    def to_groups(self, by_row: Floats) -> Floats:
        return np.add.reduceat(by_row, self.starts, axis=-1)

    def leading(self, effects: Floats) -> Floats:
        """(leading columns, groups)."""
        return effects[: self.split].reshape(self.n_leading, -1)

    def gather(self, effects: Floats) -> Floats:
        """(columns, n): each row's own effects."""
        leading = self.to_rows(self.leading(effects))
        return np.concatenate([leading, effects[self.split :].take(self.rest)]) if self.n_rest else leading

    def scatter(self, values: Floats) -> Floats:
        """The transpose of `gather`: the sum over each effect's rows."""
        leading = self.to_groups(values[: self.n_leading]).ravel()
        if not self.n_rest:
            return leading
        rest = np.bincount(self.rest.ravel(), values[self.n_leading :].ravel(), self.n_rest)
        return np.concatenate([leading, rest])

    def multiply(self, columns: Floats, effects: Floats) -> Floats:
        """What the effects add to each row's score. `columns` is (columns, n), or (columns, 1)."""
        return row_products(columns, self.gather(effects))


def row_products(left: Floats, right: Floats) -> Floats:
    """The sum over the short first axis of the product."""
    total = left[0] * right[0]
    for a, b in zip(left[1:], right[1:], strict=True):
        total += a * b
    return total


class Arrangement:
    """The order of the terms, the groups and the rows, and their division into independent parts."""

    def __init__(self, groupings: Sequence[RandomDesign]) -> None:
        self._lead = lead = max(groupings, key=lambda each: each.n_groups * each.width)
        leads = [
            each.n_groups == lead.n_groups and np.array_equal(each.codes, lead.codes) for each in groupings
        ]
        self.terms = sorted(range(len(groupings)), key=lambda term: not leads[term])
        self._n_leading = sum(each.width for each, led in zip(groupings, leads, strict=True) if led)
        self._others = [each for each, led in zip(groupings, leads, strict=True) if not led]

        self._components, of_others = _components(lead, self._others)
        of_effects = [np.tile(of, each.width) for each, of in zip(self._others, of_others, strict=True)]
        of_rest = np.concatenate([np.empty(0, np.intp), *of_effects])
        self.blocks = np.bincount(of_rest, minlength=self._components.max() + 1)
        self._groups = np.argsort(self._components, kind="stable")
        self._group_places = np.argsort(self._groups)
        self._rest_places = np.argsort(np.argsort(of_rest, kind="stable"))

    def rest_places(self) -> list[Indices]:
        """For each term that does not lead, (columns, groups): its effects' places among all of the rest."""
        counts = [each.width * each.n_groups for each in self._others]
        pieces = np.split(self._rest_places, np.cumsum(counts))
        return [piece.reshape(each.width, -1) for piece, each in zip(pieces, self._others, strict=False)]

    def leading_in_order(self, by_part: Sequence[Floats]) -> Floats:
        """Join the parts' values for their leading groups, on the last axis, in the order of the codes."""
        return np.concatenate(by_part, axis=-1)[..., self._group_places]

    def parts(self) -> Iterator[tuple[Indices, EffectLayout]]:
        """Each part's rows, and its layout."""
        order = np.argsort(self._group_places[self._lead.codes])
        sizes = np.bincount(self._lead.codes)[self._groups]
        # Where each component starts, counted in groups, in rows and in the other effects.
        group_at = np.concatenate([[0], np.cumsum(np.bincount(self._components))])
        row_at = np.concatenate([[0], np.cumsum(sizes)])[group_at]
        rest_at = np.concatenate([[0], np.cumsum(self.blocks)])
        n_parts = 2 * round(len(order) / _PART_ROWS / 2) or 1  # even, so that two threads end together
        cuts = np.unique(np.searchsorted(row_at, np.linspace(0, len(order), n_parts + 1)))
        places = self.rest_places()
        for low, high in pairwise(cuts):
            rows = order[row_at[low] : row_at[high]]
            rest = [own[:, each.codes[rows]] for own, each in zip(places, self._others, strict=True)]
            joined = np.concatenate([np.empty((0, len(rows)), np.intp), *rest]) - rest_at[low]
            own_sizes = sizes[group_at[low] : group_at[high]]
            yield rows, EffectLayout(own_sizes, self._n_leading, joined, self.blocks[low:high])


def _components(lead: RandomDesign, others: Sequence[RandomDesign]) -> tuple[Indices, list[Indices]]:
    """The component of each leading group and of each other group, numbered from the smallest block up."""
    if not others:
        return np.arange(lead.n_groups), []
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = np.cumsum([lead.n_groups, *(each.n_groups for each in others)])
    far = np.concatenate([each.codes + start for each, start in zip(others, ends, strict=False)])
    edges = (np.tile(lead.codes, len(others)).astype(np.int32), far.astype(np.int32))
    graph = coo_array((np.ones(len(far), bool), edges), (ends[-1], ends[-1]))
    count, labels = connected_components(graph, directed=False)
    widths = np.repeat([each.width for each in others], np.diff(ends))
    ranks = np.argsort(np.argsort(np.bincount(labels[ends[0] :], widths, count), kind="stable"))
    of_lead, *of_others = np.split(ranks[labels], ends[:-1])
    return of_lead, of_others
