"""One function for each picture. Each takes an optional `ax` and returns the Matplotlib axes."""

from logitkit.plot.banded import bands
from logitkit.plot.effects import effect
from logitkit.plot.forest import odds_ratios
from logitkit.plot.groups import group_effects
from logitkit.plot.performance import calibration, confusion, lift, net_benefit, precision_recall, roc
from logitkit.plot.scales import nomogram
from logitkit.plot.space import decision_regions, moving_boundary, surface
from logitkit.plot.training import cross_validation, loss_curve, regularization_path, sigmoid

__all__ = [
    "bands",
    "calibration",
    "confusion",
    "cross_validation",
    "decision_regions",
    "effect",
    "group_effects",
    "lift",
    "loss_curve",
    "moving_boundary",
    "net_benefit",
    "nomogram",
    "odds_ratios",
    "precision_recall",
    "regularization_path",
    "roc",
    "sigmoid",
    "surface",
]


def __dir__() -> list[str]:
    return __all__
