"""The model file: versioned JSON that holds no code and no training rows."""

import json
from hashlib import sha256
from math import isclose
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct

from logitkit import __version__
from logitkit.data.encoding import Encoding
from logitkit.data.encoding.variables import Categorical
from logitkit.data.limits import MAX_CLASSES
from logitkit.errors import DataError
from logitkit.findings import Finding, warn
from logitkit.model.predictor import Kind, Label, Method, Predictor, Roles, Statistic, loss_of
from logitkit.output import PathLike, atomic_write

FORMAT, VERSION = "logitkit model", 1
MAX_FILE_BYTES = 2**30
MAX_COVARIANCE_SIZE = 5_000  # coefficients; their covariance takes about 300 MB
_ONE_LINE_ABOVE = 2**20  # bytes; smaller files are laid out for people


class _Header(Struct):
    """Read first and alone, so that a newer file is called newer and not damaged."""

    format: str
    version: int
    written_by: str = ""


class _Document(_Header, kw_only=True, forbid_unknown_fields=True):
    checksum: str | None = None
    kind: Kind
    classes: Annotated[list[Label], Meta(min_length=2, max_length=MAX_CLASSES)]
    roles: Roles
    na: list[str]
    threshold: Annotated[float, Meta(ge=0, le=1)] | None
    method: Method
    statistics: dict[str, Statistic]
    findings: list[Finding]
    known_losses: list[float]
    encoding: Encoding
    intercepts: list[float]
    slopes: list[list[float]]
    covariance: list[list[float | None]] | None  # the lower triangle
    why_no_covariance: str
    profile: list[list[float | None]] | None


_AS_THEY_ARE = (
    "kind",
    "classes",
    "roles",
    "na",
    "threshold",
    "method",
    "statistics",
    "findings",
    "known_losses",
    "encoding",
)


def save(predictor: Predictor, path: PathLike) -> None:
    """Write the file atomically. Every number comes back exactly."""
    covariance, why_not = predictor.covariance, predictor.why_no_covariance
    if covariance is not None and len(covariance) > MAX_COVARIANCE_SIZE:
        covariance = None
        why_not = f"A model file holds no covariance for more than {MAX_COVARIANCE_SIZE:,} coefficients."
        warn(f"{why_not} The saved model predicts alike, but has no standard errors.")
    document = _Document(
        FORMAT,
        VERSION,
        f"logitkit {__version__}",
        **{name: getattr(predictor, name) for name in _AS_THEY_ARE},
        intercepts=predictor.intercepts.tolist(),
        slopes=predictor.slopes.tolist(),
        covariance=None
        if covariance is None
        else [row[: i + 1].tolist() for i, row in enumerate(covariance)],
        why_no_covariance=why_not,
        profile=None if predictor.profile is None else predictor.profile.tolist(),
    )
    document.checksum = _checksum(document)
    content = msgspec.json.encode(document, enc_hook=np.generic.item)
    _check_size(len(content), path, "Use fewer columns, levels or classes.")
    with atomic_write(path, binary=True) as file:
        file.write(content if len(content) > _ONE_LINE_ABOVE else msgspec.json.format(content, indent=1))
        file.write(b"\n")


def read_fields(path: PathLike) -> dict[str, Any]:
    """The checked fields of the `Predictor` in a file."""
    content, name = _read(path), repr(str(path))
    try:
        header = msgspec.json.decode(content, type=_Header)
        if header.format == FORMAT and header.version == VERSION:
            return _fields(msgspec.json.decode(content, type=_Document))
    except (ValueError, RecursionError) as error:  # msgspec's errors are ValueErrors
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


def _checksum(document: _Document) -> str:
    """A changed digit leaves valid JSON. This covers the terms and coefficients, in any layout."""
    names = msgspec.to_builtins(
        [document.kind, document.classes, document.encoding], enc_hook=np.generic.item
    )
    digest = sha256(json.dumps(names).encode())
    for row in (document.intercepts, *document.slopes):
        digest.update((np.array(row, "<f8") + 0.0).tobytes())  # + 0.0 turns -0.0 into 0.0
    return digest.hexdigest()[:16]


def _fields(document: _Document) -> dict[str, Any]:
    _check(document)
    fields = {name: getattr(document, name) for name in (*_AS_THEY_ARE, "why_no_covariance")}
    fields.update(intercepts=np.array(document.intercepts), slopes=np.array(document.slopes))
    if document.profile is not None:
        fields["profile"] = np.array(document.profile, dtype=np.float64)
    if document.covariance is not None:
        covariance = fields["covariance"] = np.empty((len(document.covariance),) * 2)
        for i, row in enumerate(document.covariance):
            covariance[i, : i + 1] = covariance[: i + 1, i] = row
    return fields


def _check(document: _Document) -> None:
    def require(condition: bool, fault: str) -> None:
        if not condition:
            raise ValueError(fault)

    def lengths(rows: list[list[Any]]) -> list[int]:
        return [len(row) for row in rows]

    n_classes, encoding, intercepts = len(document.classes), document.encoding, document.intercepts
    binary = document.kind == "binary"
    require(
        len(set(document.classes)) == n_classes and not (binary and n_classes > 2), "its classes are wrong"
    )
    require(document.threshold is None or binary, "only a binary model has a threshold")
    loss = loss_of(document.kind, n_classes, reference=len(document.slopes) < n_classes)
    require(
        len(intercepts) == loss.n_intercepts
        and len(encoding.means) == encoding.n_columns
        and lengths(document.slopes) == [encoding.n_columns] * loss.n_scores,
        "its coefficients do not match its classes and terms",
    )
    require(document.kind != "ordinal" or intercepts == sorted(intercepts), "its thresholds are out of order")
    for variable in encoding.variables:
        if isinstance(variable, Categorical):
            shares = variable.frequencies
            require(
                min(shares) >= 0 and isclose(sum(shares), 1, rel_tol=1e-6), "level frequencies do not add up"
            )
    size = loss.n_intercepts * document.method.intercept + loss.n_scores * encoding.n_columns
    if (triangle := document.covariance) is not None:
        require(
            lengths(triangle) == list(range(1, size + 1)), "its covariance does not match its coefficients"
        )
        require(all((row[-1] or 0) >= 0 for row in triangle), "a variance is negative")
    require(
        document.profile is None or lengths(document.profile) == [size] * 3, "its profile limits are wrong"
    )
    require(
        document.checksum in (None, _checksum(document)),
        "its checksum does not match (after an edit made on purpose, remove the checksum)",
    )
