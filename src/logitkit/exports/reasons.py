"""Which source variables raised each row's risk: how far its log odds would fall were one average."""

from collections import ChainMap
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.data.encoding.factors import Factor
from logitkit.data.encoding.scope import Scope
from logitkit.data.encoding.variables import Numeric, Variable
from logitkit.data.table import Table
from logitkit.engine.threads import parallel_map
from logitkit.errors import DataError
from logitkit.exports.effects import Effect, Factors, array_factors, effects, is_coded, require_by_rows, total
from logitkit.fitting.options import check_count
from logitkit.model.predictor import Predictor

LEAST_RISE = 1e-9  # in the log odds; less is rounding error
_CELLS = 2**19  # rows times variables, worked on at a time


def reasons(predictor: Predictor, table: Table, top: int = 4, effects: bool = False) -> dict[str, np.ndarray]:
    """`reason_1` to `reason_<top>`, the strongest first and NaN where there are no more.

    With `effects`, also `effect_1` and so on: how much each raised the log odds.
    """
    explainer, top = Explainer(predictor), check_count("The number of reasons", top)
    encoding = explainer.encoding
    encoded, group_effects = encoding.encode(table), []
    for each in explainer.random_terms:
        encoded = each.added_to(replace(encoded, offset=None), table)
        group_effects.append(np.asarray(encoded.offset))
    names = np.array([*explainer.names, np.nan], dtype=object)
    places, sizes = np.full((top, len(table)), -1), np.full((top, len(table)), np.nan)
    unscored = encoded.unscored

    @np.errstate(all="ignore")  # of rows that have no prediction
    def fill(span: slice) -> None:
        factors = array_factors(encoding, encoded, span)
        rises = np.column_stack(explainer.rises(factors, [effect[span] for effect in group_effects]))
        rises[unscored[span]] = 0.0
        rows = np.arange(len(rises))
        for rank in range(min(top, rises.shape[1])):
            best = rises.argmax(axis=1)
            raised = rises[rows, best] > LEAST_RISE
            places[rank, span] = np.where(raised, best, -1)
            sizes[rank, span] = np.where(raised, rises[rows, best], np.nan)
            rises[rows, best] = 0.0

    if explainer.names:
        step = max(_CELLS // len(names), 1024)
        parallel_map(fill, [slice(start, start + step) for start in range(0, len(table), step)])
    result = {f"reason_{rank}": names[place] for rank, place in enumerate(places, 1)}
    return result | {f"effect_{rank}": size for rank, size in enumerate(sizes, 1) if effects}


class Explainer:
    """The rise that each variable causes, in NumPy or in SQL."""

    def __init__(self, predictor: Predictor) -> None:
        require_by_rows(predictor, "reasons")
        if predictor.family.by_class or len(predictor.slopes) > 1:
            raise DataError(
                f"Reasons explain one risk, and this {predictor.kind} model has one for each class. "
                "Fit a binary model of the class that matters, or an ordinal one with proportional odds."
            )
        self.encoding = encoding = predictor.encoding
        self.random_terms = predictor.random_effects.terms if predictor.random_effects else []
        self.names = list(dict.fromkeys([*encoding.variable, *(each.group for each in self.random_terms)]))
        self._effects = effects(encoding, predictor.slopes)
        self._term_means = np.bincount(encoding.term_of, predictor.slopes[0] * encoding.means).tolist()

    def rises(self, factors: Factors, group_effects: list[Any]) -> list[Any]:
        """For each name: the score, less the score with that variable or group alone at its average."""
        parts: dict[str, list[Any]] = {name: [] for name in self.names}
        for each, group_effect in zip(self.random_terms, group_effects, strict=True):
            parts[each.group].append(group_effect)
        for effect, term_mean in zip(self._effects, self._term_means, strict=True):
            actual, names = total(effect.addends(factors, factors.scope.xp)), effect.term.variables
            for name in names:
                parts[name].append(
                    actual - (term_mean if len(names) == 1 else self._held(effect, factors, name))
                )
        return [total(each) for each in parts.values()]

    def _held(self, effect: Effect, factors: Factors, name: str) -> Any:
        """A term of several variables, with one of them at its average."""
        scope, xp = factors.scope, factors.scope.xp
        average = _average(self.encoding.variable[name])
        column = xp.where(xp.isnan(scope.values[name]), average, average)
        at_average = Factors(Scope(self.encoding, {**scope.values, name: column}, xp))
        own = [factor for factor in effect.term.factors if factor.variables == [name]]
        effect = effect.averaged(own)
        held = {f: at_average[f] for f in (*effect.coded, *effect.numeric) if name in f.variables}
        for factor in (factor for factor in own if not is_coded(factor)):
            held[factor] = [self._means.get((factor, i), x) for i, x in enumerate(held[factor])]
        return total(effect.addends(ChainMap(held, factors), xp))

    @cached_property
    def _means(self) -> dict[tuple[Factor, int], float]:
        """Of the columns of the factors that are terms by themselves."""
        columns = zip(self.encoding.columns, self.encoding.means, strict=True)
        return {(term.factors[0], picks[0]): mean for (term, picks), mean in columns if len(picks) == 1}


def _average(variable: Variable) -> float:
    return variable.mean if isinstance(variable, Numeric) else float(len(variable.levels))
