"""Figures and models as people read them, in the summary, tables, pictures and the report."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from math import floor, isfinite, log10
from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding, MatrixEncoding
from logitkit.data.encoding.expressions import text
from logitkit.data.encoding.factors import Banded, Levels, Woe
from logitkit.data.encoding.variables import Numeric, Variable
from logitkit.data.messages import listing
from logitkit.model.predictor import Method, Predictor

_MOST_DECIMALS = 6
_WIDE, _KEPT = 10_000, 199  # columns; with the intercept, as many are kept as a summary has lines
_ESTIMATORS = {
    "likelihood": "maximum likelihood",
    "firth": "Firth's penalised likelihood",
    "penalized": "maximum likelihood within the signs",  # at a penalty of zero
}
_PENALTIES = {0.0: "ridge", 1.0: "lasso"}


def figure(value: Any, decimals: int = 4) -> str:
    """A count whole, a number to fixed decimals unless that would hide it, and nothing for a missing one."""
    if value is None or value != value:
        return ""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if isinstance(value, int):
        return f"{value:,}"
    readable = value == 0 or 10.0**-decimals <= abs(value) < 1e6
    return f"{value + 0.0:.{decimals}f}" if readable else f"{value:.2e}"


def amount(value: float) -> str:
    """A count or a sum of weights, which is written out however large."""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def decimals_for(values: np.ndarray, least: int = 4) -> int:
    """Decimals for a column, so that its points line up and its small values keep two digits."""
    sizes = np.abs(values)
    smallest = sizes[sizes >= 10.0**-_MOST_DECIMALS].min(initial=1)
    return min(max(least, 1 - floor(log10(smallest))), _MOST_DECIMALS)


def p_value(p: float) -> str:
    return "" if p != p else "<0.0001" if p < 0.0001 else f"{p:.4f}"


def degrees(df: float) -> str:
    """Degrees of freedom, which are not whole for pooled estimates."""
    return f"{df:,.1f}".removesuffix(".0") if df == df else ""


def ratio(value: float) -> str:
    """An odds ratio, with the digits that tell it from 1."""
    near_one = isfinite(value) and 1e-12 < abs(value - 1) < 0.005
    return figure(value, 1 - floor(log10(abs(value - 1))) if near_one else 3)


def printable(name: str) -> str:
    """A name must not break a line or steer the terminal."""
    if name.isprintable():
        return name
    return "".join(char if char.isprintable() or char in "\u3000\xa0" else ascii(char)[1:-1] for char in name)


def outcomes(target: str, classes: Sequence[Any], trials: bool = False) -> list[str]:
    """Each class as an outcome, such as `low = 1`. With `trials`, the target counts the events."""
    if trials:
        return [f"not {target}", target]
    return [f"{target} = {label}" if target else str(label) for label in classes]


def outcome(model: Predictor) -> str:
    """What the model is of, in a few words: its event, where it has one."""
    target = model.roles.target
    if model.family.has_event:
        return outcomes(target, model.classes, model.roles.trials is not None)[1]
    return f"higher {target}" if model.family.ordered else target


def class_outcome(model: Predictor, label: Any) -> str:
    """What one class's or threshold's odds ratios are of, such as `Species = virginica against setosa`."""
    if not model.family.by_class:
        return str(label) or "every threshold"
    return model.family.odds_of(model.classes).replace("a class", f"{model.roles.target} = {label}", 1)


def success(target: str, trials: str, is_share: bool) -> str:
    """The event of a model with trials."""
    return f"a success, of which {target} {'is the share' if is_share else 'counts those'} out of {trials}"


def odds_of(model: Predictor) -> str:
    """Whose odds a ratio multiplies."""
    roles, classes, family = model.roles, model.classes, model.family
    if roles.trials:
        return success(roles.target, roles.trials, roles.proportion)
    if family.has_event:
        return f"{outcome(model)} against {classes[0]}"
    if family.ordered:
        return f"{family.odds_of(classes)} of {roles.target}, from {classes[0]} up to {classes[-1]}"
    return family.odds_of(classes).replace("a class", f"a class of {roles.target}", 1)


def model_name(model: Predictor) -> str:
    title = model.family.title
    name = title if model.random_effects is None else f"Multilevel {title.lower()}"
    return f"{name} logistic regression"


def heading(model: Predictor) -> str:
    return f"{model_name(model)} of {model.roles.target}"


def estimator_name(method: Method) -> str:
    if not method.penalty:
        return _ESTIMATORS[method.estimator]
    name = _PENALTIES.get(method.l1_ratio, f"elastic net (l1_ratio {method.l1_ratio:g})")
    chosen = " by cross-validation" if method.cross_validated else ""
    scaled = ", on standardised numbers" if method.standardize else ""
    return f"{name}, penalty {method.penalty:.4g}{chosen}{scaled}"


def design(model: Predictor) -> list[str]:
    """The columns that were not predictors, each with its role."""
    roles, class_weights = model.roles, model.method.class_weights
    random = model.random_effects
    columns = {
        "frequency weights": roles.weights,
        "sampling weights": roles.sampling_weights,
        "class weights": class_weights and listing([f"{weight:.4g}" for weight in class_weights]),
        "offset": None if model.encoding.offset is None else text(model.encoding.offset),
        "clusters": roles.cluster,
        "strata": roles.strata,
        "subpopulation": roles.subset,
        "sets matched by": roles.matched,
        "random effects": random
        and f"{' + '.join(each.term.label for each in random.terms)} by {random.method}",
    }
    return [f"{role} {name}" for role, name in columns.items() if name]


def unit_of(variable: Variable) -> str:
    """The unit that stood on every cell of a column of numbers, if any did."""
    return variable.notation.unit if isinstance(variable, Numeric) else ""


def banded_name(factor: Banded) -> str:
    return text(factor.argument)


def narrowed(model: Predictor, per: Any = None) -> Predictor:
    """A model of a very wide matrix cut to its largest slopes and those that `per` names; any other as it is.

    Its columns are independent terms, so their figures do not change, and naming millions would take long.
    """
    encoding = model.encoding
    if (
        not isinstance(encoding, MatrixEncoding)
        or encoding.n_columns <= _WIDE
        or model.covariance is not None
    ):
        return model
    named = per if isinstance(per, Mapping) else ()
    kept = np.argsort(-np.abs(model.slopes).max(axis=0), kind="stable")[:_KEPT]
    kept = np.union1d(kept, [encoding.names.index(name) for name in named if name in encoding.names]).astype(
        int
    )
    narrow = Encoding.for_matrix([f"x{column}" for column in kept], np.take(encoding.means, kept))
    own = {field.name: getattr(model, field.name) for field in fields(Predictor)}  # not a fit's rows
    return replace(Predictor(**own), encoding=narrow, slopes=model.slopes[:, kept])


def caveats(model: Predictor) -> list[str]:
    """What must be said wherever the model's odds ratios are shown."""
    sentences = []
    learnt = any(isinstance(factor, Woe) or factor.rule.edges is None for factor in model.encoding.banded)
    if learnt and model.covariance is not None:
        sentences.append("The errors do not allow for the learning of the bands from the same rows.")
    if model.random_effects is not None:
        sentences.append("With random effects, odds ratios compare rows within a group.")
    if any(model.method.nonparallel):
        sentences.append(
            "A ratio that names a threshold holds there alone, and the others at every threshold."
        )
    return sentences


def references(model: Predictor) -> dict[str, str]:
    """For each factor of levels, the one that its odds ratios are against."""
    labels = (factor.label for factor in model.encoding.factors if isinstance(factor, Levels))
    return {label: model.encoding.categorical(label).level_names[0] for label in labels}


def ratio_names(ratios: Mapping[str, np.ndarray]) -> list[str]:
    """Each odds ratio's term, with what it compares and where it holds if the term does not say."""
    names = []
    for term, variable, contrast, at in zip(
        *(ratios[name] for name in ("term", "variable", "contrast", "at")), strict=True
    ):
        is_level = term.endswith("]") and ":" not in variable
        is_plain = is_level or contrast in ("", "1 vs 0")
        names.append((term if is_plain else f"{term}, {contrast}") + (f" at {at}" if at else ""))
    return names


def random_test(statistics: Mapping[str, Any]) -> str:
    """The likelihood-ratio test of the random effects, if there are any."""
    if "random_p" not in statistics:
        return ""
    bound = "at most " if statistics["random_df"] > 1 and statistics["random_p"] >= 0.0001 else ""
    test = f"chi2 {statistics['random_statistic']:,.2f} on {statistics['random_df']} df"
    return f"Against no random effects (likelihood ratio): {test}, p {bound}{p_value(statistics['random_p'])}"
