"""One call of `lk.fit`: read the data, estimate, and keep what later questions need."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from logitkit.data.learning.request import Request
from logitkit.data.prepare import Prepared, prepare
from logitkit.data.reading import find_paths, is_files, read_table
from logitkit.engine.sources import MemorySource, Source
from logitkit.errors import DataError, suggestion
from logitkit.fitting.estimate import estimate
from logitkit.fitting.options import ROLES, Options
from logitkit.fitting.problem import Problem
from logitkit.fitting.result import Estimate
from logitkit.fitting.separation import Separated
from logitkit.fitting.specification import problem_of, refuse_streaming, sample_problem
from logitkit.fitting.training import OneBatch, Training
from logitkit.streams import is_large


def train(formula: str, data: Any, options: Options) -> Training:
    """Read the data once, whole or as a stream, and estimate."""
    if not is_large(data, options.memory_limit):
        training = _train(formula, read_table(data, options), options, streamed=False)
        training.frame = data.copy(deep=False) if hasattr(data, "iloc") else None
    else:
        from logitkit.streams.reading import unchanged

        refuse_streaming(options)
        with unchanged(data):
            training = _train(formula, data, options, streamed=True)
    training.paths = [path.absolute() for path in find_paths(data)] if is_files(data) else []
    return training


def retrain(training: Training, terms: Sequence[str], intercept: bool | None) -> Training:
    """The same fit with only the terms that have these labels. Columns that had been redundant come back."""
    labels = [term.label for term in training.given.encoding.terms]
    if unknown := [term for term in terms if term not in labels]:
        raise DataError(f"{unknown[0]!r} is not a term of the model.{suggestion(unknown[0], labels)}")
    problem = _with_terms(training.given.afresh(), terms, intercept)
    problem = replace(problem, strength=training.problem.strength, search=None)
    try:
        result = estimate(problem)
    except Separated as separated:
        raise DataError(f"{separated.separation.message} {training.family.separation_advice}") from None
    return replace(training, **_fields(result), given=problem)


def _with_terms(given: Problem, terms: Sequence[str], intercept: bool | None) -> Problem:
    encoding, relearn = given.encoding, given.relearn
    kept = np.isin([term.label for term in encoding.terms], terms)[encoding.term_of]
    problem = given.with_columns(np.flatnonzero(kept))
    if relearn is not None:  # or the bootstrap would miss the optimism of the bands
        problem = replace(problem, relearn=lambda factors: _with_terms(relearn(factors), terms, intercept))
    if intercept is not None and given.family.by_rows and not given.family.ordered:
        problem = replace(problem, intercept=intercept, center=None)
    return problem


def _fields(result: Estimate) -> dict[str, Any]:
    return {each.name: getattr(result, each.name) for each in fields(Estimate)}


def _train(formula: str, data: Any, given: Options, streamed: bool) -> Training:
    prepared, source, tables, held_out = _prepare(formula, data, given, streamed)
    options = replace(given, **{role: getattr(prepared.plan.options, role) for role in ROLES})
    if options.matched and not options.cluster and (options.reweighted or options.covariance != "model"):
        # The rows of a set are not independent, so its sandwich is that of clusters.
        return _train(formula, data, replace(given, cluster=options.matched, covariance="model"), streamed)
    problem = problem_of(prepared, source, options)
    if streamed and prepared.terms.banded:
        problem = replace(problem, sample=partial(sample_problem, prepared, source, tables.reduce, options))
    try:
        result = estimate(problem)
    except Separated as separated:
        if why := problem.family.unsupported.get("penalty"):
            advice = f"No penalty can stand in: {why}. {problem.family.separation_advice}"
            raise DataError(f"{separated.separation.message} {advice}") from None
        # A ridge has no reference levels, so its rows are prepared afresh.
        separation, obstacle = separated.separation, separated.obstacle
        try:
            training = _train(formula, data, replace(given, penalty="cv", l1_ratio=0.0), streamed)
        except DataError as error:
            raise DataError(
                f"{separation.message} A cross-validated ridge cannot stand in: {error}"
            ) from None
        remedy = (
            f"Firth's method is not for {obstacle}, so this is a cross-validated ridge, with no p-values."
        )
        training.findings.insert(0, separation.with_remedy(remedy))
        return training
    return Training(
        **_fields(result), given=problem, prepared=prepared, options=options, tables=tables, held_out=held_out
    )


def _prepare(formula: str, data: Any, options: Options, streamed: bool) -> tuple[Prepared, Source, Any, Any]:
    """The training rows as they are decided, as a source and as batches, and any held-out rows."""
    penalized, keep, held_out = bool(options.penalty), None, None
    if options.test_size:
        from logitkit.fitting.holdout import training_rows

        keep = partial(training_rows, options)
    if streamed:
        from logitkit.streams.prepare import prepare_stream

        return prepare_stream(formula, data, options, options, penalized, keep)
    if keep and len(data):
        kept = keep(Request.of(formula, data, options), data)
        if kept.all() or not kept.any():
            side = "test" if kept.all() else "fit"
            raise DataError(
                f"test_size={options.test_size:g} leaves no rows to {side} on. Choose another share."
            )
        data, held_out = data.take(kept), data.take(~kept)
    prepared = prepare(formula, data, options, penalized)
    assert prepared.block is not None
    return prepared, MemorySource(prepared.block), OneBatch(prepared.table), held_out
