"""The best way to merge a row of cells into bands, by dynamic programming.

It maximises the binomial log-likelihood of one event rate a band, less a cost for each cut and for each turn
from rising rates to falling ones or back. The state is the last band and the direction that led to it.
"""

import numpy as np

from logitkit.data.bands.bands import Rule
from logitkit.engine.arrays import Floats

# In units of log-likelihood. Chosen by held-out AUC on the credit data of benchmarks/scorecard.py.
_CUT_COST = 0.05
_TURN_COST = 6.0


def partition(counts: Floats, events: Floats, least: float, rule: Rule, extra_costs: Floats) -> list[int]:
    """The cells at which a new band starts. Each band has `least` cases, and some of both classes.

    `extra_costs` are those of cutting before each cell but the first. One band is the last resort.
    """
    below, events_below = (np.append(0.0, np.cumsum(each)) for each in (counts, events))
    size, hits = below - below[:, None], events_below - events_below[:, None]  # of the band from i up to j
    with np.errstate(all="ignore"):
        rates = hits / size
        fits = hits * np.log(rates) + (size - hits) * np.log1p(-rates)
    allowed = (size >= max(least * (1 - 1e-9), 1e-300)) & (rates > 1e-12) & (rates < 1 - 1e-12)
    fits = np.where(allowed, fits, -np.inf)
    fits[0, -1] = -np.inf

    def cuts_at(cost: float) -> list[int]:
        return _best_cuts(fits, rates.round(12), np.append(0.0, cost + extra_costs), rule)

    low = high = _CUT_COST
    if len(cuts := cuts_at(low)) >= rule.max_bands:
        high = below[-1] + extra_costs.max()  # more than any second cut can gain
        for _ in range(25):  # the least cost that leaves few enough
            middle = (low * high) ** 0.5
            low, high = (middle, high) if len(cuts_at(middle)) >= rule.max_bands else (low, middle)
        cuts = cuts_at(high)
    return cuts


def _best_cuts(fits: Floats, rates: Floats, costs: Floats, rule: Rule) -> list[int]:
    n = len(fits) - 1
    directions = np.array([rule.direction] if rule.direction else [1, -1])[:, None, None]
    turn_cost = np.inf if rule.monotonic else _TURN_COST
    best = np.full((len(directions), n + 1, n + 1), -np.inf)
    best[:, 0] = fits[0]
    previous = np.zeros(best.shape, np.intp)  # where the band before starts

    def arrivals(start: int) -> Floats:
        """For each direction onwards, the best total of each band that ends here, and whether that turns."""
        straight, turned = best[:, :start, start], best[::-1, :start, start] - turn_cost
        return np.array([np.maximum(straight, turned), turned > straight])

    for start in range(1, n):
        onwards = directions * (rates[start, start + 1 :] - rates[:start, start, None]) > 0
        totals = np.where(onwards, arrivals(start)[0][:, :, None], -np.inf)
        previous[:, start, start + 1 :] = totals.argmax(axis=1)
        best[:, start, start + 1 :] = totals.max(axis=1) + fits[start, start + 1 :] - costs[start]

    if not np.isfinite(best[:, :, n].max()):
        return []
    way, start = divmod(int(best[:, :, n].argmax()), n + 1)
    cuts, end = [], n
    while start:
        cuts.append(start)
        start, end = int(previous[way, start, end]), start
        way ^= int(arrivals(end)[1, way, start])
    return cuts[::-1]
