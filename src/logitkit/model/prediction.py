"""From rows to scores, probabilities and classes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from logitkit.engine.arrays import Array
from logitkit.engine.threads import parallel_map

if TYPE_CHECKING:
    from logitkit.engine.designs import Design
    from logitkit.model.predictor import Predictor


def probabilities(predictor: Predictor, scores: Array) -> Array:
    """(n_classes, n), from (K, n) scores that include any offset and no intercepts."""
    return predictor.loss.probabilities(scores, predictor.intercepts)


def log_probabilities(predictor: Predictor, scores: Array) -> Array:
    """Their logarithms, finite at any finite score."""
    return predictor.loss.log_probabilities(scores, predictor.intercepts)


def by_rows(design: Design, width: int, function: Callable[[Design, slice], np.ndarray]) -> np.ndarray:
    """Gather as (n, width) the class-major results of `function` on cache-sized pieces, in threads."""
    n_rows, step = design.shape[0], design.block_rows
    if n_rows <= step:
        return np.ascontiguousarray(function(design, slice(None)).T)
    result = np.empty((n_rows, width))

    def fill(span: slice) -> None:
        part = function(design.rows(span), span)
        if width == 2:  # two strided copies beat a transposed one
            result[span, 0], result[span, 1] = part
        else:
            result[span] = part.T

    parallel_map(fill, [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)])
    return result


def row_probabilities(predictor: Predictor, design: Design, offset: np.ndarray | None = None) -> np.ndarray:
    """(n, n_classes) for encoded rows."""

    def piece(rows: Design, span: slice) -> np.ndarray:
        scores = rows.multiply(predictor.slopes)
        return probabilities(predictor, scores if offset is None else scores + offset[span])

    return by_rows(design, len(predictor.classes), piece)


def decide(by_class: np.ndarray, threshold: float | None = None) -> np.ndarray:
    """Class codes from (n_classes, n) probabilities: -1 where a row has none."""
    if len(by_class) == 2:
        codes = (by_class[1] > (0.5 if threshold is None else threshold)).astype(np.intp)
    else:
        codes = by_class.argmax(axis=0)
    codes[np.isnan(by_class[0])] = -1
    return codes
