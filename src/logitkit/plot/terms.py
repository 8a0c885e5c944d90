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
    training = getattr(model, "training", None)
    return sizes if training is None else sizes * training.source.moments()[1]


def prominent_rows(model: Predictor, most: int) -> np.ndarray:
    """The coefficient table's rows for the strongest slopes, less those that a lasso zeroed."""
    strength = strengths(model).ravel()
    kept = int(np.count_nonzero(strength)) if model.covariance is None else strength.size
    rows = np.array(style.largest(strength, min(most, kept)), dtype=np.intp)
    has_intercept_rows = model.kind != "ordinal" and model.method.intercept
    return rows + has_intercept_rows * (rows // max(model.slopes.shape[1], 1) + 1)


def prominent_variables(model: Predictor, above: float = 0.0) -> list[str]:
    """The variables whose strength is `above` a figure, strongest first."""
    strength, encoding = strengths(model).max(axis=0), model.encoding
    columns = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength > above)]
    terms = dict.fromkeys(encoding.term_of[columns].tolist())
    return list(dict.fromkeys(name for term in terms for name in encoding.terms[term].variables))


def forest(table: Mapping[str, np.ndarray], rows: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Log odds ratios with their limits, (3, rows), cut to the ends of their axis; and those ends."""
    logs = np.log(np.clip([table[name][rows] for name in ("estimate", "lower", "upper")], 1e-300, 1e300))
    logs = np.where(np.isnan(logs), logs[0], logs)
    # One wild interval must not flatten the rest.
    reach = min(3 * max(np.abs(logs[0]).max(), np.median(np.abs(logs[1:]))), 100)
    low, high = max(logs.min(initial=0), -reach), min(logs.max(initial=0), reach)
    margin = 0.05 * (high - low) or 1.0
    return np.clip(logs, low - margin, high + margin), low - margin, high + margin
