"""Which terms and variables to show, when a model has more than fit on a page."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from logitkit.model.predictor import Predictor
from logitkit.plot import style


def strengths(model: Predictor) -> np.ndarray:
    """How much each slope matters: |z|, else the effect of a standard deviation, else the slope's size."""
    sizes = np.abs(model.slopes)
    if model.covariance is not None and sizes.size:
        errors = np.sqrt(model.covariance.diagonal()[-sizes.size :]).reshape(sizes.shape)
        return np.divide(sizes, errors, out=np.zeros_like(sizes), where=errors > 0)
    return sizes * _spreads(model)


def prominent_rows(model: Predictor, ratios: Mapping[str, np.ndarray], most: int) -> tuple[np.ndarray, int]:
    """The rows of the strongest odds ratios, less those that a lasso left at 1; and how many there are."""
    rows = np.flatnonzero(ratios["variable"] != "")
    if model.covariance is not None:
        strength = np.nan_to_num(np.abs(ratios["z"][rows]))
        return rows[style.largest(strength, most)], len(rows)
    spread = dict(zip(model.encoding.names, _spreads(model).tolist(), strict=True))
    with np.errstate(divide="ignore"):
        strength = np.abs(np.log(ratios["estimate"][rows])) * [
            spread.get(t, 1.0) for t in ratios["term"][rows]
        ]
    return rows[style.largest(strength, min(most, int(np.count_nonzero(strength))))], len(rows)


def _spreads(model: Predictor) -> np.ndarray:
    training = getattr(model, "training", None)
    return np.ones(model.encoding.n_columns) if training is None else training.source.moments()[1]


def prominent_variables(model: Predictor, above: float = 0.0) -> list[str]:
    """The variables whose strength is `above` a figure, strongest first."""
    strength, encoding = strengths(model).max(axis=0), model.encoding
    columns = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength > above)]
    terms = dict.fromkeys(encoding.term_of[columns].tolist())
    return list(dict.fromkeys(name for term in terms for name in encoding.terms[term].variables))
