"""Matched sets: case-control studies, discrete choice, and panels with fixed effects."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from logitkit.data.messages import count, option
from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block
from logitkit.engine.designs import Dense
from logitkit.engine.losses.conditional import ConditionalObjective, Sets
from logitkit.engine.penalty import Penalty
from logitkit.engine.solvers.result import Solution
from logitkit.engine.sources import MemorySource, Source
from logitkit.errors import DataError
from logitkit.families.binary import Binary
from logitkit.findings import Finding

if TYPE_CHECKING:
    from logitkit.data.encoding.encoder import Encoded
    from logitkit.data.prepare import Prepared
    from logitkit.data.table import Table

_CERTAIN = 40.0  # the logit of a row that is alone in its set
NOT_STREAMED = (
    "Matched sets need all rows in memory, since a set's rows may lie anywhere. Give a frame (of a Dask "
    "frame, its compute()), or raise memory_limit (--memory-limit) above the files' size."
)


@dataclass(frozen=True)
class Conditional(Binary):
    """The chance that these rows are a set's events is in proportion to exp(the sum of their x'b)."""

    counted: bool = False  # weights and trials count rows within a set; else a weight counts whole sets
    column: str = ""  # of the sets

    kind, title = "conditional", "Conditional"
    by_rows = False
    constant = "the value is the same throughout each set"
    unsupported: ClassVar[Mapping[str, str]] = {
        "firth": "Firth's method is for rows that are not matched",
        "solver": "gradient steps take rows one by one, and a set's rows go together",
        "class_weight": "conditioning on each set's number of events already removes the classes' balance",
        "scoring": "matched sets are cross-validated by their conditional likelihood",
        "strata": "a survey design is for rows that are not matched; give the units as cluster",
        "subset": "select the rows first, since matched sets keep no survey design",
        "nonparallel": "that is for ordinal models",
    }

    @classmethod
    def of(cls, prepared: Prepared, source: Source) -> tuple[Conditional, MemorySource]:
        """The family for these rows, and the rows with their sets."""
        options = prepared.plan.options
        if len(prepared.classes) > 2 or prepared.kind != "binary":
            raise DataError(
                "Matched sets need a target of two classes. For a choice among several, give a row for each "
                "alternative, and 1 for the chosen one. If the target is 0 and 1, pass "
                f"{option('kind', 'binary')}."
            )
        if not isinstance(source, MemorySource) or prepared.table is None:
            raise DataError(NOT_STREAMED)
        name = str(options.matched)
        block = source.block._replace(group=prepared.table.labels(name).codes)
        if block.cluster is not None and _varies(block.cluster, block):
            raise DataError(
                f"Some sets of {name!r} have rows in more than one cluster of {options.cluster!r}. A set "
                "must lie in one cluster: if set numbers repeat between clusters, make them unique."
            )
        counted = block.trials is not None or (block.copies is not None and _varies(block.copies, block))
        if options.sampling_weights and _varies(prepared.table.numbers(options.sampling_weights), block):
            raise DataError(
                f"The weights in {options.sampling_weights!r} differ within a set of {name!r}. A sampling "
                "weight belongs to a whole set: give all its rows the same one."
            )
        return cls(2, counted=counted, column=name), MemorySource(block)

    def objective(
        self, source: Source, penalty: Penalty, intercept: bool, center: Floats | None
    ) -> ConditionalObjective:
        return ConditionalObjective(source, penalty, self.counted)

    def informative(self, source: Source) -> Source:
        """Each row less one row of its set, in the sets whose outcomes differ."""
        assert isinstance(source, MemorySource)
        block, group = source.block, np.asarray(source.block.group)
        weights, columns = block.row_weights(), block.design.to_dense().T
        events, others = (np.bincount(group, share * weights) for share in (block.target, 1.0 - block.target))
        if not (varied := (events > 0) & (others > 0)).any():
            raise DataError(
                f"No set of {self.column!r} has both an event and a non-event, so there is nothing to "
                "compare. Check that this column names the sets."
            )
        differences = columns - columns.take(_one_row_of_each(group)[group], axis=1)
        return MemorySource(Block(Dense(differences.T), block.target, weights * varied[group]))

    def model_fields(self, solution: Solution) -> dict[str, Any]:
        objective = solution.objective
        assert isinstance(objective, ConditionalObjective)
        sets, findings = objective.sets, []
        if n_flat := int(np.count_nonzero((sets.sizes > 0) & ~sets.informative)):
            message = (
                f"Left out {count(n_flat, 'set')} of {self.column}, with "
                f"{count(int(sets.sizes[~sets.informative].sum()), 'row')}: the outcome is the same "
                "throughout."
            )
            findings.append(Finding("constant_sets", [self.column], message))
        if self.counted and objective.source.preview.copies is not None:
            message = "The weights differ within sets, so they count a set's rows and not whole sets."
            findings.append(Finding("counted_rows", [self.column], message))
        return {"statistics": {"n_sets": int(sets.informative.sum())}, "findings": findings}

    def fitted_rows(self, rows: Source, solution: Solution, intercepts: Floats, slopes: Floats) -> Source:
        assert isinstance(rows, MemorySource) and isinstance(solution.objective, ConditionalObjective)
        block = rows.block
        logits = solution.objective.sets.logits(block.scores(slopes)[0])
        block = block._replace(offset=logits - block.design.multiply(slopes)[0], group=None)
        return MemorySource(
            block.rows(np.flatnonzero(~np.isnan(logits))) if np.isnan(logits).any() else block
        )

    def completed(self, encoded: Encoded, table: Table, model: Any, outcomes: Any, weights: Any) -> Encoded:
        """Put into the offset what turns a row's score into the logit of its chance within its set.

        That is its chance of being the one event or, where `outcomes` are known, one of the set's events.
        """
        name = model.roles.matched
        group = table.labels(table.find(name)).codes
        faults = dict(encoded.faults)
        if len(unmatched := np.flatnonzero(group < 0)):
            faults[f"missing {name}"] = unmatched
        own = encoded.design.multiply(model.slopes)[0]
        scores = own if encoded.offset is None else own + encoded.offset
        rows, logits = np.flatnonzero((group >= 0) & ~np.isnan(scores)), np.full(len(own), np.nan)
        block = Block(Dense(np.empty((len(rows), 0))), np.zeros(len(rows)), group=group[rows])
        if outcomes is None:
            block.target[_one_row_of_each(group[rows])[group[rows]]] = 1.0
            logits[rows] = np.nan_to_num(Sets(block, False).logits(scores[rows]), nan=_CERTAIN)
        else:
            copies = None if weights is None else weights[rows]
            block = block._replace(target=outcomes[rows].astype(np.float64), weights=copies, copies=copies)
            counted = copies is not None and (bool(model.roles.trials) or _varies(copies, block))
            logits[rows] = Sets(block, counted).logits(scores[rows])
            if len(flat := rows[np.isnan(logits[rows])]):
                faults["one outcome throughout the set"] = flat
        return replace(encoded, offset=logits - own, faults=faults)


def _one_row_of_each(group: np.ndarray) -> np.ndarray:
    rows = np.zeros(group.max(initial=0) + 1, np.intp)
    rows[group] = np.arange(len(group))
    return rows


def _varies(values: np.ndarray, block: Block) -> bool:
    group = np.asarray(block.group)
    return bool((values != values[_one_row_of_each(group)[group]]).any())
