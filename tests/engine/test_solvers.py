"""Every route through `solve`, on awkward data, judged by a gap that SciPy and NumPy compute alone."""

import numpy as np
import pytest
from optimality import Problem
from scipy import sparse
from scipy.special import expit, log_expit, log_softmax

from logitkit import DataError
from logitkit.engine.designs import Codes, Dense, Sparse, stack
from logitkit.engine.losses import Binary, Multinomial, Ordinal
from logitkit.engine.objective import Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.solve import solve
from logitkit.engine.solvers.newton import newton
from logitkit.engine.solvers.result import Status, Stop
from logitkit.engine.sources import Block, MemorySource


def fit(design, y, loss=None, l2=0.0, weights=None, intercept=True, **options):
    source = MemorySource(Block(Dense(design) if isinstance(design, np.ndarray) else design, y, weights))
    return solve(Objective(source, loss or Binary(), Penalty(l2=l2), intercept), **options)


def draw(n, p, n_classes=2, signal=2.0, intercept=0.0):
    rng = np.random.default_rng(n + p)
    X = rng.normal(size=(n, p)) + rng.normal(size=(n, 1))
    logits = X @ rng.normal(size=(p, n_classes)) * signal / np.sqrt(4 * p)
    logits[:, 1] += intercept
    return X, np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)


def binary_gap(X, y, solution, l2, weights=None):
    """How much sixty textbook Newton steps, on rescaled columns, improve on the solution."""
    w = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    center = np.median(X, axis=0)
    Z, ridge = np.c_[np.ones(len(y)), X - center], np.r_[0, np.full(X.shape[1], l2)]
    b = np.r_[solution.intercepts + solution.slopes @ center, solution.slopes[0]]

    def value(b):
        return -w @ log_expit((2 * y - 1) * (Z @ b)) + ridge @ b**2 / 2

    start = best = value(b)
    for _ in range(60):
        p = expit(Z @ b)
        hessian = Z.T * (w * p * (1 - p)) @ Z + np.diag(ridge)
        scale = np.maximum(hessian.diagonal(), 1e-300) ** -0.5
        gradient = Z.T @ (w * (p - y)) + ridge * b
        b = b - scale * np.linalg.lstsq(hessian * scale * scale[:, None], scale * gradient, rcond=1e-15)[0]
        if not value(b) < best * (1 - 1e-14):
            break
        best = value(b)
    return start / best - 1


def raw_units(X, y):
    X *= np.logspace(-4, 5, X.shape[1])
    X[:, 0] = 1.7e12 + 1e6 * X[:, 0]


def collinear(X, y):
    X[:, 1], X[:, 3], X[:, 4] = X[:, 0] + X[:, 2], 1.0, 0.0


def nearly_collinear(X, y):
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]


def rare_dummies_and_heavy_tails(X, y):
    X[:, :3] = 0
    for column in range(3):
        X[[*np.flatnonzero(y == 0)[column::50][:2], *np.flatnonzero(y == 1)[column::50][:5]], column] = 1
    X[:, 3] = np.exp(2 * X[:, 3])


def missing_value_code(label):
    def change(X, y):
        X[np.flatnonzero(y == label)[0], 0] = 99_999_999_999

    change.__name__ = f"missing_value_code_in_class_{label}"
    return change


def sorted_by_target(X, y):
    order = np.argsort(y)
    X[:], y[:] = X[order], y[order]


FAULTS = [raw_units, collinear, nearly_collinear, rare_dummies_and_heavy_tails, sorted_by_target]


@pytest.mark.parametrize("fault", [*FAULTS, missing_value_code(0), missing_value_code(1)])
@pytest.mark.parametrize("shape", [(500, 6), (3000, 120), (60_000, 10)], ids=["small", "square", "tall"])
@pytest.mark.parametrize("l2", [0.0, 1e-4])
def test_binary_optimum(shape, fault, l2):
    X, y = draw(*shape)
    fault(X, y)
    solution = fit(X, y, l2=l2)
    assert solution.converged
    assert binary_gap(X, y, solution, l2) < 1e-7


@pytest.mark.parametrize("case", ["rare events", "nearly separable", "uneven weights", "float32"])
def test_tall_optimum(case):
    X, y = draw(
        80_000, 12, signal=100 if case == "nearly separable" else 2, intercept=-9 * (case == "rare events")
    )
    weights = np.random.default_rng(0).lognormal(0, 3, len(y)) if case == "uneven weights" else None
    X = X.astype(np.float32 if case == "float32" else float)
    solution = fit(X, y, l2=1e-9, weights=weights)
    assert (solution.converged, solution.method.split(",")[0]) == (True, "quasi-Newton")
    assert binary_gap(X.astype(float), y, solution, 1e-9, weights) < 1e-7


@pytest.mark.parametrize("seed", range(30))
def test_wild_tails_and_rare_dummies_never_end_a_softmax_early(seed):
    rng = np.random.default_rng(seed)
    n, n_classes = int(10 ** rng.uniform(3, 4.3)), rng.choice([3, 6])
    X = rng.standard_t(1.2, (n, 12))
    X[:, :4] = rng.random((n, 4)) < 10 ** rng.uniform(-3.5, -1, 4)
    logits = np.clip(X, -5, 5) @ rng.normal(size=(12, n_classes))
    y = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    solution = fit(X, y, Multinomial(n_classes), 1e-6 / n)
    best = newton(solution.objective, solution.theta, Stop(exact=True))
    assert solution.objective.first_order(solution.theta).value / best.value - 1 < 1e-7


def rare_level_among_rare_events(n, seed):
    """Undamped, Newton throws the dummy's slope so far that its curvature vanishes."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    y = (X[:, 1] * (seed % 3 + 1) - np.log(n) + 2 + rng.logistic(size=n) > 0).astype(int)
    X[:, 0], y[:2] = np.arange(n) < 2, (0, 1)
    return X, y


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("n", [3000, 8000, 50_000])
@pytest.mark.parametrize("l1", [0.0, 1e-6])
def test_a_rare_level_among_rare_events(l1, n, seed):
    X, y = rare_level_among_rare_events(n, seed)
    solution = solve(Objective(MemorySource(Block(Dense(X), y)), Binary(), Penalty(l1)))
    assert solution.converged
    assert Problem("binary", X, y, l1).gap(solution.intercepts, solution.slopes) < 1e-7


@pytest.mark.parametrize("seed", range(4))
def test_many_classes_that_rare_levels_lack(seed):
    """Curvature vanishes in some cells, and an estimate that sees only that throws the others."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, 21) ** 2
    levels = np.eye(20)[rng.choice(20, 9000, p=shares / shares.sum())][:, 1:]
    X = np.c_[rng.normal(size=(9000, 8)) + 5 * rng.normal(size=(9000, 1)), levels]
    logits = X @ (rng.normal(size=(27, 12)) * np.repeat([0.3, 3], [8, 19])[:, None])
    y = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    solution = fit(X, y, Multinomial(12))
    assert solution.status in (Status.CONVERGED, Status.UNBOUNDED)
    assert Problem("multinomial", X, y).gap(solution.intercepts, solution.slopes) < 1e-6


@pytest.mark.parametrize("far", [60.0, 900.0])
@pytest.mark.parametrize("exact", [False, True])
def test_a_start_at_which_a_column_has_no_curvature(exact, far):
    X, y = draw(3000, 3)
    X[:, 0], y[:2] = np.arange(3000) < 2, (0, 1)
    best = fit(X, y, exact=True)
    solution = fit(X, y, start=best.theta + np.array([0, far, 0, 0]), exact=exact)
    assert solution.converged
    assert binary_gap(X, y, solution, 0.0) < 1e-7
    assert solution.theta == pytest.approx(best.theta, abs=1e-3)


@pytest.mark.parametrize("n", [300, 40_000])
@pytest.mark.parametrize("gaps", [0, 3])
def test_a_timestamp_in_a_sparse_matrix(n, gaps):
    X, y = draw(n, 5)
    X[:, 0], X[:, 1:] = 1.7e9 + 10 * X[:, 0], X[:, 1:] * (X[:, 1:] > 1)
    X[np.flatnonzero(y == 0)[:gaps], 0] = 0
    solution = fit(Sparse(sparse.csr_array(X)), y, l2=1e-6)
    assert solution.converged
    assert binary_gap(X, y, solution, 1e-6) < 1e-7


def test_tall_data_takes_few_passes():
    X, y = draw(200_000, 20)
    raw_units(X, y)
    assert fit(X, y).objective.passes <= 4


def coded(n, levels):
    rng = np.random.default_rng(levels)
    big, small, x = rng.integers(0, levels, n), rng.integers(0, 4, n), rng.normal(50, 10, n)
    design = stack([Codes(small, 4), x, Codes(big, levels)])
    return design, design.to_csc()


def text(n, p):
    matrix = sparse.csr_array(sparse.random(n, p, 20 / p, "csr", None, np.random.default_rng(0)))
    return Sparse(matrix), matrix


def dense(n, p):
    X = draw(n, p)[0] * np.logspace(-1, 1, p)
    return Dense(X), X


STORAGES = {
    "dense": lambda: dense(2500, 60),
    "wide": lambda: dense(80, 1500),
    "sparse": lambda: text(2000, 8000),
    "coded": lambda: coded(20_000, 3000),
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 4, 40])
@pytest.mark.parametrize("storage", STORAGES)
def test_large_problems_reach_the_optimum(storage, n_classes, intercept):
    design, X = STORAGES[storage]()
    rng, n, l2 = np.random.default_rng(1), X.shape[0], 1e-3
    y = np.argmax(X[:, :4] @ rng.normal(size=(4, n_classes)) + rng.gumbel(size=(n, n_classes)), axis=1)
    y[:n_classes] = range(n_classes)
    loss = Binary() if n_classes == 2 else Multinomial(n_classes)
    solution = fit(design, y, loss, l2, intercept=intercept)
    tight = fit(design, y, loss, l2, intercept=intercept, start=solution.theta, gap=1e-12)

    def value_and_bound(found):
        logits = X @ found.slopes.T + found.intercepts
        logs = log_softmax(np.c_[np.zeros(n), logits] if n_classes == 2 else logits, axis=1)
        residuals = (np.exp(logs) - np.eye(n_classes)[y])[:, -loss.n_scores :] / n
        gradient = residuals.T @ X + l2 * found.slopes
        # A ridge makes the objective strongly convex, so the gradient bounds the gap.
        bound = (np.sum(gradient**2) + intercept * np.sum(residuals.sum(axis=0) ** 2)) / (2 * l2)
        return -logs[np.arange(n), y].mean() + l2 / 2 * np.sum(found.slopes**2), bound

    floor, uncertainty = value_and_bound(tight)
    assert solution.converged
    assert value_and_bound(solution)[0] - (floor - uncertainty) < 1e-7 * floor


@pytest.mark.parametrize("loss", [Ordinal(5), Multinomial(5, reference=True)], ids=repr)
def test_large_route_ends_where_newton_does(loss):
    X, y = draw(30_000, 8, 5)
    solution = fit(X, y, loss, exact=True)
    plain = newton(solution.objective, solution.objective.null_point(), Stop(exact=True))
    assert solution.method != plain.method
    np.testing.assert_allclose(solution.theta, plain.theta, atol=1e-9)
    np.testing.assert_allclose(solution.hessian, plain.hessian, atol=1e-9)


@pytest.mark.parametrize("shape", [(60, 3), (3000, 60)])
def test_a_class_with_no_rows_changes_nothing(shape):
    X, y = draw(*shape, 12)
    y[:12] = range(12)
    with_absent, without = fit(X, y, Multinomial(14), 1e-3), fit(X, y, Multinomial(12), 1e-3)
    assert with_absent.converged
    assert with_absent.value == pytest.approx(without.value, rel=1e-7)


def test_an_ordinal_class_with_no_rows_gets_no_probability():
    X, y = draw(300, 3, 3)
    gappy, plain = fit(X, 2 * y + 1, Ordinal(7)), fit(X, y, Ordinal(3))
    ours, expected = (s.objective.loss.probabilities(s.slopes @ X.T, s.intercepts) for s in (gappy, plain))
    np.testing.assert_allclose(ours[1::2], expected, rtol=1e-9)
    assert ours[::2].max() < 1e-15


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_units_do_not_matter_until_squares_overflow(unit):
    X, y = draw(300, 3)
    np.testing.assert_allclose(fit(X * unit, y).slopes * unit, fit(X, y).slopes, rtol=1e-9)
    with pytest.raises(DataError, match="Change its unit"):
        fit(X * unit**2, y)


def test_an_outlier_beside_a_huge_category_hides_nothing():
    rng = np.random.default_rng(0)
    x, levels = rng.normal(size=20_000), Codes(rng.integers(0, 8000, 20_000), 8000)
    y = x > rng.logistic(size=len(x))
    clean = fit(stack([x, levels]), y, l2=1e-3)
    x[np.argmax(np.where(y, x, 0))] = 1e10  # this row was all but certain already
    assert fit(stack([x, levels]), y, l2=1e-3).value == pytest.approx(clean.value, rel=1e-5)


def test_wide_data_with_a_timestamp_and_a_free_column():
    X, y = draw(60, 900)
    X[:, 0] = 1.7e9 + 1e7 * X[:, 0]
    l2 = np.r_[0.1, 0.0, np.full(898, 0.1)]
    solution = fit(X, y, l2=l2)
    residuals = (expit(X @ solution.slopes[0] + solution.intercepts) - y) / len(y)
    gradient = residuals @ (X - X.mean(axis=0)) + l2 * solution.slopes[0]
    assert np.abs(gradient / X.std(axis=0)).max() < 1e-6


@pytest.mark.parametrize("n", [200, 30_000])
def test_separation_and_iteration_limits_are_reported(n):
    X, y = draw(n, 10)
    assert fit(X, (X[:, 0] > 0) * 1).status is Status.UNBOUNDED
    assert fit(X, y, max_iterations=1).status is Status.OUT_OF_ITERATIONS


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("shape", [(200, 5), (60_000, 10), (40, 2000)])
def test_a_value_that_is_not_finite_is_refused(shape, bad):
    X, y = draw(*shape)
    for row in (0, shape[0] - 1):
        spoilt = X.copy()
        spoilt[row, 2] = bad
        with pytest.raises(DataError, match="NaN or infinity"):
            fit(spoilt, y, l2=0.01)


def test_a_hessian_that_cannot_fit_is_refused_at_once():
    design = stack([Codes(np.arange(400_000), 400_000)])
    with pytest.raises(DataError, match="Hessian of 400,001 coefficients needs"):
        fit(design, np.arange(400_000) % 2, exact=True)
