"""A binary model as points, which add up to a score that rises as the event gets less likely."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.encoder import Encoded
from logitkit.data.encoding.expressions import text
from logitkit.data.encoding.factors import Bins, Factor, Missing, Woe
from logitkit.data.encoding.variables import Categorical, Numeric
from logitkit.engine.threads import parallel_map
from logitkit.errors import DataError
from logitkit.exports.effects import Effect, Factors, array_factors, effects
from logitkit.model.predictor import Predictor
from logitkit.model.scorecard import ScoreScale

_UNSEEN = "(unseen)"
_ROWS = 2**15  # added up at a time, to stay in the cache


def has_card(predictor: Predictor) -> bool:
    """Whether a row's own columns give its odds of an event."""
    return predictor.family.has_event and predictor.family.by_rows and predictor.random_effects is None


def require_card(predictor: Predictor, wanted: str) -> None:
    if not has_card(predictor):
        raise DataError(
            f"{wanted} needs a binary model with no random effects or matched sets. Fit a target with two "
            "classes on plain terms."
        )


class Card:
    """The model's effects in points. The printed table, Python and SQL all read them from here.

    With `whole`, a line of flat points is rounded, and so is the product of a line that is per some quantity.
    """

    def __init__(self, predictor: Predictor, whole: bool, scale: ScoreScale | None = None) -> None:
        require_card(predictor, "A scorecard")
        self.encoding, self.whole, self.scale = predictor.encoding, whole, scale or predictor.score_scale
        self.base = float(self._flat(self.scale.score(predictor.intercepts[0])))
        self.effects = []
        for effect in effects(self.encoding, predictor.slopes):
            table = self.scale.slope * effect.table + 0.0  # + 0.0 turns -0.0 into 0.0
            self.effects.append(replace(effect, table=table if _quantities(effect) else self._flat(table)))

    def _flat(self, points: Any, floor: Callable[[Any], Any] = np.floor) -> Any:
        return floor(points + 0.5) if self.whole else points  # databases differ in how ROUND takes a half

    def addends(self, factors: Factors, floor: Callable[[Any], Any] = np.floor) -> list[Any]:
        """The base, and the points from each line that counts."""
        addends = [self.base]
        for effect in self.effects:
            lines = effect.addends(factors, factors.scope.xp)
            addends += [self._flat(line, floor) for line in lines] if _quantities(effect) else lines
        if self.encoding.offset is not None:
            offset = factors.scope.unfilled().value(self.encoding.offset)
            addends.append(self._flat(self.scale.slope * offset, floor))
        return addends

    def totals(self, encoded: Encoded) -> np.ndarray:
        """Each row's points, or NaN where it has no prediction."""
        totals = np.empty(encoded.design.shape[0])

        @np.errstate(all="ignore")
        def fill(span: slice) -> None:
            totals[span] = sum(self.addends(array_factors(self.encoding, encoded, span)))

        parallel_map(fill, [slice(start, start + _ROWS) for start in range(0, len(totals), _ROWS)])
        totals[encoded.unscored] = np.nan
        return totals


def scorecard(predictor: Predictor, round: bool = False) -> dict[str, np.ndarray]:
    """Each line of the table counts where its `when` holds, multiplied by its `per` if it has one."""
    card = Card(predictor, round)
    markers = f"missing values include {', '.join(predictor.na)}" if predictor.na else ""
    rounding = ["round the product"] if round else []
    lines = [("Intercept", "", "", card.base, markers)]
    for effect in card.effects:
        notes = [*dict.fromkeys(_notes(effect, card.encoding)), *(rounding if _quantities(effect) else [])]
        lines += [(*line, "; ".join(notes)) for line in _lines(effect, card.encoding)]
    if card.encoding.offset is not None:
        offset = text(card.encoding.offset)
        lines.append((f"offset({offset})", "", offset, card.scale.slope, "".join(rounding)))

    columns = zip(("term", "when", "per", "points", "note"), zip(*lines, strict=True), strict=True)
    table = {name: np.array(values, dtype=object) for name, values in columns}
    is_flat = round and not any(table["per"])
    return table | {"points": table["points"].astype(np.int64 if is_flat else np.float64)}


def _quantities(effect: Effect) -> list[Factor]:
    """The factors that a line's points are multiplied by."""
    return [factor for factor in effect.numeric if not isinstance(factor, Missing)]


def _lines(effect: Effect, encoding: Encoding) -> Iterator[tuple[str, str, str, float]]:
    """The name, the condition, the quantity and the points of each entry of a term's table."""
    cells = list(product(*(_levels(factor, levels, encoding) for factor, levels in effect.coded.items())))
    flags = [
        f"{text(factor.argument)} is missing" for factor in effect.numeric if isinstance(factor, Missing)
    ]
    for columns, by_cell in zip(product(*(f.names for f in effect.numeric)), effect.table, strict=True):
        names = dict(zip(effect.numeric, columns, strict=True))
        per = " * ".join(names[factor] for factor in _quantities(effect))
        for cell, (value,) in zip(cells, by_cell.tolist(), strict=True):
            if all(conditions := [condition for _, condition in cell]):
                names |= {f: f"{f.label}[{level}]" for f, (level, _) in zip(effect.coded, cell, strict=True)}
                term = ":".join(names[factor] for factor in effect.term.factors)
                yield term, " and ".join([*flags, *conditions]), per, value


def _levels(factor: Factor, levels: Categorical, encoding: Encoding) -> list[tuple[str, str]]:
    """For each code, its name and the condition that leads to it: none, if no value can."""
    subject, names = text(factor.argument), [*levels.level_names, _UNSEEN]
    if not isinstance(factor, Bins | Woe):
        conditions = [f"{subject} is {name}" for name in names]
        if all(type(level) is bool for level in levels.levels) and subject not in encoding.variable:
            conditions[-1] = ""  # a comparison is true or false
        return list(zip(names, conditions, strict=True))
    bands = factor.bands
    values: list[Any] = [*bands.groups] or [[f"in {name}"] for name in names[: bands.n_ordered]]
    values += [[code] for code in bands.special] + ([["missing"]] if bands.missing else [])
    never_seen = [code for code in factor.rule.special if code not in bands.special]
    values.append(
        [*([_UNSEEN] if bands.groups else []), *never_seen, *([] if bands.missing else ["missing"])]
    )
    conditions = [f"{subject} is {' or '.join(map(str, each))}" if each else "" for each in values]
    return list(zip(names, conditions, strict=True))


def _notes(effect: Effect, encoding: Encoding) -> Iterator[str]:
    """What else is needed to work a term out by hand."""
    for factor in effect.term.factors:
        if factor.remark:
            yield factor.remark
        if isinstance(factor, Bins | Woe):
            if factor.rule.special and not factor.bands.groups:
                yield "a special code counts on its own line alone"
        elif not isinstance(factor, Missing):
            for name in factor.variables:
                yield from _reading_notes(encoding.variable[name])


def _reading_notes(variable: Numeric | Categorical) -> Iterator[str]:
    if isinstance(variable, Categorical):
        if variable.imputed and None not in variable.levels:
            yield f"a missing {variable.name} counts as {_UNSEEN}"
        return
    if variable.date:
        yield f"{variable.name} counts days since 1970-01-01"
    if variable.notation.unit:
        yield f"{variable.name} is in {variable.notation.unit}"
    if variable.fill is not None:
        yield f"a missing {variable.name} counts as {variable.fill!r}"
