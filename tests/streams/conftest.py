import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def rows():
    """Sorted by the target. The level "west" and every gap in `income` come only at the very end."""
    random, n = np.random.default_rng(0), 6000
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 90, n),
            "income": random.lognormal(10, 1, n).round(2),
            "stamp": 1.7e9 + random.normal(0, 1e4, n).round(),
            "region": random.choice(["south", "north", "east"], n),
            "copies": random.integers(0, 4, n),
            "share": random.random(n).round(3) + 0.01,
            "site": random.integers(0, 40, n),
        }
    )
    score = 0.03 * (frame.age - 50) + 0.5 * np.log(frame.income / 2e4) + 0.6 * (frame.region == "east")
    latent = score + random.logistic(size=n)
    frame["y"] = (latent > 0).astype(int)
    frame["grade"] = np.array(["low", "mid", "top"])[np.digitize(latent, [-1, 1])]
    frame["tries"] = random.integers(1, 9, n)
    frame["wins"] = random.binomial(frame.tries, 1 / (1 + np.exp(-score)))
    tail = frame[-300:].assign(region="west")
    tail.loc[tail.index[::7], "income"] = np.nan
    return pd.concat([frame[:-300].sort_values("y"), tail], ignore_index=True)


@pytest.fixture(scope="session")
def assert_same_fit():
    def check(found, expected, rtol=1e-7):
        assert (found.kind, found.classes) == (expected.kind, expected.classes)
        assert found.encoding.names == expected.encoding.names
        assert [f.message for f in found.findings] == [f.message for f in expected.findings]
        for name in "n_rows", "n_dropped", "loglik", "loglik_null":
            assert found.statistics.get(name) == pytest.approx(expected.statistics.get(name), rel=rtol)
        np.testing.assert_allclose(found.encoding.means, expected.encoding.means, rtol=1e-9)
        np.testing.assert_allclose(found.slopes, expected.slopes, rtol=rtol * 10, atol=1e-12)
        np.testing.assert_allclose(found.intercepts, expected.intercepts, rtol=rtol * 10)
        assert (found.covariance is None) == (expected.covariance is None)
        if expected.covariance is not None:
            np.testing.assert_allclose(found.covariance.diagonal(), expected.covariance.diagonal(), rtol=1e-6)

    return check
