import csv
import gzip
import io
import random
import subprocess
import sys
from datetime import date, timedelta
from unicodedata import normalize

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from support import data_path

from logitkit.data.options import ReadOptions
from logitkit.data.prepare import prepare
from logitkit.data.reading import read_batches, read_table
from logitkit.errors import DataError

NAMES = ["café", "dose", "income", "smoker", "insured", "code", "seen", "y"]
FORMULA = "y ~ . + seen"


def clean_rows(seed):
    rng = random.Random(seed)
    return [
        [
            rng.choice(["EU", "None", "Zürich", 'a "b", c; d']),
            None if i % 11 == 5 else round(rng.uniform(-3, 3), 2),
            round(rng.uniform(500, 90_000), 1),
            rng.choice(["yes", "no"]),
            rng.choice([True, False]),
            rng.choice(["007", "012", "100"]),
            date(2024, 1, 13) + timedelta(rng.randrange(300) * (i > 0)),
            i % 2,
        ]
        for i in range(60)
    ]


def same_model(one, other):
    assert one.encoding.names == other.encoding.names
    assert (one.classes, one.n_dropped, one.findings) == (other.classes, other.n_dropped, other.findings)
    np.testing.assert_allclose(one.block.design.to_dense(), other.block.design.to_dense(), rtol=1e-15)
    np.testing.assert_array_equal(one.block.target, other.block.target)


def saved_somehow(rows, rng):
    """The bytes of the table as some program might save it, and the encoding to name."""
    separator, newline = rng.choice(",;\t"), rng.choice(["\n", "\r\n", "\r"])
    comma, grouped = rng.random() < 0.4, rng.random() < 0.3
    day = rng.choice(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y-%m-%dT00:00:00Z"])
    form, pad = rng.choice(["NFC", "NFD"]), rng.choice(["{}", " {} "])

    def cell(value):
        if value is None:
            return rng.choice(["", "NA", "n/a", "NaN", "null", "?", ".", "#DIV/0!"])
        if isinstance(value, float):
            text = f"{value:,}" if grouped else str(value)
            value = text.translate(str.maketrans(",.", ".,")) if comma else text
        elif isinstance(value, date):
            value = value.strftime(day)
        elif isinstance(value, bool) or (value in ("yes", "no") and rng.random() < 0.1):
            value = rng.choice([str.upper, str.title, str.lower])(str(value))
        return pad.format(normalize(form if rng.random() < 0.5 else "NFC", str(value)))

    lines = [[cell(value) for value in row] for row in [NAMES, *rows]]
    if rng.random() < 0.3:
        lines = [["", *line, ""] for line in lines]
    for _ in range(rng.randrange(3)):
        lines.insert(rng.randint(1, len(lines)), rng.choice([[], ["  "], [""] * len(lines[0])]))
    title = ["Survey of 2024", *[""] * (len(lines[0]) - 1)]
    lines = rng.choice([[], [title, []], [["# Exported: today"], ["# Rows", "60"]], [[]]]) + lines
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=separator, lineterminator=newline, quoting=quoting).writerows(lines)
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16", *["cp1252"] * (form == "NFC")])
    content = text.getvalue().removesuffix(rng.choice(["", newline])).encode(encoding)
    return rng.choice([bytes, gzip.compress])(content), None if "utf-8" in encoding else encoding


@pytest.mark.parametrize("seed", range(80))
def test_a_text_file_gives_the_same_model_however_it_was_saved(seed, tmp_path):
    rows = clean_rows(seed)
    content, encoding = saved_somehow(rows, random.Random(seed))
    (path := tmp_path / "données [1].TXT").write_bytes(content)
    expected = prepare(FORMULA, read_table(dict(zip(NAMES, zip(*rows, strict=True), strict=True))))
    assert expected.n_dropped == 5
    assert expected.encoding.variable["café"].levels == ["EU", "None", "Zürich", 'a "b", c; d']
    same_model(prepare(FORMULA, read_table(path, ReadOptions(encoding=encoding))), expected)


def test_every_container_gives_the_same_model(tmp_path, monkeypatch):
    rows = clean_rows(0)
    frame = pd.DataFrame(rows, columns=NAMES)
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_parquet(tmp_path / "no extension")
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    frame[:25].to_csv(tmp_path / "part-1.csv", index=False)
    frame[25:][NAMES[::-1]].to_csv(tmp_path / "part-2.csv", index=False, sep=";")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((tmp_path / "a.xlsx").read_bytes())))
    expected = prepare(FORMULA, read_table(tmp_path / "a.csv"))
    for data in (
        *(str(tmp_path / name) for name in ("no extension", "a.xlsx", "part-*.csv")),
        "-",
        io.StringIO(frame.to_csv(index=False)),
        frame,
        frame.astype(object),
        frame.astype(str),
        frame.convert_dtypes(),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype({"smoker": "category", "seen": "datetime64[ns]"}),
        frame.to_dict("records"),
        frame.to_dict("series"),
        pa.Table.from_pandas(frame),
        pl.from_pandas(frame),
        pl.from_pandas(frame).with_columns(pl.col("café").cast(pl.Categorical)),
    ):
        same_model(prepare(FORMULA, read_table(data)), expected)


def read_text(text, **options):
    return read_table(io.BytesIO(text.encode() if isinstance(text, str) else text), ReadOptions(**options))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("x\n1\n\n3\n\n", {"x": [1, np.nan, 3]}),
        ("Report\n\nx\n1\n2\n", {"x": [1, 2]}),
        ("Source,Survey\nRows,2\n\nx,y\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
        ("x\n1,5\n2\n3,25\n", {"x": [1.5, 2, 3.25]}),
        ("sep=;\nx;y\n1,5;2\n", {"x": [1.5], "y": [2]}),
        ("x;y\n1,5;2,125\n", {"x": [1.5], "y": [2.125]}),
        ("x;y\n1,5;45.000\n", {"x": [1.5], "y": [45_000]}),
        ("x,y\n1,2,\n3,4,\n", {"x": [1, 3], "y": [2, 4]}),
        ("x,y,\n1,2\n3,4\n", {"x": [1, 3], "y": [2, 4]}),
        ('x, y\n"1", "2"\n', {"x": [1], "y": [2]}),
        ("0,1\n5,6\n", {"0": [5], "1": [6]}),
        ('"x\nin m",y\r\n−1,１２\n+2e1,"1,234,567"\r', {"x\nin m": [-1, 20], "y": [12, 1_234_567]}),
    ],
)
def test_small_layouts(text, columns):
    table = read_text(text)
    for name, expected in columns.items():
        np.testing.assert_array_equal(table.numbers(name), expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n ,\n", "is empty"),
        ("x, x ,y\n1,2,3\n", "'x' is repeated, in columns 1 and 2"),
        ("x,y\n1,2\n3\n5,6\n", "Row 3 of .* 1 field where the header has 2"),
        ("Title\nx,y\n1,2\n3,4\n3,4,5\n5,6\n", "Row 5 of .* 3 fields"),
        ("a,b,x\n1,2,3,4\n5,6,7,8\n", "Row 2 of .* 4 fields"),
        ('x,y\n1,a\n2,"b\n3,c\n', "quote in row 3 .* never closed"),
        ("x,y\n1,Zürich\n".encode("cp1252"), "--encoding"),
        ("x,y\n1,a\n".encode("utf-16"), "--encoding"),
        ("x,y\n1,a\n".encode("utf-16-le"), "--encoding"),
        (b"x,y\n" + b"1,a\n" * 100_000 + b"1,\xfc\n", "--encoding"),
        (gzip.compress(b"x,y\n" + b"1,2\n" * 1000)[:-12], "cannot be read"),
        (b"PAR1 and no more", "cannot be read"),
        (b"PK\x03\x04 and no more", "not a readable workbook"),
        ("Title\n\nx,y\n1,2\n\nabout 3,4\n5,6\n", "'x' has 'about 3' in row 6 .*--na"),
        ("x;y\n950;2\n45.000;4\n", "'45.000' in row 3 .* reads two ways.*--decimal"),
        ('x,y\n12,2\n"1,234",4\n', "'1,234' in row 3 .* reads two ways.*--decimal"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_one_message_names_the_fault(content, message):
    with pytest.raises(DataError, match=message):
        read_text(content).numbers("x")


def test_options_settle_what_a_file_leaves_open():
    text = 'x,y\n"1,234",-99\n5,2\n'
    assert read_text(text, decimal=",").numbers("x").tolist() == [1.234, 5]
    assert read_text(text, decimal=".").numbers("x").tolist() == [1234, 5]
    for table in (read_text(text, na=["-99"]), read_table({"y": [-99, 2]}, ReadOptions(na=["-99"]))):
        np.testing.assert_array_equal(table.numbers("y"), [np.nan, 2])
    japanese = read_text("地域,y\n表示,1\n".encode("shift_jis"), encoding="shift_jis")
    assert japanese.labels("地域").levels == ["表示"]
    for options in ({"encoding": "klingon"}, {"encoding": "hex"}, {"sheet": "Data"}, {"decimal": ";"}):
        with pytest.raises(DataError):
            read_text(text, **options)


def test_sheets(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    for row in (["x", "y"], [1, 2], ["#DIV/0!", 3]):
        (book["One"] if "One" in book else book.create_sheet("One")).append(row)
    book.save(path := tmp_path / "book.xlsx")
    np.testing.assert_array_equal(read_table(path).numbers("x"), [1, np.nan])
    book.copy_worksheet(book["One"])["A2"] = 7
    book.save(path)
    assert read_table(path, ReadOptions(sheet="One Copy")).numbers("x")[0] == 7
    for sheet, message in ((None, "'One', 'One Copy'.*--sheet"), ("Onne", "Did you mean 'One'")):
        with pytest.raises(DataError, match=message):
            read_table(path, ReadOptions(sheet=sheet))


def test_paths_and_globs(tmp_path):
    (tmp_path / "a1.csv").write_text("x,y\n1,2\n")
    (tmp_path / "a2.csv").write_text("y,x\n1,2\n1,two\n")
    (tmp_path / "a0.csv").write_text("x,y\n")
    (tmp_path / "b.csv").write_text("x,z\n1,2\n")
    for name, message in (
        ("a*.csv", "'two' in row 3 of .*a2.csv"),
        ("*.csv", "differ in the columns 'y', 'z'"),
        ("a3.csv", "no file .* Did you mean"),
    ):
        with pytest.raises(DataError, match=message):
            read_table(str(tmp_path / name)).numbers("x")


def test_batches_hold_every_row_once_and_know_their_place(tmp_path):
    (path := tmp_path / "long.csv").write_text("x,y\n" + "".join(f"{i},padding\n" for i in range(400_000)))
    batches = list(read_batches(path, batch_bytes=1))
    assert len(batches) > 2
    np.testing.assert_array_equal(np.concatenate([batch.numbers("x") for batch in batches]), range(400_000))
    assert "in row 400001 of" in batches[-1].cell("x", len(batches[-1]) - 1)


def test_damaged_files_raise_nothing_but_data_errors():
    rng = random.Random(0)
    for _ in range(150):
        content, encoding = saved_somehow(clean_rows(0)[:12], rng)
        damaged = bytearray(content)
        for _ in range(rng.randint(1, 4)):
            start = rng.randrange(len(damaged) + 1)
            damaged[start : start + rng.choice([0, 1, 9, 999])] = rng.choice(
                [b"", b'"', b",", b"\n", b"\xff"]
            )
        try:
            assert prepare(FORMULA, read_text(bytes(damaged), encoding=encoding)).n_rows <= 12
        except DataError:
            continue


def test_a_small_file_is_prepared_without_pandas():
    script = (
        "import sys; from logitkit.data.prepare import prepare; from logitkit.data.reading import read_table;"
        "prepare('low', read_table(sys.argv[1])); assert not {'pandas', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, data_path("birthwt.csv")], check=True)
