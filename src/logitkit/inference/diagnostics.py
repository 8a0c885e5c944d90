"""Checks on a fit: goodness of fit, variance inflation and influential rows."""

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block
from logitkit.errors import DataError
from logitkit.evaluation.ranking import Ranking
from logitkit.fitting.options import check_count
from logitkit.fitting.separation.columns import class_shares
from logitkit.fitting.training import Training
from logitkit.inference.covariance import inverse, inverse_information
from logitkit.inference.hypotheses import chi_square_table
from logitkit.inference.rows import deletion, rows_in_memory
from logitkit.inference.tables import Result, labels, method_note, require_covariance
from logitkit.model.predictor import Predictor

_MOST_DISTINCT = 2**20


def goodness_of_fit(predictor: Predictor, training: Training, groups: int = 10) -> Result:
    """The Hosmer-Lemeshow test; Pearson's statistic and the deviance, which are tests only with trials."""
    require_covariance(predictor, "tests")
    if training.options.reweighted or training.options.cluster:
        raise DataError(
            "Goodness-of-fit tests count each row as an independent draw, which sampling weights, class "
            "weights and clusters rule out. Look at the calibration curve of evaluate() instead."
        )
    loss, intercepts, slopes = predictor.loss, predictor.intercepts, predictor.slopes
    cuts = _risk_cuts(predictor, training, check_count("groups", groups, 3))

    def totals(block: Block) -> tuple[Floats, Floats, float]:
        expected, observed = (
            loss.probabilities(block.scores(slopes), intercepts),
            class_shares(block, loss.n_classes),
        )
        group, weights = np.searchsorted(cuts, _risk(expected)), block.row_weights()
        sums = [
            [np.bincount(group, row * weights, len(cuts) + 1) for row in rows]
            for rows in (observed, expected)
        ]
        return np.array(sums[0]), np.array(sums[1]), _pearson(observed, expected) @ weights

    observed, expected, pearson = training.source.sum(totals)
    # Fagerland and Hosmer's degrees of freedom for more than two classes.
    df = (len(cuts) - 1) * (loss.n_classes - 1) + (loss.n_classes - 2) * (predictor.family.ordered)
    statistics = [_pearson(observed, expected).sum(), pearson, predictor.statistics["deviance"]]
    residual_df = predictor.statistics["df_residual"]
    names, note = ["Hosmer-Lemeshow", "Pearson", "deviance"], method_note(predictor.method)
    table = chi_square_table(names, statistics, [max(df, 0), residual_df, residual_df], note)
    table["p"][(table["df"] <= 0) | [len(cuts) < 2, *[not training.options.trials] * 2]] = np.nan
    return table


def _risk_cuts(predictor: Predictor, training: Training, groups: int) -> Floats:
    """Values of `_risk` that part the rows at R's default quantiles. Tied rows stay together."""
    loss, intercepts, slopes = predictor.loss, predictor.intercepts, predictor.slopes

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


def variance_inflation(predictor: Predictor, training: Training) -> Result:
    """Fox and Monette's generalised factor for each term, and its root on the scale of one column."""
    require_covariance(predictor, "variances to inflate")
    m, encoding = training.objective.n_intercepts, predictor.encoding
    covariance = training.raw_covariance(inverse_information(training.solution))[m:, m:]
    precision = inverse(covariance) if len(covariance) else covariance
    term_of = np.tile(encoding.term_of, len(predictor.slopes))
    blocks = [np.ix_(term_of == term, term_of == term) for term in range(len(encoding.terms))]
    logs = np.array(
        [np.linalg.slogdet(covariance[at])[1] + np.linalg.slogdet(precision[at])[1] for at in blocks]
    )
    df = np.array(encoding.widths) * len(predictor.slopes)
    with np.errstate(over="ignore"):
        columns = {"df": df, "gvif": np.exp(logs), "vif": np.exp(logs / df)}
    return Result(
        labels([term.label for term in encoding.terms], None) | columns, method_note(predictor.method)
    )


def influence(predictor: Predictor, training: Training) -> Result:
    """Each row's leverage and Cook's distance; with frequency weights, those of one of its copies."""
    require_covariance(predictor, "leverages")
    objective, table = training.objective, training.prepared.table
    rows_in_memory(training.source, "A figure for each row")
    assert table is not None
    loss, (intercepts, slopes) = objective.loss, objective.split(training.solution.theta)
    bread = inverse_information(training.solution, training.held)

    def measure(block: Block) -> tuple[list[Floats]]:
        leverage, _, distance = deletion(loss, block, intercepts, slopes, bread)
        return ([np.stack([leverage, distance])],)

    leverage, distance = np.hstack(objective.sum(measure)[0])
    distance /= objective.size * training.problem.unit_weight
    columns = {"row": np.asarray(table.origin.numbers), "leverage": leverage, "cooks_distance": distance}
    return Result(columns, method_note(predictor.method))
