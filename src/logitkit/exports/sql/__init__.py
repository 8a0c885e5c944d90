"""A model as one SELECT. Names and levels enter it only as SQLGlot's quoted identifiers and literals."""

from collections.abc import Sequence
from functools import partial

from logitkit.data.encoding import MatrixEncoding
from logitkit.errors import DataError
from logitkit.exports.effects import Factors
from logitkit.exports.reasons import LEAST_RISE, Explainer
from logitkit.exports.scorecard import Card
from logitkit.exports.sql.dialects import find_dialect
from logitkit.exports.sql.language import Sql
from logitkit.exports.sql.steps import Steps
from logitkit.exports.sql.syntax import call_on_all, case, choose, written
from logitkit.exports.symbolic import Reader, Symbol, predictions
from logitkit.fitting.options import check_count
from logitkit.model.predictor import Predictor

_BYTES_A_SLOPE = 8  # the least that one takes, so that a query far too long is refused before it is written


def to_sql(
    predictor: Predictor,
    table: str = "data",
    dialect: str = "postgres",
    keep: Sequence[str] = (),
    points: bool = False,
    reasons: int = 0,
) -> str:
    """A query that gives the `keep` columns, `prediction`, `p_<class>`, and any points and reasons."""
    if not isinstance(points, bool):
        raise DataError(f"points is True or False, not {points!r}. Set their scale with `with_scale`.")
    rules, keep = find_dialect(dialect), [keep] if isinstance(keep, str) else list(keep)
    encoding = predictor.encoding
    rules.check_size(len(predictor.classes), _BYTES_A_SLOPE * predictor.slopes.size)
    rules.check_size(encoding.n_columns if isinstance(encoding, MatrixEncoding) else len(encoding.inputs))
    steps = Steps(rules, table)
    xp = Sql(rules, steps)

    outputs = [(name, steps.keep(name)) for name in keep]
    reader = Reader(predictor, xp)
    score = reader.scores()
    label, probabilities = predictions(predictor, score)
    outputs.append(("prediction", label.node[0]))
    outputs += zip((f"p_{label}" for label in predictor.classes), probabilities.node, strict=True)
    if points:
        outputs.append(("points", _points(Card(predictor, whole=True), reader.factors, score, xp)))
    if reasons not in (0, None):
        top = check_count("The number of reasons", reasons)
        rules.check_size(top)
        names = _reasons(Explainer(predictor), reader, score, top, xp)
        outputs += [(f"reason_{rank}", name) for rank, name in enumerate(names, 1)]
    rules.check_names([name for name, _ in outputs], read=False)
    # Copied into each use, the search for a band would make a query twenty times as slow.
    return steps.select(dict(outputs), fenced=bool(encoding.banded))


def _points(card: Card, factors: Factors, score: Symbol, xp: Sql) -> str:
    (total,) = xp.let("points", xp.add_up(card.addends(factors, partial(xp.apply, "Floor")))).node
    is_known = f"{score.node[0]} IS NOT NULL AND ABS({total}) < 9e18"
    return f"CAST({choose(is_known, total)} AS BIGINT)"


def _reasons(explainer: Explainer, reader: Reader, score: Symbol, top: int, xp: Sql) -> list[str]:
    """Each is the first variable with the greatest rise, among those not yet named."""
    names = [xp.dialect.literal(name) for name in explainer.names]
    rises = [xp.let("rise", rise).node[0] for rise in explainer.rises(reader.factors, reader.group_effects)]
    places: list[str] = []
    for _ in range(min(top, len(names))):
        named = ", ".join(places)
        left = [choose(f"{i} IN ({named})", 0, rise) if places else rise for i, rise in enumerate(rises)]
        greatest = call_on_all(xp.dialect.greatest, [written(LEAST_RISE), *left])
        place = case(greatest, [(LEAST_RISE, None), *((rise, i) for i, rise in enumerate(left))])
        places.append(xp.steps.let("reason", choose(f"{score.node[0]} IS NOT NULL", place)))
    no_reason = "NULLIF('', '')"  # a NULL of the type text
    return [case(place, enumerate(names)) for place in places] + [no_reason] * (top - len(places))
