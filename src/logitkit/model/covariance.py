"""How well a model's covariance is itself known, which decides between z and t, and chi-square and F."""

import numpy as np
from msgspec import Struct

# With fewer clusters the plain sandwich is too small, and its tests reject too often.
FEW_CLUSTERS = 50


class DegreesOfFreedom(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """By default they are infinite, and normal theory holds."""

    df: float | None = None  # for a pooled model, those that complete data would have
    # (imputations, flat): how far each estimate of a pooled model lies from their mean.
    deviations: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.df is not None and not self.df > 0:
            raise ValueError("degrees of freedom must be positive")
        if self.deviations is not None and (self.deviations.ndim != 2 or len(self.deviations) < 2):
            raise ValueError("a pooled model needs two or more estimates")
