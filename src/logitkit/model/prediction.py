"""From rows to scores, probabilities and classes. Frames, arrays and sparse rows all go through `score`."""

from __future__ import annotations

from collections.abc import Callable
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.engine.arrays import Array, Floats, namespace, row_sums
from logitkit.engine.devices import working_on
from logitkit.engine.threads import parallel_map

if TYPE_CHECKING:
    from logitkit.engine.designs import Design
    from logitkit.model.predictor import Predictor


def score(
    design: Any,
    slopes: Floats,
    link: Callable[[Array], Array],
    offset: Floats | None = None,
    finite: bool = False,
) -> Array:
    """(n, width): `link`, from (K, n) scores to a (width, n) result, on cache-sized pieces of the rows.

    NaN or infinity anywhere in a row reaches its scores. With `finite` that raises `FloatingPointError`,
    so the rows need no scan of their own.
    """

    def piece(span: slice | None) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):
            scores = (design if span is None else design.rows(span)).multiply(slopes)
            if finite and not isfinite(
                np.add.reduce(scores, None) if design.on_host else row_sums(scores).sum()
            ):
                raise FloatingPointError
            return link(scores if offset is None else scores + offset[span or slice(None)])

    n_rows, step = design.shape[0], min(design.block_rows, max(design.block_scores // len(slopes), 256))
    if not design.on_host:
        with working_on(design.values):
            return namespace(design.values).concat(
                [piece(span).T for span in design.row_spans(n_scores=len(slopes))], axis=0
            )
    if n_rows <= step:
        return np.ascontiguousarray(piece(None).T)
    first = piece(slice(0, 1))
    result = np.empty((n_rows, len(first)), first.dtype)

    def fill(span: slice) -> None:
        if len(first) == 2:  # two strided copies beat a transposed one
            result[span, 0], result[span, 1] = piece(span)
        else:
            result[span] = piece(span).T

    parallel_map(fill, [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)])
    return result


def probabilities(predictor: Predictor, scores: Array) -> Array:
    """(n_classes, n), from (K, n) scores that include any offset and no intercepts."""
    return predictor.loss.probabilities(scores, predictor.intercepts)


def log_probabilities(predictor: Predictor, scores: Array) -> Array:
    """Their logarithms, finite at any finite score."""
    return predictor.loss.log_probabilities(scores, predictor.intercepts)


def row_probabilities(
    predictor: Predictor, design: Design, offset: Floats | None = None, finite: bool = False
) -> np.ndarray:
    """(n, n_classes) for encoded rows."""
    return score(design, predictor.slopes, lambda scores: probabilities(predictor, scores), offset, finite)


def row_classes(
    predictor: Predictor, design: Design, offset: Floats | None = None, finite: bool = False
) -> np.ndarray:
    """The class codes of encoded rows: -1 where a row has none."""

    def link(scores: Floats) -> np.ndarray:
        return decide(probabilities(predictor, scores), predictor.threshold)[None].astype(np.int16)

    return score(design, predictor.slopes, link, offset, finite)[:, 0]


def decide(by_class: np.ndarray, threshold: float | None = None) -> np.ndarray:
    """Class codes from (n_classes, n) probabilities: -1 where a row has none."""
    if len(by_class) == 2:
        codes = (by_class[1] > (0.5 if threshold is None else threshold)).astype(np.intp)
    else:
        codes = by_class.argmax(axis=0)
    codes[np.isnan(by_class[0])] = -1
    return codes
