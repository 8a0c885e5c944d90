"""Separation by a single column or level, which the range of its values in each class reveals."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from logitkit.data.cells import Label
from logitkit.data.encoding import Encoding
from logitkit.data.factors import Levels
from logitkit.data.messages import listing
from logitkit.engine.arrays import Floats, Indices, namespace, to_host
from logitkit.engine.designs import Dense, Design
from logitkit.engine.designs.coded import dense_if_small
from logitkit.engine.losses import Ordinal
from logitkit.engine.objective import Objective
from logitkit.engine.sources import Block
from logitkit.findings import Finding
from logitkit.fitting.collinearity import variables_of

_SAMPLE_ROWS = 500
_MOST_TOLD = 5


def class_shares(block: Block, n_classes: int) -> Floats:
    """(n_classes, n): the share of each row that is of each class. Only a row of trials can be split."""
    target = to_host(block.target)
    return (
        np.stack([1.0 - target, target])
        if n_classes == 2
        else 1.0 * (np.arange(n_classes)[:, None] == target)
    )


def class_members(block: Block, n_classes: int) -> np.ndarray:
    """(n_classes, n): whether each row counts for each class."""
    members = class_shares(block, n_classes) > 0
    return members if block.weights is None else members & (to_host(block.weights) > 0)


def separating_columns(
    objective: Objective, encoding: Encoding, target: str, classes: Sequence[Label], complete: bool = False
) -> Finding | None:
    """The columns and levels that each separate the classes. `complete` is what the fit has shown."""
    source, n_classes, n_columns = objective.source, len(classes), objective.source.n_columns
    # A reference level has no column: it gets one here, after the others.
    factors = [
        i
        for i, term in enumerate(encoding.terms)
        if len(term.factors) == 1 and isinstance(term.factors[0], Levels) and not term.omitted
    ]
    references = [i for i in factors if objective.intercept and not encoding.terms[i].factors[0].full]  # type: ignore[union-attr]
    term_of = np.concatenate([encoding.term_of, references]).astype(np.intp)
    others = (encoding.term_of == term_of[n_columns:, None]).astype(np.float64)

    suspects = np.arange(len(term_of))
    if source.n_rows > 4 * _SAMPLE_ROWS:  # classes that overlap in a sample overlap in all rows
        sample = source.sample(_SAMPLE_ROWS, n_classes)
        splits = _splits(objective, *_ranges(suspects, others, n_classes, sample))[-1]
        suspects = suspects[np.isin(term_of, term_of[splits.any(axis=0)])]
    if not len(suspects):
        return None
    negated_low, high = source.reduce(partial(_ranges, suspects, others, n_classes), np.maximum, 2**15)
    order, tops, bottoms, splits = _splits(objective, negated_low, high)
    # Where the rows beyond a split are, strictly, of the classes on that side of it.
    above, below = splits & (tops < high.max(axis=0)), splits & (-bottoms < negated_low.max(axis=0))
    is_level = np.isin(term_of[suspects], factors)
    below &= ~is_level
    found = np.flatnonzero((above | below).any(axis=0))
    if not len(found):
        return None

    def variables(at: Indices) -> list[str]:
        return variables_of(encoding, term_of[suspects[at]])

    def outcome(codes: Indices) -> str:
        return f"{target} = {' or '.join(str(classes[code]) for code in sorted(codes))}"

    def facts(j: int) -> list[str]:
        column = suspects[j]
        if column < n_columns:
            name = encoding.names[column]
        else:
            variable = encoding.variable[variables(np.array([j]))[0]]
            name = f"{variable.name}[{variable.level_names[0]}]"  # type: ignore[union-attr]
        if is_level[j]:
            return [f"every row with {name} has {outcome(np.flatnonzero(high[:, j] > 0))}"]
        over, under = np.flatnonzero(above[:, j])[-1:], np.flatnonzero(below[:, j])[:1]
        return [
            *(
                f"every row with {name} above {tops[k, j]:.10g} has {outcome(order[k + 1 :, j])}"
                for k in over
            ),
            *(
                f"every row with {name} below {bottoms[k, j]:.10g} has {outcome(order[: k + 1, j])}"
                for k in under
            ),
        ]

    # A categorical variable gives the class away if none of its levels has two classes.
    mixed = term_of[suspects[is_level & (np.count_nonzero(high > 0, axis=0) > 1)]]
    perfect = np.where(is_level, ~np.isin(term_of[suspects], mixed), (splits & (tops < bottoms)).all(axis=0))
    leaks = found[perfect[found]]
    found = np.concatenate([leaks, found[~perfect[found]]])
    told = "; ".join(fact for j in found[:_MOST_TOLD] for fact in facts(j))
    told += f"; and so on for {len(found) - _MOST_TOLD:,} more" * (len(found) > _MOST_TOLD)
    kind = "Complete" if complete or len(leaks) else "Quasi-complete"
    message = f"{kind} separation: {told}. Maximum likelihood has no finite estimate."
    if len(leaks):
        message += (
            f" A likely leak: {listing(variables(leaks))} alone predicts {target} perfectly. "
            "Leave it out if it is not known before the outcome."
        )
    return Finding("separation", variables(found), message)


def _ranges(columns: Indices, others: Floats, n_classes: int, block: Block) -> Floats:
    """(2, n_classes, columns): each column's lowest value, negated, and its highest, in each class.

    A column past the design's last is a reference level: one less the sum of its row of `others`.
    """
    own, width = columns[columns < block.design.shape[1]], block.design.shape[1]
    parts: list[Design] = [dense_if_small(block.design.columns(own))] if len(own) else []
    if len(own) < len(columns):
        parts.append(Dense(1.0 - block.design.multiply(others[columns[len(own) :] - width]).T))
    ranges = np.full((2, n_classes, len(columns)), -np.inf)
    for code, members in enumerate(class_members(block, n_classes)):
        if members.any():
            ranges[:, code] = np.hstack([_extremes(part.rows(np.flatnonzero(members))) for part in parts])
    return ranges


def _extremes(design: Design) -> Floats:
    if isinstance(design, Dense):
        xp, values = namespace(design.values), design.to_dense()
        return np.array([-to_host(xp.min(values, axis=0)), to_host(xp.max(values, axis=0))])
    values = design.to_csc().astype(np.float64)
    return np.vstack([-values.min(axis=0).toarray(), values.max(axis=0).toarray()])


def _splits(
    objective: Objective, negated_low: Floats, high: Floats
) -> tuple[Indices, Floats, Floats, np.ndarray]:
    """Rank the classes along each column, and look at each place between two of them.

    Returns the ranking, the top of the classes before each place, the bottom of those after it, and whether
    the two sides are apart. Ordered classes keep their order, and must be apart at every place.
    """
    with np.errstate(invalid="ignore"):  # a class with no rows has no middle
        middles = high - negated_low
    ordinal = isinstance(objective.loss, Ordinal)
    ranks = np.arange(len(high))[:, None]
    order = np.where(middles[0] <= middles[-1], ranks, ranks[::-1]) if ordinal else middles.argsort(axis=0)
    tops = np.maximum.accumulate(np.take_along_axis(high, order, axis=0))[:-1]
    bottoms = -np.maximum.accumulate(np.take_along_axis(negated_low, order[::-1], axis=0))[-2::-1]
    splits = tops <= bottoms if objective.intercept else (tops <= 0) & (bottoms >= 0)
    return order, tops, bottoms, splits & splits.all(axis=0) if ordinal else splits
