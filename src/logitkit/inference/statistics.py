"""All that inference adds to a fitted model: covariance, statistics, profile limits and findings."""

from dataclasses import replace
from math import expm1, log
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block
from logitkit.engine.penalty import Penalty
from logitkit.engine.solve import solve
from logitkit.fitting.training import Training
from logitkit.inference.checks import check_assumptions
from logitkit.inference.covariance import Test
from logitkit.inference.hypotheses import tester
from logitkit.inference.likelihood import stored_profile
from logitkit.inference.random_effects import add_random_effects
from logitkit.inference.rows import copies
from logitkit.inference.sandwich import estimate_covariance, n_free
from logitkit.inference.typical import typical_values
from logitkit.model.covariance import DegreesOfFreedom
from logitkit.model.predictor import Predictor


def infer(model: Predictor, training: Training) -> None:
    """Fill in the fields of a new model that say how far its coefficients can be trusted."""
    model.statistics, model.why_no_covariance = _statistics(training), _why_no_covariance(training)
    own = training.family.model_fields(training.solution)
    model.findings += own.get("findings", [])
    if not model.why_no_covariance:
        estimated = estimate_covariance(training, model.statistics["n_observations"])
        model.covariance, model.covariance_root = estimated.matrix, estimated.root
        model.degrees = DegreesOfFreedom(estimated.df)
        model.profile = stored_profile(training, estimated.matrix)
        model.statistics |= estimated.statistics
        model.statistics |= _model_test(model, training) if model.slopes.size else {}
        model.findings += estimated.findings
    model.typical = typical_values(training)
    model.findings += check_assumptions(model, training)
    if training.prepared.random:
        add_random_effects(model, training)
    model.statistics |= own.get("statistics", {})
    if model.family.has_event and not training.options.reweighted:
        events = float(training.objective.class_weights[1])
        model.statistics["n_events"] = round(events) if abs(events - round(events)) < 1e-6 else events
    model.statistics |= {name: v.item() for name, v in model.statistics.items() if isinstance(v, np.generic)}


def _model_test(model: Predictor, training: Training) -> dict[str, Any]:
    """That all slopes are zero."""
    statistics, random = model.statistics, training.prepared.random
    if model.method.estimator == "firth" or model.method.covariance != "model" or random:
        # The null likelihood has no random effects, so a ratio to it would test those too: use Wald's test.
        name, test_of = tester(model, None if random else training)
        return described_test(name, test_of(np.arange(model.slopes.shape[1])))
    gain = max(statistics["loglik"] - statistics["loglik_null"], 0.0)
    df = statistics["n_params"] - training.objective.n_intercepts
    return described_test("likelihood ratio", Test(2 * gain, df))


def described_test(name: str, test: Test) -> dict[str, Any]:
    """The statistics of a model's test, if it has a result."""
    if not test.df or not np.isfinite(test.statistic):
        return {}
    figures = {f"model_{key}": value for key, value in test._asdict().items() if value is not None}
    return {"model_test": name, **figures, "model_p": test.p}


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
    binomials = saturated = 0.0  # see `_counts`
    if options.trials or (options.reweighted and options.weights):
        n, trials, binomials, saturated = map(float, objective.source.sum(_counts, 2**16))
    # Weights that are not counts are scaled to a mean of one, so that their own scale shows nowhere.
    scale = trials / objective.total_weight
    fitted, null = solution.loglik * scale, _null_loglik(training) * scale
    saturated *= scale
    binomials = 0.0 if options.reweighted else binomials

    n = int(n) if n % 1 == 0 else n
    penalized = training.method.estimator == "penalized"
    k = objective.n_intercepts + int(np.count_nonzero(solution.slopes)) if penalized else n_free(training)
    true_likelihood = not penalized and not options.reweighted
    cox_snell = -expm1(2 * (null - fitted) / trials)
    statistics = {
        "n_rows": training.prepared.n_rows,
        "n_dropped": training.prepared.n_dropped,
        "n_observations": n,
        "n_params": k,
        "df_residual": n * (objective.loss.n_classes - 1) - k,
        "loglik": fitted + binomials,
        "loglik_null": null + binomials,
        "deviance": max(2 * (saturated - fitted), 0.0),
        "null_deviance": max(2 * (saturated - null), 0.0),
        "aic": 2 * (k - fitted - binomials) if true_likelihood else None,
        "bic": k * log(n) - 2 * (fitted + binomials) if true_likelihood else None,
        "r2_mcfadden": 1 - fitted / null,
        "r2_cox_snell": cox_snell,
        "r2_nagelkerke": cox_snell / -expm1(2 * null / trials),
        "converged": solution.converged,
        "iterations": solution.iterations,
    }
    n_clusters = training.prepared.n_cluster_codes
    return statistics | {"n_clusters": n_clusters} if n_clusters else statistics


def _counts(block: Block) -> tuple[Floats, Floats, Floats | float, Floats | float]:
    """Copies of rows, trials, the log binomial coefficients, and the log-likelihood of a perfect fit."""
    counts = copies(block)
    if block.trials is None:
        return counts.sum(), counts.sum(), 0.0, 0.0
    shares = np.stack([block.target, 1.0 - block.target])
    binomials = gammaln(block.trials + 1) - gammaln(shares * block.trials + 1).sum(axis=0)
    saturated = xlogy(shares, shares).sum(axis=0) @ block.row_weights()
    return counts.sum(), counts @ block.trials, counts @ binomials, saturated


def _null_loglik(training: Training) -> float:
    """Without an offset, the best model with no columns predicts each class's share."""
    objective = training.objective
    if objective.intercept and objective.source.preview.offset is None:
        return float(xlogy(objective.class_weights, objective.class_weights / objective.total_weight).sum())
    if not objective.intercept:
        at_zero = objective.variant(penalty=Penalty()).first_order(np.zeros(objective.size))
        return -at_zero.value * objective.total_weight
    null = replace(training.problem.with_columns(np.arange(0)), strength=0.0)
    return solve(null.objective, gap=1e-10).loglik
