"""Which preconditioner to use when: a cheap one first, and a dearer one when slow progress pays for it."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.costs import Costs
from logitkit.engine.memory import fits_in_memory
from logitkit.engine.objective import Objective
from logitkit.engine.precision import MixedPrecision
from logitkit.engine.preconditioners import forms
from logitkit.engine.preconditioners.curvature import Curvature
from logitkit.engine.preconditioners.forms import Inverse
from logitkit.engine.solvers.monitor import Monitor, Structure
from logitkit.engine.sources import Block, MemorySource, Source

_CURVATURE_PASSES = 2
_MOST_ENTRIES = 2**25  # of a preconditioner
_MOST_ROW_CURVATURES = 2**23
_HUGE_CATEGORY = 200
# A preconditioner that costs no more than this many passes is worth having from the start.
_AFFORDABLE = 14


class Preconditioner(NamedTuple):
    cost: float  # in passes, to build
    structure: Structure
    build: Callable[[Floats, float], Inverse]  # from `theta` and the damping
    reused: float = 0.0  # the part of the cost that is paid only once

    @property
    def renewal(self) -> float:
        return self.cost - self.reused


class Schedule:
    """The preconditioners that this problem allows, each better and dearer than the one before."""

    def __init__(self, objective: Objective, precision: MixedPrecision, guess: Inverse | None) -> None:
        kept: list[Preconditioner] = []
        for candidate in _candidates(objective, precision):
            while kept and kept[-1].cost + kept[-1].renewal > 2 * candidate.cost / 1.5:
                kept.pop()
            kept.append(candidate)
        # Only a ridge can prove that a diagonal has not missed two nearly equal columns.
        if len(kept) > 1 and kept[0].structure is Structure.DIAGONAL and not np.all(objective.penalty.l2):
            del kept[0]
        # Start with the best that is affordable. At the null model no other improves on the Kronecker form.
        affordable = 2 * _AFFORDABLE if precision.single else _AFFORDABLE
        while len(kept) > 1 and kept[1].cost <= affordable and kept[0].structure < Structure.FULL:
            if kept[0].reused:
                break
            del kept[0]
        self.guessing = guess is not None
        self._left = kept if guess is None else [Preconditioner(0, Structure.FULL, lambda *_: guess), *kept]
        self._spent = 0.0  # passes, with the current one

    @property
    def current(self) -> Preconditioner:
        return self._left[0]

    @property
    def exhausted(self) -> bool:
        return len(self._left) == 1

    def upgrade(self) -> bool:
        """Move to the next preconditioner, if there is one."""
        if self.exhausted:
            return False
        del self._left[0]
        self.guessing, self._spent = False, 0.0
        return True

    def outdated(self, monitor: Monitor) -> bool:
        """Whether the preconditioner is from so far back that it may hide a gap, and is cheap to renew."""
        far_back = monitor.values[-len(monitor.gaps)] > (1 + 1e-5) * monitor.values[-1]
        return far_back and not self.guessing and len(monitor.gaps) > 10 + 2 * self.current.renewal

    def worth_building(self, monitor: Monitor, remaining: float) -> bool:
        """Asked before each step. If the answer is yes, `current` is the one to build."""
        age, stale, plunging = len(monitor.gaps), monitor.stale, monitor.plunging
        self._spent += 1
        if not self.exhausted and age > 2:
            # The ski-rental rule: pay once waiting has cost about as much, if many steps remain. While the
            # objective is still `plunging`, a dear preconditioner would be stale at once.
            price = self._left[1].cost
            due = 2 * self._spent > price and remaining > 1.5 * price + 3
            if (self.guessing and stale) or (due and (self._spent > price or not plunging)):
                return self.upgrade()
        # Rare columns' curvature goes on changing when the objective no longer does, so age counts too.
        price = self.current.renewal
        old = age > max(6, 2 * price, len(monitor.values) / 2) and remaining > 3 + 2 * price
        old &= self.current.structure > Structure.DIAGONAL
        if renew := old or (stale and age > max(3, 0.6 * price) and remaining > price):
            self._spent += price
        return renew


def _candidates(objective: Objective, precision: MixedPrecision) -> Iterator[Preconditioner]:
    """From the crudest to the exact Hessian."""
    costs, source, size = Costs(objective), objective.source, objective.size
    n_rows, (n_scores, width) = source.n_rows, objective.slope_shape
    one_pass = costs.one_pass / 2 if precision.single else costs.one_pass
    # Work is priced in float64, so what is done in float32 counts half, like such a pass.
    unit = one_pass if precision.for_curvature() is objective else costs.one_pass
    curvature = _CURVATURE_PASSES * costs.one_pass
    yield Preconditioner(
        curvature / unit,
        Structure.DIAGONAL,
        lambda *at: forms.diagonal(Curvature(precision.for_curvature(), *at)),
    )
    if objective.wide:
        return  # wide data never gets a p x p matrix

    in_memory, pool_rows = isinstance(source, MemorySource), max(20 * min(size, 5 * width), 20_000)
    blocks = Structure.FULL if objective.loss.n_intercepts == 1 else Structure.BLOCK_DIAGONAL

    @cache
    def pool(rows: Source) -> Block:
        if isinstance(rows, MemorySource) and n_rows * n_scores <= _MOST_ROW_CURVATURES:
            return rows.block
        return rows.sample(pool_rows, objective.loss.n_classes)

    def fits(entries: int) -> bool:
        return entries <= _MOST_ENTRIES and fits_in_memory(32 * entries)

    def from_pool(form: Callable[[Curvature], Inverse], structure: Structure, cost: float) -> Preconditioner:
        def build(theta: Floats, damping: float) -> Inverse:
            measured = precision.for_curvature()
            return form(Curvature(measured, theta, damping, pool(measured.source)))

        return Preconditioner((curvature + cost) / unit, structure, build)

    drawn = min(max(5 * width, 2000), n_rows)
    block = costs.gram(drawn) + costs.factor(width)
    if n_scores > 1 and fits(width**2):
        basis = cache(partial(forms.eigenbasis, objective, max(drawn, int(one_pass / costs.gram(1)))))
        once = (block + 10 * costs.factor(width)) / one_pass

        def kronecker(theta: Floats, damping: float) -> Inverse:
            return forms.kronecker(Curvature(precision.objective, theta, damping, squares=False), *basis())

        yield Preconditioner(1 + once, blocks, kronecker, reused=once)
    if n_scores > 1 and fits(n_scores * width**2):
        yield from_pool(partial(forms.class_blocks, n_rows=drawn), blocks, n_scores * block)

    levels = len(forms.largest_category(source.layout))
    others = width - levels + 1
    if levels > _HUGE_CATEGORY and in_memory and fits(n_scores * width * others):
        elimination = costs.product(others, levels, others) + 5 * levels * others
        block = costs.gram(n_rows) + elimination + costs.factor(others)
        yield from_pool(forms.schur_complement, blocks, n_scores * block)

    # At least as many rows as the price of one pass buys, and then ever more.
    drawn = max(10 * size, 2000, int(costs.one_pass / costs.hessian(n_rows) * n_rows))
    while drawn < (n_rows / 2 if in_memory else pool_rows) and fits(size**2):
        yield from_pool(partial(forms.subsampled, n_rows=drawn), Structure.FULL, costs.hessian(drawn))
        drawn *= 4
    if fits(size**2) and fits_in_memory(objective.hessian_bytes):
        cost = costs.one_pass + costs.hessian(n_rows)
        yield Preconditioner(
            cost / unit, Structure.FULL, lambda *at: forms.exact(precision.for_curvature(), *at)
        )
