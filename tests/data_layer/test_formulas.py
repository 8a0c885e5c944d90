import itertools
import math
import random
import re

import msgspec
import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.factors import Levels, Missing
from logitkit.data.encoding.functions import FLOATS
from logitkit.data.encoding.scope import Scope
from logitkit.data.options import ColumnOptions
from logitkit.data.prepare import prepare
from logitkit.data.reading import read_table
from logitkit.errors import DataError


@pytest.fixture(scope="module")
def data():
    a, b, c = np.array(list(itertools.product("pqr", "uv", "st")) * 10).T
    x, z = np.random.default_rng(0).uniform(1, 5, (2, len(a)))
    return {"y": np.arange(len(a)) % 2, "a": a, "b": b, "c": c, "x": x, "z": z, "odd name": x * z}


def prepared(formula, data, penalized=False, **options):
    return prepare(formula, read_table(data), ColumnOptions(**options), penalized)


def column_named(name, data):
    """What a term's name says that it is."""
    parts = [re.fullmatch(r"(\w)(?:\[(\w)\])?", part).groups() for part in name.split(":")]
    return math.prod(data[column] if level is None else data[column] == level for column, level in parts)


# The columns of R's model.matrix.
@pytest.mark.parametrize(
    ("terms", "columns"),
    [
        ("a*b", "a[q] a[r] b[v] a[q]:b[v] a[r]:b[v]"),
        ("a:b", "a[p]:b[u] a[q]:b[u] a[r]:b[u] a[p]:b[v] a[q]:b[v] a[r]:b[v]"),
        ("a + a:b", "a[q] a[r] a[p]:b[v] a[q]:b[v] a[r]:b[v]"),
        ("a:x", "a[p]:x a[q]:x a[r]:x"),
        ("x + x:a", "x x:a[q] x:a[r]"),
        ("a + a:x", "a[q] a[r] a[p]:x a[q]:x a[r]:x"),
        ("(a + b):x + x", "x a[q]:x a[r]:x b[v]:x"),
        ("a*b*x - a:b:x", "a[q] a[r] b[v] x a[q]:b[v] a[r]:b[v] a[q]:x a[r]:x b[v]:x"),
        ("x:z + x:z:a", "x:z x:z:a[q] x:z:a[r]"),
        ("a*b - a", "b[v] a[q]:b[u] a[r]:b[u] a[q]:b[v] a[r]:b[v]"),
        ("b:a + a + a:b", "a[q] a[r] b[v]:a[p] b[v]:a[q] b[v]:a[r]"),
        ("a:b:x + a:x", "a[p]:x a[q]:x a[r]:x a[p]:b[v]:x a[q]:b[v]:x a[r]:b[v]:x"),
        (". - `odd name` - a + 1", "b[v] c[t] x z"),
    ],
)
def test_terms_are_coded_as_in_r(terms, columns, data):
    result = prepared(f"y ~ {terms}", data)
    expected = np.transpose([column_named(name, data) for name in columns.split()])
    assert result.encoding.names == columns.split()
    np.testing.assert_allclose(result.block.design.to_dense(), expected)
    np.testing.assert_allclose(result.encoding.means, expected.mean(axis=0))


def test_a_penalty_gives_every_level_a_column_unless_it_is_unpenalized(data):
    names = prepared("y ~ a + b + x:b", data, penalized=True, unpenalized=["b"]).encoding.names
    assert names == ["a[p]", "a[q]", "a[r]", "b[v]", "x:b[u]", "x:b[v]"]


def test_transforms(data):
    result = prepared("y ~ log(x) + sqrt(`odd name`) + I(x**2) + I(z^-0.5)", data)
    x, z = data["x"], data["z"]
    assert result.encoding.names == ["log(x)", "sqrt(odd name)", "I(x**2)", "I(z**-0.5)"]
    np.testing.assert_allclose(result.block.design.to_dense().T, [np.log(x), (x * z) ** 0.5, x * x, z**-0.5])


def test_the_null_model_has_no_columns(data):
    assert prepared("y ~ 1", data).block.design.shape == (120, 0)


def test_a_spline_spans_the_natural_cubic_splines_on_its_knots(data):
    encoding = prepared("y ~ spline(x, 5)", data).encoding
    knots = np.quantile(data["x"], [0.05, 0.275, 0.5, 0.725, 0.95], method="averaged_inverted_cdf")
    np.testing.assert_allclose(encoding.terms[0].factors[0].knots, knots)
    natural = CubicSpline(knots, [3, -1, 4, 1, 5], bc_type="natural")
    x = np.linspace(-3, 9, 200)
    inside = x.clip(knots[0], knots[-1])
    curve = natural(inside) + natural(inside, 1) * (x - inside)
    basis = np.c_[np.ones(200), encoding.encode(read_table({"x": x})).design.to_dense()]
    np.testing.assert_allclose(basis @ np.linalg.lstsq(basis, curve)[0], curve, atol=1e-9)


def test_the_stored_description_gives_the_same_columns_one_value_at_a_time(data):
    gappy = data | {"z": np.where(np.arange(120) % 7, data["z"], np.nan)}
    full = prepared("y ~ a * spline(x) * b + log(z):c", gappy, missing="impute").encoding
    encoding = msgspec.json.decode(msgspec.json.encode(full.without([1, 4, 9, 12])), type=Encoding)
    row = {"a": "new", "b": "v", "c": "s", "x": 3.3, "z": None}

    def value(factor, pick):
        variable, cell = encoding.variable[name := factor.variables[0]], row[name]
        if isinstance(factor, Levels):
            return variable.levels[pick] == cell if cell in variable.levels else variable.frequencies[pick]
        if isinstance(factor, Missing):
            return cell is None
        return Scope(encoding, {name: math.nan if cell is None else cell}, FLOATS).basis(factor)[pick]

    expected = [math.prod(map(value, term.factors, picks)) for term, picks in encoding.columns]
    np.testing.assert_allclose(encoding.encode(read_table(row)).design.to_dense(), [expected])
    assert encoding.names == np.delete(full.names, [1, 4, 9, 12]).tolist()


def test_leaving_out_a_variables_columns_lets_new_data_go_without_it(data):
    encoding = prepared("y ~ a + x + b", data).encoding
    smaller = encoding.without([0]).without([1])
    assert smaller.names == ["a[r]", "b[v]"]
    assert smaller.encode(read_table({"a": "r", "b": "u"})).design.to_dense().tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ __import__(os)", "calls '__import__'"),
        ("y ~ log(a)", "needs numbers"),
        ("y ~ odd name", "backticks around `odd name`"),
        ("y ~ x +", "ends where a column name should be"),
        ("y ~ `odd nme`", "Did you mean 'odd name'"),
        ("y ~ x + y", "both the target and a predictor"),
        ("y ~ I(x**99)", "exponent"),
        ("y ~ spline(x, 2)", "knots"),
        ("y ~ " + "(" * 5000 + "x" + ")" * 5000, "nests"),
        ("y ~ " + "*".join(f"I(x**1.{k})" for k in range(101, 140)), "more than 10,000 interactions"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_formulas(formula, message, data):
    with pytest.raises(DataError, match=message):
        prepared(formula, data)


def test_a_transform_outside_its_domain_names_the_row(data):
    with pytest.raises(DataError, match=r"'x' has 0 in row 7 .* log\(x\)"):
        prepared("y ~ log(x)", data | {"x": np.where(np.arange(120) == 7, 0, data["x"])})


def test_too_many_columns_are_refused_before_any_is_built():
    many = {"y": np.arange(6000) % 2, "a": np.arange(6000) // 2, "b": np.arange(6000) % 3000}
    with pytest.raises(DataError, match="columns, most of all for a:b"):
        prepared("y ~ C(a) * C(b)", many)


def test_mutated_formulas_raise_nothing_but_data_errors(data):
    rng, table, accepted = random.Random(0), read_table(data), 0
    pieces = [*"~+-:*().,`^ 0129abxzy'é\0\n", "**", "C(", "log(", "I(", "spline(", "1e9", "²", "-1"]
    for _ in range(1500):
        formula = list("y ~ a * log(x) + C(b):spline(z, 3) - c + I(x**2) + (. - `odd name`)")
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(formula))
            formula[start : start + rng.randint(0, 6)] = rng.choices(pieces, k=rng.randint(0, 2))
        try:
            result = prepare("".join(formula), table)
        except DataError:
            continue
        accepted += 1
        assert result.block.design.shape[1] == len(result.encoding.names) == len(result.encoding.means)
    assert 20 < accepted < 1400
