"""The kind of model, and its classes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from logitkit.data.cells import Label, number_label
from logitkit.data.columns import Labels
from logitkit.data.levels import position_of, settle_levels
from logitkit.data.limits import MAX_CLASSES
from logitkit.data.messages import listing, option, quoted
from logitkit.data.plan import Plan
from logitkit.data.summary import Summary
from logitkit.data.table import Table
from logitkit.data.variables import MISSING, UNSEEN, Matcher
from logitkit.errors import DataError
from logitkit.findings import Finding

Kind = Literal["binary", "multinomial", "ordinal", "ovr"]


def settle_classes(plan: Plan, summary: Summary) -> tuple[Kind, list[Label], list[Finding]]:
    """The reference comes first: binary is [other, event], and ordinal runs from low to high."""
    name, options = plan.target, plan.options
    assert name is not None
    classes = list(settle_levels(plan, name, summary.levels[name]))
    if plan.readings[name] == "declared" and not summary.ordered and len(classes) == 2:
        classes.sort(key=lambda label: (isinstance(label, str), label))
    rows = dict.fromkeys(classes, 0.0)
    matcher = Matcher(classes)
    for label, n_rows in summary.class_rows.items():
        if n_rows:
            rows[classes[matcher.find(label)]] += n_rows
    kind = _kind(plan, rows, summary.ordered)
    reference = (options.reference or {}).get(name)
    if options.event is not None and kind != "binary":
        raise DataError(f"event applies to a binary model, and this one is {kind}. Leave it out.")
    if kind == "ordinal":
        if reference is not None:
            raise DataError("An ordinal target has no reference class. Give its levels in `order` instead.")
        return kind, *_in_given_order(plan, classes, summary.ordered)
    if options.order is not None:
        raise DataError(f"order applies to an ordinal model, and this one is {kind}. Leave it out.")
    first = 0 if reference is None else position_of(reference, classes, "The reference", name)
    if options.event is not None:
        event = position_of(options.event, classes, "The event", name)
        if reference is not None and event == first:
            raise DataError(
                f"{quoted(classes[event])} cannot be both the event and the reference. Give only one."
            )
        first = 1 - event
    elif kind == "binary" and reference is None:
        first = int(_is_yes(classes[0]) and not _is_yes(classes[1]))
    return kind, [classes[first], *classes[:first], *classes[first + 1 :]], []


def class_codes(table: Table, target: str, classes: Sequence[Label]) -> np.ndarray:
    """The position in `classes` of each row's outcome, or -1 where it is missing."""
    name = table.find(target, any_case=True)
    codes = match_labels(table.labels(name), classes)
    if (unknown := codes == UNSEEN).any():
        raise DataError(
            f"{table.cell(name, int(unknown.argmax()))}, which is none of the model's classes "
            f"({listing([quoted(label) for label in classes])}). Correct it, or leave out that row."
        )
    return codes


def match_labels(labels: Labels, known: Sequence[Label]) -> np.ndarray:
    return labels.lookup(map(Matcher(list(known)).find, labels.levels), MISSING, np.int32)


def _is_yes(label: Label) -> bool:
    return str(label).lower() in ("true", "yes") or number_label(str(label)) == 1


def _kind(plan: Plan, rows: dict[Any, float], ordered: bool) -> Kind:
    name, options = plan.target, plan.options
    counts = listing([f"{quoted(label)} ({n_rows:,.6g})" for label, n_rows in rows.items()])
    numeric = plan.readings[str(name)] == "number labels" and not any(isinstance(c, str) for c in rows)
    if len(rows) < 2:
        raise DataError(
            f"The target {name!r} has one class only in the rows used: {counts}. A model needs two."
        )
    if options.trials is not None:
        if options.kind not in ("auto", "binary") or options.order or options.event not in (None, 1, "1"):
            raise DataError(
                "With trials the target counts the events of a binary model. Leave out kind and event."
            )
        return "binary"
    if numeric and len(rows) > 20 and any(label % 1 for label in rows):
        raise DataError(
            f"The target {name!r} is continuous, with {len(rows):,} different values. Logistic regression needs "
            "classes: group the values, or give counts of successes with `trials`."
        )
    if len(rows) > MAX_CLASSES:
        raise DataError(
            f"The target {name!r} has more than {MAX_CLASSES:,} classes. Check its name, or group them."
        )
    if options.kind == "binary" and len(rows) > 2:
        raise DataError(
            f"A binary model needs two classes, and {name!r} has {counts}. Merge some, or change kind."
        )
    if options.kind != "auto":
        return options.kind
    if options.order is not None:
        return "ordinal"
    if numeric and len(rows) > 2:
        raise DataError(
            f"The target {name!r} has {len(rows):,} numeric values, with these counts: {counts}. Pass "
            f"{option('kind', 'ordinal')} if they are ranks or {option('kind', 'multinomial')} if they are names. "
            "If only two belong there, correct the others."
        )
    kind: Kind = "binary" if len(rows) == 2 else "ordinal" if ordered else "multinomial"
    for label in (label for label, n_rows in rows.items() if n_rows == 1):
        raise DataError(
            f"The class {quoted(label)} of {name!r} has a single row, as a totals row or a typo would. "
            f"Remove or correct it, or pass {option('kind', kind)} to keep it."
        )
    return kind


def _in_given_order(plan: Plan, classes: list[Any], ordered: bool) -> tuple[list[Label], list[Finding]]:
    name, order = str(plan.target), plan.options.order
    if order is None:
        if ordered or all(
            number_label(str(label)) is not None or isinstance(label, bool) for label in classes
        ):
            return (classes if ordered else sorted(classes, key=lambda c: number_label(str(c)) or c == 1)), []
        raise DataError(
            f"The alphabet does not say how the classes of {name!r} rank. List them from low to high, "
            f"as in {option('order', classes[:10])}."
        )
    matcher = Matcher(classes)
    positions = [matcher.find(label) for label in order]
    found = [position for position in positions if position >= 0]
    if sorted(found) != list(range(len(classes))):
        wrong = [quoted(label) for i, label in enumerate(classes) if found.count(i) != 1]
        raise DataError(
            f"order must list each class of {name!r} once, and does not for {listing(wrong)}. Correct it."
        )
    absent = [quoted(label) for label, position in zip(order, positions, strict=True) if position < 0]
    message = f"The order lists {listing(absent)}, which no row has, so the model has no such class."
    return [classes[position] for position in found], [
        Finding("empty_class", [name], message)
    ] if absent else []
