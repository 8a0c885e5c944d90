"""Dask arrays and frames as the estimators' input. Each partition is read by the rules for one in memory."""

from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit.data.learning.plan import make_plan, merge_profiles, profile_columns
from logitkit.data.learning.request import Request
from logitkit.data.prepare import predictor_options, prepare_batches
from logitkit.data.reading import read_table
from logitkit.engine.designs import Dense
from logitkit.engine.sources import Block, Source, add
from logitkit.errors import DataError
from logitkit.estimators.features import (
    Features,
    Spellings,
    encoded_features,
    frame_names,
    is_frame,
    require_aligned,
    spellings_in,
)
from logitkit.estimators.targets import CodedTarget, read_target, read_weights
from logitkit.streams.batches import Batches
from logitkit.streams.cluster import store_pieces
from logitkit.streams.lazy import aligned_pieces, map_rows
from logitkit.streams.source import BatchSource


class _Part(NamedTuple):
    X: Any
    target: CodedTarget | None  # None in an empty partition
    weights: np.ndarray | None


class _Classes(NamedTuple):
    n_rows: int = 0
    classes: np.ndarray | None = None
    order: Any = None

    def merged(self, other: "_Classes") -> "_Classes":
        if self.classes is None or other.classes is None:
            return other if self.classes is None else self
        classes = read_target(np.concatenate([self.classes, other.classes])).classes
        return _Classes(self.n_rows + other.n_rows, classes, self.order or other.order)


def read_lazily(
    X: Any, y: Any, sample_weight: Any, penalized: bool, features: Features | None = None
) -> tuple[Source, Features, np.ndarray, Any]:
    """The fields of `Dataset`. The columns are learnt unless `features` gives them."""
    if y is None:
        read_target(y)
    _require_matrix(X)
    parts, totals = store_pieces(
        aligned_pieces(X, y=y, sample_weight=sample_weight), _alone, _digest, _Classes.merged
    )
    if totals.classes is None:
        raise DataError("X has no rows. Check how it was read or filtered.")
    if features is None:
        numeric = not is_frame(X) or all(dtype.kind in "biuf" for dtype in X.dtypes)
        names = frame_names(X._meta) if is_frame(X) else None
        features = Features(X.shape[1], names) if numeric else _with_levels(X, names, parts, penalized)
    blocks = parts.stored(partial(_block, features, totals.classes))
    return BatchSource(blocks, totals.n_rows, len(totals.classes)), features, totals.classes, totals.order


def apply_lazily(estimator: Any, method: str, X: Any) -> Any:
    """A lazy array of what the method gives for each partition. A later refit does not change it."""
    _require_matrix(X)
    n_classes = len(estimator.classes_)
    single = method == "predict" or (method == "decision_function" and n_classes == 2)
    dtype = np.asarray(estimator.classes_).dtype if method == "predict" else np.float64
    return map_rows(X, getattr(copy(estimator), method), None if single else n_classes, dtype)


def score_lazily(estimator: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """The accuracy, added up where the partitions are."""

    def tally(piece: tuple[Any, Any, Any], number: int) -> tuple[None, tuple[float, float]]:
        part, _ = _digest(piece, number)
        weight = part.X.shape[0] if part.weights is None else part.weights.sum()
        return None, (estimator.score(*piece[:2], part.weights) * weight if weight else 0.0, weight)

    right, weight = store_pieces(aligned_pieces(X, y=y, sample_weight=sample_weight), _alone, tally, add)[1]
    return float(right / weight)


def _require_matrix(X: Any) -> None:
    if X.ndim != 2:
        raise DataError(f"X has {X.ndim} dimensions. Give it a row for each sample, and some columns.")


def _alone(piece: Any, position: int) -> list[Any]:
    return [piece]


def _digest(piece: tuple[Any, Any, Any], number: int) -> tuple[_Part, _Classes]:
    X, y, weights = piece
    if (n_rows := X.shape[0]) != len(y):
        raise DataError(
            f"Partition {number} has {n_rows} rows of X but {len(y)} of y. Take both from one collection, "
            "or pass arrays of known lengths, as to_dask_array(lengths=True) gives."
        )
    if not n_rows:
        return _Part(X, None, None), _Classes()
    require_aligned(X=X, y=y, sample_weight=weights)
    target = read_target(y)
    part = _Part(X, target, None if weights is None else read_weights(weights, n_rows))
    return part, _Classes(n_rows, target.classes, target.order)


def _with_levels(X: Any, names: list[str] | None, parts: Batches, penalized: bool) -> Features:
    header, tables = read_table(X._meta), parts.map(lambda part: read_table(part.X))
    request = Request.of(None, header, predictor_options(header))
    plan = make_plan(request, tables.reduce(partial(profile_columns, request), merge_profiles))
    encoding = prepare_batches(plan, tables.reduce, penalized).encoding
    spellings = tables.reduce(spellings_in, _united)
    levelled = {name: values for name, values in spellings.items() if values}
    return encoded_features(names, header.names, encoding, levelled)


def _united(one: Spellings, other: Spellings) -> Spellings:
    return {name: one.get(name, set()) | other.get(name, set()) for name in one | other}


def _block(features: Features, classes: np.ndarray, part: _Part) -> Block:
    if part.target is None:
        return Block(Dense(np.empty((0, 0))), np.empty(0))
    codes = classes.searchsorted(part.target.classes).astype(np.int32).take(part.target.codes)
    return Block(features.design(part.X, "the estimator"), codes, part.weights)
