"""From `y`, `sample_weight` and `class_weight` to class codes and row weights."""

from collections.abc import Mapping, Sized
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse
from sklearn.utils import column_or_1d

from logitkit.data.limits import MAX_CLASSES
from logitkit.engine.arrays import Array, as_float64, namespace, to_host
from logitkit.engine.devices import device_array, is_device_array
from logitkit.errors import DataError, suggestion
from logitkit.estimators.features import as_numpy
from logitkit.fitting.options import check_number

_MULTI_LABEL = (
    "For a multi-label y, fit sklearn.multiclass.OneVsRestClassifier(LogisticRegression()) to a matrix of "
    "indicators, as MultiLabelBinarizer makes."
)


class CodedTarget(NamedTuple):
    classes: np.ndarray  # sorted, as scikit-learn's metrics assume
    codes: Array  # each row's position in `classes`
    order: list[Any] | None = None  # an ordered categorical's levels, low to high


def read_target(y: Any) -> CodedTarget:
    if y is None:
        raise DataError("fit requires y to be passed, but the target y is None. Pass each row's class.")
    if type(y) is not np.ndarray or y.ndim != 1:
        if is_device_array(y := as_numpy(y, "y")):
            return _from_device(device_array(y, "y"))
        if getattr(y, "ndim", 1) == 1 and not isinstance(y, list | tuple) and _holds_labels(y):
            return _from_labels(y)
        y = _flat(y)
    if not len(y):
        raise DataError("y is empty. Pass each row's class.")
    if y.dtype.kind == "O":
        return _from_labels(y)
    return _from_array(y.astype(np.float32) if y.dtype.kind == "V" else y)  # NumPy's kind for bfloat16


def _holds_labels(y: Any) -> bool:
    """Whether a series holds text or categories, which are far quicker to code than to turn into objects."""
    kind = str(getattr(y, "dtype", getattr(y, "type", ""))).lower()
    return kind.startswith(("str", "large_str", "categor", "enum", "dictionary"))


def _flat(y: Any) -> np.ndarray:
    if issparse(y) or (isinstance(y, list | tuple) and y and isinstance(y[0], Sized) and _is_ragged(y)):
        raise DataError(f"y should be a 1d array, not several labels for each row. {_MULTI_LABEL}")
    y = np.asarray(y)
    _require_flat(y.shape if y.shape[1:] != (1,) else y.shape[:1])
    return y if y.ndim == 1 else column_or_1d(y, warn=True)


def _is_ragged(rows: Any) -> bool:
    return isinstance(rows[0], set) or (
        not isinstance(rows[0], str | bytes) and len({*map(np.size, rows)}) > 1
    )


def _require_flat(shape: tuple[int, ...]) -> None:
    if len(shape) != 1:
        raise DataError(
            f"y should be a 1d array, got an array of shape {shape} instead. Give each row one class; "
            f"for one-hot rows that is y.argmax(axis=1). {_MULTI_LABEL}"
        )


def _from_array(y: np.ndarray) -> CodedTarget:
    """Guess the classes from a few rows and confirm them, which is many times quicker than sorting."""
    classes = _checked(np.unique(y[:: len(y) // 2048 + 1]))
    if len(classes) == 2:
        events = y == classes[1]
        if np.count_nonzero(events) + np.count_nonzero(y == classes[0]) == len(y):
            return CodedTarget(classes, events.view(np.int8))
    if y.dtype.kind in "iuf" and float(classes[-1]) - float(classes[0]) == len(classes) - 1:  # such as 1 to 5
        with np.errstate(invalid="ignore"):
            whole = y.astype(np.intp, copy=False)
        if y.min() == classes[0] and y.max() == classes[-1] and (y.dtype.kind != "f" or (whole == y).all()):
            return CodedTarget(classes, whole - int(classes[0]) if classes[0] else whole)
    codes = classes.searchsorted(y)
    if len(missed := y[classes.take(codes, mode="clip") != y]):
        classes = _checked(np.union1d(classes, missed))
        codes = classes.searchsorted(y)
    return CodedTarget(classes, codes)


def _from_labels(y: Any) -> CodedTarget:
    import pandas as pd

    if not isinstance(y, np.ndarray | pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        import pyarrow as pa

        y = pa.chunked_array(y if hasattr(y, "__arrow_c_stream__") else [y]).to_pandas()
    try:
        codes, levels = pd.factorize(y)
    except TypeError:
        raise DataError(f"y holds lists or other values that are no class. {_MULTI_LABEL}") from None
    if len(codes) and codes.min() < 0:
        raise DataError(f"y has no class in row {codes.argmin()}. Drop that row, or give it a class.")
    values = np.asarray(levels).tolist()
    if len({isinstance(value, str) for value in values}) > 1:
        raise DataError("y mixes text and numbers. Give every class the same type, as y.astype(str) does.")
    names = np.array(values, dtype=object if values and isinstance(values[0], str) else None)
    classes, positions = np.unique(names, return_inverse=True)
    order = y.dtype.categories.tolist() if getattr(y.dtype, "ordered", False) else None
    return CodedTarget(_checked(classes), positions.take(codes), order)


def _from_device(y: Array) -> CodedTarget:
    """Only the classes come to the host."""
    xp = namespace(y)
    _require_flat(tuple(y.shape))
    if y.dtype == xp.bool:
        return CodedTarget(np.array([False, True]), xp.astype(y, xp.int64))
    # PyTorch can neither sort most unsigned types nor hand bfloat16 to NumPy.
    if xp.isdtype(y.dtype, "unsigned integer"):
        y = xp.astype(y, xp.int64)
    elif xp.isdtype(y.dtype, "real floating") and xp.finfo(y.dtype).bits < 32:
        y = xp.astype(y, xp.float32)
    classes = xp.sort(xp.unique_values(y))
    return CodedTarget(_checked(to_host(classes)), xp.searchsorted(classes, y))


def _checked(classes: np.ndarray) -> np.ndarray:
    if classes.dtype.kind in "fc":
        if not np.isfinite(classes).all():
            raise DataError("y contains NaN or infinity. Drop the rows that have no class.")
        if classes.dtype.kind == "c" or (classes % 1).any():
            raise DataError(
                "Unknown label type: y is continuous, and a classifier needs classes. Cut it into classes, "
                "or for shares of successes use logitkit.fit with trials=."
            )
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"y has more than {MAX_CLASSES:,} classes. If it is a measurement, cut it into classes."
        )
    return classes


def positions(labels: np.ndarray, among: Any, name: str) -> np.ndarray:
    """Where each label is in a list of classes."""
    known = {
        label: position
        for position, label in enumerate(among.tolist() if hasattr(among, "tolist") else among)
    }
    if len(known) < len(among):
        raise DataError(f"{name} repeats a class. List each one once.")
    for label in labels.tolist():
        if label not in known:
            raise DataError(
                f"y has the class {label!r}, which is not among {name} {list(known)}. Add it there."
            )
    return np.array([known[label] for label in labels.tolist()])


def read_weights(sample_weight: Any, n_rows: int) -> Array:
    if not is_device_array(sample_weight := as_numpy(sample_weight, "sample_weight")):
        try:
            sample_weight = np.asarray(sample_weight, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise DataError(f"sample_weight must hold a number for each row: {error}.") from None
        if not sample_weight.ndim:
            sample_weight = np.full(n_rows, sample_weight)
    else:
        sample_weight = device_array(sample_weight, "sample_weight")
    weights, xp = as_float64(sample_weight), namespace(sample_weight)
    if tuple(weights.shape) != (n_rows,):
        raise DataError(
            f"sample_weight has the shape {tuple(weights.shape)} for {n_rows} rows. Give each row one weight."
        )
    if n_rows and not 0 <= float(xp.min(weights)) <= float(xp.max(weights)) < np.inf:
        raise DataError("sample_weight has negative, NaN or infinite values. Weights must be zero or more.")
    return weights


def class_factors(class_weight: Any, classes: np.ndarray) -> Any:
    """`class_weight` as `Problem.weighted` takes it: None, "balanced", or a factor for each class."""
    if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
        return class_weight
    if not isinstance(class_weight, Mapping):
        raise DataError(f"class_weight must be 'balanced' or map classes to weights, not {class_weight!r}.")
    labels = classes.tolist()
    # A spare key is no mistake if every class has its weight: a fold may lack a rare class.
    if (spare := class_weight.keys() - labels) and set(labels) - class_weight.keys():
        key = spare.pop()
        raise DataError(
            f"class_weight has the key {key!r}, but the classes are {labels}.{suggestion(key, labels)}"
        )
    return np.array(
        [check_number(f"The weight of class {c!r}", class_weight.get(c, 1), 0, closed=True) for c in labels]
    )
