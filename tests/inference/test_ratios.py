"""What each row of the odds ratios compares, against the odds of two predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import logit

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


@pytest.mark.parametrize(
    "formula",
    ["race + smoke", "race * smoke + age", "race * C(ui)", "race / C(smoke)", "race * spline(age, 3)"],
)
def test_a_negligible_penalty_leaves_the_ratios_as_they_were(births, formula):
    plain, ridge = (lk.fit(f"low ~ {formula}", births, penalty=p).odds_ratios() for p in (None, 1e-10))
    words = ["term", "variable", "contrast", "at"]
    assert plain[words].values.tolist() == ridge[words].values.tolist()
    assert_allclose(np.log(ridge.estimate), np.log(plain.estimate), rtol=1e-2)


def test_without_an_intercept_a_level_is_still_against_the_reference(births):
    usual, without = (lk.fit(f"low ~ {first} + race + age", births).odds_ratios() for first in "10")
    assert_frame_equal(without, usual, rtol=1e-6)


@pytest.mark.parametrize(
    ("curve", "name"),
    [
        ("spline(age)", "spline(age)"),
        ("poly(age, 2)", "poly(age, 2)"),
        ("(age + I(age**2))", "age + I(age**2)"),
    ],
)
def test_a_curve_is_compared_between_its_quartiles(births, with_errors, tmp_path, curve, name):
    lk.fit(f"low ~ {curve} * smoke", births).save(tmp_path / "model.json")
    model = lk.load(tmp_path / "model.json")
    table = model.odds_ratios()[1:]
    assert table[["term", "variable", "contrast", "at"]].values.tolist() == [
        [name, "age", "26 vs 19", "smoke = 0"],
        ["smoke", "smoke", "1 vs 0", "age = 19"],
        [f"{curve}:smoke", "age:smoke", "26 vs 19, 1 vs 0", ""],
    ]

    def changes():
        base, older, smoker, both = logit(
            model.predict_proba({"age": [19, 26] * 2, "smoke": [0, 0, 1, 1]})[:, 1]
        )
        return [older - base, smoker - base, both - smoker - older + base]

    assert_allclose(
        [np.log(table.estimate), table.se / table.estimate], with_errors(model, changes), rtol=1e-5
    )


def test_a_curve_of_several_variables_or_with_tied_quartiles(births):
    ratio = births.lwt / births.age
    written = lk.fit("low ~ spline(lwt / age) + ptl + I(ptl**2)", births).odds_ratios()
    computed = lk.fit("low ~ spline(ratio) + poly(ptl, 2)", births.assign(ratio=ratio)).odds_ratios()
    assert_allclose(written[["estimate", "se"]][1:], computed[["estimate", "se"]][1:], rtol=1e-6)
    assert written.contrast[2] == "1 vs 0"


def test_a_main_effect_says_where_it_holds(births):
    table = lk.fit("low ~ race * smoke + log(lwt) * smoke + age", births).odds_ratios(per={"age": 5})
    rows = table.set_index("term")[["contrast", "at"]]
    assert rows.loc["smoke"].tolist() == ["1 vs 0", "race = black, log(lwt) = 0"]
    assert rows.loc["race[white]"].tolist() == ["white vs black", "smoke = 0"]
    assert rows.loc["age"].tolist() == ["per 5", ""]
    nested = lk.fit("low ~ race / lwt", births).odds_ratios(per={"lwt": 50})
    assert nested.contrast[4] == "in other, per 50"


def test_a_profile_interval_has_its_own_p_value(births):
    fit = lk.fit("low ~ ht + spline(lwt, 3)", births)
    assert_allclose(fit.coefficients(interval="profile").p[1], fit.tests().p[0], rtol=1e-5)
    ratios = fit.odds_ratios(interval="profile", level=1 - fit.odds_ratios(interval="profile").p[2])
    assert_allclose(ratios.upper[2], 1, rtol=1e-4)
