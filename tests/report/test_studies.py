"""Matched, multilevel, survey and partial-odds models in the summary, table, pictures and report."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support import study

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


def fitted(name):
    case = study(name)
    return lk.fit(case["formula"], case["data"], **case["options"])


def plain(markup):
    return " ".join(html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", markup, flags=re.DOTALL)).split())


@pytest.mark.parametrize(
    ("name", "everywhere"),
    [
        ("matched_infert", ["Conditional logistic", "matched by stratum", "83"]),
        ("mixed_cbpp", ["Multilevel binary", "(1 | herd) by Laplace", "0.64", "within a group"]),
        ("mixed_wine", ["Multilevel ordinal", "(1 | judge) by adaptive quadrature", "1.13"]),
        ("survey_nhanes_women", ["strata SDMVSTRA", "subpopulation women", "WTMEC2YR"]),
        ("partial_wine", ["Partial proportional odds", "names a threshold"]),
    ],
)
def test_every_view_says_what_the_model_is(name, everywhere, tmp_path):
    fit = fitted(name)
    fit.report(tmp_path / "report.html")
    views = [
        fit._repr_html_(),
        lk.table(fit, crude=True)._repr_html_(),
        (tmp_path / "report.html").read_text("utf-8"),
    ]
    for text in map(plain, views):
        assert [phrase for phrase in everywhere if phrase not in text] == []
        assert not re.search(r"\b(nan|None)\b", text)
    assert np.isnan(fit.evaluate().metrics.get("auc_lower", np.nan))  # its rows are not independent


def test_partial_odds_have_a_line_for_each_threshold():
    fit = fitted("partial_wine")
    frame = lk.table(fit).frame
    lines = frame[frame.Outcome.str.contains("rating >") & (frame.p != "")]
    assert [outcome[-1] for outcome in lines.Outcome] == list("1234")
    assert [float(cell.split()[0]) for cell in lines["OR (95% CI)"]] == pytest.approx(
        fit.odds_ratios().estimate[-4:].tolist(), abs=0.005
    )


def test_a_subpopulation_is_counted_alone():
    rows = pd.read_csv(study("survey_nhanes_women")["data"]).dropna().query("women == 1 and race == 1")
    counts = lk.table(fitted("survey_nhanes_women")).frame["Events/n"]
    assert counts[0] == f"{rows.HI_CHOL.sum():,.0f}/{len(rows):,}"


def test_the_caterpillar_ranks_the_groups_and_the_report_names_none(tmp_path):
    data = pd.read_csv(study("mixed_cbpp")["data"])
    fit = lk.fit(
        "incidence ~ period + (1 | herd)", data.assign(herd="farm" + data.herd.astype(str)), trials="size"
    )
    ax, effects = (
        lk.plot.group_effects(fit, ax=Figure().add_subplot()),
        fit.group_effects().sort_values("estimate"),
    )
    np.testing.assert_allclose(ax.lines[0].get_xdata(), effects.estimate)
    assert [label.get_text() for label in ax.get_yticklabels()] == effects.level.tolist()
    fit.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "Intercept by herd" in page
    assert "farm" not in page
    with pytest.raises(lk.DataError, match="Did you mean 'herd'"):
        lk.plot.group_effects(fit, "Herd")


def test_matched_rows_have_no_probability_of_their_own_to_draw():
    with pytest.raises(lk.DataError, match="matched set"):
        lk.plot.nomogram(fitted("matched_infert"))


def test_a_pool_is_tabled_and_drawn_over_its_imputations():
    data = pd.read_csv(study("pool_pima")["data"]).assign(heavy=lambda rows: rows.bmi > 30)
    imputations = [rows for _, rows in data.groupby("imputation")]
    pooled = lk.pool(lk.fit("type ~ glu + heavy", rows) for rows in imputations)
    paper, heavy = lk.table(pooled, crude=True), data.type[data.heavy]
    assert paper.frame["Events/n"][2].startswith(f"{heavy.sum() / 5:.0f}/{len(heavy) / 5:.0f} ")
    alone = lk.pool(lk.fit("type ~ heavy", rows) for rows in imputations).odds_ratios().iloc[1]
    assert (
        paper.frame["Crude OR (95% CI)"][2] == f"{alone.estimate:.2f} ({alone.lower:.2f}–{alone.upper:.2f})"
    )
    assert "Rubin's rules" in paper.frame.attrs["note"]
    points = lk.plot.effect(pooled, "heavy", ax=Figure().add_subplot()).lines[0]
    np.testing.assert_allclose(points.get_ydata(), pooled.risks(at={"heavy": [0, 1]}).estimate)


def test_a_pool_of_multilevel_models_is_tabled():
    data = pd.read_csv(study("mixed_contraception")["data"])
    pooled = lk.pool(lk.fit("use ~ age + (1 | district)", data.assign(age=data.age + k)) for k in (0, 1))
    assert "SD of intercepts by district" in lk.table(pooled).frame.Variable.tolist()
