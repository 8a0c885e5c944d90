"""Average marginal effects of the source variables, with errors by the delta method."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from logitkit.data.encoding.factors import Factor, Levels
from logitkit.data.encoding.variables import Categorical, Numeric
from logitkit.inference.averages import Question, average, covariance_of, reported_classes
from logitkit.inference.counterfactuals import Counterfactuals
from logitkit.inference.result import Result, table_of, texts
from logitkit.inference.risks import Trainings, averaging_notes, for_each_class
from logitkit.inference.settings import Change, Settable, several
from logitkit.inference.typical import learn_typical
from logitkit.model.predictor import Predictor


def margins(model: Predictor, training: Trainings, level: float = 0.95) -> Result:
    """The mean change in each class's probability: per unit of a number, from 0 to 1, or from a reference."""
    classes = reported_classes(model, "marginal effects")
    settable, trainings = Settable(model), several(training)
    numeric = [v.name for v in settable.encoding.variables if isinstance(v, Numeric) and 0 < v.mean < 1]
    binary = set(learn_typical(trainings[0], settable.encoding, numeric, {}).binary)
    effects = list(_effects(settable, binary))

    # Each effect is one answer less another. Answer 0 is set to zero, and a variable's levels share theirs.
    questions: dict[tuple[str, object], Question] = {("", None): partial(Counterfactuals.risks, setting={})}
    for name, before, after, _, _ in effects:
        if after is None:
            questions[name, None] = partial(Counterfactuals.slopes, name=name)
        else:
            questions |= {
                (name, x): partial(Counterfactuals.risks, setting={name: x}) for x in (before, after)
            }
    _, means, gradients = average(model, trainings, list(questions.values()))
    both = np.concatenate([means, gradients[:, :, 0]], axis=2)
    both[:, 0] = 0.0
    place = {key: position for position, key in enumerate(questions)}
    after = [place[each.name, each.after] for each in effects]
    before = [0 if each.after is None else place[each.name, each.before] for each in effects]
    changes = (both[:, after] - both[:, before]).reshape(-1, both.shape[2])

    labels = {name: texts([getattr(each, name) for each in effects]) for name in ("term", "contrast")}
    figures = covariance_of(model).wald(changes[:, 0], level, changes[:, 1:])
    return table_of(model, for_each_class(classes, labels, len(changes)) | figures, *averaging_notes(model))


def _effects(settable: Settable, binary: set[str]) -> Iterator[Change]:
    """A slope is a change with no values."""
    factors: dict[str, dict[str, Factor]] = {}
    for factor in settable.factors:
        for name in factor.variables:
            factors.setdefault(name, {})[factor.label] = factor
    bands = dict(settable.derived)
    for name, variable in settable.encoding.variable.items():
        own = factors.get(name, {})
        if any(factor.smooth or type(factor) is Levels for factor in own.values()):
            if isinstance(variable, Categorical):
                yield from settable.level_changes(name)
            elif name in binary:
                yield from settable.changes(name, (0.0, 1.0))
            else:
                yield Change(name, None, None, name, "per day" if variable.date else "per unit")
        for label in own:
            if bands.pop(label, None):
                yield from settable.level_changes(label)
