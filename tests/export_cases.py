"""Models of every kind over every sort of term, and new rows that meet every scoring rule."""

from functools import cache
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from logitkit import Model
from logitkit.data.options import ReadOptions
from logitkit.data.prepare import prepare
from logitkit.data.reading import read_table
from logitkit.fitting.options import Options
from logitkit.model.prediction import decide, row_probabilities

ODD = 'it\'s "odd"; -- /* 名前'
COLOURS = ["red", "Café", "NA", "x'); DROP TABLE t; --", "back\\slash\\", "two\nlines", "100%s {x} $1 ?"]
FORMULA = (
    "y ~ spline(x) + log(size) * colour + sqrt(size) + I(x**2) + I(count**-1) + flag + day"
    f" + C(grade) * `{ODD}` + x:flag:C(grade)"
)
EXPRESSIONS = (
    "y ~ I(size / count) + log1p(size - 0.5) + poly(size, 3) + scale(x):I(count > 4)"
    " + factor(count > 6) + exp(-size) + ifelse(count >= 7, flag, 0)"
    " + I((count > 2) / 2) + factor(pmin(count, 3)) + I(colour == 'red'):abs(x) + ifelse(count >= 5, x, 0)"
    " + offset(log2(size) / 4)"
)
BANDS = (
    "y ~ bins(x, edges=[-1, 0, 0.3]) + woe(size, edges=[0.5, 1, 2], special=[0]) + woe(colour) + bins(grade)"
    " + bins(count, edges=[3, 5], special=[8, -2]):woe(exposure, edges=[0]) + bins(day, edges=['2021-06-01'])"
)
CLASSES = {
    "binary": ["no", "it's"],
    "multinomial": ["a", "b'", 'c"', "d e"],
    "ordinal": [1, 2, 3, 4],
    "ovr": [0.5, 1.5, 2.5],
}


def training_rows(n=400, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "y": rng.integers(2, size=n),
            "x": rng.normal(size=n),
            "size": rng.lognormal(size=n),
            "count": rng.integers(1, 9, n).astype(float),
            "flag": pd.array(rng.random(n) < 0.4, "boolean"),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 10**8, n), "s"),
            "colour": rng.choice(COLOURS, n),
            "grade": rng.choice([1, 2, 2.5, 10], n),
            ODD: rng.choice(["u", "v", "w"], n),
            "exposure": rng.normal(size=n),
        }
    )
    frame["y"] |= frame.colour.isin(COLOURS[:2]) & (rng.random(n) < 0.7)  # so that bands group the colours
    for name in ("x", "flag", "day", "colour"):
        frame.loc[rng.random(n) < 0.05, name] = None
    return frame


def new_rows():
    frame = training_rows(120, seed=1).drop(columns="y")
    changes = [
        *((name, None) for name in frame),
        *(("colour", text) for text in ["mauve", "RED", "Red", "", "na", normalize("NFD", "Café")]),
        *(("grade", number) for number in [0, 3, 11]),
        *(("size", number) for number in [0, -1, 1e-30]),
        *(("exposure", number) for number in [-1e300, -1e4, -740, -40, 40, 740, 1e4, 1e300]),
        *(("x", number) for number in [-1e3, 30]),
        *((name, -9) for name in ("x", "grade", "exposure")),
        *(("colour", text) for text in ["unknown", "Unknown"]),
        ("count", 0),
        ("count", -2),
    ]
    for row, (name, value) in enumerate(changes):
        frame.loc[row, name] = value
    frame.loc[60:63, "grade"], frame.loc[60:63, ODD] = [7, 1, 7, np.nan], ["u", "z", "z", "z"]
    return frame


def bulk(model, frame):
    encoded = model.encode(read_table(frame, ReadOptions(na=model.na)))
    with np.errstate(all="ignore"):
        return row_probabilities(model, encoded.design, encoded.offset)


def random_model(formula, frame, kind="binary", penalized=False, classes=None, without=(), **options):
    """Exports must hold for any coefficients, so these are drawn. A column moves the score by about 0.3."""
    prepared = prepare(formula, read_table(frame), Options(**options), penalized)
    encoding, classes = prepared.encoding.without(without), classes or CLASSES[kind]
    n_scores = {"multinomial": len(classes) - (not penalized), "ovr": len(classes)}.get(kind, 1)
    rng = np.random.default_rng(2)
    spread = np.delete(prepared.block.design.to_dense().std(axis=0), list(without))
    slopes = rng.normal(size=(n_scores, encoding.n_columns)) * 0.3 / np.maximum(spread, 0.1)
    centre = slopes @ encoding.means
    intercepts = centre + np.linspace(-1, 1, len(classes) - 1) if kind == "ordinal" else 0.2 - centre
    return Model(kind=kind, classes=classes, encoding=encoding, intercepts=intercepts, slopes=slopes)


class Case(NamedTuple):
    model: Model
    rows: pd.DataFrame
    expected: np.ndarray


VARIANTS = {
    "binary": {"threshold": 0.3, "without": (1, 7, 8)},
    "binary-imputed": {"missing": "impute", "penalized": True},
    "multinomial": {},
    "multinomial-imputed": {"missing": "impute", "penalized": True},
    "ordinal": {"missing": "impute", "na": ["-9", "unknown", "99"]},
    "ovr": {"na": ["-9", "unknown"]},
    "binary-expressions": {"formula": EXPRESSIONS, "offset": None},
    "multinomial-expressions": {"formula": EXPRESSIONS, "offset": None, "missing": "impute"},
    "binary-bands": {"formula": BANDS, "na": ["-9"]},
}


@cache
def case(name):
    settings = {"formula": FORMULA, "offset": "exposure"} | VARIANTS[name]
    threshold, na = settings.pop("threshold", None), settings.pop("na", [])
    model = random_model(frame=training_rows(), kind=name.split("-")[0], **settings)
    model.threshold, model.na = threshold, na
    expected = bulk(model, new_rows())
    assert 0 < np.isnan(expected[:, 0]).sum() < 60
    return Case(model, new_rows(), expected)


def labels(model, probabilities, missing=None):
    codes = decide(probabilities.T, model.threshold)
    return [missing if code < 0 else model.classes[code] for code in codes]


TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP", "O": "TEXT"}


def quote(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    def __init__(self, dialect, connection):
        self.dialect, self.connection = dialect, connection

    def load(self, frame, table="t", types=None):
        frame = frame.assign(id=np.arange(len(frame)))
        types = {name: TYPES[column.dtype.kind] for name, column in frame.items()} | (types or {})
        columns = ", ".join(f"{quote(name)} {kind}" for name, kind in types.items())
        self.connection.execute(f"CREATE TEMPORARY TABLE {quote(table)} ({columns})")
        marks = ", ".join(["%s" if self.dialect == "postgres" else "?"] * len(types))
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        cells = [str(cell) if isinstance(cell, pd.Timestamp) else cell for row in rows for cell in row]
        self.connection.execute(
            f"INSERT INTO {quote(table)} VALUES " + ", ".join([f"({marks})"] * len(rows)), cells
        )

    def run(self, model, frame, table="t", types=None, **options):
        self.load(frame, table, types)
        cursor = self.connection.execute(model.to_sql(table, self.dialect, keep=["id"], **options))
        names = [column[0] for column in cursor.description]
        result = pd.DataFrame(sorted(cursor.fetchall()), columns=names, dtype=object)
        self.connection.execute(f"DROP TABLE {quote(table)}")
        return result

    def check(self, model, frame, table="t", types=None, like=None):
        """The query gives for `frame` what Python gives for it, or for the same rows in `like`."""
        result, expected = self.run(model, frame, table, types), bulk(model, frame if like is None else like)
        assert list(result) == ["id", "prediction", *(f"p_{label}" for label in model.classes)]
        np.testing.assert_allclose(result.iloc[:, 2:].astype(float), expected, rtol=0, atol=1e-9)
        assert result.prediction.tolist() == labels(model, expected)


def in_onnx(model, frame, path):
    model.to_onnx(path)
    graph = onnx.load(path)
    onnx.checker.check_model(graph, full_check=True)
    assert {node.domain for node in graph.graph.node} == {""}
    session = onnxruntime.InferenceSession(path)
    feed = {}
    for wanted in session.get_inputs():
        column = frame[wanted.name]
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)) / pd.Timedelta(days=1)
        is_text = wanted.type == "tensor(string)"
        feed[wanted.name] = column.fillna("").to_numpy(object) if is_text else column.astype(float).to_numpy()
    return session.run(None, feed)
