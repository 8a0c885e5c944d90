"""The report's opening, in plain words."""

from __future__ import annotations

from math import isfinite
from typing import TYPE_CHECKING, NamedTuple

from logitkit.data.messages import count, listing
from logitkit.plot.style import short
from logitkit.plot.terms import prominent_variables

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation
    from logitkit.model.predictor import Predictor

_FEW_ROWS = 30  # of a class; with fewer, its recall is uncertain by some 20 points either way


class Tile(NamedTuple):
    name: str
    value: str
    remark: str


def title(model: Predictor) -> str:
    return f"Predicting {short(model.roles.target, 80)}"


def modelled(model: Predictor) -> list[str]:
    roles, statistics, classes = model.roles, model.statistics, [short(c, 40) for c in model.classes]
    if model.kind == "ordinal":
        outcome = f"each level of {roles.target}, from low to high ({listing(classes)})"
    elif model.kind != "binary":
        outcome = f"each of the {len(classes):,} classes of {roles.target} ({listing(classes, 6)})"
    elif roles.trials:
        outcome = f"one of the {roles.trials} counting towards {roles.target}"
    else:
        outcome = f"{roles.target} being {classes[1]} rather than {classes[0]}"
    names = [variable.name for variable in model.encoding.variables]
    inputs = f"{count(len(names), 'variable')}: {listing(names, 8)}" if names else "no variables"
    sentences = [f"The model gives the probability of {outcome}, from {inputs}."]

    if n_rows := statistics.get("n_rows"):
        weights = roles.weights or roles.sampling_weights
        weighted = f", weighted by {weights}" if weights else ""
        events = f", with {count(statistics['n_events'], 'event')}" if statistics.get("n_events") else ""
        sentences.append(f"It was fitted to {count(n_rows, 'row')}{weighted}{events}.")
    if model.method.estimator == "firth":
        sentences.append("Firth's correction keeps its estimates finite.")
    elif model.method.penalty:
        chosen = ", chosen by cross-validation," * model.method.cross_validated
        sentences.append(f"A penalty of {model.method.penalty:.3g}{chosen} shrinks its effects towards none.")
    if model.covariance is not None and len(names) > 3:
        sentences.append(
            f"The evidence of an effect is strongest for {listing(prominent_variables(model)[:3])}."
        )
    return sentences


def quality(evaluation: Evaluation) -> list[str]:
    figures = evaluation.metrics
    rows = "the rows that it was fitted to" if evaluation.in_sample else "held-out rows"
    sentences = [
        f"On {rows} (n = {figures['n']:,.8g}), it picks the right class {_percent(figures['accuracy'])} of the "
        f"time. Always picking the commonest would be right {_percent(figures['baseline_accuracy'])} of the time."
    ]
    if isfinite(figures["auc"]):
        pair = (
            "with the event and one without"
            if len(evaluation.classes) == 2
            else "in a class and one outside it"
        )
        sentences.append(
            f"Given one case {pair}, it gives the first the higher probability {_percent(figures['auc'])} of the "
            "time (the AUC), where a coin manages 50%."
        )
    if "mae" in figures:
        sentences.append(f"On average its pick is {figures['mae']:.2f} levels from the truth.")
    if evaluation.threshold is not None:
        sentences.append(f"It picks the event above a probability of {evaluation.threshold:.3g}.")
    return sentences


def tiles(evaluation: Evaluation) -> list[Tile]:
    figures = evaluation.metrics
    has_interval = isfinite(figures.get("auc_lower", float("nan")))
    interval = (
        f"95%: {figures['auc_lower']:.2f} to {figures['auc_upper']:.2f}" if has_interval else "chance: 0.5"
    )
    whose = "of the event" if len(evaluation.classes) == 2 else "mean over classes"
    every = {
        "auc": Tile("AUC", f"{figures['auc']:.3f}", interval),
        "accuracy": Tile(
            "Accuracy", _percent(figures["accuracy"]), f"baseline {_percent(figures['baseline_accuracy'])}"
        ),
        "recall": Tile("Recall", _percent(figures["recall"]), whose),
        "log_loss": Tile(
            "Log loss", f"{figures['log_loss']:.3f}", f"baseline {figures['baseline_log_loss']:.3f}"
        ),
    }
    return [tile for name, tile in every.items() if isfinite(figures[name])]


def cautions(model: Predictor, evaluation: Evaluation | None) -> list[str]:
    """The model's own findings, then what its evaluation gives away."""
    found = [finding.message for finding in model.findings]
    if evaluation is None:
        return found
    figures, sizes = evaluation.metrics, evaluation.confusion.sum(axis=1)
    slope, beats_chance = (
        figures.get("calibration_slope", 1.0),
        figures["log_loss"] < figures["baseline_log_loss"],
    )
    rarest = short(evaluation.classes[sizes.argmin()])
    never_picked = [
        short(c) for c, n in zip(evaluation.classes, evaluation.confusion.sum(axis=0), strict=True) if not n
    ]
    remedy = " A threshold chosen from costs would change that." * (model.kind == "binary")
    checks = {
        "These figures are in-sample, and so flatter the model. To judge it, hold out rows with --test-size 0.25 "
        "or evaluate it on new data.": evaluation.in_sample,
        "Its probabilities are no better than giving every row each class's overall share.": not beats_chance
        and sizes.all(),
        f"It never picks the class {listing(never_picked, 5)}.{remedy}": bool(never_picked),
        f"Its probabilities are too {'extreme' if slope < 1 else 'timid'}: the calibration slope is {slope:.2f}, "
        "where 1 is ideal.": beats_chance and not evaluation.in_sample and abs(slope - 1) > 0.25,
        f"The held-out rows have only {sizes.min():.3g} of the class {rarest}, so these figures are rough.": (
            not evaluation.in_sample and evaluation.intervals and sizes.min() < _FEW_ROWS
        ),
        "Class weights were used, so the probabilities do not match the rates in the data.": model.method.class_weights,
    }
    return found + [sentence for sentence, applies in checks.items() if applies]


def reading_odds(model: Predictor) -> str:
    if model.kind == "multinomial":
        has_reference = len(model.slopes) < len(model.classes)
        odds = f"a class against {short(model.classes[0]) if has_reference else 'the average class'}"
    else:
        odds = {"ordinal": "a higher level", "ovr": "a class against the rest", "binary": "the event"}[
            model.kind
        ]
    return (
        f"An odds ratio multiplies the odds of {odds} when its term rises by one, the other terms staying as they "
        "are. At 1 the term makes no difference. These are associations, and need not be causes."
    )


def _percent(share: float) -> str:
    """With a second decimal where one would round a rare mistake away."""
    return f"{share:.2%}" if 0.999 < share < 1 else f"{share:.1%}"
