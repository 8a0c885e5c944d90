"""Firth's estimates, limits and p-values, against the penalised likelihood written out in full."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax
from scipy.stats import chi2

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


def penalized_loss(flat, X, y, offset):
    logs = log_softmax(np.c_[np.zeros(len(y)), X @ flat.reshape(-1, X.shape[1]).T + offset[:, None]], axis=1)
    p = np.exp(logs[:, 1:])
    variances = np.einsum("nk,kl->nkl", p, np.eye(p.shape[1])) - np.einsum("nk,nl->nkl", p, p)
    information = np.einsum("nkl,ni,nj->kilj", variances, X, X).reshape(len(flat), -1)
    return -logs[np.arange(len(y)), y].sum() - np.linalg.slogdet(information)[1] / 2


@pytest.mark.parametrize("n_classes", [2, 3])
def test_limits_and_p_values_lie_on_the_profile(n_classes):
    rng = np.random.default_rng(n_classes)
    data = pd.DataFrame({"x": rng.normal(2, 1, 40), "y": np.arange(40) % n_classes})
    data["rare"] = 1.0 * ((data.y == 1) & (data.x > 2))
    data["shift"] = rng.normal(size=40) * (n_classes == 2)
    options = {"offset": "shift"} if n_classes == 2 else {"kind": "multinomial"}
    table = lk.fit("y ~ x + rare", data, **options).coefficients()
    arguments = np.c_[np.ones(40), data.x, data.rare], data.y.to_numpy(), data["shift"].to_numpy()
    best = minimize(penalized_loss, np.zeros(len(table)), arguments)
    assert_allclose(table.estimate, best.x, atol=1e-4)

    def statistic(j, value):
        held = minimize(
            lambda rest: penalized_loss(np.insert(rest, j, value), *arguments), np.delete(best.x, j)
        )
        return 2 * (held.fun - best.fun)

    for j, row in table.iterrows():
        assert_allclose([statistic(j, row.lower), statistic(j, row.upper)], chi2.ppf(0.95, 1), rtol=1e-5)
        assert_allclose(chi2.sf(statistic(j, 0.0), 1), row.p, rtol=1e-4)


def test_a_limit_is_not_left_on_a_lower_peak():
    rng = np.random.default_rng(21)
    X = rng.normal(size=(rng.integers(15, 60), rng.integers(2, 5)))
    X[:, 0] = X[:, 0] > 0.5
    y = 1 * (X @ rng.normal(size=X.shape[1]) * 4 + rng.logistic(size=len(X)) > 0)
    table = lk.fit("y", pd.DataFrame(X).add_prefix("x").assign(y=y)).coefficients()
    arguments = np.c_[np.ones(len(X)), X], y, np.zeros(len(X))
    best, rest = penalized_loss(table.estimate.to_numpy(), *arguments), np.delete(table.estimate, 1)

    starts = rest * rng.uniform(0, 4, (12, len(rest)))

    def held(rest, value):
        return np.nan_to_num(penalized_loss(np.insert(rest, 1, value), *arguments), posinf=1e3)

    for limit in table.lower[1], table.upper[1]:
        lowest = min(minimize(held, start, limit).fun for start in starts)
        assert 2 * (lowest - best) > chi2.ppf(0.95, 1) - 1e-3


def test_a_saturated_multinomial_table_gets_half_added_to_each_cell():
    counts = np.array([[12, 5, 3], [4, 9, 0]])
    data = {"x": np.repeat([0, 1], 3), "y": list("abc") * 2, "n": counts.ravel()}
    logits = np.log((counts[:, 1:] + 0.5) / (counts[:, :1] + 0.5))
    expected = np.stack([logits[0], logits[1] - logits[0]], axis=1)
    assert_allclose(lk.fit("y ~ x", data, weights="n").coefficients().estimate, expected.ravel(), rtol=1e-6)


def test_a_sandwich_does_not_make_an_empty_level_significant():
    data = pd.DataFrame({"x": [0] * 60 + [1] * 3, "y": [0, 1] * 30 + [1] * 3, "w": np.linspace(40, 60, 63)})
    for options in ({"covariance": "hc0"}, {"sampling_weights": "w"}):
        assert lk.fit("y ~ x", data, **options).coefficients().p[1] > 0.1


def test_an_ordinal_model_refuses_firth():
    with pytest.raises(lk.DataError, match="binary and multinomial"):
        lk.fit("y ~ x", {"x": [1, 3, 2, 1, 2, 3], "y": [0, 0, 1, 1, 2, 2]}, kind="ordinal", firth=True)
