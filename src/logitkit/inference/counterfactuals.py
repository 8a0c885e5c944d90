"""Sums over some rows of their risks, logits or slopes under a setting, with gradients by the parameters."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.builder import Values
from logitkit.data.encoding.expressions import sources
from logitkit.data.encoding.factors import Linear, Term
from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.designs import Design
from logitkit.errors import DataError
from logitkit.inference.result import flat_places, flat_size
from logitkit.inference.rows import by_score, class_gradients
from logitkit.inference.settings import Setting
from logitkit.model.predictor import Predictor

# For central differences, as a share of the scale on which the function bends.
_STEP = 1e-5


class _Part(NamedTuple):
    """The terms that some variables or factors move."""

    encoding: Encoding
    slopes: Floats
    places: Indices  # of their slopes in the flat vector

    @classmethod
    def of(cls, model: Predictor, names: frozenset[str]) -> _Part:
        whole = model.encoding
        moved = [
            any(f.label in names or not names.isdisjoint(f.variables) for f in t.factors) for t in whole.terms
        ]
        terms = [term for term, moves in zip(whole.terms, moved, strict=True) if moves]
        used = {*sources(whole.offset), *(name for term in terms for name in term.variables)}
        own = replace(whole, variables=[v for v in whole.variables if v.name in used], terms=terms, means=[])
        columns = np.flatnonzero(np.array(moved, bool)[whole.term_of])
        places = flat_places(model, np.arange(len(model.slopes))[:, None], columns)
        return cls(own, model.slopes[:, columns], places.ravel())


Parts = dict[frozenset[str], _Part]  # by the names that move them, shared among the runs of rows


class _Response(NamedTuple):
    """Weighted probabilities of the reported classes, and their derivatives."""

    risks: Floats  # (C, n)
    by_logit: Floats  # (C, m, n)
    by_variances: Floats  # (C, r), summed over the rows


class Counterfactuals:
    """Some training rows, and what the model makes of them with some variables changed."""

    def __init__(self, model: Predictor, values: Values, weights: Floats, parts: Parts) -> None:
        self.model, self.values, self.weights, self.n_rows = model, values, weights, len(weights)
        self.loss, self._parts = model.loss, parts
        # The mean score moves to the intercepts, or a small step would be lost in a time stamp's large one.
        self._mean = model.slopes @ np.array(model.encoding.means)
        self._intercepts = model.intercepts + self.loss.intercept_sign * self._mean
        self._last: tuple[_Part, Floats] | None = None

    def risks(self, setting: Setting) -> Floats:
        """Each reported class's probability."""
        part, values = self._part(setting), self._changed(setting)
        design = part.encoding.design(values, self.n_rows)
        scores = self._without(part) + _scores(part.encoding, design, part.slopes, values)
        _require_finite(scores, setting)
        response = self._response(scores, values)
        gradient = self._gradient(response)
        gradient[:, part.places] = _by_slope(design, by_score(self.loss, response.by_logit))
        return self._answer(self.weights.sum(), response.risks.sum(axis=1), gradient)

    def logits(self, setting: Setting) -> Floats:
        """What the terms that a setting moves add to each score. Only differences of these mean anything."""
        part, values, slopes = self._part(setting), self._changed(setting), self.model.slopes
        design = part.encoding.design(values, self.n_rows)
        scores = _scores(part.encoding, design, part.slopes, values)
        _require_finite(scores, setting)
        gradient = np.zeros((len(slopes), flat_size(self.model)))
        sums = design.multiply_transposed(self.weights[None])
        gradient[:, part.places] = np.kron(np.eye(len(slopes)), sums)
        return self._answer(self.weights.sum(), scores @ self.weights, gradient)

    def slopes(self, name: str) -> Floats:
        """Each reported probability's derivative by a numeric variable, where that was not imputed."""
        part, x = self._part([name]), self.values[name]
        slopes, weight = part.slopes, float(self.weights @ ~np.isnan(x))
        if any(name in each.variable for each in getattr(self.model.random_effects, "encodings", ())):
            # It moves the variance too. Where a value is missing, the two sides cancel.
            step = _STEP * (np.nanstd(x) or 1.0)
            change = (self.risks({name: x + step}) - self.risks({name: x - step})) / (2 * step)
            return self._answer(weight, change[:, 1], change[:, 2:])
        plain = part.encoding.terms == [Term((Linear(name),))] and name not in sources(part.encoding.offset)
        if plain and not np.isnan(x).any():
            # Every row's scores move alike, so sums that all such variables share will do.
            direct, gradient = self._slope_sums, np.tensordot(slopes[:, 0], self._slope_gradients, 1)
            total = direct @ slopes.ravel()
        else:
            design, of_offset = part.encoding.derivative(self.values, name, self.n_rows)
            moves = design.multiply(slopes) + (0.0 if of_offset is None else of_offset)
            direct, total = _by_slope(design, self._slope), np.einsum("ckn,kn->c", self._slope, moves)
            size = np.abs(moves).max(axis=0) + 1e-300
            gradient = self._gradient(self._response_slope(moves / size, size))
        gradient[:, part.places] += direct
        return self._answer(weight, total, gradient)

    @cached_property
    def _design(self) -> Design:
        return self.model.encoding.design(self.values, self.n_rows)

    @cached_property
    def _scores(self) -> Floats:
        return (
            _scores(self.model.encoding, self._design, self.model.slopes, self.values) - self._mean[:, None]
        )

    @cached_property
    def _slope(self) -> Floats:
        """(C, K, n): the derivatives by the scores."""
        return by_score(self.loss, self._response(self._scores, self.values).by_logit)

    @cached_property
    def _slope_sums(self) -> Floats:
        return self._slope.sum(axis=2)

    @cached_property
    def _slope_gradients(self) -> Floats:
        return np.array(
            [self._gradient(self._response_slope(unit[:, None], 1.0)) for unit in np.eye(len(self._scores))]
        )

    def _response_slope(self, direction: Floats, size: Floats | float) -> _Response:
        """The derivative of the response, as each row's scores move by `size` times its `direction`."""
        high, low = (
            self._response(self._scores + s * direction, self.values, size / (2 * _STEP))
            for s in (_STEP, -_STEP)
        )
        return _Response(*(a - b for a, b in zip(high, low, strict=True)))

    def _part(self, names: Iterable[str]) -> _Part:
        if (key := frozenset(names)) not in self._parts:
            self._parts[key] = _Part.of(self.model, key)
        return self._parts[key]

    def _changed(self, setting: Setting) -> Values:
        return {**self.values, **{name: np.full(self.n_rows, value) for name, value in setting.items()}}

    def _without(self, part: _Part) -> Floats:
        """The scores of the other terms. Questions about one part come together."""
        if self._last is None or self._last[0] is not part:
            design = part.encoding.design(self.values, self.n_rows)
            self._last = part, self._scores - _scores(part.encoding, design, part.slopes, self.values)
        return self._last[1]

    def _response(self, scores: Floats, values: Values, factor: Floats | float = 1.0) -> _Response:
        weights, effects = self.weights * factor, self.model.random_effects
        if effects is None:
            risks, by_logit = self._link(scores, weights)
            return _Response(risks, by_logit, np.empty((len(risks), 0)))
        # A row's random effects add up to one normal variable. The trapezoid rule integrates over it, and
        # unlike Gauss-Hermite stays exact where it is wide.
        variance, by_parameter = effects.row_variances(values, self.n_rows)
        sd = np.sqrt(variance)
        step = 1 / np.clip(1.1 * sd.max(), 1.4, 50)
        nodes = step * np.arange(-ceil(7 / step), ceil(7 / step) + 1)
        shares = np.exp(-(nodes**2) / 2)
        sums: list[Any] = [0.0, 0.0, 0.0]
        for node, share in zip(nodes, shares / shares.sum(), strict=True):
            risks, by_logit = self._link(scores + node * sd, weights * share)
            by_sd = node * by_score(self.loss, by_logit).sum(axis=1)
            sums = [total + more for total, more in zip(sums, (risks, by_logit, by_sd), strict=True)]
        return _Response(sums[0], sums[1], sums[2] / np.where(sd > 0, 2 * sd, np.inf) @ by_parameter.T)

    def _link(self, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
        first, intercepts = int(self.model.family.has_event), self._intercepts
        risks = self.loss.probabilities(scores, intercepts)[first:] * weights
        return risks, risks[:, None] * class_gradients(self.loss, scores, intercepts, first)

    def _gradient(self, response: _Response) -> Floats:
        by_slope = _by_slope(self._design, by_score(self.loss, response.by_logit))
        return np.hstack([response.by_logit.sum(axis=2), by_slope, response.by_variances])

    @staticmethod
    def _answer(weight: float, sums: Floats, gradient: Floats) -> Floats:
        return np.column_stack([np.full(len(sums), weight), sums, gradient])


def _scores(encoding: Encoding, design: Design, slopes: Floats, values: Values) -> Floats:
    offset = encoding.offset_at(values)
    return design.multiply(slopes) + (0.0 if offset is None else offset)


def _by_slope(design: Design, by_scores: Floats) -> Floats:
    n_classes, k, n_rows = by_scores.shape
    sums = design.multiply_transposed(by_scores.reshape(n_classes * k, n_rows))
    return sums.reshape(n_classes, k * design.shape[1])


def _require_finite(scores: Floats, setting: Setting) -> None:
    if not np.isfinite(scores).all():
        raise DataError(
            f"A term of the model is undefined at a value given for {', '.join(setting)}. "
            "Choose values within the range of the data."
        )
