"""The penalty options of `lk.fit`."""

import numpy as np
import pandas as pd
import pytest
from optimality import Problem
from support import data_path

import logitkit as lk

BIRTHS = pd.read_csv(data_path("birthwt.csv"))
FORMULA = "low ~ age + lwt + race + smoke"
X = np.c_[BIRTHS[["age", "lwt"]], pd.get_dummies(BIRTHS["race"]), BIRTHS["smoke"]].astype(float)
SCALE = np.where([1, 1, 0, 0, 0, 1], X.std(axis=0), 1.0)


def violation(fit, **penalty):
    return Problem("binary", X, BIRTHS["low"].to_numpy(), **penalty).violation(fit.intercepts, fit.slopes)


def test_every_level_has_a_coefficient_and_only_numbers_are_standardised():
    fit = lk.fit(FORMULA, BIRTHS, penalty=0.02, l1_ratio=0.5)
    assert violation(fit, l1=0.01 * SCALE, l2=0.01 * SCALE**2) < 1e-8
    assert violation(lk.fit(FORMULA, BIRTHS, penalty=0.02, standardize=False), l2=0.02) < 1e-8


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_unpenalised_columns_get_their_plain_estimates(l1_ratio):
    fit = lk.fit(FORMULA, BIRTHS, penalty=1e9, l1_ratio=l1_ratio, unpenalized=["age", "race"])
    plain = lk.fit("low ~ age + race", BIRTHS)
    np.testing.assert_allclose(fit.slopes[0], np.insert(plain.slopes[0], [1, 3], 0.0), atol=1e-7)


def test_the_grid_starts_where_only_the_unpenalised_columns_are_left():
    options = {"l1_ratio": 1, "unpenalized": ["lwt"]}
    top = lk.fit(FORMULA, BIRTHS, penalty="cv", **options).training.cross_validation.penalties[0]
    counts = [
        np.count_nonzero(lk.fit(FORMULA, BIRTHS, penalty=top * f, **options).slopes) for f in (1.0001, 0.99)
    ]
    assert counts == [1, 2]


def test_a_sign_that_binds_leaves_the_fit_without_that_column():
    fit = lk.fit(FORMULA, BIRTHS, signs={"age": "+", "smoke": "+"})
    assert fit.slopes[0, 0] == 0
    np.testing.assert_allclose(
        fit.slopes[0, 1:], lk.fit("low ~ lwt + race + smoke", BIRTHS).slopes[0], atol=1e-7
    )


def test_a_sign_on_one_level_under_a_penalty():
    fit = lk.fit(FORMULA, BIRTHS, penalty=0.01, signs={"race[white]": "+"})
    assert violation(fit, l2=0.01 * SCALE**2, signs=np.array([0, 0, 0, 0, 1, 0])) < 1e-8
    assert fit.slopes[0, 4] == 0


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (FORMULA, {"signs": {"agee": "+"}}, "not a term of the model. Did you mean 'age'"),
        (FORMULA, {"signs": {"age": "up"}}, "must be '\\+' or '-'"),
        ("low ~ spline(lwt)", {"signs": {"lwt": "-"}}, "monotonic"),
    ],
)
def test_bad_names_and_signs(formula, options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit(formula, BIRTHS, penalty=0.1, **options)
