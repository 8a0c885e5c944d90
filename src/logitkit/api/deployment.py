"""The methods that take a model into production: exports, scorecards, reasons and drift."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from msgspec import structs

from logitkit.api.frames import framed, to_frame
from logitkit.data.reading import read_table
from logitkit.data.table.sparse import SparseTable
from logitkit.errors import DataError
from logitkit.fitting.options import reading_options
from logitkit.inference.result import Result
from logitkit.model.predictor import Predictor
from logitkit.model.scorecard import ScoreScale
from logitkit.output import PathLike
from logitkit.streams import is_dask, is_large

if TYPE_CHECKING:
    from pandas import DataFrame

    from logitkit.data.encoding.encoder import Encoded
    from logitkit.data.options import ReadOptions
    from logitkit.fitting.training import Training

_MOST_MONITORED = 1_000  # variables; nobody watches the drift of more


class Deployment(Predictor):
    """A part of `Model`."""

    training: Training | None

    def to_sql(
        self,
        table: str = "data",
        dialect: str = "postgres",
        keep: Sequence[str] = (),
        points: bool = False,
        reasons: int = 0,
    ) -> str:
        """One SELECT that gives the `keep` columns, `prediction` and `p_<class>` for each row of `table`.

        `dialect` is postgres, duckdb, sqlite, bigquery, snowflake or spark. With `points` it also gives the
        scorecard's total of whole points, and with `reasons` so many of `reason_1`, `reason_2` and so on.

        >>> fit = lk.fit("low ~ bins(lwt) + smoke", "examples/data/birthwt.csv")
        >>> query = fit.to_sql("births", "sqlite", points=True, reasons=1)
        >>> '"points"' in query and '"reason_1"' in query
        True
        """
        from logitkit.exports.sql import to_sql

        return to_sql(self, table, dialect, keep, points, reasons)

    def to_onnx(self, path: PathLike) -> None:
        """Write to `path` a graph that gives labels and probabilities.

        It has an input for each source column or, if the model was fitted on a matrix, the one input `X`.

        >>> lk.fit("low ~ age + race", "examples/data/birthwt.csv").to_onnx("model.onnx")
        """
        from logitkit.exports.onnx import to_onnx

        to_onnx(self, self._output(path))

    def reasons(self, data: Any, top: int = 4, effects: bool = False, **reading: Any) -> DataFrame:
        """For each row of `data`, the `top` variables that raised its risk most above the average.

        With `effects`, also how much each raised the log odds.

        >>> fit = lk.fit("low ~ lwt + smoke", "examples/data/birthwt.csv")
        >>> fit.reasons({"lwt": 120, "smoke": 1}, top=2).values.tolist()
        [['smoke', 'lwt']]
        """
        from logitkit.exports.reasons import reasons

        table = read_table(data, reading_options(reading, self.na))
        return to_frame(reasons(self, table, top, effects), like=data)

    def with_scale(
        self, points: float | None = None, odds: float | None = None, pdo: float | None = None
    ) -> Self:
        """A copy whose score is `points` at `odds` to 1 against the event, and `pdo` more as those double.

        The scale is saved with the model, and its card, `points`, SQL and report all follow it. It starts as
        600, 50 and 20, and what is not given stays as it is.

        >>> fit = lk.fit("low ~ smoke", "examples/data/birthwt.csv").with_scale(500, odds=1, pdo=40)
        >>> fit.points({"smoke": [0, 1]}).tolist()
        [563.0, 522.0]
        """
        from logitkit.exports.scorecard import require_card

        require_card(self, "A scale of points")
        model = self._scaled(points, odds, pdo)
        if self.training is not None and model.score_scale != self.score_scale:
            model.baseline = None
            model._keep_baseline()
        return model

    @framed
    def scorecard(
        self,
        points: float | None = None,
        odds: float | None = None,
        pdo: float | None = None,
        round: bool = False,
    ) -> Result:
        """The model as lines of points, which add up to a score that rises as the event gets less likely.

        With `round` they are whole points, the ones that the method `points` and the SQL add up. `points`,
        `odds` and `pdo` are as in `with_scale`, for this table alone.

        >>> fit = lk.fit("low ~ bins(lwt, edges=[110])", "examples/data/birthwt.csv")
        >>> fit.scorecard(round=True)[["when", "points"]].values.tolist()
        [['', 487], ['lwt is in (-inf, 110)', 0], ['lwt is in [110, inf)', 30], ['lwt is missing', 24]]
        """
        from logitkit.exports.scorecard import scorecard

        return Result(scorecard(self._scaled(points, odds, pdo), round))

    def to_scorecard(self, path: PathLike | None, round: bool = False) -> None:
        """Write the table of `scorecard(round=round)` to `path` as CSV, or with None to standard output.

        >>> lk.fit("low ~ bins(lwt)", "examples/data/birthwt.csv").to_scorecard("card.csv", round=True)
        """
        from logitkit.data.table.writing import write_csv
        from logitkit.exports.scorecard import scorecard

        write_csv([scorecard(self, round)], None if path is None else str(self._output(path)))

    def points(self, data: Any, round: bool = True, **reading: Any) -> np.ndarray:
        """Each row's total of the whole points in `scorecard(round=True)`; NaN where it has no prediction.

        With `round=False`, the exact score that the row's probability implies.

        >>> fit = lk.fit("low ~ bins(lwt, edges=[110])", "examples/data/birthwt.csv")
        >>> fit.points({"lwt": [100, 150]}).tolist()
        [487.0, 517.0]
        """
        from logitkit.exports.scorecard import Card

        card = Card(self, round)
        if is_dask(data):
            from logitkit.streams.lazy import map_rows

            return map_rows(data, partial(self.points, round=round, **reading), None, np.float64)
        return card.totals(self._encode(data, reading_options(reading, self.na)))

    @framed
    def bins(self) -> Result:
        """The training rows in each band of the `bins` and `woe` terms, with its evidence.

        `woe` is the log of the band's share of non-events over its share of events. A variable's information
        value is the sum of its `iv`.

        >>> fit = lk.fit("low ~ bins(lwt, edges=[110])", "examples/data/birthwt.csv")
        >>> fit.bins()[["band", "n", "events"]].values.tolist()
        [['(-inf, 110)', 42, 21], ['[110, inf)', 147, 38]]
        """
        from logitkit.exports.monitoring import bins

        return Result(bins(self))

    @framed
    def score_bands(self, data: Any = None, **reading: Any) -> Result:
        """The event rate in each tenth of the rows by whole points: of `data`, or else of the training rows.

        >>> fit = lk.fit("low ~ bins(lwt, edges=[110])", "examples/data/birthwt.csv")
        >>> fit.score_bands()[["band", "n", "events"]].values.tolist()
        [['(-inf, 517)', 42, 21], ['[517, inf)', 147, 38]]
        """
        from logitkit.exports.monitoring import score_bands

        if data is None:
            return Result(score_bands(self._with_baseline()))
        return Result(score_bands(self, self._batches(data, reading)))

    @framed
    def stability(self, data: Any, **reading: Any) -> Result:
        """How far the rows of `data` have moved from the training rows, which need not be at hand.

        It gives the population stability index, `psi`, of each `variable` and of the `score`. By custom,
        under 0.1 is stable and over 0.25 is a large shift.

        >>> births = pd.read_csv("examples/data/birthwt.csv")
        >>> fit = lk.fit("low ~ bins(lwt, edges=[110]) + smoke", births)
        >>> fit.stability(births.assign(lwt=births.lwt - 10)).round(2).values.tolist()
        [['lwt', 0.15], ['smoke', 0.0], ['score', 0.16]]
        """
        from logitkit.exports.monitoring import stability

        return Result(stability(self._with_baseline(), self._batches(data, reading)))

    def _scaled(self, points: float | None, odds: float | None, pdo: float | None) -> Self:
        given = {"points": points, "odds": odds, "pdo": pdo}
        scale = structs.asdict(self.score_scale) | {name: x for name, x in given.items() if x is not None}
        return replace(self, score_scale=ScoreScale(**scale))

    def _batches(self, data: Any, reading: dict[str, Any]) -> Any:
        options = reading_options(reading, self.na)
        if not is_large(data, None):
            return read_table(data, options)
        from logitkit.streams.reading import Unstored

        return Unstored(data, options)

    def _keep_baseline(self) -> None:
        """A model with bands is a scorecard, whose every copy should know its training rows' spread."""
        if self.encoding.banded:
            self.baseline = self._with_baseline().baseline

    def _with_baseline(self) -> Self:
        """This model with its baseline, if its rows are at hand."""
        training, encoding = self.training, self.encoding
        if self.baseline is not None or training is None:
            return self
        from logitkit.exports.monitoring import measure_baseline
        from logitkit.exports.scorecard import has_card

        table = training.prepared.table
        is_dense = table is not None and not isinstance(table, SparseTable)
        is_cheap = is_dense and len(encoding.variables) <= _MOST_MONITORED  # else only bands are worth a pass
        if has_card(self) and (is_cheap or encoding.banded):
            with suppress(DataError):  # the rows were edited since the fit
                rows = training.tables if encoding.banded else training.unedited().tables
                return replace(self, baseline=measure_baseline(self, rows, training.prepared.n_rows))
        return self

    def _encode(self, data: Any, options: ReadOptions) -> Encoded:
        raise NotImplementedError

    def _output(self, path: PathLike, data: Any = None) -> PathLike:
        """`path`, unless writing it would replace a file that the model came from."""
        raise NotImplementedError
