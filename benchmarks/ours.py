"""logitkit through each of its doors, with its defaults and its input checks."""

import shlex
import tempfile
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

import logitkit as lk
from benchmarks import data
from benchmarks.problem import Answer, Contender, Problem, Run, of_estimator, streamed, warm_sweep
from benchmarks.processes import whole_process

NAME = "logitkit"
FOLDS = 5


def _contender(prepare: Callable[[Problem], Run], read: Callable[[Any], Answer] | None = None) -> Contender:
    return Contender(NAME, prepare, read or (lambda result: Answer()), compiles=True)


def _tight(tol: float | None) -> dict[str, Any]:
    """Only the untimed reference run is given a tolerance."""
    return {} if tol is None else {"tol": tol}


def _of_model(model: Any) -> Answer:
    return Answer([model.intercepts], [model.slopes])


def estimator(convert: Callable[[Any], Any] = lambda X: X) -> Contender:
    def prepare(problem: Problem) -> Run:
        kind = lk.OrdinalRegression if problem.loss == "ordinal" else lk.LogisticRegression
        X, y, weights, C, l1_ratio = (
            convert(problem.X),
            problem.y,
            problem.weights,
            problem.C,
            problem.l1_ratio,
        )
        return lambda tol: kind(C=C, l1_ratio=l1_ratio, **_tight(tol)).fit(X, y, weights)

    return _contender(
        prepare, lambda fit: _of_model(fit.model_) if hasattr(fit, "thresholds_") else of_estimator(fit)
    )


def _path(problem: Problem) -> Run:
    return lambda _: lk.regularization_path(problem.X, problem.y, penalties=problem.penalties)


def _cross_validated(problem: Problem) -> Run:
    fold = np.arange(len(problem.y)) % FOLDS
    splits = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(FOLDS)]
    Cs = 1 / (len(splits[0][0]) * problem.penalties)  # so that each fold solves for glmnet's penalties

    def run(tol: float | None) -> Answer:
        model = lk.LogisticRegressionCV(Cs=Cs, l1_ratios=[1.0], cv=splits, **_tight(tol))
        model.fit(problem.X, problem.y)
        return replace(of_estimator(model), penalties=[1 / (len(fold) * model.C_)])

    return run


def _sgd_epoch(problem: Problem) -> Run:
    model = lk.LogisticRegression(solver="sgd", batch_size=1, learning_rate=0.01, max_iter=1, random_state=0)
    return lambda _: model.fit(problem.X, problem.y)


def _predict_one(problem: Problem) -> Run:
    frame = data.named(problem.X, problem.y)
    model, row = lk.fit("y", frame), frame.iloc[0].to_dict()
    return lambda _: model.predict_one(row)


PREDICT_ONE = _contender(_predict_one)
ESTIMATOR = estimator()
PATH = _contender(_path, lambda path: Answer(path.intercept, path.coef))
CROSS_VALIDATED = _contender(_cross_validated, lambda answer: answer)
SGD_EPOCH = _contender(_sgd_epoch)
PARTIAL_FIT = _contender(lambda problem: streamed(lk.LogisticRegression(solver="sgd"), problem))
SWEEP = _contender(
    lambda problem: lambda tol: warm_sweep(lk.LogisticRegression(**_tight(tol)), problem),
    lambda answer: answer,
)


def fit(convert: Callable[[Any], Any] = lambda frame: frame, **options: Any) -> Contender:
    """`lk.fit` by formula, and its table of coefficients with their errors and intervals."""

    def prepare(problem: Problem) -> Run:
        frame, formula = convert(data.named(problem.X, problem.y)), data.formula(problem.X)

        def run(_: None) -> Any:
            model = lk.fit(formula, frame, **options)
            model.coefficients()
            return model

        return run

    return _contender(prepare, _of_model)


def after_estimator(job: Callable[[Any, Problem], Any]) -> Contender:
    """Time `job` on a fitted estimator."""

    def prepare(problem: Problem) -> Run:
        model = lk.LogisticRegression().fit(problem.X[:5000], problem.y[:5000])
        return lambda _: job(model, problem)

    return _contender(prepare)


def after_fit(job: Callable[[Any, Any], Any]) -> Contender:
    """Time `job` on a fresh fit and its frame."""

    def prepare(problem: Problem) -> Run:
        frame = data.named(problem.X, problem.y)
        model = lk.fit("y", frame)
        return lambda _: job(model, frame)

    return replace(_contender(prepare), remembers=True)


def _read_saved(answer: Answer) -> Answer:
    return replace(_of_model(lk.load("model.json")), memory=answer.memory)


def command(words: str, *, saved: bool = False, cold: bool = False) -> Contender:
    """A whole process on DATA, the problem's file. `saved` fits model.json first; `cold` has no kernels."""

    def prepare(problem: Problem) -> Run:
        arguments = [str(problem.file) if word == "DATA" else word for word in shlex.split(words)]
        if saved:
            lk.fit("y", problem.file).save("model.json")
        if cold:
            return lambda _: whole_process(*arguments, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir="."))
        return lambda _: whole_process(*arguments)

    read = _read_saved if words.endswith("-o model.json") else lambda answer: answer
    return Contender(NAME, prepare, read, compiles=not cold)
