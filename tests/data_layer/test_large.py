"""Roads that only large data takes must lead where the usual one does."""

import gzip
import random
from datetime import date, timedelta
from functools import reduce
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import logitkit as lk
from logitkit.data.learning.plan import make_plan, merge_profiles, profile_columns
from logitkit.data.learning.request import Request
from logitkit.data.options import ColumnOptions
from logitkit.data.prepare import prepare
from logitkit.data.reading import delimited, read_table, reader
from logitkit.data.table.columns import Decimals
from logitkit.errors import DataError
from logitkit.findings import FindingWarning

PLAIN = ["", "NA", "nan", "#N/A", "1e-05", "+2.5", " 2.5 ", '"2.5"', "3.", ".5", "7"]
ODD = ["inf", "-nan", "1e999", "007.5", '"1,234.5"', "2 kg", " ", "Null", "−2.5"]


def outcome(path, formula, options):
    try:
        prepared = prepare(formula, read_table(path), options)
    except DataError as error:
        return str(error)
    rows = list(prepared.table.origin.numbers)
    design = prepared.block.design.to_dense().tolist()
    return prepared.encoding.names, prepared.findings, rows, design, prepared.block.target.tolist()


@pytest.fixture
def both_roads(tmp_path, monkeypatch):
    """Checks that a file reads alike both ways, in many small blocks, and says if it took the fast one."""
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1)
    monkeypatch.setattr(delimited, "_HEAD_BYTES", 2048)

    def check(change=lambda rows: None, end="\n", pack=bytes, formula="y", **options):
        rng = random.Random(0)
        rows = [
            [f"{rng.gauss():.6f}", f"{rng.choice([0.5, 1.25]):.2f}", str(i % 2), rng.choice(["NA", '"a,b"'])]
            for i in range(2000)
        ]
        change(rows)
        path = tmp_path / "rows.csv"
        path.write_bytes(pack(end.join(["Title", '"x",dose,y,word', *map(",".join, rows)]).encode()))
        monkeypatch.setattr(reader, "_LARGE_BYTES", np.inf)
        expected = outcome(path, formula, ColumnOptions(**options))
        monkeypatch.setattr(reader, "_LARGE_BYTES", 0)
        assert outcome(path, formula, ColumnOptions(**options)) == expected
        return not isinstance(expected, str) and isinstance(read_table(path)["x"], Decimals)

    return check


@pytest.mark.parametrize("cell", PLAIN + ODD)
def test_any_cell_among_decimals_reads_as_it_does_as_text(both_roads, cell):
    def change(rows):
        rows[1500][0], rows[900][3] = cell, ""

    assert both_roads(change) == (cell in PLAIN)


@pytest.mark.parametrize("row", [[], ["", "", "", " "], ["1.5", "1"], ["1.5", "0.50", "1", '"a\n1,1,1,b"']])
def test_odd_rows_read_as_they_do_as_text(both_roads, row):
    assert not both_roads(lambda rows: rows.insert(1500, row))


def test_the_form_of_a_file_of_decimals_does_not_matter(both_roads):
    assert both_roads(lambda rows: rows.extend([[], [], []]), end="\r\n")
    assert not both_roads(end="\r")
    assert not both_roads(pack=gzip.compress)


def test_decimals_still_have_their_text(both_roads):
    assert both_roads(categorical=["dose"])  # the level is 0.50, as typed
    assert both_roads(formula="dose ~ x")
    both_roads(formula="y ~ log(x)")  # the error quotes a cell


@pytest.mark.parametrize("pattern", ["%d/%m/%Y", "%m/%d/%Y"])
def test_a_stream_settles_the_order_of_dates_for_all_batches(tmp_path, pattern):
    rng = np.random.default_rng(0)
    for part, first in enumerate([date(2024, 3, 1), date(2024, 3, 11)]):
        days = [(first + timedelta(i // 10)).strftime(pattern) for i in range(100)]
        pd.DataFrame({"seen": days, "y": rng.integers(2, size=100)}).to_csv(tmp_path / f"{part}.csv")
    whole, streamed = (lk.fit("y ~ seen", tmp_path / "*.csv", memory_limit=limit) for limit in (None, 1))
    np.testing.assert_allclose(streamed.slopes, whole.slopes, rtol=1e-6)


@pytest.mark.parametrize(("n_values", "left_out"), [(30_000, []), (120_000, [["shop"]])])
def test_text_that_repeats_only_across_batches_is_no_identifier(n_values, left_out):
    rows = np.arange(120_000)
    table = read_table(pa.table({"shop": [f"s{i % n_values}x" for i in rows], "x": rows % 7, "y": rows % 2}))
    request = Request.of("y", table, ColumnOptions())
    edges = [0, 29_000, 59_000, 88_500, 118_000, 120_000]
    batches = (profile_columns(request, table.take(slice(a, b))) for a, b in pairwise(edges))
    for profiles in (profile_columns(request, table), reduce(merge_profiles, batches)):
        assert [finding.columns for finding in make_plan(request, profiles).findings] == left_out


@pytest.mark.parametrize("value", ["SAVE10", "1", "TRUE"])
@pytest.mark.parametrize("limit", [None, 1])
def test_a_column_of_one_value_and_gaps_costs_no_rows(tmp_path, value, limit):
    rng = np.random.default_rng(0)
    for part, coupons in enumerate([[""], [value], ["", value]]):
        columns = {"x": rng.normal(size=50), "coupon": rng.choice(coupons, 50), "y": rng.integers(2, size=50)}
        pd.DataFrame(columns).to_csv(tmp_path / f"{part}.csv", index=False)
    with pytest.warns(FindingWarning, match="'coupon' has one value and gaps"):
        fit = lk.fit("y", tmp_path / "*.csv", memory_limit=limit)
    np.testing.assert_allclose(fit.slopes, lk.fit("y ~ x", tmp_path / "*.csv").slopes, rtol=1e-6)


def test_a_gap_or_infinity_late_in_a_large_numeric_frame_is_noticed():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=100_000), "b": rng.normal(size=100_000)})
    fit = lk.fit("y", frame[:500].assign(y=frame.a[:500] > rng.logistic(size=500)))
    probabilities, classes = fit.predict_proba(frame), fit.predict(frame)
    frame.loc[99_999, "b"] = np.nan
    with pytest.warns(FindingWarning, match="missing b in 1 row"):
        np.testing.assert_allclose(fit.predict_proba(frame), [*probabilities[:-1], [np.nan] * 2], rtol=1e-12)
    with pytest.warns(FindingWarning):
        assert fit.predict(frame)[:-1].tolist() == classes[:-1].tolist()
    frame.loc[99_999, "b"] = np.inf
    with pytest.raises(DataError, match="infinite"):
        fit.predict(frame)


@pytest.mark.parametrize("limit", [None, 1])
def test_files_that_declare_different_orders_agree_or_are_refused(tmp_path, limit):
    rng = np.random.default_rng(0)

    def fit(formula, *orders):
        for part, order in enumerate(orders):
            grade = pd.Categorical(rng.choice(order, 80), order, ordered=True)
            pd.DataFrame({"grade": grade, "z": rng.integers(2, size=80)}).to_parquet(tmp_path / f"{part}.pq")
        return lk.fit(formula, tmp_path / "*.pq", memory_limit=limit)

    assert list(fit("grade ~ z", ["lo", "hi"], ["lo", "mid", "hi"]).classes) == ["lo", "mid", "hi"]
    assert fit("z ~ grade", ["lo", "hi"], ["lo", "mid", "hi"]).encoding.names == ["grade[mid]", "grade[hi]"]
    with pytest.raises(DataError, match="same categories in the same order"):
        fit("grade ~ z", ["lo", "hi"], ["hi", "mid", "lo"])
