"""What the commands have in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from logitkit.data.reading import find_paths
from logitkit.errors import DataError
from logitkit.output import check_destination

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation


def source(data: list[str]) -> Any:
    """The files that were named, or standard input."""
    if "-" in data and len(data) > 1:
        raise DataError("Standard input (-) cannot be mixed with files. Give one or the other.")
    return data[0] if len(data) == 1 else data


def check_outputs(inputs: list[str], *outputs: str | None) -> None:
    """Before any work: each output can be written, and replaces neither an input nor another output."""
    read = ([Path("/dev/stdin")] if "-" in inputs else []) + find_paths(inputs)
    if Path("/dev/stdout").is_file():  # redirected: appending to an input would feed it back in
        check_destination("/dev/stdout", read)
    named = [output for output in outputs if output is not None]
    for output in named:
        if output == "-":
            raise DataError("Standard output is taken by the results. Name a file in place of -.")
        check_destination(output, read)
    if len({Path(output).expanduser().resolve() for output in named}) < len(named):
        raise DataError("Two outputs have the same name. Give each its own.")


@contextmanager
def on_cluster(scheduler: str | None, data: Any) -> Iterator[Any]:
    """The data itself, or with a scheduler the same files as its workers read them."""
    if scheduler is None:
        yield data
        return
    from logitkit.streams.cluster import files_on_cluster

    with files_on_cluster(scheduler, data) as files:
        yield files


def records(table: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    """A result table's rows."""
    return [
        dict(zip(table, row, strict=True)) for row in zip(*(v.tolist() for v in table.values()), strict=True)
    ]


def evaluation_record(evaluation: "Evaluation") -> dict[str, Any]:
    marks: dict[str, Any] = {
        "sample": evaluation.sample,
        "in_sample": evaluation.in_sample,
        "event": evaluation.event,
        "threshold": evaluation.threshold,
    }
    drift = {"stability": evaluation.stability, "score_bands": evaluation.score_bands}
    marks |= {name: records(table) for name, table in drift.items() if table is not None}
    return marks | evaluation.metrics | {"confusion": evaluation.confusion.tolist()}


def as_json(result: Mapping[str, Any]) -> str:
    """Strict JSON: NaN and infinity become null."""
    return msgspec.json.format(msgspec.json.encode(result, enc_hook=np.generic.item)).decode()
