"""Results as pandas frames."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from pandas import DataFrame


def to_frame(table: Mapping[str, np.ndarray], like: Any = None) -> DataFrame:
    """A result as a frame, with the index of `like` if it has one."""
    import pandas as pd

    frame = pd.DataFrame(table, index=like.index if isinstance(like, pd.DataFrame) else None, copy=False)
    if note := getattr(table, "note", ""):
        frame.attrs["note"] = note
        frame.columns.name = table.label  # type: ignore[attr-defined]  # pandas prints this above the table
    return frame
