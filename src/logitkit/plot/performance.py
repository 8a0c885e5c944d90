"""Pictures of an evaluation.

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
from logitkit.evaluation.result import class_position
from logitkit.model.formatting import amount, outcomes
from logitkit.plot import style
from logitkit.plot.inputs import evaluation_of

_MAX_POINTS = 400
_MAX_NAMED_CLASSES = 30
_MAX_COUNTED_CLASSES = 10
_SHADES = LinearSegmentedColormap.from_list("shades", ["#F7FAFC", "#8CC0E0", "#005A8E"])


def roc(subject: Any, data: Any = None, y: Any = None, *, label: Any = None, ax: Axes | None = None) -> Axes:
    """The share of events caught against the share of false alarms, over all thresholds.

    `subject` is an evaluation; a fit; a model, with `data`; or an estimator, with X and `y`. `label` is the
    class to set against the rest.

    >>> fit = lk.fit("low ~ lwt + race + smoke", "examples/data/birthwt.csv")
    >>> ax = lk.plot.roc(fit)
    """
    evaluation, ax = evaluation_of(subject, data, y), style.axes(ax)
    for each, name, look in _curves(evaluation, label, ax):
        curve = evaluation.roc(each)
        lines = ax.plot(*_thinned(curve["false_positive_rate"], curve["true_positive_rate"]), **look)
        style.legend(ax, lines, [f"{name}AUC {evaluation.ranking(each).auc:.3f}"], "lower right")
    ax.axline((0, 0), (1, 1), **style.GUIDE)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return _finish(ax, evaluation, label, "ROC curve", "False positive rate", "True positive rate")


def precision_recall(
    subject: Any, data: Any = None, y: Any = None, *, label: Any = None, ax: Axes | None = None
) -> Axes:
    """Precision against recall, as steps whose area is the average precision. Arguments are as for `roc`.

    >>> fit = lk.fit("low ~ lwt + race + smoke", "examples/data/birthwt.csv")
    >>> ax = lk.plot.precision_recall(fit)
    """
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
    return _finish(ax, evaluation, label, "Precision and recall", "Recall", "Precision")


def lift(subject: Any, data: Any = None, y: Any = None, *, label: Any = None, ax: Axes | None = None) -> Axes:
    """How many times the overall event rate the most probable rows have. Arguments are as for `roc`.

    >>> fit = lk.fit("low ~ lwt + race + smoke", "examples/data/birthwt.csv")
    >>> ax = lk.plot.lift(fit)
    """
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
    return _finish(ax, evaluation, label, "Lift", "Rows taken, most probable first", "Lift")


def calibration(
    subject: Any,
    data: Any = None,
    y: Any = None,
    *,
    label: Any = None,
    bins: int | None = None,
    smooth: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Observed rates against predicted probabilities, in bins of equal weight, with 95% intervals.

    There are ten `bins` by default, or fewer where each would hold under 15 rows. `smooth` adds a curve with
    its band, and for two classes O/E and the slope. The other arguments are as for `roc`.

    >>> fit = lk.fit("low ~ lwt + race + smoke", "examples/data/birthwt.csv")
    >>> ax = lk.plot.calibration(fit, smooth=True)
    """
    evaluation, ax = evaluation_of(subject, data, y), style.axes(ax)
    if bins is None:
        bins = int(np.clip(evaluation.confusion.sum() // 15, 4, 10)) if evaluation.counts else 10
    for each, name, look in _curves(evaluation, label, ax, marked=True):
        table, color = evaluation.calibration(each, bins), look["color"]
        points = look | {"linestyle": "none"} if smooth else look
        lines = ax.plot(table["predicted"], table["observed"], **points)
        if not name:
            ax.vlines(table["predicted"], table["lower"], table["upper"], color, alpha=0.35)
        if smooth:
            curve = evaluation.calibration(each, smooth=True)
            ax.plot(
                curve["predicted"], curve["observed"], color=color, linestyle=look["linestyle"], linewidth=1.8
            )
        if smooth and not name:
            ax.fill_between(curve["predicted"], curve["lower"], curve["upper"], color=color, alpha=0.12, lw=0)
            figures = {"O/E": "observed_expected", "slope": "calibration_slope"}
            known = {
                text: value for text, key in figures.items() if np.isfinite(value := evaluation.metrics[key])
            }
            name = ", ".join(f"{text} {value:.2f}" for text, value in known.items())
        if name:
            style.legend(ax, lines, [name.removesuffix(": ")], "upper left")
    top = min(1.0, 1.1 * max(*ax.dataLim.max, 1e-12))  # rare events would huddle in a corner of the square
    ax.axline((0, 0), slope=1, **style.GUIDE)
    ax.set(xlim=(-0.02 * top, 1.02 * top), ylim=(-0.02 * top, 1.02 * top))
    return _finish(ax, evaluation, label, "Calibration", "Predicted probability", "Observed rate")


def net_benefit(
    subject: Any,
    data: Any = None,
    y: Any = None,
    *,
    label: Any = None,
    thresholds: Any = None,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The decision curve: a model is of use at the thresholds where it beats treating all and treating none.

    By default the `thresholds` run up to where it flags only one row in a hundred. `name` is for the
    legend. The other arguments are as for `roc`, but past two classes it needs a `label`.

    >>> fit = lk.fit("low ~ lwt + race + smoke", "examples/data/birthwt.csv")
    >>> ax = lk.plot.net_benefit(fit)
    """
    evaluation = evaluation_of(subject, data, y)
    if thresholds is None:
        flagging = evaluation.lift(label)
        highest = flagging["threshold"][np.searchsorted(flagging["flagged"], 0.01)]
        thresholds = np.linspace(0, min(1.1 * highest, 0.95), 101)
    curve, ax = evaluation.net_benefit(label, thresholds), style.axes(ax)
    n_earlier = sum(line.get_gid() == "series" for line in ax.lines)
    lines = ax.plot(curve["threshold"], curve["net_benefit"], **style.next_series(ax))
    if not n_earlier:
        everywhere = evaluation.net_benefit(label, np.linspace(0, 0.99, 991))
        to_all = ax.plot(everywhere["threshold"], everywhere["treat_all"], color=style.MUTED, linewidth=1)
        style.legend(ax, [*to_all, ax.axhline(0, **style.GUIDE)], ["treat all", "treat none"], "upper right")
    style.legend(ax, lines, [name or (f"model {n_earlier + 1}" if n_earlier else "model")], "upper right")
    drawn = np.vstack([line.get_xydata() for line in ax.lines if line.get_gid() == "series"])
    top = max(drawn[:, 1].max(), curve["treat_all"].max()) or 1.0
    ax.set(xlim=(drawn[:, 0].min(), None), ylim=(-0.2 * abs(top), 1.08 * abs(top)))
    if np.ptp(drawn[:, 0]):
        ax.set_xlim(right=drawn[:, 0].max())
    return _finish(ax, evaluation, label, "Decision curve", "Threshold probability", "Net benefit")


def confusion(subject: Any, data: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Counts of observed against predicted classes, shaded by row. Arguments are as for `roc`.

    >>> fit = lk.fit("low ~ lwt + race + smoke", "examples/data/birthwt.csv")
    >>> ax = lk.plot.confusion(fit)
    """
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
            color = "white" if shares[row, column] > 0.7 else style.INK
            ax.text(column, row, amount(count), ha="center", va="center", color=color, fontsize=size)
    else:
        image = ax.imshow(shares, cmap=_SHADES, vmin=0, vmax=1, aspect="auto", interpolation="none")
        bar = ax.figure.colorbar(image, ax=ax, format=PercentFormatter(1))
        bar.outline.set_visible(False)
        bar.ax.tick_params(length=0, labelsize="small")
    if n_classes <= _MAX_NAMED_CLASSES:
        style.name_ticks(ax.yaxis, evaluation.classes, 16)
        style.name_ticks(ax.xaxis, evaluation.classes, 16)
        style.slant_if_crowded(ax)
    target = style.short(evaluation.target, 24)
    style.finish(ax, f"Confusion, {evaluation.sample}", f"Predicted {target}", f"Observed {target}", grid="")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelsize="small" if n_classes <= 15 else "xx-small")
    return ax


def _finish(ax: Axes, evaluation: Evaluation, label: Any, title: str, x: str, y: str) -> Axes:
    about = evaluation.event or evaluation.target
    if label is not None:
        names = outcomes(evaluation.target, evaluation.classes, evaluation.trials)
        about = names[class_position(evaluation.classes, label)]
    return style.finish(ax, f"{title}, {evaluation.sample}", x, y, about=about)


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
