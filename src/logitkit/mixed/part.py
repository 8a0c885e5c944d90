"""Minus the log-likelihood of some independent groups, with their effects integrated out, and its gradient.

A row's score is `x'beta + z'L u`, with u standard normal. The Laplace approximation is

    loss(u) + u'u / 2 + log det(A) / 2     at the mode u, where A is the Hessian of the first two terms.

The gradient is exact: the modes' own movement costs one more solve with A.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.mixed.layout import EffectLayout, row_products
from logitkit.mixed.precision import Precision
from logitkit.mixed.quadrature import integrate

_MOST_ITERATIONS = 200
# A Newton step that moves no score by more than this always lowers a logistic loss, and needs no check.
_SAFE_MOVE = 1.0
# An old factorisation is kept while each step cuts the Newton decrement at least this much.
_GOOD_PROGRESS = 0.1


class LogisticLoss:
    """The logistic loss at some scores. Unlike the engine's, it leaves out the logarithm until asked."""

    def __init__(self, scores: Floats, target: Floats, weights: Floats | None) -> None:
        self.scores, self._target, self._weights = scores, target, weights
        self.risks = np.exp(np.clip(scores, -300.0, 300.0))
        self.complements = np.reciprocal(self.risks + 1.0)
        self.risks *= self.complements
        self.residuals = self._weighted(self.risks - target)

    def _weighted(self, values: Floats) -> Floats:
        return values if self._weights is None else np.multiply(values, self._weights, out=values)

    @cached_property
    def curvature(self) -> Floats:
        return self._weighted(self.risks * self.complements)

    @cached_property
    def value(self) -> float:
        losses = np.maximum(self.scores, 0.0)
        losses -= self.scores * self._target
        losses -= np.log(np.maximum(self.risks, self.complements))
        return float(self._weighted(losses).sum())


class Mode(NamedTuple):
    """The most likely effects at some parameters, with what it takes to predict them at others nearby."""

    coefficients: Floats
    factor: Floats  # L
    effects: Floats
    residuals: Floats
    curvature: Floats
    precision: Precision
    decrement: float  # Newton's, of the effects: how far they are from the mode


class Evaluated(NamedTuple):
    value: float
    by_coefficients: Floats
    by_factor: Floats
    mode: Mode


@dataclass(eq=False, repr=False)
class Part:
    layout: EffectLayout
    fixed: Floats  # (coefficients, n)
    random: Floats  # (columns, n), or (columns, 1) where all are intercepts
    target: Floats
    weights: Floats | None
    offset: Floats | None

    def fixed_scores(self, coefficients: Floats) -> Floats:
        scores = np.dot(coefficients, self.fixed)
        return scores if self.offset is None else scores + self.offset

    def evaluate(
        self, coefficients: Floats, factor: Floats, near: Mode | None, n_points: int, tolerance: float
    ) -> Evaluated:
        """`tolerance` bounds the modes' Newton decrement. More than one point needs a single grouping."""
        layout, columns = self.layout, np.dot(factor.T, self.random)
        scores = self.fixed_scores(coefficients)
        effects = np.zeros(layout.n_effects) if near is None else self._predict(near, coefficients, factor)
        effects, loss, precision, gradient, decrement = self._find_mode(
            scores, columns, effects, None if near is None else near.precision, tolerance
        )
        residuals, curvature = loss.residuals, loss.curvature
        value = loss.value + 0.5 * (effects @ effects + precision.log_determinant)

        if n_points == 1:
            expected, by_centre, spread = residuals, gradient, np.zeros_like(factor)
            solves = precision.row_solves()
        else:
            exact = integrate(self, loss, factor, layout.leading(effects), precision.block_inverses, n_points)
            value += exact.correction
            expected, by_centre, spread = exact.residuals, exact.by_centre.ravel(), exact.spread
            solves = row_products(layout.to_rows(exact.by_precision), columns)
        # The derivative of log det(A) / 2 by each score, then the effect of the modes' movement on the value.
        by_determinant = row_products(columns, solves) * curvature
        by_determinant *= 0.5 - loss.risks
        adjoint = precision.solve(layout.scatter(columns * by_determinant) + by_centre)
        moved = layout.gather(adjoint)
        by_score = expected + by_determinant
        by_score -= curvature * row_products(columns, moved)
        by_column = layout.gather(effects) * by_score
        by_column += solves * curvature
        by_column -= moved * residuals
        if self.random.shape[1] == 1:
            by_column = by_column.sum(axis=1, keepdims=True)

        mode = Mode(coefficients, factor, effects, residuals, curvature, precision, decrement)
        value -= adjoint @ gradient  # to first order, the value at the exact mode
        return Evaluated(
            float(value), np.dot(self.fixed, by_score), np.dot(self.random, by_column.T) + spread, mode
        )

    def _predict(self, near: Mode, coefficients: Floats, factor: Floats) -> Floats:
        """The modes to first order in the change of the parameters."""
        layout = self.layout
        change = np.dot(coefficients - near.coefficients, self.fixed)
        columns = np.dot(near.factor.T, self.random)
        new_columns = np.dot((factor - near.factor).T, self.random)
        change += layout.multiply(new_columns, near.effects)
        change *= near.curvature
        return near.effects - near.precision.solve(
            layout.scatter(columns * change + new_columns * near.residuals)
        )

    def _find_mode(
        self, fixed: Floats, columns: Floats, effects: Floats, precision: Precision | None, tolerance: float
    ) -> tuple[Floats, LogisticLoss, Precision, Floats, float]:
        """Newton's method. A dense factorisation is reused while it works, and is exact at the end."""
        layout, last = self.layout, np.inf
        loss = LogisticLoss(fixed + layout.multiply(columns, effects), self.target, self.weights)
        for _ in range(_MOST_ITERATIONS):
            gradient = layout.scatter(columns * loss.residuals) + effects
            step = precision.solve(gradient) if precision is not None and layout.n_rest else None
            if step is None or not tolerance / 4 < gradient @ step < _GOOD_PROGRESS * last:
                precision = Precision(layout, columns, loss.curvature)
                step = precision.solve(gradient)
                if (decrement := float(gradient @ step)) < tolerance:
                    return effects, loss, precision, gradient, decrement
            last = float(gradient @ step)
            effects, loss = self._descend(effects, loss, step, layout.multiply(columns, step), last)
        raise np.linalg.LinAlgError("the modes were not found")

    def _descend(
        self, effects: Floats, loss: LogisticLoss, step: Floats, move: Floats, decrement: float
    ) -> tuple[Floats, LogisticLoss]:
        reach = max(move.max(), -move.min())
        while True:
            new_effects, new = effects - step, LogisticLoss(loss.scores - move, self.target, self.weights)
            if not reach > _SAFE_MOVE:
                return new_effects, new
            if loss.value - new.value + 0.5 * step @ (effects + new_effects) > 0.2 * decrement:
                return new_effects, new
            step, move, reach, decrement = step / 2, move / 2, reach / 2, decrement / 2

    def average_information(self, mode: Mode, free: tuple[np.ndarray, ...]) -> Floats:
        """The Hessian by the coefficients and L's free entries, roughly (Gilmour, Thompson and Cullis, 1995).

        It treats each entry as the slope of a column, and profiles the effects out.
        """
        layout, columns = self.layout, np.dot(mode.factor.T, self.random)
        design = np.concatenate([self.fixed, self.random[free[0]] * layout.gather(mode.effects)[free[1]]])
        weighted = design * mode.curvature
        sums = np.array([layout.scatter(columns * row) for row in weighted])
        return np.dot(weighted, design.T) - np.dot(sums, np.array([*map(mode.precision.solve, sums)]).T)
