"""Tables of estimates with their errors, tests and intervals. They need only the model."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.errors import DataError
from logitkit.fitting.options import check_choice
from logitkit.fitting.profile import STORED_LEVEL
from logitkit.inference.covariance import Covariance
from logitkit.inference.ratios import Ratio, ratios_of
from logitkit.inference.result import (
    Result,
    by_logit,
    exponentiated,
    flat_blocks,
    flat_places,
    flat_size,
    flat_vector,
    require_covariance,
    table_of,
    texts,
    tied_columns,
)

if TYPE_CHECKING:
    from logitkit.engine.arrays import Floats, Indices
    from logitkit.fitting.training import Training
    from logitkit.model.predictor import Predictor


def coefficients(
    model: Predictor, level: float = 0.95, interval: str | None = None, training: Training | None = None
) -> Result:
    """Estimates on the log-odds scale. `interval` is "wald" or "profile"; by default as the model needs."""
    columns, note = linear_figures(model, flat_vector(model), level, interval, training)
    first = 0 if model.method.intercept and not model.family.ordered else 1
    names = texts(["Intercept", *model.encoding.names][first:])
    classes, scores, entries = by_logit(model, np.append(False, tied_columns(model))[first:])
    places = flat_places(model, scores, entries + first - 1)
    figures = {name: values[places] for name, values in columns.items()}
    return table_of(model, classes | {"term": names[entries]} | figures, note, odds=True)


def thresholds(
    model: Predictor, level: float = 0.95, interval: str | None = None, training: Training | None = None
) -> Result:
    """The thresholds of an ordinal model, each named by the two levels that it parts."""
    if not model.family.ordered:
        raise DataError(
            f"Only an ordinal model has thresholds, and this one is {model.kind}. See coefficients()."
        )
    columns, note = linear_figures(model, flat_vector(model), level, interval, training)
    names = texts([f"{low}|{high}" for low, high in pairwise(model.classes)])
    figures = {name: values[flat_blocks(model)["thresholds"]].copy() for name, values in columns.items()}
    return table_of(model, {"term": names} | figures, note)


def odds_ratios(
    model: Predictor,
    per: Mapping[str, float] | None = None,
    level: float = 0.95,
    interval: str | None = None,
    training: Training | None = None,
) -> Result:
    """A line for each of `ratios_of`, and for each class. The intercept's is the base odds."""
    columns, note = linear_figures(model, flat_vector(model), level, interval, training)
    ratios, tied = ratios_of(model, {} if per is None else per), np.append(False, tied_columns(model))
    sizes = np.array([len(ratio.columns) for ratio in ratios], np.intp)
    own = np.fromiter(chain.from_iterable(ratio.columns for ratio in ratios), np.intp)
    weights = np.fromiter(chain.from_iterable(ratio.weights for ratio in ratios), np.float64)
    starts = sizes.cumsum() - sizes
    classes, scores, entries = by_logit(model, np.logical_and.reduceat(tied[own], starts))

    places = flat_places(model, scores, own[starts[entries]] - 1)
    figures = {name: values[places] for name, values in columns.items()}
    notes = [note, *(f"{name} per {unit:g}" for name, unit in (per or {}).items())]
    combined = np.flatnonzero(((sizes > 1) | (weights[starts] != 1))[entries])
    if len(combined):
        everywhere = columns["estimate"][flat_places(model, np.arange(len(model.slopes))[:, None], own - 1)]
        estimates = np.add.reduceat(everywhere * weights, starts, axis=1)[scores[combined], entries[combined]]
        lines = [] if model.covariance is None else [(scores[i], ratios[entries[i]]) for i in combined]
        more, other_note = linear_figures(
            model, estimates, level, interval, training, _gradients(model, lines)
        )
        for name, values in more.items():
            figures[name][combined] = values
        if other_note != note:
            notes.append("Wald's where a ratio combines coefficients")

    words = {
        name: texts([getattr(ratio, name) for ratio in ratios])[entries]
        for name in ("term", "variable", "contrast", "at")
    }
    figures = exponentiated(figures, np.array([ratio.unit for ratio in ratios])[entries])
    return table_of(model, classes | {"term": words.pop("term")} | figures | words, *notes, odds=True)


def _gradients(model: Predictor, lines: list[tuple[Indices, Ratio]]) -> Floats:
    gradients = np.zeros((len(lines), flat_size(model)))
    for gradient, (score, ratio) in zip(gradients, lines, strict=True):
        np.add.at(gradient, flat_places(model, score, np.array(ratio.columns) - 1), ratio.weights)
    return gradients


def linear_figures(
    model: Predictor,
    estimates: Floats,
    level: float,
    interval: str | None = None,
    training: Training | None = None,
    contrasts: Floats | None = None,
) -> tuple[dict[str, Floats], str]:
    """The figures of the flat vector, or of its products with `contrasts`, and a note on their intervals."""
    if interval is not None:
        check_choice("interval", interval, ("wald", "profile"))
        require_covariance(model, "intervals or p-values")
    columns = Covariance.of(model).wald(estimates, level, contrasts)
    stored, firth = model.profile, model.method.estimator == "firth"
    out_of_reach = training is None and contrasts is not None
    if interval == "wald" or (interval is None and stored is None) or out_of_reach:
        return columns, "" if stored is None else "Wald intervals and p-values"

    only_separated, covariance = interval is None and not firth, require_covariance(model, "intervals")
    own = None if contrasts is None else contrasts[:, -len(covariance) :]
    if stored is not None and own is None and level == STORED_LEVEL and (firth or only_separated):
        profile: Any = stored
    elif model.degrees.deviations is not None:
        raise DataError("A pooled model has no likelihood to profile. Pass interval='wald'.")
    elif training is None:
        raise DataError(
            f"Profile intervals at level {level:g} refit the model, and only a fit has the training rows "
            "for that. Fit again, or pass interval='wald'."
        )
    elif only_separated:
        profile = training.separated_limits(covariance, level, own)
    else:
        from logitkit.inference.likelihood import profile_table

        profile = profile_table(training, level, own)
    found = np.flatnonzero(~np.isnan(profile[2]) | (not only_separated))
    for name, values in zip(("lower", "upper", "p"), profile, strict=True):
        columns[name][found - len(values)] = values[found]  # it may lack the intercepts
    if only_separated:
        return columns, "profile limits for the separated terms"
    return columns, f"profile intervals and {'penalised ' if firth else ''}likelihood-ratio p-values"
