"""From the user's data and options to a `Problem`, and from its estimate to a `Training`."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np

from logitkit.data.learning.levels import position_of
from logitkit.data.learning.request import Request
from logitkit.data.prepare import Prepared, prepare
from logitkit.data.reading import find_paths, is_files, read_table
from logitkit.engine.sources import MemorySource, Source
from logitkit.errors import DataError, suggestion
from logitkit.families import Family, family_of
from logitkit.families.mixed import with_random_effects
from logitkit.fitting.estimate import estimate
from logitkit.fitting.options import ROLES, Options, refuse_unsupported
from logitkit.fitting.problem import Epochs, Problem
from logitkit.fitting.result import Estimate
from logitkit.fitting.separation import Separated
from logitkit.fitting.shrinkage import shrinkage_of
from logitkit.fitting.training import OneBatch, Training
from logitkit.streams import is_large


def train(formula: str, data: Any, options: Options) -> Training:
    """Read the data once, whole or as a stream, and estimate."""
    if not is_large(data, options.memory_limit):
        training = _train(formula, read_table(data, options), options, streamed=False)
        training.frame = data.copy(deep=False) if hasattr(data, "iloc") else None
    else:
        from logitkit.streams.reading import unchanged

        with unchanged(data):
            training = _train(formula, data, options, streamed=True)
    training.paths = [path.absolute() for path in find_paths(data)] if is_files(data) else []
    return training


def retrain(training: Training, terms: Sequence[str]) -> Training:
    """The same fit with only the terms that have these labels."""
    encoding = training.encoding
    labels = [term.label for term in encoding.terms]
    for term in (term for term in terms if term not in labels):
        raise DataError(f"{term!r} is not a term of the model.{suggestion(term, labels)}")
    kept = np.flatnonzero(np.isin(labels, terms)[encoding.term_of])
    try:
        result = estimate(replace(training.problem.with_columns(kept).afresh(), relearn=None))
    except Separated as separated:
        raise separated.separation.refusal() from None
    return replace(training, **_fields(result))


def _fields(result: Estimate) -> dict[str, Any]:
    return {each.name: getattr(result, each.name) for each in fields(Estimate)}


def _train(formula: str, data: Any, given: Options, streamed: bool) -> Training:
    prepared, source, tables, held_out = _prepare(formula, data, given, streamed)
    options = replace(given, **{role: getattr(prepared.plan.options, role) for role in ROLES})
    try:
        result = estimate(_problem(prepared, source, options))
    except Separated as separated:
        if prepared.random:
            raise DataError(
                f"{separated.separation.message} With random effects no penalty can stand in. Leave out the "
                "column or merge the level, or give its levels a random term, as in (1 | column)."
            ) from None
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
    return Training(**_fields(result), prepared=prepared, options=options, tables=tables, held_out=held_out)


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
        kept = keep(str(Request.of(formula, data, options).target), data)
        if kept.all() or not kept.any():
            side = "test" if kept.all() else "fit"
            raise DataError(
                f"test_size={options.test_size:g} leaves no rows to {side} on. Choose another share."
            )
        data, held_out = data.take(kept), data.take(~kept)
    prepared = prepare(formula, data, options, penalized)
    assert prepared.block is not None
    return prepared, MemorySource(prepared.block), OneBatch(prepared.table), held_out


def _problem(prepared: Prepared, source: Source, options: Options) -> Problem:
    family, encoding = _family(prepared, options), prepared.encoding
    refuse_unsupported(family, options)
    if family.ordered and not prepared.intercept:
        raise DataError(
            "An ordinal model has thresholds in place of an intercept, and needs them. Leave out the - 1 "
            "or 0 +."
        )
    class_weight: Any = options.class_weight
    if class_weight is not None and not isinstance(class_weight, str):
        given, class_weight = class_weight, np.ones(family.n_classes)
        for label, weight in given.items():
            class_weight[position_of(label, prepared.classes, "The weighted class", prepared.target)] = weight
    return Problem(
        observed=source,
        family=family,
        terms=lambda: encoding,
        target=prepared.target,
        classes=prepared.classes,
        intercept=prepared.intercept,
        weights_are_counts=not options.reweighted,
        strength=0.0 if options.penalty == "cv" else float(options.penalty),
        shrinkage=shrinkage_of(encoding, options),
        search=_search(family, prepared.classes, options) if options.penalty == "cv" else None,
        relearn=partial(_relearnt, prepared, options) if prepared.terms.banded and prepared.block else None,
        separation="refuse" if options.firth is False else "finite",
        firth=options.firth is True,
        errors=True,
        profiled=options.covariance == "model" and not (options.reweighted or options.cluster),
        epochs=None if options.solver == "auto" else _epochs(options),
    ).weighted(class_weight)


def _relearnt(prepared: Prepared, options: Options, factors: np.ndarray) -> Problem:
    prepared = prepared.relearnt(factors)
    assert prepared.block is not None
    return _problem(prepared, MemorySource(prepared.block), options)


def _family(prepared: Prepared, options: Options) -> Family:
    family = family_of(prepared.kind, len(prepared.classes), reference=not options.penalty)
    return with_random_effects(family, prepared, options.quadrature)


def _search(family: Family, classes: Sequence[Any], options: Options) -> Any:
    from logitkit.fitting.cross_validation import Search
    from logitkit.fitting.cross_validation.folds import require_classes, stratified_folds

    def split(rows: MemorySource) -> list[Any]:
        repeated = bool(options.weights and not options.trials)
        folds = stratified_folds(rows.block, options.folds, options.seed, repeated, family.n_classes)
        require_classes(folds, rows.class_weights(family.n_classes), classes)
        return folds

    search = Search(split=split, l1_ratios=[options.l1_ratio], rule=options.rule)
    if options.scoring is None:
        return search
    from logitkit.fitting.cross_validation.scorers import held_out_score, named_scorer

    measure, scorer = named_scorer(options.scoring)
    return replace(
        search, measure=measure, scorer=lambda fold: partial(held_out_score, scorer, family, fold.test)
    )


def _epochs(options: Options) -> Epochs:
    from logitkit.engine.solvers.gradient import Descent, Settings

    settings = Settings(
        batch_size=(options.batch_size or 1) if options.solver == "sgd" else None,
        learning_rate=options.learning_rate,
        epochs=options.max_iter,
        seed=options.seed,
    )
    return Epochs(Descent(settings))
