"""`fit` and `partial_fit` for the estimators with one given penalty."""

from typing import Any, Self

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.devices import is_device_array, working_on
from logitkit.engine.objective import Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.solve import solve
from logitkit.engine.solvers.gradient import Descent
from logitkit.engine.solvers.result import Solution
from logitkit.engine.sources import Source
from logitkit.errors import DataError
from logitkit.estimators.base import LinearClassifier
from logitkit.estimators.parameters import (
    EXACT_SOLVERS,
    GRADIENT_SOLVERS,
    ConvergenceWarning,
    gradient_settings,
    limits_of,
    penalty_of,
)
from logitkit.estimators.rows import Rows, read_more_rows, read_rows
from logitkit.estimators.targets import read_target
from logitkit.findings import Finding, warn
from logitkit.fitting.options import check_choice
from logitkit.model.predictor import Method


class FixedPenaltyClassifier(LinearClassifier):
    """A subclass has the parameters, and `_arranged` to settle the kind of model and the order of its classes."""

    penalty: Any
    C: float
    l1_ratio: float | None
    class_weight: Any
    solver: str
    tol: float | None
    max_iter: int | None
    learning_rate: float | None
    batch_size: int | None
    warm_start: bool
    verbose: int
    fit_intercept = True

    _descent: Descent | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Fit the model. A weight of k counts as k copies of the row.

        With `solver="gd"` or `"sgd"`, `history_` also follows the validation rows `X_val` and `y_val`.
        """
        strength, ratio = self._checked_penalty(X)
        by_gradient = self.solver in GRADIENT_SOLVERS
        if not by_gradient:
            for name, value in (
                ("learning_rate", self.learning_rate),
                ("batch_size", self.batch_size),
                ("X_val", X_val),
            ):
                if value is not None:
                    raise DataError(
                        f"{name} has no effect without solver='gd' or 'sgd'. Add that, or leave it out."
                    )
        with working_on(X):
            rows = self._arranged(read_rows(X, y, sample_weight, strength > 0)).weighted(self.class_weight)
            rows.require_two_classes()
            loss, start = self._loss(len(rows.classes)), self._start(rows) if self.warm_start else None
            weight = sum(rows.source.class_weights(loss.n_classes).tolist())
            penalty = _penalty(strength / weight, ratio)
            if by_gradient:
                self._descent, validation = (
                    Descent(gradient_settings(self)),
                    self._validation(rows, X_val, y_val),
                )
                solution = self._descent.run(
                    rows.source, loss, penalty, self.fit_intercept, validation, start
                )
            else:
                objective = Objective(rows.source, loss, penalty, self.fit_intercept)
                theta = start and objective.from_raw(*start)
                self._descent, solution = (
                    None,
                    solve(objective, theta, False, *limits_of(self.tol, self.max_iter)),
                )
            findings = self._findings(rows, solution, strength > 0)
            self._seen = rows.source.n_rows, weight
            self._keep(rows, solution, self._method(solution, strength / weight, ratio), findings)
        for finding in findings:
            warn(finding.message, ConvergenceWarning)
        if self.verbose:
            print(
                f"{solution.method}: {solution.status} after {solution.iterations} iterations, at {solution.value:.10g}"
            )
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
        rows seen so far; rows that are passed twice running count once.
        """
        strength, ratio = self._checked_penalty(X)
        if isinstance(self.class_weight, str):
            raise DataError(
                "partial_fit cannot balance classes that it has yet to see. Give class_weight as a dict."
            )
        with working_on(X):
            start, settings = None, gradient_settings(self)
            if self._features is None:
                rows = read_rows(X, y, sample_weight, strength > 0)
                if classes is not None:
                    every = read_target(classes)
                    rows = rows.recoded(every.classes, "classes")._replace(order=rows.order or every.order)
                if len(rows.classes) < 2:
                    raise DataError("These rows have only one class. Pass all the classes with classes=.")
                rows = self._arranged(rows)
            else:
                if classes is not None and not np.array_equal(read_target(classes).classes, self.classes_):
                    raise DataError(
                        f"classes differs from the earlier {self.classes_.tolist()}. Leave it out."
                    )
                rows = read_more_rows(self._features, type(self).__name__, X, y, sample_weight)
                rows = rows.recoded(self._coded_classes(), "the classes of the first call,")
                start = self._start(rows)
            rows, loss = rows.weighted(self.class_weight), self._loss(len(rows.classes))
            if not rows.source.class_weights(loss.n_classes).any():
                raise DataError("All weights are zero, so no row counts. Give some rows a positive weight.")
            descent = self._descent or Descent(settings, *getattr(self, "_seen", ()))
            descent.settings = settings
            strength /= descent.count(rows.source, loss)
            validation = self._validation(rows, X_val, y_val)
            solution = descent.run(
                rows.source,
                loss,
                _penalty(strength, ratio),
                self.fit_intercept,
                validation,
                start,
                partial=True,
            )
            self._descent = descent
            self._keep(rows, solution, self._method(solution, strength, ratio))
        return self

    @property
    def history_(self) -> dict[str, np.ndarray]:
        """One entry an epoch: `loss`, `accuracy`, their `validation_` twins, and a small model's coefficients."""
        if self._descent is None:
            raise AttributeError("history_ is recorded by solver='gd' or 'sgd', and by partial_fit.")
        return self._descent.history

    def _arranged(self, rows: Rows) -> Rows:
        raise NotImplementedError

    def _checked_penalty(self, X: Any) -> tuple[float, float]:
        check_choice("solver", self.solver, EXACT_SOLVERS + GRADIENT_SOLVERS)
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        strength, ratio = penalty_of(self.penalty, self.C, self.l1_ratio)
        if strength * ratio and is_device_array(X):
            raise DataError(
                "An L1 penalty cannot be fitted on X's own device. Use L2, or move X with .cpu().numpy() or .get()."
            )
        return strength, ratio

    def _start(self, rows: Rows) -> tuple[Floats, Floats] | None:
        """The present coefficients, if they suit these rows."""
        if not hasattr(self, "coef_"):
            return None
        loss, (intercepts, slopes) = self._loss(len(rows.classes)), self._coefficients()
        suits = (
            slopes.shape == (loss.n_scores, rows.source.n_columns) and len(intercepts) == loss.n_intercepts
        )
        return (loss.intercept_sign * intercepts, slopes) if suits else None

    def _validation(self, rows: Rows, X: Any, y: Any) -> Source | None:
        if (X is None) != (y is None):
            raise DataError("X_val and y_val go together. Pass both, or neither.")
        if X is None:
            return None
        return (
            read_more_rows(rows.features, type(self).__name__, X, y)
            .recoded(rows.classes, "the classes")
            .source
        )

    def _method(self, solution: Solution, strength: float, ratio: float) -> Method:
        estimator: Any = "penalized" if strength else "likelihood"
        return Method(
            estimator, solution.method, penalty=strength, l1_ratio=ratio, intercept=bool(self.fit_intercept)
        )

    def _findings(self, rows: Rows, solution: Solution, penalized: bool) -> list[Finding]:
        if solution.converged:
            return []
        return [Finding("not_converged", [], f"The fit has not converged: {solution.status}.")]


def _penalty(strength: float, l1_ratio: float) -> Penalty:
    return Penalty(strength * l1_ratio, strength * (1 - l1_ratio))
