"""Pictures of what the variables do."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D

from logitkit.evaluation.result import class_position
from logitkit.inference.probabilities import probability_limits
from logitkit.inference.risks import risks
from logitkit.model import prediction
from logitkit.plot import style
from logitkit.plot.sample import Thinned, fitted_on
from logitkit.plot.scene import Scene, Steps

_MAX_LEVELS = 12
# The rows to average over are thinned until rows x steps x classes x slopes is this: about a second's work.
_WORK = 2 * 10**8
_LEAST_ROWS = 500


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
    """The predicted probability as one `variable` changes, with a band at `level` if the model has errors.

    For a fit this is `risks`: the mean over its training rows, with the variables of `at` fixed. A model with
    no rows holds the others at their mean or commonest level. A number runs over the middle 98% of its values
    in `data`, by default the training rows. `label` is the class to draw.

    >>> fit = lk.fit("low ~ spline(lwt) + race + smoke", "examples/data/birthwt.csv")
    >>> ax = lk.plot.effect(fit, "lwt", at={"smoke": 1})
    """
    scene = Scene(model, data, at)
    model, free = scene.model, scene.variable(variable)
    steps = scene.steps(free.name, _MAX_LEVELS)
    values, names = steps.values, steps.names
    limits, about = _mean_risks(model, steps, at, level) or _typical_risks(scene, steps, level)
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
        ax, f"Effect of {name}", style.short(free.name, 36), caption, "both" if names is None else "y", about
    )


def _mean_risks(
    model: Any, steps: Steps, at: Mapping[str, Any] | None, level: float
) -> tuple[np.ndarray, str] | None:
    """(3, classes, steps) estimates and limits, and how they were made; None without rows that will do."""
    trainings = fitted_on(model)
    affordable = _WORK // (len(steps.values) * len(model.classes) * max(model.slopes.size, 1))
    if not trainings or affordable < _LEAST_ROWS:
        return None
    thinned = [replace(each, tables=Thinned(each, affordable)) for each in trainings]
    values = steps.names if steps.values.dtype.kind == "i" else steps.values
    fixed = {name: value for name, value in (at or {}).items() if name != steps.variable}
    table = risks(model, thinned, fixed | {steps.key: values}, level=level)
    limits = np.array([table[name] for name in ("estimate", "lower", "upper")]).reshape(
        3, -1, len(steps.values)
    )
    limits = np.where(np.isnan(limits), limits[0], limits)
    both = np.concatenate([1 - limits[[0, 2, 1]], limits], axis=1) if model.family.has_event else limits
    return both, "mean over the training rows"


def _typical_risks(scene: Scene, steps: Steps, level: float) -> tuple[np.ndarray, str]:
    model, free = scene.model, {steps.key: steps.values}
    if model.covariance is None:
        limits = prediction.probabilities(model, scene.scores(free, model.slopes))[None].repeat(3, axis=0)
    else:
        limits = probability_limits(model, scene.design(free), scene.offset(free), level)
    return (
        limits,
        "others at their mean or commonest"
        if model.random_effects is None
        else "for a typical row and group",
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
