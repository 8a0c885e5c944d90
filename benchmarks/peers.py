"""The other libraries, each given the input in the form that it likes best, outside the clock."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.linear_model import LogisticRegression, SGDClassifier

from benchmarks import data, environments
from benchmarks.environments import SCRIPTS
from benchmarks.problem import (
    Answer,
    Contender,
    Problem,
    Run,
    decades,
    of_estimator,
    of_vector,
    streamed,
    warm_sweep,
)
from benchmarks.processes import serve, whole_process

FOREVER = 1_000_000  # iterations: only the tolerance and the time cap stop a peer


def preload() -> None:
    """Import once what every forked contender would otherwise import again."""
    for module in ("glum", "sklearnex.linear_model", "statsmodels.api", "statsmodels.formula.api"):
        if environments.has(module.split(".")[0]):
            import_module(module)


def _scikit(library: str, solver: str, dual: bool = False) -> Contender:
    def prepare(problem: Problem) -> Run:
        kind: Any = LogisticRegression
        if library == "intelex":
            kind = import_module("sklearnex.linear_model").LogisticRegression
        scaling = (
            100 if solver == "liblinear" and not dual else 1
        )  # or its penalty on the intercept would show
        kind = partial(kind, intercept_scaling=scaling)
        make = partial(kind, C=problem.C, l1_ratio=problem.l1_ratio, solver=solver, dual=dual, random_state=0)
        return lambda tol: make(tol=tol, max_iter=FOREVER).fit(problem.matrix, problem.y, problem.weights)

    name, loosest = (
        f"{library} {solver}{' dual' if dual else ''}",
        0 if dual else 1 if "newton" in solver else 2,
    )
    return Contender(
        name, prepare, of_estimator, decades(loosest, 12), needs=["sklearnex"] if library == "intelex" else []
    )


LBFGS, NEWTON_CG, CHOLESKY, LIBLINEAR, SAG, SAGA = (
    _scikit("scikit-learn", solver)
    for solver in ("lbfgs", "newton-cg", "newton-cholesky", "liblinear", "sag", "saga")
)
DUAL = _scikit("scikit-learn", "liblinear", dual=True)
INTELEX_LBFGS, INTELEX_CG = _scikit("intelex", "lbfgs"), _scikit("intelex", "newton-cg")


def _sweep(solver: str, problem: Problem) -> Run:
    return lambda tol: warm_sweep(LogisticRegression(solver=solver, tol=tol, max_iter=FOREVER), problem)


SWEEPS = [
    Contender(f"scikit-learn {solver}", partial(_sweep, solver), lambda answer: answer, decades(4, 12))
    for solver in ("newton-cg", "lbfgs")
]


def _multicore(problem: Problem) -> Run:
    from liblinear import liblinearutil as liblinear

    rows, threads = liblinear.problem(problem.y, problem.X, bias=1), len(os.sched_getaffinity(0))

    def run(tol: float) -> Answer:
        model = liblinear.train(
            rows, liblinear.parameter(f"-s 0 -c {problem.C} -B 1 -R -e {tol} -m {threads} -q")
        )
        found = np.ctypeslib.as_array(model.w, (problem.X.shape[1] + 1,)) * (1 if model.label[0] == 1 else -1)
        return Answer([found[-1:]], [found[:-1]])

    return run


MULTICORE = Contender(
    "liblinear-multicore", _multicore, lambda answer: answer, decades(3, 10), needs=["liblinear"]
)


def _glum(solver: str, problem: Problem) -> Run:
    from glum import GeneralizedLinearRegressor

    X = problem.X.tocsc() if sparse.issparse(problem.X) else problem.X
    settings = {"alpha": problem.penalties[0], "l1_ratio": problem.l1_ratio, "max_iter": FOREVER}
    make = partial(GeneralizedLinearRegressor, family="binomial", solver=solver, **settings)
    return lambda tol: make(gradient_tol=tol).fit(X, problem.y, problem.weights)


GLUM = Contender("glum irls", partial(_glum, "auto"), of_estimator, decades(0, 10), needs=["glum"])
GLUM_LBFGS = Contender("glum lbfgs", partial(_glum, "lbfgs"), of_estimator, decades(2, 10), needs=["glum"])


def _skglm(problem: Problem) -> Run:
    from skglm import SparseLogisticRegression

    X = problem.X.tocsc() if sparse.issparse(problem.X) else np.asfortranarray(problem.X)

    def run(tol: float) -> Answer:
        model = SparseLogisticRegression(l1_ratio=problem.l1_ratio, tol=tol, max_iter=1000, warm_start=True)
        fits = (model.set_params(alpha=penalty).fit(X, problem.y) for penalty in problem.penalties)
        intercepts, slopes = zip(*((fit.intercept_, fit.coef_.copy()) for fit in fits), strict=True)
        return Answer(intercepts, slopes)

    return run


SKGLM = Contender("skglm", _skglm, lambda answer: answer, decades(3, 10), compiles=True, needs=["skglm"])


def _statsmodels(problem: Problem) -> Run:
    from statsmodels.api import Logit, add_constant

    X = add_constant(problem.X)
    return lambda tol: _with_errors(Logit(problem.y, X).fit(tol=tol, disp=False))


def _statsmodels_formula(problem: Problem) -> Run:
    from statsmodels.formula.api import logit

    frame, formula = data.named(problem.X, problem.y), data.formula(problem.X)
    return lambda tol: _with_errors(logit(formula, frame).fit(tol=tol, disp=False))


def _with_errors(result: Any) -> tuple[Any, ...]:
    return result.params, result.bse, result.pvalues, result.conf_int()


def _statsmodels_ordinal(problem: Problem) -> Run:
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    def run(tol: float) -> Answer:
        model = OrderedModel(problem.y, problem.X, distr="logit")
        found = model.fit(method="bfgs", gtol=tol, maxiter=FOREVER, skip_hessian=True, disp=False).params
        return Answer([model.transform_threshold_params(found)[1:-1]], [found[: problem.X.shape[1]]])

    return run


STATSMODELS = Contender(
    "statsmodels", _statsmodels, lambda found: of_vector(found[0]), decades(0, 8), needs=["statsmodels"]
)
STATSMODELS_FORMULA = replace(STATSMODELS, prepare=_statsmodels_formula)
STATSMODELS_ORDINAL = replace(
    STATSMODELS, prepare=_statsmodels_ordinal, read=lambda answer: answer, tolerances=decades(2, 8)
)


def _read_script(answer: Answer) -> Answer:
    return replace(of_vector(np.fromfile("coefficients")), memory=answer.memory)


SCRIPT = Contender(
    "pandas and statsmodels",
    lambda problem: partial(whole_process, "python", SCRIPTS / "fit_statsmodels.py", problem.file),
    _read_script,
    decades(0, 8),
    needs=["statsmodels"],
)


def _firthmodels(problem: Problem) -> Run:
    from firthmodels import FirthLogisticRegression

    def run(tol: float) -> Any:
        model = FirthLogisticRegression(gtol=tol, xtol=tol).fit(problem.X, problem.y)
        model.lrt().conf_int(method="pl")
        return model

    return run


FIRTHMODELS = Contender(
    "firthmodels", _firthmodels, of_estimator, decades(1, 8), compiles=True, needs=["firthmodels"]
)


def _r(method: str, tolerances: list[float]) -> Contender:
    return Contender(
        f"R {method}",
        partial(serve, ["Rscript"], "fit.R", method),
        lambda answer: answer,
        tolerances,
        needs=["R:ordinal" if method == "clm" else "R:glmnet"],
    )


def _adelie(name: str, method: str) -> Contender:
    def prepare(problem: Problem) -> Run:
        return serve([environments.python("adelie")], "fit_adelie.py", method, problem)

    return Contender(name, prepare, lambda answer: answer, decades(6, 14), needs=["venv:adelie"])


GLMNET, CV_GLMNET, CLM = (
    _r("glmnet", decades(6, 14)),
    _r("cv.glmnet", decades(6, 14)),
    _r("clm", decades(0, 8)),
)
ADELIE, ADELIE_SERIAL = _adelie("adelie", "path"), _adelie("adelie, one thread", "serial")
ADELIE_CV = _adelie("adelie", "cv")


def _sgd_epoch(problem: Problem) -> Run:
    model = SGDClassifier("log_loss", alpha=problem.penalties[0], max_iter=1, tol=None, random_state=0)
    return lambda _: model.set_params(learning_rate="constant", eta0=0.01).fit(problem.X, problem.y)


SGD_EPOCH = Contender("SGDClassifier", _sgd_epoch)
PARTIAL_FIT = Contender("SGDClassifier", lambda problem: streamed(SGDClassifier("log_loss"), problem))


def after_scikit(job: Callable[[Any, Problem], Any]) -> Contender:
    """Time `job` on a fitted scikit-learn model."""

    def prepare(problem: Problem) -> Run:
        model = LogisticRegression().fit(problem.X[:5000], problem.y[:5000])
        return lambda _: job(model, problem)

    return Contender("scikit-learn", prepare)


def after_statsmodels(job: Callable[[Any], Any]) -> Contender:
    """Time `job` on a fitted statsmodels model."""

    def prepare(problem: Problem) -> Run:
        from statsmodels.api import Logit, add_constant

        result = Logit(problem.y, add_constant(pd.DataFrame(problem.X))).fit(disp=False)
        return lambda _: job(result)

    return Contender("statsmodels", prepare, remembers=True, needs=["statsmodels"])
