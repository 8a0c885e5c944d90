"""The regularisation path of a matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from logitkit.engine.arrays import Floats
from logitkit.engine.solvers.result import Stop
from logitkit.errors import DataError
from logitkit.estimators.dataset import Dataset, read_dataset
from logitkit.estimators.ordinal import low_to_high
from logitkit.estimators.parameters import ConvergenceWarning
from logitkit.families import Family, family_of
from logitkit.findings import warn
from logitkit.fitting.options import check_choice, check_count, check_number
from logitkit.fitting.path import Shrinkage, follow
from logitkit.progress import advance, watched


@dataclass(frozen=True, eq=False, repr=False)
class RegularizationPath:
    """The fit at each of the `penalties`, for the columns as given.

    `coef` is (penalty, class, column), with one class row for a binary or ordinal model. `intercept` is
    (penalty, class); an ordinal model's are its thresholds. `names` are the columns', if X had any.
    """

    penalties: Floats
    coef: Floats
    intercept: Floats
    classes: np.ndarray
    names: list[str] | None

    def __repr__(self) -> str:
        return f"<RegularizationPath of {len(self.penalties)} penalties and {self.coef.shape[2]} columns>"


@watched()
def regularization_path(
    X: Any,
    y: Any,
    l1_ratio: float = 1.0,
    penalties: int | Sequence[float] | Floats | None = None,
    standardize: bool = False,
    *,
    sample_weight: Any = None,
    kind: str = "auto",
    order: Sequence[Any] | None = None,
) -> RegularizationPath:
    """Minimise `mean loss + penalty * (l1_ratio * L1 + (1 - l1_ratio) / 2 * L2²)` for each penalty.

    `penalties` are values in any order, or how many to take (100 by default) from the one that empties the
    model downwards. With `standardize`, each numeric column's slope is penalised per standard deviation.
    `kind` is "multinomial", "ovr" or "ordinal", which an ordered `y` or its levels in `order` imply.
    `l1_ratio` is 1, a lasso, by default. A `sample_weight` of k counts as k rows.

    >>> X = pd.read_csv("examples/data/birthwt.csv")
    >>> y = X.pop("low")
    >>> lk.regularization_path(X[["age", "lwt"]], y, penalties=20).coef.shape
    (20, 1, 2)
    """
    check_choice("standardize", standardize, (True, False))
    l1_ratio = check_number("l1_ratio", l1_ratio, 0, 1, closed=True)
    rows, family = _with_family(read_for_path(X, y, sample_weight), kind, order)
    encoding, objective = rows.features.encoding, rows.problem(family).objective
    shrinkage = Shrinkage(l1_ratio, standardize if encoding is None else encoding.has_units & standardize)
    if penalties is None or isinstance(penalties, Integral):
        count = 100 if penalties is None else check_count("penalties", penalties)
        depth = 1e-2 if rows.source.n_rows < rows.source.n_columns else 1e-4
        strengths = shrinkage.grid(objective, depth, count)
    else:
        check = partial(check_number, "Each of penalties", low=0, closed=True)
        strengths = check_numbers("penalties", penalties, check)

    coef = np.empty((len(strengths), *objective.slope_shape))
    intercept = np.empty((len(strengths), family.loss.n_intercepts))
    falling = np.argsort(-strengths, kind="stable")
    stages = follow(objective, shrinkage.penalty(rows.source), strengths[falling], Stop())
    for done, (i, stage) in enumerate(zip(falling, stages, strict=True)):
        intercept[i], coef[i] = stage.intercepts, stage.slopes
        advance("Following the path", done + 1, len(strengths))
        if not stage.converged:
            warn(f"The fit at the penalty {strengths[i]:g} has not converged.", ConvergenceWarning)
    names = rows.features.names if encoding is None else encoding.names
    return RegularizationPath(strengths, coef, intercept, rows.classes, names)


def _with_family(rows: Dataset, kind: str, order: Sequence[Any] | None) -> tuple[Dataset, Family]:
    check_choice("kind", kind, ("auto", "binary", "multinomial", "ovr", "ordinal"))
    n_classes = len(rows.classes)
    if kind == "binary" and n_classes > 2:
        raise DataError(f"kind='binary' needs two classes, and y has {n_classes}. Leave kind out.")
    if order is not None and kind not in ("auto", "ordinal"):
        raise DataError(f"order has no effect with kind={kind!r}. Leave one of them out.")
    if kind == "ordinal" or order is not None or (kind == "auto" and rows.order and n_classes > 2):
        rows = low_to_high(rows, order).without_weightless_classes()
        return rows, family_of("ordinal", len(rows.classes))
    kind = "binary" if n_classes == 2 else "ovr" if kind == "ovr" else "multinomial"
    return rows, family_of(kind, n_classes, reference=False)


def read_for_path(X: Any, y: Any, sample_weight: Any) -> Dataset:
    rows = read_dataset(X, y, sample_weight, penalized=True)
    if not rows.source.layout.on_host:
        raise DataError("Paths cannot be fitted on X's own device. Move X with .cpu().numpy() or .get().")
    rows.require_two_classes()
    return rows


def check_numbers(name: str, values: Any, check: Callable[[Any], object]) -> Floats:
    """A list of one or more numbers, each of which passes `check`."""
    if np.ndim(values) != 1 or not len(values):
        raise DataError(f"{name} must be a list of numbers, not {values!r}.")
    for value in values:
        check(value)
    return np.array(values, np.float64)
