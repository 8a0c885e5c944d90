"""The public face of a model. Each method hands over to the package that does the work."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from logitkit.api.deployment import Deployment
from logitkit.api.frames import to_frame
from logitkit.api.random_effects import Multilevel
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
    from pandas import DataFrame

    from logitkit.evaluation import Evaluation
    from logitkit.fitting.training import Training
    from logitkit.model.layout import Section


class Model(Multilevel, Deployment):
    """A fitted logistic regression: it predicts, explains and exports itself, and holds no training rows.

    `data` is a frame, a mapping of columns, a list of records or the path of files, with the columns of
    training in any order. `reading` takes `sheet`, `encoding`, `decimal` and `na`, as `lk.fit` does.
    """

    training: Training | None = None

    def predict_proba(self, data: Any, **reading: Any) -> np.ndarray:
        """A row for each row of `data`, a column for each of `classes`. NaN where a value is missing."""
        options = reading_options(reading, self.na)
        if self._in_parts(data):
            from logitkit.streams.lazy import map_rows

            return map_rows(data, partial(self.predict_proba, **reading), len(self.classes), np.float64)
        return self._predict(data, options, decided=False)

    def predict(self, data: Any, **reading: Any) -> np.ndarray:
        """Each row's likeliest class, or the event above a stored `threshold`. NaN for a missing value."""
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
        """`{class: probability}` for one record, by the rules of `predict_proba` and in microseconds."""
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

    def predict_interval(self, data: Any, level: float = 0.95, **reading: Any) -> DataFrame:
        """Probabilities with their confidence limits: `p_<class>`, `lower_<class>`, `upper_<class>`."""
        from logitkit.inference.probabilities import probability_intervals

        encoded = self._encode(data, reading_options(reading, self.na))
        return to_frame(probability_intervals(self, encoded.design, encoded.offset, level), like=data)

    def with_threshold(self, threshold: float | None = None, *, costs: Sequence[float] | None = None) -> Self:
        """A copy that predicts the event above `threshold`, or where that is cheaper given the `costs`.

        `costs` are those of a false positive and of a false negative. With neither, it is 0.5 again.
        """
        if self.kind != "binary":
            raise DataError(f"A threshold parts two classes, and this model is {self.kind}. Leave it out.")
        return replace(self, threshold=chosen_threshold(threshold, costs))

    def evaluate(self, data: Any = None, memory_limit: int | str | None = None, **reading: Any) -> Evaluation:
        """Metrics, the confusion matrix and curves, on rows whose outcome is known."""
        if data is None:
            self._rows("evaluate() without data")
        options = reading_options(reading, self.na)
        if not (self._in_parts(data) or (self.family.by_rows and is_large(data, memory_limit))):
            return self._evaluate(read_table(data, options))
        from logitkit.streams.reading import Unstored

        return self._evaluate(Unstored(data, options))

    def coefficients(self, level: float = 0.95, interval: str | None = None) -> DataFrame:
        """Estimates in log odds. `interval` is "wald" (the default, but for a Firth fit) or "profile"."""
        from logitkit.inference.tables import coefficients

        return to_frame(coefficients(self, level, interval, self.training))

    def odds_ratios(
        self, per: Mapping[str, float] | None = None, level: float = 0.95, interval: str | None = None
    ) -> DataFrame:
        """The exponential of `coefficients`, per unit or per so many, as in `{"age": 10}`."""
        from logitkit.inference.tables import odds_ratios

        return to_frame(odds_ratios(self, per, level, interval, self.training))

    def thresholds(self, level: float = 0.95, interval: str | None = None) -> DataFrame:
        """An ordinal model's thresholds: logit P(Y <= k) = threshold_k - x'b."""
        from logitkit.inference.tables import thresholds

        return to_frame(thresholds(self, level, interval, self.training))

    def tests(self) -> DataFrame:
        """A likelihood-ratio test for each variable, or a Wald test under robust errors. It needs a fit."""
        from logitkit.inference.hypotheses import tests

        return to_frame(tests(self, self._rows("tests()")))

    def margins(self, level: float = 0.95) -> DataFrame:
        """Average marginal effects on the probability, for each source variable. It needs a fit."""
        from logitkit.inference.margins import margins

        return to_frame(margins(self, self._rows("margins()"), level))

    def validate(self, resamples: int = 200, seed: int | None = None) -> DataFrame:
        """AUC, Brier score and calibration slope, less their optimism by the bootstrap. It needs a fit."""
        from logitkit.inference.validation import validate

        training = self._rows("validate()")
        return to_frame(validate(self, training, resamples, training.options.seed if seed is None else seed))

    def influence(self) -> DataFrame:
        """Each row's leverage and Cook's distance. It needs a fit."""
        from logitkit.inference.diagnostics import influence

        return to_frame(influence(self, self._rows("influence()")))

    def goodness_of_fit(self, groups: int = 10) -> DataFrame:
        """The Hosmer-Lemeshow test, Pearson's statistic and the deviance. It needs a fit."""
        from logitkit.inference.diagnostics import goodness_of_fit

        return to_frame(goodness_of_fit(self, self._rows("goodness_of_fit()"), groups))

    def variance_inflation(self) -> DataFrame:
        """How much each term's variance owes to the other terms. It needs a fit."""
        from logitkit.inference.diagnostics import variance_inflation

        return to_frame(variance_inflation(self, self._rows("variance_inflation()")))

    def proportional_odds_test(self) -> DataFrame:
        """Brant's test that an ordinal model's slopes hold at every threshold. It needs a fit."""
        from logitkit.inference.brant import proportional_odds_test

        return to_frame(proportional_odds_test(self, self._rows("proportional_odds_test()")))

    def report(
        self,
        path: PathLike,
        data: Any = None,
        per: Mapping[str, float] | None = None,
        level: float = 0.95,
        interval: str | None = None,
    ) -> None:
        """Write a self-contained HTML page. It judges the model on `data`, which may be an evaluation."""
        from logitkit.evaluation import Evaluation
        from logitkit.report import write_report

        path = self._output(path, data)
        if not isinstance(data, Evaluation) and (data is not None or self.training is not None):
            data = self.evaluate(data)
        write_report(self, path, data, per=per, level=level, interval=interval)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, for `lk.load`."""
        from logitkit.model.file import save

        save(self._with_baseline(), self._output(path))

    def summary(
        self, per: Mapping[str, float] | None = None, level: float = 0.95, interval: str | None = None
    ) -> str:
        """The text that `print` shows, with the choices of `odds_ratios`."""
        from logitkit.model.layout import as_text

        return as_text(self._sections(level, interval, per))

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from logitkit.model.layout import as_html

        return as_html(self._sections())

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle or a copy, like a model file, holds the model alone."""
        return partial(Model, **{field.name: getattr(self, field.name) for field in fields(Predictor)}), ()

    def _sections(self, *choices: Any) -> list[Section]:
        from logitkit.api.summary import finding_sections, model_sections

        return model_sections(self, *choices) + finding_sections(self)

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
        design = None if self.random_effects or self.roles.matched else unchecked_design(self.encoding, table)
        if design is not None and self.slopes.any(axis=0).all() and not self.method.nonparallel:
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

    def _rows(self, wanted: str) -> Training:
        if self.training is None:
            raise DataError(
                f"{wanted} needs the training rows, which only the result of lk.fit has: a loaded, pickled "
                "or estimator's model holds none. Fit the model again with lk.fit."
            )
        return self.training.unedited()


def load(path: PathLike) -> Model:
    """Read a model that `save` or `logitkit fit -o` wrote. The file is checked, and nothing in it is run."""
    from logitkit.model.file import read_fields

    return Model(**read_fields(path))
