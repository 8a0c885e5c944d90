"""Standardised risks and their contrasts: means over the training rows, had they other values."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from logitkit.data.encoding.variables import Categorical
from logitkit.errors import DataError
from logitkit.fitting.options import check_choice, check_number
from logitkit.fitting.training import Training
from logitkit.inference.averages import average, covariance_of, reported_classes
from logitkit.inference.counterfactuals import Counterfactuals
from logitkit.inference.result import (
    Result,
    by_logit,
    exponentiated,
    flat_vector,
    table_of,
    texts,
    tied_columns,
)
from logitkit.inference.settings import Change, Settable, several
from logitkit.inference.tables import linear_figures
from logitkit.inference.typical import learn_typical
from logitkit.model.predictor import Predictor

Trainings = Training | Sequence[Training]  # several are imputations of the same rows

_SCALES = {"odds": "odds ratios", "difference": "risk differences", "ratio": "risk ratios"}


def risks(
    model: Predictor,
    training: Trainings,
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    level: float = 0.95,
) -> Result:
    """The mean probability of each class. Its limits are taken on the log odds, to lie between 0 and 1."""
    check_number("level", level, 0, 1)
    classes, settable, by = reported_classes(model, "risks"), Settable(model), several(by)
    grid = settable.grid(at)
    questions = [partial(Counterfactuals.risks, setting=setting) for setting in grid]
    groups, means, gradients = average(model, several(training), questions, by)
    p = means.ravel()
    slopes = p * (1 - p)
    with np.errstate(divide="ignore", invalid="ignore"):
        of_logits = gradients.reshape(len(p), -1) / slopes[:, None]
        logits = covariance_of(model).wald(np.log(p / (1 - p)), level, of_logits)
    figures = {"estimate": p, "se": logits["se"] * slopes} | {s: expit(logits[s]) for s in ("lower", "upper")}
    labels = for_each_class(classes, settable.columns(by, groups, grid), p.size)
    return table_of(model, labels | figures, *averaging_notes(model))


def contrast(
    model: Predictor,
    training: Trainings,
    variable: str,
    between: Sequence[Any] | None = None,
    by: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    scale: str = "odds",
    level: float = 0.95,
) -> Result:
    """Every row with the variable at one value, against every row with it at another."""
    check_number("level", level, 0, 1)
    odds = check_choice("scale", scale, list(_SCALES)) == "odds"
    classes = None if odds else reported_classes(model, _SCALES[scale])
    settable, by, trainings = Settable(model), several(by), several(training)
    grid, changes = settable.grid(at), _changes(settable, trainings[0], variable, between)
    if variable in grid[0] or changes[0].name in grid[0]:
        raise DataError(
            f"{variable} is the variable to change, so at cannot fix it. Give its values as between."
        )
    name, values = changes[0].name, [changes[0].before, *(change.after for change in changes)]
    ask = Counterfactuals.logits if odds else Counterfactuals.risks
    questions = [partial(ask, setting=setting | {name: value}) for value in values for setting in grid]
    groups, means, gradients = average(model, trainings, questions, by)

    # (class, value, setting and group, the mean and then its gradient)
    both: np.ndarray = np.concatenate([means[..., None], gradients], axis=3)
    both = both.reshape(len(means), len(values), -1, both.shape[3])
    if scale == "ratio":
        with np.errstate(divide="ignore", invalid="ignore"):
            both = np.concatenate([np.log(both[..., :1]), both[..., 1:] / both[..., :1]], axis=3)
    both = (both[:, 1:] - both[:, :1]).reshape(len(means), -1, both.shape[3])
    labels = {"term": texts([variable] * both.shape[1])}
    labels["contrast"] = texts([change.contrast for change in changes]).repeat(len(grid) * len(groups))
    labels |= {key: np.tile(own, len(changes)) for key, own in settable.columns(by, groups, grid).items()}
    if odds:
        return _odds_table(model, trainings, labels, both[..., 0], both[..., 1:], level)
    both = both.reshape(-1, both.shape[2])
    figures = covariance_of(model).wald(both[:, 0], level, both[:, 1:])
    figures = exponentiated(figures) if scale == "ratio" else figures
    columns = for_each_class(classes, labels, len(both)) | figures
    return table_of(model, columns, _SCALES[scale], *averaging_notes(model))


def for_each_class(
    classes: list[Any] | None, labels: dict[str, np.ndarray], n_lines: int
) -> dict[str, np.ndarray]:
    """A table's first columns, repeated in a block for each class if there are classes."""
    if classes is None:
        return labels
    blocks = {name: np.tile(values, len(classes)) for name, values in labels.items()}
    return {"class": texts(classes).repeat(n_lines // len(classes))} | blocks


def averaging_notes(model: Predictor) -> list[str]:
    return [
        "" if model.random_effects is None else "averaged over the random effects",
        "" if model.profile is None else "Wald intervals",
    ]


def _changes(settable: Settable, training: Training, name: str, between: Any) -> list[Change]:
    variable = settable.variable(name)
    if between is not None:
        values = [settable.value(name, value) for value in several(between)]
        if len(values) < 2 or len(set(values)) < len(values):
            raise DataError(f"between takes different values of {name}, the baseline first, not {between!r}.")
        return settable.changes(name, values)
    own = {factor.label for factor in settable.factors if name in factor.variables}
    if len(own) == 1 and (label := own.pop()) in settable.derived:  # it enters only through its bands
        return settable.level_changes(label)
    if isinstance(variable, Categorical):
        return settable.level_changes(name)
    typical = learn_typical(training, settable.encoding, [name], {name: name})
    return settable.changes(name, (0.0, 1.0) if typical.binary else typical.quartiles[name])


def _odds_table(
    model: Predictor,
    trainings: Sequence[Training],
    labels: dict[str, np.ndarray],
    changes: np.ndarray,
    gradients: np.ndarray,
    level: float,
) -> Result:
    """From (K, lines) mean changes in the logits."""
    moved = gradients[0, :, len(model.intercepts) :][:, : model.slopes.shape[1]] != 0
    tied = ~(moved & ~tied_columns(model)).any(axis=1) & model.family.ordered
    classes, scores, lines = by_logit(model, tied)
    changes, gradients = changes[scores, lines], gradients[scores, lines]
    # A profile knows only the coefficients, and not a change in the offset.
    linear = len(trainings) == 1 and np.allclose(changes, gradients @ flat_vector(model))
    figures, note = linear_figures(model, changes, level, None, trainings[0] if linear else None, gradients)
    columns = classes | {name: values[lines] for name, values in labels.items()} | exponentiated(figures)
    within = "" if model.random_effects is None else "within a group"
    return table_of(model, columns, _SCALES["odds"], within, note, odds=True)
