"""Inputs with known answers, on which other tools go wrong."""

import io

import hard_inputs
import numpy as np
import pandas as pd
import pytest
from support import data_path, reference

import logitkit as lk


def flat(model):
    return np.r_[model.intercept_, model.coef_[0]]


def unpenalized(**parameters):
    return lk.LogisticRegression(C=np.inf, **parameters)


@pytest.mark.parametrize(
    ("case", "C", "expected"),
    [
        ("unscaled", np.inf, [-83.135165594, 4.8143245999e-08, 1.5634438226]),
        ("unscaled", 1, [-82.963485253, 4.8044002502e-08, 1.5544880280]),
        ("rare_events", np.inf, [-10.8097279486, 2.9856819377]),
        ("default_penalty", np.inf, [-1.3862943611, 223.3592221507]),
        ("frequency_weights", np.inf, [-2.1972245773, 3.0445224377]),
        ("sgd", np.inf, [-2.5722574897, 0.052055831504, -2.0245840147e-05]),
    ],
)
def test_optimum_despite_migrated_limits(case, C, expected):
    model = lk.LogisticRegression(C=C, tol=1e-4, max_iter=100).fit(*getattr(hard_inputs, case)())
    np.testing.assert_allclose(flat(model), expected, rtol=1e-8)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("penalised_intercept", [-2.9444389792, 0, 0, 0]),
        ("probability_matches_fit", [-1.2656663733, 2.2602889485]),
    ],
)
def test_lasso_leaves_the_intercept_free(case, expected):
    X, y, strength = getattr(hard_inputs, case)()
    model = lk.LogisticRegression("l1", C=1 / (strength * len(y)), solver="liblinear").fit(X, y)
    np.testing.assert_allclose(flat(model), expected, rtol=1e-7)


@pytest.mark.parametrize("solver", ["auto", "gd"])
def test_separation_names_the_column(solver):
    X, y = hard_inputs.quasi_separation()
    with pytest.warns(lk.ConvergenceWarning, match="separation.*exposed"):
        model = unpenalized(solver=solver).fit(pd.DataFrame({"exposed": X[:, 0]}), y)
    assert model.intercept_ == pytest.approx(-0.7621400520, abs=1e-3)
    assert [finding.columns for finding in model.model_.findings] == [["exposed"]]
    assert not model.model_.statistics["converged"]


@pytest.mark.parametrize("estimator", [unpenalized(), unpenalized(multi_class="ovr")], ids=repr)
def test_separation_among_three_classes(estimator):
    iris = pd.read_csv(data_path("iris.csv"))
    with pytest.warns(lk.ConvergenceWarning, match="separation.*Petal"):
        estimator.fit(iris.drop(columns="Species"), iris["Species"])


def test_a_redundant_column_is_named_and_gets_zero():
    with pytest.warns(lk.FindingWarning, match="x2 is a linear function of x0"):
        model = unpenalized().fit(*hard_inputs.collinear())
    np.testing.assert_allclose(flat(model), [0.0123761765, 0.8316400808, -0.5478272563, 0], rtol=1e-7)


@pytest.mark.parametrize("estimator", [lk.LogisticRegression, lk.OrdinalRegression])
def test_a_repeated_column_changes_nothing_among_many_classes(estimator):
    X, y = hard_inputs.ordinal_default_fit()
    with pytest.warns(lk.FindingWarning, match="x8"):
        repeated = estimator(C=np.inf).fit(np.c_[X, X[:, 0]], y)
    plain = estimator(C=np.inf).fit(X, y)
    np.testing.assert_allclose(repeated.coef_, np.pad(plain.coef_, ((0, 0), (0, 1))), atol=1e-8)
    np.testing.assert_allclose(repeated.intercept_, plain.intercept_, atol=1e-8)


def test_columns_are_matched_by_name():
    frame, y, swapped = hard_inputs.column_order()
    model = unpenalized().fit(frame, y)
    assert model.predict_proba(swapped)[0, 1] == pytest.approx(0.9435427262)
    with pytest.raises(lk.DataError, match="indexes of X and y disagree"):
        model.fit(frame, pd.Series(y)[::-1])
    with pytest.raises(lk.DataError, match="no column 'dose'"):
        model.predict(swapped.rename(columns={"dose": "does"}))


@pytest.mark.parametrize("target", ["y_int", "y_bool", "y_text", "y_digit"])
def test_label_types(target):
    frame = hard_inputs.label_types()
    model = unpenalized().fit(frame[["x"]], frame[target])
    np.testing.assert_allclose(flat(model), [-1.0986122887, 2.1972245773])
    assert model.predict(frame[["x"]])[-1] == frame[target].iloc[-1]


def test_class_weights_for_digits_as_text():
    frame = hard_inputs.label_types()
    model = unpenalized(class_weight={"0": 1, "1": 3}).fit(frame[["x"]], frame["y_digit"])
    np.testing.assert_allclose(flat(model), [0, np.log(9)], atol=1e-9)


def test_categories_and_an_unseen_level():
    train, new = (pd.read_csv(io.StringIO(text), na_filter=False) for text in hard_inputs.categories_csv())
    model = unpenalized().fit(train[["region"]], train["y"])
    with pytest.warns(lk.FindingWarning, match="region.*OC"):
        logits = model.decision_function(new)
    np.testing.assert_allclose(logits, [np.log(4), np.log(4 / 3) / 3])


def test_ordinal():
    model = lk.OrdinalRegression(C=np.inf).fit(*hard_inputs.ordinal_default_fit())
    np.testing.assert_allclose(model.coef_[0, :3], [0.9379383905, -0.7198020174, 0.6044435231])
    np.testing.assert_allclose(model.thresholds_, [-1.7907507927, -0.4776000977, 0.6107248984, 1.8398027673])


@pytest.mark.parametrize("declared", [True, False])
def test_ordinal_text_against_r(declared):
    case = reference("housing_ordinal")
    data, order = pd.read_csv(data_path(case["data"])), case["classes"]
    X = data[case["features"]].astype(
        {name: pd.CategoricalDtype(each) for name, each in case["categorical"].items()}
    )
    y = data[case["target"]].astype(pd.CategoricalDtype(order, ordered=True) if declared else str)
    model = lk.OrdinalRegression(C=np.inf, order=None if declared else order).fit(X, y, data[case["weights"]])
    np.testing.assert_allclose(model.coef_[0], case["coef"], rtol=1e-6)
    np.testing.assert_allclose(model.thresholds_, case["thresholds"], rtol=1e-6)
    assert (model.order_.tolist(), model.classes_.tolist()) == (order, sorted(order))
    probabilities = pd.DataFrame(model.predict_proba(X), columns=model.classes_)
    np.testing.assert_allclose(probabilities[order][:5], case["fitted_head"], rtol=1e-6)
    assert model.predict(X).tolist() == probabilities.idxmax(axis=1).tolist()
    np.testing.assert_allclose(model.model_.predict_proba(X), probabilities[order])


def test_ordinal_text_without_an_order_is_warned_of():
    X, y = hard_inputs.ordinal_default_fit()
    with pytest.warns(lk.FindingWarning, match="alphabetical.*order="):
        lk.OrdinalRegression().fit(X, np.array(list("abcde"))[y])


def test_two_ordered_classes_are_a_binary_model():
    X, y = hard_inputs.sgd()
    labels = np.array(["low", "high"])[y]
    ordinal, binary = lk.OrdinalRegression(order=["low", "high"]), lk.LogisticRegression()
    for method in ("decision_function", "predict_proba"):
        np.testing.assert_allclose(
            *(getattr(each.fit(X, labels), method)(X) for each in (ordinal, binary)), atol=1e-7
        )


@pytest.mark.parametrize("estimator", [lk.LogisticRegression, lk.OrdinalRegression])
@pytest.mark.parametrize("absent", [0, 2])
def test_a_class_of_no_weight_is_never_predicted(estimator, absent):
    X, y = hard_inputs.ordinal_default_fit()
    weighted, without = estimator().fit(X, y, y != absent), estimator().fit(X[y != absent], y[y != absent])
    others = weighted.classes_ != absent
    np.testing.assert_allclose(weighted.predict_proba(X)[:, others], without.predict_proba(X), atol=1e-6)
