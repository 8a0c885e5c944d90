"""Every loss, penalty and storage, judged by optimality conditions that are computed independently."""

import numpy as np
import pytest
from optimality import Problem, draw
from scipy import sparse

from logitkit.engine.designs import Codes, Dense, Sparse, stack
from logitkit.engine.losses import Binary, Multinomial, Ordinal
from logitkit.engine.objective import Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.solve import solve
from logitkit.engine.solvers.result import Status
from logitkit.engine.sources import Block, MemorySource, Source
from logitkit.errors import DataError

LOSSES = {"binary": Binary(), "multinomial": Multinomial(4), "ordinal": Ordinal(4)}
# Rows, numeric columns, levels. They reach the exact Hessian, descent on all columns, and screening.
SHAPES = {"small": (150, 5, 6), "square": (200, 60, 70), "wide": (80, 900, 30)}
PENALTIES = ["lasso", "elastic net", "ridge", "some free", "signs"]


class Stream(Source):
    """Rows that can only be summed over, a few at a time."""

    def __init__(self, block):
        super().__init__(*block.design.shape)
        self._block, self.passes = block, 0

    def reduce(self, function, combine, min_rows=1):
        self.passes += 1
        half = self.n_rows // 2
        return combine(
            function(self._block.rows(slice(0, half))), function(self._block.rows(slice(half, None)))
        )


def mixed(shape, seed=0):
    """Correlated numbers in wild units, a timestamp among them, beside a category."""
    n_rows, n_numbers, n_levels = shape
    random = np.random.default_rng(seed)
    numbers = random.normal(size=(n_rows, n_numbers)) + 0.7 * random.normal(size=(n_rows, 1))
    numbers *= (random.random(numbers.shape) < 0.6) * 10 ** random.uniform(-6, 6, n_numbers)
    numbers[:, 1] = 1.7e9 + 1e4 * random.random(n_rows)
    codes = random.integers(n_levels, size=n_rows)
    return np.c_[numbers, np.eye(n_levels)[codes]], stack([Dense(numbers), Codes(codes, n_levels)])


def problem_of(kind, X, penalty, strength=0.03):
    scale, signs = X.std(axis=0) + (X.std(axis=0) == 0), np.zeros(X.shape[1])
    ratio = {"elastic net": 0.4, "ridge": 0.0}.get(penalty, 1.0)
    if penalty == "some free":
        scale[:3] = 0.0
    if penalty == "signs":
        signs[::3], signs[1::3] = 1, -1
    return Problem(kind, X, draw(kind, X), strength * ratio * scale, strength * (1 - ratio) * scale**2, signs)


def fitted(problem, design=None, source=MemorySource, start=None):
    weights, offset = (a if np.ndim(a) else None for a in (problem.weights, problem.offset))
    block = Block(design or Dense(problem.X), problem.y, weights, offset)
    penalty = Penalty(problem.l1, problem.l2, problem.signs if np.ndim(problem.signs) else None)
    objective = Objective(source(block), LOSSES[problem.kind], penalty, problem.intercept)
    return solve(objective, start and objective.from_raw(*start))


def assert_optimal(problem, solution):
    assert solution.converged
    assert problem.violation(solution.intercepts, solution.slopes) < 1e-4
    assert problem.gap(solution.intercepts, solution.slopes) < 1e-7
    assert solution.value == pytest.approx(problem.value(solution.intercepts, solution.slopes), rel=1e-7)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("kind", LOSSES)
def test_every_storage_reaches_the_same_optimum(kind, penalty, shape):
    X, coded = mixed(SHAPES[shape])
    problem = problem_of(kind, X, penalty)
    dense = fitted(problem)
    assert_optimal(problem, dense)
    assert penalty == "ridge" or 0 < np.count_nonzero(dense.slopes) < dense.slopes.size
    for other in (
        fitted(problem, Sparse(sparse.csr_array(X))),
        fitted(problem, coded),
        fitted(problem, coded, Stream),
    ):
        assert other.converged
        assert problem.violation(other.intercepts, other.slopes) < 1e-3
        assert problem.value(other.intercepts, other.slopes) == pytest.approx(dense.value, rel=1e-7)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", LOSSES)
def test_a_weight_of_k_is_k_rows(kind, shape):
    problem = problem_of(kind, mixed(SHAPES[shape], seed=1)[0], "elastic net")
    copies = np.random.default_rng(2).integers(4, size=len(problem.y))
    repeated = Problem(
        kind, problem.X.repeat(copies, axis=0), problem.y.repeat(copies), problem.l1, problem.l2
    )
    problem.weights = copies.astype(float)
    weighted = fitted(problem)
    assert_optimal(repeated, weighted)
    assert weighted.value == pytest.approx(fitted(repeated).value, rel=1e-7)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", LOSSES)
def test_a_warm_start_changes_only_the_time(kind, shape):
    X = mixed(SHAPES[shape], seed=3)[0]
    problem = problem_of(kind, X, "signs")
    cold, elsewhere = fitted(problem), fitted(problem_of(kind, X, "lasso", strength=0.003))
    for start in elsewhere.slopes, -3 * elsewhere.slopes:
        shift = LOSSES[kind].intercept_sign * (elsewhere.slopes - start) @ X.mean(axis=0)
        warm = fitted(problem, start=(elsewhere.intercepts + shift, start))
        assert_optimal(problem, warm)
        assert warm.value == pytest.approx(cold.value, rel=1e-7)
    assert fitted(problem, start=(cold.intercepts, cold.slopes)).iterations <= 2


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("kind", "intercept"), [("binary", True), ("binary", False), ("multinomial", False), ("ordinal", True)]
)
def test_offsets_and_no_intercept(kind, intercept, shape):
    problem = problem_of(kind, np.delete(mixed(SHAPES[shape], seed=4)[0], 1, axis=1), "lasso")
    problem.intercept, problem.offset = intercept, np.random.default_rng(5).normal(size=len(problem.y))
    assert_optimal(problem, fitted(problem))


@pytest.mark.parametrize("source", [MemorySource, Stream])
@pytest.mark.parametrize("kind", LOSSES)
def test_tall_data_with_columns_too_rare_for_a_sample(kind, source):
    X = mixed((40_000, 8, 2))[0]
    X[:, 2:4] = 0.0
    X[:3, 2], X[10:50, 3] = 1.0, 1.0
    problem = problem_of(kind, X, "lasso", strength=1e-3)
    solution = fitted(problem, source=source)
    assert solution.converged
    assert problem.violation(solution.intercepts, solution.slopes) < 1e-4


@pytest.mark.parametrize("width", [0, 400])
def test_nearly_collinear_and_repeated_columns(width):
    random = np.random.default_rng(6)
    year = random.uniform(1990, 2020, 300)
    X = np.c_[year, year**2, year, np.ones(300), random.normal(size=(300, width))]
    y = (random.logistic(size=300) < 1 - ((year - 2005) / 8) ** 2).astype(int)
    problem = Problem("binary", X, y, l1=np.r_[[1e-7] * 4, [0.03] * width])
    solution = fitted(problem)
    # In these columns the same fits are well conditioned, and the first four are as good as free.
    tame = Problem(
        "binary", np.c_[year - 2005, (year - 2005) ** 2, X[:, 4:]], y, l1=np.r_[0, 0, [0.03] * width]
    )
    best = fitted(tame)
    slopes = np.c_[best.slopes[0, 0] - 4010 * best.slopes[0, 1], best.slopes[0, 1], 0, 0, best.slopes[:, 2:]]
    assert solution.converged
    assert solution.value <= (best.value + np.sum(1e-7 * np.abs(slopes[0, :4]))) * (1 + 1e-7)
    assert solution.slopes[0, 3] == 0


@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_a_shift_of_all_classes_is_found_under_a_slight_penalty(l1_ratio):
    X = np.random.default_rng(10).normal(size=(700, 140)) * 10 ** np.linspace(-2, 4, 140)
    problem = Problem("multinomial", X, draw("multinomial", X), 1e-3 * l1_ratio, 1e-3 * (1 - l1_ratio))
    solution = fitted(problem)
    shifts = np.linspace(-1, 1, 41)[:, None, None] * np.abs(solution.slopes).max(axis=0)
    moved = solution.slopes + shifts
    penalties = (problem.l1 * np.abs(moved) + problem.l2 * moved**2 / 2).sum(axis=1)
    assert solution.converged
    assert (penalties[20] - penalties.min(axis=0)).sum() < 1e-7 * solution.value


@pytest.mark.parametrize("width", [3, 300])
def test_a_free_column_that_separates_is_reported(width):
    X = np.random.default_rng(7).normal(size=(100, width))
    y = draw("binary", X)
    X[:, 0] = y * (np.arange(100) < 30)
    assert fitted(Problem("binary", X, y, l1=np.r_[0.0, [0.05] * (width - 1)])).status is Status.UNBOUNDED


@pytest.mark.parametrize("width", [3, 110, 3000])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_value_that_is_not_finite_is_refused(width, value):
    X = np.random.default_rng(8).normal(size=(100, width))
    y = draw("binary", X)
    X[5, 2] = value
    with pytest.raises(DataError, match="NaN or infinity"):
        fitted(Problem("binary", X, y, l1=0.05))


def test_a_hundred_thousand_levels():
    random = np.random.default_rng(9)
    codes = np.minimum(random.zipf(1.2, 100_000), 100_000) - 1
    y = (random.logistic(size=len(codes)) < random.normal(size=100_000)[codes]).astype(int)
    block = Block(stack([Codes(codes, 100_000)]), y)
    solution = solve(Objective(MemorySource(block), Binary(), Penalty(l1=2e-5)))
    slopes = solution.slopes[0]
    residuals = 1 / (1 + np.exp(-solution.intercepts - slopes[codes])) - y
    gradient = np.bincount(codes, residuals, 100_000) / len(y)
    assert np.abs(gradient[slopes == 0]).max() <= 2e-5 * 1.001
    np.testing.assert_allclose(gradient[slopes != 0], -2e-5 * np.sign(slopes[slopes != 0]), rtol=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_a_weak_lasso_on_nearly_equal_columns_in_wild_units(seed):
    """Descent on the columns crawls here. A stream takes the other route, by the Hessian."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(350, 57)) + 50 * random.normal(size=(350, 1))
    y = draw("multinomial", X, seed, n_classes=5)
    problem = Problem("multinomial", X * 10 ** random.uniform(-3, 5, 57), y, l1=2e-5)
    solution, streamed = (
        solve(Objective(source(Block(Dense(problem.X), y)), Multinomial(5), Penalty(problem.l1)))
        for source in (MemorySource, Stream)
    )
    assert solution.converged and streamed.converged
    assert problem.violation(solution.intercepts, solution.slopes) < 1e-6
    values = [problem.value(each.intercepts, each.slopes) for each in (solution, streamed)]
    assert values[0] == pytest.approx(values[1], rel=1e-7)
