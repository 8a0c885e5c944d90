"""The report's tables for a model with bands."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.evaluation.summary import drift
from logitkit.exports import monitoring
from logitkit.exports.scorecard import has_card, scorecard
from logitkit.model.formatting import amount, banded_name, figure
from logitkit.plot.banded import by_information
from logitkit.report.tables import Table

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation
    from logitkit.model.predictor import Predictor

_MAX_VARIABLES = 30
_MAX_LINES = 300


def tables(model: Predictor, evaluation: Evaluation | None) -> dict[str, Table]:
    """By their headings. There are none unless the model is binary and has bands."""
    if not by_information(model):
        return {}
    found = {}
    if evaluation is not None and evaluation.score_bands is not None:
        found[f"Event rate by score, {evaluation.sample}"] = _score_bands(evaluation.score_bands)
    elif model.baseline is not None and model.baseline.scale == model.score_scale:
        found["Event rate by score, in training"] = _score_bands(monitoring.score_bands(model))
    if evaluation is not None and evaluation.stability is not None:
        found["Drift from the training rows"] = _stability(evaluation.stability)
    found["Bands, in training"] = _bands(model)
    return found | {"Points": _card(model)} if has_card(model) else found


def _rates(table: Mapping[str, np.ndarray]) -> dict[str, list[str]]:
    return {
        "n": [amount(n) for n in table["n"].tolist()],
        "Events": [figure(n, 1) for n in table["events"].tolist()],
        "Rate": [f"{rate:.1%}" if rate == rate else "–" for rate in table["rate"]],
    }


def _bands(model: Predictor) -> Table:
    table = monitoring.bins(model)
    information = {banded_name(factor): factor.bands.iv.sum() for factor in by_information(model)}
    shown = list(information)[:_MAX_VARIABLES]
    rows = np.concatenate([np.flatnonzero(table["variable"] == name) for name in shown])
    table = {name: values[rows] for name, values in table.items()}
    evidence = {"WoE": [f"{x:z.3f}" for x in table["woe"]], "IV": [f"{x:.3f}" for x in table["iv"]]}
    notes = ["WoE is the log of a band's share of non-events over its share of events."]
    if len(shown) < len(information):
        notes.append(f"These are the {len(shown)} most informative of {len(information):,} variables.")
    groups = [f"{name} (IV {information[name]:.3f})" for name in table["variable"]]
    return Table("Band", table["band"].tolist(), _rates(table) | evidence, notes, groups=groups)


def _card(model: Predictor) -> Table:
    card: dict[str, Any] = {name: values.tolist() for name, values in scorecard(model, round=True).items()}
    lines = list(zip(card["when"], card["per"], card["points"], strict=True))[:_MAX_LINES]
    names = [", ".join(filter(None, [when, per and f"times {per}"])) or "every row" for when, per, _ in lines]
    scale = model.score_scale
    notes = [
        f"A row's score is the sum of its lines. It is {scale.points:g} at odds of {scale.odds:g} to 1 "
        f"against the event, and {scale.pdo:g} more each time those odds double."
    ]
    notes += [f"Note: {note}." for note in dict.fromkeys(card["note"][:_MAX_LINES]) if note]
    if len(lines) < len(card["when"]):
        notes.append(f"These are the first {len(lines)} of {len(card['when']):,} lines: see scorecard().")
    return Table("When", names, {"Points": [f"{points:z.10g}" for *_, points in lines]}, notes)


def _score_bands(table: Mapping[str, np.ndarray]) -> Table:
    return Table("Points", table["band"].tolist(), _rates(table), [])


def _stability(table: Mapping[str, np.ndarray]) -> Table:
    """The score first, then the variables that moved most."""
    rows = [-1, *np.argsort(-table["psi"][:-1], kind="stable")[:_MAX_VARIABLES].tolist()]
    indexes = table["psi"][rows]
    numbers = {"PSI": [f"{psi:.3f}" for psi in indexes], "Drift": [drift(psi) or "little" for psi in indexes]}
    notes = [
        "By custom, a population stability index (PSI) of 0.1 is a moderate drift, and of 0.25 a large one."
    ]
    if len(rows) < len(table["psi"]):
        notes.append(f"These moved most, of {len(table['psi']) - 1:,} variables.")
    return Table("Variable", table["variable"][rows].tolist(), numbers, notes)
