"""Binary and ordinal models whose intercept or slopes vary at random between groups."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from logitkit.data.encoding.random import RandomTerm
from logitkit.data.messages import option
from logitkit.engine.arrays import Floats
from logitkit.engine.solvers.result import Solution, Status
from logitkit.engine.sources import Block, MemorySource, Source
from logitkit.errors import DataError
from logitkit.families.base import Family
from logitkit.families.binary import Binary
from logitkit.families.ordinal import Ordinal
from logitkit.mixed.layout import RandomDesign

if TYPE_CHECKING:
    from logitkit.data.prepare import Prepared
    from logitkit.data.table import Table
    from logitkit.mixed.solve import MixedSolution

NOT_STREAMED = (
    "Random effects need all rows in memory, since the fit goes back to each group many times. Give a frame "
    "(of a Dask frame, its compute()), or raise memory_limit (--memory-limit) above the files' size."
)
_NO_LIKELIHOOD = "random effects are integrated out of a true likelihood, and"
_MODELLED = "the random effects already allow for the groups, and sandwich errors are not computed for them"


@dataclass
class Integrated(Solution):
    """A solution whose value and Hessian are those of the likelihood with the effects integrated out."""

    mixed: Any = None  # the `MixedSolution`, whose coefficients are `theta`


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Mixed(Family):
    """The score gains z'b for each random term, where a group's b is normal with mean zero."""

    groupings: Sequence[RandomDesign]  # of the training rows
    keys: Sequence[np.ndarray]  # for each, its groups' `group_keys`
    n_points: int | None = None

    unsupported: ClassVar[Mapping[str, str]] = {
        "penalty": "shrunken slopes would leave their signal to the random effects, and bias the variances",
        "firth": "Firth's correction takes the rows to be independent, and those of one group are not",
        "signs": "the solver for random effects takes no bounds",
        "solver": "random effects have a solver of their own",
        "sampling_weights": f"{_NO_LIKELIHOOD} sampling weights give none",
        "class_weight": f"{_NO_LIKELIHOOD} class weights give none",
        "strata": f"{_NO_LIKELIHOOD} a survey design gives none",
        "matched": "conditioning on the sets and giving groups random effects are two different models",
        "nonparallel": "random effects need proportional odds",
        "cluster": _MODELLED,
        "covariance": _MODELLED,
        "profile": "with random effects the limits are Wald's, which allow for the estimated variances",
    }

    def finish(self, solution: Solution) -> Solution:
        from logitkit.mixed.solve import solve_mixed

        objective, exact = solution.objective, solution.hessian is not None
        mixed = solve_mixed(objective, self.groupings, solution.theta, self.n_points, exact)
        _refuse_unbounded(mixed, self.groupings)
        weight = objective.total_weight
        return Integrated(
            objective,
            mixed.coefficients,
            -mixed.loglik / weight,
            Status.CONVERGED if mixed.converged else Status.STALLED,
            "Laplace" if mixed.n_points == 1 else "adaptive quadrature",
            mixed.iterations,
            mixed.information / weight if exact else None,
            mixed=mixed,
        )

    def fitted_rows(self, rows: Source, solution: Solution, intercepts: Floats, slopes: Floats) -> Source:
        assert isinstance(solution, Integrated) and isinstance(rows, MemorySource)
        offset = np.zeros(rows.n_rows) if rows.block.offset is None else rows.block.offset.copy()
        for grouping, estimate in zip(self.groupings, solution.mixed.terms, strict=True):
            columns = [*([1.0] if grouping.intercept else []), *grouping.slopes]
            for column, effects in zip(columns, estimate.effects, strict=True):
                offset += column * effects.take(grouping.codes)
        return MemorySource(rows.block._replace(offset=offset))


class MixedBinary(Mixed, Binary):
    pass


class MixedOrdinal(Mixed, Ordinal):
    pass


def with_random_effects(family: Family, prepared: Prepared, n_points: int | None) -> Family:
    """`family` with the formula's random terms, if it has any. What cannot be estimated is refused."""
    if not prepared.random:
        if n_points is not None:
            raise DataError("quadrature has no effect without a random term such as (1 | g). Leave it out.")
        return family
    if (mixed := {Binary: MixedBinary, Ordinal: MixedOrdinal}.get(type(family))) is None:
        raise DataError(
            f"Random effects are for binary and ordinal models, and this one is {family.title.lower()}: "
            "each class would need effects of its own. If the classes have an order, pass "
            f"{option('kind', 'ordinal')}."
        )
    if prepared.table is None or prepared.block is None:
        raise DataError(NOT_STREAMED)
    groupings, keys = zip(*(_grouping(term, prepared.table) for term in prepared.random), strict=True)
    for grouping in groupings:
        _check_groups(grouping, prepared.block)
    for first, second in combinations(zip(prepared.random, groupings, strict=True), 2):
        _check_distinct(*first, *second)
    return mixed(family.n_classes, groupings=groupings, keys=keys, n_points=n_points)


def group_keys(term: RandomTerm, codes: Sequence[Any]) -> Any:
    """One number for each combination of the groups' codes, the code of an unseen level included."""
    key = codes[0]
    for variable, own in zip(term.groups[1:], codes[1:], strict=True):
        key = key * (len(variable.levels) + 1.0) + own
    return key


def effect_names(term: RandomTerm) -> list[str]:
    return [*(["Intercept"] if term.intercept else []), *term.slopes.names]


def _grouping(term: RandomTerm, table: Table) -> tuple[RandomDesign, np.ndarray]:
    if prod(len(variable.levels) + 1 for variable in term.groups) > 2**53:
        raise DataError(f"{term.label} has too many combinations of levels. Make one column of the groups.")
    keys = group_keys(term, [variable.codes(table.labels(variable.name)) for variable in term.groups])
    if len(term.groups) == 1:  # no need to sort
        present = np.bincount(keys) > 0
        keys, codes = np.flatnonzero(present), (np.cumsum(present) - 1)[keys]
    else:
        keys, codes = np.unique(keys, return_inverse=True)
    slopes = term.slopes.encode(table).design.to_dense().T if term.slopes.terms else np.empty((0, len(codes)))
    return RandomDesign(term.label, codes, len(keys), term.intercept, np.array(slopes, order="C")), keys


def _check_groups(grouping: RandomDesign, block: Block) -> None:
    if not grouping.width:
        raise DataError(f"{grouping.label} has no column that varies. Leave it out.")
    if grouping.n_groups < 2:
        raise DataError(f"{grouping.label} has a single group, and a variance needs several. Leave it out.")
    one_of_each = np.empty(grouping.n_groups, block.target.dtype)
    one_of_each[grouping.codes] = block.target
    if np.array_equal(one_of_each[grouping.codes], block.target) and not (block.target % 1).any():
        alone = grouping.n_groups == block.n_rows
        cause = "has one row in each group" if alone else "has no group whose outcomes differ"
        raise DataError(
            f"{grouping.label} {cause}, so the data cannot tell how much the groups vary. Leave it out"
            + ("." if alone else ", and fit one row for each group.")
        )


def _check_distinct(
    term: RandomTerm, grouping: RandomDesign, other_term: RandomTerm, other: RandomDesign
) -> None:
    if grouping.n_groups != other.n_groups or set(effect_names(term)).isdisjoint(effect_names(other_term)):
        return
    partner = np.empty(grouping.n_groups, np.intp)
    partner[grouping.codes] = other.codes
    if np.array_equal(partner[grouping.codes], other.codes):
        raise DataError(
            f"{term.label} and {other_term.label} give the same groups the same effect twice, so their "
            "variances cannot be told apart. Leave one of them out."
        )


def _refuse_unbounded(mixed: MixedSolution, groupings: Sequence[RandomDesign]) -> None:
    if mixed.unbounded:
        widest = groupings[int(np.argmax([each.mean_variance for each in mixed.terms]))]
        raise DataError(
            f"The variance of {widest.label} grows without bound: its groups and the other columns together "
            "predict the outcome almost perfectly. Leave out the term, or the columns that do so."
        )
