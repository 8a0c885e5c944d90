"""The evaluation that users get."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.errors import DataError, suggestion
from logitkit.evaluation.calibration import calibration_table
from logitkit.evaluation.metrics import class_rates, metrics
from logitkit.evaluation.ranking import Ranking
from logitkit.evaluation.tally import Tally
from logitkit.model.predictor import Sample


@dataclass(eq=False, repr=False)
class Evaluation:
    """How well predictions match outcomes: `metrics`, `confusion` and curves.

    A curve is a mapping of column names to arrays. Its `label` is the class to set against the rest, which a
    binary model does not need.
    """

    tally: Tally
    classes: list[Any]
    sample: Sample  # the mark that goes with every figure
    ordinal: bool = False
    threshold: float | None = None  # of a binary decision; None means 0.5
    counts: bool = True  # false for survey weights, whose sum is no sample size
    clustered: bool = False

    def __post_init__(self) -> None:
        if not self.tally.confusion.any():
            raise DataError("There is nothing to evaluate. Give rows with an outcome and a positive weight.")

    @property
    def in_sample(self) -> bool | None:
        """Whether training rows are among these, or None where that is not known."""
        return None if self.sample == "given rows" else self.sample != "held out"

    @property
    def intervals(self) -> bool:
        """Whether the figures have intervals, which take each case for an independent draw."""
        return self.counts and not self.clustered

    @property
    def size(self) -> str:
        """How much was evaluated, in words. A sum of survey weights must not pass for a sample size."""
        n = self.metrics["n"]
        return f"n = {n:,.10g}" if self.counts else f"total weight {n:,.{0 if n >= 100 else 2}f}"

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Figures by name. Past two classes, precision, recall, F1 and AUC are means over classes."""
        return metrics(self.tally, self.ordinal, self.intervals)

    @property
    def confusion(self) -> np.ndarray:
        """Weighted counts with a row for each observed class and a column for each predicted one."""
        counts = self.tally.confusion
        whole = counts.round()
        # Successes come back from their proportion of the trials with a rounding error.
        is_whole = counts.max() < 2**53 and np.allclose(counts, whole, rtol=1e-12, atol=0)
        return whole.astype(np.int64) if is_whole else counts

    def by_class(self) -> dict[str, np.ndarray]:
        """Each class's weight of rows, precision, recall, F1 and AUC against the rest."""
        aucs = [ranking.auc for ranking in self.tally.rankings]
        return {
            "class": np.array(self.classes, dtype=object),
            "n": self.confusion.sum(axis=1),
            **class_rates(self.tally.confusion),
            "auc": np.broadcast_to(aucs, len(self.classes)).copy(),
        }

    def roc(self, label: Any = None) -> dict[str, np.ndarray]:
        """The error rates of flagging the rows whose probability reaches each threshold."""
        curve = (ranking := self.ranking(label)).curve()
        return {
            "threshold": np.append(np.inf, ranking.probabilities),
            "false_positive_rate": curve.false_positive_rate,
            "true_positive_rate": curve.true_positive_rate,
        }

    def precision_recall(self, label: Any = None) -> dict[str, np.ndarray]:
        """Precision and recall at each threshold."""
        curve = (ranking := self.ranking(label)).curve()
        return {
            "threshold": ranking.probabilities,
            "recall": curve.true_positive_rate[1:],
            "precision": curve.precision,
        }

    def lift(self, label: Any = None) -> dict[str, np.ndarray]:
        """At each threshold: the share of rows flagged, the share of events caught, and their ratio."""
        curve = (ranking := self.ranking(label)).curve()
        flagged, gain = curve.flagged[1:], curve.true_positive_rate[1:]
        return {"threshold": ranking.probabilities, "flagged": flagged, "gain": gain, "lift": gain / flagged}

    def calibration(self, label: Any = None, bins: int = 10) -> dict[str, np.ndarray]:
        """Mean prediction and observed rate, with its 95% interval, in bins that never split a tie."""
        if not isinstance(bins, int | np.integer) or bins < 1:
            raise DataError(f"bins is {bins!r}. Give a whole number, 1 or more.")
        table = calibration_table(self.ranking(label), bins)
        if not self.intervals:
            table["lower"][:] = table["upper"][:] = np.nan
        return table

    def ranking(self, label: Any = None) -> Ranking:
        """The rows in order of their predicted odds of one class."""
        rankings = self.tally.rankings
        if label is None and len(rankings) > 1:
            raise DataError(f"A curve is of one class. Name it, as in label={self.classes[-1]!r}.")
        code = 1 if label is None else class_position(self.classes, label)
        if len(rankings) > 1:
            return rankings[code]
        return rankings[0] if code else rankings[0].reversed()

    def __repr__(self) -> str:
        width = max(map(len, self.metrics))
        lines = [f"  {name:<{width}}  {value:.4f}" for name, value in self.metrics.items() if name != "n"]
        return "\n".join([f"Evaluation, {self.sample}, {self.size}", *lines])


def class_position(classes: list[Any], label: Any) -> int:
    if label not in classes:
        hint = suggestion(label, classes) or f" Pass one such as {classes[-1]!r}."
        raise DataError(f"{label!r} is not a class.{hint}")
    return classes.index(label)
