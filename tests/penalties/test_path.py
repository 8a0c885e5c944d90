"""Paths against glmnet, closed forms and single fits."""

import hard_inputs
import numpy as np
import pandas as pd
import pytest
from optimality import Problem, draw
from scipy import sparse
from scipy.special import softmax
from support import data_path, reference

import logitkit as lk

CASES = [
    "iris_lasso",
    "iris_ridge",
    "diabetes_ridge",
    "sonar_lasso",
    "sonar_enet",
    "sonar_lasso_raw",
    "vehicle_lasso",
    "vehicle_enet",
]


def glmnet_case(name):
    case = reference(name)
    table = pd.read_csv(data_path(case["data"]))
    X = table[case["features"]].to_numpy(float)
    y = np.unique(table[case["target"]], return_inverse=True)[1]
    return case, table, X, y


def assert_matches_glmnet(case, X, y, i, intercepts, slopes):
    scale = X.std(axis=0) if case["standardize"] else 1.0
    strength, ratio = case["lambda"][i], case["alpha"]
    kind = "binary" if case["family"] == "binomial" else "multinomial"
    problem = Problem(kind, X, y, strength * ratio * scale, strength * (1 - ratio) * scale**2)
    assert problem.value(intercepts, slopes) <= case["objective"][i] * (1 + 1e-9)
    if case["coef_unique"][i]:
        ours, theirs = np.c_[intercepts, slopes], np.atleast_2d(case["coef"][i])
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-7 if kind == "binary" else 1e-4)
        assert np.count_nonzero(slopes) == case["n_nonzero"][i]
    elif kind == "multinomial":
        np.testing.assert_allclose(
            softmax(X[:5] @ slopes.T + intercepts, axis=1), case["fitted_head"][i], atol=1e-5
        )


@pytest.mark.parametrize("storage", [np.asarray, sparse.csc_matrix])
@pytest.mark.parametrize("name", CASES)
def test_paths_match_glmnet(name, storage):
    case, _, X, y = glmnet_case(name)
    path = lk.regularization_path(storage(X), y, case["alpha"], case["lambda"], case["standardize"])
    for i in range(len(case["lambda"])):
        assert_matches_glmnet(case, X, y, i, path.intercept[i], path.coef[i])
    if case["lambda_max"]:
        first = lk.regularization_path(storage(X), y, case["alpha"], 1, case["standardize"]).penalties
        assert first == pytest.approx([case["lambda_max"]], rel=1e-12)


@pytest.mark.parametrize("name", CASES)
def test_single_fits_match_glmnet(name):
    case, table, X, y = glmnet_case(name)
    for i in 0, len(case["lambda"]) // 2, -1:
        options = {
            "penalty": case["lambda"][i],
            "l1_ratio": case["alpha"],
            "standardize": case["standardize"],
        }
        fit = lk.fit(case["target"], table, features=case["features"], **options)
        assert_matches_glmnet(case, X, y, i, fit.intercepts, fit.slopes)


@pytest.mark.parametrize("l1_ratio", [1.0, 0.3, 0.0])
@pytest.mark.parametrize("shape", [(60, 1500), (4000, 30)])
@pytest.mark.parametrize("kind", ["binary", "multinomial", "ordinal"])
def test_every_point_of_a_long_path_is_optimal(kind, shape, l1_ratio):
    random = np.random.default_rng(1)
    X = random.normal(3, 1, shape) + 0.5 * random.normal(size=(shape[0], 1))
    y, weights = draw(kind, X), random.uniform(0.2, 2, shape[0])
    path = lk.regularization_path(X, y, l1_ratio, 40, kind=kind, sample_weight=weights)
    assert path.coef.shape == (40, 4 if kind == "multinomial" else 1, shape[1])
    assert not l1_ratio or (not path.coef[0].any() and path.coef[1].any())
    for i, strength in enumerate(path.penalties):
        problem = Problem(kind, X, y, strength * l1_ratio, strength * (1 - l1_ratio), weights=weights)
        assert problem.violation(path.intercept[i], path.coef[i]) < 2e-4
    assert problem.gap(path.intercept[-1], path.coef[-1]) < 1e-7


def test_a_column_that_screening_cannot_foresee_is_found():
    """The second column says nothing alone, but cancels the noise in the first."""
    random = np.random.default_rng(2)
    X, signal = random.normal(size=(400, 3000)), random.normal(size=400)
    y = (3 * signal > random.logistic(size=400)).astype(int)
    X[:, 1] -= np.polyval(np.polyfit(y, X[:, 1], 1), y)
    X[:, 0] = signal + X[:, 1]
    path = lk.regularization_path(X, y, penalties=[0.2, 0.06, 0.05])
    assert path.coef[-1, 0, 1] < 0
    assert Problem("binary", X, y, 0.05).violation(path.intercept[-1], path.coef[-1]) < 1e-4


def test_penalties_keep_their_order_and_may_repeat_or_be_zero():
    X = np.random.default_rng(3).normal(size=(200, 4))
    y = draw("binary", X)
    path = lk.regularization_path(X, y, penalties=[0.01, 0.1, 0.0, 0.1])
    assert path.penalties.tolist() == [0.01, 0.1, 0.0, 0.1]
    for strength, intercepts, slopes in zip(path.penalties, path.intercept, path.coef, strict=True):
        assert Problem("binary", X, y, strength).violation(intercepts, slopes) < 1e-8


def test_one_vs_rest_is_a_binary_path_for_each_class():
    X = np.random.default_rng(4).normal(size=(200, 8))
    y = draw("multinomial", X)
    path = lk.regularization_path(X, y, penalties=5, kind="ovr")
    assert not path.coef[0].any()
    for code in range(4):
        assert (
            Problem("binary", X, y == code, path.penalties[2]).violation(
                path.intercept[2, [code]], path.coef[2, [code]]
            )
            < 1e-8
        )


def test_frames_keep_their_names_and_only_numbers_are_standardised():
    table = pd.read_csv(data_path("birthwt.csv"))
    path = lk.regularization_path(table[["lwt", "race"]], table["low"], penalties=[0.01], standardize=True)
    assert path.names == ["lwt", "race[black]", "race[other]", "race[white]"]
    X = pd.get_dummies(table[["lwt", "race"]]).to_numpy(float)
    problem = Problem("binary", X, table["low"].to_numpy(), 0.01 * np.array([X[:, 0].std(), 1, 1, 1]))
    assert problem.violation(path.intercept[0], path.coef[0]) < 1e-8


def test_the_intercept_is_not_penalised():
    X, y, strength = hard_inputs.penalised_intercept()
    path = lk.regularization_path(X, y, penalties=[strength])
    assert not path.coef.any()
    assert path.intercept[0, 0] == pytest.approx(-2.9444389792, abs=1e-9)


def test_probabilities_are_those_of_the_coefficients():
    X, y, strength = hard_inputs.probability_matches_fit()
    model = lk.LogisticRegression(C=1 / (strength * len(y)), l1_ratio=1).fit(X, y)
    np.testing.assert_allclose(
        np.r_[model.intercept_, model.coef_[0]], [-1.2656663733, 2.2602889485], atol=1e-8
    )
    np.testing.assert_allclose(model.predict_proba([[0.0], [1.0]])[:, 1], [0.22, 0.73], atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratio": 2}, "l1_ratio must be a number between 0 and 1"),
        ({"penalties": [0.1, -1]}, "Each of penalties"),
        ({"penalties": 0.1}, "penalties must be a list"),
        ({"penalties": []}, "penalties must be a list"),
        ({"kind": "binary"}, "needs two classes"),
        ({"kind": "multinomial", "order": [0, 1, 2]}, "order has no effect"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.regularization_path(np.arange(9.0)[:, None], np.arange(9) % 3, **options)
