"""One fit, from the user's data and options to its coefficients."""

from dataclasses import replace
from functools import partial
from typing import Any

from logitkit.data.learning.request import Request
from logitkit.data.prepare import Prepared, prepare
from logitkit.data.reading import find_paths, is_files, read_table
from logitkit.engine.sources import MemorySource, Source
from logitkit.errors import DataError
from logitkit.fitting.class_weights import class_factors, with_class_factors
from logitkit.fitting.options import Options
from logitkit.fitting.training import Training
from logitkit.fitting.unpenalized import fit_unpenalized, separation_after_descent
from logitkit.model.predictor import Method, loss_of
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


def _train(formula: str, data: Any, options: Options, streamed: bool) -> Training:
    prepared, source, tables, held_out = _prepare(formula, data, options, streamed)
    factors = None
    if options.class_weight is not None:
        factors = class_factors(options.class_weight, prepared, source.class_weights(len(prepared.classes)))
        source = with_class_factors(source, factors)

    if options.solver != "auto":
        training = _descend(prepared, source, options)
    elif options.penalty or options.signs:
        from logitkit.fitting.penalized import fit_penalized

        training = fit_penalized(prepared, source, options)
    else:
        # A ridge has no reference levels, so its rows are prepared afresh.
        ridge = replace(options, penalty="cv", l1_ratio=0.0)
        training = fit_unpenalized(prepared, source, options, partial(_train, formula, data, ridge, streamed))
    training.class_factors, training.tables, training.held_out = factors, tables, held_out
    return training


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
    return prepared, MemorySource(prepared.block), None, held_out


def _descend(prepared: Prepared, source: Source, options: Options) -> Training:
    from logitkit.engine.solvers.gradient import Descent, Settings
    from logitkit.fitting.penalized import shrinkage_of

    strength, shrinkage = float(options.penalty), shrinkage_of(prepared.encoding, options)
    loss = loss_of(prepared.kind, len(prepared.classes), reference=not strength)
    settings = Settings(
        batch_size=(options.batch_size or 1) if options.solver == "sgd" else None,
        learning_rate=options.learning_rate,
        epochs=options.max_iter,
        seed=options.seed,
    )
    descent = Descent(settings)
    solution = descent.run(source, loss, shrinkage.penalty(source, strength))
    penalized = strength or options.signs
    return Training(
        prepared=prepared,
        options=options,
        encoding=prepared.encoding,
        objective=solution.objective,
        solution=solution,
        method=Method(
            "penalized" if penalized else "likelihood",
            solution.method,
            penalty=strength,
            l1_ratio=options.l1_ratio,
            standardize=bool(strength and options.standardize),
        ),
        refit=lambda rows: Descent(settings).run(rows, loss, shrinkage.penalty(rows, strength)),
        findings=[] if penalized else separation_after_descent(prepared, solution, options),
        history=descent.history,
    )
