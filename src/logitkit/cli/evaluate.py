"""`logitkit evaluate`."""

from typing import Any

from logitkit.api.layout import Section, as_text
from logitkit.api.model import load
from logitkit.api.summary import evaluation_sections, heading
from logitkit.cli.console import say, show
from logitkit.cli.shared import as_json, check_outputs, evaluation_record, on_cluster, source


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
        title, lines, *_ = heading(predictor)
        show(as_text([Section(title, lines[:1]), *evaluation_sections(evaluation)]))
    if report is not None:
        say(f"Wrote {report}")
