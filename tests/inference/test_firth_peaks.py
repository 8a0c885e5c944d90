"""Firth's profile limits where the penalised likelihood has several peaks, against a search by SciPy."""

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
