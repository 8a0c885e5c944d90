"""From rows to scores, probabilities and classes."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from logitkit.data.encoding.encoder import unchecked_design
from logitkit.engine.arrays import Array
from logitkit.engine.threads import parallel_map

if TYPE_CHECKING:
    from logitkit.data.table import Table
    from logitkit.engine.designs import Design
    from logitkit.model.predictor import Predictor


def probabilities(predictor: Predictor, scores: Array) -> Array:
    """(n_classes, n), from (K, n) scores that include any offset and no intercepts."""
    return predictor.loss.probabilities(scores, predictor.intercepts)


def log_probabilities(predictor: Predictor, scores: Array) -> Array:
    """Their logarithms, finite at any finite score."""
    return predictor.loss.log_probabilities(scores, predictor.intercepts)


def by_rows(
    design: Design, width: int, function: Callable[[Design, slice], np.ndarray], dtype: type = np.float64
) -> np.ndarray:
    """Gather as (n, width) the class-major results of `function` on cache-sized pieces, in threads."""
    n_rows, step = design.shape[0], design.block_rows
    if n_rows <= step:
        return np.ascontiguousarray(function(design, slice(None)).T)
    result: np.ndarray = np.empty((n_rows, width), dtype)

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


def in_one_pass(predictor: Predictor, table: Table, decided: bool) -> np.ndarray | None:
    """Probabilities, or class codes, with no separate look for gaps. None unless all is finite numbers."""
    design = unchecked_design(predictor.encoding, table)
    if design is None or not predictor.slopes.any(axis=0).all():  # BLAS may skip a column whose slope is 0
        return None

    def piece(rows: Design, _: slice) -> np.ndarray:
        if not np.isfinite(scores := rows.multiply(predictor.slopes)).all():
            raise FloatingPointError
        by_class = probabilities(predictor, scores)
        return decide(by_class, predictor.threshold)[None] if decided else by_class

    with suppress(FloatingPointError), np.errstate(invalid="ignore", over="ignore"):
        if decided:
            return by_rows(design, 1, piece, np.int16)[:, 0]
        return by_rows(design, len(predictor.classes), piece)
    return None


def decide(by_class: np.ndarray, threshold: float | None = None) -> np.ndarray:
    """Class codes from (n_classes, n) probabilities: -1 where a row has none."""
    if len(by_class) == 2:
        codes = (by_class[1] > (0.5 if threshold is None else threshold)).astype(np.intp)
    else:
        codes = by_class.argmax(axis=0)
    codes[np.isnan(by_class[0])] = -1
    return codes
