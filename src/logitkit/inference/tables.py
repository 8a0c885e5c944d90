"""Tables of estimates with their errors, tests and intervals."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr, ndtri

from logitkit.data.encoding.factors import Linear
from logitkit.errors import DataError, suggestion
from logitkit.fitting.options import check_choice, check_number

if TYPE_CHECKING:
    from logitkit.engine.arrays import Floats
    from logitkit.fitting.training import Training
    from logitkit.model.predictor import Method, Predictor

STORED_LEVEL = 0.95  # of the profile limits that a Firth model carries


class Result(dict[str, np.ndarray]):
    """Columns by name, and a `note` that must be shown with them unless it is empty."""

    def __init__(self, columns: Mapping[str, Any], *notes: str) -> None:
        super().__init__({name: np.asarray(values) for name, values in columns.items()})
        self.note = "; ".join(filter(None, notes))

    @property
    def label(self) -> str:
        """The note's first words, for where there is little room."""
        return self.note.partition(";")[0]


def method_note(method: Method) -> str:
    """How the figures were made, unless it is by maximum likelihood with the usual errors."""
    if method.estimator == "penalized":
        chosen = "cross-validated " * method.cross_validated
        return f"penalised; {chosen}lambda {method.penalty:.3g}, no p-values"
    errors = "cluster-robust" if method.covariance == "cluster" else method.covariance.upper()
    notes = ["Firth's method"] * (method.estimator == "firth") + [f"{errors} errors"] * (errors != "MODEL")
    return "; ".join(notes)


def require_covariance(predictor: Predictor, wanted: str) -> Floats:
    if predictor.covariance is None:
        raise DataError(f"This model has no {wanted}. {predictor.why_no_covariance}")
    return predictor.covariance


def normal_quantile(level: float) -> float:
    return float(ndtri(0.5 + check_number("level", level, 0, 1) / 2))


def wald(estimate: Floats, variance: Floats, level: float) -> dict[str, Floats]:
    """The columns of normal theory."""
    se = np.sqrt(np.maximum(variance, 0.0))
    with np.errstate(divide="ignore", invalid="ignore"):
        z = estimate / se
    reach = normal_quantile(level) * se
    tails = 2 * ndtr(-np.abs(z))
    return {
        "estimate": estimate,
        "se": se,
        "z": z,
        "p": tails,
        "lower": estimate - reach,
        "upper": estimate + reach,
    }


def labels(terms: list[str], classes: list[Any] | None) -> dict[str, np.ndarray]:
    """The first columns of a table: its terms, repeated in a block for each class if there are classes."""
    if classes is None:
        return {"term": np.array(terms, object)}
    return {
        "class": np.repeat(np.array(classes, object), len(terms)),
        "term": np.array(terms * len(classes), object),
    }


def coefficients(
    predictor: Predictor, level: float = 0.95, interval: str | None = None, training: Training | None = None
) -> Result:
    """Estimates on the log-odds scale. `interval` is "wald" or "profile", by default the latter for Firth."""
    columns, notes = _flat(predictor, level, interval, training)
    m, names = len(predictor.intercepts), predictor.encoding.names
    rows = m + np.arange(predictor.slopes.size).reshape(predictor.slopes.shape)
    if not predictor.family.ordered and predictor.method.intercept:
        rows, names = np.column_stack([np.arange(m), rows]), ["Intercept", *names]
    classes = predictor.classes[-len(rows) :] if predictor.family.by_class else None
    return Result(
        labels(names, classes) | {name: values[rows.ravel()] for name, values in columns.items()}, *notes
    )


def thresholds(
    predictor: Predictor, level: float = 0.95, interval: str | None = None, training: Training | None = None
) -> Result:
    """The thresholds of an ordinal model, each named by the two levels that it parts."""
    if not predictor.family.ordered:
        raise DataError(
            f"Only an ordinal model has thresholds, and this one is {predictor.kind}. See coefficients()."
        )
    columns, notes = _flat(predictor, level, interval, training)
    names = [f"{low}|{high}" for low, high in zip(predictor.classes, predictor.classes[1:], strict=False)]
    return Result(
        labels(names, None) | {name: values[: len(names)].copy() for name, values in columns.items()}, *notes
    )


def odds_ratios(
    predictor: Predictor,
    per: Mapping[str, float] | None = None,
    level: float = 0.95,
    interval: str | None = None,
    training: Training | None = None,
) -> Result:
    """The exponential of `coefficients`, for a change of `per` units. The intercept's is the base odds."""
    table = coefficients(predictor, level, interval, training)
    by_term = _units(predictor, {} if per is None else per)
    units = np.array([by_term.get(term, 1.0) for term in table["term"]])
    with np.errstate(over="ignore", invalid="ignore"):
        ratios = np.exp(table["estimate"] * units)
        lower, upper = np.exp(table["lower"] * units), np.exp(table["upper"] * units)
        scaled = {"estimate": ratios, "se": ratios * table["se"] * units, "lower": lower, "upper": upper}
    return Result(table | scaled, table.note, *(f"{name} per {unit:g}" for name, unit in (per or {}).items()))


def _flat(
    predictor: Predictor, level: float, interval: str | None, training: Training | None
) -> tuple[dict[str, Floats], list[str]]:
    """The columns for the whole flat vector, and their notes."""
    estimate = np.concatenate([predictor.intercepts, predictor.slopes.ravel()])
    variance = np.full(len(estimate), np.nan)
    if interval is not None:
        check_choice("interval", interval, ("wald", "profile"))
        require_covariance(predictor, "intervals or p-values")
    if predictor.covariance is not None:
        variance[-len(predictor.covariance) :] = predictor.covariance.diagonal()
        variance[variance == 0] = np.nan  # a slope that its sign holds at zero
    columns, notes = wald(estimate, variance, level), [method_note(predictor.method)]

    stored = predictor.profile
    if interval == "wald" or (interval is None and stored is None):
        return columns, notes + ["Wald intervals and p-values"] * (stored is not None)
    if stored is not None and level == STORED_LEVEL:
        columns["lower"], columns["upper"] = stored[:2]
    elif training is not None:
        from logitkit.inference.likelihood import profile_table

        columns["lower"], columns["upper"] = profile_table(training, level)
    else:
        raise DataError(
            f"Profile intervals at level {level:g} refit the model, and only a fit has the training rows "
            "for that. Fit again, or pass interval='wald'."
        )
    if stored is None:
        return columns, [*notes, "profile intervals"]
    return columns | {"p": stored[2]}, [*notes, "profile intervals and penalised likelihood-ratio p-values"]


def _units(predictor: Predictor, per: Mapping[str, float]) -> dict[str, float]:
    """The unit of each design column that `per` changes. A key is a numeric variable or a transform."""
    if not isinstance(per, Mapping):
        raise DataError(f"per must map columns to units, as in {{'age': 10}}, not {per!r}.")
    encoding = predictor.encoding
    units: dict[str, float] = {}
    for key, unit in per.items():
        check_number(f"The unit of {key!r}", unit, 0)
        numeric = {f.label: f for term in encoding.terms for f in term.factors if isinstance(f, Linear)}
        forms = [label for label, factor in numeric.items() if key in (label, factor.variable)]
        if not forms:
            raise DataError(
                f"per names {key!r}, which is no numeric column of the model.{suggestion(key, numeric)}"
            )
        if forms != [key] or len(numeric[key].names) > 1:
            raise DataError(
                f"{key} enters the model as {', '.join(forms)}, so its odds ratio changes along its range. "
                "Use margins(), or plot its effect."
            )
        for name, column in zip(encoding.names, encoding.columns, strict=True):
            if numeric[key] in column.term.factors:
                units[name] = units.get(name, 1.0) * unit
    return units
