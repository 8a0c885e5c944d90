"""One suite for every storage, judged by the same numbers in a plain array."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from logitkit.engine.designs import Codes, Dense, Sparse, concatenate, stack
from logitkit.engine.designs.dense import Columns, from_columns

N = 50
rng = np.random.default_rng(0)
NUMBERS = rng.integers(-3, 4, (N, 3)).astype(float)
FIRST, SECOND = rng.integers(-1, 4, N, np.int8), rng.integers(0, 2, N)
X = np.column_stack(
    [NUMBERS[:, 0], FIRST[:, None] == range(4), NUMBERS[:, 1], (SECOND[:, None] == range(2)) * NUMBERS[:, 2:]]
)


def wide_indices():
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def with_repeated_entries():
    half = sparse.csr_array(X / 2)
    return sparse.csr_array((half.data.repeat(2), half.indices.repeat(2), half.indptr * 2), X.shape)


DESIGNS = {
    "dense": Dense(X),
    "fortran float32": Dense(X.astype(np.float32, order="F")),
    "integers": Dense(X.astype(np.int8)),
    "columns": Columns(list(X.T.copy())),
    "csc": Sparse(sparse.csc_matrix(X.astype(int))),
    "int64 indices": Sparse(wide_indices()),
    "repeated entries": Sparse(with_repeated_entries()),
    "coded": stack([NUMBERS[:, 0], Codes(FIRST, 4), NUMBERS[:, 1], Codes(SECOND, 2, NUMBERS[:, 2])]),
}
ROWS = {"all": slice(0, N), "slice": slice(7, 31), "index": np.array([3, 3, 20, 49]), "none": slice(5, 5)}


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize("columns", [np.arange(8), np.array([1, 3, 5, 7])], ids=["all", "some"])
@pytest.mark.parametrize("name", DESIGNS)
def test_products(name, rows, columns):
    design, expected = DESIGNS[name].rows(ROWS[rows]).columns(columns), X[ROWS[rows]][:, columns]
    assert design.shape == expected.shape
    np.testing.assert_array_equal(design.to_dense(), expected)
    for k in (1, 3):
        slopes, weights = rng.normal(size=(k, len(columns))), rng.random((k, len(expected)))
        np.testing.assert_allclose(design.multiply(slopes), slopes @ expected.T, atol=1e-12)
        np.testing.assert_allclose(design.multiply_transposed(weights), weights @ expected, atol=1e-12)
        np.testing.assert_allclose(design.squares(weights), weights @ expected**2, atol=1e-12)
        np.testing.assert_allclose(design.gram(weights[0]), expected.T * weights[0] @ expected, atol=1e-12)


@pytest.mark.parametrize("name", DESIGNS)
def test_joining_centring_and_extent(name):
    design = DESIGNS[name]
    np.testing.assert_array_equal(
        concatenate([design.rows(slice(0, 9)), design.rows(slice(9, N))]).to_dense(), X
    )
    np.testing.assert_array_equal(design.extent(), np.abs(X).max(axis=0))
    if (center := design.center()) is not None:
        np.testing.assert_array_equal(design.minus(center).to_dense(), X - center)


def test_many_coded_rows_sum_as_sparse_ones_do():
    n = 2**18
    design = stack([Codes(rng.integers(-1, 5, n), 5), rng.random(n), Codes(rng.integers(0, 900, n), 900)])
    for rows in (design, design.rows(slice(10, 50))):
        matrix, weights = rows.to_csc(), rng.random(rows.shape[0])
        slopes = rng.random((2, rows.shape[1]))
        np.testing.assert_allclose(rows.multiply(slopes), slopes @ matrix.T)
        np.testing.assert_allclose(rows.multiply_transposed(weights[None])[0], weights @ matrix)
        np.testing.assert_allclose(rows.gram(weights), (matrix.T * weights @ matrix).toarray())


def test_large_columns_are_not_copied_whole():
    values = rng.random((2**17, 40), np.float32)
    frame = pd.DataFrame(values)
    columns = [frame[name].to_numpy() for name in frame]
    assert np.shares_memory(from_columns(columns).values, columns[-1])

    slopes = rng.normal(size=(1, 39))
    uneven = from_columns(columns[:5] + columns[6:])
    np.testing.assert_allclose(uneven.multiply(slopes), slopes @ np.delete(values, 5, axis=1).T, atol=1e-12)
    assert "values" not in vars(uneven)
