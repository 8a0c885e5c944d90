"""The figures that follow from a tally."""

import numpy as np

from logitkit.evaluation.calibration import Z_95, calibration_figures
from logitkit.evaluation.ranking import Ranking
from logitkit.evaluation.tally import Tally


def metrics(tally: Tally, ordinal: bool, intervals: bool) -> dict[str, float]:
    """Every figure by name. One that the rows do not define is NaN."""
    confusion = tally.confusion
    n, observed = confusion.sum(), confusion.sum(axis=1)
    is_binary = len(confusion) == 2
    by_class = class_rates(confusion)
    # As in scikit-learn: the event's rates or the mean over the classes that occur, an undefined rate as 0.
    counted = np.array([False, True]) if is_binary else observed + confusion.sum(axis=0) > 0
    aucs = [ranking.auc for ranking in tally.rankings if ranking.n_events]
    distance = np.abs(np.subtract.outer(np.arange(len(confusion)), np.arange(len(confusion))))
    shares = observed[observed > 0] / n
    figures = {
        "n": n,
        "accuracy": np.trace(confusion) / n,
        **{name: np.nan_to_num(rates[counted]).mean() for name, rates in by_class.items()},
        "log_loss": tally.log_loss / n,
        "brier": tally.squared_error / n,
        "auc": np.mean(aucs) if aucs else np.nan,
    }
    if is_binary:
        figures |= _binary_metrics(tally.rankings[0], intervals)
        figures["specificity"] = by_class["recall"][0]
    if ordinal:
        figures["mae"] = (confusion * distance).sum() / n
        figures["weighted_kappa"] = _kappa(confusion, distance**2)
    figures |= {
        "kappa": _kappa(confusion, distance > 0),
        "balanced_accuracy": np.nanmean(by_class["recall"]),
        "baseline_accuracy": shares.max(),
        "baseline_log_loss": shares @ np.log(1 / shares),
    }
    if any(ranking.dropped_bits for ranking in tally.rankings):
        errors = [ranking.auc_pooling_error for ranking in tally.rankings if ranking.n_events]
        figures["auc_pooling_error"] = np.mean(errors) if errors else np.nan
    return {name: float(value) for name, value in figures.items()}


def class_rates(confusion: np.ndarray) -> dict[str, np.ndarray]:
    """Precision, recall and F1 of each class."""
    right, observed, predicted = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return {
            "precision": right / predicted,
            "recall": right / observed,
            "f1": 2 * right / (observed + predicted),
        }


def _binary_metrics(ranking: Ranking, intervals: bool) -> dict[str, float]:
    se = ranking.auc_se if intervals else np.nan
    return {
        "auc_se": se,
        "auc_lower": np.maximum(ranking.auc - Z_95 * se, 0),
        "auc_upper": np.minimum(ranking.auc + Z_95 * se, 1),
        "gini": 2 * ranking.auc - 1,
        "ks": ranking.ks,
        "average_precision": ranking.average_precision,
        "lift": ranking.lift(0.1),
        **calibration_figures(ranking, intervals),
    }


def _kappa(confusion: np.ndarray, disagreement: np.ndarray) -> float:
    by_chance = confusion.sum(axis=1) @ disagreement @ (confusion.sum(axis=0) / confusion.sum())
    return 1 - (confusion * disagreement).sum() / by_chance if by_chance else np.nan
