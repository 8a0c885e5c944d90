"""Average marginal effects of the source variables, with errors by the delta method."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from logitkit.data.encoding.factors import Factor, Levels
from logitkit.data.encoding.variables import Categorical, Numeric
from logitkit.inference.averages import Question, Rows, average, covariance_of, reported_classes
from logitkit.inference.result import Result, table_of, texts
from logitkit.inference.risks import Trainings, averaging_notes, for_each_class
from logitkit.inference.settings import Change, Settings, several
from logitkit.inference.typical import learn_typical
from logitkit.model.predictor import Predictor


def margins(model: Predictor, training: Trainings, level: float = 0.95) -> Result:
    """The mean change in each class's probability: per unit of a number, from 0 to 1, or from a reference."""
    classes, settings, trainings = (
        reported_classes(model, "marginal effects"),
        Settings(model),
        several(training),
    )
    numeric = [v.name for v in settings.encoding.variables if isinstance(v, Numeric) and 0 < v.mean < 1]
    binary = set(learn_typical(trainings[0], settings.encoding, numeric, {}).binary)
    effects = list(_effects(settings, binary))

    # Each effect is one answer less another. Answer 0 is nothing, and the levels of a variable share theirs.
    questions: dict[tuple[str, object], Question] = {("", None): partial(Rows.risks, setting={})}
    for name, before, after, _, _ in effects:
        for value in (before, after):
            ask = (
                partial(Rows.slopes, name=name)
                if after is None
                else partial(Rows.risks, setting={name: value})
            )
            questions[name, value] = ask
    _, means, gradients = average(model, trainings, list(questions.values()))
    both = np.concatenate([means, gradients[:, :, 0]], axis=2)
    both[:, 0] = 0.0
    place = {key: position for position, key in enumerate(questions)}
    after = [place[each.name, each.after] for each in effects]
    before = [0 if each.after is None else place[each.name, each.before] for each in effects]
    changes = (both[:, after] - both[:, before]).reshape(-1, both.shape[2])

    labels = {
        "term": texts([each.term for each in effects]),
        "contrast": texts([each.contrast for each in effects]),
    }
    figures = covariance_of(model).wald(changes[:, 0], level, changes[:, 1:])
    return table_of(model, for_each_class(classes, labels, len(changes)) | figures, *averaging_notes(model))


def _effects(settings: Settings, binary: set[str]) -> Iterator[Change]:
    """A slope is a change with no values."""
    factors: dict[str, dict[str, Factor]] = {}
    for factor in settings.factors:
        for name in factor.variables:
            factors.setdefault(name, {})[factor.label] = factor
    bands = dict(settings.made)
    for name, variable in settings.encoding.variable.items():
        own = factors.get(name, {})
        if any(factor.smooth or type(factor) is Levels for factor in own.values()):
            if isinstance(variable, Categorical):
                yield from settings.level_changes(name)
            elif name in binary:
                yield from settings.changes(name, (0.0, 1.0))
            else:
                yield Change(name, None, None, name, "per day" if variable.date else "per unit")
        for label in own:
            if bands.pop(label, None):
                yield from settings.level_changes(label)
