import io
import pickle
import tracemalloc
from functools import partial, reduce

import hard_inputs
import numpy as np
import pandas as pd
import polars as pl
import pytest

from logitkit.data.learning.plan import make_plan, merge_profiles, profile_columns
from logitkit.data.learning.request import Request
from logitkit.data.learning.target import class_codes
from logitkit.data.options import ColumnOptions
from logitkit.data.prepare import prepare, prepare_batches, prepare_predictors
from logitkit.data.reading import read_table
from logitkit.errors import DataError
from logitkit.streams.compact import compact

N = 60
X = np.random.default_rng(0).normal(size=N).round(2)


def cycle(*cells):
    return [cells[i % len(cells)] for i in range(N)]


def as_file(**columns):
    return read_table(io.StringIO(pd.DataFrame({"y": cycle(0, 1), "x": X} | columns).to_csv(index=False)))


def prepared(table, formula="y", **options):
    return prepare(formula, table, ColumnOptions(**options))


def with_cell(cells, value, row=40):
    return [value if i == row else cell for i, cell in enumerate(cells)]


@pytest.mark.parametrize(
    ("cells", "names", "n_dropped"),
    [
        (with_cell(cycle(20, 31, 45), "?"), ["v"], 1),
        (["NA"] * 30 + list(range(30)), ["v"], 30),
        (cycle("EU", "None", "NA", ""), ["v[None]"], 30),
        (with_cell(cycle("10", "20"), "05"), ["v[10]", "v[20]"], 0),
        (cycle("Yes", "no", "no", "Yes", "YES"), ["v[Yes]"], 0),
        (cycle("Yes", "NO", "YES", "No"), ["v[yes]"], 0),
        (cycle("TRUE", "false", "NA"), ["v"], 20),
        (cycle("10 mg", "20 mg", "none"), ["v[20 mg]", "v[none]"], 0),
        (cycle("A", "B", "C", "1"), ["v[A]", "v[B]", "v[C]"], 0),
    ],
)
def test_types_come_from_the_whole_column(cells, names, n_dropped):
    result = prepared(as_file(v=cells))
    assert (result.encoding.names[1:], result.n_dropped) == (names, n_dropped)
    assert [(f.code, f.columns) for f in result.findings] == [("rows_dropped", ["v"])] * bool(n_dropped)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (with_cell(X, "unknown"), "'unknown' in row 42 .*--na.*--categorical v"),
        (with_cell(X, "inf"), "'inf' in row 42"),
        (with_cell(X, "1e999"), "'1e999' in row 42"),
        (with_cell(X, "5 kg"), "'5 kg' in row 42"),
        (with_cell([f"${value + 9:.2f}" for value in X], "€3"), "'€3' in row 42"),
        ([f"({-value})" if value < 0 else value for value in X], r"'\(0.13\)' in row 3"),
        ([*X[:25], *["not asked"] * 35], "'not asked' in row 27"),
        (with_cell(cycle("AA", "BB"), "ＡＡ"), "row 42 .* only in form"),
        (with_cell(cycle("AA", "BB"), "Aa"), "'Aa' in row 42 .* 'AA' only in case.* same.*--categorical v"),
    ],
)
def test_doubtful_cells_get_a_message(cells, message):
    with pytest.raises(DataError, match=message):
        prepared(as_file(v=cells))


def test_categorical_takes_levels_as_typed_and_c_takes_values():
    def levels(cells, formula="y", **options):
        return prepared(as_file(v=cells), formula, **options).encoding.variable["v"].levels

    assert levels(cycle("AA", "Aa", "aa"), categorical=["v"]) == ["AA", "Aa", "aa"]
    assert levels(cycle("10", "9", "9.0"), categorical=["v"]) == ["9", "9.0", "10"]
    assert levels(cycle("10", "9", "9.0", "NA", "9"), "y ~ C(v)") == [9, 10]
    assert levels(cycle("10", "9", "2"), categorical=["v"], reference={"v": 9}) == [9, 2, 10]


def test_a_frames_own_types_count():
    frame = pd.DataFrame({"y": cycle(0, 1), "zip": cycle("3", "1", "2"), "age": cycle("30", "?", "41")})
    frame["size"] = pd.Categorical(cycle("S", "L", "M", "S"), ["XS", "S", "M", "L"])
    names = prepared(read_table(frame)).encoding.names
    assert names == ["zip[3]", "age", "size[M]", "size[L]"]


def test_counters_identifiers_free_text_and_dates_are_left_out_unless_named():
    order = np.random.default_rng(1).permutation(N)
    columns = {
        "n": order + 1,
        "PatientID": order * 977 + 5,
        "key": [f"K-{i:04x}" for i in order],
        "remark": [f"the patient said that it was number {i % 25}" for i in order],
        "when": [f"2024-03-{i % 28 + 1:02}" for i in order],
    }
    table = as_file(**columns, income=order * 977 + 5)
    result = prepared(table)
    assert result.encoding.names == ["x", "income"]
    assert [(f.code, *f.columns) for f in result.findings] == [("identifier", name) for name in columns]
    named = prepared(table, features=["n", "when"])
    assert not named.findings
    np.testing.assert_array_equal(named.block.design.to_dense()[:, 1], 19_783 + order % 28)
    np.testing.assert_array_equal(
        named.encoding.encode(named.table).design.to_dense(), named.block.design.to_dense()
    )


def test_dates():
    def days(*cells):
        return read_table({"d": list(cells)}).days("d").tolist()

    assert days("02/01/1970", "13/01/1970") == days("1/2/1970", "1/13/1970") == [1, 12]
    assert days("1970-01-02T11:30:00+05:30", "Jan 2, 1970 6:00 PM", "2-Jan-70") == [1.25, 1.75, 1]
    for cells, message in ((["01/02/2024", "03/04/2024"], "ambiguous"), (["2024-02-30"], "not a date")):
        with pytest.raises(DataError, match=f"{message}.*YYYY-MM-DD"):
            days(*cells)


@pytest.mark.parametrize(
    ("cells", "options", "kind", "classes"),
    [
        (cycle("1.0", "0", "NA"), {}, "binary", [0, 1]),
        (cycle(2, 1), {}, "binary", [2, 1]),
        (cycle(1, -1), {}, "binary", [-1, 1]),
        (cycle("Yes", "no", "Yes", "yes", "NO", "no"), {}, "binary", ["no", "Yes"]),
        (cycle("TRUE", "FALSE"), {}, "binary", ["FALSE", "TRUE"]),
        (cycle("sick", "healthy"), {}, "binary", ["healthy", "sick"]),
        (cycle(0, 1), {"event": "0"}, "binary", [1, 0]),
        (cycle("a", "b"), {"reference": {"y": "b"}}, "binary", ["b", "a"]),
        (cycle("b", "c", "a"), {"reference": {"y": "c"}}, "multinomial", ["c", "a", "b"]),
        (cycle(10, 9, 2), {"kind": "ordinal"}, "ordinal", [2, 9, 10]),
        (cycle("0", "1", "1", "2+"), {"order": [0, 1, "2+"]}, "ordinal", ["0", "1", "2+"]),
        (with_cell(cycle("a", "b"), "c"), {"kind": "multinomial"}, "multinomial", ["a", "b", "c"]),
    ],
)
def test_kinds_and_classes(cells, options, kind, classes):
    result = prepared(as_file(y=cells), **options)
    assert (result.kind, result.classes) == (kind, classes)
    np.testing.assert_array_equal(class_codes(result.table, "y", classes), result.block.target)


def test_a_frames_classes_keep_their_type_and_declared_order():
    frame = hard_inputs.label_types()
    frame["y_gappy"] = frame.y_bool.astype("boolean").mask(frame.index == 0)
    for name in frame.columns[1:]:
        result = prepared(read_table(frame), f"{name} ~ x")
        assert list(map(repr, result.classes)) == [repr(label) for label in frame[name][[1, 79]].tolist()]
    cells, levels = cycle("high", "low", "mid"), ["low", "mid", "high"]
    for y in (pd.Categorical(cells, levels, ordered=True), pl.Series(cells, dtype=pl.Enum(levels))):
        result = prepared(read_table({"y": y, "x": X}))
        assert (result.kind, result.classes) == ("ordinal", levels)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"y": cycle(1)}, {}, "only one class"),
        ({"y": X}, {}, "continuous"),
        ({"y": cycle(1, 2, 3)}, {}, r"1 \(20\), 2 \(20\), 3 \(20\).*--kind ordinal"),
        ({"y": with_cell(cycle(0, 1), 30, 59)}, {}, "30 in row 61 .* totals row"),
        ({"y": with_cell(cycle("a", "b"), "Total", 59)}, {}, "'Total' in row 61 .* totals row"),
        ({"y": with_cell(cycle(0, 1), "maybe")}, {}, "'maybe' in row 42"),
        ({"y": cycle(*"abc")}, {"kind": "ordinal"}, "--order"),
        ({"y": cycle(*"abc")}, {"kind": "binary"}, "two classes"),
        ({"y": cycle(*"abc")}, {"order": ["a", "b", "d"]}, "including 'c'. No row has 'd'"),
        ({"y": cycle(*"abc")}, {"event": "a"}, "event does not apply"),
        ({"y": cycle("sick", "well")}, {"event": "sik"}, "Did you mean 'sick'"),
        ({"w": with_cell(cycle(1), -1)}, {"weights": "w"}, "row 42 .* negative"),
        ({"w": cycle(0)}, {"weights": "w"}, "zero"),
        ({"t": cycle(1, 0)}, {"trials": "t"}, "row 3 .* from 0 to the trials"),
        ({"t": cycle(2.5)}, {"trials": "t"}, "whole numbers"),
        ({"g": cycle("a")}, {"cluster": "g"}, "single cluster"),
        ({"v": with_cell(X, None)}, {"missing": "error"}, "'v' has a missing value in row 42"),
        (
            {"v": cycle(1, None, 2, None), "w": cycle(None, 1, None, 2)},
            {},
            "Dropped 60 of 60 rows.*--missing impute",
        ),
        ({}, {"features": ["x"], "categorical": ["xx"]}, "Did you mean 'x'"),
        ({"v": X}, {"features": ["x"], "categorical": ["v"]}, "not a predictor"),
    ],
)
def test_bad_targets_and_roles(columns, options, message):
    with pytest.raises(DataError, match=message):
        prepared(as_file(**columns), **options)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"y": [0, 1], "x": [1, 2, 3]}, "same length"),
        ({"y": pd.Series([0, 1]), "x": pd.Series([1, 2], index=[1, 0])}, "indexes disagree"),
        ({"y": cycle(0, 1), "x": np.array(with_cell(X, np.inf))}, "row 40 .* infinite"),
        (pd.DataFrame({"y": [], "x": []}), "no rows"),
        (7, "not a table"),
    ],
)
def test_bad_data_in_memory(data, message):
    with pytest.raises(DataError, match=message):
        prepared(read_table(data))


def test_a_weight_of_k_gives_the_encoding_of_k_rows():
    frame = pd.DataFrame({"y": cycle(0, 1), "x": with_cell(X, None), "g": cycle("a", "b", None, "c")})
    frame["w"] = cycle(1, 3, 2, 0)
    formula = "y ~ spline(x) * g"
    weighted = prepared(read_table(frame), formula, weights="w", missing="impute").encoding
    repeated = prepared(
        read_table(frame.loc[frame.index.repeat(frame.w)]), formula, missing="impute"
    ).encoding
    assert weighted.terms == repeated.terms
    assert weighted.variable["g"].levels == ["a", "b", None]
    assert weighted.variable["x"].fill == frame.x.repeat(frame.w).median()
    assert {"g[missing]", "x[missing]"} <= set(weighted.names)
    np.testing.assert_allclose(weighted.means, repeated.means)


def test_trials_offsets_and_clusters_reach_the_block():
    table = as_file(y=cycle(0, 1, 4), t=cycle(2, 4, 4), w=cycle(3), o=X * 2, g=cycle("p", "q", "q", "p"))
    result = prepared(table, trials="t", weights="w", offset="o", cluster="g")
    block = result.block
    assert result.encoding.names == ["x"]
    assert (block.target.tolist(), block.weights.tolist()) == (cycle(0, 0.25, 1), cycle(6, 12, 12))
    assert (block.cluster.tolist(), block.copies.tolist()) == (cycle(0, 1, 1, 0), cycle(3))
    np.testing.assert_array_equal(block.offset, X * 2)


def test_a_number_that_also_names_the_clusters_stays_a_number():
    result = prepared(as_file(year=cycle(2001, 2002, 2005)), "y ~ year", cluster="year")
    assert (result.encoding.names, result.block.cluster.tolist()) == (["year"], cycle(0, 1, 2))


def test_scoring_takes_types_from_the_model_and_drops_no_row():
    encoding = prepared(as_file(k=cycle(1, 2, 3), g=cycle("a", "b", "b", "c")), "y ~ x + C(k) + g").encoding
    text = "G,extra,K,x\nB,?,2.0,1\nz,?,1,2\na,?,NA,3\n,?,7,NA\n"
    encoded = encoding.encode(read_table(io.StringIO(text)))
    scores = encoded.design.multiply(np.array([[1.0, 10, 20, 100, 200]])) + encoded.offset
    np.testing.assert_allclose(scores, [[111, 2 + 0.5 * 100 + 0.25 * 200, np.nan, np.nan]])
    notes = ["", "unseen level 'z' in g", "missing k", "missing x; missing g; unseen level '7' in k"]
    assert encoded.notes().tolist() == notes
    message = (encoded.gaps() + encoded.gaps()).message()
    assert "No prediction for 4 rows" in message
    assert "'g' has a level unseen in training ('z') in 2 rows" in message


def test_scoring_matches_a_level_apart_from_case_only_if_one_fits():
    encoding = prepared(as_file(g=cycle("AA", "Aa", "bb")), "y ~ g", categorical=["g"]).encoding
    assert encoding.encode(read_table({"g": ["Aa", "BB", "aa"]})).notes().astype(bool).tolist() == [0, 0, 1]


def test_scoring_refuses_a_stray_word_and_notes_a_value_outside_a_transform():
    encoding = prepared(as_file(v=X + 9), "y ~ log(v)", missing="impute").encoding
    encoded = encoding.encode(read_table({"v": [None, 0, 1]}))
    assert encoded.notes().tolist() == ["", "log(v) is undefined", ""]
    assert encoded.design.to_dense()[0, 0] == pytest.approx(np.log(np.median(X + 9)))
    with pytest.raises(DataError, match="'tall' in row 1"):
        encoding.encode(read_table({"v": [1, "tall"]}))


@pytest.mark.parametrize("seed", range(6))
def test_batches_give_what_the_whole_table_gives(seed):
    rng = np.random.default_rng(seed)
    table = as_file(
        y=sorted(cycle("a", "b", "c")),
        row=range(N),
        late=[None] * 20 + list(X[20:]),
        code=[*rng.choice(["10", "20"], N - 5), *["05"] * 5],
        g=[*rng.choice(["yes", "no", "Yes", ""], N - 1), "maybe"],
        w=rng.integers(0, 4, N),
    )
    options = ColumnOptions(weights="w", missing=["drop", "impute"][seed % 2])
    request = Request.of("y ~ . + spline(x):g", table, options)
    edges = [0, *sorted(rng.choice(range(1, N), 4, replace=False)), N]
    parts = [table.take(slice(*edges[i : i + 2])) for i in range(5)]
    plan = make_plan(request, reduce(merge_profiles, map(partial(profile_columns, request), parts)))
    parts = [
        pickle.loads(pickle.dumps(compact(request, part, profile_columns(request, part), ())[0]))
        for part in parts
    ]
    batched = prepare_batches(plan, lambda f, combine: reduce(combine, map(f, parts)), False)
    whole = prepare("y ~ . + spline(x):g", table, options)
    assert (batched.classes, batched.findings) == (whole.classes, whole.findings)
    np.testing.assert_allclose(batched.encoding.means, whole.encoding.means)
    design = np.vstack([batched.to_block(part).design.to_dense() for part in parts])
    np.testing.assert_allclose(design, whole.block.design.to_dense())


def test_batches_that_repeat_each_other_or_declare_other_levels_change_nothing():
    frames = [
        pd.DataFrame({"y": cycle(0, 1), "day": range(N), "g": pd.Categorical(cycle(*levels))})
        for levels in ("mz", "amz")
    ]
    parts = list(map(read_table, frames))
    request = Request.of("y", parts[0], ColumnOptions())
    plan = make_plan(request, reduce(merge_profiles, map(partial(profile_columns, request), parts)))
    result = prepare_batches(plan, lambda f, combine: reduce(combine, map(f, parts)), False)
    assert result.encoding.names == ["day", "g[m]", "g[z]"]


def test_long_columns_of_identifiers_and_dates_are_told_from_those_of_many_levels():
    rows = np.arange(30_000)
    columns = {"y": rows % 2, "key": "k" + rows.astype(str), "shop": "s" + (rows % 15_000).astype(str)}
    columns |= {"when": (rows * 7).astype("datetime64[m]"), "patient_id": rows // 3}
    table = read_table(io.StringIO(pd.DataFrame(columns).to_csv(index=False)))
    result = prepared(table)
    assert [f.columns for f in result.findings] == [["key"], ["when"], ["patient_id"]]
    assert result.encoding.n_columns == 14_999
    np.testing.assert_allclose(table.days("when"), rows * 7 / 1440)


def test_an_estimators_columns_are_all_used_by_their_own_types():
    frame = pd.DataFrame({"id": range(N), "g": cycle("a", "A"), "k": cycle("1", "2")})
    encoding, design = prepare_predictors(read_table(frame), penalized=True)
    assert encoding.names == ["id", "g[A]", "g[a]", "k[1]", "k[2]"]
    assert design.to_dense()[1].tolist() == [1, 1, 0, 0, 1]
    with pytest.raises(DataError, match=r"NaN.* 'g', first in row 40"):
        prepare_predictors(read_table(frame.assign(g=with_cell(frame.g, None))), penalized=True)


def test_large_frames_and_many_levels_are_never_spread_out():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200_000, 60))).add_prefix("x")
    frame["y"], frame["g"] = rng.integers(0, 2, len(frame)), rng.integers(0, 20_000, len(frame))
    prepared(read_table(frame[:20_000]))  # the first use of threads allocates once
    tracemalloc.start()
    result = prepared(read_table(frame), "y ~ . + C(g)")
    unseen = result.encoding.encode(read_table(frame[:5000].assign(g=-1)))
    scores = unseen.design.multiply(np.r_[np.zeros(60), np.ones(result.encoding.n_columns - 60)][None])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frame.memory_usage().sum() / 4
    np.testing.assert_allclose(scores, (frame.g > 0).mean())
