"""Evaluate a model on blocks of rows, or any probabilities against their outcomes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.data.encoding.variables import Matcher
from logitkit.data.table.columns import RowIndex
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
        ordinal=predictor.family.ordered,
        threshold=predictor.threshold,
        counts=predictor.roles.sampling_weights is None,
        clustered=predictor.roles.cluster is not None,
        group_effects=predictor.random_effects is not None,
        within_sets=not predictor.family.by_rows,
        target=predictor.roles.target,
        trials=predictor.roles.trials is not None,
    )


def _groups_in_memory(n_classes: int) -> int | None:
    return _ALL_GROUPS // n_classes if n_classes > 2 else None


def _tally(predictor: Predictor, max_groups: int | None, block: Block) -> Tally:
    def predict(rows: RowIndex) -> Predictions:
        probabilities = predictor.probabilities(part := block.rows(rows))
        underflowed = probabilities.min(initial=1) < np.finfo(np.float64).tiny
        logs = prediction.log_probabilities(predictor, part.scores(predictor.slopes)) if underflowed else None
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
    probability of the second class. A frame's columns that are named for classes (`yes`, or `p_yes`) count as
    those classes, in any order. A weight of k counts as k rows. `threshold` is the probability above which
    the event is predicted, and `ordinal` says that the classes are in order. `in_sample` says, if you know,
    whether the classifier was fitted on these rows.

    >>> from logitkit.evaluation import evaluate
    >>> evaluate(["no", "yes", "yes", "no"], [0.1, 0.8, 0.4, 0.45]).metrics["auc"]
    0.75
    """
    by_class = _by_class(probabilities)
    seen, codes = _distinct(np.asarray(y))
    labels = seen if classes is None else np.asarray(classes, dtype=object).tolist()
    named = _column_classes(probabilities, labels)
    if named and classes is None:
        labels = named if ordinal and isinstance(named[0], str) else sorted(named)
    codes = _positions(seen, labels, len(by_class))[codes]
    if named:
        by_class = by_class[[named.index(label) for label in labels]]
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

    def predict(rows: RowIndex) -> Predictions:
        return Predictions(by_class[:, rows], prediction.decide(by_class[:, rows], threshold))

    tally = Tally.of(predict, len(labels), codes, weights, _groups_in_memory(len(labels)))
    sample: Sample = "given rows" if in_sample is None else "in-sample" if in_sample else "held out"
    name = getattr(y, "name", None)
    return Evaluation(tally, labels, sample, ordinal, threshold, target=name if isinstance(name, str) else "")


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


def _distinct(y: np.ndarray) -> tuple[list[Any], np.ndarray]:
    """The sorted labels, and each row's position among them."""
    try:
        seen = np.unique(y)
    except TypeError:
        raise DataError("y mixes types or has missing labels. Give every row a label of one type.") from None
    return seen.tolist(), np.searchsorted(seen, y)


def _column_classes(probabilities: Any, labels: list[Any]) -> list[Any] | None:
    """The class of each of `_by_class`'s rows, if the columns are named for classes."""
    names = getattr(probabilities, "column_names", getattr(probabilities, "columns", None))
    names = [getattr(probabilities, "name", None)] if names is None else list(names)
    # Numbers that merely count a frame's columns, or that pick one of them, say nothing of the classes.
    if not isinstance(names[0], str | bool) and (len(names) == 1 or names == list(range(len(names)))):
        return None
    find = Matcher(labels).find
    places = [max(find(name), find(str(name).removeprefix("p_"))) for name in names]
    named = [labels[place] if place >= 0 else None for place in places]
    if all(label is None for label in named):
        return None
    if len(names) == 1:
        return [*(label for label in labels if label != named[0]), *named] if len(labels) == 2 else None
    if absent := [label for label in labels if label not in named]:
        raise DataError(
            f"The probabilities' columns are named for classes, but none for {absent[0]!r}. "
            "Name a column for each class, or pass an array with the classes in sorted order."
        )
    if None in named and not all(isinstance(each, type(labels[0])) for each in names):
        raise DataError("The probabilities have columns for classes that y lacks. Pass classes=[...].")
    return [name if label is None else label for name, label in zip(names, named, strict=True)]


def _positions(seen: list[Any], labels: list[Any], n_classes: int) -> np.ndarray:
    if len(labels) != n_classes or len(set(labels)) != n_classes:
        raise DataError(
            f"The probabilities are for {n_classes} classes, not {len(set(labels))}. "
            "Pass classes=[...] with the label of each column."
        )
    if unknown := [label for label in seen if label not in labels]:
        raise DataError(f"y has the label {unknown[0]!r}, which is not a class. Leave out its rows.")
    return np.array([labels.index(label) for label in seen], dtype=np.intp)
