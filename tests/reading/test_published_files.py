"""Text files as people publish them give the fit of their clean form."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from support import data_path

import logitkit as lk
from logitkit.data.options import ReadOptions
from logitkit.data.reading import read_table

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.findings.FindingWarning")


def codes(fit):
    return {finding.code for finding in fit.findings}


def table_of(text, **options):
    return read_table(io.StringIO(text), ReadOptions(**options))


@pytest.mark.parametrize("marker", ["NA", "N/A", "NULL", "NaN", "?", " ?", " NA"])
@pytest.mark.parametrize("limit", [None, 1])
def test_a_marker_among_words_is_missing(marker, limit, rows, rng, write, assert_fits):
    frame = rows.assign(g=rng.choice(["None", "south"], 300), y=rows.y.map({0: "no", 1: "yes"}))
    frame.loc[:9, "y"], frame.loc[10:19, "g"] = None, None
    fit = lk.fit("y ~ x + g", write(frame.to_csv(index=False, na_rep=marker)), memory_limit=limit)
    assert_fits(fit, rows.y[20:], rows.x[20:], frame.g[20:] == "south")
    assert fit.evaluate("a.csv").metrics["n"] == 280


@pytest.mark.parametrize("marker", [-99, "-99.0"])
@pytest.mark.parametrize(
    "saving",
    [
        {},
        {"float_format": "%g"},
        {"float_format": "%.3f"},
        {"float_format": "%.18e"},
        {"sep": ";", "decimal": ","},
    ],
)
def test_a_marker_is_its_number_however_that_is_written(marker, saving, rows, write, assert_fits):
    path = write(rows.assign(x=rows.x.mask(rows.index < 20, -99)).to_csv(index=False, **saving))
    fit = lk.fit("y ~ x", path, na=[marker])
    assert_fits(fit, rows.y[20:], rows.x[20:])
    assert np.isnan(fit.predict_proba(path)[:20]).all(axis=None)


@pytest.mark.parametrize(
    ("cells", "decimal", "marker"),
    [("99,000 5.5", None, "99"), ("99.000 5,5", None, "99"), ("99.000 5", ",", "99"), ("0 1", None, "00")],
)
def test_a_marker_is_no_other_number_or_code(cells, decimal, marker):
    table = table_of("a;b\n" + "".join(f"{cell};x\n" for cell in cells.split()), na=[marker], decimal=decimal)
    assert not np.isnan(table.numbers("a")).any()


@pytest.mark.parametrize("limit", [None, 1])
@pytest.mark.parametrize(("codes", "options"), [(["1", "2"], {"categorical": ["g"]}), (["01", "02"], {})])
def test_a_dot_among_codes_is_missing(codes, options, limit, rows, rng, write, assert_fits):
    g = pd.Series(rng.choice(codes, 300)).mask(rows.index < 20, ".")
    fit = lk.fit("y ~ g", write(rows.assign(g=g)), memory_limit=limit, **options)
    assert_fits(fit, rows.y[20:], g[20:] == codes[1])
    assert fit.evaluate("a.csv").metrics["n"] == 280


def test_a_marker_among_dates_and_float32(rows, rng, write, assert_fits):
    days = rng.integers(0, 900, 300)
    frame = rows.assign(x=rows.x.astype("float32"), day=pd.to_datetime(days, unit="D"))
    frame.loc[:9, "x"], frame.loc[10:19, "day"] = np.float32(-99.9), pd.Timestamp("1900-01-01")
    for data in (frame, write(frame.to_csv(index=False, date_format="%Y-%m-%d %H:%M:%S"))):
        fit = lk.fit("y ~ x + day", data, na=[-99.9, "1900-01-01"])
        assert_fits(fit, rows.y[20:], rows.x[20:], days[20:])


@pytest.mark.parametrize("limit", [None, 1])
def test_na_is_a_level_among_countries_or_where_it_is_quoted(limit, rows, rng, write, assert_fits):
    def fit(cells):
        lines = (f"{x},{cell},{y}\n" for x, cell, y in zip(rows.x, cells, rows.y, strict=True))
        return lk.fit("y", write("x,g,y\n" + "".join(lines)), memory_limit=limit)

    for spellings in (["DE", "NA"], ['"Asia"', '"NA"']):
        cells = rng.choice(spellings, 300)
        assert_fits(result := fit(cells), rows.y, rows.x, cells == spellings[1])
        assert codes(result) == {"na_level"}
        assert result.predict_proba(write("x,g\n0,NA\n", "b.csv"))[0, 1] == pytest.approx(
            result.predict_one({"x": 0, "g": "NA"})[1]
        )
    cells = rng.choice(['"Asia"', '"NA"', "NA"], 300)  # R writes a gap bare, and the text in quotes
    known = cells != "NA"
    assert_fits(result := fit(cells), rows.y[known], rows.x[known], cells[known] == '"NA"')
    np.testing.assert_array_equal(np.isnan(result.predict_proba("a.csv")[:, 1]), ~known)


def test_the_advice_makes_na_missing_among_countries(rows, rng, write):
    cells = rng.choice(["DE", "FR", "NA"], 300)
    fit = lk.fit("y ~ g", write(rows.assign(g=cells)), na=["NA"])
    assert fit.statistics["n_dropped"] == (cells == "NA").sum()


def test_a_frames_text_is_as_it_is_but_a_files_is_not(rows, rng, write):
    fit = lk.fit("y ~ g", rows.assign(g=rng.choice(["Asia", "N/A", "Europe"], 300)))
    assert fit.encoding.names == ["g[Europe]", "g[N/A]"]
    new = pd.DataFrame({"g": ["N/A", "NA"], "other": 1})
    assert not np.isnan(fit.predict_proba(new)).any()
    assert np.isnan(fit.predict_proba(write(new))[:, 1]).tolist() == [False, True]


@pytest.mark.parametrize("name", ["birthwt", "iris", "sonar", "housing", "bacteria", "esoph", "wine"])
@pytest.mark.parametrize("separator", [",", "\t"])
def test_a_header_is_told_from_a_row(name, separator):
    frame = pd.read_csv(data_path(f"{name}.csv"))
    assert table_of(frame.to_csv(index=False, sep=separator)).names == list(frame)
    for start in range(0, 50, 7):
        table = table_of(frame[start:].to_csv(index=False, header=False, sep=separator))
        assert (table.names, len(table)) == ([f"x{i}" for i in range(frame.shape[1])], len(frame) - start)


def test_names_that_are_numbers_are_still_names(rows):
    for names in ([0, 1, 2], [2019, 2020, 2021], [400.5, 410, "y"]):
        assert table_of(rows.set_axis(names, axis=1).to_csv(index=False)).names == list(map(str, names))


def test_a_file_without_a_header(rows, write, assert_fits):
    frame = rows.copy()
    frame.loc[0, "z"] = np.nan  # a first row with a gap is no title
    fit = lk.fit("x2", write(frame.to_csv(index=False, header=False)))
    assert_fits(fit, rows.y[1:], rows.x[1:], rows.z[1:])
    assert (codes(fit), fit.statistics["n_dropped"]) == ({"no_header", "rows_dropped"}, 1)
    assert fit.predict_proba(write("0.5,9\n")).shape == (1, 2)
    assert table_of("7,3\n4,5\n", header=True).names == ["7", "3"]
    assert len(table_of("a,b\nc,d\n", header=False)) == 2


@pytest.mark.parametrize(
    "save",
    [
        lambda frame: frame.to_string(index=False),
        lambda frame: frame.to_string(),
        lambda frame: "# made up\n" + frame.to_csv(sep=" ", index=False).replace("\n", " \r\n"),
        lambda frame: "A study\n\n" + frame.to_string(index=False, decimal=","),
        lambda frame: frame.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
        lambda frame: frame.to_csv(sep="\t", index_label=False),
        lambda frame: frame.to_csv(sep="\t", index=False).replace("\t", "   ", 1).replace("\t-", "\t\t-"),
    ],
)
@pytest.mark.parametrize("limit", [None, 1])
def test_spaces_as_the_separator(save, limit, rows, write, assert_fits):
    assert_fits(lk.fit("y", write(save(rows)), memory_limit=limit), rows.y, rows.x, rows.z)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("term\n36 months\n60 months\n", ["term"]),
        ("city\nNew York\nSan Diego\n", ["city"]),
        ("seen\n13 Jan 2024\n14 Jan 2024\n15 Jan 2024\n", ["seen"]),
        ("term\ty\n36 months\t1\n60 months\t0\n", ["term", "y"]),
        ("a , b , c\n1 , 2 , 3\n", ["a", "b", "c"]),
        ('mpg  hp\tname\n18.0  130\t"ford torino"\n15.0  165\t"amc rebel"\n', ["mpg", "hp", "name"]),
    ],
)
def test_spaces_inside_cells_are_no_separator(text, names):
    assert table_of(text).names == names


@pytest.mark.parametrize(
    ("pattern", "unit"),
    [
        ("{}%", "%"),
        ("{} months", "months"),
        ("${:,.0f}", "$"),
        ("{} €", "€"),
        ("{}kg", "kg"),
        ("R$ {}", "R$"),
    ],
)
@pytest.mark.parametrize("limit", [None, 1])
def test_one_unit_on_every_cell(pattern, unit, limit, rows, write, assert_fits):
    z = (rows.z * 1000).round()
    fit = lk.fit("y ~ z", write(rows[["y"]].assign(z=z.map(pattern.format))), memory_limit=limit)
    assert_fits(fit, rows.y, z)
    assert f"is in {unit}:" in " ".join(fit.summary().split())
    expected = fit.predict_one({"z": 7700})
    for cell in (pattern.format(7700), "7700"):
        assert fit.predict_one({"z": cell}) == pytest.approx(expected)
    with pytest.raises(lk.DataError, match=r"'7 stone' in row 0 .* unit"):
        fit.predict_one({"z": "7 stone"})


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        ([" 36 months", " 60 months"], ["v"]),
        (["-$5", "$-7", "$3"], ["v"]),
        (["3G", "4G", "5G"], ["v[4G]", "v[5G]"]),
        (["18+", "65+"], ["v[65+]"]),
        (["0", "1", "2", "3+"], ["v[1]", "v[2]", "v[3+]"]),
        (["<5", "<9"], ["v[<9]"]),
        (["2 years", "3 years", "4 years", "10+ years"], ["v[2 years]", "v[3 years]", "v[4 years]"]),
    ],
)
def test_what_is_a_unit(cells, names, rows, rng, write):
    assert lk.fit("y ~ v", write(rows.assign(v=rng.choice(cells, 300)))).encoding.names == names


@pytest.mark.parametrize("odd", ["0.09", "9 kg"])
def test_a_cell_without_the_unit_stops_training(odd, rows, write):
    frame = rows.assign(z=rows.z.astype(str) + "%")
    frame.loc[250, "z"] = odd
    with pytest.raises(lk.DataError, match=f"'{odd}' in row 252 .* unit, %"):
        lk.fit("y", write(frame))


def test_words_merge_across_letter_case(rows, rng, write, assert_fits):
    north = rng.random(300) < 0.5
    frame = rows.assign(g=np.where(north, rng.choice(["north", "North", "NORTH"], 300), "south"))
    fit = lk.fit("y ~ X + g", write(frame.rename(columns={"y": "Y"})))
    assert_fits(fit, rows.y, rows.x, ~north)
    assert codes(fit) == {"merged_levels"}
    assert len(lk.fit("y ~ g", frame, categorical=["g"]).encoding.names) == 3


@pytest.mark.parametrize("cells", [["AA", "Aa"], ["BAA", "Baa"], ["AaBbCc", "AABBCC"], ["m", "M"]])
def test_codes_that_differ_in_case_are_an_error(cells, rows, rng):
    with pytest.raises(lk.DataError, match="only in case"):
        lk.fit("y ~ g", rows.assign(g=rng.choice(cells, 300)))


@pytest.mark.parametrize("values", [[1.5, 2.5, 4.0], ["a", "b"]])
@pytest.mark.parametrize("limit", [None, 1])
def test_a_column_that_would_cost_most_rows_goes_in_their_place(values, limit, rows, rng, write, assert_fits):
    frame = rows.assign(v=pd.Series(rng.choice(values, 300)).where(rng.random(300) < 0.4))
    fit = lk.fit("y", write(frame.to_csv(index=False, na_rep="NA")), memory_limit=limit)
    assert_fits(fit, rows.y, rows.x, rows.z)
    assert codes(fit) == {"mostly_missing"}
    assert lk.fit("y ~ x + v", frame).statistics["n_rows"] == frame.v.count()
    assert lk.fit("y", frame, missing="impute").encoding.names[-1] == "v[missing]"
    # It costs nothing where the target is missing too.
    assert "v" in lk.fit("y", frame.assign(y=frame.y.where(frame.v.notna()))).encoding.variable


@pytest.mark.parametrize(
    ("other", "event"),
    [
        ("Control", "Case"),
        ("Normal", "Abnormal"),
        ("2. No", "1. Yes"),
        ("notckd", "ckd"),
        ("Non-smoker", "Smoker"),
        ("Not Default", "Default"),
        ("unemployed", "employed"),
        ("normal", "Not normal"),
        ("healthy", "unhealthy"),
        ("no disease", "disease"),
        ("tested_negative", "Tested_positive"),
        ("healthy", "cancer"),
        ("good", "bad"),
        ("paid", "default"),
        ("legit", "fraud"),
        ("survived", "died"),
        ("north", "south"),
    ],
)
def test_the_event(other, event, rows):
    assert lk.fit("y", rows.assign(y=rows.y.map({0: other, 1: event}))).classes == [other, event]
