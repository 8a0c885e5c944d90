"""Pictures of a model over two of its variables."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.lines import Line2D

from logitkit.errors import DataError
from logitkit.evaluation.result import class_position
from logitkit.model import prediction
from logitkit.model.predictor import Predictor
from logitkit.plot import style
from logitkit.plot.inputs import history_of
from logitkit.plot.scene import Scene

_MAX_POINTS = 2000
_MAX_NAMED_CLASSES = 12
_HEIGHTS = LinearSegmentedColormap.from_list("heights", ["#A9D3EC", "#8E99A6", "#F6C9A3"])


def decision_regions(
    model: Any,
    data: Any = None,
    y: Any = None,
    *,
    columns: Sequence[str | int] | None = None,
    at: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Where each class is predicted, with the data.

    `model` is a fit; a model, with `data`; or an estimator, with X and `y`. `columns` names the two
    variables. The others are held `at` given values, or at their mean or commonest level.

    >>> fit = lk.fit("low ~ age + lwt", "examples/data/birthwt.csv")
    >>> ax = lk.plot.decision_regions(fit)
    """
    plane = _Plane(Scene(model, data, at), y, columns)
    ax = style.axes(ax)
    leads = plane.leads(plane.model)
    for code, lead in leads.items():
        ax.contourf(*plane.grid, lead, levels=[0, np.inf], colors=[style.color(code)], alpha=0.14)
    plane.draw_boundaries(ax, leads, style.INK, 1.0)
    plane.draw_rows(ax, also_name=list(leads))
    return plane.finish(ax, "Decision regions")


def moving_boundary(
    model: Any,
    data: Any = None,
    y: Any = None,
    *,
    columns: Sequence[str | int] | None = None,
    at: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The decision boundary at a few epochs of `solver="gd"` or `"sgd"`, from pale to dark.

    The arguments are as for `decision_regions`.

    >>> fit = lk.fit("low ~ age + lwt", "examples/data/birthwt.csv", solver="gd")
    >>> ax = lk.plot.moving_boundary(fit)
    """
    history = history_of(model)
    if "coef" not in history:
        raise DataError("This model is too large to keep each epoch's coefficients. Fit fewer columns.")
    plane = _Plane(Scene(model, data, at), y, columns)
    ax = style.axes(ax, size=(6.4, 4.0))
    plane.draw_rows(ax, alpha=0.45)
    # The boundary moves fast at first and then hardly at all.
    shown = np.unique(np.geomspace(1, len(history["epoch"]), 6).round().astype(int)) - 1
    for index, shade in zip(shown, np.linspace(1, 0.35, len(shown))[::-1], strict=True):
        then = replace(plane.model, intercepts=history["intercept"][index], slopes=history["coef"][index])
        color, width = colormaps["Greys"](shade), 2.0 if index == shown[-1] else 1.1
        plane.draw_boundaries(ax, plane.leads(then), color, width)
        line = Line2D([], [], color=color, linewidth=width)
        style.legend(ax, [line], [f"epoch {history['epoch'][index]:,}"], style.BESIDE)
    return plane.finish(ax, "The boundary by epoch")


def surface(
    model: Any,
    data: Any = None,
    y: Any = None,
    *,
    columns: Sequence[str | int] | None = None,
    at: Mapping[str, Any] | None = None,
    label: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The probability of `label` (by default the event or last class) in 3-D, with the data at 0 and 1.

    The other arguments are as for `decision_regions`.

    >>> fit = lk.fit("low ~ age + lwt", "examples/data/birthwt.csv")
    >>> ax = lk.plot.surface(fit)
    """
    if ax is not None and ax.name != "3d":
        raise DataError('The surface needs 3-D axes. Make them with figure.add_subplot(projection="3d").')
    plane = _Plane(Scene(model, data, at), y, columns, steps=50)
    code = len(plane.model.classes) - 1 if label is None else class_position(plane.model.classes, label)
    heights = np.exp(plane.log_probabilities(plane.model)[code])

    box: Any = style.axes(ax, size=(5.6, 4.6), projection="3d")
    box.computed_zorder = False  # else the translucent surface hides every point or none
    box.plot_surface(*plane.grid, heights, cmap=_HEIGHTS, vmin=0, vmax=1, alpha=0.55, linewidth=0, zorder=2)
    for each, rows in plane.rows_by_class().items():
        points = plane.x[rows], plane.y[rows], float(each == code)
        box.scatter(
            *points,
            s=plane.point_size,
            depthshade=False,
            zorder=3 if each == code else 1,
            **style.marks(each),
        )
    # Look up the slope and a little from the side, which shows the S.
    rise_x, rise_y = (heights[:, -1] - heights[:, 0]).mean(), (heights[-1] - heights[0]).mean()
    uphill = np.degrees(np.arctan2(rise_y, rise_x))
    box.view_init(elev=22, azim=np.clip((uphill - 115) % 90, 25, 65) + (uphill - 115) // 90 * 90)
    box.set_box_aspect((1, 1, 0.7), zoom=0.92)
    name = f"P({style.outcome(plane.model, code)})"
    box.set_zlabel(name, color=style.INK, **style.literal(name))
    box.set_zlim(0, 1)
    for axis in (box.xaxis, box.yaxis, box.zaxis):
        axis.set_pane_color("#FAFBFC")
        axis.line.set_color(style.GUIDE["color"])
    return plane.finish(box, "Probability surface")


class _Plane:
    """A grid over the range of two variables in the rows."""

    def __init__(self, scene: Scene, y: Any, columns: Sequence[str | int] | None, steps: int = 200) -> None:
        self.scene, self.model = scene, scene.model
        self.variables = scene.plane(columns)
        self.x, self.y = (scene.observed(variable) for variable in self.variables)
        self.codes = scene.outcomes(y)
        if self.codes is not None and len(self.codes) != len(self.x):
            raise DataError("The data and y differ in length. Give one label for each row.")
        self.point_size = 70 if len(self.x) < 20 else 24 if len(self.x) < 300 else 14
        self.grid = np.meshgrid(_span(self.x, steps), _span(self.y, steps))

    def log_probabilities(self, model: Predictor) -> np.ndarray:
        free = {v.name: values.ravel() for v, values in zip(self.variables, self.grid, strict=True)}
        logs = prediction.log_probabilities(model, self.scene.scores(free, model.slopes))
        return logs.reshape(-1, *self.grid[0].shape)

    def leads(self, model: Predictor) -> dict[int, np.ndarray]:
        """For each class that wins somewhere, its log odds against the best other class.

        Their zero contours are smooth boundaries at any angle, where a grid of labels would give a staircase.
        """
        logs = self.log_probabilities(model)
        if model.threshold is not None:
            logs -= np.log([1 - model.threshold, model.threshold])[:, None, None]
        second, best = np.partition(logs, -2, axis=0)[-2:]
        winners = np.unique(logs.argmax(axis=0)[np.isfinite(best)]).tolist()
        return {code: logs[code] - np.where(logs[code] == best, second, best) for code in winners}

    def draw_boundaries(self, ax: Axes, leads: dict[int, np.ndarray], color: Any, width: float) -> None:
        for lead in list(leads.values())[1:]:  # the first region's edges are all some other region's too
            ax.contour(*self.grid, lead, levels=[0], colors=[color], linewidths=width)

    def rows_by_class(self) -> dict[int, np.ndarray]:
        """The rows to draw of each class: of a large one, a seeded sample."""
        if self.codes is None:
            return {}
        present, rng = np.unique(self.codes[self.codes >= 0]).tolist(), np.random.default_rng(0)
        most = max(_MAX_POINTS // max(len(present), 1), 5)
        return {code: rng.permutation(np.flatnonzero(self.codes == code))[:most] for code in present}

    def draw_rows(self, ax: Axes, also_name: Sequence[int] = (), alpha: float = 0.85) -> None:
        by_class = self.rows_by_class()
        named = sorted({*by_class, *also_name})
        for code in named:
            rows = by_class.get(code, np.arange(0))
            points = ax.scatter(
                self.x[rows], self.y[rows], s=self.point_size, alpha=alpha, zorder=1.9, **style.marks(code)
            )
            if len(named) <= _MAX_NAMED_CLASSES:
                style.legend(ax, [points], [style.outcome(self.model, code)], style.BESIDE)

    def finish(self, ax: Axes, title: str) -> Axes:
        across, up = self.grid
        ax.set(xlim=(across.min(), across.max()), ylim=(up.min(), up.max()))
        x, y = (style.short(variable.name, 40) for variable in self.variables)
        return style.finish(ax, title, x, y, grid="both" if ax.name == "3d" else "")


def _span(values: np.ndarray, steps: int) -> np.ndarray:
    finite = values[np.isfinite(values)]
    if not finite.size:
        raise DataError("The data has no values to draw. Pass rows in which both variables are known.")
    low, high = float(finite.min()), float(finite.max())
    margin = 0.08 * (high - low) or 0.5
    return np.linspace(low - margin, high + margin, steps)
