"""scikit-learn's parameters in the engine's terms."""

from math import inf
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning as TheirConvergenceWarning

from logitkit import errors
from logitkit.engine.solvers.gradient import Settings
from logitkit.engine.solvers.result import Stop
from logitkit.errors import DataError
from logitkit.findings import warn
from logitkit.fitting.options import check_choice, check_count, check_number

GRADIENT_SOLVERS = ("gd", "sgd")
EXACT_SOLVERS = ("auto", "lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga")
_THEIR_MAX_ITER = 100


class ConvergenceWarning(errors.ConvergenceWarning, TheirConvergenceWarning):
    """Caught by a filter for either library's warning."""


def penalty_of(penalty: Any, C: Any, l1_ratio: Any) -> tuple[float, float]:
    """The penalty's strength against the summed loss, which is 1 / C, and its share of L1."""
    strength = 0.0 if isinstance(C, float | np.floating) and inf == C else 1 / check_number("C", C, 0)
    ratio = 0.0 if l1_ratio is None else check_number("l1_ratio", l1_ratio, 0, 1, closed=True)
    if isinstance(penalty, str) and penalty in ("auto", "deprecated"):  # the second is scikit-learn's default
        return strength, ratio
    if check_choice("penalty", penalty, ("auto", "l1", "l2", "elasticnet", "none", None)) == "elasticnet":
        if l1_ratio is None:
            raise DataError("penalty='elasticnet' needs l1_ratio, a number between 0 and 1.")
        return strength, ratio
    if ratio not in (0, penalty == "l1"):
        warn(f"penalty={penalty!r} overrides l1_ratio={l1_ratio}. Leave one of them out.", UserWarning)
    if penalty in ("l1", "l2"):
        return strength, float(penalty == "l1")
    if strength not in (0, 1):
        warn(f"penalty={penalty!r} overrides C={C}. Leave one of them out.", UserWarning)
    return 0.0, 0.0


def kind_of(multi_class: Any) -> str:
    """The kind of model for more than two classes. "deprecated" was scikit-learn's default in 1.5 to 1.7."""
    scheme = check_choice("multi_class", multi_class, ("auto", "multinomial", "ovr", "deprecated"))
    return "ovr" if scheme == "ovr" else "multinomial"


def stop_of(tol: Any, max_iter: Any) -> Stop:
    """The gap and the iteration limit of an exact solver.

    Migrated code is full of values that were meant to be generous, so `tol` can only tighten the gap, and
    only a `max_iter` below scikit-learn's default is taken for a wish to stop early.
    """
    gap = Stop.gap if tol is None else min(max(check_number("tol", tol, 0, closed=True), 1e-14), Stop.gap)
    most = _THEIR_MAX_ITER if max_iter is None else check_count("max_iter", max_iter, least=0)
    return Stop(gap, False, most if most < _THEIR_MAX_ITER else Stop.max_iterations)


def gradient_settings(estimator: Any) -> Settings:
    rate, tol, size, epochs = estimator.learning_rate, estimator.tol, estimator.batch_size, estimator.max_iter
    if estimator.solver == "gd" and size is not None:
        raise DataError("solver='gd' takes all rows in each step. Use solver='sgd', or leave batch_size out.")
    return Settings(
        batch_size=None
        if estimator.solver == "gd"
        else check_count("batch_size", 1 if size is None else size),
        learning_rate=None if rate is None else check_number("learning_rate", rate, 0),
        epochs=None if epochs is None else check_count("max_iter", epochs),
        tol=None if tol is None else check_number("tol", tol, 0, closed=True),
        shuffle=check_choice("shuffle", estimator.shuffle, (True, False)),
        seed=_seed(estimator.random_state),
    )


def _seed(random_state: Any) -> int:
    """Without a `random_state`, fits are repeatable all the same."""
    if isinstance(random_state, np.random.RandomState):
        return random_state.randint(2**31)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return 0 if random_state is None else check_count("random_state", random_state, least=0)
