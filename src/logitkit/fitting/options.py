"""The options of one fit, checked once."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from math import inf
from numbers import Integral, Real
from typing import Any, Literal, get_args

from logitkit.data.options import ColumnOptions, ReadOptions
from logitkit.errors import DataError, suggestion


@dataclass(frozen=True, kw_only=True)
class Options(ReadOptions, ColumnOptions):
    """Every option of `lk.fit`, which documents them."""

    memory_limit: int | str | None = None
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    covariance: Literal["model", "hc0", "hc1", "hc3"] = "model"
    firth: bool | Literal["auto"] = "auto"
    penalty: float | Literal["cv"] = 0.0
    l1_ratio: float = 0.0
    standardize: bool = True
    signs: Mapping[str, str] | None = None
    folds: int = 5
    rule: Literal["best", "1se"] = "best"
    scoring: Any = None
    solver: Literal["auto", "gd", "sgd"] = "auto"
    learning_rate: float | None = None
    batch_size: int | None = None
    max_iter: int | None = None
    seed: int = 0
    test_size: float | None = None
    threshold: float | None = None
    costs: tuple[float, float] | None = None

    @property
    def reweighted(self) -> bool:
        """Rows carry weights that are not counts, so errors are sandwiches and likelihood ratios do not hold."""
        return self.sampling_weights is not None or self.class_weight is not None


_FIELDS = {field.name: field.type for field in fields(Options)}
_READING = [field.name for field in fields(ReadOptions)]
_COLUMNS = ("weights", "sampling_weights", "trials", "offset", "cluster")
_LISTS = ("features", "order", "categorical", "unpenalized", "na")
_LEAST_COUNTS = {"folds": 2, "batch_size": 1, "max_iter": 1, "seed": 0}
# What other packages call the same thing.
_ELSEWHERE = {
    "C": "penalty",
    "alpha": "penalty",
    "cov_type": "covariance",
    "cv": "folds",
    "family": "kind",
    "freq_weights": "weights",
    "groups": "cluster",
    "random_state": "seed",
    "sample_weight": "weights",
}


def checked_options(given: Mapping[str, Any]) -> Options:
    """Refuse an option that is unknown, malformed or would have no effect. None asks for the default."""
    _refuse_unknown(given, _FIELDS)
    values = {name: _checked(name, value) for name, value in given.items() if value is not None}
    options = Options(**values)
    _check_together(options, values)
    chosen_threshold(options.threshold, options.costs)
    return options


def reading_options(given: Mapping[str, Any], na: Sequence[str]) -> ReadOptions:
    """How to read rows for a model whose own markers of missing values are `na`."""
    _refuse_unknown(given, _READING)
    values = {name: _checked(name, value) for name, value in given.items() if value is not None}
    return ReadOptions(**values | {"na": [*na, *values.get("na", ())]})


def chosen_threshold(threshold: Any, costs: Any) -> float | None:
    """The probability above which to predict the event: given, or from the costs of the two mistakes."""
    if costs is None:
        return None if threshold is None else check_number("threshold", threshold, 0, 1, closed=True)
    if threshold is not None:
        raise DataError("The costs choose the threshold. Give one or the other.")
    if not isinstance(costs, Sequence) or len(costs) != 2:
        raise DataError(f"costs must be those of a false positive and a false negative, not {costs!r}.")
    false_positive, false_negative = (check_number("A cost", cost, 0) for cost in costs)
    return false_positive / (false_positive + false_negative)


def check_number(name: str, value: Any, low: float, high: float = inf, *, closed: bool = False) -> float:
    """Return `value` if it is a finite number between the bounds, which count only if `closed`."""
    number = isinstance(value, Real) and not isinstance(value, bool) and abs(value) < inf
    if number and (low <= value <= high if closed else low < value < high):
        return float(value)
    bounds = (
        f"between {low:g} and {high:g}" if high < inf else f"{'of at least' if closed else 'above'} {low:g}"
    )
    raise DataError(f"{name} must be a number {bounds}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> Any:
    """Return the one of `choices` that `value` equals."""
    if (isinstance(value, Iterable) and not isinstance(value, str)) or value not in choices:
        raise DataError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return choices[choices.index(value)]


def _refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    for name in (name for name in given if name not in known):
        hint = suggestion(_ELSEWHERE.get(name, name), known) or f" The options are {', '.join(known)}."
        raise DataError(f"There is no option {name!r}.{hint}")


def _checked(name: str, value: Any) -> Any:
    if name == "kind" and value == "ovr":
        raise DataError(
            "One-vs-rest has no joint likelihood. Use LogisticRegression(multi_class='ovr') for it."
        )
    if name in ("kind", "missing", "covariance", "rule", "solver"):
        return check_choice(name, value.lower() if isinstance(value, str) else value, get_args(_FIELDS[name]))
    if name in ("firth", "standardize"):
        return check_choice(name, value, (True, False, "auto") if name == "firth" else (True, False))
    if name in _COLUMNS and not isinstance(value, str):
        raise DataError(f"{name} takes the name of a column. Add the values to the data and give that name.")
    if name in _LISTS:
        return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if name in _LEAST_COUNTS:
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < _LEAST_COUNTS[name]:
            raise DataError(
                f"{name} must be a whole number of at least {_LEAST_COUNTS[name]}, not {value!r}."
            )
        return int(value)
    if name == "penalty" and isinstance(value, str):
        if value != "cv":
            raise DataError(
                f"penalty is a strength or 'cv', not {value!r}. l1_ratio chooses lasso (1) or ridge (0)."
            )
    elif name in ("penalty", "l1_ratio"):
        return check_number(name, value, 0, inf if name == "penalty" else 1, closed=True)
    elif name in ("test_size", "learning_rate"):
        return check_number(name, value, 0, 1 if name == "test_size" else inf)
    elif name in ("reference", "signs") and not isinstance(value, Mapping):
        raise DataError(
            f"{name} must map columns to {'levels' if name == 'reference' else '+ or -'}, not {value!r}."
        )
    elif name == "class_weight" and isinstance(value, Mapping):
        return {label: check_number(f"The weight of class {label!r}", w, 0) for label, w in value.items()}
    elif name == "class_weight" and not (isinstance(value, str) and value == "balanced"):
        raise DataError(f"class_weight must be 'balanced' or map classes to weights, not {value!r}.")
    return value


def _check_together(options: Options, given: Mapping[str, Any]) -> None:
    def asked(name: str) -> bool:
        return name in given and given[name] not in (getattr(Options, name), [], {})

    gradient = options.solver != "auto"
    for names, met, need in (
        (("l1_ratio", "unpenalized", "standardize"), "penalty" in given, "penalty, a strength or 'cv'"),
        (("folds", "rule", "scoring"), options.penalty == "cv", "penalty='cv'"),
        (("learning_rate", "max_iter"), gradient, "solver='gd' or 'sgd'; the default solver tunes itself"),
        (("batch_size",), options.solver == "sgd", "solver='sgd'"),
    ):
        for name in names:
            if asked(name) and not met:
                raise DataError(f"{name} has no effect without {need}. Add that, or leave {name} out.")

    constraint = "penalty" if asked("penalty") else "signs" if asked("signs") else None
    for clash, first, second, why in (
        (constraint and options.firth is True, "firth", constraint, "Firth's likelihood is a penalty itself"),
        (constraint and asked("covariance"), "covariance", constraint, "such a fit has no standard errors"),
        (
            asked("covariance") and options.cluster,
            "covariance",
            "cluster",
            "clusters have their own sandwich",
        ),
        (options.weights and options.sampling_weights, "weights", "sampling_weights", "a row has one weight"),
        (gradient and options.firth is True, "solver", "firth", "Firth's fit needs the default solver"),
        (gradient and options.penalty == "cv", "solver", "penalty='cv'", "folds use the default solver"),
    ):
        if clash:
            raise DataError(f"{first} cannot be combined with {second}: {why}. Leave one of them out.")
