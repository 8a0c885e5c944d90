"""A fit with a penalty or sign constraints, from the options of `lk.fit`."""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.factors import Missing, Spline
from logitkit.data.messages import quoted
from logitkit.data.prepare import Prepared
from logitkit.engine.arrays import Indices
from logitkit.engine.objective import Objective
from logitkit.engine.solve import solve
from logitkit.engine.solvers.result import Solution, Stop
from logitkit.engine.sources import MemorySource, Source
from logitkit.errors import DataError, suggestion
from logitkit.findings import Finding
from logitkit.fitting.cross_validation import LOG_LOSS, Curve, each_fold, with_log_loss
from logitkit.fitting.cross_validation.folds import require_classes, rows_to_split, stratified_folds
from logitkit.fitting.options import Options
from logitkit.fitting.path import Shrinkage, follow, has_units
from logitkit.fitting.training import Training
from logitkit.model.predictor import Method, loss_of

_SIGNS = {"+": 1, "-": -1}


def fit_penalized(prepared: Prepared, source: Source, options: Options) -> Training:
    """Fit at the given strength, or at the one that cross-validation chooses."""
    shrinkage, curve, findings = shrinkage_of(prepared.encoding, options), None, []
    loss = loss_of(prepared.kind, len(prepared.classes), reference=not options.penalty)
    if options.penalty == "cv":
        rows = rows_to_split(source, loss.n_classes)
        curve = _cross_validate(Objective(rows, loss), shrinkage, prepared, options)
        if rows.n_rows < source.n_rows:
            curve = replace(curve, penalties=curve.penalties * rows.n_rows / source.n_rows)
            message = (
                f"The penalty was cross-validated on a sample of {rows.n_rows:,} rows and then scaled to all "
                f"{source.n_rows:,}, on which the model is fitted."
            )
            findings.append(Finding("penalty_from_sample", [], message))
    strength = float(options.penalty if curve is None else curve.penalties[curve.chosen])

    def fit(rows: Source) -> Solution:
        return solve(Objective(rows, loss, shrinkage.penalty(rows, strength)))

    solution = fit(source)
    return Training(
        prepared=prepared,
        options=options,
        encoding=prepared.encoding,
        objective=solution.objective,
        solution=solution,
        method=Method(
            "penalized",
            solution.method,
            penalty=strength,
            l1_ratio=options.l1_ratio,
            standardize=bool(strength and options.standardize),
            cross_validated=curve is not None,
        ),
        refit=fit,
        findings=findings,
        cross_validation=curve,
    )


def shrinkage_of(encoding: Encoding, options: Options) -> Shrinkage:
    """Which columns are standardised, penalised and constrained."""
    penalized, signs = np.ones(encoding.n_columns, bool), np.zeros(encoding.n_columns, int)
    for name in options.unpenalized:
        penalized[_columns(encoding, name, "unpenalized")] = False
    for name, sign in (options.signs or {}).items():
        if not isinstance(sign, str) or sign not in _SIGNS:
            raise DataError(f"The sign of {quoted(name)} must be '+' or '-', not {sign!r}.")
        for column in _columns(encoding, name, "signs"):
            factors = encoding.terms[encoding.term_of[column]].factors
            if any(isinstance(factor, Spline) for factor in factors):
                raise DataError(
                    f"Signs cannot make the spline of {quoted(name)} monotonic. Use the column as it is."
                )
            if not isinstance(factors[0], Missing) or name == encoding.names[column]:
                signs[column] = _SIGNS[sign]
    standardized = has_units(encoding) & options.standardize
    return Shrinkage(options.l1_ratio, standardized, penalized, signs if signs.any() else None)


def _columns(encoding: Encoding, name: Any, option: str) -> Indices:
    """The design columns of a variable's own terms, of one term, or the one column that has this name."""
    own = [term.variables == [name] or term.label == name for term in encoding.terms]
    if any(own):
        return np.flatnonzero(np.array(own)[encoding.term_of])
    if name in encoding.names:
        return np.array([encoding.names.index(name)])
    labels = [term.label for term in encoding.terms]
    hint = suggestion(name, labels) or f" Name one such as {quoted(labels[0])}." if labels else ""
    raise DataError(f"{option} names {quoted(name)}, which is not a term of the model.{hint}")


def _cross_validate(
    objective: Objective, shrinkage: Shrinkage, prepared: Prepared, options: Options
) -> Curve:
    source, loss, measure, scorer = objective.source, objective.loss, LOG_LOSS, None
    if options.scoring is not None:
        from logitkit.fitting.cross_validation.scorers import held_out_score, named_scorer

        measure, scorer = named_scorer(options.scoring)
    assert isinstance(source, MemorySource)
    repeated = bool(options.weights and not options.trials)
    folds = stratified_folds(source.block, options.folds, options.seed, repeated, loss.n_classes)
    require_classes(folds, objective.class_weights, prepared.classes)
    strengths = shrinkage.grid(objective, depth=min(1e-4, 1 / source.n_rows))

    def validate(number: int) -> list[float]:
        train, test = folds[number]
        stages = follow(objective.variant(train), shrinkage.penalty(train), strengths, Stop())
        scores, least = [], np.inf
        for stage, log_loss in with_log_loss(stages, test, loss, most=5):
            scores.append(-log_loss if scorer is None else held_out_score(scorer, stage, test, loss))
            least = min(least, log_loss)
            # Far into overfitting the fits are slowest, and none of them will be chosen.
            if log_loss > 1.5 * least + 0.1:
                break
        return scores

    scores = each_fold(validate, len(folds), objective)
    length = min(map(len, scores))
    weights = np.array([fold.test.class_weights(loss.n_classes).sum() for fold in folds])
    return Curve.of(
        strengths[:length], np.array([row[:length] for row in scores]), measure, options.rule, weights
    )
