"""Checks on a fit: goodness of fit, variance inflation and influential rows."""

from typing import Any

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block
from logitkit.errors import DataError
from logitkit.evaluation.ranking import Ranking
from logitkit.fitting.options import check_count
from logitkit.fitting.separation.columns import class_shares
from logitkit.fitting.training import Training
from logitkit.inference.covariance import Test, information_root, inverse_information
from logitkit.inference.hypotheses import slope_places, test_table
from logitkit.inference.result import Result, require_covariance, table_of, texts
from logitkit.inference.rows import deletion, require_independent_rows, rows_in_memory, with_intercepts
from logitkit.model.predictor import Predictor

_MOST_DISTINCT = 2**20


def goodness_of_fit(model: Predictor, training: Training, groups: int = 10) -> Result:
    """The Hosmer-Lemeshow test; Pearson's statistic and the deviance, which are tests only with trials."""
    require_covariance(model, "tests")
    require_independent_rows(model, "A test of fit")
    if training.options.reweighted or training.options.cluster or training.options.strata:
        raise DataError(
            "Goodness-of-fit tests count each row as an independent draw, which sampling weights, class "
            "weights, strata and clusters rule out. Look at the calibration curve of evaluate() instead."
        )
    loss, intercepts, slopes = model.loss, model.intercepts, model.slopes
    cuts = _risk_cuts(model, training, check_count("groups", groups, 3))
    n_groups = len(cuts) + 1

    def totals(block: Block) -> tuple[Floats, Floats, float]:
        expected = loss.probabilities(block.scores(slopes), intercepts)
        observed = class_shares(block, loss.n_classes)
        group, weights = np.searchsorted(cuts, _risk(expected)), block.row_weights()
        sums: Floats = np.array([np.bincount(group, p * weights, n_groups) for p in (*observed, *expected)])
        return sums[: loss.n_classes], sums[loss.n_classes :], _pearson(observed, expected) @ weights

    observed, expected, pearson = training.source.sum(totals)
    # Fagerland and Hosmer's degrees of freedom for more than two classes.
    df = (n_groups - 2) * (loss.n_classes - 1) + (loss.n_classes - 2 if model.family.ordered else 0)
    statistics = [_pearson(observed, expected).sum(), pearson, model.statistics["deviance"]]
    residual_df = model.statistics["df_residual"]
    tests = map(Test, statistics, [max(df, 0), residual_df, residual_df])
    table = test_table(model, dict(zip(["Hosmer-Lemeshow", "Pearson", "deviance"], tests, strict=True)))
    table["p"][(table["df"] <= 0) | [n_groups < 3, *[not training.options.trials] * 2]] = np.nan
    return table


def _risk_cuts(model: Predictor, training: Training, groups: int) -> Floats:
    """Values of `_risk` that part the rows at R's default quantiles. Tied rows stay together."""
    loss, intercepts, slopes = model.loss, model.intercepts, model.slopes

    def rank(block: Block) -> Ranking:
        risk = _risk(loss.probabilities(block.scores(slopes), intercepts))
        return Ranking.of(risk, np.zeros(block.n_rows, dtype=bool), block.weights)

    ranking = training.source.reduce(rank, lambda a, b: a.merged(b).at_most(_MOST_DISTINCT), 2**19)
    risks, below = ranking.odds[::-1], np.cumsum(ranking.others[::-1])
    last = np.searchsorted(below, (below[-1] - 1) * np.arange(1, groups) / groups, side="right")
    last = np.unique(last[last < len(risks) - 1])
    return (risks[last] + risks[last + 1]) / 2


def _risk(probabilities: Floats) -> Floats:
    """The odds against the first class."""
    return probabilities[1:].sum(axis=0) / np.maximum(probabilities[0], 1e-300)


def _pearson(observed: Floats, expected: Floats) -> Floats:
    return ((observed - expected) ** 2 / np.maximum(expected, 1e-300)).sum(axis=0)


def variance_inflation(model: Predictor, training: Training) -> Result:
    """Fox and Monette's generalised factor for each term, and its root on the scale of one column."""
    require_covariance(model, "variances to inflate")
    encoding = model.encoding
    places = slope_places(model, np.arange(encoding.n_columns)) - len(model.intercepts)
    root = training.raw_map(information_root(training.solution, training.free)).T
    slopes = model.family.blocks(encoding.n_columns, model.method.intercept)["slopes"]
    root = root[:, slopes][:, places] if len(places) else np.empty((0, 0))
    varies = root.any(axis=0)  # a slope that its sign holds at zero does not
    term_of = np.tile(encoding.term_of, len(model.slopes))[places[varies]]
    # With R'R the covariance, a term's factor is the product of its determinants in that and in its inverse.
    triangle = np.linalg.qr(root[:, varies], "r")
    pair = np.array([triangle, np.linalg.inv(triangle).T])
    blocks: Any = [np.linalg.qr(pair[:, :, term_of == term], "r") for term in range(len(encoding.terms))]
    logs = np.array([2 * np.log(np.abs(block.diagonal(0, 1, 2))).sum() for block in blocks])
    df = np.bincount(term_of, minlength=len(blocks))
    with np.errstate(over="ignore", invalid="ignore"):
        columns = {"df": df, "gvif": np.exp(logs), "vif": np.exp(logs / df)}
    return table_of(model, {"term": texts([term.label for term in encoding.terms])} | columns)


def influence(model: Predictor, training: Training) -> Result:
    """Each row's leverage and Cook's distance; with frequency weights, those of one of its copies."""
    require_covariance(model, "leverages")
    require_independent_rows(model, "A row's influence")
    objective, table = training.objective, training.prepared.table
    rows_in_memory(training.source, "A figure for each row")
    assert table is not None
    loss, (intercepts, slopes) = objective.loss, objective.split(training.solution.theta)
    bread = with_intercepts(objective, inverse_information(training.solution, training.free))

    def measure(block: Block) -> tuple[list[Floats]]:
        leverage, _, distance = deletion(loss, block, intercepts, slopes, bread)
        return ([np.stack([leverage, distance])],)

    leverage, distance = np.hstack(objective.sum(measure)[0])
    distance /= max(model.statistics["n_params"], 1) * training.problem.unit_weight
    columns = {"row": np.asarray(table.origin.numbers), "leverage": leverage, "cooks_distance": distance}
    return table_of(model, columns)
