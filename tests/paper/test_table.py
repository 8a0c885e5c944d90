"""A paper's table: its figures against statsmodels and pandas, and each format read back."""

import html
import re
import shutil
import subprocess
import sys

import docx
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from markdown_it import MarkdownIt
from matplotlib.figure import Figure
from support import data_path

import logitkit as lk
from logitkit import table

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")

BIRTHS = pd.read_csv(data_path("birthwt.csv"))
OR = "OR (95% CI)"
AWKWARD = ["<b>x</b>", "a|b", r"\input{f}", "=1+2", "50% & $5_#", "[*x*](y)", "a--b~^"]


def cells(paper, column):
    frame = paper.frame
    return dict(zip((frame.Variable + " " + frame.Level).str.strip(), frame[column], strict=True))


def expected(formula, data, term, per=1):
    fitted = smf.logit(formula, data).fit(disp=False)
    return "{:.2f} ({:.2f}–{:.2f})".format(
        *np.exp(per * np.r_[fitted.params[term], fitted.conf_int().loc[term]])
    )


def test_ratios_references_and_counts():
    paper = table(lk.fit("low ~ lwt + race", BIRTHS))
    ratios, counts = cells(paper, OR), cells(paper, "Events/n")
    assert ratios["race black"] == "1 (reference)"
    assert ratios["race white"] == expected("low ~ lwt + race", BIRTHS, "race[T.white]")
    assert ratios["lwt"] == "0.985 (0.973–0.997)"
    for race, low in BIRTHS.groupby("race").low:
        assert counts[f"race {race}"] == f"{low.sum()}/{len(low)} ({low.mean():.0%})"
    assert all(
        words in paper.frame.attrs["note"]
        for words in ("low = 1", "n = 189; 59 events", "maximum likelihood; Wald")
    )


def test_crude_ratios_are_of_each_variable_alone_on_the_same_rows():
    data = BIRTHS.assign(age=BIRTHS.age.mask(BIRTHS.index % 5 == 0))
    paper = table(lk.fit("low ~ age + race * lwt", data), crude=True, per={"lwt": 50})
    crude = cells(paper, f"Crude {OR}")
    assert crude["race white"] == expected("low ~ race", data.dropna(), "race[T.white]")
    assert expected("low ~ lwt", data.dropna(), "lwt", per=50) in crude.values()
    assert {text for name, text in crude.items() if "×" in name} == {""}
    assert "38 rows with missing values left out" in paper.frame.attrs["note"]


def test_models_share_lines_and_those_of_other_rows_get_their_own_counts():
    small, large = lk.fit("low ~ race", BIRTHS), lk.fit("low ~ age + race", BIRTHS)
    young = lk.fit("low ~ race", BIRTHS[BIRTHS.age < 25], reference={"race": "white"})
    paper = table({"A": small, "B": large, "Young": young})
    assert cells(paper, f"A {OR}")["age"] == ""
    assert cells(paper, f"B {OR}")["race other"] == expected("low ~ age + race", BIRTHS, "race[T.other]")
    assert cells(paper, f"Young {OR}")["race white"] == "1 (reference)"
    assert [name for name in paper.frame if "Events" in name] == ["A Events/n", "Young Events/n"]
    assert cells(paper, f"Young {OR}")["Observations"] == str((BIRTHS.age < 25).sum())


def test_models_of_different_outcomes_are_headed_by_them():
    paper = table([lk.fit("low ~ age", BIRTHS), lk.fit("smoke ~ age", BIRTHS)])
    assert cells(paper, f"smoke = 1 {OR}")["age"].startswith("0.98")


def test_trials_and_frequencies_count_and_sampling_weights_do_not():
    esoph, housing = pd.read_csv(data_path("esoph.csv")), pd.read_csv(data_path("housing.csv"))
    sums = esoph[esoph.alcgp == "120+"][["ncases", "ntotal"]].sum()
    counts = cells(table(lk.fit("ncases ~ alcgp", esoph, trials="ntotal")), "Events/n")
    assert counts["alcgp 120+"].startswith("{}/{} ".format(*sums))

    frame = table(lk.fit("Sat ~ Cont", housing, weights="Freq")).frame.set_index(["Outcome", "Level"])
    n = housing[housing.Cont == "Low"].groupby("Sat").Freq.sum()
    assert frame["Events/n"]["Sat = Medium against High", "Low"].startswith(f"{n['Medium']}/{n.sum()} ")
    ordinal = lk.fit("Sat ~ Cont", housing, weights="Freq", order=["Low", "Medium", "High"])
    assert cells(table(ordinal), "n")["Cont Low"] == str(n.sum())

    survey = table(lk.fit("low ~ race", BIRTHS, sampling_weights="lwt"))
    assert cells(survey, "Events/n")["race black"] == "11/26"
    assert "n = 189, unweighted" in survey.frame.attrs["note"]


def test_a_stream_gives_the_same_table(tmp_path):
    data = BIRTHS.sample(5000, replace=True, random_state=0)
    data.assign(age=data.age.mask(data.age > 35)).to_csv(tmp_path / "rows.csv", index=False)
    fits = [lk.fit("low ~ age + race + smoke", tmp_path / "rows.csv", memory_limit=m) for m in (None, "20kB")]
    assert str(table(fits[0])) == str(table(fits[1]))


def test_a_loaded_model_has_ratios_and_no_counts(tmp_path):
    lk.fit("low ~ race", BIRTHS).save(tmp_path / "model.json")
    model = lk.load(tmp_path / "model.json")
    assert list(table(model).frame) == ["Outcome", "Variable", "Level", OR, "p", "p overall"]
    with pytest.raises(lk.DataError, match="training rows"):
        table(model, crude=True)


def test_labels():
    labels = {"low": "small baby", "lwt": "Weight", "race": "Race", "race[black]": "Black", "other": "Other"}
    paper = table(lk.fit("low ~ race * log(lwt)", BIRTHS), labels=labels)
    names = set(cells(paper, OR))
    assert {"Race Black", "Race Other", "Race white", "log(Weight)", "Race: Other × log(Weight)"} <= names
    assert str(paper).startswith("Odds ratios for small baby (low = 1)")


@pytest.fixture(scope="module")
def awkward():
    rng = np.random.default_rng(0)
    data = {"<i>g</i>": rng.choice(AWKWARD, 400), "y": rng.choice(["no", "<u>yes"], 400)}
    return table({"$m_1$": lk.fit("y", data, event="<u>yes")})


def test_users_text_stays_text(awkward, tmp_path):
    for ending in ("html", "md", "csv", "docx"):
        awkward.save(tmp_path / f"table.{ending}")
    markdown = MarkdownIt("commonmark").enable("table").render((tmp_path / "table.md").read_text("utf-8"))
    for page in (markdown, (tmp_path / "table.html").read_text("utf-8"), awkward._repr_html_()):
        assert not re.search(r"<(b|i|u|a|em)\b", page)
        shown = {html.unescape(cell).strip() for cell in re.findall(r"<t[dh][^>]*>([^<]*)</t[dh]>", page)}
        assert {"<i>g</i>", *AWKWARD} <= shown
    levels = pd.read_csv(tmp_path / "table.csv").Level
    assert set(levels) == {*AWKWARD, "'=1+2"} - {"=1+2"}
    rows = docx.Document(tmp_path / "table.docx").tables[0].rows
    assert [[cell.text for cell in row.cells] for row in rows[3:]] == awkward.frame.iloc[
        :, 2:-1
    ].to_numpy().tolist()


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX")
def test_latex_compiles(awkward, tmp_path):
    rng = np.random.default_rng(1)
    long = table(lk.fit("y ~ C(g)", {"g": np.arange(3000) % 70, "y": rng.integers(2, size=3000)}))
    awkward.save(tmp_path / "a.tex")
    long.save(tmp_path / "b.tex")
    packages = r"\usepackage[T1]{fontenc}\usepackage{lmodern,booktabs,graphicx,longtable}"
    body = r"\begin{document}\input{a}\clearpage\input{b}\end{document}"
    (tmp_path / "main.tex").write_text(r"\documentclass{article}" + packages + body)
    subprocess.run(["pdflatex", "-halt-on-error", "main"], cwd=tmp_path, check=True, capture_output=True)
    text = subprocess.check_output(["pdftotext", "-layout", "main.pdf", "-"], cwd=tmp_path, encoding="utf-8")
    assert all(words in text for words in [*AWKWARD, cells(long, OR)["g 69"]])


def test_latex_escapes(awkward, tmp_path):
    awkward.save(tmp_path / "table.tex")
    text = (tmp_path / "table.tex").read_text("utf-8")
    assert r"50\% \& \$5\_\#" in text
    assert r"\input{" not in text


def test_the_picture_draws_each_ratio_on_its_line(tmp_path):
    fit = lk.fit("low ~ lwt + race", BIRTHS)
    ax = table(fit).plot(Figure().add_subplot())
    lines = {text.xy[1]: text.get_text().strip() for text in ax.texts if text.get_text().strip().isalpha()}
    drawn = {lines[y]: x for (x, y), _ in ax.collections[0].get_segments()}
    assert drawn == pytest.approx(
        dict(zip(["lwt", "other", "white"], fit.odds_ratios().lower[1:], strict=True))
    )
    table(fit).save(tmp_path / "forest.PNG")
    assert (tmp_path / "forest.PNG").read_bytes().startswith(b"\x89PNG")


def test_it_never_replaces_the_data(tmp_path):
    BIRTHS.to_csv(tmp_path / "births.csv", index=False)
    with pytest.raises(lk.DataError, match="is an input"):
        table(lk.fit("low ~ age", tmp_path / "births.csv")).save(tmp_path / "births.csv")


def test_word_names_its_extra(awkward, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "docx", None)
    monkeypatch.delitem(sys.modules, "logitkit.paper.word", raising=False)
    monkeypatch.delattr("logitkit.paper.word", raising=False)
    with pytest.raises(lk.DataError, match=r"logitkit\[word\]"):
        awkward.save(tmp_path / "table.docx")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: table([]), "needs the result"),
        (lambda fit: table(BIRTHS), "needs the result"),
        (lambda fit: table(fit, per={"Age": 10}), "Did you mean 'age'"),
        (lambda fit: table(fit, per=10), "mapping"),
        (lambda fit: table(fit, labels={"rase": "Race"}), "Did you mean 'race'"),
        (lambda fit: table(fit).save("table.doc"), r"\.docx"),
        (lambda fit: table(lk.fit("low ~ 1", BIRTHS)), "no terms"),
    ],
)
def test_a_wrong_argument_names_the_fix(call, message):
    with pytest.raises(lk.DataError, match=message):
        call(lk.fit("low ~ age + race", BIRTHS))


def test_bands_are_levels_and_learnt_ones_get_a_caveat():
    paper = table(lk.fit("low ~ bins(lwt, edges=[110]) + I(age > 30)", BIRTHS), crude=True)
    light, counts = BIRTHS.low[BIRTHS.lwt < 110], cells(paper, "Events/n")
    assert counts["lwt (-inf, 110)"].startswith(f"{light.sum()}/{len(light)} ")
    assert f"/{(BIRTHS.age > 30).sum()} " in counts["I(age > 30) True"]
    assert "learning" not in str(paper)
    learnt = lk.fit("low ~ bins(lwt)", BIRTHS)
    assert all("learning of the bands" in " ".join(str(each).split()) for each in (learnt, table(learnt)))


def test_a_spline_is_its_contrast_and_a_main_effect_says_where_it_holds(tmp_path):
    fit = lk.fit("low ~ spline(age) + smoke * ui", BIRTHS)
    odds = [p / (1 - p) for p in fit.predict_proba({"age": [19, 26], "smoke": [0, 0], "ui": [0, 0]})[:, 1]]
    ratio = f"{odds[1] / odds[0]:.2f}"
    paper = table(fit, labels={"ui": "Irritable", 0: "no"})
    ratios = cells(paper, OR)
    assert ratios["age, 26 vs 19"].startswith(ratio)
    assert ratios["smoke 1"].endswith(" at Irritable = no")
    assert cells(paper, "Events/n")["smoke 1"] == "30/74 (41%)"
    assert "[a] At Irritable = no." in str(paper)

    fit.report(tmp_path / "report.html")
    forest = [
        label.get_text() for label in lk.plot.odds_ratios(fit, ax=Figure().add_subplot()).get_yticklabels()
    ]
    assert forest == ["spline(age), 26 vs 19", "smoke at ui = 0", "ui at smoke = 0", "smoke:ui"]
    for text in (str(fit).partition("\nOdds ratios")[2], (tmp_path / "report.html").read_text("utf-8")):
        assert all(name in text for name in forest)
        assert "spline(age)[" not in text


def test_a_penalty_keeps_the_reference():
    plain, ridge = (lk.fit("low ~ race", BIRTHS, **options) for options in ({}, {"penalty": 1e-8}))
    assert cells(table(ridge), "OR") == {
        "race black": "1 (reference)",
        "race other": "0.81",
        "race white": "0.43",
    }
    assert re.search(r"race\[white\] +0\.430\n", str(ridge))
    assert cells(table(plain), OR)["race white"].startswith("0.43 ")


def test_a_nested_slope_is_no_ratio_of_ratios():
    paper = table(lk.fit("low ~ race / lwt", BIRTHS), per={"lwt": 50})
    own = expected("low ~ lwt", BIRTHS[BIRTHS.race == "black"], "lwt", per=50)
    assert cells(paper, OR)["lwt, where race = black, per 50"] == own
    assert "×" not in str(paper)


def test_the_note_gives_each_crude_fit_its_own_method():
    data = BIRTHS.assign(flag=(BIRTHS.low == 1) & (BIRTHS.index % 9 == 0))
    note = table(lk.fit("low ~ flag + age + lwt", data), crude=True).frame.attrs["note"]
    assert "Crude: Binary logistic regression by maximum likelihood; Wald" in note
    assert re.search(r"Crude for flag[^.]*profile", note)


def test_crude_ratios_owe_nothing_to_the_other_terms():
    data = BIRTHS.assign(white=BIRTHS.race == "white")
    paper = table(lk.fit("low ~ white + race", data), crude=True)
    assert cells(paper, f"Adjusted {OR}")["race white"] == "left out"
    assert cells(paper, f"Crude {OR}")["race other"] == expected("low ~ race", data, "race[T.other]")
    crude = cells(table(lk.fit("low ~ 0 + race + age", data), crude=True), f"Crude {OR}")
    assert crude["age"] == expected("low ~ age", data, "age")


def test_a_variable_of_several_levels_gets_an_overall_p():
    def ratio_test(full, reduced):
        gain = smf.logit(full, BIRTHS).fit(disp=False).llf - smf.logit(reduced, BIRTHS).fit(disp=False).llf
        return f"{np.exp(-gain):.3f}"  # chi-squared on 2 df

    paper = table(lk.fit("low ~ lwt + race + smoke", BIRTHS), crude=True)
    crude, adjusted = (
        ratio_test("low ~ race", "low ~ 1"),
        ratio_test("low ~ lwt + race + smoke", "low ~ lwt + smoke"),
    )
    assert re.search(rf"^race +{crude} +{adjusted}\n", str(paper), re.MULTILINE)
    assert {k: p for k, p in cells(paper, "Adjusted p overall").items() if p} == {"race black": adjusted}
    assert "all its levels together (likelihood ratio)" in paper.frame.attrs["note"]
    for formula in ("low ~ race * lwt", "low ~ race - 1"):
        assert "p overall" not in table(lk.fit(formula, BIRTHS)).frame


def test_a_placeholder_under_separation_is_not_reported():
    data = BIRTHS.assign(g=BIRTHS.index % 12, town=np.where((BIRTHS.low == 0) & (BIRTHS.age > 33), "z", "a"))
    paper = table(lk.fit("low ~ lwt + town + (1 | g)", data))
    assert (cells(paper, OR)["town z"], cells(paper, "p")["town z"]) == ("not estimable", "")
