"""Shapes, seeds and inputs that nothing was tuned on, and each feature through each door."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

from benchmarks import ours, peers
from benchmarks.problem import Problem, Workload
from benchmarks.workloads import Build, as_file, as_path, drawn, fitted

BINARY = [peers.INTELEX_LBFGS, peers.CHOLESKY, peers.GLUM, peers.LBFGS, peers.LIBLINEAR]
RAW = [peers.CHOLESKY, peers.GLUM, peers.INTELEX_CG]
MANY = [peers.INTELEX_LBFGS, peers.LBFGS, peers.NEWTON_CG]
WIDE_L2 = [*MANY, peers.DUAL]
L1 = [peers.GLMNET, peers.LIBLINEAR, peers.GLUM]


def fresh(rows: int, columns: int, style: str = "correlated", draw: Any = None, **settings: Any) -> Build:
    return drawn(rows, columns, style, {"seed": rows + columns} | (draw or {}), **settings)


def changed(build: Build, **changes: Callable[[Problem], Any]) -> Build:
    def with_changes(scale: float) -> Problem:
        problem = build(scale)
        new = {name: change(problem) for name, change in changes.items()}
        return replace(problem, penalties=np.empty(0), **new)

    return with_changes


def _polars(frame: Any) -> Any:
    return import_module("polars").DataFrame(frame)


def _uneven(problem: Problem) -> np.ndarray:
    return np.random.default_rng(1).lognormal(sigma=2.5, size=len(problem.y))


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


BASE = fresh(200_000, 40)
PLAIN = fresh(100_000, 20, C=np.inf)
SMALL = fresh(2000, 10, C=np.inf)
FILE = as_file(PLAIN)
PREDICT = peers.after_scikit(lambda model, problem: model.predict_proba(problem.X))

# fmt: off
SHAPES = [
    *(fitted(f"{rows}x{columns}", f"Binary {rows:,} x {columns:,}", fresh(rows, columns), BINARY, 1)
      for rows, columns in [(100, 2), (3000, 30), (10_000, 100), (30_000, 10), (50_000, 300), (5000, 1000)]),
    *(fitted(f"{rows}x8", f"Binary {rows:,} x 8, raw units", fresh(rows, 8, "raw"), RAW, 1)
      for rows in (10**5, 10**6, 10**7)),
    fitted("wide-l2", "Binary 300 x 100,000", fresh(300, 100_000, "independent"), WIDE_L2, 1),
    fitted("wide-l1", "Lasso 300 x 100,000",
           fresh(300, 100_000, "independent", C=0.1, l1_ratio=1), L1[:2], 1),
    fitted("tall-l1", "Lasso 200k x 40", fresh(200_000, 40, C=0.002, l1_ratio=1), L1, 1),
    Workload("tall-path", "Lasso path 20,000 x 100", as_path(fresh(20_000, 100)), ours.PATH,
             [peers.GLMNET, peers.ADELIE], 1, reference=(peers.GLMNET, 1e-13)),
    *(fitted(f"{rows}x{columns}x{classes}", f"{classes:,} classes, {rows:,} x {columns}",
             fresh(rows, columns, draw={"classes": classes}), MANY + [peers.CHOLESKY] * (classes < 10), 1)
      for classes, rows, columns in [(3, 1000, 10), (3, 200_000, 20), (30, 20_000, 50), (1000, 10_000, 20)]),
    fitted("ordinal", "Ordinal 100k x 10, 7 levels",
           fresh(10**5, 10, draw={"classes": 7, "ordered": True}, C=np.inf, loss="ordinal"), [peers.CLM], 1),
    fitted("base", "Binary 200k x 40", BASE, BINARY, 1),
    fitted("one-thread", "The same on one thread", BASE, BINARY, 1, threads=1),
    fitted("float32", "The same in float32",
           changed(BASE, X=lambda p: p.X.astype(np.float32)), BINARY, 1),
    fitted("fortran", "The same in Fortran order",
           changed(BASE, X=lambda p: np.asfortranarray(p.X)), BINARY, 1),
    fitted("pandas", "The same from a pandas frame", BASE, BINARY[:2], 1, ours=ours.estimator(pd.DataFrame)),
    fitted("polars", "The same from a Polars frame", BASE, BINARY[:2], 1, ours=ours.estimator(_polars)),
    fitted("weights", "The same with uneven weights", changed(BASE, weights=_uneven), BINARY, 1),
    fitted("weak", "The same with C=1e8", fresh(200_000, 40, C=1e8), BINARY, 1),
    fitted("strong", "The same with C=1e-6", fresh(200_000, 40, C=1e-6), BINARY, 1),
    fitted("rare", "The same with 0.1% events", fresh(200_000, 40, draw={"intercept": -8.8}), BINARY, 1),
    fitted("heavy", "The same with heavy tails and rare dummies", fresh(200_000, 40, "heavy"), BINARY, 1),
    fitted("separable", "The same, nearly separable",
           fresh(200_000, 40, draw={"signal": 200}, C=1e4), BINARY, 1),
]

FEATURES = [
    Workload("fit-pandas", "`lk.fit` 100k x 20, pandas", PLAIN, ours.fit(), [peers.STATSMODELS], 1),
    Workload("fit-polars", "`lk.fit` 100k x 20, Polars", PLAIN, ours.fit(_polars), [peers.STATSMODELS], 1),
    Workload("margins", "`margins`", PLAIN, ours.after_fit(lambda fit, _: fit.margins()),
             [peers.after_statsmodels(lambda result: result.get_margeff())], 1),
    Workload("influence", "`influence`", PLAIN, ours.after_fit(lambda fit, _: fit.influence()),
             [peers.after_statsmodels(lambda result: result.get_influence().cooks_distance)], 1),
    Workload("evaluate", "`evaluate`", PLAIN, ours.after_fit(lambda fit, frame: fit.evaluate(frame).metrics),
             [peers.after_scikit(_scikit_metrics)], 1),
    Workload("predict", "`predict_proba` on a frame", PLAIN,
             ours.after_fit(lambda fit, frame: fit.predict_proba(frame)), [PREDICT], 1),
    Workload("predict-one", "`predict_one`, 20 columns", PLAIN,
             ours.PREDICT_ONE),
    *(Workload(name, f"`{name}`", PLAIN, ours.after_fit(job)) for name, job in {
        "tests": lambda fit, _: fit.tests(),
        "reasons": lambda fit, frame: fit.reasons(frame),
        "scorecard": lambda fit, _: fit.scorecard(),
        "to_sql": lambda fit, _: fit.to_sql("data", "postgres"),
        "to_onnx": lambda fit, _: fit.to_onnx("model.onnx"),
    }.items()),
    Workload("html", "`report`", PLAIN, ours.after_fit(lambda fit, _: fit.report("report.html"))),
    Workload("profile", "Profile intervals, 2,000 x 10", SMALL,
             ours.after_fit(lambda fit, _: fit.coefficients(interval="profile"))),
    Workload("validate", "`validate`, 2,000 x 10", SMALL, ours.after_fit(lambda fit, _: fit.validate())),
    Workload("estimator-sql", "`model_.to_sql` of an estimator", PLAIN,
             ours.after_estimator(lambda model, _: model.model_.to_sql("data", "postgres"))),
    Workload("command-fit", "`logitkit fit`, 100k x 20", FILE,
             ours.command("logitkit fit DATA --target y -o model.json"), [peers.SCRIPT], 1),
    Workload("command-all", "The same with `--tests --margins --report`", FILE,
             ours.command("logitkit fit DATA --target y --tests --margins --report report.html")),
    *(Workload(f"command-{name}", f"`logitkit {name}`", FILE, ours.command(words, saved=True))
      for name, words in {
        "predict": "logitkit predict model.json DATA -o scored.csv",
        "evaluate": "logitkit evaluate model.json DATA",
        "export": "logitkit export model.json --to sql",
    }.items()),
]
# fmt: on
