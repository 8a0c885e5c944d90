"""`lk.fit` on inputs where other tools go wrong, and on bad ones."""

from contextlib import suppress

import hard_inputs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import data_path

import logitkit as lk
from logitkit.fitting.options import Options

BIRTHS = pd.read_csv(data_path("birthwt.csv"))[["low", "age", "lwt", "race", "smoke"]]


def frame(X, y, w=None):
    return pd.DataFrame(X).add_prefix("x").assign(y=y, **({} if w is None else {"w": w}))


def test_a_timestamp_needs_no_scaling():
    fit = lk.fit("y ~ x0 + x1", frame(*hard_inputs.unscaled()))
    assert_allclose(fit.coefficients().estimate, [-83.135165594, 4.8143245999e-08, 1.5634438226], rtol=1e-8)
    assert_allclose(fit.coefficients().se, [11.203314, 6.5282408e-09, 0.07605245], rtol=1e-6)
    assert fit.evaluate().metrics["log_loss"] == pytest.approx(0.4895751740, rel=1e-9)


def test_rare_events():
    table = lk.fit("y", frame(*hard_inputs.rare_events()), weights="w").coefficients()
    assert_allclose(
        [*table.estimate, table.se[1]], [np.log(20 / 990_000), np.log(19.8), 0.5478147589], rtol=1e-9
    )


def test_there_is_no_hidden_penalty():
    table = lk.fit("y", frame(*hard_inputs.default_penalty())).coefficients()
    assert_allclose(table.estimate, [np.log(1 / 4), 100 * np.log(28 / 3)], rtol=1e-9)


def test_frequency_weights_are_repeated_rows():
    data = frame(*hard_inputs.frequency_weights())
    weighted, repeated = lk.fit("y", data, weights="w"), lk.fit("y ~ x0", data.loc[data.index.repeat(data.w)])
    assert_allclose(weighted.coefficients().estimate, [np.log(1 / 9), np.log(21)], rtol=1e-9)
    assert_allclose(weighted.coefficients().se, [0.1054092553, 0.24234306], rtol=1e-7)
    assert weighted.statistics["bic"] == pytest.approx(repeated.statistics["bic"])
    assert weighted.evaluate(data).metrics == pytest.approx(repeated.evaluate().metrics, abs=1e-7)


def test_columns_are_matched_by_name():
    X, y, swapped = hard_inputs.column_order()
    fit = lk.fit("y", X.assign(y=y))
    assert fit.predict_proba(swapped)[0, 1] == pytest.approx(0.9435427262)
    assert fit.predict_one({"mass": -1, "dose": 1})[1] == pytest.approx(0.9435427262)


@pytest.mark.parametrize(
    ("target", "event"), [("y_int", 1), ("y_bool", True), ("y_text", "yes"), ("y_digit", "1")]
)
def test_any_coding_of_the_target(target, event):
    data = hard_inputs.label_types()
    fit = lk.fit(f"{target} ~ x", data)
    assert_allclose(fit.coefficients().estimate, [-np.log(3), np.log(9)], rtol=1e-9)
    assert f"Event: {target} = {event}" in str(fit)
    assert (fit.predict(data) == data[target]).mean() == 0.75
    weighted = lk.fit(f"{target} ~ x", data, class_weight={event: 3})
    assert_allclose(weighted.coefficients().estimate, [0, np.log(9)], atol=1e-9)
    assert weighted.evaluate().metrics["n"] == 80  # class weights shape the fit, not the judgement
    assert weighted.evaluate(data).in_sample


def test_class_weights_with_trials_equal_those_on_single_rows():
    grouped = pd.DataFrame({"x": [0, 1, 2], "y": [2, 5, 7], "n": [20, 20, 10]})
    rows = pd.DataFrame(
        [(x, int(i < y)) for x, y, n in grouped.to_numpy() for i in range(n)], columns=["x", "y"]
    )
    fits = [
        lk.fit("y ~ x", data, class_weight="balanced", trials=n) for data, n in ((grouped, "n"), (rows, None))
    ]
    assert_allclose(*(fit.coefficients().estimate for fit in fits), rtol=1e-9)
    assert fits[0].evaluate(grouped).metrics == pytest.approx(fits[1].evaluate().metrics, nan_ok=True)


def test_ordinal():
    fit = lk.fit("y", frame(*hard_inputs.ordinal_default_fit()), kind="ordinal")
    assert_allclose(
        fit.thresholds().estimate, [-1.7907507927, -0.4776000977, 0.6107248984, 1.8398027673], rtol=1e-8
    )
    assert_allclose(fit.thresholds().se, [0.1229798755, 0.100676257, 0.1019792848, 0.1246028355], rtol=1e-7)
    assert fit.statistics["loglik"] == pytest.approx(-774.3802205674, rel=1e-11)


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_gradient_training_lands_near_the_optimum_or_says_so(solver):
    data = frame(*hard_inputs.sgd())
    assert lk.fit("y", data, solver=solver).evaluate().metrics["log_loss"] < 1.01 * 0.5433237531
    with pytest.warns(lk.ConvergenceWarning, match="max_iter"):
        fit = lk.fit("y", data, solver=solver, max_iter=1)
    assert not fit.statistics["converged"]
    assert "NOT CONVERGED" in str(fit)


def test_a_finding_that_changed_the_rows_warns_from_the_callers_line():
    with pytest.warns(lk.FindingWarning, match="Dropped 1 of 189") as caught:
        fit = lk.fit("low", BIRTHS.assign(age=BIRTHS.age.mask(BIRTHS.index == 3)))
    assert [warning.filename for warning in caught] == [__file__]
    assert [finding.code for finding in fit.findings] == ["rows_dropped"]


def test_test_size_is_stratified_and_seeded():
    fits = [lk.fit("low", BIRTHS, test_size=0.25, seed=seed) for seed in (1, 1, 2)]
    for fit in fits:
        assert not fit.evaluate().in_sample
        assert_allclose(fit.evaluate().confusion.sum(axis=1), [130 / 4, 59 / 4], atol=0.99)
        assert fit.statistics["n_rows"] + fit.evaluate().metrics["n"] == 189
    assert fits[0].statistics == fits[1].statistics != fits[2].statistics


@pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")
def test_test_size_leaves_a_rare_class_enough_rows():
    data = BIRTHS.assign(low=BIRTHS.index < 2)
    assert lk.fit("low ~ age", data, test_size=0.5).statistics["n_events"] == 2


def test_survey_weights_do_not_pass_for_a_sample_size():
    evaluation = lk.fit("low ~ age", BIRTHS.assign(w=1000), sampling_weights="w").evaluate()
    assert "in-sample (total weight 189,000)" in repr(evaluation)


def test_only_rows_that_the_fit_held_out_are_called_so():
    whole, split = lk.fit("low", BIRTHS), lk.fit("low", BIRTHS, test_size=0.25)
    results = whole.evaluate(BIRTHS), whole.evaluate(BIRTHS[1:]), split.evaluate(BIRTHS), split.evaluate()
    assert [each.sample for each in results] == ["in-sample", "given rows", "partly in-sample", "held out"]
    assert [each.in_sample for each in results] == [True, None, True, False]


def test_training_rows_are_recognised_far_from_zero():
    data = BIRTHS.assign(time=1.7e9 + BIRTHS.age / 100)
    assert lk.fit("low ~ time", data).evaluate(data).in_sample


@pytest.mark.parametrize(
    ("term", "options"), [("x", {}), ("log(x)", {}), ("x", {"penalty": 1e-4, "l1_ratio": 1})]
)
def test_rows_edited_after_the_fit_are_refused(term, options):
    random = np.random.default_rng(0)
    data = {"x": random.uniform(1, 3, 200), "y": random.integers(0, 2, 200)}
    fit = lk.fit(f"y ~ {term}", data, **options)
    fit.margins()
    data["x"] *= 2
    for ask in (fit.margins, fit.tests, fit.evaluate, fit.validate):
        with pytest.raises(lk.DataError, match="changed in place"):
            ask()


@pytest.mark.filterwarnings("ignore::logitkit.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_gradient_solvers_name_separation(solver):
    data = BIRTHS.assign(rare=BIRTHS.low * (BIRTHS.age > 30))
    with pytest.warns(lk.FindingWarning, match="separation: .*rare"):
        lk.fit("low", data, solver=solver, max_iter=20)
    with pytest.raises(lk.DataError, match="separation"):
        lk.fit("low", data, solver=solver, max_iter=20, firth=False)


def test_results_hold_plain_values_of_one_kind():
    fit = lk.fit("low", BIRTHS)
    assert {type(value) for value in fit.statistics.values()} <= {bool, int, float, str}
    assert {type(value) for value in fit.reasons(BIRTHS, top=6).to_numpy().flat} == {str, float}


@pytest.mark.parametrize("memory_limit", [None, 1])
def test_test_size_keeps_clusters_whole(memory_limit):
    data = pd.read_csv(path := data_path("bacteria.csv"))
    fit = lk.fit("y ~ week", path, cluster="ID", test_size=0.3, memory_limit=memory_limit)
    trained = data.ID.isin(fit.training.prepared.clusters)
    assert (fit.statistics["n_rows"], fit.evaluate().metrics["n"]) == (trained.sum(), (~trained).sum())
    assert 0.15 < 1 - trained.mean() < 0.45


@pytest.mark.parametrize(
    ("changes", "options", "words"),
    [
        ({"low": 1}, {}, "one class"),
        ({"low": np.linspace(0, 1, 189)}, {}, "continuous"),
        ({"age": np.r_[np.inf, BIRTHS.age[1:]]}, {}, "'age'.*infinite"),
        ({"w": -1}, {"weights": "w"}, "negative"),
        ({"w": 0}, {"weights": "w"}, "zero"),
        ({}, {"weights": np.ones(189)}, "name of a column"),
        ({}, {"features": ["agee"]}, "Did you mean 'age'"),
        ({}, {"penality": 1}, "Did you mean 'penalty'"),
        ({}, {"random_state": 1}, "Did you mean 'seed'"),
        ({}, {"kind": "logit"}, "'binary'"),
        ({}, {"kind": "ovr"}, "LogisticRegression"),
        ({}, {"firth": "yes"}, "True, False, 'auto'"),
        ({}, {"penalty": -1}, "at least 0"),
        ({}, {"penalty": np.nan}, "at least 0"),
        ({}, {"l1_ratio": 1}, "no effect without penalty"),
        ({}, {"penalty": 0.1, "folds": 10}, "penalty='cv'"),
        ({}, {"penalty": "cv", "folds": 1}, "at least 2"),
        ({}, {"solver": "gd", "covariance": "hc3"}, "no standard errors"),
        ({}, {"learning_rate": 0.1}, "solver"),
        ({}, {"penalty": 0.1, "covariance": "hc3"}, "no standard errors"),
        ({}, {"class_weight": {2: 1}}, "class is 2"),
        ({}, {"class_weight": {1: -1}}, "above 0"),
        ({}, {"reference": "white"}, "mapping of columns"),
        ({}, {"costs": (1, 0)}, "above 0"),
        ({}, {"costs": (1, 2), "threshold": 0.5}, "one or the other"),
        ({}, {"test_size": 0.0001}, "test_size"),
        ({}, {"memory_limit": "plenty"}, "2GB"),
    ],
)
def test_bad_input_names_its_cause(changes, options, words):
    with pytest.raises(lk.DataError, match=words):
        lk.fit("low", BIRTHS.assign(**changes), **options)


def test_bad_data_names_its_cause():
    for arguments, words in (
        ((BIRTHS, "low"), "first argument"),
        (("y", {"x": [1, 2, 3], "y": [0, 1]}), "same length"),
        (("low", {"age": BIRTHS.age, "low": BIRTHS.low[::-1]}), "indexes disagree"),
    ):
        with pytest.raises(lk.DataError, match=words):
            lk.fit(*arguments)


@pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")
def test_any_value_of_any_option_is_used_or_refused():
    for name in Options.__dataclass_fields__:
        for value in (True, -1, 0.5, "", "x", [], [1.5, None], {"age": []}, np.ones(2), object()):
            with suppress(lk.DataError):
                lk.fit("low ~ age", BIRTHS[:150], **{name: value})


@pytest.mark.parametrize("options", [{}, {"firth": True}, {"signs": {"age": "-"}}])
def test_a_refit_may_have_no_parameter_at_all(options):
    empty = lk.fit("low ~ 0 + age", data_path("birthwt.csv"), **options).refit([])
    assert empty.statistics["loglik"] == pytest.approx(-189 * np.log(2))
