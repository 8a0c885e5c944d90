"""The report, as text and in a browser."""

import html
import json
import os
import re
import shutil
import subprocess

import matplotlib
import numpy as np
import pandas as pd
import pytest
from support import data_path, reference

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")

BIRTHS = pd.read_csv(data_path("birthwt.csv")).drop(columns="bwt", errors="ignore")
SCRIPT, FORMULA, CITIES = "<script>document.title='x'</script>", r"$\x$", ["東京", "北京市", "서울"]


def page(model, tmp_path, *data):
    model.report(tmp_path / "report.html", *data)
    return (tmp_path / "report.html").read_text(encoding="utf-8")


def words(markup):
    return " ".join(html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", markup, flags=re.DOTALL)).split())


def test_it_leads_with_plain_words_and_its_figures_are_rs(tmp_path):
    case, settings = reference("birthwt"), dict(matplotlib.rcParams.copy())
    text = words(page(lk.fit("low", BIRTHS, features=case["features"]), tmp_path))
    opening = text[: text.index("What the variables do")]
    for expected in [
        "“low” being 1 rather than 0",
        "189 rows",
        f"AUC {case['auc']['estimate']:.3f}",
        "flatter",
    ]:
        assert expected in opening
    smoke = case["terms"].index("smoke")
    ratios = np.exp([case["coef"][smoke], case["wald_ci"]["lower"][smoke], case["wald_ci"]["upper"][smoke]])
    assert "smoke {:.3f} {:.3f} – {:.3f}".format(*ratios) in text
    assert "held out" not in text
    assert dict(matplotlib.rcParams.copy()) == settings


@pytest.mark.parametrize(
    ("arguments", "options", "expected"),
    [
        (("Species ~ `Petal.Width`", "iris.csv"), {}, ["Firth", "separation", "Species = virginica"]),
        (("rating ~ temp", "wine.csv"), {"kind": "ordinal"}, ["from 1 up to 5", "Threshold 4|5", "kappa"]),
        (("ncases ~ alcgp", "esoph.csv"), {"trials": "ntotal"}, ["out of “ntotal”", "n = 975"]),
        (("low ~ lwt", "birthwt.csv"), {"penalty": "cv", "test_size": 0.3}, ["Cross-validation", "held out"]),
        (("low ~ 1", "birthwt.csv"), {}, ["no variables", "never picks the class 1"]),
    ],
    ids=["multinomial", "ordinal", "trials", "penalized", "null"],
)
def test_every_kind_of_model(arguments, options, expected, tmp_path):
    formula, name = arguments
    text = words(page(lk.fit(formula, data_path(name), **options), tmp_path))
    assert [phrase for phrase in expected if phrase not in text] == []
    assert not re.search(r"\b(nan|None)\b", text)


def test_a_loaded_model_with_no_rows_or_rows_of_one_class(tmp_path):
    lk.fit("low ~ age", BIRTHS).save(tmp_path / "model.json")
    model = lk.load(tmp_path / "model.json")
    assert "was not evaluated" in words(page(model, tmp_path))
    text = words(page(model, tmp_path, BIRTHS[BIRTHS.low == 0]))
    assert "only 0 of the class 1" in text
    assert not re.search(r"\bnan\b", text)


def test_an_odds_ratio_just_above_one_is_drawn_right_of_one(tmp_path):
    markup = page(lk.fit("low ~ smoke", BIRTHS.assign(smoke=BIRTHS.smoke * 1e12)), tmp_path)
    one, estimate = (float(re.search(rf'<{tag} style="left:([\d.]+)%', markup)[1]) for tag in "ub")
    assert estimate > one + 20


def test_it_holds_no_rows_and_stays_small(tmp_path):
    rng, n = np.random.default_rng(0), 60_000
    data = {"patient": [f"secret-{i}" for i in range(n)], "x": rng.normal(size=n), "y": rng.random(n) < 0.4}
    data["site"] = np.char.add("s", rng.integers(10_000, size=n).astype(str))
    data["x"][0] = 7.654321
    markup = page(lk.fit("y", data, categorical=["site"], penalty=1e-3), tmp_path)
    assert len(markup) < 200_000
    assert "50 strongest of 9,9" in markup
    assert "patient" in markup
    assert "secret" not in markup
    assert "7.6543" not in markup


# The report allows no script, so a page around it does the measuring, at the widths of a phone and a desktop.
PROBE = """<!DOCTYPE html><iframe src="report.html" width="360"></iframe>
<iframe src="report.html" width="1280"></iframe><pre></pre><script>
onload = () => document.querySelector("pre").textContent = JSON.stringify([frames[0], frames[1]].map(view => {
  const page = view.document, all = selector => [...page.querySelectorAll(selector)];
  const outside = text => {
    const inner = text.getBoundingClientRect(), outer = text.closest("svg").getBoundingClientRect();
    return inner.left < outer.left - 2 || inner.right > outer.right + 2;
  };
  return {
    title: page.title,
    text: page.body.innerText,
    labels: all("svg text").map(text => text.textContent),
    cut_off: all("svg text").filter(outside).map(text => text.textContent),
    pictures: all("svg").map(svg => svg.getBoundingClientRect().width),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    active: all("script, iframe, object, embed, [src], [onload], [onerror]").length,
    requests: view.performance.getEntriesByType("resource").length,
  };
}));
</script>"""


def in_chromium(folder):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("there is no chromium on PATH")
    (folder / "probe.html").write_text(PROBE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *flags.split(),
        f"--user-data-dir={folder / 'profile'}",
        (folder / "probe.html").as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", dom, re.DOTALL)[1]))


def test_in_a_browser_names_stay_text_and_the_page_fits(tmp_path):
    rng, target = np.random.default_rng(1), "</title><img src=x>"
    data = {SCRIPT: rng.normal(size=300), FORMULA: rng.choice(CITIES, 300)}
    data[target] = rng.choice(["<b>はい</b>", "아니요"], 300)
    markup = page(lk.fit(target, data), tmp_path)
    assert "://" not in markup
    for view in in_chromium(tmp_path):
        assert view["title"] == f"Predicting {target}"
        assert all(name in view["text"] for name in (SCRIPT, FORMULA, "<b>はい</b>", *CITIES))
        assert {FORMULA, "아니요", *CITIES} <= set(view["labels"])
        assert (view["active"], view["requests"], view["overflow"], view["cut_off"]) == (0, 0, 0, [])
        assert len(view["pictures"]) == 9
        assert min(view["pictures"]) > 280
