"""The `Problem` that the options of `lk.fit` ask for."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from logitkit.data.learning.levels import position_of
from logitkit.data.messages import option
from logitkit.data.prepare import Prepared
from logitkit.engine.sources import MemorySource, Source
from logitkit.errors import DataError
from logitkit.families import Conditional, Family, PartialOdds, conditional, family_of
from logitkit.families.mixed import with_random_effects
from logitkit.fitting.options import Options, refuse_unsupported
from logitkit.fitting.problem import Epochs, Problem
from logitkit.fitting.shrinkage import named_columns, shrinkage_of


def refuse_streaming(options: Options) -> None:
    """Before a long read, where the model plainly needs its rows in memory."""
    if options.matched:
        raise DataError(conditional.NOT_STREAMED)


def problem_of(prepared: Prepared, source: Source, options: Options) -> Problem:
    (family, source), encoding = _family(prepared, source, options), prepared.encoding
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
        intercept=prepared.intercept and family.by_rows,
        weights_are_counts=not options.reweighted,
        strength=0.0 if options.penalty == "cv" else float(options.penalty),
        shrinkage=shrinkage_of(encoding, options),
        search=_search(family, prepared.classes, options) if options.penalty == "cv" else None,
        relearn=partial(_relearnt, prepared, options) if prepared.terms.banded and prepared.block else None,
        separation="refuse" if options.firth is False else "finite",
        firth=options.firth is True,
        errors=True,
        profiled=options.covariance == "model"
        and not (options.reweighted or options.cluster or options.strata),
        epochs=None if options.solver == "auto" else _epochs(options),
    ).weighted(class_weight)


def sample_problem(prepared: Prepared, source: Source, scan: Any, options: Options, size: int) -> Problem:
    sample = prepared.sample(scan, source.class_weights(len(prepared.classes)), size)
    assert sample.block is not None
    return problem_of(sample, MemorySource(sample.block), options)


def _relearnt(prepared: Prepared, options: Options, factors: np.ndarray) -> Problem:
    prepared = prepared.relearnt(factors)
    assert prepared.block is not None
    return problem_of(prepared, MemorySource(prepared.block), options)


def _family(prepared: Prepared, source: Source, options: Options) -> tuple[Family, Source]:
    """The family that the target, the formula and the options call for, and its rows."""
    family = family_of(prepared.kind, len(prepared.classes), reference=not options.penalty)
    if options.matched and not prepared.random:
        family, source = Conditional.of(prepared, source)
    elif options.nonparallel and not prepared.random:
        if not family.ordered or family.n_classes < 3:
            raise DataError(
                "nonparallel is for an ordinal model of three or more levels, and this one is "
                f"{family.kind} with {family.n_classes}. Leave it out, or pass {option('kind', 'ordinal')} "
                "if the classes have an order."
            )
        free = np.zeros(prepared.encoding.n_columns, bool)
        for name in options.nonparallel:
            free[named_columns(prepared.encoding, name, "nonparallel")] = True
        family = PartialOdds(family.n_classes, nonparallel=tuple(free.tolist()))
    return with_random_effects(family, prepared, options.quadrature), source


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
