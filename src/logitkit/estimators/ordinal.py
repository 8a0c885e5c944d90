"""The proportional-odds model for ordered classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from logitkit.engine.arrays import Array
from logitkit.estimators.dataset import Dataset
from logitkit.estimators.fixed_penalty import FixedPenaltyClassifier
from logitkit.estimators.targets import positions
from logitkit.findings import warn


class OrdinalRegression(FixedPenaltyClassifier):
    """logit P(Y <= class k) = `thresholds_[k]` - x'`coef_`, with the penalty of `LogisticRegression`.

    Parameters
    ----------
    order : the classes from low to high. By default an ordered categorical's own order, or numbers rising.

    The others are those of `LogisticRegression`.

    Attributes
    ----------
    classes_ : sorted, as scikit-learn's metrics assume. The columns of `predict_proba` follow it.
    order_ : the classes from low to high.
    coef_ : (1, n_features). A positive one favours the higher classes.
    thresholds_ : (n_classes - 1,), rising. `intercept_` is their negative, the intercepts of P(Y > class k).

    >>> model = lk.OrdinalRegression(order=["low", "mid", "high"])
    >>> model.fit([[1], [2], [3], [4], [5], [6]], ["low", "low", "mid", "mid", "high", "high"]).predict([[9]])
    array(['high'], dtype='<U4')
    """

    _kind = "ordinal"

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        order: Sequence[Any] | None = None,
        class_weight: Any = None,
        solver: str = "auto",
        tol: float | None = None,
        max_iter: int | None = None,
        learning_rate: float | None = None,
        batch_size: int | None = None,
        shuffle: bool = True,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
    ) -> None:
        self.penalty, self.C, self.l1_ratio = penalty, C, l1_ratio
        self.order, self.class_weight = order, class_weight
        self.solver, self.tol, self.max_iter = solver, tol, max_iter
        self.learning_rate, self.batch_size = learning_rate, batch_size
        self.shuffle, self.random_state = shuffle, random_state
        self.warm_start, self.verbose = warm_start, verbose

    @property
    def thresholds_(self) -> Array:
        """The cut points between the classes, rising."""
        return -self.intercept_

    @property
    def order_(self) -> np.ndarray:
        """The classes from low to high."""
        return self._coded_classes()

    def _arranged(self, rows: Dataset) -> Dataset:
        return low_to_high(rows, self.order)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on the checks' classes, which have no order
        return tags


def low_to_high(rows: Dataset, order: Sequence[Any] | None) -> Dataset:
    """The rows with their classes in the given order, or else in the one that y declares."""
    order = rows.order if order is None else order
    if order is not None:
        return rows.recoded(rows.classes[positions(rows.classes, order, "order").argsort()], "order")
    if len(rows.classes) > 2 and rows.classes.dtype.kind in "OSU":
        # scikit-learn requires of every classifier that it fit text labels, or this would be an error.
        warn(
            f"The classes are text, and were taken from low to high as {rows.classes.tolist()}, which "
            "is only their alphabetical order. Pass order=[lowest, ..., highest]."
        )
    return rows
