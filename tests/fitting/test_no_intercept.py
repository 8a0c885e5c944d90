"""A model without an intercept, against its definition and against the same model with one."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit
from support import data_path

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")

BIRTHS = pd.read_csv(data_path("birthwt.csv")).assign(visits=lambda rows: rows.ftv.clip(upper=2))


def test_firths_estimate_is_the_peak_of_his_likelihood():
    X, y = BIRTHS[["smoke", "ht"]].to_numpy(), BIRTHS.low.to_numpy()

    def loss(slopes):
        p = expit(X @ slopes)
        return -np.log(np.where(y, p, 1 - p)).sum() - np.linalg.slogdet(X.T * p * (1 - p) @ X)[1] / 2

    fit = lk.fit("low ~ 0 + smoke + ht", BIRTHS, firth=True)
    assert_allclose(fit.slopes[0], minimize(loss, [0.0, 0.0]).x, atol=1e-4)


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("low", {"firth": True}),
        ("low", {"firth": True, "covariance": "hc0"}),
        ("visits", {"firth": True, "kind": "multinomial"}),
        ("low", {"categorical": ["ftv"]}),  # a level has no events
    ],
)
def test_a_column_for_every_level_stands_in_for_the_intercept(target, options):
    factor = "ftv" if "categorical" in options else "factor(race)"
    fits = [lk.fit(f"{target} ~ {start} + {factor} + lwt", BIRTHS, **options) for start in "01"]
    assert [fit.method.estimator for fit in fits] == ["firth", "firth"]
    assert_allclose(*(fit.predict_interval(BIRTHS) for fit in fits), atol=1e-4)
    assert_allclose(*(fit.coefficients().query("term == 'lwt'")[["lower", "p"]] for fit in fits), rtol=1e-3)
