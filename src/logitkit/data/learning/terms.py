"""The variables and factors of a formula learn their state from the training rows."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce

import numpy as np
from msgspec import structs

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.builder import Values
from logitkit.data.encoding.expressions import Among, Expression, learn, numeric_sources, text, walk
from logitkit.data.encoding.factors import Banded, Bins, Cases, Factor, Levels, Linear, Product
from logitkit.data.encoding.passes import Batch, Learning, Scan, mapped, run, single, together
from logitkit.data.encoding.quantiles import quantiles
from logitkit.data.encoding.scope import Scope
from logitkit.data.encoding.variables import Categorical, Variable
from logitkit.data.formula import Grouping
from logitkit.data.learning.coding import settle_terms, settle_variables, to_impute
from logitkit.data.learning.levels import position_of
from logitkit.data.learning.plan import Plan, UsedRows
from logitkit.data.learning.summary import Summary
from logitkit.data.learning.target import match_labels
from logitkit.data.messages import option
from logitkit.data.table import Table
from logitkit.data.table.cells import Label
from logitkit.engine.blocks import Block
from logitkit.errors import DataError
from logitkit.findings import Finding


@dataclass(eq=False)
class LearntTerms:
    """The variables and factors of a plan, with what they learnt from the rows."""

    plan: Plan
    classes: list[Label]
    penalized: bool
    flagged: list[str]  # the variables whose gaps were filled
    variables: Encoding  # it has no terms
    learnt: dict[Factor, Factor] = field(default_factory=dict)  # by the factor as the formula has it

    @classmethod
    def of(
        cls,
        plan: Plan,
        summary: Summary,
        classes: list[Label],
        scan: Scan,
        penalized: bool,
        findings: list[Finding],
    ) -> LearntTerms:
        imputed = to_impute(plan, summary)
        flagged = [name for name in imputed if name in summary.unknown]
        terms = cls(plan, classes, penalized, flagged, Encoding([], [], []))
        for factor in terms.banded:
            if len(classes) != 2 and not (isinstance(factor, Bins) and factor.rule.edges):
                raise DataError(
                    f"{factor.label} learns from a target of two classes, and {plan.target!r} has "
                    f"{len(classes)}. Give the bands, as in bins({text(factor.argument)}, edges=[...])."
                )
        batches = mapped(scan, terms._batch)
        medians = run(together(quantiles(name, [0.5]) for name in imputed), batches)
        fills = {name: median for name, (median,) in zip(imputed, medians, strict=True)}
        terms.variables = settle_variables(plan, summary, fills, findings)
        if (offset := terms.variables.offset) is not None:
            _require_types(offset, "The offset", terms.variables)
            (offset,) = run(together([learn(offset)]), batches)
            terms.variables = structs.replace(terms.variables, offset=offset)
        others = [f for f in plan.factors if type(f) is not Linear and not isinstance(f, Banded)]
        terms.learnt |= terms._learn(others, batches)
        terms.learnt |= terms._learn(terms.banded, mapped(scan, terms._batch_for_bands))
        return terms

    @cached_property
    def banded(self) -> list[Banded]:
        return [factor for factor in self.plan.factors if isinstance(factor, Banded)]

    def with_new_bands(self, values: Values, block: Block, multiples: np.ndarray) -> LearntTerms:
        """Learnt from rows in memory, as if each one's weight were so many times its own."""
        cases = reduce(np.multiply, [n for n in (block.copies, block.trials) if n is not None], multiples)
        scope, weights = Scope(self.variables, values, fills=False), block.row_weights() * multiples
        batch = Batch(scope, block.n_rows, weights, None, cases, self._events(block.target))
        return replace(self, learnt=self.learnt | self._learn(self.banded, single(batch)))

    def encoding(self, findings: list[Finding]) -> Encoding:
        options = self.plan.options
        return settle_terms(
            self._products(self.plan.products),
            self.variables,
            findings,
            # Each matched set has an intercept of its own, whatever the formula says.
            intercept=self.plan.specials.intercept or options.matched is not None,
            penalized=self.penalized,
            unpenalized=options.unpenalized,
            flagged=self.flagged,
        )

    def slopes(self, grouping: Grouping, findings: list[Finding]) -> Encoding:
        variables = Encoding(self.variables.variables, [], [])
        products = self._products(grouping.products)
        return settle_terms(products, variables, findings, intercept=grouping.intercept)

    def _products(self, products: Sequence[Product]) -> list[Product]:
        levels = (v.name for v in self.variables.variables if isinstance(v, Categorical))
        learnt = {Linear(name): Levels(name) for name in levels} | self.learnt
        return [tuple(learnt.get(f, f) for f in product) for product in products] if learnt else [*products]

    def _learn(self, factors: Sequence[Factor], batches: Scan) -> dict[Factor, Factor]:
        learnt = run(together(_learning(factor, self.variables) for factor in factors), batches)
        return dict(zip(factors, learnt, strict=True))

    def _batch(self, rows: UsedRows) -> Batch:
        scope = Scope(self.variables, TrainingValues(self.variables, rows.table))
        return Batch(scope, len(rows.table), rows.weights, amount(rows.table, self.plan.options.weights))

    def _batch_for_bands(self, rows: UsedRows) -> Batch:
        """Bands see the outcomes, and the missing values that other factors have filled in."""
        batch, sampling = self._batch(rows), amount(rows.table, self.plan.options.sampling_weights)
        cases = None if sampling is None else rows.weights / sampling
        events = self._events(outcomes(self.plan, self.classes, rows))
        return batch._replace(scope=batch.scope.unfilled(), cases=cases, events=events)

    def _events(self, target: np.ndarray) -> np.ndarray:
        return target * (1.0 if len(self.classes) == 2 else np.nan)


def amount(table: Table, name: str | None) -> np.ndarray | None:
    return None if name is None else table.numbers(name).astype(np.float64, copy=False)


def outcomes(plan: Plan, classes: list[Label], rows: UsedRows) -> np.ndarray:
    """Each row's class, or its share of events."""
    return match_labels(rows.table.labels(str(plan.target)), classes) if rows.shares is None else rows.shares


class TrainingValues(Mapping[str, np.ndarray]):
    """The numbers or codes of rows that a plan has read, each looked up when it is first needed."""

    def __init__(self, encoding: Encoding, table: Table) -> None:
        self._inputs, self._table = encoding.inputs, table
        self._codes: dict[str, np.ndarray] = {}

    def __getitem__(self, name: str) -> np.ndarray:
        if not isinstance(variable := self._inputs.get(name), Categorical):
            return self._table.numbers(name)
        if name not in self._codes:
            self._codes[name] = variable.codes(self._table.labels(name))
        return self._codes[name]

    def __contains__(self, name: object) -> bool:
        return name in self._inputs

    def __iter__(self) -> Iterator[str]:
        return iter(self._inputs)

    def __len__(self) -> int:
        return len(self._inputs)


def _learning(factor: Factor, variables: Encoding) -> Learning[Factor]:
    argument = factor.argument
    if isinstance(argument, str) and isinstance(variables.variable[argument], Categorical):
        if isinstance(factor, Banded):
            return (yield from factor.learn(variables))
        if type(factor) in (Cases, Levels):
            return Levels(argument)
    _require_types(argument, factor.label, variables)
    factor = structs.replace(factor, argument=(yield from learn(argument)))
    return (yield from factor.learn(variables))


def _require_types(expression: Expression, label: str, variables: Encoding) -> None:
    for name in numeric_sources(expression):
        if isinstance(variable := variables.inputs[name], Categorical):
            raise DataError(
                f"{label} needs numbers, but column {name!r} holds levels. Use it as it is, or compare it "
                f'with a level, as in I({name} == "{variable.level_names[0]}").'
            )
    for part in walk(expression):
        if isinstance(part, Among):
            _require_values(part, variables.inputs[str(part.arguments[0])])


def _require_values(among: Among, variable: Variable) -> None:
    """A misspelt level would silently match no row."""
    for value in among.values:
        if isinstance(variable, Categorical):
            position_of(value, variable.levels, f"A value in {text(among)}", variable.name)
        elif isinstance(value, str):
            raise DataError(
                f"{text(among)} compares numbers with text. Leave out the quotes, or pass "
                f"{option('categorical', [variable.name])}."
            )
