import numpy as np
import pytest

from logitkit.engine.designs import Dense
from logitkit.engine.sources import Block, MemorySource


@pytest.mark.parametrize("weighted", [False, True])
def test_a_sample_stands_for_the_whole_and_keeps_rare_events(weighted):
    rng = np.random.default_rng(0)
    x, y = np.linspace(0, 1, 400_000), np.arange(400_000) % 2000 == 0
    weights = rng.lognormal(0, 1, len(x)) if weighted else np.ones(len(x))
    sample = MemorySource(Block(Dense(x[:, None]), y, weights if weighted else None)).sample(10_000, 2)
    assert 5000 < sample.n_rows < 11_000
    assert sample.target.sum() > 0.95 * y.sum()
    assert sample.weights @ sample.design.values[:, 0] == pytest.approx(weights @ x, rel=0.05)


def test_moments_survive_a_huge_mean():
    noise = np.random.default_rng(0).integers(0, 100, 100_000)
    X = np.c_[1.7e15 + noise, np.full(len(noise), 0.1)]
    means, deviations = MemorySource(Block(Dense(X), noise % 2)).moments()
    np.testing.assert_allclose(means, [1.7e15 + noise.mean(), 0.1], rtol=1e-15)
    np.testing.assert_allclose(deviations, [noise.std(), 0.0], rtol=1e-12)
