"""Changing the import is the whole migration."""

import inspect
import multiprocessing
import os
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn import linear_model
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import logitkit as lk

PETALS, SPECIES = load_iris().data[:, 2:], load_iris().target


def problem(n_classes, n_rows=200):
    return make_classification(n_rows, 6, n_informative=4, n_redundant=0, n_classes=n_classes, random_state=0)


def theirs(**parameters):
    return linear_model.LogisticRegression(**{"solver": "newton-cholesky", "tol": 1e-12, **parameters})


@pytest.mark.filterwarnings("ignore:The classes are text")
@pytest.mark.parametrize(
    "estimator",
    [
        lk.LogisticRegression(),
        lk.LogisticRegression(multi_class="ovr"),
        lk.LogisticRegression(l1_ratio=0.5),
        lk.OrdinalRegression(),
    ],
    ids=repr,
)
def test_estimator_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_array_api_checks():
    """scikit-learn skips these unless SciPy was imported with this variable set."""
    code = (
        "import logitkit as lk; from sklearn.utils.estimator_checks import check_estimator\n"
        "for estimator in lk.LogisticRegression(), lk.OrdinalRegression():\n"
        "    results = check_estimator(estimator, on_skip=None)\n"
        "    assert any('array_api' in r['check_name'] and r['status'] == 'passed' for r in results)"
    )
    subprocess.run([sys.executable, "-c", code], env={**os.environ, "SCIPY_ARRAY_API": "1"}, check=True)


def test_all_their_parameters_are_accepted_with_their_defaults():
    defaults = linear_model.LogisticRegression().get_params()
    assert defaults.keys() <= inspect.signature(lk.LogisticRegression).parameters.keys()
    migrated = lk.LogisticRegression(**defaults).fit(PETALS, SPECIES)
    np.testing.assert_array_equal(migrated.coef_, lk.LogisticRegression().fit(PETALS, SPECIES).coef_)


def test_iris():
    model = lk.LogisticRegression(multi_class="multinomial", solver="lbfgs").fit(PETALS, SPECIES)
    assert model.score(PETALS, SPECIES) == pytest.approx(0.9667, abs=1e-4)
    expected = [[-2.748663, -1.168898], [0.083566, -0.908034], [2.665097, 2.076932]]
    np.testing.assert_allclose(model.coef_, expected, atol=1e-6)
    np.testing.assert_allclose(model.intercept_, [11.127676, 3.227173, -14.354850], atol=1e-6)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"C": 0.01, "fit_intercept": False},
        {"C": np.inf},
        {"class_weight": "balanced"},
        {"class_weight": {0: 3.0}},
        {"C": 0.1, "l1_ratio": 0.5, "solver": "saga", "max_iter": 10_000},
    ],
    ids=str,
)
def test_same_objective_attributes_and_shapes(n_classes, parameters):
    X, y = problem(n_classes)
    weights = np.random.default_rng(0).uniform(0, 2, len(y))
    ours, peer = (
        lk.LogisticRegression(**parameters).fit(X, y, weights),
        theirs(**parameters).fit(X, y, weights),
    )
    for name in ("coef_", "intercept_", "classes_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(peer, name), atol=1e-6, strict=True)
    assert (ours.n_iter_.shape, ours.n_iter_.dtype) == (peer.n_iter_.shape, peer.n_iter_.dtype)
    for name in ("decision_function", "predict", "predict_proba", "predict_log_proba"):
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(peer, name)(X), atol=1e-5, strict=True)


def test_one_vs_rest():
    X, y = problem(3)
    ours, peer = lk.LogisticRegression(multi_class="ovr").fit(X, y), OneVsRestClassifier(theirs()).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=1e-7)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-7)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"penalty": "l1", "solver": "liblinear"}, {"l1_ratio": 1}),
        ({"penalty": "l2", "solver": "sag", "l1_ratio": None}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "none"}, {"C": np.inf}),
    ],
    ids=str,
)
def test_penalty_by_name(old, new):
    X, y = problem(2)
    named, plain = lk.LogisticRegression(**old).fit(X, y), lk.LogisticRegression(**new).fit(X, y)
    np.testing.assert_array_equal(named.coef_, plain.coef_)


def test_an_overridden_parameter_is_named():
    with pytest.warns(UserWarning, match="overrides l1_ratio"):
        lk.LogisticRegression("l2", l1_ratio=0.5).fit(*problem(2))
    with pytest.warns(UserWarning, match="overrides C"):
        lk.LogisticRegression(None, C=5).fit(*problem(2))


@pytest.mark.parametrize("category", [ConvergenceWarning, lk.ConvergenceWarning])
def test_a_deliberate_limit_is_kept_and_warned_of(category):
    with pytest.warns(category, match="max_iter"):
        model = lk.LogisticRegression(max_iter=2).fit(PETALS, SPECIES)
    assert model.n_iter_ == [2]


def test_warm_start_changes_only_the_work():
    model = lk.LogisticRegression(warm_start=True).fit(PETALS, SPECIES)
    cold = lk.LogisticRegression(C=1.1).fit(PETALS, SPECIES)
    model.set_params(C=1.1).fit(PETALS, SPECIES)
    assert model.n_iter_ < cold.n_iter_
    np.testing.assert_allclose(model.coef_, cold.coef_, atol=1e-7)
    assert model.fit(*problem(2)).coef_.shape == (1, 6)


def test_coefficients_set_by_hand_are_used():
    model = lk.LogisticRegression()
    with pytest.raises(NotFittedError):
        model.predict([[1.0]])
    model.classes_, model.coef_, model.intercept_ = np.array([0, 1]), np.array([[1000.0]]), np.zeros(1)
    np.testing.assert_allclose(model.predict_log_proba([[1.0], [-1.0]]), [[-1000, 0], [0, -1000]])


def test_pipeline_and_grid_search():
    def search(estimator):
        grid = {"logisticregression__C": [0.01, 1, 100]}
        return GridSearchCV(make_pipeline(StandardScaler(), estimator), grid, scoring="neg_log_loss")

    ours, peer = (search(each).fit(PETALS, SPECIES) for each in (lk.LogisticRegression(), theirs()))
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], peer.cv_results_["mean_test_score"], 1e-6)


def test_their_metrics_read_ordered_text_classes_rightly():
    order = np.array(["low", "medium", "high"])
    by_code = cross_val_score(lk.OrdinalRegression(), PETALS, SPECIES, scoring="neg_log_loss")
    by_name = cross_val_score(
        lk.OrdinalRegression(order=order), PETALS, order[SPECIES], scoring="neg_log_loss"
    )
    np.testing.assert_allclose(by_name, by_code)


def test_a_pickle_holds_no_rows():
    X, y = problem(2, 20_000)
    for model in lk.LogisticRegression().fit(X, y), lk.LogisticRegression().partial_fit(X, y):
        assert len(stored := pickle.dumps(model)) < 10_000
        assert log_loss(y, pickle.loads(stored).predict_proba(X)) == log_loss(y, model.predict_proba(X))


def fit_many_blocks(_):
    return lk.LogisticRegression().fit(*problem(2, 70_000)).coef_


def test_threads_and_forked_workers():
    expected = fit_many_blocks(0)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(fit_many_blocks, range(3)))
    if "fork" in multiprocessing.get_all_start_methods():
        with warnings.catch_warnings(action="ignore"), multiprocessing.get_context("fork").Pool(2) as pool:
            results += pool.map_async(fit_many_blocks, range(2)).get(timeout=60)
    for result in results:
        np.testing.assert_allclose(result, expected, rtol=1e-12)
