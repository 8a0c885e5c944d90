"""`logitkit fit`, from the file and the flags to R's figures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import assert_agrees_with_r, data_path, reference, study

import logitkit as lk

UNPENALIZED = [
    "birthwt",
    "birthwt_offset",
    "bacteria_cluster",
    "diabetes",
    "esoph_grouped",
    "housing_binary_weights",
    "snails_offset",
    "housing_ordinal",
    "wine_ordinal",
    "housing_multinomial",
    "iris_multinomial",
    "vehicle_multinomial",
]


def flags_of(case):
    flags = [data_path(case["data"]), "--target", case["target"], "--features", *case["features"]]
    for role in ("weights", "trials", "offset"):
        flags += [f"--{role}", case[role]] if case.get(role) else []
    for column, levels in case["categorical"].items():
        flags += ["--reference", f"{column}={levels[0]}"]
    if case["model"] == "ordinal":
        flags += ["--order", ",".join(map(str, case["classes"]))]
    elif case["model"] == "multinomial":
        flags += ["--reference", f"{case['target']}={case['classes'][0]}"]
    return flags


@pytest.mark.parametrize("name", UNPENALIZED)
def test_coefficients_and_errors_match_r(run, name):
    case = reference(name)
    result = run("fit", *flags_of(case), "--json").json()
    assert (result["kind"], result["classes"][0]) == (case["model"], case["classes"][0])
    ours = {(row.get("class"), row["term"]): row for row in result["coefficients"]}
    labels = case["classes"][1:] if case["model"] == "multinomial" else [None]
    rows = [ours.pop((label, term)) for label in labels for term in case["terms"]] + result.get(
        "thresholds", []
    )
    coef, se = (
        np.append(case["coef"], case.get("thresholds", [])),
        np.append(case["se"], case.get("thresholds_se", [])),
    )
    assert not ours
    assert_allclose(([row["estimate"] for row in rows] - coef) / se, 0, atol=1e-6)
    assert_allclose([row["se"] for row in rows], se, rtol=1e-6)
    assert result["statistics"]["loglik"] == pytest.approx(case["loglik"], rel=1e-9)
    assert result["evaluation"]["sample"] == "in-sample"


def test_every_table_is_reachable(run):
    case = reference("birthwt")
    extras = (
        "--tests --margins --diagnostics --validate 5 --interval profile --per age=10 --influence rows.csv"
    )
    result = run("fit", *flags_of(case), *extras.split(), "--json").json()
    assert {row["term"]: row["statistic"] for row in result["tests"]} == pytest.approx(
        {term: test["statistic"] for term, test in case["lr_tests"].items()}
    )
    for row, slope in zip(result["margins"], case["ame"]["estimate"], strict=True):
        assert row["contrast"] == "1 vs 0" or row["estimate"] == pytest.approx(slope, rel=1e-6)
    assert_allclose([row["lower"] for row in result["coefficients"]], case["profile_ci"]["lower"], rtol=1e-4)
    assert result["odds_ratios"][1]["estimate"] == pytest.approx(np.exp(10 * case["coef"][1]))
    assert result["goodness_of_fit"][0]["statistic"] == pytest.approx(case["hosmer_lemeshow"]["statistic"])
    assert result["validation"][0]["apparent"] == pytest.approx(result["evaluation"]["auc"])
    influence = pd.read_csv("rows.csv")
    assert influence.leverage.sum() == pytest.approx(len(case["coef"]))
    assert result["influential_rows"][0]["row"] == influence.row[influence.cooks_distance.idxmax()]

    text = run("fit", *flags_of(case), *extras.split()).out
    for title in (
        "Tests of",
        "marginal effects",
        "Hosmer",
        "inflation",
        "influential",
        "Bootstrap",
        "age per 10",
    ):
        assert title in text


def test_brant(run):
    case = reference("housing_ordinal")
    omnibus = run("fit", *flags_of(case), "--brant", "--json").json()["proportional_odds_test"][0]
    assert omnibus["statistic"] == pytest.approx(case["brant"]["omnibus"]["statistic"])


def test_iris_simply_works(run):
    done = run("fit", data_path("iris.csv"), "--target", "Species")
    assert done.status == 0
    assert "Firth" in done.out
    assert done.err.startswith("warning: Quasi-complete separation")
    assert run("fit", data_path("iris.csv"), "--target", "Species", "--no-firth").status == 1


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (
            "--penalty 0.02 --l1-ratio 1 --no-standardize",
            {"penalty": 0.02, "l1_ratio": 1, "standardize": False},
        ),
        (
            "--penalty cv --folds 3 --rule 1se --seed 4",
            {"penalty": "cv", "folds": 3, "rule": "1se", "seed": 4},
        ),
        (
            "--penalty .1 --signs age=+,lwt=- --unpenalized race",
            {"penalty": 0.1, "signs": {"age": "+", "lwt": "-"}, "unpenalized": "race"},
        ),
        ("--class-weight 0=1 1=3 --event 0", {"class_weight": {1: 3}, "event": 0}),
        ("--class-weight balanced --covariance hc3", {"class_weight": "balanced", "covariance": "hc3"}),
        ("--firth --categorical ht", {"firth": True, "categorical": ["ht"]}),
        ("--solver gd --max-iter 3", {"solver": "gd", "max_iter": 3}),
        ("--memory-limit 1kB", {}),
    ],
)
@pytest.mark.filterwarnings("ignore::logitkit.ConvergenceWarning")
def test_flags_are_the_options_of_fit(run, births, flags, options):
    formula = "low ~ age + lwt + race + ht"
    rows = run("fit", births, "--formula", formula, *flags.split(), "--json").json()["coefficients"]
    expected = lk.fit(formula, births, **options).coefficients()
    assert [row["term"] for row in rows] == list(expected.term)
    assert_allclose(
        np.array([[row["estimate"], row["se"]] for row in rows], float), expected[["estimate", "se"]]
    )


def test_the_main_job(run, births, tmp_path):
    flags = "--formula low~age+lwt+race+smoke --test-size 0.25 --costs 1 3 -o m.json --report r.html --json"
    fitted = run("fit", births, *flags.split()).json()
    assert (fitted["statistics"]["n_rows"], fitted["evaluation"]["n"]) == (142, 47)
    assert fitted["evaluation"]["sample"] == "held out"
    scored = pd.DataFrame(run("predict", "m.json", births, "--keep", "low").rows())
    assert list(scored.prediction == "1") == list(scored.p_1.astype(float) > 0.25)
    judged = run("evaluate", "m.json", births, "--json").json()
    assert judged["accuracy"] == pytest.approx((scored.low == scored.prediction).mean())
    assert judged["sample"] == "partly in-sample"
    assert "held" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--target lo", "Did you mean 'low'"),
        ("--target low --wieghts age", "Did you mean '--weights'"),
        ("--target lwt", "kind"),
        ("--formula low", "--target"),
        ("--target low --formula low~age", "not allowed"),
        ("--target low --reference race", "COLUMN=LEVEL"),
        ("--target low --test-size 25", "between 0 and 1"),
        ("--target low --level 95", "between 0 and 1"),
        ("--target low --penalty l1", "l1_ratio"),
        ("--formula low~age --report nowhere/r.html", "no folder"),
        ("--formula low~age --report m.json", "same name"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(run, births, tmp_path, flags, words):
    done = run("fit", births, *flags.split(), "-o", "m.json")
    assert done.status in (1, 2)
    assert done.err.startswith("error: ")
    assert words in done.err
    assert (done.out, list(tmp_path.iterdir())) == ("", [])


@pytest.mark.parametrize(
    ("flags", "words"),
    [("--penalty 0.1 --tests", "penalty"), ("--per weight=10", "weight"), ("--brant", "ordinal")],
)
def test_a_table_that_cannot_be_made_does_not_cost_the_model(run, births, tmp_path, flags, words):
    done = run("fit", births, "--formula", "low~age", *flags.split(), "-o", "m.json")
    assert done.status == 1
    assert words in done.err
    assert "saved in m.json" in done.err
    assert lk.load(tmp_path / "m.json").encoding.names == ["age"]


def test_contrasts_risks_and_joint_tests_are_the_librarys(run, births):
    flags = "--contrast age=20,30 --scale ratio --by smoke --risks race=black,white --test race,smoke --json"
    result = run("fit", births, "--formula", "low ~ age * smoke + race", *flags.split()).json()
    fit = lk.fit("low ~ age * smoke + race", births)
    for name, table in {
        "contrast": fit.contrast("age", [20, 30], by="smoke", scale="ratio"),
        "risks": fit.risks({"race": ["black", "white"]}, by="smoke"),
        "test": fit.test(["race", "smoke"]),
    }.items():
        numbers = table.select_dtypes(float)
        assert_allclose(pd.DataFrame(result[name])[numbers.columns].astype(float), numbers)


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("matched_infert", "Conditional"),
        ("mixed_cbpp", "herd"),
        ("survey_nhanes_women", "strata"),
        ("partial_wine", "Partial"),
    ],
)
def test_grouped_models_agree_with_r(run, name, shown):
    case = study(name)
    flags = [
        part
        for option, value in case["options"].items()
        for part in (f"--{option.replace('_', '-')}", *np.atleast_1d(value).astype(str))
    ]
    result = run("fit", case["data"], "--formula", case["formula"], *flags, "--json", "-o", "m.json").json()
    assert_agrees_with_r(lk.load("m.json"), case["checks"])
    assert_allclose([row["se"] for row in result["coefficients"]], lk.load("m.json").coefficients().se)
    assert shown in run("fit", case["data"], "--formula", case["formula"], *flags, "--tests").out
