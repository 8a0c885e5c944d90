"""Maximum likelihood, and what takes its place where it has no answer."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from logitkit.data.messages import count, option
from logitkit.data.prepare import Prepared
from logitkit.engine.arrays import Floats
from logitkit.engine.losses import Binary, Loss, Multinomial, Ordinal
from logitkit.engine.objective import Objective
from logitkit.engine.solve import solve
from logitkit.engine.solvers.result import Solution
from logitkit.engine.sources import Block, MemorySource, Source
from logitkit.errors import DataError
from logitkit.findings import Finding
from logitkit.fitting.collinearity import looks_singular, redundant_columns
from logitkit.fitting.options import Options
from logitkit.fitting.separation import find_separation
from logitkit.fitting.separation_by_column import separating_columns
from logitkit.fitting.training import Training
from logitkit.model.predictor import Method

_EVENTS_PER_SLOPE = 10
# Firth's method holds the rows in memory, and its profiles cost rows times coefficients cubed.
_FIRTH_MOST_ENTRIES = 2e7
_FIRTH_MOST_WORK = 5e10
# In rows times coefficients squared. Above it, a fit that diverges wastes more than a look at the columns costs.
_COSTLY_HESSIAN = 1e8


def fit_unpenalized(
    prepared: Prepared, source: Source, options: Options, ridge: Callable[[], Training]
) -> Training:
    """Fit by maximum likelihood, or under separation by Firth's method or else by `ridge()`."""
    encoding, loss = prepared.encoding, _loss(prepared)
    if options.firth is True and prepared.kind == "ordinal":
        raise DataError(
            "Firth's method is for binary and multinomial models. For an ordinal one, use penalty='cv'."
        )
    objective = Objective(source, loss)
    observed = observations(objective, options)
    if source.n_columns >= max(source.n_rows, observed.sum()) and options.firth is not True:
        message = (
            f"{count(source.n_columns, 'column')} can separate any classes in {count(source.n_rows, 'row')}."
        )
        return _by_ridge(Finding("separation", [], message), "so wide a model", options, ridge)

    separation = None
    if isinstance(source, MemorySource) and source.n_rows * objective.size**2 > _COSTLY_HESSIAN:
        separation = separating_columns(objective, encoding, prepared.target, prepared.classes)
    if separation and (obstacle := _obstacle_to_firth(objective, options)):
        return _by_ridge(separation, obstacle, options, ridge)

    solution = None if separation else solve(objective, exact=True)
    findings: list[Finding] = []
    if solution is None or looks_singular(solution):
        redundant, findings = redundant_columns(objective, encoding)
        if len(redundant):
            encoding = encoding.without(redundant)
            objective = Objective(
                with_columns(source, np.delete(np.arange(source.n_columns), redundant)), loss
            )
            solution = solution and solve(objective, exact=True)
    if solution is not None:
        separation = find_separation(solution, encoding, prepared.target, prepared.classes)
    if separation and (obstacle := _obstacle_to_firth(objective, options)):
        return _by_ridge(separation, obstacle, options, ridge)

    firth = bool(separation) or options.firth is True
    unit = objective.total_weight / observed.sum()
    if firth or solution is None:
        solution = _by_firth(objective, unit, None if separation or solution is None else solution.theta)

    def refit(rows: Source) -> Solution:
        other = objective.variant(rows)
        if firth or (not (plain := solve(other)).converged and not _obstacle_to_firth(other, options)):
            return _by_firth(other, unit)
        return plain

    if separation:
        findings.append(
            _with_remedy(separation, "The estimates are by Firth's penalised likelihood instead.")
        )
    robust = "hc0" if options.reweighted and options.covariance == "model" else options.covariance
    return Training(
        prepared=prepared,
        options=options,
        encoding=encoding,
        objective=objective,
        solution=solution,
        method=Method(
            "firth" if firth else "likelihood", solution.method, "cluster" if options.cluster else robust
        ),
        refit=refit,
        findings=findings + _few_events(prepared, observed, encoding.n_columns),
    )


def with_columns(source: Source, columns: np.ndarray) -> Source:
    return source.transformed(
        lambda block: block._replace(design=block.design.columns(columns)), len(columns)
    )


def observations(objective: Objective, options: Options) -> Floats:
    """How many times each class was observed. Frequency weights and trials count; other weights do not."""
    if not options.reweighted:
        return objective.class_weights
    n_classes = objective.loss.n_classes

    def tally(block: Block) -> tuple[Floats]:
        block = block._replace(weights=block.copies)
        return ((block if block.trials is None else block.reweighted(block.trials)).class_weights(n_classes),)

    return objective.source.sum(tally, 2**16)[0]


def unit_weight(objective: Objective, options: Options) -> float:
    """The mean weight of an observation, by which weights that are not counts are scaled."""
    return float(objective.total_weight / observations(objective, options).sum())


def _loss(prepared: Prepared) -> Loss:
    n_classes = len(prepared.classes)
    if prepared.kind == "multinomial":
        return Multinomial(n_classes, reference=True)
    return Ordinal(n_classes) if prepared.kind == "ordinal" else Binary()


def _obstacle_to_firth(objective: Objective, options: Options) -> str:
    if options.firth is False:
        return "firth=False"
    if isinstance(objective.loss, Ordinal):
        return "an ordinal model"
    entries = objective.source.n_rows * objective.size
    too_large = entries > _FIRTH_MOST_ENTRIES or entries * objective.size**2 > _FIRTH_MOST_WORK
    return "so large a model" if too_large and options.firth is not True else ""


def _by_firth(objective: Objective, unit: float, start: Floats | None = None) -> Solution:
    """The solution describes the plain likelihood at Firth's estimate, which is what errors and AIC need."""
    from logitkit.fitting.firth import FirthObjective, solve_firth

    solution = solve_firth(
        FirthObjective(objective, unit), objective.null_point() if start is None else start
    )
    plain = objective.second_order(solution.theta)
    return replace(solution, objective=objective, value=plain.value, hessian=plain.hessian)


def _by_ridge(
    separation: Finding, obstacle: str, options: Options, ridge: Callable[[], Training]
) -> Training:
    if options.firth is False:
        raise DataError(
            f"{separation.message} Leave out the column or merge the level, or pass {option('firth', 'auto')} "
            f"or {option('penalty', 'cv')} for finite estimates."
        )
    try:
        training = ridge()
    except DataError as error:
        raise DataError(f"{separation.message} A cross-validated ridge cannot stand in: {error}") from None
    remedy = f"Firth's method does not apply to {obstacle}, so this is a cross-validated ridge fit, with no p-values."
    training.findings.insert(0, _with_remedy(separation, remedy))
    return training


def _with_remedy(finding: Finding, remedy: str) -> Finding:
    return Finding(finding.code, finding.columns, f"{finding.message} {remedy}")


def _few_events(prepared: Prepared, observed: Floats, n_slopes: int) -> list[Finding]:
    if prepared.kind == "ordinal":  # all thresholds share the slopes, so the best-balanced one counts
        below = np.cumsum(observed)
        events, what = (
            np.minimum(below, below[-1] - below).max(),
            "on the smaller side of the middle threshold",
        )
    else:
        events, what = observed.min(), f"of {prepared.target} = {prepared.classes[observed.argmin()]}"
    if events >= _EVENTS_PER_SLOPE * n_slopes:
        return []
    message = (
        f"Only {count(float(events), 'observation')} {what} for {count(n_slopes, 'slope')}: {events / n_slopes:.1f} each, "
        f"where {_EVENTS_PER_SLOPE} is the usual minimum. Expect overfitting, and prefer profile intervals."
    )
    return [Finding("few_events", [prepared.target], message)]
