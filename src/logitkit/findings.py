"""Things about a fit that the user must know."""

import contextlib
import warnings
from pathlib import Path
from sys import _getframe

from msgspec import Struct

_OURS = str(Path(__file__).parent), contextlib.__file__  # which wraps the functions that show progress

# The findings that change neither the model nor its rows, and so are no warnings.
REMARKS = {
    "few_groups",
    "few_events",
    "imputed_errors",
    "lone_unit",
    "nearly_collinear",
    "nonproportional",
    "one_cluster",
    "overdispersed",
    "small_groups",
    "unit",
}


class Finding(Struct, frozen=True):
    """One fact about the data or the fit: a stable `code`, the `columns` it concerns and a `message`.

    >>> finding = lk.fit("HG ~ NV", "examples/data/endometrial.csv").findings[0]
    >>> finding.code, finding.columns
    ('separation', ['NV'])
    """

    code: str
    columns: list[str]
    message: str


class FindingWarning(UserWarning):
    """A finding that changed the model, its rows or its predictions.

    >>> import warnings
    >>> with warnings.catch_warnings(action="ignore", category=lk.FindingWarning):  # `findings` still has it
    ...     fit = lk.fit("HG ~ NV", "examples/data/endometrial.csv")
    """


def warn(message: str, category: type[Warning] = FindingWarning) -> None:
    """Warn from the caller's own line, however deep in the package the cause was found."""
    frame, level = _getframe(), 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_OURS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
