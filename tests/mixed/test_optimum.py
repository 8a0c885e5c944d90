"""Seeded problems in raw units, against likelihoods that share no code with the product.

These are the first few of the problems in benchmarks/mixed_accuracy.py, which runs hundreds.
"""

import sys
from importlib.util import module_from_spec, spec_from_file_location

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime
from scipy.special import expit, logsumexp
from support import ROOT

import logitkit as lk
from logitkit.mixed import layout

_spec = spec_from_file_location("mixed_accuracy", ROOT / "benchmarks" / "mixed_accuracy.py")
accuracy = sys.modules[_spec.name] = module_from_spec(_spec)
_spec.loader.exec_module(accuracy)

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


def simulated(structure, outcome="binary", n_groups=40, size=12, sds=(1.0, 0.7)):
    return accuracy.simulate(np.random.default_rng(1), structure, outcome, np.full(n_groups, size), sds)


@pytest.mark.parametrize("seed", range(15))
def test_every_structure_and_outcome_reaches_the_optimum_with_the_right_errors(seed):
    found = accuracy.against_reference(accuracy.seeded(seed))
    assert found["loglik"] < 2e-5 and found["gap"] < 2e-5 and found["se"] < 2e-3


def test_hard_problems_converge():
    for seed in range(15, 90):
        fit = accuracy.seeded(seed).fit()
        table = fit.variances()
        assert fit.statistics["converged"], seed
        assert (table["lower"] <= table["sd"]).all() and (table["sd"] < table["upper"]).all(), seed


@pytest.mark.parametrize(
    "design", [("intercept", "binary", 10, 30, (1.0, 0)), ("intercept", "binary", 40, 8, (0, 0))]
)
def test_limits_hold_the_truth_with_few_groups_and_at_zero(design):
    found = accuracy.coverage(design, 120)
    assert 0.9 < found["slopes"] < 0.99 and found["sd"] > 0.9
    assert found["rejects"] > 0.8 if design[-1][0] else 0 < found["rejects"] < 0.1


@pytest.mark.parametrize("structure", ["intercept", "slope", "nested", "crossed"])
def test_rows_split_into_parts_give_the_same_fit(structure, monkeypatch):
    case = simulated(structure, "ordinal", n_groups=60)
    case.frame["h"] += 100 * (case.frame["g"] // 25)  # three crossed components
    whole = case.fit()
    monkeypatch.setattr(layout, "_PART_ROWS", 200)
    split = case.fit()
    assert_allclose(split.statistics["loglik"], whole.statistics["loglik"], rtol=1e-9)
    for table in ("coefficients", "group_effects"):
        one, other = (getattr(fit, table)()[["estimate", "se"]] for fit in (split, whole))
        assert_allclose(one, other, rtol=1e-3, atol=1e-9)


def test_group_effects_are_the_modes_and_their_curvature():
    case = simulated("crossed slopes", n_groups=60)
    case.scales, case.shifts = np.ones(2), np.zeros(2)
    fit, frame = case.fit(), case.frame
    table = fit.group_effects()
    slopes = frame.assign(Intercept=1.0)
    Z = np.array([(frame[row.group] == row.level) * slopes[row.term] for row in table.itertuples()]).T
    prior = np.zeros((len(table),) * 2)
    for each in fit.random_effects.terms:
        own = np.flatnonzero(table["group"] == each.group)
        prior[np.ix_(own, own)] = np.kron(each.covariance, np.eye(len(each.keys)))
    p = fit.predict_proba(frame)[:, 1]
    assert_allclose(p, expit(fit.intercepts + frame[["x", "z"]] @ fit.slopes[0] + Z @ table["estimate"]))
    assert_allclose(prior @ Z.T @ (frame["y"] - p), table["estimate"], atol=1e-5)
    posterior = np.linalg.solve(np.eye(len(prior)) + prior @ (Z.T * p * (1 - p)) @ Z, prior)
    assert_allclose(table["se"], np.sqrt(posterior.diagonal()), atol=1e-4)


def test_quadrature_over_slopes_equals_a_grid():
    case = simulated("slope", n_groups=30, size=8, sds=(1.5, 1.2))
    fit, reference = case.fit(quadrature=21), accuracy.Reference(case)
    grid = np.stack(np.meshgrid(*[np.linspace(-6, 6, 61)] * 2)).reshape(2, -1)
    density = -(grid**2).sum(axis=0)[:, None] / 2

    def loglik(at):
        effects = np.array([[at[3], 0], at[4:]]) @ grid
        rows = reference.rows(reference.X @ at[1:3] + effects.T @ reference.columns[0].T, at[:1])[0]
        return (logsumexp(rows @ reference.members[0] + density, axis=0) - logsumexp(density)).sum()

    ours = reference.parameters_of(fit)
    assert_allclose(fit.statistics["loglik"], loglik(ours), atol=1e-4)
    assert np.abs(approx_fprime(ours, loglik, 1e-6)).max() < 5e-3
    assert abs(case.fit().statistics["loglik"] - loglik(ours)) > 0.05


@pytest.mark.parametrize("structure", ["intercept", "slope"])
def test_the_gradient_is_exact_with_too_few_points(structure):
    fit = simulated(structure, "ordinal", size=4, sds=(2.0, 1.0)).fit(quadrature=3)
    training = fit.training
    from logitkit.mixed.likelihood import Likelihood

    likelihood = Likelihood(training.objective, training.family.groupings, training.minimum.theta)
    at = np.r_[likelihood.from_theta @ training.solution.theta, [1.5, 0.5, 0.8][: len(likelihood.free[0])]]
    numeric = approx_fprime(at, lambda x: likelihood.evaluate(x, None, 3, 1e-18).value, 1e-7)
    assert_allclose(likelihood.evaluate(at, None, 3, 1e-18).gradient, numeric, atol=1e-4)


def test_weights_trials_and_offsets_mean_what_they_do_elsewhere():
    frame = simulated("intercept", "binomial", n_groups=20, size=3).frame
    events = frame.loc[frame.index.repeat(frame["y"])].assign(y=1)
    single = pd.concat([events, frame.loc[frame.index.repeat(frame["n"] - frame["y"])].assign(y=0)])
    counted = single.groupby(["g", "x", "y"]).size().rename("w").reset_index()
    fits = [
        lk.fit("y ~ x + (1 | g)", single),
        lk.fit("y ~ x + (1 | g)", frame, trials="n"),
        lk.fit("y ~ x + (1 | g)", counted, weights="w"),
        lk.fit("y ~ x + offset(3 * x) + (1 | g)", single),
    ]
    for fit, shift in zip(fits, [0, 0, 0, 3], strict=True):
        assert_allclose(fit.slopes + shift, fits[0].slopes, atol=1e-4)
        assert_allclose(fit.coefficients()["se"], fits[0].coefficients()["se"], rtol=1e-3)
        assert_allclose(fit.variances()[["sd", "upper"]], fits[0].variances()[["sd", "upper"]], rtol=1e-3)


def test_a_wild_value_that_is_predicted_well_changes_nothing():
    frame = simulated("slope").frame
    row = frame.index[frame["y"] == 1][0]
    wild = lk.fit("y ~ x + (1 | g)", frame.assign(x=frame["x"].mask(frame.index == row, 1e12)))
    without = lk.fit("y ~ x + (1 | g)", frame.drop(index=row))
    assert_allclose(
        wild.coefficients()[["estimate", "se"]], without.coefficients()[["estimate", "se"]], rtol=1e-3
    )
