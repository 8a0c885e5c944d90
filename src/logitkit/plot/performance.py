"""Pictures of an evaluation.

Each takes an evaluation; or a fit, for its training rows; or a model and data; or an estimator, X and y.
With more than two classes it draws `label` against the rest, or by default each of the commonest classes.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import PercentFormatter

from logitkit.evaluation import Evaluation
from logitkit.plot import style
from logitkit.plot.inputs import evaluation_of

_MAX_POINTS = 400
_MAX_NAMED_CLASSES = 30
_MAX_COUNTED_CLASSES = 10
_SHADES = LinearSegmentedColormap.from_list("shades", ["#F7FAFC", "#8CC0E0", "#005A8E"])


def roc(subject: Any, data: Any = None, y: Any = None, *, label: Any = None, ax: Axes | None = None) -> Axes:
    """The share of events caught against the share of false alarms, over all thresholds."""
    evaluation, ax = evaluation_of(subject, data, y), style.axes(ax)
    for each, name, look in _curves(evaluation, label, ax):
        curve = evaluation.roc(each)
        lines = ax.plot(*_thinned(curve["false_positive_rate"], curve["true_positive_rate"]), **look)
        style.legend(ax, lines, [f"{name}AUC {evaluation.ranking(each).auc:.3f}"], "lower right")
    ax.axline((0, 0), (1, 1), **style.GUIDE)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return style.finish(ax, f"ROC curve, {evaluation.sample}", "False positive rate", "True positive rate")


def precision_recall(
    subject: Any, data: Any = None, y: Any = None, *, label: Any = None, ax: Axes | None = None
) -> Axes:
    """Precision against recall, as steps whose area is the average precision."""
    evaluation, ax = evaluation_of(subject, data, y), style.axes(ax)
    for each, name, look in _curves(evaluation, label, ax):
        curve = evaluation.precision_recall(each)
        recall, precision = _thinned(curve["recall"], curve["precision"])
        lines = ax.step(np.append(0, recall), np.append(precision[0], precision), where="pre", **look)
        score = evaluation.ranking(each).average_precision
        corner = "lower left" if score > 0.5 else "upper right"
        style.legend(ax, lines, [f"{name}average precision {score:.3f}"], corner)
        if not name:
            ax.axhline(precision[-1], **style.GUIDE)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return style.finish(ax, f"Precision and recall, {evaluation.sample}", "Recall", "Precision")


def lift(subject: Any, data: Any = None, y: Any = None, *, label: Any = None, ax: Axes | None = None) -> Axes:
    """How many times the overall event rate is found among the rows with the highest probabilities."""
    evaluation, ax = evaluation_of(subject, data, y), style.axes(ax)
    shares = np.linspace(0.05, 1, 96)
    for each, name, look in _curves(evaluation, label, ax):
        curve = evaluation.lift(each)
        lifts = np.interp(shares, np.append(0, curve["flagged"]), np.append(0, curve["gain"])) / shares
        top = evaluation.ranking(each).lift(0.1)
        style.legend(ax, ax.plot(shares, lifts, **look), [f"{name}{top:.2f}× in the top 10%"], "upper right")
    ax.axhline(1, **style.GUIDE)
    ax.set(xlim=(0, 1.02), ylim=(0, None))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return style.finish(ax, f"Lift, {evaluation.sample}", "Rows taken, most probable first", "Lift")


def calibration(
    subject: Any,
    data: Any = None,
    y: Any = None,
    *,
    label: Any = None,
    bins: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Observed rates against predicted probabilities, in bins of equal weight, with 95% intervals.

    There are ten bins by default, or fewer where each would hold under 15 rows.
    """
    evaluation, ax = evaluation_of(subject, data, y), style.axes(ax)
    if bins is None:
        bins = int(np.clip(evaluation.confusion.sum() // 15, 4, 10)) if evaluation.counts else 10
    for each, name, look in _curves(evaluation, label, ax, marked=True):
        table = evaluation.calibration(each, bins)
        lines = ax.plot(table["predicted"], table["observed"], **look)
        if name:
            style.legend(ax, lines, [name.removesuffix(": ")], "upper left")
        else:
            ax.vlines(table["predicted"], table["lower"], table["upper"], look["color"], alpha=0.35)
    top = min(1.0, 1.1 * max(*ax.dataLim.max, 1e-12))  # rare events would huddle in a corner of the square
    ax.axline((0, 0), slope=1, **style.GUIDE)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    return style.finish(ax, f"Calibration, {evaluation.sample}", "Predicted probability", "Observed rate")


def confusion(subject: Any, data: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Counts of observed against predicted classes, shaded by their share of the observed class."""
    evaluation, ax = evaluation_of(subject, data, y), style.axes(ax)
    counts, n_classes = evaluation.confusion, len(evaluation.classes)
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals > 0, totals, 1)
    if n_classes <= _MAX_COUNTED_CLASSES:
        edges = np.arange(n_classes + 1) - 0.5
        ax.pcolormesh(edges, edges, shares, cmap=_SHADES, vmin=0, vmax=1, edgecolors="white", linewidth=1.5)
        ax.set_ylim(edges[-1], edges[0])
        size = "large" if n_classes <= 3 else "small" if n_classes <= 6 else "xx-small"
        for (row, column), count in np.ndenumerate(counts):
            text = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
            color = "white" if shares[row, column] > 0.7 else style.INK
            ax.text(column, row, text, ha="center", va="center", color=color, fontsize=size)
    else:
        image = ax.imshow(shares, cmap=_SHADES, vmin=0, vmax=1, aspect="auto", interpolation="none")
        bar = ax.figure.colorbar(image, ax=ax, format=PercentFormatter(1))
        bar.outline.set_visible(False)
        bar.ax.tick_params(length=0, labelsize="small")
    if n_classes <= _MAX_NAMED_CLASSES:
        style.name_ticks(ax.yaxis, evaluation.classes, 16)
        style.name_ticks(ax.xaxis, evaluation.classes, 16)
        style.slant_if_crowded(ax)
    style.finish(ax, f"Confusion, {evaluation.sample}", "Predicted", "Observed", grid="")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelsize="small" if n_classes <= 15 else "xx-small")
    return ax


def _curves(
    evaluation: Evaluation, label: Any, ax: Axes, marked: bool = False
) -> Iterator[tuple[Any, str, dict[str, Any]]]:
    """The label, legend prefix and look of each curve."""
    labels = [label]
    if label is None and len(evaluation.classes) > 2:
        sizes = evaluation.confusion.sum(axis=1)
        labels = [evaluation.classes[code] for code in style.largest(sizes) if sizes[code]]
    for each in labels:
        yield each, "" if each is None else f"{style.short(each, 20)}: ", style.next_series(ax, marked)


def _thinned(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A few hundred of a long curve's points, spaced evenly along it, with both ends of every long step."""
    if len(x) <= _MAX_POINTS or np.isnan(x[-1] + y[-1]):
        return x, y
    along = np.cumsum(np.abs(np.diff(x, prepend=0)) + np.abs(np.diff(y, prepend=0)))
    marks = np.searchsorted(along, np.linspace(0, along[-1], _MAX_POINTS // 2))
    kept = np.unique(np.r_[marks, np.maximum(marks - 1, 0), len(x) - 1])
    return x[kept], y[kept]
