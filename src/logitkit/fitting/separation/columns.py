"""Separation by a single column or level, which the range of its values in each class reveals."""

from functools import partial
from typing import Any

import numpy as np
from msgspec import structs

from logitkit.data.encoding import Encoding
from logitkit.data.encoding.factors import Levels
from logitkit.data.messages import listing, option
from logitkit.engine.arrays import Floats, Indices, namespace, to_host
from logitkit.engine.designs import Dense, Design
from logitkit.engine.designs.coded import dense_if_small
from logitkit.engine.sources import Block
from logitkit.errors import DataError
from logitkit.findings import Finding
from logitkit.fitting.collinearity import variables_of
from logitkit.fitting.problem import Problem

_MOST_NAMED = 5


class Separation(Finding, frozen=True):
    complete: bool  # every row is predicted perfectly
    directions: Any = None  # rows of raw coefficients that are each known to separate

    @classmethod
    def of(
        cls, columns: list[str], cause: str, complete: bool, more: str = "", directions: Any = None
    ) -> "Separation":
        kind = "Complete" if complete else "Quasi-complete"
        message = f"{kind} separation: {cause}. Maximum likelihood has no finite estimate.{more}"
        return cls("separation", columns, message, complete, directions)

    def widened(self, complete: bool) -> "Separation":
        """Where the columns that it names have turned out to be only a part of the cause."""
        message = self.message.replace("Quasi-complete", "Complete") if complete else self.message
        more = "predict every row" if complete else "leave too little that is not separated"
        return structs.replace(self, message=f"{message} Together the columns {more}.", complete=complete)

    def with_remedy(self, remedy: str) -> Finding:
        return Finding(self.code, self.columns, f"{self.message} {remedy}")

    def refusal(self) -> DataError:
        return DataError(
            f"{self.message} Leave out the column or merge the level, or pass "
            f"{option('firth', 'auto')} or {option('penalty', 'cv')} for finite estimates."
        )


class Separated(Exception):
    """Only a penalty can give an estimate. `obstacle` completes "Firth's method is not for"."""

    def __init__(self, separation: Separation, obstacle: str) -> None:
        self.separation, self.obstacle = separation, obstacle


def class_shares(block: Block, n_classes: int) -> Floats:
    """(n_classes, n): the share of each row that is of each class. Only a row of trials can be split."""
    target = to_host(block.target)
    if n_classes == 2:
        return np.stack([1.0 - target, target])
    return (np.arange(n_classes)[:, None] == target).astype(np.float64)


def class_members(block: Block, n_classes: int) -> np.ndarray:
    """(n_classes, n): whether each row counts for each class."""
    members = class_shares(block, n_classes) > 0
    return members if block.weights is None else members & (to_host(block.weights) > 0)


def separating_columns(problem: Problem, complete: bool = False) -> Separation | None:
    """The columns and levels that each separate the classes. `complete` is what a fit has shown."""
    source, encoding, target, classes = problem.source, problem.encoding, problem.target, problem.classes
    if not problem.family.by_rows:  # classes that lie apart in all rows may still overlap within sets
        return None
    n_classes = len(classes)
    categorical, references = _categorical_terms(encoding, problem.intercept)
    # A reference level has no column, so it gets one here, after the others.
    term_of = np.array([*encoding.term_of, *references], np.intp)
    siblings = (encoding.term_of == term_of[source.n_columns :, None]).astype(np.float64)

    suspects = np.arange(len(term_of))
    size = int(max(min(source.n_rows / 100, 2**20 / (source.layout.row_size + 20)), 500))
    if source.n_rows > 4 * size:  # classes that overlap in a sample overlap in all rows
        sample = source.sample(size, n_classes)
        apart = _ClassRanges(problem, _ranges(suspects, siblings, n_classes, sample)).apart
        suspects = suspects[np.isin(term_of, term_of[apart.any(axis=0)])]
    if not len(suspects):
        return None
    ranges: Floats = source.reduce(partial(_ranges, suspects, siblings, n_classes), np.maximum, 2**15)
    spans, terms = _ClassRanges(problem, ranges), term_of[suspects]
    is_level = np.isin(terms, categorical)
    found = spans.above.any(axis=0) | (spans.below.any(axis=0) & ~is_level)
    if not found.any():
        return None

    def outcome(codes: Indices) -> str:
        return f"{target} = {' or '.join(str(classes[code]) for code in sorted(codes))}"

    def fact(j: int) -> str:
        name = [*encoding.names, *references.values()][suspects[j]]
        if is_level[j]:
            return f"every row with {name} has {outcome(np.flatnonzero(spans.high[:, j] > 0))}"
        sides = [f"{bound} has {outcome(codes)}" for bound, codes in spans.sides(j)]
        return f"every row with {name} {', and '.join(sides)}"

    # A number gives the class away if no two classes touch, and a category if no level has two classes.
    mixed = terms[is_level & (np.count_nonzero(spans.high > 0, axis=0) > 1)]
    leaks = found & np.where(is_level, ~np.isin(terms, mixed), spans.strictly_apart.all(axis=0))
    order = np.concatenate([np.flatnonzero(leaks), np.flatnonzero(found & ~leaks)])
    cause = "; ".join(map(fact, order[:_MOST_NAMED]))
    cause += f"; and so on for {len(order) - _MOST_NAMED:,} more" if len(order) > _MOST_NAMED else ""
    leaked = variables_of(encoding, terms[leaks])
    warning = f" A likely leak: {listing(leaked)} alone predicts {target} perfectly. Is it known beforehand?"
    variables = variables_of(encoding, terms[order])
    complete = complete or bool(leaked)
    directions = None if complete else _escapes(problem, spans, suspects, siblings, is_level)
    return Separation.of(variables, cause, complete, warning if leaked else "", directions)


def _escapes(
    problem: Problem, spans: "_ClassRanges", columns: Indices, siblings: Floats, is_level: np.ndarray
) -> Floats:
    """Where some classes all lie at one end of a column, the rows away from that end lack those classes."""
    objective, directions = problem.objective, []
    loss, width = objective.loss, problem.source.n_columns
    least, most = spans.low.min(axis=0), spans.high.max(axis=0)
    for end, other, wanted in ((least, most, least < most), (most, least, (least < most) & ~is_level)):
        absent = (spans.low == end) & (spans.high == end)
        for j in np.flatnonzero(absent.any(axis=0) & wanted & (problem.intercept | (end == 0))):
            if columns[j] < width:  # from 0 at that end to 1 at the other
                length = other[j] - end[j]
                constant, slopes = -end[j] / length, np.eye(1, width, columns[j])[0] / length
            else:
                constant, slopes = 1.0, -siblings[columns[j] - width]
            for scores in problem.family.escapes(absent[:, j]) if not loss.symmetric else ():
                intercepts = np.resize(loss.intercept_sign * constant * scores, loss.n_intercepts)
                directions.append(objective.join(intercepts, np.outer(scores, slopes)))
    return np.reshape(directions, (-1, objective.size))


def _categorical_terms(encoding: Encoding, intercept: bool) -> tuple[list[int], dict[int, str]]:
    """The terms that are a whole categorical variable, and the name of each one's reference level."""
    terms, references = [], {}
    for position, term in enumerate(encoding.terms):
        factor = term.factors[0]
        if len(term.factors) == 1 and isinstance(factor, Levels) and not term.omitted:
            terms.append(position)
            if intercept and not factor.full:
                references[position] = f"{factor.label}[{encoding.categorical(factor.label).level_names[0]}]"
    return terms, references


def _ranges(columns: Indices, siblings: Floats, n_classes: int, block: Block) -> Floats:
    """(2, n_classes, columns): each column's lowest value, negated, and its highest, in each class.

    A column past the design's last is a reference level, which is 1 where its `siblings` are all 0.
    """
    width = block.design.shape[1]
    own, references = columns[columns < width], columns[columns >= width] - width
    parts: list[Design] = [dense_if_small(block.design.columns(own))] if len(own) else []
    if len(references):
        parts.append(Dense(1.0 - block.design.multiply(siblings[references]).T))
    ranges = np.full((2, n_classes, len(columns)), -np.inf)
    for code, members in enumerate(class_members(block, n_classes)):
        if members.any() and parts:
            ranges[:, code] = np.hstack([_extremes(part.rows(np.flatnonzero(members))) for part in parts])
    return ranges


def _extremes(design: Design) -> Floats:
    if isinstance(design, Dense):
        xp, values = namespace(design.values), design.to_dense()
        return np.array([-to_host(xp.min(values, axis=0)), to_host(xp.max(values, axis=0))])
    values = design.to_csc().astype(np.float64)
    return np.vstack([-values.min(axis=0).toarray(), values.max(axis=0).toarray()])


class _ClassRanges:
    """The classes in `order` along each column, and what is true at each gap between two of them."""

    def __init__(self, problem: Problem, ranges: Floats) -> None:
        low = self.low = -ranges[0]
        self.high = ranges[1]
        with np.errstate(invalid="ignore"):  # a class with no rows has no middle
            middles = low + self.high
        # Ordered classes keep their order or reverse it, and must be apart at every gap.
        ordinal, ranks = problem.family.ordered, np.arange(len(low))[:, None]
        self.order = (
            np.where(middles[0] <= middles[-1], ranks, ranks[::-1]) if ordinal else middles.argsort(0)
        )
        self.tops = np.maximum.accumulate(np.take_along_axis(self.high, self.order, axis=0))[:-1]
        self.bottoms = np.minimum.accumulate(np.take_along_axis(low, self.order[::-1], axis=0))[-2::-1]
        self.apart = self.tops <= self.bottoms
        if not problem.intercept:
            self.apart &= (self.tops <= 0) & (self.bottoms >= 0)
        if ordinal:
            self.apart &= self.apart.all(axis=0)
        self.strictly_apart = self.apart & (self.tops < self.bottoms)
        # Whether any row lies strictly beyond the gap, so that its side is certain.
        self.above = self.apart & (self.tops < self.high.max(axis=0))
        self.below = self.apart & (self.bottoms > low.min(axis=0))

    def sides(self, column: int) -> list[tuple[str, Indices]]:
        """The outermost such stretches of a column, with the classes found there."""
        order, tops, bottoms = self.order[:, column], self.tops[:, column], self.bottoms[:, column]
        above, below = np.flatnonzero(self.above[:, column]), np.flatnonzero(self.below[:, column])
        return [
            *((f"above {tops[gap]:z.10g}", order[gap + 1 :]) for gap in above[-1:]),
            *((f"below {bottoms[gap]:z.10g}", order[: gap + 1]) for gap in below[:1]),
        ]
