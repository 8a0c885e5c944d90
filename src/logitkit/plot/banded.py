"""Pictures of a scorecard's bands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from logitkit.data.encoding.factors import Banded
from logitkit.errors import DataError, suggestion
from logitkit.model import formatting
from logitkit.model.predictor import Predictor
from logitkit.plot import style
from logitkit.plot.inputs import model_of

_MOST_VARIABLES = 30


def bands(model: Any, variable: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The event rate in each band of a `variable`, with its share of the training rows and its WoE.

    Without a variable, it shows each banded variable's information value.

    >>> fit = lk.fit("low ~ woe(lwt) + woe(race)", "examples/data/birthwt.csv")
    >>> ax = lk.plot.bands(fit, "lwt")
    """
    model = model_of(model)
    if not (factors := by_information(model)):
        raise DataError("This picture needs bands of a binary target. Fit terms such as bins(x) or woe(x).")
    about = formatting.outcome(model)
    if variable is None:
        values = [float(factor.bands.iv.sum()) for factor in factors[:_MOST_VARIABLES]]
        names = [formatting.banded_name(factor) for factor in factors[:_MOST_VARIABLES]]
        ax = _bars(ax, names, values, [f"{value:.3f}" for value in values])
        title = (
            f"Information value, {len(names)} of {len(factors):,}"
            if factors[len(names) :]
            else "Information value"
        )
        return style.finish(ax, title, "IV", "", "x", about)

    by_name = {name: factor for factor in factors for name in (factor.label, formatting.banded_name(factor))}
    if variable not in by_name:
        hint = suggestion(variable, by_name) or " Name a variable that is in bins() or woe()."
        raise DataError(f"The model has no bands of {variable!r}.{hint}")
    found = by_name[variable].bands
    counts, events = np.array(found.counts), np.array(found.events)
    rates = np.divide(events, counts, out=np.zeros(len(counts)), where=counts > 0)
    remarks = [
        f"{share:.0%} of rows\nWoE {woe:z.2f}" if len(counts) <= 8 else f"{share:.0%}, WoE {woe:z.2f}"
        for share, woe in zip(counts / counts.sum(), found.woe, strict=True)
    ]
    ax = _bars(ax, found.names, rates, remarks, n_ordered=found.n_ordered)
    ax.axvline(events.sum() / counts.sum(), **style.GUIDE | {"zorder": 0.9})
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    title = f"{style.short(formatting.banded_name(by_name[variable]), 20)}, IV {found.iv.sum():.3f}"
    return style.finish(ax, title, "Event rate in training", "", "x", about)


def by_information(model: Predictor) -> list[Banded]:
    """The banded factors of a binary model, the highest information value first."""
    factors = [factor for factor in model.encoding.banded if factor.bands.events]
    return sorted(factors, key=lambda factor: -factor.bands.iv.sum())


def _bars(
    ax: Axes | None, names: Sequence[str], values: Any, remarks: Sequence[str], n_ordered: int | None = None
) -> Axes:
    """A bar for each name, with a remark beside the axes. Those past `n_ordered` are grey."""
    ax = style.axes(ax, size=(6.0, 1.5 + 0.36 * len(names)))
    n_coloured = len(names) if n_ordered is None else n_ordered
    colors = [style.color(0) if row < n_coloured else style.GUIDE["color"] for row in range(len(names))]
    ax.barh(range(len(names)), values, 0.65, color=colors)
    for row, remark in enumerate(remarks):
        ax.annotate(
            remark,
            (1, row),
            (4, 0),
            ("axes fraction", "data"),
            "offset points",
            va="center",
            fontsize="x-small",
            color=style.MUTED,
        )
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.locator_params(axis="x", nbins=4)
    style.name_ticks(ax.yaxis, names, 20)
    return ax
