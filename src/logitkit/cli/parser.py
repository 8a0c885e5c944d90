"""The command's flags and their help. Plain argparse: Typer and Cyclopts start six times slower."""

import argparse
import csv
import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from logitkit import __version__
from logitkit.errors import suggestion

OVERVIEW = """examples:
  logitkit fit births.csv --target low --test-size 0.25 -o model.json --report report.html
  logitkit predict model.json new.csv --keep id -o scored.csv
  logitkit evaluate model.json test.csv
  logitkit export model.json --to sql --table births

`logitkit COMMAND --help` lists the flags of each."""

FIT_EXAMPLES = """examples:
  logitkit fit births.csv --target low -o model.json
  logitkit fit births.csv --formula "low ~ age + race + smoke * ht" --per age=10 --tests --margins
  logitkit fit housing.csv --target Sat --order Low,Medium,High --weights Freq --brant
  logitkit fit visits.csv --formula "severe ~ time * drug + (1 | patient)" --risks time=0,12 --by drug
  logitkit fit wide.parquet --target y --penalty cv --l1-ratio 1 --test-size 0.25

A list is written a,b,c or a b c. Put "double quotes" inside it around an item that holds a comma."""


def _text(argument: str) -> str:
    """In an ASCII locale, names arrive as escaped UTF-8 bytes. Paths must stay so: their type is `str`."""
    return argument.encode(errors="surrogateescape").decode(errors="surrogateescape")


class _Parser(argparse.ArgumentParser):
    """Flags that were not given stay out of the result, so that the library alone sets the defaults."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
            **settings,
        )

    def parse_known_args(self, *args: Any, **kwargs: Any) -> Any:
        known, unknown = super().parse_known_args(*args, **kwargs)
        if unknown:
            self.error(
                f"unknown argument {unknown[0]!r}.{suggestion(unknown[0], self._option_string_actions)}"
            )
        return known, unknown

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {message}\nSee `{self.prog} --help`.\n")


class _List(argparse.Action):
    """`a,b`, `a b` and a repeated flag all make one list."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: str | None = None) -> None:
        items = next(csv.reader(values, skipinitialspace=True)) if len(values) == 1 else values
        setattr(namespace, self.dest, [*getattr(namespace, self.dest, []), *items])


class _Pairs(_List):
    """A list of `name=value`, as a mapping."""

    def __call__(self, parser: Any, namespace: Any, values: Any, flag: str | None = None) -> None:
        if values == ["balanced"] and self.dest == "class_weight":
            namespace.class_weight = "balanced"
            return
        listed = argparse.Namespace()
        super().__call__(parser, listed, values)
        pairs = dict(getattr(namespace, self.dest, {}))
        for item in getattr(listed, self.dest):
            try:
                name, value = item.split("=", 1)
                pairs[name] = self.const(value)
            except ValueError:
                parser.error(f"{flag} takes {self.metavar}, not {item!r}.")
        setattr(namespace, self.dest, pairs)


class _Values(argparse.Action):
    """`name=a,b` for each of some variables. Where `const` is true, a name may stand alone."""

    def __call__(self, parser: Any, namespace: Any, items: Any, flag: str | None = None) -> None:
        values = dict(getattr(namespace, self.dest, {}))
        for item in items:
            name, given, listed = item.partition("=")
            if not (listed or (self.const and not given)):
                parser.error(f"{flag} takes {self.metavar}, not {item!r}.")
            values[name] = next(csv.reader([listed], skipinitialspace=True)) if listed else None
        setattr(namespace, self.dest, values)


def _names(metavar: str = "COLUMN") -> dict[str, Any]:
    return {"action": _List, "nargs": "+", "metavar": metavar}


def _pairs(metavar: str, convert: Callable[[str], Any] = str) -> dict[str, Any]:
    return {"action": _Pairs, "nargs": "+", "metavar": metavar, "const": convert}


def _penalty(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text  # "cv", or a mistake that the library explains


def _file_or_stdout(text: str) -> str | None:
    return None if text == "-" else text


def _add_data(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "data",
        nargs="+",
        type=str,
        metavar="DATA",
        help="CSV, Excel, Parquet, Feather, JSON lines, Stata, SPSS, SAS, ARFF or LIBSVM files, "
        "a folder of them, or - for standard input",
    )
    add = command.add_argument_group("reading").add_argument
    add("--sheet", help="the worksheet of an xlsx file")
    add("--encoding", help="of a text file that is not UTF-8, such as cp1252, shift_jis or utf-16")
    add("--decimal", choices=[".", ","], metavar="MARK", help="for numbers that read two ways, such as 1,234")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the first line names the columns (default: decided from the rows)",
    )
    add("--na", **_names("MARKER"), help="more ways in which a missing value is written")


def _add_fit(command: argparse.ArgumentParser) -> None:
    _add_data(command)
    group = command.add_argument_group("what to model")
    what = group.add_mutually_exclusive_group(required=True)
    what.add_argument("--target", metavar="COLUMN", help="the column to predict, from every other usable one")
    what.add_argument("--formula", metavar="F", help='such as "low ~ age + race + smoke * ht + spline(lwt)"')
    add = group.add_argument
    add("--features", **_names(), help="with --target: use only these columns")
    add("--kind", choices=["auto", "binary", "multinomial", "ordinal"], help="default: from the target")
    add(
        "--event",
        metavar="CLASS",
        help="the class whose probability is modelled (1, true, yes, or the later)",
    )
    add("--order", **_names("LEVEL"), help="an ordinal target's levels, low to high")
    add("--categorical", **_names(), help="take these columns as levels, exactly as typed")
    add("--reference", **_pairs("COLUMN=LEVEL"), help="the level that the others are compared with")
    add("--missing", choices=["drop", "impute", "error"], help="rows with a missing value (default: drop)")

    add = command.add_argument_group("weights and design").add_argument
    add("--weights", metavar="COLUMN", help="frequency weights: k means k copies of the row")
    add("--sampling-weights", metavar="COLUMN", help="survey weights, with sandwich standard errors")
    add("--class-weight", **_pairs("CLASS=WEIGHT", float), help="a weight for each class, or: balanced")
    add("--trials", metavar="COLUMN", help="the target counts successes out of this many")
    add("--offset", metavar="COLUMN", help="added to the log odds, with no coefficient")
    add("--cluster", metavar="COLUMN", help="rows that belong together: robust errors, folds and test split")
    add("--covariance", choices=["model", "hc0", "hc1", "hc3"], help="standard errors (default: model)")

    add = command.add_argument_group(
        "grouped data; random effects such as (1 | g) go in the formula"
    ).add_argument
    add("--matched", metavar="COLUMN", help="the sets of a conditional logit")
    add("--strata", metavar="COLUMN", help="a survey's strata; --cluster names the units within them")
    add("--subset", metavar="COLUMN", help="fit the rows where it is true or 1; errors keep the whole design")
    add(
        "--nonparallel", **_names("TERM"), help="an ordinal model's terms that get a slope for each threshold"
    )

    add = command.add_argument_group("penalties").add_argument
    add(
        "--penalty",
        type=_penalty,
        metavar="LAMBDA",
        help="its strength, or cv to cross-validate (default: 0)",
    )
    add("--l1-ratio", type=float, metavar="R", help="0 is ridge (default), 1 is lasso")
    add(
        "--standardize", action=argparse.BooleanOptionalAction, help="penalise numbers per standard deviation"
    )
    add("--signs", **_pairs("COLUMN=+|-"), help="keep a coefficient on one side of zero")
    add("--unpenalized", **_names(), help="columns that the penalty leaves alone")
    add("--folds", type=int, metavar="N", help="for --penalty cv (default: 5)")
    add(
        "--rule", choices=["best", "1se"], help="the best penalty, or the strongest within one standard error"
    )
    add("--scoring", metavar="NAME", help="a scikit-learn scorer for --penalty cv (default: log loss)")
    add("--firth", nargs="?", const="true", type=str.lower, choices=["auto", "true", "false"],
        help="Firth's likelihood: always, never, or under separation (default)")  # fmt: skip
    add("--no-firth", dest="firth", action="store_const", const="false", help="make separation an error")

    add = command.add_argument_group("computing").add_argument
    add("--solver", choices=["auto", "gd", "sgd"], help="default: the fastest exact route")
    add("--learning-rate", type=float, metavar="R", help="for gd and sgd (default: found automatically)")
    add("--batch-size", type=int, metavar="N", help="for sgd")
    add("--quadrature", type=int, metavar="N", help="points for each random effect; 1 is Laplace")
    add("--max-iter", type=int, metavar="N", help="epochs, for gd and sgd")
    _add_scale(add)
    add("--seed", type=int, metavar="N", help="for the test split, folds, bootstrap and sgd (default: 0)")

    add = command.add_argument_group("what to show").add_argument
    add(
        "--test-size",
        type=float,
        metavar="SHARE",
        help="hold out this share of each class, and evaluate on it",
    )
    add("--level", type=float, help="of the intervals (default: 0.95)")
    add("--interval", choices=["wald", "profile"], help="default: wald, or profile for a Firth fit")
    add("--per", **_pairs("COLUMN=UNITS", float), help="odds ratios per so many units, such as age=10")
    add("--tests", action="store_true", help="a test for each variable")
    add("--test", **_names("TERM"), help="one test, for dropping these together")
    add(
        "--contrast",
        action=_Values,
        nargs=1,
        const=True,
        metavar="COLUMN[=A,B]",
        help="all rows at B against all at A; by default each level, or the quartiles",
    )
    add("--scale", choices=["odds", "difference", "ratio"], help="of the contrast (default: odds)")
    add(
        "--risks",
        action=_Values,
        nargs="*",
        metavar="COLUMN=A,B",
        help="the mean probability at these values",
    )
    add("--by", **_names(), help="contrasts and risks within each value of these")
    add(
        "--at",
        action=_Values,
        nargs="+",
        metavar="COLUMN=A,B",
        help="contrasts and risks with these values fixed",
    )
    add("--group-effects", action="store_true", help="each group's predicted random effect")
    add("--margins", action="store_true", help="average marginal effects on the probability")
    add(
        "--diagnostics",
        action="store_true",
        help="goodness of fit, variance inflation, the most influential rows",
    )
    add("--brant", action="store_true", help="Brant's test of proportional odds")
    add(
        "--validate", nargs="?", const=200, type=int, metavar="N", help="optimism by N (200) bootstrap refits"
    )
    cutoff = command.add_argument_group("deciding (binary)").add_mutually_exclusive_group()
    cutoff.add_argument(
        "--threshold", type=float, metavar="P", help="predict the event above this probability"
    )
    cutoff.add_argument("--costs", nargs=2, type=float, metavar=("FP", "FN"),
        help="choose the threshold from the costs of a false positive and a false negative")  # fmt: skip

    add = command.add_argument_group("scorecard; the model keeps its scale").add_argument
    add("--scorecard", type=str, metavar="FILE", help="write the card of whole points, as CSV")
    add("--points", type=float, help="the score at the given odds (default: 600)")
    add("--odds", type=float, help="against the event, at that score (default: 50)")
    add("--pdo", type=float, help="points that double the odds (default: 20)")

    add = command.add_argument_group("output").add_argument
    add("-o", "--output", type=str, metavar="FILE", help="save the model, as JSON")
    add("--influence", type=str, metavar="FILE", help="write each row's leverage and Cook's distance, as CSV")
    add(
        "--table",
        action="append",
        type=str,
        metavar="FILE",
        help="write a paper's table as .docx, .tex, .html, .md or .csv, "
        "or its forest plot as .png, .pdf or .svg; may be repeated",
    )
    add("--crude", action="store_true", help="in that table, also each variable's odds ratio on its own")
    add(
        "--labels",
        **_pairs("NAME=WORDS"),
        help="in that table, the words for a variable or level, such as 'lwt=Weight (lb)'",
    )
    _add_results(add)


def _add_scale(add: Callable[..., Any]) -> None:
    add("--memory-limit", metavar="SIZE", help="such as 2GB: larger files are streamed")
    add("--scheduler", metavar="ADDRESS", help="work on this Dask cluster, whose workers read the files")


def _add_results(add: Callable[..., Any]) -> None:
    add("--report", type=str, metavar="FILE", help="write a self-contained HTML report")
    add("--json", action="store_true", help="print one JSON object in place of the tables")


def _add_predict(command: argparse.ArgumentParser) -> None:
    _add_data(command)
    add = command.add_argument
    add(
        "-o",
        "--output",
        type=_file_or_stdout,
        metavar="FILE",
        help="CSV, TSV, Parquet or JSON lines, by the name's ending (default: CSV on standard output)",
    )
    add("--keep", **_names(), help="copy these columns to the output, as typed")
    add("--reasons", type=int, metavar="N", help="the N variables that raised each row's risk most")
    add("--points", action="store_true", help="each row's total of the scorecard's whole points")
    add("--interval", nargs="?", const=0.95, type=float, metavar="LEVEL", help="limits for each probability")


def _add_evaluate(command: argparse.ArgumentParser) -> None:
    _add_data(command)
    _add_scale(command.add_argument)
    _add_results(command.add_argument)


def _add_export(command: argparse.ArgumentParser) -> None:
    command.add_argument("--to", required=True, choices=["sql", "onnx", "scorecard"])
    command.add_argument(
        "-o",
        "--output",
        type=_file_or_stdout,
        metavar="FILE",
        help="default: standard output; onnx needs a file",
    )
    add = command.add_argument_group("sql").add_argument
    add("--table", help="the table to select from (default: data)")
    add("--dialect", help="postgres (default), duckdb, sqlite, bigquery, snowflake or spark")
    add("--keep", **_names(), help="columns to select beside the predictions")
    add("--reasons", type=int, metavar="N", help="add the N variables that raised each row's risk most")
    add = command.add_argument_group("scorecard").add_argument
    add("--round", action="store_true", help="whole points: those that --points adds up")
    add(
        "--points",
        type=float,
        nargs="?",
        const=True,
        help="the score at the given odds (default: the model's, 600); with sql, add each row's whole points",
    )
    add("--odds", type=float, help="against the event, at that score (default: 50)")
    add("--pdo", type=float, help="points that double the odds (default: 20)")


def parse(arguments: Sequence[str] | None) -> dict[str, Any]:
    """The command's name under "command", and the flags that were given."""
    parser = _Parser(
        prog="logitkit",
        description="Logistic regression: binary, multinomial, ordinal, conditional, multilevel.",
        epilog=OVERVIEW,
    )
    parser.add_argument("--version", action="version", version=f"logitkit {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    for name, purpose, add_flags in (
        ("fit", "fit a model to a file and summarise it", _add_fit),
        ("predict", "score each row of a file with a saved model", _add_predict),
        ("evaluate", "judge a saved model on a file with known outcomes", _add_evaluate),
        ("export", "write a saved model as SQL, ONNX or a scorecard", _add_export),
    ):
        command = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        if name == "fit":
            command.usage, command.epilog = (
                "%(prog)s DATA (--target COLUMN | --formula F) [flags]",
                FIT_EXAMPLES,
            )
        else:
            command.add_argument(
                "model", type=str, metavar="MODEL", help="a model file, from `logitkit fit -o`"
            )
        command.register("type", None, _text)
        add_flags(command)
    given = vars(parser.parse_args(arguments))
    if not given.get("command"):
        parser.print_help(sys.stderr)
        parser.exit(2)
    return given
