"""Average marginal effects of the source variables, with errors by the delta method."""

from collections.abc import Iterator

import numpy as np

from logitkit.data.encoder import Values, build_design
from logitkit.data.encoding import Encoding
from logitkit.data.factors import Levels, Linear, Term
from logitkit.data.variables import Categorical
from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block
from logitkit.engine.designs import Design
from logitkit.engine.threads import fold
from logitkit.fitting.training import Training
from logitkit.inference.rows import by_score, class_gradients, rows_in_memory, spans
from logitkit.inference.tables import Result, labels, method_note, wald
from logitkit.model.predictor import Predictor

# For central differences, as a share of the scale on which the function bends.
_STEP = 1e-5


def margins(predictor: Predictor, training: Training, level: float = 0.95) -> Result:
    """The mean change in each class's probability: per unit of a number, or from a category's reference."""
    block, table = rows_in_memory(training, "Averaging marginal effects"), training.prepared.table
    assert table is not None
    values = {variable.name: variable.read(table) for variable in predictor.encoding.variables}
    effects = [_Effect(predictor.encoding, name, column) for name, column in values.items()]
    block = block._replace(weights=block.row_weights() / block.row_weights().sum())

    def sums(span: slice) -> Floats:
        rows = _Rows(predictor, block.rows(span), {name: column[span] for name, column in values.items()})
        found = [row for effect in effects for row in effect.sums(rows)]
        return np.array(found).reshape(len(found), len(predictor.classes), 2 + training.objective.size)

    # Each row is the share of the weight that it averages over, the effect, and its gradient.
    totals = fold(
        sums, spans(block.n_rows, len(predictor.classes) * predictor.slopes.shape[0] ** 2), np.add
    ).swapaxes(0, 1)
    totals = np.concatenate(totals[1:] if predictor.kind == "binary" else totals)
    estimates, gradients = totals[:, 1] / totals[:, 0], totals[:, 2:] / totals[:, :1]
    variances = np.full(len(totals), np.nan)
    if predictor.covariance is not None:
        variances = np.vecdot(gradients @ predictor.covariance, gradients)
    terms = [term for effect in effects for term in effect.terms]
    classes = None if predictor.kind == "binary" else predictor.classes
    return Result(labels(terms, classes) | wald(estimates, variances, level), method_note(predictor.method))


class _Rows:
    """A block, its source values, and how its probabilities respond to its scores."""

    def __init__(self, predictor: Predictor, block: Block, values: Values) -> None:
        self.loss, self.intercepts, self.slopes = predictor.loss, predictor.intercepts, predictor.slopes
        self.design, self.weights, self.values = block.design, block.row_weights(), values
        self.scores = block.scores(self.slopes)
        self.slope = by_score(self.loss, self.at(self.scores)[1])  # (n_classes, K, n)
        # (K, n_classes, m, n): the derivative by each score of the derivative by each logit.
        nudges = _STEP * np.eye(len(self.scores))[:, :, None]
        self.bend = np.array([self.at(self.scores + h)[1] - self.at(self.scores - h)[1] for h in nudges]) / (
            2 * _STEP
        )
        self.pulled_bend = np.array([self.pull(bend, self.design) for bend in self.bend])

    def at(self, scores: Floats) -> tuple[Floats, Floats]:
        """Weighted probabilities, (n_classes, n), and their derivatives by the logits, (n_classes, m, n)."""
        weighted = self.loss.probabilities(scores, self.intercepts) * self.weights
        return weighted, weighted[:, None] * class_gradients(self.loss, scores, self.intercepts)

    def pull(self, by_logit: Floats, design: Design) -> Floats:
        """From derivatives by the logits, the (n_classes, flat) derivatives of their sums."""
        by_slope = _through(design, by_score(self.loss, by_logit))
        return np.hstack([by_logit.sum(axis=2), by_slope.reshape(len(by_logit), -1)])


def _through(design: Design, by_scores: Floats) -> Floats:
    n_classes, k, n_rows = by_scores.shape
    return design.multiply_transposed(by_scores.reshape(-1, n_rows)).reshape(n_classes, k * design.shape[1])


class _Effect:
    """One source variable, and the design columns that it moves."""

    def __init__(self, encoding: Encoding, name: str, values: np.ndarray) -> None:
        self.variable, self.columns = encoding.variable[name], encoding.columns_of(name)
        self.encoding = Encoding(
            encoding.variables, [term for term in encoding.terms if name in term.variables], []
        )
        factors = [
            factor for term in self.encoding.terms for factor in term.factors if factor.variable == name
        ]
        self.plain = self.encoding.terms == [Term((Linear(name),))]
        self.bounded = any(getattr(factor, "domain", "any") != "any" for factor in factors)
        if isinstance(self.variable, Categorical):
            # A level whose own column was left out as redundant has no effect that the data could tell.
            main = next((term for term in self.encoding.terms if term.factors == (factors[0],)), Term(()))
            first = int(factors[0] == Levels(name))
            self.levels = [
                code for code in range(1, len(self.variable.levels)) if code - first not in main.omitted
            ]
            self.terms = [f"{name}[{self.variable.level_names[code]}]" for code in self.levels]
        else:
            self.terms = [name] if any(isinstance(factor, Linear) for factor in factors) else []
            self.step = 0.0 if self.plain else _STEP * (np.nanstd(values, dtype=np.float64) or 1.0)

    def sums(self, rows: _Rows) -> Iterator[Floats]:
        """For each of `terms`, (n_classes, 2 + flat): the weight counted, the effect and its gradient."""
        k, width = rows.slopes.shape
        own = 2 + len(rows.intercepts) + (np.arange(k)[:, None] * width + self.columns).ravel()
        if isinstance(self.variable, Categorical):
            rest = rows.scores - self._design(rows, rows.values[self.variable.name]).multiply(
                rows.slopes[:, self.columns]
            )
            reference = self._at_level(rows, rest, own, 0)
            reference[:, 0] = 0.0
            yield from (self._at_level(rows, rest, own, code) - reference for code in self.levels)
        elif self.terms:
            yield self._derivative(rows, own)

    def _at_level(self, rows: _Rows, rest: Floats, own: np.ndarray, code: int) -> Floats:
        design = self._design(rows, np.full(len(rows.weights), code, np.int32))
        weighted, by_logit = rows.at(rest + design.multiply(rows.slopes[:, self.columns]))
        sums = _row(rows.weights.sum(), weighted.sum(axis=1), rows.pull(by_logit, rows.design))
        sums[:, own] = _through(design, by_score(rows.loss, by_logit))
        return sums

    def _derivative(self, rows: _Rows, own: np.ndarray) -> Floats:
        slopes = rows.slopes[:, self.columns]
        if self.plain:  # every row's scores move alike, so sums that all such variables share will do
            direct, weight = rows.slope.sum(axis=2), rows.weights.sum()
            indirect = np.tensordot(slopes[:, 0], rows.pulled_bend, 1)
        else:
            x = rows.values[self.variable.name].astype(np.float64)
            step = np.minimum(self.step, _STEP * np.abs(x)) if self.bounded else self.step
            high, low = self._design(rows, x + step), self._design(rows, x - step)
            with np.errstate(divide="ignore", invalid="ignore"):  # a square root has no slope at zero
                per_unit = np.where(
                    np.isnan(x), 0.0, 1 / ((x + step) - (x - step))
                )  # an imputed value cannot move
                moves = (high.multiply(slopes) - low.multiply(slopes)) * per_unit
                direct = _through(high, rows.slope * per_unit) - _through(low, rows.slope * per_unit)
                indirect = rows.pull(np.einsum("kcmn,kn->cmn", rows.bend, moves), rows.design)
            weight = rows.weights @ ~np.isnan(x)
        sums = _row(weight, direct @ slopes.ravel(), indirect)
        sums[:, own] += direct
        return sums

    def _design(self, rows: _Rows, values: np.ndarray) -> Design:
        return build_design(self.encoding, {**rows.values, self.variable.name: values}, len(values))


def _row(weight: float, effects: Floats, gradients: Floats) -> Floats:
    return np.column_stack([np.full(len(effects), weight), effects, gradients])
