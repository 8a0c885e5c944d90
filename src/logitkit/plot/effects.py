"""Pictures of what the variables do."""

from __future__ import annotations

from collections.abc import Mapping
from textwrap import fill
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D

from logitkit.data.encoding.variables import Categorical, Variable
from logitkit.errors import DataError
from logitkit.evaluation.result import class_position
from logitkit.fitting.options import check_count
from logitkit.inference import tables
from logitkit.inference.probabilities import probability_limits
from logitkit.model import prediction
from logitkit.plot import style
from logitkit.plot.inputs import model_of
from logitkit.plot.scene import Scene
from logitkit.plot.terms import forest, prominent_rows

_MAX_LEVELS = 12


def odds_ratios(
    model: Any,
    *,
    per: Mapping[str, float] | None = None,
    level: float = 0.95,
    max_terms: int = 30,
    ax: Axes | None = None,
) -> Axes:
    """The forest plot: each term's odds ratio with its interval. Of many terms, the strongest are shown."""
    model = model_of(model)
    table = tables.odds_ratios(model, per, level, training=getattr(model, "training", None))
    rows = prominent_rows(model, check_count("max_terms", max_terms))
    if not rows.size:
        raise DataError("This model has no terms with an effect. Fit it with more columns or less penalty.")
    logs, low, high = forest(table, rows)
    ax, places = style.axes(ax, size=(6.0, 1.4 + 0.27 * len(rows))), np.arange(len(rows))
    ax.hlines(places, np.exp(logs[1]), np.exp(logs[2]), style.color(0), linewidth=1.6)
    inside = (low < logs[0]) & (logs[0] < high)
    for marker, x, shown in (
        ("s", logs[0], inside),
        ("<", logs[1], logs[1] <= low),
        (">", logs[2], logs[2] >= high),
    ):
        ax.plot(np.exp(x[shown]), places[shown], marker, color=style.color(0), markersize=5, clip_on=False)
    ax.axvline(1, **style.GUIDE)
    ax.set(xscale="log", xlim=np.exp([low, high]), ylim=(len(rows) - 0.4, -0.6))
    style.plain_log_ticks(ax.xaxis)
    names = [style.short(term) for term in table["term"][rows]]
    if "class" in table:
        names = [f"{style.short(c, 14)}: {name}" for c, name in zip(table["class"][rows], names, strict=True)]
    style.name_ticks(ax.yaxis, names, 44)

    title = "Odds ratios" + f", {len(rows)} of {model.slopes.size:,}" * (len(rows) < model.slopes.size)
    caption = "Odds ratio" if model.covariance is None else f"Odds ratio with its {100 * level:g}% interval"
    style.finish(ax, title, caption + f"\n({fill(table.note, 50)})" * bool(table.note), "", grid="x")
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0, pad=6)
    return ax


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
    values, names = _steps(scene, free)
    design, offset = scene.design({free.name: values}), np.full(len(values), scene.offset)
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
    is_date = getattr(free, "date", False)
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


def _steps(scene: Scene, variable: Variable) -> tuple[np.ndarray, list[str] | None]:
    """The values to try, and their names if they are levels or the only two that the variable takes."""
    if isinstance(variable, Categorical):
        codes = style.largest(np.array(variable.frequencies), _MAX_LEVELS)
        return np.array(codes, dtype=np.int32), [variable.level_names[code] for code in codes]
    values = scene.observed(variable).astype(np.float64)
    values = values[np.isfinite(values)]
    if not values.size:
        raise DataError(f"The data has no value of {variable.name!r}. Pass rows that show its range.")
    ends = np.array([values.min(), values.max()])
    if ends.tolist() == [0, 1] and np.isin(values, ends).all():
        return ends, ["0", "1"]
    # A few outliers would squeeze the rest into a corner. Two rows are a range asked for.
    middle = np.quantile(values, [0.01, 0.99]) if len(values) > 2 else ends
    low, high = middle if middle[0] < middle[1] else ends
    return np.linspace(low, high, 80), None


def _band(ax: Axes, x: np.ndarray, p: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Line2D:
    look = style.next_series(ax)
    ax.fill_between(x, lower, upper, color=look["color"], alpha=0.15, linewidth=0)
    ax.margins(x=0)
    return ax.plot(x, p, **look)[0]


def _points(ax: Axes, x: np.ndarray, p: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Line2D:
    look: dict[str, Any] = style.next_series(ax, marked=True) | {"linestyle": "none", "markersize": 6}
    ax.vlines(x, lower, upper, look["color"], linewidth=1.6)
    return ax.plot(x, p, **look)[0]
