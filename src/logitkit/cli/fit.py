"""`logitkit fit`."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from logitkit.api import Fit, fit
from logitkit.api.summary import finding_sections, limits_section, model_sections
from logitkit.cli.console import quiet_findings, say, show
from logitkit.cli.shared import as_json, check_outputs, evaluation_record, on_cluster, records, source
from logitkit.errors import DataError
from logitkit.evaluation.summary import evaluation_sections
from logitkit.inference import tables
from logitkit.model.layout import as_text

Results = dict[str, tables.Result]
Units = dict[str, float]

_TITLES = {
    "tests": "Tests of each variable",
    "margins": "Average marginal effects",
    "goodness_of_fit": "Goodness of fit",
    "variance_inflation": "Variance inflation",
    "influential_rows": "Most influential rows",
    "proportional_odds_test": "Brant's test of proportional odds",
    "validation": "Bootstrap validation",
}
_EXTRAS = ("tests", "margins", "diagnostics", "brant", "validate")
_INFLUENTIAL_ROWS = 10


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
    tables.normal_quantile(level)
    if formula is not None and "~" not in formula:
        raise DataError(
            f'A formula looks like "y ~ a + b", and {formula!r} has no ~. For a target alone, use --target.'
        )
    extras = {name: flags.pop(name) for name in _EXTRAS if name in flags}
    scale = {name: flags.pop(name) for name in ("points", "odds", "pdo") if name in flags}
    if "firth" in flags:
        flags["firth"] = {"true": True, "false": False}.get(flags["firth"], "auto")

    with on_cluster(scheduler, source(data)) as rows, ExitStack() as later:
        with quiet_findings(shown_later=not json):
            model = fit(formula or target or "", rows, **flags)
        model = model.with_scale(**scale) if scale else model
        if output is not None:  # first, so that a table that cannot be made does not cost the fit
            model.save(output)
            later.enter_context(_already_saved(output))
        results = _extra_tables(model, level, **extras)
        text = (_json if json else _text)(model, results, level, interval, per)
        if influence is not None:
            from logitkit.data.table.writing import write_csv
            from logitkit.inference import diagnostics

            write_csv([diagnostics.influence(model, model.training)], influence)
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


@contextmanager
def _already_saved(path: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        raise DataError(f"{error} The model itself is saved in {path}.") from None


def _extra_tables(
    model: Fit,
    level: float,
    tests: bool = False,
    margins: bool = False,
    diagnostics: bool = False,
    brant: bool = False,
    validate: int | None = None,
) -> Results:
    results, training = {}, model.training
    if tests:
        from logitkit.inference import hypotheses

        results["tests"] = hypotheses.tests(model, training)
    if margins:
        from logitkit.inference.margins import margins as average_effects

        results["margins"] = average_effects(model, training, level)
    if diagnostics:
        results |= _diagnostics(model)
    if brant:
        from logitkit.inference.brant import proportional_odds_test

        results["proportional_odds_test"] = proportional_odds_test(model, training)
    if validate is not None:
        from logitkit.inference import validation

        results["validation"] = validation.validate(model, training, validate, training.options.seed)
    return results


def _diagnostics(model: Fit) -> Results:
    """Those that are defined for this fit. A warning says why any other is not."""
    from logitkit.inference import diagnostics

    def influential_rows(model: Fit, training: Any) -> tables.Result:
        table = diagnostics.influence(model, training)
        worst = np.argsort(-table["cooks_distance"])[:_INFLUENTIAL_ROWS]
        return tables.Result({name: values[worst] for name, values in table.items()}, table.note)

    tables.require_covariance(model, "diagnostics")
    results = {}
    for function in (diagnostics.goodness_of_fit, diagnostics.variance_inflation, influential_rows):
        try:
            results[function.__name__] = function(model, model.training)
        except DataError as error:
            say(f"warning: {error}")
    return results


def _text(model: Fit, results: Results, level: float, interval: str | None, per: Units | None) -> str:
    extras = [limits_section(_TITLES[name], table, level) for name, table in results.items()]
    judged = evaluation_sections(model.evaluate()) + finding_sections(model)
    return as_text(model_sections(model, level, interval, per) + extras + judged)


def _json(model: Fit, results: Results, level: float, interval: str | None, per: Units | None) -> str:
    own = {
        "coefficients": tables.coefficients(model, level, interval, model.training),
        "odds_ratios": tables.odds_ratios(model, per, level, interval, model.training),
    }
    if model.kind == "ordinal":
        own["thresholds"] = tables.thresholds(model, level, interval, model.training)
    results = own | results
    return as_json(
        {
            "kind": model.kind,
            "target": model.roles.target,
            "classes": model.classes,
            "event": model.classes[1] if model.kind == "binary" else None,
            "method": model.method,
            "statistics": model.statistics,
            **{name: records(table) for name, table in results.items()},
            "notes": {name: table.note for name, table in results.items() if table.note},
            "findings": model.findings,
            "evaluation": evaluation_record(model.evaluate()),
        }
    )
