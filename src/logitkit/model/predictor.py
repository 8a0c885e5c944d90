"""What a fitted model holds. Everything below the doors takes a `Predictor`."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from math import isclose
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from msgspec import Struct

from logitkit.data.table.notation import Notation
from logitkit.engine.losses import Loss
from logitkit.families import Family, family_of
from logitkit.findings import Finding
from logitkit.model.covariance import DegreesOfFreedom
from logitkit.model.random_effects import RandomEffects
from logitkit.model.scorecard import Baseline, ScoreScale
from logitkit.model.typical import TypicalValues

if TYPE_CHECKING:
    from logitkit.data.encoding import Encoding
    from logitkit.data.encoding.encoder import Encoded
    from logitkit.data.table import Table
    from logitkit.engine.blocks import Block

Label = bool | int | float | str
Statistic = bool | int | float | str | None
# What is known of evaluated rows. "given rows" claims nothing: they may or may not overlap the training rows.
Sample = Literal["in-sample", "partly in-sample", "held out", "given rows"]


class Method(Struct, frozen=True, forbid_unknown_fields=True):
    """How the coefficients and their covariance were estimated."""

    estimator: Literal["likelihood", "firth", "penalized"] = "likelihood"
    solver: str = "newton"
    covariance: Literal["model", "hc0", "hc1", "hc3", "cluster", "cr3", "survey"] = "model"
    penalty: float = 0.0
    l1_ratio: float = 0.0
    standardize: bool = False
    cross_validated: bool = False
    class_weights: tuple[float, ...] | None = None
    intercept: bool = True  # without one, `intercepts` are zeros and the covariance covers the slopes alone
    nonparallel: tuple[bool, ...] = ()  # partial odds: which columns have a slope for each threshold


class Roles(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The training columns that were not predictors. The offset belongs to the encoding."""

    target: str = "y"
    weights: str | None = None
    sampling_weights: str | None = None
    trials: str | None = None
    cluster: str | None = None
    matched: str | None = None
    strata: str | None = None
    subset: str | None = None
    notations: dict[str, Notation] = {}  # how the target, weights and trials were written, if not plainly
    proportion: bool = False  # the target is a share of the trials, not a count
    label: str = ""  # the target's variable label


@dataclass(eq=False, repr=False, kw_only=True)
class Predictor:
    """Coefficients on the raw design columns, and all that is needed to apply and describe them.

    `classes[0]` is the reference: binary is [other, event], ordinal runs low to high. A multinomial model has
    a row of slopes for each class but the reference, or under a penalty for every class. The flat vector is
    the intercepts, then the slopes class by class.
    """

    kind: str  # a key of `FAMILIES`
    classes: list[Label]
    encoding: Encoding
    intercepts: np.ndarray  # (m,); an ordinal model's thresholds
    slopes: np.ndarray  # (K, p)
    covariance: np.ndarray | None = None  # over the flat vector
    # R with covariance = R R', where columns are so close that g'Vg would cancel its digits.
    covariance_root: np.ndarray | None = None
    why_no_covariance: str = ""  # a sentence for whoever asks for a standard error
    profile: np.ndarray | None = None  # (3, flat): 95% profile limits and p-values, where they replace Wald's
    degrees: DegreesOfFreedom = field(default_factory=DegreesOfFreedom)  # of the covariance
    typical: TypicalValues = field(default_factory=TypicalValues)  # what contrasts compare by default
    score_scale: ScoreScale = field(default_factory=ScoreScale)  # of a scorecard's points
    baseline: Baseline | None = None  # how the training rows were spread, for `stability`
    random_effects: RandomEffects | None = None
    threshold: float | None = None  # binary: predict the event above this probability; None means 0.5
    method: Method = field(default_factory=Method)
    roles: Roles = field(default_factory=Roles)
    na: list[str] = field(default_factory=list)  # the user's markers of missing values, for scoring too
    statistics: dict[str, Any] = field(default_factory=dict)  # values are `Statistic`s
    findings: list[Finding] = field(default_factory=list)
    known_losses: list[float] = field(default_factory=list)  # see `sample_of`

    @cached_property
    def family(self) -> Family:
        """The kind of model: its link, and what its parameters mean."""
        return family_of(
            self.kind, len(self.classes), len(self.slopes) < len(self.classes), self.method.nonparallel
        )

    @property
    def loss(self) -> Loss:
        """The link and the likelihood."""
        return self.family.loss

    def encode(
        self, table: Table, outcomes: np.ndarray | None = None, weights: np.ndarray | None = None
    ) -> Encoded:
        """Rows to score. What their groups or matched sets add is in the offset; sets use any outcomes."""
        encoded = self.encoding.encode(table)
        if self.random_effects is not None:
            encoded = self.random_effects.added_to(encoded, table)
        return self.family.completed(encoded, table, self, outcomes, weights)

    def probabilities(self, block: Block) -> np.ndarray:
        """(n_classes, n), for encoded rows."""
        return self.family.probabilities(block, self.intercepts, self.slopes)

    @property
    def reference_levels(self) -> dict[str, str]:
        """For each variable that has one, the level that the others are compared with."""
        return {name: self.encoding.categorical(name).level_names[0] for name in self.encoding.compared}

    def sample_of(self, log_loss: float) -> Sample:
        """Recognise by their total log loss the training rows, alone or with those that were held out."""
        for place, known in enumerate(self.known_losses):
            if isclose(log_loss, known, rel_tol=1e-6):  # a column such as a timestamp costs digits
                return "partly in-sample" if place else "in-sample"
        return "given rows"
