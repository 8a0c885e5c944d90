"""`lk.fit`, and the `Fit` that it returns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import structs

from logitkit.api.model import Model
from logitkit.errors import ConvergenceWarning, DataError
from logitkit.findings import Finding, warn
from logitkit.fitting.options import checked_options
from logitkit.model.predictor import Roles

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation
    from logitkit.fitting.training import Training

# The findings that changed neither the model nor its rows, and so are no warnings.
_REMARKS = ("few_events",)


@dataclass(eq=False, repr=False, kw_only=True)
class Fit(Model):
    """A model that can still reach its training rows, for tests, margins, profiles and the bootstrap."""

    training: Training

    def evaluate(self, data: Any = None, memory_limit: int | str | None = None, **reading: Any) -> Evaluation:
        """As a model's. Without data: on the rows that `test_size` held out, or else on the training rows."""
        if data is None and not reading:
            return self._own_evaluation
        return super().evaluate(data, memory_limit or self.training.options.memory_limit, **reading)

    @cached_property
    def _own_evaluation(self) -> Evaluation:
        if self.training.held_out is None:
            return self._in_sample()
        return replace(self._evaluate(self.training.held_out), sample="held out")

    def _in_sample(self) -> Evaluation:
        from logitkit.evaluation.scoring import evaluate_model

        return evaluate_model(self, self.training.unedited().observed, "in-sample")


def fit(formula: str, data: Any, **options: Any) -> Fit:
    """Fit a binary, multinomial or ordinal logistic regression, by default by plain maximum likelihood.

    `formula` is such as `"low ~ age + race + smoke * ht + spline(lwt)"`, or just the target's name. `data`
    is a pandas, Polars, Arrow or Dask frame, a mapping of columns, or the path or glob of CSV, Parquet or
    xlsx files. Bad input raises `DataError`. What you must know about the fit is in its `findings`.

    What to model
        features: with a target's name, the columns to use; by default every usable one.
        kind: "binary", "multinomial" or "ordinal"; by default as the target implies.
        event: the class whose probability is modelled; by default 1, true, yes, or else the later one.
        order: an ordinal target's levels, low to high.
        categorical: columns to take as levels, exactly as typed.
        reference: `{column: level}`, the target too; by default the first level.
        missing: "drop" (the default), "impute" or "error".

    Weights and design, most of them the name of a column
        weights: frequencies. sampling_weights: survey weights, with sandwich errors.
        class_weight: "balanced" or `{class: weight}`, with sandwich errors.
        trials: the target counts successes out of these. offset: added to the log odds.
        cluster: rows that belong together. covariance: "model" (the default), "hc0", "hc1" or "hc3".

    Penalties
        penalty: lambda in `mean loss + lambda * (l1_ratio * L1 + (1 - l1_ratio) / 2 * L2**2)`, or "cv".
        l1_ratio: 0 (the default) is ridge, 1 is lasso. standardize: True by default, for numeric columns.
        signs: `{column: "+" or "-"}`. unpenalized: columns that the penalty leaves alone.
        folds (5), rule ("best" or "1se"), scoring (a scikit-learn scorer): for "cv".
        firth: "auto" (the default) under separation, True always; False makes separation an error.

    Judging and deciding
        test_size: the share of each class to hold out for `evaluate()`.
        threshold, or costs of a false positive and a false negative: where `predict` says the event.

    Reading and computing
        sheet, encoding, decimal: of files. na: more markers of a missing value, which the model keeps.
        solver: "auto" (the default), or "gd" or "sgd" with learning_rate, batch_size and max_iter.
        memory_limit: bytes, or such as "2GB", above which files are streamed.
        seed: for the test split, folds, "sgd" and the bootstrap; 0 by default.
    """
    from logitkit.fitting.flow import train

    if not isinstance(formula, str):
        raise DataError(
            f"The first argument is a formula or the target's name, not a {type(formula).__name__}. "
            "Call lk.fit('y ~ a + b', data), or give arrays to lk.LogisticRegression."
        )
    result = _from_training(train(formula, data, checked_options(options)))
    for finding in result.findings:
        if finding.code == "not_converged":
            warn(finding.message, ConvergenceWarning)
        elif finding.code not in _REMARKS:
            warn(finding.message)
    return result


def _from_training(training: Training) -> Fit:
    from logitkit.inference.statistics import infer

    prepared, options, solution = training.prepared, training.options, training.solution
    factors, columns = training.class_factors, prepared.plan.options
    result = Fit(
        kind=prepared.kind,
        classes=prepared.classes,
        encoding=training.encoding,
        intercepts=solution.intercepts,
        slopes=solution.slopes,
        method=structs.replace(
            training.method, class_weights=None if factors is None else tuple(factors.tolist())
        ),
        roles=Roles(
            prepared.target, columns.weights, columns.sampling_weights, columns.trials, columns.cluster
        ),
        na=[str(marker) for marker in options.na],
        findings=[*prepared.findings, *training.findings, *_convergence(training)],
        training=training,
        **infer(training),
    )
    if options.threshold is not None or options.costs is not None:
        result = result.with_threshold(options.threshold, costs=options.costs)
    if prepared.kind == "binary" and not options.reweighted:
        events = float(training.objective.class_weights[1])
        result.statistics["n_events"] = round(events) if abs(events - round(events)) < 1e-6 else events

    own = -solution.loglik if factors is None else result._in_sample().tally.log_loss
    result.known_losses.append(own)
    if training.held_out is not None:
        result.known_losses.append(own + result.evaluate().tally.log_loss)
    return result


def _convergence(training: Training) -> list[Finding]:
    solution = training.solution
    if solution.converged:
        return []
    advice = (
        "Add a penalty, or look for extreme values"
        if training.history is None
        else "Raise max_iter, or use the default solver"
    )
    message = (
        f"The fit did not converge: {solution.status} after {solution.iterations:,} iterations. {advice}."
    )
    return [Finding("not_converged", [], message)]
