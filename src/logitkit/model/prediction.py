"""From rows to scores, probabilities and classes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from logitkit.engine.arrays import Array, beside, namespace
from logitkit.engine.losses import Multinomial, log_sigmoid
from logitkit.engine.threads import parallel_map

if TYPE_CHECKING:
    from logitkit.engine.designs import Design
    from logitkit.model.predictor import Predictor


def probabilities(predictor: Predictor, scores: Array) -> Array:
    """(n_classes, n), from (K, n) scores that include any offset and no intercepts."""
    if predictor.kind == "ovr":
        return namespace(scores).exp(log_probabilities(predictor, scores))
    return predictor.loss.probabilities(scores, predictor.intercepts)


def log_probabilities(predictor: Predictor, scores: Array) -> Array:
    """Their logarithms, finite at any finite score."""
    if predictor.kind != "ovr":
        return predictor.loss.log_probabilities(scores, predictor.intercepts)
    # Scaling the binary models' probabilities to add up to 1 is a softmax of their logarithms.
    own = log_sigmoid(scores + beside(predictor.intercepts, scores)[:, None])
    return Multinomial(len(predictor.classes)).log_probabilities(own, np.zeros(len(predictor.classes)))


def row_probabilities(predictor: Predictor, design: Design, offset: np.ndarray | None = None) -> np.ndarray:
    """(n, n_classes) for rows in host memory, in cache-sized pieces that threads share."""
    n_rows, step = design.shape[0], design.block_rows
    result = np.empty((n_rows, len(predictor.classes)))

    def fill(span: slice) -> None:
        scores = (design if n_rows <= step else design.rows(span)).multiply(predictor.slopes)
        by_class = probabilities(predictor, scores if offset is None else scores + offset[span])
        if len(by_class) == 2:  # two strided copies beat a transposed one
            result[span, 0], result[span, 1] = by_class
        else:
            result[span] = by_class.T

    parallel_map(fill, [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)])
    return result


def decide(by_class: np.ndarray, threshold: float | None = None) -> np.ndarray:
    """Class codes from (n_classes, n) probabilities: -1 where a row has none."""
    if len(by_class) == 2:
        codes = (by_class[1] > (0.5 if threshold is None else threshold)).astype(np.intp)
    else:
        codes = by_class.argmax(axis=0)
    codes[np.isnan(by_class[0])] = -1
    return codes
