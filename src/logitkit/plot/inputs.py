"""From what users hand to a picture, be it a fit, a model or an estimator, to what it draws."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.errors import DataError
from logitkit.evaluation import Evaluation, evaluate
from logitkit.model.predictor import Predictor

if TYPE_CHECKING:
    from logitkit.fitting.cross_validation import Curve


def model_of(subject: Any) -> Predictor:
    model = subject if isinstance(subject, Predictor) else getattr(_fitted(subject), "model_", None)
    if model is None:
        raise DataError(
            f"This picture needs a model, not a {type(subject).__name__}. "
            "Pass the result of lk.fit or lk.load, or a fitted logitkit estimator."
        )
    return model


def evaluation_of(subject: Any, data: Any, y: Any) -> Evaluation:
    if isinstance(subject, Evaluation):
        if data is not None or y is not None:
            raise DataError("An evaluation has its own rows. Leave out the data, or pass the model.")
        return subject
    model: Any = model_of(subject)
    if y is None and subject is model:
        return model.evaluate(data)
    if data is None or y is None:
        raise DataError("An estimator keeps no rows. Pass X and y after it.")
    own = np.asarray(getattr(subject, "classes_", model.classes), dtype=object).tolist()
    probabilities = subject.predict_proba(data)[:, [own.index(label) for label in model.classes]]
    ordinal = model.family.ordered
    evaluation = evaluate(y, probabilities, classes=model.classes, threshold=model.threshold, ordinal=ordinal)
    evaluation.target = evaluation.target or model.roles.target
    evaluation.sample = model.sample_of(evaluation.tally.log_loss)
    return evaluation


def history_of(subject: Any) -> dict[str, np.ndarray]:
    history = subject if isinstance(subject, dict) else _kept(subject, "history_", "history")
    if history is None:
        raise DataError('This model has no history of epochs. Fit it with solver="gd" or solver="sgd".')
    return history


def curve_of(subject: Any) -> Curve:
    curve = subject if hasattr(subject, "chosen") else _kept(subject, "curve_", "cross_validation")
    if curve is None:
        raise DataError(
            'This model has no cross-validation curve. Fit it with penalty="cv" or lk.LogisticRegressionCV.'
        )
    return curve


def _kept(subject: Any, by_estimator: str, by_fit: str) -> Any:
    training = getattr(_fitted(subject), "training", None)
    return getattr(subject, by_estimator, None) if training is None else getattr(training, by_fit)


def _fitted(subject: Any) -> Any:
    if hasattr(subject, "__sklearn_is_fitted__") and not subject.__sklearn_is_fitted__():
        raise DataError(f"This {type(subject).__name__} is not fitted yet. Call its fit method first.")
    return subject
