"""What `print(model)` and the command show."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.data.messages import listing
from logitkit.inference import tables
from logitkit.inference.result import Result
from logitkit.model import formatting
from logitkit.model.formatting import decimals_for, figure, p_value
from logitkit.model.layout import Section, table_section

if TYPE_CHECKING:
    from logitkit.model.predictor import Predictor


def model_sections(
    model: Predictor, level: float = 0.95, interval: str | None = None, per: Mapping[str, float] | None = None
) -> list[Section]:
    """The model, its coefficients with their odds ratios, and its fit."""
    n_columns, model = model.slopes.shape[1], formatting.narrowed(model, per)
    lines, training = _description(model), getattr(model, "training", None)
    if model.slopes.shape[1] < n_columns:
        lines.append(f"Of its {n_columns:,} columns, only those with the largest slopes are shown.")
    sections = [Section(formatting.heading(model), lines)]
    sections += _estimates(model, tables.odds_ratios(model, per, level, interval, training), level)
    if model.family.ordered:
        thresholds = tables.thresholds(model, level, interval, training)
        sections.append(limits_section("Thresholds", _without(thresholds, "z", "p"), level))
    if model.random_effects is not None:
        sections.append(_variances(model, level))
    if lines := _fit_statistics(model.statistics):
        sections.append(Section("", lines))
    return sections


def finding_sections(model: Predictor) -> list[Section]:
    return [Section("Findings", [f"- {each.message}" for each in model.findings])] if model.findings else []


def limits_section(title: str, table: Result, level: float) -> Section:
    """A table whose `lower` and `upper` are headed by their level. They bound any odds ratio in it."""
    names = {side: f"{side} {100 * level:g}%" for side in ("lower", "upper")}
    renamed = Result({names.get(name, name): values for name, values in table.items()}, table.note)
    if "odds ratio" not in table:
        return table_section(title, renamed)
    ratio = partial(figure, decimals=decimals_for(table["odds ratio"] - 1, least=3))
    return table_section(title, renamed, dict.fromkeys(["odds ratio", *names.values()], ratio))


def _without(table: Result, *names: str) -> Result:
    return Result({name: values for name, values in table.items() if name not in names}, table.method)


def _description(model: Predictor) -> list[str]:
    classes, roles, statistics = [str(label) for label in model.classes], model.roles, model.statistics
    if model.family.ordered:
        outcome = f"Levels: {' < '.join(classes)}. Odds ratios above 1 favour the higher ones."
    elif not model.family.has_event:
        reference = f" The reference is {classes[0]}." if len(model.slopes) < len(classes) else ""
        outcome = f"Classes: {listing(classes)}.{reference}"
    elif roles.trials:
        outcome = f"Event: {formatting.odds_of(model)}."
    else:
        outcome = f"Event: {roles.target} = {classes[1]}, against {classes[0]}."
    if model.threshold is not None:
        outcome += f" It is predicted above a probability of {model.threshold:.4g}."

    counts = {
        "used": statistics.get("n_rows"),
        "dropped": statistics.get("n_dropped"),
        "observations": roles.weights and statistics.get("n_observations"),
        "events": statistics.get("n_events"),
        "sets": statistics.get("n_sets"),
        "clusters": statistics.get("n_clusters"),
        "strata": statistics.get("n_strata"),
    }
    variables = model.encoding.variables
    lines = {
        "Rows": ", ".join(
            f"{formatting.amount(n)} {what}" for what, n in counts.items() if n and isinstance(n, int | float)
        ),
        "Design": "; ".join(formatting.design(model)),
        "Reference levels": listing(
            [f"{name} = {level}" for name, level in formatting.references(model).items()]
        ),
        "Units": listing([f"{v.name} in {unit}" for v in variables if (unit := formatting.unit_of(v))]),
        "Method": _method(model),
    }
    return [
        outcome,
        *(f"{heading}: {text}." for heading, text in lines.items() if text),
        *formatting.caveats(model),
    ]


def _method(model: Predictor) -> str:
    method = model.method
    name = formatting.estimator_name(method)
    if (converged := model.statistics.get("converged")) is None:
        return name
    outcome, steps = "converged" if converged else "NOT CONVERGED", model.statistics.get("iterations")
    return f"{name}; {outcome} after {figure(steps)} iterations of {method.solver}"


def _estimates(model: Predictor, ratios: Result, level: float) -> list[Section]:
    """One table where each odds ratio is a coefficient's, else one of each. A lasso's zeros are left out."""
    table = tables.coefficients(model)
    hidden = (table["estimate"] == 0) & (model.method.estimator == "penalized")
    zeros = f"{np.count_nonzero(hidden):,} at zero not shown" if hidden.any() else ""
    coefficients = _without(table, "lower", "upper")
    figures = {"odds ratio": ratios["estimate"], **{name: ratios[name] for name in ("lower", "upper", "p")}}

    def section(title: str, columns: Mapping[str, np.ndarray], rows: np.ndarray, *notes: str) -> Section:
        return limits_section(title, Result({n: v[rows] for n, v in columns.items()}, *notes), level)

    is_recoded = any(getattr(factor, "full", False) for factor in model.encoding.factors)
    if not is_recoded and np.array_equal(table["term"], ratios["term"]):
        columns = coefficients | figures | {"at": ratios["at"]}
        return [section("Coefficients and odds ratios", columns, ~hidden, ratios.method, zeros)]
    columns = {"class": ratios["class"]} if "class" in ratios else {}
    columns |= {"term": np.array(formatting.ratio_names(ratios), object)} | figures
    effects = (ratios["variable"] != "") & ((ratios["estimate"] != 1) | (not zeros))
    return [
        section("Coefficients", coefficients, ~hidden, table.method, zeros),
        section("Odds ratios", columns, effects, ratios.method),
    ]


def _variances(model: Predictor, level: float) -> Section:
    from logitkit.inference.random_effects import variances

    table = variances(model, level)
    shown = {name: values for name, values in table.items() if not name.endswith(("_lower", "_upper"))}
    return limits_section("Random effects", Result(shown), level)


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
        df, denominator = statistics.get("model_df"), statistics.get("model_df_denominator")
        name, degrees = ("F", f"{df} and {formatting.degrees(denominator)}") if denominator else ("chi2", df)
        test = f"{line(2, model_statistic=name)} on {degrees} df, p {p_value(p)}"
        lines.append(f"Against the null model ({statistics.get('model_test')}): {test}")
    return [text for text in [*lines, formatting.random_test(statistics)] if text]
