"""What the target, the weights and a subset say about how each row counts."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from logitkit.data.learning.profiles import Profile
from logitkit.data.learning.request import Request
from logitkit.data.messages import option
from logitkit.data.options import ColumnOptions
from logitkit.data.table import Table
from logitkit.data.table.cells import ANSWERS, is_marker, to_number
from logitkit.data.table.columns import to_labels
from logitkit.data.table.parsing import parse_levels
from logitkit.errors import DataError
from logitkit.findings import Finding


def subset_rows(table: Table, name: str) -> np.ndarray:
    """A mask of the rows that a column marks with true, yes or 1. A missing value is outside."""
    labels = to_labels(table.unlabelled(name))
    parsed = parse_levels(labels, lambda cell: ANSWERS.get(cell.lower(), to_number(cell)))
    wrong = np.flatnonzero(~np.isin(np.nan_to_num(parsed.values), (0, 1)))
    if (row := wrong[0] if len(wrong) else parsed.first_unread) is not None:
        raise DataError(
            f"{table.cell(name, int(row))}, but a subset is marked by true or 1, and the rest by false or 0. "
            "Make such a column."
        )
    return parsed.values == 1


def filled_rows(table: Table, name: str) -> np.ndarray | None:
    """A mask of the rows that have a value in a column, unless all do."""
    if isinstance(column := table[name], np.ndarray):
        filled = column == column
    else:
        labels = to_labels(column)
        known = [not is_marker(str(level)) for level in labels.levels]
        if all(known) and labels.codes.min(initial=0) >= 0:
            return None
        filled = labels.lookup(known, False, bool)
    return None if filled.all() else filled


def weight_roles(
    request: Request, profiles: Mapping[str, Profile], findings: list[Finding]
) -> tuple[ColumnOptions, bool]:
    """The options with `weights` under the role that their values show, and if the target is a proportion."""
    options, target = request.options, request.target
    weights, trials = options.weights, options.trials or options.weights
    proportion = False
    if target is not None and trials is not None:
        as_classes = options.kind not in ("auto", "binary") or options.order or target in options.categorical
        if target in profiles:
            proportion = profiles[target].fractions and not profiles[target].beyond_one and not as_classes
        else:  # computed, as in I(k / n)
            proportion = getattr(request.specials.outcomes[target], "function", "") == "/" and not as_classes
    if proportion:
        message = (
            f"The target {target!r} is a proportion, so it counts as successes out of {trials!r} trials."
        )
        findings.append(Finding("proportion", [str(target), str(trials)], message))
        if options.trials is None:
            return replace(options, weights=None, trials=weights), True
    if weights is not None and profiles[weights].fractions and options.sampling_weights is None:
        message = (
            f"The weights {weights!r} are not whole numbers, so they count no rows. They were taken as "
            f"sampling weights, with sandwich errors. Pass {option('sampling_weights', weights)} to say so."
        )
        findings.append(Finding("sampling_weights", [weights], message))
        options = replace(options, weights=None, sampling_weights=weights)
    return options, proportion
