"""Averages over the training rows with some variables changed, and their gradients by the parameters.

Risks, contrasts, margins and effect plots are all made of these, in one pass over the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.learning.plan import UsedRows
from logitkit.data.learning.terms import TrainingValues
from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.memory import require_memory
from logitkit.engine.threads import fold
from logitkit.errors import DataError
from logitkit.findings import warn
from logitkit.fitting.training import Training
from logitkit.inference.counterfactuals import Counterfactuals, Parts
from logitkit.inference.covariance import Covariance
from logitkit.inference.result import fields_of, flat_size
from logitkit.inference.rows import spans, used_rows
from logitkit.inference.settings import Group, Settable
from logitkit.model.predictor import Predictor

# It gives a row for each class or logit: the weight to average over, a sum, and that sum's gradient.
Question = Callable[[Counterfactuals], Floats]


class Averages(NamedTuple):
    groups: list[tuple[Any, ...]]  # the values of `by`
    estimates: Floats  # (R, questions, groups)
    gradients: Floats  # the same, by each parameter that `covariance_of` covers


def average(
    model: Predictor, trainings: Sequence[Training], questions: Sequence[Question], by: Sequence[str] = ()
) -> Averages:
    """Answer each question within each group. Several trainings are imputations of the same rows."""
    # A fit holds its rows, and must not travel to a cluster.
    without_rows = Predictor(**fields_of(model, covariance=None, covariance_root=None))
    size = 8 * len(questions) * len(model.classes) * flat_size(model)
    require_memory(16 * size, f"Averaging {len(questions):,} settings", "Ask for fewer values.")
    totals: dict[Group, Floats] = {}
    for training in trainings:
        totals = _merged(totals, used_rows(training)(partial(_sums, without_rows, questions, by), _merged))
    groups = sorted(totals, key=lambda group: [rank for rank, _ in group])
    sums = np.array([totals[group] for group in groups]).transpose(2, 1, 0, 3)
    with np.errstate(invalid="ignore"):
        means = sums[..., 1:] / sums[..., :1]
    if model.method.nonparallel and np.isnan(sums[..., 1]).any():
        warn(
            "Some figures are missing, since the thresholds cross there for some rows. Choose values nearer "
            "the data, or make fewer terms nonparallel."
        )
    return Averages([tuple(value for _, value in group) for group in groups], means[..., 0], means[..., 1:])


def covariance_of(model: Predictor) -> Covariance:
    """That of the flat vector and then of any variances of random effects, on which a mean risk depends."""
    own = Covariance.of(model)
    if model.random_effects is None or own.matrix is None:
        return own
    more = model.random_effects.parameter_covariance
    matrix = np.pad(own.matrix, (0, len(more)))
    matrix[-len(more) :, -more.shape[1] :], matrix[-more.shape[1] :, -len(more) :] = more, more.T
    deviations = None if own.deviations is None else np.pad(own.deviations, ((0, 0), (0, len(more))))
    return Covariance(matrix, own.df, deviations, own.root)


def reported_classes(model: Predictor, wanted: str) -> list[Any] | None:
    """The classes whose risks a table has, or None for just the event."""
    if not model.family.by_rows:
        raise DataError(
            f"Matched sets condition each set's own risk away, so this model has no {wanted}. "
            "Use contrast() on the odds scale."
        )
    return None if model.family.has_event else model.classes


def _sums(
    model: Predictor, questions: Sequence[Question], by: Sequence[str], used: UsedRows
) -> dict[Group, Floats]:
    settable = Settable(model)
    n_rows, values = len(used.table), dict(TrainingValues(settable.encoding, used.table))
    weights = np.ones(n_rows) if used.weights is None else used.weights
    parts: Parts = {}

    def of_rows(index: Indices | None, span: slice) -> Floats:
        own = span if index is None else index[span]
        rows = Counterfactuals(
            model, {name: column[own] for name, column in values.items()}, weights[own], parts
        )
        with np.errstate(all="ignore"):
            return np.array([question(rows) for question in questions])

    width = len(model.classes) * len(model.slopes) ** 2
    return {
        group: fold(partial(of_rows, index), spans(n_rows if index is None else len(index), width), np.add)
        for group, index in (settable.groups(by, values, used.table) if n_rows else {}).items()
    }


def _merged(totals: dict[Group, Floats], more: dict[Group, Floats]) -> dict[Group, Floats]:
    return totals | {group: totals.get(group, 0.0) + sums for group, sums in more.items()}
