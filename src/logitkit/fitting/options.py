"""The options of one fit, checked once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class Options:
    """Every option of `lk.fit`, which documents them."""

    # Reading
    sheet: str | int | None = None
    encoding: str | None = None
    na: Sequence[str] = ()
    memory_limit: int | str | None = None
    # Columns
    features: Sequence[str] | None = None
    kind: Literal["auto", "binary", "multinomial", "ordinal", "ovr"] = "auto"
    event: Any = None
    order: Sequence[Any] | None = None
    categorical: Sequence[str] = ()
    reference: Mapping[str, Any] | None = None
    missing: Literal["drop", "impute", "error"] = "drop"
    weights: str | None = None
    sampling_weights: str | None = None
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None
    trials: str | None = None
    offset: str | None = None
    cluster: str | None = None
    # Estimation
    covariance: Literal["model", "hc0", "hc1", "hc3"] = "model"
    firth: bool | Literal["auto"] = "auto"
    penalty: float | Literal["cv"] = 0.0
    l1_ratio: float = 0.0
    standardize: bool = True
    signs: Mapping[str, str] | None = None
    unpenalized: Sequence[str] = ()
    folds: int = 5
    rule: Literal["best", "1se"] = "best"
    scoring: Any = None
    solver: Literal["auto", "gd", "sgd"] = "auto"
    learning_rate: float | None = None
    batch_size: int | None = None
    max_iter: int | None = None
    seed: int = 0
