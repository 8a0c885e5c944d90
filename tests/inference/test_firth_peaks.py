"""Firth's method where the penalised likelihood has several peaks."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from scipy.stats import chi2

import logitkit as lk


def separated(seed):
    random = np.random.default_rng(seed)
    n, p = random.integers(12, 70), random.integers(1, 6)
    X = random.normal(size=(n, p))
    for j in range(p):
        if random.random() < 0.35:
            X[:, j] = random.random(n) < 0.3
    return X, (X @ random.normal(size=p) * random.choice([2, 5, 30]) + random.logistic(size=n) > 0) * 1


# On each of these the nearest branch of the profile ends far inside the true limit.
@pytest.mark.filterwarnings("ignore:.*Firth")
@pytest.mark.parametrize(("seed", "term", "side"), [(151, 2, "lower"), (39, 2, "upper"), (298, 2, "lower")])
def test_no_other_peak_lies_beyond_a_limit(seed, term, side):
    X, y = separated(seed)
    table = lk.fit("y", pd.DataFrame(X).add_prefix("x").assign(y=y), firth=True).coefficients()
    A, estimate = np.c_[np.ones(len(y)), X], table.estimate.to_numpy()

    def loss(b):
        z = A @ b
        information = A.T * expit(z) * expit(-z) @ A + 1e-12 * np.eye(len(b))
        return -log_expit((2 * y - 1) * z).sum() - np.linalg.slogdet(information)[1] / 2

    random = np.random.default_rng(1)
    starts = np.delete(estimate, term) * random.uniform(0.3, 4, (25, len(estimate) - 1))
    least = min(minimize(lambda b: loss(np.insert(b, term, table[side][term])), at).fun for at in starts)
    assert least - loss(estimate) == pytest.approx(chi2.ppf(0.95, 1) / 2, abs=1e-3)


@pytest.mark.filterwarnings("ignore:.*Firth")
@pytest.mark.parametrize(("seed", "n_rare"), [(0, 10), (1, 10), (2, 50), (3, 50)])
def test_dummies_of_a_few_rows_among_rare_events(seed, n_rare):
    """They throw a plain Newton step far out, and their two-row cells make saddles."""
    random = np.random.default_rng(seed)
    x = random.normal(size=700)
    dummies = np.repeat(np.eye(n_rare), random.integers(1, 4, n_rare), axis=0)
    y = (2 * x - 5 + random.logistic(size=700) > 0) * 1
    y[: len(dummies)] = random.random(len(dummies)) < 0.4
    X = np.c_[x, np.pad(dummies, ((0, 700 - len(dummies)), (0, 0)))]
    # A sandwich spares the profile, which is not the point here.
    fit = lk.fit("y", pd.DataFrame(X).add_prefix("x").assign(y=y), covariance="hc0", firth=True)
    A = np.c_[np.ones(700), X]
    p = expit(A @ fit.coefficients().estimate.to_numpy())
    weighted = A * np.sqrt(p * (1 - p))[:, None]
    leverage = np.sum(np.linalg.qr(weighted)[0] ** 2, axis=1)
    assert fit.statistics["converged"]
    assert np.abs(A.T @ (y - p + leverage * (0.5 - p))).max() < 1e-6
