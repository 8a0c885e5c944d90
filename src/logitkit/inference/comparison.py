"""Fits of the same rows side by side, each tested against the one before if one nests the other."""

from collections.abc import Sequence
from functools import partial
from itertools import compress, pairwise
from math import isclose

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.variables import Numeric
from logitkit.data.learning.plan import UsedRows
from logitkit.data.learning.terms import TrainingValues
from logitkit.data.messages import listing
from logitkit.engine.arrays import Floats
from logitkit.engine.linear import solve_semidefinite
from logitkit.errors import DataError
from logitkit.fitting.training import Training
from logitkit.inference.covariance import Covariance, Test
from logitkit.inference.hypotheses import test_table, tester
from logitkit.inference.random_effects import boundary_p
from logitkit.inference.result import Result, flat_vector, texts
from logitkit.inference.rows import spans, used_rows
from logitkit.model.predictor import Predictor

Fitted = tuple[Predictor, Training]

_NO_TEST = Test(np.nan, np.nan)  # type: ignore[arg-type]


def compare(fits: Sequence[Fitted], names: Sequence[str]) -> Result:
    for other, name in zip(fits[1:], names[1:], strict=True):
        _require_same_rows(fits[0], other, f"{names[0]} and {name}")
    tests, notes = [_NO_TEST], []
    for pair in pairwise(fits):
        test, note = _tested(*sorted(pair, key=lambda fit: fit[0].statistics["n_params"]))
        tests.append(test)
        notes.append(note)
    table = test_table(fits[0][0], dict(zip(names, tests, strict=True)))
    del table["term"]
    columns = {"model": texts(names), "n_params": [model.statistics["n_params"] for model, _ in fits]}
    for key in ("loglik", "aic", "bic"):
        columns[key] = np.array([model.statistics[key] for model, _ in fits], np.float64)
    return Result(columns | table, *dict.fromkeys(notes), outcome=table.outcome)


def _tested(small: Fitted, large: Fitted) -> tuple[Test, str]:
    """The test, and how it was made or why it was not."""
    (inner, _), (outer, training) = small, large
    if inner.covariance is None or outer.covariance is None:
        return _NO_TEST, "no test: a fit has no errors"
    df = outer.statistics["n_params"] - inner.statistics["n_params"]
    if not df or not _has_structure(outer, inner) or (embedding := _embedding(small, large)) is None:
        return _NO_TEST, "no test: neither model nests the other"
    if outer.method.covariance != "model":
        return _wald_test(inner, outer, embedding), "Wald tests: with the larger model's errors"
    if "firth" in (inner.method.estimator, outer.method.estimator):
        # Each fit has a penalty of its own, so the smaller is fitted again under the larger's.
        dropped = np.flatnonzero(~np.isin(outer.encoding.names, inner.encoding.names))
        name, test_of = tester(outer, training)
        if (test := test_of(dropped)).df != df:
            return _NO_TEST, "no test: under Firth's method, terms can only be dropped"
        return test, f"{name} tests"
    test = Test(2 * max(outer.statistics["loglik"] - inner.statistics["loglik"], 0.0), df)
    effects, fewer = outer.random_effects, inner.random_effects
    if effects is not None and fewer is not None and (effects.n_points == 1) != (fewer.n_points == 1):
        return _NO_TEST, "no test: Laplace's likelihood is not quadrature's, so fit both with quadrature=1"
    if effects is not None and effects.labels != getattr(fewer, "labels", None):
        return _BoundaryTest(*test), "likelihood-ratio tests, allowing for a variance's bound at zero"
    return test, "likelihood-ratio tests"


class _BoundaryTest(Test):
    @property
    def p(self) -> float:
        return boundary_p(self.statistic, self.df)


def _has_structure(outer: Predictor, inner: Predictor) -> bool:
    """Whether, columns apart, one model allows all that the other does."""

    def freedoms(model: Predictor) -> set[str]:
        own = zip(model.encoding.names, model.method.nonparallel, strict=False)
        return {name for name, varies in own if varies} | getattr(model.random_effects, "labels", set())

    def held(model: Predictor) -> set[str]:  # at zero, by their signs
        return set(compress(model.encoding.names, np.abs(model.slopes).sum(axis=0) == 0))

    if outer.family.ordered != inner.family.ordered or held(outer) & set(inner.encoding.names) - held(inner):
        return False
    same_order = not outer.family.ordered or inner.classes in (outer.classes, outer.classes[::-1])
    return same_order and freedoms(inner) <= freedoms(outer)


def _embedding(small: Fitted, large: Fitted) -> Floats | None:
    """How the smaller model's columns are made of the larger's, intercepts first; None if they cannot be.

    That is judged on the rows, since `age` lies within `spline(age)` under no name of its own.
    """
    (inner, _), (outer, training) = small, large
    own, width = inner.encoding, outer.encoding.n_columns
    places = {name: place for place, name in enumerate(outer.encoding.names, 1)}
    alike = own.offset == outer.encoding.offset and set(own.factors) <= set(outer.encoding.factors)
    if alike and places.keys() >= set(own.names) and outer.method.intercept >= inner.method.intercept:
        return np.eye(width + 1)[:, [0, *map(places.__getitem__, own.names)]]
    if any(type(v) is not type(outer.encoding.inputs.get(name)) for name, v in own.inputs.items()):
        return None

    centred = outer.method.intercept or not outer.family.by_rows
    means = np.array([*outer.encoding.means, *own.means, 0.0]) * centred
    gram = used_rows(training)(partial(_gram, outer.encoding, own, means), np.add)
    given, wanted = slice(0 if centred else 1, width + 1), np.r_[0, width + 1 : len(gram)]
    embedding = np.zeros((width + 1, len(wanted)))
    embedding[given] = np.array([solve_semidefinite(gram[given, given], gram[given, j]) for j in wanted]).T
    squares = gram.diagonal()[wanted]
    unexplained = squares - np.einsum("ij,ij->j", embedding, gram[: width + 1, wanted]) > 1e-8 * squares
    return None if unexplained[0 if inner.method.intercept else 1 :].any() else embedding[:, :-1]


def _gram(outer: Encoding, inner: Encoding, means: Floats, used: UsedRows) -> Floats:
    """Of a constant, both designs less their means, and the difference of the offsets."""
    rows, total = used.table, np.zeros((len(means) + 1,) * 2)
    for span in spans(len(rows), len(means)) if len(rows) else ():
        part, designs, offsets = rows.take(span), [], []
        for encoding in (outer, inner):
            values = TrainingValues(encoding, part)
            designs.append(encoding.design(values, len(part)).to_dense())
            offset = encoding.offset_at(values)
            offsets.append(np.zeros(len(part)) if offset is None else offset)
        columns = np.column_stack([np.ones(len(part)), *designs, offsets[0] - offsets[1]])
        columns[:, 1:] -= means
        total += columns.T @ columns
    return total


def _wald_test(inner: Predictor, outer: Predictor, embedding: Floats) -> Test:
    """That the larger model's slopes are among those that the smaller one can have."""
    if inner.encoding.offset != outer.encoding.offset or inner.method.intercept != outer.method.intercept:
        return _NO_TEST
    n_scores, m = len(outer.slopes), len(outer.intercepts)
    allowed = np.kron(np.eye(n_scores), embedding[1:, 1:])
    if outer.family.ordered:
        varies = np.array(inner.method.nonparallel or [False] * inner.slopes.shape[1], bool)
        shared = np.tile(embedding[1:, 1:][:, ~varies], (n_scores, 1))
        allowed = np.hstack([allowed[:, np.tile(varies, n_scores)], shared])
    covariance = Covariance.of(outer)
    assert covariance.matrix is not None
    scale = np.sqrt(covariance.matrix.diagonal()[m:])
    scale = np.where(scale > 0, scale, 1.0)
    # Directions at right angles to all that is allowed, and among them those in which the estimate can vary.
    others = np.linalg.qr(allowed / scale[:, None], mode="complete")[0][:, allowed.shape[1] :].T / scale
    df = outer.statistics["n_params"] - inner.statistics["n_params"]
    others = np.pad(others, ((0, 0), (m, 0)))
    if len(others) > df:
        others = np.linalg.eigh(others @ covariance.matrix @ others.T)[1][:, -df:].T @ others
    return covariance.test_of(others, flat_vector(outer))


def _require_same_rows(one: Fitted, other: Fitted, names: str) -> None:
    (first, a), (second, b) = one, other
    if first.roles.target != second.roles.target or set(first.classes) != set(second.classes):
        raise DataError(
            f"The fits {names} are of different outcomes, so their likelihoods cannot be compared."
        )
    for option in ("weights", "sampling_weights", "class_weight", "trials", "matched"):
        if getattr(a.options, option) != getattr(b.options, option):
            raise DataError(f"The fits {names} differ in {option}, so their likelihoods cannot be compared.")
    if _same_rows(one, other):
        return
    gaps = [name for f in first.findings + second.findings if f.code == "rows_dropped" for name in f.columns]
    remedy = "Fit both on the same data, with the same subset, test_size and seed."
    if gaps:
        remedy = (
            f"Drop the rows that miss {listing(list(dict.fromkeys(gaps)))} before fitting both, or make the "
            "smaller model from the larger with its refit([terms])."
        )
    counts = " and ".join(f"{model.statistics['n_rows']:,}" for model in (first, second))
    raise DataError(f"The fits {names} used different rows ({counts}), so they cannot be compared. {remedy}")


def _same_rows(one: Fitted, other: Fitted) -> bool:
    """By totals, so that the rows may come in any order, and from memory or files."""
    (first, a), (second, b) = one, other
    totals = [np.sort(each.observed.class_weights(len(first.classes))) for each in (a, b)]
    if a.prepared.n_rows != b.prepared.n_rows or not np.allclose(totals[0], totals[1], rtol=1e-9):
        return False
    tables = a.prepared.table, b.prepared.table
    if a.prepared.n_dropped == b.prepared.n_dropped > 0 and tables[0] is not None and tables[1] is not None:
        if np.array_equal(tables[0].origin.numbers, tables[1].origin.numbers):
            return True
        if a.prepared.plan.readings.keys() != b.prepared.plan.readings.keys():
            return False
    # The user may have rescaled a column between the fits, but hardly all that they share.
    own, others = _centres(first.encoding), _centres(second.encoding)
    agree = [isclose(own[key], others[key], rel_tol=1e-6, abs_tol=1e-9) for key in own.keys() & others.keys()]
    return any(agree) or not agree


def _centres(encoding: Encoding) -> dict[tuple[str, type], float]:
    return {
        (v.name, type(v)): v.mean if isinstance(v, Numeric) else max(v.frequencies)
        for v in encoding.variables
    }
