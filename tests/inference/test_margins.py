"""Marginal effects and intervals on probabilities, against differences of predictions."""

import hard_inputs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit

import logitkit as lk

FORMULA = "y ~ spline(age) + log(dose) * group + dose:z + z + plain"


def sample(kind, n=900):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"age": rng.uniform(20, 80, n), "dose": rng.lognormal(0, 1.5, n)})
    data = data.assign(z=rng.normal(size=n), plain=rng.normal(size=n), group=rng.choice(list("abc"), n))
    latent = (data.age - 50) / 30 + np.log(data.dose) / 3 + data.z / 2 + rng.logistic(size=n)
    return data.assign(y=np.digitize(latent, [0] if kind == "binary" else [-0.8, 0.8]))


def test_one_effect_through_a_square():
    table = lk.fit("y ~ age + I(age**2)", hard_inputs.marginal_effect()).margins()
    assert list(table.term) == ["age"]
    assert_allclose(table.estimate, -0.0053018101, rtol=1e-7)


@pytest.mark.parametrize("kind", ["binary", "multinomial", "ordinal"])
def test_effects_through_splines_logs_and_interactions(kind, with_errors):
    data = sample(kind)
    fit = lk.fit(FORMULA, data, kind=kind)
    steps = {"age": 1e-3, "dose": 1e-4 * data.dose.to_numpy(), "z": 1e-4, "plain": 1e-4}
    pairs = {name: (data[name] + h, data[name] - h, 2 * h) for name, h in steps.items()}
    pairs |= {f"group[{level}]": (level, "a", 1.0) for level in "bc"}
    table = fit.margins()
    terms = list(dict.fromkeys(table.term))
    assert sorted(terms) == sorted(pairs)
    changed = pd.concat([data.assign(**{t.split("[")[0]: pairs[t][side]}) for side in (0, 1) for t in terms])
    widths = np.array([np.broadcast_to(pairs[term][2], len(data)) for term in terms])

    def effects():
        high, low = fit.predict_proba(changed).T.reshape(-1, 2, *widths.shape).swapaxes(0, 1)
        return ((high - low) / widths).mean(axis=2)[int(kind == "binary") :]

    estimates, errors = with_errors(fit, effects)
    assert_allclose(table.estimate, estimates, rtol=1e-5, atol=1e-10)
    assert_allclose(table.se, errors, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")
def test_an_imputed_column_is_averaged_where_it_was_observed():
    data = sample("binary")
    data.loc[::4, "z"] = np.nan
    fit = lk.fit("y ~ z + age", data, missing="impute")
    p, slope = fit.predict_proba(data.dropna())[:, 1], fit.coefficients().set_index("term").estimate["z"]
    assert_allclose(fit.margins().set_index("term").estimate["z"], slope * np.mean(p * (1 - p)), rtol=1e-7)


@pytest.mark.parametrize("kind", ["binary", "multinomial", "ordinal"])
def test_a_loaded_model_gives_intervals_on_probabilities(kind, tmp_path, with_errors):
    data = sample(kind)
    fit = lk.fit(FORMULA, data, kind=kind)
    fit.save(tmp_path / "model.json")
    table = lk.load(tmp_path / "model.json").predict_interval(data[:5], level=0.9)
    log_odds, errors = with_errors(fit, lambda: logit(fit.predict_proba(data[:5])))
    for name, side in (("p", 0), ("lower", -1), ("upper", 1)):
        found = table[[f"{name}_{label}" for label in fit.classes]].to_numpy().ravel()
        assert_allclose(found, expit(log_odds + side * 1.6448536269514722 * errors), rtol=1e-5)


def test_intervals_at_extreme_and_missing_values():
    fit = lk.fit("y ~ z", sample("binary"))
    with pytest.warns(lk.FindingWarning, match="No prediction for 1 row"):
        table = fit.predict_interval({"z": [-500.0, 1e5, np.nan]})
    assert 0 < table.lower_1[0] < table.p_1[0] < table.upper_1[0] < 1e-30
    assert list(table.loc[1, ["lower_1", "upper_1"]]) == [1, 1]
    assert table.loc[2].isna().all()
