"""A table as plain columns, with the note that says what it is of and how it was made."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.errors import DataError
from logitkit.model import formatting
from logitkit.model.predictor import Predictor

if TYPE_CHECKING:
    from logitkit.engine.arrays import Floats, Indices

_EVENT = "event: "
_ERRORS = {"model": "", "cluster": "cluster-robust", "cr3": "cluster-robust CR3", "survey": "design-based"}


class Result(dict[str, np.ndarray]):
    """Columns by name. The `note` must be shown with them: it is the `outcome`, and then the `method`."""

    def __init__(self, columns: Mapping[str, Any], *notes: str, outcome: str = "", tag: str = "") -> None:
        super().__init__({name: np.asarray(values) for name, values in columns.items()})
        self.outcome, self.method, self._tag = outcome, "; ".join(filter(None, notes)), tag

    @property
    def note(self) -> str:
        return "; ".join(filter(None, [self.outcome, self.method]))

    @property
    def label(self) -> str:
        """For a frame's corner: the event, and the method's `tag` or else its first phrase, if short."""
        event = self.outcome.removeprefix(_EVENT) if self.outcome.startswith(_EVENT) else ""
        phrase = re.split("[;:]", self.method)[0]
        return "; ".join(filter(None, [event, self._tag or (phrase if len(phrase) <= 16 else "")]))


def table_of(model: Predictor, columns: Mapping[str, Any], *notes: str, odds: bool = False) -> Result:
    """A table about a model. One of `odds` says whose they are."""
    if model.family.has_event:
        outcome = _EVENT + formatting.outcome(model)
    else:
        whose = f"; odds of {formatting.odds_of(model)}" if odds else ""
        outcome = f"outcome: {model.roles.target}{whose}"
    method = _method_note(model)
    return Result(columns, method, *notes, outcome=outcome, tag=re.split("[;' ]", method)[0])


def _method_note(model: Predictor) -> str:
    """How the figures were made, unless it is by maximum likelihood with the usual errors."""
    method, degrees, notes = model.method, model.degrees, []
    if method.estimator == "penalized":
        chosen = "cross-validated " if method.cross_validated else ""
        return f"penalised; {chosen}lambda {method.penalty:.3g}, no p-values"
    if degrees.deviations is not None:
        notes.append(f"pooled over {len(degrees.deviations)} imputations by Rubin's rules")
    if method.estimator == "firth":
        notes.append("Firth's method")
    if errors := _ERRORS.get(method.covariance, method.covariance.upper()):
        has_t = degrees.df is not None and degrees.deviations is None
        notes.append(f"{errors} errors" + (f", t on {degrees.df:,.0f} df" if has_t else ""))
    return "; ".join(notes)


def require_covariance(model: Predictor, wanted: str) -> Floats:
    if model.covariance is None:
        raise DataError(f"This model has no {wanted}. {model.why_no_covariance}")
    return model.covariance


def texts(values: Sequence[Any]) -> np.ndarray:
    return np.array(values, object)


def fields_of(model: Predictor, **changes: Any) -> dict[str, Any]:
    """What makes a `Predictor`, and nothing of a fit's rows."""
    return {each.name: getattr(model, each.name) for each in fields(Predictor)} | changes


def flat_vector(model: Predictor) -> Floats:
    return np.concatenate([model.intercepts, model.slopes.ravel()])


def flat_blocks(model: Predictor) -> dict[str, slice]:
    """Where the family's named blocks lie in the flat vector. The slopes come last."""
    return model.family.blocks(model.slopes.shape[1])


def flat_size(model: Predictor) -> int:
    return flat_blocks(model)["slopes"].stop


def flat_places(model: Predictor, scores: Indices, columns: Indices) -> Indices:
    """Where these rows of slopes have these design columns in the flat vector. Column -1 is the intercept."""
    first = flat_blocks(model)["slopes"].start
    return np.where(columns < 0, scores, first + scores * model.slopes.shape[1] + columns)


def tied_columns(model: Predictor) -> np.ndarray:
    """A mask of the design columns whose one slope serves every threshold."""
    own = model.method.nonparallel
    return ~np.array(own) if own else np.full(model.slopes.shape[1], model.family.ordered)


def by_logit(model: Predictor, tied: np.ndarray) -> tuple[dict[str, np.ndarray], Indices, Indices]:
    """Lay out entries that have a value for each row of slopes, or one for all where they are `tied`.

    Gives the column `class` if there is one, and for each line of the table its row of slopes and its entry.
    """
    n_scores, n_entries = len(model.slopes), len(tied)
    if model.family.by_class:
        scores, entries = np.divmod(np.arange(n_scores * n_entries), max(n_entries, 1))
        return {"class": texts(model.classes[-n_scores:])[scores]}, scores, entries
    entries, scores = np.nonzero(~tied[:, None] | (np.arange(n_scores) == 0))
    if n_scores == 1:
        return {}, scores, entries
    above = texts([f"{model.roles.target} > {label}" for label in model.classes[:-1]])
    return {"class": np.where(tied[entries], "", above[scores])}, scores, entries


def exponentiated(columns: Mapping[str, Floats], units: Floats | float = 1.0) -> dict[str, Floats]:
    """From the figures of a logarithm, those of the ratio itself. Its error is by the delta method."""
    with np.errstate(over="ignore", invalid="ignore"):
        ratios = {name: np.exp(columns[name] * units) for name in ("estimate", "lower", "upper")}
        return {**columns, **ratios, "se": ratios["estimate"] * columns["se"] * units}
