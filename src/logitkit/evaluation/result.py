"""The evaluation that users get."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.errors import DataError, suggestion
from logitkit.evaluation.calibration import calibration_curve, calibration_table
from logitkit.evaluation.metrics import class_rates, metrics
from logitkit.evaluation.ranking import Ranking
from logitkit.evaluation.summary import evaluation_sections
from logitkit.evaluation.tally import Tally
from logitkit.model.formatting import outcomes
from logitkit.model.layout import as_html, as_text
from logitkit.model.predictor import Sample

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(eq=False, repr=False)
class Evaluation:
    """How well predictions match outcomes: `metrics`, `confusion` and curves.

    A curve is a mapping of column names to arrays. Its `label` is the class to set against the rest, which a
    binary model does not need.

    >>> evaluation = lk.fit("low ~ lwt + race + smoke", "examples/data/birthwt.csv").evaluate()
    >>> evaluation.event, evaluation.sample, round(evaluation.metrics["auc"], 3)
    ('low = 1', 'in-sample', 0.686)
    """

    tally: Tally
    classes: list[Any]
    sample: Sample  # the mark that goes with every figure
    ordinal: bool = False
    threshold: float | None = None  # of a binary decision; None means 0.5
    counts: bool = True  # false for survey weights, whose sum is no sample size
    clustered: bool = False
    group_effects: bool = False  # a row of a group that the model knows was given that group's effect
    within_sets: bool = False  # a probability is a row's chance among those of its matched set
    target: str = ""  # the outcome's name, where it is known
    trials: bool = False  # whether the target counts events out of trials
    # Of a model with bands, on rows other than its training rows: the drift, and the event rate by score.
    stability: dict[str, np.ndarray] | None = None
    score_bands: dict[str, np.ndarray] | None = None

    def __post_init__(self) -> None:
        if not self.tally.confusion.any():
            raise DataError("There is nothing to evaluate. Give rows with an outcome and a positive weight.")

    @property
    def in_sample(self) -> bool | None:
        """Whether training rows are among these, or None where that is not known."""
        return None if self.sample == "given rows" else self.sample != "held out"

    @property
    def event(self) -> str | None:
        """The outcome that the figures are of, such as `low = 1`; None past two classes."""
        return outcomes(self.target, self.classes, self.trials)[1] if len(self.classes) == 2 else None

    @property
    def intervals(self) -> bool:
        """Whether the figures have intervals, which take each case for an independent draw."""
        return self.counts and not (self.clustered or self.group_effects or self.within_sets)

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
        """Each class's weight of rows, precision, recall, F1 and AUC against the rest.

        >>> lk.fit("low ~ smoke", "examples/data/birthwt.csv").evaluate().by_class()["n"]
        array([130,  59])
        """
        aucs = [ranking.auc for ranking in self.tally.rankings]
        return {
            "class": np.array(self.classes, dtype=object),
            "n": self.confusion.sum(axis=1),
            **class_rates(self.tally.confusion),
            "auc": np.broadcast_to(aucs, len(self.classes)).copy(),
        }

    def roc(self, label: Any = None) -> dict[str, np.ndarray]:
        """The error rates of flagging the rows whose probability reaches each threshold.

        >>> curve = lk.fit("low ~ smoke", "examples/data/birthwt.csv").evaluate().roc()
        >>> curve["true_positive_rate"].round(2)
        array([0.  , 0.51, 1.  ])
        """
        curve = (ranking := self.ranking(label)).curve()
        return {
            "threshold": np.append(np.inf, ranking.probabilities),
            "false_positive_rate": curve.false_positive_rate,
            "true_positive_rate": curve.true_positive_rate,
        }

    def precision_recall(self, label: Any = None) -> dict[str, np.ndarray]:
        """Precision and recall at each threshold.

        >>> curve = lk.fit("low ~ smoke", "examples/data/birthwt.csv").evaluate().precision_recall()
        >>> curve["precision"].round(2)
        array([0.41, 0.31])
        """
        curve = (ranking := self.ranking(label)).curve()
        return {
            "threshold": ranking.probabilities,
            "recall": curve.true_positive_rate[1:],
            "precision": curve.precision,
        }

    def lift(self, label: Any = None) -> dict[str, np.ndarray]:
        """At each threshold: the share of rows flagged, the share of events caught, and their ratio.

        >>> lk.fit("low ~ smoke", "examples/data/birthwt.csv").evaluate().lift()["lift"].round(2)
        array([1.3, 1. ])
        """
        curve = (ranking := self.ranking(label)).curve()
        flagged, gain = curve.flagged[1:], curve.true_positive_rate[1:]
        return {"threshold": ranking.probabilities, "flagged": flagged, "gain": gain, "lift": gain / flagged}

    def calibration(self, label: Any = None, bins: int = 10, smooth: bool = False) -> dict[str, np.ndarray]:
        """Predicted against observed rates, with 95% limits, in `bins` that never split a tie.

        With `smooth` it is a curve instead: a spline of the predicted log odds, at 100 points.

        >>> evaluation = lk.fit("low ~ lwt + race + smoke", "examples/data/birthwt.csv").evaluate()
        >>> list(evaluation.calibration(smooth=True))
        ['predicted', 'observed', 'lower', 'upper']
        """
        if not isinstance(bins, int | np.integer) or bins < 1:
            raise DataError(f"bins is {bins!r}. Give a whole number, 1 or more.")
        ranking = self.ranking(label)
        table = calibration_curve(ranking, self.counts) if smooth else calibration_table(ranking, bins)
        if not self.intervals:
            table["lower"][:] = table["upper"][:] = np.nan
        return table

    def net_benefit(self, label: Any = None, thresholds: ArrayLike | None = None) -> dict[str, np.ndarray]:
        """The decision curve: the worth, per row, of treating those whose probability reaches a threshold.

        It is the true positives less the false ones, each of which costs the threshold's odds (Vickers and
        Elkin, 2006). `treat_all` is the same for treating every row, and treating none is worth 0.
        `thresholds` run from 0.01 to 0.99 by default.

        >>> evaluation = lk.fit("low ~ lwt + race + smoke", "examples/data/birthwt.csv").evaluate()
        >>> pd.DataFrame(evaluation.net_benefit(thresholds=[0.2, 0.4])).round(3)
           threshold  net_benefit  treat_all
        0        0.2        0.169      0.140
        1        0.4        0.005     -0.146
        """
        cuts = np.arange(1, 100) / 100 if thresholds is None else np.atleast_1d(thresholds)
        if cuts.ndim > 1 or cuts.dtype.kind not in "iuf" or not ((cuts >= 0) & (cuts < 1)).all():
            raise DataError("thresholds are probabilities. Give numbers from 0 up to, but not including, 1.")
        ranking, harm = self.ranking(label), cuts / (1 - cuts)
        events, others = ranking.curve().passed[:, ranking.n_reaching(harm)]
        n = ranking.n_events + ranking.n_others
        return {
            "threshold": cuts,
            "net_benefit": (events - harm * others) / n,
            "treat_all": (ranking.n_events - harm * ranking.n_others) / n,
        }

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
        return as_text(evaluation_sections(self))

    def _repr_html_(self) -> str:
        return as_html(evaluation_sections(self))


def class_position(classes: list[Any], label: Any) -> int:
    if label not in classes:
        hint = suggestion(label, classes) or f" Pass one such as {classes[-1]!r}."
        raise DataError(f"{label!r} is not a class.{hint}")
    return classes.index(label)
