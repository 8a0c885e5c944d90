"""Averages over the training rows with some variables changed, and their gradients by the parameters.

Risks, contrasts, margins and effect plots are all made of these, in one pass over the rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.expressions import sources
from logitkit.data.encoding.factors import Linear, Term
from logitkit.data.learning.formula import TrainingValues
from logitkit.data.learning.plan import Plan
from logitkit.data.table import Table
from logitkit.engine.arrays import Floats, Indices
from logitkit.engine.designs import Design
from logitkit.engine.memory import require_memory
from logitkit.engine.threads import fold
from logitkit.errors import DataError
from logitkit.fitting.training import Training
from logitkit.inference.covariance import Covariance
from logitkit.inference.result import fields_of
from logitkit.inference.rows import by_score, class_gradients, spans
from logitkit.inference.settings import Group, Setting, Settings
from logitkit.model.predictor import Predictor

# For central differences, as a share of the scale on which the function bends.
_STEP = 1e-5

# It gives a row for each class or logit: the weight to average over, a sum, and that sum's gradient.
Question = Callable[["Rows"], Floats]


class Averages(NamedTuple):
    groups: list[tuple[Any, ...]]  # the values of `by`
    estimates: Floats  # (R, questions, groups)
    gradients: Floats  # the same, by each parameter that `covariance_of` covers


def average(
    model: Predictor, trainings: Sequence[Training], questions: Sequence[Question], by: Sequence[str] = ()
) -> Averages:
    """Answer each question within each group. Several trainings are imputations of the same rows."""
    # A fit holds its rows, and must not travel to a cluster.
    light = Predictor(**fields_of(model, covariance=None, covariance_root=None))
    size = 8 * len(questions) * len(model.classes) * (len(model.intercepts) + model.slopes.size)
    require_memory(16 * size, f"Averaging {len(questions):,} settings", "Ask for fewer values.")
    totals: dict[Group, Floats] = {}
    for training in trainings:
        totals = _merged(
            totals,
            training.tables.reduce(partial(_sums, light, training.prepared.plan, questions, by), _merged),
        )
    groups = sorted(totals, key=lambda group: [rank for rank, _ in group])
    sums = np.array([totals[group] for group in groups]).transpose(2, 1, 0, 3)
    with np.errstate(invalid="ignore"):
        means = sums[..., 1:] / sums[..., :1]
    return Averages([tuple(value for _, value in group) for group in groups], means[..., 0], means[..., 1:])


def covariance_of(model: Predictor) -> Covariance:
    """That of the flat vector and then of any variances of random effects, on which a mean risk depends."""
    own = Covariance.of(model)
    if model.random_effects is None or own.matrix is None:
        return own
    more = model.random_effects.parameter_covariance
    matrix = np.pad(own.matrix, (0, len(more)))
    matrix[-len(more) :, -more.shape[1] :], matrix[-more.shape[1] :, -len(more) :] = more, more.T
    deviations = None if own.deviations is None else np.pad(own.deviations, ((0, 0), (0, len(more))))
    return Covariance(matrix, own.df, deviations, own.root)


def reported_classes(model: Predictor, wanted: str) -> list[Any] | None:
    """The classes whose risks a table has, or None for just the event."""
    if not model.family.by_rows:
        raise DataError(
            f"Matched sets condition each set's own risk away, so this model has no {wanted}. "
            "Use contrast() on the odds scale."
        )
    return None if model.family.has_event else model.classes


def _sums(
    model: Predictor, plan: Plan, questions: Sequence[Question], by: Sequence[str], table: Table
) -> dict[Group, Floats]:
    used, settings = plan.rows(table), Settings(model)
    n_rows, values = len(used.table), dict(TrainingValues(settings.encoding, used.table))
    weights = np.ones(n_rows) if used.weights is None else used.weights
    parts: dict[frozenset[str], _Part] = {}

    def of_rows(index: Indices | None, span: slice) -> Floats:
        own = span if index is None else index[span]
        rows = Rows(model, {name: column[own] for name, column in values.items()}, weights[own], parts)
        with np.errstate(all="ignore"):
            return np.array([question(rows) for question in questions])

    width = len(model.classes) * len(model.slopes) ** 2
    return {
        group: fold(partial(of_rows, index), spans(n_rows if index is None else len(index), width), np.add)
        for group, index in (settings.groups(by, values, used.table) if n_rows else {}).items()
    }


def _merged(totals: dict[Group, Floats], more: dict[Group, Floats]) -> dict[Group, Floats]:
    return totals | {group: totals.get(group, 0.0) + sums for group, sums in more.items()}


class _Part(NamedTuple):
    """The terms that some variables or factors move."""

    encoding: Encoding
    columns: Indices
    places: Indices  # of their slopes in the flat vector

    @classmethod
    def of(cls, model: Predictor, names: frozenset[str]) -> _Part:
        whole, (n_scores, width) = model.encoding, model.slopes.shape
        moved = [
            any(f.label in names or not names.isdisjoint(f.variables) for f in t.factors) for t in whole.terms
        ]
        terms = [term for term, moves in zip(whole.terms, moved, strict=True) if moves]
        used = {*sources(whole.offset), *(name for term in terms for name in term.variables)}
        own = replace(whole, variables=[v for v in whole.variables if v.name in used], terms=terms, means=[])
        columns = np.flatnonzero(np.array(moved, bool)[whole.term_of])
        return cls(
            own, columns, len(model.intercepts) + (np.arange(n_scores)[:, None] * width + columns).ravel()
        )


class _Response(NamedTuple):
    """Weighted probabilities of the reported classes, and their derivatives."""

    risks: Floats  # (C, n)
    by_logit: Floats  # (C, m, n)
    by_variances: Floats  # (C, r), summed over the rows


class Rows:
    """Some training rows, with the questions that can be put to them."""

    def __init__(
        self,
        model: Predictor,
        values: Mapping[str, np.ndarray],
        weights: Floats,
        parts: dict[frozenset[str], _Part],
    ) -> None:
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
        scores = self._without(part) + self._own_scores(part, design, values)
        _require_finite(scores, setting)
        response = self._response(scores, values)
        gradient = self._gradient(response)
        gradient[:, part.places] = _by_slope(design, by_score(self.loss, response.by_logit))
        return self._answer(self.weights.sum(), response.risks.sum(axis=1), gradient)

    def logits(self, setting: Setting) -> Floats:
        """What the terms that a setting moves add to each score. Only differences of these mean anything."""
        part, values, slopes = self._part(setting), self._changed(setting), self.model.slopes
        design = part.encoding.design(values, self.n_rows)
        scores = self._own_scores(part, design, values)
        _require_finite(scores, setting)
        gradient = np.zeros((len(slopes), len(self.model.intercepts) + slopes.size))
        gradient[:, part.places] = np.kron(
            np.eye(len(slopes)), design.multiply_transposed(self.weights[None])
        )
        return self._answer(self.weights.sum(), scores @ self.weights, gradient)

    def slopes(self, name: str) -> Floats:
        """Each reported probability's derivative by a numeric variable, where that was not imputed."""
        part, x = self._part([name]), self.values[name]
        slopes, weight = self.model.slopes[:, part.columns], self.weights @ ~np.isnan(x)
        if any(name in each.variable for each in getattr(self.model.random_effects, "encodings", ())):
            # It moves the variance too. Where a value is missing, the two sides cancel.
            step = _STEP * (np.nanstd(x) or 1.0)
            change = (self.risks({name: x + step}) - self.risks({name: x - step})) / (2 * step)
            return self._answer(weight, change[:, 1], change[:, 2:])
        plain = part.encoding.terms == [Term((Linear(name),))] and name not in sources(part.encoding.offset)
        if plain and not np.isnan(x).any():
            # Every row's scores move alike, so sums that all such variables share will do.
            direct, gradient = self._slope_sums, np.tensordot(slopes[:, 0], self._bend_gradients, 1)
            total = direct @ slopes.ravel()
        else:
            design, of_offset = part.encoding.derivative(self.values, name, self.n_rows)
            moves = design.multiply(slopes) + (0.0 if of_offset is None else of_offset)
            direct, total = _by_slope(design, self._slope), np.einsum("ckn,kn->c", self._slope, moves)
            size = np.abs(moves).max(axis=0) + 1e-300
            gradient = self._gradient(self._bend(moves / size, size))
        gradient[:, part.places] += direct
        return self._answer(weight, total, gradient)

    @cached_property
    def _design(self) -> Design:
        return self.model.encoding.design(self.values, self.n_rows)

    @cached_property
    def _scores(self) -> Floats:
        offset = self.model.encoding.offset_at(self.values)
        return (
            self._design.multiply(self.model.slopes)
            - self._mean[:, None]
            + (0.0 if offset is None else offset)
        )

    @cached_property
    def _slope(self) -> Floats:
        """(C, K, n): the derivatives by the scores."""
        return by_score(self.loss, self._response(self._scores, self.values).by_logit)

    @cached_property
    def _slope_sums(self) -> Floats:
        return self._slope.sum(axis=2)

    @cached_property
    def _bend_gradients(self) -> Floats:
        return np.array(
            [self._gradient(self._bend(unit[:, None], 1.0)) for unit in np.eye(len(self._scores))]
        )

    def _bend(self, direction: Floats, size: Floats | float) -> _Response:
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

    def _changed(self, setting: Setting) -> Mapping[str, np.ndarray]:
        return {**self.values, **{name: np.full(self.n_rows, value) for name, value in setting.items()}}

    def _own_scores(self, part: _Part, design: Design, values: Mapping[str, np.ndarray]) -> Floats:
        offset = part.encoding.offset_at(values)
        return design.multiply(self.model.slopes[:, part.columns]) + (0.0 if offset is None else offset)

    def _without(self, part: _Part) -> Floats:
        """The scores of the other terms. Questions about one part come together."""
        if self._last is None or self._last[0] is not part:
            own = self._own_scores(part, part.encoding.design(self.values, self.n_rows), self.values)
            self._last = part, self._scores - own
        return self._last[1]

    def _response(
        self, scores: Floats, values: Mapping[str, np.ndarray], factor: Floats | float = 1.0
    ) -> _Response:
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
