"""Evaluate a model on blocks of rows, or any probabilities against their outcomes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.data.table.columns import Rows
from logitkit.engine.sources import Block, MemorySource, Source
from logitkit.errors import DataError
from logitkit.evaluation.result import Evaluation
from logitkit.evaluation.tally import Predictions, Tally
from logitkit.model import prediction

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from logitkit.model.predictor import Predictor, Sample

# How many distinct predictions a ranking may hold, at 24 bytes each, and all classes' rankings together.
_STREAMED_GROUPS = 1 << 16
_ALL_GROUPS = 1 << 23
# How many probabilities are tallied at once. Merging costs a pass over the rankings, so blocks are large.
_STREAMED_CELLS = 1 << 19
_CELLS_IN_MEMORY = 1 << 23


def evaluate_model(predictor: Predictor, source: Source, sample: Sample = "given rows") -> Evaluation:
    """Evaluate a model on encoded rows, in one pass. Their weights should leave out any class weights."""
    n_classes = len(predictor.classes)
    if isinstance(source, MemorySource):
        max_groups, cells = _groups_in_memory(n_classes), _CELLS_IN_MEMORY
    else:
        max_groups, cells = min(_STREAMED_GROUPS, _ALL_GROUPS // (8 * n_classes)), _STREAMED_CELLS
    return Evaluation(
        source.reduce(partial(_tally, predictor, max_groups), Tally.merged, min_rows=cells // n_classes),
        predictor.classes,
        sample,
        ordinal=predictor.kind == "ordinal",
        threshold=predictor.threshold,
        counts=predictor.roles.sampling_weights is None,
        clustered=predictor.roles.cluster is not None,
    )


def _groups_in_memory(n_classes: int) -> int | None:
    return _ALL_GROUPS // n_classes if n_classes > 2 else None


def _tally(predictor: Predictor, max_groups: int | None, block: Block) -> Tally:
    def predict(rows: Rows) -> Predictions:
        scores = block.rows(rows).scores(predictor.slopes)
        probabilities = prediction.probabilities(predictor, scores)
        underflowed = probabilities.min(initial=1) < np.finfo(np.float64).tiny
        logs = prediction.log_probabilities(predictor, scores) if underflowed else None
        return Predictions(probabilities, prediction.decide(probabilities, predictor.threshold), logs)

    return Tally.of(predict, len(predictor.classes), block.target, block.weights, max_groups)


def evaluate(
    y: ArrayLike,
    probabilities: ArrayLike,
    *,
    classes: Sequence[Any] | None = None,
    weights: ArrayLike | None = None,
    threshold: float | None = None,
    ordinal: bool = False,
    in_sample: bool | None = None,
) -> Evaluation:
    """Evaluate any classifier's probabilities against the labels `y`.

    `probabilities` has a column for each of `classes`, by default the sorted labels; a single column is the
    probability of the second class. A weight of k counts as k rows. `in_sample` says, if you know, whether
    the classifier was fitted on these rows.
    """
    by_class = _by_class(probabilities)
    labels, codes = _codes(np.asarray(y), classes, len(by_class))
    if weights is not None:
        weights = np.asarray(weights, dtype=np.float64)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise DataError(
                "Some weights are negative, infinite or missing. Give finite weights of 0 or more."
            )
    if codes.shape != by_class.shape[1:] or (weights is not None and weights.shape != codes.shape):
        raise DataError(
            "y, probabilities and weights differ in length. Give one label and weight for each row."
        )
    if threshold is not None and not (len(labels) == 2 and 0 <= threshold <= 1):
        raise DataError(f"threshold is {threshold}. Give a probability, and only for two classes.")

    def predict(rows: Rows) -> Predictions:
        return Predictions(by_class[:, rows], prediction.decide(by_class[:, rows], threshold))

    tally = Tally.of(predict, len(labels), codes, weights, _groups_in_memory(len(labels)))
    sample: Sample = "given rows" if in_sample is None else "in-sample" if in_sample else "held out"
    return Evaluation(tally, labels, sample, ordinal, threshold)


def _by_class(probabilities: ArrayLike) -> np.ndarray:
    """Checked probabilities as (n_classes, n)."""
    values = np.ascontiguousarray(np.atleast_2d(np.transpose(probabilities)), dtype=np.float64)
    if len(values) == 1:
        values = np.concatenate([1 - values, values])
    in_range = values.ndim == 2 and values.size and values.min() >= 0 and values.max() <= 1
    if not in_range or np.abs(values.sum(axis=0) - 1).max() > 1e-4:
        raise DataError(
            "probabilities must be one or more rows of numbers from 0 to 1 that add up to 1. "
            "Pass the result of predict_proba, without the rows that have none."
        )
    return values


def _codes(y: np.ndarray, classes: Sequence[Any] | None, n_classes: int) -> tuple[list[Any], np.ndarray]:
    try:
        seen = np.unique(y)
    except TypeError:
        raise DataError("y mixes types or has missing labels. Give every row a label of one type.") from None
    labels = seen.tolist() if classes is None else np.asarray(classes, dtype=object).tolist()
    if len(labels) != n_classes or len(set(labels)) != n_classes:
        raise DataError(
            f"The probabilities are for {n_classes} classes, not {len(set(labels))}. "
            "Pass classes=[...] with the label of each column."
        )
    if unknown := [label for label in seen.tolist() if label not in labels]:
        raise DataError(f"y has the label {unknown[0]!r}, which is not a class. Leave out its rows.")
    return labels, np.array([labels.index(label) for label in seen.tolist()])[np.searchsorted(seen, y)]
