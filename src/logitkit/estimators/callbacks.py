"""A fit that reports to scikit-learn's callbacks. Only an estimator that has some imports this."""

from copy import copy
from typing import Any

from sklearn.callback import CallbackSupportMixin, with_callbacks

from logitkit.engine.arrays import Floats
from logitkit.engine.objective import Objective
from logitkit.engine.solvers.result import observer
from logitkit.estimators.dataset import Dataset
from logitkit.fitting.problem import Problem
from logitkit.fitting.result import Estimate


@with_callbacks
def estimate_with_callbacks(
    estimator: Any, rows: Dataset, problem: Problem, X: Any, y: Any, sample_weight: Any
) -> Estimate:
    """The fit is one task, with a subtask for each iteration and a last, empty one that finds the end."""
    root = CallbackSupportMixin._init_callback_context(estimator, max_subtasks=None)
    metadata = None if sample_weight is None else {"sample_weight": sample_weight}
    given = {"estimator": estimator, "X": X, "y": y, "metadata": metadata}
    task: Any
    blank = copy(estimator)
    blank._adopt(rows, {})

    def begun(attributes: dict[str, Any] | None) -> Any:
        task = root.subcontext(task_name="iteration")
        task.call_on_fit_task_begin(**given, reconstruction_attributes=attributes)
        return task

    def report(intercepts: Floats, slopes: Floats) -> None:
        nonlocal task
        coefficients = {"coef_": slopes.copy(), "intercept_": problem.family.loss.intercept_sign * intercepts}
        task.call_on_fit_task_end(**given, reconstruction_attributes=vars(blank) | coefficients)
        task = begun(vars(blank) | coefficients)

    def iterated(objective: Objective, theta: Floats) -> None:
        if objective.source is problem.source:  # and not a sample, or one class against the rest
            report(*objective.to_raw(theta))

    root.call_on_fit_task_begin(**given)
    task = begun(None)
    token = observer.set(iterated)
    try:
        result = estimator._estimate(rows, problem)
    finally:
        observer.reset(token)
    if task.task_id == 0:  # the solver showed no iterates, so all its work is one
        report(result.intercepts, result.all_slopes())
    task.call_on_fit_task_end(estimator=estimator)
    root.call_on_fit_task_end(**given, reconstruction_attributes={})
    return result
