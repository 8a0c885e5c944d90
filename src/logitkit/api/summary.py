"""What `print(model)` and the command show."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.api.layout import Section, table_section
from logitkit.data.messages import listing
from logitkit.inference import tables
from logitkit.model.formatting import decimals_for, figure, p_value

if TYPE_CHECKING:
    from logitkit.api.model import Model
    from logitkit.evaluation import Evaluation
    from logitkit.model.predictor import Predictor

_KINDS = {"binary": "Binary", "multinomial": "Multinomial", "ordinal": "Ordinal", "ovr": "One-vs-rest"}
_ESTIMATORS = {
    "likelihood": "maximum likelihood",
    "firth": "Firth's penalised likelihood",
    "penalized": "maximum likelihood within the signs",  # at a penalty of zero
}
_PENALTIES = {0.0: "ridge", 1.0: "lasso"}
_MOST_CLASSES = 12  # in a confusion matrix
_METRICS = (
    ("accuracy", "baseline_accuracy", "balanced_accuracy", "kappa"),
    ("precision", "recall", "specificity", "f1"),
    ("log_loss", "baseline_log_loss", "brier"),
    ("auc", "auc_lower", "auc_upper", "ks", "gini", "mae", "weighted_kappa"),
    ("average_precision", "lift", "calibration_intercept", "calibration_slope"),
)


def model_sections(
    model: Model, level: float = 0.95, interval: str | None = None, per: Mapping[str, float] | None = None
) -> list[Section]:
    """The model, its coefficients with their odds ratios, and its fit."""
    sections = [
        heading(model),
        _coefficients(model, tables.odds_ratios(model, per, level, interval, model.training), level),
    ]
    if model.kind == "ordinal":
        thresholds = tables.thresholds(model, level, interval, model.training)
        sections.append(limits_section("Thresholds", _without(thresholds, "z", "p"), level))
    if lines := _fit_statistics(model.statistics):
        sections.append(Section("", lines))
    return sections


def heading(model: Predictor) -> Section:
    return Section(f"{_KINDS[model.kind]} logistic regression of {model.roles.target}", _description(model))


def finding_sections(model: Predictor) -> list[Section]:
    return [Section("Findings", [f"- {each.message}" for each in model.findings])] * bool(model.findings)


def evaluation_sections(evaluation: Evaluation) -> list[Section]:
    metrics, classes = evaluation.metrics, evaluation.classes
    groups = [[name for name in group if np.isfinite(metrics.get(name, np.nan))] for group in _METRICS]
    lines = ["   ".join(f"{name} {metrics[name]:.4f}" for name in group) for group in groups if group]
    sections = [Section(f"Evaluation, {evaluation.sample} ({evaluation.size})", lines)]
    if len(classes) <= _MOST_CLASSES:
        matrix = {f"predicted {c}": counts for c, counts in zip(classes, evaluation.confusion.T, strict=True)}
        title = "" if evaluation.threshold is None else f"At the threshold {evaluation.threshold:.4g}"
        sections.append(table_section(title, {"observed": np.array(classes, object), **matrix}))
    if len(classes) > 2:
        sections.append(table_section("", evaluation.by_class()))
    return sections


def limits_section(title: str, table: tables.Result, level: float) -> Section:
    """A table whose `lower` and `upper` are headed by their level. They bound any odds ratio in it."""
    names = {side: f"{side} {100 * level:g}%" for side in ("lower", "upper")}
    renamed = tables.Result({names.get(name, name): values for name, values in table.items()}, table.note)
    if "odds ratio" not in table:
        return table_section(title, renamed)
    ratio = partial(figure, decimals=decimals_for(table["odds ratio"] - 1, least=3))
    return table_section(title, renamed, dict.fromkeys(["odds ratio", *names.values()], ratio))


def _without(table: tables.Result, *names: str) -> tables.Result:
    return tables.Result({name: values for name, values in table.items() if name not in names}, table.note)


def _description(model: Predictor) -> list[str]:
    classes, roles, statistics = [str(label) for label in model.classes], model.roles, model.statistics
    if model.kind == "ordinal":
        outcome = f"Levels: {' < '.join(classes)}. Odds ratios above 1 favour the higher ones."
    elif model.kind != "binary":
        reference = f" The reference is {classes[0]}." * (len(model.slopes) < len(classes))
        outcome = f"Classes: {listing(classes)}.{reference}"
    elif roles.trials:
        outcome = f"Event: a success, of which {roles.target} counts those out of {roles.trials}."
    else:
        outcome = f"Event: {roles.target} = {classes[1]}, against {classes[0]}."
    if model.threshold is not None:
        outcome += f" It is predicted above a probability of {model.threshold:.4g}."

    counts = {
        "used": statistics.get("n_rows"),
        "dropped": statistics.get("n_dropped"),
        "observations": roles.weights and statistics.get("n_observations"),
        "events": statistics.get("n_events"),
        "clusters": statistics.get("n_clusters"),
    }
    design = {
        "frequency weights": roles.weights,
        "sampling weights": roles.sampling_weights,
        "class weights": model.method.class_weights
        and listing([f"{w:.4g}" for w in model.method.class_weights]),
        "offset": model.encoding.offset,
        "clusters": roles.cluster,
    }
    lines = {
        "Rows": ", ".join(f"{figure(n, 1)} {what}" for what, n in counts.items() if n),
        "Design": "; ".join(f"{role} {name}" for role, name in design.items() if name),
        "Reference levels": listing([f"{name} = {level}" for name, level in model.reference_levels.items()]),
        "Method": _method(model),
    }
    return [outcome, *(f"{heading}: {text}." for heading, text in lines.items() if text)]


def _method(model: Predictor) -> str:
    method = model.method
    name = _ESTIMATORS[method.estimator]
    if method.penalty:
        name = _PENALTIES.get(method.l1_ratio, f"elastic net (l1_ratio {method.l1_ratio:g})")
        name += f", penalty {method.penalty:.4g}{' by cross-validation' * method.cross_validated}"
        name += ", on standardised numbers" * method.standardize
    if (converged := model.statistics.get("converged")) is None:
        return name
    outcome, steps = "converged" if converged else "NOT CONVERGED", model.statistics.get("iterations")
    return f"{name}; {outcome} after {figure(steps)} iterations of {method.solver}"


def _coefficients(model: Predictor, odds: tables.Result, level: float) -> Section:
    table = tables.coefficients(model)
    columns = _without(table, "lower", "upper") | {"p": odds["p"], "odds ratio": odds["estimate"]}
    columns |= {"lower": odds["lower"], "upper": odds["upper"]}
    shown = (table["estimate"] != 0) | (model.method.estimator != "penalized")
    zeros = f"{np.count_nonzero(~shown):,} at zero not shown" * (not shown.all())
    visible = tables.Result({name: values[shown] for name, values in columns.items()}, odds.note, zeros)
    return limits_section("Coefficients and odds ratios", visible, level)


def _fit_statistics(statistics: Mapping[str, Any]) -> list[str]:
    def line(decimals: int, **labels: str) -> str:
        known = {
            label: value for key, label in labels.items() if isinstance(value := statistics.get(key), float)
        }
        return "   ".join(f"{label} {value:,.{decimals}f}" for label, value in known.items())

    lines = [
        line(2, loglik="Log-likelihood", loglik_null="null", deviance="deviance", aic="AIC", bic="BIC"),
        line(3, r2_mcfadden="Pseudo R2: McFadden", r2_nagelkerke="Nagelkerke"),
    ]
    if isinstance(p := statistics.get("model_p"), float):
        test = f"{line(2, model_statistic='chi2')} on {statistics.get('model_df')} df, p {p_value(p)}"
        lines.append(f"Against the null model ({statistics.get('model_test')}): {test}")
    return [text for text in lines if text]
