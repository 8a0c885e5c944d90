"""The report's opening, in plain words."""

from __future__ import annotations

from collections.abc import Sequence
from math import isfinite, nan
from typing import TYPE_CHECKING, Any

from logitkit.data.messages import count
from logitkit.evaluation.summary import OWN_EFFECTS, drift
from logitkit.model.formatting import design, odds_of, success
from logitkit.plot.style import short
from logitkit.plot.terms import prominent_variables

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation
    from logitkit.model.predictor import Predictor

_FEW_ROWS = 30  # of a class; with fewer, its recall is uncertain by some 20 points either way
_TOLERATED = 1.05  # observed over expected events; many rows make any departure from 1 significant
_ROWS = {
    "in-sample": "the rows that it was fitted to",
    "partly in-sample": "the rows that it was fitted to and those held out, together",
    "held out": "held-out rows",
    "given rows": "the given rows",
}


def modelled(model: Predictor, n_hidden: int) -> list[str]:
    """`n_hidden` columns of a very wide matrix were cut from the model."""
    roles, statistics, method = model.roles, model.statistics, model.method
    target, classes = f"“{short(roles.target, 80)}”", [short(label, 40) for label in model.classes]
    if model.family.ordered:
        outcome = f"each level of {target}, from {classes[0]} up to {classes[-1]}"
    elif not model.family.has_event:
        outcome = f"each of the {len(classes):,} classes of {target} ({_series(classes, 6)})"
    elif roles.trials:
        outcome = success(target, f"“{short(roles.trials, 80)}”", roles.proportion)
    else:
        outcome = f"{target} being {classes[1]} rather than {classes[0]}"
    outcome += "" if model.family.by_rows else ", given how many events the row's set has"
    names = list(model.encoding.variable)
    inputs = f"{count(len(names), 'variable')}: {_series(names, 8)}" if names else "no variables"
    sentences = [f"The model gives the probability of {outcome}. It uses {inputs}."]
    if n_hidden:
        sentences.append(f"It has {n_hidden:,} more, with smaller slopes, which this report leaves out.")

    if isinstance(n_rows := statistics.get("n_rows"), int):
        weights, n_events = roles.weights or roles.sampling_weights, statistics.get("n_events")
        weighted = f", weighted by “{short(weights, 80)}”" if weights else ""
        events = f", with {count(n_events, 'event')}" if isinstance(n_events, int) else ""
        sentences.append(f"It was fitted to {count(n_rows, 'row')}{weighted}{events}.")
    weights_apart = [each for each in design(model) if "weights" not in each]
    if weights_apart:
        sentences.append(f"It allows for {short('; '.join(weights_apart), 240)}.")
    if method.estimator == "firth":
        sentences.append("Firth's correction keeps its estimates finite.")
    elif method.penalty:
        chosen = ", chosen by cross-validation," if method.cross_validated else ""
        sentences.append(f"A penalty of {method.penalty:.3g}{chosen} shrinks its effects towards none.")
    has_z = model.covariance is not None and method.estimator == "likelihood"
    if has_z and len(names) > 3 and (clear := prominent_variables(model, above=2.0)):
        sentences.append(f"The evidence of an effect is strongest for {_series(clear[:3], 3)}.")
    return sentences


def quality(evaluation: Evaluation) -> list[str]:
    figures = evaluation.metrics
    rows = _ROWS[evaluation.sample]
    sentences = [
        f"On {rows} ({evaluation.size}), it picks the right class {_percent(figures['accuracy'])} of "
        f"the time, against {_percent(figures['baseline_accuracy'])} for always picking the commonest."
    ]
    if isfinite(figures["auc"]):
        pair = "with the event and one without" if "gini" in figures else "in a class and one outside it"
        sentences.append(
            f"Given one case {pair}, it gives the first the higher probability {_percent(figures['auc'])} "
            "of the time (the AUC), where a coin manages 50%."
        )
    if "mae" in figures:
        sentences.append(f"On average its pick is {figures['mae']:.2f} levels from the truth.")
    if evaluation.threshold is not None:
        sentences.append(f"It picks the event above a probability of {evaluation.threshold:.3g}.")
    return sentences


def tiles(evaluation: Evaluation) -> list[tuple[str, str, str]]:
    """The four headline figures, each with a name and something to hold it against."""
    m = evaluation.metrics
    has_interval = isfinite(m.get("auc_lower", nan))
    interval = f"95%: {m['auc_lower']:.2f} to {m['auc_upper']:.2f}" if has_interval else "chance 0.5"
    return [
        ("AUC", f"{m['auc']:.3f}" if isfinite(m["auc"]) else "–", interval),
        ("Accuracy", _percent(m["accuracy"]), f"baseline {_percent(m['baseline_accuracy'])}"),
        ("Recall", _percent(m["recall"]), f"precision {_percent(m['precision'])}"),
        ("Log loss", f"{m['log_loss']:.3f}", f"baseline {m['baseline_log_loss']:.3f}"),
    ]


def cautions(model: Predictor, evaluation: Evaluation | None) -> list[str]:
    """The model's own findings, then what its evaluation gives away."""
    sentences = [finding.message for finding in model.findings]
    if model.method.class_weights:
        sentences.append("Class weights were used, so the probabilities do not match the rates in the data.")
    if evaluation is None:
        return sentences
    figures, classes, confusion = evaluation.metrics, evaluation.classes, evaluation.confusion
    sizes, slope = confusion.sum(axis=1), figures.get("calibration_slope", nan)
    if evaluation.in_sample:
        sentences.append(
            f"These figures are {evaluation.sample}, and so flatter the model. To judge it, hold out rows "
            "with --test-size 0.25 when fitting, or evaluate it on new data."
        )
        sentences += [OWN_EFFECTS] if evaluation.group_effects else []
    elif evaluation.counts and sizes.min() < _FEW_ROWS:
        rarest = f"{sizes.min():.3g} of the class {short(classes[sizes.argmin()])}"
        sentences.append(f"These rows have only {rarest}, so the figures are rough.")
    if figures["log_loss"] >= figures["baseline_log_loss"] > 0:
        sentences.append("Its probabilities are no better than each class's overall share would be.")
    elif not evaluation.in_sample and sizes.min() >= _FEW_ROWS and abs(slope - 1) > 0.25:
        fault = "extreme" if slope < 1 else "timid"
        sentences.append(f"Its probabilities are too {fault}: the calibration slope is {slope:.2f}, not 1.")
    lower, upper = (figures.get(f"observed_expected_{side}", nan) for side in ("lower", "upper"))
    if lower > _TOLERATED or upper < 1 / _TOLERATED:
        sentences.append(
            f"Its probabilities are too {'low' if lower > 1 else 'high'} on the whole: there are "
            f"{figures['observed_expected']:.2f} times as many events as it expects."
        )
    if (stability := evaluation.stability) is not None:
        moved = [name for name, psi in zip(*stability.values(), strict=True) if drift(psi) == "large"]
        if moved:
            sentences.append(f"These rows have drifted far from the training rows in {_series(moved, 6)}.")
    if unpicked := [classes[code] for code in (sizes * (confusion.sum(axis=0) == 0)).nonzero()[0]]:
        remedy = " A threshold chosen from costs would change that." if model.family.has_event else ""
        noun = "classes" if unpicked[1:] else "class"
        sentences.append(f"It never picks the {noun} {_series(unpicked, 5)}.{remedy}")
    return sentences


def reading_odds(model: Predictor) -> str:
    return (
        f"The odds are those of {short(odds_of(model), 240)}. An odds ratio multiplies them when its term "
        "rises by one unit, or as its line says, and the others stay as they are. At 1 the term makes no "
        "difference. These are associations, and need not be causes."
    )


def _series(names: Sequence[Any], most: int) -> str:
    """Names as a sentence lists them: a, b and c."""
    shown = [short(name, 40) for name in names[:most]]
    *first, last = shown if len(names) <= most else [*shown, f"{len(names) - most:,} more"]
    return f"{', '.join(first)} and {last}" if first else last


def _percent(share: float) -> str:
    """With a second decimal where one would round a rare mistake away."""
    return f"{share:.2%}" if 0.999 < share < 1 else f"{share:.1%}"
