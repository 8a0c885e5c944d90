"""Pictures of what the variables do."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D

from logitkit.evaluation.result import class_position
from logitkit.inference.probabilities import probability_limits
from logitkit.model import prediction
from logitkit.plot import style
from logitkit.plot.scene import Scene

_MAX_LEVELS = 12


def effect(
    model: Any,
    variable: str | int,
    data: Any = None,
    *,
    at: Mapping[str, Any] | None = None,
    label: Any = None,
    level: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The predicted probability as one variable changes, with a band where the model has standard errors.

    The other variables are held `at` given values, or at their mean or commonest level. A numeric variable
    runs over the middle 98% of its values in `data`, by default a fit's training rows.
    """
    scene = Scene(model, data, at)
    model, free = scene.model, scene.variable(variable)
    steps = scene.steps(free.name, _MAX_LEVELS)
    values, names = steps.values, steps.names
    design, offset = scene.design({steps.key: values}), scene.offset({steps.key: values})
    if model.covariance is None:
        limits = prediction.probabilities(model, design.multiply(model.slopes) + offset)[None].repeat(
            3, axis=0
        )
    else:
        limits = probability_limits(model, design, offset, level)
    if label is not None or len(model.classes) == 2:
        codes = [1 if label is None else class_position(model.classes, label)]
    else:
        codes = style.largest(limits[0].max(axis=1, where=np.isfinite(limits[0]), initial=0))

    ax = style.axes(ax)
    is_date = steps.date
    for place, code in enumerate(codes):
        if names is None:
            line = _band(
                ax, (values * 86_400).astype("datetime64[s]") if is_date else values, *limits[:, code]
            )
        else:
            dodge = 0.6 * ((place + 0.5) / len(codes) - 0.5)
            line = _points(ax, np.arange(len(values)) + dodge, *limits[:, code])
        if len(codes) > 1:
            style.legend(ax, [line], [style.outcome(model, code)], style.ABOVE)
    if names is not None:
        style.name_ticks(ax.xaxis, names, 18)
        style.slant_if_crowded(ax)
        ax.set_xlim(-0.5, len(names) - 0.5)
    elif is_date:
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=2, maxticks=6))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    highest = ax.dataLim.ymax  # the whole scale keeps pictures comparable, unless the event is rare
    ax.set_ylim(0, 1.1 * highest if 0 < highest < 0.25 else 1.02)
    caption = "Probability" if len(codes) > 1 else f"P({style.outcome(model, codes[0])})"
    name = style.short(free.name, 22)
    return style.finish(
        ax, f"Effect of {name}", style.short(free.name, 36), caption, grid="both" if names is None else "y"
    )


def _band(ax: Axes, x: np.ndarray, p: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Line2D:
    look = style.next_series(ax)
    ax.fill_between(x, lower, upper, color=look["color"], alpha=0.15, linewidth=0)
    ax.margins(x=0)
    return ax.plot(x, p, **look)[0]


def _points(ax: Axes, x: np.ndarray, p: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Line2D:
    look: dict[str, Any] = style.next_series(ax, marked=True) | {"linestyle": "none", "markersize": 6}
    ax.vlines(x, lower, upper, look["color"], linewidth=1.6)
    return ax.plot(x, p, **look)[0]
