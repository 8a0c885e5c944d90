"""Separation is found, named and answered, and nothing else is mistaken for it."""

import subprocess
import sys

import hard_inputs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.special import expit
from support import data_path

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


def separation(fit):
    return next((finding for finding in fit.findings if finding.code == "separation"), None)


def overlapping(n, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["a", "b", "c"])
    return data.assign(y=(rng.random(n) < expit(data.a - data.b)).astype(int))


def test_quasi_separation_gets_half_added_to_each_cell():
    X, y = hard_inputs.quasi_separation()
    fit = lk.fit("y ~ exposed", {"exposed": X[:, 0], "y": y})
    assert separation(fit).columns == ["exposed"]
    assert separation(fit).message.startswith("Quasi-complete")
    assert "leak" not in separation(fit).message
    assert_allclose(fit.coefficients().estimate, [-0.7435780342, 3.6880170134], rtol=1e-7)


def test_firth_false_makes_separation_an_error():
    with pytest.raises(lk.DataError, match="every row with NV above 0 has HG = 1"):
        lk.fit("HG", data_path("endometrial.csv"), firth=False)


def test_one_perfect_column_is_a_likely_leak():
    finding = separation(lk.fit("low ~ age + bwt", data_path("birthwt.csv")))
    assert finding.columns == ["bwt"]
    assert finding.message.startswith("Complete")
    assert "likely leak: bwt" in finding.message


@pytest.mark.parametrize("kind", ["multinomial", "ordinal"])
def test_a_relabelled_target_is_a_likely_leak(kind):
    data = overlapping(90).assign(y=np.arange(90) % 3)
    fit = lk.fit("y ~ a + echo", data.assign(echo=data.y.map({0: "q", 1: "p", 2: "r"})), kind=kind)
    assert "likely leak: echo" in separation(fit).message


@pytest.mark.parametrize("n", [200, 30_000])
@pytest.mark.parametrize("level", ["east", "west"])
def test_a_level_with_no_events_is_named_even_if_it_is_the_reference(level, n):
    data = overlapping(n)
    data["region"] = np.where(np.arange(n) % 2, "north", "south")
    data.loc[data.index[data.y == 0][-3:], "region"] = level
    fit = lk.fit("y", data)
    assert separation(fit).columns == ["region"]
    assert f"every row with region[{level}] has y = 0" in separation(fit).message
    assert fit.coefficients().set_index("term").p.filter(like="region").min() > 0.01


@pytest.mark.parametrize("n", [120, 20_000])
@pytest.mark.parametrize("complete", [True, False])
def test_a_combination_of_columns_is_named(n, complete):
    data = overlapping(n).round(1)
    side = (data.a + data.c).round(1)
    data["y"] = np.where((side == 0) & (not complete), np.arange(n) % 2, side > 0).astype(int)
    if not complete:  # each row on the boundary has a twin of the other class
        data = pd.concat([data, data[side == 0].assign(y=lambda twin: 1 - twin.y)], ignore_index=True)
    finding = separation(lk.fit("y", data.assign(a=data.a * 1e6 + 1e9)))
    assert sorted(finding.columns) == ["a", "c"]
    assert finding.message.startswith("Complete" if complete else "Quasi-complete")


def test_iris_simply_works():
    fit = lk.fit("Species", data_path("iris.csv"))
    assert separation(fit).columns == ["Petal.Length", "Petal.Width"]
    assert "below 3 has Species = setosa" in separation(fit).message
    assert np.isfinite(fit.coefficients()[["estimate", "se", "p", "lower", "upper"]]).all(axis=None)


def test_rows_of_zero_weight_do_not_hide_separation_and_split_trials_do():
    counts = {"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [30, 14, 0, 9]}
    assert separation(lk.fit("y ~ x", counts, weights="n"))
    assert separation(lk.fit("k ~ x", {"x": [0, 1, 2], "k": [0, 4, 9], "n": [9, 9, 9]}, trials="n"))
    assert not separation(lk.fit("k ~ x", {"x": [0, 1, 2], "k": [0, 4, 8], "n": [9, 9, 9]}, trials="n"))


def test_an_ordinal_model_separated_throughout_takes_a_ridge_and_refuses_tests():
    data = overlapping(150).assign(y=lambda rows: np.digitize(rows.a, [-0.5, 0.5]))
    fit = lk.fit("y", data, kind="ordinal")
    assert separation(fit).columns == ["a"]
    assert "cross-validated ridge" in separation(fit).message
    assert fit.coefficients().p.isna().all()
    with pytest.raises(lk.DataError, match="penalty"):
        fit.tests()


def test_more_columns_than_rows_take_a_ridge():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(40, 60))).add_prefix("x").assign(y=np.arange(40) % 2)
    assert "cross-validated ridge" in separation(lk.fit("y", data)).message


def test_a_level_for_nearly_every_row_takes_a_ridge():
    fit = lk.fit("y ~ a + C(v)", overlapping(200).assign(v=np.arange(200) % 196))
    assert "so large a model" in separation(fit).message


def separable(X, y, kind):
    """The definition, as one linear program over every row."""
    n_classes, ones = y.max() + 1, np.c_[np.ones(len(y)), X]
    if kind == "ordinal":
        cuts = np.eye(n_classes - 1)
        rows = [np.r_[cuts[k], -x] for x, k in zip(X, y, strict=True) if k < n_classes - 1]
        rows += [np.r_[-cuts[k - 1], x] for x, k in zip(X, y, strict=True) if k > 0]
    else:
        unit = np.eye(n_classes)
        rows = [np.kron(unit[k] - other, x) for x, k in zip(ones, y, strict=True) for other in unit]
    A = np.array(rows)
    return -linprog(-A.sum(axis=0), A_ub=-A, b_ub=np.zeros(len(A)), bounds=(-1, 1)).fun > 1e-6


@pytest.mark.parametrize(("kind", "n_classes"), [("binary", 2), ("multinomial", 3), ("ordinal", 3)])
def test_the_verdict_is_that_of_the_definition(kind, n_classes):
    rng, verdicts = np.random.default_rng(1), []
    for _ in range(40):
        X = rng.integers(-2, 3, size=(24, 3)).astype(float)
        latent = X @ rng.normal(size=3) * 2 + rng.logistic(size=24)
        y = latent.argsort().argsort() * n_classes // 24
        data = pd.DataFrame(X * [1e-4, 1, 1e5] + [0, 1e3, 0], columns=["a", "b", "c"]).assign(y=y)
        verdicts.append(separable(X, y, kind))
        if verdicts[-1]:
            with pytest.raises(lk.DataError, match="separation"):
                lk.fit("y", data, kind=kind, firth=False)
        else:
            assert lk.fit("y", data, kind=kind, firth=False).statistics["converged"]
    assert 3 < sum(verdicts) < 37


def test_extreme_but_overlapping_data_is_not_separated():
    X, y, counts = hard_inputs.rare_events()
    fit = lk.fit("y ~ x", {"x": X[:, 0], "y": y, "n": counts}, weights="n")
    assert not fit.findings
    assert_allclose(fit.coefficients().se[1], 0.5478147589, rtol=1e-7)
    data = overlapping(300)
    data.loc[0, ["a", "y"]] = 1e9, 1
    assert not separation(lk.fit("y", data))


def test_a_well_posed_fit_runs_no_linear_program():
    path = str(data_path("vehicle.csv"))
    code = (
        f"import sys, logitkit; logitkit.fit('Class', {path!r}); assert 'scipy.optimize' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_few_events_is_a_finding():
    assert "59 observations of low = 1 for 6 slopes" in str(
        lk.fit("low ~ age + lwt + race + smoke + ht", data_path("birthwt.csv")).findings
    )
    assert not lk.fit("low ~ age + lwt + race + smoke", data_path("birthwt.csv")).findings


@pytest.mark.parametrize("seed", range(6))
def test_a_rare_class_that_many_columns_set_apart(seed):
    """Three points among 32 normal columns can be cut off. The model is too large for the linear program."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(900, 32))
    y = np.argmax(X[:, :8] + random.gumbel(size=(900, 8)), axis=1)
    y[:3] = 8
    sides = np.where(y == 8, -1, 1)[:, None] * np.c_[np.ones(900), X]
    assert linprog(np.zeros(33), sides, -np.ones(900), bounds=(None, None)).status == 0
    with pytest.raises(lk.DataError, match="separation"):
        lk.fit("y", pd.DataFrame(X).add_prefix("x").assign(y=y), kind="multinomial", firth=False)


def test_a_rare_level_is_not_blamed_for_complete_separation():
    data = overlapping(900).assign(y=lambda rows: (rows.a + rows.b > 0) * 1, flag=0)
    data.loc[data.index[data.y == 1][:4], "flag"] = 1
    message = separation(lk.fit("y", data)).message
    assert message.startswith("Complete")
    assert "predict every row" in message or "a combination" in message


def test_columns_that_together_separate_a_small_sample_completely_are_not_called_quasi():
    x = np.linspace(-1, 1, 30)
    data = pd.DataFrame({"x": x, "z": np.sin(9 * x), "b": np.arange(30) == 29})
    with pytest.warns(lk.FindingWarning, match="^Complete separation"):
        lk.fit("y ~ x + z + b", data.assign(y=(data.x + data.z > 0) | data.b))
