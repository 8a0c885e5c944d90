"""The main table and the start-up times."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import data, ours, peers
from benchmarks.environments import ROOT
from benchmarks.problem import Problem, Workload

Build = Callable[[float], Problem]


def drawn(rows: int, columns: int, style: str = "independent", draw: Any = None, **settings: Any) -> Build:
    """Seeded data, with `draw` for the generator. The scale shrinks the longer side, down to 1,000."""

    def build(scale: float) -> Problem:
        longer = max(rows, columns)
        scaled = max(int(longer * scale), min(longer, 1000))
        shape = (scaled, columns) if rows > columns else (rows, scaled)
        return Problem(*data.synthetic(*shape, style, **(draw or {})), **settings)

    return build


def real(load: Callable[[], data.Data], **settings: Any) -> Build:
    def build(scale: float) -> Problem:
        X, y = load()
        if scale < 1 and len(y) > 1000:
            X, y = X[:: round(1 / scale)].copy(), y[:: round(1 / scale)].copy()
        if isinstance(X, pd.DataFrame):
            X = X.assign(
                **{name: X[name].cat.remove_unused_categories() for name in X.select_dtypes("category")}
            )
        return Problem(X, y, **settings)

    return build


def as_path(build: Build) -> Build:
    def with_penalties(scale: float) -> Problem:
        problem = build(scale)
        return replace(problem, l1_ratio=1.0, penalties=data.lasso_penalties(problem.X, problem.y))

    return with_penalties


def as_file(build: Build) -> Build:
    def with_file(scale: float) -> Problem:
        problem = build(scale)
        X = problem.X.round(6)
        return Problem(X, problem.y, C=np.inf, file=data.as_csv(X, problem.y))

    return with_file


def _example(scale: float) -> Problem:
    return Problem(np.zeros((1, 1)), np.zeros(1), file=ROOT / "examples" / "data" / "birthwt.csv")


TIGHT = (ours.ESTIMATOR, 1e-12)
INTELEX = [peers.INTELEX_LBFGS, peers.INTELEX_CG]
SECOND_ORDER = [peers.GLUM, peers.CHOLESKY]
FIRST_ORDER = [peers.LBFGS, peers.NEWTON_CG]
OTHERS = [peers.LIBLINEAR, peers.GLUM_LBFGS, peers.SAG, peers.SAGA]
WELL_SCALED = [*INTELEX, *FIRST_ORDER, *SECOND_ORDER, *OTHERS]
RAW = [*SECOND_ORDER, *INTELEX, *FIRST_ORDER, *OTHERS]
CATEGORICAL = [*FIRST_ORDER, peers.DUAL, *OTHERS]
LASSO = as_path(drawn(1000, 20_000))
DIABETES = real(data.diabetes, C=np.inf)
FIT_FILE = ours.command("logitkit fit DATA --target y -o model.json")


def fitted(
    name: str, title: str, build: Build, rivals: list[Any], goal: float | None, **more: Any
) -> Workload:
    """A fit by the estimator."""
    return Workload(
        name, title, build, more.pop("ours", ours.ESTIMATOR), rivals, goal, reference=TIGHT, **more
    )


def _one_row(model: Any, problem: Problem) -> Any:
    return model.predict_proba(problem.X[:1])


def _all_rows(model: Any, problem: Problem) -> Any:
    return model.predict_proba(problem.X)


tall = partial(fitted, memory_goal=0.25)

# fmt: off
MAIN = [
    tall("independent", "Binary 1M x 100, independent columns", drawn(10**6, 100), WELL_SCALED, 3),
    tall("correlated", "Binary 1M x 100, correlated", drawn(10**6, 100, "correlated"), WELL_SCALED, 8),
    tall("raw", "Binary 1M x 100, raw units", drawn(10**6, 100, "raw"), RAW, 10),
    tall("narrow", "Binary 4M x 16, raw units", drawn(4 * 10**6, 16, "raw"), RAW, 10),
    tall("broad", "Binary 100k x 1,000, correlated", drawn(10**5, 1000, "correlated"), WELL_SCALED, 3),
    fitted("fashion", "Fashion-MNIST 60k x 784, 10 classes", real(data.fashion),
           [peers.NEWTON_CG, peers.INTELEX_CG], 5, memory_goal=0.6,
           outsiders=[peers.INTELEX_LBFGS, peers.LBFGS, peers.CHOLESKY, peers.SAG, peers.SAGA]),
    fitted("imdb-l2", "IMDB tf-idf 25k x 45k, L2", real(data.imdb, C=10),
           [peers.DUAL, *FIRST_ORDER, *OTHERS], 2, memory_goal=2, outsiders=[peers.SKGLM]),
    fitted("imdb-l1", "IMDB tf-idf 25k x 45k, L1", real(data.imdb, C=2, l1_ratio=1),
           [peers.LIBLINEAR, peers.SKGLM, peers.SAGA], 2, memory_goal=2),
    Workload("path", "Lasso path 1,000 x 20,000, 100 penalties", LASSO, ours.PATH,
             [peers.ADELIE, peers.ADELIE_SERIAL, peers.GLMNET], 2, [peers.SKGLM], (peers.GLMNET, 1e-13)),
    Workload("cv", "Lasso path with 5-fold cross-validation", LASSO, ours.CROSS_VALIDATED,
             [peers.CV_GLMNET, peers.ADELIE_CV], 3, reference=(ours.CROSS_VALIDATED, 1e-12)),
    fitted("flights", "NYC flights 327k, 5 categorical columns", real(data.flights),
           [*SECOND_ORDER, *CATEGORICAL], 4),
    fitted("tails", "NYC flights with 4,000 tail numbers", real(data.flights_with_tails),
           [peers.CHOLESKY, *CATEGORICAL[:4], peers.GLUM], 8, outsiders=CATEGORICAL[4:]),
    fitted("diamonds", "Diamonds 54k x 20, ordinal", real(data.diamonds, C=np.inf, loss="ordinal"),
           [peers.CLM, peers.STATSMODELS_ORDINAL], 20),
    fitted("diabetes", "Diabetes 768 x 8, estimator", real(data.diabetes),
           [peers.CHOLESKY, peers.GLUM, *INTELEX, *FIRST_ORDER, *OTHERS], 2),
    Workload("formula", "Diabetes by formula, with standard errors", DIABETES, ours.fit(),
             [peers.STATSMODELS_FORMULA], 3),
    Workload("errors", "Binary 1M x 100 with standard errors", drawn(10**6, 100, "correlated", C=np.inf),
             ours.fit(), [peers.STATSMODELS], 10, memory_goal=0.5),
    Workload("firth", "Firth 2,000 x 20 with profile intervals",
             drawn(2000, 20, draw={"intercept": -4}, C=np.inf, loss="firth"),
             ours.fit(firth=True), [peers.FIRTHMODELS], 2),
    Workload("sgd", "One online SGD epoch, 1M x 100", drawn(10**6, 100),
             ours.SGD_EPOCH, [peers.SGD_EPOCH], 2),
    Workload("one-row", "`predict_proba`, one row", drawn(1000, 20),
             ours.after_estimator(_one_row), [peers.after_scikit(_one_row)], 5),
    Workload("bulk", "`predict_proba`, 1M x 100", drawn(10**6, 100),
             ours.after_estimator(_all_rows), [peers.after_scikit(_all_rows)], 2),
    Workload("small-csv", "`logitkit fit` on a small CSV, whole process", as_file(DIABETES),
             FIT_FILE, [peers.SCRIPT], 2),
    Workload("large-csv", "`logitkit fit` on a 1 GB CSV, whole process", as_file(drawn(5_300_000, 20)),
             FIT_FILE, [peers.SCRIPT], 5),
]

FIRST_FIT = """import numpy, logitkit
X = numpy.random.default_rng(0).random((10**5, 100))
logitkit.LogisticRegression().fit(X, X[:, 0] > X[::-1, 1])"""
REPORT = "logitkit fit DATA --target low -o birthwt.json --report report.html"

START_UP = [
    Workload("import", "`import logitkit`", _example, ours.command("python -c 'import logitkit'")),
    Workload("help", "`logitkit --help`", _example, ours.command("logitkit --help")),
    Workload("report", "A small fit with its report", _example, ours.command(REPORT)),
    Workload("report-first", "The same, first run after an install", _example,
             ours.command(REPORT, cold=True)),
    Workload("script", "A script that draws 100k x 100 and fits it", _example,
             ours.command(f"python -c '{FIRST_FIT}'")),
    Workload("script-first", "The same, first run after an install", _example,
             ours.command(f"python -c '{FIRST_FIT}'", cold=True)),
]
# fmt: on
