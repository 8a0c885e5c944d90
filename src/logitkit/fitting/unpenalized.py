"""Maximum likelihood, and what takes its place where it has no answer."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from logitkit.data.messages import count, option
from logitkit.data.prepare import Prepared
from logitkit.engine.arrays import Floats
from logitkit.engine.losses import Ordinal
from logitkit.engine.objective import Objective
from logitkit.engine.solve import solve
from logitkit.engine.solvers.result import Solution
from logitkit.engine.sources import Block, MemorySource, Source
from logitkit.errors import DataError
from logitkit.findings import Finding
from logitkit.fitting.collinearity import looks_singular, redundant_columns
from logitkit.fitting.firth import fit_firth
from logitkit.fitting.options import Options
from logitkit.fitting.reduced import start_without, without_columns
from logitkit.fitting.separation import find_separation, separating_columns
from logitkit.fitting.training import Training
from logitkit.model.predictor import Method, loss_of

_EVENTS_PER_SLOPE = 10
# Firth's profiles take some seconds at this much work. Few rows or events take more steps.
_FIRTH_MOST_WORK = 2e10
# Past this many rows times coefficients squared, a look at the columns costs far less than a fit.
_COSTLY_HESSIAN = 1e7


def fit_unpenalized(
    prepared: Prepared, source: Source, options: Options, ridge: Callable[[], Training]
) -> Training:
    """Fit by maximum likelihood, or under separation by Firth's method, or else by `ridge()`."""
    if options.firth is True and prepared.kind == "ordinal":
        raise DataError("Firth's method is for binary and multinomial models. Use penalty='cv' instead.")
    encoding, loss = prepared.encoding, loss_of(prepared.kind, len(prepared.classes), reference=True)
    objective = Objective(source, loss)
    observed = _observations(objective, options)
    if source.n_columns >= max(source.n_rows, observed.sum()) and options.firth is not True:
        message = f"{source.n_columns:,} columns can separate any classes in {source.n_rows:,} rows."
        return _by_ridge(Finding("separation", [], message), "so wide a model", options, ridge)

    # Where one column plainly separates the classes, a fit that diverges would be a waste.
    separation = None
    if options.firth is True or source.n_rows * objective.size**2 > _COSTLY_HESSIAN:
        separation = separating_columns(objective, encoding, prepared.target, prepared.classes)
    if separation and (obstacle := _obstacle_to_firth(objective, options, separation.complete)):
        return _by_ridge(separation, obstacle, options, ridge)

    solution = None if separation else solve(objective, exact=True)
    findings: list[Finding] = []
    if solution is None or looks_singular(solution):
        redundant, findings = redundant_columns(objective, encoding)
        if len(redundant):
            start = None if solution is None else start_without(solution, redundant)
            encoding, objective = encoding.without(redundant), without_columns(objective, redundant)
            solution = None if solution is None else solve(objective, start, exact=True)
    if solution is not None:
        separation = find_separation(solution, encoding, prepared.target, prepared.classes)
    if separation and (obstacle := _obstacle_to_firth(objective, options, separation.complete)):
        return _by_ridge(separation, obstacle, options, ridge)

    unit, firth = objective.total_weight / observed.sum(), bool(separation or options.firth is True)
    if solution is None or firth:
        solution = fit_firth(objective, unit, solution.theta if solution and not separation else None)
    if separation:
        findings.append(_with_remedy(separation, "These estimates are by Firth's penalised likelihood."))
    return Training(
        prepared=prepared,
        options=options,
        encoding=encoding,
        objective=objective,
        solution=solution,
        method=Method("firth" if firth else "likelihood", solution.method, _covariance(options)),
        refit=partial(_refit, objective, options, unit, firth),
        findings=findings + _few_events(prepared, observed, encoding.n_columns),
    )


def separation_after_descent(prepared: Prepared, solution: Solution, options: Options) -> list[Finding]:
    """Gradient steps stay too far from infinity to reveal separation, so an exact fit is asked if cheap."""
    objective = solution.objective
    if objective.source.n_rows * objective.size**2 < 10 * _COSTLY_HESSIAN:
        solution = solve(Objective(objective.source, objective.loss), exact=True)
    found = find_separation(solution, prepared.encoding, prepared.target, prepared.classes)
    if found and options.firth is False:
        raise _refusal(found)
    remedy = "These estimates grow with each epoch. Add a penalty, or use the default solver."
    return [_with_remedy(found, remedy)] if found else []


def unit_weight(objective: Objective, options: Options) -> float:
    """The mean weight of an observation, by which weights that are not counts are scaled."""
    return float(objective.total_weight / _observations(objective, options).sum())


def _observations(objective: Objective, options: Options) -> Floats:
    """How often each class was observed. Frequency weights and trials count; other weights do not."""
    if not options.reweighted:
        return objective.class_weights
    source, n_classes = objective.source, objective.loss.n_classes
    if not (isinstance(source, MemorySource) or options.weights or options.trials):
        return objective.class_weights * source.n_rows / objective.total_weight  # near enough to save a pass

    def tally(block: Block) -> tuple[Floats]:
        counted = block._replace(weights=block.copies)
        if block.trials is not None:
            counted = counted.reweighted(block.trials)
        return (counted.class_weights(n_classes),)

    return source.sum(tally, 2**16)[0]


def _covariance(options: Options) -> Literal["model", "hc0", "hc1", "hc3", "cluster"]:
    if options.cluster:
        return "cluster"
    return "hc0" if options.reweighted and options.covariance == "model" else options.covariance


def _refit(objective: Objective, options: Options, unit: float, firth: bool, rows: Source) -> Solution:
    """A resample may be separated where the data was not."""
    objective = objective.variant(rows)
    if not firth and ((plain := solve(objective)).converged or _obstacle_to_firth(objective, options)):
        return plain
    return fit_firth(objective, unit)


def _obstacle_to_firth(objective: Objective, options: Options, complete: bool = True) -> str:
    if options.firth is False:
        return "firth=False"
    if isinstance(objective.loss, Ordinal):
        return "an ordinal model"
    # There are three points a coefficient, and each costs a Hessian, its inverse and a link function.
    n_rows, size = objective.source.n_rows, objective.size
    rarest = n_rows * objective.class_weights.min() / objective.total_weight
    loose = complete or 4 * size > n_rows or objective.source.n_columns > 2 * rarest
    work = (n_rows + 4 * size) * size * (size**2 + 500) * (10 if loose else 1)
    return "so large a model" if work > _FIRTH_MOST_WORK and options.firth is not True else ""


def _by_ridge(
    separation: Finding, obstacle: str, options: Options, ridge: Callable[[], Training]
) -> Training:
    if options.firth is False:
        raise _refusal(separation)
    try:
        training = ridge()
    except DataError as error:
        raise DataError(f"{separation.message} A cross-validated ridge cannot stand in: {error}") from None
    remedy = f"Firth's method is not for {obstacle}, so this is a cross-validated ridge, with no p-values."
    training.findings.insert(0, _with_remedy(separation, remedy))
    return training


def _refusal(separation: Finding) -> DataError:
    return DataError(
        f"{separation.message} Leave out the column or merge the level, or pass "
        f"{option('firth', 'auto')} or {option('penalty', 'cv')} for finite estimates."
    )


def _with_remedy(finding: Finding, remedy: str) -> Finding:
    return Finding(finding.code, finding.columns, f"{finding.message} {remedy}")


def _few_events(prepared: Prepared, observed: Floats, n_slopes: int) -> list[Finding]:
    events, which = float(observed.min()), f"of {prepared.target} = {prepared.classes[observed.argmin()]}"
    if prepared.kind == "ordinal":  # all thresholds share the slopes, so the best-balanced one counts
        below = np.cumsum(observed)
        events, which = float(np.minimum(below, below[-1] - below).max()), "beyond the middle threshold"
    if events >= _EVENTS_PER_SLOPE * n_slopes:
        return []
    message = (
        f"Only {count(events, 'observation')} {which} for {count(n_slopes, 'slope')}: "
        f"{events / n_slopes:.1f} each, where {_EVENTS_PER_SLOPE} is the usual minimum. Expect overfitting."
    )
    return [Finding("few_events", [prepared.target], message)]
