import numpy as np
import pytest

from logitkit.data.learning.plan import Rows
from logitkit.data.reading import read_table
from logitkit.streams.quantiles import quantiles
from logitkit.streams.spill import spill_tables

SHARES = [0.05, 0.275, 0.5, 0.725, 0.95]


@pytest.mark.parametrize("seed", range(4))
def test_quantiles_are_those_of_all_rows(seed):
    random, n = np.random.default_rng(seed), 20_000
    columns = {
        "normal": random.normal(size=n),
        "tied": random.integers(0, 5, n).astype(float),
        "halves": np.arange(n) % 2 * 1.0,
        "constant": np.full(n, 3.0),
        "wild": np.append(random.standard_cauchy(n - 2), [-1e300, 1e300]),
        "neighbours": 1 + random.integers(0, 9, n) * np.finfo(float).eps,
        "gaps": np.where(np.arange(n) < n / 2, np.nan, np.sort(random.exponential(size=n))),
    }
    copies = random.integers(1, 4, n) if seed % 2 else np.ones(n, int)
    table = read_table({**columns, "copies": copies})
    parts = (table.take(slice(start, start + 7000)) for start in range(0, n, 7000))
    tables, _ = spill_tables(parts, lambda part, _: (part, 0), max)

    def read(part):
        return Rows(part, None, part.numbers("copies") if seed % 2 else None, 0, {})

    found = quantiles(tables, read, dict.fromkeys(columns, SHARES))
    for name, values in columns.items():
        expected = np.nanquantile(values.repeat(copies), SHARES, method="averaged_inverted_cdf")
        np.testing.assert_allclose(found[name], expected, rtol=4e-16, err_msg=name)
