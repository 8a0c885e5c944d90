"""The options that concern reading and columns. `lk.fit` documents them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """How cells become a table."""

    sheet: str | int | None = None
    encoding: str | None = None
    decimal: str | None = None
    na: Sequence[str] = ()
    header: bool | Literal["auto"] = "auto"


@dataclass(frozen=True, kw_only=True)
class ColumnOptions:
    """What each column is for, and how it is coded."""

    features: Sequence[str] | None = None
    kind: Literal["auto", "binary", "multinomial", "ordinal", "ovr"] = "auto"
    event: Any = None
    order: Sequence[Any] | None = None
    categorical: Sequence[str] = ()
    reference: Mapping[str, Any] | None = None
    missing: Literal["drop", "impute", "error"] = "drop"
    weights: str | None = None
    sampling_weights: str | None = None
    trials: str | None = None
    offset: str | None = None
    cluster: str | None = None
    matched: str | None = None
    strata: str | None = None
    subset: str | None = None
    unpenalized: Sequence[str] = ()
