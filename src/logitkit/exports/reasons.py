"""Which source variables raised each row's risk: how far its log odds would fall were one average."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.factors import Levels
from logitkit.data.encoding.variables import Categorical
from logitkit.data.table import Table
from logitkit.engine.threads import parallel_map
from logitkit.errors import DataError
from logitkit.exports.effects import NumericFactor, effects, numeric_bases, numeric_inputs
from logitkit.fitting.options import check_count
from logitkit.model.predictor import Predictor

_ROUNDING = 1e-9  # a rise in the log odds below this is none
_CELLS = 2**19  # rows times variables, worked on at a time


def reasons(predictor: Predictor, table: Table, top: int = 4, effects: bool = False) -> dict[str, np.ndarray]:
    """`reason_1` to `reason_<top>`, the strongest first and NaN where there are no more.

    With `effects`, also `effect_1` and so on: how much each raised the log odds.
    """
    if predictor.kind not in ("binary", "ordinal"):
        raise DataError(
            f"Reasons explain one risk, and a {predictor.kind} model has one for each class. "
            "Fit a binary model of the class that matters, or an ordinal one."
        )
    top = check_count("The number of reasons", top)
    encoded = predictor.encoding.encode(table)
    explainer = _Explainer(predictor)
    names = np.array([*predictor.encoding.variable, np.nan], dtype=object)
    places, sizes = np.full((top, len(table)), -1), np.full((top, len(table)), np.nan)
    unscored = encoded.unscored

    def fill(span: slice) -> None:
        rises = explainer.rises({name: values[span] for name, values in encoded.values.items()})
        rises[unscored[span]] = 0.0
        rows = np.arange(len(rises))
        for rank in range(min(top, rises.shape[1])):
            best = rises.argmax(axis=1)
            raised = rises[rows, best] > _ROUNDING
            places[rank, span] = np.where(raised, best, -1)
            sizes[rank, span] = np.where(raised, rises[rows, best], np.nan)
            rises[rows, best] = 0.0

    if encoded.values:
        step = max(_CELLS // len(names), 1024)
        parallel_map(fill, [slice(start, start + step) for start in range(0, len(table), step)])
    result = {f"reason_{rank}": names[place] for rank, place in enumerate(places, 1)}
    return result | {f"effect_{rank}": size for rank, size in enumerate(sizes, 1) if effects}


class _Explainer:
    def __init__(self, predictor: Predictor) -> None:
        self.encoding = encoding = predictor.encoding
        self.effects = effects(predictor)
        self.term_means = np.bincount(encoding.term_of, predictor.slopes[0] * encoding.means)
        self.mean_bases = _mean_bases(encoding)
        # The effect of the code for an unseen level is the average one.
        self.unseen = {v.name: len(v.levels) for v in encoding.variables if isinstance(v, Categorical)}

    @np.errstate(all="ignore")  # of rows that have no prediction
    def rises(self, values: Mapping[str, np.ndarray]) -> np.ndarray:
        """(n, variables): the score, less the score with that variable alone at its training average."""
        codes = {name: np.where(values[name] < 0, last, values[name]) for name, last in self.unseen.items()}
        numbers = {name: x[:, None].astype(np.float64) for name, x in values.items() if name not in codes}
        bases = numeric_bases(self.encoding, numbers, np)
        rises: dict[str, Any] = dict.fromkeys(self.encoding.variable, 0.0)
        for effect, average in zip(self.effects, self.term_means, strict=True):
            actual, names = sum(effect.addends(bases, codes, np)), effect.term.variables
            for name in names:
                if len(names) > 1:
                    held = {f: (self.mean_bases if f.variable == name else bases)[f] for f in effect.factors}
                    average = sum(effect.addends(held, codes | {name: self.unseen.get(name)}, np))
                rises[name] += actual - average
        return np.hstack(list(rises.values()))


@np.errstate(all="ignore")
def _mean_bases(encoding: Encoding) -> dict[NumericFactor, list[Any]]:
    """Each factor's mean columns. One that is only in interactions is taken at its variable's mean."""
    means = {name: np.float64(variable.mean) for name, variable in numeric_inputs(encoding).items()}
    bases = numeric_bases(encoding, means, np)
    for (term, picks), mean in zip(encoding.columns, encoding.means, strict=True):
        if len(picks) == 1 and not isinstance(factor := term.factors[0], Levels):
            bases[factor][picks[0]] = mean
    return bases
