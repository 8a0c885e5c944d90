"""The report's tables, as rows of text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.data.factors import Levels
from logitkit.data.messages import listing
from logitkit.inference import tables as estimates
from logitkit.model.formatting import figure, p_value, ratio
from logitkit.plot.style import largest
from logitkit.plot.terms import drawable_ratios, prominent_rows

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation
    from logitkit.model.predictor import Predictor

_MAX_TERMS = 60
_MAX_CLASSES = 30

_METRICS = {
    "accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy", "precision": "Precision", "recall": "Recall",
    "specificity": "Specificity", "f1": "F1", "kappa": "Kappa", "weighted_kappa": "Weighted kappa",
    "mae": "Mean absolute error", "log_loss": "Log loss", "brier": "Brier score", "auc": "AUC",
    "average_precision": "Average precision", "ks": "KS", "gini": "Gini", "lift": "Lift in the top 10%",
    "calibration_slope": "Calibration slope", "calibration_intercept": "Calibration intercept",
}  # fmt: skip
_STATISTICS = {
    "n_rows": "Rows used", "n_dropped": "Rows dropped", "n_clusters": "Clusters", "n_params": "Parameters",
    "loglik": "Log-likelihood", "loglik_null": "Null log-likelihood", "deviance": "Deviance", "aic": "AIC",
    "bic": "BIC", "r2_mcfadden": "McFadden's R²", "r2_nagelkerke": "Nagelkerke's R²",
}  # fmt: skip


class Table(NamedTuple):
    columns: dict[str, list[str]]
    note: str = ""
    n_labels: int = 1  # the first columns hold names, the others numbers


class Forest(NamedTuple):
    """Places along a logarithmic axis, in per cent of its length."""

    one: float
    rows: list[list[float]]  # estimate, lower limit and upper limit


def odds_ratios(model: Predictor) -> tuple[Table, Forest] | None:
    rows = prominent_rows(model, _MAX_TERMS)
    if not rows.size:
        return None
    table = estimates.odds_ratios(model)
    shown = {name: values[rows].tolist() for name, values in table.items()}
    columns = {name.title(): list(map(str, shown[name])) for name in ("class", "term") if name in shown}
    n_labels = len(columns)
    columns["Odds ratio"] = list(map(ratio, shown["estimate"]))
    if model.covariance is not None:
        columns["95% interval"] = [
            f"{ratio(a)} – {ratio(b)}" for a, b in zip(shown["lower"], shown["upper"], strict=True)
        ]
        columns["p"] = list(map(p_value, shown["p"]))

    factors = (factor for term in model.encoding.terms for factor in term.factors)
    compared = dict.fromkeys(f.variable for f in factors if isinstance(f, Levels) and not f.full)
    references = [f"{name}[{model.encoding.categorical(name).level_names[0]}]" for name in compared]
    notes = [
        f"The {len(rows)} strongest of {model.slopes.size:,} terms; coefficients() has them all"
        * (len(rows) < model.slopes.size),
        f"Levels are compared with {listing(references)}" * bool(references),
        table.note[:1].upper() + table.note[1:],
    ]
    return Table(columns, " ".join(f"{note}." for note in notes if note), n_labels), _forest(table, rows)


def _forest(table: estimates.Result, rows: np.ndarray) -> Forest:
    logs = np.log(drawable_ratios(table, rows))
    logs = np.where(np.isnan(logs), logs[0], logs)
    # One wild interval must not flatten the rest: it runs off the edge.
    reach = 3 * np.abs(logs[0]).max() or 1.0
    low, high = max(min(logs.min(), 0), -reach), min(max(logs.max(), 0), reach)
    places = np.clip(4 + 92 * (np.append(logs.T, 0) - low) / (high - low or 1.0), 0, 100).round(1)
    return Forest(places[-1], places[:-1].reshape(-1, 3).tolist())


def intercepts(model: Predictor) -> Table | None:
    """An ordinal model's thresholds, or the intercepts, in log odds."""
    if model.kind == "ordinal":
        table, rows = estimates.thresholds(model), np.arange(len(model.intercepts))
    elif model.method.intercept:
        table, rows = (
            estimates.coefficients(model),
            np.arange(len(model.intercepts)) * (model.slopes.shape[1] + 1),
        )
    else:
        return None
    shown = {name: values[rows[:_MAX_CLASSES]].tolist() for name, values in table.items()}
    names = (
        {"estimate": "Log odds", "se": "Std. error"}
        if model.covariance is not None
        else {"estimate": "Log odds"}
    )
    columns = {"": list(map(str, shown.get("class", shown["term"])))}
    columns |= {heading: [figure(value, 3) for value in shown[name]] for name, heading in names.items()}
    return Table(columns, f"The first {_MAX_CLASSES} of {len(rows):,}." * (len(rows) > _MAX_CLASSES))


def classes(evaluation: Evaluation) -> Table:
    table = evaluation.by_class()
    rows = largest(table["n"], _MAX_CLASSES)
    columns = {
        "Class": list(map(str, table["class"][rows])),
        "n": [figure(n, 1) for n in table["n"][rows].tolist()],
    }
    for name in ("precision", "recall", "f1", "auc"):
        columns[_METRICS[name]] = [f"{value:.3f}" if value == value else "–" for value in table[name][rows]]
    return Table(
        columns, f"The {len(rows)} commonest of {len(table['n']):,} classes." * (len(rows) < len(table["n"]))
    )


def metrics(evaluation: Evaluation) -> dict[str, str]:
    return _labelled(evaluation.metrics, _METRICS)


def statistics(model: Predictor) -> dict[str, str]:
    known = model.statistics
    labelled = _labelled(known, _STATISTICS)
    if isinstance(known.get("model_p"), float):
        labelled["p against the null model"] = p_value(known["model_p"])
    if "converged" in known:
        labelled["Converged"] = "yes" if known["converged"] else "no"
    return labelled


def _labelled(values: Mapping[str, Any], labels: Mapping[str, str]) -> dict[str, str]:
    known = {
        label: value for key, label in labels.items() if isinstance(value := values.get(key), int | float)
    }
    return {
        label: f"{value:,}" if isinstance(value, int) else f"{value:z,.{1 if abs(value) >= 100 else 3}f}"
        for label, value in known.items()
        if value == value
    }
