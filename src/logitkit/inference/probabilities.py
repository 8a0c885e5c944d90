"""Intervals on predicted probabilities. They need only the model, not its training rows."""

import numpy as np
from scipy.special import softmax

from logitkit.engine.arrays import Floats
from logitkit.engine.designs import Design
from logitkit.engine.losses import Loss, sigmoid
from logitkit.errors import DataError
from logitkit.inference.covariance import Covariance
from logitkit.inference.result import Result, require_covariance, table_of
from logitkit.inference.rows import class_gradients, logit_covariances, spans
from logitkit.model.predictor import Predictor


def probability_intervals(
    model: Predictor,
    design: Design,
    offset: Floats | None = None,
    level: float = 0.95,
    offset_variance: Floats | None = None,
) -> Result:
    """The columns `p_<class>`, `lower_<class>` and `upper_<class>`, for encoded rows."""
    limits = probability_limits(model, design, offset, level, offset_variance)
    columns = {
        f"{name}_{label}": values[code]
        for code, label in enumerate(model.classes)
        for name, values in zip(("p", "lower", "upper"), limits, strict=True)
    }
    return table_of(model, columns)


def probability_limits(
    model: Predictor,
    design: Design,
    offset: Floats | None = None,
    level: float = 0.95,
    offset_variance: Floats | None = None,
) -> Floats:
    """(3, n_classes, n): probabilities, lower limits and upper limits.

    The delta method is applied to each class's log odds, which keeps the limits between 0 and 1.
    """
    require_covariance(model, "intervals")
    if not model.family.by_rows:
        raise DataError("A row's chance depends on the rest of its matched set, so it has no interval here.")
    covariance, loss = Covariance.of(model), model.loss
    assert covariance.matrix is not None
    multiples = covariance.critical_value(level) * np.array([[0.0], [-1.0], [1.0]])
    limits = np.empty((3, loss.n_classes, design.shape[0]))
    width = max(loss.n_classes, 0 if covariance.root is None else len(covariance.root)) * loss.n_intercepts
    for span in spans(design.shape[0], width):
        rows = design.rows(span)
        scores = rows.multiply(model.slopes) + (0.0 if offset is None else offset[span])
        logs = loss.log_probabilities(scores, model.intercepts)
        gradients = class_gradients(loss, scores, model.intercepts)
        if covariance.root is None:
            spread = logit_covariances(loss, rows, covariance.matrix)
        else:
            spread = _from_root(loss, rows, covariance.root)
        if offset_variance is not None:  # of a group's random effect, which moves every logit alike
            spread = spread + offset_variance[span]
        for code in range(loss.n_classes):
            others = np.arange(loss.n_classes) != code
            shares = softmax(logs[others], axis=0)
            log_odds = logs[code] - logs[others].max(axis=0) + np.log(shares.max(axis=0))
            gradient = gradients[code] - np.einsum("cn,ckn->kn", shares, gradients[others])
            variance = np.einsum("kn,kln,ln->n", gradient, spread, gradient)
            limits[:, code, span] = sigmoid(log_odds + multiples * np.sqrt(np.maximum(variance, 0.0)))
    return limits


def _from_root(loss: Loss, design: Design, root: Floats) -> Floats:
    """What `logit_covariances` gives, from a root of the covariance."""
    m, k, (n_rows, width), rank = loss.n_intercepts, loss.n_scores, design.shape, root.shape[1]
    slopes = root[m:].reshape(k, width, rank).swapaxes(1, 2).reshape(k * rank, width)
    loadings = root[:m, :, None] + loss.intercept_sign * design.multiply(slopes).reshape(k, rank, n_rows)
    return np.einsum("krn,lrn->kln", loadings, loadings)
