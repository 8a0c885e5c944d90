"""`lk.fit`, and the `Fit` that it returns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Never

from logitkit.api.model import Model
from logitkit.api.questions import Questions
from logitkit.engine.blocks import Block
from logitkit.errors import ConvergenceWarning, DataError
from logitkit.findings import REMARKS, warn
from logitkit.fitting.options import ROLES, checked_options
from logitkit.model.predictor import Roles
from logitkit.progress import watched

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation
    from logitkit.fitting.training import Training


@dataclass(eq=False, repr=False, kw_only=True)
class Fit(Questions, Model):
    """A model that can still reach its training rows, for tests, margins, profiles and the bootstrap.

    >>> lk.fit("low ~ age + race", "examples/data/birthwt.csv").tests().df.tolist()
    [1, 2]
    """

    training: Training

    def evaluate(self, data: Any = None, memory_limit: int | str | None = None, **reading: Any) -> Evaluation:
        """As a model's. Without `data`: on the rows that `test_size` held out, or else on the training rows.

        >>> lk.fit("low ~ age + smoke", "examples/data/birthwt.csv", test_size=0.25).evaluate().sample
        'held out'
        """
        if data is None and not reading:
            return self._own_evaluation
        return super().evaluate(data, memory_limit or self.training.options.memory_limit, **reading)

    def refit(self, terms: Sequence[str], intercept: bool | None = None) -> Fit:
        """The same model with only some of its terms, on the same rows. It warns of nothing.

        `terms` are labels such as "age" or "smoke:ht". Knots, bands and the penalty stay as they were learnt.
        `intercept` adds or removes one; by default it is as in this model. The columns stay as they were
        coded, so a reference level gains none.

        >>> full = lk.fit("low ~ age + lwt + smoke", "examples/data/birthwt.csv")
        >>> full.refit(["smoke"]).odds_ratios().estimate.round(2).tolist()
        [0.34, 2.02]
        """
        from logitkit.fitting.flow import retrain

        terms = [terms] if isinstance(terms, str) else terms
        return _from_training(retrain(self.training.unedited(), terms, intercept))

    @cached_property
    def _own_evaluation(self) -> Evaluation:
        if self.training.held_out is None:
            return self._in_sample()
        return replace(self._evaluate(self.training.held_out), sample="held out")

    def _in_sample(self) -> Evaluation:
        from logitkit.evaluation.scoring import evaluate_model

        training = self.training.unedited()
        rows = training.family.fitted_rows(training.observed, training.solution, self.intercepts, self.slopes)
        return evaluate_model(self, rows, "in-sample")


@watched()
def fit(
    formula: str,
    data: Any,
    *,
    features: Sequence[str] | None = None,
    kind: Literal["auto", "binary", "multinomial", "ordinal"] = "auto",
    event: Any = None,
    order: Sequence[Any] | None = None,
    categorical: Sequence[str] = (),
    reference: Mapping[str, Any] | None = None,
    missing: Literal["drop", "impute", "error"] = "drop",
    weights: str | None = None,
    sampling_weights: str | None = None,
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
    trials: str | None = None,
    offset: str | None = None,
    cluster: str | None = None,
    matched: str | None = None,
    strata: str | None = None,
    subset: str | None = None,
    nonparallel: Sequence[str] = (),
    covariance: Literal["model", "hc0", "hc1", "hc3"] = "model",
    penalty: float | Literal["cv"] | None = None,
    l1_ratio: float = 0.0,
    standardize: bool = True,
    signs: Mapping[str, Literal["+", "-"]] | None = None,
    unpenalized: Sequence[str] = (),
    folds: int = 5,
    rule: Literal["best", "1se"] = "best",
    scoring: Any = None,
    firth: bool | Literal["auto"] = "auto",
    test_size: float | None = None,
    threshold: float | None = None,
    costs: tuple[float, float] | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    na: Sequence[str] = (),
    header: bool | Literal["auto"] = "auto",
    solver: Literal["auto", "gd", "sgd"] = "auto",
    learning_rate: float | None = None,
    batch_size: int | None = None,
    max_iter: int | None = None,
    quadrature: int | None = None,
    memory_limit: int | str | None = None,
    seed: int = 0,
    **misspelt: Never,
) -> Fit:
    """Fit a logistic regression of any kind, by default by plain maximum likelihood.

    `formula` is such as `"low ~ age + race + smoke * ht + spline(lwt)"`, or just the target's name. `data`
    is a pandas, Polars, Arrow or Dask frame, a mapping of columns, or the path, glob or folder of
    files. Bad input raises `DataError`. What you must know about the fit is in its `findings`.

    What to model
        features: with a target's name, the columns to use; by default every usable one.
        kind: by default as the target implies. More than two numbers could be either kind, so say which.
        event: the class whose probability is modelled; by default 1, true, yes or the case.
        order: an ordinal target's levels, low to high. Text is never ordered by the alphabet.
        categorical: columns to take as levels, exactly as typed.
        reference: `{column: level}`, the target too; by default the first level.
        missing: "drop" the row, "impute" (the median and a flag, or a level), or "error".

    Weights and design, most of them the name of a column
        weights: frequencies: k equals k copies of the row. Fractions make them sampling weights, and a
            proportion as the target makes them its trials.
        sampling_weights: survey weights, with sandwich errors and Wald tests.
        class_weight: "balanced" or `{class: weight}`, with sandwich errors. It shifts the probabilities.
        trials: the target counts successes out of these.
        offset: added to the log odds, at scoring too.
        cluster: rows that belong together: robust errors, and folds and test rows that keep them whole.
        covariance: the model's own, or a sandwich.

    Grouped data; random effects such as `(1 | g)` go in the formula
        matched: the sets of a conditional logit.
        strata: a survey's strata, in which `cluster` names the units.
        subset: fit the rows where this is true or 1, and keep the whole design for the errors.
        nonparallel: the terms of an ordinal model that get a slope for each threshold.
        quadrature: points for each random effect; 1 is Laplace. By default enough for one intercept, else 1.

    Penalties
        penalty: lambda in `mean loss + lambda * (l1_ratio * L1 + (1 - l1_ratio) / 2 * L2**2)`, or "cv".
        l1_ratio: 0 is ridge, 1 is lasso.
        standardize: penalise numeric columns per standard deviation.
        signs: `{column: "+" or "-"}`, with or without a penalty.
        unpenalized: columns that the penalty leaves alone.
        folds, rule, scoring: for "cv": their number, "best" or "1se", and a scikit-learn scorer or its name.
        firth: Firth's method, always or where separation needs it. False makes separation an error.

    Judging and deciding
        test_size: the share of each class to hold out for `evaluate()`. Nothing is learnt from those rows.
        threshold: `predict` says the event above this probability; by default 0.5.
        costs: of a false positive and a false negative. They choose the threshold, and change no probability.

    Reading and computing
        sheet, encoding, decimal: of files.
        header: whether a file's first line names the columns.
        na: more markers of a missing value, which the model keeps.
        solver: "gd" and "sgd" are gradient steps, which give no standard errors.
        learning_rate, batch_size, max_iter: for those; by default tuned, 1 row, and 1,000 epochs.
        memory_limit: bytes, or such as "2GB", above which files are streamed.
        seed: for the test split, folds, "sgd" and the bootstrap.

    >>> fit = lk.fit("low ~ age + smoke", "examples/data/birthwt.csv")
    >>> fit.odds_ratios().estimate.round(2).tolist()
    [1.06, 0.95, 2.0]
    """
    options = {name: value for name, value in locals().items() if name not in ("formula", "data", "misspelt")}
    from logitkit.fitting.flow import train

    if not isinstance(formula, str):
        raise DataError(
            f"The first argument is a formula or the target's name, not a {type(formula).__name__}. "
            "Call lk.fit('y ~ a + b', data), or give arrays to lk.LogisticRegression."
        )
    result = _from_training(train(formula, data, checked_options(options | misspelt)))
    for finding in result.findings:
        if finding.code == "not_converged":
            warn(finding.message, ConvergenceWarning)
        elif finding.code not in REMARKS:
            warn(finding.message)
    return result


def _from_training(training: Training) -> Fit:
    from logitkit.inference.statistics import infer

    prepared, options = training.prepared, training.options
    roles = {role: getattr(options, role) for role in ROLES} | prepared.plan.stored_roles()
    result = Fit(
        kind=training.family.kind,
        classes=prepared.classes,
        encoding=training.encoding,
        intercepts=training.intercepts,
        slopes=training.slopes,
        method=training.method,
        roles=Roles(prepared.target, **roles),
        na=[str(marker) for marker in options.na],
        findings=[*prepared.findings, *training.findings],
        training=training,
    )
    infer(result, training)
    if options.threshold is not None or options.costs is not None:
        result = result.with_threshold(options.threshold, costs=options.costs)
    result.known_losses.append(_log_loss(result))
    result._keep_baseline()
    if training.held_out is not None:
        result.known_losses.append(result.known_losses[0] + result.evaluate().tally.log_loss)
    return result


def _log_loss(fit: Fit) -> float:
    """Of the training rows' predictions. It is the fit's own loss, if that is a plain sum over those rows."""
    training, solution = fit.training, fit.training.solution
    at_minimum = training.minimum is None or training.minimum is solution
    if at_minimum and fit.method.class_weights is None and solution.objective.by_rows:
        return -solution.loglik

    def total(block: Block) -> tuple[float]:
        return (loss.evaluate(block.scores(slopes), intercepts, block.target, block.weights).value,)

    loss, intercepts, slopes = fit.loss, fit.intercepts, fit.slopes
    return training.family.fitted_rows(training.observed, solution, intercepts, slopes).sum(total)[0]
