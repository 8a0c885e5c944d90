from functools import reduce

import numpy as np
import pytest

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.passes import Batch, run, together
from logitkit.data.encoding.quantiles import quantiles
from logitkit.data.encoding.scope import Scope

SHARES = [0.05, 0.275, 0.5, 0.725, 0.95]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("batch_rows", [20_000, 7000, 5000])
def test_quantiles_are_those_of_all_rows(weighted, batch_rows):
    random, n = np.random.default_rng(batch_rows), 20_000
    columns = {
        "normal": random.normal(size=n),
        "tied": random.integers(0, 5, n).astype(float),
        "halves": np.arange(n) % 2 * 1.0,
        "rising": np.arange(n) * 1.0,
        "constant": np.full(n, 3.0),
        "wild": np.append(random.standard_cauchy(n - 2), [-1e300, 1e300]),
        "neighbours": 1 + random.integers(0, 9, n) * np.finfo(float).eps,
        "gaps": np.where(np.arange(n) < n / 2, np.nan, np.sort(random.exponential(size=n))),
    }
    copies = random.integers(0, 4, n) if weighted else np.ones(n, int)
    batches, passes = [], []
    for span in (slice(start, start + batch_rows) for start in range(0, n, batch_rows)):
        scope = Scope(Encoding([], [], []), {name: values[span] for name, values in columns.items()})
        batches.append(Batch(scope, len(copies[span]), copies[span] * 1.0 if weighted else None))

    def scan(function, combine):
        passes.append(function)
        return reduce(combine, map(function, batches))

    found = run(together(quantiles(name, SHARES) for name in columns), scan)
    for (name, values), own in zip(columns.items(), found, strict=True):
        expected = np.nanquantile(values.repeat(copies), SHARES, method="averaged_inverted_cdf")
        np.testing.assert_allclose(own, expected, rtol=4e-16, err_msg=name)
    assert len(passes) <= (1 if len(batches) == 1 else 4)
