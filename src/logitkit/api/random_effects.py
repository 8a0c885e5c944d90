"""The methods that describe a model's random effects."""

from __future__ import annotations

from typing import TYPE_CHECKING

from logitkit.api.frames import framed
from logitkit.model.predictor import Predictor

if TYPE_CHECKING:
    from logitkit.inference.result import Result


class Multilevel(Predictor):
    """A part of `Model`."""

    @framed
    def variances(self, level: float = 0.95) -> Result:
        """How much the groups differ: a row for each random effect, with limits at `level`.

        The columns are `group`, `term`, `sd` with its `lower` and `upper` limits, `variance`, `n_groups` and
        `icc`, a term's share of the latent variance. One random intercept also has `icc_lower` and
        `icc_upper`. A slope has its `correlation` with the term's first effect, `correlation_2` with the
        second and so on, each with limits.

        >>> fit = lk.fit("y ~ trt + week + (1 | ID)", "examples/data/bacteria.csv")
        >>> fit.variances()[["group", "term", "sd", "icc"]].round(2).values.tolist()
        [['ID', 'Intercept', 1.2, 0.31]]
        """
        from logitkit.inference.random_effects import variances

        return variances(self, level)

    @framed
    def group_effects(self, level: float = 0.95) -> Result:
        """Each group's predicted effects in log odds: how far it lies from the average group.

        The columns are `group`, `level`, `term`, `estimate`, `se`, and the limits `lower` and `upper` at
        `level`. The errors take the model's coefficients and variances as known.

        >>> fit = lk.fit("y ~ trt + week + (1 | ID)", "examples/data/bacteria.csv")
        >>> fit.group_effects().nsmallest(1, "estimate")[["level", "estimate"]].round(1).values.tolist()
        [['Y02', -1.8]]
        """
        from logitkit.inference.random_effects import group_effects

        return group_effects(self, level)
