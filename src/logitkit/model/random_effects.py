"""What a multilevel model holds beside its coefficients, and how that enters a row's score."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from msgspec import Struct

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.builder import Values
from logitkit.data.encoding.encoder import Encoded
from logitkit.data.encoding.factors import Levels, Term
from logitkit.data.encoding.functions import ARRAYS
from logitkit.data.encoding.random import RandomTerm
from logitkit.data.encoding.variables import Variable
from logitkit.data.table import Table
from logitkit.engine.arrays import Floats
from logitkit.errors import DataError
from logitkit.families.mixed import effect_names, group_keys


class TermEffects(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """The estimates of one random term, which has q columns."""

    term: RandomTerm
    keys: np.ndarray  # (groups,), increasing: see `group_keys`
    covariance: np.ndarray  # (q, q), of a group's effects
    rank: int  # under q where a variance is zero or a correlation is perfect
    mean_variance: float  # of what the term adds to a training row's score
    # (q,) each. A group's own estimate of an effect varies by the variance plus noise. That total is known as
    # well as a sample variance with these degrees of freedom, which gives the variance its limits.
    totals: np.ndarray
    degrees: np.ndarray
    effects: np.ndarray  # (q, groups): the conditional modes
    uncertainty: np.ndarray  # (q, q, groups): their covariances given the groups' rows

    def __post_init__(self) -> None:
        q, n_groups = len(self.names), self.keys.size
        arrays = self.keys, self.covariance, self.totals, self.degrees, self.effects, self.uncertainty
        if [a.shape for a in arrays] != [(n_groups,), (q, q), (q,), (q,), (q, n_groups), (q, q, n_groups)]:
            raise ValueError(f"the estimates of {self.term.label} do not match its columns and groups")
        if not (self.term.groups and n_groups and all(np.isfinite(a).all() for a in arrays)):
            raise ValueError(f"{self.term.label} has no groups, or an estimate that is not a number")

    @property
    def names(self) -> list[str]:
        return effect_names(self.term)

    @property
    def group(self) -> str:
        return ":".join(variable.name for variable in self.term.groups)

    def levels(self) -> np.ndarray:
        """Each group's label. Those of several columns are joined by colons."""
        groups = self.term.groups
        codes = np.unravel_index(self.keys.astype(np.int64), [len(each.levels) + 1 for each in groups])
        labels = [np.array(each.levels, object)[own] for each, own in zip(groups, codes, strict=True)]
        if len(labels) == 1:
            return labels[0]
        return np.array([":".join(map(str, parts)) for parts in zip(*labels, strict=True)], object)

    def position(self, codes: Mapping[str, Any], xp: Any = ARRAYS) -> Any:
        """Each row's place among the groups, or one past the last. `codes` are as a `Scope` holds them."""
        key = group_keys(self.term, [codes[variable.name] for variable in self.term.groups])
        every_level = len(self.term.groups) == 1 and len(self.keys) == len(self.term.groups[0].levels)
        return key if every_level else xp.index_of(key, self.keys.tolist())

    @cached_property
    def table(self) -> Floats:
        """(q, groups + 1): the effects by `position`, with zeros for an unseen group."""
        return np.pad(self.effects, [(0, 0), (0, 1)])

    @cached_property
    def _uncertainty_table(self) -> Floats:
        """Of an unseen group's effects, only their distribution is known."""
        return np.dstack([self.uncertainty, self.covariance])

    def columns(self, values: Values, n_rows: int) -> Floats:
        """(q, n), or (1, 1) for an intercept alone."""
        if not self.term.slopes.terms:
            return np.ones((1, 1))
        slopes = self.term.slopes.design(values, n_rows).to_dense().T
        return np.vstack([np.ones(n_rows), slopes]) if self.term.intercept else slopes

    @cached_property
    def _groups(self) -> Encoding:
        """Reads the grouping columns by the usual rules, and notes missing and unseen levels."""
        groups = self.term.groups
        return Encoding([*groups], [Term((Levels(variable.name),)) for variable in groups], [])

    def _require_groups(self, table: Table) -> None:
        for variable in self.term.groups:
            try:
                table.find(variable.name)
            except DataError as error:
                raise DataError(
                    f"{error} The random effects need {variable.name!r} for each row's group. For new "
                    "groups, add it with a value that training did not have, such as 'new'."
                ) from None

    def added_to(self, encoded: Encoded, table: Table) -> Encoded:
        self._require_groups(table)
        groups, slopes = self._groups.encode(table), self.term.slopes.encode(table)
        codes = {}
        for variable in self.term.groups:
            own = groups.values[variable.name]
            codes[variable.name] = np.where(own < 0, len(variable.levels), own)
        position = self.position(codes).astype(np.intp)
        columns = self.columns(slopes.values, len(table))
        scores = (columns * self.table[:, position]).sum(axis=0)
        variance = (columns * columns[:, None] * self._uncertainty_table[:, :, position]).sum(axis=(0, 1))
        for offset in (encoded.offset, groups.offset, slopes.offset):  # NaN where a row has no prediction
            scores += 0.0 if offset is None else offset

        unseen = groups.unseen | slopes.unseen | encoded.unseen
        known = np.logical_and.reduce([own >= 0 for own in groups.values.values()])
        if len(rows := np.flatnonzero(known & (position == len(self.keys)))):
            names = [np.array(v.level_names, object)[codes[v.name][rows]] for v in self.term.groups]
            unseen[self.group] = rows, [":".join(parts) for parts in zip(*names, strict=True)]
        return replace(
            encoded,
            offset=scores,
            offset_variance=variance + (0.0 if encoded.offset_variance is None else encoded.offset_variance),
            values={**slopes.values, **encoded.values},
            faults=groups.faults | slopes.faults | encoded.faults,
            unseen=unseen,
        )


class RandomEffects(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """A model's random terms. A known group's score gains its effects, and an unseen group's gains none."""

    terms: list[TermEffects]
    # Of the estimates: the model's flat vector, then the lower triangle of each term's covariance, by rows.
    covariance: np.ndarray
    n_points: int  # of the quadrature; 1 is the Laplace approximation

    def __post_init__(self) -> None:
        size = len(self.covariance) if self.covariance.ndim else 0
        if not self.terms or self.covariance.shape != (size, size) or size < self.n_variances:
            raise ValueError("the covariance of the random effects' estimates has the wrong shape")

    @property
    def n_variances(self) -> int:
        """The number of variances and covariances."""
        return sum(len(each.names) * (len(each.names) + 1) // 2 for each in self.terms)

    @property
    def method(self) -> str:
        return (
            "Laplace approximation" if self.n_points == 1 else f"adaptive quadrature, {self.n_points} points"
        )

    @cached_property
    def inputs(self) -> dict[str, Variable]:
        """The source columns that the terms read."""
        groups = {variable.name: variable for each in self.terms for variable in each.term.groups}
        return groups | {name: v for each in self.terms for name, v in each.term.slopes.inputs.items()}

    def added_to(self, encoded: Encoded, table: Table) -> Encoded:
        """The rows of `table` as the fixed part encoded them, with their groups' effects in the offset."""
        for each in self.terms:
            encoded = each.added_to(encoded, table)
        return encoded

    @property
    def encodings(self) -> list[Encoding]:
        """Those of the terms' slopes."""
        return [each.term.slopes for each in self.terms]

    @property
    def labels(self) -> set[str]:
        """One for each variance and covariance. A model nests another if it has all of its labels."""
        pairs = ((each, pair) for each in self.terms for pair in combinations_with_replacement(each.names, 2))
        return {f"{each.group}: {', '.join(sorted(set(pair)))}" for each, pair in pairs}

    @property
    def parameter_covariance(self) -> Floats:
        """The rows of `covariance` that belong to the variances and covariances."""
        return self.covariance[-self.n_variances :]

    def row_variances(self, values: Values, n_rows: int) -> tuple[Floats, Floats]:
        """How much each row's score varies over all possible groups, and the derivatives by the variances."""
        products, entries = [], []
        for each in self.terms:
            columns = each.columns(values, n_rows)
            for a, b in zip(*np.tril_indices(len(columns)), strict=True):
                products.append(np.broadcast_to(columns[a] * columns[b] * (1.0 if a == b else 2.0), n_rows))
                entries.append(each.covariance[a, b])
        gradient = np.array(products)
        return np.maximum(np.dot(entries, gradient), 0.0), gradient
