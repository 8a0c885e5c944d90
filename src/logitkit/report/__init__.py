"""One self-contained HTML page about a model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from logitkit import __version__
from logitkit.inference.tables import odds_ratios
from logitkit.model.formatting import model_name, narrowed
from logitkit.output import PathLike, atomic_write
from logitkit.report import pictures, scorecard, tables, words

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation
    from logitkit.model.predictor import Predictor

__all__ = ["write_report"]


def write_report(
    model: Predictor,
    path: PathLike,
    evaluation: Evaluation | None = None,
    *,
    level: float = 0.95,
    interval: str | None = None,
    per: Mapping[str, float] | None = None,
) -> None:
    """Write what was modelled, how good it is and what to watch out for, then the tables and pictures.

    `level`, `interval` and `per` are those of `odds_ratios`.
    """
    n_columns, model = model.slopes.shape[1], narrowed(model, per)
    ratios = odds_ratios(model, per, level, interval, getattr(model, "training", None))
    templates = Environment(
        loader=PackageLoader(__name__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("page.html").render(
        version=__version__,
        model=model,
        n_hidden=n_columns - model.slopes.shape[1],
        model_name=model_name(model),
        evaluation=evaluation,
        words=words,
        tables=tables,
        odds=tables.odds_ratios(model, ratios, level),
        scorecard=scorecard.tables(model, evaluation),
        level=level,
        pictures=pictures.draw(model, evaluation, level),
    )
    with atomic_write(path) as file:
        file.write(page)
