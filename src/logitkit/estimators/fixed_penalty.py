"""`fit` and `partial_fit` for the estimators with one given penalty."""

from dataclasses import replace
from typing import Any, Self, cast

import numpy as np
from scipy.sparse import issparse

from logitkit.data.encoding import Encoding
from logitkit.engine.arrays import Floats
from logitkit.engine.designs import Design, Sparse
from logitkit.engine.devices import is_device_array, working_on
from logitkit.engine.solvers.gradient import Descent, origin
from logitkit.engine.solvers.gradient.lazy_penalty import LazySlopes, narrowed
from logitkit.engine.solvers.result import Stop
from logitkit.errors import DataError
from logitkit.estimators.base import LinearClassifier
from logitkit.estimators.dataset import Dataset, read_dataset, require_weight
from logitkit.estimators.features import as_numpy
from logitkit.estimators.parameters import (
    EXACT_SOLVERS,
    GRADIENT_SOLVERS,
    gradient_settings,
    penalty_of,
    stop_of,
)
from logitkit.estimators.targets import read_target
from logitkit.fitting.options import check_choice
from logitkit.fitting.path import Shrinkage
from logitkit.fitting.problem import Epochs, Problem
from logitkit.fitting.result import Estimate


class FixedPenaltyClassifier(LinearClassifier):
    """A subclass holds the parameters, and settles the kind of model in `_arranged`."""

    penalty: Any
    C: float
    l1_ratio: float | None
    solver: str
    tol: float | None
    max_iter: int | None
    learning_rate: float | None
    batch_size: int | None
    warm_start: bool
    verbose: int

    _descent: Descent | None = None
    _seen = (0, 0.0)  # the rows and the weight of the last `fit`, which `partial_fit` adds to

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Fit the model. A weight of k counts as k copies of the row.

        With `solver="gd"` or `"sgd"`, `history_` also follows the validation rows `X_val` and `y_val`.

        >>> lk.LogisticRegression(C=10).fit([[0], [1], [2], [3]], [0, 1, 0, 1]).coef_.round(2)
        array([[0.82]])
        """
        strength, ratio = self._checked_penalty(X)
        by_gradient = self.solver in GRADIENT_SOLVERS
        for_gradient = {"learning_rate": self.learning_rate, "batch_size": self.batch_size, "X_val": X_val}
        for name, value in for_gradient.items():
            if value is not None and not by_gradient:
                raise DataError(f"{name} has no effect without solver='gd' or 'sgd'. Add that, or drop it.")
        with working_on(X):
            rows = self._arranged(read_dataset(X, y, sample_weight, strength > 0))
            rows.require_two_classes(self.class_weight)
            if self._family(len(rows.classes)).ordered:  # nothing would keep such a class's thresholds apart
                rows = rows.without_weightless_classes(self.class_weight)
            epochs = (
                Epochs(Descent(gradient_settings(self)), rows.validation(X_val, y_val))
                if by_gradient
                else None
            )
            stop = Stop() if by_gradient else stop_of(self.tol, self.max_iter)
            problem = self._problem(rows, ratio, self.warm_start, stop=stop, epochs=epochs)
            weight = require_weight(problem.total_weight)
            self._seen = rows.source.n_rows, weight
            problem = replace(problem, strength=strength / weight)
            if hasattr(self, "_skl_callbacks"):  # where `set_callbacks` and `clone` keep them
                from logitkit.estimators.callbacks import estimate_with_callbacks

                solution = estimate_with_callbacks(self, rows, problem, X, y, sample_weight).solution
            else:
                solution = self._estimate(rows, problem).solution
        if self.verbose:
            print(f"{solution.method}: objective {solution.value:.10g}, iterations {solution.iterations}")
        return self

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
    ) -> Self:
        """Continue with one epoch on these rows: of SGD, or of gradient descent with `solver="gd"`.

        The first call needs `classes` unless its rows hold them all. `C` weighs the penalty against all the
        rows seen so far; rows that are passed twice running count once. Sparse rows cost what their
        non-zeros cost.

        >>> model = lk.LogisticRegression()
        >>> for _ in range(20):
        ...     model = model.partial_fit([[0], [1], [2], [3]], [0, 0, 1, 1])
        >>> model.predict([[0], [3]]).tolist()
        [0, 1]
        """
        strength, ratio = self._checked_penalty(X)
        if isinstance(self.class_weight, str):
            raise DataError("partial_fit cannot balance rows it has yet to see. Give class_weight as a dict.")
        with working_on(X):
            rows, settings = (
                self._next_rows(X, y, classes, sample_weight, strength > 0),
                gradient_settings(self),
            )
            descent = self._descent or Descent(settings, *self._seen)
            descent.settings = settings  # a learning rate may be changed between calls
            epochs = Epochs(descent, rows.validation(X_val, y_val), partial=True)
            warm = not (self._pending() and issparse(X))
            problem = self._problem(rows, ratio, warm, epochs=epochs)
            require_weight(problem.total_weight)
            weight = descent.weight_with(problem.source, len(rows.classes))
            self._estimate(rows, replace(problem, strength=strength / weight))
        return self

    def set_callbacks(self, *callbacks: Any) -> Self:
        """Have `fit` report to these `sklearn.callback` objects, which came with scikit-learn 1.9."""
        from sklearn.callback import CallbackSupportMixin

        return CallbackSupportMixin.set_callbacks(self, *callbacks)

    @property
    def history_(self) -> dict[str, np.ndarray]:
        """By epoch: `loss`, `accuracy`, their `validation_` twins, and a small model's coefficients."""
        if self._descent is None:
            raise AttributeError("history_ is recorded only by solver='gd' or 'sgd', and by partial_fit.")
        return self._descent.history

    def _stored(self, name: str) -> Any:
        """After `partial_fit` on sparse rows, the coefficients are worked out on first use."""
        if name not in self.__dict__ and self._descent and (lazy := self._descent.lazy):
            sign = self._family(len(self.classes_)).loss.intercept_sign
            self.__dict__[name] = lazy.slopes() if name == "coef_" else sign * lazy.intercepts
        return super()._stored(name)

    def _pending(self) -> LazySlopes | None:
        """The stream's coefficients, unless somebody has read the attributes, and so may have edited them."""
        if self._descent is None or "coef_" in self.__dict__ or "intercept_" in self.__dict__:
            return None
        return self._descent.lazy

    def _take_coefficients(self, rows: Dataset, problem: Problem, result: Estimate) -> None:
        self._descent = problem.epochs and problem.epochs.descent
        if self._descent is None or self._descent.lazy is None:
            super()._take_coefficients(rows, problem, result)
        else:
            self.__dict__.pop("coef_", None)
            self.__dict__.pop("intercept_", None)

    def _encoding(self) -> Encoding:
        features, lazy = self._known_features(), self._descent and self._descent.lazy
        return (features._replace(means=lazy.means()) if lazy else features).as_encoding()

    def _coefficients_for(self, X: Any) -> tuple[Design, Floats, Floats]:
        if not ((lazy := self._pending()) and issparse(X)):
            return super()._coefficients_for(X)
        design, columns = narrowed(cast(Sparse, self._known_features().design(X, type(self).__name__)))
        sign = self._family(len(self.classes_)).loss.intercept_sign
        return design, sign * lazy.intercepts, lazy.slopes(columns)

    def _arranged(self, rows: Dataset) -> Dataset:
        """Set `_kind`, and give the rows with their classes in the order of its loss."""
        raise NotImplementedError

    def _penalty_used(self) -> tuple[float, float]:
        strength, ratio = penalty_of(self.penalty, self.C, self.l1_ratio)
        return float(self.C) if strength else np.inf, ratio

    def _checked_penalty(self, X: Any) -> tuple[float, float]:
        check_choice("solver", self.solver, EXACT_SOLVERS + GRADIENT_SOLVERS)
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        strength, ratio = penalty_of(self.penalty, self.C, self.l1_ratio)
        if strength * ratio and is_device_array(as_numpy(X, "X")):
            raise DataError(
                "An L1 penalty cannot be fitted on X's own device. Use L2, or move X with .cpu().numpy() "
                "or .get()."
            )
        return strength, ratio

    def _next_rows(self, X: Any, y: Any, classes: Any, sample_weight: Any, penalized: bool) -> Dataset:
        """Rows for `partial_fit`, coded like all the others of their stream."""
        every = None if classes is None else read_target(classes)
        if self._features is not None:
            if every and not np.array_equal(every.classes, self.classes_):
                raise DataError(f"classes differs from the earlier {self.classes_.tolist()}. Leave it out.")
            rows = read_dataset(X, y, sample_weight, penalized, self._features)
            return rows.recoded(self._coded_classes(), "the first call's classes")
        rows = read_dataset(X, y, sample_weight, penalized)
        if every:
            rows = rows.recoded(every.classes, "classes")
        if len(rows.classes) < 2:
            raise DataError("The first rows have only one class. Name all the classes with classes=[...].")
        return self._arranged(rows)

    def _start(self, rows: Dataset) -> tuple[Floats, Floats] | None:
        """The present intercepts and slopes, if there are any and they suit these rows."""
        if not hasattr(self, "coef_"):
            return None
        loss, (intercepts, slopes) = self._family(len(rows.classes)).loss, self._coefficients()
        if slopes.shape != (loss.n_scores, rows.source.n_columns) or len(intercepts) != loss.n_intercepts:
            return None
        return loss.intercept_sign * intercepts, slopes

    def _problem(self, rows: Dataset, l1_ratio: float, warm: bool, **settings: Any) -> Problem:
        """All but the penalty's strength, which depends on the rows' weight."""
        family, start = self._family(len(rows.classes)), self._start(rows) if warm else None
        if start is None and self.max_iter == 0:
            start = origin(family.loss, rows.source.n_columns)
        intercept, shrinkage = bool(self.fit_intercept), Shrinkage(l1_ratio)
        return rows.problem(
            family, self.class_weight, intercept=intercept, shrinkage=shrinkage, start=start, **settings
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = self.solver != "sgd" and self.penalty != "l1" and not self.l1_ratio
        return tags
