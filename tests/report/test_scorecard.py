"""A model with bands, in its evaluation and its report."""

import html
import re

import numpy as np
import pandas as pd
import pytest

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


def loans(seed, shift=0.0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {"income": rng.normal(50 + shift, 10, 3000), "home": rng.choice(["own", "rent"], 3000)}
    )
    return data.assign(bad=(50 - data.income) / 10 + (data.home == "rent") - 2 > rng.logistic(size=3000))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("card") / "model.json"
    lk.fit("bad ~ woe(income) + bins(home)", loans(0)).save(path)
    return lk.load(path)


def words(model, tmp_path, *data):
    model.report(tmp_path / "report.html", *data)
    markup = re.sub(
        r"<style.*?</style>|<[^>]*>", " ", (tmp_path / "report.html").read_text("utf-8"), flags=re.S
    )
    return " ".join(html.unescape(markup).split())


def test_the_saved_model_alone_gives_bands_card_and_score_bands(model, tmp_path):
    text = words(model, tmp_path)
    for row in model.bins().itertuples():
        assert f"{row.band} {row.n:,} {row.events} {row.rate:.1%} {row.woe:.3f} {row.iv:.3f}" in text
    for row in model.scorecard(round=True)[1:].itertuples():
        assert f"{row.when} {row.points}" in text
    for row in model.score_bands().itertuples():
        assert f"{row.band} {row.n:,} {row.events} {row.rate:.1%}" in text
    assert "Drift" not in text


def test_new_rows_show_their_drift(model, tmp_path):
    new = loans(1, shift=-8)
    evaluation, psi = model.evaluate(new), model.stability(new).set_index("variable").psi
    assert re.search(rf"income +{psi.income:.4f} +large", str(evaluation))
    text = words(model, tmp_path, evaluation)
    assert f"income {psi.income:.3f} large" in text
    assert f"home {psi.home:.3f} little" in text
    assert "drifted far from the training rows in income and score" in text
    assert "drifted" not in words(model, tmp_path, loans(2))
