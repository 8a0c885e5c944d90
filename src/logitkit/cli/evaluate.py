"""`logitkit evaluate`."""

from typing import Any

from logitkit.api.model import load
from logitkit.cli.console import say, show
from logitkit.cli.shared import as_json, check_outputs, evaluation_record, on_cluster, source
from logitkit.model.formatting import heading, printable


def run(
    model: str,
    data: list[str],
    report: str | None = None,
    json: bool = False,
    scheduler: str | None = None,
    **reading: Any,
) -> None:
    predictor = load(model)
    check_outputs([model, *data], report)
    with on_cluster(scheduler, source(data)) as rows:
        evaluation = predictor.evaluate(rows, **reading)
    if report is not None:
        predictor.report(report, evaluation)
    if json:
        record = evaluation_record(evaluation)
        show(as_json({"kind": predictor.kind, "classes": predictor.classes, **record}))
    else:
        show(f"{printable(heading(predictor))}\n\n{evaluation}")
    if report is not None:
        say(f"Wrote {report}")
