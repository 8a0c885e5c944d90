"""Each fold's path of penalties, and the penalty that their held-out scores choose."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.solvers.proximal import has_cheap_hessian
from logitkit.engine.solvers.result import Solution, Status
from logitkit.engine.sources import MemorySource
from logitkit.engine.threads import parallel_map
from logitkit.findings import Finding
from logitkit.fitting.class_weights import with_class_factors
from logitkit.fitting.cross_validation.curve import LOG_LOSS, Curve, with_log_loss
from logitkit.fitting.cross_validation.folds import Fold, rows_to_split, sample_size
from logitkit.fitting.path import Stage, follow
from logitkit.fitting.problem import Problem
from logitkit.progress import advance


@dataclass(frozen=True, kw_only=True)
class Search:
    """What to try, on which folds, and how to judge it."""

    split: Callable[[MemorySource], list[Fold]]
    l1_ratios: Sequence[float]
    # Inverse strengths against the summed loss, all of which are fitted and kept. By default a grid that
    # suits the data, which is left once it is far into overfitting.
    Cs: Floats | None = None
    measure: str = LOG_LOSS
    scorer: Callable[[Fold], Callable[[Stage], float]] | None = None  # more is better
    rule: str = "best"
    refit: bool = True  # fit all rows; else average the best fit of each fold
    # Whether class weights count in the held-out rows too, and a fold's score by the weight of those rows.
    weighted: bool = True


@dataclass(eq=False, repr=False)
class Trials:
    """Arrays are (folds, l1_ratios, penalties). `paths`, kept for given `Cs`, adds (scores, columns + 1)."""

    scores: Floats
    iterations: Indices
    paths: Floats | None
    curve: Curve = field(init=False)  # at the chosen ratio
    findings: list[Finding] = field(default_factory=list)
    mean_fit: Solution | None = None  # without `refit`


def cross_validate(problem: Problem) -> tuple[Problem, Trials]:
    """The problem with the chosen penalty, and what was tried."""
    search, n_classes = problem.search, problem.family.n_classes
    assert search is not None
    drawn = problem if problem.sample is None else problem.sample(sample_size(problem.observed))
    rows = rows_to_split(drawn.observed, n_classes)
    split = replace(problem, observed=rows, strength=0.0, relearn=drawn.relearn)
    folds = search.split(rows)
    if search.weighted:
        folds = [fold._replace(test=with_class_factors(fold.test, problem.class_factors)) for fold in folds]  # type: ignore[arg-type]

    if search.Cs is None:
        grid = problem.shrinkage.grid(split.objective, depth=min(1e-4, 1 / rows.n_rows))
        penalties = grid * rows.n_rows / problem.source.n_rows
    else:
        grid = penalties = 1 / (search.Cs * problem.total_weight)
    trials = _try_all(split, folds, grid)
    if rows.n_rows < problem.source.n_rows:
        message = (
            f"The penalty was cross-validated on a sample of {rows.n_rows:,} rows and then scaled to all "
            f"{problem.source.n_rows:,}, on which the model is fitted."
        )
        trials.findings.append(Finding("penalty_from_sample", [], message))

    # Each fold's part in the answer, as positions among the ratios and penalties. Ties go to the first.
    scores = np.nan_to_num(trials.scores.transpose(0, 2, 1), nan=-np.inf)
    n_ratios = len(search.l1_ratios)
    ratio = int(scores.sum(axis=0).argmax()) % n_ratios
    sizes = np.array([f.test.class_weights(n_classes).sum() for f in folds]) if search.weighted else None
    tried = penalties[: scores.shape[1]]
    trials.curve = Curve.of(tried, trials.scores[:, ratio], search.measure, search.rule, sizes)
    places, ratios = np.array([trials.curve.chosen]), np.array([ratio])
    if not search.refit:
        places, ratios = np.divmod(scores.reshape(len(scores), -1).argmax(axis=1), n_ratios)
    chosen = replace(
        problem,
        search=None,
        strength=float(penalties[places[0]] if search.refit else 1 / np.mean(1 / penalties[places])),
        shrinkage=replace(problem.shrinkage, l1_ratio=float(np.mean(np.take(search.l1_ratios, ratios)))),
    )
    if trials.paths is not None:
        mean = trials.paths[np.arange(len(folds)), ratios, places].mean(axis=0)
        chosen = replace(chosen, start=(mean[:, -1], mean[:, :-1]))
        trials.mean_fit = None if search.refit else _as_solution(chosen)
    return chosen, trials


def _try_all(problem: Problem, folds: list[Fold], grid: Floats) -> Trials:
    search, objective = problem.search, problem.objective
    assert search is not None
    shape, falling = (len(folds), len(search.l1_ratios), len(grid)), np.argsort(-grid, kind="stable")
    scores, iterations, converged = np.zeros(shape), np.zeros(shape, np.int32), np.ones(shape, bool)
    coefficients = objective.loss.n_scores, objective.source.n_columns + 1
    paths = None if search.Cs is None else np.empty(shape + coefficients)

    def try_fold(number: int) -> int:
        """Fill in one fold's results, and return how many penalties it took."""
        advance("Cross-validating", number, len(folds))
        (own, fold), tried = _as_learnt_in(problem, folds[number]), len(grid)
        train = own.objective.variant(with_class_factors(fold.train, problem.class_factors))
        strengths = grid if search.Cs is None else 1 / (search.Cs * train.total_weight)
        score = search.scorer and search.scorer(fold)
        for r, ratio in enumerate(search.l1_ratios):
            unit = replace(own.shrinkage, l1_ratio=ratio).penalty(train.source)
            stages, least = follow(train, unit, strengths[falling], problem.stop), np.inf
            judged = with_log_loss(stages, fold.test, own.objective, most=5 if paths is None else 100)
            for place, (stage, log_loss) in zip(falling, judged, strict=True):
                at, least = (number, r, place), min(least, log_loss)
                scores[at] = score(stage) if score else -log_loss
                iterations[at], converged[at] = stage.iterations, stage.converged
                if paths is not None:
                    paths[at][:, :-1], paths[at][:, -1] = stage.slopes, stage.intercepts
                elif log_loss > 1.5 * least + 0.1:  # the fits beyond are the slowest, and none would win
                    tried = min(tried, place + 1)
                    break
        return tried

    # Threads share the folds where they could not share one fit: in coordinate descent.
    numbers = range(len(folds))
    tried = min(map(try_fold, numbers) if has_cheap_hessian(objective) else parallel_map(try_fold, numbers))
    trials = Trials(scores[..., :tried], iterations[..., :tried], paths)
    if paths is not None and not converged.all():
        message = "Some fits have not converged. Leave max_iter out, or try smaller Cs."
        trials.findings.append(Finding("not_converged", [], message))
    return trials


def _as_learnt_in(problem: Problem, fold: Fold) -> tuple[Problem, Fold]:
    """Bands that had seen a fold's held-out outcomes would flatter every penalty."""
    if problem.relearn is None:
        return problem, fold
    assert isinstance(problem.observed, MemorySource)
    problem = problem.relearn(fold.train.block.row_weights() / problem.observed.block.row_weights())
    train, test = (MemorySource(rows.block._replace(design=problem.observed.layout)) for rows in fold[:2])
    return problem, fold._replace(train=train, test=test)


def _as_solution(problem: Problem) -> Solution:
    objective = problem.objective
    assert problem.start is not None
    theta, slopes = objective.from_raw(*problem.start), problem.start[1]
    value = objective.first_order(theta).value + float(np.sum(objective.penalty.l1 * np.abs(slopes)))
    return Solution(objective, theta, value, Status.CONVERGED, "the mean of the folds' fits", 0)
