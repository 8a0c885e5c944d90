"""Cheap checks of what a fit's errors assume. Each finding names its remedy."""

from functools import partial
from math import ceil

import numpy as np
from scipy.special import chdtrc

from logitkit.data.encoding.factors import Levels, Missing
from logitkit.data.messages import listing, option
from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block
from logitkit.engine.linear import solve_semidefinite
from logitkit.engine.losses import Loss, sigmoid
from logitkit.findings import Finding
from logitkit.fitting.collinearity import bordered_gram
from logitkit.fitting.training import Training
from logitkit.inference.rows import copies
from logitkit.model.predictor import Predictor

# These tests run on every fit, so a strict level keeps false alarms rare.
_LEVEL = 1e-3
_LEAST_DISPERSION = 1.5  # the errors are then a fifth too small
# A coefficient for each group of m rows inflates the others by about m / (m - 1).
_SMALL_GROUP, _MANY_GROUPS = 10, 10
# The score test takes at most about so many multiplications and rows, and none with more coefficients.
_SCORE_WORK, _SCORE_ROWS, _SCORE_SIZE = 2e8, 10_000, 600


def check_assumptions(model: Predictor, training: Training) -> list[Finding]:
    plain = model.family.by_rows and not training.prepared.random  # neither matched sets nor random effects
    findings = _small_groups(model, training) if plain and not training.options.penalty else []
    if model.covariance is None:
        return findings
    if model.method.covariance == "model" and plain:
        findings += _overdispersed(model, training) + _nonproportional(model, training)
    return findings + _imputed(model)


def _small_groups(model: Predictor, training: Training) -> list[Finding]:
    encoding, findings = model.encoding, []
    if not model.family.has_event or not 1 < len(encoding.widths) <= encoding.n_columns - _MANY_GROUPS + 2:
        return []
    for term in encoding.terms:
        if len(term.factors) > 1 or type(term.factors[0]) is not Levels:
            continue
        # The size of the group of the median row: rare levels beside large ones bias nothing much.
        shares = np.sort(encoding.categorical(term.label).frequencies)
        size = shares[shares.cumsum().searchsorted(0.5)] * training.problem.observations.sum()
        if len(shares) >= _MANY_GROUPS and round(size) <= _SMALL_GROUP:
            message = (
                f"{term.label} has a coefficient for each of {len(shares):,} groups of about {size:.0f} "
                "observations. That inflates the other log odds, for pairs to double their size. Leave it "
                f"out of the formula and pass {option('matched', term.label)}, or write (1 | {term.label})."
            )
            findings.append(Finding("small_groups", [term.label], message))
    return findings


def _imputed(model: Predictor) -> list[Finding]:
    encoding = model.encoding
    levels = [factor.label for factor in encoding.factors if type(factor) is Levels]
    filled = {factor.argument for factor in encoding.factors if isinstance(factor, Missing)}
    filled |= {name for name in levels if None in encoding.categorical(name).levels}
    if not (names := [name for name in encoding.variable if name in filled]):
        return []
    message = (
        f"The errors take the values filled in for {listing(names)} as if they had been observed, and such "
        "filling can bias odds ratios. To draw conclusions, fit several imputations and join them with "
        "lk.pool."
    )
    return [Finding("imputed_errors", names, message)]


def _overdispersed(model: Predictor, training: Training) -> list[Finding]:
    """By Pearson's statistic."""
    df, target, trials = model.statistics["df_residual"], training.prepared.target, training.options.trials
    if trials is None or df <= 0:
        return []
    pearson, grouped = training.source.sum(partial(_pearson, model.intercepts, model.slopes), 2**16)
    if not grouped or pearson < _LEAST_DISPERSION * df or chdtrc(df, pearson) > _LEVEL:
        return []
    message = (
        f"The counts of {target} vary {pearson / df:.1f} times as much as independent trials would "
        f"(Pearson's statistic is {pearson:,.1f} on {df:,.0f} df), so the errors are too small. Pass "
        f"{option('covariance', 'hc3')}, or give each row or group a random effect, as in (1 | id)."
    )
    return [Finding("overdispersed", [target, trials], message)]


def _pearson(intercepts: Floats, slopes: Floats, block: Block) -> tuple[float, int]:
    logits = block.scores(slopes)[0] + intercepts[0]
    risks = sigmoid(logits)
    squares = (block.target - risks) ** 2 / np.maximum(risks * sigmoid(-logits), 1e-300)
    trials = np.asarray(block.trials)
    return squares @ (trials * copies(block)), int(np.count_nonzero(trials > 1))


def _nonproportional(model: Predictor, training: Training) -> list[Finding]:
    """By the score test against a slope for each threshold (Peterson and Harrell, 1990)."""
    objective, encoding = training.objective, model.encoding
    m, width = len(model.intercepts), encoding.n_columns
    if not model.family.ordered or model.method.nonparallel or m < 2 or not 0 < m * width <= _SCORE_SIZE:
        return []
    if training.tails is not None or training.held is not None:
        return []
    every = ceil(objective.source.n_rows / np.clip(_SCORE_WORK / (m * width**2), 10 * m * width, _SCORE_ROWS))
    sums = partial(_threshold_sums, objective.loss, *objective.split(training.solution.theta), every)
    gradient, information = objective.sum(sums, 2**16)

    def statistic(free: np.ndarray) -> float:
        """For the model in which these columns have a slope for each threshold."""
        units = np.eye(width + 1)
        own = np.append(True, free)
        basis = np.hstack([np.kron(np.eye(m), units[:, own]), np.tile(units[:, ~own], (m, 1))])
        return float(gradient @ basis @ solve_semidefinite(basis.T @ information @ basis, gradient @ basis))

    fitted = statistic(np.zeros(width, bool))  # zero, unless only some rows were used

    def p_value(free: np.ndarray) -> float:
        return float(chdtrc((m - 1) * np.count_nonzero(free), max(statistic(free) - fitted, 0.0)))

    if (p := p_value(np.ones(width, bool))) > _LEVEL:
        return []
    by_term = {
        term.label: p_value(encoding.term_of == place) for place, term in enumerate(encoding.terms[:50])
    }
    ranked = sorted(by_term, key=by_term.__getitem__)
    worst = [label for label in ranked[:3] if label == ranked[0] or by_term[label] < _LEVEL]
    shown = "< 0.0001" if p < 1e-4 else f"= {p:.4f}"
    message = (
        f"The odds are not proportional (score test, p {shown}): the effect of "
        f"{listing(worst)} differs between the thresholds of {training.prepared.target}. Pass "
        f"{option('nonparallel', worst)} for a slope at each, or {option('kind', 'multinomial')}."
    )
    return [Finding("nonproportional", worst, message)]


def _threshold_sums(
    loss: Loss, thresholds: Floats, slopes: Floats, every: int, block: Block
) -> tuple[Floats, Floats]:
    """The gradient and the expected information, by an intercept and slopes for each cumulative logit."""
    block = block.rows(np.arange(0, block.n_rows, every)) if every > 1 else block
    scores, weights, m, size = block.scores(slopes), block.row_weights(), len(thresholds), slopes.size + 1
    residuals = loss.evaluate(scores, thresholds, block.target, block.weights).intercept_residuals()
    gradient = np.column_stack([residuals.sum(axis=1), block.design.multiply_transposed(residuals)])
    logits, chances = thresholds[:, None] - scores, np.maximum(loss.probabilities(scores, thresholds), 1e-300)
    density, information = sigmoid(logits) * sigmoid(-logits), np.zeros((m, size, m, size))
    for k in range(m):
        own = density[k] * (density[k] / chances[k] + density[k] / chances[k + 1])
        information[k, :, k] = bordered_gram(block.design, weights * own)
        if k:
            shared = bordered_gram(block.design, weights * density[k - 1] * density[k] / chances[k])
            information[k, :, k - 1] = information[k - 1, :, k] = -shared
    return gradient.ravel(), information.reshape(m * size, -1)
