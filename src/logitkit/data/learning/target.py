"""The kind of model, and its classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from logitkit.data.encoding.variables import MISSING, UNSEEN, Matcher, new_labels
from logitkit.data.learning.event import usual_event
from logitkit.data.learning.levels import OddLevel, in_order, position_of, rank, settle_levels
from logitkit.data.learning.plan import Plan
from logitkit.data.learning.summary import Summary
from logitkit.data.messages import listing, option, quoted, values
from logitkit.data.options import ColumnOptions
from logitkit.data.table import Table
from logitkit.data.table.cells import TEXT_MARKERS, Label
from logitkit.data.table.columns import Labels
from logitkit.data.table.notation import PLAIN, Notation
from logitkit.errors import DataError
from logitkit.findings import Finding

Kind = Literal["binary", "multinomial", "ordinal", "ovr"]

_FEW_FRACTIONS = 20  # a target with more values than this, some of them not whole, is continuous


def settle_classes(plan: Plan, summary: Summary, findings: list[Finding]) -> tuple[Kind, list[Label]]:
    """The reference comes first: binary is [other, event], and ordinal runs from low to high."""
    name, options = str(plan.target), plan.options
    classes = list(settle_levels(plan, name, summary.levels[name], findings))
    ordered = name in summary.ordered
    if len(classes) == 2 and not ordered:
        classes = in_order(classes)
    rows, matcher = dict.fromkeys(classes, 0.0), Matcher(classes)
    for label, n_rows in summary.class_rows.items():
        if n_rows:
            rows[classes[matcher.find(label)]] += n_rows
    _require_classes(name, rows, options)
    kind = _kind(plan, rows, ordered) if options.kind == "auto" else options.kind

    reference = (options.reference or {}).get(name)
    for what, value, applies in (
        ("event", options.event, kind == "binary"),
        ("order", options.order, kind == "ordinal"),
        ("A reference class", reference, kind != "ordinal"),
    ):
        if value is not None and not applies:
            raise DataError(f"{what} does not apply to a model that is {kind}. Leave it out, or change kind.")
    if kind == "ordinal":
        return kind, _low_to_high(name, classes, options.order, ordered, findings)

    first = 0 if reference is None else position_of(reference, classes, "The reference", name)
    if options.event is not None:
        event = position_of(options.event, classes, "The event", name)
        if reference is not None and event == first:
            raise DataError(f"{quoted(reference)} cannot be both the event and the reference. Give only one.")
        first = 1 - event
    elif kind == "binary" and reference is None:
        first = 1 - usual_event(classes)
    if options.trials is not None and (first or kind != "binary"):
        raise DataError("With trials the target counts the events. Leave out kind, event and its reference.")
    return kind, [classes[first], *classes[:first], *classes[first + 1 :]]


def class_codes(
    table: Table, target: str, classes: Sequence[Label], notation: Notation = PLAIN
) -> np.ndarray:
    """The position in `classes` of each row's outcome, or -1 where it is missing."""
    name, known = table.find(target), Matcher(classes)
    labels = new_labels(table, name, notation, known)
    labels = labels.renamed(lambda c: None if c in TEXT_MARKERS and c not in known.exact else c)
    codes = match_labels(labels, classes)
    if (unknown := codes == UNSEEN).any():
        raise DataError(
            f"{table.cell(name, int(unknown.argmax()))}, which is none of the model's classes "
            f"({values(classes)}). Correct it, or leave out that row."
        )
    return codes


def match_labels(labels: Labels, known: Sequence[Label]) -> np.ndarray:
    return labels.lookup(map(Matcher(known).find, labels.levels), MISSING, np.int32)


def _counts(rows: dict[Any, float]) -> str:
    return listing([f"{quoted(label)} ({n_rows:,.10g})" for label, n_rows in rows.items()])


def _require_classes(name: str, rows: dict[Any, float], options: ColumnOptions) -> None:
    if len(rows) < 2:
        raise DataError(
            f"The target {name!r} has only one class in the rows used: {_counts(rows)}. It needs two."
        )
    if len(rows) > _FEW_FRACTIONS and any(isinstance(label, float) for label in rows):
        raise DataError(
            f"The target {name!r} is continuous, with {len(rows):,} different values. Logistic regression "
            "needs classes: group the values, or name the trials of which they are counts or proportions."
        )
    if options.kind == "binary" and len(rows) > 2:
        raise DataError(
            f"A binary model needs two classes, and {name!r} has {_counts(rows)}. Merge some, or change kind."
        )


def _kind(plan: Plan, rows: dict[Any, float], ordered: bool) -> Kind:
    name = str(plan.target)
    if plan.options.trials is not None:
        return "binary"
    if plan.options.order is not None:
        return "ordinal"
    single = [label for label, n_rows in rows.items() if n_rows == 1]
    if plan.readings[name] == "number labels" and len(rows) > 2:
        advice = (
            f"{len(rows):,} numeric values, with these counts: {_counts(rows)}. Pass "
            f"{option('kind', 'ordinal')} if they are ranks, or {option('kind', 'multinomial')} if they "
            "are names."
        )
        if len(single) == 1:
            complaint = (
                f"and nowhere else: remove it if it is a totals row or a typo. The target has {advice}"
            )
            raise OddLevel(name, single[0], complaint)
        raise DataError(f"The target {name!r} has {advice}")
    kind: Kind = "binary" if len(rows) == 2 else "ordinal" if ordered else "multinomial"
    if single:
        complaint = (
            "the single row of that class, as a totals row or a typo would be. Remove or correct it, "
            f"or pass {option('kind', kind)} to keep it."
        )
        raise OddLevel(name, single[0], complaint)
    return kind


def _low_to_high(
    name: str, classes: list[Any], order: Sequence[Any] | None, ordered: bool, findings: list[Finding]
) -> list[Label]:
    if order is None:
        if ordered or all(rank(label) is not None for label in classes):
            return classes if ordered else in_order(classes)
        raise DataError(
            f"The alphabet does not say how the classes of {name!r} rank. List them from low to high in "
            f"order (--order). They are {values(classes)}."
        )
    positions = list(map(Matcher(classes).find, order))
    absent = [label for label, position in zip(order, positions, strict=True) if position < 0]
    if wrong := [label for i, label in enumerate(classes) if positions.count(i) != 1]:
        hint = f" No row has {values(absent)}." if absent else ""
        raise DataError(f"order must list each class of {name!r} once, including {values(wrong)}.{hint}")
    if absent:
        message = f"The order lists {values(absent)}, which no row has, so the model has no such class."
        findings.append(Finding("empty_class", [name], message))
    return [classes[position] for position in positions if position >= 0]
