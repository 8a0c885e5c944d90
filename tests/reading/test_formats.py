"""Other programs' files, folders of parts, and the formats that `predict` writes."""

import bz2
import gzip
import io
import lzma
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest

import logitkit as lk
from logitkit.cli import main
from logitkit.data.reading import read_batches

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.findings.FindingWarning")

ARFF = "% made up\n@RELATION r\n@attribute x numeric\n@attribute z real\n@attribute y {0,1}\n@data\n"
SAVERS = {
    "stata": lambda frame, path: frame.to_stata(path, write_index=False),
    "stata 14": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "spss": pyreadstat.write_sav,
    "spss packed": lambda frame, path: pyreadstat.write_sav(frame, path, compress=True),
    "sas": pyreadstat.write_xport,
    "feather": pd.DataFrame.to_feather,
    "arrow stream": lambda frame, path: pl.from_pandas(frame).write_ipc_stream(path),
    "json lines": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "arff": lambda frame, path: Path(path).write_text(ARFF + frame.to_csv(header=False, index=False)),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "spaces": lambda frame, path: frame.to_string(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
}
PACKERS = [
    bytes,
    gzip.compress,
    bz2.compress,
    lzma.compress,
    lambda raw: pa.compress(raw, "zstd", asbytes=True),
]


@pytest.mark.parametrize("name", SAVERS)
def test_every_format_plain_or_packed(name, rows, assert_fits):
    SAVERS[name](rows, "rows")
    raw = Path("rows").read_bytes()
    for pack in PACKERS:
        Path("rows").write_bytes(pack(raw))
        for source, limit in ("rows", None), ("rows", 1), (io.BytesIO(pack(raw)), None):
            assert_fits(lk.fit("y", source, memory_limit=limit), rows.y, rows.x, rows.z)


@pytest.mark.parametrize("name", SAVERS)
def test_a_damaged_file_gets_a_message_or_a_fit(name, rows, rng):
    SAVERS[name](rows, "rows")
    for pack in PACKERS:
        whole = pack(Path("rows").read_bytes())
        for size in rng.integers(len(whole), size=3):
            try:
                assert lk.fit("y", io.BytesIO(whole[:size])).statistics["n_rows"] <= 300
            except lk.DataError as error:
                assert "encoding" not in str(error) or size < 64


def test_an_unknown_binary_file_is_told_what_is_read(rows, rng):
    rows.to_pickle("a")
    with zipfile.ZipFile("b", "w") as archive:
        archive.writestr("a.csv", rows.to_csv())
    Path("c").write_bytes(rng.bytes(5000))
    for name in "abc":
        with pytest.raises(lk.DataError, match=r"reads CSV.*Stata") as caught:
            lk.fit("y", name)
        assert "encoding" not in str(caught.value)


def test_a_missing_extra_names_its_command(rows, monkeypatch):
    rows.to_stata("a.dta")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(lk.DataError, match="pip install"):
        lk.fit("y", "a.dta")


def test_labels_and_declared_missing_codes(rows, rng, assert_fits):
    frame = rows.assign(mode=rng.choice([1, 2, 3, 9], 300), trust=rng.integers(0, 6, 300))
    about = {
        "column_labels": {"x": "Dose (mg)", "mode": "Way to work", "y": "Relapse"},
        "variable_value_labels": {
            "mode": {1: "walk", 2: "car", 3: "bus", 9: "refused"},
            "trust": {0: "none", 5: "complete"},
            "y": {0: "survived", 1: "died"},
        },
        "missing_ranges": {"mode": [9]},
    }
    pyreadstat.write_sav(frame, "a.sav", **about)
    fit, used = lk.fit("y ~ x + trust + mode", "a.sav"), frame[frame["mode"] != 9]
    assert_fits(fit, used.y, used.x, used.trust, used["mode"] == 2, used["mode"] == 3)
    assert (fit.classes, fit.encoding.names[2:]) == (["survived", "died"], ["mode[car]", "mode[bus]"])
    fit.save("m.json")
    model = lk.load("m.json")
    assert [variable.label for variable in model.encoding.variables] == ["Dose (mg)", "", "Way to work"]
    assert model.roles.label == "Relapse"
    travel = lk.fit("mode ~ x", "a.sav")
    assert (travel.kind, travel.classes) == ("multinomial", ["walk", "car", "bus"])

    # In these rows every value of trust has a label, and one of mode has none. Each is read as in training.
    pyreadstat.write_sav(frame[:2].assign(x=0, trust=[0, 5], mode=[2, 4]), "b.sav", **about)
    expected = model.predict_proba({"x": [0, 0], "trust": [0, 5], "mode": ["car", "tram"]})
    np.testing.assert_allclose(model.predict_proba("b.sav"), expected)


def test_arff_levels_and_gaps(write):
    head = "@relation r\n@attribute 'a b' {'not sure', high, low}\n@attribute y {no, yes}\n@data\n"
    fit = lk.fit(
        "y", write(head + "'not sure',no\nhigh,yes\nlow,no\n?,yes\nlow,yes\nhigh,no\n'not sure',yes\n" * 5)
    )
    assert (fit.encoding.names, fit.statistics["n_dropped"]) == (["a b[high]", "a b[low]"], 5)


def test_arff_dates(write):
    text = '@relation r\n@attribute day date "yyyy-MM"\n@attribute y real\n@data\n1970-02,1\n?,0\n'
    np.testing.assert_array_equal(next(read_batches(write(text))).days("day"), [31, np.nan])


def test_a_json_key_or_fraction_that_shows_late(write):
    text = '{"x": 1, "day": "2024-01-02"}\n' * 50 + '{"x": 1.5, "day": "soon", "g": "\\"NaN"}\n{"x": NaN}'
    batches = list(read_batches(write(text), batch_bytes=100))
    assert len(batches) > 5
    assert {tuple(batch.names) for batch in batches} == {("x", "day", "g")}
    np.testing.assert_array_equal(
        np.concatenate([each.numbers("x") for each in batches]), [1] * 50 + [1.5, np.nan]
    )
    assert [level for batch in batches for level in batch.labels("g").levels] == ['"NaN']


@pytest.mark.parametrize("limit", [None, 1])
def test_partition_folders(limit, rows, rng, assert_fits):
    frame = rows.assign(g=rng.choice(["a/b", "c d"], 300), year=rng.integers(2020, 2023, 300))
    frame.to_parquet("parts", partition_cols=["g", "year"], index=False)
    for (g, year), part in frame.groupby(["g", "year"]):
        (folder := Path(f"text/g={g.replace('/', '%2F')}/year={year}")).mkdir(parents=True)
        part[["x", "z", "y"]].to_csv(folder / "part.csv", index=False)
    for name in "parts/_SUCCESS", "parts/.part.crc", "text/_SUCCESS":
        Path(name).write_text("x")
    for source in "parts", "parts/*", "parts/*/*/*.parquet", sorted(Path("parts").rglob("*.parquet")), "text":
        fit = lk.fit("y", source, memory_limit=limit)
        assert_fits(fit, rows.y, rows.x, rows.z, frame.g == "c d", frame.year)


def test_a_frame_is_the_same_through_arrow(rows, rng):
    frame = rows.assign(
        k=pd.Categorical(rng.integers(0, 3, 300), [2, 0, 1]),
        size=pd.Categorical(rng.choice(["S", "M", "L"], 300), ["XS", "S", "M", "L"]),
        band=pd.qcut(rng.normal(size=300), 3),
        span=pd.arrays.IntervalArray(pd.cut(rng.random(300), [0, 0.5, 1], right=False)),
        month=pd.PeriodIndex(rng.choice(["2024-01", "2024-02"], 300), freq="M"),
    ).set_axis(pd.Index(rng.normal(size=300), name="score"))
    frame.attrs["variable_labels"] = {"x": "Dose"}
    # Categories of intervals survive in neither file, and Parquet loses the order of those of numbers.
    (unbanded := frame.drop(columns="band")).to_feather("a.feather")
    plain = unbanded.assign(k=frame.k.cat.reorder_categories([0, 1, 2]))
    plain.to_parquet("a.parquet")
    for source, same in (pa.Table.from_pandas(frame), frame), ("a.feather", unbanded), ("a.parquet", plain):
        for limit in None, 1:
            fit, expected = lk.fit("y", source, memory_limit=limit), lk.fit("y", same)
            assert (fit.encoding.names, fit.findings) == (expected.encoding.names, expected.findings)
            np.testing.assert_allclose(fit.slopes, expected.slopes, rtol=1e-5)
    assert (
        fit.encoding.variable["x"].label == "Dose"
    )  # of the Parquet file; older Arrow drops attrs elsewhere
    script = (
        "import logitkit as lk; print(lk.fit('y', 'a.feather').encoding.names)"  # pandas is not yet loaded
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == str(lk.fit("y", unbanded).encoding.names)


READERS = {
    "out.parquet": pd.read_parquet,
    "out.jsonl": lambda name: pd.read_json(name, lines=True, dtype={"id": str}, precise_float=True),
    "out.jsonl.xz": lambda name: pd.read_json(name, lines=True, dtype={"id": str}, precise_float=True),
    "out.tsv.bz2": lambda name: pd.read_csv(name, sep="\t", dtype={"id": str}),
}


@pytest.mark.parametrize("name", READERS)
def test_the_output_follows_its_name(name, rows, write):
    (fit := lk.fit("y", rows)).save("m.json")
    new = rows.assign(id=[f"{i:04}" for i in range(300)], x=rows.x.mask(rows.index < 100))
    write(new[:100], "0.csv"), write(new[100:], "1.csv")  # the first batch has no prediction at all
    assert main(["predict", "m.json", "0.csv", "1.csv", "--keep", "id", "-o", name]) == 0
    scored = READERS[name](name)
    assert scored.id.tolist() == new.id.tolist()
    np.testing.assert_allclose(scored.p_1, fit.predict_proba(new)[:, 1], rtol=1e-12)
    np.testing.assert_array_equal(scored.prediction, fit.predict(new))


@pytest.mark.parametrize("text", ["x,z,g", "x,z,g\n", "x;z;g\n;;\n"])
def test_a_header_without_rows_scores_to_an_empty_output(text, rows, rng, write):
    lk.fit("y", rows.assign(g=rng.choice(["a", "b"], 300))).save("m.json")
    for name in "out.csv", "out.parquet", "out.jsonl":
        more = ["--keep", "g", "--reasons", "1", "--interval", "0.9"]
        assert main(["predict", "m.json", write(text), *more, "-o", name]) == 0
    assert Path("out.csv").read_text().startswith("g,prediction,p_0,p_1,")
    assert (len(pd.read_csv("out.csv")), len(pd.read_parquet("out.parquet"))) == (0, 0)
    assert Path("out.jsonl").read_text() == ""
    assert lk.load("m.json").predict_proba("a.csv").shape == (0, 2)
    for work in lambda: lk.fit("x", "a.csv"), lambda: lk.load("m.json").evaluate(write("x,z,g,y\n")):
        with pytest.raises(lk.DataError, match=r"no rows|nothing to"):
            work()
    assert main(["predict", "m.json", write("x,g\n")]) == 1  # the columns are still checked


def test_scoring_a_file_loads_no_pandas(rows, rng, write):
    lk.fit("y", frame := rows.assign(g=rng.choice(["a", "b"], 300))).save("m.json")
    write(frame.assign(k=rng.choice(["NA", "", "=a"], 300)))
    script = (
        "import sys; from logitkit.cli import main\n"
        "for name in 'o.csv', 'o.jsonl', 'o.parquet':\n"
        "    assert main(['predict', 'm.json', 'a.csv', '--keep', 'k', '--na', 'b', '-o', name]) == 0\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_points_are_the_models(rows, write):
    (fit := lk.fit("y ~ bins(x) + z", rows)).save("m.json")
    new = rows.assign(z=rows.z.mask(rows.index == 3))
    assert main(["predict", "m.json", write(new), "--points", "-o", "out.csv"]) == 0
    np.testing.assert_array_equal(pd.read_csv("out.csv").points, fit.points(new))


@pytest.mark.parametrize("columns", [["z", "x"], ["x", "z", "y"]])
def test_a_frame_made_from_one_matrix(columns, rows):
    fit = lk.fit("y ~ x + z", rows)
    frame = pd.DataFrame(rows[columns].to_numpy(), columns=columns)
    for view in (frame, frame.iloc[:, ::-1], frame.astype({"z": str})):
        np.testing.assert_allclose(fit.predict_proba(view), fit.predict_proba(rows))
