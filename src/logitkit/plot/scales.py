"""The nomogram: a model as scales, from which a probability can be read with a ruler."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.sparse.csgraph import connected_components
from scipy.special import logit

from logitkit.errors import DataError
from logitkit.model import formatting, prediction
from logitkit.plot import style
from logitkit.plot.scene import Scene, Steps

_MOST_SCALES = 30
_LETTER = 1.25  # the width of a small letter, in points of the 100-point scale
# The probabilities to mark, in the order in which they get room.
_RISKS = (
    0.5,
    0.1,
    0.9,
    0.01,
    0.99,
    0.3,
    0.7,
    0.05,
    0.95,
    0.2,
    0.8,
    0.4,
    0.6,
    0.02,
    0.001,
    0.999,
    0.005,
    1e-4,
)


class _Scale(NamedTuple):
    name: str
    ends: tuple[float, float]
    ticks: list[tuple[float, str]]
    complete: bool = False  # every tick must have its label, as levels must

    def moved(self, origin: float, factor: float) -> _Scale:
        low, high = ((end - origin) * factor for end in self.ends)
        return self._replace(
            ends=(low, high), ticks=[((x - origin) * factor, text) for x, text in self.ticks]
        )


def nomogram(model: Any, data: Any = None, *, ax: Axes | None = None) -> Axes:
    """Read each variable's points off the top scale, add them up, and read the probability under the total.

    A number's scale spans the middle 98% of its values in `data`, by default a fit's training rows. One whose
    effect turns gets a line for each direction. One in an interaction gets a line for each value of the rest.

    >>> fit = lk.fit("low ~ age + lwt + race + smoke", "examples/data/birthwt.csv")
    >>> lk.plot.nomogram(fit).figure.savefig("nomogram.png")
    """
    scene = Scene(model, data, None)
    model = scene.model
    if len(model.slopes) > 1:
        raise DataError("A nomogram adds up one score, and this model has several. Draw each effect instead.")
    if len(scene.encoding.variables) > _MOST_SCALES:
        raise _too_many()
    groups = [list(_scales(scene, names)) for names in _interacting(scene)]
    ranges = [(min(s.ends[0] for s in group), max(s.ends[1] for s in group)) for group in groups]
    widest = max((high - low for low, high in ranges), default=0.0)
    if not widest > 0:
        raise DataError("This model has no terms with an effect. Fit it with more columns or less penalty.")
    scales = [_Scale("Points", (0, 100), [(x, str(x)) for x in range(0, 101, 10)])]
    for group, (low, high) in zip(groups, ranges, strict=True):
        scales += [scale.moved(low, 100 / widest) for scale in group if high > low]
    if len(scales) > _MOST_SCALES:
        raise _too_many()

    # Each group's scores include the others at their held values, which the total must count only once.
    held = float(scene.scores({}, model.slopes)[0, 0])
    lowest, span = held + sum(low - held for low, _ in ranges), sum(high - low for low, high in ranges)
    most = 100 * span / widest
    totals = [
        x for x in MaxNLocator(16, steps=[1, 2, 5, 10]).tick_values(0, most) if 0 <= x <= most * (1 + 1e-9)
    ]
    scales.append(_Scale("Total points", (0, 100), [(100 * x / most, f"{x:g}") for x in totals]))
    n_inputs = len(scales) - 1
    scales += _risk_scales(scene, lowest, span)

    ax = style.axes(ax, size=(8.0, 0.9 + 0.46 * len(scales)))
    for row, scale in enumerate(scales):
        _draw(ax, row, scale, style.color(0) if 0 < row < n_inputs else style.INK)
    ax.set(xlim=(-5, 104), ylim=(len(scales) - 0.4, -0.7), xticks=[])
    style.name_ticks(ax.yaxis, [scale.name for scale in scales], 36)
    ax.vlines(range(0, 101, 10), 0, n_inputs - 0.5, style.GRID, linewidth=0.8, zorder=0)
    style.finish(
        ax,
        "Nomogram, for an average group" if model.random_effects else "Nomogram",
        "",
        "",
        grid="",
        about=formatting.outcome(model),
    )
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    return ax


def _too_many() -> DataError:
    return DataError(f"A nomogram holds {_MOST_SCALES} scales, and this model needs more. Fit fewer terms.")


def _interacting(scene: Scene) -> list[list[str]]:
    """The variables, in groups whose effects add up."""
    names = list(scene.encoding.variable)
    in_term = np.array([[name in term.variables for name in names] for term in scene.encoding.terms], ndmin=2)
    n_groups, group_of = connected_components(in_term.T @ in_term)
    return [[names[i] for i in np.flatnonzero(group_of == group)] for group in range(n_groups)]


def _scales(scene: Scene, names: list[str]) -> Iterator[_Scale]:
    """A group's scales, in scores: along the variable with most values, for each value of the others."""
    free, *others = sorted((scene.steps(name, None) for name in names), key=lambda steps: -len(steps.values))
    others = [steps if steps.names else _few(steps) for steps in others]
    if (
        len(free.names or ()) > _MOST_SCALES
        or np.prod([len(steps.values) for steps in others]) > _MOST_SCALES
    ):
        raise _too_many()
    for picks in product(*(range(len(steps.values)) for steps in others)):
        fixed = list(zip(others, picks, strict=True))
        where = ", ".join(f"{steps.variable} = {(steps.names or [])[pick]}" for steps, pick in fixed)
        name = f"{free.variable} ({where})" if where else free.variable
        scores = _scores(scene, free, fixed)
        runs = [slice(None)] if free.names else _monotonic_runs(scores)
        for run in runs:
            ticks = free if free.names else _few(free._replace(values=free.values[run]), 9)
            marks = list(zip(_scores(scene, ticks, fixed).tolist(), ticks.names or [], strict=True))
            stretch = f", {marks[0][1]} to {marks[-1][1]}" if runs[1:] else ""
            yield _Scale(name + stretch, (scores[run].min(), scores[run].max()), marks, bool(free.names))


def _scores(scene: Scene, free: Steps, fixed: list[tuple[Steps, int]]) -> np.ndarray:
    held = {steps.key: steps.values[[pick] * len(free.values)] for steps, pick in fixed}
    return scene.scores(held | {free.key: free.values}, scene.model.slopes)[0]


def _few(steps: Steps, most: int = 4) -> Steps:
    """Round values within a number's range."""
    low, high = steps.values[[0, -1]]
    values = np.array(MaxNLocator(most, steps=[1, 2, 5, 10], integer=steps.whole).tick_values(low, high))
    values = values[(low <= values) & (values <= high)] if low < high else steps.values[:1]
    names = (
        values.astype("datetime64[D]").astype(str).tolist() if steps.date else [f"{x:z.9g}" for x in values]
    )
    return steps._replace(values=values, names=names)


def _monotonic_runs(scores: np.ndarray) -> list[slice]:
    changes = np.diff(scores)
    moving = np.flatnonzero(np.abs(changes) > 1e-9 * np.ptp(scores))
    turns = moving[1:][np.diff(np.sign(changes[moving])) != 0]
    return [slice(start, stop + 1) for start, stop in pairwise([0, *turns.tolist(), len(changes)])]


def _risk_scales(scene: Scene, lowest: float, span: float) -> Iterator[_Scale]:
    """The probability of the event, or of each level and those above it. Its log odds follow the score."""
    model = scene.model
    logs = prediction.log_probabilities(model, np.array([[lowest]]))[:, 0]
    for code in range(1, len(model.classes)):
        start = np.logaddexp.reduce(logs[code:]) - np.logaddexp.reduce(logs[:code])
        places = 100 * (logit(_RISKS) - start) / span
        ticks = [(x, f"{risk:g}") for x, risk in zip(places.tolist(), _RISKS, strict=True) if 0 <= x <= 100]
        at_least = f"{model.roles.target} ≥ {model.classes[code]}"
        yield _Scale(f"P({at_least if model.classes[2:] else formatting.outcome(model)})", (0, 100), ticks)


def _draw(ax: Axes, row: int, scale: _Scale, color: str) -> None:
    ax.plot(scale.ends, [row, row], color=color, linewidth=1.3, solid_capstyle="projecting")
    above: list[tuple[float, float]] = []
    below: list[tuple[float, float]] = []
    for x, name in sorted(scale.ticks) if scale.complete else scale.ticks:
        text = style.short(name, 20)
        reach = _LETTER * (len(text) + 1) / 2
        is_above = _room(above, x) >= (min(reach, _room(below, x)) if scale.complete else reach)
        if not is_above and not scale.complete:
            continue
        (above if is_above else below).append((x, reach))
        side = -1 if is_above else 1
        ax.plot([x, x], [row, row + 0.12 * side], color=color, linewidth=1)
        look: dict[str, Any] = {
            "ha": "center",
            "va": "bottom" if is_above else "top",
            "fontsize": 8,
            "color": style.INK,
        }
        ax.text(x, row + 0.15 * side, text, **look, **style.literal(text))


def _room(labels: Sequence[tuple[float, float]], x: float) -> float:
    """The distance from `x` to the edge of the nearest label."""
    return min((abs(x - centre) - reach for centre, reach in labels), default=np.inf)
