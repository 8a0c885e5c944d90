"""The caterpillar plot of random effects."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from logitkit.errors import DataError, suggestion
from logitkit.inference import random_effects
from logitkit.model import formatting
from logitkit.plot import style
from logitkit.plot.inputs import model_of

_MOST_NAMED = 40
_MOST_DRAWN = 300


def group_effects(
    model: Any,
    group: str | None = None,
    term: str | None = None,
    *,
    level: float = 0.95,
    names: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """The caterpillar plot: each group's predicted effect with its interval, from lowest to highest.

    `group` and `term` pick a line of `variances()`, by default the first. Up to 40 groups are labelled,
    unless `names` is false. Of over 300, that many evenly spaced ranks are drawn.

    >>> fit = lk.fit("rating ~ temp + (1 | judge)", "examples/data/wine.csv", kind="ordinal")
    >>> ax = lk.plot.group_effects(fit)
    """
    model = model_of(model)
    table: dict[str, np.ndarray] = random_effects.group_effects(model, level)
    for column, wanted in {"group": group, "term": term}.items():
        chosen = table[column] == (table[column][0] if wanted is None else wanted)
        if not chosen.any():
            hint = suggestion(wanted, set(table[column])) or " See variances()."
            raise DataError(f"The random effects have no {column} {wanted!r}.{hint}")
        table = {name: values[chosen] for name, values in table.items()}
    n_groups = len(table["estimate"])
    ranks = np.unique(np.linspace(0, n_groups - 1, _MOST_DRAWN).round().astype(int))
    rows, is_named = np.argsort(table["estimate"], kind="stable")[ranks], names and n_groups <= _MOST_NAMED

    ax = style.axes(ax, size=(5.2, max(4.0, 1.3 + 0.16 * n_groups) if is_named else 4.0))
    places, is_sparse = ranks if is_named else ranks + 1, n_groups <= _MOST_NAMED
    look: dict[str, Any] = {"color": style.color(0)}
    ax.hlines(
        places, table["lower"][rows], table["upper"][rows], alpha=0.45, lw=1.4 if is_sparse else 0.6, **look
    )
    ax.plot(table["estimate"][rows], places, "o", markersize=4 if is_sparse else 1.8, **look)
    ax.axvline(0, **style.GUIDE)
    if is_named:
        style.name_ticks(ax.yaxis, table["level"][rows].tolist())
    else:
        ax.locator_params(axis="y", integer=True)
    name = style.short(table["group"][0], 18)
    title = f"{style.short(table['term'][0], 18)} by {name}"
    caption = f"Log odds, with {100 * level:g}% intervals"
    return style.finish(
        ax, title, caption, name if is_named else f"Rank of {name}", "x", formatting.outcome(model)
    )
