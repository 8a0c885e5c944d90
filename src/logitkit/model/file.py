"""The model file: versioned JSON that holds no code and no training rows.

Its keys are the fields of `Predictor`, written and checked by their annotations, so a new field needs no code
here. A field may hold arrays of floats at any depth. Outside an array, a float must be finite.
"""

from dataclasses import fields
from hashlib import sha256
from math import isclose, prod
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import msgspec
import numpy as np
from msgspec import Meta, Struct

from logitkit import __version__
from logitkit.data.encoding import Encoding, MatrixEncoding
from logitkit.data.encoding.expressions import sources
from logitkit.data.encoding.variables import Categorical
from logitkit.data.limits import MAX_CLASSES
from logitkit.errors import DataError
from logitkit.findings import warn
from logitkit.model.migration import checksum_of_format_1, from_format_1
from logitkit.model.predictor import Predictor, Statistic
from logitkit.output import PathLike, atomic_write

FORMAT, VERSION = "logitkit model", 2
MAX_FILE_BYTES = 2**30
MAX_ARRAY_SIZE = 2**30  # numbers, zeros included
MAX_COVARIANCE_SIZE = 5_000  # coefficients; their covariance takes about 300 MB
_ONE_LINE_ABOVE = 2**20  # bytes; smaller files are laid out for people
_SPARSE_ABOVE = 1_000  # numbers; smaller arrays are written in full, for people
_NOT_FIELDS = ("format", "version", "written_by", "checksum")


class _Header(Struct):
    """Read first and alone, so that a newer file is called newer and not damaged."""

    format: str
    version: int


class _SparseArray(Struct, forbid_unknown_fields=True):
    """The numbers that are not zero, and their positions counted row by row."""

    shape: list[Annotated[int, Meta(ge=0)]]
    positions: list[Annotated[int, Meta(ge=0, lt=MAX_ARRAY_SIZE)]]
    values: list[float]


class _Matrix(Struct, forbid_unknown_fields=True):
    """All that a `MatrixEncoding` holds."""

    matrix_means: np.ndarray

    def __post_init__(self) -> None:
        _require(self.matrix_means.ndim == 1, "a matrix needs a mean for each column")


def save(predictor: Predictor, path: PathLike) -> None:
    """Write the file atomically. Every number comes back exactly."""
    values = {field.name: getattr(predictor, field.name) for field in fields(Predictor)}
    if (covariance := predictor.covariance) is not None and len(covariance) > MAX_COVARIANCE_SIZE:
        why_not = f"A model file holds no covariance for more than {MAX_COVARIANCE_SIZE:,} coefficients."
        warn(f"{why_not} The saved model predicts alike, but has no standard errors.")
        values.update(covariance=None, why_no_covariance=why_not)
    elif covariance is not None:
        values["covariance"] = [_listed(row[: i + 1]) for i, row in enumerate(covariance)]
    if isinstance(predictor.encoding, MatrixEncoding):
        values["encoding"] = _Matrix(np.asarray(predictor.encoding.means))

    body = msgspec.json.decode(msgspec.json.encode(values, enc_hook=_to_json))  # as a reader will see it
    header = (FORMAT, VERSION, f"logitkit {__version__}", _checksum(body))
    content = msgspec.json.encode(dict(zip(_NOT_FIELDS, header, strict=True)) | body)
    _check_size(len(content), path, "Use fewer columns, levels or classes.")
    with atomic_write(path, binary=True) as file:
        file.write(content if len(content) > _ONE_LINE_ABOVE else msgspec.json.format(content, indent=1))
        file.write(b"\n")


def read_fields(path: PathLike) -> dict[str, Any]:
    """The checked fields of the `Predictor` in a file."""
    content, name = _read(path), repr(str(path))
    try:
        header = msgspec.json.decode(content, type=_Header)
        if header.format == FORMAT and 1 <= header.version <= VERSION:
            return _fields(msgspec.json.decode(content), header.version)
    except (ValueError, OverflowError, RecursionError) as error:  # msgspec's errors are ValueErrors
        if FORMAT.encode() in content:
            raise DataError(f"The model file {name} is damaged: {error}. Restore it, or fit again.") from None
    else:
        if header.format == FORMAT and header.version > VERSION:
            raise DataError(
                f"The model file {name} has format version {header.version}, newer than the {VERSION} that "
                f"logitkit {__version__} reads. Upgrade logitkit."
            )
    raise DataError(
        f"{name} is damaged or not a logitkit model file. Give one from `save` or `logitkit fit -o`."
    )


def _read(path: PathLike) -> bytes:
    try:
        path = Path(path).expanduser()
        _check_size(path.stat().st_size, path, "Check that this is the model and not the data.")
        with path.open("rb") as file:
            content = file.read() if path.is_file() else file.read(MAX_FILE_BYTES)  # a pipe may never end
    except (OSError, TypeError) as error:
        cause = getattr(error, "strerror", None) or "that is not a path"
        raise DataError(f"Cannot read the model file {str(path)!r}: {cause}. Check the path.") from None
    return content.removeprefix(b"\xef\xbb\xbf")


def _check_size(size: int, path: PathLike, advice: str) -> None:
    if size > MAX_FILE_BYTES:
        raise DataError(
            f"{str(path)!r} takes {size / 2**30:,.1f} GiB, above a model file's limit of 1 GiB. {advice}"
        )


def _to_json(value: Any) -> Any:
    """NumPy's values, which msgspec does not know."""
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray):
        raise TypeError(f"A model file cannot hold a {type(value).__name__}.")
    mostly_zeros = np.count_nonzero(value) < value.size / 2
    if _SPARSE_ABOVE < value.size <= MAX_ARRAY_SIZE and mostly_zeros and np.isfinite(value).all():
        positions = np.flatnonzero(value)
        return _SparseArray(list(value.shape), positions.tolist(), value.flat[positions].tolist())
    return _listed(value)


def _listed(array: np.ndarray) -> list[Any]:
    """JSON has no NaN or infinity: they become null, "inf" and "-inf"."""
    if not (infinite := np.isinf(array)).any():
        return array.tolist()
    return np.where(infinite, array.astype(str).astype(object), array.astype(object)).tolist()


def _from_json(kind: type, value: Any) -> np.ndarray:
    """Arrays are the only values that msgspec leaves to this."""
    if not isinstance(value, dict):
        return np.array(msgspec.convert(value, list), np.float64)
    sparse = msgspec.convert(value, _SparseArray)
    _require(
        max(sparse.positions, default=0) < prod(sparse.shape) <= MAX_ARRAY_SIZE
        and len(sparse.positions) == len(sparse.values),
        "an array does not match its shape",
    )
    array = np.zeros(sparse.shape)
    array.flat[sparse.positions] = sparse.values
    return array


def _checksum(body: dict[str, Any]) -> str:
    """A changed digit leaves valid JSON. This covers every value, in any layout and order of keys."""
    return sha256(msgspec.msgpack.encode(_canonical(body), order="sorted")).hexdigest()[:16]


def _canonical(node: Any) -> Any:
    """Each number in one form, since tools that rewrite JSON turn 1.0 into 1 and -0.0 into 0."""
    if isinstance(node, dict):
        return {key: _canonical(value) for key, value in node.items()}
    if isinstance(node, list):
        if set(map(type, node)) == {float}:  # the same result, sooner
            return (np.array(node) + 0.0).tolist()
        return [_canonical(value) for value in node]
    if type(node) in (int, float):
        return node + 0.0 if float(node) == node else str(node)
    return node


def _fields(document: dict[str, Any], version: int) -> dict[str, Any]:
    body = {key: value for key, value in document.items() if key not in _NOT_FIELDS}
    checksum = checksum_of_format_1(body) if version == 1 else _checksum(body)
    values = _typed(from_format_1(body) if version == 1 else body)
    _check(Predictor(**values))
    _require(
        document.get("checksum") in (None, checksum),
        "its checksum does not match (after an edit made on purpose, remove the checksum)",
    )
    return values


def _typed(body: dict[str, Any]) -> dict[str, Any]:
    types = get_type_hints(Predictor, localns={"Encoding": Encoding})
    types |= {"covariance": list[np.ndarray] | None, "statistics": dict[str, Statistic]}
    if isinstance(body.get("encoding"), dict) and "matrix_means" in body["encoding"]:
        types["encoding"] = _Matrix
    required = [field.name for field in fields(Predictor) if field.default is field.default_factory]
    declared = [
        (field.name, types[field.name]) for field in fields(Predictor) if field.name in (*body, *required)
    ]
    schema = msgspec.defstruct("Model", declared, forbid_unknown_fields=True)
    values = msgspec.structs.asdict(msgspec.convert(body, schema, dec_hook=_from_json))
    if isinstance(values["encoding"], _Matrix):
        values["encoding"] = MatrixEncoding.of(values["encoding"].matrix_means)
    if (triangle := values.get("covariance")) is not None:
        _require(all(row.shape == (i,) for i, row in enumerate(triangle, 1)), "its covariance is no triangle")
        covariance = values["covariance"] = np.empty((len(triangle),) * 2)
        for i, row in enumerate(triangle):
            covariance[i, : i + 1] = covariance[: i + 1, i] = row
    return values


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _check(model: Predictor) -> None:
    """What the types cannot say."""
    n_classes, encoding, binary = len(model.classes), model.encoding, model.family.has_event
    _require(
        2 <= len(set(model.classes)) == n_classes <= (2 if binary else MAX_CLASSES), "its classes are wrong"
    )
    _require(model.threshold is None or (binary and 0 <= model.threshold <= 1), "its threshold is wrong")
    loss = model.loss
    _require(
        model.intercepts.shape == (loss.n_intercepts,)
        and model.slopes.shape == (loss.n_scores, encoding.n_columns)
        and len(encoding.means) == encoding.n_columns,
        "its coefficients do not match its classes and terms",
    )
    _require(
        np.isfinite(model.intercepts).all() and np.isfinite(model.slopes).all(), "it lacks a coefficient"
    )
    if model.family.ordered and loss.n_scores == 1:  # else their order depends on the row
        _require((model.intercepts[:-1] <= model.intercepts[1:]).all(), "its thresholds are out of order")
    if not isinstance(encoding, MatrixEncoding):
        _check_terms(encoding, binary)
    _require(
        len(model.method.nonparallel) in (0, encoding.n_columns), "it marks columns that it does not have"
    )
    size = model.slopes.size + (loss.n_intercepts if model.method.intercept else 0)
    if model.covariance is not None:
        _require(len(model.covariance) == size, "its covariance does not match its coefficients")
        _require(not (model.covariance.diagonal() < 0).any(), "a variance is negative")
    if (deviations := model.degrees.deviations) is not None:
        _require(deviations.shape[1] == size, "its pooled estimates do not match its coefficients")
    if (random := model.random_effects) is not None:
        _require(
            loss.n_scores == 1 and len(random.covariance) == size + random.n_variances,
            "its random effects do not match its coefficients",
        )
    counts = [value for name, value in model.statistics.items() if name.startswith("n_")]
    _require(str not in map(type, counts), "a count is not a number")
    _require(model.baseline is None or model.baseline.score.events, "its score bands have no events")
    _require(model.profile is None or model.profile.shape == (3, size), "its profile limits are wrong")


def _check_terms(encoding: Encoding, binary: bool) -> None:
    _require(all(factor.variables for factor in encoding.factors), "a term reads no column")
    _require(encoding.offset is None or sources(encoding.offset), "its offset reads no column")
    for variable in encoding.variables:
        if isinstance(variable, Categorical):
            shares = variable.frequencies
            _require(
                min(shares) >= 0 and isclose(sum(shares), 1, rel_tol=1e-6), "level frequencies do not add up"
            )
    for factor in encoding.banded:
        _require(factor.bands.events or not binary, f"{factor.label} has no events")
        codes = (*factor.rule.special, *factor.bands.special)
        _require(factor.bands.groups or str not in map(type, codes), f"{factor.label} has a word for a code")
