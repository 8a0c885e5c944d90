"""A variable's sign says which way the risk moves, whichever way its weight of evidence does."""

import numpy as np
import pandas as pd
import pytest

import logitkit as lk

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=2000)
DATA = pd.DataFrame({"x": X, "y": X + RANDOM.logistic(size=2000) > 0})


@pytest.mark.parametrize(("sign", "slope"), [("+", -1.0), ("-", 0.0)])
def test_monotonic_bands_take_the_sign_of_their_variable(sign, slope):
    fit = lk.fit("y ~ woe(x, monotonic=True)", DATA, signs={"x": sign})
    assert fit.slopes[0, 0] == pytest.approx(slope, abs=1e-6)


def test_other_bands_refuse_it_and_the_advice_works():
    with pytest.raises(lk.DataError, match='monotonic="increasing"'):
        lk.fit("y ~ woe(x)", DATA, signs={"x": "+"})
    for formula, signs in [
        ('y ~ woe(x, monotonic="increasing")', {"x": "+"}),
        ("y ~ woe(x)", {"woe(x)": "-"}),
    ]:
        assert lk.fit(formula, DATA, signs=signs).slopes[0, 0] == pytest.approx(-1.0)
