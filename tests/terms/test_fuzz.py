"""Seeded slices of two fuzzers. For longer runs, call the functions with other seeds."""

import random
import warnings

import msgspec
import numpy as np
import pytest

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.factors import Levels
from logitkit.data.encoding.functions import FLOATS
from logitkit.data.encoding.scope import Scope
from logitkit.data.options import ColumnOptions
from logitkit.data.prepare import prepare
from logitkit.data.reading import read_table
from logitkit.errors import DataError

pytestmark = pytest.mark.parametrize("seed", range(2))

ATOMS = [
    "x",
    "x",
    "z",
    "k",
    "k",
    "g",
    "0",
    "1",
    "2",
    "0.5",
    "-1",
    "1e300",
    '"p"',
    "TRUE",
    "c(1, 2)",
    "[]",
    "Inf",
    ".",
]
OPERATORS = ["+", "-", "*", "/", "^", ":", "<", ">=", "==", "!=", "&", "|", "%in%"]
FUNCTIONS = (
    "I I I log log1p exp sqrt abs scale center factor C poly spline bins woe pmin ifelse offset cbind Q"
)
KEYWORDS = [
    "",
    "",
    "",
    "edges=",
    "special=",
    "monotonic=",
    "min_share=",
    "max_bands=",
    "knots=",
    "ref=",
    "raw=",
]


def expression(choose, depth):
    kind = choose.random() if depth else 0
    if kind < 0.25:
        return choose.choice(ATOMS[: choose.choice([5, len(ATOMS)])])
    if kind < 0.55:
        return f"({expression(choose, depth - 1)} {choose.choice(OPERATORS)} {expression(choose, depth - 1)})"
    more = [choose.choice(KEYWORDS) + expression(choose, 0) for _ in range(choose.choice([0, 0, 0, 1, 2]))]
    return f"{choose.choice(FUNCTIONS.split())}({', '.join([expression(choose, depth - 1), *more])})"


def check(formula, columns, **options):
    """Whether it is accepted. If so, a stored encoding gives the training design, also a row at a time."""
    table = read_table(columns)
    with warnings.catch_warnings(action="error"):
        try:
            prepared = prepare(formula, table, ColumnOptions(**options))
        except DataError:
            return False
        encoding = msgspec.json.decode(msgspec.json.encode(prepared.encoding), type=Encoding)
        encoded = encoding.encode(prepared.table)
    design = prepared.block.design.to_dense()
    assert not np.isnan(design).any() and not encoded.faults and not encoded.unseen, formula
    np.testing.assert_allclose(encoded.design.to_dense(), design, 1e-12, err_msg=formula)
    assert len(set(encoding.names)) == len(encoding.means) == design.shape[1], formula
    row = Scope(encoding, {name: float(values[3]) for name, values in encoded.values.items()}, FLOATS)
    rows = Scope(encoding, encoded.values)
    for factor in encoding.factors:
        read = Scope.codes if isinstance(factor, Levels) else Scope.basis
        with np.errstate(all="ignore"):
            expected = np.asarray(read(rows, factor))[..., 3]
        np.testing.assert_allclose(read(row, factor), expected, 1e-9, 1e-12, err_msg=formula)
    return True


def test_a_random_formula_works_or_is_refused(seed):
    choose, generator = random.Random(seed), np.random.default_rng(seed)
    x, z = generator.uniform(1, 3, 80), np.where(np.arange(80) % 9 == 8, np.nan, generator.normal(size=80))
    columns = {"y": np.arange(80) % 2, "x": x, "z": z, "k": np.arange(80) % 5, "g": [*"pqrq"] * 20}
    formulas = [f"{'y' if i % 9 else expression(choose, 2)} ~ {expression(choose, 3)}" for i in range(500)]
    accepted = sum(check(f, columns, missing=choose.choice(["drop", "impute"])) for f in formulas)
    assert 100 < accepted < 450


def test_bands_of_any_column(seed):
    generator = np.random.default_rng(seed)
    accepted = 0
    for _ in range(80):
        n = generator.choice([4, 30, 500])
        x = generator.choice(
            [generator.normal(size=n), generator.poisson(0.3, n), generator.standard_cauchy(n)]
        )
        x = x * generator.choice([1, 1e-200, 1e200, 1e-15, 0]) + generator.choice([0, 0, 1, -1e12])
        x[generator.random(n) < generator.choice([0, 0.3, 0.98])] = np.nan
        forms = [x, x > x[0], [None if v != v else f"v{v:.0e}" for v in x]]
        y = np.append([0, 1], generator.random(n - 2) < generator.choice([0.02, 0.5]))
        rule = generator.choice(
            ["", ", monotonic=True", ", special=[0]", ", max_bands=2", ", min_share=0.001"]
        )
        term = f"{generator.choice(['bins', 'woe'])}(x{rule})"
        accepted += check(f"y ~ {term}", {"y": y, "x": forms[generator.choice([0, 0, 1, 2])]}, kind="binary")
    assert accepted > 50
