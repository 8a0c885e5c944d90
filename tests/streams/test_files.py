"""Files above `memory_limit` give what the same files give in memory."""

import json
import os
import signal
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import pytest

import logitkit as lk
from logitkit import progress
from logitkit.cli import main
from logitkit.data.reading import formats
from logitkit.streams import is_large, size_in_bytes
from logitkit.streams.source import BatchSource
from logitkit.streams.spill import Spill

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.findings.FindingWarning")

MAIN = "y ~ age + income + stamp + region"
CASES = {
    "binary": (MAIN, {}),
    "every column": ("y", {"features": ["age", "income", "region"]}),
    "multinomial": ("grade ~ age + income + region", {}),
    "ordinal": ("grade ~ age + income + region", {"order": ["low", "mid", "top"]}),
    "transforms": ("y ~ spline(age) + log(income) * region", {}),
    "imputed": (MAIN, {"missing": "impute", "weights": "copies"}),
    "frequency weights": (MAIN, {"weights": "copies", "covariance": "hc1"}),
    "sampling weights": (MAIN, {"sampling_weights": "share"}),
    "class weights": (MAIN, {"class_weight": "balanced"}),
    "clusters": (MAIN, {"cluster": "site"}),
    "leverage": (MAIN, {"covariance": "hc3"}),
    "trials and offset": ("wins ~ age + region", {"trials": "tries", "offset": "share"}),
    "collinear": ("y ~ age + I(age**1) + region", {}),
    "numbers as levels": ("y ~ age + site", {"categorical": ["site"], "reference": {"site": 7}}),
}
PENALTIES = {
    "ridge": (MAIN, {"penalty": 0.01}),
    "lasso": (MAIN, {"penalty": 0.02, "l1_ratio": 1.0}),
    "multinomial elastic net": ("grade ~ age + income + region", {"penalty": 0.01, "l1_ratio": 0.5}),
    "ordinal lasso": (
        "grade ~ age + region",
        {"penalty": 0.01, "l1_ratio": 1, "order": ["low", "mid", "top"]},
    ),
    "signs": (MAIN, {"signs": {"age": "-"}}),
}


def write_parts(frame, folder, suffix, count=4):
    for number, span in enumerate(np.array_split(np.arange(len(frame)), count)):
        part, path = frame.iloc[span], folder / f"part{number}.{suffix}"
        part.to_csv(path, index=False) if suffix == "csv" else part.to_parquet(path, index=False)
    return str(folder / f"*.{suffix}")


@pytest.fixture(scope="module")
def csv(rows, tmp_path_factory):
    return write_parts(rows, tmp_path_factory.mktemp("csv"), "csv")


def streamed(formula, data, **options):
    fit = lk.fit(formula, data, memory_limit=1, **options)
    assert fit.training.prepared.block is None
    return fit


@pytest.mark.parametrize("case", CASES)
def test_same_fit_as_in_memory(case, csv, assert_same_fit):
    formula, options = CASES[case]
    assert_same_fit(streamed(formula, csv, **options), lk.fit(formula, csv, **options))


@pytest.mark.parametrize("case", PENALTIES)
def test_same_penalised_fit_as_in_memory(case, csv, rows):
    formula, options = PENALTIES[case]
    found, expected = streamed(formula, csv, **options), lk.fit(formula, csv, **options)
    assert found.training.solution.value == pytest.approx(expected.training.solution.value, rel=1e-7)
    assert np.array_equal(found.slopes == 0, expected.slopes == 0)
    np.testing.assert_allclose(found.predict_proba(rows), expected.predict_proba(rows), atol=1e-3)


def test_parquet_gives_the_fit_of_the_frame(rows, tmp_path, assert_same_fit):
    assert_same_fit(streamed(MAIN, write_parts(rows, tmp_path, "parquet")), lk.fit(MAIN, rows))


def test_a_category_that_only_the_last_file_declares(rows, tmp_path, assert_same_fit):
    frame = rows.replace({"west": "central"})  # which sorts first, and so is the reference
    for name, part in ("a", frame[:3000]), ("b", frame[3000:]):
        part.astype({"region": "category"}).to_parquet(tmp_path / f"{name}.parquet", index=False)
    assert_same_fit(streamed(MAIN, tmp_path / "*.parquet"), lk.fit(MAIN, frame))


def test_evaluation_tests_and_margins(csv):
    found, expected = streamed(MAIN, csv), lk.fit(MAIN, csv)
    metrics = expected.evaluate().metrics
    for evaluation in found.evaluate(), expected.evaluate(csv, memory_limit=1):
        assert np.array_equal(evaluation.confusion, expected.evaluate().confusion)
        assert evaluation.in_sample
        for name in "n", "log_loss", "brier", "auc":
            assert evaluation.metrics[name] == pytest.approx(
                metrics[name], rel=1e-4 if name == "auc" else 1e-9
            )
    pd.testing.assert_frame_equal(found.tests(), expected.tests(), rtol=1e-6)
    pd.testing.assert_frame_equal(found.margins(), expected.margins(), rtol=1e-6)


def test_what_needs_all_rows_says_so(csv):
    fit = streamed(MAIN, csv)
    for feature in fit.influence, fit.validate:
        with pytest.raises(lk.DataError, match="memory_limit"):
            feature()


def test_the_command_holds_rows_out(csv, rows, capsys):
    words = ["fit", csv, "--formula", MAIN, "--memory-limit", "1kB", "--test-size", "0.25", "--json"]
    assert main(words) == 0
    result, complete = json.loads(capsys.readouterr().out), len(rows.dropna())
    assert result["statistics"]["n_rows"] + result["evaluation"]["n"] == complete
    assert result["evaluation"]["n"] == pytest.approx(complete / 4, abs=15)


@pytest.mark.parametrize(
    ("early", "late"),
    [
        (["1", "2", "3"], ["1.5", "2.5"]),
        (["1.50", "2.00", "NA"], ["1.50", "red", "green", "blue"]),
        (["12345", "54321"], ["01234", "12345"]),
        ([""], ["a", "b"]),
        ([""], ["0.5", "2", "4"]),
        (["true", "false"], ["true", ""]),
    ],
    ids=["fractions", "words", "leading zeros", "first words", "first numbers", "gaps in truth values"],
)
def test_a_type_that_shows_late(early, late, tmp_path, assert_same_fit):
    random = np.random.default_rng(1)
    for name, cells, n in ("a", early, 100), ("b", late, 400):
        frame = pd.DataFrame({"x": random.choice(cells, n), "y": random.integers(0, 2, n)})
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    assert_same_fit(streamed("y ~ x", tmp_path / "*.csv"), lk.fit("y ~ x", tmp_path / "*.csv"))


def test_a_late_stray_word_is_found_by_file_and_row(tmp_path):
    frame = pd.DataFrame({"x": np.linspace(0, 1, 200).astype(str), "y": np.arange(200) % 2})
    frame.loc[160, "x"] = "oops"
    with pytest.raises(lk.DataError, match=r"'oops' in row 12 of .*part3.csv"):
        streamed("y ~ x", write_parts(frame, tmp_path, "csv"))


@pytest.fixture(scope="module")
def tall(tmp_path_factory):
    random = np.random.default_rng(2)
    X = random.normal(size=(300_000, 3)) * [1, 1e3, 1e-3] + [0, 1e6, 5]
    y = X[:, 0] - (X[:, 1] - 1e6) / 2e3 + random.logistic(size=len(X)) > 3
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y).sort_values("y")
    return frame, write_parts(frame, tmp_path_factory.mktemp("tall"), "parquet", 6)


@pytest.mark.parametrize(
    ("options", "most"),
    [("", 8), ("--test-size 0.1", 8), ("--penalty 1e-3", 8), ("--penalty 1e-3 --l1-ratio 1", 9)],
)
def test_one_reading_and_few_passes(options, most, tall, monkeypatch):
    read, passes, read_file, reduce = [], [], formats.read_file, Spill.reduce
    monkeypatch.setattr(
        formats, "read_file", lambda file, *rest: read.append(file.name) or read_file(file, *rest)
    )
    monkeypatch.setattr(Spill, "reduce", lambda *arguments: passes.append(1) or reduce(*arguments))
    assert main(["fit", tall[1], "--target", "y", "--memory-limit", "1MB", *options.split()]) == 0
    assert len(read) == len(set(read)) == 6
    assert 1 + len(passes) <= most


def test_the_kept_sample_stands_for_sorted_rows(tall):
    frame, pattern = tall
    source = streamed("y", pattern).training.source
    assert isinstance(source, BatchSource)
    sample = source.sample(20_000, 2)
    assert sample.n_rows == pytest.approx(20_000, rel=0.1)
    np.testing.assert_allclose(sample.class_weights(2), frame.y.value_counts().sort_index(), rtol=0.05)


@pytest.fixture
def listen():
    yield progress.listener.set
    progress.listener.set(None)


@pytest.mark.parametrize("when", ["Reading", "Pass 4"])
@pytest.mark.parametrize("change", [lambda path: path.write_text(path.read_text() * 2), os.remove])
def test_a_file_that_changes_is_an_error(when, change, rows, tmp_path, listen):
    pattern, changed = write_parts(rows, tmp_path, "csv", 1), []
    listen(
        lambda stage, *_: (
            changed or not stage.startswith(when) or changed.append(change(tmp_path / "part0.csv"))
        )
    )
    with pytest.raises(lk.DataError, match=r"part0\.csv changed"):
        streamed(MAIN, pattern)


@pytest.mark.skipif(os.name != "posix", reason="kills a process by a signal")
def test_a_killed_fit_leaves_no_file(csv, tmp_path):
    script = (
        "import os, sys, logitkit as lk; from logitkit import progress\n"
        "progress.listener.set(lambda stage, *_: stage == 'Pass 3' and os.kill(os.getpid(), 9))\n"
        "lk.fit('y ~ age', sys.argv[1], memory_limit=1)"
    )
    ended = subprocess.run([sys.executable, "-c", script, csv], env=os.environ | {"TMPDIR": str(tmp_path)})
    assert ended.returncode == -signal.SIGKILL
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs a device that is always full")
def test_a_full_disk_names_the_fix(csv, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: open("/dev/full", "r+b"))  # noqa: PTH123, SIM115
    with pytest.raises(lk.DataError, match=r"No space left.*TMPDIR"):
        streamed(MAIN, csv)


def test_the_limit_applies_to_the_cells_and_not_the_packed_file(tmp_path):
    frame = pd.DataFrame({"x": np.zeros(100_000), "y": 1})
    frame.to_parquet(tmp_path / "packed.parquet")
    assert (tmp_path / "packed.parquet").stat().st_size < 1e5
    assert is_large(tmp_path / "packed.parquet", "1MB")
    assert not is_large(tmp_path / "packed.parquet", "2MB")
    assert not is_large(tmp_path / "packed.parquet")
    assert not is_large(frame, 1)


def test_sizes():
    assert list(map(size_in_bytes, [5, 2e9, "1.5kB", "2 GiB", "3m"])) == [5, 2e9, 1500, 2**31, 3e6]
    for wrong in "lots", -1, "2 GHz", True:
        with pytest.raises(lk.DataError, match="memory_limit"):
            size_in_bytes(wrong)
