"""The methods that take a model into production: exports, scorecards and reasons."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from logitkit.api.frames import to_frame
from logitkit.data.reading import read_table
from logitkit.fitting.options import reading_options
from logitkit.model.predictor import Predictor
from logitkit.output import PathLike

if TYPE_CHECKING:
    from pandas import DataFrame


class Deployment(Predictor):
    """A part of `Model`."""

    def reasons(self, data: Any, top: int = 4, effects: bool = False, **reading: Any) -> DataFrame:
        """The variables that raised each row's risk most above the average; with `effects`, by how much."""
        from logitkit.exports.reasons import reasons

        return to_frame(
            reasons(self, read_table(data, reading_options(reading, self.na)), top, effects), like=data
        )

    def to_sql(self, table: str = "data", dialect: str = "postgres", keep: Sequence[str] = ()) -> str:
        """One SELECT that gives the `keep` columns, `prediction` and `p_<class>` for each row of `table`."""
        from logitkit.exports.sql import to_sql

        return to_sql(self, table, dialect, keep)

    def to_onnx(self, path: PathLike) -> None:
        """Write a graph with one input for each source column, which gives labels and probabilities."""
        from logitkit.exports.onnx import to_onnx

        to_onnx(self, self._output(path))

    def scorecard(self, points: float = 600, odds: float = 50, pdo: float = 20) -> DataFrame:
        """Points that total `points` at `odds` to 1 against the event, and `pdo` more as those double."""
        from logitkit.exports.scorecard import scorecard

        return to_frame(scorecard(self, points, odds, pdo))

    def _output(self, path: PathLike, data: Any = None) -> PathLike:
        """`path`, unless writing it would replace a file that the model came from."""
        raise NotImplementedError
