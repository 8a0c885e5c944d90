"""`predict`, `evaluate` and `export`."""

import csv
import gzip
import sqlite3
from functools import partial
from pathlib import Path

import hard_inputs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

import logitkit as lk
from logitkit.api import batches


def write(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def test_na_is_a_region_and_an_unseen_one_gets_the_average(run):
    for name, text in zip(("train.csv", "new.csv"), hard_inputs.categories_csv(), strict=True):
        Path(name).write_text(text)
    assert (
        run("fit", "train.csv", "--target", "y", "-o", "m.json", "--json").json()["statistics"]["n_rows"]
        == 120
    )
    done = run("predict", "m.json", "new.csv", "--keep", "region")
    known, unseen = done.rows()
    assert list(known) == ["region", "prediction", "p_0", "p_1", "note"]
    assert (known["region"], known["prediction"], known["note"]) == ("NA", "1", "")
    assert_allclose([float(known["p_1"]), float(unseen["p_1"])], [0.8, expit(logit([0.25, 0.8, 0.5]).mean())])
    assert "OC" in unseen["note"]
    assert "'region'" in done.err
    assert "'OC'" in done.err


def test_a_row_out_for_each_row_in_across_batches_with_one_warning(run, model, births, monkeypatch):
    monkeypatch.setattr(batches, "read_batches", partial(batches.read_batches, batch_bytes=1))
    data = pd.read_csv(births)[["race", "lwt", "age"]].sample(200_000, replace=True, random_state=0)
    data = data.assign(id=np.arange(len(data)), age=data.age.mask(np.arange(len(data)) % 50_000 == 7))
    data.to_csv("new.csv", index=False)
    assert len(list(batches.read_batches("new.csv"))) > 1
    done = run("predict", model, "new.csv", "--keep", "id", "-o", "out.csv")
    assert done.err.startswith("warning: No prediction for 4 rows: missing age in 4 rows.")
    assert done.err.count("\n") == 1
    scored = pd.read_csv("out.csv", dtype={"note": str})
    assert_array_equal(scored.id, data.id)
    assert_array_equal(scored.note == "missing age", data.age.isna())
    assert_array_equal(scored.prediction.isna(), data.age.isna())
    with pytest.warns(lk.FindingWarning):
        assert_allclose(scored[["p_0", "p_1"]], lk.load(model).predict_proba(data), rtol=1e-12)


def test_kept_cells_are_as_typed_but_never_formulas(run, model):
    plain = [
        "007",
        "1.50",
        " padded ",
        "NA",
        "-5",
        "+1.5e3",
        "-1,5",
        "-",
        'a "b", c',
        "x;=1",
        "two\nlines",
        "東京",
        "",
    ]
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t=1", "＝1"]
    write(
        "new.csv", [["=id", "age", "lwt", "race"], *([cell, 20, 100, "white"] for cell in plain + formulas)]
    )
    done = run("predict", model, "new.csv", "--keep", "=id", "--na", "NA")
    assert [row["'=id"] for row in done.rows()] == plain + [f"'{cell}" for cell in formulas]
    assert '"x;=1"' in done.out


def test_classes_and_reasons_are_escaped_too(run):
    write(
        "train.csv",
        [
            ["@x", "y"],
            *([x, y] for x, y in [(0, "=a")] * 30 + [(0, "=b"), (1, "=a")] * 10 + [(1, "=b")] * 30),
        ],
    )
    run("fit", "train.csv", "--target", "y", "-o", "m.json")
    last = run("predict", "m.json", "train.csv", "--reasons", "1").rows()[-1]
    assert (last["prediction"], last["reason_1"]) == ("'=b", "'@x")
    assert run("export", "m.json", "--to", "scorecard").rows()[1]["term"] == "'@x"


def test_typed_columns_keep_their_values(run, model):
    new = pd.DataFrame({"age": [20, 30], "lwt": [100.5, np.nan], "race": "white", "id": [2**62 + 1, -3]})
    new.assign(day=pd.to_datetime(["2024-02-29", None])).to_parquet("new.parquet")
    rows = run("predict", model, "new.parquet", "--keep", "id,lwt,day").rows()
    assert [list(row.values())[:3] for row in rows] == [
        [str(2**62 + 1), "100.5", "2024-02-29"],
        ["-3", "", ""],
    ]


def test_markers_of_missing_values_travel_with_the_model(run, births):
    run("fit", births, "--formula", "low ~ age", "--na=-999", "-o", "m.json")
    rows = run("predict", "m.json", write("new.csv", [["age"], [-999], [20]]), "--keep", "age").rows()
    assert [(row["age"], row["note"]) for row in rows] == [("-999", "missing age"), ("20", "")]


def test_intervals_and_the_format_that_the_name_says(run, model, births):
    run("predict", model, births, "--interval", "0.9", "-o", "out.tsv.gz")
    assert gzip.decompress(Path("out.tsv.gz").read_bytes()).startswith(b"prediction\tp_0\t")
    expected = lk.load(model).predict_interval(births, 0.9)
    assert_allclose(pd.read_csv("out.tsv.gz", sep="\t")[expected.columns], expected)
    assert run("predict", model, births, "-o", "out.xlsx").status == 1


def test_evaluate_marks_new_rows_and_counts_those_left_out(run, model, births):
    data = pd.read_csv(births)[::2]
    data.assign(low=data.low.mask(data.index == 0), age=data.age.mask(data.index == 2)).to_csv("new.csv")
    done = run("evaluate", model, "new.csv")
    assert f"given rows (n = {len(data) - 2})" in done.out
    assert "leaves out 2 rows" in done.err
    whole, streamed = (
        run("evaluate", model, "new.csv", "--json", *more).json() for more in ([], ["--memory-limit", "1"])
    )
    assert streamed["auc"] == pytest.approx(whole["auc"])


def test_exported_sql_runs(run, model, births):
    sql = run("export", model, "--to", "sql", "--dialect", "sqlite", "--table", "births", "--keep", "age").out
    connection = sqlite3.connect(":memory:")
    pd.read_csv(births).to_sql("births", connection)
    scored = pd.read_sql(sql, connection)
    connection.close()
    assert_allclose(scored[["p_0", "p_1"]], lk.load(model).predict_proba(births), rtol=1e-9)
    assert run("export", model, "--to", "onnx", "-o", "m.onnx").status == 0
    assert Path("m.onnx").stat().st_size


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("predict {data} {model}", "not a logitkit model"),
        ("predict {model} absent.csv", "no file"),
        ("predict {model} {data} --keep ages", "Did you mean 'age'"),
        ("export {model} --to onnx", "-o"),
        ("export {model} --to onnx --pdo 10", "no effect"),
    ],
)
def test_mistakes(run, model, births, command, words):
    done = run(*(word.format(data=births, model=model) for word in command.split()))
    assert (done.status, done.out) == (1, "")
    assert words in done.err
