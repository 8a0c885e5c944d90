"""The public face of a model. Each method hands over to the package that does the work."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from logitkit.api.deployment import Deployment
from logitkit.api.random_effects import Multilevel
from logitkit.api.tables import Tables
from logitkit.data.encoding.encoder import Encoded, unchecked_design
from logitkit.data.options import ReadOptions
from logitkit.data.reading import find_paths, read_table
from logitkit.data.table import Table
from logitkit.engine.sources import MemorySource
from logitkit.errors import DataError
from logitkit.findings import warn
from logitkit.fitting.options import chosen_threshold, reading_options
from logitkit.model.prediction import row_classes, row_probabilities
from logitkit.model.predictor import Label, Predictor
from logitkit.output import PathLike, check_destination
from logitkit.streams import is_dask, is_large

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation


class Model(Tables, Multilevel, Deployment):
    """A fitted logistic regression: it predicts, explains and exports itself, and holds no training rows.

    `data` is a frame, a mapping of columns, a list of records or the path of files, with the columns of
    training in any order. `reading` takes `sheet`, `encoding`, `decimal`, `na` and `header`, as `lk.fit`
    does.

    kind, classes: the reference class comes first: binary is `[other, event]`, ordinal runs low to high.
    statistics: `n_rows`, `n_dropped`, `loglik`, `aic`, `bic`, `converged` and more.
    findings: what you must know about the fit.

    >>> lk.fit("low ~ smoke", "examples/data/birthwt.csv").save("model.json")
    >>> model = lk.load("model.json")
    >>> model.kind, model.classes, model.statistics["n_rows"]
    ('binary', [0, 1], 189)
    """

    def predict_proba(self, data: Any, **reading: Any) -> np.ndarray:
        """A row for each row of `data`, a column for each of `classes`. NaN where a value is missing.

        >>> fit = lk.fit("low ~ smoke", "examples/data/birthwt.csv")
        >>> fit.predict_proba({"smoke": [0, 1]}).round(2).tolist()
        [[0.75, 0.25], [0.59, 0.41]]
        """
        options = reading_options(reading, self.na)
        if self._in_parts(data):
            from logitkit.streams.lazy import map_rows

            return map_rows(data, partial(self.predict_proba, **reading), len(self.classes), np.float64)
        return self._predict(data, options, decided=False)

    def predict(self, data: Any, **reading: Any) -> np.ndarray:
        """Each row's likeliest class, or the event above a stored `threshold`. NaN for a missing value.

        >>> fit = lk.fit("low ~ smoke", "examples/data/birthwt.csv", threshold=0.3)
        >>> fit.predict({"smoke": [0, 1]}).tolist()
        [0, 1]
        """
        numeric = not any(isinstance(label, str | bool) for label in self.classes)
        labels = np.array([*self.classes, np.nan], np.float64 if numeric else object)
        if self._in_parts(data):
            from logitkit.streams.lazy import map_rows

            return map_rows(data, partial(self.predict, **reading), None, labels.dtype)
        codes = self._predict(data, reading_options(reading, self.na), decided=True)
        if codes.min(initial=0) == 0 and not any(isinstance(label, str) for label in self.classes):
            labels = np.array(self.classes)
        return labels.take(codes)

    def predict_batches(
        self,
        data: Any,
        *,
        keep: Sequence[str] = (),
        reasons: int | None = None,
        interval: float | None = None,
        points: bool = False,
        **reading: Any,
    ) -> Iterator[Any]:
        """Score files of any size: an Arrow table for each batch, with the columns of `logitkit predict`.

        `keep` names columns to copy. `reasons` adds so many reasons, `interval` limits at that level, and
        `points` the scorecard's total.

        >>> fit = lk.fit("low ~ age", "examples/data/birthwt.csv")
        >>> next(fit.predict_batches("examples/data/birthwt.csv", keep=["age"])).column_names
        ['age', 'prediction', 'p_0', 'p_1', 'note']
        """
        from logitkit.api.batches import predict_batches

        return predict_batches(self, data, reading_options(reading, self.na), keep, reasons, interval, points)

    def predict_one(self, row: Mapping[str, Any]) -> dict[Label, float]:
        """`{class: probability}` for one `row`, by the rules of `predict_proba` and in microseconds.

        >>> round(lk.fit("low ~ smoke", "examples/data/birthwt.csv").predict_one({"smoke": 1})[1], 2)
        0.41
        """
        if not self.family.by_rows:
            raise DataError(
                "A row's chance depends on the rest of its matched set. Give whole sets to predict_proba."
            )
        if (quick := self._row_scorer(row)) is not None:
            return quick
        if not hasattr(row, "keys"):
            raise DataError(
                f"predict_one takes one mapping of columns to values, not a {type(row).__name__}."
            )
        return dict(zip(self.classes, self.predict_proba([dict(row)])[0].tolist(), strict=True))

    def with_threshold(self, threshold: float | None = None, *, costs: Sequence[float] | None = None) -> Self:
        """A copy that predicts the event above `threshold`, or where that is cheaper given the `costs`.

        `costs` are those of a false positive and of a false negative. With neither, it is 0.5 again.

        >>> lk.fit("low ~ smoke", "examples/data/birthwt.csv").with_threshold(costs=(1, 3)).threshold
        0.25
        """
        if not self.family.has_event:
            raise DataError(f"A threshold parts two classes, and this model is {self.kind}. Leave it out.")
        return replace(self, threshold=chosen_threshold(threshold, costs))

    def evaluate(self, data: Any = None, memory_limit: int | str | None = None, **reading: Any) -> Evaluation:
        """Metrics, the confusion matrix and curves, on rows whose outcome is known.

        Files larger than `memory_limit` (bytes, or such as "2GB") are streamed.

        >>> fit = lk.fit("low ~ age + lwt + smoke", "examples/data/birthwt.csv")
        >>> round(fit.evaluate("examples/data/birthwt.csv").metrics["auc"], 2)
        0.65
        """
        if data is None:
            self._without_rows("Without data, evaluate")
        options = reading_options(reading, self.na)
        if not (self._in_parts(data) or (self.family.by_rows and is_large(data, memory_limit))):
            return self._evaluate(read_table(data, options))
        from logitkit.streams.reading import Unstored

        return self._evaluate(Unstored(data, options))

    def report(
        self,
        path: PathLike,
        data: Any = None,
        per: Mapping[str, float] | None = None,
        level: float = 0.95,
        interval: str | None = None,
    ) -> None:
        """Write a self-contained HTML page to `path`. It judges the model on `data`, or an evaluation.

        A fit needs no `data`. `per`, `level` and `interval` are those of `odds_ratios`.

        >>> lk.fit("low ~ smoke", "examples/data/birthwt.csv").report("report.html")
        """
        from logitkit.evaluation import Evaluation
        from logitkit.report import write_report

        path = self._output(path, data)
        if not isinstance(data, Evaluation) and (data is not None or self.training is not None):
            data = self.evaluate(data)
        write_report(self, path, data, per=per, level=level, interval=interval)

    def save(self, path: PathLike) -> None:
        """Write the model to `path` as JSON, for `lk.load`.

        >>> lk.fit("low ~ smoke", "examples/data/birthwt.csv").save("model.json")
        """
        from logitkit.model.file import save

        save(self._with_baseline(), self._output(path))

    def summary(
        self,
        per: Mapping[str, float] | None = None,
        level: float = 0.95,
        interval: str | None = None,
        *,
        tables: Mapping[str, Any] | None = None,
        evaluation: Evaluation | None = None,
    ) -> str:
        """The text that `print` shows. `per`, `level` and `interval` are those of `odds_ratios`.

        `tables` (results of `plain_table`, by title) and an `evaluation` go in before the findings.

        >>> lk.fit("low ~ smoke", "examples/data/birthwt.csv").summary().splitlines()[0]
        'Binary logistic regression of low'
        """
        from logitkit.api.summary import finding_sections, limits_section, model_sections
        from logitkit.model.layout import as_text

        sections = model_sections(self, level, interval, per)
        sections += [limits_section(title, table, level) for title, table in (tables or {}).items()]
        if evaluation is not None:
            from logitkit.evaluation.summary import evaluation_sections

            sections += evaluation_sections(evaluation)
        return as_text(sections + finding_sections(self))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from logitkit.api.summary import finding_sections, model_sections
        from logitkit.model.layout import as_html

        return as_html(model_sections(self) + finding_sections(self))

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy, like a model file, holds the model alone."""
        return partial(Model, **{field.name: getattr(self, field.name) for field in fields(Predictor)}), ()

    @cached_property
    def _row_scorer(self) -> Callable[[Mapping[str, Any]], dict[Label, float] | None]:
        from logitkit.exports.serving import row_scorer

        return row_scorer(self)

    def _in_parts(self, data: Any) -> bool:
        if is_dask(data) and not self.family.by_rows:
            raise DataError("A matched set may span partitions. Give the Dask frame's compute().")
        return is_dask(data)

    def _predict(self, data: Any, options: ReadOptions, decided: bool) -> np.ndarray:
        """Probabilities by row, or class codes."""
        table, by_row = read_table(data, options), row_classes if decided else row_probabilities
        # Plain numbers need no separate look for gaps, unless BLAS may skip a column whose slope is 0.
        plain = (
            self.family.by_rows
            and not (self.random_effects or self.family.nonparallel)
            and self.slopes.any(axis=0).all()
        )
        if plain and (design := unchecked_design(self.encoding, table)) is not None:
            with suppress(FloatingPointError):
                return by_row(self, design, finite=True)
        encoded = self._encode(table, options)
        return by_row(self, encoded.design, encoded.offset)

    def _encode(self, data: Any, options: ReadOptions) -> Encoded:
        encoded = self.encode(read_table(data, options))
        if message := encoded.gaps().message():
            warn(message)
        return encoded

    def _evaluate(self, rows: Any) -> Evaluation:
        """On a table, or on batches of them."""
        from logitkit.evaluation.scoring import evaluate_model
        from logitkit.model.outcomes import outcome_block

        if isinstance(rows, Table):
            block, left_out = outcome_block(self, rows)
            evaluation = evaluate_model(self, MemorySource(block))
        else:
            from logitkit.streams.source import NewRows

            source = NewRows(rows, partial(outcome_block, self))
            evaluation, left_out = evaluate_model(self, source), source.notes
        evaluation.sample = self.sample_of(evaluation.tally.log_loss)
        if self.encoding.banded:
            from logitkit.exports.monitoring import review

            evaluation.stability, evaluation.score_bands = review(self, rows)
        if message := left_out.message():
            warn(message)
        return evaluation

    def _output(self, path: PathLike, data: Any = None) -> PathLike:
        """`path`, unless writing it would replace a file of the training data or of `data`."""
        check_destination(path, [*(self.training.paths if self.training else ()), *find_paths(data)])
        return path


def load(path: PathLike) -> Model:
    """Read the model that `save` or `logitkit fit -o` wrote to `path`. Nothing in the file is run.

    >>> lk.fit("low ~ smoke", "examples/data/birthwt.csv").save("model.json")
    >>> lk.load("model.json").classes
    [0, 1]
    """
    from logitkit.model.file import read_fields

    return Model(**read_fields(path))
