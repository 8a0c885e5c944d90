"""Standardised risks and their contrasts: means over the training rows, had they other values."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit

from logitkit.data.encoding.variables import Categorical
from logitkit.errors import DataError
from logitkit.fitting.options import check_choice
from logitkit.fitting.training import Training
from logitkit.inference.averages import Rows, average, covariance_of, reported_classes
from logitkit.inference.covariance import critical_value
from logitkit.inference.result import (
    Result,
    by_logit,
    exponentiated,
    flat_vector,
    table_of,
    texts,
    tied_columns,
)
from logitkit.inference.settings import Change, Settings, several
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
    critical_value(level)
    classes, settings, by = reported_classes(model, "risks"), Settings(model), several(by)
    grid = settings.grid(at)
    groups, means, gradients = average(
        model, several(training), [partial(Rows.risks, setting=s) for s in grid], by
    )
    p = means.ravel()
    with np.errstate(divide="ignore", invalid="ignore"):
        slopes = p * (1 - p)
        figures = covariance_of(model).wald(
            np.log(p / (1 - p)), level, gradients.reshape(len(p), -1) / slopes[:, None]
        )
    limits = {side: expit(figures[side]) for side in ("lower", "upper")}
    labels = for_each_class(classes, settings.columns(by, groups, grid), p.size)
    return table_of(
        model, labels | {"estimate": p, "se": figures["se"] * slopes} | limits, *averaging_notes(model)
    )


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
    critical_value(level)
    odds = check_choice("scale", scale, list(_SCALES)) == "odds"
    classes = None if odds else reported_classes(model, _SCALES[scale])
    settings, by, trainings = Settings(model), several(by), several(training)
    grid, changes = settings.grid(at), _changes(settings, trainings[0], variable, between)
    if variable in grid[0] or changes[0].name in grid[0]:
        raise DataError(
            f"{variable} is the variable to change, so at cannot fix it. Give its values as between."
        )
    name, values = changes[0].name, [changes[0].before, *(change.after for change in changes)]
    ask = Rows.logits if odds else Rows.risks
    questions = [partial(ask, setting=setting | {name: value}) for value in values for setting in grid]
    groups, means, gradients = average(model, trainings, questions, by)

    # (class, value, setting and group, the mean and then its gradient)
    both: np.ndarray = np.concatenate([means[..., None], gradients], axis=3).reshape(
        len(means), len(values), -1, 1 + gradients.shape[3]
    )
    if scale == "ratio":
        with np.errstate(divide="ignore", invalid="ignore"):
            both = np.concatenate([np.log(both[..., :1]), both[..., 1:] / both[..., :1]], axis=3)
    both = (both[:, 1:] - both[:, :1]).reshape(len(means), -1, both.shape[3])
    labels = {"term": texts([variable] * both.shape[1])}
    labels["contrast"] = texts([change.contrast for change in changes]).repeat(len(grid) * len(groups))
    labels |= {key: np.tile(own, len(changes)) for key, own in settings.columns(by, groups, grid).items()}
    if odds:
        return _odds_table(model, trainings, labels, both[..., 0], both[..., 1:], level)
    both = both.reshape(-1, both.shape[2])
    figures = covariance_of(model).wald(both[:, 0], level, both[:, 1:])
    columns = for_each_class(classes, labels, len(both)) | (
        exponentiated(figures) if scale == "ratio" else figures
    )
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


def _changes(settings: Settings, training: Training, name: str, between: Any) -> list[Change]:
    variable = settings.variable(name)
    if between is not None:
        values = [settings.value(name, value) for value in several(between)]
        if len(values) < 2 or len(set(values)) < len(values):
            raise DataError(f"between takes different values of {name}, the baseline first, not {between!r}.")
        return settings.changes(name, values)
    own = {factor.label for factor in settings.factors if name in factor.variables}
    if len(own) == 1 and (label := own.pop()) in settings.made:  # it enters only through its bands
        return settings.level_changes(label)
    if isinstance(variable, Categorical):
        return settings.level_changes(name)
    typical = learn_typical(training, settings.encoding, [name], {name: name})
    return settings.changes(name, (0.0, 1.0) if typical.binary else typical.quartiles[name])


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
    classes, scores, lines = by_logit(
        model, ~(moved & ~tied_columns(model)).any(axis=1) & model.family.ordered
    )
    changes, gradients = changes[scores, lines], gradients[scores, lines]
    # A profile knows only the coefficients, and not a change in the offset.
    linear = len(trainings) == 1 and np.allclose(changes, gradients @ flat_vector(model))
    figures, note = linear_figures(model, changes, level, None, trainings[0] if linear else None, gradients)
    columns = classes | {name: values[lines] for name, values in labels.items()} | exponentiated(figures)
    within = "" if model.random_effects is None else "within a group"
    return table_of(model, columns, _SCALES["odds"], within, note, odds=True)
