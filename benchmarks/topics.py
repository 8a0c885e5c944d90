"""Every workload, by topic. Each topic is one table of docs/benchmarks.md."""

from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

from benchmarks import data, matched, mixed, ours, peers, questions, scorecard
from benchmarks.problem import Answer, Problem, Workload, decades
from benchmarks.workloads import as_file, as_path, changed, drawn, example, fitted, fresh, made, real


def _polars(frame: Any) -> Any:
    return import_module("polars").DataFrame(frame)


def _uneven(problem: Problem) -> np.ndarray:
    return np.random.default_rng(1).lognormal(sigma=2.5, size=len(problem.y))


def _with_flag(problem: Problem) -> np.ndarray:
    """The last column becomes a flag that twenty events carry, and no other row."""
    X = problem.X.copy()
    X[:, -1] = 0
    X[np.flatnonzero(problem.y)[:20], -1] = 1
    return X


def _one_row(model: Any, problem: Problem) -> Any:
    return model.predict_proba(problem.X[:1])


def _all_rows(model: Any, problem: Problem) -> Any:
    return model.predict_proba(problem.X)


def _scikit_metrics(model: Any, problem: Problem) -> Any:
    probability = model.predict_proba(problem.X)[:, 1]
    by_label = (metrics.confusion_matrix, metrics.precision_recall_fscore_support)
    by_score = (
        metrics.roc_auc_score,
        metrics.average_precision_score,
        metrics.log_loss,
        metrics.brier_score_loss,
    )
    return [f(problem.y, probability > 0.5) for f in by_label], [f(problem.y, probability) for f in by_score]


INTELEX = [peers.INTELEX_LBFGS, peers.INTELEX_CG]
SECOND_ORDER = [peers.GLUM, peers.CHOLESKY]
FIRST_ORDER = [peers.LBFGS, peers.NEWTON_CG]
OTHERS = [peers.LIBLINEAR, peers.GLUM_LBFGS, peers.SAG, peers.SAGA]
WELL_SCALED = [*INTELEX, *FIRST_ORDER, *SECOND_ORDER, *OTHERS]
RAW = [*SECOND_ORDER, *INTELEX, *FIRST_ORDER, *OTHERS]
CATEGORICAL = [*FIRST_ORDER, peers.DUAL, *OTHERS]
BINARY = [peers.INTELEX_LBFGS, peers.CHOLESKY, peers.GLUM, peers.LBFGS, peers.LIBLINEAR]
MANY = [peers.INTELEX_LBFGS, peers.LBFGS, peers.NEWTON_CG]
# Looser tolerances are far short of the gap on embeddings, and each try is long.
PROBE = [
    replace(peer, tolerances=decades(4, 12)) for peer in (peers.NEWTON_CG, peers.LBFGS, peers.INTELEX_LBFGS)
]
L1 = [peers.GLMNET, peers.LIBLINEAR, peers.GLUM]

BASE = fresh(200_000, 40)
PLAIN = fresh(100_000, 20, C=np.inf)
SMALL = fresh(2000, 10, C=np.inf)
FILE = as_file(PLAIN)
LASSO = as_path(drawn(1000, 20_000))
DIABETES = real(data.diabetes, C=np.inf)
MLBENCH = ["R:mlbench"]
GLMNET_TIGHT = (peers.GLMNET, 1e-13)
LONG_FIT = replace(ours.ESTIMATOR, compiles=False)  # a dense fit compiles nothing, so one run will do
FIT_FILE = ours.command("logitkit fit DATA --target y -o model.json")
REPORT = "logitkit fit DATA --target low -o birthwt.json --report report.html"
FIRST_LASSO = """import numpy, scipy.sparse, logitkit
X = {}
logitkit.LogisticRegression(l1_ratio=1).fit(X, numpy.arange(X.shape[0]) % 2)"""
SMALL_LASSO = FIRST_LASSO.format("numpy.random.default_rng(0).random((500, 30))")
SPARSE_LASSO = FIRST_LASSO.format("scipy.sparse.random_array((5000, 20000), density=0.003, rng=0)")

tall = partial(fitted, memory_goal=0.25, scaling=True, headline=True)

# fmt: off
LARGE = [
    tall("independent", "Binary 1M x 100, independent columns", drawn(10**6, 100), WELL_SCALED, 6),
    tall("correlated", "Binary 1M x 100, correlated", drawn(10**6, 100, "correlated"), WELL_SCALED, 20),
    tall("raw", "Binary 1M x 100, raw units", drawn(10**6, 100, "raw"), RAW, 25),
    tall("narrow", "Binary 4M x 16, raw units", drawn(4 * 10**6, 16, "raw"), RAW, 20),
    tall("broad", "Binary 100k x 1,000, correlated", drawn(10**5, 1000, "correlated"), WELL_SCALED, 12),
    fitted("wide-l2", "Binary 300 x 100,000", fresh(300, 100_000, "independent"), [*MANY, peers.DUAL], 3),
]

SHAPES = [
    fitted("diabetes", "Diabetes 768 x 8", real(data.diabetes),
           [peers.CHOLESKY, peers.GLUM, *INTELEX, *FIRST_ORDER, *OTHERS], 3, needs=MLBENCH, headline=True),
    *(fitted(f"{rows}x{columns}", f"Binary {rows:,} x {columns:,}", fresh(rows, columns), BINARY, 3)
      for rows, columns in [(100, 2), (3000, 30), (10_000, 100), (30_000, 10), (50_000, 300), (5000, 1000)]),
    *(fitted(f"{rows}x8", f"Binary {rows:,} x 8, raw units", fresh(rows, 8, "raw"),
             [peers.CHOLESKY, peers.GLUM, peers.INTELEX_CG], 3) for rows in (10**5, 10**6)),
]

INPUTS = [
    fitted("base", "Binary 200k x 40", BASE, BINARY, 3),
    fitted("float32", "in float32", changed(BASE, X=lambda p: p.X.astype(np.float32)), BINARY, 3),
    fitted("pandas", "from a pandas frame", BASE, BINARY[:2], 3, ours=ours.estimator(pd.DataFrame)),
    fitted("polars", "from a Polars frame", BASE, BINARY[:2], 3, ours=ours.estimator(_polars),
           needs=["polars"]),
    fitted("weights", "with uneven weights", changed(BASE, weights=_uneven), BINARY, 3),
    fitted("weak", "with C=1e8", fresh(200_000, 40, C=1e8), BINARY, 3),
    fitted("rare", "with 0.1% events", fresh(200_000, 40, draw={"intercept": -8.8}), BINARY, 3),
    fitted("heavy", "with heavy tails and rare dummies", fresh(200_000, 40, "heavy"), BINARY, 3),
    fitted("separable", "nearly separable", fresh(200_000, 40, draw={"signal": 200}, C=1e4), BINARY, 3),
]

CLASSES = [
    fitted("fashion", "Fashion-MNIST 60k x 784, 10 classes", real(data.fashion), [peers.NEWTON_CG], 20,
           outsiders=[*INTELEX, peers.LBFGS, peers.CHOLESKY, peers.SAG, peers.SAGA], ours=LONG_FIT,
           memory_goal=0.6, needs=[str(data.FASHION)], scaling=True, headline=True),
    fitted("probe", "Embeddings 50k x 512, 100 classes", made(data.embeddings, 50_000, 512, 100, C=30),
           PROBE, 8, memory_goal=0.6, scaling=True, headline=True),
    fitted("probe-1000", "The same with 1,000 classes", made(data.embeddings, 50_000, 512, 1000, C=30),
           PROBE[:1], 8, outsiders=PROBE[1:], ours=LONG_FIT, reference=(LONG_FIT, 1e-9)),
    fitted("sweep", "10 values of C, warm: 20k x 256, 50 classes",
           changed(made(data.embeddings, 20_000, 256, 50),
                   penalties=lambda p: 1 / (len(p.y) * np.geomspace(0.1, 300, 10))),
           peers.SWEEPS, 8, ours=ours.SWEEP, reference=(ours.SWEEP, 1e-10)),
    *(fitted(f"{rows}x{columns}x{classes}", f"{classes:,} classes, {rows:,} x {columns}",
             fresh(rows, columns, draw={"classes": classes}),
             [*MANY, peers.CHOLESKY] if classes < 10 else MANY, 3)
      for classes, rows, columns in [(3, 1000, 10), (3, 200_000, 20), (30, 20_000, 50), (1000, 10_000, 20)]),
    Workload("levels", "200 classes, 50k rows, a 50-level column, no penalty",
             made(data.with_levels, 50_000, 50, 200, C=np.inf), replace(LONG_FIT, read=lambda fit: Answer())),
    fitted("diamonds", "Diamonds 54k x 20, ordinal", real(data.diamonds, C=np.inf, loss="ordinal"),
           [peers.CLM, peers.STATSMODELS_ORDINAL], 30, headline=True),
]

SPARSE = [
    fitted("imdb-l2", "IMDB tf-idf 25k x 45k, L2", real(data.imdb, C=10),
           [peers.DUAL, peers.MULTICORE, *FIRST_ORDER, *OTHERS], 3, outsiders=[peers.SKGLM],
           scaling=True, headline=True),
    fitted("imdb-l1", "IMDB tf-idf 25k x 45k, L1", real(data.imdb, C=2, l1_ratio=1),
           [peers.LIBLINEAR, peers.SKGLM, peers.SAGA], 5, headline=True),
    fitted("clicks", "Hashed clicks 1M x 2^20", made(data.clicks, 10**6, C=0.1), [peers.MULTICORE], 6,
           outsiders=[peers.DUAL, *FIRST_ORDER], scaling=True, headline=True),
    fitted("flights", "NYC flights 327k, 5 categorical columns", real(data.flights),
           [*SECOND_ORDER, *CATEGORICAL], 6, headline=True),
    fitted("tails", "NYC flights with 4,000 tail numbers", real(data.flights_with_tails),
           [peers.CHOLESKY, *CATEGORICAL[:4], peers.GLUM], 12, outsiders=CATEGORICAL[4:]),
]

PATHS = [
    Workload("path", "Lasso path 1,000 x 20,000", LASSO, ours.PATH,
             [peers.ADELIE, peers.ADELIE_SERIAL, peers.GLMNET], 5, [peers.SKGLM], GLMNET_TIGHT,
             headline=True),
    Workload("cv", "Lasso path with 5-fold cross-validation", LASSO, ours.CROSS_VALIDATED,
             [peers.CV_GLMNET, peers.ADELIE_CV], 8, reference=(ours.CROSS_VALIDATED, 1e-12),
             scaling=True, headline=True),
    Workload("tall-path", "Lasso path 20,000 x 100", as_path(fresh(20_000, 100)), ours.PATH,
             [peers.GLMNET, peers.ADELIE], 3, reference=GLMNET_TIGHT),
    Workload("small-path", "Lasso path 768 x 8", as_path(real(data.diabetes)), ours.PATH,
             [peers.GLMNET, peers.ADELIE_SERIAL], 1.5, reference=GLMNET_TIGHT, needs=MLBENCH, headline=True),
    fitted("wide-l1", "One lasso, 300 x 100,000",
           fresh(300, 100_000, "independent", C=0.1, l1_ratio=1), L1[:2], 3),
    fitted("tall-l1", "One lasso, 200k x 40", fresh(200_000, 40, C=0.002, l1_ratio=1), L1, 3),
]

ONLINE = [
    Workload("sgd", "One SGD epoch, 1M x 100", drawn(10**6, 100), ours.SGD_EPOCH, [peers.SGD_EPOCH], 2),
    Workload("sparse-sgd", "One SGD epoch, hashed clicks 1M x 2^20", made(data.clicks, 10**6),
             ours.SGD_EPOCH, [peers.SGD_EPOCH], 2),
    Workload("partial-fit", "`partial_fit`, 100 batches of 100 such rows", made(data.clicks, 10_000),
             ours.PARTIAL_FIT, [peers.PARTIAL_FIT], 1),
]

INFERENCE = [
    Workload("formula", "Diabetes by formula, with standard errors", DIABETES, ours.fit(),
             [peers.STATSMODELS_FORMULA], 3, needs=MLBENCH),
    Workload("fit-pandas", "`lk.fit` 100k x 20", PLAIN, ours.fit(), [peers.STATSMODELS], 3),
    Workload("flag", "The same with a rare flag that separates", changed(PLAIN, X=_with_flag),
             replace(ours.fit(), read=lambda fit: Answer())),
    Workload("errors", "Binary 1M x 100 with standard errors", drawn(10**6, 100, "correlated", C=np.inf),
             ours.fit(), [peers.STATSMODELS], 12, memory_goal=0.25, scaling=True, headline=True),
    *(Workload(name, f"Firth {rows:,} x {columns} with profile intervals",
               drawn(rows, columns, draw={"intercept": intercept}, C=np.inf, loss="firth"),
               ours.fit(firth=True), [peers.FIRTHMODELS], goal, headline=True)
      for name, rows, columns, intercept, goal in
      [("firth", 2000, 20, -4, 3), ("small-firth", 200, 5, -2, 1.5)]),
    Workload("margins", "`margins`, 100k x 20", PLAIN, ours.after_fit(lambda fit, _: fit.margins()),
             [peers.after_statsmodels(lambda result: result.get_margeff())], 2),
    Workload("influence", "`influence`, 100k x 20", PLAIN, ours.after_fit(lambda fit, _: fit.influence()),
             [peers.after_statsmodels(lambda result: result.get_influence().cooks_distance)], 2),
]

PREDICTION = [
    Workload("one-row", "`predict_proba`, one row", drawn(1000, 20),
             ours.after_estimator(_one_row), [peers.after_scikit(_one_row)], 5),
    Workload("bulk", "`predict_proba`, 1M x 100", drawn(10**6, 100),
             ours.after_estimator(_all_rows), [peers.after_scikit(_all_rows)], 2, headline=True),
    Workload("predict", "`predict_proba` on a frame, 100k x 20", PLAIN,
             ours.after_fit(lambda fit, frame: fit.predict_proba(frame)),
             [peers.after_scikit(_all_rows)], 1.5),
    Workload("evaluate", "`evaluate`, 100k x 20", PLAIN,
             ours.after_fit(lambda fit, frame: fit.evaluate(frame).metrics),
             [peers.after_scikit(_scikit_metrics)], 2),
]

FEATURES = [
    Workload("predict-one", "`predict_one`", PLAIN, ours.PREDICT_ONE),
    *(Workload(name, f"`{name}`", PLAIN, ours.after_fit(job)) for name, job in {
        "tests": lambda fit, _: fit.tests(),
        "reasons": lambda fit, frame: fit.reasons(frame),
        "to_sql": lambda fit, _: fit.to_sql("data", "postgres"),
        "to_onnx": lambda fit, _: fit.to_onnx("model.onnx"),
    }.items()),
    Workload("html", "`report`", PLAIN, ours.after_fit(lambda fit, _: fit.report("report.html"))),
    Workload("profile", "Profile intervals, 2,000 x 10", SMALL,
             ours.after_fit(lambda fit, _: fit.coefficients(interval="profile"))),
    Workload("validate", "`validate`, 2,000 x 10", SMALL, ours.after_fit(lambda fit, _: fit.validate())),
]

COMMAND = [
    Workload("small-csv", "`logitkit fit` on a small CSV", as_file(DIABETES), FIT_FILE, [peers.SCRIPT], 2,
             needs=MLBENCH),
    Workload("large-csv", "`logitkit fit` on a 1 GB CSV", as_file(drawn(5_300_000, 20)), FIT_FILE,
             [peers.SCRIPT], 5, headline=True),
    *(Workload(f"command-{name}", f"`logitkit {name}`, 100k x 20", FILE, ours.command(words, saved=True))
      for name, words in {
        "predict": "logitkit predict model.json DATA -o scored.csv",
        "evaluate": "logitkit evaluate model.json DATA",
    }.items()),
    Workload("import", "`import logitkit`", example, ours.command("python -c 'import logitkit'")),
    Workload("report-first", "A first small fit with its report", example, ours.command(REPORT, cold=True)),
    Workload("lasso-first", "A script's first lasso, 500 x 30", example,
             ours.command(f"python -c '{SMALL_LASSO}'", cold=True)),
    Workload("sparse-first", "A script's first sparse lasso, 5,000 x 20,000", example,
             ours.command(f"python -c '{SPARSE_LASSO}'", cold=True)),
    Workload("sparse-again", "The same, run again", example, ours.command(f"python -c '{SPARSE_LASSO}'")),
]
# fmt: on

TOPICS = {
    "large": LARGE,
    "shapes": SHAPES,
    "inputs": INPUTS,
    "classes": CLASSES,
    "sparse": SPARSE,
    "paths": PATHS,
    "online": ONLINE,
    "inference": INFERENCE,
    "questions": questions.WORKLOADS,
    "multilevel": mixed.WORKLOADS,
    "matched": matched.WORKLOADS,
    "scorecards": scorecard.WORKLOADS,
    "prediction": PREDICTION,
    "features": FEATURES,
    "command": COMMAND,
}
