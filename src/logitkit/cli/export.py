"""`logitkit export`."""

from typing import Any

from logitkit.api.model import load
from logitkit.cli.console import show
from logitkit.cli.shared import check_outputs
from logitkit.errors import DataError
from logitkit.output import atomic_write

_SCALE = ("points", "odds", "pdo")
_FLAGS = {
    "sql": ("table", "dialect", "keep", "reasons", *_SCALE),
    "onnx": (),
    "scorecard": ("round", *_SCALE),
}


def run(model: str, to: str, output: str | None = None, **flags: Any) -> None:
    if unused := [name for name in flags if name not in _FLAGS[to]]:
        raise DataError(f"--{unused[0]} has no effect with --to {to}. Leave it out.")
    predictor = load(model)
    check_outputs([model], output)
    given = {name: flags.pop(name) for name in _SCALE if name in flags}
    # A bare --points is True, and asks for points on the saved scale.
    if scale := {name: value for name, value in given.items() if value is not True}:
        predictor = predictor.with_scale(**scale)

    if to == "scorecard":
        predictor.to_scorecard(output, **flags)
    elif to == "onnx":
        if output is None:
            raise DataError("ONNX is a binary format. Name a file for it, as in -o model.onnx.")
        predictor.to_onnx(output)
    elif output is None:
        show(predictor.to_sql(points=bool(given), **flags))
    else:
        with atomic_write(output) as file:
            print(predictor.to_sql(points=bool(given), **flags), file=file)
