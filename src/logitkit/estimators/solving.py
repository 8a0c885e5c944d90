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
from logitkit.errors import DataError
from logitkit.estimators.base import LinearClassifier
from logitkit.estimators.diagnosis import gradient_obstacles, is_small, obstacles, without_redundant_columns
from logitkit.estimators.parameters import (
    EXACT_SOLVERS,
    GRADIENT_SOLVERS,
    ConvergenceWarning,
    gradient_settings,
    limits_of,
    penalty_of,
)
from logitkit.estimators.rows import Rows, read_rows
from logitkit.estimators.targets import read_target
from logitkit.findings import Finding, FindingWarning, warn
from logitkit.fitting.options import check_choice
from logitkit.model.predictor import Method


class FixedPenaltyClassifier(LinearClassifier):
    """A subclass holds the parameters, and settles the kind of model in `_arranged`."""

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
    _seen = (0, 0.0)  # the rows and the weight of the last `fit`, which `partial_fit` adds to

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None) -> Self:
        """Fit the model. A weight of k counts as k copies of the row.

        With `solver="gd"` or `"sgd"`, `history_` also follows the validation rows `X_val` and `y_val`.
        """
        strength, ratio = self._checked_penalty(X)
        by_gradient = self.solver in GRADIENT_SOLVERS
        for_gradient = {"learning_rate": self.learning_rate, "batch_size": self.batch_size, "X_val": X_val}
        for name, value in for_gradient.items():
            if value is not None and not by_gradient:
                raise DataError(f"{name} has no effect without solver='gd' or 'sgd'. Add that, or drop it.")
        with working_on(X):
            rows = self._arranged(read_rows(X, y, sample_weight, strength > 0)).weighted(self.class_weight)
            rows.require_two_classes()
            if self._kind == "ordinal":  # nothing would keep such a class's two thresholds apart
                rows = rows.without_weightless_classes()
            loss, weight = self._loss(len(rows.classes)), rows.total_weight()
            penalty = _penalty(strength / weight, ratio)
            start = self._start(rows) if self.warm_start else None
            if by_gradient:
                descent = Descent(gradient_settings(self))
                validation = rows.validation(X_val, y_val)
                solution = descent.run(rows.source, loss, penalty, self.fit_intercept, validation, start)
                findings = gradient_obstacles(rows, solution)
            else:
                descent, (solution, findings) = None, self._solve(rows, penalty, start)
            self._descent, self._seen = descent, (rows.source.n_rows, weight)
            self._keep(rows, solution, self._method(solution, strength / weight, ratio), findings)
        for finding in findings:
            redundant = finding.code in ("collinear", "constant")
            warn(finding.message, FindingWarning if redundant else ConvergenceWarning)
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
        rows seen so far; rows that are passed twice running count once.
        """
        strength, ratio = self._checked_penalty(X)
        if isinstance(self.class_weight, str):
            raise DataError("partial_fit cannot balance rows it has yet to see. Give class_weight as a dict.")
        with working_on(X):
            rows = self._next_rows(X, y, classes, sample_weight, strength > 0).weighted(self.class_weight)
            rows.total_weight()  # refuses rows that have none
            settings = gradient_settings(self)
            descent = self._descent or Descent(settings, *self._seen)
            descent.settings = settings  # a learning rate may be changed between calls
            strength /= descent.count(rows.source, len(rows.classes))
            problem = (
                rows.source,
                self._loss(len(rows.classes)),
                _penalty(strength, ratio),
                self.fit_intercept,
            )
            solution = descent.run(*problem, rows.validation(X_val, y_val), self._start(rows), partial=True)
            self._descent = descent
            self._keep(rows, solution, self._method(solution, strength, ratio))
        return self

    @property
    def history_(self) -> dict[str, np.ndarray]:
        """By epoch: `loss`, `accuracy`, their `validation_` twins, and a small model's coefficients."""
        if self._descent is None:
            raise AttributeError("history_ is recorded only by solver='gd' or 'sgd', and by partial_fit.")
        return self._descent.history

    def _arranged(self, rows: Rows) -> Rows:
        """Set `_kind`, and give the rows with their classes in the order of its loss."""
        raise NotImplementedError

    def _checked_penalty(self, X: Any) -> tuple[float, float]:
        check_choice("solver", self.solver, EXACT_SOLVERS + GRADIENT_SOLVERS)
        check_choice("fit_intercept", self.fit_intercept, (True, False))
        strength, ratio = penalty_of(self.penalty, self.C, self.l1_ratio)
        if strength * ratio and is_device_array(X):
            raise DataError(
                "An L1 penalty cannot be fitted on X's own device. Use L2, or move X with .cpu().numpy() "
                "or .get()."
            )
        return strength, ratio

    def _next_rows(self, X: Any, y: Any, classes: Any, sample_weight: Any, penalized: bool) -> Rows:
        """Rows for `partial_fit`, coded like all the others of their stream."""
        every = None if classes is None else read_target(classes)
        if self._features is not None:
            if every and not np.array_equal(every.classes, self.classes_):
                raise DataError(f"classes differs from the earlier {self.classes_.tolist()}. Leave it out.")
            rows = read_rows(X, y, sample_weight, penalized, self._features)
            return rows.recoded(self._coded_classes(), "the first call's classes")
        rows = read_rows(X, y, sample_weight, penalized)
        if every:
            rows = rows.recoded(every.classes, "classes")
        if len(rows.classes) < 2:
            raise DataError("The first rows have only one class. Name all the classes with classes=[...].")
        return self._arranged(rows)

    def _start(self, rows: Rows) -> tuple[Floats, Floats] | None:
        """The present intercepts and slopes, if there are any and they suit these rows."""
        if not hasattr(self, "coef_"):
            return None
        loss, (intercepts, slopes) = self._loss(len(rows.classes)), self._coefficients()
        if slopes.shape != (loss.n_scores, rows.source.n_columns) or len(intercepts) != loss.n_intercepts:
            return None
        return loss.intercept_sign * intercepts, slopes

    def _solve(self, rows: Rows, penalty: Penalty, start: Any) -> tuple[Solution, list[Finding]]:
        objective = Objective(rows.source, self._loss(len(rows.classes)), penalty, self.fit_intercept)
        unpenalized = not (penalty.l1 or penalty.l2)
        theta, exact = start and objective.from_raw(*start), unpenalized and is_small(objective)
        solution = solve(objective, theta, exact, *limits_of(self.tol, self.max_iter))
        if findings := obstacles(rows, solution, solution if unpenalized else None):
            return solution, findings
        return (solution, []) if solution.hessian is None else without_redundant_columns(rows, solution)

    def _method(self, solution: Solution, strength: float, ratio: float) -> Method:
        return Method(
            "penalized" if strength else "likelihood",
            solution.method,
            penalty=strength,
            l1_ratio=ratio,
            intercept=bool(self.fit_intercept),
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.array_api_support = self.solver != "sgd" and self.penalty != "l1" and not self.l1_ratio
        return tags


def _penalty(strength: float, l1_ratio: float) -> Penalty:
    return Penalty(strength * l1_ratio, strength * (1 - l1_ratio))
