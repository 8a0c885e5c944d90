"""The report's pictures, as inline SVG whose text is left to the browser's fonts."""

from __future__ import annotations

import io
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from logitkit import plot
from logitkit.data.encoding.variables import Categorical
from logitkit.errors import DataError
from logitkit.plot.banded import by_information
from logitkit.plot.sample import fitted_on
from logitkit.plot.terms import prominent_variables

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation
    from logitkit.model.predictor import Predictor

_MAX_EFFECTS = 3
_MAX_BAND_PICTURES = 6
_MAX_NOMOGRAM_VARIABLES = 10
_SETTINGS = {"svg.fonttype": "none", "font.size": 10.5}
_ONE_AT_A_TIME = threading.Lock()  # Matplotlib's settings are global, and are borrowed while drawing

Drawing = tuple[Callable[..., Any], str]  # a function of `ax`, and its caption


class Picture(NamedTuple):
    svg: Markup
    caption: str


def draw(model: Predictor, evaluation: Evaluation | None, level: float) -> dict[str, list[Picture]]:
    """The pictures of each section. They look the same whatever the user's own Matplotlib style."""
    sections = {
        "effects": islice(_effects(model, level), _MAX_EFFECTS),
        "bands": islice(_bands(model), _MAX_BAND_PICTURES),
        "groups": islice(_groups(model, level), _MAX_EFFECTS),
        "performance": _performance(evaluation) if evaluation else [],
        "training": _training(model),
    }
    with _ONE_AT_A_TIME, matplotlib.style.context(["default", _SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser has it
        return {"nomogram": _nomogram(model)} | {
            section: [
                Picture(_svg(picture(ax=_axes()), f"{section}{i}"), caption)
                for i, (picture, caption) in enumerate(each)
            ]
            for section, each in sections.items()
        }


def _effects(model: Predictor, level: float) -> Iterator[Drawing]:
    has_rows = bool(fitted_on(model))
    banded = {name for factor in by_information(model) for name in factor.variables}  # these have their own
    for name in prominent_variables(model) if model.family.by_rows else ():
        if name not in banded and (has_rows or isinstance(model.encoding.variable[name], Categorical)):
            yield partial(plot.effect, model, name, level=level), ""


def _bands(model: Predictor) -> Iterator[Drawing]:
    factors = by_information(model)
    if factors[1:]:
        yield partial(plot.bands, model), ""
    for factor in factors:
        yield partial(plot.bands, model, factor.label), ""


def _groups(model: Predictor, level: float) -> Iterator[Drawing]:
    """Groups may be people, and the report names none."""
    random = model.random_effects
    for each in random.terms if random else ():
        for name in each.names if each.rank else ():
            yield partial(plot.group_effects, model, each.group, name, level=level, names=False), ""


def _performance(evaluation: Evaluation) -> Iterator[Drawing]:
    yield partial(plot.confusion, evaluation), "Right predictions lie on the diagonal."
    if evaluation.confusion.any(axis=1).sum() < 2:
        return
    yield partial(plot.roc, evaluation), "The nearer the top left corner, the better. The diagonal is chance."
    calibration = partial(plot.calibration, evaluation, smooth=evaluation.event is not None)
    yield calibration, "On the diagonal, probabilities can be taken at face value."
    if evaluation.event and not evaluation.within_sets:
        yield (
            partial(plot.net_benefit, evaluation),
            "The model helps a decision where it is above both lines.",
        )
    if evaluation.event:
        yield partial(plot.precision_recall, evaluation), "Catching more events usually costs precision."
        yield partial(plot.lift, evaluation), "How much richer in events the most probable rows are."


def _training(model: Predictor) -> Iterator[Drawing]:
    training = getattr(model, "training", None)
    if training is not None and training.cross_validation is not None:
        yield partial(plot.cross_validation, model), "How the penalty was chosen."
    if training is not None and training.history is not None:
        yield partial(plot.loss_curve, model), "Training has settled where the curve is flat."


def _nomogram(model: Predictor) -> list[Picture]:
    # A model with bands has its card instead.
    if by_information(model) or not 2 <= len(model.encoding.variables) <= _MAX_NOMOGRAM_VARIABLES:
        return []
    try:
        ax: Any = plot.nomogram(model, ax=_axes())
    except DataError:  # it has several scores or too many scales, or no rows to give a number's range
        return []
    ax.figure.set_size_inches(9.0, 0.9 + 0.42 * len(ax.get_yticks()))
    caption = "Read each variable's points off the top scale, and the probability under their total."
    return [Picture(_svg(ax, "nomogram"), caption)]


def _axes() -> Axes:
    return Figure(figsize=(3.9, 3.4), layout="constrained").add_subplot()


def _svg(ax: Any, salt: str) -> Markup:
    figure, title, text = ax.figure, ax.get_title("left"), io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": salt}):  # ids differ between pictures, and not between runs
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    head, body = text.getvalue().split("<svg ", 1)[1].split(">", 1)
    view_box = head[head.index("viewBox=") :].split('"')[1]
    # Matplotlib has escaped the text. Its groups' names would repeat from picture to picture.
    body = re.sub(r'<g id="[^"]*"', "<g", re.sub(r">\s+<", "><", body))
    return Markup('<svg role="img" aria-label="{}" viewBox="{}">').format(title, view_box) + Markup(body)
