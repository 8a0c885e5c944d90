"""Formulas as R and formulaic read them, and the same terms through every door."""

import random
import sqlite3
import warnings
from contextlib import closing

import duckdb
import formulaic
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import expit
from support import STUDIES, assert_agrees_with_r, study

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.findings.FindingWarning")

# The sorted coefficients of R 4.2's glm on `births`.
FROM_R = {
    "low ~ poly(age, 3) + scale(lwt)": [-12.355851, -8.5249824, -7.9938703, -0.94822583, -0.36440645],
    "low ~ poly(age, 2, raw=TRUE) + I(scale(lwt)^2)": [-3.2020565, -0.066903127, -0.0065405749, 0.26479814],
    "cbind(k, n - k) ~ poly(age, 2) + offset(log(n))": [-3.9426754, -3.7688159, -2.7347728],
    "cbind(k, ftv + 1) ~ race:smoke - 1": [-1.0878014, -0.84729786, -0.7537718],
    "low ~ 0 + age:race + I(age > 30)": [-1.0007513, -0.32596399, -0.031360449, -0.0089905388, 0.0067951999],
    "low ~ smoke + lwt %in% race": [-0.018537197, -0.011751612, -0.0090785249, 0.64426629, 0.97743614],
    "low ~ (race + smoke)/age": [
        -1.6603468,
        -0.74955215,
        -0.076482215,
        -0.030173126,
        0.0026359258,
        0.20864997,
        1.8284874,
    ],
    "low ~ factor(ui) + ui:age": [-0.9469277, -0.048990509, 2.0380074],
    'low ~ relevel(factor(race), ref="white") + log(lwt, 3)': [-2.3706829, 0.46691535, 1.0744395, 9.2841016],
    'I(race == "white") ~ pmin(age, 30) + ifelse(smoke == 1 & !ui, lwt, 100) + I(2^(age/10))': [
        -2.3350067,
        0.0084764025,
        0.011092553,
        0.17917069,
    ],
    'low ~ I(ftv %in% c(1,2) | race != "other") + abs(age-25) + exp(-age/10) + log1p(ftv) + log10(lwt)': [
        -3.6273632,
        -0.28852242,
        -0.12738199,
        -0.046627421,
        6.8011118,
        7.1043722,
    ],
}
EVERYTHING = [
    *FROM_R,
    "low ~ rcs(log(lwt), 4) + spline(age, knots=[17, 23, 32]):smoke + I(lwt / age^2) + sqrt(ftv + 1)",
    "low ~ factor(log(pmin(ftv, 2) + 3)) + factor(ftv > 0):age + I(age^-0.5) + log2(lwt) + center(lwt):race",
    "low ~ bins(lwt, monotonic=True) + woe(age) + woe(race) + bins(ftv, special=[0]) + woe(lwt / age):smoke",
]


@pytest.fixture(scope="module")
def births():
    rows = pd.read_csv(STUDIES / "birthwt.csv")
    return rows.assign(n=rows.ftv + 2, k=rows.low + rows.ptl.clip(0, 1))


@pytest.mark.parametrize("number", range(1, 6))
def test_the_studies_agree_with_r(number):
    case = study(f"formula_birthwt_{number}")
    assert_agrees_with_r(lk.fit(case["formula"], case["data"]), case["checks"])


@pytest.mark.parametrize("formula", FROM_R)
def test_coefficients_are_those_of_r(formula, births):
    np.testing.assert_allclose(sorted(lk.fit(formula, births).coefficients().estimate), FROM_R[formula], 1e-6)


def test_random_formulas_span_what_formulaic_builds():
    generator, choose = np.random.default_rng(0), random.Random(0)
    rows = pd.DataFrame({name: generator.uniform(1, 3, 900) for name in "xzw"})
    rows = rows.assign(a=generator.choice([*"pqr"], 900), b=generator.choice([*"uv"], 900), y=rows.index % 2)
    atoms = [
        "a",
        "C(b)",
        "x",
        "np.log(z + 1)",
        "I(w / x)",
        "poly(z, 2)",
        "scale(w)",
        "np.exp(-x)",
        "C(z > 2)",
    ]
    shapes = [
        "{} + {} * {}",
        "({} + {} + {})**2",
        "{} / {} + {}",
        "0 + {} + {} + {}",
        "{} * {} + {} - 1",
        "({} + {}) * {}",
    ]
    for _ in range(40):
        terms = choose.choice(shapes).format(*choose.sample(atoms, 3))
        theirs = np.asarray(formulaic.model_matrix(terms, rows), float)
        fit = lk.fit(f"y ~ {terms}", rows)
        p = fit.predict_proba(rows)[:, 1]
        scores = np.log(p / (1 - p))
        # Our scores lie in their span, and are the optimum there.
        np.testing.assert_allclose(
            theirs @ np.linalg.lstsq(theirs, scores)[0], scores, atol=1e-7, err_msg=terms
        )
        np.testing.assert_allclose(theirs.T @ (rows.y - p), 0, atol=1e-4, err_msg=terms)


@pytest.mark.parametrize("formula", EVERYTHING)
def test_terms_carry_through_files_rows_sql_and_onnx(formula, births, tmp_path):
    fit = lk.fit(formula, births)
    fit.save(tmp_path / "model.json")
    model = lk.load(tmp_path / "model.json")
    assert model.evaluate(births).metrics["log_loss"] == pytest.approx(fit.evaluate().metrics["log_loss"])

    new = births.iloc[::7].astype(dict.fromkeys(births.columns.drop("race"), float)).reset_index(drop=True)
    expected = fit.predict_proba(births)[::7, 1]
    np.testing.assert_allclose(model.predict_proba(new)[:, 1], expected)  # a subset teaches it nothing
    new.loc[0, "age"], new.loc[1, "lwt"], new.loc[2, "age"], new.loc[3, "race"] = 0, -5, None, "new"
    new.loc[4, "ftv"], new.loc[5, "race"], new.loc[6, "lwt"] = 0.5, None, None
    with warnings.catch_warnings(action="ignore"):
        expected = model.predict_proba(new)[:, 1]
        by_row = [list(model.predict_one(row).values())[1] for row in new.to_dict("records")]
    np.testing.assert_allclose(by_row, expected)

    with closing(sqlite3.connect(":memory:")) as sqlite, closing(duckdb.connect()) as duck:
        new.to_sql("t", sqlite)
        duck.register("t", new)
        for dialect, connection in (("sqlite", sqlite), ("duckdb", duck)):
            found = [row[-1] for row in connection.execute(model.to_sql("t", dialect)).fetchall()]
            np.testing.assert_allclose(np.array(found, float), expected, atol=1e-9, err_msg=dialect)

    model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    feed = {given.name: new.fillna({"race": ""})[given.name].to_numpy() for given in session.get_inputs()}
    np.testing.assert_allclose(session.run(None, feed)[1][:, 1], expected, atol=1e-9)


@pytest.mark.parametrize("formula", EVERYTHING[2:])
def test_a_stream_learns_what_memory_learns(formula, births, tmp_path):
    for number, part in enumerate(np.array_split(births.sort_values("age").index, 3)):
        births.loc[part].to_csv(tmp_path / f"{number}.csv", index=False)
    streamed, whole = lk.fit(formula, tmp_path / "*.csv", memory_limit=1), lk.fit(formula, births)
    assert streamed.coefficients().term.tolist() == whole.coefficients().term.tolist()
    np.testing.assert_allclose(streamed.coefficients().estimate, whole.coefficients().estimate, 1e-5, 1e-7)


def test_margins_are_the_slopes_of_the_predictions(births):
    formula = (
        "low ~ poly(age, 2) * smoke + I(lwt / age^2) + rcs(log(lwt), 3) + abs(age - 25.5) + offset(log(age))"
    )
    fit = lk.fit(formula, births)
    for name in ("age", "lwt"):
        high, low = (
            fit.predict_proba(births.assign(**{name: births[name] + h}))[:, 1] for h in (1e-5, -1e-5)
        )
        found = fit.margins().set_index("term").estimate[name]
        assert found == pytest.approx((high - low).mean() / 2e-5, rel=1e-6)


def test_frequency_weights_are_repeated_rows(births):
    formula = "low ~ poly(age, 2) + scale(lwt) + spline(bwt / lwt, 3):smoke + factor(ftv > 1)"
    weighted = lk.fit(formula, births, weights="n", penalty=0.01)
    repeated = lk.fit(formula, births.loc[births.index.repeat(births.n)], penalty=0.01)
    np.testing.assert_allclose(weighted.coefficients().estimate, repeated.coefficients().estimate, 1e-5)


def test_a_polynomial_keeps_its_digits_far_from_zero(births):
    near, far = (lk.fit("low ~ poly(age, 3)", births.assign(age=births.age + shift)) for shift in (0, 1e9))
    np.testing.assert_allclose(far.coefficients().estimate, near.coefficients().estimate, 1e-6)


def test_a_computed_target_is_missing_where_its_column_is(tmp_path):
    x = np.arange(60) % 7
    status = np.array(["dead", "alive", "NA", "lost"])[np.arange(60) % 4]
    pd.DataFrame({"status": status, "x": x}).to_csv(tmp_path / "a.csv", index=False)
    fit = lk.fit('I(status == "dead") ~ .', tmp_path / "a.csv", missing="impute")
    assert fit.statistics["n_rows"] == 45
    assert fit.coefficients().term.tolist()[1:] == ["x"]


def test_a_proportion_and_a_held_out_share_of_a_computed_target(births):
    counts, shares = lk.fit("cbind(k, n - k) ~ age", births), lk.fit("I(k / n) ~ age", births, weights="n")
    np.testing.assert_allclose(shares.coefficients().estimate, counts.coefficients().estimate)
    assert lk.fit("I(lwt < 120) ~ age", births, test_size=0.2).statistics["n_rows"] == 151


def test_a_row_outside_the_domain_gets_no_prediction_and_a_reason(births):
    fit = lk.fit("low ~ I(lwt / age) + offset(log(n))", births)
    new = pd.DataFrame({"lwt": 100, "age": [20, 0, 20, None], "n": [1, 1, 0, 1]})
    with pytest.warns(
        match=r"missing age in 1 row, I\(lwt / age\) is undefined in 1 row, offset\(log\(n\)\) is"
    ):
        p = fit.predict_proba(new)[:, 1]
    np.testing.assert_allclose(p, [expit(fit.coefficients().estimate @ [1, 5]), np.nan, np.nan, np.nan])


@pytest.mark.filterwarnings("error")
def test_an_unseen_level_is_just_not_the_one_compared_with(births):
    p = lk.fit('low ~ I(race == "white")', births).predict_proba({"race": ["new"]})
    assert p[0, 1] == pytest.approx(births.low[births.race != "white"].mean())


def test_c_takes_over_a_column_and_factor_does_not(births):
    def terms(formula):
        return lk.fit(formula, births).coefficients().term.tolist()[1:]

    assert terms("low ~ C(ui) + ui:age") == ["ui[1]", "ui[0]:age", "ui[1]:age"]
    assert terms("low ~ factor(ui) + ui:age") == ["factor(ui)[1]", "ui:age"]
    assert terms('low ~ C(race, Treatment("white"))') == ["race[black]", "race[other]"]
    assert terms("low ~ C(smoke, contr.treatment(base=1))") == ["smoke[0]"]


def test_names_as_people_have_them(births):
    rows = births.rename(
        columns={"age": "R&D", "lwt": "Sepal.Length", "smoke": "2020", "ht": "class", "ui": "pct%"}
    )
    fit = lk.fit("low ~ R&D + log(Sepal.Length) + 2020 + class + I(pct% * 2) + Q('ftv')", rows)
    assert fit.coefficients().term.tolist()[1:] == [
        "R&D",
        "log(Sepal.Length)",
        "2020",
        "class",
        "I(pct% * 2)",
        "ftv",
    ]


def test_a_name_that_reads_as_a_difference_needs_backticks(births):
    rows = births.assign(**{"age-lwt": births.ftv})
    with pytest.raises(lk.DataError, match="backticks around `age-lwt`"):
        lk.fit("low ~ smoke + age-lwt", rows)
    with pytest.raises(lk.DataError, match="backticks around `age-lwt`"):
        lk.fit("low ~ smoke + log(Age-LWT)", rows)
    assert lk.fit("low ~ `age-lwt` + I(`age`-lwt)", rows).coefficients().term.tolist()[1:] == [
        "age-lwt",
        "I(age - lwt)",
    ]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("low ~ age^2", r"For a power write I\(age\^2\)"),
        ("low ~ ns(age, 3)", r"calls 'ns'.* spline\(x\)"),
        ("low ~ cut(age, 3)", r"bins\(x\)"),
        ("low ~ age + strata(race)", "matched="),
        ("low ~ lg(age)", "Did you mean 'log'"),
        ("low ~ I(__import__('os').system('ls'))", "where"),
        ("low ~ eval('1')", "runs no code"),
        ("low ~ age[1]", "no indexing"),
        ("low ~ I(age %% 2)", "no such operator"),
        ("low ~ age > 30", r"within I\(\)"),
        ("low ~ age | race", "outside parentheses"),
        ("low ~ age * (1 | race)", "crosses or removes"),
        ("low ~ (1 | log(age))", "groups by"),
        ("low ~ 2 * age", "the number 2 as a term"),
        ("low ~ I(smoke = 1)", "arguments do not fit"),
        ('low ~ I(race == "whte")', "Did you mean 'white'"),
        ('low ~ I(age == "old")', "compares numbers with text"),
        ("low ~ I(race > 1)", "holds levels"),
        ("low ~ log(spline(age))", "inside another function"),
        ("low ~ C(race, Sum)", "reference"),
        ('low ~ C(race, Treatment("green"))', "which no row used has"),
        ("low ~ poly(smoke, 2)", "more than 2 different values"),
        ("low ~ poly(age, lwt)", "where a constant is needed"),
        ("low ~ spline(age, df=3)", r"It takes spline\(x, knots\)"),
        ("low ~ spline(age, 3) + spline(age, 4)", "two different terms"),
        ("low ~ I(lwt / ftv)", r"'lwt' has 182 in row 0 .*'ftv' has 0, for which I\(lwt / ftv\)"),
        ("low ~ age + offset(log(ftv))", r"offset\(log\(ftv\)\) is not a finite"),
        ("low ~ scale(age * 0)", "values that vary"),
        ("low + smoke ~ age", "several targets"),
        ("~ age", "no target"),
        ("cbind(k, 1 - n) ~ age", "negative|successes run"),
        ("low ~ I(" + "+".join(["age"] * 5000) + ")", "more than 100 parts"),
    ],
    ids=lambda text: text[:24],
)
def test_a_refusal_speaks_of_the_construct(formula, message, births):
    with pytest.raises(lk.DataError, match=message):
        lk.fit(formula, births)
