"""Pictures of how a model came about: the link, the loss by epoch, the penalty's path and its choice."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from logitkit.engine import losses
from logitkit.errors import DataError
from logitkit.evaluation.result import class_position
from logitkit.plot import style
from logitkit.plot.inputs import curve_of, history_of

_MAX_FAINT_LINES = 300


def sigmoid(*, ax: Axes | None = None) -> Axes:
    """The logistic function and its derivative.

    >>> ax = lk.plot.sigmoid()
    """
    ax = style.axes(ax)
    z = np.linspace(-6, 6, 241)
    p = losses.sigmoid(z)
    lines = ax.plot(z, p, **style.next_series(ax)) + ax.plot(z, p * (1 - p), **style.next_series(ax))
    style.legend(ax, lines, ["σ(z) = 1 / (1 + exp(−z))", "σ′(z) = σ(z) (1 − σ(z))"], "upper left")
    ax.set(xlim=(-6, 6), yticks=np.linspace(0, 1, 5))
    return style.finish(ax, "The sigmoid and its derivative", "Score z (log odds)", "Probability σ(z)")


def loss_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """The log loss after each epoch of `solver="gd"` or `"sgd"`, on the training and any validation rows.

    `model` is a fit or an estimator.

    >>> fit = lk.fit("low ~ age + lwt", "examples/data/birthwt.csv", solver="gd")
    >>> ax = lk.plot.loss_curve(fit)
    """
    history, ax = history_of(model), style.axes(ax)
    few = len(history["epoch"]) <= 30
    for key, name in (("loss", "training"), ("validation_loss", "validation")):
        if key in history:
            lines = ax.plot(history["epoch"], history[key], **style.next_series(ax, marked=few))
            style.legend(ax, lines, [f"{name}, ends at {history[key][-1]:.4g}"], "upper right")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    return style.finish(ax, "Loss by epoch", "Epoch", "Mean log loss")


def regularization_path(path: Any, *, label: Any = None, ax: Axes | None = None) -> Axes:
    """Each coefficient against the penalty, from `lk.regularization_path`. The largest are named.

    `label` picks one class's coefficients of a multinomial path.

    >>> births = pd.read_csv("examples/data/birthwt.csv")
    >>> ax = lk.plot.regularization_path(lk.regularization_path(births[["age", "lwt"]], births["low"]))
    """
    if not hasattr(path, "penalties") or not hasattr(path, "coef"):
        raise DataError("This picture needs a path. Pass the result of lk.regularization_path(X, y).")
    n_rows, n_columns = path.coef.shape[1:]
    classes = np.asarray(path.classes, dtype=object).tolist()
    order = _drawable(path.penalties)
    if len(order) < 2:
        raise DataError("A path needs two or more penalties above 0 to be drawn. Compute it with more.")
    penalties, coefficients = path.penalties[order], path.coef.reshape(len(path.penalties), -1)[order]
    sizes = np.abs(coefficients).max(axis=0)
    if label is not None:
        if n_rows == 1:
            raise DataError("This path has one set of coefficients for all classes. Leave out label.")
        sizes[np.arange(len(sizes)) // n_columns != class_position(classes, label)] = 0
    largest = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MAX_FAINT_LINES)]

    ax = style.axes(ax, size=(6.4, 4.0))
    faint = [np.column_stack([penalties, coefficients[:, index]]) for index in largest[6:]]
    ax.add_collection(LineCollection(faint, colors="#C5C9D0", linewidths=0.7, zorder=1.9))
    for index in largest[:6]:
        name = f"x{index % n_columns}" if path.names is None else path.names[index % n_columns]
        suffix = f", {style.short(classes[index // n_columns], 12)}" if n_rows > 1 and label is None else ""
        lines = ax.plot(penalties, coefficients[:, index], **style.next_series(ax))
        style.legend(ax, lines, [style.short(name, 20) + suffix], style.BESIDE)
    ax.plot(penalties[[0, -1]], [0, 0], **style.GUIDE)
    _penalty_axis(ax)
    return style.finish(ax, "Regularisation path", "Penalty", "Coefficient")


def cross_validation(model: Any, *, ax: Axes | None = None) -> Axes:
    """The held-out score at each penalty, with a band of one standard error, and the penalty chosen.

    `model` is a fit or an estimator that chose its penalty.

    >>> fit = lk.fit("low ~ age + lwt", "examples/data/birthwt.csv", penalty="cv")
    >>> ax = lk.plot.cross_validation(fit)
    """
    curve, ax = curve_of(model), style.axes(ax)
    order = _drawable(curve.penalties)
    penalties, mean, se = curve.penalties[order], curve.mean[order], curve.se[order]
    look = style.next_series(ax)
    ax.fill_between(penalties, mean - se, mean + se, color=look["color"], alpha=0.15, linewidth=0)
    ax.plot(penalties, mean, **look)
    for index, name in {curve.best: "best", curve.chosen: "chosen"}.items():
        fill = style.COLORS[1] if name == "chosen" else "white"
        point = ax.plot(curve.penalties[index], curve.mean[index], "o", color=style.COLORS[1], mfc=fill)
        style.legend(ax, point, [f"{name}: {curve.penalties[index]:.3g}"])
    _penalty_axis(ax)
    return style.finish(ax, "Cross-validation", "Penalty", f"Held-out {curve.measure}")


def _drawable(penalties: np.ndarray) -> np.ndarray:
    """The positions, in rising order, of the penalties that a logarithmic axis can show."""
    order = np.argsort(penalties)
    return order[penalties[order] > 0]


def _penalty_axis(ax: Axes) -> None:
    ax.set_xscale("log")
    style.plain_log_ticks(ax.xaxis)
