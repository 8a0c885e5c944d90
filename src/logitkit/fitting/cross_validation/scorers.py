"""scikit-learn's scorers on held-out rows. Nothing imports this until a `scoring` is asked for."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer, get_scorer_names

from logitkit.engine.arrays import Floats
from logitkit.engine.sources import Block, Source
from logitkit.errors import DataError, suggestion
from logitkit.families import Family
from logitkit.fitting.path import Stage


def named_scorer(scoring: Any) -> tuple[str, Any]:
    """A name for the measure, and its scorer."""
    if callable(scoring):
        return getattr(scoring, "__name__", "score"), scoring
    if scoring not in get_scorer_names():
        hint = suggestion(scoring, get_scorer_names())
        raise DataError(f"scoring must be a scikit-learn scorer or its name, not {scoring!r}.{hint}")
    return scoring, get_scorer(scoring)


def held_out_score(scorer: Any, family: Family, test: Source, stage: Stage) -> float:
    """The scorer sees class codes as y, and the predicted probabilities as X."""

    def predictions(block: Block) -> list[tuple[Floats, Any, Floats]]:
        block = block.rows(np.flatnonzero(block.row_weights()))
        probabilities = family.probabilities(block, stage.intercepts, stage.slopes).T
        if block.trials is None:
            return [(probabilities, block.target, block.row_weights())]
        shares = np.stack([1 - block.target, block.target]) * block.row_weights()
        return [(probabilities, np.full(block.n_rows, code), share) for code, share in enumerate(shares)]

    X, y, weights = map(np.concatenate, zip(*test.reduce(predictions, list.__iadd__), strict=True))
    # A metric infers the classes from y, so one that these rows lack gets a row of no weight.
    if len(absent := np.setdiff1d(np.arange(family.n_classes), y)):
        X, y = np.r_[X, X[[0] * len(absent)]], np.r_[y, absent]
        weights = np.pad(weights, (0, len(absent)))
    weighting = {"sample_weight": weights} if np.ptp(weights) else {}
    return float(scorer(_Predicted(family.n_classes), X, y.astype(int), **weighting))


class _Predicted(ClassifierMixin, BaseEstimator):
    """A classifier whose X is its probabilities already."""

    def __init__(self, n_classes: int) -> None:
        self.n_classes, self.classes_ = n_classes, np.arange(n_classes)

    def predict_proba(self, X: Floats) -> Floats:
        return X

    def predict(self, X: Floats) -> Any:
        return X.argmax(axis=1)
