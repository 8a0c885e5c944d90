"""Average marginal effects of the source variables, with errors by the delta method."""

import operator
from collections.abc import Iterator
from dataclasses import fields
from functools import partial

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.encoder import Encoded, build_design
from logitkit.data.encoding.factors import Levels, Linear, Term
from logitkit.data.encoding.variables import Categorical, Numeric, Variable
from logitkit.data.learning.plan import Plan
from logitkit.data.table import Table
from logitkit.engine.arrays import Floats
from logitkit.engine.designs import Design
from logitkit.engine.threads import fold
from logitkit.fitting.training import Training
from logitkit.inference.rows import by_score, class_gradients, spans
from logitkit.inference.tables import Result, labels, method_note, wald
from logitkit.model.predictor import Predictor

# For central differences, as a share of the scale on which the function bends.
_STEP = 1e-5


def margins(predictor: Predictor, training: Training, level: float = 0.95) -> Result:
    """The mean change in each class's probability: per unit of a number, or from a category's reference."""
    encoding, prepared = predictor.encoding, training.prepared
    effects = [
        _Change(encoding, v) if isinstance(v, Categorical) else _Slope(encoding, v)
        for v in encoding.variables
    ]
    # A fit holds its rows, and must not travel to a cluster.
    model = Predictor(**{field.name: getattr(predictor, field.name) for field in fields(Predictor)})
    add_up = partial(_sums, model, prepared.plan, effects)
    sums = training.tables.reduce(add_up, operator.add)

    by_class = sums.swapaxes(0, 1)
    sums = np.concatenate(by_class[1:] if predictor.family.has_event else by_class)
    estimates, gradients = sums[:, 1] / sums[:, 0], sums[:, 2:] / sums[:, :1]
    variances = np.full(len(sums), np.nan)
    if predictor.covariance is not None:
        variances = np.vecdot(gradients @ predictor.covariance, gradients)
    terms = [term for effect in effects for term in effect.terms]
    classes = None if predictor.family.has_event else predictor.classes
    return Result(labels(terms, classes) | wald(estimates, variances, level), method_note(predictor.method))


def _sums(model: Predictor, plan: Plan, effects: "list[_Change | _Slope]", table: Table) -> Floats:
    """(terms, n_classes, 2 + flat): the weight that an effect is averaged over, its sum, its gradient."""
    complete = plan.rows(table)
    table = table if complete.kept is None else table.take(complete.kept)
    weights = np.ones(len(table)) if complete.weights is None else complete.weights
    shape = (-1, len(model.classes), 2 + len(model.intercepts) + model.slopes.size)

    def of_span(span: slice) -> Floats:
        rows = _Rows(model, model.encoding.encode(table.take(span)), weights[span])
        return np.reshape([sums for effect in effects for sums in effect.sums(rows)], shape)

    return fold(of_span, spans(len(table), len(model.classes) * len(model.slopes) ** 2), np.add)


class _Rows:
    """Encoded rows, and how their probabilities respond to their scores. Weights are included in all."""

    def __init__(self, model: Predictor, encoded: Encoded, weights: Floats) -> None:
        self.loss, self.intercepts, self.slopes = model.loss, model.intercepts, model.slopes
        self.design, self.values, self.weights = encoded.design, encoded.values, weights
        self.scores = self.design.multiply(self.slopes) + (0.0 if encoded.offset is None else encoded.offset)
        self.slope = by_score(self.loss, self.at(self.scores)[1])  # (n_classes, K, n)
        # (K, n_classes, m, n): the second derivative by each score and each logit.
        nudges = _STEP * np.eye(len(self.scores))[:, :, None]
        differences = [self.at(self.scores + nudge)[1] - self.at(self.scores - nudge)[1] for nudge in nudges]
        self.bend = np.array(differences) / (2 * _STEP)
        self.bend_gradient = np.array([self.gradient(bend) for bend in self.bend])

    def at(self, scores: Floats) -> tuple[Floats, Floats]:
        """Probabilities, (n_classes, n), and their derivatives by the logits, (n_classes, m, n)."""
        weighted = self.loss.probabilities(scores, self.intercepts) * self.weights
        return weighted, weighted[:, None] * class_gradients(self.loss, scores, self.intercepts)

    def gradient(self, by_logit: Floats) -> Floats:
        """From derivatives by the logits, those of their sums by the flat vector: (n_classes, flat)."""
        return np.hstack([by_logit.sum(axis=2), _by_slope(self.design, by_score(self.loss, by_logit))])


def _by_slope(design: Design, by_scores: Floats) -> Floats:
    n_classes, k, n_rows = by_scores.shape
    sums = design.multiply_transposed(by_scores.reshape(n_classes * k, n_rows))
    return sums.reshape(n_classes, k * design.shape[1])


class _Effect:
    """One source variable, and the design columns that it moves."""

    def __init__(self, encoding: Encoding, variable: Variable) -> None:
        self.name, self.columns = variable.name, encoding.columns_of(variable.name)
        terms = [term for term in encoding.terms if self.name in term.variables]
        self.encoding = Encoding(encoding.variables, terms, [])
        self.factors = [factor for term in terms for factor in term.factors if factor.variable == self.name]

    def design(self, rows: _Rows, values: np.ndarray) -> Design:
        """The variable's columns, had it these values."""
        return build_design(self.encoding, {**rows.values, self.name: values}, len(values))

    def places(self, rows: _Rows) -> np.ndarray:
        """Where the slopes of its columns lie in the flat vector."""
        k, width = rows.slopes.shape
        return len(rows.intercepts) + (np.arange(k)[:, None] * width + self.columns).ravel()


class _Change(_Effect):
    """From a categorical variable's reference level to each of the others."""

    def __init__(self, encoding: Encoding, variable: Categorical) -> None:
        super().__init__(encoding, variable)
        # A level whose own column was left out as redundant has no effect that the data could tell.
        main = (Levels(self.name),)
        omitted = {position + 1 for t in encoding.terms if t.factors == main for position in t.omitted}
        self.levels = [code for code in range(1, len(variable.levels)) if code not in omitted]
        self.terms = [f"{self.name}[{variable.level_names[code]}]" for code in self.levels]

    def sums(self, rows: _Rows) -> Iterator[Floats]:
        slopes = rows.slopes[:, self.columns]
        others = rows.scores - self.design(rows, rows.values[self.name]).multiply(slopes)

        def at_level(code: int) -> Floats:
            design = self.design(rows, np.full(len(rows.weights), code, np.int32))
            probabilities, by_logit = rows.at(others + design.multiply(slopes))
            gradient = rows.gradient(by_logit)
            gradient[:, self.places(rows)] = _by_slope(design, by_score(rows.loss, by_logit))
            return np.column_stack([probabilities.sum(axis=1), gradient])

        reference = at_level(0)
        for code in self.levels:
            yield np.insert(at_level(code) - reference, 0, rows.weights.sum(), axis=1)


class _Slope(_Effect):
    """The derivative by a numeric variable, on the rows where it was not imputed."""

    def __init__(self, encoding: Encoding, variable: Numeric) -> None:
        super().__init__(encoding, variable)
        self.mean = variable.mean
        self.domains = {factor.domain for factor in self.factors if isinstance(factor, Linear)}
        self.terms = [self.name] if self.domains else []

    def sums(self, rows: _Rows) -> Iterator[Floats]:
        slopes, x = rows.slopes[:, self.columns], rows.values[self.name].astype(np.float64, copy=False)
        if not self.terms:
            return
        if self.encoding.terms == [Term((Linear(self.name),))]:
            # Every row's scores move alike, so sums that all such variables share will do.
            direct, gradient = rows.slope.sum(axis=2), np.tensordot(slopes[:, 0], rows.bend_gradient, 1)
        else:
            spread = np.nansum(np.abs(x - self.mean)) / max(len(x), 1) or 1.0
            step = _STEP * np.minimum(spread, np.inf if self.domains == {"any"} else np.abs(x))
            high, low = self.design(rows, x + step), self.design(rows, x - step)
            with np.errstate(divide="ignore", invalid="ignore"):  # a square root has no slope at zero
                per_unit = np.where(np.isnan(x), 0.0, 1 / ((x + step) - (x - step)))
                moves = (high.multiply(slopes) - low.multiply(slopes)) * per_unit
                direct = _by_slope(high, rows.slope * per_unit) - _by_slope(low, rows.slope * per_unit)
                gradient = rows.gradient(np.einsum("kcmn,kn->cmn", rows.bend, moves))
        gradient[:, self.places(rows)] += direct
        weight = np.full(len(direct), rows.weights @ ~np.isnan(x))
        yield np.column_stack([weight, direct @ slopes.ravel(), gradient])
