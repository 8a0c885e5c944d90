"""What the prediction methods compute, for rows in host memory or on a device."""

from collections.abc import Callable
from typing import Any

from logitkit.engine.arrays import Array, Floats, Indices, as_float64, namespace, to_device
from logitkit.engine.devices import working_on
from logitkit.engine.losses import Loss
from logitkit.errors import DataError
from logitkit.estimators.dataset import moved_to
from logitkit.estimators.targets import read_target, read_weights
from logitkit.model.prediction import score


def _decision(loss: Loss, scores: Array, intercepts: Floats) -> Array:
    if loss.n_scores == 1 and loss.n_classes > 2:  # an ordinal model has no linear score for each class
        return loss.log_probabilities(scores, intercepts)
    return scores + to_device(loss.intercept_sign * intercepts, scores)[:, None]


def _most_probable(loss: Loss, scores: Array, intercepts: Floats) -> Array:
    decision, xp = _decision(loss, scores, intercepts), namespace(scores)
    return xp.astype(decision > 0, xp.int64) if loss.n_classes == 2 else xp.argmax(decision, axis=0)[None, :]


# For each method: from a loss, (K, n) scores and the intercepts to a class-major result.
_LINKS: dict[str, Callable[[Loss, Array, Floats], Array]] = {
    "decision_function": _decision,
    "predict": _most_probable,
    "predict_proba": lambda loss, scores, intercepts: loss.probabilities(scores, intercepts),
    "predict_log_proba": lambda loss, scores, intercepts: loss.log_probabilities(scores, intercepts),
}


def apply(
    method: str, design: Any, loss: Loss, intercepts: Floats, slopes: Floats, ranks: Indices | None
) -> Array:
    """(n,) class codes or binary logits, or else (n, n_classes) with the loss's classes at `ranks`."""
    link = _LINKS[method]
    single = link is _most_probable or (link is _decision and loss.n_classes == 2)

    def ranked(scores: Array) -> Array:
        result = link(loss, scores, intercepts)
        if ranks is None or link is _most_probable:
            return result
        return -result if single else namespace(result).take(result, to_device(ranks, result), axis=0)

    try:
        result = score(design, slopes, ranked, finite=True)
    except FloatingPointError:
        raise DataError(
            "Input X contains NaN or infinity. Impute those values, or leave their rows out."
        ) from None
    return result[:, 0] if single else result


def accuracy_on_device(predicted: Array, y: Any, sample_weight: Any) -> float:
    """scikit-learn's own measure would bring the rows to the host."""
    with working_on(predicted):
        (classes, codes, _), xp = read_target(y), namespace(predicted)
        right = predicted == xp.take(moved_to(predicted, classes), moved_to(predicted, codes))
        weights = read_weights(1 if sample_weight is None else sample_weight, predicted.shape[0])
        weights = moved_to(predicted, weights)
        return float(as_float64(right) @ weights / xp.sum(weights))
