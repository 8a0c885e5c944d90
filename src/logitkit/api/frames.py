"""Results as pandas frames."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.inference.result import Result
from logitkit.progress import watched

if TYPE_CHECKING:
    from typing import ParamSpec

    from pandas import DataFrame

    Arguments = ParamSpec("Arguments")


def to_frame(table: Mapping[str, np.ndarray], like: Any = None) -> DataFrame:
    """A result as a frame, with the index of `like` if it has one."""
    import pandas as pd

    frame = pd.DataFrame(table, index=like.index if isinstance(like, pd.DataFrame) else None, copy=False)
    if isinstance(table, Result) and table.note:
        frame.attrs.update(note=table.note, method=table.method)
        frame.columns.name = table.label or None  # pandas prints it in the corner
    return frame


def framed(function: Callable[Arguments, Result]) -> Callable[Arguments, DataFrame]:
    """Give a table as a frame, and show its progress. `plain_table` reaches the same without pandas."""
    plain = watched()(function)

    @wraps(function)
    def as_frame(*args: Arguments.args, **kwargs: Arguments.kwargs) -> DataFrame:
        return to_frame(plain(*args, **kwargs))

    as_frame.plain = plain  # type: ignore[attr-defined]
    return as_frame
