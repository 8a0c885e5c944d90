"""The look that all pictures share. It is set on each artist, never in Matplotlib's global settings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import ceil
from typing import Any
from unicodedata import east_asian_width

import numpy as np
from matplotlib import font_manager, rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import Locator, LogLocator, MaxNLocator, NullLocator

from logitkit.model.predictor import Predictor

# Okabe and Ito's colours for colour-blind readers. Markers and dashes repeat them, for print in grey.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#222222", "#8C8C8C")
MARKERS = ("o", "^", "s", "D", "v", "P", "X", "*")
DASHES = ("-", (0, (5, 1.5)), (0, (1.2, 1.2)), (0, (5, 1.2, 1.2, 1.2)))
INK, MUTED, GRID = "#222222", "#6B7280", "#E8EAED"
GUIDE: dict[str, Any] = {"color": "#9CA3AF", "linewidth": 1, "linestyle": (0, (3, 3)), "zorder": 1.8}
BESIDE, ABOVE = "beside", "above"  # places for a legend that would hide data
_LINE_LETTERS = 44  # about as many small letters as fit across the axes

_CJK_FONTS = (
    "Noto Sans CJK JP", "Source Han Sans", "Hiragino Sans", "PingFang SC", "Apple SD Gothic Neo",
    "Arial Unicode MS", "Yu Gothic", "Microsoft YaHei", "Malgun Gothic",
)  # fmt: skip


def axes(ax: Axes | None, size: tuple[float, float] = (5.2, 4.0), projection: str | None = None) -> Axes:
    """The given axes, or those of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot  # only here: it picks a backend, which a report has no need of

    return pyplot.figure(figsize=size, layout="constrained").add_subplot(projection=projection)


def finish(ax: Axes, title: str, x: str, y: str, grid: str = "both", about: str = "") -> Axes:
    """Label the axes and quieten everything that is not data. `about` names the outcome, under the title."""
    box, pad = ax.get_legend(), 8
    if box and box.get_gid() == ABOVE:
        labels = [text.get_text() for text in box.get_texts()]
        pad += 4 + 14 * ceil(len(labels) / _columns(labels))
    outcomes = [short(about, 40)] if about else []
    for earlier in [text for text in ax.texts if text.get_gid() == "about"]:
        outcomes = list(dict.fromkeys([*earlier.get_text().split("; "), *outcomes]))
        earlier.remove()
    if about := "; ".join(outcomes):
        look = {"fontsize": "small", "color": MUTED, "gid": "about", **literal(about)}
        ax.annotate(about, (0, 1), (0, pad - 2), "axes fraction", "offset points", **look)
        pad += 12
    ax.set_title(
        title, loc="left", pad=pad, fontsize="medium", fontweight="bold", color=INK, **literal(title)
    )
    ax.set_xlabel(x, color=INK, **literal(x))
    ax.set_ylabel(y, color=INK, **literal(y))
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GUIDE["color"])
    ax.tick_params(which="both", color=GUIDE["color"], labelcolor=INK, labelsize="small")
    ax.set_axisbelow(True)
    ax.grid(False)
    if grid:
        ax.grid(True, axis=grid, color=GRID, linewidth=0.8)  # type: ignore[arg-type]
    return ax


def color(index: int) -> str:
    return COLORS[index % len(COLORS)]


def marks(index: int) -> dict[str, Any]:
    """The look of one class's points. When the colours run out, they meet other markers."""
    marker = MARKERS[(index + index // len(COLORS)) % len(MARKERS)]
    return {"color": color(index), "marker": marker, "edgecolors": "white", "linewidths": 0.4}


def next_series(ax: Axes, marked: bool = False) -> dict[str, Any]:
    """The look of one more line, so that pictures drawn on the same axes can be told apart."""
    index = sum(line.get_gid() == "series" for line in ax.lines)
    look = {
        "gid": "series",
        "color": color(index),
        "linestyle": DASHES[index % len(DASHES)],
        "linewidth": 1.8,
    }
    return look | {"marker": marks(index)["marker"], "markersize": 4.5} if marked else look


def largest(sizes: np.ndarray, most: int = 6) -> list[int]:
    """The positions, in order, of the largest few: as many as a reader can tell apart."""
    return sorted(np.argsort(-sizes, kind="stable")[:most].tolist())


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[str], loc: str = "best") -> None:
    """Add a legend, keeping the entries of an earlier picture on the same axes."""
    if earlier := ax.get_legend():
        handles = [*filter(None, earlier.legend_handles), *handles]
        labels = [*(text.get_text() for text in earlier.get_texts()), *labels]
    places: dict[str, dict[str, Any]] = {
        BESIDE: {"loc": "upper left", "bbox_to_anchor": (1, 1)},
        ABOVE: {"loc": "lower left", "bbox_to_anchor": (0, 1), "ncols": _columns(labels), "borderaxespad": 0},
    }
    look: dict[str, Any] = {
        "fontsize": "small",
        "edgecolor": "none",
        "columnspacing": 1,
        "handletextpad": 0.5,
    }
    box = ax.legend(handles, labels, **look, **places.get(loc, {"loc": loc}))
    box.set_gid(loc)
    for text in box.get_texts():
        text.set(color=INK, **literal(text.get_text()))


def name_ticks(axis: Axis, names: Sequence[Any], width: int = 28) -> None:
    """Put users' names at 0, 1, 2 and so on."""
    labels = [short(name, width) for name in names]
    axis.set_ticks(range(len(labels)), labels, **literal("".join(labels)))


def slant_if_crowded(ax: Axes) -> None:
    """Turn the names along the x axis where they would run into each other."""
    labels = ax.get_xticklabels()
    if len(labels) * (1 + max(_width(label.get_text()) for label in labels)) > _LINE_LETTERS:
        for label in labels:
            label.set(rotation=40, horizontalalignment="right", rotation_mode="anchor")


def plain_log_ticks(axis: Axis) -> None:
    """Write a logarithmic axis as 0.5, 1, 2 and not as powers of ten."""
    axis.set_major_locator(log_locator(*sorted(axis.get_view_interval())))
    axis.set_major_formatter("{x:.9g}")
    axis.set_minor_locator(NullLocator())


def log_locator(low: float, high: float) -> Locator:
    if high < 3 * low:
        return MaxNLocator(6, steps=[1, 2, 5, 10])
    return LogLocator(subs=(1,) if high > 500 * low else (1, 3) if high > 60 * low else (1, 2, 5), numticks=9)


def outcome(model: Predictor, code: int) -> str:
    """A class in a few letters: `low = 1`, or just `virginica`, which speaks for itself."""
    label, target = model.classes[code], short(model.roles.target, 18)
    if model.roles.trials:
        return target if code else f"not {target}"
    is_name = any(isinstance(each, str) and len(each) > 3 for each in model.classes)
    return short(label, 20) if is_name else f"{target} = {short(label, 12)}"


def literal(text: str) -> dict[str, Any]:
    """Properties that draw users' text as typed: `$x$` is no formula, and CJK finds a font."""
    fallback = () if text.isascii() else _installed_cjk_fonts()
    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *fallback]}


def short(name: Any, width: int = 28) -> str:
    """A name on one line, its middle cut out if it is wider than `width` Latin letters."""
    text = "".join(character if character.isprintable() else " " for character in str(name))
    used = _width(text)
    if used <= width:
        return text
    keep = max((width - 1) * len(text) // used // 2, 1)
    return f"{text[:keep]}…{text[-keep:]}"


def _columns(labels: Sequence[str]) -> int:
    return min(max(_LINE_LETTERS // (max(map(_width, labels)) + 4), 1), 3)


def _width(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)


@cache
def _installed_cjk_fonts() -> tuple[str, ...]:
    installed = set(font_manager.get_font_names())
    return tuple(name for name in _CJK_FONTS if name in installed)
