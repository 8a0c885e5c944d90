"""Choosing a penalty's strength by how well it predicts held-out rows."""

from logitkit.fitting.cross_validation.curve import LOG_LOSS, Curve, each_fold, with_log_loss

__all__ = ["LOG_LOSS", "Curve", "each_fold", "with_log_loss"]
