"""What `print(evaluation)`, a notebook and the command show."""

from __future__ import annotations

from math import isfinite, nan
from typing import TYPE_CHECKING

import numpy as np

from logitkit.model.formatting import amount
from logitkit.model.layout import Section, table_section

if TYPE_CHECKING:
    from logitkit.evaluation.result import Evaluation

_MOST_CLASSES = 12  # in a confusion matrix
OWN_EFFECTS = (
    "Each group's effect was estimated from these same rows, so the figures are far better than new groups "
    "would give."
)
_LINES = (
    ("accuracy", "baseline_accuracy", "balanced_accuracy", "kappa"),
    ("precision", "recall", "specificity", "f1"),
    ("log_loss", "baseline_log_loss", "brier"),
    ("auc", "ks", "gini", "mae", "weighted_kappa"),
    ("average_precision", "lift", "observed_expected"),
    ("calibration_intercept", "calibration_slope"),
)


def evaluation_sections(evaluation: Evaluation) -> list[Section]:
    metrics, classes = evaluation.metrics, evaluation.classes

    def entry(name: str) -> str:
        lower, upper = (metrics.get(f"{name}_{side}", nan) for side in ("lower", "upper"))
        return f"{name} {metrics[name]:z.4f}" + (
            f" ({lower:z.3f} to {upper:z.3f})" if isfinite(lower) else ""
        )

    lines = ["   ".join(entry(name) for name in line if isfinite(metrics.get(name, nan))) for line in _LINES]
    title = f"Evaluation, {evaluation.sample} ({evaluation.size})"
    title += f", of the event {evaluation.event}" if evaluation.event else ""
    title += ", within matched sets" if evaluation.within_sets else ""
    title += ", with 95% intervals" if isfinite(metrics.get("auc_lower", nan)) else ""
    lines += [OWN_EFFECTS] if evaluation.group_effects and evaluation.in_sample else []
    sections = [Section(title, list(filter(None, lines)))]
    if len(classes) <= _MOST_CLASSES:
        matrix = {f"predicted {c}": counts for c, counts in zip(classes, evaluation.confusion.T, strict=True)}
        title = "" if evaluation.threshold is None else f"At the threshold {evaluation.threshold:.4g}"
        observed = {"observed": np.array(classes, object)}
        sections.append(table_section(title, observed | matrix, dict.fromkeys(matrix, amount)))
    if len(classes) > 2:
        sections.append(table_section("", evaluation.by_class()))
    if evaluation.score_bands is not None:
        sections.append(table_section("Event rate by score band", evaluation.score_bands))
    if (stability := evaluation.stability) is not None:
        table = stability | {"drift": np.array(list(map(drift, stability["psi"])), object)}
        sections.append(table_section("Stability against the training rows (PSI)", table))
    return sections


def drift(psi: float) -> str:
    """The lenders' rule of thumb for a population stability index."""
    return "large" if psi >= 0.25 else "moderate" if psi >= 0.1 else ""
