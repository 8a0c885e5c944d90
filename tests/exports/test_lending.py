"""Scorecards worked by hand, and reasons against averages taken by brute force."""

import numpy as np
import pandas as pd
import pytest
from export_cases import bulk, case, random_model, training_rows

from logitkit import DataError
from logitkit.data.reading import read_table
from logitkit.exports.reasons import reasons
from logitkit.exports.scorecard import scorecard


def log_odds(model, frame):
    probabilities = bulk(model, frame)
    return np.log(probabilities[:, 1:].sum(axis=1) / probabilities[:, 0])


@pytest.mark.parametrize("penalized", [False, True])
@pytest.mark.parametrize("scale", [(600, 50, 20), (-100, 0.5, 7.5)])
def test_points_add_up_to_the_score_that_the_probability_implies(scale, penalized):
    formula = "y ~ x + log(size) * C(grade) + count:size + C(grade):band"
    model = random_model(formula, _banded(0), missing="impute", offset="exposure", penalized=penalized)
    card, rows = pd.DataFrame(scorecard(model.with_scale(*scale))), _banded(1)[:80]
    rows.loc[:5, "grade"] = 99
    fill = float(card.note[card.term == "x"].item().removeprefix("a missing x counts as "))

    totals = []
    for row in rows.to_dict("records"):
        grade = "(unseen)" if row["grade"] == 99 else f"{row['grade']:g}"
        facts = {
            "",
            f"grade is {grade}",
            f"band is {row['band']}",
            "x is missing" * np.isnan(row["x"]).item(),
        }
        values = row | {"": 1, "x": np.nan_to_num(row["x"], nan=fill), "log(size)": np.log(row["size"])}
        lines = card[[facts.issuperset(when.split(" and ")) for when in card.when]]
        totals.append(
            lines.points @ [np.prod([values[name] for name in per.split(" * ")]) for per in lines.per]
        )
    points, odds, pdo = scale
    np.testing.assert_allclose(
        totals, points + pdo * np.log2(np.exp(-log_odds(model, rows)) / odds), atol=1e-9
    )


def _banded(seed):
    frame = training_rows(seed=seed)
    return frame.assign(band=np.where(frame["count"] > 4, "high", "low"))


def test_every_design_column_has_its_line():
    model = case("binary-imputed").model
    card = pd.DataFrame(scorecard(model)).set_index("term")
    np.testing.assert_allclose(card.points[model.encoding.names], -20 / np.log(2) * model.slopes[0])
    assert "knots at" in card.note["spline(x)[2]"]
    assert "days since 1970" in card.note["day"]


@pytest.mark.parametrize(
    "formula", ["y ~ spline(size) + count + C(grade)", "y ~ log(size) * C(grade) + count * size"]
)
def test_a_reason_is_the_rise_over_the_same_row_with_that_variable_averaged(formula):
    frame = training_rows(150)[["y", "size", "count", "grade"]]
    model, rows = random_model(formula, frame), frame[:25]
    found = pd.DataFrame(reasons(model, read_table(rows), top=5, effects=True))
    for index, own in enumerate(log_odds(model, rows)):
        copies = rows.iloc[[index] * len(frame)]
        rises = pd.Series(
            {
                name: own - log_odds(model, copies.assign(**{name: frame[name].to_numpy()})).mean()
                for name in ("size", "count", "grade")
            }
        )
        rises = rises[rises > 0].sort_values(ascending=False)
        assert found.filter(like="reason").loc[index].dropna().tolist() == list(rises.index)
        np.testing.assert_allclose(found.filter(like="effect").loc[index].dropna(), rises, atol=1e-9)


def test_an_ordinal_risk_is_that_of_a_higher_class():
    frame = training_rows()
    model = random_model("y ~ size", frame, "ordinal")
    raised = log_odds(model, frame) > log_odds(model, frame[["size"]].mean().to_frame().T)
    assert (reasons(model, read_table(frame), 1)["reason_1"] == "size").tolist() == list(raised)


@pytest.mark.parametrize("sign", [1, -1])
def test_average_unseen_and_unscored_values_are_no_reason(sign):
    frame = training_rows().dropna()
    model = random_model("y ~ size + colour", frame)
    model.slopes *= sign
    rows = pd.DataFrame({"size": [frame["size"].mean(), None, 50 * sign], "colour": ["mauve", "red", None]})
    assert pd.DataFrame(reasons(model, read_table(rows))).isna().all(axis=None)


def test_reasons_do_not_depend_on_the_other_rows():
    model, rows, _ = case("binary")
    once = pd.DataFrame(reasons(model, read_table(rows)))
    many = pd.DataFrame(reasons(model, read_table(pd.concat([rows] * 600))))
    pd.testing.assert_frame_equal(many, pd.concat([once] * 600, ignore_index=True))


def test_refusals():
    binary, multinomial, table = (
        case("binary").model,
        case("multinomial").model,
        read_table(case("binary").rows),
    )
    for call, message in [
        (lambda: scorecard(multinomial), "needs a binary model"),
        (lambda: binary.scorecard(odds=0), "odds must be a positive number"),
        (lambda: binary.scorecard(points="600"), "points must be a number"),
        (lambda: reasons(multinomial, table), "Fit a binary model"),
        (lambda: reasons(binary, table, top=0), "at least 1"),
    ]:
        with pytest.raises(DataError, match=message):
            call()
