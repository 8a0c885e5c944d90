"""Seeded random problems whose true gap is measured by another solver.

LOGITKIT_FUZZ=500 runs that many in place of the quick slice.
"""

import os

import numpy as np
import pytest
from optimality import Problem, draw

from logitkit.engine.designs import Dense
from logitkit.engine.losses import Binary, Multinomial, Ordinal
from logitkit.engine.objective import Objective
from logitkit.engine.penalty import Penalty
from logitkit.engine.solve import solve
from logitkit.engine.solvers.newton import newton
from logitkit.engine.solvers.result import Stop
from logitkit.engine.sources import Block, MemorySource


def random_objective(seed):
    rng = np.random.default_rng(seed)
    n_classes = int(rng.choice([2, 2, 3, 5, 12, 30]))
    width = int(rng.uniform(0.3, 1) * (400 if n_classes == 2 else 600 / n_classes))
    n = int(rng.uniform(1, 2.5) * 2**21 / (width * (n_classes - 1)))
    X = rng.standard_t(rng.choice([1.5, 4, 100]), (n, width)) + rng.choice([0, 3]) * rng.normal(size=(n, 1))
    rare = int(width * rng.choice([0, 0.3]))
    X[:, :rare] = rng.random((n, rare)) < 10 ** rng.uniform(-3.3, -1, rare)
    logits = np.clip(X, -8, 8) @ rng.normal(size=(width, n_classes))
    logits = logits * (10 ** rng.uniform(-0.3, 1) / logits.std()) + rng.choice([0, 2]) * rng.normal(
        size=n_classes
    )
    y = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    y[:n_classes] = range(n_classes)
    if rng.random() < 0.3:
        X[:, -1] = X[:, -2] + 10 ** rng.uniform(-5, -1) * X[:, -1]
    if rng.random() < 0.5:
        X = (X + rng.choice([0, 5, 300], width)) * 10 ** rng.uniform(-3, 4, width)
    weights = rng.lognormal(0, 1.5, n) if rng.random() < 0.25 else None
    loss = (
        Binary() if n_classes == 2 else Ordinal(n_classes) if rng.random() < 0.15 else Multinomial(n_classes)
    )
    source = MemorySource(
        Block(Dense(X.astype(rng.choice(["f4", "f8"]), rng.choice(["C", "F"]))), y, weights)
    )
    return Objective(
        source,
        loss,
        Penalty(l2=10 ** rng.uniform(-5, 1) / n),
        isinstance(loss, Ordinal) or rng.random() < 0.9,
    )


def true_gap(solution):
    best = newton(solution.objective, solution.theta, Stop(1e-9))
    return solution.objective.first_order(solution.theta).value / best.value - 1


@pytest.mark.parametrize("seed", [*range(int(os.environ.get("LOGITKIT_FUZZ", 11))), 65, 457, 798])
def test_the_default_gap_is_reached(seed):
    solution = solve(random_objective(seed))
    assert solution.converged
    assert true_gap(solution) < 1e-7
    assert solution.value == pytest.approx(solution.objective.first_order(solution.theta).value, rel=1e-7)


@pytest.mark.parametrize("seed", range(int(os.environ.get("LOGITKIT_FUZZ", 30))))
def test_a_small_lasso_with_a_singular_hessian(seed):
    rng = np.random.default_rng(seed)
    kind, n, width = (
        rng.choice(["binary", "multinomial", "ordinal"]),
        rng.integers(30, 150),
        rng.integers(5, 200),
    )
    X = rng.normal(size=(n, width)) + rng.choice([0, 5]) * rng.normal(size=(n, 1))
    X[:, 1], X[:, 2], X[:, 3] = X[:, 0], X[:, 0] - X[:, 4], rng.integers(2)
    X *= 10 ** (rng.choice([0, 2]) * rng.uniform(-1, 1, width))
    y = draw(kind, X, seed)
    y[: y.max() + 1] = range(y.max() + 1)
    l1, signs = 10 ** rng.uniform(-4, -1), rng.integers(-1, 2, width) * rng.integers(2)
    l2 = rng.choice([0, l1])
    loss = {"binary": Binary(), "multinomial": Multinomial(y.max() + 1), "ordinal": Ordinal(y.max() + 1)}[
        kind
    ]
    solution = solve(Objective(MemorySource(Block(Dense(X), y)), loss, Penalty(l1, l2, signs)))
    assert solution.converged
    assert Problem(kind, X, y, l1, l2, signs).gap(solution.intercepts, solution.slopes) < 1e-7


@pytest.mark.parametrize("seed", [19, 31, 35])
def test_heavy_tails_hide_no_nearly_collinear_columns(seed):
    rng = np.random.default_rng(seed)
    n_classes = int(rng.choice([2, 3, 6]))
    width, n = int(rng.uniform(0.5, 1) * 600 / n_classes), int(rng.uniform(8e3, 2e4))
    X = rng.standard_t(rng.choice([1.5, 2.5]), (n, width))
    logits = np.clip(X, -8, 8) @ rng.normal(size=(width, n_classes))
    y = np.argmax(logits / logits.std() * 1.5 + rng.gumbel(size=logits.shape), axis=1)
    X[:, -1] = X[:, -2] + X[:, -3] + 10 ** rng.uniform(-5, -2) * X[:, -1]
    loss = Binary() if n_classes == 2 else Multinomial(n_classes)
    objective = Objective(MemorySource(Block(Dense(1e3 * X), y)), loss, Penalty(l2=0.01 / n))
    assert true_gap(solve(objective)) < 1e-7


@pytest.mark.parametrize("unit", [1e-60, 1e-25, 1e25, 1e60])
@pytest.mark.parametrize("l2", [0.0, 1e-3])
def test_units_beyond_float32_cost_only_time(unit, l2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 40))
    y = np.argmax(X[:, :12] + rng.gumbel(size=(6000, 12)), axis=1)
    X[:, 0] *= unit
    solution = solve(Objective(MemorySource(Block(Dense(X), y)), Multinomial(12), Penalty(l2=l2)))
    assert solution.converged
    assert true_gap(solution) < 1e-7
