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
    """The rows of the coefficient table that hold the strongest slopes. Those that a lasso zeroed are left out."""
    strength = strengths(model).ravel()
    kept = np.count_nonzero(strength) if model.covariance is None else strength.size
    rows = np.array(style.largest(strength, min(most, kept)), dtype=np.intp)
    has_intercept_rows = model.kind != "ordinal" and model.method.intercept
    return rows + has_intercept_rows * (rows // max(model.slopes.shape[1], 1) + 1)


def prominent_variables(model: Predictor) -> list[str]:
    """The variables that have an effect, strongest first."""
    strength, encoding = strengths(model).max(axis=0), model.encoding
    columns = np.argsort(-strength, kind="stable")[: np.count_nonzero(strength)]
    terms = dict.fromkeys(encoding.term_of[columns].tolist())
    return list(dict.fromkeys(name for term in terms for name in encoding.terms[term].variables))


def drawable_ratios(table: Mapping[str, np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Estimates, lower and upper limits, held within what a logarithmic axis can show."""
    return np.clip([table[name][rows] for name in ("estimate", "lower", "upper")], 1e-9, 1e9)
