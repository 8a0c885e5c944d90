"""All that inference adds to a fitted model: covariance, statistics and, for Firth, profile limits."""

from dataclasses import replace
from math import expm1, log
from typing import Any

import numpy as np
from scipy.special import chdtrc, gammaln, xlogy

from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block
from logitkit.engine.solve import solve
from logitkit.fitting.training import Training
from logitkit.inference.covariance import covariance
from logitkit.inference.hypotheses import tester
from logitkit.inference.likelihood import profile_table
from logitkit.inference.rows import copies
from logitkit.inference.tables import STORED_LEVEL


def infer(training: Training) -> dict[str, Any]:
    """The fields `covariance`, `why_no_covariance`, `profile` and `statistics` of a `Predictor`."""
    statistics, why = _statistics(training), _why_no_covariance(training)
    if why:
        return {"why_no_covariance": why, "statistics": _plain(statistics)}
    matrix, method = covariance(training, statistics["n_observations"]), training.method
    if df := statistics["n_params"] - training.objective.n_intercepts:
        name, statistic = "likelihood ratio", 2 * max(statistics["loglik"] - statistics["loglik_null"], 0.0)
        if method.estimator == "firth" or method.covariance != "model":
            name, test = tester(training, matrix)
            statistic = test(np.arange(training.encoding.n_columns))
        if np.isfinite(statistic):
            p = float(chdtrc(df, statistic))
            statistics |= {"model_test": name, "model_statistic": statistic, "model_df": df, "model_p": p}
    profiled = method.estimator == "firth" and method.covariance == "model"
    profile = profile_table(training, STORED_LEVEL, tests=True) if profiled else None
    return {"covariance": matrix, "profile": profile, "statistics": _plain(statistics)}


def _plain(statistics: dict[str, Any]) -> dict[str, Any]:
    return {name: v.item() if isinstance(v, np.generic) else v for name, v in statistics.items()}


def _why_no_covariance(training: Training) -> str:
    if training.method.estimator == "penalized":
        return (
            "A penalty biases the estimates, so ordinary errors and p-values would "
            "mislead. Fit without one, or judge the model with validate()."
        )
    if training.solution.hessian is None:
        return (
            "Gradient descent stops short of the optimum, where errors are defined. Use the default solver."
        )
    return "" if training.solution.converged else f"The fit did not converge: {training.solution.status}."


def _statistics(training: Training) -> dict[str, Any]:
    objective, solution, options = training.objective, training.solution, training.options
    n = trials = training.prepared.n_rows if options.reweighted else objective.total_weight
    ways = saturated = 0.0
    if options.trials or (options.reweighted and options.weights):
        n, trials, ways, saturated = map(float, objective.source.sum(_counts, 2**16))
    # Weights that are not counts are scaled to a mean of one, so that their own scale shows nowhere.
    scale = trials / objective.total_weight
    fitted, null = solution.loglik * scale, _null_loglik(training) * scale
    saturated *= scale
    ways *= not options.reweighted

    n = int(n) if n % 1 == 0 else n
    penalized = training.method.estimator == "penalized"
    k = objective.n_intercepts + int(np.count_nonzero(solution.slopes)) if penalized else objective.size
    k -= 0 if training.held is None else int(training.held.sum())
    true_likelihood = not penalized and not options.reweighted
    cox_snell = -expm1(2 * (null - fitted) / trials)
    statistics = {
        "n_rows": training.prepared.n_rows,
        "n_dropped": training.prepared.n_dropped,
        "n_observations": n,
        "n_params": k,
        "df_residual": n * (objective.loss.n_classes - 1) - k,
        "loglik": fitted + ways,
        "loglik_null": null + ways,
        "deviance": max(2 * (saturated - fitted), 0.0),
        "null_deviance": max(2 * (saturated - null), 0.0),
        "aic": 2 * (k - fitted - ways) if true_likelihood else None,
        "bic": k * log(n) - 2 * (fitted + ways) if true_likelihood else None,
        "r2_mcfadden": 1 - fitted / null,
        "r2_cox_snell": cox_snell,
        "r2_nagelkerke": cox_snell / -expm1(2 * null / trials),
        "converged": solution.converged,
        "iterations": solution.iterations,
    }
    clusters = training.prepared.clusters
    return statistics | {"n_clusters": len(clusters)} if clusters else statistics


def _counts(block: Block) -> tuple[Floats, Floats, Floats | float, Floats | float]:
    """Copies of rows, trials, the log binomial coefficients, and the log-likelihood of a perfect fit."""
    counts = copies(block)
    if block.trials is None:
        return counts.sum(), counts.sum(), 0.0, 0.0
    shares = np.stack([block.target, 1.0 - block.target])
    ways = gammaln(block.trials + 1) - gammaln(shares * block.trials + 1).sum(axis=0)
    return (
        counts.sum(),
        counts @ block.trials,
        counts @ ways,
        xlogy(shares, shares).sum(axis=0) @ block.row_weights(),
    )


def _null_loglik(training: Training) -> float:
    """Without an offset, the best model with no columns predicts each class's share."""
    objective = training.objective
    if objective.intercept and objective.source.preview.offset is None:
        return float(xlogy(objective.class_weights, objective.class_weights / objective.total_weight).sum())
    null = replace(training.problem.with_columns(np.arange(0)), strength=0.0).objective
    return (
        -null.first_order(np.empty(0)).value * null.total_weight
        if not null.size
        else solve(null, gap=1e-10).loglik
    )
