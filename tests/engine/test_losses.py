import numpy as np
import pytest
from scipy.special import expit, log_expit, log_softmax

from logitkit.engine.designs import Dense
from logitkit.engine.losses import Binary, Multinomial, Ordinal
from logitkit.engine.objective import Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.sources import Block, MemorySource

LOSSES = [Binary(), Multinomial(4), Multinomial(4, reference=True), Ordinal(2), Ordinal(4)]
every_loss = pytest.mark.parametrize("loss", LOSSES, ids=repr)


def problem(loss, n=40):
    rng = np.random.default_rng(0)
    target = np.arange(n) % loss.n_classes
    block = Block(Dense(rng.normal(3, 1, (n, 3))), target, rng.integers(1, 4, n) * 1.0, rng.normal(size=n))
    objective = Objective(MemorySource(block), loss, Penalty(l2=np.array([0.1, 0.0, 0.3])))
    return block, objective, objective.null_point() + rng.normal(0, 0.1, objective.size)


def textbook_probabilities(loss, scores, intercepts):
    if isinstance(loss, Ordinal):
        return np.diff(expit(np.r_[-np.inf, intercepts, np.inf][:, None] - scores), axis=0)
    logits = scores + intercepts[:, None]
    odds = np.exp(logits if len(logits) == loss.n_classes else np.vstack([0 * logits[0], logits]))
    return odds / odds.sum(axis=0)


@every_loss
def test_value_is_the_textbook_likelihood(loss):
    block, objective, theta = problem(loss)
    intercepts, slopes = objective.to_raw(theta)
    scores = slopes @ block.design.values.T + block.offset
    expected = textbook_probabilities(loss, scores, intercepts)
    np.testing.assert_allclose(loss.probabilities(scores, intercepts), expected, rtol=1e-10)
    own = expected[block.target, np.arange(block.n_rows)]
    value = -np.average(np.log(own), weights=block.weights) + np.sum(slopes**2 * [0.1, 0, 0.3]) / 2
    assert objective.first_order(theta).value == pytest.approx(value, rel=1e-12)


@every_loss
def test_derivatives_match_finite_differences(loss):
    _, objective, theta = problem(loss)
    here = objective.second_order(theta)
    for position, step in enumerate(np.eye(objective.size) * 1e-5):
        up, down = objective.first_order(theta + step), objective.first_order(theta - step)
        assert here.gradient[position] == pytest.approx((up.value - down.value) / 2e-5, abs=1e-8)
        np.testing.assert_allclose(here.hessian[position], (up.gradient - down.gradient) / 2e-5, atol=1e-7)


@every_loss
def test_rows_intercept_derivatives_add_up_to_the_gradient(loss):
    block, objective, theta = problem(loss)
    point = objective.point_function(theta)(objective.centered(block))
    np.testing.assert_allclose(point.intercept_residuals().sum(axis=1), point.intercept_gradient())


@every_loss
def test_a_weight_is_that_many_rows(loss):
    block, objective, theta = problem(loss)
    repeated = block._replace(weights=None).rows(
        np.repeat(np.arange(block.n_rows), block.weights.astype(int))
    )
    expected = objective.variant(MemorySource(repeated)).second_order(theta)
    for ours, theirs in zip(objective.second_order(theta), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-13)


def test_extreme_scores_give_exact_log_probabilities():
    z = np.array([[-1000.0, -40.0, 0.0, 40.0, 1000.0]])
    expected = np.vstack([log_expit(-z), log_expit(z)])
    np.testing.assert_allclose(Binary().log_probabilities(z, np.zeros(1)), expected, rtol=1e-15)
    np.testing.assert_allclose(Binary().probabilities(z, np.zeros(1)), np.exp(expected), rtol=1e-13)

    scores = np.vstack([z, -z, 0 * z])
    np.testing.assert_allclose(Multinomial(3).log_probabilities(scores, np.zeros(3)), log_softmax(scores, 0))

    # Far out, sigmoid(1 - z) - sigmoid(-1 - z) is exp(-|z|) * (e - 1/e).
    middle = Ordinal(3).log_probabilities(z, np.array([-1.0, 1.0]))[1, [0, -1]]
    np.testing.assert_allclose(middle, -1000 + np.log(np.e - 1 / np.e), rtol=1e-15)


@every_loss
def test_extreme_scores_give_a_finite_loss(loss):
    _, objective, theta = problem(loss)
    theta[-1] = 1000.0
    assert all(np.isfinite(part).all() for part in objective.second_order(theta))
