"""`logitkit export`."""

from typing import Any

from logitkit.api.model import load
from logitkit.cli.console import show
from logitkit.cli.shared import check_outputs
from logitkit.errors import DataError
from logitkit.output import atomic_write

_FLAGS = {"sql": ("table", "dialect", "keep"), "onnx": (), "scorecard": ("points", "odds", "pdo")}


def run(model: str, to: str, output: str | None = None, **flags: Any) -> None:
    for name in (name for name in flags if name not in _FLAGS[to]):
        raise DataError(f"--{name} has no effect with --to {to}. Leave it out.")
    predictor = load(model)
    check_outputs([model], output)
    if to == "scorecard":
        from logitkit.cli.csv_writer import write_csv
        from logitkit.exports.scorecard import scorecard

        write_csv([scorecard(predictor, **flags)], output)
    elif to == "onnx":
        if output is None:
            raise DataError("ONNX is a binary format. Name a file for it, as in -o model.onnx.")
        predictor.to_onnx(output)
    elif output is None:
        show(predictor.to_sql(**flags))
    else:
        with atomic_write(output) as file:
            print(predictor.to_sql(**flags), file=file)
