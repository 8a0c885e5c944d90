"""Learn from the training rows which values of a numeric variable a contrast should compare."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate, compress
from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.expressions import Expression
from logitkit.data.encoding.factors import Linear
from logitkit.data.encoding.passes import Batch, Learning, Pass, mapped, run, together
from logitkit.data.encoding.quantiles import quantiles
from logitkit.data.encoding.scope import Scope
from logitkit.data.encoding.variables import Numeric
from logitkit.data.learning.plan import UsedRows
from logitkit.data.learning.terms import TrainingValues
from logitkit.fitting.training import Training
from logitkit.inference.curves import curves_of
from logitkit.inference.rows import used_rows
from logitkit.model.typical import TypicalValues

# Past this many terms nobody reads each one's contrast, and looking at them would slow the fit.
_MOST_TERMS = 5_000


def typical_values(training: Training) -> TypicalValues:
    """What a model keeps. It costs no pass unless there is a curve, or a column that looks like 0 and 1."""
    encoding = training.encoding
    if len(encoding.widths) > _MOST_TERMS:
        return TypicalValues()
    curves = {name: curve.argument for name, curve in curves_of(encoding).items()}
    return learn_typical(training, encoding, _may_be_binary(training), curves)


def learn_typical(
    training: Training, encoding: Encoding, names: Sequence[str], spread: Mapping[str, Expression]
) -> TypicalValues:
    """Which of `names` are only 0 and 1, and the quartiles of what is in `spread`."""
    if not names and not spread:
        return TypicalValues()
    learnings: list[Learning[Any]] = [_binary(names), *map(_quartiles, spread.values())]
    binary, *found = run(together(learnings), mapped(used_rows(training), partial(_batch, encoding)))
    return TypicalValues(binary, dict(zip(spread, found, strict=True)))


def _may_be_binary(training: Training) -> list[str]:
    """A few rows clear nearly every variable that is a design column as it is."""
    encoding = training.encoding
    names = {v.name: v for v in encoding.variables if isinstance(v, Numeric) and 0 < v.mean < 1}
    starts = zip(encoding.terms, accumulate(encoding.widths, initial=0), strict=False)
    columns = {
        start: term.label
        for term, start in starts
        if type(term.factors[0]) is Linear and term.label in names and names[term.label].fill is None
    }
    if columns:
        few = training.source.preview.design.columns(np.array(list(columns))).to_dense()
        for name in compress(columns.values(), ((few != 0) & (few != 1)).any(axis=0)):
            del names[name]
    return list(names)


def _binary(names: Sequence[str]) -> Learning[list[str]]:
    flags = yield Pass(partial(_are_binary, names), np.logical_and)
    return [name for name, flag in zip(names, flags, strict=True) if flag]


def _are_binary(names: Sequence[str], batch: Batch) -> np.ndarray:
    columns = (batch.scope.values[name] for name in names)
    return np.array([((x == 0) | (x == 1) | np.isnan(x)).all() for x in columns], bool)


def _quartiles(expression: Expression) -> Learning[tuple[float, float]]:
    for tail in (0.25, 0.05, 0.0):
        low, high = yield from quantiles(expression, [tail, 1 - tail])
        if low < high:
            break
    return low, high


def _batch(encoding: Encoding, rows: UsedRows) -> Batch:
    scope = Scope(encoding, TrainingValues(encoding, rows.table), fills=False)
    return Batch(scope, len(rows.table), rows.weights)
