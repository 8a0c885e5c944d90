"""The model file. The samples were written by versions 1 and 2 of the format, and must stay readable."""

import json
import os
import random
import stat
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from support import assert_agrees_with_r, data_path, reference, study

import logitkit as lk
from logitkit.model import file
from logitkit.output import atomic_write

SAMPLES = Path(__file__).parent / "samples"
FORMAT_2 = SAMPLES / "format_2"
STUDIES = ["matched_infert", "mixed_contraception", "partial_wine", "pool_pima", "survey_nhanes"]
BIRTHS = pd.read_csv(data_path("birthwt.csv"))
pytestmark = pytest.mark.filterwarnings("ignore::logitkit.FindingWarning")


def rows_for(path):
    if path.stem in STUDIES:
        return pd.read_csv(study(path.stem)["data"])[:60]
    if path.stem == "matrix":
        return sparse.eye_array(12, 2**12, format="csr")
    name = path.stem.split("_")[0]
    return pd.read_csv(data_path(f"{'birthwt' if name in ('transforms', 'expressions') else name}.csv"))[::9]


@pytest.mark.parametrize("name", ["birthwt", "housing_multinomial", "housing_ordinal", "endometrial_firth"])
def test_saved_samples_give_rs_figures(name):
    model, case = lk.load(SAMPLES / f"{name}.json"), reference(name)
    assert_allclose(
        model.coefficients()[["estimate", "se"]].T, np.reshape([case["coef"], case["se"]], (2, -1)), rtol=1e-6
    )
    head = model.predict_proba(data_path(case["data"]))[:5]
    assert_allclose(head[:, 1] if model.kind == "binary" else head, case["fitted_head"], rtol=1e-6)


def test_the_saved_one_vs_rest_sample_gives_scikit_learns_probabilities():
    from sklearn.linear_model import LogisticRegression
    from sklearn.multiclass import OneVsRestClassifier

    X = pd.read_csv(data_path("iris.csv"))
    peer = OneVsRestClassifier(LogisticRegression(solver="newton-cholesky", tol=1e-12)).fit(
        X, X.pop("Species")
    )
    assert_allclose(lk.load(SAMPLES / "iris_ovr.json").predict_proba(X), peer.predict_proba(X), atol=1e-6)


def test_the_saved_sample_of_every_transform_equals_a_fresh_fit():
    data = BIRTHS.assign(age=BIRTHS.age.mask(BIRTHS.index % 9 == 0))
    fit = lk.fit(
        "low ~ spline(lwt) + log(age) + race * smoke + sqrt(ptl) + I(ftv**2)", data, missing="impute"
    )
    assert_allclose(
        lk.load(SAMPLES / "transforms.json").predict_proba(data), fit.predict_proba(data), rtol=1e-7
    )


@pytest.mark.parametrize("name", STUDIES)
def test_saved_samples_of_format_2_give_rs_figures(name):
    checks = [check for check in study(name)["checks"] if check["call"] in ("coefficients", "variances")]
    assert checks
    assert_agrees_with_r(lk.load(FORMAT_2 / f"{name}.json"), checks)


@pytest.mark.parametrize("path", sorted(FORMAT_2.glob("*.json")), ids=lambda path: path.stem)
def test_saved_samples_of_format_2_predict_as_they_did(path):
    expected = pd.read_csv(FORMAT_2 / "predictions.csv").query("model == @path.stem").p
    assert_allclose(lk.load(path).predict_proba(rows_for(path))[:12, -1], expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (
            "low ~ spline(age) + race * smoke",
            {"costs": (1, 3), "offset": "ht", "na": [-999], "cluster": "lwt"},
        ),
        ("low ~ age + race", {"firth": True}),
        ("low ~ 1", {"class_weight": "balanced"}),
        ("race ~ age + C(ui)", {}),
        ("race ~ age + C(ui)", {"penalty": 0.01, "l1_ratio": 0.5}),
        ("ptl ~ age + lwt", {"kind": "ordinal", "test_size": 0.2}),
    ],
)
def test_everything_is_identical_after_loading(tmp_path, formula, options):
    fit = lk.fit(formula, BIRTHS, **options)
    fit.save(tmp_path / "m.json")
    model = lk.load(tmp_path / "m.json")
    assert_array_equal(model.predict_proba(BIRTHS), fit.predict_proba(BIRTHS))
    assert_array_equal(model.predict(BIRTHS), fit.predict(BIRTHS), strict=True)
    assert_frame_equal(model.coefficients(), fit.coefficients(), check_exact=True)
    assert (str(model), model.statistics, model.na) == (str(fit), fit.statistics, fit.na)
    assert model.evaluate(BIRTHS).in_sample


def test_a_wide_model_is_as_large_as_its_slopes_that_are_not_zero(tmp_path):
    rng = np.random.default_rng(0)
    places = np.repeat(np.arange(300), 10), rng.zipf(1.3, 3000) % 2**20
    X, y = sparse.csr_array((np.ones(3000), places), (300, 2**20)), rng.integers(2, size=300)
    estimator = lk.LogisticRegression().fit(X, y)
    estimator.model_.save(tmp_path / "m.json")
    assert (tmp_path / "m.json").stat().st_size < 100 * np.count_nonzero(estimator.coef_) < 100_000
    model = lk.load(tmp_path / "m.json")
    assert_array_equal(model.slopes, estimator.coef_)
    assert_allclose(model.predict_proba(X), estimator.predict_proba(X), rtol=1e-12)
    assert model.evaluate((X, y)).metrics["accuracy"] == pytest.approx(estimator.score(X, y))
    assert "variables" not in vars(model.encoding)  # a million of them would take seconds to make


def test_the_file_holds_no_training_rows(tmp_path):
    data = pd.concat([BIRTHS[["low", "age", "race"]]] * 20)
    data = data.assign(
        name=[f"Patient {i}" for i in range(len(data))], ward=[f"Ward {i % 40}" for i in range(len(data))]
    )
    lk.fit("low", data, cluster="ward").save(tmp_path / "m.json")
    text = (tmp_path / "m.json").read_text()
    assert "Patient" not in text
    assert "Ward" not in text
    assert len(text) < 4_000


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"version": 1', '"version": 3, "novel": 0'), "newer.*Upgrade"),
        (lambda text: text.replace('"white"', '"whitf"'), "checksum"),
        (lambda text: text.replace('"intercepts": [', '"intercepts": [0,'), "coefficients do not match"),
        (lambda text: text.replace('"kind"', f'"deep": {"[" * 100_000}, "kind"'), "damaged"),
        (lambda text: "", "not a logitkit model"),
        (lambda text: '{"format": "other", "version": 1}', "not a logitkit model"),
    ],
)
def test_a_bad_file_says_what_is_wrong(tmp_path, change, words):
    (tmp_path / "m.json").write_text(change((SAMPLES / "birthwt.json").read_text()))
    with pytest.raises(lk.DataError, match=words):
        lk.load(tmp_path / "m.json")


@pytest.mark.parametrize("version", [1, 2])
def test_layout_is_no_damage(tmp_path, version):
    path = SAMPLES / "transforms.json"
    if version == 2:
        lk.load(path).save(path := tmp_path / "m.json")
    document = json.loads(
        path.read_text(), parse_float=lambda text: int(float(text)) if text.endswith(".0") else float(text)
    )
    assert document["version"] == version
    (tmp_path / "m.json").write_text(json.dumps(document, sort_keys=True), encoding="utf-8-sig")
    assert_array_equal(lk.load(tmp_path / "m.json").slopes, document["slopes"])


def figures(node):
    """Each place in a JSON document that holds a float."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, float):
            yield node, key
        elif isinstance(value, dict | list):
            yield from figures(value)


def test_the_checksum_covers_every_figure(tmp_path):
    lk.load(SAMPLES / "endometrial_firth.json").save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    places = list(figures(document))
    assert len(places) > 40
    for node, key in places:
        value = node[key]
        node[key] = np.nextafter(value, np.inf)
        path.write_text(json.dumps(document))
        with pytest.raises(lk.DataError, match="checksum"):
            lk.load(path)
        node[key] = value


def test_limits_that_are_infinite_or_unknown_come_back(tmp_path):
    model = lk.load(SAMPLES / "endometrial_firth.json")
    model.profile[:, 1] = -np.inf, np.inf, np.nan
    model.covariance[1, 1], model.covariance[2, 2] = np.inf, np.nan
    model.save(tmp_path / "m.json")
    loaded = lk.load(tmp_path / "m.json")
    assert_array_equal(loaded.profile, model.profile)
    assert_array_equal(loaded.covariance.diagonal(), model.covariance.diagonal())


def test_limits(tmp_path, monkeypatch):
    with (tmp_path / "huge.json").open("wb") as huge:
        huge.truncate(2 * file.MAX_FILE_BYTES)
    for name, words in (("huge.json", "limit of 1 GiB"), ("absent.json", "No such file"), ("", "directory")):
        with pytest.raises(lk.DataError, match=words):
            lk.load(tmp_path / name)
    monkeypatch.setattr(file, "MAX_COVARIANCE_SIZE", 5)
    with pytest.warns(lk.FindingWarning, match="no standard errors"):
        lk.load(SAMPLES / "birthwt.json").save(tmp_path / "m.json")
    assert lk.load(tmp_path / "m.json").coefficients().se.isna().all()


def mutated(node, chance):
    """One value of a JSON document replaced, removed or repeated."""
    key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if isinstance(node[key], dict | list) and node[key] and chance.random() < 0.8:
        mutated(node[key], chance)
    elif (roll := chance.random()) < 0.2:
        del node[key]
    elif roll < 0.4 and isinstance(node, list):
        node.append(node[key])
    else:
        node[key] = chance.choice(
            [None, True, False, 0, -1, 0.5, 1e308, 10**30, "", "age", "ovr", [], [[]], {}]
        )


@pytest.mark.parametrize("path", sorted(SAMPLES.rglob("*.json")), ids=lambda path: path.stem)
def test_a_mutated_file_is_refused_or_works(tmp_path, path):
    rows, chance, loaded = rows_for(path), random.Random(path.stem), 0
    for _ in range(150):
        document = json.loads(path.read_text())
        del document["checksum"]  # it would catch most before the other checks could
        mutated(document, chance)
        (tmp_path / "m.json").write_text(json.dumps(document))
        with warnings.catch_warnings(action="ignore"):
            try:
                model = lk.load(tmp_path / "m.json")
                model.predict(rows)
                if path.stem != "matrix":  # whose thousands of coefficients are slow to print
                    str(model)
                loaded += 1
            except lk.DataError:
                pass
    assert 0 < loaded < 120


@pytest.mark.skipif(os.name != "posix", reason="needs permissions and links")
def test_a_write_keeps_the_link_and_the_permissions_or_leaves_all_alone(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("earlier")
    real.chmod(0o600)
    link.symlink_to(real)
    with pytest.raises(KeyboardInterrupt), atomic_write(link) as half:
        half.write("half")
        raise KeyboardInterrupt
    assert (real.read_text(), len(list(tmp_path.iterdir()))) == ("earlier", 2)
    with atomic_write(link) as whole:
        whole.write("later")
    assert (real.read_text(), link.is_symlink(), stat.S_IMODE(real.stat().st_mode)) == ("later", True, 0o600)
