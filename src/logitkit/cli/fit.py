"""`logitkit fit`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from typing import Any

from logitkit.api import Fit, fit
from logitkit.cli.console import quiet_findings, say, show
from logitkit.cli.questions import TITLES, TableFlags
from logitkit.cli.shared import as_json, check_outputs, evaluation_record, on_cluster, records, source
from logitkit.errors import DataError
from logitkit.fitting.options import check_number

Units = dict[str, float]


def run(
    data: list[str],
    target: str | None = None,
    formula: str | None = None,
    *,
    output: str | None = None,
    report: str | None = None,
    influence: str | None = None,
    scorecard: str | None = None,
    table: Sequence[str] = (),
    crude: bool = False,
    labels: dict[str, str] | None = None,
    json: bool = False,
    scheduler: str | None = None,
    level: float = 0.95,
    interval: str | None = None,
    per: Units | None = None,
    **flags: Any,
) -> None:
    check_outputs(data, output, report, influence, scorecard, *table)
    if (crude or labels) and not table:
        raise DataError(
            "--crude and --labels shape a paper's table. Add --table FILE, such as --table table.docx."
        )
    if table:
        from logitkit import paper

        for path in table:
            paper.check_ending(path)
    check_number("level", level, 0, 1)
    if formula is not None and "~" not in formula:
        raise DataError(
            f'A formula looks like "y ~ a + b", and {formula!r} has no ~. For a target alone, use --target.'
        )
    questions = TableFlags(**_taken(flags, [field.name for field in fields(TableFlags)]))
    scale = _taken(flags, ["points", "odds", "pdo"])
    if "firth" in flags:
        flags["firth"] = {"true": True, "false": False}.get(flags["firth"], "auto")

    with on_cluster(scheduler, source(data)) as rows, ExitStack() as later:
        with quiet_findings(shown_later=not json):
            model = fit(formula or target or "", rows, **flags)
        model = model.with_scale(**scale) if scale else model
        if output is not None:  # first, so that a table that cannot be made does not cost the fit
            model.save(output)
            later.enter_context(_already_saved(output))
        tables = dict(questions.answers(model, level))
        if json:
            text = _json(model, tables, level, interval, per)
        else:
            titled = {TITLES[name]: each for name, each in tables.items()}
            text = model.summary(per, level, interval, tables=titled, evaluation=model.evaluate())
        if influence is not None:
            from logitkit.data.table.writing import write_csv

            write_csv([model.plain_table("influence")], influence)
        if scorecard is not None:
            model.to_scorecard(scorecard, round=True)
        if report is not None:
            model.report(report, per=per, level=level, interval=interval)
        if table:
            made = paper.table(model, crude, per, labels=labels, level=level, interval=interval)
            for path in table:
                made.save(path)
    show(text)
    if written := [path for path in (output, report, influence, scorecard, *table) if path is not None]:
        say(f"Wrote {', '.join(written)}")


def _taken(flags: dict[str, Any], names: list[str]) -> dict[str, Any]:
    return {name: flags.pop(name) for name in names if name in flags}


@contextmanager
def _already_saved(path: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{error} The model itself is saved in {path}.") from None


def _json(model: Fit, tables: dict[str, Any], level: float, interval: str | None, per: Units | None) -> str:
    own = {
        "coefficients": model.plain_table("coefficients", level, interval),
        "odds_ratios": model.plain_table("odds_ratios", per, level, interval),
    }
    if model.family.ordered:
        own["thresholds"] = model.plain_table("thresholds", level, interval)
    if model.random_effects is not None:
        own |= {name: model.plain_table(name, level) for name in ("variances", "group_effects")}
    tables = own | tables
    return as_json(
        {
            "kind": model.kind,
            "target": model.roles.target,
            "classes": model.classes,
            "event": model.classes[1] if model.family.has_event else None,
            "method": model.method,
            "statistics": model.statistics,
            **{name: records(table) for name, table in tables.items()},
            "notes": {name: note for name, table in tables.items() if (note := getattr(table, "note", ""))},
            "findings": model.findings,
            "evaluation": evaluation_record(model.evaluate()),
        }
    )
