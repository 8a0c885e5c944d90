"""The tables that flags of `logitkit fit` ask for."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from logitkit.api import Fit
from logitkit.cli.console import say
from logitkit.errors import DataError

# By key in --json.
TITLES = {
    "tests": "Tests of each variable",
    "test": "Joint test",
    "contrast": "Contrasts",
    "risks": "Mean predicted risks",
    "margins": "Average marginal effects",
    "goodness_of_fit": "Goodness of fit",
    "variance_inflation": "Variance inflation",
    "influential_rows": "Most influential rows",
    "proportional_odds_test": "Brant's test of proportional odds",
    "validation": "Bootstrap validation",
    "group_effects": "Group effects",
    "bins": "Bands",
}
_INFLUENTIAL_ROWS = 10


@dataclass(frozen=True, kw_only=True)
class TableFlags:
    """Each field is a flag."""

    tests: bool = False
    test: Sequence[str] = ()
    contrast: Mapping[str, Sequence[str] | None] = field(default_factory=dict)
    risks: Mapping[str, Sequence[str]] | None = None
    by: Sequence[str] | None = None
    at: Mapping[str, Sequence[str]] | None = None
    scale: str | None = None
    margins: bool = False
    diagnostics: bool = False
    brant: bool = False
    validate: int | None = None
    group_effects: bool = False

    def __post_init__(self) -> None:
        if len(self.contrast) > 1:
            raise DataError("--contrast takes one variable. To hold others at some values, add --at.")
        if (self.by or self.at) and not self.contrast and self.risks is None:
            raise DataError("--by and --at have no effect without --contrast or --risks. Add one of those.")
        if self.scale and not self.contrast:
            raise DataError("--scale has no effect without --contrast. Add that, or leave --scale out.")

    def answers(self, fit: Fit, level: float) -> Iterator[tuple[str, Any]]:
        """Each table under its key. A model with bands always shows them."""
        table = fit.plain_table
        if self.tests:
            yield "tests", table("tests")
        if self.test:
            yield "test", table("test", self.test)
        for variable, between in self.contrast.items():
            options = {"by": self.by, "at": self.at, "scale": self.scale or "odds", "level": level}
            yield "contrast", table("contrast", variable, between, **options)
        if self.risks is not None:
            yield "risks", table("risks", {**(self.at or {}), **self.risks} or None, self.by, level)
        if self.margins:
            yield "margins", table("margins", level)
        if self.diagnostics:
            yield from _diagnostics(fit)
        if self.brant:
            yield "proportional_odds_test", table("proportional_odds_test")
        if self.validate is not None:
            yield "validation", table("validate", self.validate)
        if self.group_effects:
            yield "group_effects", table("group_effects", level)
        if fit.encoding.banded and fit.family.has_event:
            yield "bins", table("bins")


def _diagnostics(fit: Fit) -> Iterator[tuple[str, Any]]:
    """Those that are defined for this fit. A warning says why any other is not."""
    if fit.covariance is None:
        raise DataError(f"This model has no diagnostics. {fit.why_no_covariance}")
    for name in ("goodness_of_fit", "variance_inflation", "influence"):
        try:
            table = fit.plain_table(name)
        except DataError as error:
            say(f"warning: {error}")
        else:
            yield ("influential_rows", _most_influential(table)) if name == "influence" else (name, table)


def _most_influential(table: Any) -> Any:
    worst, shortened = np.argsort(-table["cooks_distance"])[:_INFLUENTIAL_ROWS], copy(table)
    shortened.update({name: values[worst] for name, values in table.items()})
    return shortened
