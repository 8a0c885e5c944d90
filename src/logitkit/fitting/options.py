"""The options of one fit, checked once."""

from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, fields
from math import inf, isfinite
from numbers import Integral, Real
from typing import Any, Literal, get_args

from logitkit.data.options import ColumnOptions, ReadOptions
from logitkit.errors import DataError, suggestion
from logitkit.families import Family


@dataclass(frozen=True, kw_only=True)
class Options(ReadOptions, ColumnOptions):
    """Every option of `lk.fit`, which documents them."""

    memory_limit: int | str | None = None
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    covariance: Literal["model", "hc0", "hc1", "hc3"] = "model"
    nonparallel: Sequence[str] = ()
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
    quadrature: int | None = None
    seed: int = 0
    test_size: float | None = None
    threshold: float | None = None
    costs: tuple[float, float] | None = None

    @property
    def reweighted(self) -> bool:
        """Whether some weights are not counts, so that only sandwich errors and Wald tests hold."""
        return self.sampling_weights is not None or self.class_weight is not None


# The options that name a column, and which the model keeps.
ROLES = ("weights", "sampling_weights", "trials", "cluster", "matched", "strata", "subset")
_FIELDS = {field.name: field.type for field in fields(Options)}
_READING = [field.name for field in fields(ReadOptions)]
# What other packages call the same thing.
_ELSEWHERE = {
    "C": "penalty",
    "alpha": "penalty",
    "cov_type": "covariance",
    "cv": "folds",
    "family": "kind",
    "freq_weights": "weights",
    "groups": "cluster",
    "nominal": "nonparallel",
    "nAGQ": "quadrature",
    "random_state": "seed",
    "sample_weight": "weights",
}


def checked_options(given: Mapping[str, Any]) -> Options:
    """Refuse an option that is unknown, malformed or would have no effect. None asks for the default."""
    _refuse_unknown(given, _FIELDS)
    values = {name: _checked(name, value) for name, value in given.items() if value is not None}
    if "strata" in values and "weights" in values and "sampling_weights" not in values:
        values["sampling_weights"] = values.pop("weights")  # a survey's weights never count rows
    options = Options(**values)
    _check_together(options, values)
    chosen_threshold(options.threshold, options.costs)
    return options


def refuse_unsupported(family: Family, options: Options) -> None:
    """Refuse an option that was turned on and that this kind of model cannot take."""
    for name, why in family.unsupported.items():
        if (value := getattr(options, name, None)) and value != getattr(Options, name):
            raise DataError(f"{name} cannot be used here: {why}. Leave it out.")


def reading_options(given: Mapping[str, Any], na: Sequence[str]) -> ReadOptions:
    """How to read rows for a model whose own markers of missing values are `na`."""
    _refuse_unknown(given, _READING)
    values = {name: _checked(name, value) for name, value in given.items() if value is not None}
    values["na"] = [*na, *values.get("na", ())]
    return ReadOptions(**values)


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
    number = isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)
    if number and (low <= value <= high if closed else low < value < high):
        return float(value)
    bounds = (
        f"between {low:g} and {high:g}" if high < inf else f"{'of at least' if closed else 'above'} {low:g}"
    )
    raise DataError(f"{name} must be a number {bounds}, not {value!r}.")


def check_count(name: str, value: Any, least: int = 1) -> int:
    """Return `value` if it is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise DataError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> Any:
    """Return the one of `choices` that `value` equals."""
    if _is_several(value) or value not in choices:
        raise DataError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return choices[choices.index(value)]


def _refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    for name in (name for name in given if name not in known):
        hint = suggestion(_ELSEWHERE.get(name, name), known) or f" The options are {', '.join(known)}."
        raise DataError(f"There is no option {name!r}.{hint}")


def _checked(name: str, value: Any) -> Any:
    """One option's value, in its usual form."""

    def require(condition: bool, what: str) -> Any:
        if not condition:
            raise DataError(f"{name} must be {what}, not {_shown(value)}.")
        return value

    match name:
        case "kind" if isinstance(value, str) and value == "ovr":
            raise DataError(
                "One-vs-rest has no joint likelihood. Use LogisticRegression(multi_class='ovr') for it."
            )
        case "kind":
            return check_choice(name, value, ("auto", "binary", "multinomial", "ordinal"))
        case "missing" | "covariance" | "rule" | "solver":
            return check_choice(name, value, get_args(_FIELDS[name]))
        case "firth" | "header":
            return check_choice(name, value, (True, False, "auto"))
        case "standardize":
            return check_choice(name, value, (True, False))
        case _ if name in (*ROLES, "offset"):
            return require(not _is_several(value), "the name of a column of the data")
        case "event" | "sheet":
            return require(not _is_several(value), "a name")
        case "encoding" | "decimal":
            return require(isinstance(value, str), "a name")
        case "features" | "order" | "categorical" | "unpenalized" | "nonparallel" | "na":
            require(name != "order" or not isinstance(value, Set), "a list from low to high")
            return list(value) if _is_several(value) else [value]
        case "reference" | "signs":
            what = "+ or -" if name == "signs" else "levels"
            return require(isinstance(value, Mapping), f"a mapping of columns to {what}")
        case "folds" | "batch_size" | "max_iter" | "quadrature" | "seed":
            return check_count(name, value, {"folds": 2, "seed": 0}.get(name, 1))
        case "penalty" if isinstance(value, str):
            return require(value == "cv", "a strength or 'cv' (l1_ratio chooses between lasso and ridge)")
        case "penalty" | "l1_ratio":
            return check_number(name, value, 0, inf if name == "penalty" else 1, closed=True)
        case "test_size" | "learning_rate":
            return check_number(name, value, 0, 1 if name == "test_size" else inf)
        case "scoring":
            return require(isinstance(value, str) or callable(value), "a scikit-learn scorer or its name")
        case "class_weight" if isinstance(value, Mapping):
            return {c: check_number(f"The weight of class {c!r}", weight, 0) for c, weight in value.items()}
        case "class_weight":
            balanced = isinstance(value, str) and value == "balanced"
            return require(balanced, "'balanced' or a mapping of classes to weights")
    return value


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


def _shown(value: Any) -> str:
    return f"a {type(value).__name__}" if _is_several(value) else repr(value)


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
    no_errors, robust = "such a fit has no standard errors", asked("covariance")
    for clash, first, second, why in (
        (constraint and options.firth is True, "firth", constraint, "Firth's likelihood is a penalty itself"),
        (asked("penalty") and robust, "covariance", "penalty", no_errors),
        (robust and options.cluster, "covariance", "cluster", "clusters have their own sandwich"),
        (gradient and robust, "solver", "covariance", no_errors),
        (options.strata and robust, "covariance", "strata", "a survey has its own sandwich"),
        (
            options.strata and options.test_size,
            "test_size",
            "strata",
            "a survey's errors need its whole design",
        ),
        (gradient and options.firth is True, "solver", "firth", "Firth's fit needs the default solver"),
        (gradient and options.penalty == "cv", "solver", "penalty='cv'", "folds use the default solver"),
    ):
        if clash:
            raise DataError(f"{first} cannot be combined with {second}: {why}. Leave one of them out.")
