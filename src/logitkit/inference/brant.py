"""Brant's test of proportional odds: do the slopes agree between binary fits at each threshold?"""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.linalg import block_diag

from logitkit.engine.arrays import Floats
from logitkit.engine.blocks import Block
from logitkit.engine.losses import Multinomial, sigmoid
from logitkit.engine.solvers.result import Solution
from logitkit.errors import DataError
from logitkit.families.binary import Binary
from logitkit.fitting.collinearity import bordered_gram
from logitkit.fitting.path import Shrinkage
from logitkit.fitting.separation import find_separation
from logitkit.fitting.training import Training
from logitkit.inference.covariance import Covariance, information_root, sandwich
from logitkit.inference.hypotheses import test_table
from logitkit.inference.result import Result, require_covariance
from logitkit.inference.rows import require_independent_rows
from logitkit.inference.sandwich import meat
from logitkit.model.predictor import Predictor


def proportional_odds_test(model: Predictor, training: Training) -> Result:
    """The row `omnibus` tests all columns together; each other row tests one."""
    m, width = len(model.intercepts), model.encoding.n_columns
    if not model.family.ordered or m < 2 or not width:
        raise DataError(
            "Proportional odds are assumed only by an ordinal model with predictors and three or more levels."
        )
    if model.method.nonparallel:
        raise DataError(
            "Brant's test is for a model whose slopes are all parallel. Fit without nonparallel, or test "
            "this fit against that one with lk.compare."
        )
    require_covariance(model, "tests")
    require_independent_rows(model, "Brant's test")
    fits = [_fit_above(model, training, code) for code in range(m)]
    thetas = np.array([fit.theta for fit in fits])
    root = block_diag(*map(information_root, fits))
    covariance = sandwich(root, _meat(training, thetas)).reshape(m, width + 1, m, width + 1)

    # Each later fit less the first, without the intercepts.
    differences = (thetas[1:] - thetas[0])[:, 1:]
    covariance = covariance[1:] - covariance[:1]
    covariance = (covariance[:, :, 1:] - covariance[:, :, :1])[:, 1:, :, 1:]
    joint = replace(Covariance.of(model), matrix=covariance.reshape(differences.size, -1), root=None)
    tests = {"omnibus": joint.test(differences.ravel(), np.arange(differences.size))}
    to_raw = np.eye(width) if training.basis is None else training.basis.raw(np.eye(width))
    for name, slope in zip(model.encoding.names, to_raw.T, strict=True):
        tests[name] = joint.test_of(np.kron(np.eye(m - 1), slope), differences.ravel())
    return test_table(model, tests)


def _fit_above(model: Predictor, training: Training, code: int) -> Solution:
    cut, objective = model.classes[code], training.objective
    problem = replace(
        training.problem,
        observed=objective.source.transformed(partial(_above, code)),
        class_factors=None,
        family=Binary(2),
        classes=[f"{cut} or lower", f"higher than {cut}"],
        center=objective.center,
        shrinkage=Shrinkage(0.0),  # without any signs
    )
    fit = problem.solve(exact=True)
    if separation := find_separation(problem, fit):
        raise DataError(
            f"Brant's test needs a binary fit at each threshold, and there is none above {cut}. "
            f"{separation.message} Merge that level of the target with its neighbour to run the test."
        )
    return fit


def _above(code: int, block: Block) -> Block:
    return block._replace(target=(block.target > code).astype(np.float64))


def _meat(training: Training, thetas: Floats) -> Floats:
    """The joint variance of the binary fits' gradients, in the order of `thetas`."""
    objective, (m, size) = training.objective, thetas.shape

    def chances(block: Block) -> Floats:
        return sigmoid(block.scores(thetas[:, 1:]) + thetas[:, :1])

    def residuals(block: Block) -> Floats:
        return (chances(block) - (block.target > np.arange(m)[:, None])) * block.row_weights()

    def expected(block: Block) -> tuple[Floats]:
        above, total = chances(block), np.empty((m, size, m, size))
        for low, high in zip(*np.triu_indices(m), strict=True):
            weights = block.row_weights() * above[high] * (1 - above[low])
            total[low, :, high] = total[high, :, low] = bordered_gram(block.design, weights)
        return (total.reshape(m * size, -1),)

    if training.method.covariance == "model":
        return objective.sum(expected, size)[0]
    # Several binary fits side by side have the flat vector of a multinomial one.
    order = np.column_stack([np.arange(m), m + np.arange(m * (size - 1)).reshape(m, -1)]).ravel()
    observed = meat(training, Multinomial(m + 1, reference=True), residuals).matrix
    return observed[np.ix_(order, order)]
