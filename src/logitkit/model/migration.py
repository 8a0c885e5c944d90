"""Model files of format 1, which logitkit 0.1.0 wrote, as documents of today's format."""

import json
from hashlib import sha256
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

Label = bool | int | float | str


# Format 1's checksum was taken of these fields, in this order and with these types. They must not change.
class _Variable(Struct, omit_defaults=True, forbid_unknown_fields=True):
    type: str
    name: str
    mean: float | None = None
    fill: float | None = None
    date: bool = False
    levels: list[Label | None] | None = None
    frequencies: list[float] | None = None
    imputed: bool = False


class _Factor(Struct, omit_defaults=True, forbid_unknown_fields=True):
    type: str
    variable: str
    full: bool = False
    exponent: float | None = None
    knots: list[float] | None = None


class _Term(Struct, omit_defaults=True, forbid_unknown_fields=True):
    factors: list[_Factor]
    omitted: tuple[int, ...] = ()


class _Encoding(Struct, forbid_unknown_fields=True):
    variables: list[_Variable]
    terms: list[_Term]
    means: list[float]
    offset: str | None = None


class _Covered(Struct):
    kind: str
    classes: list[Label]
    encoding: _Encoding
    intercepts: list[float]
    slopes: list[list[float]]


def checksum_of_format_1(document: dict[str, Any]) -> str:
    """It covers the terms and the coefficients alone."""
    covered = msgspec.convert(document, _Covered)
    names = msgspec.to_builtins([covered.kind, covered.classes, covered.encoding])
    digest = sha256(json.dumps(names).encode())
    for row in (covered.intercepts, *covered.slopes):
        digest.update((np.array(row, "<f8") + 0.0).tobytes())  # + 0.0 turns -0.0 into 0.0
    return digest.hexdigest()[:16]


def from_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """The same model in today's format. What format 1 did not store takes its default."""
    encoding = msgspec.to_builtins(msgspec.convert(document, _Covered).encoding)
    for term in encoding["terms"]:
        term["factors"] = [_as_expression(factor) for factor in term["factors"]]
    return document | {"encoding": encoding}


def _as_expression(factor: dict[str, Any]) -> dict[str, Any]:
    """Logarithms, roots and powers were kinds of factor, and are now functions in an expression."""
    if factor["type"] not in ("log", "sqrt", "power"):
        return factor
    function, more = ("**", [factor.get("exponent")]) if factor["type"] == "power" else (factor["type"], [])
    call = {"type": "call", "function": function, "arguments": [factor["variable"], *more]}
    return {"type": "transform", "variable": call}
