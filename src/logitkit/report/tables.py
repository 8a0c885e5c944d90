"""The report's tables, as rows of text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.data.messages import listing
from logitkit.inference import random_effects
from logitkit.inference import tables as estimates
from logitkit.inference.result import Result
from logitkit.model.formatting import (
    amount,
    caveats,
    class_outcome,
    figure,
    p_value,
    random_test,
    ratio,
    ratio_names,
    references,
)
from logitkit.plot import style, terms
from logitkit.plot.forest import on_log_axis

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation
    from logitkit.model.predictor import Predictor

_MAX_TERMS = 50
_MAX_CLASSES = 20

_METRICS = {
    "accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "precision": "Precision",
    "recall": "Recall", "specificity": "Specificity", "f1": "F1", "kappa": "Kappa",
    "weighted_kappa": "Weighted kappa", "mae": "Mean absolute error", "log_loss": "Log loss",
    "brier": "Brier score", "auc": "AUC", "average_precision": "Average precision", "ks": "KS",
    "gini": "Gini", "lift": "Lift in the top 10%", "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept", "observed_expected": "Observed / expected",
}  # fmt: skip
_STATISTICS = {
    "n_rows": "Rows used", "n_dropped": "Rows dropped", "n_clusters": "Clusters", "n_params": "Parameters",
    "n_sets": "Matched sets", "n_strata": "Strata", "df_design": "Design degrees of freedom",
    "loglik": "Log-likelihood", "loglik_null": "Null log-likelihood", "deviance": "Deviance", "aic": "AIC",
    "bic": "BIC", "r2_mcfadden": "McFadden's R²", "r2_nagelkerke": "Nagelkerke's R²",
}  # fmt: skip


class Forest(NamedTuple):
    """Places along a logarithmic axis, in per cent of its length."""

    ticks: dict[str, float]
    rows: list[list[float]]  # estimate, lower limit and upper limit


class Table(NamedTuple):
    heading: str
    names: list[str]
    numbers: dict[str, list[str]]
    notes: list[str]
    forest: Forest | None = None
    groups: list[str] | None = None  # each row's class


def odds_ratios(model: Predictor, ratios: Result, level: float) -> Table | None:
    rows, n_terms = terms.prominent_rows(model, ratios, _MAX_TERMS)
    if not rows.size:
        return None
    shown = {name: values[rows].tolist() for name, values in ratios.items()}
    groups = [class_outcome(model, label) for label in shown.get("class", [])]
    numbers = {"Odds ratio": list(map(ratio, shown["estimate"]))}
    if model.covariance is not None:
        limits = zip(shown["lower"], shown["upper"], strict=True)
        numbers[f"{100 * level:g}% interval"] = [f"{ratio(low)} – {ratio(high)}" for low, high in limits]
        numbers["p"] = list(map(p_value, shown["p"]))

    notes = [f"Note: {ratios.method}."] if ratios.method else []
    notes += caveats(model)
    n_zeros = np.count_nonzero(ratios["estimate"] == 1)
    if len(rows) < n_terms:
        zeros = f", of which {n_zeros:,} have no effect" if n_zeros else ""
        notes.append(f"These are the {len(rows)} strongest of {n_terms:,} terms{zeros}.")
    if levels := [f"{name}[{level}]" for name, level in references(model).items()]:
        notes.append(f"Levels are compared with {listing([style.short(name, 60) for name in levels])}.")
    places = _forest(*on_log_axis(np.array([shown[name] for name in ("estimate", "lower", "upper")])))
    return Table("Term", ratio_names(shown), numbers, notes, places, groups)


def _forest(logs: np.ndarray, low: float, high: float) -> Forest:
    def place(log: Any) -> Any:
        return np.round(100 * (log - low) / (high - low), 1).tolist()

    ticks = {"1": place(0.0)}
    for value in style.log_locator(*np.exp([low, high])).tick_values(*np.exp([low, high])):
        at = place(np.log(value)) if value > 0 else 0
        if 3 < at < 97 and all(abs(at - taken) > 15 for taken in ticks.values()):
            ticks.setdefault(f"{value:.9g}", at)
    return Forest(ticks, place(logs.T))


def variances(model: Predictor, level: float) -> Table:
    table = random_effects.variances(model, level)
    limits = zip(table["lower"].tolist(), table["upper"].tolist(), strict=True)
    numbers = {
        "Groups": list(map(figure, table["n_groups"].tolist())),
        "SD": [figure(sd, 3) for sd in table["sd"].tolist()],
        f"{100 * level:g}% interval": [f"{figure(low, 3)} – {figure(high, 3)}" for low, high in limits],
    }
    for name, heading in {"correlation": "Correlation with the first", "icc": "ICC"}.items():
        if name in table:
            numbers[heading] = [figure(value, 3) for value in table[name].tolist()]
    names = [f"{term} by {group}" for group, term in zip(table["group"], table["term"], strict=True)]
    return Table("Random effect", names, numbers, [f"{random_test(model.statistics)}."])


def classes(evaluation: Evaluation) -> Table:
    table = evaluation.by_class()
    rows, n_classes = style.largest(table["n"], _MAX_CLASSES), len(evaluation.classes)
    numbers = {"n": [amount(n) for n in table["n"][rows].tolist()]}
    for name in ("precision", "recall", "f1", "auc"):
        numbers[_METRICS[name]] = [f"{value:.3f}" if value == value else "–" for value in table[name][rows]]
    notes = (
        [f"These are the {len(rows)} commonest of {n_classes:,} classes."] if len(rows) < n_classes else []
    )
    return Table("Class", list(map(str, table["class"][rows])), numbers, notes)


def _intercepts(model: Predictor) -> dict[str, str]:
    """The first few intercepts, or an ordinal model's thresholds, with their standard errors."""
    rows = np.arange(min(len(model.intercepts), _MAX_CLASSES) if model.method.intercept else 0)
    if model.family.ordered:
        table = estimates.thresholds(model)
        names = [f"Threshold {term}" for term in table["term"][rows]]
    else:
        table, rows = estimates.coefficients(model), rows * (model.slopes.shape[1] + 1)
        names = [f"Intercept of {table['class'][i]}" if "class" in table else "Intercept" for i in rows]
    values = zip(names, table["estimate"][rows], table["se"][rows], strict=True)
    return {name: figure(b, 3) + (f" (se {figure(se, 3)})" if se == se else "") for name, b, se in values}


def metrics(evaluation: Evaluation) -> dict[str, str]:
    figures = evaluation.metrics
    labelled = _labelled(figures, _METRICS)
    for key, label in _METRICS.items():
        if np.isfinite(figures.get(f"{key}_lower", np.nan)):
            labelled[label] += f" ({figures[f'{key}_lower']:z.2f} to {figures[f'{key}_upper']:z.2f})"
    return labelled


def statistics(model: Predictor) -> dict[str, str]:
    known = model.statistics
    labelled = _labelled(known, _STATISTICS)
    if isinstance(known.get("model_p"), float):
        labelled["p against the null model"] = p_value(known["model_p"])
    if "converged" in known:
        labelled["Converged"] = "yes" if known["converged"] else "no"
    return labelled | _intercepts(model)


def _labelled(values: Mapping[str, Any], labels: Mapping[str, str]) -> dict[str, str]:
    known = {
        label: value for key, label in labels.items() if isinstance(value := values.get(key), int | float)
    }
    return {
        label: f"{value:,}" if isinstance(value, int) else f"{value:z,.{1 if abs(value) >= 20 else 3}f}"
        for label, value in known.items()
        if value == value
    }
