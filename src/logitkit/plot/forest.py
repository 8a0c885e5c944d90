"""The forest plot."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from textwrap import fill
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from logitkit.errors import DataError
from logitkit.fitting.options import check_count
from logitkit.inference import tables
from logitkit.model import formatting
from logitkit.plot import style
from logitkit.plot.inputs import model_of
from logitkit.plot.terms import prominent_rows

_MARKERS, SYMBOLS = "soD^v", "■●◆▲▼"  # of each series, for Matplotlib and as text
_GID = "forest"  # marks what is drawn anew when a model joins the axes


class _Drawn(NamedTuple):
    name: str
    caption: str
    ratios: dict[tuple[str, str], list[float]]  # the estimate and limits, by class and term


_ON_AXES: WeakKeyDictionary[Axes, list[_Drawn]] = WeakKeyDictionary()


def odds_ratios(
    model: Any,
    *,
    per: Mapping[str, float] | None = None,
    level: float = 0.95,
    interval: str | None = None,
    max_terms: int = 30,
    name: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The forest plot: each term's odds ratio with its interval.

    `per`, `level` and `interval` are those of `Model.odds_ratios`. Of many terms, the `max_terms` strongest
    are shown. Models drawn on one `ax` share a row for each term, and the legend gives each one's `name`.

    >>> ax = lk.plot.odds_ratios(lk.fit("low ~ smoke", "examples/data/birthwt.csv"), name="Crude")
    >>> adjusted = lk.fit("low ~ age + race + smoke", "examples/data/birthwt.csv")
    >>> ax = lk.plot.odds_ratios(adjusted, per={"age": 10}, name="Adjusted", ax=ax)
    """
    whole = model_of(model)
    model = formatting.narrowed(whole, per)
    table = tables.odds_ratios(model, per, level, interval, getattr(model, "training", None))
    rows, n_terms = prominent_rows(model, table, check_count("max_terms", max_terms))
    n_terms += whole.slopes.size - model.slopes.size
    if not rows.size:
        raise DataError("This model has no terms with an effect. Fit it with more columns or less penalty.")
    shown = {column: values[rows] for column, values in table.items()}
    keys = zip(map(str, shown.get("class", [""] * len(rows))), formatting.ratio_names(shown), strict=True)
    caption = "Odds ratio" if model.covariance is None else f"Odds ratio with its {100 * level:g}% interval"

    is_new, ax = ax is None, style.axes(ax)
    is_cleared = not any(line.get_gid() == _GID for line in ax.lines)
    drawn = _ON_AXES[ax] = [] if is_cleared else _ON_AXES.get(ax, [])
    drawn.append(
        _Drawn(
            f"Model {len(drawn) + 1}" if name is None else style.short(name, 24),
            f"{caption}\n({fill(table.method, 50)})" if table.method else caption,
            dict(
                zip(
                    keys,
                    np.column_stack([shown[c] for c in ("estimate", "lower", "upper")]).tolist(),
                    strict=True,
                )
            ),
        )
    )
    places = list(dict.fromkeys(key for each in drawn for key in each.ratios))
    classes = list(dict.fromkeys(of_class for of_class, _ in places))
    places.sort(key=lambda place: classes.index(place[0]))
    draw(ax, [np.array([each.ratios.get(key, [np.nan] * 3) for key in places]).T for each in drawn])
    names = [f"{style.short(c, 14)}: {style.short(term, 40)}" if c else term for c, term in places]
    style.name_ticks(ax.yaxis, names, 48)
    if is_new:
        ax.figure.set_size_inches(6.0, 1.6 + 0.27 * len(rows))  # type: ignore[union-attr]

    title = (
        f"Odds ratios, {len(rows)} of {n_terms:,}" if len(rows) < n_terms and not drawn[1:] else "Odds ratios"
    )
    captions = {each.caption for each in drawn}
    caption = "Odds ratio" if len(captions) > 1 else captions.pop()
    about = formatting.odds_of(model) if model.family.by_class else formatting.outcome(model)
    finish(ax, title, caption, [each.name for each in drawn], about)
    return ax


def draw(ax: Axes, series: Sequence[np.ndarray]) -> None:
    """Draw each series of (3, rows) estimates and limits, side by side in each row. NaN leaves a gap."""
    for artist in [*ax.lines, *ax.collections]:
        if artist.get_gid() == _GID:
            artist.remove()
    all_logs, low, high = on_log_axis(np.hstack(series))
    n_rows = series[0].shape[1]
    for index, logs in enumerate(np.split(all_logs, len(series), axis=1)):
        known = ~np.isnan(logs[0])
        logs, places = logs[:, known], np.flatnonzero(known) + 0.7 * ((index + 0.5) / len(series) - 0.5)
        look: dict[str, Any] = {"color": style.color(index), "gid": _GID}
        ax.hlines(places, np.exp(logs[1]), np.exp(logs[2]), linewidth=1.6, **look)
        for marker, x, shown in (
            (_marker(index), logs[0], (low < logs[0]) & (logs[0] < high)),
            ("<", logs[1], logs[1] <= low),
            (">", logs[2], logs[2] >= high),
        ):
            ax.plot(
                np.exp(x[shown]), places[shown], marker, markersize=5, clip_on=False, in_layout=False, **look
            )
    ax.axvline(1, gid=_GID, **style.GUIDE)
    ax.set(xscale="log", xlim=np.exp([low, high]), ylim=(n_rows - 0.4, -0.6))
    style.plain_log_ticks(ax.xaxis)


def finish(ax: Axes, title: str, caption: str, names: Sequence[str], about: str = "") -> None:
    """Label the plot, with a legend above it where there are several series."""
    if earlier := ax.get_legend():
        earlier.remove()
    if names[1:]:
        handles = [
            Line2D([], [], color=style.color(i), marker=_marker(i), markersize=5) for i in range(len(names))
        ]
        style.legend(ax, handles, [style.short(name, 24) for name in names], style.ABOVE)
    style.finish(ax, title, caption, "", grid="x", about=about)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0, pad=6)


def on_log_axis(ratios: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The logarithms of (3, rows) ratios and their limits, cut to the ends of their axis; and those ends."""
    logs = np.log(np.clip(ratios, 1e-300, 1e300))
    logs = np.where(np.isnan(logs), logs[0], logs)
    known = logs[:, ~np.isnan(logs[0])]
    # One wild interval must not flatten the rest.
    reach = min(3 * max(np.abs(known[0]).max(), np.median(np.abs(known[1:]))), 100)
    low, high = max(known.min(initial=0), -reach), min(known.max(initial=0), reach)
    margin = 0.05 * (high - low) or 1.0
    return np.clip(logs, low - margin, high + margin), low - margin, high + margin


def _marker(index: int) -> str:
    return _MARKERS[index % len(_MARKERS)]
